"""Leave-one-out for linear ridge: each residual, divided by one less its row's leverage.

A row gives up one unit of a frequency weight, and all of a sampling weight.
The columns keep the scaling of all rows.
"""

from typing import Any

import numpy as np
import scipy.linalg

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.evaluate.fold_scores import Measure
from bayesreg.machine import counted, require_memory
from bayesreg.problem import Problem

ROWS_AT_ONCE = 5000


def has_closed_form(problem: Problem, priors: list[Any], measure: Measure) -> bool:
    """Whether one fit gives all the leave-one-out residuals."""
    own = problem.penalty.fixed.any() or problem.penalty.kink.any() or problem.prior.grouped
    ridge = [prior.l1_ratio for prior in priors] == [0] and not own
    linear = problem.sums_squares and measure.name in ("mse", "mae")
    return ridge and linear and not problem.design.learns_transforms


def leave_one_out(problem: Problem, lams: Array, measure: Measure) -> tuple[Array, Array]:
    """The score's mean over the rows at each lambda, and the variance of that mean."""
    if problem.n <= 1:
        raise InputError("leave-one-out needs weights that sum to more than 1.")
    weights = problem.rows.weights
    units = np.ones(len(weights)) if problem.settings.sampling_weights else weights.clip(1)
    basis, values, residual, leverage = _decomposed(problem)
    projected, sums = basis.T @ residual, np.zeros((2, len(lams)))
    shares = values[:, None] / (values[:, None] + (problem.n - 1) * lams)
    for start in counted("Leave-one-out", range(0, len(weights), ROWS_AT_ONCE)):
        part = slice(start, start + ROWS_AT_ONCE)
        left = residual[part, None] - basis[part] @ (shares * projected[:, None])
        pull = (leverage[part, None] + basis[part] ** 2 @ shares) / units[part, None]
        if (pull > 1 - 1e-12).any():
            raise InputError(
                "some row alone decides an unpenalised slope, so it cannot be left out. "
                "Penalise that term, with a lambda above zero."
            )
        errors = left / (1 - pull) / np.sqrt(weights[part, None])
        losses = errors**2 if measure.name == "mse" else np.abs(errors)
        sums += weights[part] @ losses, weights[part] @ losses**2
    mean, square = sums / problem.n
    return mean, np.maximum(square - mean**2, 0) / (problem.n - 1)


def _decomposed(problem: Problem) -> tuple[Array, Array, Array, Array]:
    """Left singular vectors and squared singular values of the penalised columns, with the
    residuals and the leverages that the unpenalised ones leave. Rows carry root weights."""
    rows, penalty = problem.rows, problem.penalty
    require_memory(40.0 * len(rows.y) * problem.size, "Leave-one-out", "Give a number of folds.")
    root, Z, shrunk = np.sqrt(rows.weights), rows.dense, penalty.shrunk
    free = np.linalg.qr(Z[:, ~shrunk] * root[:, None])[0]
    y = (rows.y - Z @ penalty.loc) * root
    Z = Z[:, shrunk] * root[:, None] / np.sqrt(penalty.l2[shrunk])
    Z -= free @ (free.T @ Z)
    # Of a wide matrix, the triangle has the same left singular vectors.
    Z = np.transpose(np.linalg.qr(Z.T, mode="r")) if Z.shape[1] > len(Z) else Z
    basis, values, _ = scipy.linalg.svd(Z, full_matrices=False, check_finite=False)
    kept = values > 1e-13 * values.max(initial=0)
    return basis[:, kept], values[kept] ** 2, y - free @ (free.T @ y), (free**2).sum(axis=1)
