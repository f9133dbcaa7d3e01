"""A design from a matrix and an outcome vector."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.columns import all_finite, is_categorical
from bayesreg.data.design import Design
from bayesreg.data.encoder import Encoder, NewRows
from bayesreg.data.event_times import family_for, learn_any_outcome, split_times
from bayesreg.data.frames import as_column, as_frame, is_table, positions, take_columns
from bayesreg.data.limits import within_limit
from bayesreg.data.numeric_matrix import missing_rows, numeric_matrix, widened
from bayesreg.data.outcome import Outcome, read_outcome, refuse_guess_for_counts
from bayesreg.data.ranges import Ranges, beyond, sampled
from bayesreg.data.reading import as_trained, remembered
from bayesreg.data.row_values import Usable, checked_block, new_extras, read_extra, refuse_no_rows
from bayesreg.errors import InputError
from bayesreg.families import Family


@dataclass(frozen=True, eq=False)
class ArrayEncoder(Encoder):
    """Reads a matrix by position, and a table by name if the training columns were `named`."""

    named: bool

    @classmethod
    def of(
        cls,
        outcome: Outcome,
        intercept: bool,
        columns: tuple[str, ...],
        extras: Iterable[str],
        named: bool,
        labels: Any = None,
        **learned: Any,
    ) -> "ArrayEncoder":
        """`labels` name the term of each column, which by default is a term of its own."""
        terms: dict[str, tuple[int, ...]] = {}
        if labels is None:
            terms.update(zip(columns, zip(range(len(columns))), strict=True))
        else:
            if np.shape(labels) != (len(columns),):
                raise InputError(f"terms needs one label for each of the {len(columns):,} columns.")
            for j, label in enumerate(map(str, labels)):
                terms[label] = (*terms.get(label, ()), j)
        return cls(outcome, intercept, columns, terms, dict.fromkeys(extras), named, **learned)

    @cached_property
    def term_variables(self) -> dict[str, tuple[str, ...]]:
        return {term: tuple(self.columns[j] for j in at) for term, at in self.terms.items()}

    @cached_property
    def needed(self) -> tuple[str, ...]:
        return tuple(self.columns[j] for j in self.read_columns) if self.unread else self.columns

    @property
    def formula(self) -> str:
        count = len(self.columns)
        return f"{self.outcome.name} ~ {count:,} column{'s' * (count != 1)}"

    def encode(self, new: Any, y: Any = None, *, outcome: bool = False, **extras: Any) -> NewRows:
        frame = as_frame(new) if is_table(new) else None
        if isinstance(new, pd.Series) and self.named and new.index.isin(self.columns).any():
            frame = as_frame(new)
        by_name = frame is not None and (self.named or set(self.needed) <= set(frame.columns))
        if frame is not None and by_name:
            new = take_columns(frame, positions(frame, self.needed))
            new = as_trained(new, frame.attrs, self.reading)
            if outcome and y is None and self.outcome.name in frame:
                y = frame[self.outcome.name]
        width = len(self.columns)
        X, index = numeric_matrix(new, width)
        if not by_name and X.shape[1] != width:
            raise InputError(
                f"X has {X.shape[1]:,} columns, but the model was fitted on {width:,}."
            )
        if self.unread and (by_name or not all_finite(X.data if scipy.sparse.issparse(X) else X)):
            X = widened(X if by_name else X[:, self.read_columns], self.read_columns, width)
        if outcome and y is None:
            raise InputError("the model was built from arrays, so pass the outcome as y=.")
        if outcome:
            y, times = split_times(y, self.outcome.family)
            extras = extras | times
        labels = self.outcome.read(as_column(_beside(new, y), "y", index)) if outcome else None
        extras = {role: _beside(new, values) for role, values in extras.items()}
        extras = new_extras(self.sources, extras, index, outcome)
        rows = Usable.of(missing_rows(X, self.columns, index), extras, labels)
        X, labels, kept_index = map(rows.take, (X, labels, index))
        block = checked_block(X, labels, rows.extras, self.outcome, kept_index)
        return NewRows(block, rows.kept, index, rows.dropped)

    def beyond_limits(self, rows: NewRows) -> dict[str, Array]:
        if self.limits is None or scipy.sparse.issparse(rows.block.X):
            return {}
        read = self.read_columns if self.unread else slice(None)
        return beyond(rows.block.X[:, read], self.limits[:, read], self.needed)


def design_from_arrays(
    X: Any,
    y: Any,
    *,
    family: str | Family | None = None,
    intercept: bool = True,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    event: Any = None,
    terms: Any = None,
) -> Design:
    """Check and copy an array, a SciPy sparse matrix or a table of numbers, and its outcome.

    Examples
    --------
    >>> design = design_from_arrays([[1, 5], [2, None], [3, 4]], ["no", "no", "yes"])
    >>> design.encoder.names, design.encoder.outcome.classes, design.dropped
    (('Intercept', 'x0', 'x1'), ('no', 'yes'), 1)
    """
    y, times = split_times(y, family)
    given = {"weights": weights, "offset": offset, "trials": trials} | times
    chosen = family_for(family, event, [role for role, v in given.items() if v is not None])
    X, names = _named(X)
    matrix, index = numeric_matrix(X)
    columns = names or tuple([f"x{j}" for j in range(matrix.shape[1])])
    name = y.name if isinstance(getattr(y, "name", None), str) and y.name else "y"
    column = read_outcome(as_column(_beside(X, y), name, index))
    extras = {r: read_extra(r, _beside(X, v), index) for r, v in given.items() if v is not None}
    rows = Usable.of(missing_rows(matrix, columns, index), extras, column)
    if not rows.kept.any():
        refuse_no_rows(len(index))
    matrix, column, index = map(rows.take, (matrix, column, index))
    outcome = learn_any_outcome(column, chosen, event, rows.extras)
    if chosen is None and offset is not None:
        refuse_guess_for_counts(outcome, column)
    # A sparse column has too few entries to show its range.
    sparse = scipy.sparse.issparse(matrix)
    limits = None if sparse else Ranges.of(matrix[sampled(len(index))]).limits()
    learned = {"limits": limits, "reading": remembered(X.attrs, names) if names else {}}
    encoder = ArrayEncoder.of(outcome, intercept, columns, extras, bool(names), terms, **learned)
    block = checked_block(matrix, column, rows.extras, outcome, index)
    return Design(block, encoder, rows.kept, index, rows.dropped)


def _named(X: Any) -> tuple[Any, tuple[str, ...]]:
    """X with the names of its columns, if it has any."""
    if isinstance(X, pd.Series) and isinstance(X.name, str):
        X = X.to_frame()
    if scipy.sparse.issparse(X):
        within_limit("columns", X.shape[-1], "X", "Drop the empty ones.")
    if not is_table(X):
        return X, ()
    frame = as_frame(X)
    dtypes = frame.dtypes
    if any(map(is_categorical, set(dtypes))):
        name = frame.columns[dtypes.map(is_categorical).to_numpy(bool)][0]
        raise InputError(
            f"column {name!r} is categorical. Use br.Model(formula, data) for factors."
        )
    return frame, tuple(frame.columns.tolist())


def _beside(X: Any, values: Any) -> Any:
    """Values for the rows of X, without their row labels if X has none to compare them with."""
    labelled = pd.Series | pd.DataFrame
    idle = isinstance(values, labelled) and not isinstance(X, labelled)
    return values.reset_index(drop=True) if idle else values
