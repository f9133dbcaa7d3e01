"""Excel and OpenDocument workbooks."""

from contextlib import closing, suppress
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any
from warnings import catch_warnings

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from bayesreg.errors import InputError, listing, unknown
from bayesreg.io.tables.cells import MISSING_AMONG_NUMBERS, table_of
from bayesreg.io.tables.layout import Grid
from bayesreg.io.tables.options import Findings, Options


def read_workbook(path: Path, options: Options, findings: Findings) -> pd.DataFrame:
    merges = path.suffix.lower() != ".ods"
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheet = _sheet(book, options.sheet, merges, findings)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise InputError(f"it is damaged, too large or no workbook ({error}).") from error
    # A merged cell holds for each of its rows. Across columns it is a title, and stays one cell.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    margin = sheet.start[1] if rows else 0
    columns = list(zip(*rows, strict=True))[margin:] or [()]
    percent = _percent_cells(path, sheet.name)

    def typed(position: int, name: str, numbers: Any) -> pa.Array:
        cells = [columns[position][at - 1] for at in numbers.tolist()]
        if percent is None or any((at, margin + position + 1) in percent for at in numbers[:100]):
            findings.describe(name, unit="unknown" if percent is None else "fraction")
        return pa.array(map(_text, cells), pa.string()) if name in options.text else _column(cells)

    grid = Grid([pa.array(map(_text, column), pa.string()) for column in columns])
    return table_of(grid, options, findings, typed)


def _sheet(book: Any, name: str | None, merges: bool, findings: Findings) -> Any:
    load = partial(book.get_sheet_by_name, load_merged_cells=merges)
    if name is not None:
        if name not in book.sheet_names:
            raise unknown("sheet", name, book.sheet_names)
        return load(name)
    shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    # A cover sheet has a single row or column, so it serves only if no other sheet will.
    sheet = next((each for each in map(load, shown) if min(each.height, each.width) > 1), None)
    sheet = sheet or next((each for each in map(load, shown) if each.height), None)
    if sheet is None:
        raise InputError("it is empty.")
    if len(shown) > 1:
        findings.note("", f"Read the sheet {sheet.name!r}; sheet= picks from {listing(shown)}.")
    return sheet


def _percent_cells(path: Path, sheet: str) -> set[tuple[int, int]] | None:
    """The (row, column) of the top cells that show 0.12 as 12%, or None if formats are unknown."""
    from openpyxl import load_workbook

    quiet = catch_warnings(action="ignore")  # it reads fewer files than calamine, and complains
    with suppress(Exception), quiet, closing(load_workbook(path, read_only=True)) as book:
        cells = (cell for row in book[sheet].iter_rows(max_row=200) for cell in row if cell.value)
        return {(c.row, c.column) for c in cells if c.number_format.split(";")[0].endswith("%")}
    return None


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(getattr(cell, "value", cell)).strip()  # an error cell has a value, such as #DIV/0!


def _column(cells: list[Any]) -> pa.Array:
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        values = pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.int64())
        return values
    given = [None if cell in ("", *MISSING_AMONG_NUMBERS) else cell for cell in cells]
    for kind, dtype in ((date, "M8[us]"), (timedelta, "m8[us]")):
        if any(given) and all(cell is None or isinstance(cell, kind) for cell in given):
            return pa.array(pd.Series(given, dtype=dtype))
    return pa.array(map(_unambiguous, cells), pa.string())


def _unambiguous(cell: Any) -> str:
    """A true number among text is written without a mark, so that it is never in doubt."""
    if not isinstance(cell, float) or cell.is_integer():
        return _text(cell)
    sign, digits, exponent = Decimal(repr(cell)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
