import numpy as np
import pytest

from bayesreg.sample.prior_draws import draw_prior
from tests.validation.calibration import LEVEL, Pairing, native, p_value

QUICK = [
    "linear gaussian auto",
    "linear gaussian-lam auto-wide",
    "linear laplace auto-wide",
    "linear elastic-lam hmc",
    "linear horseshoe auto-wide",
    "logistic gaussian-scale auto",
    "logistic elastic hmc",
    "logistic laplace-lam auto-wide",
    "logistic horseshoe auto-wide",
    "binomial laplace-lam auto",
    "poisson gaussian hmc",
    "robust laplace-lam auto",
    "multinomial laplace hmc",
]


@pytest.mark.parametrize("pairing", QUICK)
def test_ranks_of_the_truth_are_uniform(pairing):
    assert p_value(Pairing(*pairing.split()), 60) > LEVEL


def test_calibration_fails_a_sampler_that_ignores_the_data():
    def from_prior(problem, rng, _):
        draws = draw_prior(problem, 48, rng)[0]
        return draws["coef"][0], draws["sigma"][0]

    assert p_value(Pairing("linear", "gaussian-scale", "auto"), 80, from_prior) < LEVEL


@pytest.mark.parametrize("factor", [0.8, 1.2])
def test_calibration_fails_a_spread_that_is_a_fifth_off(factor):
    def stretched(problem, rng, route):
        draws = native(problem, rng, route)
        return [
            np.abs(v) if v.ndim == 1 else v
            for v in (d.mean(0) + factor * (d - d.mean(0)) for d in draws)
        ]

    assert p_value(Pairing("linear", "gaussian-scale", "auto"), 250, stretched) < LEVEL
