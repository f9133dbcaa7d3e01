"""Where the table lies in a file or sheet: its header, its columns and its rows of data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice, takewhile
from statistics import median_high
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bayesreg.arrays import Array
from bayesreg.errors import InputError, listing
from bayesreg.io.tables.options import Findings, Options

MAX_COLUMNS = 100_000
SUMMARY = re.compile(
    r"(?i)((grand )?totals?|totale|sum|summe|gesamt(summe|ergebnis)?|insgesamt|somme|suma"
    r"|mean|average|median|mittelwert|moyenne|std?\.? ?dev\.?)\s*(\(.*\))?:?"
)
_NUMBER = re.compile(r"[-+]?[\d.,]*\d[.,]?([eE][-+]?\d+)?")
_PROSE = re.compile(r"[*#].*|.*[^\W\d][ :].*", re.DOTALL)

Rows = dict[int, list[str]]


class Grid(NamedTuple):
    """All the cells of a file or sheet, as columns of text.

    `ragged` counts the cells of the rows that had another width. The parser has blanked the
    token `null`, which may be a label unless it is `surely_missing`.
    """

    columns: list[pa.ChunkedArray]
    ragged: Mapping[int, int] = {}
    sep: str = ""
    null: str = ""
    surely_missing: bool = False

    def rows(self, numbers: Iterable[int], most: int) -> Rows:
        """The first of these rows that are not empty, by their number from 1."""
        found, numbers = dict[int, list[str]](), iter(numbers)
        while len(found) < most and (batch := list(islice(numbers, most))):
            low, span = min(batch), max(batch) - min(batch) + 1
            block = [column.slice(low - 1, span).to_pylist() for column in self.columns]
            for at in batch:
                cells = (self.null if (c := part[at - low]) is None else c for part in block)
                if any(row := [cell.strip(' \t\xa0"\0\x1a') for cell in cells]):
                    found[at] = row
        return found


def tidy(text: str) -> str:
    """A name or label without padding, and with its accents in one form."""
    return unicodedata.normalize("NFC", text.replace("\0", "").strip())


def locate(grid: Grid, options: Options, findings: Findings) -> tuple[list[str], Array]:
    """The names of the columns, and the numbers of the rows of data."""
    height, width, skipped = len(grid.columns[0]), len(grid.columns), set(options.skip_rows)
    numbers = (at for at in range(options.header or 1, height + 1) if at not in skipped)
    top = grid.rows(numbers, most=max(10, min(100, 100_000 // width)))
    if options.header is not None and options.header not in top:
        raise InputError(f"header={options.header} points to an empty row. Rows count from 1.")
    header = options.header or _header(top, findings)
    given = (" ".join(tidy(cell).splitlines()) for cell in top[header])
    names = [name or f"unnamed_{j}" for j, name in enumerate(given, 1)]
    if repeated := [repr(name) for name, times in Counter(names).items() if times > 1]:
        raise InputError(
            f"several columns are called {listing(repeated)}. Give each its own name, "
            "or pass header= if the names are in another row."
        )
    below = {at: cells for at, cells in top.items() if at > header}
    if questions := _questions(below, options):
        findings.note("", f"Left out as descriptions of the columns: row {listing(questions)}.")
        for name, text in zip(names, below[questions[0]], strict=True):
            findings.describe(name, label=tidy(text))
    skipped.update(questions)
    tail = grid.rows((at for at in range(height, header, -1) if at not in skipped), most=10)
    if footer := _footer(tail, {at: below[at] for at in below if at not in skipped}, grid):
        findings.note("", f"Left out as notes below the table: row {listing(footer)}.")
    skipped.update(footer)
    for at in (k for k in grid.ragged if k >= header and k not in skipped and grid.rows([k], 1)):
        # The rows below the header may end in a spare separator.
        size = grid.ragged[at]
        if at > header or size > width or any(any(cells[size:]) for cells in below.values()):
            raise InputError(
                f"row {at} has {size} cells where others have {width}. Mend it, leave it out "
                f"with skip_rows={at}, or pass sep= if {grid.sep!r} is not the separator."
            )
    rows = np.arange(header + 1, min(footer, default=height + 1))
    return names, rows[~np.isin(rows, list(skipped))]


def _header(rows: Rows, findings: Findings) -> int:
    """Titles, export details and names of groups of columns fill fewer cells than later rows."""
    if not rows:
        raise InputError("it is empty.")
    # The first cell counts even if empty: that is how pandas and R head their row labels.
    filled = {at: 1 + sum(map(bool, cells[1:])) for at, cells in rows.items()}
    usual = median_high([n for n in list(filled.values())[len(rows) // 2 :] if n > 1] or [1])
    full = next(at for at in rows if filled[at] >= usual)
    wide = next(at for at in rows if filled[at] > usual / 2)
    header = wide if any(map(_NUMBER.fullmatch, rows[full])) else full
    if all(_NUMBER.fullmatch(cell) for cell in rows[header] if cell):
        raise InputError(
            f"row {header} holds numbers where the column names should be. Add a row of names, "
            f"or pass header={header} if these are the names, or sep= if it was split wrongly."
        )
    if header != min(rows):
        findings.note("", f"The column names are those of row {header}; rows above are left out.")
    return header


def _questions(below: Rows, options: Options) -> list[int]:
    """The rows that survey tools put under the names: question texts, and Qualtrics' own IDs."""
    for count, cells in enumerate(islice(below.values(), 2), 1):
        if any("ImportId" in cell and cell.startswith("{") for cell in cells):
            return list(below)[:count]
    columns = [[cell for cell in column if cell] for column in zip(*below.values(), strict=True)]
    heads = [c[0] for c in columns if len(c) > 1 and all(map(_NUMBER.fullmatch, c[1:]))]
    worded = all(re.match(r"(?!(?i:n\W?a|nan|null|none|inf)$)[^\W\d]{2}", head) for head in heads)
    if len(set(heads)) < 2 or not worded or not set(heads) <= set(first := below[min(below)]):
        return []
    return [] if any(map(_NUMBER.fullmatch, first)) else [min(below)]


def _footer(tail: Rows, top: Rows, grid: Grid) -> list[int]:
    """Footnotes, and all that follows a first row of totals or means, which is checked later."""
    first = {at: next(filter(None, cells)) for at, cells in (top | tail).items()}
    lone = {at for at, cells in tail.items() if 1 == sum(map(bool, cells)) < len(cells)}
    end = list(takewhile(lambda at: at in lone or SUMMARY.fullmatch(first[at]), tail))
    data = [first[at] for at in top if at not in end]
    sums = {first[at]: at for at in end if at not in lone}
    if 0 < len(sums) == len(set(end) - lone) and data and not any(map(SUMMARY.fullmatch, data)):
        return sorted(at for at in end if at > min(sums.values()))
    # Where the rows begin with names, a last name without values is a row.
    names = any(map(_PROSE.fullmatch, data))
    notes = {at for at in lone if _PROSE.fullmatch(first[at]) and (at in grid.ragged or not names)}
    return sorted(takewhile(notes.__contains__, tail)) if data else []
