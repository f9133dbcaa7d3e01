"""scikit-learn estimators, thin over `Model`."""

from dataclasses import fields, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesreg.arrays import Array
from bayesreg.data.row_values import read_extra
from bayesreg.errors import InputError, listing, unknown
from bayesreg.evaluate.folds import Folds
from bayesreg.families import Family, family_named
from bayesreg.model import Model
from bayesreg.priors import PRIORS, Prior
from bayesreg.problem.weights import Frequencies, Weights, bare

__all__ = ["BayesianLinearRegression", "BayesianLogisticRegression"]

METHODS = ("posterior", "map", "mle")


class _Regression(BaseEstimator):
    result_: Any
    # It is the splitter that asks for the groups, as in scikit-learn's own LassoCV.
    __metadata_request__fit: ClassVar = {"groups": UNUSED}

    def __init__(
        self,
        prior: Prior | str = "gaussian",
        *,
        lam: float | str | None = None,
        method: str = "posterior",
        family: Family | str | None = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        penalty_factors: Any = None,
        cv: Any = 10,
        draws: int | None = None,
        chains: int | None = None,
        random_state: Any = None,
        priors: Any = None,
        focus: Any = None,
        terms: Any = None,
    ) -> None:
        self.prior = prior
        self.lam = lam
        self.method = method
        self.family = family
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factors = penalty_factors
        self.cv = cv
        self.draws = draws
        self.chains = chains
        self.random_state = random_state
        self.priors = priors
        self.focus = focus
        self.terms = terms

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def get_metadata_routing(self) -> Any:
        """Route `groups` to a splitter that needs them."""
        router = MetadataRouter(owner=self).add_self_request(self)
        splitter = self.cv if hasattr(self.cv, "split") else None
        return router.add(
            splitter=splitter, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )

    @property
    def penalty(self) -> str | None:
        """Is "l1" if the fit sets slopes to zero. `SelectFromModel` then keeps all the others."""
        prior = PRIORS.get(self.prior) if isinstance(self.prior, str) else self.prior
        return "l1" if self.method == "map" and np.any(getattr(prior, "l1_ratio", 0)) else None

    def _validated(self, *data: Any, **options: Any) -> Any:
        try:
            return validate_data(self, *data, accept_sparse="csr", dtype=np.float64, **options)
        except ValueError as error:
            raise InputError(str(error)) from None

    def _fit(self, X: Any, y: Array, weights: Any, groups: Any, family: Family) -> Array:
        """Set `result_`, and return (outputs, 1 + features) coefficients."""
        if self.method not in METHODS:
            raise unknown("method", self.method, METHODS)
        prior, folds = self._prior(), self._folds(X, y, groups)
        by_row = groups is not None or isinstance(getattr(prior, "lam", None), str)
        if self.method == "posterior" and not by_row and _are_frequencies(weights):
            X, y, totals = _distinct_rows(X, y, bare(weights))
            # Model points out large bare weights, but a total of repeated rows is surely a count.
            doubtful = not isinstance(weights, Weights) and weights.max() >= totals.max() / 2
            weights, folds = totals if doubtful else Frequencies(totals), 10
        if _are_frequencies(weights) and (bare(weights) == 1).all():
            weights = None
        if hasattr(self, "feature_names_in_") and not scipy.sparse.issparse(X):
            X = pd.DataFrame(X, columns=self.feature_names_in_, copy=False)
        model = Model.from_arrays(
            X,
            self._labels(y),
            family,
            prior,
            intercept=bool(self.fit_intercept),
            standardize=self.standardize,
            weights=weights,
            penalty_factors=self.penalty_factors,
            folds=folds,
            priors=self.priors,
            focus=self.focus,
            terms=self.terms,
        )
        if self.method == "posterior":
            self.result_ = model.sample(self.draws, self.chains, self._seed(), progress=False)
        else:
            self.result_ = model.map() if self.method == "map" else model.mle()
        coef = self.result_.coef.fillna(0).to_numpy().reshape(self.result_.family.outputs, -1)
        return np.pad(coef, [(0, 0), (int(not self.fit_intercept), 0)])

    def _labels(self, y: Array) -> Any:
        return y

    def _prior(self) -> Prior:
        prior = self.prior
        if not isinstance(prior, Prior):
            if not isinstance(prior, str) or prior not in PRIORS:
                raise unknown("prior", prior, PRIORS)
            prior = PRIORS[prior]()
        if self.lam is None:
            return prior
        if "lam" not in {field.name for field in fields(prior)}:
            raise InputError(f"the {prior.name} prior has no lam. Leave it out.")
        return replace(prior, lam=self.lam)  # type: ignore[call-arg]

    def _folds(self, X: Any, y: Array, groups: Any) -> Any:
        groups = None if groups is None else np.asarray(groups)
        if isinstance(self.cv, Integral):
            return int(self.cv) if groups is None else Folds(int(self.cv), groups=groups)
        try:
            tests = [test for _, test in check_cv(self.cv).split(X, y, groups)]
        except ValueError as error:
            remedy = " Pass them with fit(X, y, groups=...)." if "'groups'" in str(error) else ""
            raise InputError(f"cv cannot split these rows: {error}{remedy}") from None
        rows = np.concatenate(tests)
        if not np.array_equal(np.sort(rows), np.arange(len(y))):
            raise InputError("cv must test every row exactly once, as KFold does.")
        return np.repeat(np.arange(len(tests)), list(map(len, tests)))[np.argsort(rows)]

    def _seed(self) -> Any:
        state = self.random_state
        return int(state.randint(2**31 - 1)) if isinstance(state, np.random.RandomState) else state


