"""Several classes, with one linear predictor for each (softmax)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from bayesreg.arrays import Array, step
from bayesreg.families.family import Family, Parameters
from bayesreg.families.responses import Classes
from bayesreg.families.row_loops import RowLoops
from bayesreg.families.scalar_math import exp, log, rough_exp


@step
def _largest(eta: Array) -> Array:
    """Each row's largest linear predictor, which is subtracted before exp."""
    top = np.empty(eta.shape[1], eta.dtype)
    for i in range(top.size):
        top[i] = eta[0, i]
    for k in range(1, len(eta)):
        for i in range(top.size):
            top[i] = eta[k, i] if eta[k, i] > top[i] else top[i]
    return top


@step
def _softmax_terms(eta: Array, y: Array, w: Array, odds: Array) -> tuple[float, Array]:
    """Fill `odds` with each class's odds against the likeliest; give log-likelihood and sums."""
    top, sums, total = _largest(eta), np.zeros(y.size), 0.0
    for k in range(len(eta)):
        for i in range(y.size):
            gap = eta[k, i] - top[i]
            odds[k, i] = exp(gap)
            sums[i] += odds[k, i]
            total += w[i] * gap * (y[i] == k)
    for i in range(y.size):
        total -= w[i] * log(sums[i])
    return total, sums


@dataclass(frozen=True)
class Multinomial(Family):
    """y ~ Categorical(softmax(eta)), where y is the position of the class."""

    classes: int = 3

    name = "multinomial"
    response = Classes()
    symmetric = True
    equation = "y ~ Categorical(softmax(eta_1, ..., eta_K))"

    @property
    def outputs(self) -> int:
        return self.classes

    def predictors(self, eta: Array) -> Array:
        return eta

    def null_eta(self, mean: Array) -> float:
        return 0.0

    def null_information(self, mean: Array) -> float:
        return (1 - 1 / self.classes) / self.classes

    def log_likelihood(self, y: Array, eta: Array, sigma: Any = 1.0) -> Array:
        return self.fitted_log_density(y, Parameters(eta))

    def indicators(self, y: Array) -> Array:
        """(..., classes, rows): whether each row is in each class."""
        return np.expand_dims(y, -2) == np.arange(self.classes)[:, None]

    def log_weights(self, eta: Array) -> Array:
        """The log of each class's probability, before normalising."""
        return eta

    def mean(self, eta: Array) -> Array:
        return softmax(self.log_weights(eta), axis=-2)

    def link(self, mean: Array) -> Array:
        return np.log(mean) - np.log(mean).mean(axis=-2, keepdims=True)

    def log_density(self, y: Array, at: Parameters) -> Array:
        return (log_softmax(self.log_weights(at.eta), axis=-2) * self.indicators(y)).sum(axis=-2)

    def unit_deviance(self, y: Array, at: Parameters) -> Array:
        return -2 * self.log_density(y, at)

    def derivatives(self, y: Array, eta: Array, sigma: float = 1.0) -> tuple[Array, Array]:
        p = self.mean(eta)
        information = np.multiply(p[:, None], -p, order="C")
        information[np.diag_indices(self.classes)] = p * (1 - p)
        return self.indicators(y) - p, information

    def cdf(self, y: Array, at: Parameters) -> Array:
        reached = np.expand_dims(y, -2) >= np.arange(self.classes)[:, None]
        return (self.mean(at.eta) * reached).sum(axis=-2)

    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        noisy = self.log_weights(at.eta) + rng.gumbel(size=at.eta.shape)
        return noisy.argmax(axis=-2).astype(float)

    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        return pm.Categorical, {"logit_p": at.eta.T}

    @classmethod
    def row_loops(cls) -> RowLoops:
        return RowLoops(_log_likelihood, _derivatives, _force)


def _log_likelihood(eta: Any, y: Array, w: Array, _: float, __: float) -> float:
    return _softmax_terms(eta, y, w, np.empty_like(eta))[0]


def _derivatives(
    eta: Any, y: Array, w: Array, _: float, __: float, score: Array, curvature: Array
) -> float:
    """The curvature is the diagonal of each row's information."""
    total, sums = _softmax_terms(eta, y, w, score)
    for k in range(len(eta)):
        for i in range(y.size):
            p = score[k, i] / sums[i]
            score[k, i] = w[i] * ((y[i] == k) - p)
            curvature[k, i] = w[i] * p * (1 - p)
    return total


def _force(eta: Any, y: Array, w: Array, _: float, __: float) -> float:
    top, sums = _largest(eta), np.zeros(y.size, np.float32)
    for k in range(len(eta)):
        for i in range(y.size):
            eta[k, i] = rough_exp(eta[k, i] - top[i])
            sums[i] += eta[k, i]
    for k in range(len(eta)):
        for i in range(y.size):
            eta[k, i] = w[i] * (np.float32(y[i] == np.float32(k)) - eta[k, i] / sums[i])
    return 0.0
