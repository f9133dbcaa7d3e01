"""Draws from the prior, with stated weak priors in place of flat ones."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bayesreg.arrays import Array
from bayesreg.errors import InputError, listing
from bayesreg.mle.newton import null_start
from bayesreg.priors import Flat
from bayesreg.problem import Problem
from bayesreg.problem.coordinates import prior_coordinates
from bayesreg.sample.hyperprior import implied_scale, radial_peak, rate_at
from bayesreg.sample.multilevel.standard_terms import named_scales, standard_terms
from bayesreg.sample.target import States, Target

WEAK = 2.5  # the sd that stands in for a flat prior, in units of sd(y) or of the link


def draw_prior(
    problem: Problem, count: int, rng: np.random.Generator
) -> tuple[dict[str, Array], tuple[str, ...]]:
    """One chain of independent draws, named as a posterior's, and notes on what was replaced."""
    terms, problem = standard_terms(problem), problem.fixed
    named_ones = problem.scaling.named
    names = listing(np.array(problem.labels)[named_ones][problem.penalty.flat[named_ones]])
    problem = prior_coordinates(problem)
    target, penalty, sigma = Target(problem), problem.penalty, problem.sigma
    if isinstance(sigma, Flat):
        raise InputError("a flat prior on sigma cannot be drawn from. Leave sigma= out.")
    log_sigma = np.log(
        np.full(count, sigma) if isinstance(sigma, float) else sigma.draw(rng, count)
    )
    if target.scales.learned:
        prior, relative = target.scale_prior
        log_scale = np.log(prior.draw(rng, count)) + relative * log_sigma
    else:
        log_scale = implied_scale(target.scales, log_sigma)[0]

    weak = WEAK * problem.unit
    precision = np.where(penalty.fixed > 0, penalty.fixed, weak**-2)
    coef = rng.standard_normal((count, problem.size)) / np.sqrt(precision)
    if penalty.shrunk.any():
        coef[:, penalty.shrunk] = _slopes(target, log_scale[:, None], rng)
    kinked = penalty.kink > 0
    coef[:, kinked] = rng.laplace(0, 1 / penalty.kink[kinked], (count, kinked.sum()))
    coef += np.where(penalty.flat, null_start(problem), penalty.loc)
    if (vector := problem.scaling.vector) is not None:
        coef[:, : problem.scaling.first] = vector.draw(rng, count)
    note = (
        f"A normal prior with sd {weak:.3g}, on the standardised scale and around a model without "
        f"predictors, stands in for the flat one of: {names or 'the common level'}."
    )
    named = target.reported(States(coef, log_sigma, log_scale).take(np.newaxis))
    if terms:
        named |= named_scales(terms, [term.draw_root(rng, count)[None] for term in terms])
    return named, (note,) if penalty.flat[named_ones].any() else ()


def _slopes(target: Target, log_scale: Array, rng: np.random.Generator) -> Array:
    shape, penalty = (len(log_scale), target.relative_sd.size), target.penalty
    members = penalty.members[penalty.shrunk]
    if target.mixture is not None:
        local = target.mixture.local_scale.draw(rng, shape)
        scale = np.exp(log_scale) * local[:, np.repeat(np.arange(members.size), members)]
        sd = target.relative_sd / np.hypot(1 / scale, 1 / target.slab)
        return sd * rng.standard_normal(shape)
    rate = rate_at(target.scales, log_scale)[0]
    l1, l2 = rate * penalty.l1[penalty.shrunk], rate * penalty.l2[penalty.shrunk]
    slopes = _single_slopes(l1, l2, rng)
    for first in np.flatnonzero(members > 1):
        direction = rng.standard_normal((shape[0], members[first]))
        length = _lengths(l1[:, first], l2[:, first], members[first], rng)
        length /= np.linalg.norm(direction, axis=1)
        slopes[:, first : first + members[first]] = length[:, None] * direction
    return slopes


def _lengths(l1: Array, l2: Array, size: int, rng: np.random.Generator) -> Array:
    """From r^(size - 1) exp(-l1 r - l2 r^2 / 2), by rejection from a gamma law with its peak."""
    if not l2.any():
        return rng.gamma(size, 1 / l1)
    peak = radial_peak(l1 / np.sqrt(l2), size)[0]
    lengths, waiting = np.empty(peak.size), np.ones(peak.size, bool)
    while waiting.any():
        lengths[waiting] = rng.gamma(size, peak[waiting] / size)
        waiting &= (lengths - peak) ** 2 / 2 > rng.standard_exponential(peak.size)
    return lengths / np.sqrt(l2)


def _single_slopes(l1: Array, l2: Array, rng: np.random.Generator) -> Array:
    if not l1.any():
        return rng.standard_normal(l2.shape) / np.sqrt(l2)
    exponential = rng.standard_exponential(shape := l1.shape)
    if not l2.any():
        return rng.choice([-1, 1], shape) * exponential / l1
    # The size of a slope is a normal variable, less the point at which it is cut off.
    cut = l1 / np.sqrt(l2)
    size = np.where(
        cut < 1e4, -ndtri_exp(log_ndtr(-cut) - exponential) - cut, exponential / np.maximum(cut, 1)
    )
    return rng.choice([-1, 1], shape) * size / np.sqrt(l2)
