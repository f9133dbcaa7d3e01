"""The rows that effects are averaged over, and what they become when one variable is changed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.encoder import Encoder
from bayesreg.data.frames import as_frame, is_table
from bayesreg.data.numeric_matrix import widened
from bayesreg.data.rows import Block
from bayesreg.errors import InputError, unknown
from bayesreg.formula.expression import variables_in
from bayesreg.impute.completed import for_averages
from bayesreg.impute.new_rows import stacked_new_rows
from bayesreg.predict.group_choice import read_rows
from bayesreg.results.fit import Fit

FEW_VALUES = 10  # a number with no more distinct values than this is shown at just those


@dataclass(frozen=True, eq=False)
class Population:
    """Encoded rows, with the raw `table` behind them if the model has a formula.

    Attributes
    ----------
    offset_column
        The column that `offset=` named, if the offsets of these rows come from one.
    spare
        The variables that the fit has dropped, if the rows were read without them. They only give
        names to effects of zero, so their gaps are filled from other rows.
    """

    encoder: Encoder
    block: Block
    table: pd.DataFrame | None
    offset_column: str | None = None
    spare: pd.DataFrame | None = None

    @classmethod
    def of(
        cls, fit: Fit, data: Any, offset: Any = None, weights: Any = None, groups: str = "new"
    ) -> "Population":
        """The complete rows of `data`, with the model's column of weights; or the training rows."""
        sources = fit.encoder.sources
        if data is not None:
            frame = as_frame(data) if is_table(data) else pd.DataFrame()
            if weights is None and sources.get("weights") in frame.columns:
                weights = sources["weights"]
            new = read_rows(fit, data, groups, offset=offset, weights=weights)
            if not len(new.block):
                raise InputError("no row of data has all the predictors.")
            named = sources.get("offset") if offset is None else offset
            unused = frame.columns.intersection(fit.encoder.variables).difference(fit.reader.needed)
            spare = None
            if fit.reader.unread and (new.table is not None or len(unused)):
                spare = frame.loc[new.complete, unused].ffill().bfill().dropna(axis=1)
            block, table = new.block, new.table
            if fit.imputation is not None and block.completions is not None:
                block, table, origin = stacked_new_rows(fit.imputation, fit.reader, data, new)
                spare = None if spare is None else spare.iloc[origin]
            return cls(fit.reader, block, table, named if isinstance(named, str) else None, spare)
        if weights is not None:
            raise InputError("weights= describes the rows of data=: pass data as well.")
        design = for_averages(fit.training("An effect without data=")).design
        if design.partitioned:
            raise InputError(
                "the training rows are partitioned. Pass some rows in memory as data=, "
                "such as frame.sample(frac=0.01).compute()."
            )
        return cls(fit.encoder, design.rows.collect(), design.table, sources.get("offset"))

    @property
    def shares(self) -> Array:
        """Each row's part in an average."""
        return self.block.exposure / self.block.exposure.sum()

    @cached_property
    def _columns(self) -> dict[str, list[int]]:
        """For each variable, the columns of X that are made from it."""
        if self.table is None:
            return {name: [j] for j, name in enumerate(self.encoder.columns)}
        columns: dict[str, list[int]] = {name: [] for name in self.encoder.variables}
        for term, names in self.encoder.term_variables.items():
            for name in names:
                columns[name] += self.encoder.terms[term]
        return columns

    @cached_property
    def _by_column(self) -> Any:
        X = self.block.X
        return X.tocsc() if scipy.sparse.issparse(X) else X

    def values(self, name: str) -> Array:
        """One variable's raw values."""
        if not isinstance(name, str) or name not in self._columns:
            raise unknown("predictor", name, self._columns)
        if self.spare is not None and self.is_dropped(name):
            return np.asarray(self.spare.get(name, np.zeros(len(self.block))))
        if self.table is not None:
            return self.table[name].to_numpy()
        return dense(self._by_column[:, self._columns[name]]).ravel()

    @cached_property
    def _read(self) -> set[str]:
        return {*self.encoder.needed, *filter(self.in_offset, self.encoder.variables)}

    def is_dropped(self, name: str) -> bool:
        """Whether these rows were read without a variable, because no prediction depends on it."""
        return name not in self._read

    def in_groups(self, name: str) -> bool:
        """Whether a variable enters a group-level term or a smooth."""
        return name in self._group_level_variables

    @cached_property
    def _group_level_variables(self) -> tuple[str, ...]:
        parsed: Any = getattr(self.encoder, "parsed", None)
        varying = variables_in([*parsed.slopes, *parsed.smooths]) if self.encoder.groups else ()
        return varying + self.encoder.group_variables

    def in_offset(self, name: str) -> bool:
        return name == self.offset_column or name in self._offset_variables

    @cached_property
    def _offset_variables(self) -> tuple[str, ...]:
        return self.encoder.offset_variables

    def levels(self, name: str) -> list[Any]:
        """A factor's levels, the reference first, or a number's distinct values."""
        return list(self.encoder.levels.get(name) or np.unique(self.values(name)).tolist())

    def quantiles(self, name: str, shares: list[float]) -> list[float]:
        """Values that a number takes."""
        values = self.values(name).astype(float)
        return np.quantile(values, shares, weights=self.shares, method="inverted_cdf").tolist()

    def only_multiplies(self, name: str) -> bool:
        """Whether a variable enters X alone, and only as it is: by itself or in products."""
        if self.table is None or self.in_offset(name) or self.in_groups(name):
            return False
        factors = {factor for term in self._narrowed(name).parsed.terms for factor in term}
        return name not in variables_in(factors - {name})

    def own_column(self, name: str) -> int | None:
        """The position of a variable that enters the model once, and as it is."""
        columns = self._columns[name]
        once = [self.encoder.columns[j] for j in columns] == [name]
        elsewhere = self.in_offset(name) or self.in_groups(name)
        return columns[0] if once and not (elsewhere or self.is_dropped(name)) else None

    def places(self, name: str) -> Array:
        """The columns of X that change with a variable."""
        own = np.array(self._columns[name], int)
        return np.intersect1d(own, self.encoder.read_columns)

    def own_values(self, name: str, values: Any) -> Block:
        """As `with_values`, but X has only the variable's `places`."""
        if self.own_column(name) is not None:
            return replace(self.block, X=np.full(len(self.block), values, float)[:, None])
        changed, offset = self._encoded(name, values), self.block.offset
        if name in self._offset_variables:
            offset = offset + (changed.offset - self._encoded(name, self.values(name)).offset)
        if name == self.offset_column:
            offset = offset + (values - self.values(name).astype(float))
        return replace(self.block, X=changed.X, offset=offset, groups=changed.groups, Z=changed.Z)

    def with_values(self, name: str, values: Any) -> Block:
        """The rows with one variable replaced, in the offset too. Weights stay as they are."""
        if self.is_dropped(name):
            return self.block
        own, places, X = self.own_values(name, values), self.places(name), self.block.X
        if scipy.sparse.issparse(X):
            before, after = (widened(x, places, X.shape[1], True) for x in (X[:, places], own.X))
            return replace(own, X=X - before + after)
        X = X.copy()
        X[:, places] = dense(own.X)
        return replace(own, X=X)

    def held_at(self, name: str, value: Any) -> "Population":
        """The same rows, all with one value of a variable."""
        self.values(name)
        table = self.table
        if table is not None and not self.is_dropped(name):
            table = table.assign(**{name: value})
        return replace(self, block=self.with_values(name, value), table=table)

    def subgroup(self, name: str, value: Any) -> "Population":
        """The rows that have one value of a variable."""
        rows = self.values(name) == value
        table, spare = (None if each is None else each[rows] for each in (self.table, self.spare))
        return replace(self, block=self.block.take(rows), table=table, spare=spare)

    def _encoded(self, name: str, values: Any) -> Any:
        """A block whose offset is that of the formula's `offset()` terms alone."""
        assert self.table is not None
        table = self.table.copy(deep=False)
        table[name] = values
        return self._narrowed(name).encode(table).block

    @cached_property
    def _narrowed(self) -> Any:
        formula: Any = self.encoder
        return cache(formula.narrowed)

    def typical(self, at: Mapping[str, Any]) -> dict[str, Any]:
        """One row: `at`, and otherwise each number's median and each factor's commonest level."""
        if self.table is not None:
            # No group is the typical one, and its label may be private.
            ids = set(self.encoder.group_variables).difference(self.encoder.variables)
            columns = self.table.drop(columns=[self.encoder.outcome.name, *ids], errors="ignore")
            row = {name: self._typical(column) for name, column in columns.items()}
        else:
            X, shares = self.block.X, self.shares
            middle = shares @ X if scipy.sparse.issparse(X) else _median(X, shares)
            row = dict(zip(self.encoder.columns, middle.tolist(), strict=True))
        if self.spare is not None:
            row |= {name: self._typical(column) for name, column in self.spare.items()}
        for name in at:
            if name not in (*row, *self._columns, *self.encoder.group_variables):
                raise unknown("name in at", name, row)
        return row | dict(at)

    def _typical(self, column: pd.Series) -> Any:
        if column.name not in self.encoder.levels and column.dtype.kind in "iuf":
            return _median(column.to_numpy(), self.shares).item()
        codes, levels = pd.factorize(column)
        return levels[np.bincount(codes, self.shares).argmax()]


def idle_offset(encoder: Encoder) -> dict[str, Any]:
    """The argument that encoding needs if the model's offset is not a column."""
    return {"offset": 0.0} if encoder.sources.get("offset", "") is None else {}


def dense(X: Any) -> Array:
    return X.toarray() if scipy.sparse.issparse(X) else X


def _median(values: Array, shares: Array) -> Any:
    """A value that occurs, so that a 0/1 column does not become a half."""
    return np.quantile(values, 0.5, axis=0, weights=shares, method="inverted_cdf")
