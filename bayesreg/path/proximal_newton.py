"""Penalised paths by passes over the rows, for many rows or for rows that are not in memory.

Each step minimises a quadratic model of the likelihood plus the penalty. All folds take their
steps together, so that one pass, of two matrix products, serves them all.
"""

import math
import operator
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, lean_kernel
from bayesreg.data.rows import Block
from bayesreg.families import Family
from bayesreg.machine import in_threads, require_memory
from bayesreg.mle.extra_parameters import NEIGHBOURS, sigma_joins_mode, sigma_step
from bayesreg.mle.line_search import highest_accepted, line_search
from bayesreg.path.fold_problems import Basis, Trainings
from bayesreg.path.gram_solver import Quadratic
from bayesreg.path.solution import (
    MOST_STEPS,
    PATH_TOLERANCE,
    Accuracy,
    Solution,
    Start,
    not_converged,
    optimality,
    penalty_value,
    sigma_settled,
    tolerance_for,
)
from bayesreg.problem import Scaling, StandardRows
from bayesreg.problem.likelihood import curvature, row_derivatives

MOST_FOR_SECANTS = 150  # coefficients; past this, factoring at every step costs more than it saves
MIDDLE = NEIGHBOURS.index(1.0)  # of the log-likelihoods at neighbouring sigmas


class Query(NamedTuple):
    coef: Array
    sigma: float
    hessian: bool


class Reply(NamedTuple):
    """The log-likelihood and Newton's step in log(sigma); the rest is times sigma^2 / n."""

    value: float
    sigma_step: float
    gradient: Array
    hessian: Any  # None unless it was asked for


def solve_by_passes(
    trainings: Trainings, lams: Array, tolerance: float, starts: Sequence[Start]
) -> list[Solution]:
    """The path of each problem."""
    size = 40 * len(starts) * trainings.whole.size**2
    require_memory(size, "Newton's method", "Use fewer folds or columns.")
    rows = len(trainings.rows) if isinstance(trainings.rows, Block) else trainings.whole.n
    tolerance = tolerance_for(rows * trainings.whole.scaling.width, tolerance)
    passes, solutions = Passes(trainings), {}
    solvers = [_follow(passes, fold, lams, tolerance, start) for fold, start in enumerate(starts)]
    requests = {fold: next(solver) for fold, solver in enumerate(solvers)}
    while requests:
        for fold, reply in passes.answer(requests).items():
            try:
                requests[fold] = solvers[fold].send(reply)
            except StopIteration as done:
                solutions[fold] = done.value
                del requests[fold]
    return [solutions[fold] for fold in range(len(solvers))]


