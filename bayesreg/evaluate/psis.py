"""Pareto-smoothed importance sampling, for many rows at once.

The method is that of Vehtari, Simpson, Gelman, Yao and Gabry, and the tests hold it equal to
ArviZ's, which loops over the rows in Python and needs them all in memory.
"""

import math

import numpy as np
from scipy.special import exprel

from bayesreg.arrays import Array

FEWEST_DRAWS = 25


def reliable_k(draws: int) -> float:
    """The largest Pareto k at which this many draws give a reliable estimate."""
    return min(1 - 1 / math.log10(draws), 0.7)


def smooth(log_ratios: Array, efficiency: float = 1.0) -> tuple[Array, Array]:
    """Replace the largest importance ratios by the quantiles of a Pareto tail fitted to them.

    Parameters
    ----------
    log_ratios : (draws, rows)
    efficiency
        The effective sample size for each draw.

    Returns
    -------
    weights : (draws, rows)
        They sum to one for each row.
    k : (rows,)
        The shape of the tail. Above `reliable_k`, the weights cannot be trusted.
    """
    draws = len(log_ratios)
    length = 3 * math.sqrt(draws / efficiency) if draws * efficiency > 225 else draws / 5
    start = draws - max(int(length), 5) - 1
    weights = np.subtract(log_ratios.T, log_ratios.max(axis=0)[:, None], order="C")
    np.exp(weights, out=weights)
    flat = weights.reshape(-1)
    places = np.argpartition(weights, start)[:, start:] + draws * np.arange(len(weights))[:, None]
    places = np.take_along_axis(places, flat[places].argsort(), axis=1)
    cutoff, tail = flat[places[:, :1]], flat[places[:, 1:]]
    with np.errstate(all="ignore"):
        k, scale = _fit_pareto(tail - cutoff)
        depth = -np.log1p(-np.arange(0.5, tail.shape[1]) / tail.shape[1])
        smoothed = np.minimum(cutoff + scale * depth * exprel(k * depth), 1)
    fitted = np.isfinite(k) & (scale > 0)
    flat[places[:, 1:]] = np.where(fitted, smoothed, tail)
    weights *= 1 / weights.sum(axis=1, keepdims=True)
    # No tail can be fitted to ratios that are all alike, or of which a few are all that counts.
    return weights.T, np.where(fitted, k, np.where(cutoff > 0.5, 0.0, np.inf))[:, 0]


def _fit_pareto(excess: Array) -> tuple[Array, Array]:
    """Zhang and Stephens' (rows, 1) shape and scale, from (rows, length) sorted excesses."""
    length = excess.shape[1]
    points = 30 + int(math.sqrt(length))
    quartile = excess[:, [int(length / 4 - 0.5)]]
    quartile[quartile <= excess[:, :1]] = np.nan
    grid = (1 - np.sqrt(points / np.arange(0.5, points))) / (3 * quartile) + 1 / excess[:, -1:]
    shapes = _log_products(grid, excess) / length
    profile = length * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    rate = (grid * weights).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    shape = np.log1p(-rate * excess).mean(axis=1, keepdims=True)
    # A weak prior, worth ten draws, pulls the shape toward one half.
    return (length * shape + 5) / (length + 10), -shape / rate


def _log_products(rates: Array, excess: Array) -> Array:
    """(rows, rates): the sum of log(1 - rate * excess) over each row's excesses.

    They go in pairs, (1 - r a) (1 - r b) = 1 - r (a + b) + r^2 a b, which halves the logarithms
    and leaves the rest to a matrix product.
    """
    rates, excess = rates * excess[:, -1:], excess / excess[:, -1:]
    even = np.hstack([excess, np.zeros((len(excess), excess.shape[1] % 2))])
    a, b = np.split(even, 2, axis=1)
    terms = np.stack([-rates, rates**2], axis=2) @ np.stack([a + b, a * b], axis=1)
    return np.log1p(terms, out=terms) @ np.ones(a.shape[1])
