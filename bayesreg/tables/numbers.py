"""Numbers as people write them: either decimal mark, groups of thousands, and units."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from bayesreg.errors import InputError

OTHER = {".": ",", ",": "."}
UNITS = "%$€£¥"
_SPACES = " '’\u00a0\u202f\u2009"  # noqa: RUF001
_MINUS = "\u2212"
_WHOLE = r"^-?\d{1,18}$"


def _pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{OTHER[mark]}{_SPACES}]\d{{3}})+"
    digits = rf"((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    return rf"^[-+{_MINUS}]?({digits}|(?i:inf|infinity))$"


def _all_match(cells: pa.Array, pattern: str) -> bool:
    """The first cells are tried first, because they rule out most columns."""
    return all(
        pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py()
        for part in (cells[:50], cells[50:])
    )


@dataclass(frozen=True)
class Numerals:
    """Text cells that all spell numbers.

    Attributes
    ----------
    marks
        The decimal marks under which they do.
    example
        A cell with a point or a comma in it, if there is one.
    """

    cells: pa.Array
    marks: str
    example: str | None
    unit: str

    @classmethod
    def of(cls, cells: pa.Array) -> "Numerals | None":
        start = "".join(cells.drop_null()[:1].to_pylist())
        unit = next((symbol for symbol in UNITS if symbol in start), "")
        if unit:
            if not _all_match(cells, f"[{unit}]"):
                return None
            cells = pc.utf8_trim_whitespace(
                pc.replace_substring(cells, unit, "", max_replacements=1)
            )
        marks = "".join(mark for mark in OTHER if _all_match(cells, _pattern(mark)))
        if not marks:
            return None
        at = pc.index(pc.match_substring_regex(cells, "[.,]"), True).as_py()
        return cls(cells, marks, None if at < 0 else cells[at].as_py(), unit)

    def read(self, mark: str) -> pa.Array:
        return _read(self.cells, mark)


def _read(cells: pa.Array, mark: str) -> pa.Array:
    # Looking through the raw bytes is many times quicker than replacing in each cell.
    present = cells.buffers()[2].to_pybytes()
    for old, new in {**dict.fromkeys(OTHER[mark] + _SPACES, ""), mark: ".", _MINUS: "-"}.items():
        if old != new and old.encode() in present:
            cells = pc.replace_substring(cells, old, new)
    return cells.cast(pa.int64() if _all_match(cells, _WHOLE) else pa.float64())


def plain_numbers(cells: pa.Array) -> pa.Array | None:
    """The cells as floats, if a program could have written them and a point is surely decimal."""
    try:
        cells[:50].cast(pa.float64())  # failing is slow, so fail on a few cells
        values = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return None if pc.any(pc.is_nan(values)).as_py() or _all_match(cells, _pattern(",")) else values


def settles(seen: set[str], sep: str) -> bool:
    """Whether the marks of the other columns can be trusted to decide what 1,234 means.

    Between semicolons 1.2 may be a date or a code, and between commas "1,2" may be a list.
    """
    return len(seen) == 1 and min(seen) != {";": ".", ",": ","}.get(sep)


def decimal_marks(
    columns: Mapping[str, Numerals], seen: set[str], sep: str, decimal: str | None
) -> dict[str, str]:
    """Each column's decimal mark. A column that goes against the file's mark gets none.

    1,234 fits both marks. It is settled by the user, or by all the columns that fit only one:
    among these, or those whose marks were `seen` before.
    """
    seen = seen | {column.marks for column in columns.values() if len(column.marks) == 1}
    if decimal is not None or (sep == "," and "." in seen):
        seen = {decimal or "."}
    marks = {}
    for name, column in columns.items():
        if column.example is None:
            marks[name] = "."
        elif len(column.marks) == 1:
            if len(seen) > 1 or column.marks in seen:
                marks[name] = column.marks
        elif decimal is not None or settles(seen, sep):
            marks[name] = min(seen)
        elif sep == "," and "." in column.example and not seen:
            marks[name] = "."
        else:
            point, comma = (_read(pa.array([column.example]), mark)[0].as_py() for mark in OTHER)
            raise InputError(
                f"column {name!r} holds {column.example}, which may mean {point:g} or {comma:g}. "
                "Pass decimal='.' for the first, or decimal=',' for the second."
            )
    return marks
