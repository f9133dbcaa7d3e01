import pickle

import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bayesreg as br
from bayesreg.data.summary import Summary

STORES = pytest.mark.parametrize("store", [np.array, scipy.sparse.csr_array])


def simulated(rows=30_000):
    """Enough rows for several blocks, with zeros, and columns of unlike size and origin."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4)) * [1, 1e-12, 1, 50] + [0, 0, 1e9, 3]
    X[rng.random(rows) < 0.7, 0] = 0
    return X, X[:, 0] + rng.normal(size=rows), rng.integers(1, 4, rows).astype(float)


def moments(X, weights):
    X = X.astype(np.longdouble)
    mean = np.average(X, axis=0, weights=weights)
    return mean, np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights))


@STORES
def test_columns_are_standardised_by_their_weighted_moments(store):
    X, y, weights = simulated()
    problem = br.Model.from_arrays(store(X), y, weights=weights).problem
    mean, sd = moments(X, weights)
    assert problem.n == weights.sum()
    assert_allclose(problem.scaling.scale, sd.astype(float), rtol=1e-7)
    assert_allclose(
        problem.rows.dense, np.c_[np.ones(len(y)), (X - mean) / sd].astype(float), atol=1e-5
    )


@STORES
def test_a_constant_column_is_left_out_with_a_note(store):
    X, y, _ = simulated(50)
    problem = br.Model.from_arrays(store(np.c_[X, np.full(50, 0.1), np.zeros(50)]), y).problem
    assert problem.labels == ["Intercept", "x0", "x1", "x2", "x3"]
    assert problem.notes == ("Left out because they do not vary: x4, x5.",)
    assert_array_equal(problem.scaling.to_original(np.ones(5))[5:], 0)


@pytest.mark.parametrize("intercept", [None, False])
def test_coefficients_predict_alike_on_both_scales(intercept):
    X, y, _ = simulated(50)
    problem = br.Model.from_arrays(X[:, [0, 1, 3]], y + 7, intercept=intercept).problem
    coef, scaling = np.arange(1.0, 1 + problem.size), problem.scaling
    original = scaling.to_original(coef)
    raw = np.c_[np.ones((50, scaling.intercept * 1)), X[:, [0, 1, 3]]]
    assert_allclose(raw @ original, problem.rows.eta(coef)[0] + scaling.y_centre)
    assert_allclose(scaling.to_standard(original), coef)


@STORES
@pytest.mark.parametrize(("rows", "collinear"), [(30_000, False), (30_000, True), (3, False)])
def test_least_squares_has_the_residuals_of_all_rows(store, rows, collinear):
    X, y, weights = simulated(rows)
    X = np.c_[X, 2 * X[:, 0]] if collinear else X
    options = {"weights": br.Frequencies(weights / 2), "offset": X[:, 0] / 2, "family": "linear"}
    problem = br.Model.from_arrays(store(X), y, **options).problem
    coef, summed = np.linspace(-1, 1, problem.size), problem.least_squares
    residuals = y - X[:, 0] / 2 - problem.scaling.y_centre - problem.rows.dense @ coef
    rss = summed.residual + np.sum((summed.target - summed.root @ coef) ** 2)
    assert rss == pytest.approx(weights / 2 @ residuals**2, rel=1e-10)


@STORES
def test_the_curvature_is_that_of_statsmodels(store):
    X, y, weights = simulated()
    problem = br.Model.from_arrays(store(X), y > 0, weights=weights, offset=y / 9).problem
    peer = sm.GLM(y > 0, problem.rows.dense, sm.families.Binomial(), y / 9, freq_weights=weights)
    coef = np.linspace(-0.5, 0.5, 5)
    value, gradient, information = problem.curvature(coef)
    assert_allclose([value, *problem.log_likelihood(coef[None], np.ones(1))], peer.loglike(coef))
    assert_allclose(gradient, peer.score(coef))
    assert_allclose(information, -peer.hessian(coef), atol=1e-7)


@STORES
@given(cut=st.integers(1, 59))
def test_summaries_of_any_two_parts_add_up_to_the_gram_matrix(store, cut):
    X, y, weights = simulated(60)
    problem = br.Model.from_arrays(store(X), y, weights=weights).problem
    first, second = (
        Summary.of(problem.design.rows.take(rows), additive=True, products=True)
        for rows in np.s_[:cut, cut:]
    )
    joined = np.c_[problem.rows.dense, problem.rows.y]
    expected = joined.T * weights @ joined / weights.sum()
    assert_allclose(problem.scaling.gram(first + second), expected, atol=1e-6)


def test_a_split_is_scaled_by_its_training_rows_alone():
    X, y, _ = simulated(50)
    train = np.arange(50) % 5 > 0
    inner, rest = br.Model.from_arrays(X, y).problem.split(train)
    assert_allclose(inner.scaling.centre, X[train].mean(axis=0))
    assert_array_equal(rest.X, X[~train])


def test_penalty_factors_go_by_term_or_column(titanic_train):
    build = lambda factors: br.Model(  # noqa: E731
        "survived ~ age + embarked", titanic_train, penalty_factors=factors
    )
    assert_array_equal(build({"embarked": 2, "age": 0}).problem.penalty.l2, [0, 0, 2, 2])
    assert_array_equal(build({"embarked[T.S]": 3}).problem.penalty.l2, [0, 1, 1, 3])
    with pytest.raises(br.InputError, match="Did you mean 'age'"):
        build({"aeg": 0})


def test_a_model_pickles_without_its_working_copies(titanic_train):
    model = br.Model("survived ~ bs(age, df=4) * sex", titanic_train)
    assert model.problem.scaling.intercept
    size = len(pickle.dumps(model.problem))
    standardised = model.problem.rows.Z
    assert len(pickle.dumps(model.problem)) == size
    assert_array_equal(pickle.loads(pickle.dumps(model)).problem.rows.Z, standardised)
