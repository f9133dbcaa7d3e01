"""What counts as an ordinary change in each column, for a prior that is free of units."""

from itertools import islice
from typing import Any

import numpy as np
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.rows import Block, Moments, Rows

SAMPLED_ROWS = 1000
MOST_QUARTILE_RANGES = 5


def spreads(rows: Rows, x: Moments) -> Array:
    """Each column's sd, with two exceptions. A constant column has none, and gets infinity.

    A column of two values gets half their distance, which is its sd if both are equally common.
    A few wild values cannot lift the spread past five interquartile ranges.
    """
    sample = _some_rows(rows)
    low, high = _ends(sample)
    if (unseen := np.flatnonzero((low == high) & ~x.constant)).size:
        ends = np.array(list(rows.map(lambda block: _ends(block.X[:, unseen]))))
        low[unseen], high[unseen] = ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)
    # The variance reaches this bound only if every value lies at an end (Bhatia and Davis).
    two_valued = np.abs((x.mean - low) * (high - x.mean) - x.sd**2) <= 1e-6 * x.sd**2
    bulk = MOST_QUARTILE_RANGES * _quartile_ranges(sample)
    usual = np.where((bulk > 0) & (bulk < x.sd), bulk, x.sd)
    return np.where(x.constant, np.inf, np.where(two_valued, (high - low) / 2, usual))


def _some_rows(rows: Rows) -> Any:
    def spaced(block: Block) -> Any:
        return block.X[:: -(-len(block) // SAMPLED_ROWS)]

    if isinstance(rows, Block):
        return spaced(rows)
    parts = list(islice(rows.map(spaced), 8))
    sparse = scipy.sparse.issparse(parts[0])
    return scipy.sparse.vstack(parts, format="csr") if sparse else np.vstack(parts)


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
