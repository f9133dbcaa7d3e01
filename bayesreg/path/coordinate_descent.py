"""A penalised path by coordinate descent, for sparse rows and for very large active sets.

It needs no matrix of the active set's size. Each step replaces the likelihood by its quadratic
model, and minimises that plus the penalty over one coefficient at a time, by soft thresholding.

Training sets that share a sparse matrix take their steps together, so that one pass over it gives
all their gradients.
"""

from collections.abc import Generator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.mle.extra_parameters import sigma_joins_mode, sigma_step
from bayesreg.mle.line_search import highest_accepted, line_search
from bayesreg.path.coordinate_kernels import (
    Columns,
    Parabolas,
    add_columns,
    multiply,
    multiply_many,
    sweep,
    weigh,
)
from bayesreg.path.fold_problems import Basis
from bayesreg.path.lanes import LANES, padded
from bayesreg.path.proximal_newton import MIDDLE, derive
from bayesreg.path.solution import (
    MOST_STEPS,
    Accuracy,
    Start,
    Stretch,
    not_converged,
    optimality,
    penalty_value,
    sigma_settled,
    tolerance_for,
)
from bayesreg.problem import Penalty, Problem, Scaling, StandardRows

OVERSHOOT = 0.6  # the most by which a move goes past its minimum, as a share
PLAIN_SWEEPS = 4  # while signs still change, extrapolating seldom helps
HISTORY = 5  # sweeps from which one extrapolation is made
MOST_ROUNDS = 20  # of such sweeps, on one quadratic model


# A descent pauses with True where it needs its `gradient` measured, and with False for Ctrl-C.
Steps = Generator[bool, None, None]


class SharedColumns(NamedTuple):
    """A problem's standardised columns in another `order`, and the rest of its rows."""

    columns: Columns
    order: Array
    rows: StandardRows
    scaling: Scaling

    @classmethod
    def of(cls, problem: Problem) -> "SharedColumns":
        rows = problem.scaling.standardise(problem.design.rows.collect())
        # Among columns of equal length, the processor foresees where each loop ends.
        lengths = np.diff(rows.Z.matrix.indptr) if rows.sparse else np.zeros(rows.Z.shape[1], int)
        order = np.argsort(lengths.astype(np.min_scalar_type(lengths.max())), kind="stable")
        return cls(Columns.of(rows.Z, order), order, replace(rows, Z=None), problem.scaling)


