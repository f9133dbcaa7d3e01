import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq

from bayesreg.families import Linear, Robust
from bayesreg.mle.extra_parameters import likeliest_sigma


@pytest.mark.parametrize("start", [1e-6, 1.0, 1e6])
def test_the_likeliest_sigma_solves_the_score_equation_from_any_start(start):
    y, weights = stats.t(3, scale=2).rvs(300, random_state=0), np.arange(300) % 3 + 1.0
    eta, squares = np.full(300, 0.5), (y - 0.5) ** 2
    normal = np.average(squares, weights=weights)
    student = brentq(
        lambda v: np.average(5 * squares / (4 * v + squares), weights=weights) - 1, 1e-3, 1e3
    )
    for family, variance in [(Linear(), normal), (Robust(df=4), student)]:
        found = likeliest_sigma(family, y, eta, weights, start)
        assert found == pytest.approx(variance**0.5, rel=1e-9)


def test_an_exact_fit_leaves_next_to_no_sigma():
    assert 0 < likeliest_sigma(Robust(), np.ones(9), np.ones(9), np.ones(9), 1.0) < 1e-30
