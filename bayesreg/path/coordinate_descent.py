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
    shortlist,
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
GOOD_RATE, MOST_PLAIN = 0.8, 20  # nor does it while each sweep leaves no more of the violation
HISTORY = 5  # sweeps from which one extrapolation is made
MOST_ROUNDS = 20  # of such sweeps, on one quadratic model


# A descent pauses with True where it needs its `products` measured, and with False for Ctrl-C.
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


class CoordinateDescent:
    """The state of one problem's descent, on the shared rows that a mask lets it `train` on.

    Its column j is `stretch[j]` times that of `columns`, or 0 if it does not vary in those rows.
    Arrays over the coefficients are flat, in the order of `ids`. `eta` moves along with them.
    """

    def __init__(
        self, problem: Problem, shared: SharedColumns, train: Array, tolerance: float, start: Start
    ) -> None:
        columns, order, rows, scaling = shared
        self.problem, self.width, self.train = problem, order.size, 1.0 * train
        self.count = np.count_nonzero(train)
        basis, own = Basis.between(problem.scaling, scaling), np.full(order.size, -1)
        own[basis.places] = np.arange(basis.places.size)
        own, used = own[order], own[order] >= 0
        self.stretch = basis.stretch[own] * used
        self.columns = columns._replace(centre=columns.centre - (basis.shift / basis.stretch)[own])
        self.rows = replace(rows, y=rows.y - basis.lift, weights=rows.weights * train)
        self.ids = (own + problem.scaling.width * np.arange(rows.outputs)[:, None]).ravel()
        used = np.tile(used, rows.outputs)
        self.parts = np.array(problem.penalty[:5]).take(self.ids, axis=1) * used
        tolerance = tolerance_for(columns.values.size, tolerance)
        self.accuracy, self.moves_sigma = Accuracy.of(problem, tolerance), sigma_joins_mode(problem)
        self.coef, self.sigma = start.coef[self.ids] * used, start.sigma
        self.eta, support = np.tile(rows.offset, (rows.outputs, 1)), np.flatnonzero(self.coef)
        self._add(support, self.coef[support])
        self.kept = (self.coef != 0) | ((self.parts[0] == 0) & used)
        self.older, self.path = (self.coef.copy(), self.eta), list[Stretch]()
        self.products = np.empty(0)  # (outputs, width): of the scores with the stored values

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
        penalty, _ = self._shortlist(lams[0])
        for k, (lam, following) in enumerate(pairwise([*lams, lams[-1]])):
            # The strong rule: a gradient seldom changes faster than lambda does.
            penalty = yield from self.solve(penalty, lam, max(2 * following - lam, 0.9 * following))
            used = (ids := penalty.group).compress(self.coef[ids] != 0)
            self.path.append(Stretch(self.ids[used], self.coef[used][None], np.array([self.sigma])))
            if following < lam:
                self.foresee(ids, min((following - lam) / (lam - lams[k - 1]), 1.0) if k else 0.0)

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
        score *= self.hold
        curvature *= self.hold
        self.value, self.score, self.curvature = values[MIDDLE], score, curvature
        self.sigma_step = sigma_step(*values) if self.moves_sigma else 0.0

    def _shortlist(self, lam: float) -> tuple[Penalty, Array]:
        """The penalty and gradient of the coefficients to work on, whose positions are its `group`.

        They are those that want to leave zero at lambda, and all that are `kept`.
        """
        ids, gradient = np.empty(self.ids.size, np.int64), np.empty(self.ids.size)
        given = self.products, self.score.sum(axis=1), self.columns.centre, self.stretch
        count = shortlist(*given, self.parts[0], lam, self.kept, ids, gradient)
        return Penalty._make([*self.parts.take(ids[:count], axis=1), ids[:count]]), gradient[:count]

    def solve(self, penalty: Penalty, lam: float, ahead: float) -> Generator[bool, None, Penalty]:
        """Descend to the solution at lambda, and return the shortlist for the lambda `ahead`."""
        for steps in range(MOST_STEPS):
            # Among correlated columns, small moves can leave a large violation.
            self.strictness, ids = max(0.8 * 0.5 ** max(steps - 1, 0), 1e-3), penalty.group
            yield from self._step(ids, penalty, lam)
            self.kept[ids] = (self.coef[ids] != 0) | (self.older[0][ids] != 0) | (penalty.l1 == 0)
            yield True
            penalty, gradient = self._shortlist(ahead)
            state = penalty, self.coef[penalty.group], gradient, lam, self.hold
            worst, limit = optimality(*state, self.accuracy)
            if worst <= limit and sigma_settled(self.sigma, self.sigma_step, self.accuracy):
                return penalty
        raise not_converged(lam)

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
            gaps = (self.coef - self.parts[2]).reshape(-1, self.width)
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
        root = np.sqrt(np.maximum(curvature, (1e-12 * curvature.mean() + 1e-200) * self.train))
        pulls = lam * l1 + self.hold * kink, lam * l2 + self.hold * fixed, loc
        model = Parabolas._make([*np.empty((3, ids.size)), *pulls])
        by_row = np.stack([self.score[output], root], axis=1)
        weigh(self.columns, self.stretch, ids - output * self.width, by_row, self.working, model)
        coef, change = self.coef[ids], np.zeros(root.size)
        # The closer the columns come to filling the rows' space, the more it pays to overshoot.
        # That fails among correlated columns, so it ends with the first extrapolation.
        bend = model.bend.copy()
        model.bend[:] /= 1 + OVERSHOOT * min(np.count_nonzero(coef != 0) / self.count, 1)
        worst = sweep(self.working, root, model, coef, change)
        pull = lam * (l1 * (coef != 0) + l2 * np.abs(coef - loc)).max(initial=0)
        goal = self.strictness * self.accuracy.tolerance * pull + 0.8 * self.accuracy.floor
        if not self.problem.sums_squares:  # a rough model deserves no exact solution
            goal = max(goal, 0.02 * worst)
        plain, pace = 0, worst
        while goal < worst and (plain < PLAIN_SWEEPS or worst < pace) and plain < MOST_PLAIN:
            worst = sweep(self.working, root, model, coef, change)
            plain, pace = plain + 1, GOOD_RATE * pace
        coefs, changes = np.empty((HISTORY + 1, ids.size)), np.empty((HISTORY + 1, root.size))
        for k in list(range(HISTORY + 1)) * MOST_ROUNDS:
            if worst <= goal:
                break
            coefs[k], changes[k] = coef, change
            if k == HISTORY:
                (coef, change), model.bend[:] = _extrapolated(model, coefs, changes), bend
                yield False
            worst = sweep(self.working, root, model, coef, change)
        self.coef[ids] = coef
        self.eta[output] += change / (root + 1e-300)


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
    descents: Sequence[CoordinateDescent], lams: Array, in_lanes: bool
) -> Generator[None, None, None]:
    """Fill the paths of some descents on the same columns, which may be multiplied `in_lanes`."""
    columns, (outputs, rows) = descents[0].columns, descents[0].eta.shape
    working = Columns._make(map(np.empty_like, columns))
    lanes, together = padded(rows * in_lanes + 1, LANES), LANES if in_lanes else 1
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
        for first in range(0, len(scores), together):
            some = np.array(scores[first : first + together])
            if in_lanes:
                multiply_many(columns, some, lanes, products[first : first + len(some)])
            else:
                multiply(columns, some[0], 0.0, products[first])
        for k, descent in enumerate(under_way):
            descent.products = products[k * outputs : (k + 1) * outputs]


def solve_by_coordinates(
    problem: Problem, lams: Array, tolerance: float, start: Start
) -> Generator[None, None, list[Stretch]]:
    """The path of one problem, on a copy of its columns that is freed when it is done."""
    shared = SharedColumns.of(problem)
    descent = CoordinateDescent(
        problem, shared, np.ones(len(shared.rows.y), bool), tolerance, start
    )
    yield from descend_together([descent], lams, False)
    return descent.path
