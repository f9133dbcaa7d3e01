"""The kernel of lockstep HMC. All chains of a group share each matrix product.

A position holds a `Normal`'s standardised coordinates z, then two for the scales, so that the
posterior is close to a standard normal. The coefficients are linear in q = mean + sd * z, and so

    log density = log posterior(coefficients, log_sigma, log_scale) + sum(log(sd)).

An iteration draws a standard normal momentum, takes leapfrog steps, and accepts their end with the
chance exp(-change in energy), where energy = |momentum|^2 / 2 - log density; see "Hamiltonian Monte
Carlo" in the Stan Reference Manual. The force is rough: single precision, with the prior's kink
rounded off. Leapfrog steps stay reversible and keep volumes under any force, and the accept step
uses the exact density.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, lean_kernel, step
from bayesreg.families.scalar_math import log
from bayesreg.sample.hmc.gemm import multiply
from bayesreg.sample.hmc.operands import POINT, Chart, Operands, Return
from bayesreg.sample.hmc.products import onto_columns, onto_rows
from bayesreg.sample.hyperprior import (
    implied_scale,
    log_hyperprior,
    log_normaliser,
    rate_at,
)
from bayesreg.sample.target import States

WANTED_ACCEPTANCE = 0.8
LONGEST_STEP = 1.15  # two steps to a quarter turn are accepted so often that they beat one
MOST_STEPS = 500
DIVERGENT = 1000  # an error in the energy
single = np.float32

# Of each draw. The last two are the forces on the scales' coordinates, which only warm-up reads.
STATS = np.dtype(
    [("acceptance_rate", "f8"), ("diverging", "?"), ("energy", "f8"), ("n_steps", "i8")]
    + [(name, "f8") for name in ("step_size", "sigma_force", "scale_force")],
    align=True,
)
# Of each group: the log of the step size, its running mean, and the length of a trajectory.
TUNING = np.dtype([(name, "f8") for name in ("log_step", "mean_log_step", "length")])


class Walkers(NamedTuple):
    """A group's (chains, coordinates) `position`, and room for the rest of its state."""

    position: Array
    held: Array  # the force there
    trial: Array
    force: Array
    momentum: Array
    change: Array
    points: Array
    energy: Array

    @classmethod
    def at(cls, position: Array, size: int) -> "Walkers":
        chains, rooms = len(position), (np.empty_like(position) for _ in range(4))
        rest = np.empty((chains, size)), np.empty(chains, POINT), np.empty(chains)
        return cls._make([position, *rooms, *rest])


@step
def _find_scales(chart: Chart, level: float, ratio: float, point: Any) -> None:
    """Fill in the scales of a `POINT`, from their two coordinates."""
    scales = chart.scales
    log_sigma, lean = chart.origin[0] + chart.spread[0] * level, 0.0
    ratio = chart.origin[1] + chart.spread[1] * ratio
    if scales.learned and scales.free_sigma:
        balance = math.exp(2 * (ratio - chart.log_scale + chart.log_sigma))
        total = chart.residual
        for i in range(chart.misfit.size):
            share = 1 / (chart.prior[i] + balance * chart.data[i])
            total += chart.misfit[i] * share
            lean -= chart.misfit[i] * share * share * balance * chart.data[i]
        log_sigma, lean = log_sigma + math.log(total) / 2, lean / total
    point.log_sigma, point.sigma_by_ratio = log_sigma, lean
    if scales.learned:
        point.log_scale, point.scale_by_sigma = log_sigma + ratio, 1.0
    else:
        point.log_scale, point.scale_by_sigma = implied_scale(scales, log_sigma)
    point.data_factor = math.exp(2 * (chart.log_sigma - log_sigma))
    point.prior_factor = math.exp(2 * (chart.log_scale - point.log_scale))


@step
def _place(chart: Chart, at: Operands, sparse: Any, position: Array) -> None:
    """Fill in each chain's scales, sd, q, change and eta."""
    count, sd, q, eta, precision = at.data.size, at.sd, at.q, at.eta, at.sd.dtype.type
    for k in range(len(position)):
        point = at.points[k]
        _find_scales(chart, position[k, count] * 1.0, position[k, count + 1] * 1.0, point)
        a, c = precision(point.data_factor), precision(point.prior_factor)
        excess = precision(point.data_factor - point.prior_factor)
        for i in range(count):
            sd[k, i] = single(1) / math.sqrt(a * at.data[i] + c * at.prior[i])
            q[k, i] = sd[k, i] * (position[k, i] + at.pull[i] * excess * sd[k, i])
    multiply(q, at.basis, at.change)
    for k in range(len(position)):
        beyond = q[k, chart.directions :]
        for j in range(at.rest.size):
            at.change[k, j] += at.rest[j] * beyond[j]
    onto_rows(at.source, at.matrix, sparse, at.products)
    for k in range(len(position)):
        _add(eta[k], 1.0, at.base)


