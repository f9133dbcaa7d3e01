"""Numbers as people write them: either decimal mark, groups of thousands, and units."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from bayesreg.errors import InputError

OTHER = {".": ",", ",": "."}
UNITS = "%$€£¥"
_SPACES = " '’\u00a0\u202f\u2009"  # noqa: RUF001
_MINUS = "\u2212"
_WHOLE = r"^-?\d{1,18}$"
_DECIMAL = re.compile(r"(?m)^-?(?![1-9]\d{0,2}[.,]\d{3}$)\d+([.,])\d*$")  # no group of thousands


def _pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{OTHER[mark]}{_SPACES}]\d{{3}})+"
    digits = rf"((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    return rf"^[-+{_MINUS}]?({digits}|(?i:inf|infinity))$"


def _all_match(cells: pa.Array, pattern: str) -> bool:
    """The first cells are tried first, because they rule out most columns."""
    parts = filter(len, (cells[:50], cells[50:]))
    return all(pc.all(pc.match_substring_regex(p, pattern), min_count=0).as_py() for p in parts)


class Numerals(NamedTuple):
    """Cells that all spell numbers under these decimal `marks`. `example` holds a mark."""

    cells: pa.Array
    marks: str
    example: str | None
    unit: str = ""


def whole(cells: Any) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def numerals_in(cells: pa.Array) -> Numerals | None:
    start = "".join(cells.drop_null()[:1].to_pylist())
    if unit := next((symbol for symbol in UNITS if symbol in start), ""):
        if not _all_match(cells, f"[{unit}]"):
            return None
        cells = pc.utf8_trim_whitespace(pc.replace_substring(cells, unit, "", max_replacements=1))
    if not (marks := "".join(mark for mark in OTHER if _all_match(cells, _pattern(mark)))):
        return None
    at = pc.index(pc.match_substring_regex(cells, "[.,]"), True).as_py()
    return Numerals(cells, marks, None if at < 0 else cells[at].as_py(), unit)


def plain_numerals(cells: pa.Array) -> Numerals | None:
    """A quick way for numbers that a program wrote, if the first of them show the decimal mark."""
    top = "\n".join(filter(None, cells[:100].to_pylist()))
    shown = _DECIMAL.search(top)
    if not re.fullmatch(r"[-+\d\n.,eE]+" if shown else r"[-\d\n]+", top):
        return None
    if shown and shown[1] == ",":
        *rest, text = (cells := whole(cells)).buffers()
        swapped = pa.py_buffer(text.to_pybytes().translate(bytes.maketrans(b",.", b".,")))
        cells = pa.Array.from_buffers(cells.type, len(cells), [*rest, swapped], -1, cells.offset)
    with suppress(pa.ArrowInvalid):
        values = cells.cast(pa.float64() if shown else pa.int64())
        if not (shown and pc.any(pc.is_nan(values)).as_py()):
            return Numerals(values, shown[1], shown[0]) if shown else Numerals(values, ".,", None)
    return None


def read_numbers(cells: pa.Array, mark: str) -> pa.Array:
    if not pa.types.is_string(cells.type):
        return cells
    # Looking through the raw bytes is many times quicker than replacing in each cell.
    present = whole(cells).buffers()[2].to_pybytes()
    for old, new in {**dict.fromkeys(OTHER[mark] + _SPACES, ""), mark: ".", _MINUS: "-"}.items():
        if old != new and old.encode() in present:
            cells = pc.replace_substring(cells, old, new)
    return cells.cast(pa.int64() if _all_match(cells, _WHOLE) else pa.float64())


def _is_list(cell: str) -> bool:
    """Whether "1,3" could be the boxes that someone ticked."""
    if not re.fullmatch(r"[1-9]?\d(,[1-9]\d?)*", cell):
        return False
    boxes = list(map(int, cell.split(",")))
    return boxes == sorted(set(boxes)) or (len(set(boxes)) == len(boxes) and max(boxes) < 10)


def decimal_marks(
    columns: Mapping[str, Numerals], spellings: Mapping[str, list[str]], sep: str, decimal: Any
) -> dict[str, str]:
    """Each column's decimal mark. A column that goes against the file's mark gets none.

    1,234 fits both marks. It is settled by the user, or by all the columns that fit only one.
    """
    sure = {name: column.marks for name, column in columns.items() if len(column.marks) == 1}
    seen = set(sure.values())
    commas = (cell for name in sure if sure[name] == "," for cell in spellings[name])
    if decimal is not None or (sep == "," and "." in seen):
        seen = {decimal or "."}
    lists = not decimal and (sep == "," or "." in seen) and all(map(_is_list, commas))
    seen -= {","} if lists else set()
    # Between semicolons 1.2 may be a date or a code, and between commas "1,2" may be a list.
    settled = decimal or (len(seen) == 1 and min(seen) != {";": ".", ",": ","}.get(sep))
    marks = {name: mark for name, mark in sure.items() if mark in seen}
    for name, (_, fitting, example, _) in columns.items():
        if example is None or (sep == "," and fitting == ".," and "." in example and not seen):
            marks[name] = "."
        elif name not in sure and settled:
            marks[name] = min(seen)
        elif name not in sure:
            point, comma = (read_numbers(pa.array([example]), mark)[0].as_py() for mark in OTHER)
            raise InputError(
                f"column {name!r} holds {example}, which may mean {point:g} or {comma:g}. "
                "Pass decimal='.' for the first, or decimal=',' for the second."
            )
    return marks
