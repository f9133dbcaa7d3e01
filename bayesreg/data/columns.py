"""What a column holds: numbers or labels, however they are stored."""

import operator
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data.frames import name_rows, sorted_levels
from bayesreg.errors import InputError, listing
from bayesreg.machine import single_threaded_blas

NUMERIC_KINDS = "fiub"
LARGEST = 1e140  # beyond this, sums of squares overflow

# What people read as a number, with any decimal mark, grouping or currency.
_NUMBER_LIKE = re.compile(r"[-+\u2212$€£ ]*[.,]?\d[\d.,' \xa0]*([eE][-+]?\d+)?[%$€£]?")


def is_numeric(dtype: Any) -> bool:
    return dtype.kind in NUMERIC_KINDS


def is_categorical(dtype: Any) -> bool:
    return isinstance(dtype, pd.CategoricalDtype)


def is_date(dtype: Any) -> bool:
    return dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype)


def holds_text(column: pd.Series) -> bool:
    """Whether a column from `as_levels` has text for its levels, and not numbers."""
    return is_categorical(column.dtype) and column.dtype.categories.inferred_type == "string"


def plain(value: Any) -> Any:
    """A label as a bool, int, float or trimmed string; None if it is blank."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real):
        return int(value) if float(value).is_integer() else float(value)  # type: ignore[call-overload]
    return str(value)


def _distinct(column: pd.Series) -> tuple[Array, pd.Index]:
    """Each row's position among the distinct cells, or -1, and those cells."""
    if is_categorical(column.dtype):
        return column.array.codes, column.dtype.categories
    try:
        return pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise InputError(
            f"column {column.name!r} holds lists or the like. Give each cell one value."
        ) from None


def as_levels(column: pd.Series, text: bool = False) -> pd.Series:
    """A categorical of plain labels: sorted, or in the order that the column declares."""
    declared, (codes, found) = is_categorical(column.dtype), _distinct(column)
    cells = found.tolist()
    labels = [plain(value) for value in cells]
    if text or any(isinstance(label, str) for label in labels):
        labels = [None if label is None else str(label) for label in labels]
    if declared and found.dtype == object and all(map(operator.is_, labels, cells)):
        return column
    distinct = [label for label in dict.fromkeys(labels) if label is not None]
    levels = distinct if declared else sorted_levels(distinct)
    places = {level: k for k, level in enumerate(levels)}
    recode = np.array([*(places.get(label, -1) for label in labels), -1])
    dtype = pd.CategoricalDtype(pd.Index(levels, object), declared and column.dtype.ordered)
    values = pd.Categorical.from_codes(recode[codes], dtype=dtype, validate=False)
    return pd.Series(values, column.index, name=column.name)


def level_counts(column: pd.Series) -> dict[Any, int]:
    """The rows at each level of a categorical, in order, leaving out the levels that have none."""
    counts = np.bincount(column.array.codes.astype(int) + 1, minlength=1)[1:].tolist()
    levels = column.dtype.categories.tolist()
    return {level: count for level, count in zip(levels, counts, strict=False) if count}


def parse_numbers(labels: Sequence[Any]) -> Array:
    """Each label as a number, or NaN."""
    cells = np.array(labels, object)
    numbers = np.array(pd.to_numeric(cells, errors="coerce"), float)
    # pandas says what is a number, but Python reads it to the last digit.
    readable = ~np.isnan(numbers)
    with suppress(ValueError):
        numbers[readable] = cells[readable].astype(float)
    return numbers


def mostly_numbers(counts: Mapping[Any, int]) -> bool:
    """Whether most rows, or most distinct cells, look like numbers."""
    like = [n for k, n in counts.items() if not isinstance(k, str) or _NUMBER_LIKE.fullmatch(k)]
    return 2 * len(like) > len(counts) or 2 * sum(like) > sum(counts.values())


def as_numbers(column: pd.Series, remedy: str = "") -> Array:
    """The column as floats, NaN where it is missing. Cells that are no numbers are refused."""
    if isinstance(column.dtype, np.dtype) and is_numeric(column.dtype):
        return np.asarray(column.values, float)
    if is_numeric(column.dtype):
        return column.to_numpy(float, na_value=np.nan)
    if is_date(column.dtype) or column.dtype.kind == "c":
        raise InputError(
            f"column {column.name!r} holds {column.dtype} values. "
            "Turn them into plain numbers, such as the days since some start."
        )
    codes, found = _distinct(column)
    numbers, filled = np.r_[parse_numbers(found), np.nan], np.arange(len(found) + 1) < len(found)
    unread = np.flatnonzero(np.isnan(numbers[:-1]))
    trimmed = [plain(cell) for cell in found[unread].tolist()]
    numbers[unread], filled[unread] = parse_numbers(trimmed), [t is not None for t in trimmed]
    numbers = numbers[codes]
    if (stray := np.isnan(numbers) & filled[codes]).any():
        cells = listing(map(repr, found[pd.unique(codes[stray])].tolist()), 5)
        raise InputError(
            f"column {column.name!r} must hold numbers, but has "
            f"{cells} in {name_rows(column.index, stray)}. "
            f"Write plain numbers with a decimal point, and leave missing cells empty.{remedy}"
        )
    return numbers


def match_levels(labels: Sequence[Any], levels: Sequence[Any]) -> list[int]:
    """The position of each label among the levels, or -1. The forms 1, 1.0 and "1" all match."""
    places = {form: k for k, level in enumerate(levels) for form in (str(level), level)}
    found = [places.get(label, places.get(str(label), -1)) for label in labels]
    if -1 not in found:
        return found
    # Larger numbers are not exact as floats, and would match their neighbours.
    numbers = [x if abs(x) < 2**53 else np.nan for x in parse_numbers(labels).tolist()]
    return [k if k >= 0 else places.get(x, -1) for k, x in zip(found, numbers, strict=True)]


def level_codes(column: pd.Series, levels: Sequence[Any], what: str) -> Array:
    """The position of each row's label among known levels, or -1 where it is missing."""
    labels = as_levels(column).array
    codes = np.array([*match_levels(labels.categories.tolist(), levels), -1])[labels.codes]
    if (unseen := (codes < 0) & (labels.codes >= 0)).any():
        raise InputError(
            f"{what} has the level {listing(map(repr, labels[unseen].unique()), 5)}, which the "
            f"model was not fitted on, in {name_rows(column.index, unseen)}. "
            f"Known levels: {listing(levels, 20)}."
        )
    return codes


def all_finite(values: Array) -> bool:
    """One quick pass that notices NaN, infinity and numbers too large to square."""
    flat = values.ravel(order="K")
    if flat.size < 30_000:  # limiting BLAS's threads would take longer
        return bool(np.abs(flat).max(initial=0) < LARGEST)
    with np.errstate(all="ignore"), single_threaded_blas():
        return bool(flat @ flat < LARGEST**2 or (np.abs(flat) < LARGEST).all())


def refuse_non_finite(values: Array, name: str, index: pd.Index) -> None:
    """Refuse a vector, or a matrix with the same rows, that holds anything but ordinary numbers."""
    if not all_finite(values):
        bad = ~(np.abs(values) < LARGEST).reshape(len(index), -1)
        rows = name_rows(index, np.asarray(bad.any(axis=1)))
        raise InputError(
            f"{name} is {values.ravel()[bad.ravel()][0]:g} in {rows}, "
            "where it must be a finite number of ordinary size. "
            "Correct or drop those rows, or choose a transform that is defined there."
        )
