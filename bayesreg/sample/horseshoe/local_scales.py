"""Gibbs moves of one local scale together with its slope, along a line through the coefficients.

A parabola is the log posterior's (slope, curvature) along that line, without this slope's prior.
"""

import math
from typing import Any

from bayesreg.arrays import Array, inline_step, step
from bayesreg.sample.horseshoe.mixture_state import (
    Chain,
    Setting,
    copy_fit,
    is_seen,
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


@step
def _guess(at: Setting, j: int, pull: float, bend: float) -> Pair:
    """The scale at which the parabola puts a slope, and a rough chance that it is that large."""
    z2 = pull * pull / (bend + 1e-200)
    return math.sqrt(at.weight[j] * (1 + z2) / (bend + 1e-200)), 0.95 - 0.92 / (1 + z2 * z2 / 80)


@step
def _offer_density(scale: float, tau: float, guess: Pair) -> float:
    """A mixture of two log-logistic laws, around the global scale and around the guess."""
    size, chance = guess
    return (1 - chance) * tau / (tau + scale) ** 2 + chance * size / (size + scale) ** 2


@inline_step
def _offer(at: Setting, j: int, old: float, gap: float, tau: float, here: Pair, rng: Any) -> Offer:
    """A scale, a slope, their factor and log factor in the odds, and whether it was guessed."""
    pull, bend, shrunk = here[1] * gap + here[0], here[1], at.weight[j] > 0
    new, odds, guessed = old, 1.0, shrunk and (at.quadratic or rng.random() < GUESSED)
    if guessed:
        guess, share = _guess(at, j, pull, bend), rng.random()
        new = (guess[0] if rng.random() < guess[1] else tau) * share / (1 - share)
        odds /= _offer_density(new, tau, guess)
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
    at: Setting,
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
    pull, bend, precision = there[1] * coef + there[0], there[1], prior_precision(at, j, old)
    back = bend + precision
    if at.weight[j] > 0:
        odds *= local_density(new / tau) / (local_density(old / tau) * math.sqrt(precision))
    if guessed:
        odds *= _offer_density(old, tau, _guess(at, j, pull, bend))
    log_odds += gain + (precision * gap**2 - back * (gap - pull / back) ** 2) / 2
    return odds * math.sqrt(back) * math.exp(log_odds)


@step
def sweep(
    derivatives: Any, local_density: Any, at: Setting, chain: Chain, value: float, rng: Any
) -> tuple[float, int]:
    """Move each in turn, holding the other slopes. Returns the value, and which fit is current."""
    u, tau, now = chain.top[0], math.exp(chain.top[1]), 0
    for j in range(chain.coef.size):
        fit, trial = chain.fits[now], chain.fits[1 - now]
        old, gap = chain.scale[j], chain.coef[j] - at.loc[j]
        slope, bend = parabola(at, fit, j)
        offer = _offer(at, j, old, gap, tau, (slope, bend), rng)
        change = offer[1] - gap
        if at.quadratic:
            gain, there = change * (slope - bend * change / 2), (slope - bend * change, bend)
        else:
            copy_fit(fit, trial, 1)
            shift(at, trial[0], j, change)
            gain = measure(derivatives, at, trial, u) - value
            there = parabola(at, trial, j)
        if rng.random() < _odds(local_density, at, j, old, gap, tau, offer, there, gain):
            chain.scale[j], chain.coef[j], value = offer[0], offer[1] + at.loc[j], value + gain
            if at.quadratic:
                slide(at, fit, j, change)
            else:
                now = 1 - now
    return value, now


@step
def _parabola_along(line: Array, fit: Array, slope: float, bend: float) -> Pair:
    """Add the likelihood's parabola along a line of eta to the given one."""
    for k in range(len(line)):
        rise, score, curvature = line[k], fit[1, k], fit[2, k]
        for i in range(rise.size):
            slope += rise[i] * score[i]
            bend += rise[i] * rise[i] * curvature[i]
    return slope, bend


@step
def move_with_block(
    derivatives: Any,
    local_density: Any,
    at: Setting,
    chain: Chain,
    count: int,
    now: int,
    value: float,
    rng: Any,
) -> float:
    """Move the last member of the factored block, while the others make up for it.

    Among collinear columns, this alone lets a slope shrink to nothing or grow out of it quickly.
    """
    last, members, lower, line = count - 1, chain.members, chain.lower, chain.line
    fit, trial, j = chain.fits[now], chain.fits[1 - now], members[last]
    precision, share = chain.vectors[0], chain.vectors[1]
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

    u, tau, old, gap = (
        chain.top[0],
        math.exp(chain.top[1]),
        chain.scale[j],
        chain.coef[j] - at.loc[j],
    )
    offer = _offer(at, j, old, gap, tau, _parabola_along(line, fit, slope, bend), rng)
    if not is_seen(at, j, offer[0], math.exp(u)):
        return value  # from outside the block, this move could not come back
    change = offer[1] - gap
    for k in range(len(line)):
        for i in range(line.shape[1]):
            trial[0, k, i] = fit[0, k, i] + change * line[k, i]
    offered = measure(derivatives, at, trial, u)
    gain = offered - value + change * (slope - bend * change / 2)
    there = _parabola_along(line, trial, slope - bend * change, bend)
    if rng.random() < _odds(local_density, at, j, old, gap, tau, offer, there, gain):
        chain.scale[j] = offer[0]
        for a in range(count):
            chain.coef[members[a]] += change * share[a]
        copy_fit(trial, fit, 3)
        return offered
    return value
