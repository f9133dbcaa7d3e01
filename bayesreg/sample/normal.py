"""A normal approximation of the coefficients that is known for all values of the two scales.

Along its directions, the data and the prior are both uncorrelated. If sigma changes the data's
precision by a factor a, and the slopes' scale changes the prior's by c, then along one of them

    precision = a * data + c * prior,    mean = pull * (a - c) / precision,

with data + prior = 1 and the mean measured from `centre`. Priors that are complete in themselves
count as rows of data, although sigma does not really change their precision; `Anchors` mends that.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse.linalg

from bayesreg.arrays import Array
from bayesreg.problem import LeastSquares
from bayesreg.sample.expansion import mean_derivatives, some_points
from bayesreg.sample.target import States, Target


class Normal(NamedTuple):
    """coef = centre + q[:r] @ basis + q[r:] * rest, for independent normal coordinates q.

    Wide data determine few directions, and `rest` adds the prior's spread in all the others.
    Huge data get no directions, only the `rest`.

    Attributes
    ----------
    basis, dual : (r, size)
        `dual` recovers q[:r] from the coefficients.
    rest : (size,) or empty
    overlap : (r, size) or empty
        The orthonormal directions of the rest that `basis` covers. q[r:] is free of them.
    data, prior, pull : (r + rest,)
    misfit : (r,), residual, n
        What the marginal likelihood of the scales needs.
    log_sigma, log_scale
        The scales at which a = c = 1.
    """

    centre: Array
    basis: Array
    dual: Array
    rest: Array
    overlap: Array
    data: Array
    prior: Array
    pull: Array
    misfit: Array
    residual: float
    n: float
    log_sigma: float
    log_scale: float

    @property
    def sd(self) -> Array:
        variance = np.square(self.basis).sum(axis=0)
        if self.rest.size:
            variance += self.rest**2 * np.maximum(1 - np.square(self.overlap).sum(axis=0), 0)
        return np.sqrt(variance)

    def moments(self, log_sigma: Array, log_scale: Array) -> tuple[Array, Array]:
        """The mean and sd of q for each pair of scales."""
        a, c = np.exp(2 * (self.log_sigma - log_sigma)), np.exp(2 * (self.log_scale - log_scale))
        variance = 1 / (_outer(a, self.data) + _outer(c, self.prior))
        return _outer(a - c, self.pull) * variance, np.sqrt(variance)

    def noise(self, rng: np.random.Generator, count: int) -> Array:
        """Standard normal coordinates."""
        z = rng.standard_normal(out=_table(count, self.data.size))
        if self.overlap.size:
            rest = z[:, len(self.basis) :]
            rest -= rest @ self.overlap.T @ self.overlap
        return z

    def coefficients(self, z: Array, log_sigma: Array, log_scale: Array) -> tuple[Array, Array]:
        """The coefficients at standardised coordinates z, and the log of that map's Jacobian."""
        if (log_sigma == log_sigma[:1]).all() and (log_scale == log_scale[:1]).all():
            log_sigma = log_sigma[:1]  # known scales need their moments only once
        mean, sd = self.moments(log_sigma, log_scale[: len(log_sigma)])
        return self.located(mean + sd * z, sd, log_scale)

    def located(self, q: Array, sd: Array, log_scale: Array) -> tuple[Array, Array]:
        """The same, from q and its sd."""
        r = len(self.basis)
        coef = self.centre + q[:, :r] @ self.basis
        if self.rest.size:
            coef += q[:, r:] * self.rest
        return coef, np.log(sd).sum(axis=1) - len(self.overlap) * (log_scale - self.log_scale)

    def draw(self, rng: np.random.Generator, log_sigma: Array, log_scale: Array) -> States:
        """One vector of coefficients for each pair of scales."""
        coef, _ = self.coefficients(self.noise(rng, len(log_sigma)), log_sigma, log_scale)
        return States(coef, log_sigma, log_scale)

    def coordinates(self, coef: Array, log_sigma: Array, log_scale: Array) -> Array:
        """The inverse of `coefficients`."""
        gap = coef - self.centre
        q = gap @ self.dual.T
        if self.rest.size:
            q = np.c_[q, (gap - q @ self.basis) / np.where(self.rest > 0, self.rest, np.inf)]
        mean, sd = self.moments(log_sigma, log_scale)
        return (q - mean) / sd

    def total_misfit(self, ratio: Array) -> Array:
        """The penalised RSS over this normal's sigma^2, for each ratio = log(scale / sigma)."""
        return self.residual + (1 / self._precisions(ratio)) @ self.misfit

    def _precisions(self, ratio: Array) -> Array:
        """(count, r): those of q[:r], over c."""
        r, balance = self.misfit.size, np.exp(2 * (ratio - self.log_scale + self.log_sigma))
        return self.prior[:r] + _outer(balance, self.data[:r])

    def log_marginal(self, log_sigma: Array, log_scale: Array) -> Array:
        """The log-likelihood of the scales, with the coefficients integrated out."""
        precisions, free = self._precisions(log_scale - log_sigma), self.prior == 0
        volume = np.log(precisions) @ ~free[: self.misfit.size]
        misfit = self.residual + (1 / precisions) @ self.misfit
        misfit *= np.exp(-2 * (log_sigma - self.log_sigma))
        return -(self.n - np.count_nonzero(free)) * log_sigma - (volume + misfit) / 2

    def moved_to(self, log_sigma: float, log_scale: float) -> "Normal":
        """The same approximation, described from other scales."""
        (mean,), (sd,) = self.moments(np.array([log_sigma]), np.array([log_scale]))
        a, r = math.exp(-2 * (log_sigma - self.log_sigma)), len(self.basis)
        c = math.exp(-2 * (log_scale - self.log_scale))
        shift = mean[:r] @ self.basis + (mean[r:] * self.rest if self.rest.size else 0)
        return self._replace(
            centre=self.centre + shift,
            basis=self.basis * sd[:r, None],
            dual=self.dual / sd[:r, None],
            rest=self.rest * sd[r:],
            data=a * self.data * sd**2,
            prior=c * self.prior * sd**2,
            pull=self.pull * a * c * sd**3,
            misfit=self.misfit * a * c * sd[:r] ** 2,
            residual=self.residual * a,
            log_sigma=log_sigma,
            log_scale=log_scale,
        )


