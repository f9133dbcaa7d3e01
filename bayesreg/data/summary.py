"""All that least squares needs to know of some rows, in a form that adds up without loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.rows import Block, Moments


@dataclass(frozen=True)
class Summary:
    """The moments of some rows' predictors and outcome, and perhaps their centred cross products.

    `products` is (columns + 1, columns + 1), with the outcome last.
    """

    x: Moments
    y: Moments
    products: Array | None = None

    @classmethod
    def of(cls, block: Block, additive: bool, products: bool = False) -> "Summary":
        """Sum up a block. An `additive` offset is taken from the outcome."""
        y = block.response - (block.offset if additive and block.offset is not None else 0)
        weights = block.exposure
        if not products:
            return cls(Moments.of(block.X, weights), Moments.of(y[:, None], weights))
        measure = _sparse_products if scipy.sparse.issparse(block.X) else _dense_products
        mean, matrix = measure(block.X, y, weights)
        total, squares = weights.sum(), np.maximum(matrix.diagonal(), 0)
        of_x, of_y = (Moments(total, mean[part], squares[part]) for part in np.s_[:-1, -1:])
        return cls(of_x, of_y, matrix)

    @property
    def mean(self) -> Array:
        return np.concatenate([self.x.mean, self.y.mean])

    def __add__(self, other: "Summary") -> "Summary":
        x, products = self.x + other.x, None
        if self.products is not None:
            gap = (other.mean - self.mean) * (self.x.weight * other.x.weight / x.weight) ** 0.5
            products = gap * gap[:, None]
            products += self.products
            products += other.products
        return Summary(x, self.y + other.y, products)


def _dense_products(X: Array, y: Array, weights: Array) -> tuple[Array, Array]:
    # Column by column, NumPy's loops are long and BLAS is quickest.
    joined = np.empty((X.shape[1] + 1, len(y)))
    # Measured from the first row, a constant column is exactly zero and a huge origin is gone.
    origin = np.append(X[0], y[0])
    np.subtract(X.T, origin[:-1, None], out=joined[:-1])
    np.subtract(y, origin[-1], out=joined[-1])
    mean = joined @ weights / weights.sum()
    joined -= mean[:, None]
    if (weights != 1).any():
        joined *= np.sqrt(weights)
    return origin + mean, joined @ joined.T


def _sparse_products(X: Any, y: Array, weights: Array) -> tuple[Array, Array]:
    joined = scipy.sparse.hstack([X, scipy.sparse.csr_array(y[:, None])], format="csr")
    moments = Moments.of(joined, weights)
    # A full column is centred outright, which keeps the digits of one far from zero.
    full = np.bincount(joined.indices, minlength=joined.shape[1]) == len(y)
    joined.data -= (moments.mean * full)[joined.indices]
    products = (joined.T @ (scipy.sparse.diags_array(weights) @ joined)).toarray()
    rest = moments.mean * ~full
    products -= np.outer(moments.weight * rest, rest)
    np.fill_diagonal(products, moments.squares)
    return moments.mean, products
