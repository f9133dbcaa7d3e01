"""The mode of sigma and the slopes together, for a prior whose scale is free of sigma.

Each sigma implies a lambda, and so a fit. The posterior along that curve can have two peaks, one
where the slopes explain y and one where all is noise, so the search visits the whole curve.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesreg.errors import InputError
from bayesreg.mle.extra_parameters import NEIGHBOURS, sigma_derivatives
from bayesreg.path.fold_problems import Trainings
from bayesreg.path.solution import EXACT_TOLERANCE, Solution, penalty_value
from bayesreg.path.solve_paths import solve_groups, solve_paths
from bayesreg.priors import ScalePrior
from bayesreg.priors.scales import folded_log_density
from bayesreg.problem import Problem
from bayesreg.problem.grouped_terms import has_groups

STRIDE = math.log(1.5)


class ProfilePoint(NamedTuple):
    """The log posterior at one sigma, its derivative in log(sigma), and the prior's pull there."""

    height: float
    slope: float
    pull: float


def with_sigma(problem: Problem, sigma: float) -> Problem:
    """The same problem with sigma known. What it has learned of the rows carries over."""
    return problem.restated(replace(problem.settings, sigma=sigma))


def joint_sigma(problem: Problem, trainings: Trainings) -> float:
    """Sigma at the joint mode. `trainings` holds the problem with any known sigma."""
    from scipy.optimize import brentq

    refusal = InputError(
        "the slopes can fit y exactly, so with a prior scale and an unknown sigma the posterior "
        "has no mode. Give lam in place of scale, give sigma= a value, or use sample()."
    )
    if problem.scaling.width >= problem.n:
        raise refusal
    curve, upper = _Curve(problem, trainings), math.log(2 * problem.unit)
    while (above := curve.at(upper)).slope > 0:
        upper += STRIDE
    peaks = []
    # Once the prior no longer pulls, the residuals stay as they are and no further peak comes.
    while above.slope <= 0 or above.pull > 1e-3 * math.exp(upper):
        if upper < math.log(1e-7 * problem.unit):
            if above.slope > 0:
                break
            raise refusal
        below = curve.at(upper - STRIDE)
        if below.slope > 0 >= above.slope:
            peaks.append(brentq(lambda x: curve.at(x).slope, upper - STRIDE, upper, xtol=1e-10))
        above, upper = below, upper - STRIDE
    return math.exp(max(peaks, key=lambda peak: curve.at(peak).height))


class _Curve:
    def __init__(self, problem: Problem, trainings: Trainings) -> None:
        self.problem, self.trainings = problem, trainings
        self.latest: list[Solution] | None = None
        self.points: dict[float, ProfilePoint] = {}

    def at(self, log_sigma: float) -> ProfilePoint:
        if log_sigma not in self.points:
            self.points[log_sigma] = self._measure(math.exp(log_sigma))
        return self.points[log_sigma]

    def _measure(self, sigma: float) -> ProfilePoint:
        problem, penalty, n = self.problem, self.problem.penalty, self.problem.n
        lam, trainings = problem.lam_for_scale(problem.prior.scale, sigma), self.trainings
        fixed = replace(trainings, problems=[with_sigma(problem, sigma)])
        after = self.latest and [self.latest[0]._replace(sigmas=np.array([sigma]))]
        groups = None
        if has_groups(problem):
            [solution], groups = solve_groups(fixed, np.array([lam]), EXACT_TOLERANCE)
        else:
            [solution] = solve_paths(fixed, np.array([lam]), EXACT_TOLERANCE, after)
        self.latest, coef = [solution], solution.last(problem.scaling).coef
        if trainings.summed_up:
            squares = n * solution.mean_square(trainings.summaries[0])[0] / sigma**2
            height, score = -squares / 2 - n * math.log(sigma), squares - n
        else:
            coefs, sigmas = np.array([coef] * len(NEIGHBOURS)), sigma * np.array(NEIGHBOURS)
            narrower, height, wider = problem.log_likelihood(coefs, sigmas)
            score = sigma_derivatives(narrower, height, wider)[0]
        hold = sigma**2 / n
        height -= (groups.cost(lam) if groups else penalty_value(penalty, coef, lam, hold)) / hold
        density, slope = 0.0, 0.0
        if isinstance(prior := problem.sigma, ScalePrior):
            density, slope = folded_log_density(sigma / prior.scale, prior.heavy_tailed)
        ridge = (lam * penalty.l2 + hold * penalty.fixed) * np.abs(coef - penalty.loc)
        pull = (lam * penalty.l1 + hold * penalty.kink + ridge).max(initial=0)
        return ProfilePoint(height + density, score + slope, pull)
