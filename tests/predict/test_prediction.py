import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import bayesreg as br
from bayesreg.results.uncertainty import equal_tailed

FORMULA = "y ~ x + z + group"
BOUNDS = ["mean", "mean_lower", "mean_upper", "lower", "upper"]
THEIR_BOUNDS = ["mean", "mean_ci_lower", "mean_ci_upper", "obs_ci_lower", "obs_ci_upper"]


def test_linear_mle_has_the_t_intervals_of_statsmodels(table_of, model_of):
    table, new = table_of("linear", 25), table_of("linear", 9, seed=1)
    expected = smf.ols(FORMULA, table).fit().get_prediction(new).summary_frame(alpha=0.1)
    found = model_of("linear", table).mle().predict(new, level=0.9)
    assert list(found) == BOUNDS
    assert_allclose(found, expected[THEIR_BOUNDS], rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "theirs"), [("logistic", sm.families.Binomial()), ("poisson", sm.families.Poisson())]
)
def test_glm_mle_has_the_mean_intervals_of_statsmodels(name, theirs, table_of, model_of):
    table, new = table_of(name), table_of(name, 9, seed=1)
    coded = table.assign(y=1 * (table.y == "yes")) if name == "logistic" else table
    reference = smf.glm(FORMULA, coded, family=theirs, offset=table.tries / 10).fit(tol=1e-13)
    expected = reference.get_prediction(new, offset=new.tries / 10).summary_frame()
    fit = model_of(name, table, offset=table.tries / 10).mle()
    found = fit.predict(new, offset=new.tries / 10)
    assert_allclose(found[BOUNDS[:3]], expected[THEIR_BOUNDS[:3]], rtol=1e-6)


def test_exact_linear_posterior_predicts_with_the_t_intervals(table_of, model_of, posterior_of):
    table, new = table_of("linear", 15), table_of("linear", 9, seed=1)
    expected = smf.ols(FORMULA, table).fit().get_prediction(new).summary_frame()
    found = posterior_of(model_of("linear", table).mle(), 200_000).predict(new)
    assert_allclose(found, expected[THEIR_BOUNDS], atol=0.02)


def test_every_family_s_mle_and_its_normal_draws_give_like_bounds(
    family, table_of, model_of, posterior_of
):
    mle, new = model_of(family, table_of(family, 3000)).mle(), table_of(family, 8, seed=1)
    from_errors, from_draws = mle.predict(new), posterior_of(mle, 20_000).predict(new)
    assert list(from_errors) == list(from_draws)
    numbers = from_errors.select_dtypes("number").columns
    assert_allclose(from_errors[numbers], from_draws[numbers], rtol=0.005, atol=0.005)


def test_lasso_predictions_leave_out_the_bounds(table_of, model_of):
    for name, columns in (("linear", ["mean"]), ("logistic", ["mean", "label"])):
        fit = model_of(name, prior=br.Laplace(lam=0.02)).map()
        assert list(fit.predict(table_of(name))) == columns


def test_predicted_rows_keep_their_order_index_and_gaps(family, table_of, model_of, posterior_of):
    mle = model_of(family).mle()
    clean = table_of(family, 6, seed=1).drop(columns="y")
    untidy = clean.iloc[:, ::-1].set_axis([7, 3, 3, 9, 0, 1]).assign(extra="?")
    untidy.loc[9, "x"] = np.nan
    for fit in (mle, posterior_of(mle)):
        expected, found = fit.predict(clean), fit.predict(untidy)
        assert list(found.index) == [7, 3, 3, 9, 0, 1]
        assert found.loc[9].isna().all()
        pd.testing.assert_frame_equal(
            found.drop(index=9).reset_index(drop=True),
            expected.drop(index=3).reset_index(drop=True),
            check_dtype=False,
        )
        assert fit.predict(clean.head(0)).shape == (0, expected.shape[1])
        assert fit.predict(untidy.loc[[9]]).isna().all(axis=None)
        pd.testing.assert_frame_equal(fit.predict(clean.head(1)), expected.head(1))


