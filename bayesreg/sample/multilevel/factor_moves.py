"""One sweep of the collapsed Gibbs sampler: a visit to each grouping factor, and to each nesting.

A visit holds the other factors still. It moves the coefficients and the factor's effects in the
coordinates in which the parabolas of `remainder` make them standard normal. The scales move with
those coordinates held, which for normal errors integrates the coefficients and effects out.

Where groups are nested, the outer effects and their sds move once more with the sum of outer and
inner effects held. The inner effects are then the data of a normal model.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, kernel, short_loops, step
from bayesreg.families.scalar_math import log
from bayesreg.priors.scales import folded_log_density
from bayesreg.sample.engine import Span
from bayesreg.sample.multilevel.collapsed import (
    BlockRoots,
    BlockSums,
    colour,
    empty_roots,
    factorise,
    fill_population,
    move_origin,
    pull_back,
    spherical,
    whiten,
)
from bayesreg.sample.multilevel.remainder import (
    BEND,
    SLOPE,
    SLOPES,
    TALLY,
    VALUES,
    FactorRows,
    ParabolicRows,
    add_effects,
    cross_products,
    distances,
    precision_at,
)
from bayesreg.sample.multilevel.slope_variances import (
    LOC,
    LOG_SCALE,
    LOG_SIGMA,
    SlopePrior,
    draw_latent,
    fill_precisions,
)
from bayesreg.sample.multilevel.sweep_records import (
    HEAVY,
    SCALE,
    SHAPE,
    Factors,
    GroupChain,
    ScaleProposals,
)

DEGREES = 6  # of freedom of the proposals for the scales
TURN, MOST_STEPS = 1.65, 12  # the angle of an HMC trajectory
# The rows of `GroupChain.work` for the remainder at each end of a trajectory, and at another point.
FIRST, OTHER, LAST = np.arange(1, 4)


class _Point(NamedTuple):
    """The standard normal coordinates, and room for what they stand for."""

    z_coef: Array
    z: Array
    change: Array
    effects: Array


@kernel
@short_loops
def sweep(
    remainder: Any,
    density: Any,
    links: Any,
    rows: ParabolicRows,
    factors: Factors,
    prior: SlopePrior,
    proposals: ScaleProposals,
    chain: GroupChain,
    rng: Any,
    span: Span,
    stride: int,
    out: Array,
    out_effects: Array,
) -> None:
    """Each row of `out` gets the coefficients and hyperparameters of a draw.

    Where `density` or `links` is None, the moves that need it are not compiled.
    """
    first, last, thin, tune = span
    size, hyper = chain.coef.size, chain.hyper
    for iteration in range(first, last):
        gain = 1 / math.sqrt(2.0 + iteration) if tune else 0.0
        for v in range(len(proposals.visits)):
            _visit(remainder, density, links, rows, factors, prior, proposals, v, chain, rng, gain)
        if density is not None:
            draw_latent(density, prior, hyper, chain.coef, chain.latent, rng)
        if tune and not rows.exact and iteration % 2:
            sigma, precision = math.exp(hyper[LOG_SIGMA]), precision_at(rows, hyper[LOG_SIGMA])
            remainder(chain.d, rows.table, sigma, precision, rows.constant, TALLY, chain.tally)
        if (iteration + 1) % thin == 0:
            draw = iteration // thin
            _copy(chain.coef, out[draw, :size])
            _copy(hyper, out[draw, size:])
            if stride and draw % stride == 0:
                _copy(chain.effects, out_effects[draw // stride])


@step
@short_loops
def _copy(source: Array, out: Array) -> None:
    for i in range(source.size):
        out[i] = source[i]


@step
def _effects_of(factor: Any, effects: Array) -> Array:
    own = effects[factor.effect : factor.effect + factor.width * factor.count]
    return own.reshape((factor.width, factor.count))


@step
@short_loops
def _visit(
    remainder: Any,
    density: Any,
    links: Any,
    rows: ParabolicRows,
    factors: Factors,
    prior: SlopePrior,
    proposals: ScaleProposals,
    v: int,
    chain: GroupChain,
    rng: Any,
    gain: float,
) -> None:
    visit, hyper = proposals.visits[v], chain.hyper
    layout, nested = factors.layout[visit.factor], visit.inner >= 0
    width, count, effects = layout.width, layout.count, _effects_of(layout, chain.effects)
    own = slice(layout.column, layout.column + width)
    factor = FactorRows(factors.codes[visit.factor], factors.columns[own], chain.d)
    if links is not None and nested:
        sums = _nested_sums(factors, links[visit.link :], visit, chain)
    else:
        add_effects(factor, effects, -1.0, chain.d)
        sums = _row_sums(rows, factors, layout, factor, chain.work[0])
    size, exact, moving = len(sums.gram), nested or rows.exact, proposals.moving[v]
    shape = width, count
    point = _Point(np.empty(size), np.empty(shape), np.empty(size), np.empty(shape))
    gap, start, precisions = np.empty(size), np.empty(size), np.empty(size)
    for p in range(size):
        gap[p] = chain.coef[p] - prior.table[LOC, p]
    move_origin(sums, precision_at(rows, hyper[LOG_SIGMA]), gap, start)
    roots, spare = empty_roots(sums, start), empty_roots(sums, start)

    # Attempt -1 measures the present scales. Then come the leaps, and a step for each scale.
    new, height = np.empty(hyper.size), 0.0
    for attempt in range(-1, visit.leaps + hyper.size):
        walker, odds = attempt - visit.leaps, 0.0
        if walker >= 0 and (not moving[walker] or rng.random() > visit.walks):
            continue
        _copy(hyper, new)
        if walker >= 0:
            new[walker] += math.exp(chain.log_steps[v, walker]) * rng.standard_normal()
        elif attempt >= 0:
            odds = _leap(proposals, v, hyper, new, rng)
        value, precision = _log_population_prior(factors.priors, new, moving), 1.0
        if not nested:
            precision = precision_at(rows, new[LOG_SIGMA])
            value += fill_precisions(density, prior, new, chain.latent, precisions)
            value -= rows.n * new[LOG_SIGMA] if exact else 0.0
        fill_population(factors.places[own], new, spare.population)
        value += factorise(sums, precision, precisions, gap, spare)
        left = 0.0
        if not exact and attempt < 0:
            whiten(spare, effects, point.z_coef, point.z)
            left = _move_point(remainder, rows, factor, spare, point, v, chain, rng, gain)
        elif not exact:
            left = _left_over(remainder, rows, factor, spare, point, new, VALUES, chain.work, FIRST)
        accepted = attempt < 0 or np.inf > odds + value + left - height > np.log(rng.random())
        if accepted:
            roots, spare = spare, roots
            height = value + left
            _copy(new, hyper)
        if walker >= 0:
            chain.log_steps[v, walker] += 2 * gain * (accepted - 0.44)
        elif attempt >= 0:
            chain.leapt[v] += accepted

    if exact:
        _fill_normal(point.z_coef, rng)
        for a in range(width):
            _fill_normal(point.z[a], rng)
    colour(roots, point.z_coef, point.z, point.change, point.effects)
    if links is not None and nested:
        _compensate(factors, links[visit.link :], visit, chain, point.effects)
    else:
        distances(rows, factor, point.change, point.effects, chain.d)
    for p in range(size):
        chain.coef[p] += point.change[p]
    for a in range(width):
        _copy(point.effects[a], effects[a])


@step
def _fill_normal(out: Array, rng: Any) -> None:
    for i in range(out.size):
        out[i] = rng.standard_normal()


@step
def _row_sums(
    rows: ParabolicRows, factors: Factors, layout: Any, factor: FactorRows, tangents: Array
) -> BlockSums:
    width, count, size, constant = layout.width, layout.count, len(factors.gram), 0.0
    for i in range(tangents.size):
        slope, d = rows.table[SLOPE, i], factor.base[i]
        tangents[i] = slope - rows.table[BEND, i] * d
        constant += 0.5 * d * (slope + tangents[i])
    pull, coef_pull = np.empty((width, count)), np.empty(size + 1)
    cross_products(rows, factor, tangents, coef_pull, pull)
    coef_pull[size] = constant
    middle = layout.sums + width * width * count
    own = factors.sums[layout.sums : middle].reshape((width, width, count))
    cross = factors.sums[middle : middle + width * size * count].reshape((width, size, count))
    return BlockSums(own, cross, pull, factors.gram, coef_pull)


@step
@short_loops
def _nested_sums(factors: Factors, links: Array, visit: Any, chain: GroupChain) -> BlockSums:
    """An inner group's spherical effects are v - F (change in the outer effects)."""
    outer, inner = factors.layout[visit.factor], factors.layout[visit.inner]
    width, effects = outer.width, _effects_of(outer, chain.effects)
    root, chosen = np.empty((inner.width, inner.width)), np.zeros((inner.width, width))
    fill_population(factors.places[inner.column : inner.column + inner.width], chain.hyper, root)
    for a in range(width):
        chosen[links[a], a] = 1
    F, v = np.empty((inner.width, width)), np.empty((inner.width, inner.count))
    spherical(root, chosen, F)
    spherical(root, _effects_of(inner, chain.effects), v)
    own, pull = np.zeros((width, width, outer.count)), np.zeros((width, outer.count))
    for k in range(inner.width):
        for a in range(width):
            for m in range(inner.count):
                j = links[width + m]
                pull[a, j] += F[k, a] * v[k, m]
                for b in range(width):
                    own[a, b, j] += F[k, a] * F[k, b]
                    pull[a, j] += F[k, a] * F[k, b] * effects[b, j]
    return BlockSums(own, np.empty((width, 0, outer.count)), pull, np.empty((0, 0)), np.zeros(1))


