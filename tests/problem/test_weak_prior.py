import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import bayesreg as br
from bayesreg.problem.coordinates import prior_coordinates

FORMULAS = [
    *("x + t", "a + x", "a * b", "a * x", "t * x * z", "a * b * x", "a / x", "a:b", "0 + a * x"),
    *("I(x**2) + x + I(x**3)", "poly(x, 3, raw=True) * a", "b * (x + I(x**2))"),
    *("x + z + I(x * z)", "bs(x, df=4) * b", "C(a, Sum) * t"),
]


def table(seed=0, rows=80):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x", "z", "y"])
    data = data.assign(a=rng.choice(list("pqr"), rows), b=rng.choice(list("uv"), rows))
    data = data.assign(t=1 * (np.arange(rows) % 5 == 0))
    return data[(data.a != "r") | (data.b != "v")]  # with an empty cell


def recoded(data):
    factors = {
        name: pd.Categorical(data[name], list(order)) for name, order in [("a", "rqp"), ("b", "vu")]
    }
    return data.assign(x=2010 + 6 * data.x, z=3 - data.z / 100, t=5 - 2 * data.t, **factors)


def covariance_of_predictions(formula, data, new):
    """Of the exact normal posterior, at a sigma so large that the prior decides most of it."""
    problem = prior_coordinates(br.Model(f"y ~ {formula}", data, prior=br.Weak()).problem)
    Z, prior = problem.rows.dense, problem.penalty.l2 / problem.prior.scale**2
    root = np.linalg.cholesky(np.linalg.inv(Z.T @ Z / 30 + np.diag(prior)))
    X = problem.design.encoder.encode(new).block.X
    X = np.c_[np.ones(len(X)), X] if problem.scaling.intercept else X
    predictions = X @ problem.scaling.to_original(root.T, shift=False).T
    return predictions @ predictions.T


@given(st.sampled_from(FORMULAS), st.integers(0, 100))
def test_the_prior_is_free_of_origin_units_and_reference_level(formula, seed):
    data = table(seed)
    new = data.head(12).assign(a=list("pqr") * 4, b=list("uv") * 6)
    ours = covariance_of_predictions(formula, data, new)
    theirs = covariance_of_predictions(formula, recoded(data), recoded(new))
    np.testing.assert_allclose(theirs, ours, atol=1e-5 * ours.max())


@pytest.mark.parametrize("outcome", ["y", "I(y > 0)"])
def test_default_predictions_survive_a_recoding(outcome):
    data, formula = table(), f"{outcome} ~ a * x + t * z + I(x**2)"
    ours, theirs = (br.Model(formula, d).sample(seed=1).predict(d) for d in (data, recoded(data)))
    np.testing.assert_allclose(theirs["mean"], ours["mean"], atol=0.05)


def test_the_linear_posterior_is_the_ridge_of_the_documented_sd():
    rng = np.random.default_rng(1)
    X = np.c_[rng.normal(5, 3, (30, 5)), np.arange(30) < 3]
    y = X[:, 0] + rng.normal(size=30)
    sd = y.std() * (30 / 18) / np.sqrt(6) / np.r_[X[:, :5].std(axis=0), 0.5]
    centred = X - X.mean(axis=0)
    covariance = np.linalg.inv(centred.T @ centred / 25 + np.diag(sd**-2.0))
    model = br.Model.from_arrays(X, y, prior=br.Weak(), sigma=5.0)
    mean, found = covariance @ centred.T @ y / 25, model.sample(seed=1).summary()[1:7]
    np.testing.assert_allclose(model.map().coef[1:], mean, rtol=1e-6)
    np.testing.assert_allclose(found["sd"], np.sqrt(covariance.diagonal()), rtol=0.05)
    assert (np.abs(found["mean"] - mean) < 0.07 * found["sd"]).all()


@pytest.mark.parametrize("levels", [4, 600])
def test_all_levels_differ_alike_a_priori_however_rare(levels):
    site = np.r_[np.arange(levels), np.ones(700, int)]
    data = {"site": site, "y": np.random.default_rng(0).normal(size=site.size)}
    model = br.Model("y ~ C(site)", data)
    assert scipy.sparse.issparse(model.problem.design.rows.X) == (levels == 600)
    _, common, rare, other = model.prior_predictive(4000, 1).draws["coef"][0, :, :4].T
    sds = [x.std() for x in (common, rare, rare - common, rare - other)]
    assert max(sds) / min(sds) < 1.08


def test_a_tiny_centre_without_events_gets_a_believable_odds_ratio():
    site = np.repeat(list("abcdz"), [60, 60, 60, 60, 3])
    data = {"site": site, "y": 1 * (np.arange(243) % 3 == 0) * (site != "z")}
    row = br.Model("y ~ site", data).sample(seed=1).summary().loc["site[T.z]"]
    assert 1e-4 < row.odds_ratio_lower < 0.02 < row.odds_ratio < 1 < row.odds_ratio_upper


def test_null_covariates_do_not_shrink_the_one_real_effect():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(400, 20))).add_prefix("x").assign(t=np.arange(400) % 2)
    model = br.Model("y ~ .", data.assign(y=0.3 * data.t + rng.normal(size=400)))
    post, mle = (
        fit.summary().loc["t", ["lower", "upper"]] for fit in (model.sample(seed=1), model.mle())
    )
    np.testing.assert_allclose(post, mle, atol=0.02)
    assert model.map().method == "ridge"


def test_cell_means_far_from_zero_are_not_shrunk_to_it():
    data = table().eval("y = y + 1000")
    post = br.Model("y ~ 0 + a", data).sample(seed=1)
    np.testing.assert_allclose(post.coef, data.groupby("a").y.mean(), atol=0.03)


def test_the_default_predicts_the_depression_test_well(study, study_test):
    scores = br.compare({"": br.Model("treated ~ .", study).sample(seed=1)}, study_test).scores
    assert -scores["log_score"].item() < 0.5
