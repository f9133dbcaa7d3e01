"""Fit the normal approximation that every engine starts from."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import erf

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.mle.extra_parameters import likeliest_sigma
from bayesreg.mle.line_search import line_search
from bayesreg.mle.newton import null_start
from bayesreg.problem import LeastSquares
from bayesreg.sample.anchors import Anchors
from bayesreg.sample.expansion import expand, expand_observed
from bayesreg.sample.hyperprior import implied_scale, rate_at
from bayesreg.sample.marginal import Marginal
from bayesreg.sample.normal import Normal, decomposed, uncorrelated
from bayesreg.sample.target import FINEST_SIGMA, Guess, States, Target

MOST_STEPS = 60


class Approximation(NamedTuple):
    """`squares` is the likelihood's surrogate. Huge data get neither it nor a marginal."""

    normal: Normal
    marginal: Marginal | None
    squares: LeastSquares | None


def approximate(target: Target, start: Guess | None = None) -> Approximation:
    """Newton's method, with the scales and the prior's normal surrogate updated at each step."""
    (point, log_sigma, log_scale), scales = _start(target, start or target.guess), target.scales
    sd, sigma_stride, scale_stride, relaxation = None, _Stride(), _Stride(), _Relaxation()
    value, squares = _expand(target, point, log_sigma)
    for _ in range(10 if target.huge else MOST_STEPS):
        precision = _widened(target, prior_precision(target, point, sd, log_scale))
        if squares is None:
            normal = uncorrelated(target, point[None], precision, log_sigma, log_scale)
            marginal, (next_sigma, next_scale) = None, _expected_scales(target, normal)
        else:
            normal, marginal = _tabulated(target, squares, precision, log_sigma, log_scale)
            next_sigma, next_scale = marginal.middle()
            if target.squares is None:
                next_sigma = sigma_stride.towards(log_sigma, max(next_sigma, _floor(target)))
                next_scale = scale_stride.towards(log_scale, next_scale)
                if not scales.learned:
                    next_scale = implied_scale(scales, next_sigma)[0]
                _refuse_collapse(target, next_sigma)
            normal = normal.moved_to(next_sigma, next_scale)
        sd, step, drift = normal.sd, normal.centre - point, abs(next_sigma - log_sigma)
        settled = np.square(step / sd).sum() < 0.02 * target.size and drift < 0.1
        if _holds(target, normal, marginal, drift) if target.conjugate else settled:
            break
        precision *= np.exp(-2 * (normal.log_scale - log_scale) * target.penalty.shrunk)
        log_sigma, log_scale = next_sigma, next_scale
        step = step if target.family.concave else step * relaxation.share_of(step / sd)
        point, value, squares = _advance(target, point, value, step, precision, log_sigma)
    return Approximation(normal, marginal, squares)


def _holds(target: Target, normal: Normal, marginal: Marginal | None, drift: float) -> bool:
    """Only priors of their own make an exact decomposition depend on the scales that it used."""
    if marginal is None or not (target.penalty.fixed + target.penalty.kink).any():
        return marginal is not None
    precision = prior_precision(target, normal.centre, normal.sd, normal.log_scale)
    # So many rows too few or too many move sigma by a tenth of its sd.
    close = abs(_misfit(target, normal, precision) - marginal.misfit) < 0.15 * math.sqrt(normal.n)
    return close and drift < (0.01 if marginal.anchors is None else 0.3)


def with_observed_information(target: Target, normal: Normal) -> Approximation | None:
    """Under heavy tails, this sample's curvature can be far from the expected one."""
    if (squares := expand_observed(target, normal.centre, normal.log_sigma)) is None:
        return None
    precision = prior_precision(target, normal.centre, normal.sd, normal.log_scale)
    normal, marginal = _tabulated(target, squares, precision, normal.log_sigma, normal.log_scale)
    return Approximation(normal.moved_to(*marginal.middle()), marginal, squares)


def _tabulated(
    target: Target, squares: LeastSquares, precision: Array, log_sigma: float, log_scale: float
) -> tuple[Normal, Marginal]:
    normal = decomposed(target, squares, precision, log_sigma, log_scale)
    misfit, anchors = _misfit(target, normal, precision), None
    normal = normal._replace(n=normal.n + misfit)
    if (places := target.anchored).size:
        loc, kink = target.penalty.loc[places], target.penalty.kink[places]
        anchors = Anchors(places, loc, kink, precision[places], log_sigma)
    return normal, Marginal.of(target, normal, anchors, misfit)


