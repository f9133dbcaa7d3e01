"""The kernel of lockstep HMC for scale mixtures of normals, with a coordinate for each local scale.

Each coefficient is measured in units of about its standard error. With its log local scale u, its
prior has the precision P = ratio * exp(-2 (u + log tau)) + floor. Let V = 1 / (1 + P), and

    gap = coefficient - loc = centre * V + z * sqrt(V).

Under a narrow prior z is the slope over its prior sd, and under a wide one the slope itself, so z
forms no funnel with u either way. The log density of z, u, log(tau) and log(sigma) is

    log-likelihood + hyperprior + sum of (log(P V) - P gap^2) / 2 + log p(u),

where p(u) is 1 / cosh(u) for the horseshoe, and exp(2 u - exp(2 u)) for a Laplace prior with the sd
tau. As in `hmc.leapfrog`, the force is rough and the accept step exact.

A position is flat: z for each chain and coefficient, then u likewise, then each chain's log(tau)
and log(sigma), less their origins. So one long loop serves all chains, however few the slopes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from bayesreg.arrays import Array, lean_kernel, short_loops, step
from bayesreg.families.scalar_math import exp, log, rough_exp
from bayesreg.sample.hmc.gemm import multiply
from bayesreg.sample.hyperprior import Scales, log_hyperprior
from bayesreg.sample.target import States

WANTED_ACCEPTANCE = 0.72
MOST_STEPS, MOST_TUNING_STEPS = 200, 25
single = np.float32

STATS = np.dtype([("acceptance_rate", "f8"), ("n_steps", "i8"), ("step_size", "f8")])
# Of each chain.
POINT = np.dtype(
    [
        ("log_density", "f8"),
        ("log_factor", "f8"),  # on the step size
        ("energy", "f8"),  # of the trajectory under way
        ("step_size", "f8"),
        ("weibull", "f8"),  # the exponential draw behind that
    ]
)
RATIO, FLOOR, CENTRE, UNIT = range(4)  # in `terms`
# In the room: exp(-2 u), P - floor, sqrt(V), the coefficient less its centre, one for work, and
# the MOVE of the chain's own position.
LOCAL, HOLD, SD, MOVE, PULL, KEPT = range(6)
# In the phase: a position and its force, those of the trajectory, and what moves that.
POSITION, HELD, TRIAL, FORCE, MOMENTUM, VELOCITY, DRIFT, SPREAD = range(8)


class Frame(NamedTuple):
    """A group's prior, rows and room to work in, all in one precision.

    Attributes
    ----------
    terms : (4, chains * size)
    matrix
        That of the rows in tiles, and again transposed.
    origin : (outputs, rows)
        eta at the centre.
    room : (6, chains, size)
    eta : (chains * outputs, rows)
    """

    terms: Array
    matrix: tuple[Array, Array]
    origin: Array
    y: Array
    weights: Array
    room: Array
    eta: Array


class Setting(NamedTuple):
    """The two logs' origins, the family's constant, the prior's kind, and `iterate`'s crowding."""

    log_scale: float
    log_sigma: float
    constant: float
    laplace: bool
    crowding: float


@intrinsic
def _matrix(_: Any, array: Any, rows: Any, columns: Any) -> Any:
    """The first cells of a contiguous array, as a matrix. `reshape` is slow to compile."""
    kind = types.Array(array.dtype, 2, "C")

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        whole = context.make_array(array)(context, builder, values[0])
        view, item = context.make_array(kind)(context, builder), whole.itemsize
        strides = [builder.mul(values[2], item), item]
        context.populate_array(
            view, data=whole.data, shape=values[1:], strides=strides, itemsize=item, meminfo=None
        )
        return view._getvalue()

    return kind(array, types.intp, types.intp), build


@step
def _logs(setting: Setting, position: Array, chains: int, k: int) -> tuple[float, float]:
    """One chain's log(sigma) and log(tau)."""
    last = position.size - chains + k
    return setting.log_sigma + position[last], setting.log_scale + position[last - chains]


