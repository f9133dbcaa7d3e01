import numpy as np
import pytest
from scipy.optimize import minimize

from bayesreg.sample.target import Target
from tests.validation.against_pymc import FAMILIES, MOST_ERRORS, largest_gap, model

pytestmark = pytest.mark.versions


def test_native_posterior_agrees_with_nuts():
    posed = model("logistic", "horseshoe", penalty_factors=[1, 2, 0, 0.5])
    theirs = posed.sample(seed=1, engine="pymc")
    assert "NUTS" in theirs.engine
    assert largest_gap(posed.sample(seed=1), theirs) < MOST_ERRORS


def test_pymc_has_the_engines_density_under_weights_and_a_learned_elastic_net():
    posed = model("linear", "elastic", weights=np.arange(90) % 3, penalty_factors=[1, 2, 0, 0.5])
    target, pymc, rng = Target(posed.problem), posed.to_pymc(), np.random.default_rng(0)
    names = ["standard_coef", "sigma", "lam"]
    outputs = [pymc.logp(), *pymc.replace_rvs_by_values([pymc[name] for name in names])]
    evaluate, gaps = pymc.compile_fn(outputs, inputs=pymc.value_vars, mode="FAST_COMPILE"), []
    for _ in range(3):
        point = {k: v + rng.normal(0, 0.3, v.shape) for k, v in pymc.initial_point().items()}
        density, coef, sigma, lam = evaluate(point)
        at = target.states(coef[None], {"sigma": np.ravel(sigma), "lam": np.ravel(lam)})
        ours = target.log_likelihood(at.coef, at.log_sigma) + target.log_prior(at)
        # PyMC's three shrunk slopes are in units of their scale.
        gaps.append(density - ours - 3 * at.log_scale)
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("family", FAMILIES)
def test_pymc_has_the_density_and_the_coefficients_that_the_engines_have(family):
    posed = model(
        family,
        "elastic-lam",
        offset=None if "-" in family or "multi" in family else np.linspace(0, 1, 90),
    )
    target, pymc, rng = Target(posed.problem), posed.to_pymc(), np.random.default_rng(0)
    outputs = [pymc.logp(), *pymc.replace_rvs_by_values([pymc["standard_coef"], pymc["coef"]])]
    evaluate, gaps = pymc.compile_fn(outputs, inputs=pymc.value_vars, mode="FAST_COMPILE"), []
    for _ in range(3):
        point = {k: v + rng.normal(0, 0.3, v.shape) for k, v in pymc.initial_point().items()}
        density, coef, original = evaluate(point)
        draws = target.completed(coef[None], np.ravel(point.get("sigma_log__", 0.0)))
        gaps.append(density - target.log_likelihood(*draws[:2]) - target.log_prior(draws))
        assert np.allclose(original, target.reported(draws)["coef"][0])
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize(
    ("family", "prior"),
    [("linear", "gaussian-lam"), ("linear", "elastic-lam"), ("logistic", "laplace-scale")],
)
def test_the_mode_of_the_pymc_model_is_the_map_estimate(family, prior):
    posed = model(family, prior, sigma=1.7 if family == "linear" else None)
    pymc = posed.to_pymc()
    outputs = [pymc.logp(jacobian=False), *pymc.replace_rvs_by_values([pymc["coef"]])]
    evaluate = pymc.compile_fn(outputs, inputs=pymc.value_vars, mode="FAST_COMPILE")

    def at(x):
        # Each slope is a difference of two positive parts, which makes the optimum a smooth one.
        return evaluate({"unshrunk": x[:1], "slopes": x[1:5] - x[5:]})

    def loss(x):
        both = np.minimum(x[1:5], x[5:]).sum()
        return -at(x)[0] + 2 * both * kink

    scales = Target(posed.problem).scales
    kink = scales.l1 * scales.rate / posed.problem.sigma**scales.sigma_power
    bounds = [(None, None)] + [(0, None)] * 8
    best = minimize(loss, np.full(9, 0.1), bounds=bounds, method="L-BFGS-B", tol=1e-13)
    scaling = posed.problem.scaling
    found, expected = at(best.x)[1], posed.map().coef.to_numpy()
    assert np.allclose(scaling.to_standard(found), scaling.to_standard(expected), atol=1e-4)
