"""Student-t errors, under which an outlier has little say."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaln, stdtr

from bayesreg.arrays import Array, plug_in
from bayesreg.errors import InputError, number
from bayesreg.families.family import DERIVATIVES, FORCE, LOG_LIKELIHOOD, Parameters
from bayesreg.families.linear import Linear
from bayesreg.families.vector_math import log

GROSS = 10.0  # sigmas


@dataclass(frozen=True)
class Robust(Linear):
    """y ~ StudentT(df, eta, sigma).

    Parameters
    ----------
    df
        Degrees of freedom, above 1. Fewer give heavier tails.

    Examples
    --------
    >>> Robust(df=3)
    Robust(df=3.0)
    """

    df: float = 4.0

    name = "robust"
    quadratic = False
    equation = "y ~ StudentT(df, eta, sigma)"

    def __post_init__(self) -> None:
        object.__setattr__(self, "df", number("df", self.df))
        if self.df <= 1:
            raise InputError(f"df must be above 1, or y has no mean; it is {self.df:g}.")

    @property
    def constant(self) -> float:
        return self.df

    def log_density(self, y: Array, at: Parameters) -> Array:
        constant = np.log(math.sqrt(self.df) * at.sigma) + betaln(0.5, self.df / 2)
        return -self.unit_deviance(y, at) / (2 * at.sigma**2) - constant

    def unit_deviance(self, y: Array, at: Parameters) -> Array:
        """In squared units of y: it tends to the squared residual as df grows."""
        return (self.df + 1) * at.sigma**2 * np.log1p(((y - at.eta) / at.sigma) ** 2 / self.df)

    def derivatives(self, y: Array, eta: Array, sigma: float = 1.0) -> tuple[Array, Array]:
        """A gross outlier informs nothing, however far out its predictors are."""
        square = ((y - eta) / sigma) ** 2
        score = (self.df + 1) * (y - eta) / sigma**2 / (self.df + square)
        counted = (GROSS**2 / np.maximum(square, GROSS**2)) ** 2
        return score, (self.df + 1) / (self.df + 3) / sigma**2 * counted

    def cdf(self, y: Array, at: Parameters) -> Array:
        return stdtr(self.df, (y - at.eta) / at.sigma)

    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        return at.eta + at.sigma * rng.standard_t(self.df, at.eta.shape)

    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        return pm.StudentT, {"nu": self.df, "mu": at.eta, "sigma": at.sigma}

    def variance(self, at: Parameters) -> Array | float:
        return at.sigma**2 * (self.df / (self.df - 2) if self.df > 2 else math.inf)

    def fit_sigma(self, residual: Array, weights: Array) -> tuple[float, float]:
        squares, n = residual**2, weights.sum()
        variance = weights @ squares / n
        for _ in range(500):
            if variance < 1e-300:
                break
            # At the solution the ratio is 1; its power makes the step close to Newton's.
            ratio = (self.df + 1) * (weights @ (squares / (self.df * variance + squares))) / n
            variance *= ratio ** (1 + 1 / self.df)
            if abs(ratio - 1) < 1e-13:
                break
        return math.sqrt(variance), 2 * n * self.df / (self.df + 3)

    @plug_in(LOG_LIKELIHOOD)
    def compiled_log_likelihood(eta: Any, y: Array, w: Array, sigma: float, df: float) -> float:
        total, inverse, log_sigma = 0.0, 1 / (df * sigma**2), math.log(sigma)
        for i in range(y.size):
            spread = 1 + inverse * (y[i] - eta[0, i]) ** 2
            total -= w[i] * (0.5 * (df + 1) * log(spread) + log_sigma)
        return total

    @plug_in(DERIVATIVES)
    def compiled_derivatives(
        eta: Any, y: Array, w: Array, sigma: float, df: float, score: Array, curvature: Array
    ) -> float:
        """The curvature is that of the parabola that bounds the loss from above."""
        total, inverse, log_sigma = 0.0, 1 / (df * sigma**2), math.log(sigma)
        for i in range(y.size):
            residual = y[i] - eta[0, i]
            spread = 1 + inverse * residual**2
            curvature[0, i] = w[i] * (df + 1) * inverse / spread
            score[0, i] = curvature[0, i] * residual
            total -= w[i] * (0.5 * (df + 1) * log(spread) + log_sigma)
        return total

    @plug_in(FORCE)
    def compiled_force(eta: Any, y: Array, w: Array, sigma: float, df: float) -> float:
        total, inverse = np.float32(0), np.float32(1 / sigma)
        for i in range(y.size):
            z = (y[i] - eta[0, i]) * inverse
            pull = w[i] * np.float32(df + 1) * z / (np.float32(df) + z * z)
            eta[0, i] = pull * inverse
            total += pull * z - w[i]
        return float(total)
