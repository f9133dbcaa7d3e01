"""Observed against predicted means, in groups of rows with like predictions."""

from typing import NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.evaluate.scores import Forecast

GROUPS = 10
_FEWEST_ROWS = 10  # in a group, so that no point stands for one row


class Groups(NamedTuple):
    """For each group: the two means, the standard error of their gap, and its weight."""

    predicted: Array
    observed: Array
    error: Array
    size: Array


def calibration(rows: Forecast, weights: Array | None = None) -> list[Groups]:
    """The groups of each class, or a single set for any other outcome."""
    weights = rows.weights if weights is None else weights
    trials = np.ones(len(weights)) if rows.trials is None else rows.trials
    response = rows.family.response
    return [
        _groups(mean, y, response.trial_variance(y, mean, rows.weights), weights, trials)
        for mean, y in response.against_means(rows.response, rows.mean)
    ]


def _groups(mean: Array, y: Array, variance: Array, weights: Array, trials: Array) -> Groups:
    count = int(np.clip(len(y) // _FEWEST_ROWS, 1, GROUPS))
    # Rows with equal predictions share a group, though rounding may differ between them.
    rounded = np.round((mean - mean.min()) / (np.ptp(mean) + 1e-9 * abs(mean).max() or 1), 6)
    ordered = np.sort(rounded)
    middle = (np.searchsorted(ordered, rounded) + np.searchsorted(ordered, rounded, "right")) / 2
    group = np.unique((middle * count / len(y)).astype(int), return_inverse=True)[1]
    exposure = weights * trials
    size = np.bincount(group, exposure)
    predicted, observed = (np.bincount(group, exposure * x) / size for x in (mean, y))
    # Outliers and overdispersion have their own checks, so here they only widen the errors.
    scatter = np.bincount(
        group, exposure * trials * (y - mean - (observed - predicted)[group]) ** 2
    )
    error = np.sqrt(np.maximum(np.bincount(group, exposure * variance), scatter)) / size
    shown = np.bincount(group) >= min(_FEWEST_ROWS // 2, len(y))
    return Groups(predicted[shown], observed[shown], error[shown], size[shown])
