"""Cox's partial likelihood in compiled loops, which need the rows in no particular order.

With r = weight * exp(eta), let S be its sum over the rows at risk at an event time, and T its sum
over the m events at that time, whose weights add up to D. Efron lets those leave in m steps:

    log-likelihood = sum of weight * eta over events - sum of D / m * log(S - j / m * T),

over the times and j = 0 to m - 1. Breslow takes one step. A step adds D / m over its sum to the
baseline hazard, and a row's score is its status less the events that it expects under that hazard.
"""

from typing import Any

import numpy as np

from bayesreg.arrays import Array, kernel, shared, step
from bayesreg.errors import InputError
from bayesreg.families.row_loops import RowLoops
from bayesreg.families.scalar_math import at_least, exp, log

_BITS = 21
_MOST_TIMES = 2**_BITS - 1
_MOST_STEPS = 2**11 - 1  # for one row; the three numbers fill the 53 bits of a float
DEEPEST = 300.0  # an eta further below the highest counts as that far below
_AT_RISK, _TIED, _DEATHS, _STEPS = range(4)
_VALUE, _EXPECTED = 1, 2


def packed(time: Array, status: Array, weights: Array, entry: Array | None) -> Array:
    """One number for each row, which the engines pass on as y. It serves any subset of the rows.

    A frequency takes as many of Efron's steps as repeated rows would, and another weight one.
    """
    times = np.unique(time[status > 0])
    if times.size > _MOST_TIMES:
        raise InputError(f"there are over {_MOST_TIMES:,} distinct event times. Round the times.")
    first = 0 if entry is None else np.searchsorted(times, entry, "right")
    steps = status * np.minimum(weights, _MOST_STEPS) if (weights % 1 == 0).all() else status
    return (steps * 2**_BITS + first) * 2**_BITS + np.searchsorted(times, time, "right")


@shared
def unpacked(code: Any) -> tuple[Any, Any, Any]:
    """A row is at risk after event time number `first` up to number `last`; an event has steps."""
    return code >> _BITS & _MOST_TIMES, code & _MOST_TIMES, code >> 2 * _BITS


def efron_steps(last: Array, steps: Array, efron: float) -> tuple[Array, Array, Array]:
    """For each step: the number of its time, its j / m, and its m."""
    counts = np.bincount(last, steps).clip(max=np.inf if efron else 1).astype(int)
    time = np.repeat(np.arange(counts.size), counts)
    return (
        time,
        (np.arange(time.size) - (counts.cumsum() - counts)[time]) / counts[time],
        counts[time],
    )


@step
def _sweep(eta: Array, y: Array, w: Array, efron: float, expected: Array, wanted: int) -> float:
    """The log-likelihood, the weighted events that each row expects, or both, as `wanted`."""
    top, times = np.float64(eta[0]), 0
    for i in range(y.size):
        top = eta[i] if eta[i] > top else top
    for i in range(y.size):
        last = unpacked(np.int64(y[i]))[1]
        times = last if last > times else times
    value, sums = 0.0, np.zeros((times + 1, 4))
    for i in range(y.size):
        relative = at_least(eta[i] - top, -DEEPEST)
        expected[i] = w[i] * exp(relative)
        value += w[i] * relative * (y[i] >= 4**_BITS)
    for i in range(y.size):
        first, last, steps = unpacked(np.int64(y[i]))
        risk, weight, died = expected[i], np.float64(w[i]), np.float64(steps > 0)
        sums[last, _AT_RISK] += risk
        sums[last, _TIED] += risk * died
        sums[last, _DEATHS] += weight * died
        sums[last, _STEPS] += steps * efron * (weight > 0)
        if first:
            sums[first, _AT_RISK] -= risk
    room, running = np.empty((4, times + 1)), 0.0
    at_risk, mass, hazard, spared = room[0], room[1], room[2], room[3]
    for k in range(times, -1, -1):
        running += sums[k, _AT_RISK]
        at_risk[k] = at_least(running, sums[k, _TIED] + 1e-300)
        mass[k] = sums[k, _DEATHS] / at_least(sums[k, _STEPS], 1.0)
    # The first step of every time, with vector instructions.
    for k in range(times + 1 if wanted & _VALUE else 0):
        value -= mass[k] * log(at_risk[k])
    for k in range(times + 1):
        hazard[k], spared[k] = mass[k] / at_risk[k], 0.0
    running = 0.0
    for k in range(times + 1):
        count, whole, added, unmet = sums[k, _STEPS], at_risk[k], 0.0, 0.0
        if count > 1:
            each = sums[k, _TIED] / count
            for j in range(1, int(count) if wanted & _VALUE else 0):
                value -= mass[k] * log(whole - j * each)
            for j in range(1, int(count) if wanted & _EXPECTED else 0):
                inverse = 1 / (whole - j * each)
                added, unmet = added + inverse, unmet + inverse * j
            spared[k] = mass[k] * unmet / count
        running += hazard[k] + mass[k] * added
        hazard[k] = running
    for i in range(y.size if wanted & _EXPECTED else 0):
        first, last, steps = unpacked(np.int64(y[i]))
        met = hazard[last] - spared[last] * (steps > 0)
        if first:
            met -= hazard[first]
        expected[i] *= at_least(met, 0.0)
    return value


