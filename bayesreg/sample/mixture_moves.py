"""The kernel of the Gibbs sampler for scale mixtures of normals, in any family.

Each move proposes from the likelihood's local parabola, and Metropolis corrects for the rest. In
the linear family the parabola is the likelihood, so the coefficients are drawn exactly.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, lean_kernel, step
from bayesreg.sample.scales import Scales, log_hyperprior

STATS = ("acceptance_rate",)
LARGEST_BLOCK = 250
# Over this much log scale, a slope passes from following the global scale to ignoring it.
RAMP = 2.5

# How far above its standard error, in logs, a slope's scale still follows the global one. Holding
# the large slopes suits a sparse signal, and moving them all suits separated classes.
REACHES = (1.0, 3.0, 100.0)


class Setting(NamedTuple):
    """What stays fixed while the chains run.

    Attributes
    ----------
    columns : (width, rows)
    places : (size, 2)
        Each coefficient's output and column.
    root : (size, any)
        root @ root' is the information about the coefficients at sigma = 1.
    log_noise : (size,)
        The log of each coefficient's standard error at sigma = 1, were the others known.
    weight, fixed, loc : (size,)
        A shrunk slope has the precision weight * (scale^-2 + slab^-2), any other `fixed`.
    """

    columns: Array
    places: Array
    y: Array
    weights: Array
    offset: Array
    constant: float
    root: Array
    log_noise: Array
    weight: Array
    fixed: Array
    loc: Array
    slab: float
    scales: Scales


class Chain(NamedTuple):
    """`log_scale` is each slope's global times local scale, and `top` holds u and w.

    `tuning` holds the logs of the block's step and of the global scale's three. The other arrays
    are room to work in.
    """

    coef: Array
    log_scale: Array
    top: Array
    tuning: Array
    fits: Array
    vectors: Array
    members: Array
    lower: Array


def new_chain(coef: Array, log_scale: Array, u: float, w: float, eta_shape: tuple) -> Chain:
    """The block has room for a few more coefficients than the rows can determine."""
    most = min(coef.size, LARGEST_BLOCK, math.prod(eta_shape) + 20)
    fits, vectors = np.empty((2, 3, *eta_shape)), np.empty((4, coef.size))
    room = fits, vectors, np.empty(most, np.int64), np.empty((most, most))
    return Chain(coef, log_scale, np.array([u, w]), np.array([0.3, -1, -1, -1]), *room)


@step
def _precision(at: Setting, j: int, log_scale: float) -> float:
    return at.weight[j] * (math.exp(-2 * log_scale) + 1 / (at.slab * at.slab)) + at.fixed[j]


@step
def _shift(at: Setting, eta: Array, j: int, change: float) -> None:
    line, column = eta[at.places[j, 0]], at.columns[at.places[j, 1]]
    for i in range(line.size):
        line[i] += change * column[i]


@step
def _parabola(at: Setting, fit: Array, j: int) -> tuple[float, float]:
    """The log-likelihood's slope and curvature in one coefficient."""
    k, column, slope, bend = at.places[j, 0], at.columns[at.places[j, 1]], 0.0, 0.0
    score, curvature = fit[1, k], fit[2, k]
    for i in range(column.size):
        slope += column[i] * score[i]
        bend += column[i] * column[i] * curvature[i]
    return slope, bend


@step
def _measure(derivatives: Any, at: Setting, fit: Array, u: float) -> float:
    """`fit` is (3, outputs, rows): from eta, fill in the score and the curvature."""
    return derivatives(fit[0], at.y, at.weights, math.exp(u), at.constant, fit[1], fit[2])


@step
def _copy(source: Array, into: Array) -> None:
    for i in range(source.size):
        into[i] = source[i]


@step
def _copy_fit(source: Array, into: Array, parts: int) -> None:
    for part in range(parts):
        for k in range(source.shape[1]):
            _copy(source[part, k], into[part, k])


