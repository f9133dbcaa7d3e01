"""The cutpoints of the ordinal family, as coefficients with a prior. See `ordinal` for the terms.

The prior is a Dirichlet on the categories' probabilities at eta = 0. With the cumulative ones q,
and a concentration a for each category, its density in the cutpoints is

    prod(q[k]^a[k] * (1 - q[k])^a[k + 1]) * prod((1 - exp(-gap[k]))^(a[k] - 1)).

So it counts as a[k] rows in category k, less one in each gap's term. A density that is flat in the
gaps would add a row to every inner category, and so spread many cutpoints too far apart.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.linalg
from scipy.special import expit

from bayesreg.arrays import Array
from bayesreg.errors import InputError, listing
from bayesreg.families.vector_coding import LikelihoodTerms, Purpose, VectorCoding

EMPTY_WEIGHT = 0.5  # the rows that a category without any counts as, in a mode
END_WEIGHT = 0.5  # the concentration at both ends, which for two categories is Jeffreys's
LEAST_POWER = 1 / 3  # of a gap in the posterior. Near 0, nothing keeps the chains from crossing
INFORMATION = 0.3  # of a row about eta: 1/4 with two equal categories, and 1/3 with many


def concentrations(classes: int) -> Array:
    """Of the prior. They add up to less than two rows, however many the categories are."""
    return np.concatenate([[END_WEIGHT], np.full(classes - 2, 1 / classes), [END_WEIGHT]])


class Cutpoints(VectorCoding):
    """Coefficients that are uncorrelated without predictors, and as well known as a slope is.

    For the likelihood alone, an empty category has a probability of zero, and so no coefficient.
    In a posterior, neighbouring empty ones are fitted as one, which they share evenly.

    Attributes
    ----------
    places : (categories,)
        The fitted category that each one belongs to.
    above, below, inside
        The weights of rows that are not in the data: at each cutpoint, and in each gap.
    frame, root
        The fitted cutpoints are `frame @ coefficients`, and the coefficients `cutpoints @ root`.
    """

    def __init__(self, counts: Array, labels: Sequence[Any], purpose: Purpose = "mode") -> None:
        self.counts, self.labels, self.purpose = counts, labels, purpose
        kept, posterior = (counts > 0) | (purpose == "mode"), purpose == "posterior"
        if posterior:
            kept |= np.append(True, counts[:-1] > 0)
        if kept.sum() < 2:
            raise InputError("these rows are all in one category. The outcome must vary.")
        self.places, own = kept.cumsum() - 1, counts[kept]
        added = EMPTY_WEIGHT * (own == 0)
        if posterior:
            added = concentrations(counts.size)[: own.size]
            added[1:-1], added[-1] = added[1:-1].clip(1 + LEAST_POWER - own[1:-1]), END_WEIGHT
        self.above, self.below, self.inside = added[1:], added[:-1], added[1:-1] - posterior
        filled, powers = own + added, own[1:-1] + self.inside
        # No term may have a negative weight, so the rows' own terms give up what the prior takes.
        self.gap_shares = powers / np.maximum(own[1:-1], powers)
        under, over = filled.cumsum()[:-1], filled[::-1].cumsum()[-2::-1]
        cuts = np.log(under / over)
        # Shifting all cutpoints on one side shows that any optimum's gap is above 3 times this.
        beside = np.minimum(under[:-1], over[1:]) + posterior * added.sum()
        self.least_gaps = np.log1p(powers / beside).clip(max=1) / np.sqrt(9 * powers.clip(1))
        steps, gaps = np.diff(np.eye(cuts.size), axis=0), np.diff(cuts)
        information = np.diag((filled[:-1] + filled[1:]) * expit(cuts) * expit(-cuts))
        information += steps.T * (filled[1:-1] / (2 * np.sinh(gaps / 2)) ** 2) @ steps
        self.root = np.linalg.cholesky(information / (INFORMATION * filled.sum()))
        self.frame = scipy.linalg.lapack.dtrtri(self.root.T)[0]
        self.start = cuts @ self.root
        self.blend, self.shift = _all_from_fitted(self.places, posterior)
        empty = listing(repr(label) for label, n in zip(labels, counts, strict=True) if not n)
        note = (
            f"No row is in the category {empty}. The MLE gives such a category a probability of "
            "zero, and other fits count it as about one row or less."
        )
        self.notes = (note,) if empty else ()

    def for_purpose(self, purpose: Purpose) -> "Cutpoints":
        same = purpose == self.purpose or (
            "posterior" not in (purpose, self.purpose) and self.counts.all()
        )
        return self if same else Cutpoints(self.counts, self.labels, purpose)

    def terms(self, y: Array, weights: Array, apart: bool = False) -> LikelihoodTerms:
        size, category = self.start.size, self.places[y.astype(int)]
        top, inner = category == size, np.flatnonzero((category > 0) & (category < size))
        rows, gaps = np.concatenate([np.arange(y.size), inner]), category[inner] - 1
        share, in_gaps = weights.sum() / self.counts.sum(), weights[inner] * self.gap_shares[gaps]
        # A term's `place` is its row of the table: the cutpoints, negated, and then the gaps.
        table = np.vstack([-self.frame, np.diff(self.frame, axis=0)])
        at_cuts = self.above + self.below
        pooled = share * np.concatenate([at_cuts, self.inside.clip(0)])
        if not apart:
            pooled[size:] += np.bincount(gaps, in_gaps, size - 1)
        pooled_y = np.concatenate([self.above / at_cuts.clip(1e-300), -self.least_gaps])
        some = np.flatnonzero(pooled)
        parts = [
            (rows[: y.size], category - top, top, weights),
            (inner, gaps, np.ones(inner.size), weights[inner]),
            *[(inner, size + gaps, -self.least_gaps[gaps], in_gaps)] * apart,
            (np.full(some.size, -1), some, pooled_y[some], pooled[some]),
        ]
        owners, place, y, weights = map(np.concatenate, zip(*parts, strict=True))
        return LikelihoodTerms(rows, owners, y, weights, table.take(place, axis=0))

    def entries(self, coefs: Array, differences: bool = False) -> Array:
        cuts = coefs @ self.frame.T
        if differences:
            return cuts @ self.blend
        cuts.sort()  # stretching draws for sampling weights can cross two close ones
        return cuts @ self.blend + self.shift

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        shares = rng.dirichlet(concentrations(self.counts.size), count)
        shares = np.add.reduceat(shares.clip(1e-15), np.unique(self.places, True)[1], axis=1)
        under, over = shares.cumsum(axis=1)[:, :-1], shares[:, ::-1].cumsum(axis=1)[:, -2::-1]
        return np.log(under / over) @ self.root

    def pymc_prior(self, pm: Any) -> tuple[Any, Any]:
        cuts = pm.Flat(
            "centred_cutpoints",
            shape=self.start.size,
            transform=pm.distributions.transforms.ordered,
            initval=self.frame @ self.start,
        )
        logs = -(self.above * pm.math.log1pexp(cuts) + self.below * pm.math.log1pexp(-cuts)).sum()
        if self.inside.size:
            logs += (self.inside * pm.math.log(1 - pm.math.exp(cuts[:-1] - cuts[1:]))).sum()
        pm.Potential("cutpoint_prior", logs)
        return cuts @ self.blend + self.shift, cuts @ self.root


def _all_from_fitted(places: Array, evenly: bool) -> tuple[Array, Array]:
    """All cutpoints are `fitted @ blend + shift`. Unless `evenly`, empty categories get nothing.

    At an end, the categories share the odds of their tail, and elsewhere their gap.
    """
    size, own = places[-1], places[:-1].clip(0)
    passed = 1.0 * (places[:-1] >= 0)  # the share of the fitted category that is below a cutpoint
    if evenly:
        passed = (np.arange(own.size) + 1 - np.searchsorted(own, own)) / np.bincount(places)[own]
    bottom, top = own == 0, own == size
    with np.errstate(divide="ignore"):
        shift = np.where(bottom, np.log(passed), np.where(top, -np.log1p(-passed), 0))
    upper, ends = np.where(bottom, 1, np.where(top, 0, passed)), np.eye(size, size + 2, 1)
    return (ends[:, own] * (1 - upper) + ends[:, own + 1] * upper) * np.isfinite(shift), shift
