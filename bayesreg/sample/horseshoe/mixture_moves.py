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

from bayesreg.arrays import Array, lean_kernel, short_loops, step
from bayesreg.sample.horseshoe.block_moves import GAPS, factor_block, move_along_lines, move_block
from bayesreg.sample.horseshoe.flat_lines import MOST_TRIES, jump_along
from bayesreg.sample.horseshoe.local_scales import batch_end, move_batch, move_held, offer_scales
from bayesreg.sample.horseshoe.mixture_state import (
    SIGMA,
    Chain,
    Joint,
    measure,
    settle,
    total_curvature,
)
from bayesreg.sample.hyperprior import Scales, log_hyperprior
from bayesreg.sample.target import States

STATS = np.dtype([("acceptance_rate", "f8")])  # of the block's move
# Over this much log scale, a slope passes from following the global scale to ignoring it.
RAMP = 2.5
# How far above its standard error, in logs, a slope's scale still follows the global one. Holding
# all slopes is free, holding the large ones suits a sparse signal, and moving all suits separation.
REACHES = (-100.0, 1.0, 100.0)
WALK_ACCEPTANCE = 0.55


@step
def _swap(derivatives: Any, at: Joint, chain: Chain, pairs: Array, rng: Any) -> None:
    """Let correlated slopes trade their values and scales.

    The trade is its own inverse, and keeps volumes and the prior. So the likelihood alone decides.
    It is seldom tried if it changes the fit hugely or not at all, which holds both ways alike.
    """
    slopes, state, members = chain.slopes, chain.states[0], chain.members[:2]
    sigma = math.exp(state.log_sigma)
    for pair in pairs:
        one, two = slopes[pair.first], slopes[pair.second]
        if max(one.scale, two.scale) > sigma * one.error:
            factor = pair.sign * math.sqrt(two.weight / one.weight)
            one.change, two.change = two.coef * factor - one.coef, one.coef / factor - two.coef
            distance = one.change * (one.bend * one.change + 2 * pair.bend * two.change)
            distance = (distance + two.bend * two.change**2) / sigma**2
            if rng.random() < 0.02 + 0.7 * math.exp(-distance / 10):
                members[0], members[1] = pair.first, pair.second
                one.other, two.other = two.scale, one.scale
                offered = measure(derivatives, at, chain, members, state.log_sigma)
                settle(slopes, members, state, offered, 0.0, rng)


@step
def _turn(walk: Any, state: Any, taken: bool, chance: float) -> None:
    walk.direction = walk.direction if taken else -walk.direction
    walk.log_step = min(walk.log_step + state.gain * (chance - WALK_ACCEPTANCE), 1.5)


@step
def _move_global_scale(
    derivatives: Any,
    local_density: Any,
    at: Joint,
    chain: Chain,
    scales: Scales,
    kind: int,
    rng: Any,
) -> None:
    """Rescale the slopes within this kind's reach with the global scale, and hold the others.

    log(tau) takes a step. A small scale takes the same step, which keeps its local scale, and a
    scale above the reach stays. On the ramp between them, log(s / reach) is multiplied by
    `squeeze`, which joins the two; the opposite step undoes this map. A slope keeps b / sqrt(v(s)),
    so its normal density cancels against its Jacobian. What is left for each slope is the ratio of
    p(s / tau) s / tau, which is the density of log(s), times `squeeze` on the ramp.

    The step's length is lognormal, around one that shrinks with the number of large slopes that tau
    leads us to expect.
    """
    slopes, state, walk = chain.slopes, chain.states[0], chain.walks[kind]
    log_sigma, log_scale, noise = state.log_sigma, state.log_scale, rng.standard_normal()
    tau, sigma = math.exp(log_scale), math.exp(log_sigma)
    # Once the large slopes outnumber the rows, rescaling more of them upsets the fit no further.
    most = chain.image.size if kind == len(REACHES) - 1 else slopes.size
    large = 2 + min(slopes.size / (1 + sigma * state.usual_error / tau), most)
    change = walk.direction * math.exp(walk.log_step + noise / 2) / math.sqrt(large)
    if abs(change) >= 1.9 * RAMP:
        _turn(walk, state, abs(change) < 0, 0.0)  # a literal False would compile it again
        return
    growth, reach = math.exp(change), math.exp(log_sigma + REACHES[kind])
    later = 2 + min(slopes.size / (1 + sigma * state.usual_error / (tau * growth)), most)
    back = noise + math.log(later / large)
    log_odds = (noise**2 - back**2) / 2 + log_hyperprior(scales, log_sigma, log_scale + change)[0]
    log_odds -= log_hyperprior(scales, log_sigma, log_scale)[0]
    squeeze, foot = (RAMP - change / 2) / (RAMP + change / 2), math.exp(-RAMP - change / 2)
    count, odds, slab = 0, 1.0, state.slab_precision
    for j in range(slopes.size):
        slope = slopes[j]
        if slope.weight > 0:
            old, top = slope.scale, reach * slope.error
            new = old * growth
            if old >= foot * top:
                new = old * (old / top) ** (squeeze - 1) if old < top else old
                if slope.members:  # a group's scale counts once
                    odds *= (
                        (squeeze if old < top else 1.0) * new * local_density(new / (tau * growth))
                    )
                    odds /= growth * old * local_density(old / tau)
                if not 1e-100 < odds < 1e100:
                    log_odds, odds = log_odds + math.log(odds), 1.0
            if old < top:
                stretch = new / old * math.sqrt((1 + slab * old * old) / (1 + slab * new * new))
                slope.change, slope.other = slope.coef * (stretch - 1), new
                chain.members[count], count = j, count + 1
    members, offered, now = chain.members[:count], state.value, state.now
    if count:
        offered = measure(derivatives, at, chain, members, log_sigma)
    taken, chance = settle(slopes, members, state, offered, log_odds + math.log(odds), rng)
    state.now, state.log_scale = state.now if count else now, log_scale + taken * change
    _turn(walk, state, taken, chance)


