"""What a fit remembers of its training table, in order to read new rows the same way."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data.frames import as_column, name_rows
from bayesreg.data.group_terms import GroupTerm
from bayesreg.data.outcome import Outcome
from bayesreg.data.rows import Block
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
    ungrouped
        The grouping columns that the input lacks. Each row is then a new group of its own, as is a
        row with a gap in such a column.
    """

    block: Block
    complete: Array
    index: pd.Index
    dropped: int = 0
    table: pd.DataFrame | None = None
    ungrouped: tuple[str, ...] = ()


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
    reading
        How `read_table` read the training columns, so that a file of new rows is read alike.
    limits : (2, variables) or None
        Beyond these a value is far outside the training range; NaN where there is none.
    unread
        Terms that a fit has dropped. New rows need not have them, and their columns of X are idle.
    """

    outcome: Outcome
    intercept: bool
    columns: tuple[str, ...]
    terms: Mapping[str, tuple[int, ...]]
    sources: Mapping[str, Any]
    reading: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    limits: Array | None = field(default=None, kw_only=True)
    unread: frozenset[str] = field(default=frozenset(), kw_only=True)
    groups: tuple[GroupTerm, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        if not self.outcome.family.has_intercept:
            object.__setattr__(self, "intercept", False)
        if not self.names and not self.centred:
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

    @cached_property
    def needed(self) -> tuple[str, ...]:
        """The variables that new rows must have."""
        if not self.unread:
            return self.variables
        read = (names for term, names in self.term_variables.items() if term not in self.unread)
        return tuple(dict.fromkeys(name for names in read for name in names))

    @cached_property
    def read_columns(self) -> Array:
        """The positions in X of the terms that are read."""
        read = (places for term, places in self.terms.items() if term not in self.unread)
        return np.array(sorted(j for places in read for j in places), int)

    @property
    def centred(self) -> bool:
        """Whether a constant is taken up: by the intercept, or by the family in its place."""
        return self.intercept or not self.outcome.family.has_intercept

    @property
    def vector_names(self) -> list[str]:
        """The entries of the family's vector of extra parameters, such as the cutpoints."""
        return self.outcome.family.vector_names(self.outcome.classes)

    @property
    def constants(self) -> int:
        """The parameters of a linear predictor that are no slopes."""
        return self.intercept + len(self.vector_names)

    @property
    def group_parameters(self) -> dict[str, list[str]]:
        """The names of the group-level sds and correlations, under their keys in the draws."""
        names = {
            "group_sd": [name for term in self.groups for name in term.sd_names],
            "group_corr": [name for term in self.groups for name in term.corr_names],
        }
        return {key: own for key, own in names.items() if own}

    @property
    def axes(self) -> dict[str, tuple[str, list[str]]]:
        """For each key of the draws with a third axis, its name in ArviZ and its coordinates."""
        vector = self.outcome.family.vector
        several = ({vector: self.vector_names} if vector else {}) | self.group_parameters
        own = {key: (f"{key}_name", names) for key, names in several.items()}
        return {"coef": ("term", list(self.labels))} | own

    @property
    def knows_groups(self) -> bool:
        """False for a fit that was saved without the labels of its groups."""
        return all(term.labels is not None for term in self.groups)

    @property
    def group_variables(self) -> tuple[str, ...]:
        """The grouping columns. They are not among the `variables`, unless they also predict."""
        return tuple(dict.fromkeys(name for term in self.groups for name in term.by))

    @property
    def offset_variables(self) -> tuple[str, ...]:
        """The columns inside `offset()`."""
        return ()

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

    def encode_training(self, data: Any, y: Any, **extras: Any) -> tuple["Encoder", NewRows]:
        """Read the training rows again, and learn from them any group labels that were not kept."""
        return self, self.encode(data, y, outcome=True, **extras)

    @property
    def names(self) -> tuple[str, ...]:
        """The coefficients of one linear predictor."""
        return ("Intercept",) * self.intercept + self.columns

    @property
    def labels(self) -> tuple[str, ...]:
        """All coefficients. With several classes they run class by class, as "class: name"."""
        if (prefixes := self.outcome.prefixes) == [""]:
            return self.names
        return tuple(prefix + name for prefix in prefixes for name in self.names)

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
    def beyond_limits(self, rows: NewRows) -> dict[str, Array]:
        """For each variable that lies far outside the training range, in which complete rows."""

    def range_notes(self, rows: NewRows, most: int = 5) -> tuple[str, ...]:
        """Name the rows whose predictions rest on extrapolation."""
        found = {} if self.limits is None or not len(rows.block) else self.beyond_limits(rows)
        notes = [
            f"{name} is far outside its training range in "
            f"{name_rows(rows.index[rows.complete], found[name])}. "
            "Check its units and missing codes: the prediction is an extrapolation."
            for name in list(found)[:most]
        ]
        if len(found) > most:
            notes.append(f"{len(found) - most:,} more predictors are far outside their range.")
        return tuple(notes)

    def encode_outcome(self, y: Any) -> Array:
        """Turn outcome labels into the numbers that the family uses; missing ones become NaN."""
        return self.outcome.encode(as_column(y, self.outcome.name))
