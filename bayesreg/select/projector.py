"""Project a posterior onto a few columns: fit them to its predictions in place of the outcome.

In an exponential family, that minimises the Kullback-Leibler divergence from the full model.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy.linalg

from bayesreg.arrays import Array
from bayesreg.families import Parameters
from bayesreg.machine import in_threads
from bayesreg.mle.extra_parameters import has_dispersion
from bayesreg.mle.newton import Ascent, ascend, null_start
from bayesreg.problem import Problem, StandardRows
from bayesreg.problem.likelihood import curvature, row_derivatives
from bayesreg.problem.views import term_columns
from bayesreg.results.mixture import BLOCK_CELLS
from bayesreg.select.subset_fits import rows_by_column

RIDGE = 1e-10  # for each row: it keeps the projection onto aliased columns finite
# Of the terms whose quadratic approximation promises this share of the best gain, a few are fitted.
CLOSE, MOST_FITTED = 0.6, 5


class ForwardPath(NamedTuple):
    """The terms in their order of entry, and the projection at each size from 0.

    `coefs` is (sizes, width), on the standardised scale.
    """

    terms: tuple[str, ...]
    coefs: Array
    sigmas: Array


@dataclass(frozen=True, eq=False)
class Projector:
    """A posterior's standardised (draws, width) coefficients and (draws,) sigmas."""

    problem: Problem
    coefs: Array
    sigmas: Array

    def forward(self, most: int) -> ForwardPath:
        """Add, again and again, the term that brings the mean prediction closest."""
        problem, mean = self.problem, self._prediction[0]
        waiting = {term: at for term, at in self._columns.items() if at.size}
        contains, columns = problem.design.encoder.contains, self._columns_of(())
        fit = self._fit(columns, mean, null_start(problem)[columns])
        terms: list[str] = []
        coefs = [self._spread_out(columns, fit.coef)]
        while waiting and len(terms) < most:
            # An interaction waits for the terms that it contains.
            ready = {t: at for t, at in waiting.items() if not waiting.keys() & contains.get(t, ())}
            tried = {
                term: self._fit(wider := np.r_[columns, ready[term]], mean, coefs[-1][wider])
                for term in self._promising(ready, columns, fit, coefs[-1])
            }
            terms.append(max(tried, key=lambda term: tried[term].curvature.value))
            columns, fit = np.r_[columns, waiting.pop(terms[-1])], tried[terms[-1]]
            coefs.append(self._spread_out(columns, fit.coef))
        variance = np.mean(self.sigmas**2) + self._prediction[1]
        return ForwardPath(tuple(terms), np.array(coefs), self._sigma(variance, coefs, mean))

    def draws(self, terms: tuple[str, ...], count: int) -> tuple[Array, Array]:
        """Project `count` evenly spaced draws one by one; give their coefficients and sigmas."""
        columns, family = self._columns_of(terms), self.problem.family
        rows = replace(self._rows, Z=self._rows.Z[:, columns])
        centre = self._climb(rows, self._prediction[0], null_start(self.problem)[columns]).coef

        def project(draw: int) -> Array:
            mean = family.mean(self._rows.eta(self.coefs[draw])[0])
            coef = self._spread_out(columns, self._climb(rows, mean, centre).coef)
            return np.r_[coef, self._sigma(self.sigmas[draw] ** 2, [coef], mean)]

        projected = np.array(list(in_threads(project, spaced(len(self.coefs), count))))
        return projected[:, :-1], projected[:, -1]

    @cached_property
    def _rows(self) -> StandardRows:
        return rows_by_column(self.problem)

    @cached_property
    def _columns(self) -> dict[str, Array]:
        return term_columns(self.problem)

    def _columns_of(self, terms: tuple[str, ...]) -> Array:
        intercept = np.arange(int(self.problem.scaling.intercept))
        return np.concatenate([intercept, *(self._columns[term] for term in terms)])

    def _spread_out(self, columns: Array, coef: Array) -> Array:
        everything = np.zeros(self.problem.size)
        everything[columns] = coef
        return everything

    @cached_property
    def _prediction(self) -> tuple[Array, float]:
        """The posterior mean of each row's mean, and the draws' mean unit deviance from it.

        From any fixed point, their mean deviance is that much more than the deviance of their mean.
        """
        rows, centre = self._rows, [self.coefs.mean(axis=0)]
        used = self.coefs[affordable_draws(len(self.coefs), len(rows.y))]
        total, deviance, size = np.zeros(len(rows.y)), 0.0, max(BLOCK_CELLS // len(rows.y), 25)
        for start in range(0, len(used), size):
            means = self.problem.family.mean(rows.eta(used[start : start + size])[:, 0])
            total += means.sum(axis=0)
            deviance += self._missed(means, centre).sum()
        mean = total / len(used)
        return mean, deviance / len(used) - self._missed(mean, centre)[0]

    def _missed(self, means: Array, coefs: list[Array]) -> Array:
        """The mean unit deviance of some means from these fits, where a dispersion takes it up."""
        family, rows = self.problem.family, self._rows
        if not has_dispersion(family):
            return np.zeros(len(coefs))
        at = Parameters(family.predictors(rows.eta(np.array(coefs))))
        return family.unit_deviance(means, at) @ rows.weights / self.problem.n

    def _sigma(self, variance: float, coefs: list[Array], mean: Array) -> Array:
        """A submodel's noise takes up what it fails to predict."""
        return np.sqrt(np.maximum(variance + self._missed(mean, coefs), 0))

    def _fit(self, columns: Array, mean: Array, start: Array) -> Ascent:
        return self._climb(replace(self._rows, Z=self._rows.Z[:, columns]), mean, start)

    def _climb(self, rows: StandardRows, mean: Array, start: Array) -> Ascent:
        problem = self.problem
        evaluate = partial(curvature, problem.family, replace(rows, y=mean), sigma=problem.unit)
        return ascend(problem, evaluate, start, self._ridge, tolerance=1e-10 * problem.n)

    @property
    def _ridge(self) -> float:
        return RIDGE * self.problem.n / self.problem.unit**2

    def _promising(
        self, ready: dict[str, Array], columns: Array, fit: Ascent, coef: Array
    ) -> list[str]:
        """The terms with the largest score statistics, which are the exact gains if linear."""
        problem, rows, Z = self.problem, replace(self._rows, y=self._prediction[0]), self._rows.Z
        score, information = row_derivatives(problem.family, rows, coef, problem.unit)
        gradient, weights = rows.cross(score), rows.weights * information
        lower = np.linalg.cholesky(fit.curvature.information + self._ridge * np.eye(len(columns)))
        known = scipy.linalg.solve_triangular(lower, (Z[:, columns].T * weights) @ Z, lower=True)
        left = np.einsum("i,ij,ij->j", weights, Z, Z) - (known**2).sum(axis=0)
        singly = gradient**2 / np.maximum(left, self._ridge)

        def jointly(at: Array) -> Array:
            block = (Z[:, at].T * weights) @ Z[:, at] - known[:, at].T @ known[:, at]
            block += self._ridge * np.eye(len(at))
            return gradient[at] @ np.linalg.solve(block, gradient[at])

        gains = np.array([singly[at[0]] if len(at) == 1 else jointly(at) for at in ready.values()])
        first = np.argsort(-gains, kind="stable")[: 1 if problem.sums_squares else MOST_FITTED]
        names = list(ready)
        return [names[k] for k in first if gains[k] >= CLOSE * gains[first[0]] or k == first[0]]


def affordable_draws(total: int, rows: int) -> Array:
    """The draws to average over. With many rows the posterior is narrow, and a few hundred do."""
    return spaced(total, max(20_000_000 // rows, 200))


def spaced(total: int, count: int) -> Array:
    """Evenly spaced positions among `total`."""
    return np.linspace(0, total - 1, min(count, total)).round().astype(int)
