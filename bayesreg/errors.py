"""How the package refuses input, and the checks of settings that every layer shares."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """The data or settings cannot be used. The message names the cause and the remedy."""


class ConvergenceWarning(UserWarning):
    """The sampler gave up before its chains agreed."""


def listing(items: Iterable[Any], most: int = 10) -> str:
    """Join items with commas, and count those past the first `most`."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def unknown(kind: str, name: Any, valid: Iterable[Any]) -> InputError:
    """Build the refusal of a misspelt name, with the nearest valid one."""
    names = [str(item) for item in valid]
    folded = {item.casefold(): item for item in names}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    return InputError(f"unknown {kind} {name!r}.{hint} Choose from: {listing(names)}.")


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Return a setting as a finite float from `low` to `high`, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    if not low <= float(value) <= high:
        bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be {bounds}, not {value!r}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    """Return a setting as a float above zero, or refuse it."""
    if number(name, value) <= 0:
        raise InputError(f"{name} must be above zero, not {value!r}.")
    return float(value)


def count(name: str, value: Any, low: int = 1) -> int:
    """Return a setting as a whole number of at least `low`, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < low:
        raise InputError(f"{name} must be a whole number of at least {low}, not {value!r}.")
    return int(value)
