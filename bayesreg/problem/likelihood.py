"""One block's share of the log-likelihood and of its derivatives."""

from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, kernel
from bayesreg.families import Family
from bayesreg.problem.scaling import StandardRows


class Curvature(NamedTuple):
    """The log-likelihood, less its constants, with its gradient and expected information."""

    value: float
    gradient: Array
    information: Array


def curvature(family: Family, coef: Array, sigma: float, rows: StandardRows) -> Curvature:
    eta = rows.eta(coef)
    value = _totals(family, rows, eta[None], np.array([float(sigma)]))[0]
    score, information = family.derivatives(rows.y, eta if len(eta) > 1 else eta[0], sigma)
    return Curvature(float(value), rows.cross(score), rows.gram(information))


def log_likelihood(family: Family, coefs: Array, sigmas: Array, rows: StandardRows) -> Array:
    """(vectors,) from (vectors, size) coefficients, a few at a time so that eta stays small."""
    batch = max(64, 250_000 // (len(rows.y) * rows.outputs))
    return np.concatenate(
        [
            _totals(family, rows, rows.eta(coefs[i : i + batch]), sigmas[i : i + batch])
            for i in range(0, len(coefs), batch)
        ]
    )


def _totals(family: Family, rows: StandardRows, eta: Array, sigmas: Array) -> Array:
    totals, compiled = np.array(sigmas, float), family.compiled_log_likelihood()
    _score(compiled, np.ascontiguousarray(eta), rows.y, rows.weights, family.constant, totals)
    return totals


@kernel
def _score(compiled: Any, eta: Array, y: Array, w: Array, constant: float, sigmas: Array) -> None:
    """Replace each vector's sigma by its log-likelihood. eta is (vectors, outputs, rows)."""
    for k in range(len(eta)):
        sigmas[k] = compiled(eta[k], y, w, sigmas[k], constant)
