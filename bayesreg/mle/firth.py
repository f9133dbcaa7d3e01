"""Firth's penalised likelihood, which adds half the log determinant of the information.

It removes the MLE's first-order bias, and has a finite maximum under separation.
"""

import math
from functools import partial

import numpy as np
import scipy.linalg

from bayesreg.arrays import Array
from bayesreg.families import Family
from bayesreg.mle.newton import invertible
from bayesreg.problem import Problem, StandardRows
from bayesreg.problem.likelihood import Curvature

NUDGE = 1e-4


def firth_curvature(problem: Problem, coef: Array) -> Curvature:
    """The penalised likelihood around one coefficient vector, in two passes."""
    at = problem.curvature(coef)
    try:
        lower = np.linalg.cholesky(invertible(problem, at.information))
    except np.linalg.LinAlgError:
        return at._replace(value=-math.inf)
    root = scipy.linalg.solve_triangular(lower, np.eye(coef.size), lower=True, check_finite=False)
    gradient, information = at.gradient, at.information
    for pull, bend in problem.each_block(partial(_adjustment, problem.family, coef, root)):
        gradient, information = gradient + pull, information + bend
    return Curvature(at.value + np.log(np.diag(lower)).sum(), gradient, information)


def _adjustment(
    family: Family, coef: Array, root: Array, rows: StandardRows
) -> tuple[Array, Array]:
    """A block's share of the penalty's gradient, and of an approximation to its curvature."""
    outputs, eta = rows.outputs, rows.eta(coef)

    def information(at: Array) -> Array:
        values = family.derivatives(rows.y, family.predictors(at))[1]
        return values.reshape(outputs, outputs, -1)

    spread = np.array([rows.dense @ part.T for part in np.split(root, outputs, axis=1)])
    covariance = np.einsum("kir,mir->kmi", spread, spread)  # of each row's linear predictors
    # The penalty's score is half the covariance times the information's slope in eta. A central
    # difference gives that slope to eight digits, for any family.
    score = [
        (covariance * (information(eta + nudge) - information(eta - nudge))).sum(axis=(0, 1))
        for nudge in NUDGE * np.eye(outputs)[:, :, None]
    ]
    weights = information(eta)
    leverage = (covariance * weights).sum(axis=(0, 1)) / outputs
    return rows.cross(np.array(score) / (4 * NUDGE)), rows.gram(weights * leverage)
