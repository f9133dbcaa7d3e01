"""From standardised coefficients to a `PointFit`, with its measures of fit."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.families import Parameters
from bayesreg.mle.extra_parameters import has_dispersion, known_sigma
from bayesreg.mle.newton import ascend, null_start
from bayesreg.problem import Problem, Scaling
from bayesreg.problem.likelihood import curvature
from bayesreg.problem.partial_likelihood import PartialLikelihood
from bayesreg.problem.views import intercept_only
from bayesreg.results.fit import Fit
from bayesreg.results.point_fit import PointFit


class Goodness(NamedTuple):
    """How well some coefficients fit the training rows. `pearson` serves a dispersion only."""

    deviance: float
    log_likelihood: float
    observations: float
    pearson: float


def make_estimate(
    problem: Problem,
    coef: Array,
    *,
    method: str,
    lam: float,
    df: float,
    sigma: float = 1.0,
    notes: tuple[str, ...] = (),
    **details: Any,
) -> PointFit:
    """Measure standardised coefficients, with NaN for the aliased ones, against the rows.

    `df` counts the intercept. `sigma` is needed only where it was found along with the
    coefficients. `details` are further fields of the result.
    """
    family, scaling, estimable = problem.family, problem.scaling, np.nan_to_num(coef)
    sigma = known_sigma(problem, sigma)
    fit = goodness(problem, estimable, sigma)
    if problem.fits_sigma and has_dispersion(family):
        left = problem.n - df
        sigma = math.sqrt(fit.pearson / left) if left > 1e-9 else math.nan
    if problem.fits_sigma:
        notes += family.notes_on_estimate(sigma, problem.moments[1].mean[0])
    values = scaling.to_original(estimable)
    values[scaling.positions[np.isnan(coef)]] = np.nan
    if not details.get("converged", True):
        notes += ("Not converged: the solver reached max_iter, short of the optimum.",)
    return PointFit(
        **Fit.context(problem, *notes),
        deviance=fit.deviance,
        log_likelihood=fit.log_likelihood,
        observations=fit.observations,
        **details,
        method=method,
        values=values,
        vector=scaling.to_vector(estimable),
        lam=float(lam),
        df=float(df),
        sigma=sigma if family.extras else None,
        null_deviance=_null_deviance(problem, sigma if family.sigma_moves_mode else 1.0),
    )


def original_roots(scaling: Scaling, root: Array) -> dict[str, Any]:
    """A `PointFit`'s fields, from (rank, size) rows whose outer products sum to the covariance."""
    coefs, vector = scaling.to_original(root, shift=False), scaling.to_vector(root, shift=False)
    return {
        "covariance_root": np.ascontiguousarray(coefs.T),
        "vector_root": None if vector is None else np.ascontiguousarray(vector.T),
    }


def goodness(problem: Problem, coef: Array, sigma: float | None = None) -> Goodness:
    """Measure standardised coefficients. `sigma` counts only where it is no dispersion."""
    if problem.sums_squares:
        return normal_goodness(problem, problem.squared_error(coef))
    fit = _summed_goodness(problem, coef, sigma or 1.0)
    if has_dispersion(problem.family):
        return fit._replace(log_likelihood=log_likelihood_of_deviance(problem, fit.deviance))
    return fit


def normal_goodness(problem: Problem, squares: float) -> Goodness:
    """The measures that follow from a residual sum of squares."""
    return Goodness(squares, log_likelihood_of_deviance(problem, squares), problem.n, squares)


def log_likelihood_of_deviance(problem: Problem, deviance: float) -> float:
    """In an exponential dispersion family: that of a perfect fit, less deviance / 2 sigma^2.

    An unknown sigma^2 is taken as deviance / n, as in R's glm.
    """
    family, sigma = problem.family, known_sigma(problem, math.sqrt(max(deviance, 0) / problem.n))
    if not sigma:
        return math.inf

    def of_block(block: Block) -> Array:
        return block.weights @ family.log_density(block.y, Parameters(family.link(block.y), sigma))

    if problem.sums_squares:
        perfect = -problem.n * math.log(math.sqrt(2 * math.pi) * sigma)
    else:
        perfect = float(sum(problem.design.rows.map(of_block)))
    return perfect - deviance / sigma**2 / 2


def _summed_goodness(problem: Problem, coef: Array, sigma: float) -> Goodness:
    if problem.family.timed:  # its sample size is the count of events, as in R
        at = PartialLikelihood(problem.rows, coef, problem.family.constant)
        return Goodness(2 * (at.saturated - at.value), at.value, problem.events or 0, math.nan)
    original, vector = problem.scaling.to_original(coef), problem.scaling.to_vector(coef)
    work = partial(_block_goodness, problem, original, vector, sigma)
    return Goodness(*np.sum(list(problem.design.rows.map(work)), axis=0).tolist())


def _block_goodness(
    problem: Problem, original: Array, vector: Any, sigma: float, block: Block
) -> Array:
    family, first = problem.family, int(problem.scaling.intercept)
    values = original.reshape(family.outputs, -1)
    # The null model's linear predictor stays one number for all rows, if there is no offset.
    eta = values[:, :first].sum(axis=1, keepdims=True)
    if problem.scaling.scale.size:
        eta = eta + (block.X @ values[:, first:].T).T
    if block.offset is not None:
        eta = eta + block.offset
    trials = 1.0 if block.trials is None else block.trials
    vector = None if vector is None else vector[:, None]
    at, weights = Parameters(family.predictors(eta), sigma, trials, vector), block.weights
    deviance = weights @ family.unit_deviance(block.y, at)
    if has_dispersion(family):
        squares = (block.y - family.mean(at.eta)) ** 2 / family.variance(Parameters(at.eta))
        return np.array([deviance, math.nan, weights.sum(), weights @ squares])
    log_likelihood = weights @ family.fitted_log_density(block.y, at)
    return np.array([deviance, log_likelihood, weights.sum(), math.nan])


def _null_deviance(problem: Problem, sigma: float) -> float:
    if problem.sums_squares:
        y = problem.moments[1]
        return float(y.squares[0] + y.weight * (y.mean[0] - problem.scaling.y_centre) ** 2)
    if problem.family.timed:
        return _summed_goodness(problem, np.zeros(problem.size), sigma).deviance
    null = intercept_only(problem)
    coef, rows, family = null_start(null), problem.design.rows, problem.family
    no_offset = isinstance(rows, Block) and rows.offset is None
    if not no_offset or not family.concave or family.outputs > 1:  # else the mean is the MLE
        around = (
            partial(curvature, family, null.rows) if isinstance(rows, Block) else null.curvature
        )
        # The deviance is flat at the top, so its digits come sooner than the intercept's.
        coef = ascend(null, partial(around, sigma=sigma), coef, tolerance=1e-12 * problem.n).coef
    return _summed_goodness(null, coef, sigma).deviance
