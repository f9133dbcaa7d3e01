"""Discrimination, calibration and net benefit of predictions, under any weights for their rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.design import Design
from bayesreg.data.from_arrays import ArrayEncoder
from bayesreg.data.kaplan_meier import censoring_weights
from bayesreg.data.outcome import Outcome
from bayesreg.data.rows import Block
from bayesreg.errors import InputError
from bayesreg.evaluate.concordance import concordance
from bayesreg.evaluate.forecast import as_forecast, draws_record
from bayesreg.evaluate.recalibration import (
    calibration_curve,
    calibration_line,
    curve_grid,
    weighted_quantiles,
)
from bayesreg.evaluate.scores import SCORES, Forecast
from bayesreg.families import Logistic
from bayesreg.families.responses import Response
from bayesreg.mle.fit_mle import fit_mle
from bayesreg.problem import Problem, Settings
from bayesreg.results.fit import Fit

THRESHOLDS = np.arange(1, 100) / 100
SPLITS = (0.1, 0.3, 0.5, 0.7, 0.9)  # the quantiles at which many ordered categories are split

# By name and class ("" for the outcome as a whole): a number, or a curve.
Measures = dict[tuple[str, Any], Any]


class Predicted(NamedTuple):
    """Rows, their forecast, and their mean linear predictor without the offset."""

    block: Block
    forecast: Forecast
    eta: Array

    @classmethod
    def by(cls, fit: Fit, block: Block, groups: str, most_draws: int = 10**9) -> "Predicted":
        draws = fit.components(groups, spread=True).for_rows(block)
        if (step := len(draws) // most_draws) > 1:
            draws = draws.take(np.arange(0, len(draws), step))
        rows = as_forecast(fit.family, block, draws_record(draws, block))
        return cls(block, rows, draws.averaged().product(block)[0])

    def reweighted(self, weights: Array) -> "Predicted":
        """Without the rows whose new weight is zero. The linear predictor is the only column."""
        used, rows = weights > 0, self.forecast
        own: Any = {k: x[..., used] for k, x in vars(rows).items() if isinstance(x, np.ndarray)}
        column = np.atleast_2d(self.eta)[0][:, None]
        block = replace(self.block, X=column, weights=weights, groups=None, Z=None)
        block = replace(block, completions=None).take(used)
        return Predicted(block, replace(rows, **own | {"weights": block.weights}), block.X[:, 0])


class Prediction(NamedTuple):
    """One number that was predicted for each row, beside what it stands for."""

    mean: Array
    y: Array
    weights: Array


@dataclass(frozen=True)
class Yardstick:
    """What every set of predictions of one outcome is measured by.

    Attributes
    ----------
    splits
        For ordered categories, those that are judged with all higher ones against the rest.
    grids
        For each target, the predictions at which its calibration curve is wanted.
    """

    outcome: Outcome
    splits: tuple[int, ...]
    grids: dict[Any, Array]

    @classmethod
    def of(cls, outcome: Outcome, rows: Forecast) -> "Yardstick":
        splits = np.unique(rows.y)[1:] if outcome.family.response.ranked else np.zeros(0)
        if len(splits) > len(SPLITS):
            splits = np.unique(weighted_quantiles(rows.y, rows.weights, SPLITS).clip(splits[0]))
        bare = cls(outcome, tuple(splits.astype(int)), {})
        targets = bare.targets(rows)
        if not any(np.ptp(x.y[x.weights > 0]) if x.weights.any() else 0 for x in targets.values()):
            timed = " Choose a time= with events before it, and follow-up after." * bool(
                outcome.family.timed
            )
            raise InputError(f"the outcome does not vary in the rows to validate.{timed}")
        grids = {label: curve_grid(x.mean, rows.exposure) for label, x in targets.items()}
        return replace(bare, grids=grids)

    @property
    def chances(self) -> bool:
        """Whether the targets are probabilities."""
        return not self.outcome.family.refusal("odds")

    @property
    def response(self) -> Response:
        """The kind of outcome that each target is."""
        return Logistic.response if self.chances else self.outcome.family.response

    def targets(self, rows: Any) -> dict[Any, Prediction]:
        """By class, or under "". A censored time is the event by the family's time."""
        response, classes = rows.family.response, self.outcome.classes or ()
        if rows.time is not None:
            known = rows.time, rows.y, rows.weights, rows.entry
            survived, factors = censoring_weights(rows.family.time, *known)
            return {"": Prediction(1 - rows.mean, 1.0 - survived, rows.weights * factors)}
        if response.ranked:
            return {
                f">= {classes[k]}": Prediction(
                    rows.mean[k:].sum(0), 1.0 * (rows.y >= k), rows.weights
                )
                for k in self.splits
            }
        pairs = response.against_means(rows.response, rows.mean)
        named = zip(response.mean_classes(classes) or [""], pairs, strict=True)
        return {label: Prediction(mean, y, rows.exposure) for label, (mean, y) in named}

    def measure(self, predicted: Predicted, weights: Array) -> Measures:
        """Of the rows that have some weight. A measure that they cannot give is NaN."""
        block, rows, _ = predicted = predicted.reweighted(weights)
        lines = self.outcome.family.has_intercept
        offset = block.offset if lines and block.offset is not None else np.zeros(len(block))
        with np.errstate(all="ignore"):
            found: Measures = {(name, ""): value for name, value in self._overall(predicted)}
            for label, (mean, y, counts) in self.targets(rows).items():
                own = {}
                if self.chances and "auc" not in rows.family.response.scores:
                    own["auc"] = SCORES["auc"].value(Forecast(Logistic(), y, counts, mean))
                if lines:
                    own |= calibration_line(self.response, y, mean, offset, counts)
                own |= calibration_curve(self.response, y, mean, counts, self.grids[label])
                if self.chances:
                    own["net_benefit"] = net_benefit(y, mean, counts)
                found |= {(name, label): value for name, value in own.items()}
        return found

    def _overall(self, predicted: Predicted) -> Iterator[tuple[str, float]]:
        (block, rows, eta), family = predicted, self.outcome.family
        suited = family.response.scores
        if family.response.ranked:  # the order of the categories stands for that of times
            eta = eta if block.offset is None else eta + block.offset
            yield "concordance", concordance(-eta, rows.y, np.ones(len(eta)), rows.weights)[0]
        if "rmse" in suited:
            mean = np.average(rows.response, weights=rows.exposure)
            spread = np.average((rows.response - mean) ** 2, weights=rows.exposure)
            yield "r_squared", 1 - SCORES["mse"].value(rows) / spread
        # The density of an event time depends too much on the baseline's knots.
        idle = ["mae"] * ("brier" in suited) + ["log_score"] * (rows.time is not None)
        for name in ("concordance", "auc", "brier", "rmse", "mae", "log_score"):
            if name in suited and name not in idle:
                yield name, SCORES[name].value(rows)
        if not family.has_intercept:
            yield "calibration_slope", self._own_slope(block)

    def _own_slope(self, block: Block) -> float:
        """That of the family's MLE on the one column, with new cutpoints or a new baseline."""
        if np.ptp(block.X) <= 1e-10 * np.abs(block.X).max():
            return np.nan
        encoder = ArrayEncoder.of(self.outcome, False, ("eta",), (), False)
        design = Design(block, encoder, np.ones(len(block), bool), None)
        try:
            return float(fit_mle(Problem(design, Settings())).values[0])
        except InputError:
            return np.nan


def net_benefit(y: Array, risk: Array, weights: Array) -> Array:
    """At each threshold: true positives, less false ones at the threshold's odds, for one row."""
    passed, size = np.searchsorted(THRESHOLDS, risk, side="right"), len(THRESHOLDS) + 1
    true, false = (
        np.bincount(passed, weights * x, size)[::-1].cumsum()[-2::-1] for x in (y, 1 - y)
    )
    return (true - false * THRESHOLDS / (1 - THRESHOLDS)) / weights.sum()
