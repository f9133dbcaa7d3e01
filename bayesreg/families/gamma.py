"""Amounts above zero whose spread grows with their mean, such as costs and lengths of stay."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammainc

from bayesreg.arrays import Array
from bayesreg.families.family import Extra, Family, Parameters
from bayesreg.families.responses import Positive
from bayesreg.families.scalar_math import (
    at_most,
    exp,
    log,
    rough_exp,
    rough_stirling_slope,
    stirling_error,
    where,
)

LARGEST_ETA, LARGEST_GAP = 300.0, 400.0
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@dataclass(frozen=True)
class Gamma(Family):
    """y ~ Gamma(shape, mean = exp(eta)). Sigma, 1 / sqrt(shape), is y's sd over its mean."""

    name = "gamma"
    response = Positive()
    extras = (Extra("shape", power=-2),)
    equation = "y ~ Gamma(shape, mean = exp(eta))"
    ratio = "mean ratio"

    @staticmethod
    def log_kernel(y: Any, eta: Any, sigma: Any, constant: float) -> Any:
        """Where y is all but its mean, a series keeps the digits of exp(gap) - 1 - gap."""
        gap = log(y) - eta
        series = gap * gap * (1 / 2 + gap * (1 / 6 + gap * (1 / 24 + gap / 120)))
        return -where(abs(gap) < 2e-3, series, exp(at_most(gap, LARGEST_GAP)) - 1 - gap) / sigma**2

    @staticmethod
    def normaliser(sigma: Any, constant: float) -> Any:
        return -log(sigma) - LOG_ROOT_TWO_PI - stirling_error(1 / sigma**2)

    def log_constant(self, y: Array) -> Array:
        return -np.log(y)

    @staticmethod
    def score_and_information(y: Any, eta: Any, sigma: Any, constant: float) -> tuple[Any, Any]:
        return (y * exp(at_most(-eta, LARGEST_ETA)) - 1) / sigma**2, 1 / sigma**2

    def rough_outcome(self, y: Array) -> Array:
        return np.log(y).astype(np.float32)

    @staticmethod
    def rough_scores(log_y: Any, eta: Any, inverse: Any, constant: Any) -> tuple[Any, Any]:
        one, shape, gap = np.float32(1), inverse * inverse, log_y - eta
        series = gap * gap * (np.float32(1 / 2) + gap * (np.float32(1 / 6) + gap / np.float32(24)))
        excess = series if abs(gap) < np.float32(0.05) else rough_exp(gap) - one - gap
        expected = np.float32(1 - 2 * shape * rough_stirling_slope(np.float64(shape)))
        return shape * (excess + gap), np.float32(2) * shape * excess - expected

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, LARGEST_ETA))

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def unit(self, mean: float, sd: float) -> float:
        """The sd of log(y), were y lognormal."""
        return math.sqrt(math.log1p((sd / mean) ** 2)) or 1.0

    def variance(self, at: Parameters) -> Array:
        return (at.sigma * self.mean(at.eta)) ** 2

    def cdf(self, y: Array, at: Parameters) -> Array:
        return gammainc(at.sigma**-2, np.maximum(y, 0) / (self.mean(at.eta) * at.sigma**2))

    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        return rng.gamma(at.sigma**-2, self.mean(at.eta) * at.sigma**2)

    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        return pm.Gamma, {"alpha": at.sigma**-2, "beta": pm.math.exp(-at.eta) / at.sigma**2}
