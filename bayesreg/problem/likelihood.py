"""The one place where a family meets rows and coefficients: its likelihood and derivatives.

Single vectors go through NumPy, so that an MLE compiles nothing. Many go through the compiled loop
of the same formula. Values leave out the terms that depend on no parameter.
"""

import operator
from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, kernel
from bayesreg.families import Family
from bayesreg.problem.partial_likelihood import PartialLikelihood, partial_likelihoods
from bayesreg.problem.scaling import StandardRows


class Curvature(NamedTuple):
    """The log-likelihood with its gradient and expected information."""

    value: float
    gradient: Array
    information: Array

    @staticmethod
    def total(parts: Iterable["Curvature"]) -> "Curvature":
        return reduce(lambda a, b: Curvature(*map(operator.add, a, b)), parts)


def row_derivatives(
    family: Family, rows: StandardRows, coef: Array, sigma: float = 1.0
) -> tuple[Array, Array]:
    """Each row's score and information, as `Family.derivatives` gives them.

    Where rows depend on each other, that information is an upper bound.
    """
    if family.timed:
        at = PartialLikelihood(rows, coef, family.constant)
        return at.score, at.expected
    return family.derivatives(rows.y, family.predictors(rows.eta(coef)), sigma)


def gradient(family: Family, rows: StandardRows, coef: Array, sigma: float = 1.0) -> Array:
    return rows.cross(row_derivatives(family, rows, coef, sigma)[0])


def curvature(family: Family, rows: StandardRows, coef: Array, sigma: float = 1.0) -> Curvature:
    if family.timed:
        at = PartialLikelihood(rows, coef, family.constant)
        return Curvature(at.value, rows.cross(at.score), at.information())
    eta = family.predictors(rows.eta(coef))
    with np.errstate(all="ignore"):  # a trial step may go anywhere
        value = rows.weights @ family.log_likelihood(rows.y, eta, sigma)
        score, information = family.derivatives(rows.y, eta, sigma)
        return Curvature(float(value), rows.cross(score), rows.gram(information))


def log_likelihoods(
    family: Family, rows: StandardRows, coefs: Array, sigmas: Array, batch: int | None = None
) -> Array:
    """(vectors,) from (vectors, size) coefficients, a `batch` at a time so that eta stays small."""
    if family.timed:
        return partial_likelihoods(rows, coefs, family.constant)
    batch = batch or max(64, 250_000 // (len(rows.y) * rows.outputs))
    totals, compiled = np.array(sigmas, float), family.compiled("log_likelihood")
    for part in (slice(start, start + batch) for start in range(0, len(coefs), batch)):
        eta = np.ascontiguousarray(rows.eta(coefs[part]))
        _add_up(compiled, eta, rows.y, rows.weights, family.constant, totals[part])
    return totals


@kernel
def _add_up(compiled: Any, eta: Array, y: Array, w: Array, constant: float, sigmas: Array) -> None:
    """Replace each vector's sigma by its log-likelihood. eta is (vectors, outputs, rows)."""
    for k in range(len(eta)):
        sigmas[k] = compiled(eta[k], y, w, sigmas[k], constant)
