"""Reads the columns that a formula uses: which are numbers, which are labels, and what is amiss."""

import ast
import re
from collections.abc import Collection, Container, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.data import columns
from bayesreg.data.group_codes import group_labels
from bayesreg.data.limits import within_limit
from bayesreg.data.numeric_matrix import odd_columns
from bayesreg.data.outcome import refuse_case_variants
from bayesreg.errors import InputError
from bayesreg.formula.expression import quoted
from bayesreg.formula.parser import Formula

# How a column that is not numbers is read: "text", "date", or the levels of an ordered factor.
Kind = str | tuple[str, ...]

GLANCE = 2000  # rows

_DATE = re.compile(r"(\d{4}-\d\d-\d\d|\d{1,2}([./-])\d{1,2}\2\d{2,4}|\d{4}/\d\d?/\d\d?)([ T]\d.*)?")
_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|index|rownames|unnamed: 0)|.*[a-z](Id|ID)")


def read_training_columns(
    table: pd.DataFrame, parsed: Formula, settled: bool, ids: Collection[str] = ()
) -> pd.DataFrame:
    """The table with every column but the outcome as numbers, dates or a tidy categorical."""
    table, marked = table.copy(deep=False), parsed.marked
    for name in ids:
        table[name] = group_labels(table[name])
    for name in (name for name in odd_columns(table) if name not in ids):
        column = table[name]
        if name != parsed.outcome and not columns.is_date(column.dtype):
            table[name] = (
                columns.as_levels(column)
                if settled
                else _read(column, name in marked, name in parsed.swept)
            )
    return table


def _read(column: pd.Series, in_c: bool, swept: bool) -> Any:
    name = str(column.name)
    remedy = f" If they are levels, write C({quoted(name)})."
    if column.dtype.kind == "c":
        return columns.as_numbers(column)
    if columns.is_categorical(column.dtype):
        return columns.as_levels(column)
    # Tidying a million distinct cells is slow, and the first rows show when it is in vain.
    long = len(column) > GLANCE
    first = columns.level_counts(columns.as_levels(column.iloc[:GLANCE])) if long else {}
    if len(first) > GLANCE / 2:
        if not in_c and reads_as_numbers(name, first, swept):
            return columns.as_numbers(column, remedy)
        refuse_many_levels(name, column.nunique(), int(column.count()), swept)
    labels = columns.as_levels(column)
    if in_c or labels.dtype.categories.inferred_type == "boolean":
        return _lossless_numbers(labels)
    numeric = reads_as_numbers(name, columns.level_counts(labels), swept)
    return columns.as_numbers(labels, remedy) if numeric else labels


def _lossless_numbers(labels: pd.Series) -> Any:
    """The labels as numbers, unless that would change one, as it would the postcode "01067"."""
    levels = labels.dtype.categories
    if levels.inferred_type == "boolean":
        return pd.array(labels.astype(object), "boolean")
    pairs = zip(map(str, levels), columns.parse_numbers(levels).tolist(), strict=True)
    exact = all(np.isfinite(x) and level in (str(x), str(int(x))) for level, x in pairs)
    return columns.as_numbers(labels) if exact else labels


def reads_as_numbers(name: str, counts: Mapping[Any, int], swept: bool) -> bool:
    """Whether cells of text stand for numbers. Refuses those that make no sound factor either."""
    first = [str(label) for label, _ in zip(counts, range(100), strict=False)]
    if swept and first and all(map(_DATE.fullmatch, first)):
        raise swept_in(name, "holds dates")
    for low in (0, 1):  # classes with an open top, such as 0, 1, 2 and "3+" children
        top = low + len(first) - 1
        if top < 10 and set(first) == {*map(str, range(low, top)), f"{top}+"}:
            return False
    if columns.mostly_numbers(counts) or not counts:
        return True
    refuse_case_variants(name, counts, f"C({quoted(name)})")
    return False


def observed_levels(table: pd.DataFrame) -> dict[str, set[Any]]:
    """The levels that occur in each categorical column."""
    odd = (table[name] for name in odd_columns(table))
    return {x.name: set(columns.level_counts(x)) for x in odd if columns.is_categorical(x.dtype)}


