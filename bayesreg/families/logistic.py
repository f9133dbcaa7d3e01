"""Two classes, or successes in trials, with the log odds as the linear predictor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc, betaln, expit, logit, xlogy

from bayesreg.arrays import Array, plug_in
from bayesreg.families.family import DERIVATIVES, FORCE, LOG_LIKELIHOOD, Family, Parameters
from bayesreg.families.vector_math import exp, inline, log, rough_exp


@inline
def row_terms(eta: float, y: float) -> tuple[float, float, float]:
    """One row's log-likelihood, score and curvature."""
    tail = exp(-abs(eta))
    larger = 1 / (1 + tail)
    value = (y - 0.5) * eta - 0.5 * abs(eta) - log(1 + tail)
    return value, y - (larger if eta > 0 else tail * larger), tail * larger * larger


@inline
def row_force(eta: np.float32, y: np.float32) -> np.float32:
    """One row's rough score."""
    return y - np.float32(1) / (np.float32(1) + rough_exp(-eta))


@dataclass(frozen=True)
class Logistic(Family):
    """y ~ Bernoulli(1 / (1 + exp(-eta)))."""

    name = "logistic"
    outcome = "binary"
    ratio = "odds ratio"
    equation = "y ~ Bernoulli(1 / (1 + exp(-eta)))"

    def mean(self, eta: Array) -> Array:
        # NumPy's exp uses vector instructions, which makes this three times as fast as `expit`.
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-eta))

    def link(self, mean: Array) -> Array:
        return logit(mean)

    def log_density(self, y: Array, at: Parameters) -> Array:
        softplus = np.maximum(at.eta, 0) + np.log1p(np.exp(-np.abs(at.eta)))
        return y * at.eta - at.trials * softplus

    def unit_deviance(self, y: Array, at: Parameters) -> Array:
        best = 0.0  # where all of a row's trials agree
        if (y * (at.trials - y)).any():
            best = xlogy(y, y / at.trials) + xlogy(at.trials - y, 1 - y / at.trials)
        return 2 * (best - Logistic.log_density(self, y, at))

    def derivatives(self, y: Array, eta: Array, sigma: float = 1.0) -> tuple[Array, Array]:
        tail = np.exp(-np.abs(eta))
        larger = 1 / (1 + tail)
        smaller = tail * larger
        # Written with the smaller probability, the score keeps its digits far into the tails.
        return np.where(eta > 0, y - 1 + smaller, y - smaller), smaller * larger

    def cdf(self, y: Array, at: Parameters) -> Array:
        inside = np.clip(np.floor(y), 0, at.trials - 1)
        below = betainc(at.trials - inside, inside + 1, expit(-at.eta))
        return np.where(y < 0, 0.0, np.where(y >= at.trials, 1.0, below))

    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        return (rng.random(at.eta.shape) < expit(at.eta)).astype(float)

    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        return pm.Bernoulli, {"logit_p": at.eta}

    @plug_in(LOG_LIKELIHOOD)
    def compiled_log_likelihood(eta: Any, y: Array, w: Array, _: float, __: float) -> float:
        total = 0.0
        for i in range(y.size):
            total += w[i] * row_terms(eta[0, i], y[i])[0]
        return total

    @plug_in(DERIVATIVES)
    def compiled_derivatives(
        eta: Any, y: Array, w: Array, _: float, __: float, score: Array, curvature: Array
    ) -> float:
        total = 0.0
        for i in range(y.size):
            value, slope, bend = row_terms(eta[0, i], y[i])
            total += w[i] * value
            score[0, i], curvature[0, i] = w[i] * slope, w[i] * bend
        return total

    @plug_in(FORCE)
    def compiled_force(eta: Any, y: Array, w: Array, _: float, __: float) -> float:
        for i in range(y.size):
            eta[0, i] = w[i] * row_force(eta[0, i], y[i])
        return 0.0


@dataclass(frozen=True)
class Binomial(Logistic):
    """y ~ Binomial(trials, 1 / (1 + exp(-eta))).

    Engines see the share of successes, weighted by the trials: the logistic likelihood.
    """

    name = "binomial"
    outcome = "successes"
    equation = "y ~ Binomial(trials, 1 / (1 + exp(-eta)))"

    def log_density(self, y: Array, at: Parameters) -> Array:
        orderings = -np.log1p(at.trials) - betaln(at.trials - y + 1, y + 1)
        return super().log_density(y, at) + orderings

    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        return np.asarray(rng.binomial(np.asarray(at.trials, int), expit(at.eta)), float)

    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        return pm.Binomial, {"n": np.asarray(at.trials, int), "logit_p": at.eta}
