"""The step-halving line search of every solver, in Python and in kernels."""

from collections.abc import Callable
from typing import Any

from bayesreg.arrays import shared

MOST_HALVINGS = 60


@shared
def line_search(attempt: Callable[..., tuple[bool, Any]], *arguments: Any) -> tuple[float, Any]:
    """Try the shares 1, 1/2, 1/4 and so on of a step, until one is accepted.

    `attempt(share, *arguments)` returns whether it accepts that share, and what it found there.
    In a kernel, it must be `shared` too. Returns the share, or 0 if none is accepted, and what the
    last attempt found.

    Examples
    --------
    >>> line_search(lambda share: (10 * share < 3, 10 * share))
    (0.25, 2.5)
    """
    share = 1.0
    for _ in range(MOST_HALVINGS):
        accepted, found = attempt(share, *arguments)
        if accepted:
            return share, found
        share /= 2
    return 0.0, found


@shared
def highest_accepted(penalty: float, log_likelihood: float) -> float:
    """The most that penalty - log-likelihood may be after a step: as now, but for rounding."""
    objective = penalty - log_likelihood
    return objective + 1e-12 * (abs(objective) + abs(log_likelihood))
