"""The kernel of the Gibbs sampler for scale mixtures of normals, in any family.

The state is the coefficients, each shrunk slope's scale s = tau * local scale, tau and sigma. With
p the density of a local scale, and v(s) = 1 / `prior_precision`, the posterior is

    likelihood * hyperprior(sigma, tau) * product of N(b; 0, v(s)) p(s / tau) / tau,

times the priors of the other coefficients. A group has one s, and one factor p(s / tau) / tau. Each
move is a Metropolis-Hastings step on it, most of them proposed from the likelihood's parabola. In
the linear family the parabola is the likelihood, so the coefficients are drawn exactly.
"""

import math
from typing import Any

import numpy as np

from bayesreg.arrays import Array, lean_kernel, step
from bayesreg.sample.horseshoe.local_scales import move_with_block, sweep
from bayesreg.sample.horseshoe.mixture_state import (
    BLOCK,
    ETA,
    MEMBERS,
    SIGMA,
    TAU,
    Chain,
    Joint,
    copy,
    copy_fit,
    copy_rows,
    is_informed,
    measure,
    parabola,
    prior_precision,
    shift,
)
from bayesreg.sample.horseshoe.shared_scales import move_shared_scales
from bayesreg.sample.hyperprior import log_hyperprior
from bayesreg.sample.target import States

STATS = np.dtype([("acceptance_rate", "f8")])  # of the block's move
# Over this much log scale, a slope passes from following the global scale to ignoring it.
RAMP = 2.5

# How far above its standard error, in logs, a slope's scale still follows the global one. Holding
# the large slopes suits a sparse signal, and moving them all suits separated classes.
REACHES = (1.0, 3.0, 100.0)


@step
def _swap(
    derivatives: Any, at: Joint, chain: Chain, fit: Array, trial: Array, value: float, rng: Any
) -> float:
    """Let correlated slopes trade their values and scales.

    The trade is its own inverse, and keeps volumes, the prior and the larger of the two scales. So
    the likelihood alone decides.
    """
    coef, scale, sigma = chain.coef, chain.scale, math.exp(chain.logs[SIGMA])
    for pair in range(len(at.pairs)):
        j, k, sign = at.pairs[pair, 0], at.pairs[pair, 1], at.pairs[pair, 2]
        if max(scale[j], scale[k]) > sigma * at.errors[j] and rng.random() < 0.7:
            factor = sign * math.sqrt(at.weight[k] / at.weight[j])
            first, second = coef[k] * factor, coef[j] / factor
            copy_rows(fit[ETA], trial[ETA])
            shift(at, trial[ETA], j, first - coef[j])
            shift(at, trial[ETA], k, second - coef[k])
            offered = measure(derivatives, at, trial, chain.logs[SIGMA])
            if value - offered < rng.standard_exponential():
                coef[j], coef[k], scale[j], scale[k] = first, second, scale[k], scale[j]
                copy_fit(trial, fit)
                value = offered
    return value


