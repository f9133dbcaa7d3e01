import numpy as np
import pytest
from scipy import stats

import bayesreg as br
from bayesreg.sample.prior_density import log_prior
from tests.validation.calibration import PRIORS, draw_slopes

X = stats.zscore(np.random.default_rng(0).standard_normal((30, 3)))
Y = np.random.default_rng(1).normal(5, 2, 30)


@pytest.mark.parametrize("name", PRIORS)
def test_prior_draws_follow_the_stated_prior(name):
    rng = np.random.default_rng(2)
    stated = [draw_slopes(rng, name, (1, 3), 30, abs(rng.normal()), True) for _ in range(600)]
    model = br.Model.from_arrays(X, Y, prior=stated[0][1](Y.std()), sigma=br.HalfNormal(1))
    drawn = model.prior_predictive(5000, seed=1).draws["coef"][0, :, 1]
    assert stats.ks_2samp(abs(drawn), [abs(slopes[0, 0]) for slopes, _ in stated]).pvalue > 1e-3
    assert (drawn > 0).mean() == pytest.approx(0.5, abs=0.03)


def test_a_flat_intercept_is_replaced_by_a_stated_weak_one():
    prior = br.Model.from_arrays(X, Y).prior_predictive(5000, seed=1)
    stated = stats.norm(Y.mean(), 2.5 * Y.std())
    assert stats.kstest(prior.draws["coef"][0, :, 0], stated.cdf).pvalue > 1e-3
    assert any("Intercept" in note and f"{2.5 * Y.std():.3g}" in note for note in prior.notes)


@pytest.mark.parametrize("learned", [False, True])
def test_the_top_level_density_is_that_of_scipy(learned):
    prior = br.Laplace() if learned else br.Laplace(lam=0.2)
    model = br.Model.from_arrays(X, Y, prior=prior, sigma=br.HalfCauchy(3))
    draws = model.prior_predictive(20, seed=1).draws
    sigma, expected = draws["sigma"], stats.halfcauchy.logpdf(draws["sigma"], scale=3)
    if learned:
        sd = np.sqrt(2) * sigma**2 / (30 * draws["lam"])
        expected += stats.halfcauchy.logpdf(sd, scale=sigma / np.sqrt(3))
    else:
        expected += stats.laplace.logpdf(
            draws["coef"][..., 1:], scale=sigma[..., None] ** 2 / 6
        ).sum(-1)
    assert np.ptp(log_prior(model.problem, draws) - expected) < 1e-8
