"""Keep the shrinking of covariates from confounding the effect that is the question.

If a covariate predicts the focus term and its slope is shrunk, the focus term takes over the rest
of its effect (Hahn, Carvalho, Puelz and He, 2018). So what predicts the focus term is not shrunk:

- the covariates that clearly do, as in double selection (Belloni, Chernozhukov and Hansen, 2014);
- for a posterior, also the one combination of all the others that predicts it best, which covers
  many weak confounders. With nearly as many covariates as rows that would fit the focus term by
  chance, so it is then left out.

Neither step sees the outcome.
"""

import math
from dataclasses import replace

import numpy as np

from bayesreg.arrays import Array
from bayesreg.priors import Gaussian
from bayesreg.problem.problem import Problem
from bayesreg.problem.views import without_vector
from bayesreg.problem.weak_prior import Piece

WIDE = 2.5  # the sd of a prior that shrinks next to nothing, in the family's unit
MOST_COVARIATES = 0.75  # for each row


def with_confounders(problem: Problem) -> Problem:
    """The problem with the covariates that clearly predict a focus term freed from shrinkage."""
    settings, scaling = problem.settings, problem.scaling
    targets, covariates, columns = _regression(problem)
    rows = _rows(problem)
    chosen = columns[
        sorted({j for target in targets.T for j in _forward(covariates, target, rows)})
    ]
    # A term is freed whole, or its reference level would matter.
    touched = (at for at in problem.design.encoder.terms.values() if np.isin(at, chosen).any())
    chosen = columns[np.isin(columns, [j for at in touched for j in at])]
    assert settings.penalty_factors is not None
    factors, priors = settings.penalty_factors.copy(), settings.term_priors
    factors[chosen] = 0
    if problem.family.response.separated:  # under a flat prior, they might leave no posterior
        sds = scaling.scale[np.cumsum(scaling.used)[chosen] - 1]
        priors += tuple(
            (int(j), Gaussian(scale=WIDE / sd)) for j, sd in zip(chosen, sds, strict=True)
        )
    freed = replace(settings, penalty_factors=factors, term_priors=priors)
    return problem.restated(replace(freed, confounders=tuple(chosen.tolist())))


def confounding_directions(problem: Problem) -> list[Piece]:
    """The combinations of the shrunk covariates that predict the focus terms, with sd 1."""
    if not problem.settings.focus or crowded(problem):
        return []
    targets, covariates, columns = _regression(problem)
    slopes = np.linalg.lstsq(covariates, targets, rcond=1e-8)[0]
    _, sds, mixes = np.linalg.svd(covariates @ slopes, full_matrices=False)
    if not (kept := sds > 1e-8).any():
        return []
    scale = problem.scaling.scale[np.cumsum(problem.scaling.used)[columns] - 1]
    root = slopes @ mixes[kept].T / sds[kept] / scale[:, None]
    return [Piece(columns, root, np.full(kept.sum(), -1), 0.0, own=0)]


def crowded(problem: Problem) -> bool:
    """Whether there are too many covariates to guard a focus term against weak confounders."""
    return bool(problem.settings.focus) and problem.scaling.width > MOST_COVARIATES * _rows(problem)


def _rows(problem: Problem) -> float:
    """Trials say nothing about the predictors, so they do not count."""
    return float(sum(problem.design.rows.map(lambda block: block.weights.sum())))


def _regression(problem: Problem) -> tuple[Array, Array, Array]:
    """Stand-ins for the focus columns and the shrunk covariates, and the positions of those.

    Both have the inner products of the standardised columns, less what the other unshrunk columns
    explain.
    """
    scaling, settings = problem.scaling, problem.settings
    assert settings.penalty_factors is not None
    root = without_vector(problem.fixed).least_squares.root / math.sqrt(problem.n)
    first = int(scaling.intercept)
    columns = np.flatnonzero(scaling.used)
    focus = np.isin(columns, settings.focus)
    shrunk = settings.penalty_factors[columns] > 0
    held, slopes = np.c_[root[:, :first], root[:, first:][:, ~focus & ~shrunk]], root[:, first:]
    slopes = slopes - held @ np.linalg.lstsq(held, slopes, rcond=1e-10)[0]
    return slopes[:, focus], slopes[:, shrunk], columns[shrunk]


def _forward(covariates: Array, target: Array, rows: float) -> list[int]:
    """Add the best covariate while it gains more than the best of so many would by chance."""
    chosen: list[int] = []
    bar, start = max(math.log(rows), 2 * math.log(covariates.shape[1] + 1)), target @ target
    while len(chosen) < min(covariates.shape[1], rows / 4) and target @ target > 1e-10 * start:
        lengths = np.einsum("ij,ij->j", covariates, covariates)
        gains = (target @ covariates) ** 2 / np.where(lengths > 1e-10, lengths, np.inf)
        best = int(gains.argmax())
        if gains[best] <= -math.expm1(-bar / (rows - len(chosen))) * (target @ target):
            break
        direction = covariates[:, best] / math.sqrt(lengths[best])
        target = target - direction * (direction @ target)
        covariates = covariates - np.outer(direction, direction @ covariates)
        chosen.append(best)
    return chosen