def _misfit(target: Target, normal: Normal, precision: Array) -> float:
    """The mean of Q = sum(precision (b - loc)^2) over priors of their own; 0 if sigma is known.

    Where log(sigma) grows by d, a `Normal` has exp(-Q exp(-2 d) / 2) for the prior's exp(-Q / 2).
    To first order the truth is exp(-Q d) times that, which is what Q more rows would bring.
    """
    own = precision * ~target.penalty.shrunk
    if not (target.scales.free_sigma and own.any()):
        return 0.0
    return float(own @ ((normal.centre - target.penalty.loc) ** 2 + normal.sd**2))


class _Stride:
    """Bounds the steps of a log scale. A surrogate holds only nearby, so they may oscillate."""

    reach, last = 1.0, 0.0

    def towards(self, start: float, goal: float) -> float:
        turned = (goal - start) * self.last < 0
        self.reach = self.reach / 2 if turned else min(1.4 * self.reach, 1.0)
        self.last = min(max(goal - start, -self.reach), self.reach)
        return start + self.last


class _Relaxation:
    """Under heavy tails the expected information can be far from the curvature, either way.

    The secant rule finds the share of a step to take, from how much of the last one is left.
    """

    share = 0.8
    last: Array | None = None

    def share_of(self, step: Array) -> float:
        if self.last is not None:
            left = step @ self.last / (self.last @ self.last + 1e-300)
            self.share = min(max(self.share / max(1 - left, 0.4), 0.3), 2.0)
        self.last = step
        return self.share


def _floor(target: Target) -> float:
    """Of log(sigma), where that only adds to a count's own noise. The data cannot see less."""
    problem = target.problem
    if problem.family.sigma_is_noise or not target.scales.free_sigma:
        return -math.inf
    return -math.log(problem.n * max(float(problem.moments[1].mean[0]), 1.0)) / 2 - 1


def _refuse_collapse(target: Target, log_sigma: float) -> None:
    if target.scales.free_sigma and log_sigma < math.log(FINEST_SIGMA * target.problem.unit):
        raise InputError(
            "there is no posterior: so many rows can be fitted exactly that sigma falls to zero. "
            "Drop the terms that give the outcome away, or state a known sigma=."
        )


def first_draws(
    target: Target, normal: Normal, rng: np.random.Generator, log_sigma: Array, log_scale: Array
) -> States:
    """Where chains start. From crossed cutpoints, even a divergence would be accepted.

    So it would from the wall that a tempered sigma's prior sets, just above its middle.
    """
    if target.family.sigma_power > 1:
        log_sigma = np.minimum(log_sigma, normal.log_sigma)
    first = normal.draw(rng, log_sigma, log_scale)
    if target.family.vector:
        own = target.problem.design.encoder.constants
        first.coef[:, :own] = normal.centre[:own]
    return first


def refit(target: Target, draws: States) -> Normal:
    """The approximation that suits (count, size) draws from the posterior."""
    log_sigma, log_scale = float(np.median(draws.log_sigma)), float(np.median(draws.log_scale))
    mean = draws.coef.mean(axis=0)
    precision = _widened(target, prior_precision(target, mean, draws.coef.std(axis=0), log_scale))
    if target.huge:
        return uncorrelated(target, draws.coef, precision, log_sigma, log_scale)
    squares = expand(target, draws.coef, log_sigma)[1]
    return decomposed(target, squares, precision, log_sigma, log_scale)


def _start(target: Target, given: Guess | None) -> tuple[Array, float, float]:
    """Coefficients, log_sigma and log_scale, from any `given` coefficients and sigma."""
    problem, scales = target.problem, target.scales
    point, sigma = target.penalty.loc, problem.unit
    tall = problem.n > 10 * target.size and not target.huge
    if given is not None:
        point, sigma, _ = given
    elif tall and target.additive and scales.free_sigma and target.squares is None:
        squares = problem.least_squares
        point = np.linalg.lstsq(squares.root, squares.target, rcond=1e-4)[0]
        misfit = squares.residual + np.square(squares.target - squares.root @ point).sum()
        sigma = max(math.sqrt(misfit / problem.n), FINEST_SIGMA * problem.unit)
    elif target.squares is None:
        point = null_start(problem)
    elif target.anchored.size and problem.n > target.size + 2:
        # Priors of their own are decomposed at this sigma, so a good one saves a second round.
        sigma = math.sqrt(target.squares.residual / (problem.n - target.size))
        sigma = sigma if sigma > 1e-6 * problem.unit else problem.unit
    log_sigma = math.log(sigma if scales.free_sigma else target.known_sigma)
    if not scales.learned:
        return point, log_sigma, float(implied_scale(scales, log_sigma)[0])
    if given is not None and given.log_scale is not None:
        return point, log_sigma, given.log_scale
    size = problem.unit if given is None else max(problem.unit, float(np.abs(point).max()))
    return point, log_sigma, math.log(size / np.linalg.norm(target.relative_sd))


