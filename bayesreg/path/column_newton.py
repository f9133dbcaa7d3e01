"""A penalised path on a few dense columns: Newton steps on the active set, in one kernel.

The Hessian is that of an earlier point, for as long as extra steps cost less than a new one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, lean_kernel, step
from bayesreg.path.active_set import descend, enter, index, measure, wants_in
from bayesreg.problem import Penalty

MOST_STEPS = 300  # for one lambda
RENEWAL = 0.3  # what a new Hessian costs for each member, in steps


class Sample(NamedTuple):
    """The training rows, and the solver's work on them.

    Attributes
    ----------
    columns : (slots, rows)
        Standardised columns, in the order in which they were first needed.
    slot, output : (coefficients,)
        Each coefficient's column and linear predictor.
    y, weights, offset : (rows,)
        The weights sum to sigma^2, which puts the likelihood on the scale of the penalty.
    eta, score, curvature, scratch : (outputs, rows)
    information : (outputs, outputs, rows)
        The weights in the Hessian that the active set has factored.
    coef, before, gradient, earlier, spare : (coefficients,)
        `before` is from before the step under way; `earlier` is the previous lambda's gradient.
    state : (5,)
        Sigma; the factor by which the old Hessian's steps fall short; the steps lost to it; the
        log-likelihood; and the last change in log(sigma).
    """

    columns: Array
    slot: Array
    output: Array
    y: Array
    weights: Array
    offset: Array
    eta: Array
    score: Array
    curvature: Array
    scratch: Array
    information: Array
    coef: Array
    before: Array
    gradient: Array
    earlier: Array
    spare: Array
    state: Array


SIGMA, GAIN, LOST, VALUE, DRIFT = range(5)


@step
def _products(sample: Sample, ids: Array, count: int, vectors: Array, out: Array) -> None:
    """out[j] = column j times its output's vector, four at a time to keep the processor busy."""
    columns, slot, output, last = sample.columns, sample.slot, sample.output, count - 1
    for i in range(0, count, 4):
        a, b, c, d = ids[i], ids[min(i + 1, last)], ids[min(i + 2, last)], ids[min(i + 3, last)]
        slot_a, slot_b, slot_c, slot_d = slot[a], slot[b], slot[c], slot[d]
        of_a, of_b, of_c, of_d = output[a], output[b], output[c], output[d]
        sum_a = sum_b = sum_c = sum_d = 0.0
        for row in range(index(columns.shape[1])):
            sum_a += columns[slot_a, row] * vectors[of_a, row]
            sum_b += columns[slot_b, row] * vectors[of_b, row]
            sum_c += columns[slot_c, row] * vectors[of_c, row]
            sum_d += columns[slot_d, row] * vectors[of_d, row]
        out[a], out[b], out[c], out[d] = sum_a, sum_b, sum_c, sum_d


@step
def _predict(sample: Sample, candidates: Array, chosen: Array) -> None:
    """Compute eta, adding four columns at a time."""
    columns, slot, eta, coef = sample.columns, sample.slot, sample.eta, sample.coef
    for k in range(index(len(eta))):
        count = 0
        for j in candidates:
            chosen[count] = j
            count += (coef[j] != 0) & (sample.output[j] == k)
        for row in range(index(eta.shape[1])):
            eta[k, row] = sample.offset[row]
        last = count - 1
        for i in range(0, count, 4):
            a, b = chosen[i], chosen[min(i + 1, last)]
            c, d = chosen[min(i + 2, last)], chosen[min(i + 3, last)]
            by_a, by_b = coef[a], coef[b] * (i + 1 < count)
            by_c, by_d = coef[c] * (i + 2 < count), coef[d] * (i + 3 < count)
            a, b, c, d = slot[a], slot[b], slot[c], slot[d]
            for row in range(index(eta.shape[1])):
                pair = by_a * columns[a, row] + by_b * columns[b, row]
                eta[k, row] += pair + by_c * columns[c, row] + by_d * columns[d, row]


@step
def _derive(compiled: Any, s: Sample, constant: float, score: Array) -> float:
    return compiled(s.eta, s.y, s.weights, s.state[SIGMA], constant, score, s.curvature)


