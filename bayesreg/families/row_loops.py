"""The compiled loops over rows that solvers and samplers call, generated from a family's formulas.

Each takes eta (outputs, rows), y (rows,), weights (rows,), sigma and the family's `constant`. A
kernel sees only that signature, so one cached copy of it serves every family.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, inline_step

SIGNATURES = {
    "log_likelihood": "f8(f8[:, ::1], f8[::1], f8[::1], f8, f8)",
    "derivatives": "f8(f8[:, ::1], f8[::1], f8[::1], f8, f8, f8[:, ::1], f8[:, ::1])",
    "force": "f8(f4[:, ::1], f4[::1], f4[::1], f8, f8)",
}
SHARING = 256  # rows whose factors are multiplied before their log is taken
NUDGE = 1e-5  # in log(sigma), for a central difference
WIDER, NARROWER = np.exp(NUDGE), np.exp(-NUDGE)


class RowLoops(NamedTuple):
    """Python functions, which `Family.compiled` compiles.

    Attributes
    ----------
    log_likelihood
        Returns the weighted log-likelihood, less the terms that are free of eta and sigma.
    derivatives
        Returns the same, and fills its last two arguments with each row's weighted score and a
        weighted curvature that is never negative.
    force
        In single precision: overwrites eta with a rough weighted score, and returns the derivative
        of the log-likelihood in log(sigma).
    """

    log_likelihood: Callable[..., float]
    derivatives: Callable[..., float]
    force: Callable[..., float]


def generated(family: Any, by_class: bool = False) -> RowLoops:
    """The loops of a family with one linear predictor, or of each class against the rest."""
    names = ("log_kernel", "normaliser", "score_and_information")
    log_kernel, normaliser, slopes = (inline_step(getattr(family, name)) for name in names)
    has_extra = bool(family.extras)

    def information(y: float, eta: float, sigma: float, constant: float) -> float:
        return slopes(y, eta, sigma, constant)[1]

    curvature = inline_step(family.curvature or information)

    @inline_step
    def outcome(y: Any, output: int) -> Any:
        return type(y)(y == type(y)(output)) if by_class else y

    def log_likelihood(eta: Any, y: Array, w: Array, sigma: float, constant: float) -> float:
        total, each = 0.0, normaliser(sigma, constant)
        for k in range(len(eta) if by_class else 1):
            for i in range(y.size):
                total += w[i] * (log_kernel(outcome(y[i], k), eta[k, i], sigma, constant) + each)
        return total

    def with_shared_logs(eta: Any, y: Array, w: Array, sigma: float, constant: float) -> float:
        total = 0.0
        for first in range(0, y.size, SHARING):
            rows, others = range(np.uint64(first), np.uint64(min(first + SHARING, y.size))), 0
            for i in rows:
                others += (w[i] != 1) | (y[i] < 0)
            for k in range(len(eta) if by_class else 1):
                product = 1.0
                if others:
                    for i in rows:
                        total += w[i] * log_kernel(outcome(y[i], k), eta[k, i], sigma, constant)
                else:
                    for i in rows:
                        plain, factor = split_kernel(outcome(y[i], k), eta[k, i])
                        total, product = total + plain, product * factor
                total -= math.log(product)
        return total

    split_kernel = family.split_kernel and inline_step(family.split_kernel)
    summed = with_shared_logs if split_kernel else log_likelihood

    def derivatives(
        eta: Any, y: Array, w: Array, sigma: float, constant: float, scores: Array, bends: Array
    ) -> float:
        total, each = 0.0, normaliser(sigma, constant)
        for k in range(len(eta) if by_class else 1):
            for i in range(y.size):
                row = outcome(y[i], k), eta[k, i], sigma, constant
                value, score, bend, weight = (
                    log_kernel(*row),
                    slopes(*row)[0],
                    curvature(*row),
                    w[i],
                )
                total += weight * (value + each)
                scores[k, i], bends[k, i] = weight * score, weight * bend
        return total

    def exact_force(eta: Any, y: Array, w: Array, sigma: float, constant: float) -> float:
        total, wide, narrow = 0.0, sigma * WIDER, sigma * NARROWER
        each = normaliser(wide, constant) - normaliser(narrow, constant)
        for k in range(len(eta) if by_class else 1):
            for i in range(y.size):
                seen, at = np.float64(outcome(y[i], k)), np.float64(eta[k, i])
                if has_extra:
                    above = log_kernel(seen, at, wide, constant)
                    total += w[i] * (above - log_kernel(seen, at, narrow, constant) + each)
                eta[k, i] = w[i] * slopes(seen, at, sigma, constant)[0]
        return total / (2 * NUDGE)

    if family.rough_scores is None:
        return RowLoops(summed, derivatives, exact_force)
    rough_scores = inline_step(family.rough_scores)

    def rough_force(eta: Any, y: Array, w: Array, sigma: float, constant: float) -> float:
        total, inverse, fixed = np.float32(0), np.float32(1 / sigma), np.float32(constant)
        for k in range(len(eta) if by_class else 1):
            for i in range(y.size):
                by_eta, by_log_sigma = rough_scores(outcome(y[i], k), eta[k, i], inverse, fixed)
                eta[k, i] = w[i] * by_eta
                total += w[i] * by_log_sigma
        return float(total)

    return RowLoops(summed, derivatives, rough_force)
