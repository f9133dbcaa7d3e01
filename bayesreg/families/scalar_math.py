"""The arithmetic in which a family is written once: for NumPy's arrays, and for compiled loops.

Numba calls the C library's exp and log once for each element, which takes most of a likelihood's
time. The ones here have full precision too, and compile to vector instructions.
"""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numba
import numpy as np
from numba.extending import overload

# No reordering here: it would undo the two-part subtraction in `exp`.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}
inline = numba.njit(**_OPTIONS)

_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_ATANH_SERIES = tuple(1 / k for k in range(21, 0, -2))
_LOG_2 = math.log(2)
_LOG_2_HIGH = round(_LOG_2 * 2**32) / 2**32
_LOG_2_LOW = float(Decimal(2).ln() - Decimal(_LOG_2_HIGH))
_ROUGH_SERIES = tuple(np.float32(1 / math.factorial(k)) for k in range(7))
_BITS_OF_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))


def _beside(on_arrays: Callable[..., Any]) -> Callable[[Any], Callable[..., Any]]:
    """Decorate a function of numbers, which kernels then call where Python calls `on_arrays`."""

    def decorate(on_numbers: Any) -> Callable[..., Any]:
        def function(*arguments: Any) -> Any:
            return on_arrays(*arguments)

        function.compiled = on_numbers  # type: ignore[attr-defined]
        overload(function, jit_options=_OPTIONS, strict=False)(lambda *_: on_numbers)
        return function

    return decorate


def formula(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a part of a family's formulas that is written with this arithmetic."""
    return _beside(function)(function)


@_beside(np.exp)
def exp(x: float) -> float:
    """exp(x) = 2^k exp(r) with |r| <= log(2) / 2. The argument is held within +-700."""
    x = -700.0 if x < -700.0 else (700.0 if x > 700.0 else x)
    k = np.floor(x * (1 / _LOG_2) + 0.5)
    r = x - k * _LOG_2_HIGH - k * _LOG_2_LOW
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    return series * np.int64((np.int64(np.int32(k)) + 1023) << 52).view(np.float64)


@inline
def _parts(x: float) -> tuple[int, float]:
    """The k and m of x = 2^k m, with m near 1."""
    bits = np.float64(x).view(np.int64)
    k = (bits - _BITS_OF_ROOT_HALF) >> 52
    return k, np.int64(bits - (k << 52)).view(np.float64)  # type: ignore[return-value]


@inline
def _log_of_parts(k: int, s: float) -> float:
    """log(2^k m) = k log(2) + 2 atanh(s), where s = (m - 1) / (m + 1)."""
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (s * s) + coefficient
    return float(np.int32(k) * _LOG_2 + 2.0 * s * series)


@_beside(np.log)
def log(x: float) -> float:
    """For finite x > 0."""
    k, m = _parts(x)
    return _log_of_parts(k, (m - 1.0) / (m + 1.0))


@_beside(lambda x, excess: np.where(x < 0.5, np.log(x), np.log1p(np.maximum(excess, -0.6))))
def log_near_one(x: float, excess: float) -> float:
    """log(x), with the digits that x has lost and its `excess` over 1 still has."""
    k, m = _parts(x)
    return _log_of_parts(k, (excess if k == 0 else m - 1.0) / (m + 1.0))


@_beside(np.log1p)
def log1p(x: float) -> float:
    return log(1 + x)


@_beside(np.where)
def where(condition: bool, yes: float, no: float) -> float:
    return yes if condition else no


@_beside(np.maximum)
def at_least(x: float, bound: float) -> float:
    return bound if x < bound else x


@_beside(np.minimum)
def at_most(x: float, bound: float) -> float:
    return bound if x > bound else x


@formula
def stirling_error(x: Any) -> Any:
    """log Gamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2, whose terms would cancel for a large x.

    It is a series; for a small x, that at x + 6, carried back by Gamma(x + 1) = x Gamma(x).
    """
    far = 1 / where(x < 6, x + 6, x)
    v = far * far
    series = 1 / 12 - v * (1 / 360 - v * (1 / 1260 - v * (1 / 1680 - v * (1 / 1188 - v / 521.5))))
    rising = x * (x + 1) * (x + 2) * (x + 3) * (x + 4) * (x + 5) * (v * v * v)
    return far * series + where(x < 6, (x - 0.5) * log(1 + 6 / x) - log(rising) - 6, 0.0)


@formula
def rough_stirling_slope(x: Any) -> Any:
    """digamma(x) - log(x) + 1 / 2x to about four digits: its series at x + 2, carried back."""
    far, steps = 1 / (x + 2), 2 / x
    series = far * far * (far * far / 120 - 1 / 12)
    return series + log_near_one(1 + steps, steps) - steps / 4 - 1 / (x + 1) - far / 2


@inline
def rough_exp(x: np.float32) -> np.float32:
    """As `exp`, in single precision. The argument is held within +-60."""
    limit, c = np.float32(60), _ROUGH_SERIES
    x = -limit if x < -limit else (limit if x > limit else x)
    k = np.floor(x * np.float32(1 / _LOG_2) + c[2])
    r = x - k * np.float32(_LOG_2)
    square = r * r
    series = c[0] + r + square * (c[2] + c[3] * r + square * (c[4] + c[5] * r + square * c[6]))
    return np.float32(series * np.int32((np.int32(k) + 127) << 23).view(np.float32))
