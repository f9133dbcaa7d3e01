"""Any number of rows, summed up for least squares in no more rows than there are columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import scipy.linalg

from bayesreg.arrays import Array
from bayesreg.problem.scaling import StandardRows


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
        triangle = _safe_cholesky(reduce(np.add, each_block(_gram)) if gram is None else gram)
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


def _gram(rows: StandardRows) -> Array:
    cross = rows.cross(rows.y)
    return np.block([[rows.gram(), cross[:, None]], [cross, rows.weights @ rows.y**2]])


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