def without_unused_levels(
    table: pd.DataFrame, observed: Mapping[str, set[Any]], parsed: Formula
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The table without the levels that no row has, and notes that count them.

    Their rows may have been filtered out as private, so nothing that a fit keeps may name them.
    A level that the formula spells out stays, for comparisons such as `I(stage > 'mid')`.
    """
    notes = []
    for name, levels in observed.items():
        column = table[name]
        declared = column.dtype.categories
        if name == parsed.outcome and column.dtype.ordered:
            continue  # an empty step of a scale is still a possible outcome
        if unused := [level for level in declared.tolist() if level not in levels]:
            nodes = (node for code in parsed.expressions for node in ast.walk(code.tree))
            spelt = {node.value for node in nodes if isinstance(node, ast.Constant)}
            table = table.copy(deep=False)
            table[name] = column.cat.set_categories(declared[declared.isin(levels | spelt)])
            if name in parsed.variables and len(levels) > 1:
                notes.append(f"Levels of {name} left out because no row has them: {len(unused):,}.")
    return table, tuple(notes)


def kinds_of(table: pd.DataFrame, skip: Any) -> dict[str, Kind]:
    """How each column that `read_training_columns` did not make numbers must be read again."""
    kinds: dict[str, Kind] = {}
    for name in odd_columns(table):
        column = table[name]
        if columns.is_date(column.dtype):
            kinds[name] = "date"
        elif name != skip and columns.holds_text(column):
            kinds[name] = tuple(column.dtype.categories) if column.dtype.ordered else "text"
    return kinds


def read_new_columns(
    table: pd.DataFrame, kinds: Mapping[str, Kind], skip: Container[Any]
) -> pd.DataFrame:
    """The table with every column as numbers, text or dates, as it was read in training."""
    table = table.copy(deep=False)
    for name in dict.fromkeys([*odd_columns(table), *(name for name in kinds if name in table)]):
        kind, column = kinds.get(name), table[name]
        if kind is None and name not in skip:
            table[name] = columns.as_numbers(column)
        elif kind not in (None, "date"):
            table[name] = columns.as_levels(column, text=kind == "text").cat.as_unordered()
    return table


def with_orders(table: pd.DataFrame, kinds: Mapping[str, Kind]) -> pd.DataFrame:
    """Complete rows, with the training order of each ordered factor."""
    for name, kind in kinds.items():
        if isinstance(kind, tuple) and name in table:
            table = table.copy(deep=False)
            codes = columns.level_codes(table[name], kind, f"column {name!r}")
            table[name] = pd.Categorical.from_codes(codes, pd.Index(kind, object), ordered=True)
    return table


def refuse_many_levels(name: str, levels: int, rows: int, swept: bool) -> None:
    """Refuse a factor past the limit, or one from `.` with hardly more rows than levels."""
    if swept and (levels > max(rows / 2, 12) or levels == rows > 4):
        raise swept_in(name, f"looks like an ID: it has {levels:,} labels in {rows:,} rows")
    within_limit("levels of a factor", levels, name, "Is it an ID?")


def refuse_swept_numbering(table: pd.DataFrame, swept: Container[Any]) -> None:
    """Refuse whole numbers that `.` brought in if they have the name of an ID and never repeat."""
    names = [name for name in table.columns.tolist() if "d" in name or "D" in name or "am" in name]
    for name in filter(_ID_NAME.fullmatch, names):
        if name in swept and len(table) > 4 and columns.is_numeric(table[name].dtype):
            numbers = columns.as_numbers(table[name])
            if (numbers == np.round(numbers)).all() and table[name].is_unique:
                raise swept_in(name, "looks like an ID: every row has its own number")


def swept_in(name: str, reason: str) -> InputError:
    return InputError(
        f"the `.` in the formula takes in column {name!r}, which {reason}. "
        f"Leave it out with `. - {quoted(name)}`, or name it in the formula if it is meant."
    )
