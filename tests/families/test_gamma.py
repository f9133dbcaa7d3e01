import numpy as np
import pytest
from scipy import stats

import bayesreg as br
from bayesreg.families import Gamma, Parameters

PATIENTS = br.datasets.diabetes()


def test_the_mle_is_rs_glm():
    fit = br.Model("progression ~ bmi + bp + C(sex)", PATIENTS, "gamma").mle()
    coef = [2.6645750232711, 0.0540312280181, 0.0097634205477, -0.0816754918780]
    errors = [0.15513585225306, 0.00489689198875, 0.00160544612523, 0.04098690359524]
    np.testing.assert_allclose(fit.summary()[["estimate", "se"]].T, [coef, errors], rtol=1e-6)
    measures = 1 / fit.shape, fit.deviance, fit.null_deviance, fit.aic
    assert measures == pytest.approx((0.174136394573, 83.2696005369, 126.796890581, 4855.49509665))
    assert fit.drop1()["F"][1:].tolist() == pytest.approx([112.947227, 33.3971718, 3.56168648])
    half = stats.t.ppf(0.975, 438) * 0.0380384411448
    bounds = fit.predict(PATIENTS[:1])[["mean_lower", "mean_upper"]].iloc[0]
    np.testing.assert_allclose(np.log(bounds), 5.3034074260921 + np.array([-half, half]))


def test_the_posterior_is_that_of_numerical_integration():
    y = np.random.default_rng(0).gamma(3, 2, 12)
    level, sigma = np.meshgrid(np.linspace(0, 3.5, 300), np.linspace(0.15, 2.5, 300))
    logs = stats.gamma.logpdf(y[:, None, None], sigma**-2, scale=np.exp(level) * sigma**2)
    unit = np.sqrt(np.log1p(y.var() / y.mean() ** 2))
    weights = np.exp(logs.sum(axis=0)) * stats.halfnorm.pdf(sigma, scale=2.5 * unit)
    found = br.Model("y ~ 1", {"y": y}, "gamma").sample(seed=1).summary()
    for name, values in {"Intercept": level, "shape": sigma**-2}.items():
        mean = np.average(values, weights=weights)
        sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        assert found.loc[name, ["mean", "sd"]].tolist() == pytest.approx([mean, sd], abs=0.08 * sd)


def test_the_lasso_meets_the_conditions_of_its_objective():
    fit = br.Model("progression ~ .", PATIENTS, "gamma", br.Laplace(lam=0.02)).map()
    X = PATIENTS.drop(columns="progression")
    score = PATIENTS.progression / fit.predict(X)["mean"] - 1
    pull, slopes = (X - X.mean()).div(X.std(ddof=0)).T @ score / len(X), fit.coef[1:]
    np.testing.assert_allclose(pull[slopes != 0], 0.02 * np.sign(slopes[slopes != 0]), rtol=1e-6)
    assert pull[slopes == 0].abs().max() < 0.02


def test_intervals_for_new_costs_hold_what_they_promise_and_survive_a_file(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2300)
    y = rng.gamma(2, np.exp(7 + 0.5 * x) / 2)
    br.Model.from_arrays(x[:300, None], y[:300], "gamma").sample(seed=1).save(tmp_path / "fit.nc")
    found = br.load(tmp_path / "fit.nc").predict(x[300:, None], level=0.9)
    assert [(y[300:] < found.lower).mean(), (y[300:] > found.upper).mean()] == pytest.approx(
        [0.05, 0.05], abs=0.02
    )


def test_an_outcome_of_zero_is_refused():
    with pytest.raises(br.InputError, match="gamma family needs a number above zero"):
        br.Model("y ~ 1", {"y": [1.0, 0.0, 2.5]}, "gamma")


def test_a_gamma_outcome_that_a_predictor_gives_away_keeps_its_digits():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = np.exp(X[:, 0] + 1e-7 * rng.normal(size=200))
    post = br.Model.from_arrays(X, y, "gamma").sample(seed=1)
    assert post.converged
    assert np.median(post.draws["shape"]) == pytest.approx(1e14, rel=0.3)
    # So large a shape makes the density that of a normal log(y).
    density = Gamma().log_density(y, Parameters(X[:, 0], 1e-7))
    assert np.allclose(density, stats.lognorm.logpdf(y, 1e-7, scale=np.exp(X[:, 0])), atol=1e-5)
    with pytest.raises(br.InputError, match="fitted exactly"):
        br.Model.from_arrays(X, np.exp(X[:, 0]), "gamma", br.Horseshoe()).sample(seed=1)
