"""Newton's method with step halving. Each step costs one pass over the rows.

The step solves (information + the penalty's curvature) step = gradient. With the expected
information that is Fisher scoring, which for a canonical link is Newton's method itself.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.machine import require_memory
from bayesreg.mle.line_search import line_search
from bayesreg.mle.quick_gradient import quick_gradient
from bayesreg.problem import Problem
from bayesreg.problem.likelihood import Curvature, curvature
from bayesreg.problem.views import on_rows

MAX_STEPS = 200
TOLERANCE = 1e-15  # of the gain that a step promises, for each row
ROWS_FOR_A_START = 100  # for each coefficient


class Ascent(NamedTuple):
    """Where Newton's method stopped. `curvature` is from just before the last, tiny `step`."""

    coef: Array
    curvature: Curvature
    converged: bool
    step: Array
    iterations: int


def maximize(
    problem: Problem,
    precision: Array | float = 0.0,
    loc: Array | float = 0.0,
    start: Array | None = None,
    sigma: float = 1.0,
) -> tuple[Array, Curvature, bool]:
    """Maximise log-likelihood - sum(precision * (b - loc)^2) / 2 at a fixed sigma.

    Returns the standardised coefficients, the curvature of the likelihood alone there, and
    whether the search converged.
    """
    if start is None:
        start = first_guess(problem, few_rows(problem), precision, loc)
    return ascend(problem, partial(problem.curvature, sigma=sigma), start, precision, loc)[:3]


def ascend(
    problem: Problem,
    function: Callable[[Array], Curvature],
    start: Array,
    precision: Array | float = 0.0,
    loc: Array | float = 0.0,
    *,
    basis: Array | None = None,
    max_steps: int = MAX_STEPS,
    tolerance: float | None = None,
) -> Ascent:
    """Maximise a function, less a quadratic penalty.

    `start` holds the coefficients, then any further parameter. Steps stay in the span of `basis`.
    """
    require_memory(40 * start.size**2, "Newton's method", "Use a Laplace prior's map().")
    precision = np.broadcast_to(precision, start.shape)
    added = _added(problem, precision, start.size)

    def measure(coef: Array) -> tuple[Curvature, float, Array]:
        at, pull = function(coef), precision * (coef - loc)
        return at, at.value - float(pull @ (coef - loc)) / 2, at.gradient - pull

    def attempt(share: float) -> tuple[bool, tuple[Curvature, float, Array]]:
        with np.errstate(over="ignore", invalid="ignore"):
            trial = _, reached, slope = measure(coef + share * step)
        # Near the top, rounding hides a change of value, but the slope shows an overshoot.
        slack = 1.0 if gain < 1 else 1e-11 * abs(value)
        return reached >= value - slack and slope @ step >= -0.6 * gain, trial

    coef, (at, value, gradient) = start, measure(start)
    for iteration in range(1, max_steps + 1):
        step = _newton_step(at.information + added, gradient, basis)
        gain = gradient @ step  # the squared distance to the top, in standard errors
        if gain <= (tolerance or TOLERANCE * problem.n):
            return Ascent(coef + step, at, True, step, iteration)
        share, trial = line_search(attempt)
        if not share:
            break
        coef, (at, value, gradient) = coef + share * step, trial
    return Ascent(coef, at, bool(gain < 1e3 * TOLERANCE * problem.n), step, iteration)


def _added(problem: Problem, precision: Array | float, size: int) -> Array:
    """What joins the information: the penalty's curvature, and a pin for each blind direction."""
    diagonal = np.zeros(size) + precision
    return invertible(problem, np.diag(diagonal), diagonal[: size // problem.family.outputs] == 0)


def invertible(problem: Problem, information: Array, free: Array | bool = True) -> Array:
    """The information, with the family's blind directions pinned down in the `free` columns.

    Adding the projection onto those directions keeps each column's sum over the classes fixed.
    """
    family, pinned = problem.family, np.array(information, order="C")
    if family.rank == family.outputs:
        return pinned
    blocks = pinned.reshape((family.outputs, len(pinned) // family.outputs) * 2)
    np.einsum("kjmj->kmj", blocks)[:] += problem.n * family.blind[:, :, None] * free
    return pinned


def _newton_step(information: Array, gradient: Array, basis: Array | None) -> Array:
    if basis is not None:
        return basis @ _newton_step(basis.T @ information @ basis, gradient @ basis, None)
    if not gradient.size:
        return gradient
    _, step, failed = scipy.linalg.lapack.dposv(information, gradient)
    return np.linalg.lstsq(information, gradient)[0] if failed else step


def null_start(problem: Problem) -> Array:
    """No slopes, and the intercepts that match the outcome's mean."""
    family, start = problem.family, np.zeros((problem.family.outputs, problem.scaling.width))
    # Where y is eta plus noise, the scaling has already taken its mean and the offset from it.
    if problem.scaling.intercept and not problem.additive:
        start[:, 0] = family.null_eta(problem.moments[1].mean) - problem.mean_offset
    if (vector := problem.scaling.vector) is not None:
        start[0, : vector.start.size] = vector.start
    return start.ravel()


def few_rows(problem: Problem) -> Problem | None:
    """A random tenth or so of many rows, weighted to stand for all, where that saves time."""
    rows = problem.design.rows
    if problem.additive or not isinstance(rows, Block):  # least squares is the start
        return None
    if problem.family.vector or len(rows) < 5 * max(ROWS_FOR_A_START * problem.size, 3000):
        return None
    wanted = min(len(rows) // 10, 4 * ROWS_FOR_A_START * problem.size)
    sample = rows.take(np.sort(np.random.default_rng(0).integers(len(rows), size=wanted)))
    return on_rows(problem, replace(sample, weights=sample.weights * (len(rows) / wanted)))


def first_guess(
    problem: Problem,
    sample: Problem | None,
    precision: Array | float = 0.0,
    loc: Array | float = 0.0,
) -> Array:
    """The null model; or with many rows, a point so near the top that one Newton step will do.

    The `few_rows` give a first fit and a curvature. BFGS corrects both from gradients over all
    rows, which cost a fraction of the Gram matrix that a Newton step needs.
    """
    start = null_start(problem)
    if sample is None:
        return start
    function = partial(curvature, problem.family, sample.rows)
    rough = ascend(problem, function, start, precision, loc, max_steps=10, tolerance=5.0)
    if not rough.converged:
        return start
    information = rough.curvature.information + _added(problem, precision, start.size)
    coef, gain, step = rough.coef, np.inf, np.zeros(start.size)
    best, before = coef, np.zeros(start.size)
    likelihood_gradient = quick_gradient(problem)
    for _ in range(15):
        gradient = likelihood_gradient(coef) - precision * (coef - loc)
        if (bend := step @ (change := before - gradient)) > 0:
            expected = information @ step
            information += np.outer(change, change / bend)
            information -= np.outer(expected, expected / (step @ expected))
        step, before = _newton_step(information, gradient, None), gradient
        if not gradient @ step < gain / 2:
            break
        best, coef, gain = coef, coef + step, float(gradient @ step)
        if gain < 20 * TOLERANCE * problem.n:
            return coef
    return best
