"""Maximise the likelihood over the columns that can be told apart."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.machine import require_memory
from bayesreg.mle.aliasing import Independent, independent_columns
from bayesreg.mle.extra_parameters import (
    curvature_with_sigma,
    known_sigma,
    observes_information,
    sigma_joins_mle,
)
from bayesreg.mle.firth import firth_curvature
from bayesreg.mle.newton import Ascent, ascend, few_rows, first_guess, invertible
from bayesreg.mle.robust_starts import other_starts
from bayesreg.problem import Problem
from bayesreg.problem.likelihood import Curvature
from bayesreg.problem.views import narrowed, rotated

ILL_CONDITIONED = 1e3


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A problem's likelihood, in coordinates where Newton's method is safe.

    A point is the coefficients of `working`, followed by log(sigma) if they depend on it.
    """

    problem: Problem
    firth: bool = False

    @cached_property
    def sample(self) -> Problem | None:
        return few_rows(self.problem)

    @cached_property
    def columns(self) -> Independent:
        width = self.problem.scaling.width
        size = 24 * width * min(width, self.problem.n)
        require_memory(size, "The MLE", "Use a Laplace prior's map().")
        if self.sample is not None:
            # Columns that a few rows tell well apart need no look at the rest.
            columns = independent_columns(self.sample)
            if columns.kept.all() and self._well_conditioned(columns):
                return columns
        return independent_columns(self.problem)

    def _well_conditioned(self, columns: Independent) -> bool:
        return np.abs(columns.inverse).max(initial=0) * math.sqrt(self.problem.n) < ILL_CONDITIONED

    @cached_property
    def kept(self) -> Problem:
        """The problem without its aliased columns."""
        return narrowed(self.problem, self.columns.kept)

    @cached_property
    def basis(self) -> Array | None:
        """What makes the columns orthonormal, if the information would lose too many digits."""
        if self._well_conditioned(self.columns):
            return None
        basis = self.columns.inverse * math.sqrt(self.problem.n)
        return basis * np.sign(np.diag(basis))

    @cached_property
    def working(self) -> Problem:
        return self.kept if self.basis is None else rotated(self.kept, self.basis)

    @cached_property
    def fits_sigma(self) -> bool:
        return sigma_joins_mle(self.problem)

    def coef(self, point: Array) -> Array:
        """The coefficients of `kept`, along the last axis."""
        coef = point[..., : self.kept.size]
        if self.basis is None:
            return coef
        by_output = coef.reshape(*coef.shape[:-1], self.problem.family.outputs, -1)
        return (by_output @ self.basis.T).reshape(coef.shape)

    def point(self, coef: Array) -> Array:
        """The inverse of `coef`."""
        if self.basis is None:
            return coef
        by_output = coef.reshape(-1, len(self.basis))
        return scipy.linalg.solve_triangular(self.basis, by_output.T).T.reshape(coef.shape)

    def sigma(self, point: Array) -> float:
        return float(np.exp(point[-1])) if self.fits_sigma else known_sigma(self.problem, 1.0)

    def least_squares(self) -> Array:
        """The coefficients of `kept` with the least squared error."""
        return self.columns.inverse @ (self.problem.least_squares.target @ self.columns.rotation)

    def around(self, point: Array) -> Curvature:
        if self.firth:
            return firth_curvature(self.working, point)
        if self.fits_sigma:
            return curvature_with_sigma(self.working, point)
        return self.working.curvature(point, self.sigma(point))

    def start(self) -> Array:
        """Least squares where y is the linear predictor plus noise, or else the `first_guess`."""
        if self.problem.additive:
            coef, summed = self.least_squares(), self.problem.least_squares
            errors = summed.target - summed.root[:, self.columns.kept] @ coef
            sigma = math.sqrt((summed.residual + errors @ errors) / self.problem.n)
            return self._joined(self.point(coef), sigma)
        sample = self.sample if self.columns.kept.all() else few_rows(self.kept)
        guess = first_guess(self.kept, sample if self.basis is None else None)
        return self._joined(self.point(guess), self.problem.unit)

    def _joined(self, coef: Array, sigma: float) -> Array:
        if not self.fits_sigma:
            return coef
        self._refuse_exact_fit(sigma)
        return np.append(coef, math.log(sigma))

    def tops(self) -> list[Ascent]:
        """The maxima that the usual start and the high-breakdown ones reach, the highest first."""
        found = [self.climb()]
        for coef, sigma in other_starts(self.working):
            new = self.climb(self._joined(coef, sigma))
            gaps = (new.coef - old.coef for old in found)
            if new.converged and all(gap @ new.curvature.information @ gap > 1 for gap in gaps):
                found.append(new)
        return sorted(found, key=lambda top: -top.curvature.value)

    def climb(self, start: Array | None = None, within: Array | None = None) -> Ascent:
        """Newton's method, if asked only in the span of the columns of `within`."""
        start = self.start() if start is None else start
        # Steps that ignore some curvature are many. A long plain ascent is a sign of separation.
        plain = not (self.firth or self.fits_sigma)
        steps = 100 if plain and self.problem.family.response.separated else 1000
        ascent = ascend(self.working, self.around, start, basis=within, max_steps=steps)
        if self.fits_sigma:
            self._refuse_exact_fit(self.sigma(ascent.coef))
        return ascent

    def covariance_root(self, ascent: Ascent) -> Array:
        """(rank, size of `kept`): rows whose outer products sum to the inverse information."""
        size = self.kept.size
        at = ascent.curvature
        if self.firth or (self.fits_sigma and observes_information(self.problem.family)):
            at = self.working.curvature(ascent.coef[:size], self.sigma(ascent.coef))
        try:
            lower = np.linalg.cholesky(invertible(self.working, at.information[:size, :size]))
        except np.linalg.LinAlgError:
            raise InputError(
                "the likelihood is flat at its maximum in some direction, so there are no standard "
                "errors. Correct or transform extreme predictors, or use sample()."
            ) from None
        root = scipy.linalg.solve_triangular(lower, np.eye(size), lower=True, check_finite=False)
        by_output = root.reshape(size, self.problem.family.outputs, self.kept.scaling.width)
        return self.coef(self.problem.family.identified(by_output).reshape(size, size))

    def _refuse_exact_fit(self, sigma: float) -> None:
        if not self.problem.family.noise(sigma) > 1e-13 * self.problem.unit:
            raise InputError(
                "no maximum-likelihood estimate exists: so many rows can be fitted exactly that "
                "sigma falls to zero. Use fewer terms, a known sigma= or a prior."
            )
