"""CSV and its relatives. Libraries decode the bytes, find the separator and split the rows."""

import re
from codecs import BOM_UTF8
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from bayesreg.errors import InputError
from bayesreg.io.tables.cells import table_of
from bayesreg.io.tables.layout import MAX_COLUMNS, Grid
from bayesreg.io.tables.options import Findings, Options
from bayesreg.machine import require_memory

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
SEPARATORS = [",", ";", "\t", "|"]
MOST_RAGGED = 1000  # rows of titles and footnotes


def read_delimited(path: Path, options: Options, findings: Findings) -> pd.DataFrame:
    require_memory(6 * path.stat().st_size, "it", "Save it as Parquet, for Dask.")
    grid = _grid(_as_utf8(path.read_bytes(), options.encoding), options)
    return table_of(grid, options, findings)


def _as_utf8(raw: bytes, stated: str | None) -> bytes:
    # Only what lies beyond ASCII tells encodings apart, so the sample starts at such a line.
    start = 0 if (plain := raw.isascii()) else int((np.frombuffer(raw, np.int8) < 0).argmax())
    sample = raw[raw.rfind(b"\n", 0, start) + 1 : start + 20_000]
    if not (encoding := stated or chardet.detect(sample, include_encodings=ENCODINGS)["encoding"]):
        raise InputError("it is not plain text. Unpack it, mend its extension, or pass encoding=.")
    if plain and not stated:
        return raw
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = len((raw[: error.start].decode(encoding, "replace") + ".").splitlines())
        raise InputError(
            f"line {line} is not {encoding} text. Mend that line, or pass the right encoding=."
        ) from None
    return (raw if encoding == "utf-8" else text.encode()).removeprefix(BOM_UTF8)


def _grid(raw: bytes, options: Options) -> Grid:
    head = raw[: max(line.end() for line in islice(re.finditer(rb"\r\n?|\n|\Z", raw), 150))]
    sep = options.sep or _separator(head)
    single, ragged = _split(head, sep, 1)
    widths = [row.actual_columns for row in ragged]
    # A file of one column may have a stray separator, and any file more titles than rows.
    width = mode(widths) if 4 * len(widths) > len(single) - single[0].null_count else 1
    if width > MAX_COLUMNS:
        raise InputError(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    # R quotes all text, so there a bare NA is no label.
    from_r = re.match(rb'("[^"]*".)*"[^"]*"[\r\n]', head) is not None
    null = "NA" if options.missing is None and (from_r or b"NA" in head) else ""
    table, ragged = _split(raw, sep, width, null, threads=not _split(head, sep, width)[1])
    if ragged and ragged[0].number is None:  # threads do not know where their rows stand
        table, ragged = _split(raw, sep, width, null)
    pieces, counts, done = [], {}, 0
    for before, row in enumerate(ragged):
        parts = _split(row.text.encode(), sep, row.actual_columns)[0].columns
        cells = [part[0].as_py() or "" for part in parts]
        if len(cells) < width or any(map(str.strip, cells[width:])):
            counts[row.number] = len(cells)
        padded = pa.table([[cell] for cell in (cells + [""] * width)[:width]], table.schema)
        pieces += [table[done : (done := row.number - 1 - before)], padded]
    table = pa.concat_tables([*pieces, table[done:]])
    # With two columns, any second line of a comment could pass for a row.
    if b'"' in raw and (width > 2 or raw.count(b'"') % 2):
        _refuse_swallowed_rows(table, sep)
    return Grid(table.columns, counts, sep, null, from_r)


def _separator(head: bytes) -> str:
    lines = head[:4000].decode(errors="ignore").replace("\0", "").splitlines()
    lines = lines[: max(len(lines) - 1, 2)]
    found = [sep for sep in SEPARATORS if any(sep in line for line in lines)]
    if len(found) == 1 and len({line.count(found[0]) for line in lines}) == 1:
        bare = re.sub('"[^"]*"', "", lines[0])
        if found[0] in bare and len(lines) > 1:
            return found[0]
    from clevercsv import Detector  # slow to import

    dialect = Detector().detect("\n".join(lines), delimiters=SEPARATORS)
    if dialect is None:
        raise InputError("its separator is unclear. Pass sep=, as in sep=';'.")
    return dialect.delimiter or ","


def _split(raw: bytes, sep: str, width: int, null: str = "", threads: bool = False) -> Any:
    """The rows of this width as a table of text, and the other rows."""
    names, ragged = list(map(str, range(width))), list[Any]()

    def set_aside(row: Any) -> str:
        ragged.append(row)
        return "skip" if len(ragged) <= MOST_RAGGED else "error"

    size = max(2**21, 4096 * width)
    reading = csv.ReadOptions(column_names=names, block_size=size, use_threads=threads)
    parsing = csv.ParseOptions(delimiter=sep, invalid_row_handler=set_aside)
    parsing.newlines_in_values, parsing.ignore_empty_lines = b'"' in raw, False
    types = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), null_values=[null])
    types.strings_can_be_null, types.quoted_strings_can_be_null = True, False
    types.check_utf8 = False
    try:
        return csv.read_csv(pa.BufferReader(raw or b"\n"), reading, parsing, types), ragged
    except pa.ArrowInvalid as error:
        if len(ragged) <= MOST_RAGGED:
            raise InputError("a quote never closes, or a cell holds megabytes of text.") from error
        raise InputError(f"many rows lack {width} cells, as {ragged[-1].text[:60]!r}.") from None


def _refuse_swallowed_rows(table: pa.Table, sep: str) -> None:
    """A stray quote makes one cell of all the rows up to the next quote."""
    for column in table.columns:
        text = b"".join(chunk.buffers()[2] for chunk in column.chunks)
        if b"\n" not in text and b"\r" not in text:
            continue
        for label in column.filter(pc.match_substring_regex(column, r"[\r\n]")).to_pylist():
            first, second, *_ = (label + "\n\n").splitlines()
            if second and second.count(sep) == table.num_columns - 1:
                raise InputError(
                    f"a quote before {first.strip()[:30]!r} is not closed in its row, so it "
                    "swallows the rows below. Close or delete it."
                )
