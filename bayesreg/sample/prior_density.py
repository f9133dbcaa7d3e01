"""The density of a prior's top level, which a sensitivity check raises to a power."""

from collections.abc import Mapping

import numpy as np

from bayesreg.arrays import Array
from bayesreg.problem import Problem
from bayesreg.sample.scales import implied_scale
from bayesreg.sample.target import Draws, Target


def log_prior(problem: Problem, draws: Mapping[str, Array]) -> Array:
    """(chain, draw) log densities of a posterior's draws, less a constant.

    Where the slopes' scale is learned, the top level is its prior, not that of the slopes.
    """
    target = Target(problem)
    scales, coef = target.scales, problem.scaling.to_standard(draws["coef"])
    u = np.log(draws.get("sigma", np.ones(coef.shape[:2])))
    if "tau" in draws:
        w = np.log(draws["tau"])
    elif "lam" in draws:
        w = implied_scale(scales._replace(rate=problem.n * draws["lam"], sigma_power=2.0), u)[0]
    else:
        w = implied_scale(scales, u)[0]
    # A first class that is anchored for the sampler is no part of the prior.
    coef[..., target.unanchored] = 0
    # The engines' density is that of log(sigma) and of the log of a learned scale.
    jacobian = u + scales.learned * w
    return target.log_prior(Draws(coef, u, w), slopes=not scales.learned) - jacobian
