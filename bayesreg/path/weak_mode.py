"""The posterior mode under `Weak()`."""

import numpy as np

from bayesreg.errors import InputError
from bayesreg.mle.goodness_of_fit import make_estimate
from bayesreg.mle.newton import invertible, maximize
from bayesreg.path.fit_path import refuse_unsettled
from bayesreg.problem import Problem
from bayesreg.problem.coordinates import prior_coordinates
from bayesreg.results.point_fit import PointFit
from bayesreg.sample.modes import modes
from bayesreg.sample.target import Target


def fit_weak_mode(problem: Problem) -> PointFit:
    """The likeliest coefficients, at the posterior median of sigma."""
    refuse_unsettled(problem, 1.0)
    view = prior_coordinates(problem)
    penalty, target = view.penalty, Target(view)
    precision = penalty.l2 / view.prior.scale**2 + penalty.fixed
    tops = []
    for normal, _, _ in modes(target):
        sigma = float(np.exp(normal.log_sigma))
        coef, at, converged = maximize(view, precision, penalty.loc, normal.centre, sigma)
        if not converged:
            raise InputError("the search for the mode did not converge. Use sample().")
        tops.append((at.value - precision @ (coef - penalty.loc) ** 2 / 2, sigma, coef, at))
    _, sigma, coef, at = max(tops, key=lambda top: top[0])
    df = np.trace(
        np.linalg.solve(invertible(view, at.information) + np.diag(precision), at.information)
    )
    original = view.scaling.to_original(coef)
    lam = view.lam_for_scale(view.prior.scale, sigma)
    standard = problem.scaling.to_standard(original)
    return make_estimate(
        problem,
        standard,
        method=problem.prior.estimator,
        lam=lam,
        df=df,
        sigma=sigma,
        hyperprior=target.hyperprior,
    )
