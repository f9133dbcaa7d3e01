"""Leave-one-out cross-validation of a posterior, by importance sampling from its own draws."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.errors import InputError, count
from bayesreg.evaluate import psis, sigma_points
from bayesreg.evaluate.forecast import (
    LOG_DENSITY,
    MEAN,
    as_forecast,
    blank_record,
    fit_record,
    record,
    refitted_record,
)
from bayesreg.evaluate.r_squared import null_means
from bayesreg.evaluate.refits import single_observations, whole_folds
from bayesreg.evaluate.scores import SCORES, Forecast, score_table, standard_error
from bayesreg.evaluate.whole_groups import GroupFolds, chosen_folds, left_out_notes, row_units
from bayesreg.families import Family
from bayesreg.impute.completed import unseen_rows
from bayesreg.problem.sandwich import design_effect
from bayesreg.results.display import Displayed, Page, amount, number
from bayesreg.results.mixture import RowBatch
from bayesreg.results.posterior_sample import PosteriorSample

AUDITED_ROWS, INFLUENTIAL = 100, 0.02  # the latter is a row's p_loo
OPTIMISTIC = (
    "Lambda was cross-validated on these same rows, so each row influenced its own prediction "
    "and the score is optimistic. br.compare chooses lambda afresh without the rows it scores."
)


@dataclass(frozen=True, eq=False, repr=False)
class Loo(Displayed):
    """How well a posterior predicts each row when it has not seen that row.

    Attributes
    ----------
    pointwise
        For each training row: `elpd`, its log predictive density; `p_loo`, how much seeing the row
        raises that; `pareto_k`; and `refitted`, whether it comes from an exact refit.
    forecast
        The leave-one-out means, beside the outcomes and their weights.
    reliable_k
        Importance sampling fails for a row whose Pareto k is above this.
    optimistic
        Whether lambda was tuned on the same rows, which flatters the score.
    converged
        Whether the posterior passed its convergence check.
    null
        Each row's expected y without predictors.
    method
        How rows were left out.
    group_notes
        Whether the score is for new groups, or for more rows of the known ones.
    approximation_error
        How far `elpd` may be from what PSIS on every row gives. Among very many rows, those of
        little influence are approximated, and have no Pareto k.
    """

    pointwise: pd.DataFrame
    forecast: Forecast
    reliable_k: float
    optimistic: bool
    converged: bool
    null: Array
    method: str = "PSIS"
    group_notes: tuple[str, ...] = ()
    approximation_error: float = 0.0

    @property
    def n(self) -> float:
        """The rows, or the sum of their weights."""
        return float(self.forecast.weights.sum())

    @property
    def elpd(self) -> float:
        """The sum of the log predictive densities. Higher is better."""
        return float(self.forecast.weights @ self.pointwise["elpd"].to_numpy())

    @property
    def se(self) -> float:
        """The standard error of `elpd`."""
        influence = SCORES["log_score"].with_influence(self.forecast)[1]
        return self.n * standard_error(influence, self.forecast.weights, self.forecast.units)

    @property
    def p_loo(self) -> float:
        """The effective number of parameters."""
        return float(self.forecast.weights @ self.pointwise["p_loo"].to_numpy())

    @property
    def pareto_k(self) -> pd.Series:
        return self.pointwise["pareto_k"]

    @property
    def bad(self) -> pd.Index:
        """The rows whose estimate is unreliable and was not refitted."""
        rows = self.pointwise
        return rows.index[(rows["pareto_k"] > self.reliable_k) & ~rows["refitted"]]

    @property
    def r2(self) -> float:
        """1 - var(y - leave-one-out mean) / var(y - null mean); NaN for more than two classes."""
        rows = self.forecast
        if rows.family.refusal("r2") or np.ptp(rows.y) == 0:
            return np.nan
        errors = rows.y - rows.mean * (1 if rows.trials is None else rows.trials)
        error, total = (
            np.cov(x, aweights=rows.weights, ddof=0) for x in (errors, rows.y - self.null)
        )
        return float(1 - error / total) if total > 0 else np.nan

    @property
    def scores(self) -> pd.DataFrame:
        """The leave-one-out scores, with their standard errors."""
        row = score_table({"": self.forecast}).iloc[0]
        names = [name for name in SCORES if pd.notna(row.get(name))]
        errors = [row[f"{name}_se"] for name in names]
        return pd.DataFrame({"estimate": row[names], "se": errors})

    @property
    def notes(self) -> tuple[str, ...]:
        """Every reason to doubt the score, and which groups it is for."""
        unreliable = (
            f"Pareto k is above {self.reliable_k:.2g} for {len(self.bad):,} of the rows, so their "
            "scores are unreliable and probably too good. Pass refit=True to refit without each."
        )
        stuck = "The posterior did not converge, so these figures cannot be trusted."
        approximated = (
            f"{self.pareto_k.isna().sum():,} rows of little influence were scored by a "
            "second-order approximation. "
            f"Its error in elpd is about {number(self.approximation_error, 1)}."
        )
        reasons = {
            OPTIMISTIC: self.optimistic,
            unreliable: len(self.bad),
            stuck: not self.converged,
            approximated: self.approximation_error,
        }
        return tuple(note for note, holds in reasons.items() if holds) + self.group_notes

    def page(self) -> Page:
        facts = {
            "Rows": amount(self.n),
            "elpd": f"{number(self.elpd, 5)} (se {number(self.se, 3)})",
            "p_loo": number(self.p_loo, 3),
            "R-squared": number(self.r2, 3),
            "Pareto k": f"at most {self.pareto_k.max():.2f}; {len(self.bad):,} rows unreliable, "
            f"{self.pointwise['refitted'].sum():,} refitted",
        }
        title = "Leave-one-out cross-validation (PSIS)"
        if self.method != "PSIS":
            title, facts["Pareto k"] = f"Left out by refitting ({self.method})", "NA"
        title += ", OPTIMISTIC" * self.optimistic
        shown = {name: fact for name, fact in facts.items() if fact != "NA"}
        return Page(title, shown, {"Mean over the rows": self.scores}, self.notes)


def loo(post: PosteriorSample, refit: bool | int = False, *, leave_out: str | None = None) -> Loo:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling.

    A row with a frequency weight loses one unit of it. If the model has group-level terms, or
    folds that keep groups together, whole groups are left out, by refitting in at most 20 folds.
    So are the rows of a model that imputes, which imputes again in each fold.

    Parameters
    ----------
    refit
        Sample again without each row whose Pareto k is too high: all of them if True, or at
        most this many, the worst first.
    leave_out
        "groups" or the name of a grouping factor, to score rows of new groups; or "rows", to score
        further rows of the known groups.

    Examples
    --------
    >>> import bayesreg as br
    >>> loo = br.Model("progression ~ bmi + bp", br.datasets.diabetes()).sample(seed=1).loo()
    >>> round(loo.elpd, -1), round(loo.r2, 2), len(loo.bad)
    (-2440.0, 0.39, 0)
    """
    folds = chosen_folds([post.training("Leave-one-out cross-validation")], leave_out)
    return leave_one_out(post, refit) if folds is None else leave_groups_out(post, folds)


