"""Gibbs sampling for a linear model with a Laplace prior and far more columns than rows.

A Laplace slope is a normal one whose variance is the prior's times a standard exponential. Given
those, y is normal with the covariance sigma^2 I + Z V Z', which is only (rows, rows). So sigma and
the prior's scale move with the coefficients integrated out, however close to zero sigma comes. A
draw of the coefficients is one from the prior, moved by the regression on what it leaves of y.

A large slope and its variance hold each other, and drift slowly. So the leading slopes stay out of
V, and take several turns with their variances for each draw. The other slopes are all but
independent from draw to draw, so each factor of the covariance serves more than one.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm, dtrsv
from scipy.linalg.lapack import dpotrs

from bayesreg.arrays import Array
from bayesreg.sample.engine import Chains, Progress, Span
from bayesreg.sample.expansion import triangle
from bayesreg.sample.hyperprior import log_hyperprior
from bayesreg.sample.marginal import Marginal
from bayesreg.sample.target import States, Target

WARM_UP = 30
LEADERS, CYCLES = 24, 3
DRAWS_FOR_A_FACTOR = 2


class _Offer(NamedTuple):
    """The two scales, and the log of their prior over the density with which they are proposed."""

    log_sigma: float
    log_scale: float
    log_weight: float


class WideGibbs(Chains):
    """The scales are proposed from their marginal under the normal approximation."""

    name = "Gibbs"
    STATS = np.dtype([("acceptance_rate", "f8")])
    most_thinning = 8

    def __init__(
        self,
        target: Target,
        marginal: Marginal,
        chains: int,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        penalty, squares = target.penalty, target.squares
        assert squares is not None
        self.target, self.chains, self.marginal, self.squares = target, chains, marginal, squares
        self.groups = [slice(k, k + 1) for k in range(chains)]
        self.shrunk, self.flat, self.held = penalty.shrunk, penalty.flat, penalty.fixed > 0
        # The coefficients with a flat prior follow the others, so their columns are projected out.
        frame, upper = np.linalg.qr(squares.root[:, self.flat], mode="complete")
        count, y = upper.shape[1], squares.target - squares.root @ penalty.loc
        self.inverse, self.rotated = np.linalg.inv(upper[:count]), frame.T @ np.c_[squares.root, y]
        rest = self.rotated[count:]
        self.y = rest[:, -1]
        self.columns = np.divide(rest[:, :-1][:, self.shrunk], penalty.l1[self.shrunk], order="C")
        self.own = rest[:, :-1][:, self.held] / np.sqrt(penalty.fixed[self.held])
        self.own_covariance = self.own @ self.own.T
        sizes = np.abs((marginal.normal.centre - penalty.loc) * penalty.l1)[self.shrunk]
        self.leaders = np.argsort(-sizes)[: min(LEADERS, len(rest) // 4 + 1)]
        self.leading = np.asfortranarray(self.columns[:, self.leaders])
        self.walks = [self._walk(own) for own in rng.spawn(chains)]
        self.draw(WARM_UP, 1, progress)

    def _offers(self, rng: np.random.Generator) -> Iterator[_Offer]:
        while True:
            log_sigma, log_scale, density = self.marginal.draw(rng, 256, heavy=True)
            weights = log_hyperprior(self.target.scales, log_sigma, log_scale)[0] - density
            yield from map(_Offer, log_sigma, log_scale, weights)

    def _weigh(self, gram: Array, led: Array, offer: _Offer) -> tuple[float, Array]:
        """The log of the offer's weight, and the Cholesky factor of y's covariance."""
        squares, variance = self.squares, math.exp(2 * offer.log_sigma)
        y = self.y - math.exp(offer.log_scale) * led
        covariance = math.exp(2 * offer.log_scale) * gram + self.own_covariance
        covariance.flat[:: len(gram) + 1] += variance
        try:
            upper = np.linalg.cholesky(covariance.T).T
        except np.linalg.LinAlgError:  # rows that repeat, and a sigma below rounding
            upper = triangle(covariance)
        white = dtrsv(upper, y, trans=1)
        weight = offer.log_weight - (squares.n - len(squares.root)) * offer.log_sigma
        weight -= (squares.residual / variance + white @ white) / 2
        return weight - np.log(upper.diagonal()).sum(), upper

    def _walk(self, rng: np.random.Generator) -> Iterator[tuple[Array, _Offer, float]]:
        """One chain's coefficients and scales, and the chance that the scales' last offer had."""
        penalty, scales, leaders = self.target.penalty, self.target.scales, self.leaders
        offers, columns = self._offers(rng), np.empty_like(self.columns)
        slopes = rng.standard_normal(columns.shape[1])  # in units of their prior sd
        held, chance, top = next(offers), 1.0, self.rotated[: len(self.inverse)]
        while True:
            sds, led = np.sqrt(_variances(rng, slopes)), self.leading @ slopes[leaders]
            sds[leaders] = 0
            np.multiply(self.columns, sds, out=columns)
            gram = columns @ columns.T
            weight, upper = self._weigh(gram, led, held)
            if scales.free_sigma or scales.learned:
                offered, factor = self._weigh(gram, led, offer := next(offers))
                if rng.random() < (chance := math.exp(min(offered - weight, 0.0))):
                    held, upper = offer, factor
            sigma, scale = math.exp(held.log_sigma), math.exp(held.log_scale)

            white = dtrsm(scale, upper, self.leading, trans_a=1)
            information, evidence = white.T @ white, dtrsv(upper, self.y, trans=1) @ white
            large = np.empty((DRAWS_FOR_A_FACTOR, leaders.size))
            for k in range(len(large)):
                large[k] = slopes[leaders] = _cycled(rng, slopes[leaders], information, evidence)
            z, own, noise, top_noise = (
                rng.standard_normal((len(large), size))
                for size in (sds.size, self.own.shape[1], len(gram), len(top))
            )
            left = self.y - scale * (z @ columns.T + large @ self.leading.T) - own @ self.own.T
            pull = dpotrs(upper, (left - sigma * noise).T)[0].T
            drawn = sds * (z + scale * (pull @ columns))
            drawn[:, leaders] = large
            slopes, gap = drawn[-1], np.zeros((len(drawn), self.target.size))
            gap[:, self.shrunk] = scale * drawn / penalty.l1[self.shrunk]
            gap[:, self.held] = (own + pull @ self.own) / np.sqrt(penalty.fixed[self.held])
            left = top[:, -1] - gap @ top[:, :-1].T + sigma * top_noise
            gap[:, self.flat] = left @ self.inverse.T
            yield from ((coef, held, chance) for coef in penalty.loc + gap)

    def _advance(self, span: Span, out: States, stats: Array, group: int) -> None:
        first, last, thin, _ = span
        for iteration in range(first, last):
            draw = 0, iteration // thin  # the last of each `thin` remains
            out.coef[draw], scales, stats[draw] = next(self.walks[group])
            out.log_sigma[draw], out.log_scale[draw], _ = scales


def _variances(rng: np.random.Generator, slopes: Array) -> Array:
    """Standard exponential variances given their normal slopes, drawn as in `local_scales`."""
    distances, half = math.sqrt(2) * np.abs(slopes), np.square(rng.standard_normal(slopes.size)) / 2
    larger = distances + half + np.sqrt(half * (half + 2 * distances))
    taken = rng.random(larger.size) * (larger + distances) < larger
    return np.where(taken, larger, distances**2 / larger) / 2


def _cycled(rng: np.random.Generator, slopes: Array, information: Array, evidence: Array) -> Array:
    """Draw a few slopes' variances and then them, in turns. `evidence` is their score at zero."""
    for _ in range(CYCLES):
        upper = triangle(information + np.diag(1 / _variances(rng, slopes)))
        slopes = dpotrs(upper, evidence + rng.standard_normal(slopes.size) @ upper)[0]
    return slopes
