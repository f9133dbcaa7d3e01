"""From a grid of text to typed columns, minding codes and what stands for "missing"."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesreg.arrays import Array
from bayesreg.data.reading import without_missing
from bayesreg.errors import InputError, listing
from bayesreg.io.tables import numbers
from bayesreg.io.tables.layout import SUMMARY, Grid, locate, tidy
from bayesreg.io.tables.options import Findings, Options
from bayesreg.machine import in_threads

# These are never labels. The others are missing only among numbers: NA is also a region.
ALWAYS_MISSING = ["NaN", "nan", "<NA>", "#N/A", "#NV", "#NULL!", "\\N"]
MISSING_AMONG_NUMBERS = [
    *("NA", "na", "N/A", "n/a", "N/a", "n.a.", "k.A.", "NAN", "NULL", "null", "None", "none"),
    *(".", "..", "-", "--", "\u2013", "\u2014", "?"),
]
GLANCE = 1000  # cells, which show whether the values of a column repeat
_CODE = re.compile(r"(?m)^(0\d+|\d{16,}|\d+E\d+)$")
_PADDED = re.compile(r"(?m)^\d+\.\d*[1-9]0+$")


def table_of(
    grid: Grid, options: Options, findings: Findings, own: Callable[..., Any] | None = None
) -> pd.DataFrame:
    """The table in a grid. `own(position, name, rows)` gives a sheet's typed cells."""
    names, rows = locate(grid, options, findings)

    def read(rows: Array, findings: Findings) -> pd.DataFrame:
        if own is not None:
            cells = [own(j, name, rows) for j, name in enumerate(names)]
        elif rows.size and rows[-1] - rows[0] < rows.size:
            cells = [column[rows[0] - 1 : rows[-1]] for column in grid.columns]
        else:
            cells = [column.take(rows - 1) for column in grid.columns]
        return _typed(dict(zip(names, cells, strict=True)), grid, options, findings)

    table = read(rows, found := Findings())
    present = table.notna().to_numpy(bool)
    filled = present.any(axis=1)
    last = len(rows) - 1 - int(filled[::-1].argmax()) if filled.any() else 0
    if last >= 2 and _ends_in_totals(table[: last + 1], rows[last]):
        findings.note("", f"Row {rows[last]} holds totals, and is left out.")
        table, filled = read(rows[:last], found := Findings()), filled[:last]
    findings.missing.update(found.missing)
    findings.notes.update(found.notes)
    for name, facts in found.reading.items():
        findings.describe(name, **facts)
    used = present.any(axis=0) | [name != f"unnamed_{j}" for j, name in enumerate(names, 1)]
    if not ((kept := filled | options.keep_empty_rows).all() and used.all()):
        table = table.loc[kept, used].reset_index(drop=True)
    if "unnamed_1" in table and table.shape[1] > 1 and table["unnamed_1"].is_unique:
        return table.set_index("unnamed_1").rename_axis(None)
    return table


def _ends_in_totals(table: pd.DataFrame, row: int) -> bool:
    """Whether the last row sums the others. A summary row that does not add up is refused."""
    last = table.iloc[-1].dropna()[:50]
    columns = [table[name] for name in last.index if table[name].dtype.kind in "if"]
    with np.errstate(all="ignore"):
        sums = (np.isclose(c.iloc[:-1].sum(), c.iloc[-1], rtol=1e-4, atol=0) for c in columns)
        label = str(last.iloc[0])
        if not SUMMARY.fullmatch(label) or (table[last.index[0]] == label).sum() > 1:
            # Few numbers, or numbers of both signs, may add up by chance.
            return all(sums) and sum(c.min() >= 0 and (c > 0).sum() > 5 for c in columns) >= 2
        if any(sums):
            return True
    raise InputError(
        f"row {row} is labelled {label!r}, so it seems to sum up the others. Leave it out with "
        f"skip_rows={row}, or move it up if it is data."
    )