@step
def _move_global_scale(
    derivatives: Any,
    local_density: Any,
    at: Joint,
    chain: Chain,
    fit: Array,
    trial: Array,
    value: float,
    kind: int,
    rng: Any,
) -> tuple[float, float]:
    """Rescale the slopes within this kind's reach with the global scale, and hold the others.

    log(tau) takes a symmetric step. A small scale takes the same step, which keeps its local scale,
    and a scale above the reach stays. On the ramp between them, log(s / reach) is multiplied by
    `squeeze`, which joins the two; the opposite step undoes this map. A slope keeps b / sqrt(v(s)),
    so its normal density cancels against its Jacobian. What is left for each slope is the ratio of
    p(s / tau) s / tau, which is the density of log(s), times `squeeze` on the ramp.
    """
    log_sigma, log_scale, size = chain.logs[SIGMA], chain.logs[TAU], chain.coef.size
    # The best step depends on how many slopes are large, so it is varied widely.
    spread = math.exp(chain.log_steps[kind] - 0.5 * rng.standard_exponential())
    change = spread * rng.standard_normal()
    if abs(change) >= 1.9 * RAMP:
        return value, 0.0
    coef, scale = chain.scratch[0], chain.scratch[1]
    tau, growth, reach = math.exp(log_scale), math.exp(change), math.exp(log_sigma + REACHES[kind])
    squeeze, foot = (RAMP - change / 2) / (RAMP + change / 2), math.exp(-RAMP - change / 2)
    ratio = log_hyperprior(at.scales, log_sigma, log_scale + change)[0]
    ratio -= log_hyperprior(at.scales, log_sigma, log_scale)[0]
    copy_rows(fit[ETA], trial[ETA])
    for j in range(size):
        old = new = chain.scale[j]
        coef[j] = chain.coef[j]
        if at.weight[j] > 0:
            height = old / (reach * at.errors[j])
            if height < foot:
                new *= growth
            else:
                odds = 1 / (growth * old * local_density(old / tau))
                if height < 1:
                    new, odds = old * height ** (squeeze - 1), odds * squeeze
                if at.places[j, MEMBERS]:  # a group's scale counts once
                    ratio += math.log(odds * new * local_density(new / (tau * growth)))
            if height < 1:
                coef[j] *= math.sqrt(prior_precision(at, j, old) / prior_precision(at, j, new))
                shift(at, trial[ETA], j, coef[j] - chain.coef[j])
        scale[j] = new
    offered = measure(derivatives, at, trial, log_sigma)
    ratio += offered - value
    if -ratio < rng.standard_exponential():
        copy(coef, chain.coef)
        copy(scale, chain.scale)
        copy_fit(trial, fit)
        chain.logs[TAU] = log_scale + change
        return offered, 1.0
    return value, 0.0


@step
def _move_sigma(
    derivatives: Any, at: Joint, chain: Chain, fit: Array, value: float, rng: Any
) -> float:
    """A few steps of a random walk or, for normal errors and many slopes, often a mirror step.

    Many slopes adapt the residuals to sigma, so that both drift slowly. Mirroring log(sigma) in the
    residuals' log sd speeds the drift. That is its own inverse, and keeps lengths, so Metropolis
    needs only the ratio of the densities, as for the walk.
    """
    n = 0.0
    for i in range(at.weights.size):
        n += at.weights[i]
    log_sigma, log_scale = chain.logs[SIGMA], chain.logs[TAU]
    density = value + log_hyperprior(at.scales, log_sigma, log_scale)[0]
    mirror = at.normal_errors and rng.random() < min(chain.coef.size / n, 0.9)
    for _ in range(1 if mirror else 4):
        if mirror:
            # This is log(RSS / n) - log_sigma, since value = -RSS / (2 sigma^2) - n log_sigma.
            offer = log_sigma + math.log(-2 * (value / n + log_sigma))
        else:
            offer = log_sigma + 1.8 / math.sqrt(n) * rng.standard_normal()
        offered = measure(derivatives, at, fit, offer)
        offered += log_hyperprior(at.scales, offer, log_scale)[0]
        if density - offered < rng.standard_exponential():
            log_sigma, density = offer, offered
    chain.logs[SIGMA] = log_sigma
    return measure(derivatives, at, fit, log_sigma)


@step
def _block(at: Joint, chain: Chain, rng: Any) -> int:
    """List the informed coefficients, a random one last, factor their precision, and count them.

    If they are too many, reservoir sampling picks some. The choice depends on the scales alone, so
    a move of the coefficients cannot change it.
    """
    log_sigma, size, count = chain.logs[SIGMA], chain.coef.size, 0
    members, informed, sigma = chain.members, 0, math.exp(log_sigma)
    for j in range(size):
        if is_informed(at, j, chain.scale[j], sigma):
            informed += 1
            place = count if count < members.size else int(rng.random() * informed)
            if place < members.size:
                members[place], count = j, max(count, place + 1)
    if count:
        place = int(rng.random() * count)
        members[place], members[count - 1] = members[count - 1], members[place]
    precision, lower = chain.precision, chain.lower
    for a in range(count):
        precision[a] = prior_precision(at, members[a], chain.scale[members[a]])
        row, first = lower[a], at.root[members[a]]
        for b in range(a + 1):
            total, other, second = 0.0, lower[b], at.root[members[b]]
            for i in range(first.size):
                total += first[i] * second[i]
            total = whole = total * math.exp(-2 * log_sigma) + (a == b) * precision[a]
            for i in range(b):
                total -= row[i] * other[i]
            row[b] = total / other[b] if b < a else math.sqrt(max(total, 1e-14 * whole))
    return count


