"""The MAP estimates along a grid of lambdas, by the method that suits the problem's shape."""

import time
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import replace
from itertools import chain, pairwise, zip_longest
from typing import Any, TypeVar

import numpy as np
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.data.summary import Summary
from bayesreg.machine import cores, counter, in_threads, single_threaded_blas
from bayesreg.mle.extra_parameters import known_sigma
from bayesreg.mle.newton import null_start
from bayesreg.path.coordinate_descent import (
    CoordinateDescent,
    SharedColumns,
    descend_together,
    solve_by_coordinates,
)
from bayesreg.path.fold_problems import Trainings
from bayesreg.path.gram_solver import Quadratic, ridge_path
from bayesreg.path.group_path import GroupPath, shared_rows
from bayesreg.path.lanes import LANES
from bayesreg.path.proximal_newton import solve_by_passes
from bayesreg.path.screening import MOST_ACTIVE, Screened, SharedRows
from bayesreg.path.solution import (
    PATH_TOLERANCE,
    Accuracy,
    Solution,
    Solving,
    Start,
    score_per_unit,
)
from bayesreg.priors import Gaussian, Laplace
from bayesreg.problem import Problem
from bayesreg.problem.grouped_terms import has_groups
from bayesreg.problem.views import on_rows, standardised

Result = TypeVar("Result")

LARGE = 2_000_000  # numbers in X
SMALL = 100  # coefficients of a Gram matrix
WIDEST_STEP = 0.75  # from one lambda to the next


def solve_paths(
    trainings: Trainings,
    lams: Array,
    tolerance: float = PATH_TOLERANCE,
    after: Sequence[Solution] | None = None,
    tuned: bool = False,
) -> list[Solution]:
    """Each problem's solutions at falling lambdas. `after` gives paths to set out from.

    A lambda that was `tuned` is fitted by the solver of that path, which is compiled already.
    """
    problems, whole = trainings.problems, trainings.whole
    if whole.family.vector and len(problems) > 1:  # each training set has terms of its own
        paths = zip_longest(problems, after or ())
        in_memory = isinstance(trainings.rows, Block)
        return [_lone_path(each, in_memory, lams, tolerance, path) for each, path in paths]
    if has_groups(whole):
        return solve_groups(trainings, lams, tolerance)[0]
    if after is None:
        starts = _null_starts(trainings)
    else:
        starts = [path.last(each.scaling) for path, each in zip(after, problems, strict=True)]
    if trainings.summed_up:
        summed = zip(problems, trainings.summaries, starts, strict=True)
        solvers = [_from_summary(*each, lams, tolerance) for each in summed]
        return _finish(solvers, whole.size <= SMALL)
    rows = trainings.rows
    if not isinstance(rows, Block) or _suits_passes(whole, rows, len(lams) == 1 and not tuned):
        with single_threaded_blas():
            return solve_by_passes(trainings, lams, tolerance, starts)
    # Coordinates see only a bound on a partial likelihood's curvature, and crawl near a close fit.
    most = 10 * LARGE if whole.family.timed else LARGE
    dense = not scipy.sparse.issparse(rows.X) or len(rows) * whole.scaling.width <= most
    penalty, outputs = whole.penalty, whole.family.outputs
    shrunk = penalty.shrunk.sum() / outputs
    if dense and not penalty.l1.any() and len(rows) < min(shrunk, 2 * MOST_ACTIVE / outputs):
        return _finish([_in_row_space(problem, lams, tolerance) for problem in problems])
    grid, matrix = _with_steps(whole, lams, after is None), None
    if dense and (penalty.l1 == 0).sum() <= MOST_ACTIVE:
        plain = standardised(whole) if whole.family.vector else None
        matrix = (
            SharedRows(plain, plain.design.rows.collect()) if plain else SharedRows(whole, rows)
        )
    if dense or len(problems) == 1:
        folds = zip(problems, starts, range(len(problems)) if problems[1:] else [-2], strict=True)
        solutions = _finish([_in_memory(*each, matrix, grid, tolerance) for each in folds])
    else:
        solutions = _sparse_folds(trainings, starts, grid, tolerance)
    return [_thinned(each, grid, lams) for each in solutions]


def _thinned(solution: Solution, grid: Array, lams: Array) -> Solution:
    """The solutions at some of the grid's lambdas. Those at its end need no copy."""
    wanted = np.searchsorted(-grid, -lams)
    return solution.take(slice(wanted[0], None) if wanted[0] + len(lams) == len(grid) else wanted)


