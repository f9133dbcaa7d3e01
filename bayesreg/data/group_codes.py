"""From the labels in grouping columns to the code of each row's group. No message names a label."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data.columns import as_levels, match_levels, parse_numbers
from bayesreg.errors import InputError


def group_labels(column: pd.Series) -> pd.Series:
    """A grouping column as a categorical of plain labels, whatever it is stored as."""
    if column.dtype.kind == "f":
        precision = np.finfo(getattr(column.dtype, "numpy_dtype", column.dtype))
        if (column.abs() >= 2.0 ** (precision.nmant + 1)).any():
            raise InputError(
                f"the IDs in column {column.name!r} are too large to be exact as floats, so "
                "different ones may have merged. Read them as text, or with br.read_table."
            )
    return as_levels(column)


def learn_groups(table: pd.DataFrame, names: Sequence[str]) -> tuple[Array, tuple[Any, ...]]:
    """Each complete row's code, and the labels in that order. Several columns give tuples."""
    parts = [group_labels(table[name]).array for name in names]
    codes, first = _combined([part.codes for part in parts])
    labels = [np.asarray(part[first], object).tolist() for part in parts]
    return codes, tuple(labels[0] if len(names) == 1 else zip(*labels, strict=True))


def match_groups(table: pd.DataFrame, names: Sequence[str], labels: Sequence[Any] | None) -> Array:
    """The codes of new rows: -1, -2 and so on for each unseen label, and each row that has none."""
    if not len(table) or not all(name in table for name in names):
        return -1 - np.arange(len(table))
    known = [labels or ()] if len(names) == 1 else list(zip(*labels or [], strict=True))
    count, parts = len(labels or ()), []
    for name, own in zip(names, known or [()] * len(names), strict=True):
        trained, levels = pd.factorize(np.array(own, object))
        column = group_labels(table[name]).array
        places = _places(column.categories.tolist(), levels.tolist())
        unseen = len(levels) + np.arange(len(places))
        unlabelled = len(levels) + len(places) + np.arange(len(table))
        found = np.r_[np.where(places < 0, unseen, places), -1][column.codes]
        parts.append(np.r_[trained, np.where(found < 0, unlabelled, found)])
    joint, first = _combined(parts)
    codes = first[joint[count:]]  # the known groups come first, in the order of their codes
    new = codes >= count
    codes[new] = -1 - pd.factorize(codes[new])[0]
    return codes


def nested(inner: Array, outer: Array) -> bool:
    """Whether each group of one factor lies within a single group of another."""
    within = np.zeros(inner.max() + 1, int)
    within[inner] = outer
    return bool((within[inner] == outer).all())


def _places(labels: list[Any], levels: list[Any]) -> Array:
    """As `match_levels`. A number also finds the one text that spells it, as 7 does "007"."""
    places = np.array(match_levels(labels, levels), int)
    if (places < 0).any() and levels and isinstance(levels[0], str):
        numbers = pd.Series(parse_numbers(levels))
        numbers = numbers[numbers.abs() < 2**53].drop_duplicates(keep=False)
        spelt = dict(zip(numbers, numbers.index, strict=True))
        places[places < 0] = [spelt.get(labels[k], -1) for k in np.flatnonzero(places < 0)]
    return places


def _combined(parts: Sequence[Array]) -> tuple[Array, Array]:
    """A code for each combination that occurs, in sorted order, and the first row of each."""
    codes = np.zeros(len(parts[0]), np.int64)
    for part in parts:
        joint = codes * (int(part.max()) + 1) + part
        _, first, codes = np.unique(joint, return_index=True, return_inverse=True)
    return codes, first
