"""Counts, with the log of the rate as the linear predictor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaincc, gammaln, xlogy

from bayesreg.arrays import Array, plug_in
from bayesreg.families.family import DERIVATIVES, FORCE, LOG_LIKELIHOOD, Family, Parameters
from bayesreg.families.vector_math import exp


@dataclass(frozen=True)
class Poisson(Family):
    """y ~ Poisson(exp(eta))."""

    name = "poisson"
    outcome = "count"
    ratio = "rate ratio"
    equation = "y ~ Poisson(exp(eta))"

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, 300))

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def log_density(self, y: Array, at: Parameters) -> Array:
        return y * at.eta - self.mean(at.eta) - gammaln(y + 1)

    def unit_deviance(self, y: Array, at: Parameters) -> Array:
        return 2 * (xlogy(y, y) - y - y * at.eta + self.mean(at.eta))

    def derivatives(self, y: Array, eta: Array, sigma: float = 1.0) -> tuple[Array, Array]:
        rate = self.mean(eta)
        return y - rate, rate

    def cdf(self, y: Array, at: Parameters) -> Array:
        return np.where(y < 0, 0.0, gammaincc(np.floor(np.maximum(y, 0)) + 1, self.mean(at.eta)))

    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        return np.asarray(rng.poisson(np.minimum(self.mean(at.eta), 1e18)), float)

    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        return pm.Poisson, {"mu": pm.math.exp(at.eta)}

    @plug_in(LOG_LIKELIHOOD)
    def compiled_log_likelihood(eta: Any, y: Array, w: Array, _: float, __: float) -> float:
        total = 0.0
        for i in range(y.size):
            total += w[i] * (y[i] * eta[0, i] - exp(eta[0, i]))
        return total

    @plug_in(DERIVATIVES)
    def compiled_derivatives(
        eta: Any, y: Array, w: Array, _: float, __: float, score: Array, curvature: Array
    ) -> float:
        total = 0.0
        for i in range(y.size):
            rate = exp(eta[0, i])
            total += w[i] * (y[i] * eta[0, i] - rate)
            score[0, i] = w[i] * (y[i] - rate)
            curvature[0, i] = w[i] * rate
        return total

    @plug_in(FORCE)
    def compiled_force(eta: Any, y: Array, w: Array, _: float, __: float) -> float:
        # The rough exponential will not do: large counts magnify its error.
        for i in range(y.size):
            eta[0, i] = w[i] * (y[i] - np.float32(exp(min(np.float64(eta[0, i]), 60.0))))
        return 0.0
