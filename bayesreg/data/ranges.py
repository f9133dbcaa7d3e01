"""The range of each predictor in the training rows, kept so coarsely that it reveals no row."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.rows import BLOCK_CELLS

SAMPLED_ROWS = 10_000


@dataclass(frozen=True)
class Ranges:
    """The least and greatest values of some columns. Those of several partitions add up."""

    rows: int
    low: Array
    high: Array

    @classmethod
    def of(cls, numbers: Array) -> "Ranges":
        (rows, width), low, high = numbers.shape, numbers, numbers
        if rows > 1000 and width and numbers.flags.c_contiguous:
            # NumPy is slow along short rows, so 64 of them are laid side by side first.
            folded, rest = numbers[rows % 64 :].reshape(-1, 64 * width), numbers[:64]
            low, high = (np.r_[f(folded, 0).reshape(64, width), rest] for f in (np.min, np.max))
        return cls(rows, low.min(axis=0), high.max(axis=0))

    def __add__(self, other: "Ranges") -> "Ranges":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Ranges(self.rows + other.rows, low, high)

    def limits(self) -> Array:
        """(2, columns) values beyond which a new one is far outside; NaN for a constant column.

        The range grows by its own width on each side, and by more if the rows are few. It is then
        rounded outwards, in steps of at least an eighth of that width.
        """
        with np.errstate(all="ignore"):
            width = self.high - self.low
            margin, step = width * (1 + 20 / self.rows), 2 ** np.floor(np.log2(width / 4))
            steps = np.floor((self.low - margin) / step), np.ceil((self.high + margin) / step)
            limits = step * np.array(steps)
        return np.where(np.isfinite(limits), limits, np.nan)


def sampled(count: int) -> Array | slice:
    """Evenly spaced rows with the first and the last, so that a long table costs no extra pass."""
    if count <= 2 * SAMPLED_ROWS:
        return slice(None)
    return np.linspace(0, count - 1, SAMPLED_ROWS).astype(int)


def beyond(numbers: Array, limits: Array, names: Sequence[str]) -> dict[str, Array]:
    """For each column with values outside its limits, the rows that hold them."""
    # In blocks that fit the cache, the least and the greatest cost one pass together.
    size, (low, high) = max(BLOCK_CELLS // (1 + numbers.shape[1]), 2048), limits
    blocks = (numbers[start : start + size] for start in range(0, len(numbers), size))
    ranges = reduce(operator.add, map(Ranges.of, blocks))
    columns = np.flatnonzero((ranges.low < low) | (ranges.high > high)).tolist()
    return {names[j]: (numbers[:, j] < low[j]) | (numbers[:, j] > high[j]) for j in columns}
