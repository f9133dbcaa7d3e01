"""Reads new rows by a formula, with the levels and transforms that training learned."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data.columns import as_numbers
from bayesreg.data.encoder import Encoder, NewRows
from bayesreg.data.event_times import TIMES
from bayesreg.data.frames import as_column, as_frame, select
from bayesreg.data.group_codes import group_labels
from bayesreg.data.numeric_matrix import empty_matrix, named_numbers, widened
from bayesreg.data.outcome import Outcome
from bayesreg.data.ranges import Ranges, beyond, sampled
from bayesreg.data.reading import as_trained
from bayesreg.data.row_values import Usable, checked_block, new_extras
from bayesreg.data.rows import Block
from bayesreg.formula.expression import Factor, subject, variables_in, variables_of
from bayesreg.formula.group_effects import codes_of, effect_columns, learned_terms
from bayesreg.formula.interpreter import Functions, Scope, learned_calls
from bayesreg.formula.model_matrix import evaluated
from bayesreg.formula.parser import Formula, Term
from bayesreg.formula.term_columns import Layout, term_label
from bayesreg.formula.variables import Kind, read_new_columns, with_orders


@dataclass(frozen=True, eq=False)
class FormulaEncoder(Encoder):
    """An encoder that matches columns by name. Build it with `FormulaEncoder.of`.

    Attributes
    ----------
    kinds
        How the columns that are not numbers are read.
    states
        What each call of a transform has learned, by its text.
    functions
        The user's own functions that the formula calls.
    slopes
        The plan of the columns on the left of each bar.
    """

    parsed: Formula
    layout: Layout
    kinds: Mapping[str, Kind]
    states: Mapping[str, dict[str, Any]]
    functions: Functions
    slopes: tuple[Layout, ...] = ()

    @classmethod
    def of(
        cls, parsed: Formula, outcome: Outcome, layout: Layout, **learned: Any
    ) -> "FormulaEncoder":
        parsed = replace(parsed, swept=()) if parsed.swept else parsed
        return cls(
            outcome,
            parsed.intercept,
            layout.columns,
            layout.terms,
            parsed=parsed,
            layout=replace(layout, dense=bool(parsed.bars or parsed.smooths)),
            **learned,
        )

    @property
    def formula(self) -> str:
        return self.parsed.text

    @property
    def variables(self) -> tuple[str, ...]:
        return self.parsed.variables

    @cached_property
    def needed(self) -> tuple[str, ...]:
        fixed, varying = super().needed, variables_in([*self.parsed.slopes, *self.parsed.smooths])
        return tuple(dict.fromkeys(fixed + varying)) if varying else fixed

    @property
    def offset_variables(self) -> tuple[str, ...]:
        return variables_in(self.parsed.offsets)

    @property
    def levels(self) -> dict[str, tuple[Any, ...]]:
        layouts = self.layout, *self.slopes
        about = ((subject(f), levels) for each in layouts for f, levels in each.levels.items())
        return {name: levels for name, levels in about if isinstance(name, str)}

    @cached_property
    def term_variables(self) -> dict[str, tuple[str, ...]]:
        labelled = ((term_label(term), term) for term in self.parsed.terms)
        return {label: variables_in(term) for label, term in labelled if label in self.terms}

    @cached_property
    def contains(self) -> dict[str, tuple[str, ...]]:
        labels = {frozenset(term): term_label(term) for term in self.parsed.terms}
        labels = {key: label for key, label in labels.items() if label in self.terms}

        def within(term: tuple[Factor, ...]) -> tuple[str, ...]:
            parts = (frozenset(c) for size in range(1, len(term)) for c in combinations(term, size))
            return tuple(labels[part] for part in parts if part in labels)

        return {
            term_label(t): within(t)
            for t in self.parsed.terms
            if len(t) > 1 and frozenset(t) in labels
        }

    @property
    def _factors(self) -> list[Factor]:
        return [factor for layout in (self.layout, *self.slopes) for factor in layout.factors]

    @property
    def learns_transforms(self) -> bool:
        return any(map(self.states.get, learned_calls(self._factors, self.functions)))

    def relearned(self, table: pd.DataFrame, weights: Array) -> "FormulaEncoder":
        """The encoder with its transforms learned from these rows alone."""
        scope = Scope(table, self.functions, weights=weights)
        for factor in self._factors:
            scope.value(factor)
        return replace(self, states={**self.states, **scope.states})

    def refilled(self, block: Block, table: pd.DataFrame) -> Block:
        """The block, with the X and Z of these rows."""
        return replace(block, X=self.matrix(table), Z=self.effect_columns(table))

    def scope(self, table: pd.DataFrame) -> Scope:
        return Scope(table, self.functions, dict(self.states))

    def matrix(self, table: pd.DataFrame) -> Any:
        """X for complete rows whose columns have been read."""
        layout, scope, width = self._read_layout, self.scope(table), len(self.columns)
        if not len(table):
            return empty_matrix(0, width)
        X = evaluated(layout, scope)
        return widened(X, self.read_columns, width, self.layout.sparse) if self.unread else X

    def narrowed(self, name: str) -> Encoder:
        """For rows that have been read: an encoder of only the columns that one variable enters."""
        terms = {term_label(term): term for term in self._terms_with.get(name, ())}
        layout = self.layout.without((self.terms.keys() - terms) | self.unread)
        read = tuple(term for label, term in terms.items() if label not in self.unread)
        return replace(
            self,
            parsed=replace(self.parsed, terms=read),
            layout=layout,
            columns=layout.columns,
            intercept=not layout.columns,
            unread=frozenset(),
            sources={},
            reading={},
        )

    @cached_property
    def _terms_with(self) -> dict[str, list[Term]]:
        found = defaultdict(list)
        for term in self.parsed.terms:
            for name in variables_in(term):
                found[name].append(term)
        return found

    def effect_columns(self, table: pd.DataFrame) -> Array | None:
        """Z for complete rows whose columns have been read."""
        if not self.groups:
            return None
        return effect_columns(self.parsed, self.slopes, self.groups, self.scope(table))

    def with_groups(self, block: Block, table: pd.DataFrame) -> Block:
        """The block of these rows, with their groups and Z."""
        if not self.groups:
            return block
        return replace(block, groups=codes_of(self.groups, table), Z=self.effect_columns(table))

    @cached_property
    def _read_layout(self) -> Layout:
        return self.layout.without(self.unread) if self.unread else self.layout

    @cached_property
    def _numeric(self) -> tuple[list[str], Array]:
        """The needed variables that have a range, and their positions among all variables."""
        wanted, variables = set(self.needed).difference(self.kinds, self.levels), self.variables
        places = [j for j, name in enumerate(variables) if name in wanted]
        return [variables[j] for j in places], np.array(places, int)

    def ranges(self, table: pd.DataFrame) -> Ranges:
        """Of the numeric variables in some complete rows."""
        rows = table if isinstance(some := sampled(len(table)), slice) else table.iloc[some]
        return Ranges.of(named_numbers(rows, self._numeric[0]))

    def with_ranges(self, ranges: Ranges) -> "FormulaEncoder":
        limits = np.full((2, len(self.variables)), np.nan)
        limits[:, self._numeric[1]] = ranges.limits()
        return replace(self, limits=limits)

    def beyond_limits(self, rows: NewRows) -> dict[str, Array]:
        if self.limits is None or rows.table is None:
            return {}
        names, places = self._numeric
        return beyond(named_numbers(rows.table, names), self.limits[:, places], names)

    def encode(self, new: Any, y: Any = None, *, outcome: bool = False, **extras: Any) -> NewRows:
        return self._encode(as_frame(new), y, outcome, extras, training=False)

    def encode_training(self, data: Any, y: Any, **extras: Any) -> tuple[Encoder, NewRows]:
        new = self._encode(as_frame(data), y, True, extras, training=True)
        if new.table is None or not len(new.table) or self.knows_groups:
            return self, new
        groups = learned_terms(self.parsed, self.slopes, self.scope(new.table))
        encoder = replace(self, groups=groups)
        return encoder, replace(new, block=encoder.with_groups(new.block, new.table))

    def _encode(
        self, frame: pd.DataFrame, y: Any, outcome: bool, extras: dict[str, Any], training: bool
    ) -> NewRows:
        parsed = self.parsed
        own_y = outcome and y is None
        found = self._extra_columns(frame, extras, outcome)
        needed = [*self.needed, *variables_in([*parsed.offsets, *[parsed.outcome] * own_y])]
        read = [*needed, *variables_in(found.values())]
        ids = [n for n in self.group_variables if n not in read and (training or n in frame)]
        table = select(frame, read + ids)
        table = as_trained(table, frame.attrs, self.reading)
        table = read_new_columns(table, self.kinds, skip=[parsed.outcome, *ids])
        for name in ids:
            table[name] = group_labels(table[name])
        given = extras | {
            role: as_numbers(self.scope(table).column(f)) for role, f in found.items()
        }
        given = new_extras(self.sources, given, table.index, outcome)
        # A gap in the trials need not cost a prediction, so the extras speak for their own columns.
        spare = [name for name in variables_in(found.values()) if name not in needed]
        spare += [] if training else ids
        labels = None if own_y or not outcome else as_column(y, "y", table.index)
        if own_y and isinstance(parsed.outcome, str):
            labels = table[parsed.outcome]
        labels = None if labels is None else self.outcome.read(labels)
        rows = Usable.of(incomplete(table.drop(columns=spare) if spare else table), given, labels)
        table = with_orders(rows.take(table), self.kinds)
        block = self._block(table, rows.take(labels), rows.extras, outcome)
        absent = tuple(name for name in self.group_variables if name not in frame)
        return NewRows(block, rows.kept, frame.index, rows.dropped, table, absent)

    def _block(
        self, table: pd.DataFrame, labels: pd.Series | None, extras: dict[str, Array], outcome: bool
    ) -> Block:
        scope = self.scope(table)
        if outcome and labels is None and len(table):
            labels = scope.column(self.parsed.outcome)
        extras = with_offsets(extras, self.parsed.offsets, scope)
        block = checked_block(self.matrix(table), labels, extras, self.outcome, table.index)
        return self.with_groups(block, table)

    def _extra_columns(
        self, frame: pd.DataFrame, given: Mapping[str, Any], outcome: bool
    ) -> dict[str, Factor]:
        """The extras to be read from the table: those it has, and those it must have."""
        named = {role: name for role, name in given.items() if isinstance(name, str)}
        sources = {role: source for role, source in self.sources.items() if given.get(role) is None}
        needed = {"offset", "trials", *TIMES} if outcome else {"offset"}
        return named | {
            role: source
            for role, source in sources.items()
            if source is not None
            and (outcome or role not in ("weights", *TIMES))
            and (role in needed or all(name in frame for name in variables_of(source)))
        }


def incomplete(table: pd.DataFrame) -> Array:
    """Which rows have a missing value."""
    return np.array(table.isna().to_numpy(bool).any(axis=1))


def with_offsets(
    extras: dict[str, Array], offsets: tuple[Factor, ...], scope: Scope
) -> dict[str, Array]:
    """The extras, with the formula's own `offset()` terms added to the offset."""
    if not offsets:
        return extras
    total = np.sum([scope.numbers(o) for o in offsets], axis=0) if len(scope.table) else np.empty(0)
    return extras | {"offset": extras.get("offset", 0.0) + total}
