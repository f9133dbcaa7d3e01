"""The group LASSO on some columns: block coordinate descent on a quadratic model, in one kernel.

Each step minimises the model plus the penalty, one group at a time and exactly. The model's Hessian
is that of an earlier point, for as long as extra steps cost less than a new one. The gradient is
always exact, so the solution does not depend on this.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, lean_kernel, step
from bayesreg.mle.extra_parameters import NARROWER, WIDER, sigma_step
from bayesreg.mle.line_search import MOST_HALVINGS, highest_accepted
from bayesreg.path.coordinate_kernels import Columns, add_columns, multiply
from bayesreg.path.lanes import LANES, add_rows, dot_rows, fma, index, load, store, total
from bayesreg.path.solution import Accuracy, sigma_settled

HISTORY = 5  # sweeps from which one extrapolation is made
MOST_SWEEPS = 100  # on one quadratic model
MOST_STEPS = 10  # for one lambda and one Hessian
ASLEEP = 0.9  # a group at zero whose gradient is below this share of its bound is left there
PAST = 3  # solutions from which the next is foreseen

# The rows of `GroupModel.table`.
L1, L2, LOC, FIXED, KINK = range(5)  # as in `Penalty`
ALLOWED, NOISE = 5, 6  # a group's optimality condition may be off by lambda * allowed + noise
BEND = 7  # the rising eigenvalues of each group's own Hessian
LINEAR = 8  # the gradient at loc, if the Hessian stands for the rows
BOUND, RIDGE, LIMIT = 9, 10, 11  # at this lambda: the weights of |gap| and |gap|^2 / 2; that margin
BEFORE, GRADIENT, MODELLED = 12, 13, 14  # GAP and the gradient as a step begins; the model's now
MOVE, LEAN, TURNED, LISTED = range(15, 19)  # scratch
SYSTEM = 19  # the equations of an extrapolation
SWEPT = SYSTEM + HISTORY  # GAP before each of the last sweeps
GAP = SWEPT + HISTORY  # the coefficients, less loc


class GroupModel(NamedTuple):
    """The quadratic model and the penalty of m coefficients, and the work on them.

    Attributes
    ----------
    table : (GAP + 1, end + image.size)
        A column for each coefficient, then at least two of zeros, up to `end`.
    image
        The rest of the row `GAP`: this step's moves, times `gram` or `root`.
    gram, root : (m, end), (m, rows)
        The Hessian; or if it is `factored`, a matrix whose rows have it as their products. In
        single precision, that is likelier to stay in the processor's cache. The other is empty.
    starts : (groups + 1,)
    axes : (2, m, largest group)
        The eigenvectors of each group's own Hessian, as rows and as columns.
    ids, picked : (m,)
        The numbers from 0, and a scratch list.
    exact
        Whether the likelihood is this model.
    """

    table: Array
    image: Array
    gram: Array
    root: Array
    starts: Array
    axes: Array
    ids: Array
    picked: Array
    end: int
    factored: bool
    exact: bool


class GroupRows(NamedTuple):
    """The training rows, whose weights sum to 1. The last three fields are (outputs, rows).

    `dense` is (columns, rows), or empty if they are sparse. `power` is 2 if sigma is noise, or 0.
    """

    dense: Array
    y: Array
    weights: Array
    offset: Array
    constant: float
    n: float
    moves_sigma: bool
    power: float
    eta: Array
    score: Array
    curvature: Array


@step
def _set_lambda(model: GroupModel, lam: float, hold: float) -> None:
    table = model.table
    for j in range(0, model.end, LANES):
        kink, fixed = fma(hold, load(table, (KINK, j)), 0.0), load(table, (FIXED, j))
        store(table, (BOUND, j), fma(lam, load(table, (L1, j)), kink))
        store(table, (RIDGE, j), fma(lam, load(table, (L2, j)), fma(hold, fixed, 0.0)))
        store(table, (LIMIT, j), fma(lam, load(table, (ALLOWED, j)), load(table, (NOISE, j))))


@step
def _add(table: Array, target: int, first: int, factor: float, second: int, stop: int) -> None:
    """Set one row to another, plus a multiple of a third."""
    for j in range(0, stop, LANES):
        store(table, (target, j), fma(factor, load(table, (second, j)), load(table, (first, j))))


@step
def _dot(table: Array, first: int, second: int, stop: int) -> float:
    sums = fma(0.0, 0.0, 0.0)
    for j in range(0, stop, LANES):
        sums = fma(load(table, (first, j)), load(table, (second, j)), sums)
    return total(sums)


@step
def _measure(table: Array, starts: Array, gradient: int) -> tuple[float, float]:
    """The worst violation of a group's condition, as a multiple of its limit; and the penalty."""
    worst = cost = 0.0
    for g in range(index(starts.size - 1)):
        start, stop, length, squares = starts[g], starts[g + index(1)], 0.0, 0.0
        for j in range(start, stop):
            length += table[GAP, j] * table[GAP, j]
        length, bound, ridge = math.sqrt(length), table[BOUND, start], table[RIDGE, start]
        pull = ridge + bound / length if length else 0.0
        for j in range(start, stop):
            off = table[index(gradient), j] - pull * table[GAP, j]
            squares += off * off
        off = (math.sqrt(squares) - (0.0 if length else bound)) / table[LIMIT, start]
        worst = worst if worst > off else off
        cost += length * (bound + ridge * length / 2)
    return worst, cost


