"""The model that users write. Each method hands over to the layer that does the work."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesreg.data.design import Design
from bayesreg.data.from_arrays import design_from_arrays
from bayesreg.errors import InputError, flag
from bayesreg.evaluate.folds import row_codes
from bayesreg.evaluate.formula_folds import model_folds
from bayesreg.families import Family
from bayesreg.fits.estimate import Estimate
from bayesreg.fits.posterior import Posterior, PriorPredictive
from bayesreg.fits.run_recipe import for_sampling, run
from bayesreg.fits.verbs import Kind, promoted
from bayesreg.impute.completed import each_table, first_table, stacked, user_table
from bayesreg.impute.gaps import Impute, checked_request
from bayesreg.priors import Flat, Prior
from bayesreg.problem import Problem, Settings
from bayesreg.problem.group_settings import check_groups, group_settings
from bayesreg.problem.settings import reference_class
from bayesreg.problem.term_settings import term_settings
from bayesreg.problem.weights import bare, meaning, weighted
from bayesreg.results.recipe import Recipe

if TYPE_CHECKING:
    from bayesreg.fits.penalty_choice import CrossValidation, PenaltyPath, Stability


class Model:
    """A regression model with a prior. It is immutable, and keeps its own copy of the data.

    Parameters
    ----------
    formula
        Such as "y ~ age + C(site)", "y ~ ." or "y ~ s(age) + week + (1 + week | patient)".
    data
        A pandas, Polars or Dask frame, an Arrow table, or a dict of columns; or a list of tables
        that were imputed elsewhere, whose fits are pooled.
    family
        "linear", "robust", "gamma", "logistic", "binomial", "poisson", "negative-binomial",
        "ordinal", "multinomial", "one-vs-all", "cox", `Robust(df)` or `Cox(...)`. By default two
        distinct values mean logistic, other numbers linear, and an ordered categorical ordinal.
    prior
        On the slopes of the standardised predictors. By default `sample()` uses `Weak()`, and
        `map()`, `path()` and `cv()` use `Gaussian()`.
    priors
        For single terms or coefficients, by name, in the units of the data:
        `Gaussian(loc=, scale=)`, `Laplace(loc=, scale=)` or `Flat()`. `prior` serves the rest.
    focus
        The term or terms whose effect is the question. They are not shrunk, and neither is the
        part of the covariates that predicts them.
    group_priors
        `HalfNormal(s)` or `HalfCauchy(s)` in the units of the data, by the name of a grouping
        factor, a smooth or one sd; and `LKJ(eta)` for a factor's correlations, as "corr(factor)".
    sigma
        A known residual sd, or a prior on it. The default is `HalfNormal(2.5 * sd(y))`.
    intercept
        `Gaussian(scale=, loc=)` on the intercept of the centred predictors. The default is flat.
    standardize
        If False, the priors refer to the predictors as they are.
    weights, offset, trials
        Each a column's name, or a number for each row. Weights that are whole numbers are
        frequencies, and others sampling weights, unless `Frequencies` or `SamplingWeights` says so.
    penalty_factors
        Multiples of the penalty: a dict by term, or one for each column. 0 leaves a slope free.
    event
        Which of two classes is the event.
    reference
        The class that a multinomial's coefficients are compared with; by default their mean.
    folds, cv_seed
        Serve every cross-validation of this model. `folds` is a count, `Folds`, "loo", a label
        for each row, or a column's name. A count holds out whole groups of the formula.
    functions
        Your own functions for the formula, by name.
    missing
        "drop" leaves out the rows that lack a predictor. "impute", or `Impute(...)` with options,
        keeps them by multiple imputation, and predicts new rows with gaps too.

    Examples
    --------
    >>> import bayesreg as br
    >>> model = br.Model("survived ~ age + sex", br.datasets.titanic(), prior=br.Laplace(lam=0.05))
    >>> model
    Model('survived ~ age + sex', logistic, Laplace(lam=0.05), 1,046 rows)
    >>> model.map().selected
    ('sex',)
    """

    _problem: Problem
    _table: Any = None  # with the columns that the formula does not use, for `cluster=`

    def __init__(
        self,
        formula: str,
        data: Any,
        family: str | Family | None = None,
        prior: Prior | None = None,
        sigma: Any = None,
        intercept: Any = None,
        standardize: bool = True,
        weights: Any = None,
        offset: Any = None,
        penalty_factors: Any = None,
        event: Any = None,
        folds: Any = 10,
        cv_seed: int = 0,
        *,
        trials: Any = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
        reference: Any = None,
        priors: Mapping[str, Prior] | None = None,
        focus: str | list[str] | None = None,
        group_priors: Mapping[str, Any] | None = None,
        missing: str | Impute = "drop",
    ) -> None:
        from bayesreg.formula.from_formula import design_from_formula
        from bayesreg.impute.gap_designs import design_from_tables, design_with_gaps, is_imputed

        extras = {"weights": bare(weights), "offset": offset, "trials": trials}
        reserved = [n for n in (folds, getattr(folds, "groups", None)) if isinstance(n, str)]
        options: dict[str, Any] = {"family": family, "event": event, "functions": functions}
        options |= extras | {"reserved": reserved}
        wanted = checked_request(missing)

        def build(table: Any) -> Design:
            return design_from_formula(formula, table, **options)

        if is_imputed(data):
            if wanted:
                raise InputError("a list of tables is imputed already. Leave missing= out.")
            design, data = design_from_tables(data, build, **extras), data[0]
        else:
            design = design_with_gaps(formula, data, wanted, **options) if wanted else build(data)
        folds = model_folds(folds, design, data)
        if not design.partitioned:
            self._table = data.copy(deep=False) if isinstance(data, pd.DataFrame) else data
        settings = Settings(
            prior,
            sigma,
            Flat() if intercept is None else intercept,
            standardize,
            cv_seed=cv_seed,
            reference=reference_class(reference, design.encoder),
            group_priors=group_settings(design.encoder, group_priors),
            **term_settings(design.encoder, penalty_factors, priors, focus),
        )
        self._problem = _posed(design, settings, folds, weights)

    @classmethod
    def from_arrays(
        cls,
        X: Any,
        y: Any,
        family: str | Family | None = None,
        prior: Prior | None = None,
        sigma: Any = None,
        intercept: Any = None,
        standardize: bool = True,
        weights: Any = None,
        offset: Any = None,
        penalty_factors: Any = None,
        event: Any = None,
        folds: Any = 10,
        cv_seed: int = 0,
        *,
        trials: Any = None,
        reference: Any = None,
        priors: Mapping[str, Prior] | None = None,
        focus: str | list[str] | None = None,
        terms: Any = None,
    ) -> Self:
        """Build a model from a dense or sparse matrix and an outcome.

        `intercept=False` omits the intercept. `terms` has a label for each column, and makes those
        with the same label one term, as a grouped prior needs. The rest is as in `Model`.

        Examples
        --------
        >>> import bayesreg as br
        >>> br.Model.from_arrays([[0], [1], [2], [3]], [1, 3, 4, 8]).mle().coef.round(2).tolist()
        [0.7, 2.2]
        """
        design = design_from_arrays(
            X,
            y,
            family=family,
            intercept=intercept is not False,
            weights=bare(weights),
            offset=offset,
            trials=trials,
            event=event,
            terms=terms,
        )
        settings = Settings(
            prior,
            sigma,
            Flat() if isinstance(intercept, bool | None) else intercept,
            standardize,
            cv_seed=cv_seed,
            reference=reference_class(reference, design.encoder),
            **term_settings(design.encoder, penalty_factors, priors, focus),
        )
        return cls.from_problem(_posed(design, settings, model_folds(folds, design), weights))

    def __repr__(self) -> str:
        problem = self._problem
        encoder = problem.design.encoder
        terms = repr(encoder.formula) if encoder.formula else f"{len(encoder.columns):,} columns"
        prior = problem.settings.prior or "default prior"
        return f"Model({terms}, {problem.family.name}, {prior}, {problem.n:,.0f} rows)"

    @property
    def problem(self) -> Problem:
        """The checked data and settings, as the engines take them."""
        return self._problem

    def imputed_tables(self) -> list[pd.DataFrame]:
        """The rows that are fitted, in the columns that the model uses, once for each imputation.

        A row with a gap and a frequency weight comes as that many rows, each with a weight of 1.
        """
        if not (design := self._problem.design).imputed or design.gaps.cells is not None:
            raise InputError('this model imputes nothing: that needs gaps, and missing="impute".')
        return [user_table(table.design) for table in each_table(self._problem)]

    def with_prior(self, prior: Prior) -> Self:
        """The same model with another prior on the slopes."""
        other = copy(self)
        other._problem = self._problem.with_prior(prior)
        return other

    @classmethod
    def from_problem(cls, problem: Problem) -> Self:
        """The model of checked data and settings, such as those of one training fold."""
        model = cls.__new__(cls)
        model._problem = problem
        return model

    def mle(
        self,
        solver: str = "auto",
        *,
        reml: bool = False,
        firth: bool = False,
        se: str | None = None,
        cluster: Any = None,
        learning_rate: float | None = None,
        max_iter: int | None = None,
    ) -> Estimate:
        """The maximum-likelihood estimate, with standard errors. The priors play no part.

        Parameters
        ----------
        solver
            "auto", or for teaching "pinv", "gd", "bfgs" or "cg".
        reml
            Estimate the sds of a linear model's group-level terms by restricted likelihood.
        firth
            Apply Firth's correction, which gives a finite estimate under separation.
        se
            "robust" for sandwich errors, which hold even if the model's variance is wrong.
        cluster
            A column's name, or a label for each row: sandwich errors that allow any dependence
            between the rows of one cluster.
        learning_rate, max_iter
            The step of "gd", and the most steps of any iterative teaching solver.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.Model("survived ~ sex", br.datasets.titanic()).mle()
        >>> fit.summary()["odds_ratio"].round(3).tolist()
        [2.669, 0.088]
        """
        options = {"learning_rate": learning_rate, "max_iter": max_iter}
        options |= {"reml": True} if flag("reml", reml) else {}
        design, of_rows = self._problem.design, {}
        if cluster is not None:
            if design.partitioned:
                raise InputError("cluster= needs the rows in memory. Pass frame.compute().")
            of_rows["clusters"] = row_codes("cluster", cluster, design, self._table)
        return self._fit(Estimate, "mle", of_rows, solver=solver, firth=firth, se=se, **options)

    def map(
        self,
        solver: str = "auto",
        *,
        learning_rate: float | None = None,
        max_iter: int | None = None,
    ) -> Estimate:
        """The posterior mode: ridge, the LASSO or the elastic net, as the prior says.

        A prior without `lam` or `scale` gets lambda by cross-validation. For ridge, the arguments
        are those of `mle`.

        Examples
        --------
        >>> import bayesreg as br
        >>> model = br.Model("progression ~ .", br.datasets.diabetes(), prior=br.Laplace(lam=25))
        >>> model.map().selected
        ('bmi', 's5')
        """
        options = {"learning_rate": learning_rate, "max_iter": max_iter}
        return self._fit(Estimate, "map", solver=solver, **options)

    def sample(
        self,
        draws: int | None = None,
        chains: int | None = None,
        seed: int | None = None,
        engine: str = "auto",
        *,
        progress: bool = True,
    ) -> Posterior:
        """Draw from the posterior, and go on until the draws pass the convergence check.

        Parameters
        ----------
        draws, chains
            `draws` is for each chain. The defaults give at least 4,000 in all.
        seed
            Gives the same draws on any number of threads. Without one, the result records its own.
        engine
            "auto" or "native" for the engine that suits the model, or "pymc" for NUTS.
        progress
            Show a counter in a terminal or notebook once a run takes over two seconds.

        Examples
        --------
        >>> import bayesreg as br
        >>> post = br.Model("progression ~ bmi", br.datasets.diabetes()).sample(seed=1)
        >>> post.draws["coef"].shape, post.converged
        ((4, 1000, 2), True)
        """
        options = {"draws": draws, "chains": chains, "seed": seed, "progress": progress}
        return self._fit(Posterior, "sample", engine=engine, **options)

    def prior_predictive(self, draws: int = 1000, seed: int | None = None) -> PriorPredictive:
        """What the priors alone expect, before the outcomes are seen."""
        from bayesreg.sample.fit_prior import fit_prior

        problem = first_table(for_sampling(self._problem)[0])
        return promoted(fit_prior(problem, draws, seed), PriorPredictive)

    def to_pymc(self) -> Any:
        """The same model as a `pymc.Model`. Its variable `coef` is in the units of the data."""
        from bayesreg.sample.fit_posterior import proper_target
        from bayesreg.sample.pymc_model import pymc_model

        if self._problem.design.imputed:
            raise InputError(
                "to_pymc() gives the model of one table, and this one has several imputed ones. "
                "Build a model of each, as from model.imputed_tables(), and pool their draws."
            )
        return pymc_model(proper_target(for_sampling(self._problem)[0]))

    def path(self, lams: Any = None) -> "PenaltyPath":
        """The MAP estimates along a grid of lambdas; by default 100 that suit the data."""
        from bayesreg.fits.penalty_choice import PenaltyPath
        from bayesreg.path.fit_path import fit_path

        return promoted(fit_path(stacked(self._problem), lams), PenaltyPath)

    def cv(
        self, folds: Any = None, lams: Any = None, score: str | None = None
    ) -> "CrossValidation":
        """Cross-validate lambda.

        Parameters
        ----------
        folds
            In place of the model's own.
        lams
            In place of the default grid.
        score
            In place of MSE or deviance: "mae", "misclassification", "auc", "log_score" and others.

        Examples
        --------
        >>> import bayesreg as br
        >>> cv = br.Model("progression ~ .", br.datasets.diabetes(), prior=br.Laplace()).cv()
        >>> cv.lam_min < cv.lam_1se, list(cv.table)
        (True, ['lam', 'mean', 'se', 'nonzero'])
        """
        from bayesreg.evaluate.cross_validation import cross_validate
        from bayesreg.fits.penalty_choice import CrossValidation, PenaltyPath

        curve = cross_validate(self._problem, folds, lams, score)
        return promoted(curve, CrossValidation, path=promoted(curve.path, PenaltyPath))

    def equivalents(self, lam: float) -> dict[str, Any]:
        """What a lambda is called elsewhere: as a prior's scale, in glmnet and in scikit-learn."""
        from bayesreg.path.equivalents import equivalents

        return equivalents(stacked(self._problem), lam)

    def stability(self, repeats: int = 20, resamples: int = 100) -> "Stability":
        """How often each predictor is chosen, over fold seeds and over bootstrap samples."""
        from bayesreg.fits.penalty_choice import Stability
        from bayesreg.select.stability import stability

        return promoted(stability(self._problem, repeats, resamples), Stability)

    def best_subset(self, criterion: str = "bic", max_size: int | None = None) -> Estimate:
        """The MLE of the best subset of terms, with its size chosen by "bic", "aic" or "cv"."""
        return self._fit(Estimate, "best_subset", criterion=criterion, max_size=max_size)

    def unit_weights(self, threshold: float | None = None) -> Estimate:
        """A baseline whose standardised slopes are +1, -1 or 0, times one common factor."""
        return self._fit(Estimate, "unit_weights", threshold=threshold)

    def _fit(self, kind: type[Kind], method: str, of_rows: Any = None, **options: Any) -> Kind:
        # A recipe is saved as JSON, which knows no NumPy scalars.
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in options.items()}
        recipe = Recipe(method, self._problem.settings.prior, plain)
        return promoted(run(recipe, self._problem, **of_rows or {}), kind, recipe=recipe)


def _posed(design: Design, settings: Settings, folds: Any, weights: Any) -> Problem:
    """The checked problem, with what only the rows tell: the weights' meaning, and confounders."""
    sampling, notes = meaning(design, weights)
    settings = replace(settings, sampling_weights=sampling)
    design = weighted(replace(design, notes=design.notes + notes), settings)
    problem = Problem(design, settings, folds)
    check_groups(problem)
    if not settings.focus:
        return problem
    from bayesreg.problem.focus import with_confounders

    return problem.restated(with_confounders(stacked(problem)).settings)
