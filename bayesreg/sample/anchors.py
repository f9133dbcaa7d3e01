"""Give the few coefficients with a prior of their own exactly that prior, within a `Normal`.

A `Normal` holds each by a row of data, whose precision falls as sigma grows. Adding the missing
precision e to a coefficient with variance v and mean m, measured from the prior's centre, turns
them into g v and g m, with g = 1 / (1 + e v), and multiplies the marginal likelihood of the scales
by sqrt(g) exp(-e g m^2 / 2). The other coefficients follow by their regression on this one.

A Laplace prior with rate k is a normal one whose variance is exponential with mean 2 / k^2. That
variance is proposed along with the scales, from a table of its posterior.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesreg.arrays import Array, kernel
from bayesreg.sample.normal import Normal

CELLS = 1000
LEAST_SHARE = 1e-10  # of a precision; what is left below that is rounding error


class Anchors(NamedTuple):
    """The coefficients at `places`, which a `Normal` holds with `precision` at `log_sigma`."""

    places: Array
    loc: Array
    kink: Array
    precision: Array
    log_sigma: float

    def log_tilt(self, normal: Normal) -> Callable[[Array, Array], Array]:
        """What the log marginal of the scales gains once these priors do not depend on sigma."""
        wanted = self.precision.copy()
        wanted[self.kink > 0] = [table.precision for table in self.variance_tables(normal)]

        def at(log_sigma: Array, log_scale: Array) -> Array:
            mean, sd = normal.moments(log_sigma, log_scale)
            return self._moved(normal, 0 * sd, mean, sd, log_sigma, wanted)[2]

        return at

    def corrected(
        self, normal: Normal, z: Array, log_sigma: Array, log_scale: Array, precision: Array
    ) -> tuple[Array, Array]:
        """As `Normal.coefficients`, under priors with this (count, anchors) precision."""
        mean, sd = normal.moments(log_sigma, log_scale)
        noise, r = sd * z, len(normal.basis)
        pushes, volume, _ = self._moved(normal, noise, mean, sd, log_sigma, precision)
        noise[:, :r] += np.square(sd[:, :r]) * pushes.dot(normal.basis[:, self.places].T)
        coef, whole = normal.located(mean + noise, sd, log_scale)
        return coef, whole + volume

    def _moved(
        self, normal: Normal, noise: Array, mean: Array, sd: Array, log_sigma: Array, wanted: Array
    ) -> tuple[Array, Array, Array]:
        loadings, r, k = normal.basis[:, self.places], len(normal.basis), self.places.size
        products = (loadings[:, :, None] * loadings[:, None]).reshape(r, -1)
        return _add_precision(
            (np.square(sd[:, :r]) @ products).reshape(-1, k, k),
            normal.centre[self.places] - self.loc + mean[:, :r] @ loadings,
            noise[:, :r] @ loadings,
            wanted - np.exp(2 * (self.log_sigma - log_sigma))[:, None] * self.precision,
        )

    def variance_tables(self, normal: Normal) -> "list[VarianceTable]":
        """One for each Laplace prior, from what all else says about its coefficient."""
        if not self.kink.any():
            return []
        variance = normal.sd[self.places] ** 2
        held = self.precision * math.exp(2 * (self.log_sigma - normal.log_sigma))
        curvature = np.maximum(1 / variance - held, LEAST_SHARE * held)
        slope = (normal.centre[self.places] - self.loc) / variance
        each = zip(self.kink, slope, curvature, strict=True)
        return [VarianceTable.of(*parts) for parts in each if parts[0]]

    def draw_precision(
        self, tables: "list[VarianceTable]", shares: Array
    ) -> tuple[Array, Array, Array]:
        """For (tables, count) uniform shares: each prior's precision, and two parts of a weight.

        Those are the precision of the Laplace ones alone, and the log of their variances' prior
        density, times the normal's constant, over the density with which they are proposed.
        """
        mixed, gain = np.zeros((shares.shape[1], self.kink.size)), np.zeros(shares.shape[1])
        for j, table, share in zip(np.flatnonzero(self.kink), tables, shares, strict=True):
            variance, density = table.at(share)
            mixed[:, j] = 1 / variance
            gain += (np.log(variance) - self.kink[j] ** 2 * variance) / 2 - density
        return np.where(self.kink > 0, mixed, self.precision), mixed, gain


class VarianceTable(NamedTuple):
    """Cells of the log of a Laplace prior's variance, and the cumulative chances at their edges.

    A normal prior with `precision` gives the coefficient the same posterior mean.
    """

    edges: Array
    cumulative: Array
    precision: float

    @classmethod
    def of(cls, kink: float, slope: float, curvature: float) -> "VarianceTable":
        """The rest of the log posterior has this slope and curvature at the prior's centre."""
        usual = 2 / kink**2
        least, most = min(usual, 1 / curvature), max(usual, abs(slope) / (curvature * kink))
        edges = np.linspace(math.log(least) - 16, math.log(most) + 4, CELLS + 1)
        variance = np.exp((edges[1:] + edges[:-1]) / 2)
        prior, spread = np.log(variance) - variance / usual, 1 + curvature * variance
        posterior = prior + (slope**2 * variance / spread - np.log(spread)) / 2
        wanted, wide = (np.exp(logs - logs.max()) for logs in (posterior, prior))
        # A share of the prior bounds the weights where the scales are far from their middle.
        chances = np.r_[0, wanted / wanted.sum() + 0.01 * wide / wide.sum() + 1e-12].cumsum()
        return cls(edges, chances / chances[-1], 1 / np.average(variance, weights=wanted / spread))

    def at(self, shares: Array) -> tuple[Array, Array]:
        """The variances at these quantiles, and the log density of their logs."""
        cells = np.searchsorted(self.cumulative, shares, side="right") - 1
        below, chance = self.cumulative[cells], np.diff(self.cumulative)[cells]
        width = self.edges[1] - self.edges[0]
        return np.exp(self.edges[cells] + width * (shares - below) / chance), np.log(chance)


