"""The calibration line and curve: regressions of the outcome on the link of its prediction.

A bootstrap runs thousands of them, on few columns. So the spline and the quantiles are written out
here: those of `formula.splines` and NumPy take four times as long, and refuse the tied knots and
the zero weights that a resample can have.
"""

from typing import Any

import numpy as np

from bayesreg.arrays import Array
from bayesreg.families.responses import Response
from bayesreg.mle.line_search import line_search

KNOTS = (0.05, 0.35, 0.65, 0.95)  # the quantiles that rms takes for a spline with four knots
CURVE_POINTS = 50
MOST_STEPS = 30


def calibration_line(
    response: Response, y: Array, mean: Array, offset: Array, weights: Array
) -> dict[str, float]:
    """The regression of the outcome on the link of the prediction.

    An offset keeps its slope of 1, since the model has not estimated it.
    """
    own = (line := response.to_line(mean)) - offset
    centre, sd, intercept, slope = own.mean(), own.std(), np.nan, np.nan
    if sd > 1e-10 * np.abs(line).max():
        columns = np.column_stack([np.ones(len(y)), (own - centre) / sd])
        level, rise = _regression(response, y, columns, offset, weights)
        intercept, slope = level - rise / sd * centre, rise / sd
    return {"calibration_slope": slope, "calibration_intercept": intercept}


def calibration_curve(
    response: Response, y: Array, mean: Array, weights: Array, grid: Array
) -> dict[str, Any]:
    """The shift that the link of the prediction needs, and the outcome's spline on that link."""
    line = response.to_line(mean)
    knots, rounding = weighted_quantiles(line, weights, KNOTS), 1e-10 * np.abs(line).max()
    knots = knots if np.ptp(knots) > rounding else np.array([line.min(), line.max()])
    knots = knots[np.r_[True, np.diff(knots) > rounding]]
    [shift] = _regression(response, y, np.ones((len(y), 1)), line, weights)
    coefs = _regression(response, y, _spline(line, knots), 0 * line, weights, settle=False)
    curve = response.from_line(_spline(response.to_line(grid), knots) @ coefs)
    return {"calibration_in_the_large": shift, "calibration": curve}


def curve_grid(predictions: Array, weights: Array) -> Array:
    """Some of the middle 98% of the predictions, evenly spaced. In a gap, no curve is known."""
    low, high = weighted_quantiles(predictions, weights, (0.01, 0.99))
    ordered = np.sort(predictions)
    return np.unique(ordered[np.searchsorted(ordered, np.linspace(low, high, CURVE_POINTS))])


def weighted_quantiles(x: Array, weights: Array, shares: Any) -> Array:
    order = np.argsort(x)
    reached = np.cumsum(weights[order])
    return x[order[np.searchsorted(reached, np.multiply(shares, reached[-1]))]]


def _spline(x: Array, knots: Array) -> Array:
    """A constant, and a cubic spline that is straight beyond the outer knots."""
    if len(knots) < 2:
        return np.ones((len(x), 1))
    x, knots = ((each - knots[0]) / (knots[-1] - knots[0]) for each in (x, knots))
    cubes = np.maximum(x[:, None] - knots, 0)
    cubes *= cubes * cubes
    bends = (cubes[:, :-1] - cubes[:, -1:]) / (1 - knots[:-1])
    return np.column_stack([np.ones(len(x)), x, bends[:, :-1] - bends[:, -1:]])


def _regression(
    response: Response, y: Array, X: Array, offset: Array, weights: Array, settle: bool = True
) -> Array:
    """Quasi-likelihood coefficients by Fisher scoring. The first column is the constant.

    Where the outcome is separated they do not `settle`, and are NaN if they have to.
    """

    def derivatives(coefs: Array) -> tuple[Array, Array]:
        mean = response.from_line(X @ coefs + offset)
        stretch = response.stretch(mean)
        # With outcomes that are one stretch off, a scale that is estimated comes out as 1.
        gain = weights * stretch / response.trial_variance(mean + stretch, mean, weights)
        return (gain * (y - mean)) @ X, (X.T * (gain * stretch)) @ X

    def attempt(share: float) -> tuple[bool, tuple[Array, Array]]:
        """A step is too long if it ends on a slope that is nearly as steep as it began."""
        further = derivatives(coefs + share * step)
        return bool(step @ further[0] > -0.5 * (step @ score)), further

    total, coefs = weights.sum(), np.zeros(X.shape[1])
    coefs[0] = response.to_line(weights @ y / total) - weights @ offset / total
    score, information = derivatives(coefs)
    tolerance = 1e-5 * max(1, np.abs(response.to_line(y)).max() / 100)  # y may have large units
    for _ in range(MOST_STEPS):
        try:
            step = np.linalg.solve(information, score)
        except np.linalg.LinAlgError:
            break
        if np.abs(step).max() <= tolerance:
            return coefs + step
        share, further = line_search(attempt)
        if not share:
            break
        coefs, (score, information) = coefs + share * step, further
    return coefs * np.nan if settle else coefs
