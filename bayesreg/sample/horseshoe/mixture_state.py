"""The state of a Gibbs chain, and the passes over the rows that its moves share."""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, step

TILE = 1024  # rows whose predictors or scores stay in the first cache while the columns pass
ETA, SCORE, CURVATURE = range(3)  # in a fit, which is (3, outputs, rows)

# All that a chain knows of one coefficient. Records cost less to pass and to compile than arrays.
SLOPE = np.dtype(
    [
        ("coef", "f8"),
        ("scale", "f8"),  # the global scale tau times the local one, which a group shares
        ("members", "i8"),  # the size of the group that it leads, or 0
        ("weight", "f8"),  # shrunk, it has the precision weight * (scale^-2 + slab^-2)
        ("error", "f8"),  # the scale that equals its standard error at sigma = 1, all else known
        ("usual", "f8"),  # its scale when the data can see it
        ("entry", "f8"),  # the chance that a smaller scale is offered one near that
        ("undecided", "i8"),  # whether it is near zero, and ranges wider than that error
        ("kink", "f8"),  # with a Laplace prior of this rate, it has the precision scale^-2
        ("fixed", "f8"),  # and otherwise this one
        ("loc", "f8"),
        ("output", "i8"),
        ("column", "i8"),
        ("bend", "f8"),  # the information about it at sigma = 1
        ("load", "f8"),  # the share of a batch that it takes up, moving by its standard error
        # The rest belong to the move under way.
        ("change", "f8"),
        ("force", "f8"),  # the log-likelihood's derivative
        ("other", "f8"),  # the scale that it has if the move is taken
        ("spare", "f8"),  # the scale on offer
        ("odds", "f8"),  # of that against its own, under the prior and the offer
        *((name, "f8") for name in ("share", "density", "precision", "momentum")),
    ]
)
STATE = np.dtype(
    [
        ("now", "i8"),  # which of the two fits is current
        ("value", "f8"),  # its log-likelihood
        ("log_sigma", "f8"),
        ("log_scale", "f8"),
        ("gain", "f8"),  # how strongly the moves tune themselves; 0 after warm-up
        ("usual_curvature", "f8"),  # the sum over the rows at sigma = 1, for which `root` holds
        ("seen_curvature", "f8"),  # its mean over the last run
        ("usual_error", "f8"),
        ("slab_precision", "f8"),
    ]
)
# Of each move that has a step size. A walk keeps its direction until a step is refused.
WALK = np.dtype([("log_step", "f8"), ("direction", "f8")])
LINES, SIGMA, BLOCK = -3, -2, -1  # their places, after those of the global scale's moves
# Two slopes that can replace each other with this sign, and the information that they share.
PAIR = np.dtype([("first", "i8"), ("second", "i8"), ("sign", "f8"), ("bend", "f8")])


class Joint(NamedTuple):
    """The likelihood, which stays fixed while the chains run.

    Attributes
    ----------
    columns : (width, rows)
    root : (size, any)
        root @ root' is the information about the coefficients at sigma = 1.
    exact
        Whether the parabolas that `root` gives are the likelihood.
    summed : (size, any)
        The transposed root of a `LeastSquares` that stands for further rows, with its `residual`
        and `n`. If there are none, they are empty or zero.
    """

    columns: Array
    root: Array
    y: Array
    weights: Array
    constant: float
    exact: bool
    summed: Array
    residual: float
    n: float


class Chain(NamedTuple):
    """One chain's state, and its room to work in.

    Attributes
    ----------
    slopes, states, walks
        `SLOPE` records, one `STATE` and the `WALK` records.
    fits : (2, 3, outputs, rows)
        The current fit and a trial one, in either order.
    misfits : (2, any)
        For each, the summed rows' target less their prediction.
    members, image
        Room to list the coefficients that are moving, and their change times `root`.
    """

    slopes: Array
    states: Array
    walks: Array
    fits: Array
    misfits: Array
    members: Array
    image: Array


@step
def prior_precision(slope: Any, scale: float, state: Any) -> float:
    if slope.weight == 0:
        return 1 / (scale * scale) if slope.kink > 0 else slope.fixed
    return slope.weight * (1 / (scale * scale) + state.slab_precision)


@step
def dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(first.size):
        total += first[i] * second[i]
    return total


@step
def add(into: Array, factor: float, term: Array) -> None:
    for i in range(into.size):
        into[i] += factor * term[i]


@step
def find_forces(at: Joint, chain: Chain, members: Array, side: int) -> None:
    """At the fit on this side."""
    slopes, score, misfit = chain.slopes, chain.fits[side, SCORE], chain.misfits[side]
    precision = math.exp(-2 * chain.states[0].log_sigma)
    for j in members:
        slopes[j].force = precision * dot(misfit, at.summed[j])
    for first in range(0, score.shape[1], TILE):
        tile = slice(first, first + TILE)
        for j in members:
            slope = slopes[j]
            slope.force += dot(score[slope.output, tile], at.columns[slope.column, tile])


@step
def total_curvature(at: Joint, fit: Array, log_sigma: float) -> float:
    total = 1e-300 + at.n * math.exp(-2 * log_sigma)
    for k in range(fit.shape[1]):
        for i in range(fit.shape[2]):
            total += fit[CURVATURE, k, i]
    return total


@step
def _copy(into: Array, source: Array) -> None:
    for i in range(into.size):
        into[i] = source[i]


@step
def measure(derivatives: Any, at: Joint, chain: Chain, members: Array, log_sigma: float) -> float:
    """Fill in the trial fit, as the current one with the members' changes, and give its value."""
    now, slopes, sigma = chain.states[0].now, chain.slopes, math.exp(log_sigma)
    trial, misfit = chain.fits[1 - now], chain.misfits[1 - now]
    eta = trial[ETA]
    for first in range(0, eta.shape[1], TILE):
        tile = slice(first, first + TILE)
        for k in range(len(eta)):
            _copy(eta[k, tile], chain.fits[now, ETA, k, tile])
        for j in members:
            slope = slopes[j]
            add(eta[slope.output, tile], slope.change, at.columns[slope.column, tile])
    value = derivatives(eta, at.y, at.weights, sigma, at.constant, trial[SCORE], trial[CURVATURE])
    if at.n:
        _copy(misfit, chain.misfits[now])
        for j in members:
            add(misfit, -slopes[j].change, at.summed[j])
        value -= (at.residual + dot(misfit, misfit)) / (2 * sigma * sigma) + at.n * log_sigma
    return value


@step
def settle(
    slopes: Array, members: Array, state: Any, offered: float, log_odds: float, rng: Any
) -> tuple[bool, float]:
    """Take the trial fit and the members' changes and scales, or not. Also gives the chance.

    `log_odds` is the log of the Metropolis-Hastings ratio, but for the likelihood.
    """
    ratio = log_odds + (offered - state.value)
    chance = 1.0 if 0 <= ratio < math.inf else (math.exp(ratio) if ratio < 0 else 0.0)
    if rng.random() >= chance:
        return False, chance
    state.now, state.value = 1 - state.now, offered
    for j in members:
        slopes[j].coef += slopes[j].change
        slopes[j].scale = slopes[j].other
    return True, chance
