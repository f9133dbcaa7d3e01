"""The kernel of the Gibbs sampler for scale mixtures of normals, in any family.

Each move proposes from the likelihood's local parabola, and Metropolis corrects for the rest. In
the linear family the parabola is the likelihood, so the coefficients are drawn exactly.
"""

import math
from typing import Any

import numpy as np

from bayesreg.arrays import Array, lean_kernel, step
from bayesreg.sample.horseshoe.local_scales import move_with_block, sweep
from bayesreg.sample.horseshoe.mixture_state import (
    Chain,
    Setting,
    copy,
    copy_fit,
    is_seen,
    measure,
    parabola,
    prior_precision,
    shift,
)
from bayesreg.sample.hyperprior import log_hyperprior

STATS = ("acceptance_rate",)
# Over this much log scale, a slope passes from following the global scale to ignoring it.
RAMP = 2.5

# How far above its standard error, in logs, a slope's scale still follows the global one. Holding
# the large slopes suits a sparse signal, and moving them all suits separated classes.
REACHES = (1.0, 3.0, 100.0)


@step
def _swap(
    derivatives: Any, at: Setting, chain: Chain, fit: Array, trial: Array, value: float, rng: Any
) -> float:
    """Let rivals trade their slopes and scales, which leaves the prior as it is."""
    coef, scale, sigma = chain.coef, chain.scale, math.exp(chain.top[0])
    for pair in range(len(at.rivals)):
        j, k, sign = at.rivals[pair, 0], at.rivals[pair, 1], at.rivals[pair, 2]
        if max(scale[j], scale[k]) > sigma * at.noise[j] and rng.random() < 0.7:
            factor = sign * math.sqrt(at.weight[k] / at.weight[j])
            first, second = coef[k] * factor, coef[j] / factor
            copy_fit(fit, trial, 1)
            shift(at, trial[0], j, first - coef[j])
            shift(at, trial[0], k, second - coef[k])
            offered = measure(derivatives, at, trial, chain.top[0])
            if value - offered < rng.standard_exponential():
                coef[j], coef[k], scale[j], scale[k] = first, second, scale[k], scale[j]
                copy_fit(trial, fit, 3)
                value = offered
    return value


@step
def _move_global_scale(
    derivatives: Any,
    local_density: Any,
    at: Setting,
    chain: Chain,
    fit: Array,
    trial: Array,
    value: float,
    kind: int,
    rng: Any,
) -> tuple[float, float]:
    """Rescale the slopes within this kind's reach with the global scale, and hold the others."""
    u, w, size = chain.top[0], chain.top[1], chain.coef.size
    # The best step depends on how many slopes are large, so it is varied widely.
    change = (
        math.exp(chain.tuning[1 + kind] - 0.5 * rng.standard_exponential()) * rng.standard_normal()
    )
    if abs(change) >= 1.9 * RAMP:
        return value, 0.0
    coef, scale = chain.vectors[0], chain.vectors[1]
    tau, growth, reach = math.exp(w), math.exp(change), math.exp(u + REACHES[kind])
    squeeze, foot = (RAMP - change / 2) / (RAMP + change / 2), math.exp(-RAMP - change / 2)
    ratio = log_hyperprior(at.scales, u, w + change)[0] - log_hyperprior(at.scales, u, w)[0]
    copy_fit(fit, trial, 1)
    for j in range(size):
        old = new = chain.scale[j]
        coef[j] = chain.coef[j]
        if at.weight[j] > 0:
            height = old / (reach * at.noise[j])
            if height < foot:
                new *= growth
            else:
                odds = 1 / (growth * old * local_density(old / tau))
                if height < 1:
                    new, odds = old * height ** (squeeze - 1), odds * squeeze
                ratio += math.log(odds * new * local_density(new / (tau * growth)))
            if height < 1:
                coef[j] *= math.sqrt(prior_precision(at, j, old) / prior_precision(at, j, new))
                shift(at, trial[0], j, coef[j] - chain.coef[j])
        scale[j] = new
    offered = measure(derivatives, at, trial, u)
    ratio += offered - value
    if -ratio < rng.standard_exponential():
        copy(coef, chain.coef)
        copy(scale, chain.scale)
        copy_fit(trial, fit, 3)
        chain.top[1] = w + change
        return offered, 1.0
    return value, 0.0


@step
def _move_sigma(
    derivatives: Any, at: Setting, chain: Chain, fit: Array, value: float, rng: Any
) -> float:
    """A few steps of a random walk or, for normal errors and many slopes, often a mirror step.

    Many slopes adapt the residuals to sigma, so that both drift slowly. Mirroring log(sigma) in the
    residuals' log sd speeds the drift.
    """
    n = 0.0
    for i in range(at.weights.size):
        n += at.weights[i]
    u, w = chain.top[0], chain.top[1]
    density = value + log_hyperprior(at.scales, u, w)[0]
    mirror = at.quadratic and rng.random() < min(chain.coef.size / n, 0.9)
    for _ in range(1 if mirror else 4):
        if mirror:
            offer = u + math.log(-2 * (value / n + u))  # value = -RSS / (2 sigma^2) - n u
        else:
            offer = u + 1.8 / math.sqrt(n) * rng.standard_normal()
        offered = measure(derivatives, at, fit, offer) + log_hyperprior(at.scales, offer, w)[0]
        if density - offered < rng.standard_exponential():
            u, density = offer, offered
    chain.top[0] = u
    return measure(derivatives, at, fit, u)