def _lone_path(
    problem: Problem, in_memory: bool, lams: Array, tolerance: float, after: Solution | None
) -> Solution:
    if in_memory:
        problem = on_rows(problem, replace(problem.design.rows.collect(), fold=None))
    trainings = Trainings([problem], problem.design.rows)
    return solve_paths(trainings, lams, tolerance, after and [after])[0]


def solve_groups(
    trainings: Trainings, lams: Array, tolerance: float
) -> tuple[list[Solution], GroupPath]:
    """The same under a grouped prior, with the whole problem's solver as it ends."""
    grid, shared = _with_steps(trainings.whole, lams, True), shared_rows(trainings)
    last: list[GroupPath] = []

    def solve(fold: int, start: Start) -> Solving:
        if not has_groups(problem := trainings.problems[fold]):  # none varies in this fold
            rows = problem.design.rows.collect()
            alone = Trainings.alone(on_rows(problem, rows))
            return solve_paths(alone, lams, tolerance)[0]
        solver = GroupPath(trainings, fold, shared, tolerance, start)
        if problem is trainings.whole:
            last.append(solver)
        return _thinned((yield from solver.solve(grid)), grid, lams)

    solvers = [solve(*each) for each in enumerate(_null_starts(trainings))]
    return _finish(solvers, trainings.summed_up and trainings.whole.size <= SMALL), last[0]


def _null_starts(trainings: Trainings) -> list[Start]:
    whole = trainings.whole
    sigma = known_sigma(whole, whole.unit)
    if whole.family.vector:
        return [Start(null_start(problem), sigma) for problem in trainings.problems]
    intercepts = null_start(whole).reshape(whole.family.outputs, -1)[:, :1]
    firsts = (np.arange(problem.scaling.width) == 0 for problem in trainings.problems)
    return [Start((intercepts * first).ravel(), sigma) for first in firsts]


def _suits_passes(problem: Problem, rows: Block, lone: bool) -> bool:
    """Passes win where the rows overflow the cache, and compile least for one small fit."""
    if lone and problem.size <= min(200, max(len(rows), 60)):
        return True
    tall = problem.size <= min(MOST_ACTIVE, len(rows) / 20)
    return tall and len(rows) * problem.scaling.width > LARGE and rows.X.size > LARGE / 4


def _with_steps(problem: Problem, lams: Array, from_null: bool) -> Array:
    """The grid with further lambdas in its gaps: in small steps, few columns enter by mistake."""
    l1 = problem.penalty.l1
    if not l1.any():
        return lams
    # No standardised column's gradient exceeds the sd of the score.
    steepest = problem.moments[1].sd[0] * score_per_unit(problem)
    top = max(steepest / np.median(l1[l1 > 0]), lams[0]) if from_null else lams[0]
    steps = [lams]
    for high, low in pairwise(np.maximum([top, *lams], 1e-6 * top)):
        if low < WIDEST_STEP * high:
            count = int(np.ceil(np.log(low / high) / np.log(WIDEST_STEP)))
            steps.append(np.geomspace(high, low, count + 1)[1:-1])
    return lams if len(steps) == 1 else np.unique(np.concatenate(steps))[::-1].copy()


def _from_summary(
    problem: Problem, summary: Summary, start: Start, lams: Array, tolerance: float
) -> Solving:
    joined, hold = problem.scaling.gram(summary), start.sigma**2 / problem.n
    gram, linear = joined[:-1, :-1].copy(), joined[-1, :-1]
    sigmas = np.full(len(lams), start.sigma)
    if not (problem.penalty.l1.any() or problem.penalty.kink.any()):
        coefs = ridge_path(gram, linear, problem.penalty, lams, hold)
        return Solution(problem.scaling, coefs, sigmas)
    model, parts = Quadratic(gram, problem.penalty), []
    accuracy = Accuracy.of(problem, tolerance)
    batch = max(1, int(2e9 / len(gram) ** 3))
    for first in range(0, len(lams), batch):
        parts.append(
            model.minimise(linear, lams[first : first + batch], hold, accuracy, start.coef)
        )
        yield
    return Solution(problem.scaling, np.concatenate(parts), sigmas)


def _in_memory(
    problem: Problem,
    start: Start,
    fold: int,
    matrix: SharedRows | None,
    lams: Array,
    tolerance: float,
) -> Solving:
    """By Newton's method for as long as the active set can be factored, then by coordinates."""
    parts = []
    if matrix is not None:
        plain = problem
        if problem.family.vector:  # the matrix holds its `standardised` terms
            plain = problem.rescaled(matrix.scaling, given_blocks=problem.blocks)
        parts = yield from Screened(plain, matrix, fold, tolerance, start).solve(lams)
    done = sum(len(part.coefs) for part in parts)
    if done < len(lams):
        start = Solution.sparse(problem.scaling, parts).last(problem.scaling) if done else start
        parts += yield from solve_by_coordinates(problem, lams[done:], tolerance, start)
    return Solution.sparse(problem.scaling, parts)


