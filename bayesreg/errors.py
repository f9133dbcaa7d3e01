"""How the package refuses input, and the checks of settings that every layer shares."""

import difflib
import math
import re
import sys
import traceback
import warnings
from collections.abc import Iterable
from itertools import takewhile
from numbers import Integral, Real
from typing import Any

# Names of these kinds that look alike are different models: negbinomial and binomial, lag and log.
_MODEL_KINDS = ("family", "function", "prior", "contrasts")
_SYNONYMS = {"logit": "logistic", "normal": "gaussian", "softmax": "multinomial", "ln": "log"}


class InputError(ValueError):
    """The data or settings cannot be used. The message names the cause and the remedy."""


class ConvergenceWarning(UserWarning):
    """The sampler gave up before its chains agreed."""


def warn_unconverged(message: str) -> None:
    """Give a `ConvergenceWarning` that names the first line outside the package."""
    frames = traceback.walk_stack(sys._getframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    ours = sum(1 for _ in takewhile(lambda name: name.startswith("bayesreg."), modules))
    warnings.warn(message, ConvergenceWarning, stacklevel=ours + 1)


def listing(items: Iterable[Any], most: int = 10) -> str:
    """Join items with commas, and count those past the first `most`."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def unknown(kind: str, name: Any, valid: Iterable[Any]) -> InputError:
    """Build the refusal of a misspelt name, with the nearest valid one."""
    names = [str(item) for item in valid]
    folded = {item.casefold(): item for item in names}
    typed = str(name).casefold()
    if kind in _MODEL_KINDS:
        nearest = [known for known in folded if _means(typed, known)]
    else:
        nearest = difflib.get_close_matches(typed, folded, n=1)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    return InputError(f"unknown {kind} {name!r}.{hint} Choose from: {listing(names)}.")


def _means(typed: str, known: str) -> bool:
    """Whether a name is another word for a known one, or a slip of the keys in it."""
    if known in (_SYNONYMS.get(typed), f"np.{typed}"):
        return True
    if typed[:1] != known[:1]:
        return False
    if sorted(typed) == sorted(known) or re.sub(r"(.)\1", r"\1", typed) == known:
        return True
    alike = difflib.SequenceMatcher(None, typed, known).ratio() > 0.85
    return alike and len(typed) > 4 and known not in typed


def flag(name: str, value: Any) -> bool:
    """Return a setting as True or False, or refuse it. NumPy's own two pass as well."""
    from_numpy = getattr(value, "shape", None) == () and value.dtype == bool
    if not (isinstance(value, bool) or from_numpy):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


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
