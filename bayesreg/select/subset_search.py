"""The best subset of terms of every size, by branch and bound.

A node of the search has terms that are in, terms that are out and terms that are open. No subset
below it fits better than all of its terms that are not out, so it is abandoned when that fit is no
better than the best one known of the smallest size below it. The search branches on the open term
whose loss would hurt most, which raises that bound soonest. Sets of terms are bit masks.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayesreg.arrays import Array, step

FITS_BETWEEN_PAUSES = 200


class Terms(NamedTuple):
    """Term t has the columns `starts[t]:starts[t + 1]`, and enters only with the set `needs[t]`."""

    starts: Array
    needs: Array

    def members(self, subset: int) -> list[int]:
        return [t for t in range(len(self.needs)) if subset >> t & 1]

    def columns(self, subset: int) -> Array:
        """Which columns belong to a set of terms."""
        return np.repeat(subset >> np.arange(len(self.needs)) & 1, np.diff(self.starts)) > 0


class Best(NamedTuple):
    """For each number of columns, the least loss with at most that many, and its set of terms."""

    losses: Array
    subsets: Array

    @classmethod
    def up_to(cls, size: int) -> "Best":
        return cls(np.full(size + 1, np.inf), np.zeros(size + 1, np.int64))


class Fitted(NamedTuple):
    """The fit of a set of terms.

    `harm` estimates how much the loss would rise without each column. `coef` is zero outside the
    mask `kept`, and `covariance` is for the coefficients in it.
    """

    loss: float
    harm: Array
    coef: Array
    kept: Array
    covariance: Array


def record(best: Best, needs: Array, subset: int, size: int, loss: float) -> None:
    """Keep a set of terms if it is the best so far, and has what its interactions need."""
    if size >= len(best.losses) or loss >= best.losses[size]:
        return
    for term in range(len(needs)):
        if subset >> term & 1 and needs[term] & ~subset:
            return
    for larger in range(size, len(best.losses)):
        if loss < best.losses[larger]:
            best.losses[larger], best.subsets[larger] = loss, subset


compiled_record = step(record)


def search(fit: Callable[[int, Fitted | None], Fitted], terms: Terms, best: Best) -> Iterator[None]:
    """Fill `best`, given any way to `fit(subset, fit of a larger set)`. Pause now and then."""
    widths, fits = np.diff(terms.starts), 0

    def fitted(subset: int, larger: Fitted | None) -> Fitted:
        result = fit(subset, larger)
        record(best, terms.needs, subset, int(terms.columns(subset).sum()), result.loss)
        return result

    def promising(size: int, bound: Fitted) -> bool:
        return size < len(best.losses) and bound.loss < best.losses[size]

    everything = (1 << len(widths)) - 1
    fitted(0, None)
    # A node is stale if terms have gone out since its bound was fitted.
    stack = [(0, 0, everything, fitted(everything, None), False)]
    while stack:
        inside, size, undecided, bound, stale = stack.pop()
        if stale and promising(size + bool(undecided), bound):
            bound, fits = fitted(inside | undecided, bound), fits + 1
            if fits % FITS_BETWEEN_PAUSES == 0:
                yield
        if not undecided or not promising(size + 1, bound):
            continue
        harm = np.add.reduceat(bound.harm, terms.starts[:-1])
        term = max(terms.members(undecided), key=harm.__getitem__)
        more, rest = inside | 1 << term, undecided & ~(1 << term)
        dependent = sum(1 << t for t, needs in enumerate(terms.needs) if needs >> term & 1)
        if rest & ~dependent and not inside & dependent:
            stack.append((inside, size, rest & ~dependent, bound, True))
        if rest:
            stack.append((more, size + widths[term], 0, bound, True))
            stack.append((more, size + widths[term], rest, bound, False))
