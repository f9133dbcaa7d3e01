"""Normal errors around the linear predictor."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from bayesreg.arrays import Array, plug_in
from bayesreg.families.family import DERIVATIVES, FORCE, LOG_LIKELIHOOD, Family, Parameters


@dataclass(frozen=True)
class Linear(Family):
    """y ~ Normal(eta, sigma)."""

    name = "linear"
    outcome = "number"
    has_sigma = True
    quadratic = True
    equation = "y ~ Normal(eta, sigma)"

    def mean(self, eta: Array) -> Array:
        return eta

    def link(self, mean: Array) -> Array:
        return mean

    def log_density(self, y: Array, at: Parameters) -> Array:
        return -0.5 * ((y - at.eta) / at.sigma) ** 2 - np.log(math.sqrt(2 * math.pi) * at.sigma)

    def unit_deviance(self, y: Array, at: Parameters) -> Array:
        return (y - at.eta) ** 2

    def derivatives(self, y: Array, eta: Array, sigma: float = 1.0) -> tuple[Array, Array]:
        return (y - eta) / sigma**2, np.full(eta.shape, sigma**-2)

    def cdf(self, y: Array, at: Parameters) -> Array:
        return ndtr((y - at.eta) / at.sigma)

    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        return at.eta + at.sigma * rng.standard_normal(at.eta.shape)

    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        return pm.Normal, {"mu": at.eta, "sigma": at.sigma}

    def variance(self, at: Parameters) -> Array | float:
        return at.sigma**2

    def fit_sigma(self, residual: Array, weights: Array) -> tuple[float, float]:
        return math.sqrt(np.average(residual**2, weights=weights)), 2 * weights.sum()

    @plug_in(LOG_LIKELIHOOD)
    def compiled_log_likelihood(eta: Any, y: Array, w: Array, sigma: float, _: float) -> float:
        total, precision, log_sigma = 0.0, 1 / sigma**2, math.log(sigma)
        for i in range(y.size):
            total -= w[i] * (0.5 * precision * (y[i] - eta[0, i]) ** 2 + log_sigma)
        return total

    @plug_in(DERIVATIVES)
    def compiled_derivatives(
        eta: Any, y: Array, w: Array, sigma: float, _: float, score: Array, curvature: Array
    ) -> float:
        total, precision, log_sigma = 0.0, 1 / sigma**2, math.log(sigma)
        for i in range(y.size):
            residual = y[i] - eta[0, i]
            curvature[0, i] = w[i] * precision
            score[0, i] = w[i] * precision * residual
            total -= w[i] * (0.5 * precision * residual**2 + log_sigma)
        return total

    @plug_in(FORCE)
    def compiled_force(eta: Any, y: Array, w: Array, sigma: float, _: float) -> float:
        total, inverse = np.float32(0), np.float32(1 / sigma)
        for i in range(y.size):
            z = (y[i] - eta[0, i]) * inverse
            eta[0, i] = w[i] * z * inverse
            total += w[i] * (z * z - np.float32(1))
        return float(total)
