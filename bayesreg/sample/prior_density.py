"""The density of a prior's top level, which a sensitivity check raises to a power."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.machine import require_memory
from bayesreg.problem import Problem
from bayesreg.problem.weak_prior import as_penalty
from bayesreg.sample.hyperprior import implied_scale
from bayesreg.sample.target import Draws, Target


def log_prior(problem: Problem, draws: Mapping[str, Array]) -> Array:
    """(chain, draw) log densities of a posterior's draws, less a constant.

    Where the slopes' scale is learned, the top level is its prior, not that of the slopes.
    """
    target = Target(as_penalty(problem))
    scales, coef = target.scales, _coefficients(target, draws["coef"])
    u = np.log(draws.get("sigma", np.ones(coef.shape[:2])))
    if "tau" in draws:
        w = np.log(draws["tau"])
    elif "lam" in draws:
        w = implied_scale(scales._replace(rate=problem.n * draws["lam"], sigma_power=2.0), u)[0]
    else:
        w = implied_scale(scales, u)[0]
    # The engines' density is that of log(sigma) and of the log of a learned scale.
    jacobian = u + scales.learned * w
    return target.log_prior(Draws(coef, u, w), slopes=not scales.learned) - jacobian


def _coefficients(target: Target, original: Array) -> Array:
    """Of all the engines' coefficients that give these original ones, the likeliest a priori."""
    scaling = target.problem.scaling
    coef = replace(scaling, basis=None).to_standard(original)
    coef = coef.reshape(*original.shape[:2], scaling.outputs, -1)
    if target.problem.family.symmetric:
        coef -= coef.mean(axis=2, keepdims=True)
    if scaling.basis is not None:
        require_memory(40.0 * scaling.width**2, "Prior sensitivity", "Use fewer terms.")
        sds = np.where(target.penalty.shrunk[: scaling.width], 1.0, 1e4)
        coef = coef @ np.linalg.pinv(scipy.sparse.coo_array(scaling.basis).toarray() * sds).T * sds
    coef = coef.reshape(*original.shape[:2], -1)
    # A first class that is anchored for the sampler is no part of the prior.
    coef[..., target.unanchored] = 0
    return coef