@step
def _combine(
    table: Array, picked: Array, matrix: Array, first: int, stop: int, start: Array, out: Array
) -> None:
    """out = start + MOVE[first:stop] @ matrix[first:stop], whose rows repeat for each output."""
    count, skipped = np.int64(0), first - first % index(len(matrix))
    for j in range(first, stop):
        picked[index(count)], table[LISTED, index(count)] = j - skipped, table[MOVE, j]
        count += table[MOVE, j] != 0
    add_rows(matrix, picked, count, table[LISTED], start, out)


@step
def _push(model: GroupModel, start: int, stop: int) -> None:
    """Bring the image up to date with some coefficients' `MOVE`."""
    table, image = model.table, model.image
    if not model.factored:
        _combine(table, model.picked, model.gram, start, stop, image, image)
        return
    for j in range(start, stop):
        move = table[MOVE, j]
        for i in range(0, image.size if move else 0, LANES):
            store(image, i, fma(move, load(model.root, (np.int64(j), i)), load(image, i)))


@step
def _pull(model: GroupModel, start: int, stop: int, stiffness: float) -> None:
    """Fill in some of `MODELLED`, for a Hessian that is multiplied by `stiffness`."""
    table, image, root = model.table, model.image, model.root
    for j in range(start, stop):
        even = odd = fma(0.0, 0.0, 0.0)
        for i in range(0, root.shape[1], 2 * LANES):
            even = fma(load(root, (np.int64(j), i)), load(image, i), even)
            odd = fma(load(root, (np.int64(j), i + LANES)), load(image, i + LANES), odd)
        change = total(fma(1.0, even, odd)) if model.factored else image[j]
        table[MODELLED, j] = table[GRADIENT, j] - stiffness * change


@step
def _turn(axes: Array, vector: Array, start: int, stop: int, out: Array) -> None:
    for i in range(start, stop):
        along = 0.0
        for j in range(start, stop):
            along += axes[i, j - start] * vector[j]
        out[i] = along


@step
def _shrink(table: Array, axes: Array, start: int, stop: int, stiffness: float) -> None:
    """Set `LEAN` to a group's minimum, where its Hessian's eigenvalues differ.

    Along the axes, that is the x that minimises sum(a x^2 / 2 - u x) + bound |x|, with the ridge in
    a. It is x = u t / (a t + bound), whose length t solves sum((u / (a t + bound))^2) = 1. The
    inverse root of this sum is nearly straight in t, so Newton's method needs few steps. It starts
    from the solution for the largest a.
    """
    lean, turned, bound, ridge = (
        table[LEAN],
        table[TURNED],
        table[BOUND, start],
        table[RIDGE, start],
    )
    _turn(axes[0], table[MODELLED], start, stop, turned)
    _turn(axes[0], table[GAP], start, stop, lean)
    squares = 0.0
    for j in range(start, stop):
        turned[j] += stiffness * table[BEND, j] * lean[j]
        lean[j] = stiffness * table[BEND, j] + ridge
        squares += turned[j] * turned[j]
    excess = math.sqrt(squares) - bound
    length = excess / lean[stop - index(1)] if excess > 0.1 * table[LIMIT, start] else 0.0
    for _ in range(50 if length and bound else 0):
        squares = slope = 0.0
        for j in range(start, stop):
            inverse = 1 / (lean[j] * length + bound)
            square = turned[j] * inverse * turned[j] * inverse
            squares, slope = squares + square, slope + square * inverse * lean[j]
        move = squares * (math.sqrt(squares) - 1) / slope
        length += move
        if move <= 1e-7 * length:
            break
    for j in range(start, stop):
        turned[j] *= length / (lean[j] * length + bound) if length else 0.0
    _turn(axes[1], turned, start, stop, lean)


