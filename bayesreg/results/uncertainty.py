"""Intervals, from posterior draws or from an estimate's covariance."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from bayesreg.arrays import Array
from bayesreg.errors import InputError, number

_STEP = 0.005  # in standard errors: small against the link's bend, large against rounding


def checked_share(name: str, value: Any) -> float:
    """Return a level or a threshold, or refuse it."""
    if not 0 < number(name, value) < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as 0.9, not {value!r}.")
    return float(value)


def tails(level: float) -> tuple[float, float]:
    """The probabilities at the ends of an equal-tailed interval."""
    tail = (1 - checked_share("level", level)) / 2
    return tail, 1 - tail


def equal_tailed(draws: Array, level: float) -> Array:
    """(2, ...) interval over the first axis, as `np.quantile` gives it.

    NumPy selects one rank with vector instructions, but several at once ten times slower.
    """
    draws = np.moveaxis(draws, 0, -1).copy()
    last, bounds = draws.shape[-1] - 1, []
    for share in tails(level):
        rank = math.ceil(share * last)
        draws.partition(rank)
        above = draws[..., rank].copy()
        below = draws[..., : max(rank, 1)].max(axis=-1)
        bounds.append(above - (rank - share * last) * (above - below))
    return np.array(bounds)


def described(draws: Array, level: float) -> dict[str, Array]:
    """The mean, sd and interval over the first axis; of a single draw, only its value."""
    if len(draws) == 1:
        return {"estimate": draws[0]}
    lower, upper = equal_tailed(draws, level)
    return {"estimate": draws.mean(0), "se": draws.std(0, ddof=1), "lower": lower, "upper": upper}


def barnard_rubin(share: Any, between: float, complete: Any) -> Any:
    """The degrees of freedom of a variance with this `share` from between the imputed tables.

    That part has `between` degrees, and without gaps there would be `complete` ones.
    """
    return 1 / (share**2 / between + 1 / ((1 - share) * (1 - 2 / (complete + 3)) * complete))


class Uncertainty(NamedTuple):
    """The sampling distribution of an estimate.

    Attributes
    ----------
    root : (coefficients, rank)
        The covariance is root @ root.T, in the units of the data, with zero rows for aliased
        terms. Unlike the covariance, it keeps its digits when a predictor is far from zero.
    df
        The degrees of freedom of t intervals; infinite for normal ones. With `changes`, it is the
        least of any coefficient, and `along` gives that of a particular quantity.
    changes : (sources, rank, rank) or None
        How the covariance moves with one standard error of each independent source of doubt about
        the variances, in the coordinates of the root.
    tables, complete_df
        How many imputed tables were pooled, and the degrees of freedom of each. The first of the
        `changes` is then the part of the covariance that lies between them.
    """

    root: Array
    df: Any = math.inf
    changes: Array | None = None
    tables: int = 0
    complete_df: float = math.inf

    def along(self, deviations: Array) -> "Uncertainty":
        """With Satterthwaite's df for quantities that move by (..., rank) along the root.

        A variance v with standard error s is taken as a chi-squared with 2 v^2 / s^2 degrees.
        """
        if self.changes is None:
            return self
        df = self.complete_along(deviations)
        if self.tables:
            df = barnard_rubin(self.between(deviations), self.tables - 1, df)
        return self._replace(df=df)

    def between(self, deviations: Array) -> Array:
        """The share of such quantities' variance that lies between imputed tables."""
        if not self.tables or self.changes is None:
            return np.zeros(deviations.shape[:-1])
        variance = np.maximum(np.vecdot(deviations, deviations), 1e-300)
        return np.vecdot(deviations @ self.changes[0], deviations) / variance

    def complete_along(self, deviations: Array) -> Array:
        """Their degrees of freedom if nothing were missing."""
        changes = () if self.changes is None else self.changes[bool(self.tables) :]
        doubt = sum(np.vecdot(deviations @ change, deviations) ** 2 for change in changes)
        within = np.vecdot(deviations, deviations) * (1 - self.between(deviations))
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.fmin(2 * within**2 / doubt, self.complete_df)

    def around(self, centre: Array, error: Array, level: float) -> Array:
        """(2, ...) interval from standard errors."""
        upper = tails(level)[1]
        half = error * (ndtri(upper) if np.isinf(self.df).all() else stdtrit(self.df, upper))
        return np.array([centre - half, centre + half])

    def probes(self, coef: Array) -> Array:
        """The estimate, then a small step from it each way along every column of the root."""
        return np.vstack([coef, coef + _STEP * self.root.T, coef - _STEP * self.root.T])

    def moves(self, probed: Array) -> Array:
        """How far something that was computed at the `probes` moves with each source of error."""
        ahead, behind = np.split(probed[1:], 2)
        return (ahead - behind) / (2 * _STEP)

    def error(self, probed: Array) -> Array:
        """The delta method's standard error of something that was computed at the `probes`."""
        return np.linalg.norm(self.moves(probed), axis=0)