def _log_likelihood(eta: Array, y: Array, w: Array, sigma: float, efron: float) -> float:
    return _sweep(eta[0], y, w, efron, np.empty(y.size), _VALUE)


def _derivatives(
    eta: Array, y: Array, w: Array, sigma: float, efron: float, scores: Array, bends: Array
) -> float:
    """The expected events bound the curvature from above, in every direction."""
    value = _sweep(eta[0], y, w, efron, bends[0], _VALUE | _EXPECTED)
    for i in range(y.size):
        scores[0, i] = w[i] * (y[i] >= 4**_BITS) - bends[0, i]
    return value


def _force(eta: Array, halves: Array, w: Array, sigma: float, efron: float) -> float:
    y, expected = halves.view(np.float64), np.empty(w.size)
    _sweep(eta[0], y, w, efron, expected, _EXPECTED)
    for i in range(y.size):
        eta[0, i] = w[i] * (y[i] >= 4**_BITS) - expected[i]
    return 0.0


LOOPS = RowLoops(_log_likelihood, _derivatives, _force)


@kernel
def walk(
    eta: Array, y: Array, w: Array, efron: float, intervals: Array, noise: Array, hazard: Array
) -> tuple[Array, Array]:
    """Go back in time with many vectors side by side. eta, (rows, vectors), is overwritten.

    Returns their log-likelihoods and their highest etas. If event times have `intervals`, it gives
    no likelihoods, but adds up the (2, intervals, vectors) `hazard` at that eta, and its variance,
    to which an event adds in proportion to its `noise`.
    """
    (rows, size), times = eta.shape, 0
    room = np.zeros((4, size))
    value, top, at_risk, tied = room[0], room[1], room[2], room[3]
    for i in range(rows):
        times = max(times, unpacked(np.int64(y[i]))[1])
        for v in range(size):
            top[v] = eta[i, v] if i == 0 or eta[i, v] > top[v] else top[v]
    # Linked lists of the rows that enter and leave at each time, counted from 1.
    heads, links = np.zeros((times + 1, 2), np.int32), np.zeros((rows, 2), np.int32)
    for i in range(rows):
        first, last, _ = unpacked(np.int64(y[i]))
        links[i, 0], links[i, 1] = heads[first, 0], heads[last, 1]
        heads[first, 0] = heads[last, 1] = i + 1
    for k in range(times, 0, -1):
        deaths, variance, count, i = 0.0, 0.0, 0, heads[k, 1] - 1
        for v in range(size):
            tied[v] = 0.0
        while i >= 0:
            steps, weight = unpacked(np.int64(y[i]))[2], w[i]
            died = weight if steps else 0.0
            for v in range(size):
                relative = at_least(eta[i, v] - top[v], -DEEPEST)
                risk = exp(relative)
                eta[i, v] = risk
                at_risk[v] += weight * risk
                tied[v] += died * risk
                value[v] += died * relative
            deaths, variance = deaths + died, variance + noise[i] * (steps > 0)
            count, i = count + steps, links[i, 1] - 1
        i = heads[k, 0] - 1
        while i >= 0:
            for v in range(size):
                at_risk[v] -= w[i] * eta[i, v]
            i = links[i, 0] - 1
        count = count if efron else min(count, 1)
        for j in range(count):
            mass, share, spread = deaths / count, j / count, variance / count
            if intervals.size:
                own = intervals[k]
                for v in range(size):
                    inverse = 1 / (at_least(at_risk[v], tied[v]) - share * tied[v])
                    hazard[0, own, v] += mass * inverse
                    hazard[1, own, v] += spread * inverse * inverse
            else:
                for v in range(size):
                    value[v] -= mass * log(at_least(at_risk[v], tied[v]) - share * tied[v])
    return value, top