def test_labels_are_the_user_s_own_and_follow_the_threshold(table_of, model_of):
    fit, new = model_of("logistic").mle(), table_of("logistic", 200, seed=1)
    X = np.c_[np.ones(200), new.x, new.z, new.group == "b", new.group == "c"]
    for threshold in (0.2, 0.5):
        found = fit.predict(new, threshold=threshold)
        expected = np.where(expit(X @ fit.coef) > threshold, "yes", "no")
        assert list(found["label"]) == list(expected)
        assert list(X @ fit.decision_boundary(threshold) > 0) == list(expected == "yes")


def test_many_classes_get_probabilities_and_the_likeliest_label(table_of, model_of):
    table = table_of("multinomial")
    coded = table.assign(y=pd.factorize(table.y, sort=True)[0])
    expected = smf.mnlogit(FORMULA, coded).fit(disp=0).predict(table)
    found = model_of("multinomial").mle().predict(table)
    assert_allclose(found[["mean[cat]", "mean[dog]", "mean[eel]"]], expected, atol=1e-7)
    assert list(found["label"]) == [("cat", "dog", "eel")[k] for k in expected.idxmax(axis=1)]


def test_intervals_survive_a_predictor_far_from_zero(table_of, model_of):
    table = table_of("linear")
    far = table.assign(x=table.x + 1e9)
    expected = model_of("linear", table).mle().predict(table)
    assert_allclose(model_of("linear", far).mle().predict(far), expected, atol=1e-5)


def test_sparse_rows_predict_as_dense_ones(family, table_of, posterior_of):
    table = table_of(family)
    X = table[["x", "z"]].to_numpy() * (table[["x", "z"]].abs() > 1.2).to_numpy()
    trials = table.tries if family == "binomial" else None
    mle = br.Model.from_arrays(X, table.y, family=family, trials=trials).mle()
    for fit in (mle, posterior_of(mle, 400)):
        pd.testing.assert_frame_equal(fit.predict(scipy.sparse.csr_array(X)), fit.predict(X))


def test_a_dask_frame_is_predicted_lazily(table_of, model_of, posterior_of):
    dd = pytest.importorskip("dask.dataframe")
    fit, new = posterior_of(model_of("logistic").mle()), table_of("logistic", 30, seed=1)
    new.loc[4, "x"] = np.nan
    lazy = fit.predict(dd.from_pandas(new, npartitions=3), threshold=0.3)
    assert isinstance(lazy, dd.DataFrame) and lazy.npartitions == 3
    found, expected = lazy.compute(), fit.predict(new, threshold=0.3)
    assert_allclose(found[BOUNDS[:3]], expected[BOUNDS[:3]])
    assert list(found["label"].fillna("?")) == list(expected["label"].fillna("?"))


def test_prediction_never_holds_all_rows_times_all_draws(table_of, model_of, posterior_of):
    post, new = posterior_of(model_of("logistic").mle()), table_of("logistic", 20_000)
    tracemalloc.start()
    try:
        post.predict(new)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 20_000 * 2_000 / 4


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("linear", {"level": 95}, "level must lie between 0 and 1"),
        ("linear", {"threshold": 0.3}, "needs an outcome with two classes"),
        ("logistic", {"threshold": 1}, "threshold must lie between 0 and 1"),
    ],
)
def test_predict_refuses_senseless_settings(name, options, message, table_of, model_of):
    with pytest.raises(br.InputError, match=message):
        model_of(name).mle().predict(table_of(name), **options)


@given(st.integers(1, 300), st.floats(0.01, 0.999), st.integers(0, 99))
def test_equal_tailed_bounds_are_numpy_s_quantiles(draws, level, seed):
    values = np.random.default_rng(seed).normal(size=(draws, 2, 3)).round(1)
    expected = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
    assert_allclose(equal_tailed(values, level), expected, atol=1e-12)
