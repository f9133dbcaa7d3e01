"""The maximum-likelihood estimate, with its standard errors."""

import math
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.errors import InputError, flag, listing, unknown
from bayesreg.machine import single_threaded_blas
from bayesreg.mle.aliasing import fixed_part
from bayesreg.mle.goodness_of_fit import make_estimate, original_roots
from bayesreg.mle.maximum_likelihood import Likelihood
from bayesreg.mle.newton import Ascent
from bayesreg.mle.separation import SeparationError, has_maximum, separation
from bayesreg.mle.teaching_solvers import GRADIENT_SOLVERS, check_solver, descend, objective
from bayesreg.problem import Problem
from bayesreg.problem.sandwich import clustered_scores, score_covariance, symmetric_root
from bayesreg.results.baseline import with_baseline
from bayesreg.results.point_fit import PointFit

REMEDY = "Use map() or sample() with a proper prior, or Firth's correction: mle(firth=True)."
PRIOR_REMEDY = "Use map() or sample() with a proper prior."
ERRORS = ("model", "robust")
FEW_CLUSTERS = 30
RIVAL = 5.0  # in log-likelihood


class Maximum(NamedTuple):
    """The coefficients of the independent columns, with the rows of their covariance's root."""

    coef: Array
    root: Array
    sigma: float = 1.0
    iterations: int | None = None
    notes: tuple[str, ...] = ()


def fit_mle(
    problem: Problem,
    solver: str = "auto",
    firth: bool = False,
    learning_rate: float | None = None,
    max_iter: int | None = None,
    se: str | None = None,
    clusters: Array | None = None,
    reml: bool = False,
) -> PointFit:
    """Maximise the likelihood. The priors play no part, but a known sigma is kept.

    `clusters` has a code for each row, from 0 up.
    """
    sandwich = _wants_sandwich(problem, se, clusters)
    _check(problem, solver, firth, learning_rate, max_iter)
    _check_reml(problem, reml)
    if problem.design.encoder.groups:
        asked = {"firth=True": firth, f"solver={solver!r}": solver != "auto"}
        asked |= {"cluster=": clusters is not None, "se='robust'": sandwich}
        if refused := [name for name, given in asked.items() if given]:
            raise InputError(
                f"{refused[0]} does not serve models with group-level terms or s(). Leave it out, "
                "or leave those terms out."
            )
        return _with_groups(problem, bool(reml))
    likelihood = Likelihood(problem.coded_for("likelihood"), bool(firth))
    # Waking BLAS's threads takes longer than solving a small system.
    with single_threaded_blas() if len(problem.design.encoder.labels) < 300 else nullcontext():
        maximum = (
            _least_squares(likelihood, solver) if problem.sums_squares else _newton(likelihood)
        )
    coef = maximum.coef
    details: dict[str, Any] = {"iterations": maximum.iterations}
    if solver in GRADIENT_SOLVERS:
        cost = objective(likelihood.kept, maximum.sigma)
        coef, details = descend(likelihood.kept, cost, solver, learning_rate, max_iter, coef)
    everything = np.full(likelihood.problem.size, np.nan)
    everything[np.tile(likelihood.columns.kept, problem.family.outputs)] = coef
    estimate = make_estimate(
        likelihood.problem,
        everything,
        method="Firth" if firth else "MLE",
        lam=0.0,
        df=likelihood.columns.kept.sum() * problem.family.rank,
        sigma=maximum.sigma,
        notes=maximum.notes,
        **details,
    )
    if estimate.converged:
        count = None if clusters is None else int(clusters.max()) + 1
        estimate = replace(estimate, sandwich=sandwich, clusters=count)
        estimate = _with_covariance(estimate, likelihood, maximum, clusters)
    return with_baseline(_with_aliases(replace(estimate, problem=problem), likelihood), clusters)


def _check(problem: Problem, solver: str, firth: Any, learning_rate: Any, max_iter: Any) -> None:
    check_solver(solver, learning_rate, max_iter, "pinv")
    if flag("firth", firth):
        problem.family.require("firth")
    if firth and solver != "auto":
        raise InputError("Firth's correction has its own solver. Leave solver out.")
    if solver == "pinv":
        problem.family.require("pinv")


def _check_reml(problem: Problem, reml: Any) -> None:
    if flag("reml", reml) and not problem.sums_squares:
        raise InputError(
            f"REML is for the linear family, not the {problem.family.name} one. Leave reml= out."
        )
    if reml and not problem.design.encoder.groups:
        raise InputError(
            "REML is for models with group-level terms or s(). Without them, sigma allows for the "
            "coefficients already. Leave reml= out."
        )


def _with_groups(problem: Problem, reml: bool) -> PointFit:
    """The fit without the groups finds aliases and separation, which they cannot undo."""
    from bayesreg.mle.mixed.fit_mixed import fit_mixed

    likelihood = Likelihood(fixed_part(problem.coded_for("likelihood")))
    with single_threaded_blas():
        if problem.sums_squares:
            start = likelihood.point(likelihood.least_squares())
        else:
            ascent = likelihood.climb()
            _refuse_no_top(likelihood, ascent, PRIOR_REMEDY)
            start = ascent.coef[: likelihood.kept.size]
    return _with_aliases(fit_mixed(problem, likelihood.working, start, reml), likelihood)


def _wants_sandwich(problem: Problem, se: Any, clusters: Array | None) -> bool:
    if se not in (None, *ERRORS):
        raise unknown("kind of standard error", se, ERRORS)
    needed = problem.settings.sampling_weights or clusters is not None
    if needed and se == "model":
        raise InputError("sampling weights and clusters need the sandwich. Leave se= out.")
    return needed or se == "robust"