class Descent:
    """The state of one problem's descent, on the shared rows that a mask lets it `train` on.

    Its column j is `stretch[j]` times that of `columns`, or 0 if it does not vary in those rows.
    Arrays over the coefficients are flat, in the order of `ids`. `eta` moves along with them.
    """

    def __init__(
        self, problem: Problem, shared: SharedColumns, train: Array, tolerance: float, start: Start
    ) -> None:
        columns, order, rows, scaling = shared
        self.problem, self.width, self.train = problem, order.size, train
        basis, own = Basis.between(problem.scaling, scaling), np.full(order.size, -1)
        own[basis.places] = np.arange(basis.places.size)
        own, used = own[order], own[order] >= 0
        self.stretch = basis.stretch[own] * used
        self.columns = columns._replace(centre=columns.centre - (basis.shift / basis.stretch)[own])
        self.rows = replace(rows, y=rows.y - basis.lift, weights=rows.weights * train)
        self.ids = (own + problem.scaling.width * np.arange(rows.outputs)[:, None]).ravel()
        used = np.tile(used, rows.outputs)
        self.parts = np.array(problem.penalty[:5]).take(self.ids, axis=1) * used
        self.penalty = Penalty._make([*self.parts, self.ids])
        tolerance = tolerance_for(columns.values.size, tolerance)
        self.accuracy, self.moves_sigma = Accuracy.of(problem, tolerance), sigma_joins_mode(problem)
        self.coef, self.sigma = start.coef[self.ids] * used, start.sigma
        self.eta, self.support = np.tile(rows.offset, (rows.outputs, 1)), np.flatnonzero(self.coef)
        self._add(self.support, self.coef[self.support])
        l1, (self.gradient, self.steepness) = self.penalty.l1, np.empty((2, self.ids.size))
        self.inverse, self.free = 1 / np.where(l1, l1, np.inf), np.flatnonzero((l1 == 0) & used)
        self.older, self.path = (self.coef.copy(), self.eta), list[Stretch]()

    @property
    def hold(self) -> float:
        return self.problem.hold(self.sigma)

    def _add(self, ids: Array, moves: Array) -> None:
        """Bring eta up to date with some coefficients' moves."""
        for k, out in enumerate(self.eta):
            own = ids // self.width == k
            columns = ids[own] - k * self.width
            add_columns(self.columns, columns, moves[own] * self.stretch[columns], out)
        self.eta *= self.train  # the other rows' predictors could overflow

    def follow(self, lams: Array, working: Columns) -> Steps:
        """Fill `path` with a stretch for each lambda. `working` is room for a copy of `columns`."""
        self.working = working
        self.evaluate()
        yield True
        for k, lam in enumerate(lams):
            ids = yield from self.solve(lam, lams[max(k - 1, 0)])
            used, sigmas = self.support, np.array([self.sigma])
            self.path.append(Stretch(self.ids[used], self.coef[used][None], sigmas))
            if k + 1 < len(lams):
                self.foresee(ids, min((lams[k + 1] - lam) / (lam - lams[k - 1]), 1.0) if k else 0.0)

    def foresee(self, ids: Array, reach: float) -> None:
        """The path is close to a straight line, until a coefficient reaches zero.

        `ids` hold all coefficients that either of the last two solutions uses.
        """
        (coef, eta), latest = self.older, self.coef[ids]
        ahead, coef[ids] = latest + reach * (latest - coef[ids]), latest
        self.older, self.eta = (coef, self.eta), self.eta + reach * (self.eta - eta)
        if reach:
            crossed = np.flatnonzero((ahead * latest <= 0) & (ahead != 0))
            self._add(ids[crossed], -ahead[crossed])
            self.coef[ids], self.coef[ids[crossed]] = ahead, 0
            self.evaluate()

    def evaluate(self) -> None:
        """The log-likelihood, and its derivatives in each row on the scale of the penalty."""
        given = self.rows.y, self.rows.weights[None], self.eta[None], np.array([self.sigma])
        [values], [score], [curvature] = derive(self.problem.family, *given, self.moves_sigma)
        self.value, self.score, self.curvature = (
            values[MIDDLE],
            self.hold * score,
            self.hold * curvature,
        )
        self.sigma_step = sigma_step(*values) if self.moves_sigma else 0.0

    def take_gradient(self, products: Array) -> None:
        """From the (outputs, width) products of the scores with the stored values.

        `steepness` is the lambda below which each coefficient wants to leave zero.
        """
        gradient = self.gradient.reshape(products.shape)
        np.multiply(self.columns.centre, -self.score.sum(axis=1, keepdims=True), out=gradient)
        gradient += products
        gradient *= self.stretch
        np.abs(self.gradient, out=self.steepness)
        self.steepness *= self.inverse

    def solve(self, lam: float, before: float) -> Generator[bool, None, Array]:
        """Descend to the solution at lambda, and return the coefficients that it worked on.

        `before` is the lambda of the gradient at hand.
        """
        # The strong rule: a gradient seldom changes faster than lambda does.
        working = self.steepness > max(2 * lam - before, 0.9 * lam)
        working[self.support] = working[self.free] = True
        ids = np.flatnonzero(working)
        penalty = self._penalty(ids)
        for steps in range(MOST_STEPS):
            # Among correlated columns, small moves can leave a large violation.
            self.strictness = max(0.8 * 0.5 ** max(steps - 1, 0), 1e-3)
            yield from self._step(ids, penalty, lam)
            yield True
            working |= self.steepness > lam
            if np.count_nonzero(working) > ids.size:
                penalty = self._penalty(ids := np.flatnonzero(working))
            state = penalty, self.coef[ids], self.gradient[ids], lam, self.hold
            worst, limit = optimality(*state, self.accuracy)
            if worst <= limit and sigma_settled(self.sigma, self.sigma_step, self.accuracy):
                self.support = ids.compress(self.coef[ids] != 0)
                return ids
        raise not_converged(lam)

    def _penalty(self, ids: Array) -> Penalty:
        return Penalty._make([*self.parts.take(ids, axis=1), ids])

    def _step(self, ids: Array, penalty: Penalty, lam: float) -> Steps:
        """Minimise each output's quadratic model, and halve the step until the objective falls."""
        start, sigma, step, hold = self.coef[ids], self.sigma, self.sigma_step, self.hold
        bar = highest_accepted(penalty_value(penalty, start, lam, hold), hold * self.value)
        origin, self.eta = self.eta, self.eta.copy()
        ends = np.searchsorted(ids, np.arange(len(origin) + 1) * self.width)
        for k, (first, last) in enumerate(pairwise(ends)):
            if k:
                self.evaluate()
            yield from self._minimise(k, Penalty._make(x[first:last] for x in penalty), lam)
        if not penalty.l1.any():
            # Where the likelihood is blind to a shift of all classes, the penalty alone decides it.
            gaps = (self.coef - self.penalty.loc).reshape(-1, self.width)
            self.coef -= (self.problem.family.blind @ gaps).ravel()
        target, reached = self.coef[ids], self.eta

        def attempt(share: float) -> tuple[bool, None]:
            coef, self.sigma = target, sigma * np.exp(share * step)
            if share < 1:
                self.coef[ids] = coef = share * target + (1 - share) * start
                self.eta = share * reached + (1 - share) * origin
            self.evaluate()
            return penalty_value(penalty, coef, lam, hold) - hold * self.value <= bar, None

        line_search(attempt)

    def _minimise(self, output: int, penalty: Penalty, lam: float) -> Steps:
        """Move some coefficients of one output to the minimum of their quadratic model."""
        (l1, l2, loc, fixed, kink, ids), curvature = penalty, self.curvature[output]
        root = np.sqrt(np.maximum(curvature, 1e-12 * curvature.mean() + 1e-200)) * self.train
        pulls = lam * l1 + self.hold * kink, lam * l2 + self.hold * fixed, loc
        model, by_row = (
            Parabolas._make([*np.empty((3, ids.size)), *pulls]),
            np.c_[self.score[output], root],
        )
        weigh(self.columns, self.stretch, ids - output * self.width, by_row, self.working, model)
        coef, change = self.coef[ids], np.zeros(root.size)
        # The closer the columns come to filling the rows' space, the more it pays to overshoot.
        # That fails among correlated columns, so it ends with the first extrapolation.
        bend = model.bend.copy()
        model.bend[:] /= 1 + OVERSHOOT * min(
            np.count_nonzero(coef != 0) / np.count_nonzero(self.train), 1
        )
        worst = sweep(self.working, root, model, coef, change)
        pull = lam * (l1 * (coef != 0) + l2 * np.abs(coef - loc)).max(initial=0)
        goal = self.strictness * self.accuracy.tolerance * pull + 0.8 * self.accuracy.floor
        if not self.problem.sums_squares:  # a rough model deserves no exact solution
            goal = max(goal, 0.02 * worst)
        coefs, changes = np.empty((HISTORY + 1, ids.size)), np.empty((HISTORY + 1, root.size))
        for k in [None] * PLAIN_SWEEPS + list(range(HISTORY + 1)) * MOST_ROUNDS:
            if worst <= goal:
                break
            if k is not None:
                coefs[k], changes[k] = coef, change
            if k == HISTORY:
                (coef, change), model.bend[:] = _extrapolated(model, coefs, changes), bend
                yield False
            worst = sweep(self.working, root, model, coef, change)
        self.coef[ids] = coef
        self.eta[output] += change / (root + ~self.train)


