"""The kernel of lockstep HMC. All chains of a group share each matrix product.

A position holds a `Normal`'s standardised coordinates, then two for the scales, so that the
posterior is close to a standard normal. The force is rough: single precision, with the prior's
kink rounded off. Leapfrog steps stay reversible under any force, and the accept step uses the
exact density.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, kernel, step
from bayesreg.families.scalar_math import log
from bayesreg.sample.hmc.products import multiply, onto_columns, onto_rows
from bayesreg.sample.hyperprior import (
    Scales,
    implied_scale,
    log_hyperprior,
    log_normaliser,
    rate_at,
)
from bayesreg.sample.normal import Normal

STATS = ("acceptance_rate", "diverging", "energy", "n_steps", "step_size", "pull_u", "pull_w")
WANTED_ACCEPTANCE = 0.8
MOST_STEPS = 500
single = np.float32


class Arrays(NamedTuple):
    """The normal approximation, the prior and the rows, all in one precision.

    Attributes
    ----------
    sharpness
        The inverse of each coefficient's sd, over the penalty's rate.
    gap
        The normal's centre, less the prior's.
    basis, overlap, matrix
        Each in tiles, and again transposed. The matrix gives the change in eta from the first r
        coordinates if `direct`, or else from the change in the coefficients.
    eta : (outputs, rows)
        At the centre.
    """

    basis: tuple[Array, Array]
    overlap: tuple[Array, Array]
    matrix: tuple[Array, Array]
    direct: bool
    rest: Array
    data: Array
    prior: Array
    pull: Array
    gap: Array
    l1: Array
    l2: Array
    fixed: Array
    sharpness: Array
    eta: Array
    y: Array
    weights: Array
    constant: float


class Chart(NamedTuple):
    """The last two coordinates, times `spread` plus `origin`, are v and x.

    u = v + log(total misfit at x) / 2 and w = u + x, as far as each is unknown. That straightens
    the ridge along which wide data trade sigma against the slopes' scale.
    """

    scales: Scales
    normal: Normal
    origin: Array
    spread: Array


@step
def _scales_at(chart: Chart, first: float, second: float) -> tuple[float, float, float, float]:
    """u, w, du/dx and dw/du."""
    scales, normal = chart.scales, chart.normal
    u, lean = chart.origin[0] + chart.spread[0] * first, 0.0
    if not scales.learned:
        w, slope = implied_scale(scales, u)
        return u, w, 0.0, slope
    x = chart.origin[1] + chart.spread[1] * second
    if scales.free_sigma:
        balance, total = math.exp(2 * (x - normal.w + normal.u)), normal.residual
        for i in range(normal.misfit.size):
            share = 1 / (normal.prior[i] + balance * normal.data[i])
            total += normal.misfit[i] * share
            lean -= normal.misfit[i] * share * share * balance * normal.data[i]
        u, lean = u + math.log(total) / 2, lean / total
    return u, u + x, lean, 1.0


@step
def _place(chart: Chart, at: Arrays, position: Array, scales: Array, sd: Array) -> tuple:
    """Fill each chain's `scales` and `sd`. Give its first r coordinates, and coef - centre."""
    chains, r, count = len(position), len(chart.normal.basis), at.data.size
    q, change = np.empty((chains, r), sd.dtype), np.empty((chains, at.gap.size), sd.dtype)
    outer, factors = np.empty((chains, count), sd.dtype), np.empty(3, sd.dtype)
    for k in range(chains):
        u, w, lean, slope = _scales_at(
            chart, position[k, count] * 1.0, position[k, count + 1] * 1.0
        )
        scales[k, 0], scales[k, 1], scales[k, 2], scales[k, 3] = u, w, lean, slope
        scales[k, 4] = math.exp(2 * (chart.normal.u - u))
        scales[k, 5] = math.exp(2 * (chart.normal.w - w))
        factors[0], factors[1], factors[2] = scales[k, 4], scales[k, 5], scales[k, 4] - scales[k, 5]
        a, c, excess = factors[0], factors[1], factors[2]
        for i in range(count):
            sd[k, i] = single(1) / math.sqrt(a * at.data[i] + c * at.prior[i])
            outer[k, i] = sd[k, i] * (position[k, i] + at.pull[i] * excess * sd[k, i])
        for i in range(r):
            q[k, i] = outer[k, i]
    multiply(q, at.basis[0], change)
    for k in range(chains):
        beyond = outer[k, r:]
        for j in range(at.rest.size):
            change[k, j] += at.rest[j] * beyond[j]
    return q, change