def _least_squares(likelihood: Likelihood, solver: str) -> Maximum:
    coef, summed = likelihood.least_squares(), likelihood.problem.least_squares
    if solver == "pinv":
        coef = np.linalg.pinv(summed.root[:, likelihood.columns.kept], rtol=0) @ summed.target
    return Maximum(coef, likelihood.columns.inverse.T)


def _newton(likelihood: Likelihood) -> Maximum:
    ascent, *lower = likelihood.tops()
    proper = likelihood.problem.family.refusal("firth")
    _refuse_no_top(likelihood, ascent, PRIOR_REMEDY if proper else REMEDY)
    notes = [
        "The likelihood has a second maximum, nearly as high, that takes other rows for outliers. "
        "The intervals ignore it, and those of sample() do not."
        for other in lower[:1]
        if other.curvature.value > ascent.curvature.value - RIVAL
    ]
    coef, sigma = likelihood.coef(ascent.coef), likelihood.sigma(ascent.coef)
    root = likelihood.covariance_root(ascent) / likelihood.problem.family.noise(sigma)
    return Maximum(coef, root, sigma, ascent.iterations, tuple(notes))


def _refuse_no_top(likelihood: Likelihood, ascent: Ascent, remedy: str) -> None:
    doubtful = not likelihood.firth and not has_maximum(likelihood.working, ascent)
    if doubtful and (found := separation(likelihood.kept, likelihood.coef(ascent.coef))):
        raise SeparationError(f"{found} {remedy}")
    if not ascent.converged:
        raise InputError(
            f"the likelihood is too flat to find its maximum in {ascent.iterations} steps. "
            "Use fewer terms, or map() or sample() with a proper prior."
        )


def _with_covariance(
    estimate: PointFit, likelihood: Likelihood, maximum: Maximum, clusters: Array | None
) -> PointFit:
    """Scale the root, which is for sigma = 1, and turn it into the units of the data."""
    problem = likelihood.problem
    if estimate.estimates_noise and estimate.df_residual <= 0:
        note = "There are as many coefficients as rows: the fit is exact, and sigma is unknown."
        return replace(estimate, notes=(*estimate.notes, note))
    sigma = 1.0 if estimate.sigma is None else estimate.sigma
    root, rows = problem.family.noise(sigma) * maximum.root, estimate.observations
    correction = math.sqrt(rows / max(rows - estimate.df / problem.family.rank, 1e-9))
    if estimate.sandwich and sigma > 0:
        coef, working = likelihood.point(maximum.coef), likelihood.point(root)
        if clusters is None:
            middle = (
                working
                @ score_covariance(likelihood.working, coef[None], np.array([sigma]))
                @ working.T
            )
        else:
            scores = clustered_scores(likelihood.working, coef, sigma, clusters) @ working.T
            middle = scores.T @ scores * (len(scores) / (len(scores) - 1) * (rows - 1) / rows)
            if len(scores) < FEW_CLUSTERS:
                note = (
                    f"With only {len(scores)} clusters, these standard errors tend to be too small."
                )
                estimate = replace(estimate, notes=(*estimate.notes, note))
        root = correction * symmetric_root(middle) @ root
    elif likelihood.fits_sigma and estimate.estimates_noise:
        root = correction * root  # as least squares does
    return replace(estimate, **original_roots(likelihood.kept.scaling, root))


def _with_aliases(estimate: PointFit, likelihood: Likelihood) -> PointFit:
    """Give no estimate to the aliased columns, the constant ones included, and explain each."""
    estimable = np.zeros(estimate.values.size, bool)
    scaling = likelihood.kept.scaling
    estimable[scaling.positions[scaling.named]] = True
    if estimable.all():
        return estimate
    aliases = _aliases(likelihood)
    reasons = (
        f"{name} ({f'a combination of {listing(parts, 4)}' if parts else 'zero in every row'})"
        for name, parts in aliases.items()
    )
    note = f"Aliased, so without an estimate, and taken as 0 in predictions: {listing(reasons, 5)}."
    values = np.where(estimable, estimate.values, np.nan)
    return replace(estimate, values=values, aliases=aliases, notes=(*estimate.notes, note))


def _aliases(likelihood: Likelihood) -> dict[str, tuple[str, ...]]:
    problem, scaling, kept = likelihood.problem, likelihood.problem.scaling, likelihood.columns.kept
    columns, first = np.array(problem.design.encoder.columns, object), scaling.first
    means = problem.moments[0].mean
    found = {j: ("Intercept",) if means[j] else () for j in np.flatnonzero(~scaling.used)}
    names = np.r_[["Intercept"] * first, columns[scaling.used]][kept]
    origins = np.r_[np.zeros(first), scaling.centre / scaling.scale]
    relations = likelihood.columns.relations.copy()
    # Centring hides the intercept's share.
    one = int(problem.design.encoder.centred and first > 0)
    relations[one:first], relations[:one] = 0, relations[:one] * scaling.intercept
    relations[:one] += origins[~kept] - origins[kept] @ relations
    relations[:one] /= 1 + np.abs(origins[~kept])
    lost = np.flatnonzero(scaling.used)[~kept[first:]]
    for j, relation in zip(lost, np.abs(relations.T), strict=True):
        found[j] = tuple(names[relation > 1e-7])
    return {columns[j]: found[j] for j in sorted(found)}
