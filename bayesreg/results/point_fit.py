"""One value for each coefficient: the MLE, a posterior mode, or a selected model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.families import Parameters
from bayesreg.impute.completed import stack_of
from bayesreg.problem.partial_likelihood import PartialLikelihood
from bayesreg.results.back_transform import errors_are_normal
from bayesreg.results.describe import model_facts, ratio_columns, ratio_table, shown, unpenalised
from bayesreg.results.display import MOST_ROWS, Page, amount, number, percent
from bayesreg.results.fit import Fit
from bayesreg.results.mixture import RowBatch
from bayesreg.results.prior_words import prior_in_words
from bayesreg.results.uncertainty import Uncertainty, checked_share

# The methods that use no prior.
_TITLES = {
    "MLE": "Maximum-likelihood estimate",
    "Firth": "Maximum-likelihood estimate with Firth's correction",
    "best subset": "Best subset",
    "unit weights": "Unit weights",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PointFit(Fit):
    """A point estimate.

    Attributes
    ----------
    method
        "MLE", "Firth", "ridge", "LASSO", "elastic net", "best subset" or "unit weights";
        "group LASSO" or "group elastic net" under a grouped prior.
    values
        The coefficients in the units of the data; NaN where aliased.
    lam
        The penalty; 0 if there is none.
    df
        The effective number of coefficients, the intercept included.
    observations
        The rows, or the sum of their weights. Unlike `n`, it does not count binomial trials.
    sigma
        The residual scale, in a family that has one. Linear: the root of RSS / (n - df).
        A family that has another name for it offers that too, as in `extra_parameters`.
    deviance, null_deviance
        Of this fit, and of the intercept and offset alone. Linear: residual sums of squares.
    log_likelihood
        With all its constants, and at the likeliest sigma, as in R. Group-level effects are
        integrated out of it, whereas the deviance takes each at its likeliest value.
    covariance_root
        R with covariance R @ R.T, (coefficients, rank); None where standard errors would mislead.
    vector, vector_root
        The family's vector of extra parameters, which `cutpoints` names, and its further rows of R.
    covariance_changes
        What Satterthwaite's degrees of freedom need, in a linear model with group-level terms.
    reml
        Whether the sds and the log-likelihood are those of REML.
    sandwich, clusters
        Whether that is the sandwich estimator's, and over how many clusters.
    aliases
        For each aliased column, the earlier columns that add up to it.
    converged
        False only if a solver was stopped by the caller's `max_iter`.
    iterations, cost_history
        The solver's steps, and the objective before each step of gradient descent, BFGS or CG.
    candidates
        For a selected model, the table that it was chosen from.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.Model("progression ~ bmi + bp", br.datasets.diabetes()).mle()
    >>> fit.summary()[["estimate", "se"]].round(1)
    95% Wald   estimate    se
    Intercept    -203.6  22.2
    bmi             8.5   0.7
    bp              1.4   0.2
    """

    method: str
    values: Array
    lam: float
    df: float
    observations: float
    sigma: float | None
    deviance: float
    null_deviance: float
    log_likelihood: float
    covariance_root: Array | None = None
    vector: Array | None = None
    vector_root: Array | None = None
    covariance_changes: Array | None = None
    reml: bool = False
    sandwich: bool = False
    clusters: int | None = None
    aliases: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    converged: bool = True
    iterations: int | None = None
    cost_history: Array | None = None
    candidates: pd.DataFrame | None = None

    @property
    def coef(self) -> pd.Series:
        """The coefficients, in the units of the data."""
        return pd.Series(self.values, list(self.encoder.labels), copy=True)

    def parameter_draws(self) -> tuple[Array, Array]:
        sigma = 1.0 if self.sigma is None else self.sigma
        return np.nan_to_num(self.values)[None], np.array([sigma])

    def vector_draws(self) -> Array | None:
        return None if self.vector is None else self.vector[None]

    @property
    def _vector_root(self) -> Any:
        return self.vector_root

    def uncertainty(self) -> Uncertainty | None:
        if self.covariance_root is None:
            return None
        if self.covariance_changes is not None:
            whole = Uncertainty(self.covariance_root, changes=self.covariance_changes)
            if (gaps := self.imputation) is not None:
                whole = whole._replace(tables=gaps.count, complete_df=gaps.complete_df)
            return whole._replace(df=float(whole.along(whole.root).df.min(initial=math.inf)))
        df = self.df_residual if self.estimates_noise else math.inf
        return Uncertainty(self.covariance_root, self.clusters - 1 if self.clusters else df)

    @property
    def selected(self) -> tuple[str, ...]:
        """The terms with a coefficient that is not zero."""
        used: Any = np.nan_to_num(self.values).reshape(self.family.outputs, -1).any(axis=0)
        slopes = used[int(self.encoder.intercept) :]
        return tuple(term for term, at in self.encoder.terms.items() if slopes[list(at)].any())

    @property
    def extra_parameters(self) -> dict[str, float]:
        """Sigma as the family names it; empty if the family has none."""
        with np.errstate(divide="ignore"):
            named = self.family.named(self.parameter_draws()[1][0])
        return {name: float(value) for name, value in named.items()}

    @property
    def estimates_sigma(self) -> bool:
        return self.sigma is not None and not isinstance(self.settings.sigma, float)

    @property
    def estimates_noise(self) -> bool:
        """Whether the errors are multiples of an estimated sigma, so that statistics are t."""
        return self.estimates_sigma and self.family.sigma_is_noise

    @property
    def df_residual(self) -> float:
        """The degrees of freedom of the deviance."""
        return self.observations * self.family.rank - self.df

    @property
    def df_null(self) -> float:
        """The degrees of freedom of the null deviance."""
        return (self.observations - self.encoder.constants) * self.family.rank

    @property
    def aic(self) -> float:
        """Akaike's criterion. An estimated sigma counts, as do group-level sds and correlations."""
        return -2 * self.log_likelihood + 2 * self._parameters

    @property
    def _parameters(self) -> float:
        group_level = sum(map(len, self.encoder.group_parameters.values()))
        return self.df + self.estimates_sigma + group_level

    @property
    def bic(self) -> float:
        """Schwarz's criterion."""
        return -2 * self.log_likelihood + math.log(self.observations) * self._parameters

    @property
    def r_squared(self) -> float:
        """The share of the null deviance that the fit explains."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance else math.nan

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One row for each coefficient, and then for each cutpoint of an ordinal model.

        Returns
        -------
        DataFrame
            `estimate`; for the MLE also `se`, `z` (`t` with sigma or clusters), `p` and the Wald
            interval `lower` to `upper`. Where exp(coefficient) has a meaning, `odds_ratio` or
            `rate_ratio`, for the MLE with `_lower` and `_upper`. A linear model with group-level
            terms also has `df`, Satterthwaite's degrees of freedom. With imputation there are `df`
            and `fmi`, the fraction of missing information.
        """
        level, further = checked_share("level", level), self.cutpoints
        table = {"estimate": (values := np.r_[self.values, further.to_numpy()])}
        if (uncertainty := self.uncertainty()) is not None:
            if self.vector_root is not None:
                uncertainty = uncertainty._replace(root=np.r_[uncertainty.root, self.vector_root])
            se = np.where(np.isfinite(values), np.linalg.norm(uncertainty.root, axis=1), np.nan)
            with np.errstate(divide="ignore", invalid="ignore"):  # no cutpoint is expected to be 0
                statistic = np.r_[self.values, np.nan * further.to_numpy()] / se
            table["se"], uncertainty = se, uncertainty.along(uncertainty.root)
            if uncertainty.changes is not None:
                table["df"] = np.where(np.isnan(se), np.nan, uncertainty.df)
            if uncertainty.tables:
                share = uncertainty.between(uncertainty.root)
                table["fmi"] = share + (1 - share) * 2 / (table["df"] + 3)
            lower, upper = uncertainty.around(values, se, level)
            table["z" if np.isinf(uncertainty.df).all() else "t"] = statistic
            table |= {"p": 2 * stdtr(uncertainty.df, -np.abs(statistic))}
            table |= {"lower": lower, "upper": upper}
        logs = [table[name] for name in ("estimate", "lower", "upper") if name in table]
        table |= ratio_columns(self, logs)
        interval = None if uncertainty is None else f"{percent(level)} Wald"
        return pd.DataFrame(table, [*self.encoder.labels, *further.index]).rename_axis(
            columns=interval
        )

    def residuals(self) -> pd.Series:
        """The deviance residuals of the training rows. Linear: y less the fitted mean.

        With more than two unordered classes they have no sign.
        """
        problem = self.training("residuals()")
        if problem.design.imputed:
            stack, origin = stack_of(problem)
            each = replace(self, problem=stack).residuals()
            return pd.Series(np.bincount(origin, each) / np.bincount(origin), problem.design.index)
        rows = problem.design.as_new_rows()
        if self.baseline is not None:  # with a step at each event, as in R
            coef = problem.scaling.to_standard(np.nan_to_num(self.values))
            at = PartialLikelihood(problem.rows, coef, self.family.constant)
            squares = self.family.unit_deviance(
                rows.block.y, Parameters(np.zeros(1), 1.0, at.expected)
            )
            return pd.Series(np.sign(at.score) * np.sqrt(np.maximum(squares, 0)), rows.index)

        def residual(part: RowBatch) -> Array:
            y, mixture = part.rows.y, part.mixture
            size = np.sqrt(np.maximum(self.family.unit_deviance(y, mixture.at)[0], 0))
            return size * self.family.response.direction(part.rows.response, mixture.mean())

        draws = replace(self.components(), sigmas=np.nan_to_num(self.parameter_draws()[1]))
        return pd.Series(draws.collect(rows.block, residual), rows.index)

    def page(self) -> Page:
        title = _TITLES.get(self.method, f"Posterior mode: {self.method}")
        title = "Restricted maximum-likelihood (REML) estimate" if self.reml else title
        facts = model_facts(self) | ({"Prior": self._prior_fact()} if self.penalised else {})
        return Page(title, facts | self._measures(), self._tables(), self.remarks())

    @property
    def penalised(self) -> bool:
        return self.method not in _TITLES

    @property
    def drops_terms(self) -> bool:
        return self.method not in ("MLE", "Firth", "ridge")

    @property
    def sandwich_in_words(self) -> str:
        return f"sandwich, over {self.clusters:,} clusters" if self.clusters else "sandwich, HC1"

    def _prior_fact(self) -> str:
        by_scale = getattr(self.settings.prior, "scale", None) is not None
        return prior_in_words(self) + f" (lambda = {number(self.lam)})" * by_scale

    def _measures(self) -> dict[str, str]:
        measures = {
            "Deviance": f"{number(self.deviance, 5)} on {amount(self.df_residual)} degrees of "
            f"freedom (null: {number(self.null_deviance, 5)} on {amount(self.df_null)})",
            "AIC, BIC": f"{number(self.aic, 5)}, {number(self.bic, 5)}",
        }
        if self.encoder.groups:  # the deviance would have no clear degrees of freedom
            del measures["Deviance"]
            likelihood = number(self.log_likelihood, 6) + " (restricted)" * self.reml
            measures = {"Log-likelihood": likelihood} | measures
        for name, value in self.extra_parameters.items():
            measures[name.capitalize()] = number(value) + (
                "" if self.estimates_sigma else " (known)"
            )
        if errors_are_normal(self.family) and not self.encoder.groups:
            measures["R-squared"] = number(self.r_squared)
        if self.method in ("MLE", "Firth") and (quartiles := self._quartiles()):
            measures["Residuals"] = f"{quartiles} (least, quartiles, greatest)"
        if self.sandwich:
            measures["Errors"] = f"robust ({self.sandwich_in_words})"
        if self.iterations is not None:
            measures["Steps"] = f"{self.iterations:,}"
        return measures

    def _quartiles(self) -> str:
        """Of the residuals, as if each row were repeated by its weight, where that is cheap."""
        if self.problem is None or not isinstance(block := self.problem.design.rows, Block):
            return ""
        if not self.encoder.knows_groups:
            return ""
        residuals = self.residuals().to_numpy()
        order = np.argsort(residuals)
        ends = np.cumsum(block.weights[order] / min(block.weights.min(), 1))
        ranks = np.linspace(0, ends[-1] - 1, 5)
        places = np.searchsorted(ends, [np.floor(ranks), np.floor(ranks) + 1], side="right")
        below, above = residuals[order[np.minimum(places, len(order) - 1)]]
        return ", ".join(map(number, below + ranks % 1 * (above - below)))

    def _tables(self) -> dict[str, pd.DataFrame]:
        whole = self.summary()
        whole, further = whole.iloc[: self.values.size], whole.iloc[self.values.size :]
        table = shown(self, whole)
        if self.covariance_root is not None:
            tables = {"Coefficients, with 95% Wald intervals": table.loc[:, :"upper"]}
            tables |= ratio_table(self, table)
        elif len(table) > MOST_ROWS:
            # Unpenalised terms come first, so that cutting the table cannot hide them.
            order = np.argsort(~unpenalised(self), kind="stable")
            zeros = (table["estimate"] == 0).sum()
            caption = (
                f"Coefficients, apart from {zeros:,} that are zero" if zeros else "Coefficients"
            )
            tables = {caption: shown(self, whole.iloc[order[self.values[order] != 0]])}
        else:
            tables = {"Coefficients": table}
        if len(further):
            tables[str(self.family.vector).capitalize()] = further.dropna(axis=1, how="all")
        if (level := self.group_level) is not None:
            names = [name for own in self.encoder.group_parameters.values() for name in own]
            values = np.r_[level.sd[0], level.corr[0]]
            tables["Group-level terms"] = pd.DataFrame({"estimate": values}, names)
        if self.candidates is not None:
            tables["Candidates"] = self.candidates
        return tables