@step
def _measure_information(compiled: Any, sample: Sample, constant: float) -> None:
    """A family gives the diagonal. What one output does to the others' scores is measured."""
    information, eta, nudge = sample.information, sample.eta, 1e-6
    outputs, rows = eta.shape
    for k in range(outputs):
        for row in range(rows):
            information[k, k, row] = sample.curvature[k, row]
    for k in range(1, outputs):
        for row in range(rows):
            eta[k, row] += nudge
        _derive(compiled, sample, constant, sample.scratch)
        for row in range(rows):
            eta[k, row] -= nudge
        for m in range(k):
            for row in range(rows):
                slope = (sample.score[m, row] - sample.scratch[m, row]) / nudge
                information[k, m, row] = information[m, k, row] = slope
                # This outweighs the error of measuring, so the Hessian stays positive.
                information[k, k, row] += 2 * nudge * abs(slope)
                information[m, m, row] += 2 * nudge * abs(slope)


@step
def _admit(sample: Sample, active: Any, j: int, ridge: float) -> None:
    count, slot, output = active.filled[0], sample.slot[j], sample.output[j]
    for k in range(index(len(sample.eta))):
        for row in range(index(sample.y.size)):
            sample.scratch[k, row] = sample.information[output, k, row] * sample.columns[slot, row]
    active.members[count] = j
    _products(sample, active.members, count + 1, sample.scratch, sample.spare)
    for i in range(count):
        active.column[i] = sample.spare[active.members[i]]
    enter(active, j, sample.spare[j] + ridge)


@step
def _penalty(penalty: Penalty, ids: Array, coef: Array, lam: float, hold: float) -> float:
    total = 0.0
    for j in ids:
        ridge = lam * penalty.l2[j] + hold * penalty.fixed[j]
        total += lam * penalty.l1[j] * abs(coef[j]) + ridge * (coef[j] - penalty.loc[j]) ** 2 / 2
    return total


@step
def _move_sigma(sample: Sample, rate: float) -> float:
    """Step towards the likeliest sigma for these residuals. Returns the change in its log."""
    spread = 0.0
    for row in range(sample.y.size):
        spread += sample.score[0, row] * (sample.y[row] - sample.eta[0, row])
    drift = rate * math.log(max(spread / sample.state[SIGMA] ** 2, 1e-4))
    factor = math.exp(drift)
    sample.state[SIGMA] *= factor
    for row in range(sample.y.size):
        sample.weights[row] *= factor * factor
    return drift


class Task(NamedTuple):
    """The family's constant, the sum of the weights, `sigma_rate`, and the `Accuracy`."""

    constant: float
    n: float
    sigma_rate: float
    tolerance: float
    floor: float


@step
def _outsiders(active: Any, candidates: Array, chosen: Array) -> int:
    count = 0
    for j in candidates:
        chosen[count] = j
        count += not active.inside[j]
    return count


@step
def _adapt_gain(sample: Sample, active: Any, penalty: Penalty, lam: float) -> None:
    """Take the members' new gradient from `spare`, and compare the curvature that the step met
    with the one that it assumed (Barzilai and Borwein)."""
    assumed = met = 0.0
    for j in active.members[: active.filled[0]]:
        move = sample.coef[j] - sample.before[j]
        assumed += move * active.residual[j]
        met += move * (sample.gradient[j] - sample.spare[j] + lam * penalty.l2[j] * move)
        sample.gradient[j] = sample.spare[j]
    if 0 < 0.5 * met < assumed < 2 * met:
        sample.state[GAIN] = min(max(sample.state[GAIN] * assumed / met, 0.5), 3.0)


@step
def _advance(compiled: Any, work: Any, candidates: Array, chosen: Array, lam: float) -> None:
    """One step, halved until the objective falls."""
    sample, active, penalty, task = work
    coef, before, state = sample.coef, sample.before, sample.state
    hold = state[SIGMA] ** 2 / task.n
    bar = _penalty(penalty, candidates, coef, lam, hold) - state[VALUE]
    bar += 1e-12 * (abs(bar) + abs(state[VALUE]))
    for j in candidates:
        before[j] = coef[j]
    descend(active, coef, state[GAIN])
    for _ in range(60):
        _predict(sample, candidates, chosen)
        state[VALUE] = _derive(compiled, sample, task.constant, sample.score)
        if _penalty(penalty, candidates, coef, lam, hold) - state[VALUE] <= bar:
            break
        state[LOST] = np.inf
        for j in candidates:
            coef[j] = (before[j] + coef[j]) / 2
    if task.sigma_rate:
        state[DRIFT] = _move_sigma(sample, task.sigma_rate)
        state[VALUE] = _derive(compiled, sample, task.constant, sample.score)
    _products(sample, active.members, active.filled[0], sample.score, sample.spare)
    _adapt_gain(sample, active, penalty, lam)


