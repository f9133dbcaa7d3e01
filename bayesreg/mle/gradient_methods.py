"""Minimisers that need only a cost and its gradient: gradient descent, BFGS and CG."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.mle.line_search import line_search

Cost = Callable[[Array], tuple[float, Array]]

TOLERANCE = 1e-9  # of the largest entry of the gradient


class Minimised(NamedTuple):
    """Where a minimiser stopped, with the cost at the start and after each step."""

    point: Array
    costs: Array
    converged: bool


class DivergenceError(InputError):
    """The learning rate is too large. `cost_history` shows the cost until it rose."""

    cost_history: Array


def gradient_descent(cost: Cost, start: Array, rate: float | None, max_iter: int) -> Minimised:
    """Step against the gradient. Without a `rate`, start at 1 and halve it after an overshoot."""
    point, (value, gradient), size = start, cost(start), rate or 1.0
    costs = [value]

    def attempt(share: float) -> tuple[bool, tuple[float, Array]]:
        with np.errstate(over="ignore", invalid="ignore"):
            value, slope = cost(point - share * size * gradient)
        falls = value <= costs[-1] + rounding and slope @ gradient >= 0
        return bool(falls) or rate is not None, (value, slope)

    while len(costs) <= max_iter and np.abs(gradient).max(initial=0) > TOLERANCE:
        rounding = 1e-12 * (abs(costs[-1]) + 1)
        share, (value, slope) = line_search(attempt)
        size *= share
        point, gradient = point - size * gradient, slope
        costs.append(value)
        if not value <= costs[0] + rounding:
            raise _diverged(size, costs)
    return Minimised(point, np.array(costs), np.abs(gradient).max(initial=0) <= TOLERANCE)


def _diverged(rate: float, costs: list[float]) -> DivergenceError:
    error = DivergenceError(
        f"gradient descent diverged: at learning_rate={rate:g} the cost rose above its starting "
        f"value in step {len(costs) - 1}. Try {rate / 3:.2g}, or leave learning_rate out."
    )
    error.cost_history = np.array(costs)
    return error


def scipy_descent(method: str, cost: Cost, start: Array, max_iter: int) -> Minimised:
    """SciPy's "BFGS" or "CG"."""
    from scipy.optimize import minimize

    costs = [cost(start)[0]]
    if not start.size:
        return Minimised(start, np.array(costs), True)

    def record(intermediate_result: Any) -> None:
        costs.append(intermediate_result.fun)

    options = {"gtol": TOLERANCE, "maxiter": max_iter}
    with np.errstate(over="ignore", invalid="ignore"):
        found = minimize(cost, start, jac=True, method=method, callback=record, options=options)
    # Their line search compares costs, which stop changing before the gradient is that small.
    return Minimised(found.x, np.array(costs), np.abs(found.jac).max() <= 1e-6)
