"""Starts for a heavy-tailed likelihood that rows with far-out predictors cannot spoil.

Such rows drag least squares through themselves, where the likelihood has a second maximum. So each
start leaves out the rows that look remote, by one column or by their leverage, and then refits on
the rows with the smallest residuals, as least trimmed squares does.
"""

from itertools import islice

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.problem import Problem, StandardRows

MOST_ROWS, MOST_COLUMNS = 2000, 300
KEPT = 0.75  # a t distribution with 4 degrees of freedom gives way to a fifth of the rows
REMOTE = 4.0  # robust sds from a column's median
APART = 3.0  # residual scales, by which two fits differ in some row


def other_starts(problem: Problem) -> list[tuple[Array, float]]:
    """Coefficients and sigmas that may climb to another maximum than least squares does."""
    family, width = problem.family, problem.scaling.width
    if family.concave or not family.location or not 1 < width <= min(MOST_COLUMNS, problem.n / 4):
        return []
    Z, y = _some_rows(problem)
    summed = problem.least_squares
    usual = np.linalg.lstsq(summed.root, summed.target, rcond=1e-10)[0]
    leverage = np.square(Z @ np.linalg.pinv(summed.root, 1e-10)).sum(axis=1)
    lower, middle, upper = np.sort(Z, axis=0)[(len(Z) * np.arange(1, 4)) // 4]
    remote = ((np.abs(Z - middle) > REMOTE / 1.35 * (upper - lower)) & (upper > lower)).any(axis=1)
    subsets = [_smallest(leverage), *([~remote] if 0 < remote.mean() < 0.5 else [])]
    starts: list[tuple[Array, float]] = []
    for rows in subsets:
        coef, sigma = _fit(Z, y, rows, usual)
        if all(_apart(problem, coef - other) > APART * sigma for other, _ in [(usual, 0), *starts]):
            for _ in range(3):
                coef, sigma = _fit(Z, y, _smallest(np.abs(y - Z @ coef)), coef)
            starts.append((coef, max(sigma, 1e-6 * problem.unit)))
    return starts


def _some_rows(problem: Problem) -> tuple[Array, Array]:
    def spaced(block: Block) -> StandardRows:
        step = -(-len(block) // max(MOST_ROWS, 10 * problem.size))
        return problem.scaling.standardise(block.take(slice(None, None, step)))

    rows = problem.design.rows
    parts = [spaced(rows)] if isinstance(rows, Block) else list(islice(rows.map(spaced), 8))
    return np.vstack([part.dense for part in parts]), np.concatenate([part.y for part in parts])


def _smallest(values: Array) -> Array:
    return values <= np.partition(values, rank := int(KEPT * len(values)))[rank]


def _fit(Z: Array, y: Array, rows: Array, start: Array) -> tuple[Array, float]:
    """Least squares on some rows, left at `start` where they say nothing, and a robust scale."""
    kept = Z[rows]
    coef = start + np.linalg.lstsq(kept.T @ kept, (y[rows] - kept @ start) @ kept, rcond=1e-15)[0]
    return coef, 1.4826 * float(np.median(np.abs(y - Z @ coef)))


def _apart(problem: Problem, difference: Array) -> float:
    return float(max(problem.each_block(lambda rows: np.abs(rows.Z @ difference).max())))