@step
def _predict(at: Frame, setting: Setting, position: Array) -> None:
    """From LOCAL, fill in HOLD, SD, MOVE and eta."""
    (_, chains, size), terms, number = at.room.shape, at.terms, at.room.dtype.type
    for k in range(chains):
        inverse = number(math.exp(-2 * _logs(setting, position, chains, k)[1]))
        for j in range(size):
            at.room[HOLD, k, j] = inverse
    room = _matrix(at.room, len(at.room), chains * size)
    for i in range(chains * size):
        hold = room[HOLD, i] * room[LOCAL, i] * terms[RATIO, i]
        precision = hold + terms[FLOOR, i]
        sd = number(1) / math.sqrt(number(1) + precision)
        move = terms[UNIT, i] * sd * (position[i] - terms[CENTRE, i] * sd * precision)
        room[HOLD, i], room[SD, i], room[MOVE, i] = hold, sd, move
    outputs, rows = at.origin.shape
    multiply(_matrix(room[MOVE], len(at.eta), size // outputs), at.matrix[1], at.eta)
    for k in range(len(at.eta)):
        start = at.origin[k % outputs]
        for i in range(rows):
            at.eta[k, i] += start[i]


@step
def _force(
    row_force: Any, scales: Scales, setting: Setting, at: Frame, mixing: Array, phase: Array
) -> None:
    """With F the derivative in the gap at fixed P, that in u is, but for u's own prior,

    (P - floor) * (2 F V (gap - z sqrt(V) / 2) + gap^2 - V / P),

    and that in log(tau) is their sum.
    """
    (_, chains, size), terms, outputs, one = at.room.shape, at.terms, len(at.origin), single(1)
    count, position, spread, out = chains * size, phase[TRIAL], phase[SPREAD], phase[FORCE]
    room = _matrix(at.room, len(at.room), count)
    u, of_u, by_u = position[count:], spread[count:], out[count:]
    for i in range(count):
        room[LOCAL, i] = rough_exp(single(-2) * u[i])
    _predict(at, setting, position)
    for k in range(chains):
        log_sigma, log_scale = _logs(setting, position, chains, k)
        own, place = at.eta[k * outputs : (k + 1) * outputs], count + chains + k
        by_sigma = row_force(own, at.y, at.weights, math.exp(log_sigma), setting.constant)
        _, of_sigma, by_u[count + k] = log_hyperprior(scales, log_sigma, log_scale)
        by_u[place] = of_u[place] * (by_sigma + of_sigma)
    multiply(at.eta, at.matrix[0], _matrix(room[PULL], len(at.eta), size // outputs))
    for i in range(count):
        z, sd, hold, local = position[i], room[SD, i], room[HOLD, i], room[LOCAL, i]
        gap, precision = sd * (z + terms[CENTRE, i] * sd), hold + terms[FLOOR, i]
        force = room[PULL, i] * terms[UNIT, i] - precision * gap
        hold *= sd * sd * (force * (gap + gap - z * sd) - one / precision) + gap * gap
        own_force = (local - one) / (local / single(2) if setting.laplace else local + one)
        room[HOLD, i], by_u[i] = hold, of_u[i] * (hold + own_force)
        room[PULL, i] = out[i] = force * sd * spread[i]
    for k in range(chains):
        by_u[count + k] = of_u[count + k] * (by_u[count + k] + _total(at.room[HOLD, k]))
    if len(mixing):
        multiply(at.room[PULL], mixing, _matrix(out, chains, size))


@step
def _total(values: Array) -> np.float32:
    total = single(0)
    for i in range(values.size):
        total += values[i]
    return total


@step
def _leap(phase: Array, mixing: Array, chains: int, size: int, kick: float) -> None:
    """A share of a step's kick, then its drift."""
    for i in range(phase.shape[1]):
        momentum = phase[MOMENTUM, i] + single(kick) * phase[DRIFT, i] * phase[FORCE, i]
        phase[MOMENTUM, i] = phase[VELOCITY, i] = momentum
    if len(mixing):
        multiply(
            _matrix(phase[MOMENTUM], chains, size), mixing, _matrix(phase[VELOCITY], chains, size)
        )
    for i in range(phase.shape[1]):
        phase[TRIAL, i] += phase[DRIFT, i] * phase[SPREAD, i] * phase[VELOCITY, i]


@step
def _weigh(at: Frame, setting: Setting, position: Array) -> None:
    """Predict exactly, and leave each coefficient's part of the log density in PULL."""
    count, laplace = at.terms.shape[1], setting.laplace
    room, u = _matrix(at.room, len(at.room), count), position[count:]
    for i in range(count):
        room[LOCAL, i] = exp(-2.0 * u[i])
    _predict(at, setting, position)
    for i in range(count):
        sd, local, precision = room[SD, i], room[LOCAL, i], room[HOLD, i] + at.terms[FLOOR, i]
        gap = sd * (position[i] + at.terms[CENTRE, i] * sd)
        inverse = 1 / (local if laplace else 1 + local)
        height = precision * sd * sd * (inverse if laplace else local * inverse) * inverse
        room[PULL, i] = (log(height) - precision * gap * gap) / 2 - laplace * inverse


@lean_kernel
@short_loops
def iterate(
    likelihood: Any,
    row_force: Any,
    scales: Scales,
    setting: Setting,
    exact: Frame,
    rough: Frame,
    mixing: tuple[Array, Array],
    phase: Array,
    layout: Array,
    points: Array,
    tuning: Any,
    rng: np.random.Generator,
    span: tuple[int, int, int, bool],
    out: States,
    stats: Array,
    trace: Array,
) -> None:
    """Advance a group of chains from iteration `first` to `last`. Iteration -1 only takes stock.

    `layout` is (chains, coordinates): their places in the `phase`. A position moves by SPREAD times
    the momentum, whose part for z is first multiplied by `mixing`, unless that is empty. It is in
    tiles, and again transposed. While tuning, `trace` takes each position and force.

    Where the slopes that the data see outnumber the rows, eta is wide and the likelihood steep. So
    the step size falls with their number times `crowding`. It is drawn from a Weibull law, whose
    densities at the two ends join the Metropolis ratio. Its short steps free a chain from a corner.
    """
    (first, last, thin, tune), room, outputs = span, exact.room, len(exact.origin)
    (chains, count), size, shape = layout.shape, room.shape[2], 2.0 if setting.crowding else 3.5
    for iteration in range(first - (first == 0), last):
        length = tuning.length * (0.7 + 0.6 * rng.random()) / math.exp(tuning.log_step)
        most = MOST_TUNING_STEPS if tune else MOST_STEPS
        steps = 1 if iteration < 0 else 1 + int(length if length < most else most)
        for k in range(chains):
            point = points[k]
            point.energy, point.weibull = -point.log_density, -math.log(1 - rng.random())
            angle = math.exp(tuning.log_step + point.log_factor + math.log(point.weibull) / shape)
            point.step_size, kinetic = single(angle if angle < 1.5 else 1.5), 0.0
            for a in range(count):
                i = layout[k, a]
                phase[MOMENTUM, i], phase[DRIFT, i] = rng.standard_normal(), point.step_size
                phase[TRIAL, i], phase[FORCE, i] = phase[POSITION, i], phase[HELD, i]
                kinetic += np.float64(phase[MOMENTUM, i]) ** 2 / 2
            point.energy += kinetic
        for leap in range(steps):
            if iteration >= 0:
                _leap(phase, mixing[0], chains, size, 1.0 if leap else 0.5)
            _force(row_force, scales, setting, rough, mixing[1], phase)
        _weigh(exact, setting, phase[TRIAL])

        accepted = 0.0
        for k in range(chains):
            point, (log_sigma, log_scale) = points[k], _logs(setting, phase[TRIAL], chains, k)
            eta, sigma = exact.eta[k * outputs : (k + 1) * outputs], math.exp(log_sigma)
            value = likelihood(eta, exact.y, exact.weights, sigma, setting.constant)
            value += log_hyperprior(scales, log_sigma, log_scale)[0]
            kinetic, seen = 0.0, 0.0  # the slopes that the data see
            for j in range(size):
                value, seen = value + room[PULL, k, j], seen + room[SD, k, j] ** 2
            for a in range(count):
                i = layout[k, a]
                kinetic += (phase[MOMENTUM, i] + point.step_size / 2 * phase[FORCE, i]) ** 2 / 2
            factor = -math.log(1 + setting.crowding * seen) / 2
            back = shape * (point.log_factor - factor)
            error = kinetic - value - point.energy + point.weibull * (math.exp(back) - 1) - back
            chance = 1.0 if -np.inf < error <= 0 else (math.exp(-error) if error > 0 else 0.0)
            accepted += chance / chains
            if iteration < 0 or rng.random() < chance:
                point.log_density, point.log_factor = value, factor
                for a in range(count):
                    i = layout[k, a]
                    phase[POSITION, i], phase[HELD, i] = phase[TRIAL, i], phase[FORCE, i]
                for j in range(size):
                    room[KEPT, k, j] = room[MOVE, k, j]
            if iteration >= 0 and (iteration + 1) % thin == 0:
                draw = iteration // thin
                for j in range(size):
                    out.coef[k, draw, j] = room[KEPT, k, j]
                logs = _logs(setting, phase[POSITION], chains, k)
                out.log_sigma[k, draw], out.log_scale[k, draw] = logs
                record = stats[k, draw]
                record.acceptance_rate, record.n_steps = chance, steps
                record.step_size = point.step_size
                for a in range(count * tune):
                    i = layout[k, a]
                    trace[k, draw, 0, a], trace[k, draw, 1, a] = phase[POSITION, i], phase[HELD, i]
        if tune and iteration >= 0:
            tuning.log_step += 1.5 / math.sqrt(iteration + 2) * (accepted - WANTED_ACCEPTANCE)
            if tuning.log_step > 0:
                tuning.log_step = 0.0
            tuning.mean_log_step += (tuning.log_step - tuning.mean_log_step) * 2 / (iteration + 2)
