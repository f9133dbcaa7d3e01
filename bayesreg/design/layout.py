"""Which columns the terms of a formula have, and their values, as a dense or a sparse matrix."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.design.columns import as_numbers, level_codes
from bayesreg.design.contrasts import Coding, coding, full_rank_products
from bayesreg.design.expression import Factor, subject
from bayesreg.design.formula import Term
from bayesreg.design.frames import name_rows, positions, take_columns
from bayesreg.design.limits import within_limit
from bayesreg.design.numeric_matrix import (
    copy_tiles,
    empty_matrix,
    refuse_non_finite_columns,
    row_slices,
    table_numbers,
)
from bayesreg.errors import InputError
from bayesreg.machine import require_memory

SPARSE_FROM = 500  # columns; a design this wide is sparse if nine cells in ten are sure to be zero

Values = Mapping[Factor, pd.Series | pd.DataFrame]


class Entries(NamedTuple):
    """Some columns, by the few cells of each row that may differ from zero.

    `places` says which of the `width` columns each of the (rows, cells) `values` stands in. It is
    None where the values are simply the columns.
    """

    values: Array
    places: Array | None
    width: int

    @property
    def all_places(self) -> Array:
        return (
            np.broadcast_to(np.arange(self.width), self.values.shape)
            if self.places is None
            else self.places
        )

    def times(self, other: "Entries") -> "Entries":
        """Every column times every column of the other. The first factor varies fastest."""
        shape = len(self.values), self.values.shape[1] * other.values.shape[1]
        values = (self.values[:, None, :] * other.values[:, :, None]).reshape(shape)
        if self.places is None and other.places is None:
            return Entries(values, None, self.width * other.width)
        places = self.all_places[:, None, :] + self.width * other.all_places[:, :, None]
        return Entries(values, places.reshape(shape), self.width * other.width)


class Part(NamedTuple):
    """Neighbouring columns of X: `plain` columns of the table, or a product of coded factors."""

    start: int
    plain: list[str]
    product: list[tuple[Factor, Coding]]


@dataclass(frozen=True, eq=False)
class Layout:
    """The plan of X.

    Attributes
    ----------
    cells
        The entries in a row that may differ from zero.
    by_column
        Whether a dense X is stored as tables are. That is quicker to fill, but engines read by row.
    """

    columns: tuple[str, ...]
    terms: dict[str, tuple[int, ...]]
    levels: Mapping[Factor, tuple[Any, ...]]
    fields: Mapping[Factor, tuple[str, ...]]
    parts: list[Part]
    cells: int
    by_column: bool = False

    @classmethod
    def of(
        cls,
        terms: tuple[Term, ...],
        intercept: bool,
        levels: Mapping[Factor, tuple[Any, ...]],
        fields: Mapping[Factor, tuple[str, ...]],
    ) -> "Layout":
        """Plan X, given the `levels` of the categorical factors and the `fields` of the bases."""

        @cache
        def coded(factor: Factor, reduced: bool) -> Coding:
            if factor in levels:
                return coding(factor, levels[factor], reduced)
            return Coding(
                [f"{factor}[{k}]" for k in fields[factor]] if factor in fields else [str(factor)]
            )

        columns: list[str] = []
        places, parts, zeros = {}, [], 0
        # Plain columns can be many thousands, so they are taken a run at a time.
        runs = itertools.groupby(
            terms, lambda t: len(t) == 1 and type(t[0]) is str and t[0] not in levels
        )
        grouped = [(plain, list(run)) for plain, run in runs]
        crossed = {f for term in terms if len(term) > 1 for f in term}
        planned = [t for plain, run in grouped for t in run if not plain or t[0] in crossed]
        products = dict(zip(planned, full_rank_products(planned, levels, intercept), strict=True))
        for plain, run in grouped:
            if plain:
                names = [str(term[0]) for term in run]
                parts.append(Part(len(columns), names, []))
                places.update(zip(names, zip(itertools.count(len(columns))), strict=False))
                columns += names
                continue
            for term in run:
                first, label = len(columns), term_label(term)
                for product in products[term]:
                    codings = [coded(*choice) for choice in product]
                    width = math.prod(len(c.names) for c in codings)
                    within_limit(
                        "columns",
                        len(columns) + width,
                        f"the design up to {label}",
                        "Use fewer levels or interactions.",
                    )
                    if width:
                        parts.append(Part(len(columns), [], [(f, coded(f, r)) for f, r in product]))
                        combinations = itertools.product(*(c.names for c in codings[::-1]))
                        columns += [":".join(names[::-1]) for names in combinations]
                        zeros += width - math.prod(
                            len(c.names) for c in codings if c.places is None
                        )
                if len(columns) > first:
                    places[label] = tuple(range(first, len(columns)))
        return cls(tuple(columns), places, levels, fields, parts, len(columns) - zeros)

    @property
    def sparse(self) -> bool:
        return len(self.columns) >= max(SPARSE_FROM, 10 * self.cells)

    @property
    def factors(self) -> list[Factor]:
        """The factors whose values `matrix` needs."""
        return list(dict.fromkeys(factor for part in self.parts for factor, _ in part.product))

    def matrix(self, table: pd.DataFrame, values: Values) -> Any:
        """X for a table of complete rows."""
        arrays = {factor: self._array(factor, values[factor]) for factor in self.factors}
        plain = iter(positions(table, (name for part in self.parts for name in part.plain)))
        takes = [np.fromiter(plain, int, len(part.plain)) for part in self.parts]

        def entries(rows: slice) -> Any:
            stretch = table.iloc[rows]
            for part, take in zip(self.parts, takes, strict=True):
                if part.plain:
                    yield Entries(table_numbers(take_columns(stretch, take)), None, len(take))
                else:
                    yield reduce(
                        Entries.times, (_coded(arrays[f][rows], c) for f, c in part.product)
                    )

        with np.errstate(all="ignore"):
            X = (self._sparse if self.sparse else self._dense)(len(table), entries)
        refuse_non_finite_columns(X, self.columns, table.index)
        return X

    def _array(self, factor: Factor, value: Any) -> Array:
        """The codes of a categorical factor, or (rows, columns) numbers."""
        fields = tuple(value.columns) if value.ndim == 2 else None
        if fields != self.fields.get(factor):
            raise InputError(f"{factor} gives other columns than when the model was fitted.")
        if factor not in self.levels:
            return value.to_numpy() if value.ndim == 2 else as_numbers(value)[:, None]
        about = subject(factor)
        codes = level_codes(
            value,
            self.levels[factor],
            f"column {about!r}" if isinstance(about, str) else str(about),
        )
        refuse_undefined(factor, codes, value.index)
        return codes

    def _dense(self, count: int, entries: Any) -> Array:
        X = empty_matrix(count, len(self.columns), self.by_column)
        for rows in row_slices(*X.shape):
            for part, (values, places, width) in zip(self.parts, entries(rows), strict=True):
                target = X[rows, part.start : part.start + width]
                if places is None:
                    copy_tiles(target, values)
                else:
                    np.put_along_axis(target, places, values, axis=1)
        return X

    def _sparse(self, count: int, entries: Any) -> Any:
        require_memory(48.0 * count * self.cells, "The sparse design", "Use fewer terms.")
        found = list(entries(slice(None)))
        values = np.hstack([entry.values for entry in found]).ravel()
        places = np.hstack([e.all_places + p.start for e, p in zip(found, self.parts, strict=True)])
        index = np.int32 if values.size < 2**31 else np.int64
        starts = np.arange(count + 1, dtype=index) * self.cells
        X = scipy.sparse.csr_array(
            (values, places.ravel().astype(index), starts), (count, len(self.columns))
        )
        X.eliminate_zeros()
        X.sort_indices()
        return X


def term_label(term: Term) -> str:
    return ":".join(map(str, term))


def refuse_undefined(factor: Factor, codes: Array, index: pd.Index) -> None:
    if (codes < 0).any():
        raise InputError(
            f"{factor} has no value in {name_rows(index, codes < 0)}. Correct or drop those rows."
        )


def _coded(values: Array, coding: Coding) -> Entries:
    width = len(coding.names)
    if coding.places is None:
        return Entries(values if coding.matrix is None else coding.matrix[values], None, width)
    places = coding.places[values][:, None]
    return Entries((places >= 0).astype(float), np.maximum(places, 0), width)
