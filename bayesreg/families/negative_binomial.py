"""Counts that vary more than a Poisson's, as they do if each row has a gamma-distributed rate.

With shape r and mean m, and Stirling's error e(x) = log Gamma(x) - (x - 1/2) log(x) + x + constant,

    log p(y) = e(y + r) - e(r) - log(1 + y / r) / 2 - deviance / 2 + y log(y) - y - log(y!),
    deviance / 2 = y log(y (m + r) / (m (y + r))) - r log((y + r) / (m + r)).

No term grows with r, so the likelihood keeps its digits all the way to the Poisson.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy.special import betainc, gammaln, xlogy

from bayesreg.arrays import Array
from bayesreg.families.family import Extra, Family, Parameters
from bayesreg.families.responses import Count
from bayesreg.families.scalar_math import (
    at_least,
    at_most,
    exp,
    formula,
    log,
    log_near_one,
    rough_stirling_slope,
    stirling_error,
)

LARGEST_ETA, LARGEST_LOG_SHAPE = 200.0, 60.0
NO_OVERDISPERSION = (
    "The counts vary no more than Poisson ones, so the likeliest shape is infinite, and this fit "
    "is that of family='poisson'. sample() allows for the doubt about the shape."
)


class Overdispersed(Count):
    """A count whose variance the model estimates."""

    checks = ("calibration", "distribution")
    remedies: ClassVar[Mapping[str, str]] = {}


@formula
def _shape(sigma: Any, power: float) -> Any:
    return exp(at_most(at_least(-2 * power * log(sigma), -LARGEST_LOG_SHAPE), LARGEST_LOG_SHAPE))


@formula
def _mean(eta: Any) -> Any:
    return exp(at_most(at_least(eta, -LARGEST_ETA), LARGEST_ETA))


@formula
def _half_deviance(y: Any, mean: Any, shape: Any) -> Any:
    some = at_least(y, 1.0)  # the first term of a zero count is zero
    across, within = 1 / (mean * (some + shape)), 1 / (mean + shape)
    first = log_near_one(some * (mean + shape) * across, shape * (some - mean) * across)
    return y * first - shape * log_near_one((y + shape) * within, (y - mean) * within)


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """y ~ NegativeBinomial(mean = exp(eta), shape), with variance mean + mean^2 / shape.

    Sigma, 1 / sqrt(shape), is the sd of the rows' rates over their mean. The Poisson has sigma 0.
    """

    sigma_power: float = field(default=1.0, repr=False)

    name = "negative-binomial"
    response = Overdispersed()
    extras = (Extra("shape", power=-2, has_mean=False),)
    sigma_moves_mode = True
    ratio = "rate ratio"
    equation = "y ~ NegativeBinomial(mean = exp(eta), shape)"

    @property
    def constant(self) -> float:
        return self.sigma_power

    @staticmethod
    def log_kernel(y: Any, eta: Any, sigma: Any, power: float) -> Any:
        shape = _shape(sigma, power)
        perfect = stirling_error(y + shape) - log(1 + y / shape) / 2
        return perfect - _half_deviance(y, _mean(eta), shape)

    @staticmethod
    def normaliser(sigma: Any, power: float) -> Any:
        return -stirling_error(_shape(sigma, power))

    def log_constant(self, y: Array) -> Array:
        return xlogy(y, y) - y - gammaln(y + 1)

    @staticmethod
    def score_and_information(y: Any, eta: Any, sigma: Any, power: float) -> tuple[Any, Any]:
        mean, shape = _mean(eta), _shape(sigma, power)
        share = shape / (mean + shape)
        return (y - mean) * share, mean * share

    @staticmethod
    def curvature(y: Any, eta: Any, sigma: Any, power: float) -> Any:
        """The observed information, which is never negative."""
        mean, shape = _mean(eta), _shape(sigma, power)
        return mean * shape / (mean + shape) * (y + shape) / (mean + shape)

    @staticmethod
    def rough_scores(y: Any, eta: Any, inverse: Any, power: Any) -> tuple[Any, Any]:
        mean, shape = _mean(np.float64(eta)), _shape(1 / np.float64(inverse), power)
        within = 1 / (mean + shape)
        gap = (y - mean) * within
        by_shape = log_near_one((y + shape) * within, gap) - gap + y / (2 * shape * (y + shape))
        by_shape += rough_stirling_slope(y + shape) - rough_stirling_slope(shape)
        return shape * gap, -2 * power * shape * by_shape

    def mean(self, eta: Array) -> Array:
        return _mean(eta)

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def variance(self, at: Parameters) -> Array:
        return _mean(at.eta) * (1 + _mean(at.eta) / _shape(at.sigma, self.constant))

    def unit_deviance(self, y: Array, at: Parameters) -> Array:
        return 2 * _half_deviance(y, _mean(at.eta), _shape(at.sigma, self.constant))

    def cdf(self, y: Array, at: Parameters) -> Array:
        mean, shape = _mean(at.eta), np.minimum(_shape(at.sigma, self.constant), 1e15)
        count, small = np.floor(np.clip(y, 0, 1e18)) + 1, mean < shape
        # Of the two forms, the one whose argument is the smaller keeps its digits.
        a, b = np.where(small, count, shape), np.where(small, shape, count)
        tail = betainc(a, b, np.minimum(mean, shape) / (mean + shape))
        return np.where(y < 0, 0.0, np.where(small, 1 - tail, tail))

    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        shape = _shape(at.sigma, self.constant)
        rates = rng.gamma(shape, _mean(at.eta) / shape)
        return np.asarray(rng.poisson(np.minimum(rates, 1e18)), float)

    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        return pm.NegativeBinomial, {"mu": pm.math.exp(at.eta), "alpha": at.sigma**-2}

    def notes_on_estimate(self, sigma: float, mean: float) -> tuple[str, ...]:
        return (NO_OVERDISPERSION,) if sigma**2 * mean < 1e-5 else ()
