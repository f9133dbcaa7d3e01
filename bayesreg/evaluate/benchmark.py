"""How well whole fitting procedures predict, by nested cross-validation on shared folds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.errors import InputError
from bayesreg.evaluate.folds import Plan, fold_labels, independent_units, plan_of
from bayesreg.evaluate.forecast import as_forecast, blank_record, predict_unseen
from bayesreg.evaluate.formula_folds import model_folds
from bayesreg.evaluate.outside_estimators import estimator_procedure
from bayesreg.evaluate.refits import refits, whole_folds
from bayesreg.evaluate.resampling import as_unseen
from bayesreg.evaluate.scores import SCORES, score_table
from bayesreg.evaluate.whole_groups import left_out_notes
from bayesreg.impute.completed import first_table
from bayesreg.machine import counter
from bayesreg.mle.fit_mle import fit_mle
from bayesreg.problem import Problem
from bayesreg.problem.views import intercept_only
from bayesreg.results.display import Displayed, Page, amount
from bayesreg.results.fit import Fit

LEVEL = 0.95


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark(Displayed):
    """Scores of several procedures, one row for each.

    Attributes
    ----------
    scores
        On rows that were left out. Each score comes with `_se`, and with `_diff` and `_diff_se`
        for its paired difference from `baseline`.
    in_sample
        The same scores of each fit to all rows, on those rows.
    failed
        In how many folds each procedure gave no fit. Its scores are then NaN.
    """

    scores: pd.DataFrame
    in_sample: pd.DataFrame
    failed: pd.Series
    baseline: Any
    folds: str
    n: float
    notes: tuple[str, ...]

    def page(self) -> Page:
        tables = {}
        for name in (name for name in self.scores.columns if name in SCORES):
            table = self.scores[[name + suffix for suffix in ("", "_se", "_diff", "_diff_se")]]
            table = table.set_axis(["held out", "se", "difference", "se of it"], axis=1)
            better = ["", " (higher is better)", " (lower is better)"][SCORES[name].sign]
            if table["held out"].notna().any():
                tables[name + better] = table.assign(**{"in sample": self.in_sample[name]})
        facts = {"Rows": amount(self.n), "Folds": self.folds, "Baseline": str(self.baseline)}
        return Page("Nested cross-validation", facts, tables, self.notes)


class Entry(NamedTuple):
    """`predict(training, rows)` fits on a problem and returns a record of forecasts for rows."""

    problem: Problem
    predict: Callable[[Problem, Block], Array]


def benchmark(procedures: Mapping[Any, Any], folds: Any = None) -> Benchmark:
    """Score fitting procedures on rows that they have not seen.

    Every procedure is repeated in each fold, with all that it chooses from the data: scaling,
    transforms, lambda and predictors. A model without predictors is added as "null".

    Parameters
    ----------
    procedures
        By name: a fit such as `model.map()`, a method such as `model.mle` (which serves even if
        it fails on all rows), or a scikit-learn estimator. Estimators get the columns of the first
        model. Differences are from the first procedure that fits in every fold.
    folds
        As in `Model`; by default those of the first model. A count keeps the groups of any
        model's formula whole.

    Examples
    --------
    >>> import bayesreg as br
    >>> model = br.Model("progression ~ .", br.datasets.diabetes(), prior=br.Laplace())
    >>> result = br.benchmark({"LASSO": model.map, "MLE": model.mle}, folds=5)
    >>> list(result.scores.index), bool(result.scores.loc["null", "rmse_diff"] > 15)
    (['LASSO', 'MLE', 'null'], True)
    """
    entries, first = _entries(procedures)
    problems = [entry.problem for entry in entries.values()]
    plan, block = _shared_plan(problems, first, folds), first.design.rows.collect()
    repeats, units = fold_labels(first, plan), independent_units(first, plan)
    errors: dict[Any, list[InputError]] = {name: [] for name in entries}
    total = sum(labels.max() + 1 for labels in repeats)
    with counter("Refitting", total * len(entries)) as advance:
        records = [
            {name: _held_out(x, labels, errors[name], advance) for name, x in entries.items()}
            for labels in repeats
        ]
    baseline = min(errors, key=lambda name: bool(errors[name]))
    notes = [
        f"{name} has no fit in {len(found)} of {total} folds, and so no score: {found[0]}"
        for name, found in errors.items()
        if found
    ]
    notes += left_out_notes(problems, repeats[0])

    def table(by_name: dict[Any, Array]) -> pd.DataFrame:
        forecasts = {
            name: replace(as_forecast(entries[name].problem.family, block, fields), units=units)
            for name, fields in by_name.items()
        }
        return score_table(forecasts, baseline)

    in_sample = table({name: _in_sample(name, entry, notes) for name, entry in entries.items()})
    return Benchmark(
        sum(map(table, records)) / len(records),
        in_sample[[name for name in in_sample.columns if name in SCORES]],
        pd.Series({name: len(found) for name, found in errors.items()}),
        baseline,
        plan.describe(repeats[0].max() + 1),
        float(block.weights.sum()),
        tuple(notes),
    )


def _shared_plan(problems: list[Problem], first: Problem, folds: Any) -> Plan:
    asked = first.folds if folds is None else folds
    if isinstance(asked, Integral):
        for problem in problems:
            if isinstance(plan := model_folds(asked, problem.design), Plan):
                return plan
    return plan_of(first, folds)


def _entries(procedures: Any) -> tuple[dict[Any, Entry], Problem]:
    if not isinstance(procedures, Mapping):
        raise InputError('procedures must be a dict, such as {"LASSO": model.map}.')
    ours = {name: found for name, given in procedures.items() if (found := _ours(name, given))}
    if not ours:
        raise InputError("at least one procedure must come from a br.Model, which holds the rows.")
    first = next(iter(ours.values())).problem
    for name, entry in ours.items():
        _require_same_rows(name, entry.problem, first)
    entries = {
        name: ours.get(name) or Entry(first, estimator_procedure(name, given, first))
        for name, given in procedures.items()
    }
    null = partial(predict_unseen, lambda x: fit_mle(intercept_only(first_table(x).fixed)), LEVEL)
    entries.setdefault("null", Entry(first, null))
    return entries, first


def _ours(name: Any, given: Any) -> Entry | None:
    if isinstance(given, Fit):
        given.known_recipe(repr(name))
        return Entry(given.training("A benchmark"), partial(predict_unseen, given.refit, LEVEL))
    model = getattr(given, "__self__", None)
    if model is None or not hasattr(model, "from_problem"):
        return None

    def procedure(training: Problem) -> Fit:
        return given.__func__(model.from_problem(training))

    if given.__name__ not in ("mle", "map", "sample", "best_subset", "unit_weights"):
        raise InputError(f"{name!r} must make a fit, and model.{given.__name__}() does not.")
    return Entry(model.problem, partial(predict_unseen, procedure, LEVEL))


def _require_same_rows(name: Any, problem: Problem, first: Problem) -> None:
    if problem.design.partitioned:
        raise InputError("a benchmark refits on parts of the rows, so it needs data in memory.")
    mine, other = (each.design.rows.collect() for each in (problem, first))
    same = all(
        np.array_equal(getattr(mine, part), getattr(other, part))
        for part in ("y", "weights", "exposure", "time", "entry")
    )
    if not same or not problem.design.as_new_rows().index.equals(first.design.as_new_rows().index):
        raise InputError(
            f"{name!r} has other rows, outcomes or weights than the first model ({len(mine):,} "
            f"rows against {len(other):,}). Drop incomplete rows first, and use one event class."
        )
    if mine.time is not None and problem.family.time != first.family.time:  # type: ignore[attr-defined]
        raise InputError(
            f"{name!r} predicts for another time than the first model, so their Brier scores "
            "cannot be compared. Give both the same br.Cox(time=...)."
        )


def _held_out(entry: Entry, labels: Array, errors: list[InputError], advance: Any) -> Array:
    fields = blank_record(entry.problem.family, len(labels))
    for rows, found in refits(entry.problem, whole_folds(labels), entry.predict, errors):
        fields[:, rows] = found
        advance(1)
    return fields


def _in_sample(name: Any, entry: Entry, notes: list[str]) -> Array:
    block = as_unseen(problem := entry.problem, problem)
    try:
        return entry.predict(problem, block)
    except InputError as error:
        notes.append(f"{name} has no fit to all rows: {error}")
        return blank_record(entry.problem.family, len(block))
