import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit

import bayesreg as br


def test_firth_adds_a_half_to_each_cell_of_a_two_by_two_table():
    fit = br.Model.from_arrays([[0], [0], [1]], [0, 1, 1], weights=[7, 3, 5]).mle(firth=True)
    assert_allclose(np.exp(fit.coef), [3.5 / 7.5, (5.5 / 0.5) / (3.5 / 7.5)], rtol=1e-6)


def test_firth_adds_a_half_to_each_count_of_a_poisson_group():
    fit = br.Model.from_arrays([[0], [0], [1], [1]], [2, 4, 0, 0], "poisson").mle(firth=True)
    assert_allclose(np.exp(np.cumsum(fit.coef)), [6.5 / 2, 0.5 / 2], rtol=1e-6)


def test_firth_adds_a_half_to_each_class_of_a_multinomial_group():
    X, y = np.array([[0], [0], [0], [1], [1]]), [0, 1, 2, 0, 1]
    fit = br.Model.from_arrays(X, y, "multinomial", weights=[4, 2, 3, 6, 1]).mle(firth=True)
    means = fit.predict(X[2:4])[["mean[0]", "mean[1]", "mean[2]"]]
    assert_allclose(
        means, [np.array([4.5, 2.5, 3.5]) / 10.5, np.array([6.5, 1.5, 0.5]) / 8.5], 1e-6
    )


def test_firth_and_its_tests_match_a_direct_maximisation_under_separation():
    X = np.random.default_rng(0).normal(size=(40, 2))
    y, design = X[:, 0] > 0, np.c_[np.ones(40), X]

    def loss(coef):
        eta = design[:, : len(coef)] @ coef
        information = design.T * expit(eta) * expit(-eta) @ design
        return -log_expit(np.where(y, eta, -eta)).sum() - np.linalg.slogdet(information)[1] / 2

    full, reduced = (scipy.optimize.minimize(loss, np.zeros(k), jac="3-point") for k in (3, 2))
    fit = br.Model.from_arrays(X, y).mle(firth=True)
    assert_allclose(fit.coef, full.x, rtol=1e-3)
    assert fit.drop1().loc["x1", "lrt"] == pytest.approx(2 * (reduced.fun - full.fun), abs=1e-6)


def test_firth_converges_with_few_rows_for_each_predictor(study):
    model = br.Model("treated ~ .", study[:120])
    with pytest.raises(br.InputError, match="separation"):
        model.mle()
    assert np.isfinite(model.mle(firth=True).summary()["se"]).all()
