"""The lambdas of a path: the user's, or a default grid that is free of the data's units."""

from functools import reduce
from typing import Any

import numpy as np

from bayesreg.arrays import Array
from bayesreg.errors import InputError, number
from bayesreg.mle.extra_parameters import known_sigma, sigma_joins_mode
from bayesreg.mle.newton import maximize, null_start
from bayesreg.path.fold_problems import Trainings
from bayesreg.path.group_columns import GroupColumns
from bayesreg.path.solution import EXACT_TOLERANCE, Solution
from bayesreg.path.solve_paths import SMALL, solve_paths
from bayesreg.problem import Problem
from bayesreg.problem.grouped_terms import has_groups
from bayesreg.problem.likelihood import gradient
from bayesreg.problem.views import narrowed

POINTS = 100
MOST_POINTS = 10_000


def checked_grid(lams: Any) -> Array:
    """The user's lambdas, falling, and each only once."""
    given = np.ravel(np.asarray(lams, object))
    if not 0 < given.size <= MOST_POINTS:
        raise InputError(f"lams must hold from 1 to {MOST_POINTS:,} numbers, not {given.size:,}.")
    for lam in given:
        if type(lam) is not float or not 0 <= lam < np.inf:
            number("each of lams", lam, low=0)
    return np.unique(given.astype(float))[::-1].copy()


def default_grid(trainings: Trainings, null_gradient: Array | None = None) -> Array:
    """Falls by equal factors from a lambda that leaves no slope, or next to none."""
    problem = trainings.whole
    penalty, columns = problem.penalty, problem.scaling.scale.size
    if not penalty.shrunk.any():
        return np.ones(1)
    if not penalty.l1.any():
        return np.geomspace(*_ridge_range(problem), POINTS)
    pull = _null_gradient(trainings) if null_gradient is None else null_gradient
    if has_groups(problem):
        groups = GroupColumns.of(problem, trainings.summaries[-1] if trainings.summed_up else None)
        gradients = pull.reshape(problem.family.outputs, -1) @ groups.basis
        ratios = groups.lengths(gradients).max(axis=0)
        l1 = groups.penalty.l1[groups.sizes.cumsum() - groups.sizes] / np.sqrt(groups.sizes)
    else:
        l1 = penalty.l1
        ratios = np.abs(pull) / np.where(l1, l1, np.inf)
    ratios, l1 = ratios[l1 > 0], l1[l1 > 0]
    top = ratios.max() if ratios.max() > 1e-12 * problem.unit else problem.unit
    # Columns in different units, or with different factors, enter at different lambdas.
    typical = min(l1[ratios.argmax()] / np.median(l1), 1.0)
    return top * np.geomspace(1, typical * (1e-2 if problem.n < 4 * columns else 1e-3), POINTS)


def extension(lams: Array) -> Array:
    """The grid's next points, down to a tenth of its end."""
    factor = lams[-1] / lams[-2]
    return lams[-1] * factor ** np.arange(1, np.ceil(np.log(0.1) / np.log(factor) - 1e-9) + 1)


def _ridge_range(problem: Problem) -> tuple[float, float]:
    """Far above the sum of the eigenvalues of X'X / n, and far below their mean."""
    family, l2 = problem.family, problem.penalty.l2[: problem.scaling.width]
    variances = 1 / l2[l2 > 0]
    # Against y's own scale, as under least squares, a row's information is 1.
    information = (
        1.0 if problem.scaling.additive else family.null_information(problem.moments[1].mean)
    )
    smallest = variances.min() * max(variances.size / problem.n, 1)
    return 100 * information * variances.sum(), 1e-3 * information * smallest


def _null_gradient(trainings: Trainings) -> Array:
    """The gradient where only the unpenalised coefficients are fitted."""
    problem = trainings.whole
    null = narrowed(problem, ~problem.penalty.shrunk[: problem.scaling.width])
    coef, sigma = _null_fit(null, trainings).last(problem.scaling)
    if trainings.summed_up:
        gram = problem.scaling.gram(trainings.summaries[-1])
        return gram[-1, :-1] - gram[:-1, :-1] @ coef
    family, standardise = problem.family, problem.scaling.standardise
    parts = trainings.rows.map(lambda block: gradient(family, standardise(block), coef, sigma))
    return reduce(np.add, parts) * problem.hold(sigma)


def _null_fit(null: Problem, trainings: Trainings) -> Solution:
    """Plain Newton's method serves most null models, and needs no compiling."""
    penalty, sigma = null.penalty, known_sigma(null, null.unit)
    smooth = not (penalty.kink.any() or sigma_joins_mode(null))
    if smooth and null.size <= SMALL and not trainings.summed_up:
        coef, _, converged = maximize(null, penalty.fixed, penalty.loc, null_start(null), sigma)
        if converged:
            return Solution(null.scaling, coef[None], np.array([sigma]))
    alone = Trainings([null], trainings.rows, trainings.summaries[-1:])
    return solve_paths(alone, np.ones(1), EXACT_TOLERANCE)[0]
