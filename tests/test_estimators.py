import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesreg as br
from bayesreg.estimators import BayesianLinearRegression, BayesianLogisticRegression

DIABETES = br.datasets.diabetes()
X, Y = DIABETES.drop(columns="progression"), DIABETES.progression
FLOWERS, CODES = load_iris(return_X_y=True)
SPECIES = np.array(["setosa", "versicolor", "virginica"])[CODES]


@parametrize_with_checks(
    [
        BayesianLinearRegression(),
        BayesianLogisticRegression(),
        BayesianLinearRegression("laplace", method="map"),
        BayesianLogisticRegression("laplace", lam=0.01, method="map"),
    ]
)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csc_matrix])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_map_regressor_is_scikit_learns_lasso(convert, intercept):
    options = {"fit_intercept": intercept}
    ours = BayesianLinearRegression("laplace", lam=2, method="map", standardize=False, **options)
    theirs = Lasso(alpha=2, tol=1e-13, max_iter=10**6, **options).fit(X, Y)
    ours.fit(convert(X.to_numpy()), Y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-3)


@pytest.mark.parametrize("rows", [slice(None), slice(50, None)], ids=["three", "two"])
def test_the_map_classifier_is_scikit_learns_logistic_regression(rows):
    flowers, species = FLOWERS[rows], SPECIES[rows]
    ours = BayesianLogisticRegression(lam=1 / len(species), method="map", standardize=False)
    theirs = LogisticRegression(solver="newton-cg", tol=1e-12).fit(flowers, species)
    ours.fit(scipy.sparse.csr_array(flowers), species)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(
        ours.predict_proba(flowers), theirs.predict_proba(flowers), atol=1e-6
    )
    assert (ours.predict(flowers) == theirs.predict(flowers)).all()


def test_return_std_is_the_closed_form_under_a_flat_prior():
    ones = np.column_stack([np.ones(len(X)), X])
    leverage = np.einsum("ij,ji->i", ones, np.linalg.pinv(ones))
    coef, (rss,), *_ = np.linalg.lstsq(ones, Y)
    fitted = BayesianLinearRegression("flat", random_state=0).fit(X, Y)
    mean, sd = fitted.predict(X, return_std=True)
    np.testing.assert_allclose(mean, ones @ coef, atol=1.5)
    np.testing.assert_allclose(sd, np.sqrt(rss / (len(X) - 14) * (1 + leverage)), rtol=0.006)
    assert list(fitted.result_.coef.index[1:]) == list(X.columns)


def test_merging_repeated_rows_leaves_the_posterior_alone():
    titanic = br.datasets.titanic()
    few = titanic[["pclass", "sibsp"]]
    merged = BayesianLogisticRegression(random_state=0).fit(few, titanic.survived).result_
    plain = br.Model.from_arrays(few, titanic.survived).sample(seed=1).summary()[:3]
    assert merged.n == 1309
    assert (abs(merged.coef - plain["mean"]) < 0.15 * plain["sd"]).all()


def test_a_splitter_gives_the_folds():
    folds = KFold(4, shuffle=True, random_state=0)
    labels = np.empty(len(Y))
    for fold, (_, test) in enumerate(folds.split(X)):
        labels[test] = fold
    expected = br.Model.from_arrays(X, Y, prior=br.Laplace(), folds=labels).map()
    fitted = BayesianLinearRegression("laplace", method="map", cv=folds).fit(X, Y)
    assert fitted.result_.lam == expected.lam


def test_a_grid_search_over_a_pipeline_runs_in_two_processes():
    pipeline = make_pipeline(StandardScaler(), BayesianLogisticRegression(random_state=0))
    grid = {"bayesianlogisticregression__prior": [br.Gaussian(scale=1e-3), br.Laplace(scale=1)]}
    searches = [
        GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss", n_jobs=jobs).fit(
            FLOWERS[50:], SPECIES[50:]
        )
        for jobs in (1, 2)
    ]
    assert searches[1].best_index_ == 1
    assert searches[1].best_score_ == pytest.approx(searches[0].best_score_)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "mpa"}, "unknown method"),
        ({"prior": "laplase"}, "Did you mean 'laplace'"),
        ({"prior": "horseshoe", "lam": 1}, "has no lam"),
        ({"family": "poisson"}, "'linear' or 'robust'"),
        ({"cv": ShuffleSplit(3, random_state=0)}, "every row exactly once"),
    ],
)
def test_a_bad_estimator_setting_is_refused_in_fit(options, cause):
    with pytest.raises(br.InputError, match=cause):
        BayesianLinearRegression(**options).fit(X, Y)
