"""The functions that a formula may call. Those that learn from the rows take a `_state`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from formulaic import transforms as formulaic
from scipy.special import expit, logit

from bayesreg.arrays import Array
from bayesreg.data.limits import within_limit
from bayesreg.data.rows import Moments
from bayesreg.errors import count
from bayesreg.formula import splines
from bayesreg.machine import require_memory


def scale(
    x: Array, center: bool = True, scale: bool = True, ddof: float = 1, *, _state: dict[str, Any]
) -> Array:
    if not isinstance(center, bool) or not isinstance(scale, bool):
        raise ValueError(
            "center and scale must be True or False. For fixed ones use I((x - a) / b)"
        )
    if not _state:
        _state.update(scale_state(Moments.of(x[:, None], np.ones(len(x)))))
    shift = _state["mean"] * center
    squares = _state["squares"] + _state["n"] * (_state["mean"] - shift) ** 2
    spread = np.sqrt(squares / (_state["n"] - ddof)) if scale and squares else 1.0
    return (x - shift) / spread


def scale_state(moments: Moments) -> dict[str, float]:
    """What `scale` and its relatives learn."""
    squares = float(moments.squares[0]) * (not moments.constant[0])
    return {"n": float(moments.weight), "mean": float(moments.mean[0]), "squares": squares}


def poly(x: Array, degree: int = 1, raw: bool = False, *, _state: dict[str, Any]) -> Any:
    _require_room(x, count("degree", degree))
    if raw:
        return x[:, None] ** np.arange(1, degree + 1)
    if not _state and len(np.unique(x[:1000])) <= degree and len(np.unique(x)) <= degree:
        raise ValueError("the degree must be below the number of distinct values")
    return formulaic.poly(x, degree, _state=_state)


def bs(
    x: Array,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    *,
    _state: dict[str, Any],
    **options: Any,
) -> Any:
    _require_room(x, (count("df", df) if df else 0) + np.size(knots) + count("degree", degree, 0))
    return splines.b_spline(x, df, knots, degree, _state, **options)


def ns(
    x: Array, df: int | None = None, knots: Any = None, *, _state: dict[str, Any], **bounds: float
) -> Array:
    _require_room(x, (count("df", df) if df else 0) + np.size(knots))
    return splines.natural_spline(x, df, knots, _state, **bounds)


def smooth(x: Array, k: int = 10, *, _state: dict[str, Any]) -> Array:
    """The straight part of `s(x)`. Its state describes the penalised rest."""
    within_limit("knots in a smooth", count("k", k, 3), "this one", "Use a lower k.")
    _require_room(x, k)
    if not _state:
        _state.update(splines.learn_smooth(x, k))
    return x


def _cubic(spline: Any, x: Array, df: int | None = None, knots: Any = None, **options: Any) -> Any:
    """Centred by default, or the basis would repeat the intercept."""
    _require_room(x, (count("df", df) if df else 0) + np.size(knots))
    return spline(x, df, knots, **({"constraints": "center"} | options))


def _require_room(x: Array, width: int) -> None:
    within_limit("columns in one transform", int(width), "this one", "Use a lower degree or df.")
    require_memory(24.0 * x.size * width, "The basis", "Use a lower degree or df.")


def _elementwise(ufunc: Any, *arguments: Any) -> Array:
    if len(arguments) != ufunc.nin:
        raise ValueError(f"it takes {ufunc.nin} argument{'s' * (ufunc.nin > 1)}")
    return ufunc(*(np.asarray(argument, float) for argument in arguments))


def _where(condition: Array, then: Any, otherwise: Any) -> Array:
    undefined = np.isnan(np.asarray(condition, float))
    chosen = np.where(condition, then, otherwise)
    return np.where(undefined, np.nan, chosen) if undefined.any() else chosen


_UFUNCS = {
    name: ufunc
    for name, ufunc in vars(np).items()
    if isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and ufunc.signature is None
}
_SHORT = "log log2 log10 log1p exp expm1 sqrt abs sign floor ceil sin cos tan tanh minimum maximum"

ROW_BY_ROW: dict[str, Callable[..., Any]] = {
    **{f"np.{name}": partial(_elementwise, ufunc) for name, ufunc in _UFUNCS.items()},
    **{name: partial(_elementwise, _UFUNCS[name]) for name in _SHORT.split()},
    "logit": partial(_elementwise, logit),
    "expit": partial(_elementwise, expit),
    "np.where": _where,
    "np.clip": lambda x, low, high: np.clip(np.asarray(x, float), low, high),
    "np.round": lambda x, decimals=0: np.round(np.asarray(x, float), decimals),
    "I": lambda x: x,
}
SCALINGS: dict[str, Callable[..., Any]] = {
    "scale": scale,
    "center": partial(scale, scale=False),
    "standardize": partial(scale, ddof=0),
}
LEARNED: dict[str, Callable[..., Any]] = SCALINGS | {
    "poly": poly,
    "bs": bs,
    "ns": ns,
    "s": smooth,
    "cr": partial(_cubic, formulaic.natural_cubic_spline),
    "cc": partial(_cubic, formulaic.cyclic_cubic_spline),
}