@step
def _move_sigma(
    derivatives: Any, at: Joint, chain: Chain, scales: Scales, mirrored: float, rng: Any
) -> None:
    """Two steps of a walk or, with the chance `mirrored`, a mirror step for normal errors.

    Many slopes adapt the residuals to sigma, so that both drift slowly. Mirroring log(sigma) in the
    residuals' log sd speeds the drift. That is its own inverse, and keeps lengths, so Metropolis
    needs only the ratio of the densities, as for the walk.
    """
    state, walk, none = chain.states[0], chain.walks[SIGMA], chain.members[:0]
    mirror = rng.random() < mirrored
    for _ in range(1 if mirror else 2):
        old = state.log_sigma
        if mirror:
            n = 0.0
            for weight in at.weights:
                n += weight
            # This is log(RSS / n) - log_sigma, since value = -RSS / (2 sigma^2) - n log_sigma.
            new = old + math.log(-2 * (state.value / n + old))
        else:
            new = old + walk.direction * math.exp(walk.log_step) * (0.5 + rng.random())
        offered = measure(derivatives, at, chain, none, new)
        log_odds = log_hyperprior(scales, new, state.log_scale)[0]
        log_odds -= log_hyperprior(scales, old, state.log_scale)[0]
        taken, chance = settle(chain.slopes, none, state, offered, log_odds, rng)
        state.log_sigma = new if taken else old
        if not mirror:
            _turn(walk, state, taken, chance)


@lean_kernel
@short_loops
def iterate(
    derivatives: Any,
    local_density: Any,
    at: Joint,
    chain: Chain,
    block: tuple[Array, Array, Array],
    pairs: Array,
    flat: Array | None,
    scales: Scales,
    mirrored: float,
    rng: np.random.Generator,
    span: tuple[int, int, int, bool],
    out: States,
    stats: Array,
) -> None:
    """Advance one chain from iteration `first` to `last`."""
    (first, last, thin, tune), (gram, lower, lines) = span, block
    slopes, state, walks = chain.slopes, chain.states[0], chain.walks
    if first == 0:
        state.value = measure(derivatives, at, chain, chain.members[:0], state.log_sigma)
        state.now = 1 - state.now
    for iteration in range(first, last):
        state.gain = tune / math.sqrt(iteration + 4)
        curvature = total_curvature(at, chain.fits[state.now], state.log_sigma)
        curvature *= math.exp(2 * state.log_sigma)
        state.seen_curvature += (curvature - state.seen_curvature) * 2 / (iteration + 2)
        state.usual_curvature = state.usual_curvature or curvature

        move_held(local_density, slopes, state, rng)
        count = offer_scales(local_density, slopes, chain.members, state, 1 / thin, rng)
        start = 0 * count  # a literal 0 would compile `batch_end` twice
        while start < count:
            end = count if at.exact else batch_end(slopes, chain.members[:count], start)
            move_batch(derivatives, at, chain, chain.members[start:end], rng)
            start = end
        _swap(derivatives, at, chain, pairs, rng)
        if flat is not None:  # or else Numba compiles none of this
            for k in range(len(flat)):
                if rng.random() * len(flat) < MOST_TRIES:
                    jump_along(derivatives, local_density, at, chain, flat[k], rng)
        longest = max(walks[0].log_step, walks[1].log_step, walks[2].log_step)
        for kind in range(len(REACHES)):
            # A kind whose steps are far shorter than another's is seldom worth its pass.
            if rng.random() < 0.1 + math.exp(2 * (walks[kind].log_step - longest) + 1):
                _move_global_scale(derivatives, local_density, at, chain, scales, kind, rng)
        members, chance = chain.members[: factor_block(at.root, gram, chain, lower, rng)], 1.0
        if members.size:
            chance = move_block(derivatives, at, chain, members, lower, lines[GAPS], rng)
            move_along_lines(derivatives, local_density, at, chain, members, lower, lines, rng)
        if scales.free_sigma:
            _move_sigma(derivatives, at, chain, scales, mirrored, rng)
        if (iteration + 1) % thin == 0:
            draw = iteration // thin
            for j in range(slopes.size):
                out.coef[0, draw, j] = slopes[j].coef
            out.log_sigma[0, draw], out.log_scale[0, draw] = state.log_sigma, state.log_scale
            stats[0, draw].acceptance_rate = chance
