"""A few rows that stand for all, and what they show of each column: its ends and its quartiles."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.numeric_matrix import row_slices

SAMPLED_ROWS = 1000


class Extents(NamedTuple):
    """Of each column. The ends are a sample's, but differ unless the whole column is constant."""

    low: Array
    high: Array
    quartile_range: Array


def spaced_extents(X: Any) -> Extents:
    """From evenly spaced rows of a matrix in memory."""
    some = X[:: -(-X.shape[0] // SAMPLED_ROWS)]
    return Extents(*_distinct_ends(some, X), _quartile_ranges(some))


@dataclass(frozen=True)
class RowSample:
    """The rows with the least random keys. Those of several partitions add up to one of all."""

    X: Any
    keys: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, X: Any, rng: np.random.Generator) -> "RowSample":
        total = X.shape[0]
        size = min(total, SAMPLED_ROWS)
        some = X[rng.choice(total, size, replace=False)]
        # Of n exponential keys, the least is exponential at rate n, and the rest start afresh.
        keys = np.cumsum(rng.standard_exponential(size) / (total - np.arange(size)))
        return cls(some, keys, *_distinct_ends(some, X))

    def __add__(self, other: "RowSample") -> "RowSample":
        keys, parts = np.r_[self.keys, other.keys], [self.X, other.X]
        X = scipy.sparse.vstack(parts, "csr") if scipy.sparse.issparse(self.X) else np.vstack(parts)
        kept = np.argsort(keys)[:SAMPLED_ROWS]
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return RowSample(X[kept], keys[kept], low, high)

    @property
    def extents(self) -> Extents:
        return Extents(self.low, self.high, _quartile_ranges(self.X))


def _distinct_ends(some: Any, X: Any) -> tuple[Array, Array]:
    """The ends of some rows; or of all, for a column such as a rare dummy that they miss."""
    low, high = _ends(some)
    if (unseen := np.flatnonzero(low == high)).size:
        parts = [slice(None)] if scipy.sparse.issparse(X) else row_slices(*X.shape)
        found = np.array([_ends(X[rows, unseen]) for rows in parts])
        low[unseen], high[unseen] = found[:, 0].min(axis=0), found[:, 1].max(axis=0)
    return low, high


def _ends(X: Any) -> Array:
    ends = X.min(axis=0), X.max(axis=0)
    return np.array([end.toarray().ravel() for end in ends] if scipy.sparse.issparse(X) else ends)


def _quartile_ranges(X: Any) -> Array:
    count, width = X.shape
    if scipy.sparse.issparse(X):
        ranges, full = np.zeros(width), np.bincount(X.indices, minlength=width) > count // 4
        ranges[full] = _quartile_ranges(X[:, full].toarray())
        return ranges
    ordered = np.sort(X.T)
    return ordered[:, count - 1 - count // 4] - ordered[:, count // 4]
