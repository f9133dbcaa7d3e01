"""Coordinate descent on a quadratic model. Sparse columns are centred without being filled in."""

from typing import NamedTuple

import numpy as np

from bayesreg.arrays import Array, lean_kernel
from bayesreg.optimize.active_set import index
from bayesreg.problem import StandardRows


class Columns(NamedTuple):
    """Column j is values[starts[j]:starts[j + 1]], less centre[j]. Dense ones have no `rows`."""

    values: Array
    rows: Array
    starts: Array
    centre: Array

    @classmethod
    def of(cls, rows: StandardRows) -> "Columns":
        if rows.sparse:
            matrix = rows.Z.matrix
            indices, starts = matrix.indices.astype(np.uint32), matrix.indptr.astype(np.uint64)
            return cls(matrix.data, indices, starts, rows.Z.centre)
        starts = np.arange(rows.Z.shape[1] + 1, dtype=np.uint64) * np.uint64(len(rows.y))
        return cls(rows.Z.T.ravel(), np.empty(0, np.uint32), starts, np.zeros(starts.size - 1))

    def lengths(self, ids: Array) -> Array:
        return self.starts[ids + 1] - self.starts[ids]

    def take(self, ids: Array) -> "Columns":
        """Some columns, side by side in memory, where the processor reads ahead."""
        starts = np.zeros(ids.size + 1, np.uint64)
        np.cumsum(self.lengths(ids), out=starts[1:])
        rows = np.empty(starts[-1] if self.rows.size else 0, np.uint32)
        taken = Columns(np.empty(starts[-1]), rows, starts, self.centre[ids])
        _copy(self, ids, taken)
        return taken


class Model(NamedTuple):
    """The quadratic model of one output, with one entry for each working column.

    `sums` is the stored column's product with the curvature, and `bend` the centred column's
    second derivative. `bound`, `ridge` and `loc` are the penalty.
    """

    sums: Array
    bend: Array
    bound: Array
    ridge: Array
    loc: Array


@lean_kernel
def _copy(source: Columns, ids: Array, target: Columns) -> None:
    for k in range(ids.size):
        origin, start = source.starts[ids[k]], target.starts[k]
        for i in range(target.starts[k + 1] - start):
            target.values[start + i] = source.values[origin + i]
            if target.rows.size:
                target.rows[start + i] = source.rows[origin + i]


@lean_kernel
def weigh(columns: Columns, curvature: Array, mass: float, model: Model) -> None:
    """Fill in the model's `sums` and `bend`. `mass` is the sum of the curvature."""
    values, rows, starts, centre = columns
    for j in range(centre.size):
        first, second, start = 0.0, 0.0, starts[j]
        for i in range(start, starts[j + 1]):
            weighted = values[i] * curvature[index(rows[i]) if rows.size else index(i - start)]
            first += weighted
            second += weighted * values[i]
        model.sums[j] = first
        model.bend[j] = max(second - centre[j] * (2 * first - centre[j] * mass), 1e-12 * mass)


@lean_kernel
def sweep(
    columns: Columns, curvature: Array, mass: float, model: Model, coef: Array, score: Array
) -> float:
    """Minimise over each coefficient in turn. Returns the worst violation that it met."""
    values, rows, starts, centre = columns
    # The model's score is score + shift * curvature, and sums to `total`.
    shift = total = worst = 0.0
    for i in range(score.size):
        total += score[i]
    for j in range(coef.size):
        start, stop, gradient = starts[j], starts[j + 1], 0.0
        if rows.size:
            # A loop that may end early stays scalar, which is quicker here than vector gathers.
            for i in range(start, stop):
                if rows[i] >= score.size:
                    break
                gradient += values[i] * score[rows[i]]
        else:
            for i in range(index(score.size)):
                gradient += values[start + i] * score[i]
        gradient += shift * model.sums[j] - centre[j] * total
        lean = gradient + model.bend[j] * coef[j] + model.ridge[j] * model.loc[j]
        excess, stiffness = max(abs(lean) - model.bound[j], 0.0), model.bend[j] + model.ridge[j]
        target = np.copysign(excess, lean) / stiffness if excess else 0.0
        move, coef[j] = target - coef[j], target
        if move == 0:
            continue
        worst = max(worst, abs(move) * stiffness)
        shift += move * centre[j]
        total -= move * (model.sums[j] - centre[j] * mass)
        if rows.size:
            for i in range(start, stop):
                score[rows[i]] -= move * values[i] * curvature[rows[i]]
        else:
            for i in range(index(score.size)):
                score[i] -= move * values[start + i] * curvature[i]
    for i in range(score.size):
        score[i] += shift * curvature[i]
    return worst


@lean_kernel
def add_columns(columns: Columns, coef: Array, eta: Array) -> None:
    """Add to a linear predictor the columns whose coefficients are not zero."""
    values, rows, starts, centre = columns
    shift = 0.0
    for j in range(coef.size):
        if coef[j] != 0:
            shift += coef[j] * centre[j]
            for i in range(starts[j], starts[j + 1]):
                eta[index(rows[i]) if rows.size else index(i - starts[j])] += coef[j] * values[i]
    for i in range(eta.size):
        eta[i] -= shift
