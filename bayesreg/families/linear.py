"""Normal errors around the linear predictor."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from bayesreg.arrays import Array
from bayesreg.families.family import Extra, Family, Parameters
from bayesreg.families.responses import Response
from bayesreg.families.scalar_math import log


@dataclass(frozen=True)
class Linear(Family):
    """y ~ Normal(eta, sigma)."""

    name = "linear"
    response = Response()
    extras = (Extra("sigma"),)
    equation = "y ~ Normal(eta, sigma)"
    location = quadratic = True

    @staticmethod
    def log_kernel(y: Any, eta: Any, sigma: Any, constant: float) -> Any:
        return -0.5 * ((y - eta) / sigma) ** 2

    @staticmethod
    def normaliser(sigma: Any, constant: float) -> Any:
        return -log(sigma)

    def log_constant(self, y: Array) -> float:
        return -math.log(2 * math.pi) / 2

    @staticmethod
    def score_and_information(y: Any, eta: Any, sigma: Any, constant: float) -> tuple[Any, Any]:
        return (y - eta) / sigma**2, 1 / sigma**2

    @staticmethod
    def rough_scores(y: Any, eta: Any, inverse: Any, constant: Any) -> tuple[Any, Any]:
        z = (y - eta) * inverse
        return z * inverse, z * z - np.float32(1)

    def mean(self, eta: Array) -> Array:
        return eta

    def link(self, mean: Array) -> Array:
        return mean

    def unit(self, mean: float, sd: float) -> float:
        return sd or abs(mean) or 1.0

    def variance(self, at: Parameters) -> Array | float:
        return at.sigma**2

    def cdf(self, y: Array, at: Parameters) -> Array:
        return ndtr((y - at.eta) / at.sigma)

    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        return at.eta + at.sigma * rng.standard_normal(at.eta.shape)

    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        return pm.Normal, {"mu": at.eta, "sigma": at.sigma}
