"""The training rows, or a sample of them, beside what a fit predicts for each."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.evaluate import psis
from bayesreg.evaluate.forecast import forecast
from bayesreg.evaluate.loo import Loo, in_one_pass
from bayesreg.evaluate.scores import Forecast
from bayesreg.problem import Problem
from bayesreg.results.describe import FEW_ROWS
from bayesreg.results.fit import Fit
from bayesreg.results.mixture import RowBatch
from bayesreg.results.posterior_sample import PosteriorSample

AnyFit = TypeVar("AnyFit", bound=Fit)

MOST_ROWS = 4000
_CDF_DRAWS = 500  # a cdf is slow, and this many draws place a row well enough
_BUDGET = 30_000_000  # predicted means, which take about half a second
_PRODUCTS_FOR_A_MEAN = 200  # of a coefficient and a predictor, in the same time


@dataclass(frozen=True, eq=False)
class Examination:
    """Predictions for the checked rows: leave-one-out for a posterior, and else in-sample.

    Attributes
    ----------
    fit
        With the checked rows as its training rows.
    total
        How many rows it was really fitted on.
    below, reached, variance : (rows,)
        P(Y < y), P(Y <= y) and the variance of Y. NaN for classes.
    step
        The predictions use every `step`-th draw.
    """

    fit: Fit
    total: int
    block: Block
    index: pd.Index
    fitted: Forecast
    loo: Loo | None
    below: Array
    reached: Array
    variance: Array
    step: int

    @property
    def sampled(self) -> bool:
        return len(self.block) < self.total

    @property
    def weights(self) -> Array:
        return effective_weights(self.fit, self.block, self.total)

    @property
    def flexible(self) -> bool:
        """Whether the coefficients and the groups' effects together can follow single rows."""
        effects = sum(term.count * term.width for term in self.fit.encoder.groups)
        return is_flexible(self.fit, self.block, effects)

    @property
    def honest(self) -> bool:
        """Whether the predictions are about as good as those for new rows would be."""
        if self.loo is None:
            return not self.flexible
        return len(self.loo.bad) <= len(self.block) / 10

    @property
    def forecast(self) -> Forecast:
        """The means to calibrate.

        Leaving a row out moves its prediction away from its outcome. Where predictions barely
        differ, that alone would sort the rows, so it is used only where it is needed.
        """
        return self.loo.forecast if self.loo is not None and self.flexible else self.fitted

    def place_shares(self, places: Array) -> Array:
        """The share of outcomes at or below these quantiles of their predictive distributions.

        A discrete outcome is spread evenly over its step of the cdf.
        """
        step = np.maximum(self.reached - self.below, 1e-12)
        inside = np.clip((places[:, None] - self.below) / step, 0, 1)
        return inside @ self.weights / self.weights.sum()


def single_draws(fit: Fit, block: Block, total: int) -> bool:
    """Whether a heavy row is still one observation: in a survey, or in a sample of the rows."""
    return len(block) < total or fit.settings.sampling_weights


def effective_weights(fit: Fit, block: Block, total: int) -> Array:
    """What each of these rows, out of `total`, counts for in a test (Kish's effective size)."""
    weights = block.weights
    return weights * (weights.sum() / (weights @ weights) if single_draws(fit, block, total) else 1)


def is_flexible(fit: Fit, block: Block, effects: int = 0) -> bool:
    """Whether the fit has the freedom to follow single rows."""
    rank = fit.family.rank
    slopes = rank * len(fit.encoder.columns)
    if hasattr(fit, "df"):
        slopes = fit.df - rank * fit.encoder.constants
    return fit.n * block.weights.sum() / block.exposure.sum() < FEW_ROWS * (slopes + effects)


def obstacle(fit: Fit) -> str:
    """Why the fit cannot be held against its rows."""
    if isinstance(fit, PosteriorSample) and not fit.converged:
        return "The checks against the data need draws that have converged."
    if fit.problem is None:
        return "The fit was saved without its rows. Load it with br.load(path, data=...)."
    if not fit.encoder.knows_groups:
        return "The fit was saved without its groups' effects. Save it with groups=True."
    if not fit.family.noise(fit.parameter_draws()[1].mean()) > 1e-7 * fit.problem.unit:
        return "The fit passes through every row, which leaves no errors to check."
    return ""


def examine(fit: Fit) -> Examination:
    """Predict the training rows, or `MOST_ROWS` of them."""
    problem = fit.training("This check")
    fit = on_some_rows(fit)
    rows, draws = fit.training("This check").design.as_new_rows(), fit.components()
    place = partial(_placed, fit.encoder.outcome.classes is not None)
    if isinstance(fit, PosteriorSample) and len(draws) >= psis.FEWEST_DRAWS:
        # Many classes or columns get fewer draws.
        products = fit.family.outputs * rows.block.X.size / _PRODUCTS_FOR_A_MEAN
        cost = len(draws) * (fit.family.means * len(rows.block) + products)
        step = max(min(int(cost / _BUDGET), len(draws) // _CDF_DRAWS), 1)
        # Single rows are left out even from groups, since the checks are about those.
        loo, fitted, placed = in_one_pass(fit, step, place)
    else:
        step, loo, fitted = 1, None, forecast(fit, rows.block, None)
        placed = draws.collect(rows.block, place)
    below, reached, variance = placed
    return Examination(
        fit, row_count(problem), rows.block, rows.index, fitted, loo, below, reached, variance, step
    )


def row_count(problem: Problem) -> int:
    rows: Any = problem.design.rows
    return rows.count if problem.design.partitioned else len(rows)


def on_some_rows(fit: AnyFit, most: int = MOST_ROWS) -> AnyFit:
    """The same fit, holding a seeded sample of its rows in memory if it has too many."""
    problem = fit.training("This check")
    design, total = problem.design, row_count(problem)
    if design.index is None:
        rows: Any = design.rows
        frame = rows.frame.sample(frac=min(most / total, 1), random_state=0)
        block = replace(rows, frame=frame, count=min(most, total)).collect()
        index = pd.RangeIndex(len(block))
    elif total > most:
        chosen = np.sort(np.random.default_rng(0).choice(total, most, replace=False))
        block, index = design.rows.collect().take(chosen), design.index[chosen]
    else:
        return fit
    some = replace(design, rows=block, index=index, kept=np.ones(len(block), bool), table=None)
    return replace(fit, problem=replace(problem, design=some))


def _placed(classes: bool, part: RowBatch) -> Array:
    if classes:
        return np.full((3, len(part.rows)), np.nan)
    return np.array([*part.mixture.thinned(_CDF_DRAWS).steps(part.rows.y), part.mixture.variance()])
