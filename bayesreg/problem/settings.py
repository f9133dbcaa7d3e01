"""The choices that make a model, apart from its data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.columns import match_levels, plain
from bayesreg.data.encoder import Encoder
from bayesreg.errors import InputError, count, number, positive, unknown
from bayesreg.priors import PRIORS, Flat, Gaussian, Prior, ScalePrior


@dataclass(frozen=True, eq=False)
class Settings:
    """Priors and options, as `Model` documents them. They hold nothing about single rows.

    `penalty_factors` has one number for each column of the design, or is None. Without a `prior`,
    posteriors get `Weak()` and penalised fits ridge. `reference` is the position of a class.
    """

    prior: Prior | None = None
    sigma: float | ScalePrior | Flat | None = None
    intercept: Gaussian | Flat = field(default_factory=Flat)
    standardize: bool = True
    penalty_factors: Array | None = None
    cv_seed: int = 0
    sampling_weights: bool = False
    reference: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.prior, Prior | None):
            choices = ", ".join(f"br.{prior.__name__}()" for prior in PRIORS.values())
            raise InputError(f"prior must be one of {choices}, not {self.prior!r}.")
        if not isinstance(self.sigma, ScalePrior | Flat | None):
            object.__setattr__(self, "sigma", positive("a known sigma", self.sigma))
        proper = isinstance(self.intercept, Gaussian) and self.intercept.scale is not None
        if not proper and not isinstance(self.intercept, Flat):
            raise InputError(
                f"intercept must be br.Flat() or br.Gaussian(scale=...), not {self.intercept!r}."
            )
        if not isinstance(self.standardize, bool | np.bool_):
            raise InputError(f"standardize must be True or False, not {self.standardize!r}.")
        count("cv_seed", self.cv_seed, low=0)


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


def column_factors(given: Any, encoder: Encoder) -> Array | None:
    """Penalty factors for each column, from a sequence or a mapping of term or column names."""
    if given is None:
        return None
    factors = np.ones(len(encoder.columns))
    if not (isinstance(given, Mapping) or hasattr(given, "items")):
        if np.shape(given) != factors.shape:
            raise InputError(
                f"penalty_factors needs one number for each of the {factors.size} columns, "
                "or a dict from names to numbers."
            )
        return np.array([number("a penalty factor", factor, low=0) for factor in given])
    places = {name: (j,) for j, name in enumerate(encoder.columns)} | dict(encoder.terms)
    for name, factor in given.items():
        if name not in places:
            raise unknown("name in penalty_factors", name, places)
        factors[list(places[name])] = number(f"the penalty factor of {name!r}", factor, low=0)
    return factors
