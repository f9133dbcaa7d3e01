"""The prior of the two scales: u = log(sigma), and w = the log of the slopes' prior scale.

A penalty's rate t and its scale are tied by exp(-2 w) = (t l1)^2 / 2 + t l2, so exp(w) is the sd of
a Gaussian or Laplace prior, and near that of an elastic net. Each function here works on arrays
in Python and on numbers in a kernel.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.special
from numba.extending import overload

from bayesreg.arrays import Array, shared
from bayesreg.priors import ScalePrior
from bayesreg.priors.scales import folded_log_density


class Folded(NamedTuple):
    """A `ScalePrior` for kernels. An infinite scale is flat."""

    scale: float = math.inf
    heavy_tailed: bool = False

    @classmethod
    def of(cls, prior: Any) -> "Folded":
        return cls(prior.scale, prior.heavy_tailed) if isinstance(prior, ScalePrior) else cls()


class Scales(NamedTuple):
    """Which scales are unknown, and their priors.

    Attributes
    ----------
    learned, relative
        Whether the slopes' scale has `scale_prior`, and whether that is in units of sigma.
    rate, sigma_power
        If it is not learned, t = rate / sigma ** sigma_power.
    l1, l2
        The weights of |b| and b^2 / 2.
    counts, kinks
        For each penalty factor, how many slopes have it, and their l1 / sqrt(2 l2) if both count.
    """

    free_sigma: bool
    sigma_prior: Folded
    learned: bool
    relative: bool
    scale_prior: Folded
    rate: Any
    sigma_power: float
    l1: float
    l2: float
    counts: Array
    kinks: Array


def erfcx(x: Any) -> Any:
    """exp(x^2) erfc(x), for x >= 0."""
    return scipy.special.erfcx(x)


@overload(erfcx)
def _compiled_erfcx(x: Any) -> Any:
    def compiled(x: Any) -> float:
        if x < 20:
            return math.exp(x * x) * math.erfc(x)
        v = 0.5 / (x * x)
        return (1 - v * (1 - 3 * v * (1 - 5 * v * (1 - 7 * v)))) / (x * math.sqrt(math.pi))

    return compiled


@shared
def rate_at(scales: Scales, w: Any) -> tuple[Any, Any]:
    """t, and the derivative of log(t) in w."""
    precision = np.exp(-2 * w)
    root = np.sqrt(scales.l2**2 + 2 * scales.l1**2 * precision)
    return 2 * precision / (scales.l2 + root), -1 - scales.l2 / root


@shared
def implied_scale(scales: Scales, u: Any) -> tuple[Any, Any]:
    """w where it is not learned, and its derivative in u."""
    rate = scales.rate * np.exp(-scales.sigma_power * u)
    kinked, smooth = (rate * scales.l1) ** 2 / 2, rate * scales.l2
    slope = scales.sigma_power * (kinked + smooth / 2) / (kinked + smooth)
    return -0.5 * np.log(kinked + smooth), slope


@shared
def log_hyperprior(scales: Scales, u: Any, w: Any) -> tuple[Any, Any, Any]:
    """The log density of the unknown ones of u and w, and its derivatives in each."""
    of_sigma, by_u = _log_folded(scales.sigma_prior, u)
    of_scale, by_w = _log_folded(scales.scale_prior, w - scales.relative * u)
    by_w = scales.learned * by_w
    return of_sigma + scales.learned * of_scale, by_u - scales.relative * by_w, by_w


@shared
def _log_folded(prior: Folded, log_value: Any) -> tuple[Any, Any]:
    value, slope = folded_log_density(np.exp(log_value) / prior.scale, prior.heavy_tailed)
    return value + log_value, slope + 1


@shared
def log_normaliser(scales: Scales, rate: Any) -> tuple[Any, Any]:
    """The log of the constant that makes the penalty a density, and its derivative in log(t)."""
    value, slope, power = 0 * rate, 0 * rate, 0.5 if scales.l2 > 0 else 1.0
    for k in range(scales.counts.size):
        value = value + scales.counts[k] * power * np.log(rate)
        slope = slope + scales.counts[k] * power
        if scales.kinks[k] > 0:
            x = scales.kinks[k] * np.sqrt(rate)
            tail = erfcx(x)
            value = value - scales.counts[k] * np.log(tail)
            slope = slope - scales.counts[k] * x * (x - 1 / (math.sqrt(math.pi) * tail))
    return value, slope