def _follow(
    passes: "Passes", fold: int, lams: Array, tolerance: float, start: Start
) -> Generator[Query, Reply, Solution]:
    """One problem's path. It yields the points at which the shared passes are to measure it."""
    problem, (coef, sigma) = passes.problems[fold], start
    penalty, accuracy = problem.penalty, Accuracy.of(problem, tolerance)
    coefs, sigmas = np.empty((len(lams), len(coef))), np.empty(len(lams))
    finer = Accuracy(min(tolerance, PATH_TOLERANCE) / 10, accuracy.floor)

    def attempt(share: float, asked: Query, reply: Reply) -> tuple[bool, tuple[Query, Reply]]:
        if share < 1:  # this is rare, so it has a pass of its own
            nearer = coef + share * (asked.coef - coef)
            asked = Query(nearer, sigma * math.exp(share * at.sigma_step), True)
            reply = passes.answer({fold: asked})[fold]
        bar = highest_accepted(cost, hold * at.value)
        reached = penalty_value(penalty, asked.coef, lam, hold) - hold * reply.value
        return reached <= bar, (asked, reply)

    at = yield Query(coef, sigma, True)
    model, past = Quadratic(at.hessian, penalty), deque[tuple[float, Array, Array]](maxlen=3)
    for k, lam in enumerate(lams):
        before = np.inf
        for steps in range(MOST_STEPS):
            hold = problem.hold(sigma)
            worst, limit = optimality(penalty, coef, at.gradient, lam, hold, accuracy)
            settled = worst <= limit and sigma_settled(sigma, at.sigma_step, accuracy)
            foreseen = None if steps or settled else _forecast(past, lam)
            point, gradient = foreseen or (coef, at.gradient)
            linear = gradient + model.gram @ point
            target = model.minimise(linear, lams[k : k + 1], hold, finer, coef.copy())[0]
            if settled:
                break
            cost = penalty_value(penalty, coef, lam, hold)
            rise = penalty_value(penalty, target, lam, hold) - cost
            if foreseen and rise >= at.gradient @ (target - coef):  # it does not lead downhill
                continue
            slow = passes.moves_sigma or (steps > 1 and worst > 0.1 * before) or len(lams) == 1
            asked = Query(target, sigma * math.exp(at.sigma_step), slow)
            _, ((target, sigma, _), trial) = line_search(attempt, asked, (yield asked))
            if trial.hessian is not None:
                model = Quadratic(trial.hessian, penalty)
            elif len(coef) <= MOST_FOR_SECANTS:
                hessian = _secant_update(model.gram, target - coef, at.gradient - trial.gradient)
                model = Quadratic(hessian, penalty)
            coef, at, before = target, trial, worst
        else:
            raise not_converged(lam)
        # The last step needs no pass, and gains another digit or two.
        coefs[k], sigmas[k] = target, sigma
        past.append((lam, coef, at.gradient))
    return Solution(problem.scaling, coefs, sigmas)


def _forecast(past: Sequence[tuple[float, Array, Array]], lam: float) -> tuple[Array, Array] | None:
    """The coefficients and their gradient at lambda, by the polynomial through their last values.

    The step from there is so short that the Hessian's error hardly counts, and one pass often does.
    """
    if len(past) < 2 or lam - past[-1][0] < 1.5 * (past[-1][0] - past[-2][0]):
        return None
    lams, coefs, gradients = zip(*past, strict=True)
    weights = [math.prod((lam - b) / (a - b) for b in lams if b != a) for a in lams]
    return np.dot(weights, coefs), np.dot(weights, gradients)


def _secant_update(hessian: Array, move: Array, change: Array) -> Array:
    """BFGS: the Hessian then keeps up with the path in the direction of travel."""
    predicted = hessian @ move
    modelled, measured = predicted @ move, change @ move
    if not 0 < 0.1 * modelled < measured < 10 * modelled:
        return hessian
    removed, added = predicted / np.sqrt(modelled), change / np.sqrt(measured)
    return hessian - removed * removed[:, None] + added * added[:, None]


class Passes:
    """Measures the likelihood of all training sets at once, on the columns of the whole."""

    def __init__(self, trainings: Trainings) -> None:
        self.problems, self.family = trainings.problems, trainings.whole.family
        self.moves_sigma = sigma_joins_mode(trainings.whole)
        rows, scaling = trainings.rows, trainings.whole.scaling
        self.bases = [Basis.between(problem.scaling, scaling) for problem in self.problems]
        self.visit: Callable[..., Iterator[Any]]
        if isinstance(rows, Block):
            blocks = list(rows.map(partial(_labelled, scaling, _by_column)))
            self.visit = lambda work: in_threads(lambda pair: work(*pair), blocks)
        else:
            self.visit = lambda work: rows.map(partial(_labelled, scaling, work))

    def answer(self, requests: dict[int, Query]) -> dict[int, Reply]:
        """One pass, for the problems that ask."""
        coefs = np.array([self.bases[k].to_whole(asked.coef) for k, asked in requests.items()])
        sigmas = np.array([asked.sigma for asked in requests.values()])
        wanted = [i for i, asked in enumerate(requests.values()) if asked.hessian]
        left_out = np.array([k if k < len(self.problems) - 1 else -2 for k in requests])
        work = partial(_measure, self.family, self.moves_sigma, coefs, sigmas, left_out, wanted)
        values, gradients, hessians = reduce(
            lambda a, b: tuple(map(operator.add, a, b)), self.visit(work)
        )
        replies = {}
        for i, fold in enumerate(requests):
            pull_back = self.bases[fold].pull_back
            factor, hessian = self.problems[fold].hold(sigmas[i]), None
            if i in wanted:
                hessian = factor * pull_back(pull_back(hessians[wanted.index(i)]).T)
            gradient = factor * pull_back(gradients[i])
            step = sigma_step(*values[i]) if self.moves_sigma else 0.0
            replies[fold] = Reply(values[i, MIDDLE], step, gradient, hessian)
        return replies


