"""Priors on single terms and on groups, in the units of the data."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import bayesreg as br
from bayesreg.sample.fit_posterior import proper_target
from bayesreg.sample.hyperprior import _radial_integral
from bayesreg.sample.prior_density import log_prior
from bayesreg.sample.prior_draws import draw_prior
from tests.sample.test_any_family_and_block import law
from tests.sample.test_exact_answers import assert_means, assert_moments
from tests.sample.test_manual_formulas import (
    LEVEL,
    OUTCOMES,
    ROWS,
    SD,
    X,
    Y,
    assert_same_posterior,
    default_sigma,
    evaluator,
    observe,
    points,
)

TABLE = pd.DataFrame({"y": Y, "a": X[:, 0], "b": X[:, 1], "g": np.array(list("pqr"))[LEVEL]})
COLUMNS = np.c_[X[:, :2], LEVEL == 1, LEVEL == 2]
# The slopes of g's columns, times this, have the sd of g's contribution as their length.
ROOT = np.linalg.cholesky(np.cov(COLUMNS[:, 2:].T, bias=True))
OWN = [br.Gaussian(loc=0.03, scale=0.012), br.Laplace(loc=0.03, scale=0.01)]


def weighted_moments(values, weights):
    mean = np.average(values, axis=0, weights=weights)
    return mean, np.average((values - mean) ** 2, axis=0, weights=weights)


def test_several_normal_priors_with_unknown_sigma_match_the_closed_form():
    own = {"g": br.Gaussian(loc=0.3, scale=0.3), "b": OWN[0]}
    post = br.Model("y ~ a + b + g", TABLE, prior=br.Flat(), priors=own).sample(4000, seed=1)
    assert post.engine == "independent draws"
    assert post.sample_stats["acceptance_rate"].mean() > 0.99
    design, sigmas = np.c_[np.ones(ROWS), COLUMNS], np.linspace(0.5, 2.5, 400)
    prior, loc = np.diag([0, 0, 0.012**-2, 0.3**-2, 0.3**-2]), np.array([0, 0, 0.03, 0.3, 0.3])
    covariances = np.linalg.inv(design.T @ design / sigmas[:, None, None] ** 2 + prior)
    means = np.einsum("sij,sj->si", covariances, Y @ design / sigmas[:, None] ** 2 + prior @ loc)
    logs = stats.norm.logpdf(Y, means @ design.T, sigmas[:, None]).sum(axis=1)
    logs += (np.linalg.slogdet(covariances)[1] - (means - loc) ** 2 @ prior.diagonal()) / 2
    weights = np.exp(logs) * stats.halfnorm.pdf(sigmas, scale=2.5 * Y.std())
    mean, variance = weighted_moments(np.c_[means, sigmas], weights)
    variance[:-1] += np.average(np.einsum("sii->si", covariances), axis=0, weights=weights)
    assert_moments(np.dstack([post.draws["coef"], post.draws["sigma"]]), mean, variance)


def test_more_laplace_terms_than_proposals_can_correct_match_integration():
    groups = np.repeat(np.arange(24), 3)
    y = np.random.default_rng(0).normal(groups / 12)
    table, own = {"y": y, "g": [f"g{k:02}" for k in groups]}, br.Laplace(loc=1, scale=0.3)
    post = br.Model("y ~ 0 + g", table, sigma=1.0, priors={"g": own}).sample(seed=1)
    grid = np.linspace(-3, 5, 4001)[:, None]
    weights = stats.norm.pdf(y.reshape(24, 3).mean(axis=1), grid, 3**-0.5) * law(own).pdf(grid)
    assert_moments(post.draws["coef"], *weighted_moments(grid + 0 * weights, weights))


@pytest.mark.parametrize("family", OUTCOMES)
@pytest.mark.parametrize("prior", [None, br.Gaussian(), br.Horseshoe(grouped=True)], ids=repr)
def test_laplace_terms_reweight_the_posterior_that_has_them_flat(family, prior):
    table = TABLE.assign(y=OUTCOMES[family], c=X[:, 2], d=X[:, 3])

    def draws(own, seed):
        model = br.Model("y ~ b + d + c + a * g", table, family, prior, priors=own)
        return model.sample(1500, 8, seed=seed).draws["coef"]

    flat = draws({"b": br.Flat(), "d": br.Flat()}, 1)
    middle, sd = flat.mean(axis=(0, 1)), flat.std(axis=(0, 1))
    own = [br.Laplace(loc=middle[j] + sd[j], scale=sd[j]) for j in (1, 2)]
    weights = (law(own[0]).pdf(flat[..., 1]) * law(own[1]).pdf(flat[..., 2]))[..., None]
    held = draws(dict(zip("bd", own, strict=True)), 2)
    for power in (1, 2):
        expected, found = (((each - middle) / sd) ** power for each in (flat, held))
        # The two runs are independent, so these differences average to zero.
        assert_means(weights / weights.mean() * (expected - found), 0)


@pytest.mark.parametrize("own", OWN, ids=repr)
def test_a_term_keeps_its_prior_beside_the_weak_one_with_an_interaction(own):
    model = br.Model("y ~ a + b * g", TABLE, priors={"b": own}, sigma=1.0)
    draws = draw_prior(model.problem, 3000, np.random.default_rng(0))[0]
    assert stats.kstest(draws["coef"][0, :, 2], law(own).cdf).pvalue > 1e-3
    flat = br.Model("y ~ a + b * g", TABLE, priors={"b": br.Flat()}, sigma=1.0)
    gain = log_prior(model.problem, draws) - log_prior(flat.problem, draws)
    assert np.ptp(gain - law(own).logpdf(draws["coef"][..., 2])) < 1e-5


@pytest.mark.parametrize("own", OWN, ids=repr)
def test_equal_sampling_weights_leave_a_narrow_prior_its_spread(own):
    own = type(own)(loc=0.0, scale=own.scale / 10)
    weights = br.SamplingWeights(np.ones(ROWS))
    post = br.Model("y ~ a + b + g", TABLE, weights=weights, priors={"b": own}).sample(seed=1)
    assert post.draws["coef"][..., 2].std() == pytest.approx(law(own).std(), rel=0.1)


@given(st.floats(-12, 8), st.integers(2, 300))
@settings(max_examples=40, deadline=None, derandomize=True)
def test_a_groups_normaliser_matches_adaptive_quadrature(log_cut, size):
    cut = np.exp(log_cut)
    log_integral, mean = _radial_integral(cut, float(size))

    def density(r):
        return np.exp((size - 1) * np.log(r) - cut * r - r**2 / 2 - log_integral)

    span = {"a": 0, "b": 20 * mean, "points": [mean / 2, mean, 2 * mean]}
    assert integrate.quad(density, **span)[0] == pytest.approx(1, abs=1e-6)
    assert integrate.quad(lambda r: r * density(r), **span)[0] == pytest.approx(mean, rel=1e-5)


@pytest.mark.versions
@pytest.mark.parametrize("prior", ["scale", "lam", "learned", "net"])
def test_grouped_penalties_beside_a_laplace_term_have_the_density_written_by_hand(prior):
    with pm.Model() as by_hand:
        sigma, slopes = default_sigma("linear"), pm.Flat("slopes", shape=4)
        observe("linear", COLUMNS, slopes, sigma)
        pm.Potential("own", pm.logp(pm.Laplace.dist(0.03, 0.01), slopes[1]))
        one, two = abs(slopes[0]) * SD[0], pm.math.sqrt(((slopes[2:] @ ROOT) ** 2).sum())
        rate = 1 / 0.4 if prior == "scale" else ROWS * 0.1 / sigma**2
        if prior == "learned":
            rate = np.sqrt(2) / pm.HalfCauchy("scale", sigma / np.sqrt(3))
        density = 3 * pm.math.log(rate) - rate * (one + np.sqrt(2) * two)
        if prior == "net":
            l1, l2 = rate / 2, rate / 2 / Y.std()
            # In closed form, the integrals of exp(-k r - l2 r^2 / 2), and of r times that.
            half = [pt.erfcx(k / pm.math.sqrt(2 * l2)) for k in (l1, np.sqrt(2) * l1)]
            half = [each * pm.math.sqrt(np.pi / (2 * l2)) for each in half]
            density = -l1 * (one + np.sqrt(2) * two) - l2 * (one**2 + two**2) / 2
            density -= pm.math.log(half[0] * (1 - np.sqrt(2) * l1 * half[1]) / l2)
        pm.Potential("common", density)
    strength = {"scale": {"scale": 0.4}, "learned": {}}.get(prior, {"lam": 0.1})
    common = (br.ElasticNet if prior == "net" else br.Laplace)(grouped=True, **strength)
    model = br.Model("y ~ a + b + g", TABLE, prior=common, priors={"b": OWN[1]})
    assert_same_posterior(model, by_hand, scaled_slopes=3 * (prior == "learned"))


@pytest.mark.versions
def test_the_grouped_horseshoe_has_a_local_scale_for_each_term_and_counts_terms():
    with pm.Model() as by_hand:
        sigma, slopes = default_sigma("linear"), pm.Flat("slopes", shape=4)
        observe("linear", COLUMNS, slopes, sigma)
        tau = pm.HalfCauchy("tau", sigma / np.sqrt(ROWS) / (3 - 1))
        sd = (tau * pm.HalfCauchy("local_scale", 1, shape=3))[[0, 1, 2, 2]]
        standard = pm.math.concatenate([slopes[:2] * SD[:2], slopes[2:] @ ROOT])
        pm.Potential("prior", pm.logp(pm.Normal.dist(), standard / sd))
    prior = br.Horseshoe(relevant=1, slab=None, grouped=True)
    gaps = [
        density - evaluator(by_hand)(point | {"intercept": coef[0], "slopes": coef[1:]})[0]
        for point, density, coef in points(br.Model("y ~ a + b + g", TABLE, prior=prior), ["coef"])
    ]
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize(
    "prior", [br.Laplace(scale=0.4, grouped=True), br.ElasticNet(lam=0.05, grouped=True)], ids=repr
)
def test_prior_draws_and_densities_of_a_group_follow_its_length(prior):
    problem = br.Model("y ~ g", TABLE, prior=prior, sigma=1.0).problem
    draws = draw_prior(problem, 3000, np.random.default_rng(0))[0]
    lengths = np.linalg.norm(draws["coef"][0, :, 1:] @ ROOT, axis=1)
    l1, l2 = (2.5, 0) if prior.scale else (1.5, 1.5 / Y.std())

    def log_density(r):
        return -np.sqrt(2) * l1 * r - l2 * r**2 / 2

    grid = np.linspace(0, 8, 8000)
    mass = np.cumsum(grid * np.exp(log_density(grid)))
    assert stats.kstest(np.interp(lengths, grid, mass / mass[-1]), "uniform").pvalue > 1e-3
    assert np.ptp(log_prior(problem, draws) - log_density(lengths)) < 1e-6


@pytest.mark.parametrize("kind", [br.Laplace, br.ElasticNet, br.Horseshoe])
def test_grouped_priors_converge_and_predict_alike_under_any_reference_level(kind):
    def fitted(level):
        formula = f"y ~ a * C(g, Treatment('{level}')) + bs(b, df=4)"
        model = br.Model(formula, TABLE, prior=kind(grouped=True))
        post = model.sample(chains=8, seed=ord(level))
        assert post.converged
        assert proper_target(model.problem).grouped
        coef = post.draws["coef"]
        return coef[..., :1] + coef[..., 1:] @ model.problem.design.rows.collect().X[:15].T

    first, second = fitted("p"), fitted("r")
    assert_means(first - second, 0)
    middle = first.mean(axis=(0, 1))
    assert_means(abs(first - middle) - abs(second - middle), 0)
