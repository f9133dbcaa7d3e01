"""Penalised paths by passes over the rows, for many rows or for rows that are not in memory.

Each step minimises a quadratic model of the likelihood plus the penalty. All folds take their
steps together, so that one pass, of two matrix products, serves them all.
"""

import operator
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, kernel
from bayesreg.data.rows import Block
from bayesreg.families import Family
from bayesreg.machine import in_threads, require_memory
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
    sigma_rate,
    tolerance_for,
)
from bayesreg.problem import Problem, Scaling, StandardRows

MOST_FOR_SECANTS = 150  # coefficients; past this, factoring at every step costs more than it saves


class Request(NamedTuple):
    coef: Array
    sigma: float
    hessian: bool


class Reply(NamedTuple):
    """Of sigma^2 times the mean log-likelihood. `spread` is mean(score * residual)."""

    value: float
    spread: float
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
    solvers = [
        _follow(problem, lams, Accuracy.of(problem, tolerance), start)
        for problem, start in zip(trainings.problems, starts, strict=True)
    ]
    requests = {fold: next(solver) for fold, solver in enumerate(solvers)}
    passes, solutions = Passes(trainings), {}
    while requests:
        for fold, reply in passes.answer(requests).items():
            try:
                requests[fold] = solvers[fold].send(reply)
            except StopIteration as done:
                solutions[fold] = done.value
                del requests[fold]
    return [solutions[fold] for fold in range(len(solvers))]


def _follow(
    problem: Problem, lams: Array, accuracy: Accuracy, start: Start
) -> Generator[Request, Reply, Solution]:
    penalty, rate, (coef, sigma) = problem.penalty, sigma_rate(problem), start
    coefs, sigmas = np.empty((len(lams), len(coef))), np.empty(len(lams))
    finer = Accuracy(min(accuracy.tolerance, PATH_TOLERANCE) / 10, accuracy.floor)
    at = yield Request(coef, sigma, True)
    model = Quadratic(at.hessian, penalty)
    for k, lam in enumerate(lams):
        before = np.inf
        for attempt in range(MOST_STEPS):
            hold, drift = sigma**2 / problem.n, rate * np.log(max(at.spread, 1e-4))
            worst, limit = optimality(penalty, coef, at.gradient, lam, hold, accuracy)
            linear = at.gradient + model.gram @ coef
            target = model.minimise(linear, lams[k : k + 1], hold, finer, coef.copy())[0]
            if worst <= limit and (abs(drift) <= accuracy.tolerance or sigma <= accuracy.floor):
                break
            sigma *= np.exp(drift)
            slow = bool(rate) or (attempt > 1 and worst > 0.1 * before) or len(lams) == 1
            bar = penalty_value(penalty, coef, lam, hold) - at.value
            trial = yield Request(target, sigma, slow)
            # Where sigma moves, the values cannot be compared, but the model bounds the loss.
            for _ in range(0 if rate else 60):
                reached = penalty_value(penalty, target, lam, hold) - trial.value
                if reached <= bar + 1e-12 * (abs(bar) + abs(at.value)):
                    break
                target = (coef + target) / 2
                trial = yield Request(target, sigma, True)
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
    return Solution(problem.scaling, coefs, sigmas)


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
        rows, scaling = trainings.rows, trainings.whole.scaling
        self.bases = [Basis.between(problem.scaling, scaling) for problem in self.problems]
        self.visit: Callable[..., Iterator[Any]]
        if isinstance(rows, Block):
            blocks = list(rows.map(partial(_labelled, scaling, lambda *pair: pair)))
            self.visit = lambda work: in_threads(lambda pair: work(*pair), blocks)
        else:
            self.visit = lambda work: rows.map(partial(_labelled, scaling, work))

    def answer(self, requests: dict[int, Request]) -> dict[int, Reply]:
        """One pass, for the problems that ask."""
        coefs = np.array([self.bases[k].to_whole(asked.coef) for k, asked in requests.items()])
        sigmas = np.array([asked.sigma for asked in requests.values()])
        wanted = [i for i, asked in enumerate(requests.values()) if asked.hessian]
        left_out = np.array([k if k < len(self.problems) - 1 else -2 for k in requests])
        work = partial(_measure, self.family, coefs, sigmas, left_out, wanted)
        totals, gradients, hessians = reduce(
            lambda a, b: tuple(map(operator.add, a, b)), self.visit(work)
        )
        replies = {}
        for i, fold in enumerate(requests):
            n, pull_back = self.problems[fold].n, self.bases[fold].pull_back
            factor, hessian = sigmas[i] ** 2 / n, None
            if i in wanted:
                hessian = factor * pull_back(pull_back(hessians[wanted.index(i)]).T)
            gradient = factor * pull_back(gradients[i])
            replies[fold] = Reply(factor * totals[i, 0], totals[i, 1] / n, gradient, hessian)
        return replies


def _labelled(scaling: Scaling, work: Callable[..., Any], block: Block) -> Any:
    folds = np.full(len(block), -1) if block.fold is None else block.fold.astype(np.int64)
    return work(scaling.standardise(block), folds)


def _measure(
    family: Family,
    coefs: Array,
    sigmas: Array,
    left_out: Array,
    wanted: list[int],
    rows: StandardRows,
    folds: Array,
) -> tuple[Array, Array, Array]:
    """One block's share of the totals, the gradients and the wanted Hessians."""
    eta = np.ascontiguousarray(rows.eta(coefs))
    totals, score, curvature = row_derivatives(family, rows, eta, sigmas, folds, left_out)
    gradients = (score.reshape(-1, len(folds)) @ rows.Z).reshape(coefs.shape)
    hessians = np.empty((len(wanted), coefs.shape[1], coefs.shape[1]))
    for hessian, i in zip(hessians, wanted, strict=True):
        if family.outputs == 1:
            hessian[:] = replace(rows, weights=curvature[i, 0]).gram()
        else:
            hessian[:] = rows.gram(family.derivatives(rows.y, eta[i])[1] * (folds != left_out[i]))
    return totals, gradients, hessians


def row_derivatives(
    family: Family, rows: StandardRows, eta: Array, sigmas: Array, *labels: Array
) -> tuple[Array, Array, Array]:
    """For (problems, outputs, rows) eta: the log-likelihood beside sum(score * residual), the
    weighted scores and the curvatures. `labels` are the rows' folds and each problem's own."""
    folds, left_out = labels or (np.zeros(len(rows.y), np.int64), np.ones(len(eta), np.int64))
    score, curvature, totals = np.empty_like(eta), np.empty_like(eta), np.zeros((len(eta), 2))
    outcome = rows.y, rows.weights, folds, left_out, np.empty(len(folds))
    compiled = family.compiled_derivatives()
    _derive(compiled, eta, *outcome, sigmas, family.constant, score, curvature, totals)
    return totals, score, curvature


@kernel
def _derive(
    compiled: Any,
    eta: Array,
    y: Array,
    weights: Array,
    folds: Array,
    left_out: Array,
    kept: Array,
    sigmas: Array,
    constant: float,
    score: Array,
    curvature: Array,
    totals: Array,
) -> None:
    """eta, score and curvature are (problems, outputs, rows)."""
    for k in range(len(eta)):
        for i in range(y.size):
            kept[i] = weights[i] if folds[i] != left_out[k] else 0.0
        totals[k, 0] = compiled(eta[k], y, kept, sigmas[k], constant, score[k], curvature[k])
        spread = 0.0
        for i in range(y.size):
            spread += score[k, 0, i] * (y[i] - eta[k, 0, i])
        totals[k, 1] = spread
