import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from bayesreg.results.convergence import Mixing, diagnose


def autocorrelated(seed, shape, correlation):
    noise = np.random.default_rng(seed).standard_normal(shape)
    return lfilter([1], [1, -correlation], noise, axis=1)


@given(
    st.integers(0, 1000),
    st.integers(2, 6),
    st.integers(10, 150),
    st.floats(-0.6, 0.98),
    st.booleans(),
)
def test_diagnostics_equal_arviz(seed, chains, half, correlation, ties):
    draws = autocorrelated(seed, (chains, 2 * half, 3), correlation)
    if ties:
        draws[:, 1::5] = draws[:, :-1:5]
    ours, axes = diagnose(draws), {"chain_axis": 0, "draw_axis": 1}
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
    assert ours.r_hat == pytest.approx(array_stats.rhat(draws, **axes), rel=1e-9)
    assert ours.ess_bulk == pytest.approx(array_stats.ess(draws, **axes), rel=1e-9)
    assert ours.ess_mean == pytest.approx(array_stats.ess(draws, method="mean", **axes), rel=1e-9)
    # Between tied draws, ArviZ's interpolated quantile can round to just below them.
    assert ours.ess_tail == pytest.approx(tail, rel=0.5 if ties else 1e-9)


def test_units_do_not_change_the_diagnostics():
    draws = autocorrelated(0, (4, 301, 2), 0.5)
    assert np.allclose(diagnose(draws), diagnose(draws * 1e-20 + 1e-17), rtol=1e-2)


def test_a_constant_parameter_is_no_shortfall():
    draws = autocorrelated(0, (4, 1000, 2), 0.0)
    draws[..., 0] = 0.1
    assert diagnose(draws).shortfall(["known", "b"]) is None


@pytest.mark.parametrize("fault", ["shifted", "narrow", "frozen"])
def test_one_stuck_chain_among_thousands_of_parameters_is_named(fault):
    draws = autocorrelated(1, (16, 100, 1200), 0.0)
    names = [f"x{j}" for j in range(1200)]
    chain = draws[3, :, 77]
    chain[:] = {"shifted": chain + 1.5, "narrow": chain / 10, "frozen": chain[0] * 0 + 2}[fault]
    assert "'x77'" in diagnose(draws).shortfall(names, coefficients=1200)


def test_chance_may_take_a_few_of_thousands_past_the_bound_but_no_scale():
    r_hat, plenty = np.r_[np.full(1998, 1.003), 1.012, 1.012], np.full(2000, 2000.0)
    figures, names = Mixing(r_hat, plenty, plenty, plenty), [f"x{j}" for j in range(2000)]
    assert figures.shortfall(names, coefficients=2000) is None
    assert "R-hat" in figures.shortfall([*names[:-1], "shape"], coefficients=1999)
    assert "R-hat" in Mixing(*(part[-50:] for part in figures)).shortfall(names[-50:], 50)


def test_three_draws_cannot_pass():
    assert "too short" in diagnose(np.ones((4, 3, 1))).shortfall(["a"])