def _labelled(scaling: Scaling, work: Callable[..., Any], block: Block) -> Any:
    rows = scaling.standardise(block)
    lone = block.fold is None or rows.terms is not None
    return work(rows, np.full(len(rows.y), -1) if lone else np.asarray(block.fold, np.int64))


def _by_column(rows: StandardRows, folds: Array) -> tuple[StandardRows, Array]:
    """BLAS is quicker with rows that are kept column by column."""
    return rows if rows.sparse else replace(rows, Z=np.asfortranarray(rows.Z)), folds


def _measure(
    family: Family,
    moves_sigma: bool,
    coefs: Array,
    sigmas: Array,
    left_out: Array,
    wanted: list[int],
    rows: StandardRows,
    folds: Array,
) -> tuple[Array, Array, Array]:
    """One block's share of the log-likelihoods, the gradients and the wanted Hessians."""
    eta, weights = (
        np.ascontiguousarray(rows.eta(coefs)),
        rows.weights * (folds != left_out[:, None]),
    )
    values, score, curvature = derive(family, rows.y, weights, eta, sigmas, moves_sigma)
    gradients = (score.reshape(-1, len(folds)) @ rows.Z).reshape(coefs.shape)
    hessians = [
        hessian_of(family, replace(rows, weights=weights[i]), coefs[i], sigmas[i], curvature[i])
        for i in wanted
    ]
    return values, gradients, np.array(hessians)


def hessian_of(family: Family, rows: StandardRows, coef: Array, sigma: float, own: Array) -> Array:
    """The compiled loop gives each output's `own` curvature, and the family that between them."""
    if family.timed:
        return curvature(family, rows, coef).information
    blocks = np.empty((rows.outputs, rows.Z.shape[1]) * 2)
    information = cache(lambda: row_derivatives(family, rows, coef, sigma)[1])
    for k, bends in enumerate(own):
        blocks[k, :, k] = replace(rows, weights=bends).gram()
    for k, m in combinations(range(rows.outputs), 2):  # classes compete, so these are negative
        blocks[k, :, m] = blocks[m, :, k] = -rows.gram(-information()[k, m])
    return blocks.reshape(coef.size, coef.size)


def derive(
    family: Family, y: Array, weights: Array, eta: Array, sigmas: Array, moves_sigma: bool
) -> tuple[Array, Array, Array]:
    """Run the family's compiled loop for (problems, rows) weights, and eta with its outputs.

    Returns (problems, 3) log-likelihoods, of which only the `MIDDLE` is filled unless sigma moves,
    and the weighted scores and curvatures, in the shape of eta.
    """
    values, by_row = np.zeros((3, len(eta))), (np.empty_like(eta), np.empty_like(eta))
    given = family.compiled("derivatives"), family.constant, y, weights, eta
    # The middle comes last, so that its derivatives are the ones that stay.
    for place in (MIDDLE - 1, MIDDLE + 1, MIDDLE) if moves_sigma else (MIDDLE,):
        _derive(*given, NEIGHBOURS[place] * sigmas, values[place], *by_row)
    return values.T, *by_row


@lean_kernel
def _derive(
    compiled: Any,
    constant: float,
    y: Array,
    weights: Array,
    eta: Array,
    sigmas: Array,
    values: Array,
    score: Array,
    curvature: Array,
) -> None:
    for k in range(len(eta)):
        values[k] = compiled(eta[k], y, weights[k], sigmas[k], constant, score[k], curvature[k])
