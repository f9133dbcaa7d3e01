"""Gibbs moves of the coefficients that the data can see, as one block."""

import math
from typing import Any

import numpy as np

from bayesreg.arrays import Array, short_loops, step
from bayesreg.sample.horseshoe.local_scales import offer_odds, offer_scale, switch_chances
from bayesreg.sample.horseshoe.mixture_state import (
    BLOCK,
    LINES,
    Chain,
    Joint,
    add,
    dot,
    find_forces,
    measure,
    prior_precision,
    settle,
)

BLOCK_ACCEPTANCE, LINE_ACCEPTANCE, MOST_STEPS = 0.8, 0.5, 50
MOST_LINES = 32
GAPS, FORCES = MOST_LINES, MOST_LINES + 1  # further rows beside the lines


@step
@short_loops
def factor_block(root: Array, gram: Array, chain: Chain, lower: Array, rng: Any) -> int:
    """List the informed and the undecided coefficients, factor their precision, and count them.

    If they are too many, reservoir sampling picks some. The choice depends on nothing that the
    block's moves change. `gram` is root @ root', or empty if that is large.
    """
    slopes, members, state = chain.slopes, chain.members, chain.states[0]
    count, informed, sigma = 0, 0, math.exp(state.log_sigma)
    for j in range(slopes.size):
        slope = slopes[j]
        if slope.scale > sigma * slope.error or slope.weight == 0 or slope.undecided:
            informed += 1
            place = count if count < len(lower) else int(rng.random() * informed)
            if place < len(lower):
                members[place], count = j, max(count, place + 1)
    for a in range(count):
        j, row = members[a], lower[a]
        slope = slopes[j]
        slope.precision, slope.other = prior_precision(slope, slope.scale, state), slope.scale
        for b in range(a + 1):
            whole = gram[j, members[b]] if gram.size else dot(root[j], root[members[b]])
            whole = whole / (sigma * sigma) + (a == b) * slope.precision
            left = whole - dot(row[:b], lower[b])
            row[b] = left / lower[b, b] if b < a else math.sqrt(max(left, 1e-14 * whole))
    return count


@step
@short_loops
def move_block(
    derivatives: Any, at: Joint, chain: Chain, members: Array, lower: Array, work: Array, rng: Any
) -> float:
    """One whitened Hamiltonian trajectory, which moves correlated slopes together.

    With the block's precision L L', the coordinates L' b are close to a standard normal, on which
    these steps turn through a quarter circle, to an independent draw. The force there is L^-1 times
    the gradient, and a drift changes b by L'^-1 times the momentum. Returns the chance it had.
    """
    slopes, state, walk = chain.slopes, chain.states[0], chain.walks[BLOCK]
    length = math.pi / 2
    steps = min(math.ceil(length / math.exp(walk.log_step - 0.3 * rng.random())), MOST_STEPS)
    angle = min(length / steps, math.exp(walk.log_step))
    kick, drift, log_odds, offered = math.tan(angle / 2), math.sin(angle), 0.0, 0.0
    for j in members:
        slope = slopes[j]
        slope.momentum, slope.change = rng.standard_normal(), 0.0
        log_odds += (slope.momentum**2 + slope.precision * (slope.coef - slope.loc) ** 2) / 2
    for leap in range(steps + 1):
        find_forces(at, chain, members, 1 - state.now if leap else state.now)
        for a in range(members.size):
            slope = slopes[members[a]]
            gap = slope.coef - slope.loc + slope.change
            work[a] = (slope.force - slope.precision * gap - dot(work[:a], lower[a])) / lower[a, a]
            slope.momentum += kick * work[a] * (2 if 0 < leap < steps else 1)
            if leap == steps:
                log_odds -= (slope.momentum**2 + slope.precision * gap**2) / 2
        if leap < steps:
            for a in range(members.size):
                work[a] = drift * slopes[members[a]].momentum
            _unwhiten(lower, work[: members.size])
            for a in range(members.size):
                slopes[members[a]].change += work[a]
            offered = measure(derivatives, at, chain, members, state.log_sigma)
    chance = settle(slopes, members, state, offered, log_odds, rng)[1]
    walk.log_step = min(walk.log_step + state.gain * (chance - BLOCK_ACCEPTANCE), 0.8)
    return chance


@step
def _unwhiten(lower: Array, vector: Array) -> None:
    """Multiply by L'^-1."""
    for a in range(vector.size - 1, -1, -1):
        vector[a] /= lower[a, a]
        add(vector[:a], -vector[a], lower[a])


