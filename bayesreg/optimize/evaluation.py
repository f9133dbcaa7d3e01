"""The likelihood as Newton's method sees it: in plain NumPy, so that an MLE compiles nothing.

Its value differs from the samplers' compiled one by a constant.
"""

import operator
from collections.abc import Iterable
from functools import partial, reduce

import numpy as np

from bayesreg.arrays import Array
from bayesreg.families import Family, Parameters
from bayesreg.problem import Curvature, Problem, StandardRows


def evaluate_rows(family: Family, rows: StandardRows, coef: Array, sigma: float = 1.0) -> Curvature:
    """The likelihood of some rows, around one coefficient vector."""
    eta = rows.eta(coef) if rows.outputs > 1 else rows.eta(coef)[0]
    with np.errstate(all="ignore"):  # a trial step may go anywhere
        value = rows.weights @ family.fitted_log_density(rows.y, Parameters(eta, sigma))
        score, information = family.derivatives(rows.y, eta, sigma)
        return Curvature(float(value), rows.cross(score), rows.gram(information))


def evaluate(problem: Problem, coef: Array, sigma: float = 1.0) -> Curvature:
    """The likelihood of all rows, in one pass."""
    return total(problem.each_block(partial(evaluate_rows, problem.family, coef=coef, sigma=sigma)))


def total(parts: Iterable[Curvature]) -> Curvature:
    return reduce(lambda a, b: Curvature(*map(operator.add, a, b)), parts)
