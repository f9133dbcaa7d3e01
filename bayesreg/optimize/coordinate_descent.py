"""A penalised path by coordinate descent, for sparse rows and for very large active sets.

It needs no matrix of the active set's size. Sparse columns are centred without being filled in.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from bayesreg.arrays import Array, kernel
from bayesreg.optimize.active_set import index
from bayesreg.optimize.proximal_newton import row_derivatives
from bayesreg.optimize.solution import (
    EXACT_TOLERANCE,
    MOST_STEPS,
    Accuracy,
    Start,
    Stretch,
    not_converged,
    optimality,
    penalty_value,
    sigma_rate,
)
from bayesreg.problem import Penalty, Problem

HISTORY = 5  # sweeps from which one extrapolation is made
MOST_ROUNDS = 20  # of such sweeps, on one quadratic model
STATS = [0, 0, 0]
OMEGA = 1.0
GOAL = 0.7
# On large data the last digits of a whole path cost far more than they are worth.
MANY_VALUES, LARGE_TOLERANCE = 500_000, 8e-4


class Columns(NamedTuple):
    """Column j is values[starts[j]:starts[j + 1]], less centre[j]. Dense ones have no `rows`."""

    values: Array
    rows: Array
    starts: Array
    centre: Array


class Model(NamedTuple):
    """The quadratic model of one output, for the working columns `ids`. All are (ids,).

    `sums` is each stored column's product with the curvature; `bend` the centred column's second
    derivative; `bound`, `ridge` and `loc` the penalty.
    """

    ids: Array
    sums: Array
    bend: Array
    bound: Array
    ridge: Array
    loc: Array


@kernel
def _weigh(columns: Columns, curvature: Array, model: Model) -> None:
    values, rows, starts, centre = columns
    total = curvature.sum()
    for k, j in enumerate(model.ids):
        first, second, start = 0.0, 0.0, starts[j]
        for i in range(start, starts[j + index(1)]):
            weighted = values[i] * curvature[index(rows[i]) if rows.size else index(i - start)]
            first += weighted
            second += weighted * values[i]
        model.sums[k] = first
        model.bend[k] = max(second - centre[j] * (2 * first - centre[j] * total), 1e-12 * total)


@kernel
def _sweep(
    columns: Columns, curvature: Array, model: Model, coef: Array, score: Array, omega: float
) -> float:
    """Minimise over each coefficient in turn. Returns the worst violation that it met."""
    values, rows, starts, centre = columns
    # The model's score is score + shift * curvature, and sums to `total`.
    shift, total, mass, worst = 0.0, score.sum(), curvature.sum(), 0.0
    for k, j in enumerate(model.ids):
        start, stop = starts[j], starts[j + index(1)]
        gradient = shift * model.sums[k] - centre[j] * total
        if rows.size:
            for i in range(start, stop):
                gradient += values[i] * score[rows[i]]
        else:
            for i in range(index(score.size)):
                gradient += values[start + i] * score[i]
        bend = model.bend[k] / omega
        lean = gradient + bend * coef[k] + model.ridge[k] * model.loc[k]
        excess = max(abs(lean) - model.bound[k], 0.0)
        move = np.copysign(excess, lean) / (bend + model.ridge[k]) - coef[k]
        if move == 0:
            continue
        coef[k] = coef[k] + move if excess else 0.0
        worst = max(worst, abs(move) * (bend + model.ridge[k]))
        shift += move * centre[j]
        total -= move * (model.sums[k] - centre[j] * mass)
        if rows.size:
            for i in range(start, stop):
                score[rows[i]] -= move * values[i] * curvature[rows[i]]
        else:
            for i in range(index(score.size)):
                score[i] -= move * values[start + i] * curvature[i]
    for i in range(score.size):
        score[i] += shift * curvature[i]
    return worst


@kernel
def _predict(columns: Columns, coef: Array, offset: Array, eta: Array) -> None:
    """One output's linear predictor, from the columns whose coefficients are not zero."""
    values, rows, starts, centre = columns
    shift = 0.0
    eta[:] = offset
    for j in range(index(coef.size)):
        if coef[j] != 0:
            shift += coef[j] * centre[j]
            for i in range(starts[j], starts[j + index(1)]):
                eta[index(rows[i]) if rows.size else index(i - starts[j])] += coef[j] * values[i]
    eta -= shift


