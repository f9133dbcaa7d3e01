"""How a table was read from its file, so that new rows can be read in the same way.

`read_table` describes each column in `attrs["reading"]`, with those of these keys that apply:

numbers
    Whether it was read as numbers.
label
    Its variable label or question text.
missing, missing_ranges
    The tokens, and the (lowest, highest) codes, that stood for a missing value.
unit
    "%" if 12% was read as 12, "fraction" if as 0.12, and "unknown" if the file does not tell.
codes
    True if it stayed text because numbers would lose the spelling.
value_labels, non_answers, padded
    Its (code, label) pairs, the codes among them that are off the scale, and its numbers that
    were written with trailing zeros. These tell of single rows, so a fit does not keep them.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from bayesreg.errors import InputError

_KEPT = ("numbers", "label", "missing", "missing_ranges", "unit", "codes")


def remembered(attrs: Mapping[Any, Any], columns: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Plain JSON on how these columns were read; empty unless `read_table` made the table."""
    found = _described(attrs)
    return {
        name: {key: found[name][key] for key in _KEPT if key in found[name]}
        for name in columns
        if name in found
    }


def as_trained(
    table: pd.DataFrame, attrs: Mapping[Any, Any], reading: Mapping[str, Mapping[str, Any]]
) -> pd.DataFrame:
    """New rows, with the missing codes, percent scale and column types of the training file."""
    found, changed = _described(attrs), {}
    for name, then in reading.items():
        now = found.get(name, {})
        if (then.keys() | now.keys()) - {"numbers", "label"} and name in table:
            changed[name] = _rescaled(_recoded(table[name], then, now), then, now)
    if changed:
        table = table.copy(deep=False)
        for name, column in changed.items():
            table[name] = column
    return table


def _described(attrs: Mapping[Any, Any]) -> Mapping[str, Mapping[str, Any]]:
    found = attrs.get("reading")
    return found if isinstance(found, Mapping) else {}


def _recoded(column: pd.Series, then: Mapping[str, Any], now: Mapping[str, Any]) -> pd.Series:
    labels = dict(now.get("value_labels", ()))
    rules = then.get("missing", ()), then.get("missing_ranges", ())
    column = without_missing(column, *rules, labels)[0]
    if then["numbers"] and not now.get("numbers"):
        off_scale = now.get("non_answers", ())
        other = {label: code for code, label in labels.items() if code not in off_scale}
    elif not then["numbers"] and now.get("numbers"):
        other = labels or {float(cell): cell for cell in now.get("padded", ()) if "codes" in then}
    else:
        return column
    return column.astype(object).map(lambda cell: other.get(cell, cell)) if other else column


def _rescaled(column: pd.Series, then: Mapping[str, Any], now: Mapping[str, Any]) -> pd.Series:
    units = then.get("unit"), now.get("unit")
    if units == ("fraction", "%"):
        return column / 100
    if units == ("%", "fraction"):
        return column * 100
    if units in ((None, "%"), ("unknown", "%"), ("%", "unknown")):
        raise InputError(
            f"column {column.name!r} is written with % in only one of the training file and this "
            "one, so 12% may mean 12 or 0.12. Write it as the training file does."
        )
    return column


def without_missing(
    column: pd.Series,
    tokens: Iterable[str],
    ranges: Iterable[Any] = (),
    labels: Mapping[Any, str] | None = None,
) -> tuple[pd.Series, dict[str, int]]:
    """Blank the tokens and ranges of codes, and count each. -99 also stands for -99.0.

    A code and its value label stand for each other.
    """
    counts, labels = {}, labels or {}
    for token in tokens:
        forms: list[Any] = [token]
        if re.fullmatch(r"[-+]?\d+([.,]\d+)?", token):
            forms.append(float(token.replace(",", ".")))
        forms += [form for pair in labels.items() if set(pair) & set(forms) for form in pair]
        if (found := column.isin(forms)).any():
            column, counts[token] = column.mask(found), int(found.sum())
    for low, high in ranges:
        codes = column if isinstance(low, str) else pd.to_numeric(column, errors="coerce")
        found = codes.isin([low]) if low == high else codes.between(low, high).fillna(False)
        counts |= {spelt(code): int(n) for code, n in codes[found].value_counts().items() if n}
        column = column.mask(found)
    return column, counts


def spelt(code: Any) -> str:
    """A code as people write it: 9, and not 9.0."""
    return code if isinstance(code, str) else f"{code:.15g}"
