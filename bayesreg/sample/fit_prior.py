"""From a problem to a `PriorPredictive`."""

import numpy as np

from bayesreg.errors import count
from bayesreg.problem import Problem
from bayesreg.problem.coordinates import prior_coordinates
from bayesreg.results.fit import Fit
from bayesreg.results.prior_sample import PriorSample
from bayesreg.sample.fit_posterior import checked_seed, require_room
from bayesreg.sample.prior_draws import draw_prior
from bayesreg.sample.target import Target


def fit_prior(problem: Problem, draws: int, seed: int | None) -> PriorSample:
    """Draw from the prior of a problem whose lambda, if it has one, is a number."""
    draws, seed = count("draws", draws), checked_seed(seed)
    require_room(problem, draws)
    named, notes = draw_prior(problem, draws, np.random.default_rng(seed))
    words = Target(prior_coordinates(problem)).hyperprior
    return PriorSample(**Fit.context(problem, *notes), hyperprior=words, draws=named, seed=seed)
