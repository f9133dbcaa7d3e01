"""What a fit remembers of its training table, in order to read new rows the same way."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from bayesreg.arrays import Array
from bayesreg.design.frames import as_column
from bayesreg.design.outcome import Outcome
from bayesreg.design.rows import Block
from bayesreg.errors import InputError, listing


@dataclass(frozen=True, eq=False)
class NewRows:
    """Rows to predict.

    Attributes
    ----------
    block
        The complete rows only, which may be none. Its y is NaN unless the outcome was asked for.
    complete : (all rows,) of bool
        Which rows of the input those are.
    index
        The index of the whole input.
    dropped
        How many rows lack a value.
    table
        The complete rows, in the columns that a formula uses.
    """

    block: Block
    complete: Array
    index: pd.Index
    dropped: int = 0
    table: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class Encoder(ABC):
    """Turns new data into the training columns. It holds no training rows.

    Attributes
    ----------
    columns
        The name of each column of X. The intercept is not among them.
    terms
        For each term of the formula, the positions of its columns.
    sources
        For each of "weights", "offset" and "trials" that the model was given, the name of its
        column, or None if it came as an array.
    """

    outcome: Outcome
    intercept: bool
    columns: tuple[str, ...]
    terms: Mapping[str, tuple[int, ...]]
    sources: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not self.names:
            raise InputError("the model has no intercept and no predictor. Add one.")
        if len(set(self.names)) < len(self.names):
            repeated = [repr(name) for name, count in Counter(self.names).items() if count > 1]
            raise InputError(
                f"several coefficients would be called {listing(repeated)}. "
                "Rename or drop the column."
            )

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns of the user's data that the predictors are made from."""
        return self.columns

    @property
    def levels(self) -> dict[str, tuple[Any, ...]]:
        """The levels of each variable that is a factor."""
        return {}

    @cached_property
    def term_variables(self) -> dict[str, tuple[str, ...]]:
        """The variables that each term is made from."""
        return {term: (term,) for term in self.terms}

    @cached_property
    def contains(self) -> dict[str, tuple[str, ...]]:
        """For each interaction, the lower terms of the model that it contains."""
        return {}

    @property
    def learns_transforms(self) -> bool:
        """Whether X depends on the rows as a whole, through `poly`, `bs`, `scale` and the like."""
        return False

    def relearn(self, table: pd.DataFrame, train: Array, weights: Array) -> tuple["Encoder", Any]:
        """The encoder with its transforms learned from the rows in a mask, and X for all rows."""
        return self, self.encode(table).block.X

    @property
    def names(self) -> tuple[str, ...]:
        """The coefficients of one linear predictor."""
        return ("Intercept",) * self.intercept + self.columns

    @property
    def labels(self) -> tuple[str, ...]:
        """All coefficients. With several classes they run class by class, as "class: name"."""
        if self.outcome.family.outputs == 1:
            return self.names
        return tuple(f"{k}: {name}" for k in self.outcome.classes or () for name in self.names)

    @property
    @abstractmethod
    def formula(self) -> str:
        """The model as the user wrote it, or a description of the arrays."""

    @abstractmethod
    def encode(self, new: Any, y: Any = None, *, outcome: bool = False, **extras: Any) -> NewRows:
        """Read new rows.

        With `outcome`, y is read too (from `y` if given, else from `new`), with the weights if
        `new` has their column, and rows that lack either are incomplete. `extras` are `offset`,
        `trials` and `weights`, for a model that got them as arrays.
        """

    def encode_outcome(self, y: Any) -> Array:
        """Turn outcome labels into the numbers that the family uses; missing ones become NaN."""
        return self.outcome.encode(as_column(y, self.outcome.name))
