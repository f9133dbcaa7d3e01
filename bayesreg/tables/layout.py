"""Where the table lies in a file or sheet: its header, its columns and its last row of data."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from statistics import median_high

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.errors import InputError, listing
from bayesreg.tables.options import Findings, Options

MAX_COLUMNS = 100_000
TOP_ROWS = 100  # the header is looked for among so many rows that are not empty

_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_SUMMARY = re.compile(
    r"((grand )?totals?|totale|sum|summe|gesamt(summe|ergebnis)?|insgesamt|somme|suma"
    r"|mean|average|median|mittelwert|moyenne|std?\.? ?dev\.?)\s*:?",
    re.IGNORECASE,
)


def tidy(text: str) -> str:
    """A name or label without padding, and with its accents in one form."""
    return unicodedata.normalize("NFC", text.replace("\0", "").strip())


def find_header(rows: dict[int, list[str]], options: Options, findings: Findings) -> int:
    """The number of the row that names the columns, among the first rows that are not empty.

    Titles, export details and names of groups of columns fill fewer cells than the rows below.
    """
    if options.header is not None and options.header not in rows:
        raise InputError(f"header={options.header} points to an empty row. Rows count from 1.")
    if not rows:
        raise InputError("it is empty.")
    if (widest := max(map(len, rows.values()))) > MAX_COLUMNS:
        raise InputError(f"it has {widest:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if options.header is not None:
        return options.header
    # The first cell counts even if empty: that is how pandas and R head their row labels.
    filled = {at: 1 + sum(map(bool, cells[1:])) for at, cells in rows.items()}
    usual = median_high(list(filled.values())[len(rows) // 2 :])
    wide = [at for at in rows if filled[at] > usual / 2]
    full = next(at for at in rows if filled[at] >= usual)
    header = full if not any(map(_NUMBER.fullmatch, rows[full])) else wide[0]
    if all(_NUMBER.fullmatch(cell) for cell in rows[header] if cell):
        raise InputError(
            f"row {header} holds numbers where the column names should be. Add a row of names, "
            f"or pass header={header} if these are the names, or sep= if it was split wrongly."
        )
    if header != min(rows):
        findings.note("", f"The column names are those of row {header}; rows above are left out.")
    return header


def column_names(header: Sequence[str], width: int) -> list[str]:
    """One distinct name for each column. A column without one is named by its position."""
    given = [" ".join(tidy(cell).splitlines()) for cell in header] + [""] * width
    names = [name or unnamed(position) for position, name in enumerate(given[:width])]
    if repeated := [repr(name) for name, times in Counter(names).items() if times > 1]:
        raise InputError(
            f"several columns are called {listing(repeated)}. Give each its own name, "
            "or pass header= if the names are in another row."
        )
    return names


def unnamed(position: int) -> str:
    return f"unnamed_{position + 1}"


def trimmed(table: pd.DataFrame, keep_rows: bool = False) -> tuple[pd.DataFrame, Array]:
    """The table without empty rows and nameless empty columns, and the positions of its rows.

    Nameless row labels become the index.
    """
    present = table.notna().to_numpy(bool)
    nameless = np.array([name == unnamed(j) for j, name in enumerate(table.columns)])
    rows, columns = present.any(axis=1) | keep_rows, present.any(axis=0) | ~nameless
    if not (rows.all() and columns.all()):
        table = table.loc[rows, columns].reset_index(drop=True)
    if unnamed(0) in table and table.shape[1] > 1 and table[unnamed(0)].is_unique:
        table = table.set_index(unnamed(0)).rename_axis(None)
    return table, np.flatnonzero(rows)


def ends_in_totals(table: pd.DataFrame) -> bool:
    """Whether the last row sums the others. A summary row that does not add up is refused."""
    last = table.iloc[-1].dropna()[:50] if len(table) >= 3 else pd.Series()
    if last.empty:
        return False
    label = next((cell for cell in (table.index[-1], last.iloc[0]) if isinstance(cell, str)), "")
    numbers = [table[name] for name in last.index if table[name].dtype.kind in "if"]
    if not _SUMMARY.fullmatch(label) or table[last.index[0]].iloc[:-1].isin([label]).any():
        # Few numbers, or numbers of both signs, may add up by chance.
        telling = (column.min() >= 0 and (column > 0).sum() > 5 for column in numbers)
        return all(map(_adds_up, numbers)) and sum(telling) >= 2
    if not any(map(_adds_up, numbers)):
        raise InputError(
            f"its last row is labelled {label!r}, so it seems to sum up the others. "
            "Delete that row, or move it up if it is data."
        )
    return True


def _adds_up(column: pd.Series) -> bool:
    with np.errstate(all="ignore"):
        return math.isclose(column.iloc[:-1].sum(), column.iloc[-1], rel_tol=1e-4)
