import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.optimize import minimize
from scipy.stats import t as student
from sklearn import linear_model

import bayesreg as br
from bayesreg.path import degrees_of_freedom as effective_size

DIABETES = br.datasets.diabetes()
X, Y = DIABETES.drop(columns="progression").to_numpy(float), DIABETES.progression.to_numpy(float)
Z = (X - X.mean(axis=0)) / X.std(axis=0)
OUTCOMES = {
    "linear": Y,
    "logistic": Y > 140,
    "poisson": Y // 50,
    "multinomial": np.digitize(Y, [100, 200]),
}


def slopes_of(fit):
    return fit.coef.to_numpy().reshape(-1, 11)[:, 1:]


def test_map_matches_glmnet_with_the_same_zeros(r_reference, study):
    tables = {"depression_study": (study, "treated"), "diabetes": (DIABETES, "progression")}
    for key, (table, outcome) in tables.items():
        sd = table.drop(columns=outcome).std(ddof=0)
        for given in r_reference[key]["fits"]:
            prior = br.ElasticNet(l1_ratio=given["l1_ratio"], lam=given["lam"])
            coef, expected = (
                br.Model(f"{outcome} ~ .", table, prior=prior).map().coef,
                given["coef"],
            )
            assert ((coef - pd.Series(expected)) * sd).abs().max() < 1e-6
            assert coef["Intercept"] == pytest.approx(expected["Intercept"], abs=1e-5)
            assert all((coef[name] == 0) == (value == 0) for name, value in expected.items())


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
@pytest.mark.parametrize(
    ("family", "prior"),
    [
        ("linear", br.Gaussian(lam=0.3)),
        ("linear", br.Laplace(lam=2)),
        ("linear", br.ElasticNet(l1_ratio=0.6, lam=4)),
        ("logistic", br.Gaussian(lam=0.05)),
        ("logistic", br.ElasticNet(l1_ratio=0.5, lam=0.04)),
        ("poisson", br.Gaussian(lam=0.2)),
        ("multinomial", br.Laplace(lam=0.02)),
        ("multinomial", br.Gaussian(lam=0.02)),
    ],
)
def test_map_matches_scikit_learn_at_the_equivalent_settings(family, prior):
    model = br.Model.from_arrays(X, OUTCOMES[family], family=family, prior=prior)
    settings = model.equivalents(prior.lam)["scikit-learn"]
    solver = {"logistic": "saga", "multinomial": "saga", "poisson": "newton-cholesky"}.get(family)
    settings |= {"tol": 1e-12, "max_iter": 100_000} | ({"solver": solver} if solver else {})
    expected = getattr(linear_model, settings.pop("estimator"))(**settings).fit(Z, OUTCOMES[family])
    slopes = slopes_of(model.map())
    np.testing.assert_allclose(slopes * X.std(axis=0), np.atleast_2d(expected.coef_), atol=1e-6)
    assert ((slopes == 0) == (expected.coef_ == 0)).all()


def test_equivalents_follow_glmnets_conventions():
    ridge = br.Model.from_arrays(X, Y, penalty_factors=[3.0] * 10)
    assert ridge.equivalents(0.5)["glmnet"]["lambda"] == pytest.approx(0.5 * 3 * Y.std())
    assert ridge.equivalents(0.5)["scikit-learn"] is None
    assert br.Model.from_arrays(X, Y, family="robust").equivalents(0.5)["glmnet"] is None


@pytest.mark.parametrize("kind", [br.Gaussian, br.Laplace])
def test_the_equivalent_scale_gives_the_same_mode(kind):
    model = br.Model.from_arrays(X, Y > 140, prior=kind(lam=0.03))
    same = model.with_prior(kind(scale=model.equivalents(0.03)["scale"])).map()
    np.testing.assert_allclose(same.coef, model.map().coef, atol=1e-9)
    assert same.lam == pytest.approx(0.03)


def test_multinomial_intercepts_sum_to_zero():
    model = br.Model.from_arrays(X, OUTCOMES["multinomial"], "multinomial", br.Laplace(lam=0.02))
    assert model.map().coef.iloc[::11].sum() == pytest.approx(0, abs=1e-10)
    np.testing.assert_allclose(model.path([0.1, 0.02]).coef.iloc[-1], model.map().coef, atol=1e-5)


