"""A family whose y is not eta plus noise, and whose extra parameter is not called sigma."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesreg as br
from bayesreg.families import Parameters
from bayesreg.predict.quantiles import mode, quantiles
from bayesreg.results.mixture import Mixture
from tests.families.test_outside_family import InverseGaussian


def scipy_form(at):
    return stats.invgauss(np.exp(at.eta) * at.sigma**2, scale=at.sigma**-2)

    def pymc_distribution(self, pm, at):
        return pm.Wald, {"mu": pm.math.exp(at.eta), "lam": at.sigma**-2}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 400))
    return pd.DataFrame({"x": x, "z": z, "y": rng.wald(np.exp(0.5 * x), 4)})


@pytest.fixture(scope="module")
def fit(table):
    return br.Model("y ~ x + z", table, family=InverseGaussian()).mle()


@pytest.mark.parametrize("draws", [1, 1000])
def test_quantiles_and_modes_are_those_of_the_mixture(draws):
    rng = np.random.default_rng(1)
    eta = rng.normal(np.linspace(-3, 3, 7), 0.2, (draws, 7))
    at = Parameters(eta, rng.lognormal(-0.5, 0.1, (draws, 1)))
    mixture, expected = Mixture(InverseGaussian(), at), scipy_form(at)
    with np.errstate(all="ignore"):
        ends, peak = quantiles(mixture, (0.025, 0.975)), mode(mixture)
    for end, share in zip(ends, (0.025, 0.975), strict=True):
        assert_allclose(expected.cdf(end).mean(axis=0), share, atol=2e-5)
    left, middle, right = (expected.pdf(peak * k).mean(axis=0) for k in (0.999, 1, 1.001))
    assert (middle > np.maximum(left, right)).all()


def test_an_impossible_outcome_has_no_density(fit, table):
    logs = fit.predictive(table.head(3)).logpdf([-1, 0, 1])
    assert np.isneginf(logs[:2]).all() and np.isfinite(logs[2])


def test_the_extra_parameter_has_the_name_that_the_family_gives_it(fit):
    assert fit.precision == pytest.approx(4, rel=0.15) and "Precision:" in str(fit)
    assert not hasattr(fit, "shape")


def test_a_dispersion_gives_an_f_test(fit, table):
    smaller = br.Model("y ~ x", table, family=InverseGaussian()).mle()
    expected = (smaller.deviance - fit.deviance) / (fit.deviance / 397)
    assert fit.drop1().loc["z", "F"] == pytest.approx(expected, rel=1e-5)


def test_a_spread_that_the_family_expects_raises_no_alarm(fit):
    checks = fit.diagnostics().checks
    assert [checks[name].status for name in ("spread", "calibration", "distribution")] == ["ok"] * 3
