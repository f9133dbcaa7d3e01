"""Estimates and intervals with the digits that a paper prints."""

import math

import numpy as np

from bayesreg.results.display import number


def rounded(numbers: list[float], ratio: bool = False) -> list[str]:
    """An estimate and its interval, with the digits that the interval's width supports.

    Examples
    --------
    >>> rounded([-3.8312, -7.04, -0.6182]), rounded([0.00004123])
    (['-3.8', '(-7.0 to -0.6)'], ['0.0000412'])
    >>> rounded([0.0004, 0.0001, 0.0007], ratio=True), rounded([-2.5, -3, -2], ratio=True)
    (['1.0004', '(1.0001 to 1.0007)'], ['0.082', '(0.050 to 0.14)'])
    """
    with np.errstate(over="ignore"):
        shown = np.exp(numbers) if ratio else np.array(numbers)
    size = shown[-1] - shown[1] if numbers[1:] else abs(shown[0] - ratio)
    if ratio:
        least = min(_decimals(size) - 1, 8)
        texts = [_fixed(x, max(least, _decimals(x), 2 if x < 10 else int(x < 100))) for x in shown]
    else:
        texts = [_fixed(x, _decimals(size) + (len(numbers) == 1)) for x in shown]
    return texts[:1] + (["({} to {})".format(*texts[1:])] if numbers[1:] else [])


def with_error(value: float, error: float) -> str:
    """A figure and its standard error, both to the second significant digit of the error.

    Examples
    --------
    >>> with_error(-1.3917, 0.0962)
    '-1.392 (0.096)'
    """
    if not 1e-7 < error < 1e7:
        return f"{number(value)} ({number(error, 2)})"
    decimals = _decimals(error)
    return f"{_fixed(value, decimals)} ({_fixed(error, decimals)})"


def _decimals(size: float) -> int:
    """Enough for two significant digits of a size."""
    return 1 - math.floor(math.log10(size)) if 0 < size < math.inf else 2


def _fixed(value: float, decimals: int) -> str:
    if decimals > 9 or abs(value) >= 1e12:
        return f"{value:.3g}"
    return f"{value:z,.{max(decimals, 0)}f}"