def _typed(columns: dict[str, Any], grid: Grid, options: Options, findings: Findings) -> Any:
    """Make each column of text numbers, booleans or labels. Other columns pass through."""
    counts = {name: Counter({grid.null: column.null_count}) for name, column in columns.items()}
    spellings: dict[str, list[str]] = {}

    def read(name: str) -> numbers.Numerals | None:
        cells, tokens = columns[name], options.tokens(name)
        clean = partial(_cleaned, tokens=tokens, as_text=name in options.text)
        found = None if name in options.text else numbers.plain_numerals(cells)
        if found is None and grid.null and not grid.surely_missing:
            cells, counts[name] = cells.fill_null(grid.null), Counter()
        repeats = 2 * len(distinct := cells[:GLANCE].unique()) < GLANCE
        distinct = cells.unique() if repeats and len(cells) > GLANCE else distinct
        tidied, numeric = (distinct, found) if found else clean(distinct, Counter())
        if found is None and (numeric or not (repeats and tidied.equals(distinct))):
            cells, found = clean(numbers.whole(cells), counts[name])
        columns[name], spellings[name] = cells, list(filter(None, tidied[:10_000].tolist()))
        return found

    text = [name for name in columns if pa.types.is_string(columns[name].type)]
    numerals = {k: found for k, found in zip(text, in_threads(read, text), strict=True) if found}
    marks = numbers.decimal_marks(numerals, spellings, grid.sep, options.decimal)
    for name, found in numerals.items():
        padded = _PADDED.findall(lines := "\n".join(spellings[name]))
        if _CODE.search(lines) or {cell.rstrip("0") for cell in padded} & set(spellings[name]):
            findings.describe(name, codes=True)
        elif name not in marks:
            findings.note(name, f"{found.example} is text. If it is a number, set decimal=.")
        else:
            columns[name] = numbers.read_numbers(found.cells, marks[name])
            findings.describe(name, unit=found.unit == "%" and "%", padded=padded[:100])
            if found.unit:
                findings.note(name, f"the numbers are in units of {found.unit}.")
    for name, column in columns.items():
        if pa.types.is_string(column.type):
            note_kept_labels(name, column, options, findings)
        if (tokens := options.tokens(name)) and (name in numerals or name not in text):
            series, coded = without_missing(column.to_pandas(), tokens)
            columns[name], counts[name] = pa.array(series), counts[name] + Counter(coded)
        findings.took_as_missing(name, +counts[name])
    return pa.table(columns).to_pandas()


def _cleaned(cells: pa.Array, counts: Counter[str], tokens: Any, as_text: bool) -> tuple[Any, Any]:
    """The cells without padding and missing tokens, which are counted, and their numerals."""
    if pc.any(pc.starts_with(cells, ' "')).as_py():  # a space hides the quote from the parser
        cells = pc.replace_substring_regex(cells, r'^ "(.*)" *$', r"\1")
    sure = ["", *(ALWAYS_MISSING if tokens is None else tokens)]
    cells = _blanked(pc.utf8_trim_whitespace(cells), sure, counts)
    rest = _blanked(cells, MISSING_AMONG_NUMBERS if tokens is None else [], more := Counter[str]())
    if not as_text and (rest.null_count < len(rest) or not more):
        if found := numbers.plain_numerals(rest) or numbers.numerals_in(rest):
            counts.update(more)
            return rest, found
        if all(
            cell.lower() in ("true", "false") for cell in rest.unique().drop_null()[:7].tolist()
        ):
            counts.update(more)
            return pc.equal(pc.utf8_lower(rest), "true"), None
    coded = cells.dictionary_encode()
    if pc.any(pc.match_substring_regex(coded.dictionary, "[^ -~]")).as_py():
        cells = pa.array(map(tidy, coded.dictionary.to_pylist()), cells.type).take(coded.indices)
    return cells, None


def _blanked(cells: pa.Array, tokens: list[str], counts: Counter[str]) -> pa.Array:
    found = pc.is_in(cells, pa.array(tokens, cells.type))
    if not pc.any(found).as_py():
        return cells
    counts.update(
        {row["values"]: row["counts"] for row in cells.filter(found).value_counts().tolist()}
    )
    return pc.if_else(found, pa.scalar(None, cells.type), cells)


def note_kept_labels(name: str, cells: pa.Array, options: Options, findings: Findings) -> None:
    _blanked(cells, MISSING_AMONG_NUMBERS, kept := Counter[str]())
    if kept and options.tokens(name) is None:
        remedy = "If that means missing, say so with missing="
        findings.note(name, f"kept as a label: {listing(map(repr, kept))}. {remedy}.")
