import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge

import bayesreg as br
from tests.benchmarks.workloads import make


@pytest.fixture
def houses():
    return br.Model("price ~ area", br.datasets.houses())


@pytest.mark.parametrize("solver", ["gd", "bfgs", "cg"])
@pytest.mark.parametrize("family", ["logistic", "binomial", "poisson", "robust", "multinomial"])
def test_each_solver_reaches_newtons_mle(family, solver):
    data = make(f"small-{family}", rows=200, columns=3, signals=2)
    model = br.Model.from_arrays(data.X * 50 + 7, data.y, family, trials=data.trials)
    fit = model.mle(solver)
    assert_allclose(fit.coef, model.mle().coef, atol=1e-5)
    assert len(fit.cost_history) == fit.iterations + 1
    assert (np.diff(fit.cost_history) < 1e-12).all()


@pytest.mark.parametrize("solver", ["pinv", "gd", "bfgs", "cg"])
def test_each_solver_matches_r_on_the_diabetes_data(solver, r_reference):
    fit = br.Model("progression ~ .", br.datasets.diabetes()).mle(solver)
    expected = r_reference["diabetes"]["ols"]
    assert fit.coef.to_dict() == pytest.approx(expected["coef"], rel=1e-3)
    assert fit.deviance == pytest.approx(expected["deviance"], rel=1e-9)


@pytest.mark.parametrize("solver", ["gd", "bfgs", "cg"])
@pytest.mark.parametrize(
    ("workload", "peer"),
    [("medium-linear", Ridge(alpha=20)), ("small-logistic", LogisticRegression(C=0.05, tol=1e-10))],
)
def test_each_solver_matches_scikit_learns_ridge(workload, peer, solver):
    X, y = make(workload, rows=200, columns=5, signals=3)[:2]
    fit = br.Model.from_arrays(X, y, prior=br.Gaussian(lam=0.1)).map(solver)
    assert_allclose(fit.coef[1:], peer.fit(X, y).coef_.ravel(), atol=1e-5)


def test_a_gradient_step_is_the_textbook_one_on_standardised_predictors(houses):
    data = br.datasets.houses()
    with pytest.warns(br.ConvergenceWarning, match="after 3 steps"):
        fit = houses.mle("gd", learning_rate=0.1, max_iter=3)
    slope = np.polyfit(data.area, data.price, 1)[0]
    assert fit.coef["area"] == pytest.approx(slope * (1 - 0.9**3))
    assert fit.cost_history[0] == pytest.approx(data.price.var(ddof=0) / 2)
    assert fit.cost_history[-1] == pytest.approx(fit.deviance / 2 / len(data))
    assert not fit.converged
    assert "Not converged" in str(fit)
    assert "se" not in fit.summary()


def test_a_capped_ridge_descent_says_that_it_has_not_converged(houses):
    with pytest.warns(br.ConvergenceWarning):
        fit = houses.with_prior(br.Gaussian(lam=0.1)).map("gd", learning_rate=0.1, max_iter=3)
    assert "Not converged" in str(fit)


def test_too_large_a_learning_rate_is_refused_with_its_costs(houses):
    with pytest.raises(br.InputError, match=r"diverged: at learning_rate=2\.1") as error:
        houses.mle("gd", learning_rate=2.1)
    assert error.value.cost_history[-1] > error.value.cost_history[0]


def test_a_solver_that_stalls_in_a_flat_valley_gives_no_estimate():
    x = np.linspace(3, 9, 80)
    with pytest.raises(br.InputError, match="short of the optimum"):
        br.Model.from_arrays(x[:, None] ** np.arange(1, 11), np.sin(3 * x)).mle("bfgs")


def test_gradient_solvers_refuse_the_lasso(houses):
    with pytest.raises(br.InputError, match="kink"):
        houses.with_prior(br.Laplace(lam=1)).map("bfgs")
