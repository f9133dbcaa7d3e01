"""Gibbs moves of the local scales together with their slopes, many to one pass over the rows.

Each term, which is a slope or a group, is offered a second scale. In a batch, the terms in turn
choose between their two scales and redraw their slopes, as if the log-likelihood were the parabola
that has the true gradient where the batch starts. The way back visits them in the opposite order,
under the parabola from where it ends; either order is taken half the time. With c the chance of a
choice, q the normal density of a redrawn slope and g that of the offer, Metropolis-Hastings takes
the batch by the likelihood ratio times, for each term,

    N(b'; 0, v(s')) p(s' / tau) g(s | s')     c(s | s') q(b | s)
    -------------------------------------  *  -------------------,
    N(b;  0, v(s))  p(s / tau)  g(s' | s)     c(s' | s) q(b' | s')

without p and g if it keeps its scale. If the parabola is the likelihood, all of that is 1. Which
terms are visited, and where the batches end, depends on each term's two scales but not on which of
them it holds, so the way back has the same batches.
"""

import math
from typing import Any

from bayesreg.arrays import Array, short_loops, step
from bayesreg.sample.horseshoe.mixture_state import (
    Chain,
    Joint,
    add,
    dot,
    find_forces,
    measure,
    prior_precision,
    settle,
    total_curvature,
)

STAY = 0.3  # the chance that a scale which the data can see is offered one near its usual size
BATCH_ACCEPTANCE, LOADS = 0.7, (1e-3, 1.5)


@step
@short_loops
def move_held(local_density: Any, slopes: Array, state: Any, rng: Any) -> None:
    """Move the scales that their slopes pin down, with those held. That needs no likelihood."""
    tau, sigma = math.exp(state.log_scale), math.exp(state.log_sigma)
    for first in range(slopes.size):
        lead = slopes[first]
        if lead.kink > 0:
            # A Laplace prior is a normal one with an exponential variance v. Given the distance d,
            # (v - d)^2 / v is chi-squared. Its two roots multiply to d^2, and have chances in
            # proportion to v / (v + d). The larger one is found without cancelling.
            distance = max(abs(lead.coef - lead.loc) * lead.kink, 1e-100)
            half = rng.standard_normal() ** 2 / 2
            variance = distance + half + math.sqrt(half * (half + 2 * distance))
            if rng.random() * (variance + distance) > variance:
                variance = distance**2 / variance
            lead.scale = math.sqrt(variance) / lead.kink
        elif (
            lead.members > 1
            or lead.members * lead.weight * lead.coef**2 > (sigma * lead.error) ** 2
        ):
            old, last, squares = lead.scale, first + lead.members, 0.0
            new = old * math.exp(2 / math.sqrt(lead.members) * rng.standard_normal())
            before, after = prior_precision(lead, old, state), prior_precision(lead, new, state)
            for j in range(first, last):
                squares += slopes[j].coef ** 2
            odds = new * local_density(new / tau) / (old * local_density(old / tau))
            log_odds = (lead.members * math.log(after / before) + (before - after) * squares) / 2
            if rng.random() < odds * math.exp(log_odds):
                for j in range(first, last):
                    slopes[j].scale = new


@step
def offer_scale(lead: Any, tau: float, error: float, place: float) -> float:
    """From a mixture of two log-logistic laws, around the global scale and around the usual one."""
    chance = lead.entry if lead.scale < error else STAY
    if place < chance:
        return lead.usual * place / (chance - place)
    return tau * (place - chance) / (1 - place)


@step
def offer_odds(local_density: Any, lead: Any, new: float, tau: float, error: float) -> float:
    """p(s' / tau) g(s | s') over p(s / tau) g(s' | s)."""
    old, usual = lead.scale, lead.usual
    up, down = lead.entry if old < error else STAY, lead.entry if new < error else STAY
    there = (1 - up) * tau / (tau + new) ** 2 + up * usual / (usual + new) ** 2
    back = (1 - down) * tau / (tau + old) ** 2 + down * usual / (usual + old) ** 2
    return local_density(new / tau) * back / (local_density(old / tau) * there)


@step
def switch_chances(odds: float, evidence: float) -> tuple[float, float]:
    """Those of taking and of leaving a scale whose odds are odds * exp(evidence).

    This is Metropolis's min(1, odds), rounded so that it changes little with the parabola.
    """
    odds = min(odds * math.exp(max(min(evidence, 200.0), -200.0)), 1e100)
    length = math.sqrt(1 + odds * odds)
    return odds / length, 1 / (length * (length + odds))


