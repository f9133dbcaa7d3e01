import arviz_stats
import numpy as np
import pytest
import statsmodels.formula.api as smf
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy import stats

import bayesreg as br
from bayesreg.diagnose.examination import examine
from bayesreg.evaluate import psis
from bayesreg.io.to_arviz import datatree


def exact_loo(table):
    """Under the prior 1 / sigma, each left-out row's predictive is a known t distribution."""
    fit = smf.ols("y ~ x + z + group", table).fit()
    influence = fit.get_influence()
    scale = np.sqrt(influence.sigma2_not_obsi / (1 - influence.hat_matrix_diag))
    return stats.t(fit.df_resid - 1, table.y - influence.resid_press, scale)


@pytest.mark.parametrize(("draws", "efficiency"), [(100, 1.0), (4000, 1.0), (4000, 0.3)])
def test_smoothed_weights_are_arviz_s(draws, efficiency):
    logs = (
        -(np.random.default_rng(0).normal(size=(6, draws)) ** 2) * np.geomspace(0.01, 2, 6)[:, None]
    )
    log_weights, expected_k = array_stats.psislw(logs, efficiency, axis=-1)
    weights, k = psis.smooth(-logs.T, efficiency)
    assert_allclose(k, expected_k, atol=1e-9)
    assert_allclose(weights.T, np.exp(log_weights), rtol=1e-8)


def test_even_ratios_are_fine_and_one_overwhelming_ratio_is_not():
    ratios = np.zeros((400, 2))
    ratios[7, 1] = 900
    weights, k = psis.smooth(ratios)
    assert list(k) == [0, np.inf]
    assert_allclose(weights[7], [1 / 400, 1])


@pytest.mark.parametrize("name", ["linear", "logistic", "binomial", "poisson", "multinomial"])
def test_loo_is_arviz_s(name, model_of, posterior_of):
    post = posterior_of(model_of(name).mle())
    expected = arviz_stats.loo(datatree(post, log_likelihood=True), pointwise=True)
    found = post.loo()
    assert_allclose(found.pointwise["elpd"], expected.elpd_i, rtol=1e-8)
    assert_allclose(found.pareto_k, expected.pareto_k, atol=1e-7)
    assert_allclose([found.elpd, found.p_loo], [expected.elpd, expected.p])
    assert found.se == pytest.approx(expected.se, rel=0.01)


def test_loo_agrees_with_the_closed_form(table_of, model_of, posterior_of):
    table = table_of("linear", 60)
    post, exact = posterior_of(model_of("linear", table).mle(), 20_000), exact_loo(table)
    loo = post.loo()
    assert_allclose(loo.pointwise["elpd"], exact.logpdf(table.y), atol=0.03)
    assert_allclose(loo.forecast.mean, exact.mean(), atol=0.02)
    assert_allclose(examine(post).reached, exact.cdf(table.y), atol=0.02)  # from fewer draws
    assert loo.r2 == pytest.approx(1 - np.var(table.y - exact.mean()) / np.var(table.y), abs=0.003)


def test_refitting_mends_the_row_that_importance_sampling_fails_on(
    table_of, model_of, posterior_of
):
    table = table_of("linear", 30).set_axis(range(100, 130))
    table.loc[105, ["x", "y"]] = [9, -2]
    post = posterior_of(model_of("linear", table).mle(), 20_000)
    rough, mended = post.loo(), post.loo(refit=True)
    exact = exact_loo(table).logpdf(table.y)[5]
    assert list(rough.bad) == [105] and "refit=True" in str(rough)
    assert rough.pointwise.loc[105, "elpd"] > exact + 1
    assert mended.pointwise.loc[105, "elpd"] == pytest.approx(exact, abs=0.5)
    assert list(mended.bad) == [] and mended.pointwise["refitted"].sum() == 1


def test_loo_leaves_out_one_unit_of_weight(table_of, model_of, posterior_of):
    table = table_of("linear", 25).assign(w=lambda t: 1 + t.tries % 3)
    repeated = table.loc[table.index.repeat(table.w)]
    found = posterior_of(model_of("linear", table, weights="w").mle(), 20_000).loo()
    exact = exact_loo(repeated).logpdf(repeated.y)
    assert found.n == len(repeated)
    assert found.elpd == pytest.approx(exact.sum(), abs=0.15)
    assert found.se == pytest.approx(stats.sem(exact) * len(exact), rel=0.02)


def test_loo_matches_brute_force_where_the_likelihood_is_not_the_predictive(table_of, model_of):
    table, prior = table_of("one-vs-all", 24), br.Gaussian(scale=1)

    def sampled(rows):
        return model_of("one-vs-all", rows, "y ~ x", prior=prior).sample(seed=1)

    brute = [sampled(table.drop(i)).predictive(table.loc[[i]]).logpdf(table.y[i]) for i in range(6)]
    assert_allclose(sampled(table).loo().pointwise["elpd"][:6], np.ravel(brute), atol=0.05)


def test_pit_values_of_counts_are_uniform(table_of, model_of, posterior_of):
    post = posterior_of(model_of("poisson", table_of("poisson", 1000)).mle(), 200)
    places = np.arange(1, 20) / 20
    assert_allclose(examine(post).place_shares(places), places, atol=stats.kstwo(1000).ppf(0.95))


def test_loo_after_cross_validating_lambda_is_marked_optimistic(model_of):
    tuned = model_of("linear", prior=br.Gaussian(lam="cv")).sample(seed=1).loo()
    learned = model_of("linear").sample(seed=1).loo()
    assert tuned.optimistic and "OPTIMISTIC" in str(tuned).splitlines()[0]
    assert not learned.optimistic and learned.notes == ()
