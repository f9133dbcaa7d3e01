"""How the engines fit a vector of extra parameters: as further coefficients, on further rows.

A family with such a vector writes its likelihood as a sum of terms. Each is a function of one
number: a row's linear predictor or nothing, plus multiples of the vector's entries. To the engines
a term is a row, and the family's formulas for one row are those of a term. So every solver and
sampler serves the family, with its exact information.
"""

from abc import ABC, abstractmethod
from typing import Any, Literal, NamedTuple

import numpy as np

from bayesreg.arrays import Array

# The likelihood alone, a penalised fit, or a posterior.
Purpose = Literal["likelihood", "mode", "posterior"]


class LikelihoodTerms(NamedTuple):
    """The terms of some rows.

    Attributes
    ----------
    rows : (fewer than terms,) of int
        Whose linear predictor each of the first terms holds: every row once in order, then some
        again. The other terms hold none.
    owners : (terms,) of int
        The row that each term is a part of; -1 for a prior's, and for a sum over several rows.
    y, weights : (terms,)
    columns : (terms, coefficients of the vector)
    """

    rows: Array
    owners: Array
    y: Array
    weights: Array
    columns: Array

    def spread(self, values: Array, fill: Any = 0) -> Array:
        """The rows' values for each term, with `fill` where a term holds no linear predictor."""
        out = np.empty((len(self.y), *values.shape[1:]), values.dtype)
        values.take(self.rows, axis=0, out=out[: len(self.rows)], mode="clip")
        out[len(self.rows) :] = fill
        return out

    def joined(self, Z: Array) -> Array:
        """The terms' matrix: the vector's `columns`, then the rows' predictors `Z`."""
        count, first = self.columns.shape
        joined = np.zeros((count, first + Z.shape[1]))
        joined[:, :first], joined[: len(Z), first:] = self.columns, Z
        joined[len(Z) : len(self.rows), first:] = Z.take(self.rows[len(Z) :], axis=0)
        return joined


class VectorCoding(ABC):
    """The vector's coefficients for one training set, which come before the slopes.

    Adding one number to eta and to every entry of the vector changes nothing. The entries here are
    those for centred predictors.

    Attributes
    ----------
    start : (coefficients,)
        The fit without predictors.
    notes
        What every fit should say about these rows.
    """

    start: Array
    notes: tuple[str, ...]

    @abstractmethod
    def for_purpose(self, purpose: Purpose) -> "VectorCoding":
        """The coding of the same rows, with the prior that this purpose has."""

    @abstractmethod
    def terms(self, y: Array, weights: Array, apart: bool = False) -> LikelihoodTerms:
        """Those of some rows, with their share of the prior's. `apart` sums no rows' terms up."""

    @abstractmethod
    def entries(self, coefs: Array, differences: bool = False) -> Array:
        """(..., entries) from (..., coefficients), or the differences of both."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """(count, coefficients) from the prior."""

    @abstractmethod
    def pymc_prior(self, pm: Any) -> tuple[Any, Any]:
        """Add the prior to the present model. Gives the entries and the coefficients."""
