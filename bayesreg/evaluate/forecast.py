"""A fit's predictions for rows whose outcome is known: new rows, or rows left out of a refit."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.evaluate.refits import Split, refits
from bayesreg.evaluate.scores import Forecast
from bayesreg.families import Family
from bayesreg.predict.quantiles import quantiles
from bayesreg.problem import Problem
from bayesreg.results.fit import Fit
from bayesreg.results.mixture import Draws, Mixture
from bayesreg.results.uncertainty import tails

# A record is (fields, rows): the log density, whether y is covered, the interval, then the mean.
LOG_DENSITY, COVERED, INTERVAL, MEAN = 0, 1, slice(2, 4), slice(4, None)


def blank_record(family: Family, rows: int) -> Array:
    return np.full((MEAN.start + family.means, rows), np.nan)


def record(mixture: Mixture, y: Array, level: float | None, logs: Array | None = None) -> Array:
    """What scoring needs of a distribution. `logs` are its components' log densities, if known."""
    fields = blank_record(mixture.family, len(y))
    fields[LOG_DENSITY] = mixture.log_density(y) if logs is None else mixture.log_average(logs)
    fields[MEAN] = mixture.mean()
    if level is None or not mixture.has_interval or not np.all(mixture.at.sigma > 0):
        return fields
    low, high = tails(level)
    if mixture.weights is None:
        lower, upper = fields[INTERVAL] = quantiles(mixture, (low, high))
        fields[COVERED] = (lower <= y) & (y <= upper)
    else:
        reached = mixture.cdf(y)
        before = mixture.family.response.below(reached, lambda: fields[LOG_DENSITY])
        fields[COVERED] = (reached >= low) & (before < high)
    return fields


def as_forecast(family: Family, block: Block, fields: Array) -> Forecast:
    """Set a record beside the outcomes of its rows."""
    mean = fields[MEAN] if family.means > 1 else fields[MEAN][0]
    covered, interval = (
        None if np.isnan(fields[part]).all() else fields[part] for part in (COVERED, INTERVAL)
    )
    known = family, block.y, block.weights, mean, block.trials
    return Forecast(*known, fields[LOG_DENSITY], covered, interval, None, block.time, block.entry)


def draws_record(draws: Draws, block: Block, level: float | None = None) -> Array:
    return draws.collect(block, lambda part: record(part.mixture, part.rows.y, level))


def fit_record(fit: Fit, block: Block, level: float | None, groups: str = "observed") -> Array:
    return draws_record(fit.components(groups, spread=True).for_rows(block), block, level)


def forecast(
    fit: Fit, block: Block, level: float | None = 0.95, groups: str = "observed"
) -> Forecast:
    """A fit's predictions for encoded rows. With `level=None` there are no intervals."""
    return as_forecast(fit.family, block, fit_record(fit, block, level, groups))


def refitted_record(
    fit: Fit, splits: Iterable[Split], level: float | None, fields: Array | None = None
) -> Array:
    """The record of the training rows, or `fields`, with each split's rows predicted by a refit."""
    problem = fit.training("Refitting")
    if fields is None:
        fields = blank_record(fit.family, len(problem.design.rows.collect()))
    for rows, found in refits(problem, splits, partial(predict_unseen, fit.refit, level)):
        fields[:, rows] = found
    return fields


def predict_unseen(
    procedure: Callable[[Problem], Fit], level: float | None, training: Problem, rows: Block
) -> Array:
    """The record of some rows, under the fit that a procedure makes on others."""
    return fit_record(procedure(training), rows, level)