def _table(count: int, size: int) -> Array:
    """Room for (count, size) numbers, laid out along the longer side, where NumPy is quicker."""
    return np.empty((count, size), order="F" if size < min(count, 50) else "C")


def _outer(of_draws: Array, of_coordinates: Array) -> Array:
    room = _table(of_draws.size, of_coordinates.size)
    return np.multiply(of_draws[:, None], of_coordinates, out=room)


def decomposed(
    target: Target, squares: LeastSquares, precision: Array, log_sigma: float, log_scale: float
) -> Normal:
    """From one SVD, for a normal prior with this precision on each coefficient.

    In units of their prior sds, the shrunk slopes have the precision I + V diag(values^2) V'.
    """
    penalty, size, sigma = target.penalty, target.size, math.exp(log_sigma)
    shrunk, anchored = penalty.shrunk, np.flatnonzero(penalty.fixed + penalty.kink)
    root, y = squares.root / sigma, (squares.target - squares.root @ penalty.loc) / sigma
    if anchored.size:
        anchors = (anchored[:, None] == np.arange(size)) * np.sqrt(precision)
        root, y = np.vstack([root, anchors]), np.append(y, np.zeros(anchored.size))

    # The unshrunk coefficients follow the others, so their columns are projected out first.
    frame, inverse = _orthonormal(root[:, ~shrunk])
    free, spread = len(inverse), precision[shrunk] ** -0.5
    columns, span = root[:, shrunk] * spread, None
    if columns.shape[1] > len(columns):
        span, upper = scipy.linalg.qr(columns.T, mode="economic", check_finite=False)
        columns = upper.T
    coupling, explained = frame.T @ columns, y @ frame
    left, values, right = np.linalg.svd(columns - frame @ coupling, full_matrices=False)
    y = y - frame @ explained
    projected, directions = y @ left, right if span is None else right @ span.T

    prior, r = 1 / (1 + values**2), free + values.size
    sd = np.sqrt(prior)[:, None]
    basis, dual = np.zeros((2, r, size))
    basis[:free, ~shrunk] = inverse.T
    basis[free:, ~shrunk] = -sd * (right @ (inverse @ coupling).T)
    basis[free:, shrunk] = sd * directions * spread
    dual[:free], dual[free:, shrunk] = frame.T @ root, directions / (sd * spread)
    rest, overlap = np.zeros(0), np.zeros((0, size))
    if span is not None:
        rest, overlap = np.zeros(size), np.zeros((r, size))
        rest[shrunk], overlap[free:, shrunk] = spread, directions
        overlap[np.arange(free), np.flatnonzero(~shrunk)] = 1
    mean, none, beyond = values * projected * sd[:, 0], np.zeros(free), np.zeros(rest.size)
    return Normal(
        *(penalty.loc + np.concatenate([explained, mean]) @ basis, basis, dual, rest, overlap),
        data=np.concatenate([none + 1, values**2 * prior, beyond]),
        prior=np.concatenate([none, prior, beyond + 1]),
        pull=np.concatenate([none, prior * mean, beyond]),
        misfit=np.concatenate([none, prior * projected**2]),
        residual=squares.residual / sigma**2 + float(np.square(y - left @ projected).sum()),
        n=squares.n,
        log_sigma=log_sigma,
        log_scale=log_scale,
    )


