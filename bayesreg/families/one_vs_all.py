"""Several classes, each fitted against all the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_expit

from bayesreg.arrays import Array, plug_in
from bayesreg.families.family import DERIVATIVES, FORCE, LOG_LIKELIHOOD, Parameters
from bayesreg.families.logistic import Logistic, row_force, row_terms
from bayesreg.families.multinomial import Multinomial


@dataclass(frozen=True)
class OneVsAll(Multinomial):
    """One logistic regression for each class, all under one lambda.

    The engines see the product of those likelihoods. Predictions normalise the probabilities.
    """

    name = "one-vs-all"
    symmetric = False
    ratio = "odds ratio"
    equation = "[y = k] ~ Bernoulli(1 / (1 + exp(-eta_k))) for each class k"

    def log_weights(self, eta: Array) -> Array:
        return log_expit(eta)

    def mean(self, eta: Array) -> Array:
        chances = Logistic().mean(np.maximum(eta, -700))
        return chances / chances.sum(axis=-2, keepdims=True)

    def link(self, mean: Array) -> Array:
        return Logistic().link(mean)

    def derivatives(self, y: Array, eta: Array, sigma: float = 1.0) -> tuple[Array, Array]:
        score, information = Logistic().derivatives(self.indicators(y), eta)
        return score, np.eye(self.classes)[:, :, None] * information

    def fitted_log_density(self, y: Array, at: Parameters) -> Array:
        return Logistic().log_density(self.indicators(y), at).sum(axis=-2)

    def observed(self, y: Array) -> Array:
        return self.indicators(y).astype(int)

    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        return Logistic().pymc_distribution(pm, at)

    @plug_in(LOG_LIKELIHOOD)
    def compiled_log_likelihood(eta: Any, y: Array, w: Array, _: float, __: float) -> float:
        total = 0.0
        for k in range(len(eta)):
            for i in range(y.size):
                total += w[i] * row_terms(eta[k, i], 1.0 * (y[i] == k))[0]
        return total

    @plug_in(DERIVATIVES)
    def compiled_derivatives(
        eta: Any, y: Array, w: Array, _: float, __: float, score: Array, curvature: Array
    ) -> float:
        total = 0.0
        for k in range(len(eta)):
            for i in range(y.size):
                value, slope, bend = row_terms(eta[k, i], 1.0 * (y[i] == k))
                total += w[i] * value
                score[k, i], curvature[k, i] = w[i] * slope, w[i] * bend
        return total

    @plug_in(FORCE)
    def compiled_force(eta: Any, y: Array, w: Array, _: float, __: float) -> float:
        for k in range(len(eta)):
            for i in range(y.size):
                eta[k, i] = w[i] * row_force(eta[k, i], np.float32(y[i] == np.float32(k)))
        return 0.0
