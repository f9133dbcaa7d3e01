import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit

import bayesreg as br
from bayesreg.families import Linear, Parameters, Poisson, Robust
from bayesreg.predict.quantiles import mode, quantiles
from bayesreg.results.mixture import Mixture

AMOUNTS = ["linear", "robust", "poisson", "binomial"]


def components(fit, new):
    """SciPy's distribution for each draw and row."""
    coefs, sigmas = fit.parameter_draws()
    eta = coefs @ np.c_[np.ones(len(new)), new.x, new.z, new.group == "b", new.group == "c"].T
    return {
        "linear": stats.norm(eta, sigmas[:, None]),
        "robust": stats.t(4, eta, sigmas[:, None]),
        "poisson": stats.poisson(np.exp(eta)),
        "binomial": stats.binom(new.tries.to_numpy(), expit(eta)),
    }[fit.family.name]


@pytest.mark.parametrize("name", AMOUNTS)
def test_plug_in_predictive_is_scipy_s_distribution(name, table_of, model_of):
    fit, new = model_of(name).mle(), table_of(name, 40, seed=1)
    found, expected = fit.predictive(new), components(fit, new)
    density = expected.logpdf if fit.family.location else expected.logpmf
    assert_allclose(found.mean(), expected.mean()[0])
    assert_allclose(found.std(), expected.std()[0])
    assert_allclose(found.logpdf(new.y), density(new.y)[0])
    assert_allclose(found.cdf(new.y), expected.cdf(new.y)[0])
    assert_allclose(found.interval(0.8), np.array(expected.interval(0.8))[:, 0])
    grid = found.mode() + np.array([-1, 0, 1])[:, None] * (0.01 if fit.family.location else 1)
    assert (density(grid).argmax(axis=0) == 1).all()


@pytest.mark.parametrize("name", AMOUNTS)
def test_posterior_predictive_averages_scipy_over_the_draws(name, table_of, model_of, posterior_of):
    fit, new = posterior_of(model_of(name, table_of(name, 25)).mle()), table_of(name, 30, seed=1)
    found, each = fit.predictive(new), components(fit, new)
    density = each.pdf if fit.family.location else each.pmf
    assert_allclose(found.mean(), each.mean().mean(axis=0))
    assert_allclose(found.std() ** 2, each.var().mean(axis=0) + each.mean().var(axis=0))
    assert_allclose(np.exp(found.logpdf(new.y)), density(new.y).mean(axis=0))
    assert_allclose(found.cdf(new.y), each.cdf(new.y).mean(axis=0))
    for share, bound in zip((0.025, 0.975), found.interval(), strict=True):
        if fit.family.location:
            assert_allclose(each.cdf(bound).mean(axis=0), share, atol=1e-6)
        else:
            assert (each.cdf(bound).mean(axis=0) >= share).all()
            assert (each.cdf(bound - 1).mean(axis=0) < share).all()
    peak, step = found.mode(), 0.01 if fit.family.location else 1
    for side in (-step, step):
        assert (density(peak).mean(axis=0) > density(peak + side).mean(axis=0)).all()


@given(
    st.sampled_from([Linear(), Robust(1.5), Robust(4)]),
    st.floats(-3, 4),
    st.floats(0, 2),
    st.sampled_from([0.001, 0.025, 0.5, 0.9]),
)
def test_mixture_quantiles_hold_however_unlike_the_components(kind, spread, unevenness, share):
    rng = np.random.default_rng(0)
    eta = 1e4 + 10**spread * rng.standard_t(2, (400, 5))
    mixture = Mixture(kind, Parameters(eta, np.exp(unevenness * rng.normal(size=(400, 1)))))
    with np.errstate(all="ignore"):
        found = quantiles(mixture, (share,))[0]
    assert_allclose(mixture.cdf(found), share, rtol=5e-3)


@pytest.mark.parametrize("rows", [60, 200, 400, 2000])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_nearly_normal_mixtures_keep_their_accuracy(rows, level, table_of, model_of, posterior_of):
    post = posterior_of(model_of("linear", table_of("linear", rows)).mle())
    new = table_of("linear", 30, seed=1).assign(x=np.geomspace(0.1, 100, 30))
    lower = post.predictive(new).interval(level)[0]
    assert_allclose(components(post, new).cdf(lower).mean(axis=0), (1 - level) / 2, rtol=1e-3)


def test_huge_and_tiny_rates_get_the_right_counts():
    rates = np.array([1e-9, 0.5, 30.5, 1e9 + 0.5])
    mixture = Mixture(Poisson(), Parameters(np.log(rates)[None]))
    assert_array_equal(quantiles(mixture, (0.025, 0.975)), stats.poisson(rates).interval(0.95))
    assert_array_equal(mode(mixture)[:3], [0, 0, 30])


def test_simulated_outcomes_follow_the_predictive(family, table_of, model_of, posterior_of):
    new = table_of(family, 5, seed=1)
    predictive = posterior_of(model_of(family).mle()).predictive(new)
    sample = predictive.sample(20_000, seed=3)
    assert sample.shape == (20_000, 5)
    if predictive.classes is None:
        found, expected = sample <= new.y.to_numpy(), predictive.cdf(new.y)
    else:
        found, expected = sample == new.y.to_numpy(), np.exp(predictive.logpdf(new.y))
    assert_allclose(found.mean(axis=0), expected, atol=0.015)


def test_simulation_repeats_with_its_seed_on_any_threads(table_of, model_of, monkeypatch):
    predictive = model_of("linear").mle().predictive(table_of("linear", 400))
    samples = []
    for threads, seed in (("1", 5), ("3", 5), ("1", 6)):
        monkeypatch.setenv("BAYESREG_THREADS", threads)
        samples.append(predictive.sample(seed=seed))
    assert_array_equal(samples[0], samples[1])
    assert len(np.unique(samples[1:])) == 2 * 1000 * 400


def test_predictive_speaks_in_labels_and_passes_gaps_on(table_of, model_of):
    new = table_of("logistic", 3, seed=1).assign(x=[-9, np.nan, 9])
    predictive = model_of("logistic").mle().predictive(new)
    assert list(predictive.mode()[::2]) == ["no", "yes"] and np.isnan(predictive.mode()[1])
    assert_allclose(np.exp(predictive.logpdf("yes")), predictive.mean())
    assert list(np.isnan(predictive.logpdf(["no", "no", None]))) == [False, True, True]


def test_impossible_counts_have_no_probability(table_of, model_of):
    predictive = model_of("binomial").mle().predictive(table_of("binomial", 4))
    assert (predictive.logpdf([-1, 0.5, 99, np.inf]) == -np.inf).all()


def test_predictive_refuses_what_it_cannot_answer(table_of, model_of):
    numbers = model_of("linear").mle().predictive(table_of("linear"))
    with pytest.raises(br.InputError, match="y has 2 values for 150 rows"):
        numbers.logpdf([1, 2])
    with pytest.raises(br.InputError, match="y must hold numbers"):
        numbers.cdf("many")
    with pytest.raises(br.InputError, match=r"would need [\d,.]+ GB"):
        numbers.sample(10**11)
    with pytest.raises(br.InputError, match="classes have no order"):
        model_of("multinomial").mle().predictive(table_of("multinomial")).interval()
