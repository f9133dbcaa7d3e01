"""Gibbs moves of one local scale together with its slope, along a line through the coefficients.

A parabola is the log posterior's (slope, curvature) along that line, without this slope's prior.
A move offers a scale s' from a density g, and then the slope b' from the normal q that the parabola
and the prior N(0, v(s')) give. With L the rest of the posterior and p the local scales' density,
its Metropolis-Hastings ratio is

    L(b') N(b'; 0, v(s')) p(s' / tau)     g(s) q(b | s)
    ---------------------------------  *  ----------------,
    L(b)  N(b;  0, v(s))  p(s / tau)      g(s') q(b' | s')

where the way back uses the parabola at b'. `_offer` gives the factors with a prime, and `_odds` the
others. If L is normal, the slopes cancel. A coefficient that is not shrunk by itself keeps its v.
"""

import math
from typing import Any

from bayesreg.arrays import Array, inline_step, step
from bayesreg.sample.horseshoe.mixture_state import (
    CURVATURE,
    ETA,
    MEMBERS,
    SCORE,
    SIGMA,
    TAU,
    Chain,
    Joint,
    copy_fit,
    copy_rows,
    is_informed,
    measure,
    parabola,
    prior_precision,
    shift,
    slide,
)

# The share of local scales offered from the parabola's guess, where it is not exact. It misleads on
# separated classes, so the other offers are steps of a random walk.
GUESSED = 0.75

Pair = tuple[float, float]
Offer = tuple[float, float, float, float, bool]


@inline_step
def _has_own_scale(at: Joint, j: int) -> bool:
    return at.weight[j] > 0 and at.places[j, MEMBERS] == 1


@step
def guess(at: Joint, j: int, pull: float, bend: float) -> Pair:
    """The scale at which the parabola puts a slope, and a rough chance that it is that large."""
    z2 = pull * pull / (bend + 1e-200)
    return math.sqrt(at.weight[j] * (1 + z2) / (bend + 1e-200)), 0.95 - 0.92 / (1 + z2 * z2 / 80)


@step
def offer_density(scale: float, tau: float, guess: Pair) -> float:
    """A mixture of two log-logistic laws, around the global scale and around the guess."""
    size, chance = guess
    return (1 - chance) * tau / (tau + scale) ** 2 + chance * size / (size + scale) ** 2


@inline_step
def _offer(at: Joint, j: int, old: float, gap: float, tau: float, here: Pair, rng: Any) -> Offer:
    """A scale, a slope, their factor and log factor in the odds, and whether it was guessed."""
    (slope, bend), shrunk = here, _has_own_scale(at, j)
    pull = bend * gap + slope  # the parabola's slope where the prior has its centre
    new, odds, guessed = old, 1.0, shrunk and (at.normal_errors or rng.random() < GUESSED)
    if guessed:
        (size, chance), share = guess(at, j, pull, bend), rng.random()
        new = (size if rng.random() < chance else tau) * share / (1 - share)
        odds /= offer_density(new, tau, (size, chance))
    elif shrunk:
        new *= math.exp(2.5 * rng.standard_normal())
        odds *= new / old
    precision, noise = prior_precision(at, j, new), rng.standard_normal()
    sd = 1 / math.sqrt(bend + precision)
    coef = sd * (sd * pull + noise)
    odds *= sd * (math.sqrt(precision) if shrunk else 1.0)
    return new, coef, odds, (noise**2 - precision * coef**2) / 2, guessed


@inline_step
def _odds(
    local_density: Any,
    at: Joint,
    j: int,
    old: float,
    gap: float,
    tau: float,
    offer: Offer,
    there: Pair,
    gain: float,
) -> float:
    """The Metropolis ratio of an offer that adds `gain` to the rest of the log posterior."""
    new, coef, odds, log_odds, guessed = offer
    (slope, bend), precision = there, prior_precision(at, j, old)
    pull, back = bend * coef + slope, bend + precision
    if _has_own_scale(at, j):
        odds *= local_density(new / tau) / (local_density(old / tau) * math.sqrt(precision))
    if guessed:
        odds *= offer_density(old, tau, guess(at, j, pull, bend))
    log_odds += gain + (precision * gap**2 - back * (gap - pull / back) ** 2) / 2
    return odds * math.sqrt(back) * math.exp(log_odds)


