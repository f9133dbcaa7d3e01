"""The state of a Gibbs chain, and the steps that keep its fit in line with its coefficients."""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, step
from bayesreg.sample.hyperprior import Scales

LARGEST_BLOCK = 250


class Setting(NamedTuple):
    """What stays fixed while the chains run.

    Attributes
    ----------
    columns : (width, rows)
    places : (size, 2)
        Each coefficient's output and column.
    root : (size, any)
        root @ root' is the information about the coefficients at sigma = 1.
    noise : (size,)
        Each coefficient's standard error at sigma = 1, were the others known.
    weight, fixed, loc : (size,)
        A shrunk slope has the precision weight * (scale^-2 + slab^-2), any other `fixed`.
    rivals : (any, 3)
        Two slopes that can stand in for each other, and the sign with which they do.
    """

    columns: Array
    places: Array
    y: Array
    weights: Array
    offset: Array
    constant: float
    root: Array
    noise: Array
    weight: Array
    fixed: Array
    loc: Array
    rivals: Array
    quadratic: bool
    slab: float
    scales: Scales


class Chain(NamedTuple):
    """`scale` is each slope's global times local scale, and `top` holds u and w.

    `tuning` holds the logs of the block's step and of the global scale's three. The other arrays
    are room to work in.
    """

    coef: Array
    scale: Array
    top: Array
    tuning: Array
    fits: Array
    line: Array
    vectors: Array
    members: Array
    lower: Array


def new_chain(coef: Array, scale: Array, u: float, w: float, eta_shape: tuple) -> Chain:
    """The block has room for a few more coefficients than the rows can determine."""
    most = min(coef.size, LARGEST_BLOCK, math.prod(eta_shape) + 20)
    fits, vectors = np.empty((2, 3, *eta_shape)), np.empty((4, coef.size))
    room = fits, np.empty(eta_shape), vectors, np.empty(most, np.int64), np.empty((most, most))
    return Chain(coef, scale, np.array([u, w]), np.array([0.3, -1, -1, -1]), *room)


@step
def prior_precision(at: Setting, j: int, scale: float) -> float:
    return at.weight[j] * (1 / (scale * scale) + 1 / (at.slab * at.slab)) + at.fixed[j]


@step
def is_seen(at: Setting, j: int, scale: float, sigma: float) -> bool:
    """Whether the data say more about a coefficient than its prior, were the others known."""
    return at.weight[j] == 0 or scale > sigma * at.noise[j]


@step
def shift(at: Setting, eta: Array, j: int, change: float) -> None:
    line, column = eta[at.places[j, 0]], at.columns[at.places[j, 1]]
    for i in range(line.size):
        line[i] += change * column[i]


@step
def slide(at: Setting, fit: Array, j: int, change: float) -> None:
    """Shift a quadratic likelihood's fit, whose curvature stays as it is."""
    column, eta, score, curvature = at.columns[j], fit[0, 0], fit[1, 0], fit[2, 0]
    for i in range(column.size):
        eta[i] += change * column[i]
        score[i] -= change * column[i] * curvature[i]


@step
def parabola(at: Setting, fit: Array, j: int) -> tuple[float, float]:
    """The log-likelihood's slope and curvature in one coefficient."""
    k, column, slope, bend = at.places[j, 0], at.columns[at.places[j, 1]], 0.0, 0.0
    score, curvature = fit[1, k], fit[2, k]
    for i in range(column.size):
        slope += column[i] * score[i]
        bend += column[i] * column[i] * curvature[i]
    return slope, bend


@step
def measure(derivatives: Any, at: Setting, fit: Array, u: float) -> float:
    """`fit` is (3, outputs, rows): from eta, fill in the score and the curvature."""
    return derivatives(fit[0], at.y, at.weights, math.exp(u), at.constant, fit[1], fit[2])


@step
def copy(source: Array, into: Array) -> None:
    for i in range(source.size):
        into[i] = source[i]


@step
def copy_fit(source: Array, into: Array, parts: int) -> None:
    for part in range(parts):
        for k in range(source.shape[1]):
            copy(source[part, k], into[part, k])
