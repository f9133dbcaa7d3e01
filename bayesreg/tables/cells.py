"""From columns of cells to typed columns, minding what stands for "missing"."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesreg.errors import listing
from bayesreg.machine import in_threads
from bayesreg.tables.layout import ends_in_totals, tidy, trimmed
from bayesreg.tables.numbers import Numerals, decimal_marks, plain_numbers
from bayesreg.tables.options import Findings, Options

# These are never labels. The others are missing only among numbers: NA is also a region.
ALWAYS_MISSING = ["NaN", "nan", "<NA>", "#N/A", "#NV", "#NULL!", "\\N"]
MISSING_AMONG_NUMBERS = [
    *("NA", "na", "N/A", "n/a", "N/a", "n.a.", "k.A.", "NAN", "NULL", "null", "None", "none"),
    *(".", "..", "-", "--", "\u2013", "\u2014", "?"),
]
_NOT_PLAIN = r"[^ -~]"


class Source(NamedTuple):
    """How a parser made the cells: its separator, the token it blanked, and its decimal mark."""

    sep: str = ""
    null: str = ""
    mark: str = ""


class Column(NamedTuple):
    """A column on its way. `numerals` is set while the decimal mark is open."""

    values: pa.Array
    missing: dict[str, int]
    numerals: Numerals | None = None


def table_of(
    cells: Mapping[str, pa.Array], source: Source, options: Options, findings: Findings
) -> pd.DataFrame:
    """The table in a file's or sheet's cells, without empty rows and a last row of totals."""
    columns = _typed(cells, source, options)
    table, rows = trimmed(_frame(columns))
    if ends_in_totals(table):
        findings.note("", "The last row holds totals, and is left out.")
        above = {name: column[: rows[-1]] for name, column in cells.items()}
        columns = _typed(above, source, options)
        table, _ = trimmed(_frame(columns))
    if options.keep_empty_rows:
        table, _ = trimmed(_frame(columns), keep_rows=True)
    for name in table:
        _report(name, columns[name], options, findings)
    return table


def _frame(columns: Mapping[str, Column]) -> pd.DataFrame:
    return pa.table({name: column.values for name, column in columns.items()}).to_pandas()


def _report(name: str, column: Column, options: Options, findings: Findings) -> None:
    findings.took_as_missing(name, column.missing)
    if not _is_text(column.values):
        if column.numerals and column.numerals.unit:
            findings.note(name, f"the numbers are in units of {column.numerals.unit}.")
    elif options.tokens(name) is None and (
        kept := _blanked(column.values, MISSING_AMONG_NUMBERS)[1]
    ):
        remedy = "If that means missing, say so with missing="
        findings.note(name, f"kept as a label: {listing(map(repr, kept))}. {remedy}.")


def _typed(cells: Mapping[str, pa.Array], source: Source, options: Options) -> dict[str, Column]:
    """Make each column of text numbers, booleans or labels. Other columns pass through."""
    columns = {
        name: Column(column, {source.null: column.null_count} if column.null_count else {})
        for name, column in cells.items()
    }
    text = [name for name in cells if _is_text(cells[name])]
    read = in_threads(lambda name: _column(columns[name], options.tokens(name)), text)
    columns |= dict(zip(text, read, strict=True))
    seen = {
        "." if _is_text(cells[name]) else source.mark
        for name, (values, _, _) in columns.items()
        if pa.types.is_floating(values.type) and values.null_count < len(values)
    }
    numerals = {name: column.numerals for name, column in columns.items() if column.numerals}
    for name, mark in decimal_marks(numerals, seen - {""}, source.sep, options.decimal).items():
        columns[name] = columns[name]._replace(values=numerals[name].read(mark))
    for name, (values, counts, spelt) in columns.items():
        if (tokens := options.tokens(name)) and not _is_text(values):
            series, coded = without_tokens(values.to_pandas(), tokens)
            columns[name] = Column(pa.array(series), counts | coded, spelt)
    return columns


def _is_text(cells: pa.Array) -> bool:
    return pa.types.is_string(cells.type)


def _column(column: Column, tokens: list[str] | None) -> Column:
    cells, nulls, _ = column
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pc.any(pc.starts_with(cells, ' "')).as_py():  # a space hides the quote from the parser
        cells = pc.replace_substring_regex(cells, r'^ "(.*)" *$', r"\1")
    cells = pc.utf8_trim_whitespace(cells)
    cells, counts = _blanked(cells, ["", *(ALWAYS_MISSING if tokens is None else tokens)])
    counts = dict(Counter(nulls) + Counter(counts))
    rest, more = _blanked(cells, MISSING_AMONG_NUMBERS if tokens is None else [])
    if rest.null_count == len(rest):
        return Column(_labels(cells) if more else pa.nulls(len(cells), pa.float64()), counts)
    if (values := plain_numbers(rest)) is not None:
        return Column(values, counts | more)
    if numerals := Numerals.of(rest):
        return Column(rest, counts | more, numerals)
    if all(cell.lower() in ("true", "false") for cell in _distinct(rest, most=7)):
        return Column(pc.equal(pc.utf8_lower(rest), "true"), counts | more)
    return Column(_labels(cells), counts)


def _distinct(cells: pa.Array, most: int) -> list[str]:
    return cells.unique().drop_null()[:most].to_pylist()


def _blanked(cells: pa.Array, tokens: list[str]) -> tuple[pa.Array, dict[str, int]]:
    """The cells with these tokens made null, and how often each occurred."""
    found = pc.is_in(cells, pa.array(tokens, cells.type))
    if not pc.any(found).as_py():
        return cells, {}
    counts = {
        row["values"]: row["counts"] for row in cells.filter(found).value_counts().to_pylist()
    }
    return pc.if_else(found, pa.scalar(None, cells.type), cells), counts


def _labels(cells: pa.Array) -> pa.Array:
    coded = cells.dictionary_encode()
    if not pc.any(pc.match_substring_regex(coded.dictionary, _NOT_PLAIN)).as_py():
        return cells
    return pa.array(map(tidy, coded.dictionary.to_pylist()), cells.type).take(coded.indices)


def without_tokens(column: pd.Series, tokens: list[str] | None) -> tuple[Any, dict[str, int]]:
    """Blank the user's tokens in a typed column, where -99 also stands for -99.0."""
    counts = {}
    for token in tokens or ():
        spells_number = re.fullmatch(r"[-+]?\d+([.,]\d+)?", token)
        found = column.isin([token, float(token.replace(",", "."))] if spells_number else [token])
        if found.any():
            column, counts[token] = column.mask(found), int(found.sum())
    return column, counts
