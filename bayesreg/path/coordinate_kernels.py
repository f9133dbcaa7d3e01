"""Coordinate descent on a quadratic model. Sparse columns are centred without being filled in."""

from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, inline_step, lean_kernel
from bayesreg.path.lanes import fma, index, load, prefetch, store

AHEAD = 8  # columns


class Columns(NamedTuple):
    """Column j is values[starts[j]:starts[j + 1]], less centre[j]. Dense ones have no `rows`."""

    values: Array
    rows: Array
    starts: Array
    centre: Array

    @classmethod
    def of(cls, Z: Any, order: Array | None = None) -> "Columns":
        """A dense or `CentredSparse` matrix; a sparse one's columns may get another order."""
        if isinstance(Z, np.ndarray):
            starts = np.arange(Z.shape[1] + 1, dtype=np.uint64) * np.uint64(len(Z))
            return cls(Z.T.ravel(), np.empty(0, np.uint16), starts, np.zeros(Z.shape[1]))
        matrix, centre = (
            (Z.matrix, Z.centre) if order is None else (Z.matrix[:, order], Z.centre[order])
        )
        rows = matrix.indices.astype(np.uint16 if Z.shape[0] <= 2**16 else np.uint32)
        return cls(matrix.data, rows, matrix.indptr.astype(np.uint64), centre)


class Parabolas(NamedTuple):
    """The quadratic model of one output, with one entry for each working column.

    `gradient` is that at the start. `sums` is the stored column's product with the curvature, and
    `bend` the centred column's second derivative. `bound`, `ridge` and `loc` are the penalty.
    """

    gradient: Array
    sums: Array
    bend: Array
    bound: Array
    ridge: Array
    loc: Array


@inline_step
def _dot(values: Array, rows: Array, start: int, stop: int, vector: Array) -> float:
    even = odd = 0.0
    if not rows.size:
        for i in range(index(vector.size)):
            even += values[start + i] * vector[i]
        return even
    # A loop that may end early stays scalar, which is quicker here than vector gathers.
    i, one = start, index(1)
    while i + one < stop and rows[i] < vector.size:
        even += values[i] * vector[rows[i]]
        odd += values[i + one] * vector[rows[i + one]]
        i += one + one
    return even + odd + (values[i] * vector[rows[i]] if i < stop else 0.0)


@lean_kernel
def multiply(columns: Columns, vector: Array, total: float, out: Array) -> None:
    """Each column's product with a vector, which sums to `total`."""
    values, rows, starts, centre = columns
    for j in range(index(centre.size)):
        out[j] = _dot(values, rows, starts[j], starts[j + index(1)], vector) - centre[j] * total


@lean_kernel
def multiply_many(columns: Columns, vectors: Array, lanes: Array, out: Array) -> None:
    """out = vectors @ the stored sparse values, for up to `LANES` vectors in one pass.

    `lanes` is scratch: (rows + 1, LANES).
    """
    (values, rows, starts, centre), last = columns, len(lanes) - 1
    for row in range(index(last)):
        for k in range(index(len(vectors))):
            lanes[row, k] = vectors[k, row]
    for j in range(index(centre.size)):
        sums = fma(0.0, 0.0, 0.0)
        for i in range(starts[j], starts[j + index(1)]):
            sums = fma(values[i], load(lanes, (np.int64(rows[i]), 0)), sums)
        store(lanes, (last, 0), sums)
        for k in range(index(len(out))):
            out[k, j] = lanes[index(last), k]


@lean_kernel
def shortlist(
    products: Array,
    totals: Array,
    centre: Array,
    stretch: Array,
    l1: Array,
    lam: float,
    kept: Array,
    ids: Array,
    gradient: Array,
) -> int:
    """List the coefficients that are `kept` or want to leave zero at lambda, and count them.

    `products` is (outputs, columns): the stored values times the scores, which sum to `totals`.
    """
    count = at = index(0)
    for k in range(len(products)):
        for j in range(index(centre.size)):
            slope = (products[k, j] - centre[j] * totals[k]) * stretch[j]
            ids[count], gradient[count] = at, slope
            count += index(kept[at] | (abs(slope) > lam * l1[at]))
            at += index(1)
    return int(count)


