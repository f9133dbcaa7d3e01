"""How well a fit predicts: on new rows, or by a bootstrap of the whole procedure."""

import math
import secrets
import time
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from bayesreg.arrays import Array
from bayesreg.data.frames import as_frame
from bayesreg.data.rows import Block
from bayesreg.errors import ConvergenceWarning, InputError, count
from bayesreg.evaluate.folds import plan_of
from bayesreg.evaluate.performance import THRESHOLDS, Measures, Predicted, Yardstick, net_benefit
from bayesreg.evaluate.resampling import Urn, as_unseen, resampled
from bayesreg.evaluate.scores import Forecast
from bayesreg.evaluate.whole_groups import grouped_plan
from bayesreg.machine import counted, in_threads, single_threaded_blas
from bayesreg.mle.separation import SeparationError
from bayesreg.predict.group_choice import group_notes, read_rows
from bayesreg.problem import Problem
from bayesreg.results.describe import class_facts
from bayesreg.results.display import Displayed, Page, amount, percent
from bayesreg.results.fit import Fit
from bayesreg.results.uncertainty import checked_share, tails

ROUNDS, ROUNDS_ON_NEW_ROWS = 200, 500
FEWEST_UNITS = 5
MOST_UNITS = 10_000  # in a resample of new rows; the spread is then scaled to all of them
MOST_DRAWS = 400  # of a refitted posterior
FEW_EVENTS = 30
QUICK_ROUND = 0.015  # seconds; such a round is nearly all Python, which threads only slow down
_COLUMNS = ["apparent", "estimate", "lower", "upper"]
_BOUNDS = {
    **dict.fromkeys(("auc", "concordance"), (0.0, 1.0)),
    **dict.fromkeys(("brier", "rmse", "mae"), (0.0, np.inf)),
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Performance(Displayed):
    """What `fit.validate()` returns.

    Each table has the columns `apparent` (on the training rows), `estimate` (for new rows), and the
    `lower` and `upper` end of its interval.

    Attributes
    ----------
    table
        A row for each measure, such as `auc` and `calibration_slope`.
    calibration
        The smoothed mean of the outcome, by `class` and `predicted` mean.
    decision
        The net benefit of treating above a `threshold`, beside `treat_all`. None unless the fit
        predicts probabilities.
    predictions
        For each class, the predictions that were validated.
    seed
        Gives the same result again.
    """

    table: pd.DataFrame
    calibration: pd.DataFrame
    decision: pd.DataFrame | None
    predictions: dict[Any, Array]
    fit: Fit
    method: str
    n: float
    rounds: int
    seed: int
    level: float
    notes: tuple[str, ...]

    def page(self) -> Page:
        facts = class_facts(self.fit.encoder.outcome)
        if (when := getattr(self.fit.family, "time", None)) is not None:
            facts["Time"] = f"{when:g}, for auc, brier, calibration_in_the_large and the curves"
        facts |= {"Rows": amount(self.n), "Method": f"{self.method}, seed {self.seed}"}
        caption = (
            f"With {percent(self.level)} intervals. Perfect calibration has a slope of 1, and 0 "
            "for the others"
        )
        table = self.table.dropna(axis=1, how="all")
        rounding = table.abs().lt(1e-7 * table.abs().max(axis=1), axis=0)
        return Page("Validation", facts, {caption: table.mask(rounding, 0.0)}, self.notes)


class Evidence(NamedTuple):
    """The rows that were judged, and for each measure the values of the four columns."""

    rows: Forecast
    yardstick: Yardstick
    measures: Measures
    method: str
    rounds: int
    notes: list[str]


class Round(NamedTuple):
    """A refit's measures on its own sample, on all original rows and on those that it missed."""

    own: Measures
    original: Measures
    unseen: Measures
    remark: str


def validate(
    fit: Fit,
    data: Any,
    seed: int | None,
    rounds: int | None,
    level: float,
    groups: str,
    **extras: Any,
) -> Performance:
    """As `fit.validate()`. `extras` are y, the offset, trials and weights of new rows."""
    level = checked_share("level", level)
    rounds = None if rounds is None else count("rounds", rounds, low=20)
    seed = secrets.randbits(31) if seed is None else count("seed", seed, low=0)
    if data is not None:
        found = _on_new_rows(fit, data, groups, extras, rounds or ROUNDS_ON_NEW_ROWS, seed, level)
    elif groups != "observed" or any(given is not None for given in extras.values()):
        raise InputError("y, groups, offset, trials and weights describe new rows: pass data too.")
    else:
        found = _by_bootstrap(fit, rounds or ROUNDS, seed, level)
    yardstick, measures, notes = found.yardstick, found.measures, found.notes
    targets, curves, decisions = yardstick.targets(found.rows), [], []
    ends = yardstick.response.from_line(np.array([-np.inf, np.inf]))
    for label, (_, y, weights) in targets.items():
        named = {} if label == "" else {"class": label}
        curve = dict(zip(_COLUMNS, measures.pop(("calibration", label)).clip(*ends), strict=True))
        curves.append(pd.DataFrame(named | {"predicted": yardstick.grids[label]} | curve))
        if yardstick.chances:
            curve = dict(zip(_COLUMNS, measures.pop(("net_benefit", label)), strict=True))
            curve["treat_all"] = net_benefit(y, np.ones(len(y)), weights)
            decisions.append(pd.DataFrame(named | {"threshold": THRESHOLDS} | curve))
    least = min(min(x.weights @ x.y, x.weights @ (1 - x.y)) for x in targets.values())
    if yardstick.chances and least < FEW_EVENTS:
        notes.append(f"The rarest outcome occurs only {least:.0f} times, so intervals are rough.")
    table = {
        name + f"[{label}]" * (label != ""): values.clip(*_BOUNDS.get(name, (-np.inf, np.inf)))
        for (name, label), values in measures.items()
    }
    return Performance(
        table=pd.DataFrame.from_dict(table, orient="index", columns=_COLUMNS),
        calibration=pd.concat(curves, ignore_index=True),
        decision=pd.concat(decisions, ignore_index=True) if decisions else None,
        predictions={label: target.mean for label, target in targets.items()},
        fit=fit,
        method=found.method,
        n=round(float(found.rows.exposure.sum()), 6),
        rounds=found.rounds,
        seed=seed,
        level=level,
        notes=(*notes, *fit.time_notes),
    )


def _on_new_rows(
    fit: Fit, data: Any, groups: str, extras: dict[str, Any], rounds: int, seed: int, level: float
) -> Evidence:
    """The fit stays as it is, so only the new rows are resampled."""
    new = read_rows(fit, data, groups, extras.pop("y"), outcome=True, **extras)
    if not len(block := new.block):
        raise InputError("no row of the new data has the outcome and all predictors.")
    if fit.settings.sampling_weights:
        block = block.reweighted(1 / block.weights.mean())
    units, notes = _new_units(fit, data, new.complete, block)
    urn, predicted = _urn(fit, block, units), Predicted.by(fit, block, groups)
    yardstick = Yardstick.of(fit.encoder.outcome, predicted.forecast)
    size = min(urn.size, MOST_UNITS) if len(block) > MOST_UNITS else urn.size
    samples = (urn.draw(np.random.default_rng([seed, k]), size) for k in range(rounds))
    resamples = [yardstick.measure(predicted, x) for x in counted("Validating", samples, rounds)]
    kind, about_groups = group_notes(fit, block, groups)
    apparent, found = {}, {}
    design: Any = fit.problem and fit.problem.design
    # Neither partitions nor imputed outcomes can give the apparent values.
    if fit.problem and not design.partitioned and getattr(design.gaps, "outcomes", None) is None:
        own = as_unseen(fit.problem, fit.problem)
        trained = Predicted.by(fit, own, "new" if kind == "new groups" else groups)
        apparent = yardstick.measure(trained, own.weights)
    scale = _widening(urn, level) * math.sqrt(size / urn.size)
    for key, estimate in yardstick.measure(predicted, block.weights).items():
        bounds = estimate + scale * (_quantiles(_stacked(resamples, key), level) - estimate)
        found[key] = np.array([apparent.get(key, estimate * np.nan), estimate, *bounds])
    if new.dropped:
        notes.append(
            f"{new.dropped:,} of the {len(new.index):,} new rows lack a value, and are left out."
        )
    notes += [*fit.reader.range_notes(new), *about_groups]
    what = "rows" if units is None else "whole groups"
    method = f"new data; intervals from {rounds:,} resamples of {what}"
    return Evidence(predicted.forecast, yardstick, found, method, rounds, notes)


def _new_units(
    fit: Fit, data: Any, complete: Array, block: Block
) -> tuple[Array | None, list[str]]:
    """The groups among new rows that are not independent, or a note if they cannot be told."""
    plan = fit.problem and plan_of(fit.problem)
    column = getattr(getattr(plan, "request", None), "groups", None)
    places = [t for t, term in enumerate(fit.encoder.groups) if not term.smooth]
    candidates = [block.groups[:, t] for t in places] if block.groups is not None else []
    if isinstance(column, str) and column in (frame := as_frame(data)):
        candidates = [pd.factorize(frame[column].to_numpy()[complete], use_na_sentinel=False)[0]]
    sizes = [len(np.unique(codes)) for codes in candidates]
    if enough := [size for size in sizes if size >= FEWEST_UNITS]:
        return candidates[sizes.index(min(enough))], []
    grouped = candidates or getattr(fit, "clusters", None) or (plan and plan.groups is not None)
    note = "The intervals take the new rows as independent, so they do not hold for further groups."
    return None, [note] if grouped else []


def _by_bootstrap(fit: Fit, rounds: int, seed: int, level: float) -> Evidence:
    problem = fit.training("validate() without new data")
    fit.known_recipe()
    if problem.design.partitioned:
        raise InputError("the bootstrap needs rows in memory. Pass new data, or frame.compute().")
    block, plan = as_unseen(problem, problem), grouped_plan(problem)
    if plan is None and getattr(fit, "clusters", None):
        raise InputError(
            "the rows are clustered, so whole clusters must be resampled. Name them in the model "
            "too: Model(..., folds=br.Folds(groups=...))."
        )
    units = None if plan is None else plan.labels if plan.groups is None else plan.groups
    urn, predicted = _urn(fit, block, units), Predicted.by(fit, block, "new")
    yardstick = Yardstick.of(fit.encoder.outcome, predicted.forecast)

    def one(k: int) -> Round | InputError:
        drawn = urn.draw(rng := np.random.default_rng([seed, k]))
        try:
            refit, remark = _refit(fit, resampled(problem, urn, drawn), int(rng.integers(2**31)))
            again = Predicted.by(refit, as_unseen(refit.training(""), problem), "new", MOST_DRAWS)
        except InputError as error:
            return error
        kinds = drawn, block.weights, urn.left_out(drawn)
        own, original, unseen = (yardstick.measure(again, x) if x.any() else {} for x in kinds)
        return Round(own, original, unseen, remark)

    with warnings.catch_warnings(), single_threaded_blas():
        warnings.simplefilter("ignore", ConvergenceWarning)
        start, results = time.perf_counter(), [one(0)]
        each: Any = map if time.perf_counter() - start < QUICK_ROUND else in_threads
        results += counted("Validating", each(one, range(1, rounds)), rounds - 1)
    done = [each for each in results if isinstance(each, Round)]
    remarks = Counter(each.remark for each in done if each.remark)
    notes = [f"In {times} of the {rounds} rounds, {remark}" for remark, times in remarks.items()]
    if errors := [each for each in results if isinstance(each, InputError)]:
        notes.append(
            f"{len(errors)} of the {rounds} bootstrap samples could not be fitted. In the first, "
            f"{errors[0]}"
        )
        if len(errors) > rounds / 2:
            raise InputError(notes[-1])
    if fit.encoder.group_variables:
        notes.append("Each row is predicted as one of a new group, without its group's effects.")
    found = {
        key: _corrected(key, apparent, done, _widening(urn, level), level)
        for key, apparent in yardstick.measure(predicted, block.weights).items()
    }
    what = "rows" if units is None else "whole groups"
    method = f"corrected for optimism by {len(done):,} refits to bootstrap samples of {what}"
    return Evidence(predicted.forecast, yardstick, found, method, len(done), notes)


def _refit(fit: Fit, sample: Problem, seed: int) -> tuple[Fit, str]:
    """The fit that the same procedure gives on a sample, and anything unusual about it."""
    recipe = fit.known_recipe()

    def with_options(**changes: Any) -> Fit:
        options = {name: changes.get(name, value) for name, value in recipe.options.items()}
        return replace(fit, recipe=replace(recipe, options=options)).refit(sample)

    try:
        refit = with_options(seed=seed, progress=False)
    except SeparationError:
        if "firth" not in recipe.options or fit.encoder.groups or fit.family.refusal("firth"):
            raise
        # Leaving these samples out would leave out the worst of the overfitting.
        refit = with_options(firth=True, solver="auto")
        return refit, "the sample had no MLE, and Firth's estimate took its place."
    return refit, "" if getattr(refit, "converged", True) else "the refit did not converge."


def _corrected(
    key: Any, apparent: Any, rounds: list[Round], widening: float, level: float
) -> Array:
    """The apparent value less the optimism: how much better refits do on their own sample.

    The optimism of one refit stands for the gap between the apparent and the true value, so its
    quantiles give the interval. Where a model overfits that is too hopeful, in two ways:

    - The original rows include the refit's own. The rows that it missed err the other way, so the
      interval reaches further, by half the gap to their mean.
    - A score varies less near its bound. So each side is at least as wide as the missed rows imply.
      They are a share of 1 / e of all, which multiplies the variance by e - 1.
    """
    optimism = _stacked([x.own for x in rounds], key) - _stacked([x.original for x in rounds], key)
    unseen = _stacked([x.unseen or x.original for x in rounds], key)
    estimate = apparent - _mean(optimism)
    above, below = np.abs(_quantiles(optimism, level) - _mean(optimism))
    if key[0] in _BOUNDS:
        least = np.ptp(_quantiles(unseen, level)) / 2 / math.sqrt(math.e - 1)
        above, below = np.fmax([above, below], least)
    reach = np.nan_to_num(_mean(unseen) - estimate) / 2
    lower = estimate - widening * below + np.minimum(reach, 0)
    return np.array([apparent, estimate, lower, estimate + widening * above + np.maximum(reach, 0)])


def _urn(fit: Fit, block: Block, groups: Array | None) -> Urn:
    urn = Urn.of(block.weights, groups, fit.settings.sampling_weights)
    if urn.size < FEWEST_UNITS:
        what = "rows" if groups is None else "groups or given folds"
        raise InputError(
            f"validate() resamples whole {what}, and needs at least {FEWEST_UNITS}, not "
            f"{urn.size}. br.compare() scores a fit on fewer."
        )
    return urn


def _widening(urn: Urn, level: float) -> float:
    """The bootstrap's spread is that of a normal interval, where few units call for Student's."""
    size, upper = urn.size, tails(level)[1]
    return float(np.sqrt(size / (size - 1)) * stdtrit(size - 1, upper) / ndtri(upper))


def _stacked(rounds: list[Measures], key: Any) -> Array:
    values = np.array([each[key] for each in rounds], float)
    return np.where(np.isfinite(values), values, np.nan)


def _quantiles(values: Array, level: float) -> Array:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a measure that no round could give
        return np.nanquantile(values, tails(level), axis=0, method="weibull")


def _mean(values: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0)