def leave_one_out(
    post: PosteriorSample, refit: bool | int = False, level: float | None = None
) -> Loo:
    """By importance sampling. With a `level`, the forecast also says which rows are covered."""
    most = None if refit is True else 0 if refit is False else count("refit", refit, low=0)
    rows = post.training("Leave-one-out cross-validation").design.as_new_rows()
    joined, error = _weighed(post, rows.block, level)
    k, seen, fields = joined[0], joined[1], joined[2:]
    limit = psis.reliable_k(len(post.components()))
    worst = np.argsort(-k)[: np.count_nonzero(k > limit)][:most]
    if worst.size:
        refitted_record(post, single_observations(post.training(""), worst[:, None]), level, fields)
    refitted = np.isin(np.arange(len(k)), worst)
    result = _result(post, fields, seen, k, refitted, row_units(post.training("")))
    return replace(result, approximation_error=error)


def _weighed(post: PosteriorSample, block: Block, level: float | None) -> tuple[Array, float]:
    """What `_weigh` gives for all rows, and the error of any approximation.

    Among very many rows only the influential ones get PSIS, and a random few to measure that error.
    """
    draws, importance = post.components(), _importance(post)
    exactly = partial(_weigh, importance, level)
    if not sigma_points.suffice(draws, block):
        return draws.collect(block, exactly), 0.0
    unsmoothed = importance._replace(efficiency=None)
    joined = sigma_points.collect(draws, block, partial(_weigh, unsmoothed, level))
    rough = joined[2 + LOG_DENSITY].copy()
    chosen = ~(np.abs(joined[1] - rough) < INFLUENTIAL)
    rest = np.flatnonzero(~chosen)
    audit = np.random.default_rng(0).choice(rest, min(AUDITED_ROWS, rest.size), replace=False)
    chosen[audit] = True
    joined[:, chosen] = draws.collect(block.take(chosen), exactly)
    errors = (block.weights * (joined[2 + LOG_DENSITY] - rough))[audit]
    share = (rest.size - audit.size) / max(audit.size, 1)
    return joined, share * float(np.hypot(errors.sum(), np.linalg.norm(errors)))