@lean_kernel
def weigh(
    source: Columns, stretch: Array, ids: Array, by_row: Array, target: Columns, model: Parabolas
) -> None:
    """Copy some columns side by side, times the root of the curvature, and fill in the model.

    Each is multiplied by its `stretch`. `by_row` is (rows, 2): the score and that root.
    """
    values, rows, starts, centre = source
    total = mass = 0.0
    for row in range(index(len(by_row))):
        total += by_row[row, 0]
        mass += by_row[row, 1] ** 2
    target.starts[0] = end = index(0)
    for k in range(ids.size):
        j, product, first, second = ids[k], 0.0, 0.0, 0.0
        start, factor, middle = starts[j], stretch[j], stretch[j] * centre[j]
        # The processor cannot foresee which columns come next.
        later = starts[ids[k + AHEAD if k + AHEAD < ids.size else k]]
        for line in range(index(4)):
            prefetch(values, later + index(8) * line)
            prefetch(rows, later + index(8) * line)
        for i in range(start, starts[j + 1]):
            row = index(rows[i]) if rows.size else index(i - start)
            if row >= len(by_row):  # as in `_dot`
                break
            target.values[end] = value = factor * values[i] * by_row[row, 1]
            if rows.size:
                target.rows[end] = row
            product += values[i] * by_row[row, 0]
            first += value * by_row[row, 1]
            second += value * value
            end += index(1)
        target.starts[k + 1], target.centre[k] = end, middle
        model.gradient[k], model.sums[k] = factor * product - middle * total, first
        model.bend[k] = max(second - middle * (2 * first - middle * mass), 1e-12 * mass)


@lean_kernel
def sweep(columns: Columns, root: Array, model: Parabolas, coef: Array, change: Array) -> float:
    """Minimise over each coefficient in turn. Returns the worst violation that it met.

    The columns come from `weigh`, and `change` is what the moves so far add up to on them. With
    lean = gradient + bend * (coef - loc), the minimum is at
    loc + sign(lean) * max(|lean| - bound, 0) / (bend + ridge).
    """
    values, rows, starts, centre = columns
    # The whole change is change - shift * root, whose product with the root is `total`.
    shift = total = mass = worst = 0.0
    for i in range(index(root.size)):
        total += root[i] * change[i]
        mass += root[i] * root[i]
    for j in range(index(coef.size)):
        start, stop, loc = starts[j], starts[j + index(1)], model.loc[j]
        stiffness = model.bend[j] + model.ridge[j]
        lean = model.gradient[j] + model.bend[j] * (coef[j] - loc)
        lean += shift * model.sums[j] + centre[j] * total - _dot(values, rows, start, stop, change)
        excess = abs(lean) - model.bound[j]
        target = loc + (np.copysign(excess / stiffness, lean) if excess > 0 else 0.0)
        move, coef[j] = target - coef[j], target
        if move == 0:
            continue
        worst = max(worst, abs(move) * stiffness)
        shift += move * centre[j]
        total += move * (model.sums[j] - centre[j] * mass)
        if rows.size:
            for i in range(start, stop):
                change[rows[i]] += move * values[i]
        else:
            for i in range(index(change.size)):
                change[i] += move * values[start + i]
    for i in range(index(root.size)):
        change[i] -= shift * root[i]
    return worst


@lean_kernel
def add_columns(columns: Columns, ids: Array, coef: Array, eta: Array) -> None:
    """Add some columns, times their coefficients, to a linear predictor."""
    values, rows, starts, centre = columns
    shift = 0.0
    for k in range(ids.size):
        start, value = starts[ids[k]], coef[k]
        shift += value * centre[ids[k]]
        for i in range(start, starts[ids[k] + 1]):
            eta[index(rows[i]) if rows.size else index(i - start)] += value * values[i]
    for i in range(eta.size):
        eta[i] -= shift