@step
@short_loops
def move_along_lines(
    derivatives: Any,
    local_density: Any,
    at: Joint,
    chain: Chain,
    members: Array,
    lower: Array,
    lines: Array,
    rng: Any,
) -> None:
    """Move the undecided members' scales and slopes, while the whole block makes up for each.

    Among collinear columns, this alone lets a slope shrink to nothing or grow out of it quickly. It
    is a batch as in `local_scales`, but a slope is redrawn only if its scale changes, and along its
    column of the block's covariance. That is the others' regression on it, which is free of its own
    scale, so the way back takes the same line. Each new scale changes the covariance by a multiple
    of its line's square (Sherman and Morrison).
    """
    slopes, state, walk, size = chain.slopes, chain.states[0], chain.walks[LINES], members.size
    sigma, tau, share = (
        math.exp(state.log_sigma),
        math.exp(state.log_scale),
        math.exp(walk.log_step),
    )
    visited = chain.members[slopes.size :]
    gaps, forces, rising = lines[GAPS, :size], lines[FORCES, :size], rng.random() < 0.5
    count, log_odds, moved = 0, 0.0, False
    for place in range(size):
        a = place if rising else size - 1 - place
        own, line = slopes[members[a]], lines[count, :size]
        if not own.undecided or rng.random() > share:
            continue
        new = offer_scale(own, tau, sigma * own.error, rng.random())
        if max(own.scale, new) < sigma * own.error / 2:
            continue
        for b in range(size):
            line[b] = ((b == a) - dot(line[a:b], lower[b, a:])) / lower[b, b] if b >= a else 0.0
        _unwhiten(lower, line)
        for k in range(count):
            add(line, -slopes[members[visited[k]]].share * lines[k, a], lines[k])
        bend, after = 1 / line[a] - own.precision, prior_precision(own, new, state)
        # Few offers that leave the shrinkage alone are worth a move, and none that rounding spoils.
        worth = 2 * abs(bend / (bend + own.precision) - bend / (bend + after))
        if not (1e8 * bend > max(own.precision, after) and rng.random() < worth):
            continue
        if not count:
            find_forces(at, chain, members, state.now)
            for b in range(size):
                slope = slopes[members[b]]
                gaps[b] = slope.coef - slope.loc
                forces[b] = slope.force - slope.precision * gaps[b]
        own.odds = offer_odds(local_density, own, new, tau, sigma * own.error)
        own.spare, own.density, own.momentum, own.share = new, bend, np.nan, 0.0
        log_odds -= _along_line(own, a, line, gaps, forces, state, rng)
        if own.momentum:
            own.other, moved = new, True
            own.share = (after - own.precision) / (line[a] * (bend + after))
            log_odds += math.log(own.odds * math.sqrt(after / own.precision))
        visited[count], count = a, count + 1
    if not moved:
        return

    for a in range(size):
        slopes[members[a]].change = gaps[a] - (slopes[members[a]].coef - slopes[members[a]].loc)
    offered = measure(derivatives, at, chain, members, state.log_sigma)
    find_forces(at, chain, members, 1 - state.now)
    for a in range(size):
        slope = slopes[members[a]]
        after = prior_precision(slope, slope.other, state)
        forces[a] = slope.force - after * gaps[a]
        log_odds += (slope.precision * (slope.coef - slope.loc) ** 2 - after * gaps[a] ** 2) / 2
    for k in range(count - 1, -1, -1):
        a = visited[k]
        log_odds += _along_line(slopes[members[a]], a, lines[k, :size], gaps, forces, state, rng)
    chance = settle(slopes, members, state, offered, log_odds, rng)[1]
    walk.log_step = max(min(walk.log_step + state.gain * (chance - LINE_ACCEPTANCE), 0.0), -1.5)


@step
def _along_line(
    own: Any, a: int, line: Array, gaps: Array, forces: Array, state: Any, rng: Any
) -> float:
    """Draw one step into `momentum` if that is NaN, or else undo it. Give its log density.

    `forces` is the gradient of the parabola and the prior, of which a line changes one entry.
    """
    before, after, bend = own.precision, prior_precision(own, own.spare, state), own.density
    odds, change, there = own.odds, -own.momentum, math.isnan(own.momentum)
    if change and not there:
        before, after, odds = after, before, 1 / odds
    force, total = dot(line, forces) / line[a] + before * gaps[a], bend + after
    odds *= math.sqrt(after * (bend + before) / (before * total))
    evidence = (force + bend * gaps[a]) ** 2 / total * (before - after) / (bend + before) / 2
    take, leave = switch_chances(odds, evidence)
    mean = (force - after * gaps[a]) / total
    if there:
        change = mean + rng.standard_normal() / math.sqrt(total) if rng.random() < take else 0.0
        own.momentum = change
    if not change:
        return math.log(leave)
    add(gaps, change / line[a], line)
    forces[a] -= change * (bend + before) + (after - before) * gaps[a]
    return math.log(take * math.sqrt(total)) - total * (change - mean) ** 2 / 2