@step
def _sweep(model: GroupModel, stiffness: float) -> float:
    """Minimise the model over each group in turn. Returns the worst violation that a move mends.

    A group that is past its bound by a negligible amount stays at zero.
    """
    table, starts, worst = model.table, model.starts, 0.0
    for g in range(index(starts.size - 1)):
        start, stop, size, squares = starts[g], starts[g + index(1)], 0.0, 0.0
        bound, bend = table[BOUND, start], stiffness * table[BEND, stop - index(1)]
        for j in range(start, stop):
            size += abs(table[GAP, j])
            squares += table[GRADIENT, j] * table[GRADIENT, j]
        if model.factored & (size == 0) & (squares <= ASLEEP * bound * ASLEEP * bound):
            continue
        _pull(model, start, stop, stiffness)
        squares = 0.0
        for j in range(start, stop):
            table[LEAN, j] = lean = table[MODELLED, j] + bend * table[GAP, j]
            squares += lean * lean
        length, share = math.sqrt(squares), 0.0
        if length - bound > 0.1 * table[LIMIT, start]:
            share = (length - bound) / (length * (bend + table[RIDGE, start]))
        elif size == 0:
            continue
        if table[BEND, start] < table[BEND, stop - index(1)]:
            _shrink(table, model.axes, start, stop, stiffness)
            share = 1.0
        squares, scale = 0.0, bend / table[LIMIT, start]
        for j in range(start, stop):
            table[MOVE, j] = move = share * table[LEAN, j] - table[GAP, j]
            table[GAP, j] = share * table[LEAN, j]
            squares += move * scale * move * scale
        _push(model, start, stop)
        worst = worst if worst > squares else squares
    return math.sqrt(worst)


@step
def _stride(model: GroupModel) -> tuple[float, float]:
    """Set `MOVE` to the step so far, and return `GRADIENT` and the Hessian along it."""
    table, end = model.table, model.end
    _add(table, np.int64(MOVE), np.int64(GAP), -1.0, np.int64(BEFORE), end)
    sums = fma(0.0, 0.0, 0.0)
    for i in range(0, model.image.size, LANES):
        lanes = load(model.image, i)
        sums = fma(lanes, lanes if model.factored else load(table, (MOVE, i)), sums)
    return _dot(table, np.int64(MOVE), np.int64(GRADIENT), end), total(sums)


@step
def _height(model: GroupModel, stiffness: float) -> float:
    """The model plus the penalty."""
    slope, curved = _stride(model)
    cost = _measure(model.table, model.starts, np.int64(GRADIENT))[1]
    return cost - slope + stiffness * curved / 2


