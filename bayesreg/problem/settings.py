"""The choices that make a model, apart from its data."""

from dataclasses import dataclass, field
from typing import Any

from bayesreg.arrays import Array
from bayesreg.data.columns import match_levels, plain
from bayesreg.data.encoder import Encoder
from bayesreg.errors import InputError, count, flag, positive, unknown
from bayesreg.priors import PRIORS, Flat, Gaussian, Laplace, Prior, ScalePrior


@dataclass(frozen=True, eq=False)
class Settings:
    """Priors and options, as `Model` documents them. They hold nothing about single rows.

    `penalty_factors` has one number for each column of the design, or is None. Without a `prior`,
    posteriors get `Weak()` and penalised fits ridge. `reference` is the position of a class.
    `term_priors`, `focus` and the `confounders` found for it go by the positions of columns, whose
    penalty factors are 0. `group_priors` go by the name of an sd, or by "corr(factor)".
    """

    prior: Prior | None = None
    sigma: float | ScalePrior | Flat | None = None
    intercept: Gaussian | Flat = field(default_factory=Flat)
    standardize: bool = True
    penalty_factors: Array | None = None
    cv_seed: int = 0
    sampling_weights: bool = False
    reference: int | None = None
    term_priors: tuple[tuple[int, Prior], ...] = ()
    focus: tuple[int, ...] = ()
    confounders: tuple[int, ...] = ()
    group_priors: tuple[tuple[str, Any], ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.prior, Prior | None):
            choices = ", ".join(f"br.{prior.__name__}()" for prior in PRIORS.values())
            raise InputError(f"prior must be one of {choices}, not {self.prior!r}.")
        if isinstance(self.prior, Laplace) and self.prior.loc:
            raise InputError("Laplace(loc=) is for single terms: pass it in priors={term: ...}.")
        if not isinstance(self.sigma, ScalePrior | Flat | None):
            object.__setattr__(self, "sigma", positive("a known sigma", self.sigma))
        proper = isinstance(self.intercept, Gaussian) and self.intercept.scale is not None
        if not proper and not isinstance(self.intercept, Flat):
            raise InputError(
                f"intercept must be br.Flat() or br.Gaussian(scale=...), not {self.intercept!r}."
            )
        flag("standardize", self.standardize)
        count("cv_seed", self.cv_seed, low=0)

    @property
    def stated_priors(self) -> dict[int, Prior]:
        """The priors that the user gave single columns."""
        return {j: prior for j, prior in self.term_priors if j not in self.confounders}


def reference_class(given: Any, encoder: Encoder) -> int | None:
    """The position of the class that the others are compared with."""
    if given is None:
        return None
    outcome = encoder.outcome
    outcome.family.require("reference")
    assert outcome.classes is not None
    (position,) = match_levels([plain(given)], outcome.classes)
    if position < 0:
        raise unknown("reference class", given, outcome.classes)
    return position
