"""Several classes, each fitted against all the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_expit

from bayesreg.arrays import Array
from bayesreg.families.family import Parameters
from bayesreg.families.logistic import Logistic
from bayesreg.families.multinomial import Multinomial
from bayesreg.families.row_loops import RowLoops, generated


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

    @classmethod
    def row_loops(cls) -> RowLoops:
        return generated(Logistic, by_class=True)
