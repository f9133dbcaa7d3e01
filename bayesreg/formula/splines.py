"""Spline bases, with their knots where R's `bs` and `ns` put them."""

from typing import Any

import numpy as np
from formulaic.transforms import basis_spline

from bayesreg.arrays import Array


def b_spline(
    x: Array, df: int | None, knots: Any, degree: int, state: dict[str, Any], **options: Any
) -> Array | dict[Any, Array]:
    """Beyond the training range the outer polynomials go on."""
    if not state:
        fixed = degree + bool(options.get("include_intercept"))
        bounds = options.get("lower_bound"), options.get("upper_bound")
        low, inner, high = _knots(x, df, knots, fixed, *bounds)
        # A knot on a bound would let the curve jump there. Its column stays, as zeros, so that
        # every training fold has the same columns.
        inside = inner[(low < inner) & (inner < high)]
        state.update(lower_bound=low, upper_bound=high, idle=len(inner) - len(inside))
        state["knots"] = np.pad([low, *inside, high], degree, mode="edge").tolist()
    options = {"extrapolation": "extend"} | options
    basis = dict(basis_spline(x, degree=degree, _state=state, **options))
    first, idle = max(basis, default=0) + 1, min(int(state.get("idle", 0)), df or np.size(knots))
    return basis | dict.fromkeys(range(first, first + idle), np.zeros(len(x)))


def natural_spline(
    x: Array,
    df: int | None,
    knots: Any,
    state: dict[str, Any],
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Array:
    """Cubic B-splines, combined so that they are straight at the bounds and beyond them."""
    from scipy.interpolate import BSpline  # slow to import

    if not state:
        low, inner, high = _knots(x, df, knots, 1, lower_bound, upper_bound)
        if low == high or np.isin(inner, [low, high]).any():
            raise ValueError("its knots fall on the least or greatest value. Give knots=[...]")
        state["knots"] = np.pad([low, *inner, high], 3, mode="edge").tolist()
    padded = np.asarray(state["knots"])
    bounds, each = padded[[0, -1]], np.eye(len(padded) - 4)[:, 1:]
    bends = BSpline(padded, each, 3)(bounds, nu=2)
    spline = BSpline(padded, each @ np.linalg.qr(bends.T, mode="complete").Q[:, 2:], 3)
    inside = np.clip(x, *bounds)
    return spline(inside) + (x - inside)[:, None] * spline(bounds, nu=1)[1 * (x > inside)]


def _knots(
    x: Array, df: int | None, knots: Any, fixed: int, low: float | None, high: float | None
) -> tuple[float, Array, float]:
    """The bounds and the knots between them. `fixed` is the basis's width without any knot."""
    low, high = float(x.min() if low is None else low), float(x.max() if high is None else high)
    if df is None:
        inner = np.sort(np.array([] if knots is None else knots, float).ravel())
        if not (np.diff([low, *inner, high]) >= 0).all():
            raise ValueError(
                "the knots must lie within the range of the values, "
                "or set lower_bound and upper_bound"
            )
        return low, inner, high
    if knots is not None or df < fixed:
        raise ValueError(f"give either knots, or a df of at least {fixed}")
    inner = np.quantile(x[(low <= x) & (x <= high)], np.linspace(0, 1, df - fixed + 2)[1:-1])
    # Quantiles on a floor or ceiling move an eighth of the way to the nearest other knot.
    for bound in (low, high):
        if (others := inner[inner != bound]).size:
            inner[inner == bound] += (others[np.abs(others - bound).argmin()] - bound) / 8
    return low, inner, high


def learn_smooth(x: Array, k: int) -> dict[str, Array]:
    """The knots of a penalised natural cubic spline, and the values there of each of its wiggles.

    With values v and second derivatives c at the inner knots, D v = B c and the integral of the
    squared second derivative is c' B c, for the tridiagonal D and B below. With B = L L', the
    columns of inv(D) L thus have the identity as their penalty. Neither taking out their straight
    part nor rotating them changes that. They are scaled so that independent effects with an sd of 1
    give a curve whose mean square over the rows is 1 on average.
    """
    distinct, rows = np.unique(x, return_counts=True)
    knots = np.quantile(distinct, np.linspace(0, 1, min(k, len(distinct))))
    if len(knots) < 3:
        return {"knots": knots, "values": np.empty((len(knots), 0))}
    place = (knots - knots[0]) / np.ptp(knots)
    gap = np.diff(place)

    def tridiagonal(middle: Array, beside: Array) -> Array:
        return np.diag(middle) + np.diag(beside, 1) + np.diag(beside, -1)

    D = tridiagonal(-1 / gap[:-1] - 1 / gap[1:], 1 / gap[1:-1])
    B = tridiagonal((gap[:-1] + gap[1:]) / 3, gap[1:-1] / 6)
    bent = np.pad(np.linalg.solve(D, np.linalg.cholesky(B)), [(1, 1), (0, 0)])
    values = np.c_[np.ones(len(knots)), place, bent]
    at_rows = wiggles(distinct, {"knots": knots, "values": values})
    R: Any = np.linalg.qr(at_rows * np.sqrt(rows / len(x))[:, None], mode="r")
    _, sizes, rotation = np.linalg.svd(R[2:, 2:])
    bent = (bent - values[:, :2] @ np.linalg.solve(R[:2, :2], R[:2, 2:])) @ rotation.T
    return {"knots": knots, "values": bent * np.copysign(1 / np.linalg.norm(sizes), bent[0])}


def wiggles(x: Array, state: dict[str, Any]) -> Array:
    """The penalised columns of a smooth. Beyond the training range they go straight on."""
    from scipy.interpolate import CubicSpline  # slow to import

    knots, values = state["knots"], state["values"]
    if not values.size:
        return np.empty((len(x), 0))
    spline = CubicSpline((knots - knots[0]) / np.ptp(knots), values, bc_type="natural")
    place = (x - knots[0]) / np.ptp(knots)
    inside = np.clip(place, 0, 1)
    return spline(inside) + (place - inside)[:, None] * spline([0, 1], nu=1)[1 * (place > 1)]
