"""Gibbs moves of the scales that are not one slope's local scale: a group's, and a Laplace's."""

import math
from typing import Any

from bayesreg.arrays import Array, step
from bayesreg.sample.horseshoe.local_scales import guess, offer_density
from bayesreg.sample.horseshoe.mixture_state import (
    ETA,
    MEMBERS,
    SIGMA,
    TAU,
    Chain,
    Joint,
    copy_fit,
    copy_rows,
    measure,
    parabola,
    prior_precision,
    shift,
)

# What a group's slopes do as its scale moves. Redrawing them suits any size of signal if the
# parabolas hold; if not, holding them suits a large signal, and rescaling them a small one.
HOLD, RESCALE, GUESS, WALK = range(4)


@step
def move_shared_scales(
    derivatives: Any,
    local_density: Any,
    at: Joint,
    chain: Chain,
    fit: Array,
    trial: Array,
    value: float,
    rng: Any,
) -> float:
    """A Laplace prior is a normal one with an exponential variance, whose inverse is then Wald."""
    for j in range(chain.coef.size):
        if at.kink[j] > 0:
            distance = max(abs(chain.coef[j] - at.loc[j]) * at.kink[j], 1e-100)
            chain.scale[j] = math.sqrt(_inverse_wald(distance, rng)) / at.kink[j]
        elif at.places[j, MEMBERS] > 1:
            for kind in range(4):
                value = _move_group(
                    derivatives, local_density, at, chain, fit, trial, value, j, kind, rng
                )
    return value


@step
def _inverse_wald(distance: float, rng: Any) -> float:
    """A draw of v from v^-1/2 exp(-(v + distance^2 / v) / 2).

    (v - distance)^2 / v is chi-squared. Its two roots multiply to distance^2, and have chances in
    proportion to v / (v + distance). The larger one is found without cancelling.
    """
    half = rng.standard_normal() ** 2 / 2
    larger = distance + half + math.sqrt(half * (half + 2 * distance))
    return larger if rng.random() * (larger + distance) < larger else distance**2 / larger


@step
def _move_group(
    derivatives: Any,
    local_density: Any,
    at: Joint,
    chain: Chain,
    fit: Array,
    trial: Array,
    value: float,
    first: int,
    kind: int,
    rng: Any,
) -> float:
    """One Metropolis-Hastings step, with the ratio of `local_scales` for several slopes at once.

    A term's columns are orthonormal, so each slope is redrawn from its own parabola.
    """
    size, tau, old = at.places[first, MEMBERS], math.exp(chain.logs[TAU]), chain.scale[first]
    if kind == GUESS:
        (scale, chance), share = _guess(at, fit, chain.coef, first), rng.random()
        new = (scale if rng.random() < chance else tau) * share / (1 - share)
        odds = 1 / offer_density(new, tau, (scale, chance))
    else:
        spread = 1.7 / math.sqrt(size) if kind == HOLD else 2.0
        new = old * math.exp(spread * rng.standard_normal())
        odds = new / old
    odds *= local_density(new / tau) / local_density(old / tau)
    before, after = prior_precision(at, first, old), prior_precision(at, first, new)
    coef, log_odds, offered = chain.scratch[0], 0.0, value
    if kind != HOLD:
        copy_rows(fit[ETA], trial[ETA])
    for j in range(first, first + size):
        coef[j] = chain.coef[j] * (math.sqrt(before / after) if kind == RESCALE else 1.0)
        if kind >= GUESS:
            (slope, bend), noise = parabola(at, fit, j), rng.standard_normal()
            sd = 1 / math.sqrt(bend + after)
            coef[j] = sd * (sd * (bend * chain.coef[j] + slope) + noise)
            log_odds += math.log(sd) + noise**2 / 2
        if kind != RESCALE:  # where the slope's normal density cancels against its Jacobian
            squares = before * chain.coef[j] ** 2 - after * coef[j] ** 2
            log_odds += (math.log(after / before) + squares) / 2
        if kind != HOLD:
            shift(at, trial[ETA], j, coef[j] - chain.coef[j])
    if kind != HOLD:
        offered = measure(derivatives, at, trial, chain.logs[SIGMA])
    if kind == GUESS:
        odds *= offer_density(old, tau, _guess(at, trial, coef, first))
    if kind >= GUESS:
        for j in range(first, first + size):
            slope, bend = parabola(at, trial, j)
            back = bend + before
            miss = chain.coef[j] - (bend * coef[j] + slope) / back
            log_odds += (math.log(back) - back * miss**2) / 2
    if not rng.random() < odds * math.exp(log_odds + offered - value):
        return value
    for j in range(first, first + size):
        chain.coef[j], chain.scale[j] = coef[j], new
    if kind != HOLD:
        copy_fit(trial, fit)
    return offered


@step
def _guess(at: Joint, fit: Array, coef: Array, first: int) -> tuple[float, float]:
    """That of a single slope with the group's mean squared pull and its mean curvature."""
    size, pulls, bends = at.places[first, MEMBERS], 0.0, 0.0
    for j in range(first, first + size):
        slope, bend = parabola(at, fit, j)
        pulls, bends = pulls + (bend * coef[j] + slope) ** 2, bends + bend
    return guess(at, first, math.sqrt(pulls / size), bends / size)
