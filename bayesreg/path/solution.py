"""What the solvers of a penalised path share: when to stop, and the form of the answer."""

import math
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.summary import Summary
from bayesreg.errors import InputError
from bayesreg.problem import Penalty, Problem, Scaling

PATH_TOLERANCE = 1e-6
EXACT_TOLERANCE = 1e-10  # for a single fit
LARGE_TOLERANCE, MANY_VALUES = 8e-4, 500_000
MOST_STEPS = 2000  # for one lambda


class Accuracy(NamedTuple):
    """Stop when no optimality condition is off by more than `tolerance` times the penalty's
    strongest pull (for a LASSO, lambda), plus `floor`, which stands for rounding error."""

    tolerance: float
    floor: float

    @classmethod
    def of(cls, problem: Problem, tolerance: float) -> "Accuracy":
        y = problem.moments[1]
        size = math.hypot(y.sd[0], y.mean[0] - problem.scaling.y_centre)
        return cls(tolerance, 1e-13 * (size or problem.unit))


class Solution(NamedTuple):
    """Standardised (lams, size) coefficients and (lams,) sigmas.

    `scaling` may leave out columns whose coefficients are zero throughout.
    """

    scaling: Scaling
    coefs: Array
    sigmas: Array

    @classmethod
    def sparse(cls, scaling: Scaling, parts: Sequence["Stretch"]) -> "Solution":
        """Join consecutive stretches of a path, keeping only the columns that they use."""
        first, width = int(scaling.intercept), scaling.width
        keep = np.arange(width) < first
        for part in parts:
            keep[part.ids[part.coefs.any(axis=0)] % width] = True
        wanted = np.tile(keep, scaling.outputs)
        places, row = np.cumsum(wanted) - 1, 0
        coefs = np.zeros((sum(len(part.coefs) for part in parts), wanted.sum()))
        for ids, values, _ in parts:
            taken = wanted[ids]
            coefs[row : row + len(values), places[ids[taken]]] = values[:, taken]
            row += len(values)
        used, slopes = scaling.used.copy(), keep[first:]
        used[scaling.used] = slopes
        fewer = replace(
            scaling, used=used, centre=scaling.centre[slopes], scale=scaling.scale[slopes]
        )
        return cls(fewer, coefs, np.concatenate([part.sigmas for part in parts]))

    def take(self, lams: Array | slice) -> "Solution":
        """The solutions at these positions of the grid."""
        return Solution(self.scaling, self.coefs[lams], self.sigmas[lams])

    def mean_square(self, summary: Summary) -> Array:
        """The mean squared residual of some rows at each lambda."""
        gram = self.scaling.gram(summary)
        linear = self.coefs @ gram[:-1, :-1] - 2 * gram[-1, :-1]
        return np.maximum((linear * self.coefs).sum(axis=1) + gram[-1, -1], 0)

    def stretch(self, scaling: Scaling) -> "Stretch":
        """The same solutions, numbered as the coefficients of a scaling that has every column."""
        ids = np.searchsorted(scaling.positions, self.scaling.positions)
        return Stretch(ids, self.coefs, self.sigmas)

    def last(self, scaling: Scaling) -> "Start":
        """The last solution, with its zeros filled in."""
        coef = np.zeros(scaling.outputs * scaling.width)
        coef[self.stretch(scaling).ids] = self.coefs[-1]
        return Start(coef, float(self.sigmas[-1]))


class Stretch(NamedTuple):
    """Part of a path: the (lams, ids) values of some coefficients. The others are zero."""

    ids: Array
    coefs: Array
    sigmas: Array


class Start(NamedTuple):
    """Where a solver sets out from."""

    coef: Array
    sigma: float


# A solver pauses now and then, so that Ctrl-C can stop it between two calls of a kernel.
Solving = Generator[None, None, Solution]


def tolerance_for(values: float, tolerance: float) -> float:
    """Where each step visits many values, a path's last digits cost more than they are worth."""
    return LARGE_TOLERANCE if values > MANY_VALUES and tolerance == PATH_TOLERANCE else tolerance


def learns_sigma(problem: Problem) -> bool:
    """Whether the mode depends on a sigma that must be found along with it."""
    if not problem.family.has_sigma or isinstance(problem.settings.sigma, float):
        return False
    return not problem.family.quadratic or problem.settings.intercept.scale is not None


def sigma_rate(problem: Problem) -> float:
    """The step in log(sigma) for each unit of log(mean(score * residual)), or 0 if it is fixed.

    In a location-scale family that mean is 1 at the likeliest sigma, and this step is Newton's.
    """
    return 1 / problem.family.fit_sigma(np.ones(1), np.ones(1))[1] if learns_sigma(problem) else 0.0


def penalty_value(penalty: Penalty, coef: Array, lam: float, hold: float) -> float:
    """The penalty at lambda; `hold`, which is sigma^2 / n, multiplies the intercept's precision."""
    ridge = lam * penalty.l2 + hold * penalty.fixed
    return float(lam * penalty.l1 @ np.abs(coef) + ridge @ (coef - penalty.loc) ** 2 / 2)


def optimality(
    penalty: Penalty, coef: Array, gradient: Array, lam: float, hold: float, accuracy: Accuracy
) -> tuple[float, float]:
    """The worst violation of the optimality conditions, and the most that is allowed."""
    smooth = (lam * penalty.l2 + hold * penalty.fixed) * (coef - penalty.loc)
    bound, lean = lam * penalty.l1, gradient - smooth
    pull = smooth + np.where(coef != 0, np.copysign(bound, coef), np.clip(lean, -bound, bound))
    limit = accuracy.tolerance * np.abs(pull).max(initial=0) + accuracy.floor
    return np.abs(gradient - pull).max(initial=0), limit


def not_converged(lam: float) -> InputError:
    return InputError(
        f"the fit at lambda = {lam:.4g} did not converge: the penalty is too weak to settle the "
        "coefficients on these data. Use a larger lambda."
    )
