"""The two kinds of prior for the slopes: a penalty, or a scale mixture of normals."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from bayesreg.errors import InputError, flag, number, positive, unknown
from bayesreg.priors.scales import ScalePrior

CV_RULES = ("cv", "cv-1se")


class _Grouping:
    grouped: bool = False  # a field only of the priors that offer it


@dataclass(frozen=True, repr=False)
class Prior(_Grouping):
    """A prior on each slope of the standardised predictors."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        self._store("grouped", flag("grouped", self.grouped))

    def __repr__(self) -> str:
        given = ((f.name, getattr(self, f.name), f.default) for f in fields(self))
        arguments = (
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value, default in given
            if value != default
        )
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _store(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)


class PenaltyPrior(Prior):
    """A density proportional to exp(-rate * (r |b| + (1 - r) (b - loc)^2 / 2)), r = `l1_ratio`.

    `lam` sets the rate to n * lam / sigma^2, and `scale` sets it outright. With neither, `map()`
    cross-validates lambda and `sample()` learns it. `estimator` names the mode.
    """

    estimator: ClassVar[str]
    l1_ratio: Any
    lam: float | str | None = None
    scale: float | None = None
    loc: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store("loc", number("loc", self.loc))
        if self.lam is not None and self.scale is not None:
            raise InputError("give either lam or scale: each of them sets the prior's strength.")
        if self.scale is not None:
            self._store("scale", positive("scale", self.scale))
        if isinstance(self.lam, str):
            if self.lam not in CV_RULES:
                raise unknown("rule for lam", self.lam, CV_RULES)
        elif self.lam is not None:
            self._store("lam", number("lam", self.lam, low=0))

    @property
    def learned(self) -> bool:
        """Whether the strength is left to the data."""
        return self.lam is None and self.scale is None

    @property
    def scale_power(self) -> float:
        """The rate is scale ** -scale_power: 2 for a Gaussian, 1 for a Laplace."""
        return 2.0 if self.l1_ratio == 0 else 1.0


class MixturePrior(Prior, ABC):
    """b ~ Normal(0, v), where 1 / v = 1 / (global scale * local scale)^2 + 1 / slab^2.

    Attributes
    ----------
    compiled_density
        The density of a local scale, up to a factor.
    """

    compiled_density: ClassVar[Any]

    @property
    @abstractmethod
    def local_scale(self) -> ScalePrior:
        """The distribution of each local scale."""

    @abstractmethod
    def global_scale(self, slopes: int, information: float) -> tuple[ScalePrior, bool]:
        """The prior of the global scale, and whether it is in units of sigma.

        `information` is what the rows tell about one standardised slope, at sigma = 1.
        """

    @abstractmethod
    def slab_scale(self, unit: float) -> float:
        """The widest that a slope's prior gets. `unit` is sd(y) where there is a sigma, or 1."""
