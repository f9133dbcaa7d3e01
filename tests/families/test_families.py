"""Each family's forms agree with SciPy, with finite differences and with each other."""

import numba
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax

import bayesreg as br
from bayesreg.families import FAMILIES, Parameters, family_named

ROWS, SIGMA = 40, 1.3
SCIPY = {
    "linear": lambda eta: stats.norm(eta, SIGMA),
    "robust": lambda eta: stats.t(4, eta, SIGMA),
    "gamma": lambda eta: stats.gamma(SIGMA**-2, scale=np.exp(eta) * SIGMA**2),
    "logistic": lambda eta: stats.bernoulli(expit(eta)),
    "binomial": lambda eta: stats.binom(5, expit(eta)),
    "poisson": lambda eta: stats.poisson(np.exp(eta)),
    "negative-binomial": lambda eta: stats.nbinom(SIGMA**-2, expit(-eta - 2 * np.log(SIGMA))),
}


def case(name):
    """The family, (outputs, rows) linear predictors, outcomes and weights."""
    rng = np.random.default_rng(0)
    if name in SCIPY:
        family = family_named(name)
    else:
        family = br.Model.from_arrays(np.arange(6.0), np.arange(6) % 3, name).problem.family
    eta = rng.normal(0, 1.5, (family.outputs, ROWS))
    return family, eta, family.simulate(rng, at(family, eta)).astype(float), rng.random(ROWS)


def at(family, eta, trials=1.0):
    return Parameters(family.predictors(eta), SIGMA if family.extras else 1.0, trials)


def compiled(loop, family, eta, y, weights, *more, sigma=SIGMA):
    """Call a compiled form through its machine code, as a kernel does."""
    return _call(
        family.compiled(loop),
        eta,
        y,
        weights,
        sigma if family.extras else 1.0,
        family.constant,
        *more,
    )


@numba.njit
def _call(function, *arguments):
    return function(*arguments)


@pytest.mark.parametrize("name", SCIPY)
def test_density_distribution_and_variance_are_scipys(name):
    family, eta, y, _ = case(name)
    ours, theirs = at(family, eta, 5.0 if name == "binomial" else 1.0), SCIPY[name](eta[0])
    density = theirs.logpmf if family.response.discrete else theirs.logpdf
    assert np.allclose(family.log_density(y, ours), density(y))
    assert np.allclose(family.cdf(y, ours), theirs.cdf(y))
    assert np.allclose(family.variance(ours), theirs.var())


def test_class_probabilities_are_a_softmax_or_normalised_logistic_curves():
    family, eta, _, _ = case("multinomial")
    assert np.allclose(family.mean(eta), softmax(eta, axis=0))
    assert np.allclose(case("one-vs-all")[0].mean(eta), expit(eta) / expit(eta).sum(axis=0))


@pytest.mark.parametrize("name", [k for k, x in FAMILIES.items() if not (x.vector or x.timed)])
def test_the_score_is_the_slope_of_the_likelihood_in_every_form(name):
    family, eta, y, weights = case(name)

    def rows(eta):
        return weights * family.fitted_log_density(y, at(family, eta))

    steps = 1e-6 * np.eye(len(eta))[:, :, None]
    slope = np.array([rows(eta + step) - rows(eta - step) for step in steps]) / 2e-6
    assert np.allclose(weights * family.derivatives(y, *at(family, eta)[:2])[0], slope, atol=1e-6)
    score, curvature = np.empty((2, *eta.shape))
    compiled("derivatives", family, eta, y, weights, score, curvature)
    assert np.allclose(score, slope, atol=1e-6)
    assert (curvature >= 0).all()
    rough = [part.astype(np.float32) for part in (eta, family.rough_outcome(y), weights)]
    by_log_sigma = compiled("force", family, *rough)
    sigma_score = family.sigma_score(y, *at(family, eta)[:2])
    assert by_log_sigma == pytest.approx(weights @ sigma_score, abs=1e-3)
    assert np.allclose(rough[0], slope, atol=0.02, rtol=0.02)
    values = [compiled("log_likelihood", family, e, y, weights) for e in (eta, eta / 2)]
    assert values[0] - values[1] == pytest.approx((rows(eta) - rows(eta / 2)).sum())


@pytest.mark.parametrize("name", ["logistic", "one-vs-all", "ordinal"])
def test_rows_that_share_a_log_add_up_as_single_ones_do(name):
    family, rng = FAMILIES[name](), np.random.default_rng(1)
    eta, y = rng.normal(0, 1, (family.outputs, 1500)), rng.integers(2, size=1500) * 1.0
    eta[:, :256], eta[:, 300:303], weights = 0, [-800, 40, 800], np.ones(1500)
    weights[600] = 2.5
    if family.vector:  # a gap between two cutpoints
        y[900], eta[0, 900] = -0.01, 0.3
    expected = weights @ family.log_likelihood(y, family.predictors(eta))
    assert compiled("log_likelihood", family, eta, y, weights) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("name", ["linear", "robust"])
@pytest.mark.parametrize("sigma", [0.0, 1e-200, np.inf])
def test_a_runaway_sigma_gets_no_likelihood_that_could_be_accepted(name, sigma):
    family, eta, y, weights = case(name)
    value = compiled("log_likelihood", family, eta, y, weights, sigma=sigma)
    assert not -1e3 < value < np.inf
