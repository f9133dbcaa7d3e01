"""Rows of numbers, and the one thing that engines ask of them: a result for each block."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.families.risk_sets import packed
from bayesreg.machine import in_threads

Result = TypeVar("Result")

BLOCK_CELLS = 250_000  # a block of this many numbers stays in the processor's cache


class Rows(ABC):
    """Training rows, wherever they are kept."""

    summary: Any = None  # a `Summary` of all rows, if it is known without a pass

    @abstractmethod
    def map(self, work: Callable[["Block"], Result]) -> Iterator[Result]:
        """One pass: `work(block)` for each block of rows, in order. No block is empty."""

    @abstractmethod
    def collect(self) -> "Block":
        """All rows in memory, for the methods that visit them many times."""

    def reweighted(self, factor: float) -> "Rows":
        """The same rows with every weight multiplied."""
        return self.collect().reweighted(factor)


class WeightedOutcomes:
    """What follows from the outcomes, weights and trials of some rows."""

    y: Array
    weights: Array
    trials: Array | None

    @property
    def exposure(self) -> Array:
        """What each row counts for in the likelihood: its weight times its trials."""
        return self.weights if self.trials is None else self.weights * self.trials

    @property
    def response(self) -> Array:
        """The outcome for one trial."""
        return self.y if self.trials is None else self.y / self.trials


@dataclass(frozen=True, eq=False)
class Block(Rows, WeightedOutcomes):
    """Rows in memory. All arrays are float64.

    Attributes
    ----------
    X : (rows, columns)
        The predictors, without the intercept's column of ones: C-ordered, or a SciPy CSR array.
    y : (rows,)
        A number, 0 or 1, the position of a class, or a count.
    weights : (rows,)
        Frequency weights, above zero.
    offset, trials : (rows,) or None
    fold : (rows,) of int, or None
        The fold of each row, during a cross-validation.
    groups : (rows, group-level terms) of int, or None
        The code of each row's group. Groups that the training rows lack get -1, -2 and so on.
    Z : (rows, columns of those terms) or None
    time, entry : (rows,) or None
        When a row's follow-up ends, and when it starts if that is not 0. y is then its status.
    completions : CSR array, or None
        For new rows with gaps, whose X and Z are means: how each completion differs from those.
    """

    X: Any
    y: Array
    weights: Array
    offset: Array | None = None
    trials: Array | None = None
    fold: Array | None = None
    groups: Array | None = None
    Z: Array | None = None
    time: Array | None = None
    entry: Array | None = None
    completions: Any = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> Self:
        """The rows at these positions, or in a mask."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.arange(len(self))[rows]

        def taken(part: Any) -> Any:
            # On whole rows, `take` needs half the time of indexing.
            quick = isinstance(part, np.ndarray) and part.flags.c_contiguous
            return part.take(rows, 0) if quick and isinstance(rows, np.ndarray) else part[rows]

        parts = ((field.name, getattr(self, field.name)) for field in fields(self))
        return replace(self, **{name: taken(part) for name, part in parts if part is not None})

    @property
    def modelled(self) -> Array:
        """The y of the engines: the `response`, or each row's place in the risk sets."""
        return self.response if self.time is None else self._packed

    @cached_property
    def _packed(self) -> Array:
        assert self.time is not None
        return packed(self.time, self.y, self.weights, self.entry)

    def pieces(self) -> list[Self]:
        """The rows in stretches that fit the processor's cache. Risk sets cannot be parted."""
        if scipy.sparse.issparse(self.X):
            size = len(self) * 8 * BLOCK_CELLS // (self.X.nnz + 10 * len(self) + 1)
        else:
            size = BLOCK_CELLS // (self.X.shape[1] + 10)
        size = max(size, 1024 if self.time is None else len(self))
        if 0 < len(self) <= size:
            return [self]
        return [self.take(slice(start, start + size)) for start in range(0, len(self), size)]

    def map(self, work: Callable[["Block"], Result]) -> Iterator[Result]:
        return in_threads(work, self.pieces())

    def collect(self) -> "Block":
        return self

    def reweighted(self, factor: float) -> Self:
        """The same rows with every weight multiplied."""
        return replace(self, weights=self.weights * factor)


@dataclass(frozen=True)
class Moments:
    """Weighted means and spreads of some columns, which merge across blocks without loss."""

    weight: float
    mean: Array
    squares: Array  # about the mean

    @classmethod
    def of(cls, X: Any, weights: Array) -> "Moments":
        if scipy.sparse.issparse(X):
            total, mean = weights.sum(), weights @ X / weights.sum()
            stored = np.repeat(weights, np.diff(X.indptr))
            deviations = stored * (X.data - mean[X.indices]) ** 2
            full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
            zeros = ~full * np.maximum(total - np.bincount(X.indices, stored, X.shape[1]), 0)
            squares = np.bincount(X.indices, deviations, X.shape[1]) + zeros * mean**2
            return cls(total, mean, squares)
        # Measured from the first row, a constant column is exactly zero and a huge origin is gone.
        shifted = X - X[0]
        mean = weights @ shifted / weights.sum()
        shifted -= mean
        squares = weights @ np.square(shifted, out=shifted)
        return cls(weights.sum(), X[0] + mean, squares)

    def __add__(self, other: "Moments") -> "Moments":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        return Moments(
            weight,
            self.mean + gap * (other.weight / weight),
            self.squares + other.squares + gap**2 * (self.weight * other.weight / weight),
        )

    @property
    def sd(self) -> Array:
        """The population standard deviation."""
        return np.sqrt(self.squares / self.weight)

    @property
    def constant(self) -> Array:
        """Whether each column varies by no more than rounding error."""
        return self.sd <= 1e-14 * np.abs(self.mean)
