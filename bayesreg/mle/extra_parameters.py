"""The update of a family's extra parameter, sigma: Newton's step in log(sigma).

It needs only the log-likelihood L at three neighbouring sigmas, so it serves any family, in Python
and in kernels. With u = log(sigma) and h = `NUDGE`, central differences give

    score = (L(u + h) - L(u - h)) / 2h,    information = (2 L(u) - L(u + h) - L(u - h)) / h^2.
"""

import math

from bayesreg.arrays import Array, shared
from bayesreg.families import Family

NUDGE = 3e-5  # balances the differences' bias against rounding, at about ten digits of sigma
NARROWER, WIDER = math.exp(-NUDGE), math.exp(NUDGE)
NEIGHBOURS = (NARROWER, 1.0, WIDER)  # the multiples of sigma at which L is needed
LONGEST_STEP, SHORTEST_STEP = 1.0, 2e-10
MOST_STEPS = 200


@shared
def sigma_derivatives(narrower: float, middle: float, wider: float) -> tuple[float, float]:
    """The score and the information in log(sigma), from the log-likelihood at the `NEIGHBOURS`.

    Where L is nearly straight, or convex, the information is raised to keep the step short.
    """
    score = (wider - narrower) / (2 * NUDGE)
    information = (2 * middle - narrower - wider) / NUDGE**2
    return score, max(information, abs(score) / LONGEST_STEP, 1e-300)


@shared
def sigma_step(narrower: float, middle: float, wider: float) -> float:
    """Newton's step in log(sigma); exactly 0 where it could be rounding error."""
    score, information = sigma_derivatives(narrower, middle, wider)
    step = score / information
    return (
        step if abs(step) > SHORTEST_STEP and abs(wider - narrower) > 1e-14 * abs(middle) else 0.0
    )


def likeliest_sigma(family: Family, y: Array, eta: Array, weights: Array, start: float) -> float:
    """The sigma that maximises the likelihood at these linear predictors.

    If they fit y exactly, there is none, and the result is a tiny share of `start`.
    """
    sigma = start
    for _ in range(MOST_STEPS):
        step = sigma_step(*(weights @ family.log_likelihood(y, eta, sigma * k) for k in NEIGHBOURS))
        sigma *= math.exp(step)
        if abs(step) < 1e-5:  # the error that is left is about its square
            break
    return sigma
