"""Rank-normalised split R-hat and effective sample sizes, as ArviZ defines them, but compiled."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayesreg.arrays import Array, kernel, short_loops, step
from bayesreg.machine import in_threads

MOST_R_HAT = 1.01
LEAST_ESS = 400


class Mixing(NamedTuple):
    """One figure of each kind for each parameter. R-hat is NaN where the draws do not vary."""

    r_hat: Array
    ess_bulk: Array
    ess_tail: Array
    ess_mean: Array

    @property
    def ess(self) -> Array:
        """The smaller of the bulk and tail effective sample sizes."""
        return np.minimum(self.ess_bulk, self.ess_tail)

    def shortfall(self, names: Sequence[str], coefficients: int = 0) -> str | None:
        """What keeps the draws from being trusted, or None.

        Only the first parameters, the `coefficients`, may pass the bound on R-hat by chance.
        """
        if np.isnan(self.ess).any():
            return "the chains are too short to be checked"
        faults, r_hat = [], np.nan_to_num(self.r_hat, nan=1.0, posinf=np.inf)
        high = np.flatnonzero(r_hat > MOST_R_HAT).tolist()
        # Among thousands of parameters, chance alone takes a few just past the bound.
        by_chance = len(r_hat) >= 1000 and len(high) <= len(r_hat) / 500 and r_hat.max() <= 1.015
        if high and (not by_chance or max(high) >= coefficients):
            name, worst = names[int(r_hat.argmax())], np.ceil(1000 * r_hat.max()) / 1000
            faults.append(f"R-hat is {worst:.3f} for {name!r} (at most {MOST_R_HAT} is safe)")
        if (self.ess < LEAST_ESS).any():
            name = names[int(self.ess.argmin())]
            faults.append(
                f"{name!r} has {int(self.ess.min())} effective draws ({LEAST_ESS} are enough)"
            )
        return ", and ".join(faults) or None


def within_reach(draws: int) -> bool:
    """Whether so many draws can pass the check, if they are taken far enough apart."""
    return draws >= 1.5 * LEAST_ESS


def diagnose(draws: Array) -> Mixing:
    """Diagnose (chain, draw, parameter) draws."""
    chains, length, size = draws.shape
    half, figures = length // 2, np.full((size, 4), np.nan)
    if half < 2:
        return Mixing(*figures.T)
    scores = _normal_scores(2 * chains * half)

    def fill(part: slice) -> None:
        # In this order, the half chains of each parameter follow one another.
        halves = np.concatenate([draws[:, :half, part], draws[:, -half:, part]], dtype=float)
        series = np.ascontiguousarray(halves.reshape(2 * chains * half, -1).T)
        _diagnose(series, series.argsort(axis=1), scores, 2 * chains, figures[part])

    batch = min(max(math.ceil(size / 2), 6), 64)
    list(in_threads(fill, [slice(start, start + batch) for start in range(0, size, batch)]))
    return Mixing(*figures.T)


@lru_cache(maxsize=2)
def _normal_scores(count: int) -> Array:
    """The normal score of ranks 1, 1.5, 2, ...; tied draws share their mean rank."""
    return ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


@kernel
def _diagnose(series: Array, orders: Array, scores: Array, chains: int, figures: Array) -> None:
    count = series.shape[1]
    work, rising, distances = np.empty(count), np.empty(count), np.empty(count)
    outward, firsts = np.empty(count, np.int64), np.empty(count, np.int64)
    for k in range(len(series)):
        x, order = series[k], orders[k]
        for i in range(count):
            rising[i] = x[order[i]]
        _rank(rising, order, scores, firsts, work)
        bulk_r_hat, figures[k, 1] = _mixing(work, chains, count)

        # Walking in from both ends sorts the distances from the median.
        low, high, median = 0, count - 1, (rising[count // 2 - 1] + rising[count // 2]) / 2
        for i in range(count - 1, -1, -1):
            below, above = median - rising[low], rising[high] - median
            left = int(below > above)
            distances[i] = below if below > above else above
            outward[i] = order[high + left * (low - high)]
            low, high = low + left, high - 1 + left
        _rank(distances, outward, scores, firsts, work)
        spread_r_hat = _mixing(work, chains, 0 * count)[0]
        figures[k, 0] = spread_r_hat if spread_r_hat > bulk_r_hat else bulk_r_hat

        for side in range(2):
            bound = rising[int((0.05 + 0.9 * side) * (count - 1))]
            for i in range(count):
                work[i] = x[i] <= bound
            ess = _mixing(work, chains, count)[1]
            figures[k, 2] = ess if side == 0 or ess < figures[k, 2] else figures[k, 2]
        for i in range(count):
            work[i] = x[i] - median
        figures[k, 3] = _mixing(work, chains, count)[1]


@step
@short_loops
def _rank(rising: Array, order: Array, scores: Array, firsts: Array, out: Array) -> None:
    """Score sorted values, in their first order. Ties are too many for a branch to guess them."""
    first, last = 0, rising.size - 1
    for i in range(rising.size):
        firsts[i] = first = i if rising[i] != rising[i - (i > 0)] else first
    for i in range(rising.size - 1, -1, -1):
        out[order[i]] = scores[firsts[i] + last]
        last = i - 1 if firsts[i] == i else last


@step
def _lagged(x: Array, length: int, lag: int) -> float:
    total = 0.0
    for start in range(0, x.size, length):
        earlier, later = x[start:], x[start + lag : start + length]
        for i in range(later.size):
            total += earlier[i] * later[i]
    return total / x.size


@step
def _mixing(x: Array, chains: int, most_lags: int) -> tuple[float, float]:
    """R-hat and the effective sample size of chains that lie end to end. It centres them."""
    length, first, total, squares = x.size // chains, 0.0, 0.0, 0.0
    for c in range(chains):
        chain, mean = x[c * length : (c + 1) * length], 0.0
        for i in range(length):
            mean += chain[i]
        mean /= length
        for i in range(length):
            chain[i] -= mean
        first = first if c else mean
        total, squares = total + (mean - first), squares + (mean - first) ** 2
    between = (squares - total**2 / chains) / (chains - 1)
    within = _lagged(x, length, 0 * chains) * length / (length - 1)
    pooled = within * (length - 1) / length + between
    if pooled <= 1e-24 * first**2:
        return np.nan, float(x.size)

    # Geyer: sum the autocorrelations in pairs, while they are positive, and never let them rise.
    lag, even, summed, least = np.int64(1), 1.0, 0.0, np.inf
    pair = 2 - (within - _lagged(x, length, lag)) / pooled
    while lag < length - 3 and lag < most_lags and pair > 0:
        least = pair if pair < least else least
        summed += least
        even = 1 - (within - _lagged(x, length, lag + 1)) / pooled
        pair = even + 1 - (within - _lagged(x, length, lag + 2)) / pooled
        lag += 2
    time, floor = 2 * summed - 1 + (even if even > 0 or pair >= 0 else 0.0), 1 / math.log10(x.size)
    return math.sqrt(pooled / within), x.size / (time if time > floor else floor)
