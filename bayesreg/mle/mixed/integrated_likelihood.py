"""The likelihood of the coefficients and the group-level sds, with its gradient.

The sds are searched as t, where theta = unit * sinh(t) and the unit is the standard error of one
group's effect. The deviance is close to a parabola in t, and zero is an ordinary point of it.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from bayesreg.arrays import Array
from bayesreg.mle.mixed.blocked_cholesky import BlockedCholesky, CrossProducts
from bayesreg.mle.mixed.effect_layout import EffectLayout
from bayesreg.mle.mixed.quasi_newton import Evaluation
from bayesreg.problem import Problem


class IntegratedLikelihood(ABC):
    """A point holds the `free` values (t, then log(sigma) if it is searched), then coefficients.

    `problem` gives the fixed columns. `start` holds the first free values, and `errors` a guess at
    the root of their inverse Hessian.
    """

    relative = False  # whether the effects are in multiples of sigma

    def __init__(self, problem: Problem, layout: EffectLayout, weight: float, sd: float) -> None:
        """`weight` is the information of all rows about eta, and `sd` the first guess of each."""
        self.problem, self.layout, self.rows = problem, layout, problem.rows
        sizes = [len(each.patterns) for each in layout.factors]
        counts = [each.count if each.count > 1 else each.width for each in layout.factors]
        groups = np.repeat(counts, sizes)
        self.units = np.sqrt(groups / weight)
        self.start = np.arcsinh(sd / self.units) * layout.diagonal
        self.errors = 1 / np.sqrt(2.5 * groups)

    @property
    def free(self) -> int:
        return len(self.start)

    def roots(self, point: Array) -> list[Array]:
        return self.layout.roots(self.units * np.sinh(point[: len(self.units)]))

    def by_t(self, point: Array, gradient: Array) -> Array:
        return gradient * self.units * np.cosh(point[: len(self.units)])

    @abstractmethod
    def __call__(self, point: Array) -> Evaluation: ...

    def information(self, at: Evaluation) -> Array:
        """About the coefficients, at known sds."""
        X, layout = self.rows.Z, self.layout
        weighted = X * at.weights[:, None]
        cross = layout.times(at.factor.transposed, layout.Zt @ weighted)
        gram = X.T @ weighted - (cross.T @ at.factor.solve(cross) if X.size else 0)
        return gram / at.sigma**2 if self.relative else gram


class NormalLikelihood(IntegratedLikelihood):
    """Exact for normal errors, and free of the rows once they are summed up.

    With V = I / W + Z root root' Z' and squares = r' V^-1 r, the deviance is

        log |A| + squares / sigma^2 + n log(2 pi sigma^2).

    Sigma is solved for, and so are the coefficients if the point has none. REML adds
    log |X' V^-1 X|, and takes the number of coefficients from n.
    """

    relative = True

    def __init__(self, problem: Problem, layout: EffectLayout, origin: Array, reml: bool) -> None:
        """Squares are summed around the coefficients `origin`, which saves their digits."""
        super().__init__(problem, layout, problem.n, 0.5)
        rows, self.origin, self.reml = self.rows, origin, reml
        joined = np.c_[rows.Z, rows.y - rows.Z @ origin]
        weighted = joined * rows.weights[:, None]
        self.gram, self.cross = joined.T @ weighted, layout.Zt @ weighted
        self.products = CrossProducts.of(layout, rows.weights)
        self.count = problem.n - reml * len(origin)

    def __call__(self, point: Array) -> Evaluation:
        layout, coef = self.layout, point[self.free :]
        factor = BlockedCholesky(layout, self.products, self.roots(point))
        deviance, solved = factor.log_determinant, not coef.size
        if solved:
            gram = self._whitened(factor)
            triangle = np.linalg.cholesky(gram[:-1, :-1])
            spread = np.linalg.inv(triangle).T
            coef = self.origin + spread @ (gram[-1, :-1] @ spread)
        residual = np.append(self.origin - coef, 1)
        # Beside the residual, REML's gradient needs the same sums for the whitened columns.
        columns = residual[:, None]
        if self.reml:
            deviance += 2 * np.log(triangle.diagonal()).sum()
            columns = np.c_[residual, np.pad(spread, ((0, 1), (0, 0)))]
        cross = self.cross @ columns
        modes = factor.modes(cross)
        effects = layout.times(factor.roots, modes)
        pulls = self.gram @ residual - effects[:, 0] @ self.cross
        squares = pulls @ residual
        variance = squares / self.count if self.problem.fits_sigma else self.problem.sigma**2  # type: ignore[operator]
        if not variance > 0:
            raise np.linalg.LinAlgError
        deviance += squares / variance + self.count * math.log(variance)
        left = cross - self.products.times(layout, effects)
        left[:, 0] /= variance
        by_theta = factor.log_determinant_gradient() - 2 * layout.by_theta(
            layout.outer(left, modes)
        )
        gradient = self.by_t(point, by_theta)
        if not solved:
            gradient = np.append(gradient, -2 * pulls[:-1] / variance)
        covariance = variance * spread @ spread.T if solved else None
        fitted = coef, math.sqrt(variance), modes[:, 0], factor, self.rows.weights, covariance
        return Evaluation(point, deviance, gradient, *fitted)

    def _whitened(self, factor: BlockedCholesky) -> Array:
        """[X y]' V^-1 [X y]."""
        cross = self.layout.times(factor.transposed, self.cross)
        return self.gram - cross.T @ factor.solve(cross)

    def information(self, at: Evaluation) -> Array:
        return self._whitened(at.factor)[:-1, :-1] / at.sigma**2
