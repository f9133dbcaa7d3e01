"""PyMC models written from docs/priors.md alone, beside the engines' density and `to_pymc()`."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesreg as br
from bayesreg.sample.fit_posterior import proper_target
from bayesreg.sample.target import States

pytestmark = pytest.mark.versions

ROWS = 60
RNG = np.random.default_rng(0)
X = RNG.standard_normal((ROWS, 4)) * [1, 10, 0.1, 2] + [0, 5, -1, 100]
SD = X.std(axis=0)
LEVEL = RNG.choice(3, ROWS, p=[0.6, 0.3, 0.1])
Y = 7 + X[:, 0] + LEVEL + RNG.standard_normal(ROWS)
OUTCOMES = {"linear": Y, "logistic": (Y > 8).astype(int)}


def observe(family, columns, slopes, sigma=None):
    eta = pm.Flat("intercept") + columns @ slopes
    if family == "linear":
        pm.Normal("y", eta, sigma, observed=Y)
    else:
        pm.Bernoulli("y", logit_p=eta, observed=OUTCOMES[family])


def default_sigma(family):
    return pm.HalfNormal("sigma", 2.5 * Y.std()) if family == "linear" else 1.0


def evaluator(model, names=()):
    """From a point to the density of its unconstrained values, and the named quantities."""
    outputs = [model.logp(), *model.replace_rvs_by_values([model[name] for name in names])]
    compiled = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")
    return lambda point: compiled({value.name: point[value.name] for value in model.value_vars})


def points(model, names):
    """Some points of `to_pymc()`, each with its density and the named quantities."""
    pymc, rng = model.to_pymc(), np.random.default_rng(1)
    evaluate, start = evaluator(pymc, names), pymc.initial_point()
    for _ in range(5):
        point = {name: rng.normal(0, 0.5, value.shape) for name, value in start.items()}
        yield point, *evaluate(point)


def assert_same_posterior(model, by_hand, scaled_slopes=0):
    """`by_hand` has an `intercept` and `slopes` in the units of the data, `sigma` and `scale`."""
    target, expected, gaps = proper_target(model.problem), evaluator(by_hand), []
    for point, density, standard, coef in points(model, ["standard_coef", "coef"]):
        log_sigma, log_scale = (point.get(f"{name}_log__", 0.0) for name in ("sigma", "scale"))
        at = States(standard[None], np.ravel(log_sigma), np.ravel(log_scale))
        at = target.completed(*at)
        engines = target.log_likelihood(at.coef, at.log_sigma) + target.log_prior(at)
        assert np.allclose(target.reported(at)["coef"], coef)
        (truth,) = expected(point | {"intercept": coef[0], "slopes": coef[1:]})
        gaps.append([engines[0] - truth, density - scaled_slopes * log_scale - truth])
    assert np.ptp(gaps, axis=0).max() < 1e-6


@pytest.mark.parametrize("family", OUTCOMES)
def test_the_weak_prior_with_a_factor(family):
    y = OUTCOMES[family]
    table = pd.DataFrame({"y": y, "a": X[:, 0], "b": X[:, 1], "g": np.array(list("pqr"))[LEVEL]})
    slopes, columns = 2 + np.sqrt(2), 4
    if family == "linear":
        sd = y.std() * min(2.5, max(1, ROWS / (3 * columns)) / np.sqrt(slopes))
    else:
        events = min(y.sum(), ROWS - y.sum())
        sd = min(2.5, 2.5 * max(1, events / (6 * columns)) ** 0.25 / np.sqrt(slopes))
    # Any two levels differ by two sds of a balanced 0/1 column, so each has the variance 2 sd^2.
    covariance = np.diag(np.r_[(sd / SD[:2]) ** 2, 0, 0])
    covariance[2:, 2:] = 2 * sd**2 * (np.eye(2) + 1)
    with pm.Model() as by_hand:
        slopes = pm.MvNormal("slopes", np.zeros(4), covariance)
        observe(family, np.c_[X[:, :2], LEVEL == 1, LEVEL == 2], slopes, default_sigma(family))
    assert_same_posterior(br.Model("y ~ a + b + g", table, family, br.Weak()), by_hand)


@pytest.mark.parametrize("family", OUTCOMES)
def test_a_laplace_prior_with_a_learned_strength(family):
    with pm.Model() as by_hand:
        sigma = default_sigma(family)
        if family == "linear":
            sd = pm.HalfCauchy("scale", sigma / np.sqrt(4))
        else:
            sd = pm.HalfNormal("scale", 5 / np.sqrt(4))
        observe(family, X, pm.Laplace("slopes", 0, sd / np.sqrt(2) / SD), sigma)
    model = br.Model.from_arrays(X, OUTCOMES[family], family, br.Laplace())
    assert_same_posterior(model, by_hand, scaled_slopes=4)


def test_the_lasso_at_a_given_lambda_with_unknown_sigma():
    with pm.Model() as by_hand:
        sigma = default_sigma("linear")
        observe("linear", X, pm.Laplace("slopes", 0, sigma**2 / (ROWS * 0.1) / SD), sigma)
    assert_same_posterior(br.Model.from_arrays(X, Y, prior=br.Laplace(lam=0.1)), by_hand)


@pytest.mark.parametrize("family", OUTCOMES)
def test_the_horseshoe(family):
    y = OUTCOMES[family]
    with pm.Model() as by_hand:
        sigma = default_sigma(family)
        error = (sigma if family == "linear" else y.var() ** -0.5) / np.sqrt(ROWS)
        tau, local = pm.HalfCauchy("tau", error / (4 - 1)), pm.HalfCauchy("local_scale", 1, shape=4)
        slab = 2.5 * (y.std() if family == "linear" else 1)
        sd = (1 / (tau * local) ** 2 + 1 / slab**2) ** -0.5
        slopes = pm.Deterministic("slopes", sd * pm.Normal("scaled_slopes", shape=4) / SD)
        observe(family, X, slopes, sigma)
    expected, gaps = evaluator(by_hand, ["slopes"]), []
    model = br.Model.from_arrays(X, y, family, br.Horseshoe(relevant=1))
    for point, density, coef in points(model, ["coef"]):
        truth, slopes = expected(point | {"intercept": coef[0]})
        assert np.allclose(coef[1:], slopes)
        gaps.append(density - truth)
    assert np.ptp(gaps) < 1e-6
