"""Give a posterior under sampling weights the spread of the sandwich estimator.

The weighted likelihood has the right centre, but counts unequal weights as if they were equal. With
information H, score covariance J and prior precision P, its draws have covariance C = (H + P)^-1,
and are stretched about their mean to C (J + P) C. That is the sandwich where the data decide, as
Williams and Savitsky (2021) propose, and the prior where they do not.
"""

import math

import numpy as np
import scipy.linalg

from bayesreg.problem.sandwich import design_effect, score_covariance, symmetric_root
from bayesreg.sample.approximation import prior_precision
from bayesreg.sample.expansion import MOST_POINTS, triangle
from bayesreg.sample.target import States, Target


def stretched(target: Target, draws: States) -> States:
    """The weighted likelihood's (chain, draw) draws, with the sandwich's spread."""
    problem, (coef, log_sigma, log_scale) = target.problem, draws.pooled()
    mean, some = coef.mean(axis=0), slice(None, None, math.ceil(len(log_sigma) / MOST_POINTS))
    precision = prior_precision(target, mean, coef.std(axis=0), float(np.median(log_scale)))
    if target.mixture is not None:
        penalty = target.penalty
        squares = penalty.group_sums(np.square(coef).mean(axis=0)) / penalty.members[penalty.group]
        precision = np.where(penalty.shrunk, 1 / squares, precision)
    prior = np.diag(precision)
    # Residuals at the mean alone would be too small, and zero for a row that has its own slope.
    scores = score_covariance(problem, coef[some], np.exp(log_sigma[some]))
    root = triangle(problem.curvature(mean, math.exp(log_sigma.mean())).information + prior)
    inverse = scipy.linalg.solve_triangular(root, np.eye(len(root)))
    stretch = inverse @ symmetric_root(inverse.T @ (scores + prior) @ inverse) @ root
    spread = math.sqrt(design_effect(problem))
    change = (spread - 1) * (draws.log_sigma - log_sigma.mean())
    coef = mean + (draws.coef - mean) @ stretch.T
    return States(coef, draws.log_sigma + change, draws.log_scale)