def _expand(target: Target, point: Array, log_sigma: float) -> tuple[float, LeastSquares | None]:
    if target.huge:
        return float(target.log_likelihood(point[None], np.array([log_sigma]))[0]), None
    return expand(target, point[None], log_sigma)


def prior_precision(target: Target, mean: Array, sd: Array | None, log_scale: float) -> Array:
    """That of the normal prior which pulls as hard as the real one, on average over the draws.

    For normal draws, the mean of sign(b - loc) is erf((mean - loc) / (sqrt(2) sd)). In a group, the
    mean of b / |b| is about the mean of b over the root of the mean of |b|^2.
    """
    penalty, rate = target.penalty, rate_at(target.scales, log_scale)[0]
    kink, smooth = rate * penalty.l1 + penalty.kink, rate * penalty.l2 + penalty.fixed
    grouped = target.grouped and target.mixture is None
    sizes = penalty.members[penalty.group] if grouped else 1
    usual = kink**2 / (sizes + 1)  # one over the prior's variance
    if sd is None:
        return smooth + usual
    sd = np.maximum(sd, 1e-100)
    distance = np.maximum(np.abs(mean - penalty.loc), 1e-3 * sd)
    pull = kink * erf(distance / (math.sqrt(2) * sd)) / distance
    if grouped:
        pull = np.where(sizes > 1, kink / np.sqrt(penalty.group_sums(distance**2 + sd**2)), pull)
    return smooth + (pull if target.mixture is None else np.where(penalty.shrunk, usual, pull))


def _widened(target: Target, precision: Array) -> Array:
    """A Laplace term's prior does not bend in the tails, which HMC reaches sooner on wider axes."""
    return precision if target.conjugate else precision / (1 + (target.penalty.kink > 0))


def _advance(
    target: Target, point: Array, value: float, step: Array, precision: Array, log_sigma: float
) -> tuple[Array, float, LeastSquares | None]:
    """Halve the step until it climbs."""
    if target.squares is not None:
        return point + step, *_expand(target, point + step, log_sigma)
    if target.scales.free_sigma:
        value = float(target.log_likelihood(point[None], np.array([log_sigma]))[0])
    loc = target.penalty.loc
    floor = value - precision @ (point - loc) ** 2 / 2 - 1e-3

    def attempt(share: float) -> tuple[bool, tuple[Array, float, LeastSquares | None]]:
        trial = point + share * step
        with np.errstate(over="ignore", invalid="ignore"):
            reached, squares = _expand(target, trial, log_sigma)
        return reached - precision @ (trial - loc) ** 2 / 2 >= floor, (trial, reached, squares)

    return line_search(attempt)[1]


def _expected_scales(target: Target, normal: Normal) -> tuple[float, float]:
    """One step of expectation-maximisation, for huge data."""
    rows, scales, family, log_sigma = target.rows, target.scales, target.family, normal.log_sigma
    if scales.free_sigma:
        eta, old = family.predictors(rows.eta(normal.centre)), math.exp(log_sigma)
        sigma = likeliest_sigma(family, rows.y, eta, rows.weights, old)
        # The coefficients' own spread adds to that of the residuals at their centre.
        fitted = min(normal.data.sum() / normal.n, 0.7)
        log_sigma = math.log(sigma**2 + fitted * old**2) / 2
    if not scales.learned:
        return log_sigma, float(implied_scale(scales, log_sigma)[0])
    shrunk = normal.prior > 0
    size = normal.pull[shrunk] ** 2 / normal.prior[shrunk] + normal.prior[shrunk]
    return log_sigma, normal.log_scale + math.log(size.mean()) / 2
