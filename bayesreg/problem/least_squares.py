"""Any number of rows, summed up for least squares in no more rows than there are columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import scipy.linalg

from bayesreg.arrays import Array
from bayesreg.problem.scaling import StandardRows

WIDE = 500
SMALLEST_PIVOT = 1e-10  # the share of a column's variance that must be new


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """RSS(b) = residual + |target - root @ b|^2, for rows whose weights sum to n.

    `root` is (rows, width), with root' root = Z' W Z.
    """

    root: Array
    target: Array
    residual: float
    n: float

    @classmethod
    def of(
        cls,
        each_block: Callable[..., Iterator[Any]],
        n: float,
        width: int,
        gram: Array | None = None,
    ) -> "LeastSquares":
        """Sum up the blocks that `each_block(work)` visits, in at most two passes.

        The `gram` matrix of [Z y], if it is known, saves the first.
        """
        if n <= width:
            rows = np.vstack(list(each_block(_weighted_rows)))
            return cls(rows[:, :-1].copy(), rows[:, -1].copy(), 0.0, n)
        sparse = False
        if gram is None:
            gram, sparse = reduce(lambda a, b: (a[0] + b[0], a[1]), each_block(_gram))
        # QR would fill in a wide sparse matrix, at a thousand times the cost of its Gram matrix.
        triangle = _singular_cholesky(gram) if sparse and width > WIDE else _safe_cholesky(gram)
        if triangle is None:
            blocks = each_block(lambda rows: _triangle(_weighted_rows(rows)))
            triangle = reduce(lambda upper, lower: _triangle(np.vstack([upper, lower])), blocks)
        residual = float(np.square(triangle[width:, -1]).sum())
        return cls(triangle[:width, :-1].copy(), triangle[:width, -1].copy(), residual, n)

    def as_rows(self) -> StandardRows:
        """A few weighted rows that have the same normal likelihood as all the real ones."""
        count = len(self.target) + 1
        factor = np.sqrt(count / self.n)
        Z = factor * np.vstack([self.root, np.zeros(self.root.shape[1])])
        y = factor * np.r_[self.target, np.sqrt(self.residual)]
        return StandardRows(Z, y, np.full(count, self.n / count), np.zeros(count))


def _weighted_rows(rows: StandardRows) -> Array:
    return np.c_[rows.dense, rows.y] * np.sqrt(rows.weights)[:, None]


def _gram(rows: StandardRows) -> tuple[Array, bool]:
    cross = rows.cross(rows.y)
    gram = np.empty((cross.size + 1,) * 2)
    gram[:-1, :-1], gram[-1, -1] = rows.gram(), rows.weights @ rows.y**2
    gram[-1, :-1] = gram[:-1, -1] = cross
    return gram, rows.sparse


def _triangle(rows: Array) -> Array:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _safe_cholesky(gram: Array) -> Array | None:
    """The quick way to the triangle, unless squaring the condition number costs too many digits."""
    norms = np.sqrt(np.diag(gram))
    if not norms.all():
        return None
    triangle, failed = scipy.linalg.lapack.dpotrf(gram / norms / norms[:, None])
    if failed or scipy.linalg.lapack.dpocon(triangle, 1.0)[0] < 1e-5:
        return None
    return triangle * norms


def _singular_cholesky(gram: Array) -> Array:
    """The triangle, with a row of zeros for each column that the earlier ones span."""
    norms = np.sqrt(np.diag(gram))
    unit = gram / np.where(norms, norms, 1) / np.where(norms, norms, 1)[:, None]
    triangle, failed = scipy.linalg.lapack.dpotrf(unit)
    if not failed and (triangle.diagonal()[:-1] ** 2 > SMALLEST_PIVOT).all():
        return triangle * norms
    triangle = np.zeros(unit.shape)
    for start in range(0, len(unit), 128):
        panel = slice(start, start + 128)
        rows = unit[panel, start:] - triangle[:start, panel].T @ triangle[:start, start:]
        for k, j in enumerate(range(start, start + len(rows))):
            row = rows[k, k:] - triangle[start:j, j] @ triangle[start:j, j:]
            if row[0] > SMALLEST_PIVOT * (j + 1 < len(unit)):  # any residual of y counts
                triangle[j, j:] = row / np.sqrt(row[0])
    return triangle * norms
