"""An extra parameter that is not additive noise, and priors on single slopes."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import bayesreg as br
from bayesreg.families.family import Extra, Family
from bayesreg.families.responses import Positive
from bayesreg.families.scalar_math import exp, log
from bayesreg.sample.fit_posterior import fit_posterior
from bayesreg.sample.prior_density import log_prior
from bayesreg.sample.prior_draws import draw_prior
from tests.sample.test_exact_answers import assert_moments, draws_by, horseshoe

ROWS = 40
X = stats.zscore(np.random.default_rng(0).standard_normal((ROWS, 2)) @ [[1, 0.7], [0, 1]])
NOISE = np.random.default_rng(1).standard_normal(ROWS)
ROOTS = np.linspace(-1.4, 1.4, 120)  # of a slope, so that cells crowd around the horseshoe's pole
PRIORS = {
    "gaussian": (br.Gaussian(scale=0.4), stats.norm(0, 0.4).pdf),
    "laplace": (br.Laplace(scale=0.25), stats.laplace(scale=0.25).pdf),
    "horseshoe": (br.Horseshoe(scale=0.3, slab=2), horseshoe),
}
CASES = ["gaussian normal", "gaussian hmc", "laplace normal", "laplace hmc", "horseshoe gibbs"]


@dataclass(frozen=True)
class LogNormal(Family):
    """log(y) ~ Normal(eta, sigma), reported by its precision."""

    name = "lognormal"
    response = Positive()
    extras = (Extra("precision", power=-2),)
    equation = "log(y) ~ Normal(eta, sigma)"

    @staticmethod
    def log_kernel(y, eta, sigma, constant):
        return -0.5 * ((log(y) - eta) / sigma) ** 2

    @staticmethod
    def normaliser(sigma, constant):
        return -log(sigma)

    @staticmethod
    def score_and_information(y, eta, sigma, constant):
        return (log(y) - eta) / sigma**2, 1 / sigma**2

    def mean(self, eta):
        return exp(eta)

    def link(self, mean):
        return np.log(mean)

    def cdf(self, y, at):
        return stats.norm.cdf(np.log(y), at.eta, at.sigma)

    def simulate(self, rng, at):
        return rng.lognormal(at.eta, at.sigma)

    def pymc_distribution(self, pm, at):
        return pm.LogNormal, {"mu": at.eta, "sigma": at.sigma}


def moments(columns, y, first_prior, second_prior):
    """Of two coefficients and log(sigma) under normal errors, by numerical integration."""
    axes = np.linspace(-1.5, 2.5, 160), ROOTS**3, np.linspace(-2, 1.2, 60)
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    squares = np.square(y - grid[:, :, :1, :2] @ columns.T).sum(axis=-1)
    sigma = np.exp(axes[2])
    mass = np.exp(-squares / (2 * sigma**2)) * sigma ** (1 - ROWS) * stats.halfnorm.pdf(sigma)
    mass *= np.outer(first_prior(axes[0]), second_prior(axes[1]) * ROOTS**2)[..., None]
    mean = np.tensordot(mass, grid, 3) / mass.sum()
    return mean, np.tensordot(mass, (grid - mean) ** 2, 3) / mass.sum()


def lognormal_model(prior):
    y = np.exp(0.5 + 0.3 * X[:, 0] + 0.6 * NOISE)
    return br.Model.from_arrays(X[:, :1], y, LogNormal(), prior, br.HalfNormal(1)), y


@pytest.mark.parametrize("case", CASES)
def test_a_family_with_a_log_link_and_its_own_parameter_matches_integration(case):
    prior, engine = case.split()
    model, y = lognormal_model(PRIORS[prior][0])
    draws = draws_by(engine, model.problem)
    assert "sigma" not in draws
    expected = moments(np.c_[np.ones(ROWS), X[:, 0]], np.log(y), np.ones_like, PRIORS[prior][1])
    assert_moments(np.dstack([draws["coef"], -np.log(draws["precision"]) / 2]), *expected)


def test_the_prior_of_a_named_parameter_is_that_of_its_sigma():
    problem = lognormal_model(br.Gaussian(scale=0.4))[0].problem
    draws = draw_prior(problem, 2000, np.random.default_rng(0))[0]
    sigma = draws["precision"] ** -0.5
    assert stats.kstest(sigma[0], stats.halfnorm.cdf).pvalue > 1e-3
    expected = stats.halfnorm.logpdf(sigma) + stats.norm.logpdf(draws["coef"][..., 1], 0, 0.4)
    assert np.ptp(log_prior(problem, draws) - expected) < 1e-8


@pytest.mark.versions
def test_the_pymc_model_has_the_parameter_under_its_name():
    pymc = lognormal_model(br.Laplace())[0].to_pymc()
    assert pymc["precision"].eval({pymc["sigma"]: 0.5}, mode="FAST_COMPILE") == pytest.approx(4)


def with_own_prior(prior, own):
    """A problem without an intercept whose first slope has a prior of its `own`."""
    y = X @ [0.8, 0.2] + 0.6 * NOISE
    table = {"y": y, "a": X[:, 0], "b": X[:, 1]}
    settings = {"prior": prior, "sigma": br.HalfNormal(1), "priors": {"a": own}}
    return br.Model("y ~ 0 + a + b", table, **settings).problem, y


def law(own):
    return (stats.norm if isinstance(own, br.Gaussian) else stats.laplace)(own.loc, own.scale)


OWN = [br.Gaussian(loc=0.5, scale=0.5), br.Gaussian(loc=0.2, scale=0.1)]
OWN += [br.Laplace(loc=0.5, scale=0.1)]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("own", OWN, ids=repr)
def test_a_slope_with_its_own_prior_matches_integration(case, own):
    prior, engine = case.split()
    problem, y = with_own_prior(PRIORS[prior][0], own)
    draws = draws_by(engine, problem)
    expected = moments(X, y, law(own).pdf, PRIORS[prior][1])
    assert_moments(np.dstack([draws["coef"], np.log(draws["sigma"])]), *expected)


@pytest.mark.parametrize("kind", [br.Gaussian, br.Laplace])
def test_a_prior_that_the_data_contradict_matches_integration(kind):
    own = kind(loc=-0.6, scale=0.13 if kind is br.Gaussian else 0.05)
    problem, y = with_own_prior(PRIORS["gaussian"][0], own)
    post = fit_posterior(problem, seed=1)
    expected = moments(X, y, law(own).pdf, PRIORS["gaussian"][1])
    assert_moments(np.dstack([post.draws["coef"], np.log(post.draws["sigma"])]), *expected)


@pytest.mark.parametrize("prior", [br.Laplace(), br.Horseshoe(scale=0.3)], ids=repr)
@pytest.mark.parametrize("own", OWN[1:], ids=repr)
def test_prior_draws_of_a_slope_follow_its_own_prior(prior, own):
    problem, _ = with_own_prior(prior, own)
    drawn = draw_prior(problem, 2000, np.random.default_rng(0))[0]["coef"][0, :, 0]
    assert stats.kstest(drawn, law(own).cdf).pvalue > 1e-3