@step
def _move_block(
    derivatives: Any,
    at: Joint,
    chain: Chain,
    count: int,
    fit: Array,
    trial: Array,
    value: float,
    rng: Any,
) -> tuple[float, float]:
    """One whitened Hamiltonian trajectory, which moves correlated slopes together.

    With the block's precision L L', the coordinates L' b are close to a standard normal, on which
    these steps turn through a quarter circle, to an independent draw. The force there is L^-1 times
    the gradient, and a drift changes b by L'^-1 times the momentum.
    """
    length = math.pi / 2
    members, precision, lower = chain.members, chain.precision, chain.lower
    momentum, gap, work = chain.scratch[0, :count], chain.scratch[1], chain.scratch[2]
    steps = min(math.ceil(length / math.exp(chain.log_steps[BLOCK] - 0.3 * rng.random())), 50)
    angle = min(length / steps, math.exp(chain.log_steps[BLOCK]))
    ratio, offered = -value, value
    for a in range(count):
        momentum[a], gap[a] = rng.standard_normal(), chain.coef[members[a]] - at.loc[members[a]]
        ratio += (momentum[a] ** 2 + precision[a] * gap[a] ** 2) / 2
    copy_fit(fit, trial)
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
                shift(at, trial[ETA], members[a], math.sin(angle) * move)
            offered = measure(derivatives, at, trial, chain.logs[SIGMA])
    for a in range(count):
        ratio -= (momentum[a] ** 2 + precision[a] * gap[a] ** 2) / 2
    ratio += offered
    chance = 1.0 if ratio >= 0 else (math.exp(ratio) if ratio < 0 else 0.0)
    if rng.random() >= chance:
        return value, chance
    for a in range(count):
        chain.coef[members[a]] = gap[a] + at.loc[members[a]]
    copy_fit(trial, fit)
    return offered, chance


@lean_kernel
def iterate(
    derivatives: Any,
    local_density: Any,
    at: Joint,
    chain: Chain,
    rng: np.random.Generator,
    span: tuple[int, int, int, bool],
    out: States,
    stats: Array,
) -> None:
    """Advance one chain from iteration `first` to `last`."""
    (first, last, thin, tune), size = span, chain.coef.size
    fits = chain.fits
    for iteration in range(first, last):
        # Summed afresh, eta gathers no rounding error, and does not depend on where a call ends.
        for k in range(fits.shape[2]):
            copy(at.offset, fits[0, ETA, k])
        for j in range(size):
            shift(at, fits[0, ETA], j, chain.coef[j])
        value = measure(derivatives, at, fits[0], chain.logs[SIGMA])
        value, now = sweep(derivatives, local_density, at, chain, value, rng)
        fit, trial, gain = fits[now], fits[1 - now], tune / math.sqrt(iteration + 4)
        value = move_shared_scales(derivatives, local_density, at, chain, fit, trial, value, rng)
        value = _swap(derivatives, at, chain, fit, trial, value, rng)
        for kind in range(len(REACHES)):
            value, taken = _move_global_scale(
                derivatives, local_density, at, chain, fit, trial, value, kind, rng
            )
            chain.log_steps[kind] = min(chain.log_steps[kind] + gain * (taken - 0.5), 1.2)
        count = _block(at, chain, rng)
        value, chance = _move_block(derivatives, at, chain, count, fit, trial, value, rng)
        chain.log_steps[BLOCK] = min(chain.log_steps[BLOCK] + gain * (chance - 0.8), 0.8)
        if count:
            value = move_with_block(derivatives, local_density, at, chain, count, now, value, rng)
        if at.scales.free_sigma:
            _move_sigma(derivatives, at, chain, fit, value, rng)
        if (iteration + 1) % thin == 0:
            draw = 0, iteration // thin
            copy(chain.coef, out.coef[draw])
            out.log_sigma[draw], out.log_scale[draw] = chain.logs[SIGMA], chain.logs[TAU]
            stats[draw].acceptance_rate = chance
