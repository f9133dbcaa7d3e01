"""The path of a group LASSO or group elastic net, for one training set.

A few lambdas are solved on the groups that are likely to matter. One matrix product then checks all
the others at all those lambdas, and forecasts the next candidates.
"""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.errors import InputError
from bayesreg.machine import require_memory
from bayesreg.mle.extra_parameters import sigma_joins_mode
from bayesreg.mle.line_search import line_search
from bayesreg.path.coordinate_kernels import Columns
from bayesreg.path.fold_problems import Basis, Trainings
from bayesreg.path.group_columns import MOST_DENSE, GroupColumns
from bayesreg.path.group_descent import (
    ALLOWED,
    BEND,
    GAP,
    KINK,
    LINEAR,
    NOISE,
    PAST,
    GroupModel,
    GroupRows,
    follow_groups,
)
from bayesreg.path.lanes import LANES, padded
from bayesreg.path.proximal_newton import MIDDLE, derive, hessian_of
from bayesreg.path.solution import (
    PATH_TOLERANCE,
    Accuracy,
    Solution,
    Start,
    Stretch,
    not_converged,
    tolerance_for,
)
from bayesreg.problem import Penalty, StandardRows
from bayesreg.problem.centred_sparse import CentredSparse

GROUP_TOLERANCE = 1e-4  # for paths; unlike an active set, sweeps pay for every digit
BATCH = 16  # lambdas
NEAR = 0.95  # a group whose gradient will reach this share of its bound is a candidate
SMALL_PRODUCT = 1_000_000  # multiplications
MOST_STALLS = 200  # new Hessians for one lambda


def shared_rows(trainings: Trainings) -> StandardRows | None:
    """The rows that all folds read, column by column; None if summaries stand for them."""
    if trainings.summed_up:
        return None
    if not isinstance(trainings.rows, Block):
        raise InputError(
            "on partitioned data, grouped=True serves only least squares without priors on single "
            "terms or on the intercept. Load the data into memory, or leave grouped out."
        )
    rows = trainings.whole.scaling.standardise(trainings.rows)
    return rows if rows.sparse else replace(rows, Z=np.asfortranarray(rows.Z))