def _extrapolated(model: Parabolas, coefs: Array, changes: Array) -> tuple[Array, Array]:
    """Anderson's mix of the last sweeps, if it lowers the model, or else the last of them."""
    moves = np.diff(coefs, axis=0)
    products = moves @ moves.T
    mix = np.linalg.solve(products + 1e-12 * products.trace() * np.eye(HISTORY), np.ones(HISTORY))
    mix /= mix.sum()

    def value(coef: Array, change: Array) -> float:
        gap, curved = np.abs(coef - model.loc), (change - changes[-1]) @ (change + changes[-1])
        smooth = curved / 2 - model.gradient @ (coef - coefs[-1])
        return smooth + (model.bound + model.ridge * gap / 2) @ gap

    last, mixed = (coefs[-1].copy(), changes[-1].copy()), (mix @ coefs[1:], mix @ changes[1:])
    return mixed if value(*mixed) < value(*last) else last


def descend_together(
    descents: Sequence[Descent], lams: Array, in_lanes: bool
) -> Generator[None, None, None]:
    """Fill the paths of some descents on the same columns, which may be multiplied `in_lanes`."""
    columns, (outputs, rows) = descents[0].columns, descents[0].eta.shape
    working, vectors = (
        Columns._make(map(np.empty_like, columns)),
        padded(rows * in_lanes + 1, LANES),
    )
    products = np.empty((len(descents) * outputs, columns.centre.size))
    under_way = {descent: descent.follow(lams, working) for descent in descents}
    while under_way:
        for descent, steps in list(under_way.items()):
            for waits in steps:
                yield
                if waits:
                    break
            else:
                del under_way[descent]
        scores = [score for descent in under_way for score in descent.score]
        for first in range(0, len(scores), LANES if in_lanes else 1):
            if in_lanes:
                some = scores[first : first + LANES]
                np.stack(some, axis=1, out=vectors[:-1, : len(some)])
                multiply_many(columns, vectors, products[first : first + len(some)])
            else:
                multiply(columns, scores[first], 0.0, products[first])
        for k, descent in enumerate(under_way):
            descent.take_gradient(products[k * outputs : (k + 1) * outputs])


def solve_by_coordinates(
    problem: Problem, lams: Array, tolerance: float, start: Start
) -> Generator[None, None, list[Stretch]]:
    """The path of one problem, on a copy of its columns that is freed when it is done."""
    shared = SharedColumns.of(problem)
    descent = Descent(problem, shared, np.ones(len(shared.rows.y), bool), tolerance, start)
    yield from descend_together([descent], lams, False)
    return descent.path