class BayesianLinearRegression(RegressorMixin, _Regression):
    """Linear regression under a prior.

    Parameters
    ----------
    prior
        A prior such as `br.Laplace(scale=1)`, or its name: "gaussian", "laplace", "elastic-net",
        "horseshoe", "weak" or "flat".
    lam
        Sets the prior's `lam`: a number, "cv" or "cv-1se".
    method
        "posterior", "map" or "mle".
    family
        "linear" (the default), "robust" or `br.Robust(df=...)`.
    fit_intercept, standardize, penalty_factors, priors, focus, terms
        As in `Model.from_arrays`.
    cv
        The folds that choose lambda: a count, a splitter, or (train, test) pairs. With
        `fit(groups=)`, a count holds out whole groups.
    draws, chains, random_state
        As in `Model.sample`.

    Attributes
    ----------
    coef_ : (features,)
    intercept_ : float
    result_
        The `Posterior` or `Estimate`, for summaries, reports and saving.

    Examples
    --------
    >>> import bayesreg as br
    >>> data = br.datasets.diabetes()
    >>> model = BayesianLinearRegression(random_state=0).fit(data[["bmi"]], data.progression)
    >>> mean, sd = model.predict(data[["bmi"]].head(1), return_std=True)
    >>> mean.round(-1), sd.round(-1)
    (array([210.]), array([60.]))
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit dense or sparse X. Weights are read as in `Model`; `groups` serve the folds."""
        family = family_named(self.family or "linear")
        if not family.location:
            raise InputError(f"family must be 'linear' or 'robust', not {family.name!r}.")
        X, y = self._validated(X, y, y_numeric=True, ensure_min_samples=2)
        coef = self._fit(X, y, _weights(sample_weight, len(y)), groups, family)[0]
        self.intercept_, self.coef_ = float(coef[0]), coef[1:]
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean; with `return_std` also the sd of a new observation."""
        check_is_fitted(self)
        X = self._validated(X, reset=False)
        mean = X @ self.coef_ + self.intercept_
        return (mean, self.result_.predictive(X).std()) if return_std else mean


class BayesianLogisticRegression(ClassifierMixin, _Regression):
    """Logistic regression under a prior, for two or more classes.

    The parameters are those of `BayesianLinearRegression`. `family` serves more than two classes:
    "multinomial" (the default) or "one-vs-all".

    Attributes
    ----------
    classes_
        Sorted. Of two, the last is the event.
    coef_ : (1, features), or (classes, features) with more than two
    intercept_ : (1,) or (classes,)
    result_
        The `Posterior` or `Estimate`, for summaries, reports and saving.

    Examples
    --------
    >>> import bayesreg as br
    >>> data = br.datasets.titanic()
    >>> model = BayesianLogisticRegression(random_state=0).fit(data[["pclass"]], data.survived)
    >>> model.predict_proba(data[["pclass"]].head(2)).round(1)
    array([[0.7, 0.3],
           [0.4, 0.6]])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit dense or sparse X. Weights are read as in `Model`; `groups` serve the folds."""
        family = family_named(self.family or "multinomial")
        if family.outputs == 1:
            raise InputError(f"family must be 'multinomial' or 'one-vs-all', not {family.name!r}.")
        X, y = self._validated(X, y, ensure_min_samples=2)
        check_classification_targets(y)
        weights = _weights(sample_weight, len(y))
        self.classes_ = np.unique(y[bare(weights) > 0])
        if len(self.classes_) < 2:
            raise InputError(f"y has one class only: {listing(self.classes_)}. It must vary.")
        codes = np.searchsorted(self.classes_, y).clip(max=len(self.classes_) - 1)
        family = family if len(self.classes_) > 2 else family_named("logistic")
        coef = self._fit(X, codes, weights, groups, family)
        self.intercept_, self.coef_ = coef[:, 0], coef[:, 1:]
        return self

    def _labels(self, y: Array) -> Any:
        return pd.Series(pd.Categorical.from_codes(y, self.classes_.tolist(), ordered=True))

    def predict_proba(self, X: Any) -> Array:
        """(rows, classes) probabilities. A posterior's are averaged over its draws."""
        check_is_fitted(self)
        predictive = self.result_.predictive(self._validated(X, reset=False))
        mean = predictive.mean()
        if mean.ndim > 1:
            return mean
        return np.column_stack([1 - mean, mean])

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        """The most probable class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _weights(given: Any, rows: int) -> Any:
    """Checked numbers, under their stated meaning if they have one."""
    if given is None:
        return np.ones(rows)
    values = bare(given)
    values = values if np.isscalar(values) else np.asarray(values)
    weights = read_extra("weights", values, pd.RangeIndex(rows))
    if np.isnan(weights).any() or not weights.any():
        raise InputError("sample_weight must hold no NaN, and at least one weight above zero.")
    return replace(given, values=weights) if isinstance(given, Weights) else weights


def _are_frequencies(weights: Any) -> bool:
    """Only then do two equal rows mean the same as one row with their total weight."""
    return not weights.sampling if isinstance(weights, Weights) else not (weights % 1).any()


def _distinct_rows(X: Any, y: Array, weights: Array) -> tuple[Any, Array, Array]:
    """Each distinct row once, with its total weight, in an order that its values alone decide.

    One seed then gives the same draws for weighted, repeated and shuffled rows.
    """
    direction = np.random.default_rng(0).standard_normal(X.shape[1])
    keys = X @ direction if scipy.sparse.issparse(X) else np.einsum("ij,j->i", X, direction)
    order = np.argsort(keys + 1j * y)
    order = order[weights[order] > 0]
    tied = np.flatnonzero((np.diff(keys[order]) == 0) & (np.diff(y[order]) == 0))
    first = np.ones(len(order), bool)
    first[tied + 1] = np.ravel((X[order[tied]] != X[order[tied + 1]]).sum(axis=1)) > 0
    totals = np.add.reduceat(weights[order], np.flatnonzero(first))
    return X[order[first]], y[order[first]], totals
