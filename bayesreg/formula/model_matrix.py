"""Fills X by its layout, as a dense or a sparse matrix."""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data import numeric_matrix
from bayesreg.data.columns import as_numbers, level_codes
from bayesreg.data.frames import name_rows
from bayesreg.errors import InputError
from bayesreg.formula.contrasts import Coding
from bayesreg.formula.expression import Factor, subject
from bayesreg.formula.interpreter import Scope
from bayesreg.formula.term_columns import Layout
from bayesreg.machine import require_memory

Values = Mapping[Factor, pd.Series | pd.DataFrame]


class Entries(NamedTuple):
    """Some columns, by the few cells of each row that may differ from zero.

    `places` says which of the `width` columns each of the (rows, cells) `values` stands in. It is
    None where the values are simply the columns.
    """

    values: Array
    places: Array | None
    width: int

    @classmethod
    def coded(cls, values: Array, coding: Coding) -> "Entries":
        """From (rows, columns) numbers, or the codes of a categorical factor."""
        width = len(coding.names)
        if coding.places is None:
            return cls(values if coding.matrix is None else coding.matrix[values], None, width)
        places = coding.places[values][:, None]
        return cls((places >= 0).astype(float), np.maximum(places, 0), width)

    @property
    def all_places(self) -> Array:
        if self.places is None:
            return np.broadcast_to(np.arange(self.width), self.values.shape)
        return self.places

    def times(self, other: "Entries") -> "Entries":
        """Every column times every column of the other. The first factor varies fastest."""
        shape = len(self.values), self.values.shape[1] * other.values.shape[1]
        values = (self.values[:, None, :] * other.values[:, :, None]).reshape(shape)
        if self.places is None and other.places is None:
            return Entries(values, None, self.width * other.width)
        places = self.all_places[:, None, :] + self.width * other.all_places[:, :, None]
        return Entries(values, places.reshape(shape), self.width * other.width)


def filled(layout: Layout, table: pd.DataFrame, values: Values) -> Any:
    """X for a table of complete rows, given the values of `layout.factors`."""
    arrays = {factor: _array(layout, factor, values[factor]) for factor in layout.factors}

    def entries(rows: slice) -> Iterator[Entries]:
        stretch = table if not rows.start and rows.stop >= len(table) else table.iloc[rows]
        for part in layout.parts:
            if part.plain:
                yield Entries(numeric_matrix.named_numbers(stretch, part.plain), None, part.width)
            else:
                factors = (Entries.coded(arrays[f][rows], c) for f, c in part.product.items())
                yield reduce(Entries.times, factors)

    with np.errstate(all="ignore"):
        X = (_sparse if layout.sparse else _dense)(layout, len(table), entries)
    numeric_matrix.refuse_non_finite_columns(X, layout.columns, table.index)
    return X


def evaluated(layout: Layout, scope: Scope) -> Any:
    """X for the scope's table."""
    return filled(layout, scope.table, {factor: scope.value(factor) for factor in layout.factors})


def refuse_undefined(factor: Factor, codes: Array, index: pd.Index) -> None:
    """Refuse a categorical factor that has no level in a complete row."""
    if (codes < 0).any():
        rows = name_rows(index, codes < 0)
        raise InputError(f"{factor} has no value in {rows}. Correct or drop those rows.")


def _array(layout: Layout, factor: Factor, value: Any) -> Array:
    fields = tuple(value.columns) if value.ndim == 2 else None
    if fields != layout.fields.get(factor):
        raise InputError(f"{factor} gives other columns than when the model was fitted.")
    if factor not in layout.levels:
        return value.to_numpy() if value.ndim == 2 else as_numbers(value)[:, None]
    about = subject(factor)
    what = f"column {about!r}" if isinstance(about, str) else str(about)
    codes = level_codes(value, layout.levels[factor], what)
    refuse_undefined(factor, codes, value.index)
    return codes


def _dense(layout: Layout, count: int, entries: Callable[[slice], Iterator[Entries]]) -> Array:
    X = numeric_matrix.empty_matrix(count, len(layout.columns), layout.by_column)
    for rows in numeric_matrix.row_slices(*X.shape):
        start = 0
        for values, places, width in entries(rows):
            target, start = X[rows, start : start + width], start + width
            if places is None:
                numeric_matrix.copy_tiles(target, values)
            else:
                np.put_along_axis(target, places, values, axis=1)
    return X


def _sparse(layout: Layout, count: int, entries: Callable[[slice], Iterator[Entries]]) -> Any:
    require_memory(48.0 * count * layout.cells, "The sparse design", "Use fewer terms.")
    found = list(entries(slice(0, count)))
    firsts = np.cumsum([0, *(entry.width for entry in found[:-1])])
    values = np.hstack([entry.values for entry in found]).ravel()
    places = np.hstack([e.all_places + first for e, first in zip(found, firsts, strict=True)])
    index = np.int32 if values.size < 2**31 else np.int64
    structure = places.ravel().astype(index), np.arange(count + 1, dtype=index) * layout.cells
    X = scipy.sparse.csr_array((values, *structure), (count, len(layout.columns)))
    X.eliminate_zeros()
    X.sort_indices()
    return X
