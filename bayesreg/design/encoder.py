"""What a fit remembers of its training table, in order to read new rows the same way."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesreg.arrays import Array
from bayesreg.design.rows import Block
from bayesreg.families import Family


@dataclass(frozen=True)
class Outcome:
    """The outcome's name and family, and its labels if it has classes.

    `classes[k]` is the label that y = k stands for, so the event of two classes comes last.
    """

    name: str
    family: Family
    classes: tuple[Any, ...] | None = None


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
    """

    block: Block
    complete: Array
    index: pd.Index


@dataclass(frozen=True, eq=False)
class Encoder(ABC):
    """Turns new data into the training columns. It holds no training rows.

    Attributes
    ----------
    columns
        The name of each column of X. The intercept is not among them.
    terms
        For each term of the formula, the positions of its columns.
    """

    outcome: Outcome
    intercept: bool
    columns: tuple[str, ...]
    terms: Mapping[str, tuple[int, ...]]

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

    @abstractmethod
    def encode_outcome(self, y: Any) -> Array:
        """Turn outcome labels into the numbers that the family uses; missing ones become NaN."""
