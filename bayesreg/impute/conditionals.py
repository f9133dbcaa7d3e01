"""The regression of one column on the others, without the outcome.

An amount is normal on its latent scale, within its bounds. Rows that pile up at a floor or a
ceiling are censored there. Ordered answers have an ordinal regression. Other levels have a logistic
one each, on whether a row has that level or a later one.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, log_expit, ndtr, ndtri

from bayesreg.arrays import Array
from bayesreg.families.cutpoints import Cutpoints
from bayesreg.families.linear import Linear
from bayesreg.families.logistic import Logistic
from bayesreg.families.ordinal import Ordinal
from bayesreg.impute.codebook import Codebook, predictor_matrix, predictor_places
from bayesreg.impute.regression_draws import Regression, VaryingEffects, weak_precision
from bayesreg.problem import StandardRows

MOST_PREDICTORS = 100
CENSORED_ROUNDS = 12


@dataclass(frozen=True, eq=False)
class Conditional:
    """A column's distribution given the others. It holds no rows.

    `coefs` is (equations, columns), for these `columns` of the `predictor_matrix`.
    """

    book: Codebook
    columns: Array
    coefs: Array
    sigma: float


class Equations:
    """The regressions of one column while they are being drawn.

    Parameters
    ----------
    own
        Its own predictors among those with this `gram` matrix. Of very many others, it is
        regressed on those that are most correlated with it.
    values, weights
        Of the rows, at the start.
    """

    def __init__(
        self,
        book: Codebook,
        own: slice,
        gram: Array,
        values: Array,
        weights: Array,
        varying: VaryingEffects | None = None,
    ) -> None:
        self.book, self.weights, self.columns = book, weights, _predictors(gram, own)
        gram, self.sigma = gram[np.ix_(self.columns, self.columns)], 1.0
        counts = np.bincount(book.codes(values), weights, len(book.levels)) if book.levels else None
        if counts is None:
            precision = weak_precision(gram, None)
            self.steps = [Regression(Linear(), precision, varying, exact=True, sigma=None)]
        elif book.ordered and len(counts) > 2:
            precision = weak_precision(gram, counts.sum() - counts.max())
            coding = Cutpoints(counts, book.levels)
            self.steps = [Regression(Ordinal(len(counts)), precision, varying, coding=coding)]
        else:
            events = np.minimum(counts, counts.sum() - counts.cumsum())[:-1]
            self.steps = [Regression(Logistic(), weak_precision(gram, n), varying) for n in events]
        self.coding = self.steps[0].coding if self.steps else None
        self.eta = np.zeros((len(book.levels) - 1 if book.levels else 1, len(values)))

    @property
    def modes(self) -> Array:
        """The (equations, columns) coefficients that give `eta`."""
        modes = np.reshape([x.by_column(x.mode) for x in self.steps], (-1, len(self.columns)))
        if self.coding is None:
            return modes
        cuts = self.coding.entries(self.steps[0].mode[: self.coding.start.size])
        return np.c_[cuts, -modes[:, 1:].repeat(len(cuts), axis=0)]

    def draw(self, W: Array, gram: Array, values: Array, rng: np.random.Generator) -> None:
        """Draw the parameters, given the completed rows. This sets `eta` and `sigma`."""
        book = self.book
        rows = StandardRows(W[:, self.columns], values, self.weights, np.zeros(len(W)))
        if self.coding is not None:
            self.steps[0].draw(replace(rows, y=1.0 * book.codes(values)), rng)
            self.eta = self.steps[0].vector - self.steps[0].eta
            return
        if book.levels:
            codes = book.codes(values)
            for k, step in enumerate(self.steps):
                at_risk = self.weights * (codes >= k)
                step.draw(replace(rows, y=1.0 * (codes == k), weights=at_risk), rng)
        else:
            rows = replace(rows, y=self._uncensored(values, rng))
            self.steps[0].draw(rows, rng, gram[np.ix_(self.columns, self.columns)])
            self.sigma = self.steps[0].sigma
        for k, step in enumerate(self.steps):
            self.eta[k] = step.eta[0]

    def _uncensored(self, values: Array, rng: np.random.Generator) -> Array:
        book, latent = self.book, self.book.latent(values)
        for side in np.flatnonzero(book.piled):
            piled, outwards = values == book.bounds[side], 2 * side - 1
            edge = book.latent(np.array(book.bounds[side] - outwards * book.whole / 2))
            ends = sorted([float(edge), outwards * np.inf])
            latent[piled] = _truncated(
                self.eta[0, piled], self.sigma, ends, rng.random(piled.sum())
            )
        return latent


def _predictors(gram: Array, own: slice) -> Array:
    others = np.delete(np.arange(len(gram)), own)
    if len(others) <= MOST_PREDICTORS + 1:
        return others
    mean = gram[0] / gram[0, 0]
    sd = np.sqrt(np.maximum(gram.diagonal() / gram[0, 0] - mean**2, 1e-12))
    correlations = (gram[own] / gram[0, 0] - np.outer(mean[own], mean)) / np.outer(sd[own], sd)
    closeness = np.abs(correlations).max(axis=0, initial=0)[others[1:]]
    return np.r_[0, np.sort(others[1:][np.argsort(-closeness, kind="stable")[:MOST_PREDICTORS]])]


def _truncated(mean: Array, sd: float, ends: list[float], shares: Array) -> Array:
    """Quantiles of a normal distribution between two ends."""
    mean = np.clip(mean, ends[0] - 5 * sd, ends[1] + 5 * sd)  # further out, the digits run out
    below, above = (ndtr((end - mean) / sd) for end in ends)
    places = np.clip(below + shares * (above - below), 1e-15, 1 - 1e-15)
    return np.clip(mean + sd * ndtri(places), ends[0], ends[1])


def log_chances(book: Codebook, eta: Array) -> Array:
    """(levels, ...) from the (equations, ...) linear predictors."""
    zero = np.zeros((1, *eta.shape[1:]))
    if book.ordered:
        return np.log(np.diff(np.concatenate([zero, expit(eta), zero + 1]), axis=0).clip(1e-300))
    passed = np.concatenate([zero, log_expit(-eta).cumsum(axis=0)])
    return passed + np.concatenate([log_expit(eta), zero])


def quantile(book: Codebook, eta: Array, sigma: float, shares: Array) -> Array:
    """The values at these shares of their distributions, from (equations, ...) predictors."""
    if book.levels:
        passed = np.exp(log_chances(book, eta)).cumsum(axis=0)[:-1] < shares
        return np.array(book.levels)[passed.sum(axis=0)]
    ends = np.where(book.piled, [-np.inf, np.inf], book.latent(np.array(book.bounds))).tolist()
    return book.amount(_truncated(eta[0], sigma, ends, shares))


def fitted_conditionals(
    books: tuple[Codebook, ...], values: Array, weights: Array, rng: np.random.Generator
) -> tuple[Conditional, ...]:
    """Every column's regression at its posterior mode, from completed rows."""
    W, found = predictor_matrix(books, values), []
    gram = W.T * weights @ W
    for book, own, x in zip(books, predictor_places(books), values.T, strict=True):
        equations = Equations(book, own, gram, x, weights)
        # An amount's mode depends a little on its sigma, and a censored one's on its latent values.
        for _ in range(1 if book.levels else CENSORED_ROUNDS if any(book.piled) else 2):
            equations.draw(W, gram, x, rng)
        found.append(Conditional(book, equations.columns, equations.modes, equations.sigma))
    return tuple(found)