class GroupPath:
    """The solver of training set number `fold`. `coef` holds the slopes of its `GroupColumns`."""

    def __init__(
        self, trainings: Trainings, fold: int, shared: Any, tolerance: float, start: Start
    ) -> None:
        self.problem = problem = trainings.problems[fold]
        summary = trainings.summaries[fold] if trainings.summed_up else None
        self.columns = basis, sizes, penalty = GroupColumns.of(problem, summary)
        self.outputs, self.shared, self.sigma = problem.family.outputs, shared, start.sigma
        self.coef = np.zeros((self.outputs, basis.shape[1]))
        first = problem.scaling.first
        self.coef[:, :first] = start.coef.reshape(self.outputs, -1)[:, :first]
        self.moves_sigma = sigma_joins_mode(problem)
        self.exact = problem.sums_squares and not self.moves_sigma
        tolerance = tolerance_for(problem.n * problem.size, tolerance)
        tolerance = GROUP_TOLERANCE if tolerance == PATH_TOLERANCE else tolerance
        self.accuracy = Accuracy.of(problem, tolerance)
        pulls = penalty.l1 + 0.01 * problem.unit * penalty.l2
        self.allowed = tolerance * np.where(pulls, pulls, pulls[pulls > 0].min(initial=1) / 10)
        self.noise = 10 * self.accuracy.floor * np.tile(abs(basis).sum(axis=0), self.outputs)
        self.free = penalty.l1[sizes.cumsum() - sizes] == 0
        self.chosen = np.zeros(0, bool)
        self.model: GroupModel | None = None
        self.sparse: Columns | None = None
        self.factored = False
        if summary is None:
            self._train_on(trainings, fold)
            return
        joined = problem.scaling.gram(summary)
        self.gram = np.ascontiguousarray(basis.T @ (basis.T @ joined[:-1, :-1]).T)
        self.linear = joined[-1, :-1] @ basis
        self.rows = StandardRows(np.zeros((0, 0)), *np.zeros((3, 0)))

    def _train_on(self, trainings: Trainings, fold: int) -> None:
        """Take the training rows, and turn the shared columns into the groups' own."""
        shared, basis, labels = self.shared, self.columns.basis, trainings.rows.collect().fold
        whole = fold == len(trainings.problems) - 1
        train = np.arange(len(shared.y)) if whole else np.flatnonzero(labels != fold)
        # Copies of the last row, without weight, fill the last pair of vectors.
        count, train = train.size, np.append(train, train[-1:].repeat(-train.size % (2 * LANES)))
        places, stretch, shift, (_, width), lift = Basis.between(
            self.problem.scaling, trainings.whole.scaling
        )
        if scipy.sparse.issparse(basis):
            cells = np.c_[shift, stretch].ravel(), np.c_[0 * places, places].ravel()
            ends = np.arange(0, 2 * places.size + 1, 2)
            frame = scipy.sparse.csc_array((*cells, ends), (width, places.size)) @ basis
        else:
            frame = np.zeros((width, basis.shape[1]))
            frame[places] = stretch[:, None] * basis
            frame[0] += shift @ basis
        y, weights, offset = (x[train] for x in (shared.y, shared.weights, shared.offset))
        weights[count:] = 0
        self.rows = StandardRows(None, y - lift, weights / self.problem.n, offset, self.outputs)
        if shared.sparse:
            Z = shared.Z.rotated(frame)
            self.Z: Any = CentredSparse(Z.matrix[train], Z.centre)
        else:
            require_memory(16 * shared.Z.size, "Working copies of the data", "Use fewer rows.")
            self.Z = _taken(frame.T @ shared.Z.T, train, 1).T

    def _choose(self, chosen: Array) -> None:
        """Work on these groups from now on."""
        if np.array_equal(chosen, self.chosen):
            return
        self.chosen, self.model, sizes = chosen, None, self.columns.sizes
        self.own = np.flatnonzero(chosen.repeat(sizes))
        self.ids = (self.own + self.coef.shape[1] * np.arange(self.outputs)[:, None]).ravel()
        self.sizes = np.tile(sizes[chosen], self.outputs)
        self.penalty = Penalty._make(part[self.ids] for part in self.columns.penalty)
        dense, self.sparse = np.zeros((0, 0)), None
        if self.shared is not None:
            if self.shared.sparse:
                Z: Any = CentredSparse(self.Z.matrix[:, self.own], self.Z.centre[self.own])
                self.sparse = Columns.of(Z)
            else:
                dense = self.Z.T if chosen.all() else _taken(self.Z.T, self.own, 0)
                Z = dense.T
            self.rows = replace(self.rows, Z=Z)
            # With more columns than rows, the columns themselves are smaller than their Hessian.
            wide = len(dense) == self.ids.size > len(self.rows.y)
            self.factored = wide and not self.problem.family.timed
            if not self.factored and (size := 32.0 * self.ids.size**2) > 1e8:
                require_memory(size, "The group LASSO", "Use larger lambdas or fewer columns.")
            if self.summed:
                self.gram, self.linear = self.rows.gram(), self.rows.cross(self.rows.y)
        rows = self.rows
        self.given = GroupRows(
            dense,
            rows.y,
            rows.weights,
            rows.offset,
            self.problem.family.constant,
            self.problem.n,
            self.moves_sigma,
            2.0 * self.problem.family.sigma_is_noise,
            *np.empty((3, self.outputs, len(rows.y))),
        )

    def _derive(self, coefs: Array, sigmas: Array) -> list[Array]:
        """For each of some solutions, sigma^2 times the likelihood, scores and curvatures."""
        rows, squares = self.rows, sigmas ** (2 * self.problem.family.sigma_is_noise)
        eta, weights = np.ascontiguousarray(rows.eta(coefs)), np.tile(rows.weights, (len(coefs), 1))
        values, *by_row = derive(self.problem.family, rows.y, weights, eta, sigmas, False)
        return [values[:, MIDDLE] * squares, *(each * squares[:, None, None] for each in by_row)]

    @property
    def summed(self) -> bool:
        """Whether `gram` and `linear` stand for the rows."""
        return self.exact and not self.factored

    def _curvature(self, coef: Array) -> Array:
        if self.exact:
            return self.rows.weights[None]
        return self._derive(coef[None], np.array([self.sigma]))[2][0]

    def _hessian(self, coef: Array) -> Array:
        if self.summed:
            return self.gram
        return hessian_of(self.problem.family, self.rows, coef, self.sigma, self._curvature(coef))

    def _model(self, coef: Array) -> GroupModel:
        size, end = coef.size, padded(coef.size + 2).size
        gram, root = np.zeros((0, 0)), np.zeros((0, 0), np.float32)
        if self.factored:
            root = self.given.dense.astype(np.float32)
            root *= np.sqrt(self._curvature(coef)).astype(np.float32)
        else:
            gram = padded(size, end)
            gram[:, :size] = self._hessian(coef)
        table = padded(GAP + 1, end + (root.shape[1] or end))
        own, starts = table[:, :size], np.append(0, self.sizes.cumsum()).view(np.uint64)
        own[: KINK + 1] = self.penalty[:5]
        own[ALLOWED], own[NOISE] = self.allowed[self.ids], self.noise[self.ids]
        axes, own[BEND] = _axes(root if self.factored else gram, self.sizes, self.factored)
        if self.summed:
            own[LINEAR] = self.linear - self.gram @ self.penalty.loc
        arrays = table, table[GAP, end:], gram, root, starts, axes, np.arange(size), np.arange(size)
        return GroupModel(*arrays, end, self.factored, self.exact)

    def solve(self, lams: Array) -> Generator[None, None, Solution]:
        """The solutions at falling lambdas, for the standardised columns."""
        screens = self.shared is not None and self.coef.shape[1] > MOST_DENSE
        likely = self.free | (not screens)
        likely[0] = True  # the kernel needs a column
        lams, compiled = np.r_[[lams[0]] * PAST, lams], self.problem.family.compiled("derivatives")
        found, all_sigmas = np.zeros((self.coef.size, len(lams))), np.empty(len(lams) - PAST)
        ever = np.zeros_like(likely)
        done, stalls, resumed = 0, 0, True
        while done + PAST < len(lams):
            if likely.mean() > 0.7 and 2 * self.coef.shape[1] < len(self.rows.y):
                likely, screens = np.ones_like(likely), False  # soon, all will be in
            self._choose(likely)
            coef, count = self.coef.ravel()[self.ids], len(self.rows.y)
            if stalls > 1:
                coef = self._newton_step(coef, lams[done + PAST])
            most = int(max(2e8 / (coef.size * (coef.size + count)), BATCH))
            batch = lams[done : done + PAST + ((BATCH if done else 1) if screens else most)]
            path, sigmas = np.empty((len(batch), coef.size)), np.empty(len(batch))
            loc = self.penalty.loc
            path[:PAST] = found[self.ids, done : done + PAST].T - loc
            # What a new Hessian costs, in steps: its products, and the calls from Python.
            patience = min(coef.size, count) / 20 + 1e6 / (1 + count * (coef.size + 20))
            self.model = self.model or self._model(coef)
            gap = self.model.table[GAP, : coef.size]
            gap[:] = coef - loc
            solved, self.sigma = follow_groups(
                *(compiled, self.model, self.given, self.sparse, self.accuracy, batch, path),
                *(sigmas, self.sigma, resumed, patience),
            )
            coef, path, sigmas = gap + loc, path[PAST:][:solved] + loc, sigmas[PAST:][:solved]
            if solved + PAST < len(batch) and not self.exact:
                self.model = None
            good = solved
            if screens and solved:
                good, likely = self._review(path, sigmas, lams[done + PAST :])
            resumed = not good or not np.array_equal(coef, path[-1]) or good < solved
            self.coef[:] = 0
            self.coef.ravel()[self.ids] = path[good] if good < solved else coef
            if screens:
                likely = likely | self.columns.lengths(self.coef).any(axis=0)
            found[self.ids, PAST + done : PAST + done + good] = path[:good].T
            all_sigmas[done : done + good], ever = sigmas[:good], ever | self.chosen
            done, stalls = done + good, 0 if solved else stalls + 1
            if stalls > MOST_STALLS:
                raise not_converged(lams[done + PAST])
            yield
        return self._standardised(found[:, PAST:], ever.repeat(self.columns.sizes), all_sigmas)

    def _standardised(self, path: Array, used: Array, sigmas: Array) -> Solution:
        """From the (coefficients, lams) path of the groups' columns, of which some are `used`."""
        rows = np.flatnonzero(abs(self.columns.basis) @ used)
        basis, scaling = self.columns.basis[:, used][rows], self.problem.scaling
        coefs = np.concatenate([basis @ own[used] for own in np.split(path, self.outputs)]).T
        ids = rows + scaling.width * np.arange(self.outputs)[:, None]
        return Solution.sparse(scaling, [Stretch(ids.ravel(), coefs, sigmas)])

    def _review(self, path: Array, sigmas: Array, lams: Array) -> tuple[int, Array]:
        """How many of these solutions hold for all groups, and which groups to try next."""
        count, scores = len(path), self._derive(path, sigmas)[1]
        gradients = _products(scores.reshape(-1, len(self.rows.y)), self.Z)
        lengths = self.columns.lengths(gradients.reshape(count, self.outputs, -1)).max(axis=1)
        violates = (lengths > lams[:count, None] * (1 + self.accuracy.tolerance)) & ~self.chosen
        good = int(np.append(violates.any(axis=1), True).argmax())
        # The gradient is close to linear in lambda.
        end, forecast = lams[min(good + BATCH, lams.size) - 1], lengths[-1]
        if count > 1:
            reach = (end - lams[count - 1]) / (lams[count - 1] - lams[count - 2])
            forecast = forecast + reach * (forecast - lengths[-2])
        near = (forecast >= NEAR * end) | (lengths[-1] >= NEAR * lams[count - 1])
        likely = self.free | near | violates.any(axis=0) | (self.chosen & (good < count))
        likely[0] = True
        return good, likely

    def _smooth_part(self, coef: Array, lam: float) -> tuple[Array, Array, Array, float]:
        """The coefficients away from a kink; the penalty's gradient, Hessian there, and value."""
        penalty, hold = self.penalty, self.problem.hold(self.sigma)
        bound, ridge = (
            lam * penalty.l1 + hold * penalty.kink,
            lam * penalty.l2 + hold * penalty.fixed,
        )
        gap, starts = coef - penalty.loc, self.sizes.cumsum() - self.sizes
        length = np.sqrt(np.add.reduceat(gap**2, starts)).repeat(self.sizes)
        value = bound[starts] @ length[starts] + ridge @ gap**2 / 2
        on = np.flatnonzero((length > 0) | (bound == 0))
        length, group = np.where(length, length, 1)[on], penalty.group[on]
        across, along = bound[on] / length, gap[on] / length
        bend = np.diag(ridge[on] + across) - (group == group[:, None]) * np.outer(
            across * along, along
        )
        return on, (ridge[on] + across) * gap[on], bend, value

    def _newton_step(self, coef: Array, lam: float) -> Array:
        """Where groups are nearly collinear, sweeps crawl, and one step of them all does not."""

        def measure(at: Array) -> tuple[float, Array]:
            if self.summed:
                gradient = self.linear - self.gram @ at
                return (gradient + self.linear) @ at / 2, gradient
            [value], [score], _ = self._derive(at[None], np.array([self.sigma]))
            return value, (score @ self.rows.Z).ravel()

        def attempt(share: float) -> tuple[bool, Array]:
            moved = coef + share * move
            # A group that turns round has passed its kink, and stops there.
            turn = np.add.reduceat((moved - loc) * (coef - loc), self.sizes.cumsum() - self.sizes)
            moved = np.where((turn < 0).repeat(self.sizes) & kinked, loc, moved)
            reached = self._smooth_part(moved, lam)[3] - measure(moved)[0]
            return reached <= cost - value + 1e-14 * (cost + abs(value)), moved

        (on, pull, bend, cost), (value, gradient) = self._smooth_part(coef, lam), measure(coef)
        loc, kinked = self.penalty.loc, lam * self.penalty.l1 + self.penalty.kink > 0
        move = np.zeros(coef.size)
        move[on] = _solved(self._hessian(coef)[np.ix_(on, on)] + bend, gradient[on] - pull)
        share, moved = line_search(attempt)
        return moved if share else coef

    def cost(self, lam: float) -> float:
        """The penalty at the last solution."""
        return self._smooth_part(self.coef.ravel()[self.ids], lam)[3]

    def degrees_of_freedom(self, lam: float) -> float:
        """At the last solution: the trace of H (H + D)^-1, where D is the penalty's Hessian."""
        coef = self.coef.ravel()[self.ids]
        on, _, bend, _ = self._smooth_part(coef, lam)
        hessian = self._hessian(coef)[np.ix_(on, on)]
        return float(np.trace(_solved(hessian + bend, hessian)))


