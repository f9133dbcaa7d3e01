"""The posterior of the two scales under a normal approximation, tabulated along one line."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesreg.arrays import Array
from bayesreg.sample.hyperprior import Scales, implied_scale, log_hyperprior
from bayesreg.sample.normal import Normal

POINTS, CELLS = 161, 2000
DEPTH = 16  # how far below its top the log density is followed


@dataclass(frozen=True, eq=False)
class Marginal:
    """The line runs along w - u if the slopes' scale is learned, and along u if not.

    Where both are unknown, sigma^2 is nearly inverse chi-squared at each place on it.
    """

    scales: Scales
    normal: Normal
    edges: Array
    probabilities: Array

    @classmethod
    def of(cls, scales: Scales, normal: Normal) -> Self:
        if not (scales.free_sigma or scales.learned):
            return cls(scales, normal, np.array([normal.u, normal.u + 1]), np.ones(1))
        start = normal.w - normal.u if scales.learned else normal.u
        low, high = start - 30, start + 30
        sharpest = normal.misfit.size if scales.learned else normal.n
        while True:
            grid = np.linspace(low, high, POINTS)
            u, w = _along(scales, normal, grid)
            density = normal.log_marginal(u, w) + log_hyperprior(scales, u, w)[0]
            # A narrow peak between two points can be higher than either by this much.
            hidden = min(sharpest * (grid[1] - grid[0]) ** 2, 1000)
            inside = np.flatnonzero(density >= density.max() - DEPTH - hidden)
            first, last = max(inside[0] - 1, 0), min(inside[-1] + 1, POINTS - 1)
            if last - first > POINTS / 2:
                break
            low, high = grid[first], grid[last]
        edges = np.linspace(grid[first], grid[last], CELLS + 1)
        heights = np.exp(np.interp((edges[1:] + edges[:-1]) / 2, grid, density - density.max()))
        return cls(scales, normal, edges, heights / heights.sum())

    def middle(self, heavy: bool = False) -> tuple[float, float, float]:
        """What `draw` gives at the median."""
        cell = np.searchsorted(self.probabilities.cumsum(), 0.5)
        u, w = _along(self.scales, self.normal, self.edges[cell : cell + 1])
        return float(u[0]), float(w[0]), self._power(heavy) * math.log(self.probabilities[cell])

    def draw(
        self, rng: np.random.Generator, count: int, heavy: bool = False
    ) -> tuple[Array, Array, Array]:
        """u, w and their log density. `heavy` widens the tails."""
        chances = self.probabilities ** self._power(heavy)
        cells = rng.choice(chances.size, count, p=chances / chances.sum())
        place = self.edges[cells] + rng.random(count) * (self.edges[1] - self.edges[0])
        (u, w), density = _along(self.scales, self.normal, place), np.log(chances[cells])
        if self.scales.free_sigma and self.scales.learned:
            freedom = (0.8 if heavy else 1.0) * _freedom(self.normal)
            ratio = rng.chisquare(freedom, count) / freedom
            u, w = u - np.log(ratio) / 2, w - np.log(ratio) / 2
            density += freedom / 2 * (np.log(ratio) - ratio + 1)
        return u, w, density

    def _power(self, heavy: bool) -> float:
        # Laplace slopes tell half as much about their scale as the normal ones that stand in.
        return 1.0 if not heavy else 0.45 if self.scales.learned and self.scales.l1 else 0.75


def _freedom(normal: Normal) -> float:
    return max(normal.n - (normal.prior == 0).sum() - 1, 1)


def _along(scales: Scales, normal: Normal, place: Array) -> tuple[Array, Array]:
    u = np.full(place.shape, normal.u)
    if not scales.learned:
        u = place if scales.free_sigma else u
        return u, implied_scale(scales, u)[0]
    if scales.free_sigma:
        u += (np.log(normal.total_misfit(place)) - math.log(_freedom(normal))) / 2
    return u, u + place
