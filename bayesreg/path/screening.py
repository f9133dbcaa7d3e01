"""A penalised path on rows in memory, which visits only the columns that are likely to matter.

A few lambdas are solved on the candidates. One matrix product then checks all the other columns
at all those lambdas, and forecasts the next candidates. It runs in single precision, with a margin.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np
import scipy.sparse

from bayesreg.arrays import Array, lean_kernel
from bayesreg.data.rows import Block
from bayesreg.machine import in_threads, require_memory
from bayesreg.mle.extra_parameters import sigma_joins_mode
from bayesreg.path.active_set import CANDIDATES, COEF, ID, L1, MEMBERS, ActiveSet, swap
from bayesreg.path.column_newton import KNOWN, OUTPUT, OWN_FIELDS, SLOT, Task, Workspace, follow
from bayesreg.path.fold_problems import Basis
from bayesreg.path.lanes import index
from bayesreg.path.solution import Accuracy, Start, Stretch
from bayesreg.problem import Problem

MOST_ACTIVE = 1500
MOST_UNSCREENED = 150  # columns
MOST_TRANSPOSED = 2_000_000  # numbers
ROUNDING = 4e-6  # of a single-precision product, relative to the lengths of its vectors
TILE = 64  # BLAS multiplies matrices this narrow without first rearranging them
BATCH = 16  # lambdas
NEAR = 0.9  # a column whose gradient will reach this share of its bound is a candidate


class Source(NamedTuple):
    """Where a training set's columns come from, and which of them are in the workspace.

    Attributes
    ----------
    X, rows, places
        The data as they are, flat. A training row's value for a slope is at its row plus its place.
    centre, scale : (slopes,)
    slots, gathered : (width,)
        Each column's slot in the workspace, or -1; and each slot's column.
    """

    X: Array
    rows: Array
    places: Array
    centre: Array
    scale: Array
    slots: Array
    gathered: Array


class SharedRows:
    """The rows that all training sets share."""

    def __init__(self, whole: Problem, block: Block) -> None:
        X = block.X.toarray() if scipy.sparse.issparse(block.X) else block.X
        require_memory(20 * X.size, "Working copies of the data", "Use fewer rows.")
        # One read-only, C-ordered type means one compiled copy of each kernel.
        self.X = np.ascontiguousarray(X).view()
        self.X.flags.writeable = False
        self.block, self.scaling = block, whole.scaling
        self.screens = self.scaling.width > MOST_UNSCREENED and whole.penalty.l1.any()
        if self.screens:
            self.rough = self._standardised()
        # Each fold picks a few columns, which is quicker if they are not spread over all rows.
        by_column = self.screens and block.fold is not None and X.size <= MOST_TRANSPOSED
        self.flat = self.X.ravel("F" if by_column else "C")
        self.flat.flags.writeable, self.strides = (
            False,
            (1, len(X)) if by_column else (X.shape[1], 1),
        )

    def _standardised(self) -> Array:
        scaling, rows = self.scaling, len(self.X)
        rough = np.zeros((-(-scaling.width // TILE), rows, TILE), np.float32)
        rough[0, :, : scaling.intercept] = 1
        given = np.flatnonzero(scaling.used).astype(np.uint64), scaling.centre, 1 / scaling.scale
        first, size = int(scaling.intercept), max(1, 20_000 // rows)

        def fill(start: int) -> None:
            _round(self.X, *given, start * TILE - first, rough[start : start + size])

        list(in_threads(fill, range(0, len(rough), size)))
        return rough

    def products(self, vectors: Array) -> Array:
        """Roughly, their products with the standardised columns; zeros fill the last tile."""
        out = np.empty((len(vectors), len(self.rough), TILE), np.float32)
        np.matmul(vectors, self.rough, out=out.transpose(1, 0, 2))
        return out.reshape(len(vectors), -1)


@lean_kernel
def _round(X: Array, places: Array, centre: Array, inverse: Array, first: int, out: Array) -> None:
    """Fill some tiles, of which the first begins with slope number `first`."""
    for tile in range(len(out)):
        start = first + tile * TILE
        for row in range(len(X)):
            for j in range(index(max(start, 0)), index(min(start + TILE, places.size))):
                value = (X[row, places[j]] - centre[j]) * inverse[j]
                out[tile, row, index(j - index(start))] = value


class Screened:
    """The solver of one training set, which leaves out the rows of one fold."""

    def __init__(
        self, problem: Problem, matrix: SharedRows, fold: int, tolerance: float, start: Start
    ) -> None:
        self.problem, self.matrix, block = problem, matrix, matrix.block
        scaling, penalty, family = problem.scaling, problem.penalty, problem.family
        rows = np.arange(len(block)) if block.fold is None else np.flatnonzero(block.fold != fold)
        size, outputs, width = problem.size, family.outputs, scaling.width
        self.work = work = Workspace.empty(width, outputs, rows.size, start.sigma, family.timed)
        work.y[: rows.size] = block.modelled[rows] - scaling.y_centre
        work.weights[: rows.size] = block.exposure[rows] * problem.hold(start.sigma)
        if block.offset is not None:
            work.offset[: rows.size] = block.offset[rows]
        self.filled, slots = int(scaling.intercept), np.full((2, width), -1)
        work.columns[: self.filled], slots[:, : self.filled] = 1, 0
        self.rows, (down, across) = rows, matrix.strides
        given = rows * down, np.flatnonzero(scaling.used) * across, scaling.centre, scaling.scale
        self.source = Source(matrix.flat, *given, *slots)
        # Without a ridge, no more slopes enter than there are rows.
        rank = outputs * rows.size + int(np.count_nonzero(penalty.l2 + (penalty.l1 == 0))) + 32
        self.active = ActiveSet.empty(penalty, min(size, rank, MOST_ACTIVE), OWN_FIELDS)
        self.active.table[COEF, :size] = start.coef
        self.active.table[OUTPUT, :size] = np.arange(outputs).repeat(width)
        moves_sigma, power = sigma_joins_mode(problem), 2.0 * family.sigma_is_noise
        exact = problem.sums_squares and not (penalty.l2.any() or moves_sigma)
        # Exact steps get further digits for next to nothing.
        accuracy = Accuracy.of(problem, min(tolerance, 1e-9) if exact else tolerance)
        self.task = Task(accuracy, family.constant, problem.n, moves_sigma, power, exact)
        self.chosen, self.likely = np.full((2, outputs, width), not matrix.screens)
        if matrix.screens:
            # These give each gradient as a share of its l1 weight.
            basis, l1 = Basis.between(scaling, matrix.scaling), penalty.l1.reshape(outputs, -1)
            inverse = 1 / np.where(l1, l1, np.inf)
            self.conversion = basis.stretch * inverse, basis.shift * inverse
            self.places = None if width == matrix.scaling.width else basis.places

    def solve(self, lams: Array) -> Generator[None, None, list[Stretch]]:
        """The path, or as much of it as has an active set that is small enough to factor."""
        screens, source, work, active = self.matrix.screens, self.source, self.work, self.active
        (outputs, width), done = self.chosen.shape, 0
        compiled = self.problem.family.compiled("derivatives")
        path, sigmas = np.zeros((0, outputs, len(lams))), np.empty(len(lams))
        scores = np.zeros((BATCH * screens, outputs, len(self.matrix.X)), np.float32)
        while done < len(lams):
            masks = self.chosen.ravel(), self.likely.ravel()
            self.filled = _choose(active, source, work.columns, self.filled, *masks)
            if len(path) < self.filled:
                earlier, path = path, np.zeros((min(4 * self.filled + 500, width), *path.shape[1:]))
                path[: len(earlier)] = earlier
            stop = min(done + (self._batch() if done or not screens else 1), len(lams))
            results = path, sigmas, scores, self.rows
            solved = good = follow(compiled, work, active, self.task, lams, done, stop, *results)
            if screens and solved > done:
                good = done + self._review(scores[: solved - done], lams[done:])
            if good < solved:
                path[: self.filled, :, good:solved], work.state[KNOWN] = 0, -1
            done = good
            if good == solved < stop:
                break
            yield
        ids = source.gathered[: self.filled, None] + np.arange(outputs) * width
        coefs = path[: self.filled, :, :done].reshape(ids.size, done).T
        return [Stretch(ids.ravel(), coefs, sigmas[:done])]

    def _batch(self) -> int:
        """How many lambdas to solve in one call, which should take well under a second."""
        count, rows = int(self.active.counts[CANDIDATES]), self.rows.size
        work = rows * (count + 50) * (1 + min(count, rows) / 100)
        # Threads share the last training sets between calls, so long paths come in pieces.
        return int(min(max(2e8 / work, 1), BATCH if self.matrix.screens else max(5e7 / work, 25)))

    def _review(self, scores: Array, lams: Array) -> int:
        """How many of these solutions hold for all columns. It marks the columns to try next."""
        count, outputs, rows = scores.shape
        products = self.matrix.products(scores.reshape(-1, rows)).reshape(count, outputs, -1)
        if self.places is not None:
            products = products.take(self.places, axis=2)
        error = ROUNDING * math.sqrt(rows * np.vdot(scores[-1], scores[-1]))
        lams = np.maximum(lams, self.task.accuracy.floor)
        return _check(products, *self.conversion, error, lams, self.chosen, self.likely)


@lean_kernel
def _choose(
    active: ActiveSet, source: Source, columns: Array, filled: int, chosen: Array, likely: Array
) -> int:
    """Make the likely coefficients the candidates, and return how many columns are gathered."""
    X, rows, places, centre, scale, slots, gathered = source
    table, count, before = active.table, active.counts[MEMBERS], filled
    for i in range(index(count), index(chosen.size)):
        j = index(table[ID, i])
        chosen[j] = likely[j] | (table[COEF, i] != 0) | (table[L1, i] == 0)
        if chosen[j]:
            column = j % index(slots.size)
            if slots[column] < 0:
                slots[column], gathered[filled] = filled, column
                filled += 1
            table[SLOT, i] = slots[column]
            swap(table, np.int64(i), count)
            count += 1
    active.counts[CANDIDATES] = count
    # Tiles keep both sides in cache.
    for start in range(0, rows.size, 32):
        for slot in range(index(before), index(filled)):
            slope = gathered[slot] + places.size - slots.size
            place, middle, inverse = index(places[slope]), centre[slope], 1 / scale[slope]
            for i in range(index(start), index(min(start + 32, columns.shape[1]))):
                inside = i < index(rows.size)
                columns[slot, i] = (X[index(rows[i]) + place] - middle) * inverse if inside else 0.0
    return filled


@lean_kernel
def _check(
    products: Array,
    stretch: Array,
    shift: Array,
    error: float,
    lams: Array,
    chosen: Array,
    likely: Array,
) -> int:
    """Mark the next candidates, and count the lambdas before the first that a column violates."""
    (outputs, width), good, last = chosen.shape, len(products), len(products) - 1
    for k in range(last, -1, -1):
        for m in range(outputs):
            row, violations = products[k, m], 0
            for j in range(index(width)):
                ratio = abs(row[j] * stretch[m, j] + row[0] * shift[m, j])
                violates = (ratio + error * stretch[m, j] > 1) & ~chosen[m, j]
                likely[m, j] = violates | (likely[m, j] & (k < last))
                violations += violates
            good = k if violations else good
    # The gradient is close to linear in lambda.
    end, previous = lams[min(good + BATCH, lams.size) - 1], max(last - 1, 0)
    gap = lams[last] - lams[previous]
    reach = (end - lams[last]) / gap if gap else 0.0
    for m in range(outputs):
        newer, older = products[last, m], products[previous, m]
        by_newer, by_older = lams[last] / end * (1 + reach), lams[previous] / end * reach
        for j in range(index(width)):
            now = newer[j] * stretch[m, j] + newer[0] * shift[m, j]
            then = older[j] * stretch[m, j] + older[0] * shift[m, j]
            near = (abs(now * by_newer - then * by_older) > NEAR) | (abs(now) > NEAR)
            likely[m, j] |= near | (chosen[m, j] & (good <= last))
    return good
