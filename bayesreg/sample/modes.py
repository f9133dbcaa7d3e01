"""A posterior with several modes, as heavy tails and far-out predictors give it.

Chains do not cross from one mode to another. So each mode is approximated on its own, importance
sampling weighs them, and where more than one counts, Metropolis proposals come from them all.
A mode's share sums a pilot's weights, each times the chance that this mode proposed the draw.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from bayesreg.arrays import Array
from bayesreg.mle.robust_starts import other_starts
from bayesreg.sample.approximation import Approximation, approximate
from bayesreg.sample.target import Guess, States, Target

PILOT = 2000
NEGLIGIBLE = 5e-4  # of the posterior's mass


def modes(target: Target) -> list[Approximation]:
    """An approximation of each mode that the starts lead to."""
    found = [approximate(target)]
    for start in other_starts(target.problem) if target.squares is None else ():
        new = approximate(target, Guess(*start))
        if all(_distance(new, old) > 3 and _distance(old, new) > 3 for old in found):
            found.append(new)
    return found


def _distance(mode: Approximation, other: Approximation) -> float:
    return float(np.linalg.norm(mode.normal.dual @ (other.normal.centre - mode.normal.centre)))


@dataclass(frozen=True, eq=False)
class ModeMixture:
    """A multivariate t distribution for each mode, of the coefficients and the unknown scales."""

    target: Target
    components: list[Any]
    shares: Array

    @classmethod
    def weighed(
        cls, target: Target, found: list[Approximation], rng: np.random.Generator
    ) -> "ModeMixture":
        """With the posterior's own shares, as far as a pilot can tell."""
        from scipy.stats import multivariate_t

        components = []
        for normal, marginal, _ in found:
            assert marginal is not None
            points = _points(target, normal.draw(rng, *marginal.draw(rng, PILOT)[:2]))
            mean, spread = points.mean(axis=0), np.cov(points.T)
            components.append(multivariate_t(mean, spread, df=8, allow_singular=True))
        even = cls(target, components, np.full(len(found), 1 / len(found)))
        draws, base = even.propose(rng, PILOT * len(found))
        weights = softmax(base + target.log_likelihood(draws.coef, draws.log_sigma))
        return cls(target, components, softmax(even._log_densities(draws), axis=0) @ weights)

    def propose(self, rng: np.random.Generator, count: int) -> tuple[States, Array]:
        """As a `Proposer`. Under a scale mixture, the slopes' prior is left out."""
        target, counts = self.target, rng.multinomial(count, self.shares)
        each = zip(self.components, counts, strict=True)
        drawn = np.vstack([t.rvs(k, rng).reshape(k, -1) for t, k in each if k])
        states = np.zeros((count, target.size + 2))
        states[:, _unknown(target)] = rng.permutation(drawn) * _units(target)
        draws = target.completed(states[:, :-2], *states[:, -2:].T)
        prior = target.log_prior(draws, slopes=target.mixture is None)
        return draws, prior - logsumexp(self._log_densities(draws), axis=0, b=self.shares[:, None])

    def _log_densities(self, draws: States) -> Array:
        return np.array([t.logpdf(_points(self.target, draws)) for t in self.components])


def _points(target: Target, draws: States) -> Array:
    """The unknown parts of each state, in units in which they are of like size."""
    return np.c_[draws][:, _unknown(target)] / _units(target)


def _unknown(target: Target) -> Array:
    return np.r_[np.ones(target.size, bool), target.scales.free_sigma, target.scales.learned]


def _units(target: Target) -> Array:
    return np.r_[np.full(target.size, target.problem.unit), 1, 1][_unknown(target)]