@step
@short_loops
def offer_scales(
    local_density: Any, slopes: Array, members: Array, state: Any, least: float, rng: Any
) -> int:
    """Offer each term a scale, list the members of those to visit, and count them.

    A term whose two scales are both far too small to be seen is visited with the chance `least`.
    """
    tau, sigma, count = math.exp(state.log_scale), math.exp(state.log_sigma), 0
    for first in range(slopes.size):
        lead = slopes[first]
        old = new = lead.scale
        share, odds = 1.0, 0.0
        if lead.weight > 0 and lead.members:
            error = sigma * lead.error
            new = offer_scale(lead, tau, error, rng.random())
            height = (max(old, new) / error) ** 2
            if least + height < 1 and least + height < rng.random():
                continue
            share = lead.members * height / (1 + height)
            odds = offer_odds(local_density, lead, new, tau, error)
        for j in range(first, first + lead.members):
            members[count], count = j, count + 1
            slopes[j].spare, slopes[j].odds = new, odds
            slopes[j].share = share * lead.load * (j == first)
    return count


@step
def batch_end(slopes: Array, members: Array, first: int) -> int:
    """Where the batch ends that starts at this place in the list."""
    load = slopes[members[first]].share
    for a in range(first + 1, members.size):
        load += slopes[members[a]].share
        if load > 1 and slopes[members[a]].members:
            return a
    return members.size


@step
@short_loops
def move_batch(derivatives: Any, at: Joint, chain: Chain, members: Array, rng: Any) -> None:
    """Draw the way there, then score the way back by the same steps.

    The parabolas' curvature is `root`'s, scaled to the rows' sum at the point that they start from.
    A slope's `momentum` is the information times the changes up to its term's, which is all that
    the way back needs to know of the order.
    """
    slopes, image, state = chain.slopes, chain.image, chain.states[0]
    rising, log_odds, offered = rng.random() < 0.5, 0.0, 0.0
    for i in range(image.size):
        image[i] = 0.0
    for back in range(1 if at.exact else 2):
        side, sign = state.now ^ back, 1 - 2 * back
        find_forces(at, chain, members, side)
        stiffness = total_curvature(at, chain.fits[side], state.log_sigma) / state.usual_curvature
        for a in range(members.size):
            first = members[a if rising else members.size - 1 - a]
            lead = slopes[first]
            if lead.members == 0:
                continue
            switched = lead.other != lead.scale
            held, spare, odds = lead.scale, lead.spare, lead.odds
            if back and switched:
                held, spare, odds = spare, held, 1 / odds
            before, after = prior_precision(lead, held, state), prior_precision(lead, spare, state)

            # The odds of the spare scale, with the slopes integrated out.
            evidence, growth = 0.0, after / before if lead.weight > 0 else 1.0
            for j in range(first, first + lead.members):
                slope = slopes[j]
                bent = dot(at.root[j], image)
                slope.force -= stiffness * (slope.momentum - bent if back else bent)
                slope.momentum = bent
                bend, gap = stiffness * slope.bend, slope.coef - slope.loc
                pull = slope.force + bend * (gap + slope.change if back else gap)
                narrow = 1 / (bend + after)
                evidence += pull * narrow * pull * ((before - after) / (bend + before)) / 2
                odds *= math.sqrt(growth * (bend + before) * narrow)
            take, leave = switch_chances(odds, evidence)
            if not back:
                switched = rng.random() < take
            choice, precision = (take, after) if switched else (leave, before)
            if switched and not back:
                choice /= lead.odds

            for j in range(first, first + lead.members):
                slope = slopes[j]
                total, gap = stiffness * slope.bend + precision, slope.coef - slope.loc
                mean = (slope.force - precision * (gap + slope.change if back else gap)) / total
                density = math.sqrt(total)
                if back:
                    density *= choice
                    log_odds += math.log(density / slope.density)
                else:
                    slope.change = mean + rng.standard_normal() / density
                    slope.other, gap = spare if switched else held, gap + slope.change
                    slope.density = density * choice / (math.sqrt(growth) if switched else 1.0)
                    slope.momentum += slope.bend * slope.change
                    add(image, slope.change, at.root[j])
                miss, choice = sign * slope.change - mean, 1.0
                log_odds += sign * (total * miss * miss - precision * gap * gap) / 2
            if lead.members > 1 and not back:
                for j in range(first, first + lead.members):
                    slopes[j].momentum = dot(at.root[j], image)
        if not back:
            offered = measure(derivatives, at, chain, members, state.log_sigma)
    if at.exact:
        log_odds = state.value - offered
    chance = settle(slopes, members, state, offered, log_odds, rng)[1]
    if state.gain:
        factor = math.exp(2 * state.gain * (BATCH_ACCEPTANCE - chance))
        for j in members:
            slopes[j].load = max(min(slopes[j].load * factor, LOADS[1]), LOADS[0])
