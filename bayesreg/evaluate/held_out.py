"""Predictions of several fits for the same rows, none of which the predicting fit has seen."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.errors import InputError
from bayesreg.evaluate.forecast import as_forecast, blank_record, forecast, refitted_record
from bayesreg.evaluate.loo import leave_one_out
from bayesreg.evaluate.refits import single_observations, whole_folds
from bayesreg.evaluate.scores import Forecast
from bayesreg.evaluate.whole_groups import (
    FOLDS,
    GroupFolds,
    chosen_folds,
    left_out_notes,
    row_units,
)
from bayesreg.predict.group_choice import group_notes, read_rows
from bayesreg.results.fit import Fit
from bayesreg.results.posterior_sample import PosteriorSample

MOST_REFITS = 200
OUTCOME = ("y", "trials", "time", "entry")


class HeldOut(NamedTuple):
    """Each fit's forecast and how it was made, for the rows in `index`."""

    forecasts: dict[str, Forecast]
    methods: dict[str, str]
    index: pd.Index
    notes: tuple[str, ...]


def on_test_rows(
    fits: Mapping[str, Fit], data: Any, y: Any, level: float, groups: str, **extras: Any
) -> HeldOut:
    """Predict the rows of `data` that are complete for every fit."""
    read = {
        name: read_rows(fit, data, groups, y, outcome=True, **extras) for name, fit in fits.items()
    }
    common = np.logical_and.reduce([rows.complete for rows in read.values()])
    if not common.any():
        raise InputError("no row of the test data has the outcome and every fit's predictors.")
    blocks = {
        name: rows.block if common[rows.complete].all() else rows.block.take(common[rows.complete])
        for name, rows in read.items()
    }
    if pair := _differing(blocks, *OUTCOME):
        raise InputError(f"{pair} predict different outcomes, so their scores cannot be compared.")
    weighted = {name: block for name, block in blocks.items() if (block.weights != 1).any()}
    if weighted and (pair := _differing(weighted, "weights")):
        raise InputError(f"{pair} weight the test rows differently. Give both the same weights.")
    weights = next(iter((weighted or blocks).values())).weights
    units = None
    if any(fit.settings.sampling_weights for fit in fits.values()):
        weights, units = weights / weights.mean(), np.arange(len(weights))
    forecasts = {
        name: replace(
            forecast(fit, replace(blocks[name], weights=weights), level, groups), units=units
        )
        for name, fit in fits.items()
    }
    lost = np.count_nonzero(~common)
    note = f"{lost:,} of the {len(common):,} test rows lack a value, and no fit is scored on them."
    index = next(iter(read.values())).index[common]
    about = (x for name, fit in fits.items() for x in group_notes(fit, blocks[name], groups)[1])
    notes = (*([note] if lost else []), *dict.fromkeys(about))
    return HeldOut(forecasts, dict.fromkeys(fits, "test data"), index, notes)


def on_training_rows(
    fits: Mapping[str, Fit], level: float, refit: bool | int, leave_out: str | None
) -> HeldOut:
    """Predict each training row without it, by importance sampling or by refitting."""
    purpose = "A comparison without test data"
    rows = {name: fit.training(purpose).design.as_new_rows() for name, fit in fits.items()}
    blocks = {name: new.block for name, new in rows.items()}
    if pair := _differing(rows, "index") or _differing(blocks, *OUTCOME, "weights"):
        raise InputError(
            f"{pair} were fitted on different rows, outcomes or weights, so their leave-one-out "
            "scores cannot be compared. Drop the incomplete rows before fitting, or pass test data."
        )
    forecasts, methods = {}, {}
    problems = [fit.training(purpose) for fit in fits.values()]
    folds = chosen_folds(problems, leave_out)
    notes = list(left_out_notes(problems, None if folds is None else folds.labels))
    for name, fit in fits.items():
        if (
            folds is None
            and isinstance(fit, PosteriorSample)
            and (fit.tuned_by is None or fit.recipe is None)
        ):
            loo = leave_one_out(fit, refit, level)
            forecasts[name], methods[name] = (
                loo.forecast,
                "PSIS-LOO" + ", optimistic" * loo.optimistic,
            )
            notes += [f"{name}: {note}" for note in loo.notes if note not in loo.group_notes]
        else:
            forecasts[name], methods[name], failure = _refitted(fit, blocks[name], level, folds)
            if failure:
                notes.append(f"{name} has no score: without some rows, {failure}")
    return HeldOut(forecasts, methods, next(iter(rows.values())).index, tuple(notes))


def _differing(things: Mapping[str, Any], *fields: str) -> str:
    """The names of two things that differ in one of these fields, or nothing."""
    (first, reference), *others = things.items()
    for name, thing in others:
        for field in fields:
            ours, theirs = getattr(reference, field), getattr(thing, field)
            same = ours.equals(theirs) if field == "index" else np.array_equal(ours, theirs)
            if not same:
                return f"{first!r} and {name!r}"
    return ""


def _refitted(
    fit: Fit, block: Block, level: float, folds: GroupFolds | None
) -> tuple[Forecast, str, str]:
    """The forecast from refits, their name, and the reason if one of them was refused."""
    problem = fit.training("Refitting")
    fit.known_recipe()  # its lack is the caller's error, and no failure of one refit
    if folds is None:
        exact = len(block) <= (FOLDS if fit.tuned_by else MOST_REFITS)
        method, units = "exact LOO" if exact else f"{FOLDS}-fold CV", row_units(problem)
        parts = _parts(block, len(block) if exact else FOLDS, fit.settings.cv_seed)
        splits = list(single_observations(problem, parts))
    else:
        splits, units, method = whole_folds(folds.labels), folds.units, folds.method
    try:
        fields, failure = refitted_record(fit, splits, level), ""
    except InputError as error:
        fields, failure = blank_record(fit.family, len(block)), str(error)
    return replace(as_forecast(fit.family, block, fields), units=units), method, failure


def _parts(block: Block, count: int, seed: int) -> list[Array]:
    """Assign the rows in the order of y, so that every fold has its share of each class."""
    shuffled = np.random.default_rng(seed).permutation(len(block))
    order = shuffled[np.argsort(block.y[shuffled], kind="stable")]
    return [order[start::count] for start in range(count)]
