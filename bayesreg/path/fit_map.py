"""The posterior mode under a Gaussian, Laplace or elastic net prior."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.errors import InputError, listing
from bayesreg.mle.aliasing import aliased
from bayesreg.mle.extra_parameters import known_sigma, sigma_joins_mle, sigma_joins_mode
from bayesreg.mle.fit_mle import fit_mle
from bayesreg.mle.goodness_of_fit import make_estimate
from bayesreg.mle.teaching_solvers import check_solver, fit_ridge
from bayesreg.path.degrees_of_freedom import effective_size
from bayesreg.path.fit_path import refuse_unsettled, require_mode, symmetrised
from bayesreg.path.fold_problems import Trainings
from bayesreg.path.joint_mode import joint_sigma, with_sigma
from bayesreg.path.mixed_path import fit_mixed_mode
from bayesreg.path.solution import EXACT_TOLERANCE
from bayesreg.path.solve_paths import solve_groups, solve_paths
from bayesreg.path.weak_mode import fit_weak_mode
from bayesreg.priors import Weak
from bayesreg.problem import Problem
from bayesreg.problem.grouped_terms import has_groups, with_empty_cells
from bayesreg.results.baseline import with_baseline
from bayesreg.results.lambda_path import estimator_name
from bayesreg.results.point_fit import PointFit

MOST_CHECKED = 300  # columns; the search for dependent ones grows with their square


def fit_map(
    problem: Problem,
    solver: str = "auto",
    learning_rate: float | None = None,
    max_iter: int | None = None,
    tuned: bool = False,
) -> PointFit:
    """The mode, for a prior whose `lam` or `scale` is a number, given or `tuned`."""
    prior = problem.prior
    if isinstance(prior, Weak):
        if (solver, learning_rate, max_iter) != ("auto", None, None):
            raise InputError("the mode under Weak() has its own solver. Leave solver out.")
        problem.require_independent_rows("map() under Weak()")
        return with_baseline(fit_weak_mode(problem))
    require_mode(prior)
    if prior.lam == 0 and problem.penalty.flat.all():
        return fit_mle(problem, solver=solver, learning_rate=learning_rate, max_iter=max_iter)
    check_solver(solver, learning_rate, max_iter)
    refuse_unsettled(problem, 1.0 if prior.lam is None else prior.lam)
    if problem.design.encoder.groups:
        if solver != "auto":
            problem.require_independent_rows(f"solver={solver!r}")
        return fit_mixed_mode(problem)
    problem = with_empty_cells(problem)
    trainings, lam = _with_lambda(problem)
    lams, fixed = np.array([lam]), trainings.whole
    sigma = known_sigma(fixed, 1.0)
    details: dict[str, Any] = {}
    groups = None
    if has_groups(problem) and solver != "auto":
        raise InputError("a grouped prior has its own solver. Leave solver out.")
    if solver == "auto" or sigma_joins_mode(fixed):
        if has_groups(problem):
            [solution], groups = solve_groups(trainings, lams, EXACT_TOLERANCE)
        else:
            [solution] = solve_paths(trainings, lams, EXACT_TOLERANCE, tuned=tuned)
        coef, sigma = symmetrised(problem, solution, lams).last(problem.scaling)
    if solver != "auto":
        coef, details = fit_ridge(problem, lam, solver, learning_rate, max_iter, sigma)
    if problem.family.noise(sigma) < 1e-11 * problem.unit and sigma_joins_mle(fixed):
        raise InputError(
            "most rows fit exactly, so the likeliest sigma is zero. Give sigma= a value, or use "
            "the linear family."
        )
    if groups is None:
        df, notes = effective_size(trainings, coef, lam, sigma)
        notes += _ties(problem, trainings, coef)
    else:
        df, notes = groups.degrees_of_freedom(lam), ()
    method = estimator_name(prior)
    estimate = make_estimate(
        problem, coef, method=method, lam=lam, df=df, sigma=sigma, notes=notes, **details
    )
    return with_baseline(estimate)


def _ties(problem: Problem, trainings: Trainings, coef: Array) -> tuple[str, ...]:
    """A note if the LASSO had to choose among columns that add up to each other."""
    width = problem.scaling.width
    if problem.prior.l1_ratio != 1 or width > min(problem.n - 1, MOST_CHECKED):
        return ()
    if not coef[problem.scaling.first :].any() or _plainly_independent(trainings):
        return ()
    repeated = aliased(problem, problem.penalty.fixed == 0)[:width]
    repeats = np.array(problem.labels)[:width][repeated]
    note = (
        f"Other columns add up to {listing(repeats)}, so the LASSO's choice among these dependent "
        "columns may not be unique. Its predictions are."
    )
    return (note,) if repeats.size else ()


def _plainly_independent(trainings: Trainings) -> bool:
    """Whether the Gram matrix at hand, or that of a few rows, spares a pass to look for ties."""
    scaling, rows = trainings.whole.scaling, trainings.rows
    if trainings.summed_up:
        gram = scaling.gram(trainings.summaries[0])[:-1, :-1]
    elif isinstance(rows, Block):
        stride = max(len(rows) // (4 * scaling.width + 50), 1)
        gram = scaling.standardise(rows.take(slice(None, None, stride))).gram()
    else:
        return False
    triangle, failed = dpotrf(gram)
    return not failed and bool((triangle.diagonal() ** 2 > 1e-6 * gram.diagonal()).all())


def _with_lambda(problem: Problem) -> tuple[Trainings, float]:
    """A prior's scale implies a lambda once sigma is settled."""
    prior = problem.prior
    if prior.scale is None:
        return Trainings.alone(problem), prior.lam
    if not (problem.fits_sigma and problem.family.sigma_is_noise):
        return Trainings.alone(problem), problem.lam_for_scale(prior.scale, problem.sigma)
    trainings = Trainings.alone(with_sigma(problem, problem.unit))
    sigma = joint_sigma(problem, trainings)
    known = replace(trainings, problems=[with_sigma(problem, sigma)])
    return known, problem.lam_for_scale(prior.scale, sigma)
