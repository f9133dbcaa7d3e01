"""CSV and its relatives. Libraries decode the bytes, find the separator and split the rows."""

import codecs
import csv
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import mode

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesreg.errors import InputError
from bayesreg.machine import require_memory
from bayesreg.tables.cells import table_of
from bayesreg.tables.csv_body import LINE, read_body
from bayesreg.tables.layout import TOP_ROWS, column_names, find_header
from bayesreg.tables.options import Findings, Options

ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # of files without a byte-order mark
SEPARATORS = [",", ";", "\t", "|"]
MEMORY_PER_BYTE = 6


def read_delimited(path: Path, options: Options, findings: Findings) -> pd.DataFrame:
    from bs4 import UnicodeDammit

    require_memory(MEMORY_PER_BYTE * path.stat().st_size, "it", "Save it as Parquet, for Dask.")
    raw, known = path.read_bytes(), [options.encoding] if options.encoding else []
    if raw in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE):  # the decoder would log a complaint
        raise InputError("it is empty.")
    text = UnicodeDammit(raw, known, user_encodings=ENCODINGS).unicode_markup or ""
    if re.search(r"[\0-\x08\x0e-\x1a]", text[:10]):
        raise InputError("it is not plain text. Unpack it, mend its extension, or pass encoding=.")
    sep = options.sep or _separator(text)
    rows, ends = _top_rows(text, sep, options.header or 0)
    header = find_header(rows, options, findings)
    below = [cells for number, cells in rows.items() if number > header]
    names = column_names(rows[header], _width(rows[header], below))
    quoted_names = text.count('"', ends[header - 1], ends[header]) >= 2 * len(names)
    # With two columns, any second line of a comment could pass for a row.
    suspect = '"' in text and (len(names) > 2 or text.count('"') % 2 == 1)
    start = len(text[: ends[header]].encode())
    raw = raw if text.isascii() and len(text) == len(raw) else text.encode()  # spares a copy
    del text
    cells, source = read_body(raw, start, sep, names, below, quoted_names, options)
    del raw
    if suspect:
        _refuse_swallowed_rows(cells, sep)
    return table_of(cells, source, options, findings)


def _separator(text: str) -> str:
    from clevercsv import Detector

    lines = LINE.findall(text[:4000].replace("\0", ""))
    sample = "\n".join(line.rstrip("\r\n") for line in lines[: max(len(lines) - 1, 2)])
    dialect = Detector().detect(sample, delimiters=SEPARATORS)
    if dialect is None:
        raise InputError("its separator is unclear. Pass sep=, as in sep=';'.")
    return dialect.delimiter or ","


def _top_rows(text: str, sep: str, start: int) -> tuple[dict[int, list[str]], list[int]]:
    """The first rows that are not empty, by their number from 1, and where each row ends."""
    position, ends, rows = 0, [0], {}

    def lines() -> Iterator[str]:
        nonlocal position
        for line in LINE.finditer(text):
            position = line.end()
            yield line.group()

    try:
        for number, row in enumerate(csv.reader(lines(), delimiter=sep, skipinitialspace=True), 1):
            ends.append(position)
            if number >= start and any(cells := [cell.strip() for cell in row]):
                rows[number] = cells
            if len(rows) == TOP_ROWS or (len(rows) >= 10 and position > 1e6):
                break
    except csv.Error as error:
        raise InputError(f"row {len(ends)} has a quote that never closes.") from error
    return rows, ends


def _width(header: list[str], below: list[list[str]]) -> int:
    """The cells in a row. The header alone, or all rows but it, may end in a spare separator."""
    usual = mode(map(len, below or [header]))
    spare = not any(header[usual:]) and not any(any(cells[len(header) :]) for cells in below)
    return usual if spare else len(header)


def _refuse_swallowed_rows(cells: dict[str, pa.ChunkedArray], sep: str) -> None:
    """A stray quote makes one cell of all the rows up to the next quote."""
    for name, column in cells.items():
        if not pa.types.is_string(column.type):
            continue
        labels = column.unique()
        for label in labels.filter(pc.match_substring_regex(labels, r"[\r\n]")).to_pylist():
            first, *others = LINE.findall(label)
            if others and others[0].count(sep) == len(cells) - 1:
                raise InputError(
                    f"a quote before {first.strip()[:30]!r} in column {name!r} is not closed in "
                    "its row, so it swallows the rows below. Close or delete it."
                )
