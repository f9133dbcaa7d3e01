"""How results look in a terminal and in a notebook."""

import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

WIDTH = 100
MOST_ROWS = 60


def number(value: float, digits: int = 4) -> str:
    """A number to some significant digits. Only an exact zero is "0".

    Examples
    --------
    >>> [number(x) for x in (0.0, 0.00004, 0.5, 123456.7, float("nan"))]
    ['0', '4.000e-05', '0.5000', '123,457', 'NA']
    """
    if math.isnan(value):
        return "NA"
    if value == 0:
        return "0"
    if 10 ** (digits - 1) - 0.05 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}"


def amount(value: float) -> str:
    """A count of rows, which need not be whole if it is a sum of weights."""
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:,.2f}"


def percent(share: float) -> str:
    """A level such as 0.95, as "95%"."""
    return f"{100 * share:g}%"


def cell(value: Any) -> str:
    """Any entry of a table, as text."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return "NA" if value is None or value is pd.NA else plain(value)
    return f"{int(value):,}" if isinstance(value, Integral) else number(float(value))


def plain(name: Any) -> str:
    """A name on one line, with control characters spelled out so that no terminal obeys them."""
    text = " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _cells(table: pd.DataFrame, most: int | None) -> tuple[list[list[str]], str]:
    """The header and the first rows as text, and a line about the rows that are left out."""
    shown = table.iloc[:most]
    corner = plain(tuple(name for name in table.index.names if name is not None))
    rows = [[plain(name), *map(cell, values)] for name, *values in shown.itertuples(name=None)]
    rest = f"... and {len(table) - len(shown):,} more rows" if len(shown) < len(table) else ""
    return [[corner, *map(plain, table.columns)], *rows], rest


def text_table(table: pd.DataFrame, most: int | None = MOST_ROWS) -> str:
    """A table in aligned columns, cut after `most` rows."""
    rows, rest = _cells(table, most)
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
    return "\n".join(line.rstrip() for line in [*lines, rest] if line)


def html_table(table: pd.DataFrame, most: int | None = MOST_ROWS) -> str:
    """A table in HTML with every entry escaped, cut after `most` rows."""
    (header, *rows), rest = _cells(table, most)
    body = "".join(
        f'<tr><th style="text-align:left">{escape(name)}</th>{_tags("td", *values)}</tr>'
        for name, *values in rows
    )
    head = f"<thead><tr>{_tags('th', *header)}</tr></thead>"
    return f"<table>{head}<tbody>{body}</tbody></table>" + (_tags("p", rest) if rest else "")


def _tags(tag: str, *texts: str) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _wrapped(lead: str, text: str) -> str:
    return textwrap.fill(
        plain(text),
        WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


@dataclass(frozen=True)
class Page:
    """What a result shows: a title, labelled facts, tables under their captions, and notes."""

    title: str
    facts: Mapping[str, str] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def text(self) -> str:
        width = max(map(len, self.facts), default=0) + 2
        facts = (_wrapped(f"{plain(name)}:".ljust(width), x) for name, x in self.facts.items())
        tables = (
            f"{_wrapped('', caption)}\n{text_table(table)}".lstrip("\n")
            for caption, table in self.tables.items()
        )
        notes = "\n".join(_wrapped("Note: ", note) for note in self.notes)
        return "\n\n".join(filter(None, ["\n".join([plain(self.title), *facts]), *tables, notes]))

    def html(self) -> str:
        facts = (f"<br>{_tags('b', f'{name}:')} {escape(x)}" for name, x in self.facts.items())
        tables = (_tags("p", caption) + html_table(table) for caption, table in self.tables.items())
        notes = _tags("p", *(f"Note: {note}" for note in self.notes))
        head = f"<p>{_tags('strong', self.title)}{''.join(facts)}</p>"
        # These classes keep a notebook from reading a name such as $a$ as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{head}{"".join(tables)}{notes}</div>'


class Displayed(ABC):
    """A result that prints as its page. A dataclass that inherits this needs `repr=False`."""

    @abstractmethod
    def page(self) -> Page:
        """What to show."""

    def __repr__(self) -> str:
        return self.page().text()

    def _repr_html_(self) -> str:
        return self.page().html()


def largest_terms(table: pd.DataFrame, sizes: Any, meaning: str) -> tuple[pd.DataFrame, str]:
    """Cut a long table to its first row and its largest terms; also return words for a caption.

    `sizes` belong to the first rows of the table. Any rows after those are kept, as are terms
    of infinite size.
    """
    if len(table) <= MOST_ROWS:
        return table, ""
    rank = np.r_[
        np.where(np.isnan(sizes), -np.inf, sizes), np.full(len(table) - len(sizes), np.inf)
    ]
    rank[0] = np.inf
    kept = np.sort(
        np.argsort(-rank, kind="stable")[: max(MOST_ROWS // 2, np.isinf(rank.clip(0)).sum())]
    )
    shown = np.count_nonzero(kept < len(sizes))
    return table.iloc[kept], f": the {shown} of {len(sizes):,} terms {meaning}"
