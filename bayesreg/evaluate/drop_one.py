"""What each term adds to a fit, found by refitting without it on the same rows."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg
from scipy.special import chdtrc, fdtrc

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.evaluate import wald_tests
from bayesreg.impute.completed import stacked
from bayesreg.machine import counted
from bayesreg.mle.fit_mle import fit_mle
from bayesreg.mle.goodness_of_fit import goodness, normal_goodness
from bayesreg.mle.maximum_likelihood import Likelihood
from bayesreg.mle.newton import Ascent, invertible
from bayesreg.problem import Problem
from bayesreg.problem.views import narrowed, term_columns
from bayesreg.results.point_fit import PointFit


class Refit(NamedTuple):
    """A fit without one term. `lrt` is twice the loss in what the fit maximises."""

    df: float
    deviance: float
    aic: float
    lrt: float = math.nan


def drop_one(fit: PointFit) -> pd.DataFrame:
    """The table of `Estimate.drop1`."""
    if not fit.penalised and fit.method not in ("MLE", "Firth"):
        raise InputError(
            f"drop1() does not apply to {fit.method}: its terms were chosen on these rows, so a "
            "test on them would flatter each one. Test on other rows."
        )
    problem = fit.training("drop1()")
    if problem.design.imputed and not fit.penalised:
        return wald_tests.pooled_wald(fit, (term for term, _ in _droppable(problem)))
    problem = stacked(problem)
    if fit.encoder.groups:
        return _with_groups(fit, problem)
    problem = problem if fit.penalised else problem.coded_for("likelihood")
    refit = _penalised(fit, problem) if fit.penalised else _unpenalised(fit, problem)
    rows = {"<none>": Refit(math.nan, fit.deviance, fit.aic)}
    rows |= {term: refit(columns) for term, columns in _droppable(problem)}
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"))
    if fit.covariance_root is None or fit.family.refusal("likelihood_ratio"):
        return table.drop(columns="lrt")
    df = table["df"].where(table["df"] > 0)
    if fit.sandwich:
        wald = pd.Series({x: wald_tests.wald(fit, x) for x in table.index[1:]}, table.index, float)
        if fit.clusters:  # with more coefficients than clusters, their covariance is singular
            p = fdtrc(df, fit.clusters - 1, wald / df).where(df < fit.clusters)
        else:
            p = fdtrc(df, fit.df_residual, wald / df) if fit.estimates_noise else chdtrc(df, wald)
        return table.drop(columns="lrt").assign(wald=wald, p=p)
    if fit.family.sigma_moves_mode or not fit.estimates_sigma:
        return table.assign(p=chdtrc(df, table["lrt"]))
    # Sigma squared is a dispersion, so this is the F test of R's drop1.
    ratio = (table["deviance"] - fit.deviance) / df / (fit.deviance / fit.df_residual)
    return table.drop(columns="lrt").assign(F=ratio, p=fdtrc(df, fit.df_residual, ratio))


def _with_groups(fit: PointFit, problem: Problem) -> pd.DataFrame:
    """Likelihood-ratio tests. Restricted likelihoods of different columns cannot be compared."""
    from bayesreg.path.fit_map import fit_map

    refit = fit_map if fit.penalised else fit_mle
    problem = problem.with_prior(fit.settings.prior)
    fits = {"<none>": refit(problem) if fit.reml else fit}
    fits |= {term: refit(narrowed(problem, ~columns)) for term, columns in _droppable(problem)}
    rows = [(each.df, each.log_likelihood, each.aic) for each in fits.values()]
    table = pd.DataFrame(rows, pd.Index(list(fits), name="term"), ["df", "log_likelihood", "aic"])
    lost = (table.iloc[0] - table).iloc[1:]
    if fit.penalised:
        return table.assign(df=lost["df"])
    table = table.assign(df=lost["df"], lrt=2 * lost["log_likelihood"].clip(lower=0))
    return table.assign(p=chdtrc(table["df"].where(table["df"] > 0), table["lrt"]))


def _droppable(problem: Problem) -> Iterator[tuple[str, Array]]:
    contained = {part for parts in problem.design.encoder.contains.values() for part in parts}
    # A smooth's fixed column is only its straight part.
    contained |= {term.name for term in problem.design.encoder.groups if term.smooth}
    free = [pair for pair in term_columns(problem).items() if pair[0] not in contained]
    for term, columns in counted("Refitting", free):
        yield term, np.isin(np.arange(problem.scaling.width), columns)


def _penalised(fit: PointFit, problem: Problem) -> Callable[[Array], Refit]:
    from bayesreg.path.fit_map import fit_map

    problem = problem.with_prior(fit.settings.prior)
    zero: Any = ~problem.scaling.to_standard(fit.values).reshape(fit.family.outputs, -1).any(axis=0)

    def refit(columns: Array) -> Refit:
        smaller = fit if zero[columns].all() else fit_map(narrowed(problem, ~columns))
        return Refit(fit.df - smaller.df, smaller.deviance, smaller.aic)

    return refit


def _unpenalised(fit: PointFit, problem: Problem) -> Callable[[Array], Refit]:
    likelihood = Likelihood(problem, firth=fit.method == "Firth")
    top = None if problem.sums_squares else likelihood.tops()[0]

    def refit(columns: Array) -> Refit:
        lost = _lost_directions(likelihood, columns)
        if not lost.size:
            return Refit(0.0, fit.deviance, fit.aic)
        if top is None:
            measured = normal_goodness(problem, fit.deviance + _extra_squares(likelihood, lost))
            deviance, log_likelihood = measured.deviance, measured.log_likelihood
            lrt = 2 * (fit.log_likelihood - log_likelihood)
        else:
            below = _constrained(likelihood, top, lost)
            coef, sigma = likelihood.coef(below.coef), likelihood.sigma(below.coef)
            measured = goodness(likelihood.kept, coef, sigma)
            log_likelihood = measured.log_likelihood
            lrt = 2 * (top.curvature.value - below.curvature.value)
            # A deviance that depends on sigma is comparable only at the full model's sigma.
            at_full = goodness(likelihood.kept, coef, fit.sigma) if fit.sigma else measured
            deviance = at_full.deviance
        df = lost.shape[1] * fit.family.rank
        aic = fit.aic + 2 * (fit.log_likelihood - log_likelihood - df)
        return Refit(df, deviance, aic, max(lrt, 0.0))

    return refit


def _lost_directions(likelihood: Likelihood, columns: Array) -> Array:
    """(kept, df): without these columns, the coefficients b can be just those with b @ lost = 0.

    An aliased column of another term can stand in for a dropped one, which lowers df.
    """
    kept, relations = likelihood.columns.kept, likelihood.columns.relations
    substitutes = relations[columns[kept]][:, ~columns[~kept]]
    directions, sizes, _ = np.linalg.svd(substitutes)
    lost = np.zeros((kept.sum(), len(directions) - (sizes > 1e-7).sum()))
    lost[columns[kept]] = directions[:, (sizes > 1e-7).sum() :]
    return lost


def _extra_squares(likelihood: Likelihood, lost: Array) -> float:
    """The rise in the residual sum of squares: the part of the fit along the lost directions."""
    columns, target = likelihood.columns, likelihood.problem.least_squares.target
    directions = np.linalg.qr(columns.inverse.T @ lost)[0]
    return float(np.square(target @ (columns.rotation @ directions)).sum())


def _constrained(likelihood: Likelihood, top: Ascent, lost: Array) -> Ascent:
    """The best point without the lost directions, from the quadratic approximation's best."""
    working = likelihood.working
    lost = lost if likelihood.basis is None else likelihood.basis.T @ lost
    constraints = np.kron(np.eye(working.family.outputs), lost)
    constraints = np.pad(constraints, ((0, top.coef.size - working.size), (0, 0)))
    within = scipy.linalg.null_space(np.linalg.qr(constraints)[0].T)
    weighted = within.T @ invertible(working, top.curvature.information)
    nearest = within @ np.linalg.solve(weighted @ within, weighted @ top.coef)
    for start in (nearest, None):
        start = within @ (likelihood.start() @ within) if start is None else start
        if (ascent := likelihood.climb(start, within)).converged:
            return ascent
    raise InputError("a refit without one term did not converge. Use fewer terms, or a prior.")