def leave_groups_out(post: PosteriorSample, folds: GroupFolds) -> Loo:
    """By refitting: a group tells too much about the posterior for importance sampling."""
    fields = refitted_record(post, whole_folds(folds.labels), None)
    problem, seen = post.training(""), np.full(fields.shape[1], np.nan)
    if all(term.effects is not None for term in post.components().groups):
        block = unseen_rows(problem, problem) if problem.design.imputed else problem.design.rows
        seen = fit_record(post, block.collect(), None)[LOG_DENSITY]
    result = _result(post, fields, seen, np.nan, True, folds.units)
    notes = left_out_notes([problem], folds.labels)
    return replace(result, optimistic=False, method=folds.method, group_notes=notes)


def _result(
    post: PosteriorSample, fields: Array, seen: Array, k: Any, refitted: Any, units: Array | None
) -> Loo:
    """From the record of the left-out rows, and their log densities when `seen`."""
    family, rows, elpd = post.family, post.training("").design.as_new_rows(), fields[LOG_DENSITY]
    table = {"elpd": elpd, "p_loo": seen - elpd, "pareto_k": k, "refitted": refitted}
    return Loo(
        pd.DataFrame(table, rows.index),
        replace(as_forecast(family, rows.block, fields), units=units),
        psis.reliable_k(len(post.components())),
        optimistic=post.tuned_by is not None,
        converged=post.converged,
        null=np.zeros(len(elpd)) if family.refusal("r2") else null_means(family, rows.block)[0],
        group_notes=left_out_notes([post.training("")], None),
    )


def in_one_pass(
    post: PosteriorSample, step: int, work: Callable[[RowBatch], Array]
) -> tuple[Loo, Forecast, Array]:
    """PSIS on every `step`-th draw, the in-sample forecast, and `work` on the left-out rows."""
    problem, family, draws = post.training(""), post.family, post.components()
    if step > 1:
        draws = draws.take(np.arange(0, len(draws), step))

    def also(left_out: RowBatch) -> Array:
        return np.vstack([left_out.mixture.means.mean(axis=0), work(left_out)])

    block = problem.design.rows.collect()
    joined = draws.collect(block, partial(_weigh, _importance(post, step), None, also=also))
    fitted = blank_record(family, len(block))
    (k, seen), fields, means, rest = np.split(joined, np.cumsum([2, len(fitted), family.means]))
    fitted[LOG_DENSITY], fitted[MEAN] = seen, means
    result = _result(post, fields, seen, k, False, row_units(problem))
    result = replace(result, reliable_k=psis.reliable_k(len(draws)))
    return result, as_forecast(family, block, fitted), rest


class _Importance(NamedTuple):
    """`efficiency` is the effective sample size for each draw, which sets the Pareto tail's length.

    It is None for sigma points, which have no tail. With sampling weights, the draws are wider than
    their likelihood says by the `design_effect`.
    """

    efficiency: float | None
    design_effect: float | None


def _importance(post: PosteriorSample, step: int = 1) -> _Importance:
    """For every `step`-th draw."""
    draws = len(post.components())
    if draws < psis.FEWEST_DRAWS:
        raise InputError(
            f"leave-one-out needs at least {psis.FEWEST_DRAWS} draws, and the posterior has "
            f"{draws}. Sample with the default number."
        )
    sizes = post.convergence["ess_mean"].dropna()
    effect = design_effect(post.training("")) if post.settings.sampling_weights else None
    total = len(post.parameter_draws()[0])  # more, if only some draws keep their groups' effects
    efficiency = float(sizes.mean()) / total if len(sizes) else 1.0
    return _Importance(max(efficiency, min(efficiency * step, 1.0)), effect)


def _left_out(part: RowBatch, importance: _Importance) -> tuple[RowBatch, Array, Array]:
    """The part without one unit of each row's weight, its Pareto k, and its log densities."""
    family, at, rows = part.mixture.family, part.mixture.at, part.rows
    logs = family.log_density(rows.y, at)
    same = type(family).fitted_log_density is Family.fitted_log_density
    fitted = logs if same else family.fitted_log_density(rows.y, at)
    efficiency, effect = importance
    lost = np.minimum(rows.weights, 1) if effect is None else rows.weights / effect
    if efficiency is None:
        weights, k = softmax(fitted * -lost, axis=0), np.full(len(rows), np.nan)
    else:
        weights, k = psis.smooth(fitted * -lost, efficiency)
    return part._replace(mixture=replace(part.mixture, weights=weights)), k, logs


def _weigh(
    importance: _Importance,
    level: float | None,
    part: RowBatch,
    also: Callable[[RowBatch], Array] | None = None,
) -> Array:
    """Each row's k, log density when seen, record when left out, and what `also` makes of it."""
    left_out, k, logs = _left_out(part, importance)
    fields = record(left_out.mixture, part.rows.y, level, logs)
    beside = [] if also is None else [also(left_out)]
    return np.vstack([k, part.mixture.log_average(logs), fields, *beside])