def _orthonormal(columns: Array) -> tuple[Array, Array]:
    """Q and the inverse of R, in their QR decomposition. Mostly the only one is the intercept's."""
    if columns.shape[1] == 1:
        inverse = 1 / np.sqrt(columns.T @ columns)
        return columns * inverse, inverse
    frame, triangle = np.linalg.qr(columns)
    return frame, np.linalg.inv(triangle)


def uncorrelated(
    target: Target, points: Array, precision: Array, log_sigma: float, log_scale: float
) -> Normal:
    """For huge data: independent coefficients around a Newton step from the points' mean."""
    points = some_points(points)
    rows, penalty, point = target.rows, target.penalty, points.mean(axis=0)
    score, curvature = mean_derivatives(target, points, math.exp(log_sigma))
    curvature = curvature.reshape(rows.outputs, rows.outputs, -1)
    weights = np.einsum("kki->ki", curvature) * rows.weights
    held, precision = precision, precision * penalty.shrunk
    data = _column_squares(rows.Z, weights).ravel() + held * ~penalty.shrunk
    total = data + precision

    def bend(direction: Array) -> Array:
        change = rows.eta(direction) - rows.offset
        return rows.cross(np.einsum("kmi,mi->ki", curvature, change)) + held * direction

    step, _ = scipy.sparse.linalg.cg(
        scipy.sparse.linalg.LinearOperator((point.size,) * 2, bend, dtype=float),
        rows.cross(score) - held * (point - penalty.loc),
        M=scipy.sparse.diags_array(1 / total),
        rtol=1e-4,
        maxiter=100,
    )
    centre, none, sd = point + step, np.zeros((0, point.size)), total**-0.5
    shares = data / total, precision / total, precision * sd * (centre - penalty.loc)
    misfit, n = np.zeros(0), target.problem.n
    return Normal(centre, none, none, sd, none, *shares, misfit, 1.0, n, log_sigma, log_scale)


def _column_squares(Z: Any, weights: Array) -> Array:
    if isinstance(Z, np.ndarray):
        return np.einsum("ki,ij,ij->kj", weights, Z, Z)
    total = weights.sum(axis=1, keepdims=True)
    return weights @ Z.matrix.power(2) - Z.centre * (2 * weights @ Z.matrix - total * Z.centre)
