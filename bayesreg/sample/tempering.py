"""Make a sigma that is no noise behave like one, by sampling a power of it.

The samplers expect log(sigma) to have a posterior sd near 1 / sqrt(2 n), and the information about
the coefficients to fall with sigma^2. Both hold for a negative binomial's large counts, but near
the Poisson log(sigma) ranges widely and changes nothing. With sigma = s^power, and the power that
gives log(s) the expected sd, both hold roughly for s. The posterior stays exactly what it was.
"""

import math
from dataclasses import replace

import numpy as np

from bayesreg.arrays import Array
from bayesreg.sample.approximation import Approximation, approximate
from bayesreg.sample.hyperprior import log_hyperprior
from bayesreg.sample.normal import Normal
from bayesreg.sample.target import Guess, Target

MOST_ROUNDS = 8
LOG_SIGMAS = -20.0, 4.0


def tempered(target: Target) -> Target:
    """The target in terms of s, with a point to start from; itself if sigma is known or noise."""
    problem, log_sigma, start = target.problem, 0.0, None
    if problem.family.sigma_is_noise or not problem.fits_sigma:
        return target
    for _ in range(MOST_ROUNDS):  # of expectation-maximisation
        known = Target(problem.restated(replace(problem.settings, sigma=math.exp(log_sigma))))
        normal = approximate(known, start).normal
        grid, logs = _log_posterior(target, normal, points=17, depth=7)
        before, start = log_sigma, Guess(normal.centre, 1.0, normal.log_scale)
        log_sigma = np.average(grid, weights=np.exp(logs))
        sd = math.sqrt(np.average((grid - log_sigma) ** 2, weights=np.exp(logs)))
        if abs(log_sigma - before) < max(sd, 0.3):
            break
    power, encoder = max(sd * math.sqrt(2 * problem.n), 1.0), problem.design.encoder
    family = replace(problem.family, sigma_power=power)  # type: ignore[call-arg]
    encoder = replace(encoder, outcome=replace(encoder.outcome, family=family))
    problem = problem.rescaled(problem.scaling, design=replace(problem.design, encoder=encoder))
    guess = Guess(normal.centre, math.exp(log_sigma / power), normal.log_scale)
    return replace(target, problem=problem, guess=guess)


def retabulated(target: Target, approximation: Approximation) -> Approximation:
    """With such a sigma's marginal from the likelihood itself, whose tail no surrogate has."""
    normal, marginal, _ = approximation
    free = target.scales.free_sigma and not target.scales.learned
    if target.family.sigma_is_noise or not free or marginal is None:
        return approximation
    grid, logs = _log_posterior(target, normal, points=60, depth=14)
    return approximation._replace(
        marginal=replace(marginal, grid=grid, log_density=logs.clip(-100))
    )


def _log_posterior(
    target: Target, normal: Normal, points: int, depth: float
) -> tuple[Array, Array]:
    """A grid of log(sigma) that reaches `depth` below the top, and the log density less that top.

    The log-likelihood is averaged over two opposite draws of the coefficients, which to first order
    integrates those out.
    """
    at = np.array([[normal.log_sigma], [normal.log_scale]])
    [drawn] = normal.draw(np.random.default_rng(0), *at).coef
    coefs = np.repeat([drawn, 2 * normal.centre - drawn], points, axis=0)
    low, high = np.divide(LOG_SIGMAS, target.family.sigma_power)
    for _ in range(MOST_ROUNDS):
        grid = np.linspace(low, high, points)
        logs = target.log_likelihood(coefs, np.tile(grid, 2)).reshape(2, -1).mean(axis=0)
        logs += log_hyperprior(target.scales._replace(learned=False), grid, 0 * grid)[0]
        inside = np.flatnonzero(logs > logs.max() - depth)
        if inside.size > points / 2:
            break
        low, high = grid[np.clip([inside[0] - 1, inside[-1] + 1], 0, points - 1)]
    return grid, logs - logs.max()
