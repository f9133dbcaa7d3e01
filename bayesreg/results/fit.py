"""What every fitted model has and does."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.linalg

from bayesreg.arrays import Array
from bayesreg.data.encoder import Encoder
from bayesreg.data.group_terms import stretches
from bayesreg.errors import InputError, unknown
from bayesreg.families import Family
from bayesreg.impute.imputation import Imputation
from bayesreg.problem import Problem, Settings
from bayesreg.results.back_transform import BackTransform
from bayesreg.results.baseline import Baseline
from bayesreg.results.display import Displayed
from bayesreg.results.group_draws import TermDraws, joint_errors, shared_sources, spread_directions
from bayesreg.results.group_level import GroupLevel
from bayesreg.results.mixture import Draws
from bayesreg.results.recipe import Recipe
from bayesreg.results.uncertainty import Uncertainty, described

GROUPS = ("observed", "new", "typical")


def pooled(uncertainty: Uncertainty, *parts: tuple[Any, Any]) -> Uncertainty:
    """With Satterthwaite's degrees of freedom for a sum of (variance, degrees of freedom) parts."""
    with np.errstate(divide="ignore", invalid="ignore"):
        df = np.square(sum(v for v, _ in parts)) / sum(v**2 / df for v, df in parts)
    return uncertainty._replace(df=np.where(np.isnan(df), np.inf, df))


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
    imputation
        How gaps were filled, or None if rows with gaps are dropped.
    baseline
        The baseline hazard, if the outcome is the time to an event.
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
    imputation: Imputation | None = None
    baseline: Baseline | None = None
    problem: Problem | None = None

    @staticmethod
    def context(problem: Problem, *notes: str) -> dict[str, Any]:
        """The fields that every fit takes from its problem."""
        if problem.design.imputed:
            raise InputError("this method would fit one imputed table alone, and cannot pool them.")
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

    def vector_draws(self) -> Array | None:
        """(draws, entries) of the family's vector of extra parameters; None if it has none."""
        return None

    @property
    def cutpoints(self) -> pd.Series:
        """Those of an ordinal model: an estimate, or the mean of the draws. Otherwise empty."""
        draws = self.vector_draws()
        return pd.Series([] if draws is None else draws.mean(0), self.encoder.vector_names, float)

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
        if not self.drops_terms or encoder.groups or not encoder.columns:
            return encoder
        coefs = self.parameter_draws()[0].reshape(-1, len(encoder.names))
        used = set(np.flatnonzero(coefs[:, int(encoder.intercept) :].any(axis=0)).tolist())
        unread = frozenset(term for term, at in encoder.terms.items() if used.isdisjoint(at))
        return replace(encoder, unread=unread) if unread else encoder

    def at_time(self, time: float | None) -> Self:
        """The same fit of `Surv()`, whose predictions, effects and scores are for this time."""
        if time is None:
            return self
        if self.baseline is None:
            raise InputError("time= is for an outcome such as 'Surv(time, status) ~ x'.")
        outcome = replace(self.encoder.outcome, family=replace(self.family, time=time))  # type: ignore[call-arg]
        encoder, problem = replace(self.encoder, outcome=outcome), self.problem
        problem = problem and replace(problem, design=replace(problem.design, encoder=encoder))
        return replace(self, encoder=encoder, problem=problem)

    @property
    def time_notes(self) -> tuple[str, ...]:
        """A note if the fit's time is past the end of the follow-up."""
        return () if self.baseline is None else self.baseline.notes_on(self.family.time)  # type: ignore[attr-defined]

    def uncertainty(self) -> Uncertainty | None:
        """The covariance of an estimate that has a valid one."""
        return None

    @property
    def group_sd(self) -> pd.Series:
        """The sd of each group-level effect: an estimate, or the mean of the draws."""
        return self._group_means("group_sd", self.group_level and self.group_level.sd)

    @property
    def group_corr(self) -> pd.Series:
        """The correlations between the effects of one group."""
        return self._group_means("group_corr", self.group_level and self.group_level.corr)

    def _group_means(self, key: str, draws: Any) -> pd.Series:
        names = self.encoder.group_parameters.get(key, [])
        return pd.Series(draws.mean(axis=0) if names else [], names, float)

    def components(self, groups: str = "observed", spread: bool = False) -> Draws:
        """The parameter vectors that predictions average over; `groups` is as in `predict`.

        An estimate's known groups are at their modes, or with `spread` are normal around those.
        """
        if not isinstance(groups, str) or groups not in GROUPS:
            raise unknown("choice of groups", groups, GROUPS)
        (coefs, sigmas), terms = self.parameter_draws(), self.encoder.groups
        vectors = None if (drawn := self.vector_draws()) is None else drawn[..., None]
        draws = Draws(self.encoder, coefs, sigmas, vectors=vectors, baseline=self.baseline)
        if (level := self.group_level) is None:
            return draws
        own = [term.smooth or groups == "observed" for term in terms]
        kept = level.kept if any(own) and len(level.kept) else slice(None)
        columns, found = stretches(term.width for term in terms), []
        for t, (term, population) in enumerate(zip(terms, level.covariances(terms), strict=True)):
            population = population[kept] * (groups != "typical")
            nobody = np.zeros(0, bool), np.zeros((len(population), 0, term.width))
            each = TermDraws(term, t, columns[t], population, *nobody)
            if own[t]:
                effects = level.effects[t] if term.smooth or term.labels is not None else None
                each = replace(each, known=self._has_rows[t], effects=effects)
                if spread and (joint := self.joint_level) and joint.spread and effects is not None:
                    drift, rank = joint.drift[t] if joint.drift else None, self._root.shape[1]
                    shared = drift[rank:] if drift is not None and len(drift) > rank else None
                    each = replace(each, spread=joint.spread[t], shared=shared)
            found.append(each)
        return draws.taken(kept, tuple(found))

    @cached_property
    def _has_rows(self) -> list[Array]:
        """Which groups of each term have training rows. In a fold, some have none."""
        codes: Any = self.problem and self.problem.design.rows.collect().groups
        return [
            np.isin(np.arange(term.count), codes[:, t])
            if self.problem
            else np.ones(term.count, bool)
            for t, term in enumerate(self.encoder.groups)
        ]

    @cached_property
    def joint_level(self) -> GroupLevel | None:
        """The `group_level`, with an estimate's `drift` if the training rows can give it."""
        level = self.group_level
        if level is None or level.spread is None or level.drift or self.problem is None:
            return level
        draws, rows = self.components(), self.problem.design.rows.collect()
        if any(term.effects is None for term in draws.groups):
            return level
        at, first = draws.mixture(rows).at.take(0), int(self.encoder.intercept)
        score, information = self.family.row_derivatives(rows.response, at)
        moves = rows.X @ self._root[first:] + self._root[:first].sum(axis=0)
        if (along := self._vector_root) is not None:
            # A move of the vector counts as the move of eta that changes the score as much.
            nudged = at._replace(vector=at.vector + 1e-5 * along.T[..., None])
            change = self.family.row_derivatives(rows.response, nudged)[0] - score
            moves -= (change / (1e-5 * information.clip(1e-300))).T
        return replace(
            level, **joint_errors(draws.groups, rows, rows.exposure * information, moves)
        )

    @property
    def _root(self) -> Array:
        uncertainty = self.uncertainty()
        return uncertainty.root if uncertainty else np.empty((len(self.encoder.labels), 0))

    @property
    def _vector_root(self) -> Any:
        return None

    def deviations(self, uncertainty: Uncertainty, groups: str) -> Draws:
        """The columns of an estimate's covariance root, each with the effects' `drift` along it."""
        rank, terms = uncertainty.root.shape[1], []
        for term in self.components(groups).groups:
            joint: Any = term.own().size and self.joint_level
            moves = joint.drift[term.place][:rank] if joint and joint.drift else None
            still = np.zeros((rank, *term.own().shape[1:]))
            terms.append(replace(term, effects=still if moves is None else moves))
        return Draws(self.encoder, uncertainty.root.T, np.ones(0), groups=tuple(terms))

    def probes(self, back: BackTransform | None = None, groups: str = "observed") -> Draws:
        """The parameter vectors at which to compute something that needs an interval."""
        draws, uncertainty = self.components(groups), self.uncertainty()
        if uncertainty is None:
            return replace(draws, back=back, mixes=False)
        if self.baseline is not None:
            coefs, baseline = self.baseline.probes(draws.coefs[0], uncertainty)
            return replace(draws, coefs=coefs, sigmas=np.ones(len(coefs)), baseline=baseline)
        # The coefficients, sigma and each term's effects lie side by side. Sources of error are
        # the root's columns, those that terms share, sigma's, and then each term's own.
        terms = self.components(groups, spread=True).groups
        fixed, along_root = draws.coefs, uncertainty.root
        if draws.vectors is not None:  # which go with the coefficients
            fixed = np.append(fixed, draws.vectors)
            along_root = np.vstack([along_root, self._vector_root])
        centre = [fixed, draws.sigmas, *(term.own() for term in terms)]
        places, shared = stretches(part.size for part in centre), shared_sources(terms)
        # A back-transformed mean depends on sigma too, whose estimate is independent of the rest.
        of_sigma = (
            draws.sigmas / np.sqrt(2 * self.noise_df(uncertainty)) if back else np.empty((0, 1))
        )
        root = scipy.linalg.block_diag(
            along_root.T, np.empty((shared, 0)), of_sigma, *map(spread_directions, terms)
        )
        moved = self.deviations(uncertainty, groups).groups
        for term, along, place in zip(terms, moved, places[2:], strict=True):
            moves = along.own() if term.shared is None else np.vstack([along.own(), term.shared])
            root[: len(moves), place] = moves.reshape(len(moves), term.own().size)
        probed = Uncertainty(root.T).probes(np.concatenate(centre, axis=None))
        terms = tuple(
            replace(
                term,
                population=term.population.repeat(len(probed), axis=0),
                effects=probed[:, place].reshape(len(probed), *term.own().shape[1:]),
            )
            for term, place in zip(draws.groups, places[2:], strict=True)
        )
        size, sigmas = draws.coefs.size, probed[:, places[1].start]
        vectors = None if draws.vectors is None else probed[:, size : places[0].stop, None]
        coefs = np.ascontiguousarray(probed[:, :size])
        return Draws(self.encoder, coefs, sigmas, back, terms, False, vectors=vectors)

    def noise_df(self, uncertainty: Uncertainty) -> float:
        """The degrees of freedom behind an estimate's sigma: with groups, those within them."""
        effects = sum(term.count * term.width for term in self.encoder.groups)
        return max(uncertainty.df, self.n - effects - 1) if effects else uncertainty.df

    def summarise(self, probed: Array, level: float) -> dict[str, Array]:
        """The estimate of something computed at the `probes`, with what uncertainty the fit has."""
        if (uncertainty := self.uncertainty()) is None:
            return described(probed, level)
        estimate, error = probed[0], uncertainty.error(probed)
        if uncertainty.changes is not None:
            ahead, behind = (half[: uncertainty.root.shape[1]] for half in np.split(probed[1:], 2))
            fixed = uncertainty.error(np.concatenate([probed[:1], ahead, behind])) ** 2
            own = uncertainty.along(np.moveaxis(ahead - behind, 0, -1)).df
            rest = error**2 - fixed, self.noise_df(uncertainty)
            uncertainty = pooled(uncertainty, (fixed, own), rest)
        lower, upper = uncertainty.around(estimate, error, level)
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
