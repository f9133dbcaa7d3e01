"""The state of a Gibbs chain, and the steps that keep its fit in line with its coefficients."""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, step
from bayesreg.sample.hyperprior import Scales

LARGEST_BLOCK = 250

# Positions in the small arrays below. More arrays would each cost time in every call of a step.
ETA, SCORE, CURVATURE = range(3)  # in a fit, which is (3, outputs, rows)
OUTPUT, COLUMN, MEMBERS = range(3)  # in `places`
SIGMA, TAU = range(2)  # in `logs`
BLOCK = -1  # in `log_steps`


class Joint(NamedTuple):
    """The joint posterior: what stays fixed while the chains run.

    Attributes
    ----------
    columns : (width, rows)
    places : (size, 3)
        Each coefficient's output, its column, and the size of the group that it leads, or 0.
    root : (size, any)
        root @ root' is the information about the coefficients at sigma = 1.
    errors : (size,)
        Each coefficient's standard error at sigma = 1, were the others known. A group shares one.
    weight, fixed, kink, loc : (size,)
        A shrunk slope has the precision weight * (scale^-2 + slab^-2), one with a Laplace prior of
        rate `kink` has scale^-2, and any other `fixed`.
    pairs : (any, 3)
        Two slopes that can replace each other, and the sign with which they do.
    """

    columns: Array
    places: Array
    y: Array
    weights: Array
    offset: Array
    constant: float
    root: Array
    errors: Array
    weight: Array
    fixed: Array
    kink: Array
    loc: Array
    pairs: Array
    normal_errors: bool
    slab: float
    scales: Scales


class Chain(NamedTuple):
    """One chain's state, and its room to work in.

    Attributes
    ----------
    scale : (size,)
        Each slope's global scale tau times its local one, which a group shares.
    logs, log_steps
        Of sigma and tau; of the step sizes of tau's three moves and of the block's.
    fits : (2, 3, outputs, rows)
        The current fit and a trial one, in either order.
    members, precision, lower
        The block's coefficients, their prior precisions, and its posterior precision's Cholesky
        factor.
    line : (outputs, rows), scratch : (3, size)
        Each move names what it keeps there.
    """

    coef: Array
    scale: Array
    logs: Array
    log_steps: Array
    fits: Array
    members: Array
    precision: Array
    lower: Array
    line: Array
    scratch: Array


def new_chain(coef: Array, scale: Array, logs: Array, eta_shape: tuple) -> Chain:
    """The block has room for a few more coefficients than the rows can determine."""
    most = min(coef.size, LARGEST_BLOCK, math.prod(eta_shape) + 20)
    block = np.empty(most, np.int64), np.empty(most), np.empty((most, most))
    log_steps, fits = np.array([-1, -1, -1, 0.3]), np.empty((2, 3, *eta_shape))
    room = np.empty(eta_shape), np.empty((3, coef.size))
    return Chain(coef, scale, logs, log_steps, fits, *block, *room)


@step
def prior_precision(at: Joint, j: int, scale: float) -> float:
    if at.weight[j] == 0:
        return 1 / (scale * scale) if at.kink[j] > 0 else at.fixed[j]
    return at.weight[j] * (1 / (scale * scale) + 1 / (at.slab * at.slab))


@step
def is_informed(at: Joint, j: int, scale: float, sigma: float) -> bool:
    """Whether the data say more about a coefficient than its prior, were the others known."""
    return at.weight[j] == 0 or scale > sigma * at.errors[j]


@step
def shift(at: Joint, eta: Array, j: int, change: float) -> None:
    line, column = eta[at.places[j, OUTPUT]], at.columns[at.places[j, COLUMN]]
    for i in range(line.size):
        line[i] += change * column[i]


@step
def slide(at: Joint, fit: Array, j: int, change: float) -> None:
    """Shift a quadratic likelihood's fit, whose curvature stays as it is."""
    column, eta, score, curvature = at.columns[j], fit[ETA, 0], fit[SCORE, 0], fit[CURVATURE, 0]
    for i in range(column.size):
        eta[i] += change * column[i]
        score[i] -= change * column[i] * curvature[i]


@step
def parabola(at: Joint, fit: Array, j: int) -> tuple[float, float]:
    """The log-likelihood's slope and curvature in one coefficient."""
    k, column = at.places[j, OUTPUT], at.columns[at.places[j, COLUMN]]
    score, curvature, slope, bend = fit[SCORE, k], fit[CURVATURE, k], 0.0, 0.0
    for i in range(column.size):
        slope += column[i] * score[i]
        bend += column[i] * column[i] * curvature[i]
    return slope, bend


@step
def measure(derivatives: Any, at: Joint, fit: Array, log_sigma: float) -> float:
    """The log-likelihood at a fit's eta. This fills in its score and curvature."""
    sigma = math.exp(log_sigma)
    return derivatives(fit[ETA], at.y, at.weights, sigma, at.constant, fit[SCORE], fit[CURVATURE])


@step
def copy(source: Array, into: Array) -> None:
    for i in range(source.size):
        into[i] = source[i]


@step
def copy_rows(source: Array, into: Array) -> None:
    for k in range(len(source)):
        copy(source[k], into[k])


@step
def copy_fit(source: Array, into: Array) -> None:
    for part in range(len(source)):
        copy_rows(source[part], into[part])