def _axes(matrix: Array, sizes: Array, factored: bool) -> tuple[Array, Array]:
    """A `GroupModel`'s `axes` and `BEND`."""
    axes, bends = np.zeros((2, len(matrix), sizes.max())), np.empty(len(matrix))
    rounding = 1e-6 if factored else 1e-13
    for size in set(sizes.tolist()):
        at = (sizes.cumsum() - sizes)[sizes == size, None] + np.arange(size)
        if factored:  # neighbours need no copy
            own = matrix[at[0, 0] :][: at.size] if np.ptp(at) < at.size else matrix[at]
            own = own.reshape(*at.shape, -1)
            blocks = (own.copy() @ own.swapaxes(1, 2)).astype(float)  # small syrk calls are slow
        else:
            blocks = matrix[at[:, :, None], at[:, None]]
        values, vectors = blocks[:, 0, :1], np.eye(size)[None]
        # Under least squares, any axes serve for orthonormal terms.
        if (np.abs(blocks - values[..., None] * vectors) > 10 * rounding * values[..., None]).any():
            values, vectors = np.linalg.eigh(blocks)
        bends[at] = np.maximum(values, rounding * values[:, -1:] + 1e-100)
        axes[0, at, :size], axes[1, at, :size] = vectors.transpose(0, 2, 1), vectors
    return axes, bends


def _products(vectors: Array, Z: Any) -> Array:
    """vectors @ Z, in pieces that are so small that BLAS does not first rearrange them."""
    size = SMALL_PRODUCT // vectors.size
    if size < 32 or not isinstance(Z, np.ndarray):
        return vectors @ Z
    vectors = vectors.T.copy()
    return np.concatenate([Z.T[j : j + size] @ vectors for j in range(0, Z.shape[1], size)]).T


def _taken(matrix: Array, positions: Array, axis: int) -> Array:
    """Some rows or columns, aligned for the kernel."""
    shape = (len(matrix), positions.size) if axis else (positions.size, matrix.shape[1])
    return matrix.take(positions, axis, padded(*shape, fill=False), "clip")


def _solved(matrix: Array, right: Array) -> Array:
    """A trace of ridge makes the matrix invertible where the likelihood is blind."""
    return np.linalg.solve(matrix + np.diag(1e-11 * matrix.diagonal() + 1e-100), right)