@step
def _sweep(
    derivatives: Any,
    local_density: Any,
    at: Setting,
    chain: Chain,
    fits: Array,
    value: float,
    rng: Any,
) -> tuple[float, int]:
    """Move each local scale together with a fresh draw of its slope."""
    u, w, now = chain.top[0], chain.top[1], 0
    for j in range(chain.coef.size):
        fit, trial = fits[now], fits[1 - now]
        old = new = chain.log_scale[j]
        ratio = 0.0
        if at.weight[j] > 0:
            # The long jumps carry a slope between being shrunk away and being left alone.
            new += rng.standard_normal() * (2.0 if rng.random() < 0.6 else 5.0)
            ratio = local_density(new - w) - local_density(old - w)
        before, after = _precision(at, j, old), _precision(at, j, new)
        gap, noise = chain.coef[j] - at.loc[j], rng.standard_normal()
        slope, bend = _parabola(at, fit, j)
        forth = bend + after
        offer = (bend * gap + slope) / forth + noise / math.sqrt(forth)
        _copy_fit(fit, trial, 1)
        _shift(at, trial[0], j, offer - gap)
        offered = _measure(derivatives, at, trial, u)
        slope, bend = _parabola(at, trial, j)
        back = bend + before
        miss = gap - (bend * offer + slope) / back
        ratio += offered - value + (before * gap**2 - after * offer**2) / 2
        ratio += (noise**2 - back * miss**2) / 2
        ratio += math.log(back / forth * (after / before if at.weight[j] > 0 else 1.0)) / 2
        if -ratio < rng.standard_exponential():
            chain.coef[j], chain.log_scale[j], value, now = offer + at.loc[j], new, offered, 1 - now
    return value, now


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
    coef, log_scale = chain.vectors[0], chain.vectors[1]
    squeeze = (RAMP - change / 2) / (RAMP + change / 2)
    ratio = log_hyperprior(at.scales, u, w + change)[0] - log_hyperprior(at.scales, u, w)[0]
    log_squeeze = math.log(squeeze)
    _copy_fit(fit, trial, 1)
    for j in range(size):
        old = new = chain.log_scale[j]
        coef[j] = chain.coef[j]
        if at.weight[j] > 0:
            depth = u + at.log_noise[j] + REACHES[kind] - old
            if depth > RAMP + change / 2:
                new += change
            else:
                if depth > 0:
                    new, ratio = old + depth * (1 - squeeze), ratio + log_squeeze
                ratio += local_density(new - w - change) - local_density(old - w)
            if depth > 0:
                coef[j] *= math.sqrt(_precision(at, j, old) / _precision(at, j, new))
                _shift(at, trial[0], j, coef[j] - chain.coef[j])
        log_scale[j] = new
    offered = _measure(derivatives, at, trial, u)
    ratio += offered - value
    if -ratio < rng.standard_exponential():
        _copy(coef, chain.coef)
        _copy(log_scale, chain.log_scale)
        _copy_fit(trial, fit, 3)
        chain.top[1] = w + change
        return offered, 1.0
    return value, 0.0


@step
def _move_sigma(
    derivatives: Any, at: Setting, chain: Chain, fit: Array, value: float, rng: Any
) -> float:
    """A few steps of a random walk."""
    n = 0.0
    for i in range(at.weights.size):
        n += at.weights[i]
    u, w = chain.top[0], chain.top[1]
    density = value + log_hyperprior(at.scales, u, w)[0]
    for _ in range(4):
        offer = u + 1.8 / math.sqrt(n) * rng.standard_normal()
        offered = _measure(derivatives, at, fit, offer) + log_hyperprior(at.scales, offer, w)[0]
        if density - offered < rng.standard_exponential():
            u, density = offer, offered
    chain.top[0] = u
    return _measure(derivatives, at, fit, u)


