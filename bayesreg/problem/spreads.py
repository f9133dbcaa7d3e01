"""What counts as an ordinary change in each column, for a prior that is free of units."""

from typing import Any

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.row_sample import spaced_extents
from bayesreg.data.rows import Block, Moments

MOST_QUARTILE_RANGES = 5


def spreads(rows: Any, x: Moments) -> Array:
    """Each column's sd, with two exceptions. A constant column has none, and gets infinity.

    A column of two values gets half their distance, which is its sd if both are equally common.
    A few wild values cannot lift the spread past five interquartile ranges.
    """
    low, high, quartile_range = spaced_extents(rows.X) if isinstance(rows, Block) else rows.extents
    # The variance reaches this bound only if every value lies at an end (Bhatia and Davis).
    two_valued = np.abs((x.mean - low) * (high - x.mean) - x.sd**2) <= 1e-6 * x.sd**2
    bulk = MOST_QUARTILE_RANGES * quartile_range
    usual = np.where((bulk > 0) & (bulk < x.sd), bulk, x.sd)
    return np.where(x.constant, np.inf, np.where(two_valued, (high - low) / 2, usual))
