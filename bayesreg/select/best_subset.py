"""The MLE of the best subset of terms, with the size chosen by AIC, BIC or cross-validation."""

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.errors import InputError, count, listing, unknown
from bayesreg.evaluate.folds import fold_labels
from bayesreg.evaluate.refits import refits, whole_folds
from bayesreg.evaluate.scores import standard_error
from bayesreg.families import Parameters
from bayesreg.machine import counted
from bayesreg.mle.extra_parameters import known_sigma
from bayesreg.mle.fit_mle import REMEDY, fit_mle
from bayesreg.mle.goodness_of_fit import goodness, log_likelihood_of_deviance, make_estimate
from bayesreg.mle.separation import SeparationError
from bayesreg.problem import Problem
from bayesreg.problem.views import narrowed
from bayesreg.results.point_fit import PointFit
from bayesreg.select.subset_fits import SubsetFits
from bayesreg.select.subset_search import Best

CRITERIA = {"aic": "AIC", "bic": "BIC", "cv": "cross-validation"}
MOST_TERMS = {True: 60, False: 30}  # for least squares, and for the other families
MOST_COLUMNS = 200
# In pauses of the search, each about a tenth of a second of work on a few hundred rows.
PATIENCE_FOR_EVERY_SIZE = 20
PATIENCE = 400
TIE = 1e-6  # in AIC or BIC
USE_THE_LASSO = "Use the LASSO: prior=br.Laplace() and map()."


def fit_best_subset(
    problem: Problem, criterion: str = "bic", max_size: int | None = None
) -> PointFit:
    """Search all subsets of at most `max_size` columns, and fit the best."""
    problem.require_independent_rows("best_subset()")
    _check(problem, criterion)
    fits = SubsetFits(problem)
    observations = goodness(problem, np.zeros(problem.size)).observations
    price = {"aic": 2.0, "bic": math.log(observations)}.get(criterion)
    largest = _largest(fits, max_size, observations)
    subsets, every_size = _search(fits, largest, price)
    table = _table(fits, subsets, observations)
    if criterion == "cv":
        table = table.join(_cross_validate(problem, largest))
    size = table[criterion].idxmin()
    try:
        fit = fit_mle(narrowed(problem, fits.mask(subsets[size])))
    except SeparationError as error:
        cause = str(error).removesuffix(REMEDY)
        raise SeparationError(f"for the best subset {cause}{USE_THE_LASSO}") from None
    notes = [
        f"Chosen by {CRITERIA[criterion]}: {listing(fits.names(subsets[size]), 60) or 'no term'}.",
        "The terms were chosen on these rows, so their slopes lean away from zero and the deviance "
        "flatters the fit. Standard errors and p-values would be too small, and are left out.",
    ]
    if not every_size:
        notes.append("The best subsets of the other sizes would take too long, and are left out.")
    coef = problem.scaling.to_standard(np.nan_to_num(fit.values))
    options: dict[str, Any] = {"lam": 0.0, "df": fit.df, "notes": tuple(notes), "candidates": table}
    return make_estimate(problem, coef, method="best subset", **options)


def _check(problem: Problem, criterion: str) -> None:
    if not isinstance(criterion, str) or criterion not in CRITERIA:
        raise unknown("criterion", criterion, CRITERIA)
    family, encoder = problem.family, problem.design.encoder
    family.require("best_subset")
    most = MOST_TERMS[problem.sums_squares]
    if len(encoder.terms) > most or len(encoder.columns) > MOST_COLUMNS:
        raise InputError(
            f"best subset takes at most {most} terms and {MOST_COLUMNS} columns in the "
            f"{family.name} family, and this model has {len(encoder.terms):,} and "
            f"{len(encoder.columns):,}. {USE_THE_LASSO}"
        )


def _largest(fits: SubsetFits, max_size: int | None, observations: float) -> int:
    """A subset must leave some residual degrees of freedom, or a perfect fit would always win."""
    most = max(min(len(fits.order), int(observations) - 3), 0)
    return most if max_size is None else min(count("max_size", max_size, low=0), most)


