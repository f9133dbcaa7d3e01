"""Counts, with the log of the rate as the linear predictor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaincc, gammaln, xlogy

from bayesreg.arrays import Array
from bayesreg.families.family import Family, Parameters
from bayesreg.families.responses import Count
from bayesreg.families.scalar_math import at_most, exp, rough_exp

LARGEST_ETA = 300.0


@dataclass(frozen=True)
class Poisson(Family):
    """y ~ Poisson(exp(eta))."""

    name = "poisson"
    response = Count()
    ratio = "rate ratio"
    equation = "y ~ Poisson(exp(eta))"

    @staticmethod
    def log_kernel(y: Any, eta: Any, sigma: Any, constant: float) -> Any:
        return y * eta - exp(at_most(eta, LARGEST_ETA))

    def log_constant(self, y: Array) -> Array:
        return -gammaln(y + 1)

    @staticmethod
    def score_and_information(y: Any, eta: Any, sigma: Any, constant: float) -> tuple[Any, Any]:
        rate = exp(at_most(eta, LARGEST_ETA))
        return y - rate, rate

    @staticmethod
    def rough_scores(y: Any, eta: Any, inverse: Any, constant: Any) -> tuple[Any, Any]:
        return y - rough_exp(eta), np.float32(0)

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, LARGEST_ETA))

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def unit_deviance(self, y: Array, at: Parameters) -> Array:
        return 2 * (xlogy(y, y) - y - y * at.eta + self.mean(at.eta))

    def cdf(self, y: Array, at: Parameters) -> Array:
        return np.where(y < 0, 0.0, gammaincc(np.floor(np.maximum(y, 0)) + 1, self.mean(at.eta)))

    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        return np.asarray(rng.poisson(np.minimum(self.mean(at.eta), 1e18)), float)

    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        return pm.Poisson, {"mu": pm.math.exp(at.eta)}
