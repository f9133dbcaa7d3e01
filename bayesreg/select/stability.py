"""Would other folds, or another sample, have chosen the same predictors?"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.errors import InputError, count, listing
from bayesreg.evaluate.cross_validation import cross_validate
from bayesreg.evaluate.folds import plan_of
from bayesreg.evaluate.resampling import Urn, resampled
from bayesreg.impute.completed import stacked
from bayesreg.machine import counted
from bayesreg.path.fit_map import fit_map
from bayesreg.path.fit_path import require_mode
from bayesreg.problem import Problem
from bayesreg.results.display import Displayed, Page

LEAST_OVERLAP = 0.5
RELIABLE = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class SelectionShares(Displayed):
    """How often each predictor is chosen.

    Attributes
    ----------
    table
        For each slope, the share of fold seeds (`folds`) and of `resamples` that chose it, and
        the shares of resamples in which it was `positive` and `negative`. `folds` is NaN if no
        random folds decide lambda.
    overlap
        Of the predictors that either of two resamples chose, the share that both chose with the
        same sign.
    statement
        What that means, in words.

    Examples
    --------
    >>> import bayesreg as br
    >>> model = br.Model("progression ~ .", br.datasets.diabetes(), prior=br.Laplace(lam=10))
    >>> model.stability(resamples=20).table.loc["bmi", ["positive", "negative"]].tolist()
    [1.0, 0.0]
    """

    table: pd.DataFrame
    overlap: float
    statement: str
    repeats: int
    resamples: int
    notes: tuple[str, ...] = ()

    @property
    def stable(self) -> bool:
        """Whether the selection is steady enough to interpret."""
        return self.overlap >= LEAST_OVERLAP

    def page(self) -> Page:
        shown = self.table.dropna(axis=1).sort_values("resamples", ascending=False, kind="stable")
        runs = f"{self.repeats} fold seeds and " * bool(self.repeats)
        return Page(
            f"Stability of the selection over {runs}{self.resamples} resamples",
            {"Verdict": self.statement},
            {"The share of runs that chose each predictor": shown},
            self.notes,
        )


def stability(problem: Problem, repeats: int = 20, resamples: int = 100) -> SelectionShares:
    """Repeat the whole selection, the choice of lambda included."""
    problem.require_independent_rows("stability()")
    prior, encoder = problem.prior, problem.design.encoder
    require_mode(prior)
    repeats, resamples = count("repeats", repeats), count("resamples", resamples, 2)
    if prior.lam == 0 or not np.any(prior.l1_ratio):
        raise InputError(
            f"{prior!r} keeps every predictor, so there is no selection to check. "
            "Use prior=br.Laplace() or br.ElasticNet()."
        )
    if problem.design.partitioned:
        raise InputError("stability resamples single rows, so it needs data in memory.")
    seeded = _tunes(problem) and plan_of(problem).random
    seeds = problem.settings.cv_seed + np.arange(repeats * seeded)
    reseeded = [replace(problem.settings, cv_seed=int(seed)) for seed in seeds]
    by_seed = sum(np.abs(_signs(problem.restated(x))) for x in counted("Refitting", reseeded))
    positive, negative, done, notes = _tally(problem, resamples)
    slopes = np.arange(len(encoder.labels)) % len(encoder.names) >= encoder.intercept
    shares = {
        "folds": by_seed / len(seeds) if seeded else np.nan,
        "resamples": (positive + negative) / done,
        "positive": positive / done,
        "negative": negative / done,
    }
    table = pd.DataFrame(shares, list(encoder.labels))[slopes]
    # An unpenalised term is always there, which says nothing about the selection.
    chosen = problem.scaling.positions[problem.penalty.shrunk]
    overlap = _overlap(positive[chosen], negative[chosen], done)
    return SelectionShares(table, overlap, _statement(table, overlap), len(seeds), done, notes)


def _tunes(problem: Problem) -> bool:
    return problem.prior.learned or isinstance(problem.prior.lam, str)


def _signs(problem: Problem) -> Array:
    """The sign of each coefficient of the model's `map()`."""
    if not _tunes(problem):
        return np.sign(fit_map(stacked(problem)).values)
    found = cross_validate(problem)
    lam, path = found.lam_1se if problem.prior.lam == "cv-1se" else found.lam_min, found.path
    signs = np.zeros(len(problem.design.encoder.labels))
    signs[path.positions] = np.sign(path.values[path.lams == lam][0])
    return signs


def _tally(problem: Problem, total: int) -> tuple[Array, Array, int, tuple[str, ...]]:
    """How often each sign came up, in how many samples, and a note on those that failed."""
    settings, weights = problem.settings, problem.design.rows.collect().weights
    urn = Urn.of(weights, plan_of(problem).groups, settings.sampling_weights)
    rng = np.random.default_rng([settings.cv_seed, 1])
    positive = negative = np.zeros(1)
    errors: list[InputError] = []
    for _ in counted("Resampling", range(total)):
        try:
            signs = _signs(resampled(problem, urn, urn.draw(rng)))
        except InputError as error:
            errors.append(error)
        else:
            positive, negative = positive + (signs > 0), negative + (signs < 0)
    if not errors:
        return positive, negative, total, ()
    failed = (
        f"{len(errors)} of the {total} resamples could not be fitted. In the first, {errors[0]}"
    )
    if total - len(errors) < 2:
        raise InputError(failed)
    return positive, negative, total - len(errors), (failed,)


def _overlap(positive: Array, negative: Array, runs: int) -> float:
    """Over all pairs of runs, the predictors that both chose alike, to those that either chose."""
    chosen = positive + negative
    alike = positive @ (positive - 1) + negative @ (negative - 1)
    either = 2 * chosen.sum() * (runs - 1) - chosen @ (chosen - 1)
    return float(alike / either) if either else 1.0


def _statement(table: pd.DataFrame, overlap: float) -> str:
    if not table["resamples"].any():
        return "No resample chose any predictor."
    verdict = "stable enough" if overlap >= LEAST_OVERLAP else "too unstable"
    reliable = table.index[table[["positive", "negative"]].max(axis=1) >= RELIABLE]
    return (
        f"The selection is {verdict} to interpret: two resamples agree on {overlap:.0%} of the "
        f"predictors that either of them chooses. Chosen with one sign in at least {RELIABLE:.0%} "
        f"of the resamples: {listing(reliable) or 'none'}."
    )
