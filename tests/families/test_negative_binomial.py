"""R's figures are those of MASS and lme4, for the relatives that the Titanic's passengers had."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import gammaln

import bayesreg as br
from bayesreg.families import NegativeBinomial, Parameters

FAMILY = "negative-binomial"
TITANIC = br.datasets.titanic().dropna(subset=["age"])
TITANIC = TITANIC.assign(family=TITANIC.sibsp + TITANIC.parch, cohort=TITANIC.age // 4)
FORMULA = "family ~ age + sex + C(pclass)"


def test_the_mle_is_rs_glm_nb():
    fit = br.Model(FORMULA, TITANIC, FAMILY).mle()
    coef = [1.098863053, -0.02455317533, -0.5844085085, -0.3473104814, -0.2101282781]
    errors = [0.1650646300, 0.003757376108, 0.09673170821, 0.1380219527, 0.1252588966]
    np.testing.assert_allclose(fit.summary()[["estimate", "se"]].T, [coef, errors], rtol=1e-6)
    measures = fit.shape, fit.log_likelihood, fit.deviance, fit.null_deviance, fit.aic
    assert measures == pytest.approx(
        (0.890851865, -1338.695715, 973.0715559, 1074.529606, 2689.39143)
    )
    assert "z" in fit.summary()
    assert fit.drop1().loc["sex", "lrt"] == pytest.approx(36.8297944)


@pytest.mark.thorough
def test_the_mle_with_groups_is_near_glmer_nbs():
    """lme4 takes Laplace's approximation where quadrature is used here."""
    fit = br.Model("family ~ sex + (1 | cohort)", TITANIC, FAMILY).mle()
    assert [*fit.coef, fit.shape, *fit.group_sd] == pytest.approx(
        [0.2937, -0.6290, 1.4290, 0.6419], abs=0.015
    )
    assert fit.log_likelihood == pytest.approx(-1290.5526, abs=0.1)


@given(st.integers(0, 300), st.floats(-8, 8), st.floats(-2, 14))
def test_the_density_keeps_its_digits_up_to_the_poisson(y, eta, digits):
    shape, mean = 10**digits, np.exp(eta)
    rising = np.log1p(np.arange(y) / shape).sum()
    exact = rising + y * eta - gammaln(y + 1) - (y + shape) * np.log1p(mean / shape)
    found = NegativeBinomial().log_density(np.array([y]), Parameters(np.array([eta]), shape**-0.5))
    assert found[0] == pytest.approx(exact, rel=1e-11, abs=1e-11)


@pytest.mark.parametrize("mean", [0.5, 20, 1e5])
def test_counts_without_overdispersion_give_the_poisson_fit_and_say_so(mean):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 1))
    y = rng.binomial(np.ceil(3 * mean * np.exp(0.3 * x[:, 0])).astype(int), 1 / 3)
    ours, poisson = (br.Model.from_arrays(x, y, name).mle() for name in (FAMILY, "poisson"))
    pd.testing.assert_frame_equal(ours.summary(), poisson.summary(), rtol=1e-5)
    assert ours.log_likelihood == pytest.approx(poisson.log_likelihood)
    assert "family='poisson'" in ours.notes[0]


@pytest.mark.parametrize("shape", [1.5, 1e9])
def test_the_posterior_is_that_of_numerical_integration(shape):
    rng = np.random.default_rng(0)
    y = rng.poisson(rng.gamma(shape, 6 / shape, 40))
    level, sigma = np.meshgrid(np.linspace(0.8, 2.8, 100), np.linspace(0.005, 2, 200))
    chance = 1 / (1 + np.exp(level) * sigma**2)
    weights = np.exp(stats.nbinom.logpmf(y[:, None, None], sigma**-2, chance).sum(axis=0))
    weights *= stats.halfnorm.pdf(sigma, scale=2.5)
    post = br.Model("y ~ 1", {"y": y}, FAMILY).sample(seed=1)
    for draws, values in [(post.draws["coef"], level), (post.draws["shape"] ** -0.5, sigma)]:
        mean = np.average(values, weights=weights)
        sd = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        assert [draws.mean(), draws.std()] == pytest.approx([mean, sd], abs=0.1 * sd)
    assert post.summary().loc["shape", "mean"] == np.median(post.draws["shape"])


@pytest.mark.parametrize("solve", ["map", "path"])
def test_the_shape_does_not_scale_lambda(solve):
    columns = ["age", "pclass", "survived"]
    X, model = TITANIC[columns], br.Model("family ~ age + pclass + survived", TITANIC, FAMILY)
    fit = model.with_prior(br.Laplace(lam=0.02)).map()
    coef = fit.coef if solve == "map" else model.with_prior(br.Laplace()).path([0.02]).coef.iloc[0]
    mean = np.exp(coef.iloc[0] + X @ coef[columns])
    score = (TITANIC.family - mean) / (1 + mean / fit.shape)
    pull, slopes = (X - X.mean()).div(X.std(ddof=0)).T @ score / len(X), coef[columns]
    np.testing.assert_allclose(pull[slopes != 0], 0.02 * np.sign(slopes[slopes != 0]), rtol=1e-4)
    assert (pull[slopes == 0].abs() < 0.02).all()


def test_bounds_for_new_counts_are_those_of_all_draws():
    post = br.Model(FORMULA, TITANIC[:200], FAMILY).sample(seed=1)
    predictive = post.predictive(TITANIC[:20])
    upper = predictive.interval(0.95)[1]
    assert (predictive.cdf(upper) > 0.9745).all()
    assert (predictive.cdf(upper - 1) < 0.9755).all()


def test_overdispersed_poisson_counts_are_pointed_here():
    found = br.Model(FORMULA, TITANIC, "poisson").mle().diagnostics().checks["overdispersion"]
    assert found.status != "ok"
    assert "family='negative-binomial'" in found.advice


def test_no_chain_starts_beyond_the_wall_of_sigmas_prior():
    rng = np.random.default_rng(20)
    X = rng.normal(size=(150, 3))
    y = rng.poisson(np.exp(0.3 * X[:, 0] - 0.6))
    model = br.Model.from_arrays(X, y, "negative-binomial", br.Gaussian(), sigma=br.HalfNormal(1))
    assert model.sample(seed=1).converged
