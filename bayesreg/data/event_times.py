"""An outcome that is the time to an event: a status, with a time and perhaps a time of entry."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data import columns
from bayesreg.data.frames import as_frame, is_table, name_rows
from bayesreg.data.outcome import Outcome, chosen_family, is_zero_and_one, learn_outcome
from bayesreg.errors import InputError, listing
from bayesreg.families import Cox, Family, Logistic, family_named

TIMES = ("entry", "time")
# What the other label would be, if all rows have the event. R also codes the status as 1 and 2.
_CENSORED = {1: 0, 2: 1, "yes": "no", "true": "false", "y": "n", "ja": "nein", "oui": "non"}


def family_for(family: str | Family | None, event: Any, roles: Collection[str]) -> Family | None:
    """As `chosen_family`, for rows that carry these extras."""
    chosen = None if family is None else family_named(family)
    if "time" not in roles:
        if chosen is not None and chosen.timed:
            raise InputError("the cox family needs an outcome such as 'Surv(time, status) ~ x'.")
        return chosen_family(chosen, event, "trials" in roles)
    if chosen is not None and not chosen.timed:
        raise InputError(
            f"Surv() is for the cox family, not the {chosen.name} one. Leave family= out."
        )
    if "trials" in roles:
        raise InputError("a time to an event has no trials. Leave trials= out.")
    return chosen or Cox()


def split_times(y: Any, family: str | Family | None) -> tuple[Any, dict[str, Any]]:
    """The status and the times, if the family has those: from columns in the order of `Surv`."""
    if family is None or not family_named(family).timed:
        return y, {}
    if is_table(y):
        parts = [column for _, column in as_frame(y).items()]
    elif names := getattr(getattr(y, "dtype", None), "names", None):
        parts = [y[name] for name in names]
    else:
        parts = list(np.asarray(y, getattr(y, "dtype", object)).T) if np.ndim(y) == 2 else [y]
    if len(parts) not in (2, 3):
        raise InputError(
            "for the cox family, y needs the columns time and status, or entry, time and status, "
            f"but it has {len(parts):,}."
        )
    if len(parts) == 2 and parts[0].dtype.kind == "b":  # scikit-survival's order
        parts.reverse()
    return parts[-1], dict(zip(TIMES[3 - len(parts) :], parts, strict=False))


def learn_any_outcome(
    column: pd.Series, family: Any, event: Any, extras: Mapping[str, Array]
) -> Outcome:
    """As `learn_outcome`. If the rows have times, the column is their status."""
    if "time" not in extras:
        return learn_outcome(column, family, event)
    outcome = _status(column, event)
    time, died = extras["time"], outcome.encode(column) > 0
    if not time.any():
        raise InputError("every time is 0, so no row is followed up. Check the column of times.")
    if family.time is None:
        family = replace(family, time=_usual_time(time, died * extras.get("weights", 1.0)))
    return replace(outcome, family=family)


def _status(column: pd.Series, event: Any) -> Outcome:
    name = str(column.name)
    if event is None and is_zero_and_one(column):
        return Outcome(name, Logistic(), (0, 1))
    counts = columns.level_counts(columns.as_levels(column))
    if len(counts) == 1:
        return Outcome(name, Logistic(), _with_censored(name, next(iter(counts)), event))
    if len({str(label).casefold() for label in counts}) > 2:
        shown = listing(f"{label!r} ({count:,} rows)" for label, count in counts.items())
        raise InputError(
            f"the status {name!r} has {len(counts):,} values where two are expected: {shown}. The "
            f"status comes after the time. To pick one event, write {name} == {[*counts][-1]!r}."
        )
    return learn_outcome(column, Logistic(), event)


def _with_censored(name: str, label: Any, event: Any) -> tuple[Any, Any]:
    """The classes of a status that has one value, which must be the event."""
    other = _CENSORED.get(label.casefold() if isinstance(label, str) else label)
    if other is None if event is None else columns.match_levels([columns.plain(event)], [label])[0]:
        raise InputError(
            f"there are no events: the status {name!r} is {label!r} in every row. Check its "
            f"coding, or pass event={label!r} if that is the event."
        )
    return "censored" if other is None else type(label)(other), label


def _usual_time(time: Array, events: Array) -> float:
    """The median event time, rounded to a tenth or so of the times' spread."""
    lower, middle, upper = np.quantile(time, [0.1, 0.5, 0.9], weights=events, method="inverted_cdf")
    spread = upper - lower or time.max()
    return float(round(middle, 1 - math.ceil(math.log10(spread / 3))) or middle or spread)


def check_times(extras: Mapping[str, Array], index: pd.Index) -> None:
    """Refuse rows that leave before they enter."""
    if "entry" in extras and (bad := extras["entry"] >= extras["time"]).any():
        raise InputError(
            f"the entry must be before the time, but they are {extras['entry'][bad][0]:g} and "
            f"{extras['time'][bad][0]:g} in {name_rows(index, bad)}. Correct or drop those rows."
        )
