"""Priors on a positive number: sigma, or the scale of the slopes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesreg.arrays import Array, shared
from bayesreg.errors import positive


@dataclass(frozen=True)
class ScalePrior(ABC):
    """A distribution folded at zero. The class has the name that PyMC gives it."""

    scale: float
    heavy_tailed: ClassVar[bool]

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", positive("scale", self.scale))

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: Any) -> Array:
        """Independent draws."""


class HalfNormal(ScalePrior):
    """The size of a normal with mean 0 and sd `scale`.

    Examples
    --------
    >>> HalfNormal(2.5)
    HalfNormal(scale=2.5)
    """

    heavy_tailed = False

    def draw(self, rng: np.random.Generator, size: Any) -> Array:
        return self.scale * np.abs(rng.standard_normal(size))


class HalfCauchy(ScalePrior):
    """The size of a Cauchy variable. Its median is `scale`.

    Examples
    --------
    >>> HalfCauchy(1)
    HalfCauchy(scale=1.0)
    """

    heavy_tailed = True

    def draw(self, rng: np.random.Generator, size: Any) -> Array:
        return self.scale * np.abs(rng.standard_cauchy(size))


@shared
def folded_log_density(ratio: Any, heavy_tailed: bool) -> tuple[Any, Any]:
    """The log density at value / scale, up to a constant, and its derivative in log(value)."""
    square = ratio * ratio
    if heavy_tailed:
        return -np.log1p(square), -2 * square / (1 + square)
    return -0.5 * square, -square