@step
def _block(at: Setting, chain: Chain, rng: Any) -> int:
    """List and count the coefficients that the data can see, and factor their precision."""
    u, size, count = chain.top[0], chain.coef.size, 0
    members, seen = chain.members, 0
    for j in range(size):
        if at.weight[j] == 0 or chain.log_scale[j] > u + at.log_noise[j] - 1.0:
            seen += 1
            place = count if count < members.size else int(rng.random() * seen)
            if place < members.size:
                members[place], count = j, max(count, place + 1)
    precision, lower = chain.vectors[0], chain.lower
    for a in range(count):
        precision[a] = _precision(at, members[a], chain.log_scale[members[a]])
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
    derivatives: Any, at: Setting, chain: Chain, fit: Array, trial: Array, value: float, rng: Any
) -> tuple[float, float]:
    """One whitened Hamiltonian trajectory, which moves correlated slopes together."""
    count, length = _block(at, chain, rng), math.pi / 2
    members, precision, lower = chain.members, chain.vectors[0], chain.lower
    momentum, gap, work = chain.vectors[1, :count], chain.vectors[2], chain.vectors[3]
    steps = min(math.ceil(length / math.exp(chain.tuning[0] - 0.3 * rng.random())), 50)
    angle = min(length / steps, math.exp(chain.tuning[0]))
    ratio, offered = -value, value
    for a in range(count):
        momentum[a], gap[a] = rng.standard_normal(), chain.coef[members[a]] - at.loc[members[a]]
        ratio += (momentum[a] ** 2 + precision[a] * gap[a] ** 2) / 2
    _copy_fit(fit, trial, 3)
    for leap in range(steps + 1):
        kick = math.tan(angle / 2) * (1 if leap == 0 or leap == steps else 2)
        for a in range(count):
            total, row = _parabola(at, trial, members[a])[0] - precision[a] * gap[a], lower[a]
            for b in range(a):
                total -= row[b] * work[b]
            work[a] = total / row[a]
            momentum[a] += kick * work[a]
        if leap < steps:
            _copy(momentum, work)
            for a in range(count - 1, -1, -1):
                move, row = work[a] / lower[a, a], lower[a]
                for b in range(a):
                    work[b] -= row[b] * move
                gap[a] += math.sin(angle) * move
                _shift(at, trial[0], members[a], math.sin(angle) * move)
            offered = _measure(derivatives, at, trial, chain.top[0])
    for a in range(count):
        ratio -= (momentum[a] ** 2 + precision[a] * gap[a] ** 2) / 2
    ratio += offered
    chance = 1.0 if ratio >= 0 else (math.exp(ratio) if ratio < 0 else 0.0)
    if rng.random() >= chance:
        return value, chance
    for a in range(count):
        chain.coef[members[a]] = gap[a] + at.loc[members[a]]
    _copy_fit(trial, fit, 3)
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
            _copy(at.offset, fits[0, 0, k])
        for j in range(size):
            _shift(at, fits[0, 0], j, chain.coef[j])
        value = _measure(derivatives, at, fits[0], chain.top[0])
        value, now = _sweep(derivatives, local_density, at, chain, fits, value, rng)
        fit, trial, gain = fits[now], fits[1 - now], tune / math.sqrt(iteration + 4)
        for kind in range(len(REACHES)):
            value, taken = _move_global_scale(
                derivatives, local_density, at, chain, fit, trial, value, kind, rng
            )
            chain.tuning[1 + kind] = min(chain.tuning[1 + kind] + gain * (taken - 0.5), 1.2)
        value, chance = _move_block(derivatives, at, chain, fit, trial, value, rng)
        chain.tuning[0] = min(chain.tuning[0] + gain * (chance - 0.8), 0.8)
        if at.scales.free_sigma:
            _move_sigma(derivatives, at, chain, fit, value, rng)
        if (iteration + 1) % thin == 0:
            row = out[iteration // thin]
            _copy(chain.coef, row)
            row[size], row[size + 1], row[size + 2] = chain.top[0], chain.top[1], chance
