"""Posteriors with group-level terms, against quadrature, written densities and calibration."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import bayesreg as br
from bayesreg.sample.multilevel import standard_terms
from bayesreg.sample.prior_density import log_prior
from tests.validation.grouped_calibration import least_p_value


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(3)
    g, x = np.repeat(np.arange(8), 5), rng.normal(2, 1.5, 40)
    eta = 0.3 * (x - 2) + rng.normal(size=8)[g]
    outcomes = {"y": eta + rng.normal(size=40), "sick": rng.binomial(1, expit(eta))}
    return pd.DataFrame({"g": g, "x": x, "n": rng.poisson(np.exp(eta)), **outcomes})


def assert_moments(post, grids, log_density):
    weights = np.exp(log_density - logsumexp(log_density))
    for (name, row), grid in zip(post.summary().iterrows(), grids, strict=True):
        mean = (weights * grid).sum()
        assert abs(row["mean"] - mean) < 4 * row["mcse"], name
        assert row["sd"] == pytest.approx((weights * (grid - mean) ** 2).sum() ** 0.5, rel=0.04)


@pytest.mark.parametrize("between", [1.0, 0.0])
def test_a_one_way_model_matches_quadrature_also_with_an_sd_near_zero(visits, between):
    y = visits.y.to_numpy().reshape(8, 5)
    y = y - (1 - between) * 0.9 * y.mean(axis=1, keepdims=True)
    post = br.Model("y ~ 1 + (1 | g)", visits.assign(y=y.ravel())).sample(draws=5000, seed=1)
    axes = np.linspace(-4, 4, 161), np.linspace(0.5, 2.5, 60), np.arange(0.01, 6, 0.02)
    mean, sigma, sd = grids = np.meshgrid(*axes, sparse=True)
    density = -32 * np.log(sigma) - 20 * y.var(axis=1).mean() / sigma**2
    density = density - (sigma**2 + sd**2) / (2 * (2.5 * y.std()) ** 2)
    for seen in y.mean(axis=1):
        density = density + stats.norm.logpdf(seen, mean, np.sqrt(sd**2 + sigma**2 / 5))
    assert_moments(post, grids, density)


@pytest.mark.parametrize(("family", "outcome"), [("logistic", "sick"), ("poisson", "n")])
def test_other_one_way_models_match_quadrature_with_weights_and_offsets(visits, family, outcome):
    data = visits.assign(w=1 + visits.index % 2, o=0.2 * visits.x)
    formula = f"{outcome} ~ offset(o) + (1 | g)"
    post = br.Model(formula, data, family=family, weights="w").sample(draws=5000, seed=1)
    levels = np.arange(-14, 14, 0.025)
    eta, y = levels[:, None] + data.o.to_numpy(), data[outcome].to_numpy()
    rows = y * eta - (np.logaddexp(0, eta) if family == "logistic" else np.exp(eta))
    groups = (rows * data.w.to_numpy()).reshape(-1, 8, 5).sum(axis=2)
    mean, sd = grids = np.meshgrid(np.arange(-6, 6, 0.1), np.arange(0.025, 8, 0.05), sparse=True)
    population = stats.norm.pdf(levels, mean[..., None], sd[..., None])
    marginal = population @ np.exp(groups - groups.max(axis=0))
    assert_moments(post, grids, np.log(marginal + 1e-300).sum(axis=2) - sd**2 / (2 * 2.5**2))


@pytest.mark.parametrize("case", ["linear-nested", "logistic-horseshoe"])
def test_ranks_of_the_truth_are_uniform(case):
    assert least_p_value(case, 50) > 0.001


def test_the_pymc_model_has_the_density_that_the_manual_states(visits):
    model = br.Model("sick ~ x + (1 + x | g)", visits, prior=br.Flat()).to_pymc()
    density, rng = model.compile_logp(jacobian=False, mode="FAST_COMPILE"), np.random.default_rng(0)
    z, gaps = (visits.x - visits.x.mean()).to_numpy() / visits.x.std(ddof=0), []
    for _ in range(3):
        point = {k: rng.normal(size=np.shape(x)) for k, x in model.initial_point().items()}
        (a, b), noise = point["unshrunk"], point["scaled_effects_0"]
        sds = np.exp([point[f"standard_sd_0_{k}_log__"] for k in range(2)])
        r = 2 * expit(point["partial_corr_0_0_1_logodds__"]) - 1
        u = noise @ np.linalg.cholesky(np.outer(sds, sds) * [[1, r], [r, 1]]).T
        chance = expit(a + u[visits.g, 0] + (b + u[visits.g, 1]) * z)
        written = stats.bernoulli.logpmf(visits.sick, chance).sum() + np.log(1 - r**2)
        gaps.append(density(point) - written + (noise**2).sum() / 2 + (sds**2).sum() / 12.5)
    assert np.ptp(gaps) < 1e-8


def test_stated_priors_hold_in_the_units_of_the_data(visits):
    given = {"sd(x | g)": br.HalfCauchy(0.3), "corr(g)": br.LKJ(3)}
    given |= {"sd(Intercept | g)": br.HalfNormal(2), "sd(y | g)": br.HalfNormal(5)}
    model = br.Model("sick ~ 1 + (1 + x + y | g)", visits, group_priors=given)
    prior = model.prior_predictive(draws=4000, seed=1)
    sd, corr = prior.group_level.sd, prior.group_level.corr
    laws = [stats.halfnorm(0, 2), stats.halfcauchy(0, 0.3), stats.halfnorm(0, 5)]
    for draws, law in zip([*sd.T, *corr.T], laws + 3 * [stats.beta(3.5, 3.5, -1, 2)], strict=True):
        assert stats.kstest(draws, law.cdf).pvalue > 0.001
    determinant = 1 + 2 * corr.prod(axis=1) - np.square(corr).sum(axis=1)
    written = 2 * np.log(determinant) + sum(x.logpdf(sd[:, k]) for k, x in enumerate(laws))
    assert np.ptp(log_prior(model._problem, prior.draws)[0] - written) < 1e-6
    assert "sd(x | g) ~ HalfCauchy(0.3)" in prior.page().facts["Group priors"]


def test_the_default_priors_are_free_of_units_and_origins(visits):
    moved = visits.assign(x=2000 + 10 * visits.x, y=7 + 1e4 * visits.y)
    one, other = (br.Model("y ~ x + (1 + x | g)", d).sample(seed=1) for d in (visits, moved))
    slopes = [post.summary().loc[["x", "sd(x | g)"]] for post in (one, other)]
    assert (abs(slopes[1]["mean"] / 1e3 - slopes[0]["mean"]) < 5 * slopes[0]["mcse"]).all()


def test_a_seed_gives_the_same_draws_on_any_number_of_threads(visits, monkeypatch):
    model, found = br.Model("sick ~ x + (x || g)", visits), []
    for threads in "13":
        monkeypatch.setenv("BAYESREG_THREADS", threads)
        found.append(model.sample(seed=5))
    assert found[0].to_frame().equals(found[1].to_frame())
    assert np.array_equal(found[0].group_level.effects[1], found[1].group_level.effects[1])


def test_the_effects_that_are_kept_belong_to_their_draws(visits, monkeypatch):
    # So few draws fail the first check, and are thinned.
    model = br.Model("sick ~ x + (1 | g)", visits)
    whole = model.sample(draws=151, seed=1).group_level
    monkeypatch.setattr(standard_terms, "MOST_KEPT", 2000)
    part = model.sample(draws=151, seed=1).group_level
    assert 150 < part.kept.size < 250
    assert np.array_equal(part.effects[0], whole.effects[0][part.kept])


def test_an_outcome_that_never_varies_within_a_group_is_refused(visits):
    with pytest.raises(br.InputError, match="group"):
        br.Model("y ~ x + (1 | g)", visits.assign(y=visits.g**2 + visits.x)).sample(seed=1)
