"""Every prior on the coefficients as a normal one, given a latent number for each.

Under a penalty that number is 1 / w in exp(-a |b|) ~ integral of exp(-(a b)^2 / 2w - w / 2) /
sqrt(w) dw, which holds for the length of a group of slopes too. Under a scale mixture it is the
local scale, which has the `density`. That is None if the prior is normal as it stands.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, short_loops, step
from bayesreg.sample.hyperprior import (
    Scales,
    implied_scale,
    log_hyperprior,
    log_normaliser,
    rate_at,
)

LOG_SIGMA, LOG_SCALE = range(2)  # the first hyperparameters; those of the group-level terms follow
L1, L2, LOC, FIXED, KINK, MEMBERS, SMOOTH = range(7)


class SlopePrior(NamedTuple):
    """`table` has the rows of a `Penalty`, and the place of a smooth's log sd, or 0.

    `shrunk` counts the slopes that the prior's scale applies to.
    """

    table: Array
    scales: Scales
    shrunk: float
    mixture: bool
    slab: float
    least_log_sigma: float


@step
def _rate(scales: Scales, hyper: Array) -> float:
    log_scale = hyper[LOG_SCALE] if scales.learned else implied_scale(scales, hyper[LOG_SIGMA])[0]
    return rate_at(scales, log_scale)[0]


@step
@short_loops
def fill_precisions(
    density: Any, prior: SlopePrior, hyper: Array, latent: Array, out: Array
) -> float:
    """Returns the log of the normalising constant, plus the log prior of sigma and the scale."""
    table, rate, tau = prior.table, _rate(prior.scales, hyper), math.exp(hyper[LOG_SCALE])
    total = log_hyperprior(prior.scales, hyper[LOG_SIGMA], hyper[LOG_SCALE])[0]
    if density is None:
        total += 0.5 * prior.shrunk * math.log(rate)
    elif not prior.mixture:
        total += log_normaliser(prior.scales, rate)[0]
    for p in range(out.size):
        if table[SMOOTH, p]:
            log_sd = hyper[int(table[SMOOTH, p])]
            out[p] = math.exp(-2 * log_sd)
            total -= log_sd
        elif prior.mixture and table[L1, p]:
            out[p] = table[L1, p] ** 2 * (1 / (tau * latent[p]) ** 2 + 1 / prior.slab**2)
            total += 0.5 * math.log(out[p])
        else:
            kink = rate * table[L1, p] + table[KINK, p]
            out[p] = table[FIXED, p] + rate * table[L2, p] + kink * kink * latent[p]
    return total if hyper[LOG_SIGMA] >= prior.least_log_sigma else -np.inf


@step
@short_loops
def draw_latent(
    density: Any, prior: SlopePrior, hyper: Array, coef: Array, latent: Array, rng: Any
) -> None:
    table, rate, tau = prior.table, _rate(prior.scales, hyper), math.exp(hyper[LOG_SCALE])
    for first in range(coef.size):
        size, local = int(table[MEMBERS, first]), prior.mixture and table[L1, first] > 0
        if not size or not table[L1, first] + table[KINK, first]:
            continue
        square = 0.0
        for p in range(first, first + size):
            kink = table[L1, p] if local else rate * table[L1, p] + table[KINK, p]
            square += (kink * (coef[p] - table[LOC, p])) ** 2
        if local:
            value, height = latent[first], -np.inf
            for attempt in range(5):  # the first finds the height of the present value
                new = value * math.exp(2 * rng.standard_normal()) if attempt else value
                precision = 1 / (tau * new) ** 2 + 1 / prior.slab**2
                own = (
                    np.log(density(new) * new) + (size * np.log(precision) - precision * square) / 2
                )
                if own - height > np.log(rng.random()):
                    value, height = new, own
        else:
            # 1 / w is inverse Gaussian: one of the two roots that give a chi-squared draw.
            length, chi = math.sqrt(square), rng.standard_normal() ** 2
            root = length + chi / 2 + math.sqrt(chi * (length + chi / 4))
            value = 1 / root if rng.random() * (root + length) <= root else root / square
        for p in range(first, first + size):
            latent[p] = value
    if prior.mixture:
        _trade_scales(density, prior, hyper, latent, rng)


@step
@short_loops
def _trade_scales(density: Any, prior: SlopePrior, hyper: Array, latent: Array, rng: Any) -> None:
    """Move the global scale against the local ones, which leaves every variance as it is."""
    table, shift, height = prior.table, 0.0, -np.inf
    for attempt in range(4):
        new = shift + 3 * rng.standard_normal() / math.sqrt(latent.size) if attempt else shift
        own = log_hyperprior(prior.scales, hyper[LOG_SIGMA], hyper[LOG_SCALE] + new)[0]
        factor = math.exp(-new)
        for p in range(latent.size):
            if table[L1, p] and table[MEMBERS, p]:
                own += np.log(density(latent[p] * factor) * factor)
        if own - height > np.log(rng.random()):
            shift, height = new, own
    hyper[LOG_SCALE] += shift
    for p in range(latent.size):
        if table[L1, p]:
            latent[p] *= math.exp(-shift)