def _search(
    fits: SubsetFits, largest: int, price: float | None = None
) -> tuple[dict[int, int], bool]:
    """The best subset of each size that beats all smaller ones, and whether all sizes are there.

    Many terms of about equal worth make the middle sizes very hard. Given the `price` of a
    coefficient, a long search therefore narrows to the subsets that can still win.
    """
    best, every_size = Best.up_to(largest), True
    for pauses, _ in enumerate(counted("Searching subsets", fits.search(best)), 1):
        if price is not None and pauses >= PATIENCE_FOR_EVERY_SIZE:
            every_size = False
            _keep_to_winners(fits.problem, best, price)
        if pauses >= PATIENCE:
            remedy = "criterion='bic' or " * (price is None) + "a smaller max_size"
            raise InputError(
                "so many subsets fit about equally well that the search would take too long. "
                f"Try {remedy}. Or use the LASSO: prior=br.Laplace() and map()."
            )
    if price is not None and not every_size:
        sizes = [_keep_to_winners(fits.problem, best, price)]
    else:
        gains = -np.diff(best.losses)
        sizes = [0, *(1 + np.flatnonzero(gains > 1e-12 * abs(best.losses[0])))]
    return {int(size): int(best.subsets[size]) for size in sizes}, every_size


def _keep_to_winners(problem: Problem, best: Best, price: float) -> int:
    """Lower each size's loss to what would tie with the leader; return the leader's size."""
    prices = price * problem.family.rank * np.arange(len(best.losses))
    if not problem.fits_sigma:
        dispersion = known_sigma(problem, 1.0) ** 2
        criteria = best.losses / dispersion + prices
        np.minimum(best.losses, (criteria.min() + TIE - prices) * dispersion, out=best.losses)
        return int(criteria.argmin())
    from scipy.optimize import newton

    def criterion(log_loss: float, added: float) -> float:
        """Close to n * log(loss) + a constant, which it is for least squares."""
        return added - 2 * log_likelihood_of_deviance(problem, math.exp(log_loss))

    logs = np.log(np.maximum(best.losses, 1e-200))
    criteria = np.array(list(map(criterion, logs, prices)))
    for size in np.flatnonzero(criteria > criteria.min() + 2 * TIE):
        added = prices[size] - criteria.min() - TIE
        best.losses[size] = math.exp(newton(criterion, logs[size], args=(added,), tol=1e-9))
    return int(criteria.argmin())


def _table(fits: SubsetFits, subsets: dict[int, int], observations: float) -> pd.DataFrame:
    problem, family = fits.problem, fits.problem.family
    measures = pd.DataFrame([goodness(problem, fits.coef(subset)) for subset in subsets.values()])
    columns = np.array(list(subsets)) + problem.scaling.intercept
    df = columns * family.rank + problem.fits_sigma
    table = {
        "deviance": measures["deviance"],
        "aic": 2 * df - 2 * measures["log_likelihood"],
        "bic": math.log(observations) * df - 2 * measures["log_likelihood"],
        "terms": [" + ".join(fits.names(subset)) for subset in subsets.values()],
    }
    return pd.DataFrame(table).set_axis(pd.Index(list(subsets), name="size"))


def _cross_validate(problem: Problem, largest: int) -> pd.DataFrame:
    """The mean held-out deviance of each size. Every fold searches afresh."""
    repeats, block = fold_labels(problem), problem.design.rows.collect()
    losses = np.zeros((largest + 1, len(block)))
    splits = [split for labels in repeats for split in whole_folds(labels)]
    for rows, found in refits(problem, splits, partial(_held_out_losses, largest)):
        losses[:, rows] += found / len(repeats)
    means = losses @ block.weights / block.weights.sum()
    influences = (losses - means[:, None]) / block.weights.sum()
    errors = [standard_error(influence, block.weights) for influence in influences]
    return pd.DataFrame({"cv": means, "cv_se": errors})


def _held_out_losses(largest: int, train: Problem, block: Block) -> Array:
    fits = SubsetFits(train)
    subsets = _search(fits, min(largest, len(fits.order)))[0]
    coefs = np.array([fits.coef(subset) for subset in subsets.values()])
    rows, family = train.scaling.standardise(block), train.family
    y = block.y + (rows.y - block.response)  # shifted as the scaling shifts it, with its trials
    trials = 1.0 if block.trials is None else block.trials
    losses = family.unit_deviance(y, Parameters(family.predictors(rows.eta(coefs)), 1, trials))
    return losses[np.searchsorted(list(subsets), np.arange(largest + 1), side="right") - 1]
