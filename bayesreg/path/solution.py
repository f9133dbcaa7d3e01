"""What the solvers of a penalised path share: when to stop, and the form of the answer.

They minimise `penalty_value` - hold * log-likelihood, with `Problem.hold`. A sigma that the
mode depends on is the likeliest for the mode's own coefficients. It moves along with them, but
`hold` stays as it is within a line search, which so has one objective to lower.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesreg.arrays import Array, shared
from bayesreg.data.rows import Block
from bayesreg.data.summary import Summary
from bayesreg.errors import InputError
from bayesreg.families import Family, Parameters
from bayesreg.problem import Penalty, Problem, Scaling

PATH_TOLERANCE = 1e-6
EXACT_TOLERANCE = 1e-10  # for a single fit
LARGE_TOLERANCE, MANY_VALUES = 8e-4, 500_000
MOST_STEPS = 2000  # for one lambda
ROUNDING = 1e-15  # of a coefficient, which a very narrow prior turns into a large pull


class Accuracy(NamedTuple):
    """Stop when no optimality condition is off by more than `tolerance` times the penalty's
    strongest pull (for a LASSO, lambda), plus `floor`, which stands for rounding error."""

    tolerance: float
    floor: float

    @classmethod
    def of(cls, problem: Problem, tolerance: float) -> "Accuracy":
        y = problem.moments[1]
        size = math.hypot(y.sd[0], y.mean[0] - problem.scaling.y_centre)
        return cls(tolerance, 1e-13 * (size * score_per_unit(problem) or problem.unit))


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
        first, width = scaling.first, scaling.width
        keep = np.arange(width) < first
        for part in parts:
            keep[part.ids[part.coefs.any(axis=0)] % width] = True
        wanted = np.tile(keep, scaling.outputs)
        places, row = np.cumsum(wanted) - 1, 0
        coefs = np.zeros((sum(len(part.coefs) for part in parts), wanted.sum()))
        for ids, values, _ in parts:
            taken, rows = wanted[ids], np.arange(row, row + len(values))[:, None]
            coefs.ravel()[rows * coefs.shape[1] + places[ids[taken]]] = values.compress(taken, 1)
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

    def parameters(self, family: Family, block: Block) -> Parameters:
        """What fixes the distribution of some rows at each lambda."""
        scaling, vector = self.scaling, self.scaling.to_vector(self.coefs)
        if vector is None:
            eta = family.predictors(scaling.standardise(block).eta(self.coefs))
        else:
            eta, vector = (block.X @ scaling.to_original(self.coefs).T).T, vector[..., None]
        if scaling.additive or vector is not None:
            eta += scaling.y_centre + (0 if block.offset is None else block.offset)
        trials = 1.0 if block.trials is None else block.trials
        return Parameters(eta, self.sigmas[:, None], trials, vector)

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


def score_per_unit(problem: Problem) -> float:
    """How much sigma^2 times the null model's score grows with y. For a canonical link, 1."""
    family, y, sigma = problem.family, problem.moments[1], problem.unit
    if problem.scaling.additive or y.constant[0] or not family.sigma_is_noise:
        return 1.0
    if family.vector:  # y is the position of a class, and the score lies between -1 and 1
        return float(1 / y.sd[0])
    eta = family.predictors(np.full((family.outputs, 1), family.null_eta(y.mean)))
    return float(
        np.abs(family.derivatives(y.mean + y.sd, eta, sigma)[0]).max() * sigma**2 / y.sd[0]
    )


@shared
def sigma_settled(sigma: float, step: float, accuracy: Accuracy) -> bool:
    """Whether a step in log(sigma) is negligible, or an exact fit has left no sigma."""
    return abs(step) <= accuracy.tolerance or sigma <= accuracy.floor


def penalty_value(penalty: Penalty, coef: Array, lam: float, hold: float) -> float:
    """The penalty at lambda; `hold`, which is sigma^2 / n, multiplies the complete priors."""
    ridge, gap = lam * penalty.l2 + hold * penalty.fixed, coef - penalty.loc
    return float((lam * penalty.l1 + hold * penalty.kink) @ np.abs(gap) + ridge @ gap**2 / 2)


def optimality(
    penalty: Penalty, coef: Array, gradient: Array, lam: float, hold: float, accuracy: Accuracy
) -> tuple[float, float]:
    """The worst violation of the optimality conditions, and the most that is allowed."""
    gap, precision = coef - penalty.loc, hold * penalty.fixed
    smooth = (lam * penalty.l2 + precision) * gap
    bound, lean = lam * penalty.l1 + hold * penalty.kink, gradient - smooth
    pull = smooth + np.where(gap != 0, np.copysign(bound, gap), np.clip(lean, -bound, bound))
    # A single term's prior may pull much harder than lambda, and must not loosen the limit.
    sizes = np.abs(pull)
    strongest = (sizes * penalty.shrunk).max(initial=0) or sizes.max(initial=0)
    off = np.abs(gradient - pull) - ROUNDING * precision * np.abs(coef)
    return off.max(initial=0), accuracy.tolerance * strongest + accuracy.floor


def not_converged(lam: float) -> InputError:
    return InputError(
        f"the fit at lambda = {lam:.4g} did not converge: the penalty is too weak to settle the "
        "coefficients on these data. Use a larger lambda."
    )
