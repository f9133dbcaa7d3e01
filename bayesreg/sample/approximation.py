"""Fit the normal approximation that every engine starts from."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import erf

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.mle.newton import null_start
from bayesreg.problem import LeastSquares
from bayesreg.sample.expansion import expand
from bayesreg.sample.hyperprior import implied_scale, rate_at
from bayesreg.sample.marginal import Marginal
from bayesreg.sample.normal import Normal, decomposed, uncorrelated
from bayesreg.sample.target import FINEST_SIGMA, Draws, Target

MOST_STEPS = 60


class Approximation(NamedTuple):
    """`squares` is the likelihood's stand-in. Huge data get neither it nor a marginal."""

    normal: Normal
    marginal: Marginal | None
    squares: LeastSquares | None


def approximate(target: Target, start: tuple[Array, float] | None = None) -> Approximation:
    """Newton's method, with the scales and the prior's normal stand-in updated at each step."""
    point, u, w = _start(target, start)
    sd, limit_u, limit_w = None, _Stride(), _Stride()
    value, squares = _expand(target, point, u)
    for _ in range(10 if target.huge else MOST_STEPS):
        precision = prior_precision(target, point, sd, w)
        if squares is None:
            normal, marginal = uncorrelated(target, point[None], precision, u, w), None
            next_u, next_w = _expected_scales(target, normal)
        else:
            normal = decomposed(target, squares, precision, u, w)
            marginal = Marginal.of(target.scales, normal)
            next_u, next_w, _ = marginal.middle()
            if target.squares is None:
                next_u, scales = limit_u.towards(u, next_u), target.scales
                next_w = (
                    limit_w.towards(w, next_w)
                    if scales.learned
                    else implied_scale(scales, next_u)[0]
                )
                _refuse_collapse(target, next_u)
            normal = normal.moved_to(next_u, next_w)
        sd, step, drift = normal.sd, normal.centre - point, abs(next_u - u)
        settled = np.square(step / sd).sum() < 0.02 * target.size and drift < 0.1
        # Only a prior on the intercept makes an exact decomposition depend on the sigma it used.
        exact = marginal and target.conjugate and (drift < 0.01 or not target.penalty.fixed.any())
        if exact or (settled and not target.conjugate):
            break
        precision = precision * math.exp(-2 * (normal.w - w)) + target.penalty.fixed
        u, w = next_u, next_w
        point, value, squares = _advance(target, point, value, step, precision, u)
    return Approximation(normal, marginal, squares)


class _Stride:
    """Bounds the steps of a log scale. A stand-in holds only nearby, and can send it to and fro."""

    reach, last = 1.0, 0.0

    def towards(self, start: float, goal: float) -> float:
        turned = (goal - start) * self.last < 0
        self.reach = self.reach / 2 if turned else min(1.4 * self.reach, 1.0)
        self.last = min(max(goal - start, -self.reach), self.reach)
        return start + self.last


def _refuse_collapse(target: Target, u: float) -> None:
    if target.scales.free_sigma and u < math.log(FINEST_SIGMA * target.problem.unit):
        raise InputError(
            "there is no posterior: so many rows can be fitted exactly that sigma falls to zero. "
            "Drop the terms that give the outcome away, or state a known sigma=."
        )


def refit(target: Target, draws: Draws) -> Normal:
    """The approximation that suits (count, size) draws from the posterior."""
    u, w = float(np.median(draws.u)), float(np.median(draws.w))
    mean = draws.coef.mean(axis=0)
    precision = prior_precision(target, mean, draws.coef.std(axis=0), w)
    if target.huge:
        return uncorrelated(target, draws.coef, precision, u, w)
    squares = expand(target, draws.coef, u)[1]
    return decomposed(target, squares, precision, u, w)


def _start(target: Target, given: tuple[Array, float] | None) -> tuple[Array, float, float]:
    problem, scales = target.problem, target.scales
    u = math.log(problem.unit if scales.free_sigma else problem.sigma)  # type: ignore[arg-type]
    point = null_start(problem) if target.squares is None else target.penalty.loc
    tall = problem.n > 10 * target.size and not target.huge
    if given is not None:
        point, u = given[0], math.log(given[1]) if scales.free_sigma else u
    elif tall and scales.free_sigma and target.squares is None:
        squares = problem.least_squares
        point = np.linalg.lstsq(squares.root, squares.target, rcond=1e-4)[0]
        misfit = squares.residual + np.square(squares.target - squares.root @ point).sum()
        u = math.log(max(math.sqrt(misfit / problem.n), FINEST_SIGMA * problem.unit))
    if scales.learned:
        size = problem.unit if given is None else max(problem.unit, float(np.abs(point).max()))
        w = math.log(size / np.linalg.norm(target.relative_sd))
    else:
        w = float(implied_scale(scales, u)[0])
    return point, u, w


def _expand(target: Target, point: Array, u: float) -> tuple[float, LeastSquares | None]:
    if target.huge:
        return float(target.log_likelihood(point[None], np.array([u]))[0]), None
    return expand(target, point[None], u)


def prior_precision(target: Target, mean: Array, sd: Array | None, w: float) -> Array:
    """That of the normal prior which pulls as hard as the real one, on average over the draws."""
    penalty, rate = target.penalty, rate_at(target.scales, w)[0]
    kink = rate * penalty.l1
    if sd is None or target.mixture is not None:
        return rate * penalty.l2 + kink**2 / 2
    sd = np.maximum(sd, 1e-100)
    distance = np.maximum(np.abs(mean - penalty.loc), 1e-3 * sd)
    return rate * penalty.l2 + kink * erf(distance / (math.sqrt(2) * sd)) / distance


def _advance(
    target: Target, point: Array, value: float, step: Array, precision: Array, u: float
) -> tuple[Array, float, LeastSquares | None]:
    """Halve the step until it climbs."""
    if target.squares is not None:
        return point + step, *_expand(target, point + step, u)
    if target.scales.free_sigma:
        value = float(target.log_likelihood(point[None], np.array([u]))[0])
    loc = target.penalty.loc
    floor = value - precision @ (point - loc) ** 2 / 2 - 1e-3
    # Under heavy tails, the expected information understates the curvature of small residuals.
    for share in (0.6 if target.family.has_sigma else 1.0) * 0.5 ** np.arange(40):
        trial = point + share * step
        with np.errstate(over="ignore", invalid="ignore"):
            value, squares = _expand(target, trial, u)
        if value - precision @ (trial - loc) ** 2 / 2 >= floor:
            break
    return trial, value, squares


def _expected_scales(target: Target, normal: Normal) -> tuple[float, float]:
    """One step of expectation-maximisation, for huge data."""
    rows, scales, u, w = target.rows, target.scales, normal.u, normal.w
    if scales.free_sigma:
        sigma = target.family.fit_sigma(rows.y - rows.eta(normal.centre)[0], rows.weights)[0]
        fitted = min(normal.data.sum() / normal.n, 0.7)
        u = math.log(sigma**2 + fitted * math.exp(2 * u)) / 2
    if not scales.learned:
        return u, float(implied_scale(scales, u)[0])
    shrunk = normal.prior > 0
    size = normal.pull[shrunk] ** 2 / normal.prior[shrunk] + normal.prior[shrunk]
    return u, w + math.log(size.mean()) / 2