class _Descent:
    """The state of one problem's descent. Arrays over the coefficients are flat."""

    def __init__(self, problem: Problem, tolerance: float, start: Start) -> None:
        self.problem, self.penalty = problem, problem.penalty
        # The problem does not keep this copy, so each fold's is freed when its path is done.
        self.rows = rows = problem.scaling.standardise(problem.design.rows.collect())
        if rows.sparse:
            matrix = rows.Z.matrix
            parts = matrix.data, matrix.indices.astype(np.uint32), matrix.indptr.astype(np.uint64)
            self.columns = Columns(*parts, rows.Z.centre)
        else:
            starts = np.arange(rows.Z.shape[1] + 1, dtype=np.uint64) * np.uint64(len(rows.y))
            self.columns = Columns(rows.Z.T.ravel(), np.empty(0, np.uint32), starts, 0.0 * starts)
        if self.columns.values.size > MANY_VALUES and tolerance > EXACT_TOLERANCE:
            tolerance = LARGE_TOLERANCE
        self.accuracy, self.rate = Accuracy.of(problem, tolerance), sigma_rate(problem)
        self.coef, self.sigma = start.coef.copy(), start.sigma
        self.evaluate()
        self.gradient = (self.score @ rows.Z).ravel()

    @property
    def hold(self) -> float:
        return self.sigma**2 / self.problem.n

    def evaluate(self) -> None:
        """The likelihood and its derivatives in each row, on the scale of the penalty."""
        rows = self.rows
        eta = np.empty((rows.outputs, len(rows.y)))
        for coef, out in zip(self.coef.reshape(rows.outputs, -1), eta, strict=True):
            _predict(self.columns, coef, rows.offset, out)
        found = row_derivatives(self.problem.family, rows, eta[None], np.array([self.sigma]))
        totals, self.score, self.curvature = (self.hold * part[0] for part in found)
        self.value = totals[0]
        self.drift = self.rate * np.log(max(totals[1] / self.sigma**2, 1e-4))

    def solve(self, lam: float, before: float) -> Generator[None, None, None]:
        """Descend to the solution at lambda. `before` is the lambda of the gradient at hand."""
        # The strong rule: a gradient seldom changes faster than lambda does.
        working = np.abs(self.gradient) >= max(2 * lam - before, 0.9 * lam) * self.penalty.l1
        for _ in range(MOST_STEPS):
            working |= self.coef != 0
            yield from self._step(np.flatnonzero(working), lam)
            self.gradient = (self.score @ self.rows.Z).ravel()
            STATS[1] += 1
            working |= np.abs(self.gradient) > lam * self.penalty.l1
            ids = np.flatnonzero(working)
            state = self._penalty(ids), self.coef[ids], self.gradient[ids], lam, self.hold
            worst, limit = optimality(*state, self.accuracy)
            settled = abs(self.drift) <= self.accuracy.tolerance or self.sigma < self.accuracy.floor
            if worst <= limit and settled:
                return
        raise not_converged(lam)

    def _penalty(self, ids: Array) -> Penalty:
        return Penalty(*(part[ids] for part in self.penalty))

    def _step(self, ids: Array, lam: float) -> Generator[None, None, None]:
        """Minimise each output's quadratic model, and halve the step until the objective falls."""
        if self.rate:
            self.sigma *= np.exp(self.drift)
            self.evaluate()
        penalty, start, width = self._penalty(ids), self.coef[ids], self.problem.scaling.width
        bar = penalty_value(penalty, start, lam, self.hold) - self.value
        bar += 1e-12 * (abs(bar) + abs(self.value))
        for k, own in enumerate(
            np.split(ids, np.searchsorted(ids, range(width, len(self.coef), width)))
        ):
            if k:
                self.evaluate()
            self.coef[own] = yield from self._minimise(k, own, lam)
        if self.problem.family.symmetric and not penalty.l1.any():
            # The likelihood cannot see a shift of all classes, so the penalty alone decides it.
            gaps = (self.coef - self.penalty.loc).reshape(-1, width)
            self.coef -= np.tile(gaps.mean(axis=0), len(gaps))
        for _ in range(60):
            self.evaluate()
            if penalty_value(penalty, self.coef[ids], lam, self.hold) - self.value <= bar:
                break
            self.coef[ids] = (start + self.coef[ids]) / 2

    def _minimise(self, output: int, ids: Array, lam: float) -> Generator[None, None, Array]:
        l1, l2, loc, fixed = self._penalty(ids)
        places = (ids % self.problem.scaling.width).astype(np.uint64)
        model = Model(places, *np.empty((2, ids.size)), lam * l1, lam * l2 + self.hold * fixed, loc)
        coef, score = self.coef[ids], self.score[output].copy()
        curvature = np.maximum(self.curvature[output], 1e-12 * self.curvature[output].mean())
        _weigh(self.columns, curvature, model)
        coefs, scores = np.empty((HISTORY + 1, ids.size)), np.empty((HISTORY + 1, score.size))
        goal = 0.0
        for _ in range(MOST_ROUNDS):
            coefs[0], scores[0] = coef, score
            for k in range(1, HISTORY + 1):
                worst = _sweep(self.columns, curvature, model, coef, score, OMEGA)
                STATS[0] += 1
                if not goal:
                    pull = (model.bound * (coef != 0) + model.ridge * np.abs(coef - loc)).max(
                        initial=0
                    )
                    goal = GOAL * (self.accuracy.tolerance * pull + self.accuracy.floor)
                    # A rough model deserves no exact solution.
                    goal = max(goal, 0.02 * worst * (not self.problem.family.quadratic))
                if worst <= goal:
                    return coef
                coefs[k], scores[k] = coef, score
            coef, score = _extrapolated(model, curvature, coefs, scores)
            yield
        _sweep(self.columns, curvature, model, coef, score, 1.0)
        return coef