@step
def _extrapolate(model: GroupModel, stiffness: float) -> None:
    """Go to Anderson's mix of the last sweeps, if that lowers the model."""
    table, width = model.table, model.table.shape[1]
    for a in range(HISTORY):
        _add(table, SWEPT + a, SWEPT + a + 1, -1.0, SWEPT + a, width)
        for b in range(a + 1):
            product = _dot(table, SWEPT + a, SWEPT + b, model.end) * (1 + 1e-10 * (a == b))
            table[SYSTEM + a, b] = table[SYSTEM + b, a] = product
        table[SYSTEM + a, HISTORY] = 1.0
    for a in range(SYSTEM, SWEPT):  # Gauss-Jordan elimination
        for b in range(SYSTEM, SWEPT):
            factor = table[b, a - SYSTEM] / table[a, a - SYSTEM] if a != b else 0.0
            _add(table, b, b, -factor, a, np.int64(LANES))
    # The mix lacks each sweep's change to the extent that it weighs the points before that sweep.
    weight, way, gap = 0.0, np.int64(SWEPT), np.int64(GAP)
    _add(table, way, way, -1.0, way, width)
    for a in range(HISTORY):
        _add(table, way, way, weight, way + a, width)
        weight += table[SYSTEM + a, HISTORY] / table[SYSTEM + a, a]
    now = _height(model, stiffness)
    if 0 < weight < np.inf:
        _add(table, gap, gap, -1 / weight, way, width)
        if _height(model, stiffness) > now + 1e-15 * abs(now):
            _add(table, gap, gap, 1 / weight, way, width)


@step
def _begin(model: GroupModel) -> None:
    """Start a step here."""
    for j in range(0, model.end, LANES):
        store(model.table, (BEFORE, j), load(model.table, (GAP, j)))
    for i in range(0, model.image.size, LANES):
        store(model.image, i, 0.0)


@step
def _minimise(model: GroupModel, stiffness: float, goal: float) -> None:
    table, gap = model.table, np.int64(GAP)
    _begin(model)
    for sweep in range(MOST_SWEEPS):
        if sweep and not sweep % HISTORY:
            _extrapolate(model, stiffness)
        _add(table, SWEPT + sweep % HISTORY, gap, 0.0, gap, table.shape[1])
        worst = _sweep(model, stiffness)
        if not model.factored:  # the true violation then needs no further pass
            _pull(model, index(0), model.starts[-1], stiffness)
            worst = _measure(table, model.starts, np.int64(MODELLED))[0]
        if worst <= goal:
            break


@step
def _settle_gradient(model: GroupModel, pushed: bool) -> None:
    """Take the gradient from an exact model. If `MOVE` is not `pushed` yet, it is the only one."""
    modelled = np.int64(MODELLED)
    if not pushed:
        _begin(model)
        _push(model, index(0), model.starts[-1])
    _pull(model, index(0), model.starts[-1], 1.0)
    _add(model.table, np.int64(GRADIENT), modelled, 0.0, modelled, model.end)


@step
def _log_likelihood(compiled: Any, rows: GroupRows, sigma: float) -> float:
    return compiled(
        rows.eta, rows.y, rows.weights, sigma, rows.constant, rows.score, rows.curvature
    )


@step
def _evaluate(
    compiled: Any, model: GroupModel, rows: GroupRows, sparse: Columns | None, sigma: float
) -> tuple[float, float]:
    """Fill in the gradient. Returns the mean log-likelihood and Newton's step in log(sigma)."""
    table, summed = model.table, model.exact and not model.factored
    move, gradient, linear = np.int64(MOVE), np.int64(GRADIENT), np.int64(LINEAR)
    _add(table, move, np.int64(GAP), 0.0 if summed else 1.0, np.int64(LOC), model.end)
    if summed:
        _add(table, gradient, linear, 0.0, linear, model.end)
        _settle_gradient(model, not summed)
        return 0.0, 0.0
    width, narrower, wider = model.starts[-1] // index(len(rows.eta)), 0.0, 0.0
    for k in range(index(len(rows.eta))):
        eta, first = rows.eta[k], k * width
        if sparse is None:
            _combine(table, model.picked, rows.dense, first, first + width, rows.offset, eta)
        else:
            add_rows(rows.dense, model.picked, np.int64(0), eta, rows.offset, eta)
            add_columns(sparse, model.ids[:width], table[MOVE][first:], eta)
    if rows.moves_sigma:
        narrower = _log_likelihood(compiled, rows, sigma * NARROWER)
        wider = _log_likelihood(compiled, rows, sigma * WIDER)
    value = _log_likelihood(compiled, rows, sigma)
    for k in range(index(len(rows.eta))):
        out = table[GRADIENT][k * width :]
        if sparse is None:
            dot_rows(rows.dense, model.ids, np.int64(width), rows.score[k], out)
        else:
            multiply(sparse, rows.score[k], rows.score[k].sum(), out)
    for j in range(0, model.end, LANES):
        store(table, (GRADIENT, j), fma(sigma**rows.power, load(table, (GRADIENT, j)), 0.0))
    return value, sigma_step(narrower, value, wider) if rows.moves_sigma else 0.0


