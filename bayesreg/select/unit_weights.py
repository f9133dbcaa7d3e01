"""A baseline that learns only signs: each standardised predictor counts +1, -1 or 0."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.rows import Block, Rows
from bayesreg.errors import number
from bayesreg.mle.fit_mle import fit_mle
from bayesreg.mle.goodness_of_fit import make_estimate
from bayesreg.mle.separation import SeparationError
from bayesreg.problem import Problem, Settings, StandardRows
from bayesreg.problem.likelihood import row_derivatives
from bayesreg.problem.views import intercept_only
from bayesreg.results.point_fit import PointFit


def fit_unit_weights(problem: Problem, threshold: float | None = None) -> PointFit:
    """Sum the standardised predictors with their signs, and fit the outcome on that sum."""
    problem.require_independent_rows("unit_weights()")
    problem.family.require("unit_weights")
    threshold = None if threshold is None else number("threshold", threshold, 0, 1)
    null = fit_mle(intercept_only(problem))
    if threshold is None:
        threshold = 1.96 / math.sqrt(null.observations)
    correlations = _correlations(problem, null)
    signs = np.sign(correlations) * (np.abs(correlations) > threshold)
    weights = np.zeros(problem.scaling.used.size)
    weights[problem.scaling.used] = signs / problem.scaling.scale
    fit = _fit_to_sum(problem, weights)
    *intercept, factor = np.nan_to_num(fit.values)
    note = (
        f"The weight is +1 for {(signs > 0).sum():,} and -1 for {(signs < 0).sum():,} of the "
        f"standardised predictors, whose correlation with the outcome is beyond {threshold:.3g}. "
        f"Their sum has the slope {factor:.4g}{' (Firth)' if fit.method == 'Firth' else ''}. "
        "AIC and BIC do not count the choice of signs."
    )
    coef = problem.scaling.to_standard(np.r_[intercept, factor * weights + 0.0])
    options: dict[str, Any] = {"df": fit.df, "sigma": fit.sigma or 1.0, "notes": (note,)}
    return make_estimate(problem, coef, method="unit weights", lam=0.0, **options)


def _correlations(problem: Problem, null: PointFit) -> Array:
    """Of each predictor with the null model's score: y, less what an offset explains."""
    coef = problem.scaling.to_standard(np.nan_to_num(null.values))

    def sums(rows: StandardRows) -> Array:
        score = row_derivatives(problem.family, rows, coef, null.sigma or 1.0)[0]
        return np.r_[rows.cross(score), rows.weights @ score**2]

    totals = np.sum(list(problem.each_block(sums)), axis=0)
    scaling, x = problem.scaling, problem.moments[0]
    squares = (x.sd[scaling.used] ** 2 + (x.mean[scaling.used] - scaling.centre) ** 2) * problem.n
    norms = np.sqrt(squares * totals[-1]) / scaling.scale
    return totals[int(scaling.intercept) : -1] / np.where(norms > 0, norms, np.inf)


def _fit_to_sum(problem: Problem, weights: Array) -> PointFit:
    design = problem.design
    rows = _Summed(design.rows, weights)
    encoder = replace(design.encoder, columns=("sum",), terms={"sum": (0,)})
    summed = replace(design, rows=rows if design.partitioned else rows.collect(), encoder=encoder)
    single = Problem(summed, Settings(sigma=problem.settings.sigma))
    try:
        return fit_mle(single)
    except SeparationError:  # signs chosen from many predictors often separate a few rows
        return fit_mle(single, firth=True)


@dataclass(frozen=True, eq=False)
class _Summed(Rows):
    """Rows whose only column is a weighted sum of the original ones."""

    rows: Rows
    weights: Array

    def map(self, work: Callable[[Block], Any]) -> Iterator[Any]:
        return self.rows.map(partial(_on_sum, work, self.weights))

    def collect(self) -> Block:
        return _on_sum(lambda block: block, self.weights, self.rows.collect())


def _on_sum(work: Callable[[Block], Any], weights: Array, block: Block) -> Any:
    return work(replace(block, X=(block.X @ weights)[:, None]))
