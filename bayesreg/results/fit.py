"""What every fitted model has and does."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesreg.arrays import Array
from bayesreg.design.encoder import Encoder
from bayesreg.errors import InputError
from bayesreg.families import Family
from bayesreg.problem import Problem, Settings


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(ABC):
    """A fitted model.

    Attributes
    ----------
    settings
        As used: a cross-validated lambda stands in the prior as a number.
    n
        The rows used, or the sum of their weights.
    dropped
        The rows left out for a missing value.
    tuned_by
        "cv" or "cv-1se" if lambda was cross-validated on the training rows.
    problem
        The training rows, or None in a fit that was saved without them.
    procedure
        Makes this kind of fit on other rows, choosing lambda or predictors afresh. It is not saved.
    """

    encoder: Encoder
    settings: Settings
    n: float
    dropped: int
    notes: tuple[str, ...]
    tuned_by: str | None = None
    problem: Problem | None = None
    procedure: Callable[[Problem], "Fit"] | None = None

    @staticmethod
    def context(problem: Problem, *notes: str) -> dict[str, Any]:
        """The fields that every fit takes from its problem."""
        return {
            "encoder": problem.design.encoder,
            "settings": problem.settings,
            "n": int(problem.n) if problem.n.is_integer() else problem.n,
            "dropped": problem.design.dropped,
            "notes": problem.notes + notes,
            "problem": problem,
        }

    @property
    def family(self) -> Family:
        return self.encoder.outcome.family

    @property
    @abstractmethod
    def coef(self) -> pd.Series:
        """The coefficients, in the units of the data."""

    @abstractmethod
    def parameter_draws(self) -> tuple[Array, Array]:
        """(draws, coefficients) in the units of the data, and (draws,) sigmas; 1 if none.

        A point estimate is a single draw, with 0 for an aliased coefficient.
        """

    def training(self, purpose: str) -> Problem:
        """The training rows, for a purpose that needs them."""
        if self.problem is None:
            raise InputError(
                f"{purpose} needs the training rows, and this fit was saved without them. "
                "Pass them with br.load(path, data=...), or save with fit.save(path, rows=True)."
            )
        return self.problem
