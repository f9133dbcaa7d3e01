"""What a family supplies, and what follows from that for the solvers, samplers and results."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bayesreg.arrays import Array, callback
from bayesreg.errors import InputError
from bayesreg.families.requirements import REQUIREMENTS
from bayesreg.families.responses import Response
from bayesreg.families.row_loops import NARROWER, NUDGE, SIGNATURES, WIDER, RowLoops, generated
from bayesreg.families.vector_coding import VectorCoding
from bayesreg.priors import HalfNormal, ScalePrior


class Parameters(NamedTuple):
    """All that fixes the distribution of y. The fields broadcast against each other.

    `eta` is the linear predictor: (..., rows), or (..., outputs, rows) with several outputs.
    `vector` is (..., entries, 1), in a family that has one.
    """

    eta: Array
    sigma: Array | float = 1.0
    trials: Array | float = 1.0
    vector: Any = None

    def take(self, draws: Any) -> "Parameters":
        """Those of some draws, which lie along the first axis."""
        vector = None if self.vector is None else self.vector[draws]
        return Parameters(self.eta[draws], np.asarray(self.sigma)[draws], self.trials, vector)


class Extra(NamedTuple):
    """A parameter beside the coefficients.

    The engines know it as sigma, a positive number that grows with the noise. Users see
    sigma ** `power` under its `name`. `prior` is sigma's, in multiples of the family's `unit`.
    Unless its posterior `has_mean`, summaries give the median.
    """

    name: str
    power: float = 1.0
    prior: ScalePrior = HalfNormal(2.5)
    has_mean: bool = True


class _Tempering:
    # The formulas take sigma ** `sigma_power` for sigma. It is a field of a family whose sigma is
    # no noise, and only samplers change it; see `sample.tempering`.
    sigma_power: float = 1.0


@dataclass(frozen=True)
class Family(_Tempering, ABC):
    """The distribution of y given the linear predictor.

    The static methods are formulas for one row, of (y, eta, sigma, constant). Written with
    `scalar_math`, they run on arrays in Python and are compiled into the loops over rows.

    Attributes
    ----------
    response
        What y holds.
    extras
        The further parameters. The engines serve at most one.
    vector
        The name of a vector of further parameters. The formulas are then those of the terms that
        its `vector_coding` makes of the rows, and the methods that take `Parameters` those of rows.
    has_intercept
        If not, something else takes up a constant. Factors are still coded as beside an intercept,
        and predictors centred.
    equation, ratio
        The model in symbols, and what exp(coefficient) is called, if it means anything.
    location
        Whether y is eta plus noise. The slopes are then in units of y.
    quadratic
        Whether the log-likelihood is quadratic in eta, so that least squares sums the rows up.
    concave
        Whether it is concave in eta, and so has no second maximum.
    sigma_moves_mode
        Whether the likeliest coefficients depend on sigma. If not, sigma^2 is the dispersion of an
        exponential family.
    symmetric
        Whether adding one number to all of a row's linear predictors changes nothing.
    timed
        Whether y is the status at a time that the rows hold. The engines then see Cox's partial
        likelihood, in which each row's term depends on the other rows.
    curvature
        A formula to use in place of the information in compiled Newton steps, if that is quicker.
    split_kernel
        A formula for a and b in log_kernel = a - log(b), with b from 1 to 2, wherever y >= 0. Many
        rows then share one log.
    rough_scores
        A quicker formula, in single precision, for the derivatives in eta and in log(sigma). It is
        given 1 / sigma. HMC stays exact however rough it is.
    """

    name: ClassVar[str]
    response: ClassVar[Response]
    extras: ClassVar[tuple[Extra, ...]] = ()
    vector: ClassVar[str | None] = None
    has_intercept: ClassVar[bool] = True
    equation: ClassVar[str]
    ratio: ClassVar[str | None] = None
    location: ClassVar[bool] = False
    quadratic: ClassVar[bool] = False
    concave: ClassVar[bool] = True
    sigma_moves_mode: ClassVar[bool] = False
    symmetric: ClassVar[bool] = False
    timed: ClassVar[bool] = False
    curvature: ClassVar[Any] = None
    split_kernel: ClassVar[Any] = None
    rough_scores: ClassVar[Any] = None

    @staticmethod
    def log_kernel(y: Any, eta: Any, sigma: Any, constant: float) -> Any:
        """The terms of log p(y), for one trial, that depend on eta, or on both y and sigma."""
        raise NotImplementedError

    @staticmethod
    def normaliser(sigma: Any, constant: float) -> Any:
        """The terms that depend on sigma alone."""
        return 0.0

    def log_constant(self, y: Array) -> Array | float:
        """The terms that depend on no parameter."""
        return 0.0

    @staticmethod
    def score_and_information(y: Any, eta: Any, sigma: Any, constant: float) -> tuple[Any, Any]:
        """The derivative of log p(y) in eta, and its variance."""
        raise NotImplementedError

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """The inverse link: the mean of y, for one trial."""

    @abstractmethod
    def link(self, mean: Array) -> Array:
        """The linear predictor that gives this mean."""

    @abstractmethod
    def cdf(self, y: Array, at: Parameters) -> Array:
        """P(Y <= y) for each row."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator, at: Parameters) -> Array:
        """Draw one y for each row."""

    @abstractmethod
    def pymc_distribution(self, pm: Any, at: Parameters) -> tuple[Any, dict[str, Any]]:
        """PyMC's class for this distribution, and its arguments."""

    # A family overrides the rest only where the default does not hold for it.

    @property
    def outputs(self) -> int:
        """The number of linear predictors for each row."""
        return 1

    @property
    def means(self) -> int:
        """The number of means for each row: one, or a probability for each of several classes."""
        return self.outputs

    def mean_at(self, at: Parameters) -> Array:
        """The mean of y for one trial, where that may need more than eta."""
        return self.mean(at.eta)

    def averaged(self, mean: Array) -> Parameters:
        """Parameters under which each row has this mean."""
        return Parameters(self.link(mean))

    def vector_names(self, classes: Any) -> list[str]:
        """What the entries of the `vector` are called."""
        return []

    def vector_coding(self, rows: Any, classes: Any) -> VectorCoding | None:
        """How the engines are to fit the `vector` to these training rows."""
        return None

    @property
    def constant(self) -> float:
        """A fixed number that the formulas need."""
        return 0.0

    @property
    def sigma_is_noise(self) -> bool:
        """Whether the information about eta is proportional to 1 / sigma^2, as with no sigma."""
        return self.location or not self.sigma_moves_mode

    def noise(self, sigma: Any) -> Any:
        """Sigma where it is noise, and else 1. Lambda and t statistics go by this."""
        return sigma if self.sigma_is_noise else 1.0

    def notes_on_estimate(self, sigma: float, mean: float) -> tuple[str, ...]:
        """What to say about an estimated sigma, given y's mean."""
        return ()

    def unit(self, mean: float, sd: float) -> float:
        """The size of a large slope for one sd of a predictor, given y's mean and sd."""
        return 1.0

    def variance(self, at: Parameters) -> Array | float:
        """The variance of y. Under a canonical link, that is the information."""
        return at.trials * self.derivatives(np.zeros(()), at.eta)[1]

    def log_density(self, y: Array, at: Parameters) -> Array:
        """log p(y) for each row, with all its constants."""
        rest = self.normaliser(at.sigma, self.constant) + self.log_constant(y)
        kernel = self.log_kernel(y, at.eta, at.sigma, self.constant)
        return kernel + rest if np.any(rest) else kernel

    def fitted_log_density(self, y: Array, at: Parameters) -> Array:
        """Each row's term in the likelihood that the engines see."""
        return self.log_density(y, at)

    def log_likelihood(self, y: Array, eta: Array, sigma: Any = 1.0) -> Array:
        """That term for one trial, less its constants: what the compiled loops add up."""
        return self.log_kernel(y, eta, sigma, self.constant) + self.normaliser(sigma, self.constant)

    def unit_deviance(self, y: Array, at: Parameters) -> Array:
        """Each row's deviance: twice its loss at sigma = 1, less that of a perfect fit."""
        sigma = at.sigma if self.sigma_moves_mode else 1.0
        best, own = (
            self.log_kernel(y, eta, sigma, self.constant) for eta in (self.link(y), at.eta)
        )
        return 2 * self.noise(sigma) ** 2 * (best - own)

    def derivatives(self, y: Array, eta: Array, sigma: float = 1.0) -> tuple[Array, Array]:
        """The score in eta and the information, for one unit of weight in each row.

        The information is (rows,), or (outputs, outputs, rows) with several outputs.
        """
        score, information = self.score_and_information(y, eta, sigma, self.constant)
        return score, information if np.ndim(information) else np.full(eta.shape, information)

    def row_derivatives(self, y: Array, at: Parameters) -> tuple[Array, Array]:
        """The same for whole rows, which a `vector` splits into terms. There is one sigma."""
        return self.derivatives(y, at.eta, float(np.ravel(at.sigma)[0]))

    def sigma_score(self, y: Array, eta: Array, sigma: float) -> Array:
        """Each row's derivative in log(sigma), to about ten digits."""
        wide, narrow = (self.log_likelihood(y, eta, sigma * k) for k in (WIDER, NARROWER))
        return (wide - narrow) / (2 * NUDGE)

    def null_eta(self, mean: Array) -> float:
        """The linear predictor if no predictor matters, given y's mean; finite where that is 0."""
        with np.errstate(divide="ignore"):
            eta = float(self.link(mean)[0])
        return math.copysign(30, eta) if math.isinf(eta) else eta

    def null_information(self, mean: Array) -> float:
        """What one row tells about a linear predictor if no predictor matters, at sigma = 1."""
        return float(self.derivatives(mean, self.link(mean))[1].flat[0])

    @classmethod
    def row_loops(cls) -> RowLoops:
        return generated(cls)

    def rough_outcome(self, y: Array) -> Array:
        """y for the force, in single precision. A positive y stays so, since it may need a log."""
        single = np.finfo(np.float32)
        return (np.sign(y) * np.abs(y).clip(single.tiny, single.max)).astype(np.float32)

    def compiled(self, loop: str) -> Any:
        """One of the `RowLoops`, to be passed to a kernel."""
        return _compiled(type(self), loop)

    def predictors(self, eta: Array) -> Array:
        """(..., outputs, rows) linear predictors, in the shape that the other methods take."""
        return eta[..., 0, :]

    @property
    def rank(self) -> int:
        """How many free coefficients one column brings."""
        return self.outputs - self.symmetric

    @property
    def blind(self) -> Array:
        """(outputs, outputs): projects onto the shifts of the outputs that change nothing."""
        return np.full((self.outputs,) * 2, self.symmetric / self.outputs)

    def identified(self, coefs: Any) -> Any:
        """(..., outputs, columns) coefficients, less the part that the data cannot see."""
        return coefs - coefs.mean(axis=-2, keepdims=True) if self.symmetric else coefs

    def observed(self, y: Array) -> Array:
        """y in the form that PyMC's distribution takes."""
        return y.astype(int) if self.response.discrete else y

    def named(self, sigma: Any) -> dict[str, Any]:
        """The extra parameters as users see them."""
        return {x.name: sigma ** (x.power * self.sigma_power) for x in self.extras}

    def sigma_in(self, named: Mapping[str, Any]) -> Any:
        """The inverse of `named`; 1 without extra parameters."""
        return next((named[x.name] ** (1 / x.power / self.sigma_power) for x in self.extras), 1.0)

    def refusal(self, feature: str) -> str | None:
        """Why a feature does not suit this family, or None if it does."""
        suits, reason = REQUIREMENTS[feature]
        return None if suits(self) else reason.format(name=self.name)

    def require(self, feature: str) -> None:
        if reason := self.refusal(feature):
            raise InputError(reason)


@cache
def _compiled(kind: type[Family], loop: str) -> Any:
    # The cache on disk cannot tell when a family from outside the package has changed.
    ours = kind.__module__.startswith(f"{__package__}.")
    return callback(getattr(kind.row_loops(), loop), SIGNATURES[loop], cached=ours)