@step
def _free_of_overlap(back: Return, vectors: Array) -> None:
    """Project the coordinates of the rest, in each row of `vectors`."""
    if back.shares.size:
        multiply(vectors, back.onto_overlap, back.shares)
        multiply(back.shares, back.from_overlap, back.projected)
        _add(vectors, -1.0, back.projected)


@step
def _length(at: Operands, norm: Any, change: Array) -> float:
    total = 0.0
    for j in range(norm.first, norm.last):
        total += np.float64(at.gap[j] + change[j]) ** 2
    return math.sqrt(total)


@step
def _force(
    row_force: Any,
    chart: Chart,
    at: Operands,
    back: Return,
    sparse: Any,
    step_size: float,
    position: Array,
    out: Array,
) -> None:
    """The rough gradient of the log density: in eta, the coefficients, q, and then the position.

    With variance = sd^2, the chain rule needs these:

        d mean / d log_sigma = -2 pull a c variance^2 = -d mean / d log_scale,
        d log(sd) / d log_sigma = a data variance,    d log(sd) / d log_scale = c prior variance.
    """
    chains, r, count = len(position), chart.directions, at.data.size
    points, sd, change, by_coef = at.points, at.sd, at.change, back.by_coef
    _place(chart, at, sparse, position)
    for k in range(chains):
        sigma = math.exp(points[k].log_sigma)
        points[k].likelihood_by_sigma = row_force(at.eta[k], at.y, at.weights, sigma, at.constant)
    onto_columns(at.products, back.matrix, sparse, back.by_source)

    for k in range(chains):
        rate, rate_slope = rate_at(chart.scales, points[k].log_scale)
        t, size, one = single(rate), single(0), single(1)
        # The kink is rounded over about the distance that one step covers.
        steepness = single(rate / (0.8 * min(step_size, 0.7)))
        for j in range(at.gap.size):
            gap = at.gap[j] + change[k, j]
            side = gap * back.sharpness[j] * steepness
            side = at.l1[j] * (one if side > one else (-one if side < -one else side))
            by_coef[k, j] = back.by_change[k, j] - t * (side + at.l2[j] * gap) - at.fixed[j] * gap
            size += gap * (side + single(0.5) * at.l2[j] * gap)
        for norm in at.norms:
            length = _length(at, norm, change[k])
            rounding = (rate if norm.kink else 1.0) / (back.sharpness[norm.first] * steepness)
            inverse = 1 / max(length, rounding)
            pull = single((rate * norm.l1 + norm.kink) * inverse)
            for j in range(norm.first, norm.last):
                by_coef[k, j] -= pull * (at.gap[j] + change[k, j])
            size += single(norm.l1 * length * length * inverse)
        by_log_rate = log_normaliser(chart.scales, rate)[1] - rate * size
        points[k].penalty_by_scale = rate_slope * by_log_rate
    multiply(by_coef, back.basis, out)

    for k in range(chains):
        point, beyond = points[k], out[k, r:]
        for i in range(r):
            out[k, i] += back.by_q[k, i]
        for j in range(at.rest.size):
            beyond[j] = by_coef[k, j] * at.rest[j]
        # The scales also move the coefficients, by shifting and stretching the coordinates.
        a, c = single(point.data_factor), single(point.prior_factor)
        by_sigma, by_scale = single(0), single(0)
        for i in range(count):
            variance = sd[k, i] * sd[k, i]
            shift = single(2) * out[k, i] * at.pull[i] * (a * variance) * (c * variance)
            out[k, i] *= sd[k, i]
            stretch = (out[k, i] * position[k, i] + single(1)) * variance
            by_sigma += a * at.data[i] * stretch - shift
            by_scale += c * at.prior[i] * stretch + shift
        _, of_sigma, of_scale = log_hyperprior(chart.scales, point.log_sigma, point.log_scale)
        along_scale = by_scale + of_scale + point.penalty_by_scale - chart.overlaps
        along_sigma = by_sigma + of_sigma + point.likelihood_by_sigma
        along_sigma += along_scale * point.scale_by_sigma
        out[k, count] = chart.spread[0] * along_sigma
        out[k, count + 1] = chart.spread[1] * (along_scale + along_sigma * point.sigma_by_ratio)
        for i in range(2):
            if chart.spread[i] == 0:  # a known scale's coordinate is an idle standard normal
                out[k, count + i] = -position[k, count + i]
    _free_of_overlap(back, out)


