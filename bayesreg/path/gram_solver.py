"""Penalised least squares from a Gram matrix, so that the number of rows drops out.

The gradient is linear - gram @ b, so one step of the active set is exact until a sign changes.
"""

from typing import Any

import numpy as np
import scipy.linalg

from bayesreg.arrays import Array, lean_kernel
from bayesreg.path.active_set import ActiveSet, clear, descend, enter, index, measure, wants_in
from bayesreg.path.solution import MOST_STEPS, Accuracy, not_converged
from bayesreg.problem import Penalty


class Quadratic:
    """Minimises b' gram b / 2 - linear' b + penalty. Its factor carries over between calls."""

    def __init__(self, gram: Array, penalty: Penalty) -> None:
        self.gram, self.penalty = gram, penalty
        self.active = ActiveSet.empty(len(gram), len(gram))
        self.everything = np.arange(len(gram), dtype=np.uint64)

    def minimise(
        self, linear: Array, lams: Array, hold: float, accuracy: Accuracy, coef: Array
    ) -> Array:
        """(lams, size) solutions. `coef` is the start, and is left at the last of them."""
        path = np.empty((len(lams), len(coef)))
        state = self.active, self.everything, coef, np.empty(len(coef))
        solved = _follow(self.gram, linear, self.penalty, lams, hold, *accuracy, *state, path)
        if solved < len(lams):
            raise not_converged(lams[solved])
        return path


@lean_kernel
def _follow(
    gram: Array,
    linear: Array,
    penalty: Penalty,
    lams: Array,
    hold: float,
    tolerance: float,
    floor: float,
    active: Any,
    everything: Array,
    coef: Array,
    gradient: Array,
    path: Array,
) -> int:
    """Fill `path`, and return the number of lambdas that are solved."""
    size = index(coef.size)
    for k in range(lams.size):
        lam, before = lams[k], np.inf
        for attempt in range(MOST_STEPS + 1):
            noise = floor
            for i in range(size):
                gradient[i] = linear[i]
            for j in range(size):
                value = coef[j]
                if value != 0:
                    noise += 1e-15 * abs(value) * gram[j, j]
                    for i in range(size):
                        gradient[i] -= value * gram[j, i]
            worst, strongest = measure(active, everything, gradient, coef, penalty, lam, hold)
            limit = tolerance * strongest + noise
            if worst <= limit:
                break
            if attempt == MOST_STEPS:
                return k
            # The factor holds the ridge of an earlier lambda, until that slows the descent.
            if attempt % 4 == 3 and worst > 0.01 * before:
                clear(active)
            before = worst if attempt % 4 == 1 else before
            # At a new lambda, the members move first: that settles most who seem to want in.
            bar = np.inf if attempt == 0 else limit
            for j in range(size):
                if wants_in(active, j, coef, penalty.loc, bar):
                    for i in range(active.filled[0]):
                        active.column[i] = gram[j, active.members[i]]
                    enter(active, j, gram[j, j] + lam * penalty.l2[j] + hold * penalty.fixed[j])
            descend(active, coef, penalty.loc, 1.0)
        for i in range(size):
            path[k, i] = coef[i]
    return lams.size


def ridge_path(gram: Array, linear: Array, penalty: Penalty, lams: Array, hold: float) -> Array:
    """(lams, size) solutions without an l1 part, all from one eigendecomposition."""
    linear, gram = linear - gram @ penalty.loc, gram + np.diag(hold * penalty.fixed)
    if len(lams) == 1 and lams[0] > 0 and len(gram):
        _, coef, failed = scipy.linalg.lapack.dposv(gram + np.diag(lams * penalty.l2), linear)
        if not failed:
            return coef[None] + penalty.loc
    shrunk, free = penalty.l2 > 0, penalty.l2 == 0
    # The unpenalised coefficients are a linear function of the others, and are taken out.
    coupling = gram[np.ix_(free, shrunk)]
    taken = np.linalg.lstsq(gram[np.ix_(free, free)], np.c_[linear[free], coupling])[0]
    gram = gram[np.ix_(shrunk, shrunk)] - coupling.T @ taken[:, 1:]
    linear = linear[shrunk] - coupling.T @ taken[:, 0]
    root = penalty.l2[shrunk] ** -0.5
    # With the largest entries first, columns on very different scales keep their digits.
    order = np.argsort(-root, kind="stable")
    values, vectors = np.linalg.eigh((gram * root * root[:, None])[np.ix_(order, order)])
    vectors = vectors[np.argsort(order)] * root[:, None]
    path = np.empty((len(lams), len(shrunk)))
    path[:, shrunk] = (linear @ vectors / (np.maximum(values, 0) + lams[:, None])) @ vectors.T
    path[:, free] = taken[:, 0] - path[:, shrunk] @ taken[:, 1:].T
    return path + penalty.loc
