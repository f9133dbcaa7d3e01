"""The rows below a CSV file's header. Arrow parses the numbers that leave no doubt."""

import re
from collections import Counter
from itertools import zip_longest
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayesreg.errors import InputError
from bayesreg.tables.cells import ALWAYS_MISSING, MISSING_AMONG_NUMBERS, Source
from bayesreg.tables.numbers import settles
from bayesreg.tables.options import Options

LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")

_TOKENS = {"", *ALWAYS_MISSING, *MISSING_AMONG_NUMBERS}
_PLAIN = re.compile(r"-?\d+([.,]\d+)?([eE][-+]?\d+)?")
_DECIMAL = re.compile(r"-?(?![1-9]\d{0,2}[.,]\d{3}$)\d+([.,])")  # the mark cannot group thousands


def read_body(
    raw: bytes,
    start: int,
    sep: str,
    names: list[str],
    sample: list[list[str]],
    quoted_names: bool,
    options: Options,
) -> tuple[dict[str, pa.ChunkedArray], Source]:
    """The columns of UTF-8 text from byte `start`: numbers where that is safe, and else text."""
    top = dict(zip(names, zip_longest(*sample, fillvalue=""), strict=False))
    plain = [n for n in top if all(cell in _TOKENS or _PLAIN.fullmatch(cell) for cell in top[n])]
    marks = {n: next((m[1] for m in map(_DECIMAL.match, top[n]) if m), "") for n in plain}
    mark = options.decimal or ("," if "," in marks.values() and sep != "," else ".")
    tokens = Counter(cell for name in plain for cell in top[name] if cell in _TOKENS)
    # R quotes all text, so there a bare NA is no label.
    from_r = quoted_names and options.missing is None
    common = tokens.most_common(1)[0][0] if tokens and options.missing is None else ""
    source = Source(sep, "NA" if from_r else common, mark)

    def parse(text_columns: list[str], only: list[str]) -> dict[str, pa.ChunkedArray]:
        conversion = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(text_columns, pa.string()),
            include_columns=only,
            null_values=[source.null],
            strings_can_be_null=from_r,
            quoted_strings_can_be_null=False,
            decimal_point=mark,
        )
        table = _split(raw, start, sep, names, conversion)
        return dict(zip(table.column_names, table.columns, strict=True))

    cells = parse([name for name in names if name not in marks], [])
    seen = set(marks.values()) - {""}
    settled = options.decimal is not None or settles(seen, sep)
    again = [name for name in plain if not _trusted(cells[name], settled or marks[name] == mark)]
    return cells | (parse(again, again) if again else {}), source


def _trusted(column: pa.ChunkedArray, mark_is_sure: bool) -> bool:
    if pa.types.is_floating(column.type):
        return mark_is_sure and not pc.any(pc.is_nan(column)).as_py()
    return column.type in (pa.int64(), pa.string())


def _split(raw: bytes, start: int, sep: str, names: list[str], conversion: Any) -> pa.Table:
    ragged = []

    def on_ragged(row: Any) -> str:
        if not row.text.replace(sep, "").strip(' \t"\0\x1a'):
            return "skip"
        ragged.append(row)
        return "error"

    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(raw)[start:] if start < len(raw) else b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, block_size=max(2**21, 4096 * len(names))),
            pyarrow.csv.ParseOptions(
                delimiter=sep,
                newlines_in_values=b'"' in raw,
                ignore_empty_lines=len(names) > 1,
                invalid_row_handler=on_ragged,
            ),
            conversion,
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError("a quote never closes, or a cell holds megabytes of text.") from error
    line, row = min(((_line_number(raw, row.text), row) for row in ragged), key=lambda two: two[0])
    raise InputError(
        f"line {line} has {row.actual_columns} cells where the header has {len(names)}: "
        f"{row.text[:60]!r}. Mend or delete that line, or pass sep= or header= if {sep!r} is not "
        f"the separator or {names[0][:30]!r} not the first column."
    )


def _line_number(raw: bytes, row: str) -> int:
    """Arrow's threads do not know where their rows stand in the file."""
    whole_line = (
        rb"(?<=[\r\n])" + re.escape(row.encode()[:1000]) + rb"(?![^\r\n])" * (len(row) < 250)
    )
    found = re.search(whole_line, raw)
    return len(raw[: found.start() if found else 0].splitlines()) + 1
