"""What the user settles about a file, and what the reader tells in return."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from bayesreg.errors import InputError, count


@dataclass(frozen=True)
class Options:
    """The arguments of `read_table`, checked."""

    sep: str | None
    decimal: str | None
    encoding: str | None
    header: int | None
    missing: Any
    sheet: str | None
    labels: bool
    keep_empty_rows: bool
    skip_rows: list[int]
    text: list[str]

    def __post_init__(self) -> None:
        one_character = isinstance(self.sep, str) and len(self.sep) == 1 and self.sep.isascii()
        if self.sep is not None and (not one_character or self.sep in '"\r\n\0'):
            raise InputError(f"sep must be one character, such as ';', not {self.sep!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.header is not None:
            count("header", self.header)
        for number in self.skip_rows:
            count("skip_rows", number)
        if self.encoding is not None:
            try:
                "text".encode(self.encoding)
            except (LookupError, TypeError, ValueError):
                raise InputError(f"unknown encoding {self.encoding!r}. Try 'utf-8'.") from None

    def tokens(self, column: str) -> list[str] | None:
        """What the user calls missing in a column, or None to leave it to the defaults."""
        given = self.missing.get(column) if isinstance(self.missing, Mapping) else self.missing
        return None if given is None else [str(token).strip() for token in as_list(given)]


def as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


class ByColumn(dict[str, Any]):
    """A record for `DataFrame.attrs`, which pandas would otherwise copy at every column access."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self


@dataclass(frozen=True)
class Findings:
    """A table's `attrs`. The note under "" is on the whole table."""

    missing: ByColumn = field(default_factory=ByColumn)
    notes: ByColumn = field(default_factory=ByColumn)
    reading: ByColumn = field(default_factory=ByColumn)

    def describe(self, column: str, **facts: Any) -> None:
        """Record how a column was read, by the keys that `data.reading` explains."""
        self.reading.setdefault(column, {}).update({k: fact for k, fact in facts.items() if fact})

    def note(self, column: str, text: str) -> None:
        start = self.notes.get(column, f"Column {column!r}:" if column else "")
        self.notes[column] = f"{start} {text}".strip()

    def took_as_missing(self, column: str, counts: Mapping[str, int]) -> None:
        if counts:
            self.missing[column] = dict(counts)
        if written := [f"{token!r} ({n:,})" for token, n in counts.items() if token]:
            self.note(column, f"read as missing: {', '.join(written)}.")
