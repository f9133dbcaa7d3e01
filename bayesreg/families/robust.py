"""Student-t errors, under which an outlier has little say."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaln, stdtr

from bayesreg.arrays import Array
from bayesreg.errors import InputError, number
from bayesreg.families.family import Parameters
from bayesreg.families.linear import Linear
from bayesreg.families.scalar_math import at_least, log1p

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
    quadratic = concave = False
    sigma_moves_mode = True
    equation = "y ~ StudentT(df, eta, sigma)"

    def __post_init__(self) -> None:
        object.__setattr__(self, "df", number("df", self.df))
        if self.df <= 1:
            raise InputError(f"df must be above 1, or y has no mean; it is {self.df:g}.")

    @property
    def constant(self) -> float:
        return self.df

    @staticmethod
    def log_kernel(y: Any, eta: Any, sigma: Any, df: float) -> Any:
        return -0.5 * (df + 1) * log1p((y - eta) ** 2 * (1 / (df * sigma**2)))

    def log_constant(self, y: Array) -> float:
        return -math.log(self.df) / 2 - betaln(0.5, self.df / 2)

    @staticmethod
    def score_and_information(y: Any, eta: Any, sigma: Any, df: float) -> tuple[Any, Any]:
        """A gross outlier informs nothing, however far out its predictors are."""
        square, gross = (y - eta) ** 2, (GROSS * sigma) ** 2
        information = (df + 1) / (df + 3) / sigma**2 * (gross / at_least(square, gross)) ** 2
        return (df + 1) / (df * sigma**2 + square) * (y - eta), information

    @staticmethod
    def curvature(y: Any, eta: Any, sigma: Any, df: float) -> Any:
        """That of the parabola that bounds the loss from above."""
        return (df + 1) / (df * sigma**2 + (y - eta) ** 2)

    @staticmethod
    def rough_scores(y: Any, eta: Any, inverse: Any, df: Any) -> tuple[Any, Any]:
        z = (y - eta) * inverse
        pull = (df + np.float32(1)) * z / (df + z * z)
        return pull * inverse, pull * z - np.float32(1)

    def cdf(self, y: Array, at: Parameters) -> Array:
        return stdtr(self.df, (y - at.eta) / at.sigma)

    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        return at.eta + at.sigma * rng.standard_t(self.df, at.eta.shape)

    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        return pm.StudentT, {"nu": self.df, "mu": at.eta, "sigma": at.sigma}

    def variance(self, at: Parameters) -> Array | float:
        return at.sigma**2 * (self.df / (self.df - 2) if self.df > 2 else math.inf)
