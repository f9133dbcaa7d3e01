"""The range of each predictor in the training rows, kept so coarsely that it reveals no row."""

from dataclasses import dataclass

import numpy as np

from bayesreg.arrays import Array

SAMPLED_ROWS = 10_000


@dataclass(frozen=True)
class Ranges:
    """The least and greatest values of some columns. Those of several partitions add up."""

    rows: int
    low: Array
    high: Array

    @classmethod
    def of(cls, numbers: Array) -> "Ranges":
        return cls(len(numbers), numbers.min(axis=0), numbers.max(axis=0))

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


def beyond(numbers: Array, limits: Array) -> Array:
    """Which cells lie outside the limits of their column."""
    outside = numbers < limits[0]
    outside |= numbers > limits[1]
    return outside