@step
@short_loops
def _compensate(factors: Factors, links: Array, visit: Any, chain: GroupChain, new: Array) -> None:
    """Take from the inner effects what the outer ones gain."""
    old = _effects_of(factors.layout[visit.factor], chain.effects)
    inner = _effects_of(factors.layout[visit.inner], chain.effects)
    for a in range(len(old)):
        for m in range(inner.shape[1]):
            j = links[len(old) + m]
            inner[links[a], m] -= new[a, j] - old[a, j]


@step
def _log_population_prior(priors: Array, hyper: Array, moving: Array) -> float:
    """Of the log sds and of the atanh of the partial correlations."""
    total = 0.0
    for k in range(LOG_SCALE + 1, hyper.size):
        if moving[k] and priors[SHAPE, k]:
            total -= 2 * priors[SHAPE, k] * math.log(math.cosh(hyper[k]))
        elif moving[k]:
            ratio = math.exp(hyper[k]) / priors[SCALE, k]
            total += folded_log_density(ratio, priors[HEAVY, k] > 0)[0] + hyper[k]
    return total


@step
@short_loops
def _leap(proposals: ScaleProposals, v: int, hyper: Array, new: Array, rng: Any) -> float:
    """Propose from the t distribution. Returns the log of its density at `hyper` over `new`."""
    moving, mean, size = proposals.moving[v], proposals.mean, hyper.size
    gap, chi, free, before, after = np.empty(size), 0.0, 0, 0.0, 0.0
    for _ in range(DEGREES // 2):
        chi -= 2 * np.log(rng.random())
    for a in range(size):
        gap[a] = 0.0
        if moving[a]:
            new[a] = mean[a]
            for b in range(size):
                new[a] += proposals.regression[v, a, b] * (hyper[b] - mean[b])
            gap[a] = hyper[a] - new[a]
    for b in range(size):
        if moving[b]:
            noise = rng.standard_normal() * math.sqrt(DEGREES / chi)
            free, after = free + 1, after + noise * noise
            for a in range(size):
                new[a] += proposals.root[v, a, b] * noise
                before += gap[a] * proposals.precision[v, a, b] * gap[b]
    return (DEGREES + free) / 2 * math.log((DEGREES + after) / (DEGREES + before))


@step
def _left_over(
    remainder: Any,
    rows: ParabolicRows,
    factor: FactorRows,
    roots: BlockRoots,
    point: _Point,
    hyper: Array,
    job: int,
    work: Array,
    slot: int,
) -> float:
    """The remainder at a point. The rows' own go into `work`, from row `slot` on."""
    colour(roots, point.z_coef, point.z, point.change, point.effects)
    distances(rows, factor, point.change, point.effects, work[0])
    sigma, precision = math.exp(hyper[LOG_SIGMA]), precision_at(rows, hyper[LOG_SIGMA])
    return remainder(work[0], rows.table, sigma, precision, rows.constant, job, work[slot:])


@step
@short_loops
def _move_point(
    remainder: Any,
    rows: ParabolicRows,
    factor: FactorRows,
    roots: BlockRoots,
    point: _Point,
    v: int,
    chain: GroupChain,
    rng: Any,
    gain: float,
) -> float:
    """Move the coefficients by HMC, then each group by Metropolis. Returns the new remainder.

    HMC follows the standard normal exactly, by rotation, and takes kicks from the remainder.
    """
    work, hyper, size, (width, count) = chain.work, chain.hyper, point.z_coef.size, point.z.shape
    angle = math.exp(chain.log_steps[v, -1])
    steps = min(math.ceil(TURN / angle - 0.2), MOST_STEPS)
    angle *= 1.2 - 0.5 * rng.random() if rng.random() < 0.9 else rng.random()
    z, momentum, force, start = point.z_coef, np.empty(size), np.empty(size), np.empty(size)
    _fill_normal(momentum, rng)
    _copy(z, start)
    before = after = odds = 0.0
    for k in range(steps + 1):
        slot = LAST if k else FIRST
        after = _left_over(remainder, rows, factor, roots, point, hyper, SLOPES, work, slot)
        before = before if k else after
        cross_products(rows, factor, work[slot + 1], force, point.effects)
        pull_back(roots, force, point.effects)
        for p in range(size):
            kicked = momentum[p] + (angle if 0 < k < steps else angle / 2) * force[p]
            odds -= (kicked**2 - momentum[p] ** 2) / 2
            if k < steps:
                momentum[p] = math.cos(angle) * kicked - math.sin(angle) * z[p]
                z[p] = math.cos(angle) * z[p] + math.sin(angle) * kicked
    accepted = np.inf > odds + after - before > np.log(rng.random())
    chain.log_steps[v, -1] = min(chain.log_steps[v, -1] + gain * (accepted - 0.7), math.log(TURN))
    if not accepted:
        _copy(start, z)
    total, present = (after, work[LAST]) if accepted else (before, work[FIRST])

    # Most groups propose afresh. Random steps free those in a tail that the normal lacks.
    other = _Point(z, np.empty((width, count)), point.change, point.effects)
    bars, gains = np.empty(count), np.empty(count)
    for a in range(width):
        _fill_normal(other.z[a], rng)
    for j in range(count):
        bars[j], gains[j] = log(1 - rng.random()), 0.0
    for j in range(int(8 * rng.random()), count, 8):
        for a in range(width):
            other.z[a, j] = point.z[a, j] + 1.5 * other.z[a, j] / width
            bars[j] += (other.z[a, j] ** 2 - point.z[a, j] ** 2) / 2
    _left_over(remainder, rows, factor, roots, other, hyper, VALUES, work, OTHER)
    for i in range(present.size):
        gains[factor.codes[i]] += work[OTHER, i] - present[i]
    for j in range(count):
        if gains[j] > bars[j]:
            total += gains[j]
            for a in range(width):
                point.z[a, j] = other.z[a, j]
    return total