@step
def _predict(at: Arrays, sparse: Any, source: Array) -> Array:
    """(chains, outputs, rows) linear predictors."""
    (outputs, rows), chains = at.eta.shape, len(source)
    eta = np.empty((chains, outputs, rows), source.dtype)
    onto_rows(_by_output(source, outputs), at.matrix[1], sparse, eta.reshape(-1, rows))
    for k in range(chains):
        for m in range(outputs):
            for i in range(rows):
                eta[k, m, i] += at.eta[m, i]
    return eta


@step
def _by_output(vectors: Array, outputs: int) -> Array:
    return vectors.reshape(len(vectors) * outputs, vectors.shape[1] // outputs)


@step
def _free_of_overlap(chart: Chart, at: Arrays, vectors: Array) -> None:
    """Project the coordinates of the rest, in each row of `vectors`."""
    r, size = chart.normal.overlap.shape
    if r:
        rest, shares = np.empty((len(vectors), size), single), np.empty((len(vectors), r), single)
        for k in range(len(vectors)):
            beyond = vectors[k, r:]
            for j in range(size):
                rest[k, j] = beyond[j]
        multiply(rest, at.overlap[1], shares)
        multiply(shares, at.overlap[0], rest)
        for k in range(len(vectors)):
            beyond = vectors[k, r:]
            for j in range(size):
                beyond[j] -= rest[k, j]


@step
def _force(
    pull_of_rows: Any,
    chart: Chart,
    at: Arrays,
    sparse: Any,
    step_size: float,
    position: Array,
    out: Array,
) -> None:
    """The rough gradient of the log density."""
    chains, r, count = len(position), len(chart.normal.basis), at.data.size
    scales, sd = np.empty((chains, 8)), np.empty((chains, count), single)
    q, change = _place(chart, at, position, scales, sd)
    eta = _predict(at, sparse, q if at.direct else change)
    for k in range(chains):
        scales[k, 6] = pull_of_rows(eta[k], at.y, at.weights, math.exp(scales[k, 0]), at.constant)
    by_q, by_coef = np.zeros(q.shape, single), np.zeros(change.shape, single)
    by_source = _by_output(by_q if at.direct else by_coef, len(at.eta))
    onto_columns(eta.reshape(len(by_source), -1), at.matrix[0], sparse, by_source)

    for k in range(chains):
        rate, rate_slope = rate_at(chart.scales, scales[k, 1])
        t, size, one = single(rate), single(0), single(1)
        # The kink is rounded over about the distance that one step covers.
        steepness = single(rate / (0.8 * min(step_size, 0.7)))
        for j in range(at.gap.size):
            gap = at.gap[j] + change[k, j]
            side = gap * at.sharpness[j] * steepness
            side = at.l1[j] * (one if side > one else (-one if side < -one else side))
            by_coef[k, j] -= t * (side + at.l2[j] * gap) + at.fixed[j] * gap
            size += gap * (side + single(0.5) * at.l2[j] * gap)
        scales[k, 7] = rate_slope * (log_normaliser(chart.scales, rate)[1] - rate * size)
    multiply(by_coef, at.basis[1], q)

    for k in range(chains):
        beyond = out[k, r:]
        for i in range(r):
            out[k, i] = q[k, i] + by_q[k, i]
        for j in range(at.rest.size):
            beyond[j] = by_coef[k, j] * at.rest[j]
        # The scales also move the coefficients, by shifting and stretching the coordinates.
        a, c = single(scales[k, 4]), single(scales[k, 5])
        by_u, by_w = single(0), single(0)
        for i in range(count):
            variance = sd[k, i] * sd[k, i]
            shift = single(2) * out[k, i] * at.pull[i] * (a * variance) * (c * variance)
            out[k, i] *= sd[k, i]
            stretch = (out[k, i] * position[k, i] + single(1)) * variance
            by_u += a * at.data[i] * stretch - shift
            by_w += c * at.prior[i] * stretch + shift
        _, prior_by_u, prior_by_w = log_hyperprior(chart.scales, scales[k, 0], scales[k, 1])
        along_w = by_w + prior_by_w + scales[k, 7] - len(chart.normal.overlap)
        along_u = by_u + prior_by_u + scales[k, 6] + along_w * scales[k, 3]
        out[k, count] = chart.spread[0] * along_u
        out[k, count + 1] = chart.spread[1] * (along_w + along_u * scales[k, 2])
        for i in range(2):
            if chart.spread[i] == 0:  # a known scale's coordinate is an idle standard normal
                out[k, count + i] = -position[k, count + i]
    _free_of_overlap(chart, at, out)


@step
def _density(
    log_likelihood: Any, chart: Chart, at: Arrays, sparse: Any, position: Array, out: Array
) -> None:
    """Fill each row of `out` with coef - centre, u, w and the exact log density."""
    chains, size, count = len(position), at.gap.size, at.data.size
    scales, sd = np.empty((chains, 8)), np.empty((chains, count))
    change = _place(chart, at, position, scales, sd)[1]
    eta = _predict(at, sparse, change)
    for k in range(chains):
        u, w = scales[k, 0], scales[k, 1]
        rate = rate_at(chart.scales, w)[0]
        value = log_likelihood(eta[k], at.y, at.weights, math.exp(u), at.constant)
        value += log_hyperprior(chart.scales, u, w)[0] + log_normaliser(chart.scales, rate)[0]
        for j in range(size):
            gap = at.gap[j] + change[k, j]
            value -= rate * at.l1[j] * abs(gap) + (rate * at.l2[j] + at.fixed[j]) * gap * gap / 2
            out[k, j] = change[k, j]
        for i in range(count):
            value += log(sd[k, i])
        for i in range(2):
            value -= (chart.spread[i] == 0) * position[k, count + i] ** 2 / 2
        out[k, size], out[k, size + 1], out[k, size + 2] = (
            u,
            w,
            value - len(chart.normal.overlap) * w,
        )


@step
def _add(total: Array, factor: float, term: Array) -> None:
    into, source, scale = total.reshape(-1), term.reshape(-1), single(factor)
    for i in range(into.size):
        into[i] += scale * source[i]


@step
def _kinetic(momentum: Array) -> float:
    total = 0.0
    for i in range(momentum.size):
        total += np.float64(momentum[i]) ** 2
    return total / 2


@kernel
def iterate(
    log_likelihood: Any,
    pull_of_rows: Any,
    chart: Chart,
    exact: Arrays,
    rough: Arrays,
    sparse: Any,
    position: Array,
    tuning: Array,
    rng: np.random.Generator,
    span: tuple[int, int, int, bool],
    out: Array,
) -> None:
    """Advance the (chains, coordinates) `position` from iteration `first` to `last`.

    `tuning` holds the log of the step size, its running mean, and the length of a trajectory.
    """
    first, last, thin, tune = span
    (chains, count), size = position.shape, exact.gap.size
    state, offer = np.empty((chains, size + 3)), np.empty((chains, size + 3))
    held, force = np.empty((chains, count), single), np.empty((chains, count), single)
    momentum = np.empty((chains, count), single)
    trial, energy = np.empty((chains, count), single), np.empty(chains)
    _density(log_likelihood, chart, exact, sparse, position, state)

    for iteration in range(first, last):
        step_size = math.exp(tuning[0])
        if tune or iteration == first:
            _force(pull_of_rows, chart, rough, sparse, step_size, position, held)
        for k in range(chains):
            for i in range(count):
                momentum[k, i] = rng.standard_normal()
                trial[k, i], force[k, i] = position[k, i], held[k, i]
        _free_of_overlap(chart, rough, momentum)
        for k in range(chains):
            energy[k] = _kinetic(momentum[k]) - state[k, size + 2]
        # An occasional shorter step frees a chain from a stiff corner.
        longest = step_size * (1.0 if rng.random() < 0.9 else 0.5)
        length = tuning[2] * (0.7 + 0.6 * rng.random())
        steps = min(math.ceil(length / longest), MOST_STEPS)
        angle = min(length / steps, longest)
        # With these two in place of angle / 2 and angle, a standard normal is followed exactly.
        kick, drift = math.tan(angle / 2), math.sin(angle)
        for _ in range(steps):
            _add(momentum, kick, force)
            _add(trial, drift, momentum)
            _force(pull_of_rows, chart, rough, sparse, step_size, trial, force)
            _add(momentum, kick, force)
        _density(log_likelihood, chart, exact, sparse, trial, offer)

        accepted = 0.0
        for k in range(chains):
            error = _kinetic(momentum[k]) - offer[k, size + 2] - energy[k]
            chance = 1.0 if -np.inf < error <= 0 else (math.exp(-error) if error > 0 else 0.0)
            accepted += chance / chains
            if rng.random() < chance:
                energy[k] += error
                for i in range(count):
                    position[k, i], held[k, i] = trial[k, i], force[k, i]
                for j in range(size + 3):
                    state[k, j] = offer[k, j]
            if (iteration + 1) % thin == 0:
                row = out[k, iteration // thin]
                for j in range(size):
                    row[j] = chart.normal.centre[j] + state[k, j]
                row[size], row[size + 1] = state[k, size], state[k, size + 1]
                stats = row[size + 2 :]
                stats[0], stats[1], stats[2] = chance, not error < 1000, energy[k]
                stats[3], stats[4] = steps, angle
                stats[5], stats[6] = held[k, count - 2], held[k, count - 1]
        if tune:
            gain = 1.5 / math.sqrt(iteration + 2)
            tuning[0] = min(tuning[0] + gain * (accepted - WANTED_ACCEPTANCE), math.log(1.6))
            tuning[1] += (tuning[0] - tuning[1]) * 2 / (iteration + 2)
