"""Projection predictive selection, with the posterior and the search repeated in every fold."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.errors import count
from bayesreg.evaluate.cross_validation import tune
from bayesreg.evaluate.folds import fold_labels, independent_units, plan_of
from bayesreg.evaluate.forecast import LOG_DENSITY, MEAN, draws_record
from bayesreg.evaluate.refits import refits, whole_folds
from bayesreg.evaluate.scores import SCORES, Forecast, standard_error
from bayesreg.impute.completed import refuse_gaps
from bayesreg.problem import Problem
from bayesreg.results.fit import Fit
from bayesreg.results.mixture import Draws
from bayesreg.results.posterior_sample import PosteriorSample
from bayesreg.results.projected_sample import ProjectedSample
from bayesreg.sample.fit_posterior import fit_posterior
from bayesreg.select.projector import Projector, affordable_draws
from bayesreg.select.term_ranking import TermRanking

FIRST_SIZE, LAST_SIZE = 20, 80  # where the search stops, and where it does if 20 terms fall short
NEGLIGIBLE = 4.0  # a difference in elpd this small is no evidence, whatever its standard error
PROJECTED_DRAWS = 400


class _Fold(NamedTuple):
    """A fold's ranking, and (1 + sizes, rows) held-out predictions, the posterior's first."""

    ranking: tuple[str, ...]
    log_density: Array
    mean: Array


def select(post: PosteriorSample, max_size: int | None = None, folds: Any = None) -> TermRanking:
    """Rank the terms, cross-validate that search, and suggest a size."""
    problem = post.training("select()")
    problem.require_independent_rows("select()")
    refuse_gaps(problem, "select()")
    post.family.require("select")
    limits = (FIRST_SIZE, LAST_SIZE) if max_size is None else (count("max_size", max_size),)
    plan = plan_of(problem, folds)
    repeats, projector = fold_labels(problem, plan), _projector(post)
    for most in limits:
        ranking = projector.forward(most).terms
        table, reference, enough = _validate(
            post, ranking, repeats, independent_units(problem, plan)
        )
        if enough.any() or len(ranking) < most:
            break
    notes = [] if post.converged else ["The posterior has not converged. Do not rely on this."]
    if not enough.any() and len(ranking) == most:
        notes.append(f"Even {most} terms predict worse than the full posterior. Raise max_size.")
    return TermRanking(
        ranking=ranking,
        table=table,
        suggested_size=int(enough.argmax()) if enough.any() else len(ranking),
        reference=post,
        reference_elpd=reference,
        folds=plan.describe(repeats[0].max() + 1),
        notes=tuple(notes),
    )


def project(post: PosteriorSample, terms: tuple[str, ...]) -> ProjectedSample:
    """The posterior, projected draw by draw onto some terms."""
    problem = post.training("A submodel")
    coefs, sigmas = _projector(post).draws(terms, PROJECTED_DRAWS)
    draws = {"coef": problem.scaling.to_original(coefs)[None]}
    draws |= post.family.named(sigmas[None])
    note = (
        "These slopes also stand in for the terms that were left out. They serve prediction, and "
        "are not the effects of the full model."
    )
    context = Fit.context(problem, note)
    return ProjectedSample(
        **context,
        tuned_by=post.tuned_by,
        hyperprior=post.hyperprior,
        draws=draws,
        seed=post.seed,
        selected=terms,
    )


def _projector(post: PosteriorSample) -> Projector:
    problem, (coefs, sigmas) = post.training("select()"), post.parameter_draws()
    return Projector(problem, problem.scaling.to_standard(coefs), sigmas)


def _validate(
    post: PosteriorSample, ranking: tuple[str, ...], repeats: list[Array], units: Array | None
) -> tuple[pd.DataFrame, float, Array]:
    """The table of sizes, the full posterior's elpd, and which sizes are good enough."""
    problem = post.training("select()")
    block, size = problem.design.rows.collect(), len(ranking)
    score = SCORES["rmse" if "rmse" in post.family.response.scores else "accuracy"]
    logs, scores, rankings = np.zeros((size + 2, len(block))), [], []
    for labels in repeats:
        means = np.empty_like(logs)
        for rows, fold in refits(problem, whole_folds(labels), partial(_fold, post, size)):
            logs[:, rows] += fold.log_density / len(repeats)
            means[:, rows] = fold.mean
            rankings.append(fold.ranking)
        scores.append(
            score.value(Forecast(post.family, block.y, block.weights, means, block.trials))
        )
    elpd = logs @ block.weights
    shares = [
        np.mean([term in other[:k] for other in rankings]) for k, term in enumerate(ranking, 1)
    ]
    table = {
        "term": ["", *ranking],
        "share": [np.nan, *shares],
        "elpd": elpd[1:],
        "elpd_diff": elpd[1:] - elpd[0],
        "elpd_diff_se": _errors(logs[1:] - logs[0], block, units),
        score.name: np.mean(scores, axis=0)[1:],
    }
    # A posterior that overfits is an easy mark, so the baseline is whichever predicts best.
    best = elpd.argmax()
    enough = elpd[1:] >= elpd[best] - np.maximum(
        _errors(logs[1:] - logs[best], block, units), NEGLIGIBLE
    )
    return pd.DataFrame(table).rename_axis("size"), float(elpd[0]), enough


def _errors(differences: Array, block: Block, units: Array | None) -> Array:
    """The standard error of each row's weighted sum."""
    centred = differences - np.average(differences, axis=1, weights=block.weights)[:, None]
    return np.array([standard_error(row, block.weights, units) for row in centred])


def _fold(post: PosteriorSample, size: int, train: Problem, block: Block) -> _Fold:
    """The default sampler serves here, however many draws the recipe asks for."""
    if post.tuned_by is not None:
        train = tune(train, post.tuned_by)
    reference = fit_posterior(train, seed=post.seed, progress=False)
    path = _projector(reference).forward(size)
    at = np.minimum(np.arange(size + 1), len(path.terms))  # a term may not vary in this fold
    coefs = train.scaling.to_original(path.coefs[at])
    submodels = Draws(train.design.encoder, coefs, path.sigmas[at]).mixture(block)
    draws = reference.components()
    kept = affordable_draws(len(draws), len(train.design.rows.collect()) + len(block))
    full = draws_record(draws.take(kept), block)
    logs = np.vstack([full[LOG_DENSITY], post.family.log_density(block.y, submodels.at)])
    return _Fold(path.terms, logs, np.vstack([full[MEAN], submodels.means]))
