"""The posterior of the two scales under a normal approximation, tabulated along one line."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from bayesreg.arrays import Array
from bayesreg.sample.anchors import Anchors
from bayesreg.sample.hyperprior import Scales, implied_scale, log_hyperprior
from bayesreg.sample.normal import Normal
from bayesreg.sample.target import Target

POINTS, CELLS = 161, 2000
REACH = 30  # of the first line, on either side
DEPTH = 16  # how far below its top the log density is followed
_EVEN = np.linspace(0, 1, POINTS)

ScalesWithDensity = tuple[Array, Array, Array]  # log_sigma, log_scale and their log density


@dataclass(frozen=True, eq=False)
class Marginal:
    """The line runs along log(scale / sigma) if the slopes' scale is learned, else log(sigma).

    Where both are unknown, sigma^2 is nearly inverse chi-squared at each place on it. `misfit` is
    the number of rows that the normal counts beyond the data's, for its `anchors`.
    """

    scales: Scales
    normal: Normal
    grid: Array
    log_density: Array  # on the grid, less its top
    anchors: Anchors | None
    misfit: float

    @classmethod
    def of(cls, target: Target, normal: Normal, anchors: Anchors | None, misfit: float) -> Self:
        scales = target.scales
        if not (scales.free_sigma or scales.learned):
            return cls(
                scales, normal, normal.log_sigma + np.arange(2), np.zeros(2), anchors, misfit
            )
        start = normal.log_scale - normal.log_sigma if scales.learned else normal.log_sigma
        # A surrogate's sigma is usually close to the last one, so a short line is tried first.
        short = not scales.learned and target.squares is None and normal.n > 50
        reach = 7 / math.sqrt(normal.n) if short else REACH
        low, high = start - reach, start + reach
        sharpest = normal.misfit.size if scales.learned else normal.n
        tilted = scales.free_sigma and target.conjugate  # other proposals have tails to spare
        tilt = anchors.log_tilt(normal) if anchors is not None and tilted else None
        while True:
            grid = low + (high - low) * _EVEN
            logs = _along(scales, normal, grid)
            density = normal.log_marginal(*logs) + log_hyperprior(scales, *logs)[0]
            if tilt is not None:
                density += tilt(*logs) + misfit * logs[0]
            # A narrow peak between two points can be higher than either by this much.
            hidden = min(sharpest * (grid[1] - grid[0]) ** 2, 1000)
            inside = np.flatnonzero(density >= density.max() - DEPTH - hidden)
            first, last = max(inside[0] - 1, 0), min(inside[-1] + 1, POINTS - 1)
            if short and (first == 0 or last == POINTS - 1):
                low, high, short = start - REACH, start + REACH, False
            elif last - first > POINTS / 2:
                break
            else:
                low, high, short = grid[first], grid[last], False
        kept = slice(first, last + 1)
        return cls(scales, normal, grid[kept], density[kept] - density.max(), anchors, misfit)

    @cached_property
    def edges(self) -> Array:
        """Of the cells, within which draws are uniform. Known scales need only one."""
        unknown = self.scales.free_sigma or self.scales.learned
        return np.linspace(self.grid[0], self.grid[-1], CELLS + 1) if unknown else self.grid

    @cached_property
    def probabilities(self) -> Array:
        middles = (self.edges[1:] + self.edges[:-1]) / 2
        heights = np.exp(np.interp(middles, self.grid, self.log_density))
        return heights / heights.sum()

    def middle(self) -> tuple[float, float]:
        """log_sigma and log_scale at the median."""
        heights = np.exp(self.log_density)
        below = heights.cumsum() - heights / 2
        median = np.interp([heights.sum() / 2], below, self.grid)
        log_sigma, log_scale = _along(self.scales, self.normal, median)
        return float(log_sigma[0]), float(log_scale[0])

    def draw(self, rng: np.random.Generator, count: int, heavy: bool = False) -> ScalesWithDensity:
        """`heavy` widens the tails."""
        chances = self.probabilities ** self._power(heavy)
        cells = np.arange(chances.size).repeat(rng.multinomial(count, chances / chances.sum()))
        rng.shuffle(cells)
        return self._at(cells, rng.random(count), heavy, lambda df: rng.chisquare(df, count) / df)

    def probes(self, sds: Array) -> ScalesWithDensity:
        """What a heavy `draw` gives where sigma lies so many sds from its median."""
        cells = self.probabilities.cumsum().searchsorted(ndtr(sds * (not self.scales.learned)))
        return self._at(
            cells, 0.0, True, lambda _: np.exp(-sds * (2 / _freedom(self.normal)) ** 0.5)
        )

    def _at(self, cells: Array, within: Any, heavy: bool, precision: Any) -> ScalesWithDensity:
        """`precision(df)` gives the multiples of 1 / sigma^2, which are chi-squared over df."""
        place = self.edges[cells] + within * (self.edges[1] - self.edges[0])
        log_sigma, log_scale = _along(self.scales, self.normal, place)
        density, shift = self._power(heavy) * np.log(self.probabilities[cells]), 0.0
        if self.scales.free_sigma and self.scales.learned:
            freedom = (0.8 if heavy else 1.0) * max(_freedom(self.normal) - self.misfit, 1)
            ratio = precision(freedom)
            shift = np.log(ratio) / 2
            density += freedom / 2 * (np.log(ratio) - ratio + 1)
        return log_sigma - shift, log_scale - shift, density

    def _power(self, heavy: bool) -> float:
        # Laplace slopes tell half as much about their scale as normal ones do.
        return 1.0 if not heavy else 0.45 if self.scales.learned and self.scales.l1 else 0.75


def _freedom(normal: Normal) -> float:
    return max(normal.n - (normal.prior == 0).sum() - 1, 1)


def _along(scales: Scales, normal: Normal, place: Array) -> tuple[Array, Array]:
    log_sigma = np.full(place.shape, normal.log_sigma)
    if not scales.learned:
        log_sigma = place if scales.free_sigma else log_sigma
        return log_sigma, implied_scale(scales, log_sigma)[0]
    if scales.free_sigma:
        log_sigma += (np.log(normal.total_misfit(place)) - math.log(_freedom(normal))) / 2
    return log_sigma, log_sigma + place
