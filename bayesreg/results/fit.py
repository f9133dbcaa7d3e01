"""What every fitted model has and does."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg

from bayesreg.arrays import Array
from bayesreg.data.encoder import Encoder
from bayesreg.data.frames import is_partitioned
from bayesreg.errors import InputError
from bayesreg.families import Family
from bayesreg.fits.plotting import FitPlots
from bayesreg.predict import effects
from bayesreg.predict.population import Population, idle_offset
from bayesreg.predict.prediction import lazy_table, prediction_table
from bayesreg.predict.predictive import Predictive
from bayesreg.problem import Problem, Settings
from bayesreg.results import describe
from bayesreg.results.back_transform import BackTransform
from bayesreg.results.display import Displayed, Page
from bayesreg.results.mixture import Draws
from bayesreg.results.recipe import Recipe
from bayesreg.results.uncertainty import Uncertainty, checked_share, equal_tailed


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(FitPlots, Displayed):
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
    events: float | None = None
    tuned_by: str | None = None
    hyperprior: str = ""
    recipe: Recipe | None = None
    problem: Problem | None = None
    procedure: Callable[[Problem], "Fit"] | None = None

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

    @cached_property
    def reader(self) -> Encoder:
        """The encoder for new rows. It asks for none of the terms that a selection has dropped."""
        encoder = self.encoder
        if not hasattr(self, "selected") or getattr(self, "method", "") in (
            "MLE",
            "Firth",
            "ridge",
        ):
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

    def predict(
        self,
        new: Any,
        level: float = 0.95,
        *,
        threshold: float | None = None,
        offset: Any = None,
        trials: Any = None,
        back_transform: bool = False,
    ) -> pd.DataFrame:
        """Predict new rows, with equal-tailed intervals.

        Parameters
        ----------
        new
            A table with the predictors, or a matrix for a model from arrays. A Dask frame gives a
            Dask frame. A row that lacks a predictor gives NaN. Terms that a LASSO or another
            selection has dropped are not needed.
        level
            The probability of each interval.
        threshold
            With two classes, the label is the event where its probability is above this (0.5).
        offset, trials
            For a model that was given these as arrays.
        back_transform
            For an outcome such as `log(y)`: answer in the units of y.

        Returns
        -------
        DataFrame
            With the index of `new`: `mean`, `mean_lower` and `mean_upper`; `lower` and `upper`
            for a new observation of a number or count; `label` for classes. More than two classes
            have `mean[class]` and so on. Bounds that the fit cannot give are left out.
            `.attrs["notes"]` names the rows that lie far outside the training range.

        Examples
        --------
        >>> import bayesreg as br
        >>> titanic = br.datasets.titanic()
        >>> br.Model("survived ~ sex", titanic).mle().predict(titanic.head(2)).round(2)
           mean  mean_lower  mean_upper  label
        0  0.19        0.17        0.22      0
        1  0.73        0.69        0.77      1
        """
        level = checked_share("level", level)
        cut = 0.5 if threshold is None else self._checked_threshold(threshold)
        if is_partitioned(new):
            if offset is not None or trials is not None:
                raise InputError("a Dask frame must hold its offset and trials as columns.")
            return lazy_table(
                self, new, level=level, threshold=threshold, back_transform=back_transform
            )
        rows = self.reader.encode(new, offset=offset, trials=trials)
        return prediction_table(self, rows, level, cut, self._back(back_transform))

    def predictive(self, new: Any, *, offset: Any = None, trials: Any = None) -> Predictive:
        """The distribution of y in new rows: p(y | x, data), or an estimate's plug-in one.

        The arguments are those of `predict`.

        Examples
        --------
        >>> import bayesreg as br
        >>> titanic = br.datasets.titanic()
        >>> br.Model("survived ~ sex", titanic).mle().predictive(titanic.head(2)).mode()
        array([0, 1])
        """
        if is_partitioned(new):
            raise InputError(
                "predictive() needs its rows in memory. For a Dask frame use predict(), "
                "or pass frame.compute()."
            )
        draws = self.components()
        if not (draws.sigmas > 0).all():
            raise InputError(
                "this fit passes through every training row, so it has no sigma and no predictive "
                "distribution. Use predict() for the mean, or sample() with a prior."
            )
        return Predictive(draws, self.reader.encode(new, offset=offset, trials=trials), self.reader)

    def decision_boundary(self, threshold: float = 0.5) -> pd.Series:
        """The coefficients c for which a row is labelled as the event where c'x + offset > 0.

        The threshold is folded into "Intercept". A posterior gives the plane of its mean
        coefficients; `predict` averages over the draws, and can differ close to that plane.

        Examples
        --------
        >>> import bayesreg as br
        >>> plane = br.Model("survived ~ fare", br.datasets.titanic()).mle().decision_boundary()
        >>> round(-plane["Intercept"] / plane["fare"])  # the fare at which survival is even
        71
        """
        cut = self.family.link(np.array(self._checked_threshold(threshold)))
        coef = self.parameter_draws()[0].mean(axis=0)
        plane = coef if self.encoder.intercept else np.r_[0.0, coef]
        plane[0] -= cut
        return pd.Series(plane, ["Intercept", *self.encoder.columns])

    def predict_along(
        self,
        name: str,
        values: Any = None,
        *,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        data: Any = None,
        level: float = 0.95,
        back_transform: bool = False,
    ) -> pd.DataFrame:
        """`predict` along one predictor, with the others at their median or commonest level.

        Parameters
        ----------
        values
            Of that predictor; by default its range, or its levels. They form the result's index.
        by
            A second predictor, for one curve at each of its levels or quartiles.
        at
            Values for other columns. `.attrs["at"]` of the result has all that were held fixed.
        data
            Rows that give the range and the typical values, in place of the training rows.
        back_transform
            For an outcome such as `log(y)`: answer in the units of y.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.Model("survived ~ age + sex", br.datasets.titanic()).mle()
        >>> fit.predict_along("age", [10, 60], at={"sex": "female"})["mean"].round(2).to_dict()
        {10: 0.77, 60: 0.73}
        """
        rows = Population.of(self, data, **idle_offset(self.encoder))
        return effects.predict_along(self, rows, name, values, by, at or {}, level, back_transform)

    def contrasts(
        self,
        name: str,
        levels: Any = None,
        *,
        pairwise: bool = False,
        data: Any = None,
        offset: Any = None,
        weights: Any = None,
        level: float = 0.95,
        back_transform: bool = False,
    ) -> pd.DataFrame:
        """How the mean of y differs if every row has one level of a predictor, not another.

        A contrast that the training rows cannot estimate is NaN, and `.attrs["notes"]` says so.

        Parameters
        ----------
        levels
            The levels or numbers to compare, the reference first; by default all.
        pairwise
            Compare every pair, and not only each level with the reference.
        data, offset, weights
            The rows to average over, in place of the training rows. They keep the model's column
            of weights if they have it.
        back_transform
            For an outcome such as `log(y)`: answer in the units of y.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.Model("survived ~ sex", br.datasets.titanic()).mle()
        >>> fit.contrasts("sex")["estimate"].round(2).to_dict()
        {('sex', 'male vs female'): -0.54}
        """
        rows, level = Population.of(self, data, offset, weights), checked_share("level", level)
        back = self._back(back_transform)
        return effects.contrasts(self, rows, name, levels, pairwise, level, back)

    def marginal_effects(
        self,
        names: Any = None,
        *,
        data: Any = None,
        offset: Any = None,
        weights: Any = None,
        level: float = 0.95,
        back_transform: bool = False,
    ) -> pd.DataFrame:
        """The average marginal effect of these predictors, or of all, on the mean of y.

        A number gets the slope, averaged over the rows, through every term that uses it. A factor,
        a number with two values, or one that enters in steps or has an infinite slope gets its
        `contrasts`, whose arguments these are. The columns are `estimate`, and `se`, `lower` and
        `upper` where the fit has them.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.Model("survived ~ age + sex", br.datasets.titanic()).mle()
        >>> fit.marginal_effects()["estimate"].round(4).to_dict()
        {('age', 'slope'): -0.0007, ('sex', 'male vs female'): -0.546}
        """
        rows, level = Population.of(self, data, offset, weights), checked_share("level", level)
        return effects.marginal_effects(self, rows, names, level, self._back(back_transform))

    def _back(self, wanted: bool) -> BackTransform | None:
        return BackTransform.of(self.encoder) if wanted else None

    def _checked_threshold(self, threshold: Any) -> float:
        if self.family.outcome != "binary":
            raise InputError(
                "a threshold or decision boundary needs an outcome with two classes, "
                f"and this fit's family is {self.family.name}."
            )
        return checked_share("threshold", threshold)

    def page(self) -> Page:
        table = self.coef.to_frame("estimate")
        return Page(type(self).__name__, self.facts(), {"": table}, self.remarks())

    def facts(self) -> dict[str, str]:
        """The lines that open every printed fit: the model, its event class and its rows."""
        return describe.model_facts(self)

    def prior_in_words(self) -> str:
        """The prior on the slopes, and how its lambda was chosen."""
        return describe.prior_in_words(self)

    def remarks(self) -> tuple[str, ...]:
        """The notes to print: the fit's own, and what the quick checks find to be serious."""
        from bayesreg.report import cautions

        return self.notes + describe.few_rows_note(self.encoder, self.n) + cautions(self)

    def save(self, path: str | PathLike[str], rows: bool = False, overwrite: bool = False) -> None:
        """Write the fit to one netCDF file, which `br.load` reads.

        The training rows may be private, so they are stored only with `rows=True`.
        A file of another kind is replaced only with `overwrite=True`.
        """
        from bayesreg.io.saved import save

        save(self, path, rows=rows, overwrite=overwrite)

    def report(self, path: str | PathLike[str], overwrite: bool = False) -> Any:
        """Write a self-contained HTML report. Only `overwrite` replaces another kind of file."""
        from bayesreg.report import write_report

        return write_report(self, path, overwrite=overwrite)

    def diagnostics(self) -> Any:
        """Check whether the fit can be trusted, as the report does."""
        from bayesreg.report import diagnose

        return diagnose(self)
