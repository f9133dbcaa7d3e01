import numba
import numpy as np

from bayesreg.families.scalar_math import exp, log, rough_exp


def compiled(function):
    loop = numba.njit(lambda x: np.array([function(value) for value in x]))
    return lambda *x, dtype=float: loop(np.concatenate(x, dtype=dtype))


def test_exp_has_full_precision_into_its_tails_and_stays_finite_beyond():
    x, ours = np.linspace(-700, 700, 100_001), compiled(exp)
    np.testing.assert_allclose(ours(x), np.exp(x), rtol=1e-15)
    np.testing.assert_allclose(ours([-np.inf, -1e4, 1e4, np.inf]), np.exp([-700, -700, 700, 700]))
    assert np.isnan(ours([np.nan]))


def test_log_has_full_precision_from_the_smallest_normal_number_to_the_largest():
    x = np.r_[np.geomspace(2.3e-308, 1.7e308, 100_001), 1 + np.linspace(-1e-9, 1e-9, 101)]
    np.testing.assert_allclose(compiled(log)(x), np.log(x), rtol=1e-15)


def test_the_rough_exp_has_single_precision_and_is_bounded_beyond():
    x, ours = np.linspace(-60, 60, 1001, dtype=np.float32), compiled(rough_exp)
    np.testing.assert_allclose(ours(x, dtype=np.float32), np.exp(x.astype(float)), rtol=1e-6)
    assert (
        0 < ours([-1e9], dtype=np.float32) < 1e-25 < 1e25 < ours([1e9], dtype=np.float32) < np.inf
    )
