from dataclasses import replace

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg.io.to_arviz import datatree


def test_summary_is_arviz_s(model_of, posterior_of):
    post = posterior_of(model_of("linear").mle())
    expected = arviz_stats.summary(datatree(post), ci_prob=0.9, ci_kind="eti", round_to="none")
    found = post.summary(level=0.9)
    assert list(found.index) == [*post.coef.index, "sigma"]
    assert found.columns.name == "90% equal-tailed"
    names = {"eti90_lb": "lower", "eti90_ub": "upper", "mcse_mean": "mcse"}
    expected = expected.rename(columns=names)[list(found)]
    exact = ["mean", "lower", "upper", "ess_bulk", "r_hat"]
    assert_allclose(found[exact], expected[exact], rtol=1e-6)
    assert_allclose(found[["sd", "mcse"]], expected[["sd", "mcse"]], rtol=1e-3)


def test_odds_ratios_are_for_the_coefficients_alone(model_of):
    table = model_of("logistic", prior=br.Gaussian()).sample(seed=1).summary()
    assert_allclose(table["odds_ratio_upper"][:-1], np.exp(table["upper"][:-1]))
    assert np.isnan(table.loc["lam", "odds_ratio"])


def test_a_printed_posterior_says_what_was_fitted(titanic_train):
    post = br.Model("survived ~ age + sex", titanic_train).sample(seed=7)
    wanted = [
        "survived ~ age + sex",
        "survived = 1 (against 0)",
        "714 used, 177 dropped",
        "357.0 for each predictor",
        "290 of the rarer outcome",
        "Weak(), normal with mean 0 and sd 2.50",
        "seed 7",
        "passed",
        "95% equal-tailed",
        "sex[T.male]",
    ]
    for text in (str(post), post._repr_html_()):
        assert [words for words in wanted if words not in text] == []
        assert "fewer than 10 rows" not in text


@pytest.mark.parametrize(
    ("prior", "words"),
    [
        (br.Laplace(lam=0.02), "Laplace(lam=0.02), lambda as given"),
        (br.Gaussian(scale=2), "Gaussian(scale=2), scale as given"),
        (br.Gaussian(lam="cv-1se"), "cross-validation (one-standard-error rule)"),
        (br.Horseshoe(), "Horseshoe(), learned global scale tau / sigma ~ HalfCauchy(0.0272)"),
    ],
)
def test_a_printed_posterior_says_how_the_strength_was_chosen(prior, words, model_of):
    assert words in model_of("linear", prior=prior).sample(seed=1).facts()["Prior"]


def test_every_summary_of_an_unconverged_posterior_says_so(table_of, model_of, posterior_of):
    post = replace(posterior_of(model_of("linear").mle()), converged=False)
    assert "NOT CONVERGED" in str(post)
    assert not post.summary()["converged"].any()
    assert "did not converge" in str(post.loo())
    assert "Not converged" in str(br.compare({"Bayes": post}, table_of("linear")))


def test_two_thousand_terms_print_on_one_screen():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 2000))
    X[:, 1234] = y = rng.normal(size=40)
    post = br.Model.from_arrays(X, y, prior=br.Gaussian(lam=1), sigma=0.1).sample(seed=1)
    coefs = post.draws["coef"] + 5 * (np.arange(2001) == 1235)
    text = str(replace(post, draws={"coef": coefs}))
    assert len(text.splitlines()) < 50
    assert "x1234" in text and "of 2,001 terms" in text and "fewer than 10 rows" in text


def test_a_known_sigma_reaches_the_predictive(table_of, model_of):
    post = model_of("linear", table_of("linear", 5000), sigma=3.0).sample(seed=1)
    assert_allclose(post.predictive(table_of("linear", 3)).std(), 3, rtol=0.01)


def test_odd_names_survive_the_summary_and_arviz(table_of, posterior_of):
    table = table_of("linear").rename(columns={"x": "sigma", "z": "chain", "tries": "a/b"})
    post = posterior_of(br.Model("y ~ sigma + chain + `a/b`", table).mle())
    assert post.summary().loc["sigma", "mean"] == pytest.approx(post.coef["sigma"])
    assert post.summary().loc["sigma (parameter)", "mean"] == pytest.approx(
        post.draws["sigma"].mean()
    )
    means = post.to_arviz().posterior["coef"].mean(["chain", "draw"]).to_series()
    pd.testing.assert_series_equal(means, post.coef, check_names=False, check_index_type=False)


def test_bayesian_r2_follows_its_definition(table_of, model_of, posterior_of):
    for name in ("linear", "logistic"):
        table = table_of(name)
        post = posterior_of(model_of(name, table, "y ~ x", weights="tries").mle())
        coefs, sigmas = post.parameter_draws()
        fitted = post.family.mean(
            coefs[:, :1] + coefs[:, 1:] * np.repeat(table.x.values, table.tries)
        )
        noise = sigmas**2 if name == "linear" else (fitted * (1 - fitted)).mean(axis=1)
        expected = fitted.var(axis=1) / (fitted.var(axis=1) + noise)
        found = post.r2()[["mean", "lower", "upper"]]
        assert_allclose(found, [expected.mean(), *np.quantile(expected, [0.025, 0.975])])


def test_prior_predictive_outcomes_have_the_prior_s_spread(table_of):
    table = table_of("linear")
    priors = {"prior": br.Gaussian(scale=2), "intercept": br.Gaussian(scale=3), "sigma": 1.5}
    prior = br.Model("y ~ x", table, **priors).prior_predictive(draws=20_000, seed=1)
    standard = (table.x - table.x.mean()) / table.x.std(ddof=0)
    expected = np.sqrt(9 + 4 * standard**2 + 1.5**2)
    assert_allclose(prior.sample().std(axis=0), expected, rtol=0.03)
    assert_allclose(prior.sample(table.head(3)).std(axis=0), expected[:3], rtol=0.03)


def test_prior_predictive_prints_for_every_family(family, model_of):
    text = str(model_of(family).prior_predictive(draws=200, seed=1))
    assert "Prior predictive" in text and "97.5%" in text and "NA" not in text