@step
def sweep(
    derivatives: Any, local_density: Any, at: Joint, chain: Chain, value: float, rng: Any
) -> tuple[float, int]:
    """Move each in turn, holding the other slopes. Returns the value, and which fit is current."""
    log_sigma, tau, now = chain.logs[SIGMA], math.exp(chain.logs[TAU]), 0
    for j in range(chain.coef.size):
        fit, trial = chain.fits[now], chain.fits[1 - now]
        old, gap = chain.scale[j], chain.coef[j] - at.loc[j]
        slope, bend = parabola(at, fit, j)
        offer = _offer(at, j, old, gap, tau, (slope, bend), rng)
        new, new_gap = offer[:2]
        change = new_gap - gap
        if at.normal_errors:
            gain, there = change * (slope - bend * change / 2), (slope - bend * change, bend)
        else:
            copy_rows(fit[ETA], trial[ETA])
            shift(at, trial[ETA], j, change)
            gain = measure(derivatives, at, trial, log_sigma) - value
            there = parabola(at, trial, j)
        if rng.random() < _odds(local_density, at, j, old, gap, tau, offer, there, gain):
            chain.scale[j], chain.coef[j], value = new, new_gap + at.loc[j], value + gain
            if at.normal_errors:
                slide(at, fit, j, change)
            else:
                now = 1 - now
    return value, now


@step
def _parabola_along(line: Array, fit: Array, slope: float, bend: float) -> Pair:
    """Add the likelihood's parabola along a line of eta to the given one."""
    for k in range(len(line)):
        rise, score, curvature = line[k], fit[SCORE, k], fit[CURVATURE, k]
        for i in range(rise.size):
            slope += rise[i] * score[i]
            bend += rise[i] * rise[i] * curvature[i]
    return slope, bend


@step
def move_with_block(
    derivatives: Any,
    local_density: Any,
    at: Joint,
    chain: Chain,
    count: int,
    now: int,
    value: float,
    rng: Any,
) -> float:
    """Move the last member of the factored block, while the others make up for it.

    Among collinear columns, this alone lets a slope shrink to nothing or grow out of it quickly.
    The line is the others' regression on it, -P[others, others]^-1 P[others, last] for the block's
    precision P. That is free of the last member's scale, so the way back takes the same line.
    """
    last, members, lower, line = count - 1, chain.members, chain.lower, chain.line
    fit, trial, j = chain.fits[now], chain.fits[1 - now], members[last]
    precision, share = chain.precision, chain.scratch[0]
    for a in range(count):
        share[a] = -lower[last, a] if a < last else 1.0
    for a in range(last - 1, -1, -1):
        share[a] /= lower[a, a]
        for b in range(a):
            share[b] -= lower[a, b] * share[a]
    line[:] = 0.0
    slope = bend = 0.0
    for a in range(count):
        shift(at, line, members[a], share[a])
        if a < last:
            slope -= share[a] * precision[a] * (chain.coef[members[a]] - at.loc[members[a]])
            bend += share[a] * precision[a] * share[a]

    log_sigma, tau = chain.logs[SIGMA], math.exp(chain.logs[TAU])
    old, gap = chain.scale[j], chain.coef[j] - at.loc[j]
    offer = _offer(at, j, old, gap, tau, _parabola_along(line, fit, slope, bend), rng)
    new, new_gap = offer[:2]
    if not is_informed(at, j, new, math.exp(log_sigma)):
        return value  # from outside the block, this move could not come back
    change = new_gap - gap
    for k in range(len(line)):
        for i in range(line.shape[1]):
            trial[ETA, k, i] = fit[ETA, k, i] + change * line[k, i]
    offered = measure(derivatives, at, trial, log_sigma)
    gain = offered - value + change * (slope - bend * change / 2)
    there = _parabola_along(line, trial, slope - bend * change, bend)
    if rng.random() < _odds(local_density, at, j, old, gap, tau, offer, there, gain):
        chain.scale[j] = new
        for a in range(count):
            chain.coef[members[a]] += change * share[a]
        copy_fit(trial, fit)
        return offered
    return value
