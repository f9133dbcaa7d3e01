"""Ordered categories, by the cumulative logit: P(y <= k) = F(cutpoint k - eta), for a logistic F.

With the cutpoints a below and b above a category, its probability is a product:

    F(b - eta) - F(a - eta) = F(eta - a) * (1 - F(eta - b)) * (1 - exp(-(b - a))).

So a row's terms are a logistic success, a logistic failure, and one in the gap between the
cutpoints, which all rows of a category share. Each is concave. A gap's term has a negative y: minus
a gap so small that no optimum lies below it, and from which its derivatives go on as a parabola's.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, logit

from bayesreg.arrays import Array
from bayesreg.families.cutpoints import INFORMATION, Cutpoints
from bayesreg.families.family import Family, Parameters
from bayesreg.families.logistic import Logistic
from bayesreg.families.responses import Classes, class_counts
from bayesreg.families.scalar_math import at_least, exp, log1p, rough_exp, where

FINEST_GAP = 1e-12  # below it, the log-likelihood falls along its tangent
ENDLESS = 1e300  # stands for an infinite cutpoint
STIFFNESS = 3.0  # of a small gap under the rough force; with less, cutpoints cross too often
single = np.float32


class Ordered(Classes):
    """The position of one of several categories that have an order."""

    name = "ordered"
    ranked = True
    needs_strata = False
    separated = "the order of the outcomes"
    meaning = "The log odds that {name} is above a cutpoint are that cutpoint taken from"
    events_where = "outside the commonest category"
    events_name = "rows outside the commonest category"
    events_factor = 2
    checks = ("calibration", "proportional odds")
    remedies: ClassVar[Mapping[str, str]] = {}

    def strata(self, y: Array, outputs: int) -> Array:
        return super().strata(y, max(outputs, int(y.max(initial=0)) + 1))

    def totals(self, rows: Any, n: float, mean: float, outputs: int) -> Array:
        return np.array([n - class_counts(rows, outputs).max()])

    def direction(self, y: Array, mean: Array) -> Any:
        return np.sign(y - np.arange(len(mean)) @ mean)


@dataclass(frozen=True)
class Ordinal(Family):
    """y is the position of a category. A positive slope makes the higher ones likelier."""

    classes: int = 3

    name = "ordinal"
    response = Ordered()
    vector = "cutpoints"
    has_intercept = False
    ratio = "odds ratio"
    equation = "P(y <= k) = 1 / (1 + exp(eta - cutpoint_k))"

    @property
    def means(self) -> int:
        return self.classes

    def vector_names(self, classes: Any) -> list[str]:
        return [f"cutpoint[{a}|{b}]" for a, b in pairwise(classes)]

    def vector_coding(self, rows: Any, classes: Any) -> Cutpoints:
        return Cutpoints(class_counts(rows, self.classes), classes)

    # The formulas of one term. Its two kinds differ in a sign, and so share their exp and log.

    @staticmethod
    def log_kernel(y: Any, eta: Any, sigma: Any, constant: float) -> Any:
        at, sign = where(y < 0, at_least(eta, FINEST_GAP), eta), where(y < 0, -1.0, 1.0)
        straight = where(y < 0, (eta - at) * (1 / FINEST_GAP), y * eta - at_least(eta, 0.0))
        return straight - sign * log1p(sign * exp(-abs(at)))

    split_kernel = staticmethod(Logistic.split_kernel)

    @staticmethod
    def score_and_information(y: Any, eta: Any, sigma: Any, constant: float) -> tuple[Any, Any]:
        at = where(y < 0, at_least(eta, -y), eta)
        tail = exp(-abs(at))
        larger = 1 / (1 + where(y < 0, -tail, tail))
        smaller = tail * larger
        logistic = where(eta > 0, y - 1 + smaller, y - smaller)
        return where(y < 0, smaller + smaller * larger * (at - eta), logistic), smaller * larger

    @staticmethod
    def rough_scores(y: Any, eta: Any, inverse: Any, constant: Any) -> tuple[Any, Any]:
        """Below its least, a gap's force is a spring's, which steps of some length can follow."""
        one, is_gap = single(1), y < single(0)
        at = -y if is_gap & (eta < -y) else eta
        grown = rough_exp(at)
        series = at * (one + at * (single(1 / 2) + at * (single(1 / 6) + at * single(1 / 21.7))))
        gap = series if at < single(0.4) else grown - one
        score = (single(0) if is_gap else y - one) + one / (gap if is_gap else grown + one)
        return score * (one + single(STIFFNESS) * (at - eta) / at if at > eta else one), single(0)

    def null_eta(self, mean: Array) -> float:
        return 0.0

    def null_information(self, mean: Array) -> float:
        return INFORMATION

    # The distribution of a whole row.

    def mean(self, eta: Array) -> Array:
        raise TypeError("the probabilities of ordered categories need the cutpoints: use mean_at.")

    def link(self, mean: Array) -> Array:
        raise TypeError("no one linear predictor gives the probabilities of ordered categories.")

    def mean_at(self, at: Parameters) -> Array:
        """(..., categories, rows), as products, which keep their digits in both tails."""
        cuts = _with_ends(at.vector)
        odds = np.exp(np.clip(at.eta[..., None, :] - cuts, -700, 700))
        below = 1 / (1 + odds)
        odds *= below
        return below[..., 1:, :] * odds[..., :-1, :] * -np.expm1(-np.diff(cuts, axis=-2))

    def averaged(self, mean: Array) -> Parameters:
        """Parameters under which each row has these (..., categories, rows) probabilities."""
        cuts = logit(mean.cumsum(axis=-2)[..., :-1, :].clip(0, 1))
        return Parameters(np.zeros(mean[..., 0, :].shape), vector=cuts)

    def log_density(self, y: Array, at: Parameters) -> Array:
        lower, upper = _around(y, at.vector)
        above, below = (Logistic.log_kernel(0, x, 1, 0) for x in (lower - at.eta, at.eta - upper))
        with np.errstate(divide="ignore"):
            return above + below + np.log(-np.expm1(lower - upper))

    def unit_deviance(self, y: Array, at: Parameters) -> Array:
        return -2 * self.log_density(y, at)

    def row_derivatives(self, y: Array, at: Parameters) -> tuple[Array, Array]:
        lower, upper = (expit(cut - at.eta) for cut in _around(y, at.vector))
        return lower + upper - 1, lower * (1 - lower) + upper * (1 - upper)

    def cdf(self, y: Array, at: Parameters) -> Array:
        return expit(_around(y, at.vector)[1] - at.eta)

    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        latent = at.eta + rng.logistic(size=at.eta.shape)
        return (latent[..., None, :] > at.vector).sum(axis=-2, dtype=float)

    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        gaps = 1 - pm.math.exp(at.vector[:-1] - at.vector[1:])
        below = pm.math.sigmoid(at.vector - at.eta[:, None])
        above = pm.math.sigmoid(at.eta[:, None] - at.vector)
        inner = [above[:, :-1] * below[:, 1:] * gaps] if self.classes > 2 else []
        return pm.Categorical, {"p": pm.math.concatenate([below[:, :1], *inner, above[:, -1:]], 1)}


def _with_ends(cuts: Any) -> Array:
    end = np.full((*cuts.shape[:-2], 1, cuts.shape[-1]), ENDLESS)
    return np.concatenate([-end, cuts.clip(-ENDLESS, ENDLESS), end], axis=-2)


def _around(y: Array, cuts: Any) -> tuple[Array, Array]:
    """The cutpoints below and above each row's category."""
    cuts, places = _with_ends(cuts), np.asarray(y, int)[..., None, :]
    if cuts.shape[-1] == 1 and y.ndim == 1:
        return cuts[..., :-1, 0].take(places[0], -1), cuts[..., 1:, 0].take(places[0], -1)
    cuts, places = (np.array(x, ndmin=max(cuts.ndim, places.ndim)) for x in (cuts, places))
    lower, upper = (np.take_along_axis(cuts, places + k, -2)[..., 0, :] for k in (0, 1))
    return lower, upper