def _extrapolated(
    model: Model, curvature: Array, coefs: Array, scores: Array
) -> tuple[Array, Array]:
    """Anderson's mix of the last sweeps, if it lowers the model, or else the last of them."""
    moves = np.diff(coefs, axis=0)
    products = moves @ moves.T
    mix = np.linalg.solve(products + 1e-12 * products.trace() * np.eye(HISTORY), np.ones(HISTORY))
    mix /= mix.sum()

    def value(coef: Array, score: Array) -> float:
        ridge = model.ridge @ (coef - model.loc) ** 2
        change = (score - scores[-1]) / curvature @ (score + scores[-1])
        return (change + ridge) / 2 + model.bound @ np.abs(coef)

    last, mixed = (coefs[-1].copy(), scores[-1].copy()), (mix @ coefs[1:], mix @ scores[1:])
    STATS[2] += value(*mixed) < value(*last)
    return mixed if value(*mixed) < value(*last) else last


def solve_by_coordinates(
    problem: Problem, lams: Array, tolerance: float, start: Start
) -> Generator[None, None, list[Stretch]]:
    """The path, one stretch for each lambda."""
    descent, parts, older = _Descent(problem, tolerance, start), [], start.coef
    for k, lam in enumerate(lams):
        latest = descent.coef.copy()
        if k > 1:
            # The path is close to a straight line, until a coefficient reaches zero.
            ids, reach = parts[-1].ids, (lam - lams[k - 1]) / (lams[k - 1] - lams[k - 2])
            ahead = latest[ids] + min(reach, 1.0) * (latest[ids] - older[ids])
            descent.coef[ids] = ahead * (ahead * latest[ids] > 0)
            descent.evaluate()
        yield from descent.solve(lam, lams[max(k - 1, 0)])
        ids, older = np.flatnonzero(descent.coef != 0), latest
        parts.append(Stretch(ids, descent.coef[None, ids], np.array([descent.sigma])))
        yield
    return parts
