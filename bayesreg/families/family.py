"""What every family supplies to the solvers, the samplers and the results."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayesreg.arrays import Array

# Signatures of the compiled forms. Each starts with eta (outputs, rows), y (rows,),
# weights (rows,), sigma and the family's `constant`.
LOG_LIKELIHOOD = "f8(f8[:, ::1], f8[::1], f8[::1], f8, f8)"
DERIVATIVES = "f8(f8[:, ::1], f8[::1], f8[::1], f8, f8, f8[:, ::1], f8[:, ::1])"
FORCE = "f8(f4[:, ::1], f4[::1], f4[::1], f8, f8)"


class Parameters(NamedTuple):
    """All that fixes the distribution of y. The fields broadcast against each other.

    `eta` is the linear predictor: (..., rows), or (..., outputs, rows) with several outputs.
    """

    eta: Array
    sigma: Array | float = 1.0
    trials: Array | float = 1.0


@dataclass(frozen=True)
class Family(ABC):
    """The distribution of y given the linear predictor.

    Attributes
    ----------
    outcome
        What y holds: "number", "binary", "classes" (a position), "count" or "successes".
    has_sigma
        Whether there is a residual scale. The slopes are then in units of y.
    quadratic
        Whether the log-likelihood is quadratic in eta, so that least squares sums the rows up.
    symmetric
        Whether adding one number to all of a row's linear predictors changes nothing. Coefficients
        that no prior pins down then sum to zero over the outputs.
    ratio
        What exp(coefficient) is called, if it means anything.
    equation
        The model in symbols.
    compiled_log_likelihood
        Returns the weighted log-likelihood, less the terms that are free of eta and sigma.
    compiled_derivatives
        Returns the same, and fills its last two arguments with each row's weighted score and a
        weighted curvature that is never negative.
    compiled_force
        Overwrites eta with a rough weighted score, and returns the derivative in log(sigma).
    """

    name: ClassVar[str]
    outcome: ClassVar[str]
    has_sigma: ClassVar[bool] = False
    quadratic: ClassVar[bool] = False
    symmetric: ClassVar[bool] = False
    ratio: ClassVar[str | None] = None
    equation: ClassVar[str]
    compiled_log_likelihood: ClassVar[Any]
    compiled_derivatives: ClassVar[Any]
    compiled_force: ClassVar[Any]

    @property
    def outputs(self) -> int:
        """The number of linear predictors for each row."""
        return 1

    @property
    def constant(self) -> float:
        """A fixed number that the compiled forms need."""
        return 0.0

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """The inverse link: the mean of y, for one trial."""

    @abstractmethod
    def link(self, mean: Array) -> Array:
        """The linear predictor that gives this mean."""

    @abstractmethod
    def log_density(self, y: Array, at: Parameters) -> Array:
        """log p(y) for each row, with all its constants."""

    @abstractmethod
    def unit_deviance(self, y: Array, at: Parameters) -> Array:
        """Each row's deviance: twice its loss, less that of a perfect fit."""

    @abstractmethod
    def derivatives(self, y: Array, eta: Array, sigma: float = 1.0) -> tuple[Array, Array]:
        """The score in eta and the expected information, for one unit of weight in each row.

        The information is (rows,), or (outputs, outputs, rows) with several outputs.
        """

    @abstractmethod
    def cdf(self, y: Array, at: Parameters) -> Array:
        """P(Y <= y) for each row."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        """Draw one y for each row."""

    @abstractmethod
    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        """PyMC's class for this distribution, and its arguments."""

    def variance(self, at: Parameters) -> Array | float:
        """The variance of y. Under a canonical link, that is the information."""
        return at.trials * self.derivatives(np.zeros(()), at.eta)[1]

    def fitted_log_density(self, y: Array, at: Parameters) -> Array:
        """Each row's term in the likelihood that the engines see."""
        return self.log_density(y, at)

    def observed(self, y: Array) -> Array:
        """y in the form that PyMC's distribution takes."""
        return y if self.has_sigma else y.astype(int)

    def fit_sigma(self, residual: Array, weights: Array) -> tuple[float, float]:
        """The likeliest sigma for these residuals, and the information about log(sigma)."""
        return 1.0, 0.0