def _sparse_folds(
    trainings: Trainings, starts: Sequence[Start], lams: Array, tolerance: float
) -> list[Solution]:
    """By coordinates, in teams of training sets that fill the cores and then a vector's lanes."""
    problems, shared = trainings.problems, SharedColumns.of(trainings.whole)
    labels, most = trainings.rows.collect().fold, max(LANES // shared.rows.outputs, 1)

    def solve(team: Array) -> Generator[None, None, list[Solution]]:
        descents = [
            CoordinateDescent(problems[k], shared, labels != k, tolerance, starts[k]) for k in team
        ]
        yield from descend_together(descents, lams, True)
        return [Solution.sparse(each.problem.scaling, each.path) for each in descents]

    count = min(cores() * -(-len(problems) // (most * cores())), len(problems))
    return list(chain(*_finish([*map(solve, np.array_split(np.arange(len(problems)), count))])))


def _in_row_space(problem: Problem, lams: Array, tolerance: float) -> Solving:
    """Ridge slopes lie in the span of the rows, so a wide problem equals a square one."""
    scaling, block, penalty = problem.scaling, problem.design.rows.collect(), problem.penalty
    first = scaling.first
    l2, loc = penalty.l2[first : scaling.width], penalty.loc[first : scaling.width]
    ones = int(scaling.intercept)
    Z = replace(scaling, vector=None).standardise(block).dense[:, ones:]
    free, centre = Z[:, l2 == 0], Z @ loc
    root = np.divide(1, np.sqrt(l2), out=np.zeros(l2.size), where=l2 > 0)
    Z *= root
    values, vectors = np.linalg.eigh(Z @ Z.T)
    kept = values > 1e-14 * values[-1]
    lengths, vectors = np.sqrt(values[kept]), vectors[:, kept]
    yield
    offset = centre if block.offset is None else centre + block.offset
    square = replace(block, X=np.c_[free, vectors * lengths], offset=offset, fold=None)
    factors = 1.0 * (np.arange(square.X.shape[1]) >= free.shape[1])
    fixed, kink = (part[first : scaling.width][l2 == 0] for part in (penalty.fixed, penalty.kink))
    own: list[Any] = [(int(j), Gaussian(scale=fixed[j] ** -0.5)) for j in np.flatnonzero(fixed)]
    own += [(int(j), Laplace(scale=1 / kink[j])) for j in np.flatnonzero(kink)]
    settings = replace(
        problem.settings,
        prior=Gaussian(),
        standardize=False,
        penalty_factors=factors,
        term_priors=tuple(own),
        focus=(),
        confounders=(),
    )
    [small] = solve_paths(
        Trainings.alone(Problem(replace(problem.design, rows=square), settings)), lams, tolerance
    )
    found = small.scaling.to_original(small.coefs).reshape(len(lams) * scaling.outputs, -1)
    coefs, split = np.empty((len(found), scaling.width)), ones + free.shape[1]
    coefs[:, :first] = (
        small.coefs[:, :first] if scaling.vector else found[:, :ones] - scaling.y_centre
    )
    coefs[:, first:] = (found[:, split:] / lengths @ vectors.T) @ Z * root + loc
    coefs[:, first + np.flatnonzero(l2 == 0)] += found[:, ones:split]
    return Solution(scaling, coefs.reshape(len(lams), -1), small.sigmas)


def _finish(solvers: Sequence[Generator[None, None, Result]], small: bool = False) -> list[Result]:
    """Run solvers on all cores, in rounds of half a second, between which Ctrl-C takes effect.

    `small` ones spend their time in Python, where threads would wait for each other.
    """
    results: dict[int, Result] = {}
    waiting, threads = deque(range(len(solvers))), 1 if small else min(cores(), len(solvers))

    def run(deadline: float) -> None:
        while time.monotonic() < deadline:
            try:
                k = waiting.popleft()
            except IndexError:
                return
            try:
                next(solvers[k])
            except StopIteration as done:
                results[k] = done.value
            else:
                # Few are under way, which saves memory. The last ones take turns, to end together.
                (waiting.append if len(waiting) < threads else waiting.appendleft)(k)

    with counter("Fitting", len(solvers), len(solvers) > 1) as advance:
        while waiting:
            before = len(results)
            list(in_threads(run, [time.monotonic() + 0.5] * threads))
            advance(len(results) - before)
    return [results[k] for k in range(len(solvers))]
