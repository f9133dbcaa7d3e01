"""One draw at a time from the posterior of a regression whose rows keep changing.

A chain of imputations needs thousands of these, so each starts from the mode that the last one
found. Least squares is drawn exactly. Any other family is drawn from the normal approximation at
the mode, and importance resampling among a few such draws corrects its tails.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.linalg.lapack import dtrtri

from bayesreg.arrays import Array
from bayesreg.data.group_terms import GroupTerm
from bayesreg.families import Family
from bayesreg.families.vector_coding import VectorCoding
from bayesreg.priors import Weak
from bayesreg.problem import StandardRows

TRIES, MOST_STEPS = 8, 50
RARE = 30  # rows


@dataclass(frozen=True, eq=False)
class VaryingEffects:
    """Independent normal effects. Row i has `Z[i] @ effects[places[i]]` added to its eta.

    `owners` says which variance each effect has, and `sizes` is the mean square of its columns.
    """

    Z: Array
    places: Array
    owners: Array
    sizes: Array

    @classmethod
    def of(cls, terms: Sequence[GroupTerm], codes: Sequence[Array], Z: Array) -> "VaryingEffects":
        """From each term's group codes. A smooth's columns share one variance."""
        places, owners, by_column = [], list[int](), list[int]()
        for term, own in zip(terms, codes, strict=True):
            present, own = np.unique(own, return_inverse=True)
            for k in range(term.width):
                by_column.append(by_column[-1] + (k == 0 or not term.smooth) if by_column else 0)
                places.append(len(owners) + own)
                owners += [by_column[-1]] * len(present)
        sizes = np.bincount(by_column, np.square(Z).mean(axis=0))
        return cls(Z, np.column_stack(places), np.array(owners), np.where(sizes > 0, sizes, 1))

    def matrix(self) -> Any:
        rows, width = self.Z.shape
        parts = self.Z.ravel(), self.places.ravel(), width * np.arange(rows + 1)
        return scipy.sparse.csr_array(parts, (rows, len(self.owners)), copy=True)


def weak_precision(gram: Array, events: float | None, unit: float = 1.0) -> Array:
    """The prior precision of coefficients on columns with this Gram matrix; the first is ones.

    Slopes have the sd of `Weak()`. It acts on uncorrelated combinations of the columns, so that no
    origin or unit matters, and on the single columns too where the rows are few.
    """
    rows, slopes = gram[0, 0], max(len(gram) - 1, 1)
    mean = gram[0] / rows
    covariance = gram / rows - np.outer(mean, mean)
    variance = covariance.diagonal().copy()
    if events is None:
        sd = Weak.sd_of_numeric_slope(rows, slopes, slopes)
    else:
        sd = Weak.sd_of_link_slope(max(events, 1.0), slopes, slopes)
    own = min(max(3 * slopes / rows, 1e-3) ** 2, 1.0) * variance / sd**2
    # A rare dummy has a tiny variance, and so a prior too wide to stop it from separating.
    own[1:] += (variance[1:] * rows < RARE) * (variance[1:] < 0.25) / 2.5**2
    return (covariance / sd**2 + np.diag(own) + np.outer(mean, mean) / 10**2) / unit**2


class _Normal(NamedTuple):
    """A Newton step, and a way to draw (count, size) deviations with their squared lengths."""

    step: Array
    deviations: Callable[[np.random.Generator, int], tuple[Array, Array]]


class Regression:
    """The state of one regression in the chain. `point` holds its coefficients, then its effects.

    Attributes
    ----------
    exact
        Whether the likelihood is that of least squares.
    vector
        The family's vector of extra parameters at the latest draw, if it has a `coding`.
    sigma, fits_sigma
        The family's extra parameter, and whether it is unknown.
    eta : (outputs, rows)
        The linear predictors at the latest draw.
    mode, variance
        The latest mode, and the coefficients' variances around it.
    """

    def __init__(
        self,
        family: Family,
        precision: Array,
        varying: VaryingEffects | None = None,
        *,
        exact: bool = False,
        unit: float = 1.0,
        intercept: float = 0.0,
        sigma: float | None = 1.0,
        coding: VectorCoding | None = None,
    ) -> None:
        self.family, self.varying, self.exact, self.unit = family, varying, exact, unit
        self.sigma, self.fits_sigma = sigma or unit, sigma is None
        self.coding = coding
        self.vector: Any = None
        self.precision = np.kron(np.eye(family.outputs), precision)
        if coding is not None:  # the vector takes the intercept's place, and brings its own prior
            slopes = precision[1:, 1:] - np.outer(
                precision[0, 1:], precision[0, 1:] / precision[0, 0]
            )
            self.precision = np.pad(slopes, (coding.start.size, 0))
        self.size = len(self.precision)
        self.origin = np.zeros(self.size + (0 if varying is None else len(varying.owners)))
        if coding is None:
            self.origin[: self.size : len(precision)] = intercept
        else:
            self.origin[: coding.start.size] = coding.start
        self.point = self.mode = self.origin
        self.effect_variance = np.empty(0)
        if varying is not None:
            self.effect_variance = (unit**2 / 4 / varying.sizes)[varying.owners]

    def draw(self, rows: StandardRows, rng: np.random.Generator, gram: Array | None = None) -> None:
        """Draw every parameter once. `gram` is that of the rows, if it is at hand."""
        groups = None if self.varying is None else self.varying.matrix()
        count = len(rows.y)
        if self.coding is not None:
            rows, groups = _as_terms(self.coding, rows, groups)
        with np.errstate(all="ignore"):  # a trial step may go anywhere
            normal = self._climb(rows, groups, gram)
            deviations, lengths = normal.deviations(rng, 1 if self.exact else TRIES)
            points, chosen = self.mode + deviations, 0
            etas = self._eta(rows, groups, points)
            if not self.exact:
                logs = self._log_density(rows, etas, points) + lengths / 2
                chosen = int(pick(logs[:, None], rng)[0])
            self.point, self.eta = points[chosen], etas[chosen]
            if self.fits_sigma:
                self.sigma = self._sigma(rows, rng)
        if self.coding is not None:
            own = self.point[: self.coding.start.size]
            self.eta = self.eta[:, :count] - rows.Z[:count, : own.size] @ own
            self.vector = self.coding.entries(own)[:, None]
        if (varying := self.varying) is not None:
            # Each variance has the prior of one effect that is a third of the unit.
            squares = np.bincount(varying.owners, self.point[self.size :] ** 2)
            squares += self.unit**2 / 9 / varying.sizes
            variances = squares / rng.chisquare(np.bincount(varying.owners) + 1)
            self.effect_variance = variances[varying.owners]

    def by_column(self, values: Array) -> Array:
        """(outputs, columns) from a value for each coefficient; 0 for an intercept that is not."""
        if self.coding is None:
            return values[: self.size].reshape(self.family.outputs, -1)
        return np.r_[0, values[self.coding.start.size : self.size]][None]

    def _eta(self, rows: StandardRows, groups: Any, points: Array) -> Array:
        eta = rows.eta(points[..., : self.size])
        return (
            eta if groups is None else eta + (groups @ points[..., self.size :].T).T[..., None, :]
        )

    def _log_density(self, rows: StandardRows, eta: Array, points: Array) -> Array:
        likelihood = self.family.log_likelihood(rows.y, self.family.predictors(eta), self.sigma)
        gaps, effects = (points - self.origin)[..., : self.size], points[..., self.size :]
        prior = np.vecdot(gaps @ self.precision, gaps) + effects**2 @ (1 / self.effect_variance)
        return likelihood @ rows.weights - prior / 2

    def _climb(self, rows: StandardRows, groups: Any, gram: Array | None) -> _Normal:
        """Move `mode` to the top. After a short step, the quadratic approximation is trusted."""
        eta = self._eta(rows, groups, self.mode)
        for _ in range(MOST_STEPS):
            normal = self._normal(rows, groups, eta, gram)
            step = normal.step
            change = 0.0 if self.exact else self._eta(rows, groups, self.mode + step) - eta
            if np.abs(change).max() < self.unit / 2:
                self.mode = self.mode + step
                break
            here = self._log_density(rows, eta, self.mode)
            for _ in range(MOST_STEPS):
                if self._log_density(rows, eta + change, self.mode + step) >= here:
                    break
                step, change = step / 2, change / 2
            self.mode, eta = self.mode + step, eta + change
        return normal

    def _normal(self, rows: StandardRows, groups: Any, eta: Array, gram: Array | None) -> _Normal:
        """The effects are eliminated first, which leaves a small dense system."""
        family, size = self.family, self.size
        score, information = family.derivatives(rows.y, family.predictors(eta), self.sigma)
        gradient = rows.cross(score) - self.precision @ (self.mode - self.origin)[:size]
        hessian = self.precision + (
            rows.gram(information) if gram is None else gram / self.sigma**2
        )
        if groups is not None:
            from scipy.sparse.linalg import splu

            weights, prior = rows.weights * information, 1 / self.effect_variance
            weighted = groups.T.multiply(weights).tocsr()
            inner = (weighted @ groups + scipy.sparse.diags_array(prior)).tocsc()
            solve = splu(inner, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve
            cross = weighted @ rows.Z
            follow = solve(cross)
            own = solve(groups.T @ (rows.weights * score) - prior * self.mode[size:])
            gradient, hessian = gradient - own @ cross, hessian - cross.T @ follow
        root = dtrtri(np.linalg.cholesky(hessian), lower=1)[0]
        step, self.variance = root @ gradient @ root, np.square(root).sum(axis=0)

        def deviations(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
            noise = rng.standard_normal((count, size))
            coefs, lengths = noise @ root, np.vecdot(noise, noise)
            if groups is None:
                return coefs, lengths
            # With A = U'DU + P, the solution of A u = U'D^(1/2) e + P^(1/2) f has covariance A^-1.
            pull = groups.T @ (rng.standard_normal((count, len(weights))) * np.sqrt(weights)).T
            pull += (rng.standard_normal((count, len(prior))) * np.sqrt(prior)).T
            effects = solve(pull).T
            return np.c_[coefs, effects - coefs @ follow.T], lengths + np.vecdot(effects, pull.T)

        return _Normal(step if groups is None else np.r_[step, own - follow @ step], deviations)

    def _sigma(self, rows: StandardRows, rng: np.random.Generator) -> float:
        eta = self.family.predictors(self.eta)
        if self.exact:  # the prior is one residual of a tenth of the unit
            squares = rows.weights @ (rows.y - eta) ** 2 + self.unit**2 / 100
            return math.sqrt(squares / rng.chisquare(rows.weights.sum() + 1))

        def density(log_sigma: float) -> float:
            likelihood = self.family.log_likelihood(rows.y, eta, math.exp(log_sigma))
            return float(likelihood @ rows.weights) - (log_sigma - math.log(self.unit)) ** 2 / 8

        # Slice sampling, from a bracket that shrinks towards the current value.
        now = math.log(self.sigma)
        level, low = density(now) - rng.exponential(), now - 2 * rng.random()
        high = low + 2
        for _ in range(MOST_STEPS):
            if density(new := rng.uniform(low, high)) >= level:
                return math.exp(new)
            low, high = (new, high) if new < now else (low, new)
        return self.sigma


def _as_terms(coding: VectorCoding, rows: StandardRows, groups: Any) -> tuple[StandardRows, Any]:
    """The rows as the terms of a likelihood with a vector of extra parameters."""
    terms = coding.terms(rows.y, rows.weights)
    Z = terms.joined(rows.Z[:, 1:])
    if groups is not None:
        groups = groups[terms.rows]
        groups.resize(len(Z), groups.shape[1])
    return StandardRows(Z, terms.y, terms.weights, terms.spread(rows.offset)), groups


def pick(logs: Array, rng: np.random.Generator) -> Array:
    """For each column of log weights, a row with a chance in proportion to its weight."""
    logs = np.where(np.isnan(logs), -np.inf, logs)
    totals = np.exp(logs - np.maximum(logs.max(axis=0), -1e300)).cumsum(axis=0)
    return (totals < totals[-1] * rng.random(logs.shape[1])).sum(axis=0)