@pytest.mark.parametrize("family", ["linear", "robust"])
def test_a_prior_scale_gives_the_joint_mode_with_sigma(family):
    y, df = Y / 50, {"linear": 1e12, "robust": 4}[family]

    def loss(theta):
        sigma, residual = np.exp(theta[0]), y - theta[1] - Z @ theta[2:]
        prior = (theta[2:] ** 2).sum() / (2 * 0.05**2) + np.log1p((sigma / 0.5) ** 2)
        return prior - student.logpdf(residual, df, scale=sigma).sum()

    best = minimize(loss, np.r_[0, 3, np.zeros(10)], method="BFGS", jac="3-point").x
    fit = br.Model.from_arrays(Z, y, family, br.Gaussian(scale=0.05), br.HalfCauchy(0.5)).map()
    np.testing.assert_allclose(fit.coef, best[1:], atol=1e-5)
    assert fit.lam == pytest.approx(np.exp(2 * best[0]) / (len(y) * 0.05**2), rel=1e-5)


@pytest.mark.parametrize(("scale", "signal_wins"), [(0.9, True), (0.55, False)])
def test_the_higher_of_two_joint_modes_is_returned(scale, signal_wins):
    x = Z[:20, :1]
    y = 10 * (x[:, 0] - x.mean()) / x.std() + 0.1 * np.random.default_rng(0).standard_normal(20)
    fit = br.Model.from_arrays(x, y, prior=br.Gaussian(scale=scale), sigma=br.Flat()).map()
    slopes = np.linspace(0, 11, 110_001)
    squares = ((y - y.mean() - slopes[:, None] * (x[:, 0] - x.mean()) / x.std()) ** 2).sum(axis=1)
    best = slopes[np.argmin(10 * np.log(squares) + slopes**2 / (2 * scale**2))]
    assert fit.coef.iloc[1] * x.std() == pytest.approx(best, abs=2e-4)
    assert (best > 9) == signal_wins


def test_the_intercepts_prior_acts_at_the_likeliest_sigma():
    prior = br.Gaussian(lam=0.1)
    fit = br.Model.from_arrays(Z, Y, prior=prior, intercept=br.Gaussian(scale=2, loc=100)).map()
    residual = Y - fit.coef.iloc[0] - Z @ fit.coef.iloc[1:]
    assert residual.sum() / np.mean(residual**2) == pytest.approx((fit.coef.iloc[0] - 100) / 4)


@pytest.mark.parametrize("prior", [br.Flat(), br.Laplace(lam=0)])
def test_no_penalty_gives_the_mle(prior):
    model = br.Model.from_arrays(X, Y > 140, prior=prior)
    np.testing.assert_allclose(model.map().coef, model.mle().coef)


@pytest.mark.parametrize("family", ["linear", "robust"])
def test_another_solver_reaches_the_same_ridge_fit(family):
    model = br.Model.from_arrays(Z, Y, family, br.Gaussian(lam=0.2))
    np.testing.assert_allclose(model.map("bfgs").coef, model.map().coef, atol=1e-4)


@pytest.mark.parametrize("store", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("rows", [442, 8])
def test_ridge_degrees_of_freedom_are_the_trace_of_the_hat_matrix(rows, store):
    wide = np.random.default_rng(0).standard_normal((rows, 120))
    squares = np.linalg.svd((wide - wide.mean(axis=0)) / wide.std(axis=0), compute_uv=False) ** 2
    fit = br.Model.from_arrays(store(wide), Y[:rows], prior=br.Gaussian(lam=2)).map()
    assert fit.df == pytest.approx(1 + (squares / (squares + 2 * rows)).sum())


def test_estimated_degrees_of_freedom_are_close_and_say_so(monkeypatch):
    wide = np.random.default_rng(0).standard_normal((442, 300))
    model = br.Model.from_arrays(wide, Y > 140, prior=br.Gaussian(lam=0.1))
    exact = model.map()
    monkeypatch.setattr(effective_size, "MOST_EXACT", 10)
    assert model.map().df == pytest.approx(exact.df, rel=0.03)
    assert "Monte Carlo" in model.map().notes[-1] and not exact.notes


@pytest.mark.parametrize(
    ("columns", "y", "options", "message"),
    [
        (X, Y, {"prior": br.Horseshoe()}, "horseshoe prior has no mode"),
        (X[:11], Y[:11], {"prior": br.Laplace(scale=1)}, "has no mode"),
        (X, X[:, 2], {"prior": br.Gaussian(scale=1)}, "has no mode"),
        (X[:, 2:4], X[:, 2] > 25, {"penalty_factors": [0, 1]}, "separation"),
        (X[:, [2, 2, 3]], Y, {"penalty_factors": [0, 0, 1]}, "add up to x1"),
    ],
)
def test_map_refuses_a_posterior_without_one_mode(columns, y, options, message):
    with pytest.raises(br.InputError, match=message):
        br.Model.from_arrays(columns, y, **{"prior": br.Laplace(lam=0.1)} | options).map()
