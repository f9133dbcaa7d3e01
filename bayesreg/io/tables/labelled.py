"""SPSS, Stata and SAS files, whose numbers may be codes with labels."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesreg.data.reading import spelt, without_missing
from bayesreg.errors import InputError, listing
from bayesreg.io.tables.cells import note_kept_labels
from bayesreg.io.tables.layout import tidy
from bayesreg.io.tables.options import Findings, Options
from bayesreg.machine import require_memory

FORMATS = {".sav": "sav", ".zsav": "sav", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
# The display formats of times and dates.
_DURATION = re.compile(r"[DM]?TIME|HHMM|TOD")
_SECONDS = re.compile(r"DATETIME|DATEAMPM|YMDHMS|[EB]8601DT")
_DAYS = re.compile(r"[AEJS]?DATE|MOYR|QYR|WKYR|(YYMMDD|MMDDYY|DDMMYY|[EB]8601DA)|%-?t?d")
_NO_ANSWER = re.compile(
    r"(?i)(n.t|not) (know|apply|applicable|asked)|refus|no answer|missing|prefer not|^dk\b"
    r"|wei(ß|ss) nicht|keine angabe|verweigert|sait pas|no sabe"
)


def read_labelled(path: Path, options: Options, findings: Findings) -> pd.DataFrame:
    import pyreadstat

    kind = FORMATS[path.suffix.lower()]
    read = getattr(pyreadstat, f"read_{kind}")
    extra = {"user_missing": True} if kind == "sav" else {}
    try:
        _, about = read(path, metadataonly=True, encoding=options.encoding)
        size = 32 * (about.number_rows or 0) * about.number_columns
        require_memory(size, "it", "Save fewer rows or columns.")
        # Its own conversion fails on a far date, and wraps durations at 24 hours.
        table, about = read(
            path, encoding=options.encoding, disable_datetime_conversion=True, **extra
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"it is damaged or in another format ({error}).") from error
    columns = {name: _column(table[name], about, options, findings) for name in table}
    shown = about.original_variable_types
    return pd.DataFrame({k: _timed(x, shown.get(k) or "", kind) for k, x in columns.items()})


def _timed(column: Any, shown: str, kind: str) -> Any:
    days = _DAYS.match(shown) and not _SECONDS.match(shown) and kind != "sav"
    milliseconds = shown.lower().startswith("%tc")
    dated = milliseconds or _SECONDS.match(shown) or _DAYS.match(shown)
    if column.dtype.kind not in "iuf" or not (dated or _DURATION.match(shown)):
        return column
    ticks = column.astype(float) * (86_400_000 if days else 1 if milliseconds else 1000)
    span = ticks.where(ticks.abs() < 2**62).round().to_numpy().astype("m8[ms]")
    return span + np.datetime64("1582-10-14" if kind == "sav" else "1960-01-01") if dated else span


def _column(column: pd.Series, about: Any, options: Options, findings: Findings) -> Any:
    name, given = column.name, about.variable_value_labels if options.labels else {}
    labels = {code: tidy(text) or spelt(code) for code, text in given.get(name, {}).items()}
    ranges = [[span["lo"], span["hi"]] for span in about.missing_ranges.get(name, ())]
    ranges = [[max(a, -1e308), min(b, 1e308)] if a != b else [a, b] for a, b in ranges]
    empty = Counter({"": int(column.isna().sum())})
    column, counts = without_missing(column, ["", *(options.tokens(name) or ())], ranges, labels)
    findings.took_as_missing(name, empty + Counter(counts))
    findings.describe(name, label=about.column_names_to_labels.get(name), missing_ranges=ranges)
    times, codes = Counter(labels.values()), sorted(column.dropna().unique())
    labels = {k: text if times[text] == 1 else f"{text} ({spelt(k)})" for k, text in labels.items()}
    text = bool(codes) and isinstance(codes[0], str)
    off = [] if text else [k for k in labels if k in codes and _is_non_answer(k, codes, labels)]
    findings.describe(name, value_labels=list(labels.items()), non_answers=off)
    if text:
        note_kept_labels(name, pa.array(codes), options, findings)
    if not (named := [code for code in codes if code in labels]):
        return column
    # Two codes are always categories, as the labels must decide the event: 1 = yes, 2 = no.
    scale = about.variable_measure.get(name) == "scale" and len(labels) != 2
    if text or len(codes) == 2 or (named == codes and not scale):
        # Only what SPSS calls ordinal has an order. With two codes that would pick the event.
        ordered = about.variable_measure.get(name) == "ordinal" and len(codes) > 2
        factor = pd.Categorical(column, codes, ordered=ordered and not (text or off))
        return factor.rename_categories(lambda k: labels.get(k, spelt(k)))
    pairs = listing([f"{spelt(code)} = {labels[code]}" for code in off or named], 5)
    if not off:
        findings.note(name, f"read as numbers, though some have labels: {pairs}.")
        return column
    findings.note(name, f"{pairs} seems to be off the scale. If so, name it in missing=.")
    return column.map(lambda k: labels[k] if k in off else spelt(k), na_action="ignore")


def _is_non_answer(code: float, codes: list[float], labels: dict[float, str]) -> bool:
    """Its words give it away, or it is a code such as 9 or -99 that stands apart from the rest."""
    apart = re.fullmatch(r"-?(9*[789]|77+|88+)", spelt(code)) and code - 1 not in {*codes, *labels}
    ends = len(labels) == 2 and min(labels) <= codes[0] and code == max(labels) < 10
    return bool(_NO_ANSWER.search(labels[code]) or (apart and not ends))
