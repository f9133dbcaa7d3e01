"""The density of a prior's top level, which a sensitivity check raises to a power."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from bayesreg.arrays import Array
from bayesreg.data.rows import BLOCK_CELLS
from bayesreg.machine import require_memory
from bayesreg.problem import Problem
from bayesreg.problem.coordinates import prior_coordinates
from bayesreg.sample.approximation import prior_precision
from bayesreg.sample.multilevel.standard_terms import pooled_level, standard_terms
from bayesreg.sample.target import Target


def log_prior(problem: Problem, draws: Mapping[str, Array]) -> Array:
    """(chain, draw) log densities of a posterior's draws, less a constant.

    Where the slopes' scale is learned, the top level is its prior, not that of the slopes. Likewise
    it holds the priors of group-level sds and correlations, and not those of the effects.
    """
    target = Target(prior_coordinates(problem.fixed))
    states, learned = target.states(draws["coef"], draws), target.scales.learned
    convert = _to_engines(target, float(np.median(states.log_scale)))
    pooled, size = states.pooled(), max(BLOCK_CELLS // (4 * target.size), 16)
    parts = (pooled.take(slice(k, k + size)) for k in range(0, len(pooled.coef), size))
    logs = [target.log_prior(x._replace(coef=convert(x.coef)), slopes=not learned) for x in parts]
    # The engines' density is that of log(sigma) and of the log of a learned scale.
    jacobian = states.log_sigma + learned * states.log_scale
    total = np.concatenate(logs).reshape(jacobian.shape) - jacobian
    if terms := standard_terms(problem):
        covariances = pooled_level(draws).covariances(problem.design.encoder.groups)
        for term, covariance in zip(terms, covariances, strict=True):
            total += term.log_prior(covariance).reshape(total.shape)
    return total


def _to_engines(target: Target, log_scale: float) -> Callable[[Array], Array]:
    """From (draws, original) coefficients to the likeliest a priori of the engines' equivalents."""
    scaling, penalty = target.problem.scaling, target.problem.penalty
    plain, first = replace(scaling, basis=None), slice(scaling.width)
    if scaling.basis is not None:
        # The shortest solution, in units of the prior's sds and measured from its centre.
        precision = prior_precision(target, penalty.loc, None, log_scale)
        usual = np.median(precision[penalty.shrunk]) if penalty.shrunk.any() else 1.0
        sds = np.where(penalty.flat, 0, precision / usual)[first].clip(1e-8, 1e8) ** -0.5
        basis, loc = scipy.sparse.csr_array(scaling.basis), penalty.loc[first]
        shortest, centre = _shortest(basis * sds), basis @ loc

    def convert(original: Array) -> Array:
        coef = plain.to_standard(original).reshape(len(original), scaling.outputs, -1)
        coef = target.problem.family.identified(coef)
        if scaling.basis is not None:
            coef = loc + shortest(coef.reshape(-1, centre.size) - centre) * sds
        coef = coef.reshape(len(original), -1)
        # A first class that is anchored for the sampler is no part of the prior.
        coef[:, target.unanchored] = 0
        return coef

    return convert


def _shortest(matrix: Any) -> Callable[[Array], Array]:
    """What gives the shortest x with matrix @ x = target, for each of (count, rows) targets."""
    rows, columns = matrix.shape
    if 300 < rows <= columns:  # a pseudo-inverse of 5,000 terms takes minutes
        blocks = [[scipy.sparse.eye_array(columns), matrix.T], [matrix, None]]
        system = scipy.sparse.block_array(blocks if rows < columns else [[matrix]], format="csc")
        with suppress(RuntimeError):  # the rows are dependent
            factors, zeros = scipy.sparse.linalg.splu(system), system.shape[0] - rows

            def solve(targets: Array) -> Array:
                return factors.solve(np.pad(targets, [(0, 0), (zeros, 0)]).T)[:columns].T

            probe = matrix @ np.ones(columns)
            if np.allclose(matrix @ solve(probe[None])[0], probe):
                return solve
    require_memory(40.0 * columns**2, "Prior sensitivity", "Use fewer terms.")
    inverse = np.linalg.pinv(matrix.toarray()).T
    return lambda targets: targets @ inverse
