"""Fit many subsets of one problem's terms, and start the search that suits the problem."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayesreg.arrays import Array
from bayesreg.mle.goodness_of_fit import goodness
from bayesreg.mle.newton import ascend, invertible, null_start
from bayesreg.problem import Problem, StandardRows
from bayesreg.problem.likelihood import curvature
from bayesreg.problem.views import term_columns
from bayesreg.select.subset_pivots import sweep_search
from bayesreg.select.subset_search import Best, Fitted, Terms, search

# Sweeps square the condition number, so past this they would cost more than half the digits.
WORST_CONDITION = 1e4
RIDGE = 1e-12  # for each row: it keeps the fit of an aliased or separating subset finite


@dataclass(frozen=True, eq=False)
class SubsetFits:
    """A problem's terms, and their fits. The loss is the deviance: for least squares, the RSS."""

    problem: Problem

    @cached_property
    def columns(self) -> dict[str, Array]:
        """The standardised columns of each term that varies."""
        return {term: at for term, at in term_columns(self.problem).items() if at.size}

    @cached_property
    def order(self) -> Array:
        """The slopes' columns, term by term."""
        return np.concatenate([np.empty(0, int), *self.columns.values()])

    @cached_property
    def terms(self) -> Terms:
        bits = {term: 1 << t for t, term in enumerate(self.columns)}
        contains = self.problem.design.encoder.contains
        needs = [sum(bits.get(part, 0) for part in contains.get(term, ())) for term in bits]
        starts = np.cumsum([0, *map(len, self.columns.values())])
        return Terms(starts, np.array(needs, np.int64))

    def names(self, subset: int) -> list[str]:
        return [term for t, term in enumerate(self.columns) if subset >> t & 1]

    def mask(self, subset: int) -> Array:
        """(width,): the intercept and the columns of a set of terms."""
        keep = np.ones(self.problem.scaling.width, bool)
        keep[self.order] = self.terms.columns(subset)
        return keep

    def search(self, best: Best) -> Iterator[None]:
        """Fill `best` with the best set of terms of each size. Pause now and then."""
        if self.problem.sums_squares and len(self.order):
            rows, first = self._rows, int(self.problem.scaling.intercept)
            table = np.c_[rows.Z[:, :first], rows.Z[:, self.order], rows.y]
            table *= np.sqrt(rows.weights[0])
            triangle = np.asarray(np.linalg.qr(table, mode="r"))[first:, first:]
            square = len(triangle) == triangle.shape[1]
            if square and np.linalg.cond(triangle[:-1, :-1]) < WORST_CONDITION:
                return sweep_search(triangle, self.terms, best)
        return search(self.fit, self.terms, best)

    def coef(self, subset: int) -> Array:
        """The standardised coefficients of a set of terms, with zeros for the others."""
        return self.fit(subset, None).coef

    def fit(self, subset: int, larger: Fitted | None) -> Fitted:
        """Fit a set of terms, starting from the fit of a larger one."""
        problem, keep = self.problem, self.mask(subset)
        kept = np.tile(keep, problem.family.outputs)
        rows, ridge = replace(self._rows, Z=self._rows.Z[:, keep]), RIDGE * problem.n
        if problem.sums_squares:
            found = np.linalg.lstsq(rows.Z, rows.y, rcond=1e-13)[0]
            loss, information = rows.weights @ (rows.y - rows.Z @ found) ** 2, rows.gram()
        else:
            evaluate = partial(curvature, problem.family, rows)
            for start in (self._start(kept, larger), self._null[kept]):
                ascent = ascend(problem, evaluate, start, ridge, tolerance=1e-7)
                if ascent.converged:
                    break
            found, loss = ascent.coef, self._deviance_at_zero - 2 * ascent.curvature.value
            information = invertible(problem, ascent.curvature.information)
        covariance = np.linalg.inv(information + ridge * np.eye(len(found)))
        coef, harm = np.zeros((2, problem.size))
        coef[kept], harm[kept] = found, found**2 / np.diag(covariance)
        harm = harm.reshape(problem.family.outputs, -1).sum(axis=0)[self.order]
        return Fitted(loss, harm, coef, kept, covariance)

    def _start(self, kept: Array, larger: Fitted | None) -> Array:
        """The best of the subset under the larger fit's quadratic approximation, if it is near."""
        if larger is None:
            return self._null[kept]
        stays, coef = kept[larger.kept], larger.coef[larger.kept]
        covariance = larger.covariance[:, ~stays]
        shift = covariance[stays] @ np.linalg.lstsq(covariance[~stays], coef[~stays])[0]
        start = coef[stays] - shift
        return start if np.abs(start - self._null[kept]).max(initial=0) < 10 else self._null[kept]

    @cached_property
    def _null(self) -> Array:
        return null_start(self.problem)

    @cached_property
    def _deviance_at_zero(self) -> float:
        """What a log-likelihood of zero, at sigma = 1 and less its constants, would amount to."""
        value = curvature(self.problem.family, self._rows, self._null).value
        return goodness(self.problem, self._null).deviance + 2 * value

    @cached_property
    def _rows(self) -> StandardRows:
        return rows_by_column(self.problem)


def rows_by_column(problem: Problem) -> StandardRows:
    """The fewest rows that give the likelihood, dense, and laid out for taking columns."""
    if problem.sums_squares:
        return problem.least_squares.as_rows()
    return replace(problem.rows, Z=np.asfortranarray(problem.rows.dense))
