"""The update of a family's extra parameter, sigma: Newton's step in log(sigma).

It needs only the log-likelihood L at three neighbouring sigmas, so it serves any family, in Python
and in kernels. With u = log(sigma) and h = `NUDGE`, central differences give

    score = (L(u + h) - L(u - h)) / 2h,    information = (2 L(u) - L(u + h) - L(u - h)) / h^2.
"""

import math
from typing import Any

import numpy as np

from bayesreg.arrays import Array, shared
from bayesreg.families import Family
from bayesreg.problem import Problem, StandardRows
from bayesreg.problem.likelihood import Curvature

NUDGE = 3e-5  # balances the differences' bias against rounding, at about ten digits of sigma
NARROWER, WIDER = math.exp(-NUDGE), math.exp(NUDGE)
NEIGHBOURS = (NARROWER, 1.0, WIDER)  # the multiples of sigma at which L is needed
LONGEST_STEP, SHORTEST_STEP = 1.0, 2e-10
MOST_STEPS = 200


def has_dispersion(family: Family) -> bool:
    """Whether sigma^2 only divides the deviance, as in an exponential dispersion family."""
    return bool(family.extras) and not family.sigma_moves_mode


def sigma_joins_mle(problem: Problem) -> bool:
    """Whether the likeliest coefficients depend on a sigma that must be found along with them."""
    return problem.family.sigma_moves_mode and problem.fits_sigma


def sigma_joins_mode(problem: Problem) -> bool:
    """The same for the mode at a given lambda. A dispersion cancels from that objective, unless it
    weighs the rows against a prior on the intercept or on a single term."""
    weighs = problem.settings.intercept.scale is not None or bool(problem.settings.term_priors)
    return (weighs or problem.family.sigma_moves_mode) and problem.fits_sigma


def known_sigma(problem: Problem, otherwise: float) -> float:
    """The sigma that the model fixes, if it does; 1 in a family without one."""
    if isinstance(problem.settings.sigma, float):
        return problem.settings.sigma
    return otherwise if problem.family.extras else 1.0


@shared
def sigma_derivatives(narrower: float, middle: float, wider: float) -> tuple[float, float]:
    """The score and the information in log(sigma), from the log-likelihood at the `NEIGHBOURS`.

    Where L is nearly straight, or convex, the information is raised to keep the step short. A score
    that could be rounding error is 0, which also ends a search whose best sigma is zero.
    """
    score = (wider - narrower) / (2 * NUDGE) * (abs(wider - narrower) > 1e-14 * abs(middle))
    information = (2 * middle - narrower - wider) / NUDGE**2
    return score, max(information, abs(score) / LONGEST_STEP, 1e-300)


@shared
def sigma_step(narrower: float, middle: float, wider: float) -> float:
    """Newton's step in log(sigma); exactly 0 where it could be rounding error."""
    score, information = sigma_derivatives(narrower, middle, wider)
    step = score / information
    return step if abs(step) > SHORTEST_STEP else 0.0


def likeliest_sigma(family: Family, y: Array, eta: Array, weights: Array, start: float) -> float:
    """The sigma that maximises the likelihood at these linear predictors.

    If they fit y exactly, there is none, and the result is a tiny share of `start`.
    """
    sigma = start
    for _ in range(MOST_STEPS):
        step = sigma_step(*_at_neighbours(family, y, eta, weights, sigma))
        sigma *= math.exp(step)
        if abs(step) < 1e-5:  # the error that is left is about its square
            break
    return sigma


def curvature_with_sigma(problem: Problem, point: Array) -> Curvature:
    """The likelihood around some coefficients followed by log(sigma), in one pass.

    The information between the two is taken as zero. It is so in expectation, for a mean and a
    dispersion or a symmetric location and scale; elsewhere the step still leads uphill. A concave
    family's own `curvature` halves the steps that its expected information would need.
    """
    family, coef, sigma = problem.family, point[:-1], np.exp(point[-1])

    def of_block(rows: StandardRows) -> Curvature:
        eta = family.predictors(rows.eta(coef))
        with np.errstate(all="ignore"):  # a trial step may go anywhere
            values: Any = _at_neighbours(family, rows.y, eta, rows.weights, sigma)
            score, bend = family.derivatives(rows.y, eta, sigma)
            if observes_information(family):
                bend = family.curvature(rows.y, eta, sigma, family.constant)
            return Curvature(values, rows.cross(score), rows.gram(bend))

    values: Any
    values, gradient, of_coef = Curvature.total(problem.each_block(of_block))
    information = np.zeros((point.size, point.size))
    information[:-1, :-1] = of_coef
    score, information[-1, -1] = sigma_derivatives(*values)
    return Curvature(float(values[1]), np.append(gradient, score), information)


def observes_information(family: Family) -> bool:
    """Whether `curvature_with_sigma` gives the observed information, and not the expected one."""
    return family.concave and family.curvature is not None


def _at_neighbours(family: Family, y: Array, eta: Array, weights: Array, sigma: float) -> Array:
    return family.log_likelihood(y, eta, sigma * np.array(NEIGHBOURS)[:, None]) @ weights