@step
def _density(likelihood: Any, chart: Chart, at: Operands, sparse: Any, position: Array) -> None:
    """`_place` the chains, and give their points the exact log density."""
    count, points, sd, change = at.data.size, at.points, at.sd, at.change
    _place(chart, at, sparse, position)
    for k in range(len(position)):
        log_sigma, log_scale = points[k].log_sigma, points[k].log_scale
        rate = rate_at(chart.scales, log_scale)[0]
        value = likelihood(at.eta[k], at.y, at.weights, math.exp(log_sigma), at.constant)
        value += log_hyperprior(chart.scales, log_sigma, log_scale)[0]
        value += log_normaliser(chart.scales, rate)[0]
        for j in range(at.gap.size):
            gap = at.gap[j] + change[k, j]
            value -= rate * at.l1[j] * abs(gap) + (rate * at.l2[j] + at.fixed[j]) * gap * gap / 2
        for norm in at.norms:
            value -= (rate * norm.l1 + norm.kink) * _length(at, norm, change[k])
        for i in range(count):
            value += log(sd[k, i])
        for i in range(2):
            value -= (chart.spread[i] == 0) * position[k, count + i] ** 2 / 2
        # The sds above count the overlap twice.
        points[k].log_density = value - chart.overlaps * log_scale


@step
def _add(total: Array, factor: float, term: Array) -> None:
    into, source, scale = total.flat, term.flat, single(factor)
    for i in range(total.size):
        into[i] += scale * source[i]


@step
def _kinetic(momentum: Array) -> float:
    total = 0.0
    for i in range(momentum.size):
        total += np.float64(momentum[i]) ** 2
    return total / 2


@lean_kernel
def iterate(
    likelihood: Any,
    row_force: Any,
    chart: Chart,
    exact: Operands,
    rough: Operands,
    back: Return,
    sparse: Any,
    walkers: Walkers,
    tunings: Array,
    group: int,
    normals: Array,
    uniforms: Array,
    span: tuple[int, int, int, bool],
    out: States,
    stats: Array,
) -> None:
    """Advance a group from iteration `first` to `last`.

    Each takes (chains, coordinates) `normals`, and `uniforms`: one for each chain, and two more.
    """
    position, held, trial, force, momentum, change, points, energy = walkers
    (first, last, thin, tune), (chains, count), tuning = span, position.shape, tunings[group]
    offers = exact.points
    _density(likelihood, chart, exact, sparse, position)
    for k in range(chains):
        points[k] = offers[k]
        for j in range(exact.gap.size):
            change[k, j] = exact.change[k, j]

    for iteration in range(first, last):
        step_size, uniform = math.exp(tuning.log_step), uniforms[iteration - first]
        if tune or iteration == first:
            _force(row_force, chart, rough, back, sparse, step_size, position, held)
        for k in range(chains):
            for i in range(count):
                momentum[k, i] = normals[iteration - first, k, i]
                trial[k, i], force[k, i] = position[k, i], held[k, i]
        _free_of_overlap(back, momentum)
        for k in range(chains):
            energy[k] = _kinetic(momentum[k]) - points[k].log_density
        # An occasional shorter step frees a chain from a stiff corner.
        longest = step_size * (1.0 if uniform[chains] < 0.9 else 0.5)
        length = tuning.length * (0.8 + 0.4 * uniform[chains + 1])
        steps = min(math.ceil(length / longest), MOST_STEPS)
        angle = min(length / steps, longest)
        # With these in place of angle / 2 and angle, a step under the force -z is a rotation by
        # that angle, so a standard normal is followed exactly.
        kick, drift = math.tan(angle / 2), math.sin(angle)
        for _ in range(steps):
            _add(momentum, kick, force)
            _add(trial, drift, momentum)
            _force(row_force, chart, rough, back, sparse, step_size, trial, force)
            _add(momentum, kick, force)
        _density(likelihood, chart, exact, sparse, trial)

        accepted = 0.0
        for k in range(chains):
            error = _kinetic(momentum[k]) - offers[k].log_density - energy[k]
            chance = 1.0 if -np.inf < error <= 0 else (math.exp(-error) if error > 0 else 0.0)
            accepted += chance / chains
            if uniform[k] < chance:
                energy[k], points[k] = energy[k] + error, offers[k]
                for i in range(count):
                    position[k, i], held[k, i] = trial[k, i], force[k, i]
                for j in range(exact.gap.size):
                    change[k, j] = exact.change[k, j]
            if (iteration + 1) % thin == 0:
                draw = k, iteration // thin
                coef, record = out.coef[draw], stats[draw]
                for j in range(coef.size):
                    coef[j] = chart.centre[j] + change[k, j]
                out.log_sigma[draw], out.log_scale[draw] = points[k].log_sigma, points[k].log_scale
                record.acceptance_rate, record.diverging = chance, not error < DIVERGENT
                record.energy, record.n_steps, record.step_size = energy[k], steps, angle
                record.sigma_force, record.scale_force = held[k, count - 2], held[k, count - 1]
        if tune:  # stochastic approximation, whose later iterates count more in the mean
            miss = 1.5 / math.sqrt(iteration + 2) * (accepted - WANTED_ACCEPTANCE)
            tuning.log_step = min(tuning.log_step + miss, math.log(LONGEST_STEP))
            tuning.mean_log_step += (tuning.log_step - tuning.mean_log_step) * 2 / (iteration + 2)
