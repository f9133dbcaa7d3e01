import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import bayesreg as br
from bayesreg.mle.newton import maximize
from tests.benchmarks.workloads import make


@pytest.mark.parametrize("family", ["logistic", "multinomial"])
def test_newton_with_a_precision_matches_scikit_learn(family):
    X, y = make(f"small-{family}")[:2]
    problem = br.Model.from_arrays(X, y, family).problem
    coef, _, converged = maximize(problem, 4 * problem.penalty.l2)
    peer = LogisticRegression(C=1 / 4, solver="newton-cg", tol=1e-12).fit(X, y)
    assert converged
    assert_allclose(coef, np.c_[peer.intercept_, peer.coef_].ravel(), atol=1e-7)


def test_newton_gives_the_normal_posterior_mean_around_a_prior_centre():
    X, y = make("medium-linear", columns=10)[:2]
    problem = br.Model.from_arrays(X, y, intercept=False).problem
    coef = maximize(problem, 30.0, loc=0.5, sigma=2.0)[0]
    assert_allclose(coef, np.linalg.solve(X.T @ X / 4 + 30 * np.eye(10), X.T @ y / 4 + 15))


def test_newton_recovers_from_a_start_deep_in_the_tail():
    X, y = make("small-logistic")[:2]
    problem = br.Model.from_arrays(X, y).problem
    coef, _, converged = maximize(problem, start=np.full(6, -8.0))
    peer = sm.Logit(y, sm.add_constant(X)).fit(tol=1e-14, disp=False)
    assert converged
    assert_allclose(coef, peer.params, atol=1e-9)


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
def test_with_many_rows_the_first_guess_leaves_one_newton_step(family):
    X, y, *_, trials = make(f"large-{family}", columns=4, signals=2)
    extras = {"weights": np.arange(len(y)) % 3 + 1, "trials": trials}
    offset = X[:, 0] ** 2 / 9 if family != "multinomial" else None
    model = br.Model.from_arrays(3 * X + 5, y, family, offset=offset, **extras)
    fit, problem = model.mle(), model.problem
    assert fit.iterations <= 2
    plain = maximize(problem, start=np.zeros(problem.size))[0]
    assert_allclose(fit.coef, problem.scaling.to_original(plain), atol=1e-8)
