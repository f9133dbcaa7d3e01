"""Any likelihood near a point, as a least-squares problem: its surrogate.

With gradient g and information R'R at the point c, Taylor's expansion of the log-likelihood is
-|R (b - c) - R'^-1 g|^2 / 2 and a constant.
"""

import math
from dataclasses import replace

import numpy as np
import scipy.linalg

from bayesreg.arrays import Array
from bayesreg.machine import require_memory
from bayesreg.problem import LeastSquares
from bayesreg.problem.likelihood import row_derivatives
from bayesreg.sample.target import Target

MOST_POINTS = 32  # over which the curvature is averaged


def expand(target: Target, points: Array, log_sigma: float) -> tuple[float, LeastSquares]:
    """The likelihood's surrogate near (points, size) coefficients, and its value at the first.

    Several points, which need the rows in memory, give the mean of their curvatures.
    """
    if target.squares is not None:
        return math.nan, target.squares
    points = some_points(points)
    sigma, centre = math.exp(log_sigma), points.mean(axis=0)
    wide = target.row_count * target.family.outputs < target.size
    if (len(points) == 1 or target.family.timed) and not wide:
        value, gradient, information = target.curvature(centre, sigma)
    else:
        value = float(target.log_likelihood(points[:1], np.array([log_sigma]))[0])
        score, curvature = mean_derivatives(target, points, sigma)
        if wide:
            root, step = _row_roots(target, score, curvature)
            aim = sigma * (root @ centre + step)
            return value, LeastSquares(sigma * root, aim, 0, target.problem.n)
        gradient, information = target.rows.cross(score), target.rows.gram(curvature)
    return value, _completed_square(target, centre, log_sigma, gradient, triangle(information))


def expand_observed(target: Target, point: Array, log_sigma: float) -> LeastSquares | None:
    """The surrogate of additive noise with the observed information, if that is positive."""
    rows, sigma = target.rows, math.exp(log_sigma)
    nudge = 1e-4 * sigma
    below, above = (
        row_derivatives(target.family, replace(rows, y=rows.y + change), point, sigma)[0]
        for change in (-nudge, nudge)
    )
    bend = (above - below) / (2 * nudge)
    root, failed = scipy.linalg.lapack.dpotrf(rows.gram(bend.clip(0)) - rows.gram((-bend).clip(0)))
    gradient = rows.cross((above + below) / 2)
    return None if failed else _completed_square(target, point, log_sigma, gradient, root)


def _completed_square(
    target: Target, centre: Array, log_sigma: float, gradient: Array, root: Array
) -> LeastSquares:
    sigma = math.exp(log_sigma)
    step = scipy.linalg.blas.dtrsv(root, gradient, trans=1)
    n, misfit = _match_sigma(target, centre, log_sigma)
    residual = sigma**2 * max(misfit - step @ step, misfit / 100)
    return LeastSquares(sigma * root, sigma * (root @ centre + step), residual, n)


def some_points(points: Array) -> Array:
    """Those to average over. A mean score belongs to the mean of the very same points."""
    return points[:: math.ceil(len(points) / MOST_POINTS)]


def mean_derivatives(target: Target, points: Array, sigma: float) -> tuple[Array, Array]:
    """Each row's score and information, averaged over the points."""
    score, curvature = np.zeros(()), np.zeros(())
    for point in points:
        slope, bend = row_derivatives(target.family, target.rows, point, sigma)
        score, curvature = score + slope, curvature + bend
    return score / len(points), curvature / len(points)


def _row_roots(target: Target, score: Array, curvature: Array) -> tuple[Array, Array]:
    """For wide data: the rows weighted by the root of their information, and Newton's residual."""
    rows, outputs = target.rows, target.family.outputs
    require_memory(40 * len(rows.y) * outputs * target.size, "Sampling", "Use map().")
    values, vectors = np.linalg.eigh(curvature.reshape(outputs, outputs, -1).T)
    roots = np.sqrt(np.maximum(values, 1e-10) * rows.weights[:, None])
    root = np.einsum("im,ikm,ij->imkj", roots, vectors, rows.dense).reshape(roots.size, -1)
    step = np.einsum("ikm,ki->im", vectors, score.reshape(outputs, -1) * rows.weights) / roots
    return root, step.ravel()


def triangle(information: Array) -> Array:
    """A Cholesky factor, of a matrix that may be singular."""
    ridge = np.diag(1e-14 * information.diagonal() + 1e-20 * information.max(initial=1e-200))
    for boost in range(8):
        root, failed = scipy.linalg.lapack.dpotrf(information + 100.0**boost * ridge)
        if not failed:
            break
    return root


def _match_sigma(target: Target, point: Array, log_sigma: float) -> tuple[float, float]:
    """The n and RSS / sigma^2 with which normal errors would say the same about sigma.

    In log(sigma), their log-likelihood has slope RSS / sigma^2 - n and curvature 2 RSS / sigma^2.
    """
    n, h = target.problem.n, 0.01
    if not target.scales.free_sigma:
        return n, n
    below, at, above = target.log_likelihood(
        point[None].repeat(3, axis=0), log_sigma + h * np.arange(-1, 2)
    )
    slope, bend = (above - below) / (2 * h), (2 * at - above - below) / h**2
    n = min(max(bend / 2 - slope, n / 4), n)
    return n, max(n + slope, n / 1000)