@step
def _block(at: Setting, chain: Chain, rng: Any) -> int:
    """List the seen coefficients, a random one last, factor their precision, and count them."""
    u, size, count = chain.top[0], chain.coef.size, 0
    members, seen, sigma = chain.members, 0, math.exp(u)
    for j in range(size):
        if is_seen(at, j, chain.scale[j], sigma):
            seen += 1
            place = count if count < members.size else int(rng.random() * seen)
            if place < members.size:
                members[place], count = j, max(count, place + 1)
    if count:
        place = int(rng.random() * count)
        members[place], members[count - 1] = members[count - 1], members[place]
    precision, lower = chain.vectors[0], chain.lower
    for a in range(count):
        precision[a] = prior_precision(at, members[a], chain.scale[members[a]])
        row, first = lower[a], at.root[members[a]]
        for b in range(a + 1):
            total, other, second = 0.0, lower[b], at.root[members[b]]
            for i in range(first.size):
                total += first[i] * second[i]
            total = whole = total * math.exp(-2 * u) + (a == b) * precision[a]
            for i in range(b):
                total -= row[i] * other[i]
            row[b] = total / other[b] if b < a else math.sqrt(max(total, 1e-14 * whole))
    return count


@step
def _move_block(
    derivatives: Any,
    at: Setting,
    chain: Chain,
    count: int,
    fit: Array,
    trial: Array,
    value: float,
    rng: Any,
) -> tuple[float, float]:
    """One whitened Hamiltonian trajectory, which moves correlated slopes together."""
    length = math.pi / 2
    members, precision, lower = chain.members, chain.vectors[0], chain.lower
    momentum, gap, work = chain.vectors[1, :count], chain.vectors[2], chain.vectors[3]
    steps = min(math.ceil(length / math.exp(chain.tuning[0] - 0.3 * rng.random())), 50)
    angle = min(length / steps, math.exp(chain.tuning[0]))
    ratio, offered = -value, value
    for a in range(count):
        momentum[a], gap[a] = rng.standard_normal(), chain.coef[members[a]] - at.loc[members[a]]
        ratio += (momentum[a] ** 2 + precision[a] * gap[a] ** 2) / 2
    copy_fit(fit, trial, 3)
    for leap in range(steps + 1):
        kick = math.tan(angle / 2) * (1 if leap == 0 or leap == steps else 2)
        for a in range(count):
            total, row = parabola(at, trial, members[a])[0] - precision[a] * gap[a], lower[a]
            for b in range(a):
                total -= row[b] * work[b]
            work[a] = total / row[a]
            momentum[a] += kick * work[a]
        if leap < steps:
            copy(momentum, work)
            for a in range(count - 1, -1, -1):
                move, row = work[a] / lower[a, a], lower[a]
                for b in range(a):
                    work[b] -= row[b] * move
                gap[a] += math.sin(angle) * move
                shift(at, trial[0], members[a], math.sin(angle) * move)
            offered = measure(derivatives, at, trial, chain.top[0])
    for a in range(count):
        ratio -= (momentum[a] ** 2 + precision[a] * gap[a] ** 2) / 2
    ratio += offered
    chance = 1.0 if ratio >= 0 else (math.exp(ratio) if ratio < 0 else 0.0)
    if rng.random() >= chance:
        return value, chance
    for a in range(count):
        chain.coef[members[a]] = gap[a] + at.loc[members[a]]
    copy_fit(trial, fit, 3)
    return offered, chance


@lean_kernel
def iterate(
    derivatives: Any,
    local_density: Any,
    at: Setting,
    chain: Chain,
    rng: np.random.Generator,
    span: tuple[int, int, int, bool],
    out: Array,
) -> None:
    """Advance one chain from iteration `first` to `last`."""
    (first, last, thin, tune), size = span, chain.coef.size
    fits = chain.fits
    for iteration in range(first, last):
        # Summed afresh, eta gathers no rounding error, and does not depend on where a call ends.
        for k in range(fits.shape[2]):
            copy(at.offset, fits[0, 0, k])
        for j in range(size):
            shift(at, fits[0, 0], j, chain.coef[j])
        value = measure(derivatives, at, fits[0], chain.top[0])
        value, now = sweep(derivatives, local_density, at, chain, value, rng)
        fit, trial, gain = fits[now], fits[1 - now], tune / math.sqrt(iteration + 4)
        value = _swap(derivatives, at, chain, fit, trial, value, rng)
        for kind in range(len(REACHES)):
            value, taken = _move_global_scale(
                derivatives, local_density, at, chain, fit, trial, value, kind, rng
            )
            chain.tuning[1 + kind] = min(chain.tuning[1 + kind] + gain * (taken - 0.5), 1.2)
        count = _block(at, chain, rng)
        value, chance = _move_block(derivatives, at, chain, count, fit, trial, value, rng)
        chain.tuning[0] = min(chain.tuning[0] + gain * (chance - 0.8), 0.8)
        if count:
            value = move_with_block(derivatives, local_density, at, chain, count, now, value, rng)
        if at.scales.free_sigma:
            _move_sigma(derivatives, at, chain, fit, value, rng)
        if (iteration + 1) % thin == 0:
            row = out[iteration // thin]
            copy(chain.coef, row)
            row[size], row[size + 1], row[size + 2] = chain.top[0], chain.top[1], chance