@kernel
def _add_precision(
    covariance: Array, mean: Array, noise: Array, extra: Array
) -> tuple[Array, Array, Array]:
    """Add (count, k) `extra` precision, one anchor at a time, to draws mean + noise.

    Returns by how many of its first covariances with each anchor every coefficient moves, the log
    Jacobian of that move, and the log marginal's gain. The first three arrays are overwritten.
    """
    count, k = mean.shape
    pushes, volume, gain = np.zeros((count, k)), np.zeros(count), np.zeros(count)
    mix = np.empty((k, k))  # the present covariances, as combinations of the first ones
    for draw in range(count):
        for i in range(k):
            for j in range(k):
                mix[i, j] = i == j
        for j in range(k):
            variance, gap, added = covariance[draw, j, j], mean[draw, j], extra[draw, j]
            kept = 1 / max(1 + added * variance, LEAST_SHARE)
            volume[draw] += math.log(kept) / 2
            gain[draw] -= added * kept * gap**2 / 2 if kept < 0.5 / LEAST_SHARE else 1e4
            shift, squeeze = (kept - 1) * gap, (math.sqrt(kept) - 1) * noise[draw, j]
            for i in range(j + 1):
                pushes[draw, i] += mix[j, i] * (shift + squeeze) / variance
            for later in range(j + 1, k):
                slope = covariance[draw, j, later] / variance
                mean[draw, later] += slope * shift
                noise[draw, later] += slope * squeeze
                for i in range(j + 1):
                    mix[later, i] -= (1 - kept) * slope * mix[j, i]
                for i in range(later, k):
                    covariance[draw, later, i] -= (1 - kept) * slope * covariance[draw, j, i]
        gain[draw] += volume[draw]
    return pushes, volume, gain
