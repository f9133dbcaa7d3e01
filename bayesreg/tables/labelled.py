"""SPSS and Stata files, whose numbers may be codes with labels."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from bayesreg.errors import InputError, listing
from bayesreg.machine import require_memory
from bayesreg.tables.cells import without_tokens
from bayesreg.tables.layout import tidy
from bayesreg.tables.options import Findings, Options


def read_spss(path: Path, options: Options, findings: Findings) -> pd.DataFrame:
    return _read("read_sav", path, options, findings, user_missing=True)


def read_stata(path: Path, options: Options, findings: Findings) -> pd.DataFrame:
    return _read("read_dta", path, options, findings)


def _read(
    reader: str, path: Path, options: Options, findings: Findings, **settings: Any
) -> pd.DataFrame:
    import pyreadstat

    read = getattr(pyreadstat, reader)
    try:
        _, about = read(path, metadataonly=True, encoding=options.encoding)
        size = 32 * (about.number_rows or 0) * about.number_columns
        require_memory(size, "it", "Save fewer rows or columns.")
        table, about = read(path, encoding=options.encoding, **settings)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise InputError(f"it is damaged or in another format ({error}).") from error
    columns = {name: _column(table[name], about, options, findings) for name in table}
    return pd.DataFrame(columns)


def _column(column: pd.Series, about: Any, options: Options, findings: Findings) -> Any:
    name = column.name
    labels = about.variable_value_labels.get(name, {})
    declared = pd.Series(False, column.index)
    for span in about.missing_ranges.get(name, ()):
        declared |= column.between(span["lo"], span["hi"])
    counts = {"": int(column.isna().sum())}
    counts |= {_code(code): int(n) for code, n in column[declared].value_counts().items()}
    column, blank = without_tokens(column.mask(declared), [""])
    tokens = options.tokens(name) or []
    named = [_code(code) for code, label in labels.items() if tidy(label) in tokens]
    column, given = without_tokens(column, tokens + named)
    findings.took_as_missing(name, Counter(counts) + Counter(blank) + Counter(given))
    codes = sorted(column.dropna().unique())
    if not options.labels or not any(code in labels for code in codes):
        return column
    if _is_factor(codes, labels, about.variable_measure.get(name)):
        return _factor(column, codes, labels)
    pairs = [f"{_code(code)} = {labels[code]}" for code in codes if code in labels]
    findings.note(name, f"read as numbers, though some have labels: {listing(pairs, 5)}.")
    return column


def _code(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.15g}"


def _is_factor(codes: list[Any], labels: Mapping[Any, str], measure: str | None) -> bool:
    """Whether the codes stand for categories, and not for a scale with some points named.

    Two codes always do, as the labels must decide which is the event: 1 = yes, 2 = no is common.
    """
    if isinstance(codes[0], str) or len(codes) == 2:
        return True
    return all(code in labels for code in codes) and (measure != "scale" or len(labels) == 2)


def _factor(column: pd.Series, codes: list[Any], labels: Mapping[Any, str]) -> pd.Categorical:
    """Levels in the order of their codes. It is unordered, or the order would pick the event."""
    names = [tidy(labels.get(code, "")) or _code(code) for code in codes]
    times = Counter(names)
    names = [
        name if times[name] == 1 else f"{name} ({_code(code)})"
        for name, code in zip(names, codes, strict=True)
    ]
    return pd.Categorical(column, codes).rename_categories(names)
