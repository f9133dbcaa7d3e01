"""A Gibbs move along lines on which the likelihood is flat, so that only the prior changes.

Where columns are sums of others, the prior peaks wherever some slopes vanish, and the way from one
peak to the next needs several scales to grow at once. Where a rare level has only one class, its
slope has the prior's long tail, which steps of a standard error do not explore. So the move jumps
to a value from one slope's prior, and offers every slope on the line a scale that suits its value.

With w = (tau / s)^2 and m = weight b^2 / (2 tau^2), the horseshoe gives x = m (1 + w) the density
exp(-x) / x. The offer is close to that: y = y0 + c m w has the density 1 / (exp(y) - 1) above y0,
whose upper tail G(y) = log(1 + 1 / (exp(y) - 1)) is its own inverse.
"""

import math
from typing import Any

import numpy as np
import scipy.linalg

from bayesreg.arrays import Array, short_loops, step
from bayesreg.sample.horseshoe.mixture_state import Chain, Joint, measure, prior_precision, settle
from bayesreg.sample.target import Target

UNSEEN = 1e-3  # the variance of a unit combination of standardised columns
FAR, MOST_LOSS = 30, 5  # standard errors, and the log-likelihood that they may cost
MOST_TRIES = 8  # in an iteration


def flat_lines(target: Target, gram: Array, centre: Array, log_sigma: float) -> Array | None:
    """(count, size) directions, in each of which the slopes' chances to lead a jump sum to 1."""
    penalty, width = target.penalty, target.size // target.family.outputs
    if not gram.size or target.row_count <= width:
        return None
    sums = [_sums(gram[k : k + width, k : k + width]) for k in range(0, target.size, width)]
    lines = scipy.linalg.block_diag(*sums)
    if not target.normal_errors:
        lines = np.vstack([lines, _one_sided(target, gram, centre, log_sigma)])
    lengths = np.sqrt(lines**2 @ (penalty.l1**2 * (penalty.members == 1)))
    return lines[lengths > 0] / lengths[lengths > 0, None] if lengths.any() else None


def _sums(gram: Array) -> Array:
    """Each sum less its parts. It weighs as much there as all of them, so pivoting picks it."""
    lengths = np.sqrt(gram.diagonal() + 1e-200)
    correlation = gram / lengths / lengths[:, None]
    null = scipy.linalg.eigh(correlation, subset_by_value=(-np.inf, UNSEEN))[1].T
    if not len(null):
        return null
    sums = scipy.linalg.qr(null, mode="r", pivoting=True)[1][: len(null)]
    lines = np.linalg.solve(null[:, sums], null)
    noise = np.sqrt((lines @ correlation * lines).sum(axis=1, keepdims=True).clip(1e-14))
    return lines * (np.abs(lines) > noise / 3) / lengths


def _one_sided(target: Target, gram: Array, centre: Array, log_sigma: float) -> Array:
    """Single slopes that can go far at little cost, while the intercept holds the usual rows."""
    matrix, outputs = target.rows.dense, target.family.outputs
    lines: Array = np.eye(matrix.shape[1])
    free = np.flatnonzero(~target.penalty.shrunk[: len(lines)])
    for j, column in enumerate(matrix.T):
        if j not in free:
            usual = matrix[:, free].T * (np.abs(column) < 2)
            lines[j, free] = -np.linalg.lstsq(usual @ usual.T, usual @ column)[0]
    lines = np.kron(np.eye(outputs), lines)
    far = FAR * math.exp(log_sigma) * lines / np.sqrt(gram.diagonal() + 1e-200)[:, None]
    points = np.vstack([centre, centre + far, centre - far])
    values = target.log_likelihood(points, np.full(len(points), log_sigma))
    return lines[(values[1:] > values[0] - MOST_LOSS).reshape(2, -1).any(axis=0)]


@step
def _tail(y: float) -> float:
    return math.log1p(1 / math.expm1(y))


@step
@short_loops
def jump_along(
    derivatives: Any, local_density: Any, at: Joint, chain: Chain, line: Array, rng: Any
) -> None:
    """Give one slope a Cauchy value as wide as tau, and move the others along the line.

    That offer is a mixture over the slopes, and the same from every point of the line. The prior
    accepts first, so that few offers cost a pass over the rows. A group keeps its scale.
    """
    slopes, state = chain.slopes, chain.states[0]
    tau, place, length, count = math.exp(state.log_scale), rng.random(), 0.0, 0
    for j in range(line.size):
        slope = slopes[j]
        if line[j]:
            chain.members[count], count = j, count + 1
            if slope.members == 1 and slope.weight > 0 and place >= 0:
                place -= slope.weight * line[j] ** 2
                value = tau / math.sqrt(slope.weight) * math.tan(math.pi * rng.random())
                length = (value - slope.coef) / line[j]
    members, log_odds = chain.members[:count], 0.0
    for after in range(2):
        offer, total = 0.0, 0.0
        for j in members:
            slope = slopes[j]
            slope.change, slope.other = length * line[j], slope.scale
            square = (slope.coef - slope.loc + after * slope.change) ** 2
            if slope.members == 1 and slope.weight > 0:
                m = max(slope.weight * square / (2 * tau * tau), 1e-30)
                offer += (slope.weight * line[j] ** 2) ** 1.5 / (1 + 2 * m)
                rate = m * (1 + 0.5 / (1 + m))
                least = min(rate, 20.0)
                mass, excess = _tail(least), rate * (tau / slope.scale) ** 2
                if after:
                    excess = _tail(mass * rng.random()) - least
                    slope.other = tau * math.sqrt(rate / excess)
                # The scale's prior, over its offer, as densities of log(s).
                local = slope.other / tau
                total += math.log(
                    local * local_density(local) * mass * -math.expm1(-least - excess) / excess
                )
                total += least + excess
            precision = prior_precision(slope, slope.other, state)
            total += (math.log(precision + 1e-300) - precision * square) / 2
        log_odds += (2 * after - 1) * (total - math.log(offer))
    if log_odds < math.inf and rng.random() < math.exp(log_odds):
        offered = measure(derivatives, at, chain, members, state.log_sigma)
        settle(slopes, members, state, offered, 0.0, rng)
