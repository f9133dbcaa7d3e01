"""Excel and OpenDocument workbooks."""

from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from bayesreg.errors import InputError, listing, unknown
from bayesreg.tables.cells import Source, table_of
from bayesreg.tables.layout import TOP_ROWS, column_names, find_header
from bayesreg.tables.options import Findings, Options


def read_workbook(path: Path, options: Options, findings: Findings) -> pd.DataFrame:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheet = _sheet(book, options.sheet, findings)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise InputError(f"it is damaged, too large or no workbook ({error}).") from error
    start = options.header or 1
    texts = ((at, list(map(_text, row))) for at, row in enumerate(rows[start - 1 :], start))
    top = dict(islice(((at, cells) for at, cells in texts if any(cells)), TOP_ROWS))
    margin = sheet.start[1] if top else 0
    header = find_header({at: row[margin:] for at, row in top.items()}, options, findings)
    names = column_names(top[header][margin:], len(top[header]) - margin)
    cells = {
        name: _column([row[j] for row in rows[header:]]) for j, name in enumerate(names, margin)
    }
    return table_of(cells, Source(), options, findings)


def _sheet(book: Any, name: str | None, findings: Findings) -> Any:
    from python_calamine import SheetVisibleEnum

    load = partial(book.get_sheet_by_name, load_merged_cells=False)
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


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(getattr(cell, "value", cell)).strip()  # an error cell has a value, such as #DIV/0!


def _column(cells: list[Any]) -> pa.Array:
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        numbers = pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
        try:
            return numbers.cast(pa.int64())
        except pa.ArrowInvalid:
            return numbers
    return pa.array(map(_unambiguous, cells), pa.string())


def _unambiguous(cell: Any) -> str:
    """A true number among text is written without a mark, so that it is never in doubt."""
    if not isinstance(cell, float) or cell.is_integer():
        return _text(cell)
    sign, digits, exponent = Decimal(repr(cell)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
