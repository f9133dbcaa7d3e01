"""Two classes, or successes in trials, with the log odds as the linear predictor."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import betainc, betaln, expit, logit, xlogy

from bayesreg.arrays import Array
from bayesreg.families.family import Family, Parameters
from bayesreg.families.responses import Binary, Response, Successes
from bayesreg.families.scalar_math import at_least, exp, log1p, rough_exp, where


@dataclass(frozen=True)
class Logistic(Family):
    """y ~ Bernoulli(1 / (1 + exp(-eta)))."""

    name = "logistic"
    response: ClassVar[Response] = Binary()
    ratio = "odds ratio"
    equation = "y ~ Bernoulli(1 / (1 + exp(-eta)))"

    @staticmethod
    def log_kernel(y: Any, eta: Any, sigma: Any, constant: float) -> Any:
        return y * eta - at_least(eta, 0.0) - log1p(exp(-abs(eta)))

    @staticmethod
    def split_kernel(y: Any, eta: Any) -> tuple[Any, Any]:
        return y * eta - at_least(eta, 0.0), 1 + exp(-abs(eta))

    @staticmethod
    def score_and_information(y: Any, eta: Any, sigma: Any, constant: float) -> tuple[Any, Any]:
        tail = exp(-abs(eta))
        larger = 1 / (1 + tail)
        smaller = tail * larger
        # Written with the smaller probability, the score keeps its digits far into the tails.
        return where(eta > 0, y - 1 + smaller, y - smaller), smaller * larger

    @staticmethod
    def rough_scores(y: Any, eta: Any, inverse: Any, constant: Any) -> tuple[Any, Any]:
        return y - np.float32(1) / (np.float32(1) + rough_exp(-eta)), np.float32(0)

    def mean(self, eta: Array) -> Array:
        # NumPy's exp uses vector instructions, which makes this three times as fast as `expit`.
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-eta))

    def link(self, mean: Array) -> Array:
        return logit(mean)

    def unit_deviance(self, y: Array, at: Parameters) -> Array:
        best = 0.0  # where all of a row's trials agree
        if (y * (at.trials - y)).any():
            best = xlogy(y, y / at.trials) + xlogy(at.trials - y, 1 - y / at.trials)
        return 2 * best - 2 * at.trials * self.log_kernel(y / at.trials, at.eta, 1.0, 0.0)

    def cdf(self, y: Array, at: Parameters) -> Array:
        inside = np.clip(np.floor(y), 0, at.trials - 1)
        below = betainc(at.trials - inside, inside + 1, expit(-at.eta))
        return np.where(y < 0, 0.0, np.where(y >= at.trials, 1.0, below))

    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        return (rng.random(at.eta.shape) < expit(at.eta)).astype(float)

    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        return pm.Bernoulli, {"logit_p": at.eta}


@dataclass(frozen=True)
class Binomial(Logistic):
    """y ~ Binomial(trials, 1 / (1 + exp(-eta))).

    Engines see the share of successes, weighted by the trials: the logistic likelihood.
    """

    name = "binomial"
    response = Successes()
    equation = "y ~ Binomial(trials, 1 / (1 + exp(-eta)))"

    def log_density(self, y: Array, at: Parameters) -> Array:
        orderings = -np.log1p(at.trials) - betaln(at.trials - y + 1, y + 1)
        return at.trials * self.log_kernel(y / at.trials, at.eta, 1.0, 0.0) + orderings

    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        return np.asarray(rng.binomial(np.asarray(at.trials, int), expit(at.eta)), float)

    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        return pm.Binomial, {"n": np.asarray(at.trials, int), "logit_p": at.eta}
