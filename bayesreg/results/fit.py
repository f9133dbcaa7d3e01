"""What every fitted model has and does."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg

from bayesreg.arrays import Array
from bayesreg.data.encoder import Encoder
from bayesreg.errors import InputError
from bayesreg.families import Family
from bayesreg.problem import Problem, Settings
from bayesreg.results.back_transform import BackTransform
from bayesreg.results.display import Displayed
from bayesreg.results.group_level import GroupLevel
from bayesreg.results.mixture import Draws
from bayesreg.results.recipe import Recipe
from bayesreg.results.uncertainty import Uncertainty, equal_tailed


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Displayed):
    """A fitted model.

    Attributes
    ----------
    settings
        As used: a cross-validated lambda stands in the prior as a number.
    n
        The rows used, or the sum of their weights.
    dropped
        The rows left out for a missing value.
    events
        The count of the rarer class, or the sum of the counts; None for a numeric outcome.
    tuned_by
        "cv" or "cv-1se" if lambda was cross-validated on the training rows.
    hyperprior
        In words, what set the prior's scale, unless the user or a cross-validation did.
    recipe
        How the fit was made, or None if it was derived from another or that is not known.
    problem
        The training rows, or None in a fit that was saved without them.
    """

    encoder: Encoder
    settings: Settings
    n: float
    dropped: int
    notes: tuple[str, ...]
    events: float | None = None
    tuned_by: str | None = None
    hyperprior: str = ""
    recipe: Recipe | None = None
    group_level: GroupLevel | None = None
    problem: Problem | None = None

    @staticmethod
    def context(problem: Problem, *notes: str) -> dict[str, Any]:
        """The fields that every fit takes from its problem."""
        return {
            "encoder": problem.design.encoder,
            "settings": problem.settings,
            "n": int(problem.n) if problem.n.is_integer() else problem.n,
            "events": problem.events,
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

    @property
    def penalised(self) -> bool:
        """Whether this is the mode under a prior."""
        return False

    @property
    def drops_terms(self) -> bool:
        """Whether a slope of zero means that its term was left out."""
        return False

    @cached_property
    def reader(self) -> Encoder:
        """The encoder for new rows. It asks for none of the terms that a selection has dropped."""
        encoder = self.encoder
        if not self.drops_terms:
            return encoder
        coefs = self.parameter_draws()[0].reshape(-1, len(encoder.names))
        used = set(np.flatnonzero(coefs[:, int(encoder.intercept) :].any(axis=0)).tolist())
        unread = frozenset(term for term, at in encoder.terms.items() if used.isdisjoint(at))
        return replace(encoder, unread=unread) if unread else encoder

    def uncertainty(self) -> Uncertainty | None:
        """The covariance of an estimate that has a valid one."""
        return None

    def components(self) -> Draws:
        """The parameter vectors that predictions average over."""
        return Draws(self.encoder, *self.parameter_draws())

    def probes(self, back: BackTransform | None = None) -> Draws:
        """The parameter vectors at which to compute something that needs an interval."""
        draws, uncertainty = self.components(), self.uncertainty()
        if uncertainty is None:
            return replace(draws, back=back)
        if back is None:
            coefs = uncertainty.probes(draws.coefs[0])
            return Draws(self.encoder, coefs, np.repeat(draws.sigmas, len(coefs)))
        # A back-transformed mean depends on sigma too, whose estimate is independent of the rest.
        root = scipy.linalg.block_diag(uncertainty.root, draws.sigmas / np.sqrt(2 * uncertainty.df))
        both = Uncertainty(root).probes(np.r_[draws.coefs[0], draws.sigmas])
        return Draws(self.encoder, both[:, :-1], both[:, -1], back)

    def summarise(self, probed: Array, level: float) -> dict[str, Array]:
        """The estimate of something computed at the `probes`, with what uncertainty the fit has."""
        if (uncertainty := self.uncertainty()) is not None:
            estimate, error = probed[0], uncertainty.error(probed)
            lower, upper = uncertainty.around(estimate, error, level)
        elif len(probed) > 1:
            estimate, error = probed.mean(axis=0), probed.std(axis=0, ddof=1)
            lower, upper = equal_tailed(probed, level)
        else:
            return {"estimate": probed[0]}
        return {"estimate": estimate, "se": error, "lower": lower, "upper": upper}

    def training(self, purpose: str) -> Problem:
        """The training rows, for a purpose that needs them."""
        if self.problem is None:
            raise InputError(
                f"{purpose} needs the training rows, and this fit was saved without them. "
                "Pass them with br.load(path, data=...), or save with fit.save(path, rows=True)."
            )
        return self.problem

    def known_recipe(self, name: str = "this fit") -> Recipe:
        """The recipe, for a purpose that needs it."""
        if self.recipe is None:
            raise InputError(
                f"{name} cannot be repeated on other rows, because it was derived from another fit "
                "or its file does not say how it was made. Score it on test data, or fit again."
            )
        return self.recipe

    def refit(self, problem: Problem) -> "Fit":
        """The record that the `recipe` gives on other rows, with lambda or terms chosen afresh."""
        raise NotImplementedError("the classes in bayesreg.fits reach the engines.")

    def remarks(self) -> tuple[str, ...]:
        """The notes to print: the fit's own, and what the quick checks find to be serious."""
        return self.notes + self._cautions()

    def _cautions(self) -> tuple[str, ...]:
        return ()
