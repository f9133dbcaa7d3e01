"""From standardised coefficients to an `Estimate`, with its measures of fit."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.families import Parameters
from bayesreg.mle.newton import maximize, null_start
from bayesreg.problem import Problem
from bayesreg.problem.views import intercept_only
from bayesreg.results.fit import Fit
from bayesreg.results.point_fit import PointFit


class Goodness(NamedTuple):
    """How well some coefficients fit the training rows."""

    deviance: float
    log_likelihood: float
    observations: float


def make_estimate(
    problem: Problem,
    coef: Array,
    *,
    method: str,
    lam: float,
    df: float,
    sigma: float | None = None,
    notes: tuple[str, ...] = (),
    **details: Any,
) -> PointFit:
    """Measure standardised coefficients, with NaN for the aliased ones, against the rows.

    `df` counts the intercept. `sigma` is needed only where least squares does not give it and
    the model does not fix it. `details` are further fields of the result.
    """
    family, scaling, estimable = problem.family, problem.scaling, np.nan_to_num(coef)
    known = problem.sigma if isinstance(problem.sigma, float) else None
    sigma = known or sigma
    fit = goodness(problem, estimable, sigma)
    if family.quadratic and known is None:
        left = problem.n - df
        sigma = math.sqrt(fit.deviance / left) if left > 1e-9 else math.nan
    values = scaling.to_original(estimable)
    values[scaling.positions[np.isnan(coef)]] = np.nan
    if not details.get("converged", True):
        notes += ("Not converged: the solver reached max_iter, short of the optimum.",)
    return PointFit(
        **Fit.context(problem, *notes),
        **fit._asdict(),
        **details,
        method=method,
        values=values,
        lam=float(lam),
        df=float(df),
        sigma=sigma if family.has_sigma else None,
        null_deviance=_null_deviance(problem, sigma or 1.0),
    )


def goodness(problem: Problem, coef: Array, sigma: float | None = None) -> Goodness:
    """Measure standardised coefficients in at most one pass."""
    if problem.family.quadratic:
        return normal_goodness(problem, _squared_error(problem, coef))
    work = partial(_block_goodness, problem, problem.scaling.to_original(coef), sigma or 1.0)
    return Goodness(*np.sum(list(problem.design.rows.map(work)), axis=0).tolist())


def normal_goodness(problem: Problem, squares: float) -> Goodness:
    """The measures that follow from a residual sum of squares."""
    n = problem.n
    if isinstance(problem.sigma, float):
        twice = n * math.log(2 * math.pi * problem.sigma**2) + squares / problem.sigma**2
    else:
        twice = n * (math.log(2 * math.pi * squares / n) + 1) if squares else -math.inf
    return Goodness(squares, -twice / 2, n)


def _squared_error(problem: Problem, coef: Array) -> float:
    if (summed := vars(problem).get("least_squares")) is not None:
        return float(summed.residual + np.square(summed.target - summed.root @ coef).sum())
    return float(sum(problem.each_block(lambda r: r.weights @ (r.y - r.eta(coef)[0]) ** 2)))


def _block_goodness(problem: Problem, original: Array, sigma: float, block: Block) -> Array:
    family, first = problem.family, int(problem.scaling.intercept)
    values = original.reshape(family.outputs, -1)
    # The null model's linear predictor stays one number for all rows, if there is no offset.
    eta = values[:, :first].sum(axis=1, keepdims=True)
    if problem.scaling.scale.size:
        eta = eta + (block.X @ values[:, first:].T).T
    if block.offset is not None:
        eta = eta + block.offset
    trials = 1.0 if block.trials is None else block.trials
    at, weights = Parameters(eta if family.outputs > 1 else eta[0], sigma, trials), block.weights
    deviance, density = family.unit_deviance(block.y, at), family.fitted_log_density(block.y, at)
    return np.array([weights @ deviance, weights @ density, weights.sum()])


def _null_deviance(problem: Problem, sigma: float) -> float:
    if problem.family.quadratic:
        y = problem.moments[1]
        return float(y.squares[0] + y.weight * (y.mean[0] - problem.scaling.y_centre) ** 2)
    null = intercept_only(problem)
    coef, rows, family = null_start(null), problem.design.rows, problem.family
    no_offset = isinstance(rows, Block) and rows.offset is None
    if not no_offset or family.has_sigma or family.outputs > 1:  # else the start is the answer
        coef = maximize(null, start=coef, sigma=sigma)[0]
    return goodness(null, coef, sigma).deviance