@step
def _solve(
    compiled: Any, work: Any, candidates: Array, chosen: Array, lam: float, ahead: float
) -> bool:
    """Move to the solution at lambda, whose step is `ahead` times the one before, or 0 at first."""
    sample, active, penalty, task = work
    coef, gradient, state, previous = sample.coef, sample.gradient, sample.state, np.inf
    for attempt in range(MOST_STEPS):
        hold, members = state[SIGMA] ** 2 / task.n, active.members[: active.filled[0]]
        worst, strongest = measure(active, members, gradient, coef, penalty, lam, hold)
        limit = task.tolerance * strongest + task.floor
        still = abs(state[DRIFT]) <= task.tolerance or state[SIGMA] < task.floor
        settled = worst <= limit and still
        if attempt > 1 and worst > limit:
            state[LOST] += np.inf if worst > 0.7 * previous else 1.0
        worn = (
            attempt > 0 and not settled and state[LOST] > RENEWAL * members.size / len(sample.eta)
        )
        renew = worn or members.size == 0 or state[LOST] == np.inf
        if renew:
            _measure_information(compiled, sample, task.constant)
            for j in members:
                active.inside[j] = False
            active.filled[0], state[LOST], state[GAIN] = 0, 0.0, 1.0
        previous, outside = worst, chosen[:0]
        if settled or renew or attempt < 2:
            outside = chosen[: _outsiders(active, candidates, chosen)]
            if attempt > 0:
                _products(sample, outside, outside.size, sample.score, gradient)
            excess = measure(active, outside, gradient, coef, penalty, lam, hold)[0]
            if settled and excess <= limit:
                return True
        for j in outside:
            bar = limit
            if attempt == 0 and not settled:
                # At a new lambda, only those enter whose gradient is heading past its bound.
                turn = (gradient[j] - sample.earlier[j]) * active.sign[j]
                bar = max(limit, -ahead * turn) if ahead else np.inf
            if wants_in(active, j, coef, bar):
                if active.filled[0] == active.members.size:
                    return False
                _admit(sample, active, j, lam * penalty.l2[j] + hold * penalty.fixed[j])
                previous = np.inf
        if attempt == 0:
            for j in candidates:
                sample.earlier[j] = gradient[j]
        _advance(compiled, work, candidates, chosen, lam)
    return False


@lean_kernel
def follow(
    compiled: Any,
    work: tuple[Sample, Any, Penalty, Task],
    candidates: Array,
    chosen: Array,
    lams: Array,
    coefs: Array,
    scores: Array,
    sigmas: Array,
) -> int:
    """Solve each lambda in turn, with all but the candidates held at zero.

    Fills coefs (lams, candidates), sigmas, and scores (lams or 0, outputs, rows). `chosen` is
    scratch space, one longer than `candidates`. Returns how many lambdas are solved: fewer than
    all if the active set fills up or the steps run out.
    """
    sample, task = work[0], work[3]
    _predict(sample, candidates, chosen)
    sample.state[VALUE] = _derive(compiled, sample, task.constant, sample.score)
    sample.state[DRIFT] = task.sigma_rate
    _products(sample, candidates, candidates.size, sample.score, sample.gradient)
    for k in range(lams.size):
        ahead = (lams[k] - lams[k - 1]) / (lams[k - 1] - lams[k - 2]) if k > 1 else 0.0
        if not _solve(compiled, work, candidates, chosen, lams[k], ahead):
            return k
        for i in range(candidates.size):
            coefs[k, i] = sample.coef[candidates[i]]
        sigmas[k] = sample.state[SIGMA]
        for m in range(len(sample.score) if len(scores) else 0):
            for row in range(sample.y.size):
                scores[k, m, row] = sample.score[m, row]
    return lams.size