@step
def _foresee(table: Array, lams: Array, path: Array, k: int) -> None:
    """`MOVE` along each group's parabola through its last three solutions, or line through two."""
    ahead, last, before = (
        lams[k] - lams[k - 1],
        lams[k - 1] - lams[k - 2],
        lams[k - 2] - lams[k - 3],
    )
    even, newer, older = 0 < ahead / last < 1.5, path[k - 2], path[k - 3]
    for j in range(index(newer.size)):
        slope = (table[GAP, j] - newer[j]) / last
        if (before != 0) & (older[j] != 0):
            slope += (slope - (newer[j] - older[j]) / before) * (ahead + last) / (last + before)
        table[MOVE, j] = ahead * slope if even & (table[GAP, j] != 0) & (newer[j] != 0) else 0.0
        table[GAP, j] += table[MOVE, j]


@lean_kernel
def follow_groups(
    compiled: Any,
    model: GroupModel,
    rows: GroupRows,
    sparse: Columns | None,
    accuracy: Accuracy,
    lams: Array,
    path: Array,
    sigmas: Array,
    sigma: float,
    resumed: bool,
    patience: float,
) -> tuple[int, float]:
    """Fill `path` with gaps, and `sigmas`, after the `PAST` places that hold earlier solutions.

    Stops once the Hessian has cost `patience` extra steps, and leaves `GAP` where it got to.
    Returns how many lambdas are solved, and sigma.
    """
    table, exact, gap, move = model.table, model.exact, np.int64(GAP), np.int64(MOVE)
    stiffness = 1.0  # the curvature that steps meet, over the old Hessian's (Barzilai and Borwein)
    value = turn = 0.0
    for k in range(PAST, lams.size):
        # Where rounding is far below the limit, an exact model's own gradient serves.
        rounding = accuracy.floor * (1e6 if model.factored else 1e3)
        serves = exact & (lams[k] * accuracy.tolerance > rounding)
        if k > PAST or not resumed:
            _foresee(table, lams, path, k)
        attempt, halvings, bar, slope, curved, turned = 0, 0, np.inf, 0.0, 0.0, False
        while True:
            if serves & (k + attempt > PAST):
                _settle_gradient(model, attempt > 0)
            else:
                value, turn = _evaluate(compiled, model, rows, sparse, sigma)
            power = sigma**rows.power
            _set_lambda(model, lams[k], power / rows.n)
            worst, cost = _measure(table, model.starts, np.int64(GRADIENT))
            if curved > 0:
                if halvings < MOST_HALVINGS and not cost - power * value <= bar:
                    _stride(model)
                    _add(table, gap, gap, -0.5, move, model.end)
                    slope, curved, patience, halvings = slope / 2, curved / 4, 0.0, halvings + 1
                    continue
                met = (slope - _stride(model)[0]) / curved
                stiffness = (
                    (0.5 if met < 0.5 else 5.0 if met > 5 else met) if met > 0 else stiffness
                )
                curved = 0.0
            if turn and not turned:
                sigma, turned = sigma * math.exp(turn), True
                continue
            if worst <= 1 and sigma_settled(sigma, turn, accuracy):
                break
            if attempt == (2 if exact and not model.factored else MOST_STEPS):
                return k - PAST, sigma
            goal = 0.9 if exact | model.factored else 0.5
            _minimise(model, stiffness, goal if exact or 0.03 * worst < goal else 0.03 * worst)
            if not exact:
                (slope, curved), bar = _stride(model), highest_accepted(cost, power * value)
                patience -= attempt > 1
            attempt, halvings, turned = attempt + 1, 0, False
        for j in range(index(path.shape[1])):
            path[k, j] = table[GAP, j]
        sigmas[k] = sigma
        if patience <= 0:
            return k + 1 - PAST, sigma
    return lams.size - PAST, sigma
