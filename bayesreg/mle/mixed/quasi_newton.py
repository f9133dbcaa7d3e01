"""Minimise a deviance by BFGS, and confirm the minimum with the Hessian."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.mle.mixed.blocked_cholesky import BlockedCholesky

MOST_STEPS, MOST_HALVINGS, MOST_RESTARTS = 300, 25, 6
NUDGE = 2e-5  # of the Hessian's differences, in standard errors or thereabouts
SETTLED, ACCEPTABLE = 1e-9, 1e-4  # the fall in the deviance that is left
FLAT = 1e-4  # a curvature, as a share of the one that was expected


class Evaluation(NamedTuple):
    """The likelihood at one point.

    Attributes
    ----------
    deviance, gradient
        -2 log-likelihood, less the terms of y alone, and its gradient in the `point`.
    modes, factor, weights
        The likeliest standard normal effects, their precision, and each row's share of it.
    covariance
        Of the coefficients, where they have been solved for.
    """

    point: Array
    deviance: float
    gradient: Array
    coef: Array
    sigma: float
    modes: Array
    factor: BlockedCholesky
    weights: Array
    covariance: Array | None = None


Objective = Callable[[Array], Evaluation]


class Minimum(NamedTuple):
    """`inverse_root` R gives the inverse Hessian R @ R.T, without any flat directions.

    `changes` holds the derivative of the coefficients' covariance along each column of R.
    """

    at: Evaluation
    inverse_root: Array
    changes: Array | None


def attempt(objective: Objective, point: Array) -> Evaluation | None:
    """None where the point is too far out to evaluate."""
    try:
        with np.errstate(all="ignore"):
            found = objective(point)
    except np.linalg.LinAlgError:
        return None
    return found if math.isfinite(found.deviance + found.gradient.sum()) else None


def descend(
    objective: Objective, at: Evaluation, inverse: Array, tolerance: float, bounded: int
) -> Evaluation:
    """BFGS, which updates the `inverse` Hessian. The first `bounded` values move by at most 1."""
    for _ in range(MOST_STEPS):
        step = -inverse @ at.gradient
        if not -step @ at.gradient > tolerance:
            break
        step /= max(np.abs(step[:bounded]).max(), 1)
        noise = 1e-13 * abs(at.deviance)
        for _ in range(MOST_HALVINGS):
            new = attempt(objective, at.point + step)
            if new is not None and new.deviance <= at.deviance + 1e-4 * step @ at.gradient + noise:
                break
            step /= 3
        else:
            break
        promised = -step @ at.gradient
        change, fall, at = new.gradient - at.gradient, at.deviance - new.deviance, new
        if (curvature := step @ change) > 0:
            pulled = inverse @ change / curvature
            inverse += np.outer(step, step * (1 + change @ pulled) / curvature - pulled)
            inverse -= np.outer(pulled, step)
        else:  # the deviance is concave here, so longer steps are safe
            inverse += 2 * np.outer(step, step) / promised
        if fall <= noise and -step @ at.gradient < noise:
            break
    return at


def minimise(
    objective: Objective, at: Evaluation, scale: Array, inverse: Array, bounded: int
) -> Minimum:
    """`inverse` is BFGS's, and the columns of `scale` are about one standard error long."""
    for _ in range(MOST_RESTARTS):
        at = descend(objective, at, inverse, SETTLED, bounded)
        # The gradient's rounding error grows with the deviance.
        nudge, slopes, covariances = NUDGE * max(abs(at.deviance), 1) ** 0.25, [], []
        for direction in scale.T:
            beside = objective(at.point + nudge * direction)
            slopes.append((beside.gradient - at.gradient) @ scale / nudge)
            if at.covariance is not None:
                covariances.append((beside.covariance - at.covariance) / nudge)
        values, vectors = np.linalg.eigh((np.array(slopes) + np.array(slopes).T) / 2)
        root = scale @ vectors / np.sqrt(np.maximum(np.abs(values), FLAT))
        inverse, left = root @ root.T, np.square(at.gradient @ root).sum()
        if values[0] < -10 * FLAT:  # a saddle, such as an sd of zero that should not be
            tries = (attempt(objective, at.point + k * scale @ vectors[:, 0]) for k in (0.3, -0.3))
            lower = [new for new in tries if new and new.deviance < at.deviance - SETTLED]
            if lower:
                at = lower[0]
                continue
        if left < 100 * SETTLED:
            break
    if not left < ACCEPTABLE:
        raise InputError(
            "the search for the likeliest group-level sds did not settle. Use fewer group-level "
            "terms, or sample()."
        )
    curved, changes = values > FLAT, None
    if covariances:
        changes = np.tensordot((vectors[:, curved] / np.sqrt(values[curved])).T, covariances, 1)
    return Minimum(at, root[:, curved], changes)
