"""The table that `predict` returns."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from bayesreg.arrays import Array
from bayesreg.data.encoder import NewRows
from bayesreg.data.outcome import Outcome
from bayesreg.families import Parameters
from bayesreg.predict.predictive import as_labels, for_all_rows
from bayesreg.predict.quantiles import quantiles
from bayesreg.results.back_transform import BackTransform, labelled
from bayesreg.results.mixture import Draws, Mixture, Part
from bayesreg.results.uncertainty import Uncertainty, equal_tailed, tails

if TYPE_CHECKING:
    from bayesreg.results.fit import Fit

_COLUMNS = ("mean", "mean_lower", "mean_upper", "lower", "upper")
_NORMAL_NODES = ndtri(np.arange(0.5, 64) / 64)[:, None]
_NORMAL_NODES /= _NORMAL_NODES.std()


def prediction_table(
    fit: "Fit", rows: NewRows, level: float, threshold: float, back: BackTransform | None = None
) -> pd.DataFrame:
    """The means with the bounds that the fit can give, and the labels of classes."""
    outcome, values = fit.encoder.outcome, _means_and_bounds(fit, rows, level, back)
    if back is not None:
        values = _in_original_units(fit, values, level, back)
    values = for_all_rows(values, rows.complete)
    columns = dict(zip(_COLUMNS, values, strict=False))
    if outcome.family.outputs > 1:
        columns = {
            f"{name}[{label}]": column[k]
            for name, column in columns.items()
            for k, label in enumerate(outcome.classes or ())
        }
    if outcome.classes is not None:
        columns["label"] = _labels(outcome, values[0], threshold)
    if rows.block.trials is not None:
        columns["successes"] = values[0] * for_all_rows(rows.block.trials, rows.complete)
    table = pd.DataFrame(columns, rows.index)
    return labelled(table, fit.encoder, back, fit.reader.range_notes(rows))


def lazy_table(fit: "Fit", frame: Any, **options: Any) -> Any:
    """The predictions for a Dask frame, as a Dask frame."""
    # The workers need no training rows.
    predict = partial(_partition_table, replace(fit, problem=None, procedure=None), options)
    return frame.map_partitions(predict, meta=predict(frame._meta))


def _partition_table(fit: "Fit", options: dict[str, Any], rows: Any) -> pd.DataFrame:
    table, classes = fit.predict(rows, **options), fit.encoder.outcome.classes
    # A nullable type is the same in the partitions with and without missing rows.
    return table if classes is None else table.astype({"label": pd.array(list(classes)).dtype})


def _labels(outcome: Outcome, mean: Array, threshold: float) -> Array:
    if outcome.family.outputs > 1:
        codes, missing = mean.argmax(axis=0), np.isnan(mean[0])
    else:
        codes, missing = 1 * (mean > threshold), np.isnan(mean)
    return as_labels(np.where(missing, np.nan, codes), outcome.classes)


def _means_and_bounds(fit: "Fit", rows: NewRows, level: float, back: BackTransform | None) -> Array:
    """(columns, rows) or (columns, classes, rows), in the order of `_COLUMNS`."""
    draws, uncertainty = fit.components(), fit.uncertainty()
    if len(draws) > 1:
        return draws.collect(rows.block, partial(_from_draws, level, back))
    if uncertainty is None:
        return draws.collect(rows.block, lambda part: part.mixture.mean()[None])
    if fit.family.outputs > 1:
        return fit.probes().collect(rows.block, partial(_for_classes, uncertainty, level))
    root = Draws(fit.encoder, uncertainty.root.T, np.ones(0))
    cells = len(root) if fit.family.quadratic or fit.encoder.outcome.classes else len(root) + 64
    return draws.collect(rows.block, partial(_from_errors, uncertainty, root, level), cells)


def _from_draws(level: float, back: BackTransform | None, part: Part) -> Array:
    mixture = part.mixture
    means = back.mean(mixture.at.eta, mixture.at.sigma) if back else mixture.means
    new = quantiles(mixture, tails(level)) if mixture.has_interval else ()
    return np.array([mixture.average(means), *equal_tailed(means, level), *new])


def _in_original_units(fit: "Fit", values: Array, level: float, back: BackTransform) -> Array:
    """Undo the outcome's transform. The means from a posterior's draws are undone already."""
    sigmas, uncertainty = fit.components().sigmas, fit.uncertainty()
    values[3:] = np.sort(back.value(values[3:]), axis=0)
    if len(sigmas) > 1:
        return values
    eta, sigma = values[0].copy(), sigmas[0]
    values[0] = back.mean(eta, sigma)
    if uncertainty is not None:
        # The bounds lie on the joint interval of eta and sigma, where the mean changes fastest.
        # For log(y) this is Cox's interval, to first order.
        spread = uncertainty.around(np.zeros(()), sigma / np.sqrt(2 * uncertainty.df), level)[1]
        halves = np.array([values[2] - eta, np.full_like(eta, spread)])
        nudged = back.mean(eta + 1e-4 * halves[0], sigma), back.mean(eta, sigma + 1e-4 * spread)
        rises = np.array(nudged) - values[0]
        way = halves * rises / np.maximum(np.hypot(*rises), np.finfo(float).tiny)
        steps = (-1, -0.5, 0, 0.5, 1)
        means = [back.mean(eta + t * way[0], np.maximum(sigma + t * way[1], 0)) for t in steps]
        values[1:3] = np.min(means, axis=0), np.max(means, axis=0)
    return values


def _from_errors(uncertainty: Uncertainty, root: Draws, level: float, part: Part) -> Array:
    """Intervals for eta, carried through the link."""
    family, (eta, sigma, trials) = part.mixture.family, part.mixture.at
    deviations = root.product(part.rows).T
    error = np.sqrt(np.vecdot(deviations, deviations))
    columns = [*family.mean(eta), *family.mean(uncertainty.around(eta[0], error, level))]
    if not np.all(sigma > 0):
        return np.array(columns)
    if family.quadratic:
        columns.extend(uncertainty.around(eta[0], np.hypot(error, np.ravel(sigma)), level))
    elif part.mixture.has_interval:
        at = Parameters(eta + error * _NORMAL_NODES, sigma * np.ones_like(_NORMAL_NODES), trials)
        columns.extend(quantiles(Mixture(family, at), tails(level)))
    return np.array(columns)


def _for_classes(uncertainty: Uncertainty, level: float, part: Part) -> Array:
    """The delta method on each class's log odds, which keeps the bounds between 0 and 1."""
    odds = logit(np.clip(part.mixture.means, 1e-300, 1 - 1e-16))
    bounds = expit(uncertainty.around(odds[0], uncertainty.error(odds), level))
    return np.array([part.mixture.means[0], *bounds])
