"""Ridge and the LASSO beside group-level terms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg.errors import InputError
from tests.mle.test_mixed import simulated, variances

FORMULA = "y ~ x + z + (1 | g)"


@pytest.mark.parametrize("ratio", [0.0, 0.5, 1.0])
def test_the_mode_is_optimal_under_the_dense_covariance(ratio):
    data, lam = simulated(), 0.15
    fit = br.Model(FORMULA, data, prior=br.ElasticNet(l1_ratio=ratio, lam=lam)).map()
    X, g, y = data[["x", "z"]].to_numpy(), data["g"].to_numpy(), data["y"].to_numpy()
    same, residual = g == g[:, None], y - fit.values[0] - X @ fit.values[1:]
    pulls = np.linalg.solve(V := np.eye(150) + same * (variances(fit) / fit.sigma) ** 2, residual)
    slopes = fit.values[1:] * X.std(axis=0)
    ridge = (1 - ratio) * slopes / (y.std() if ratio else 1)
    lean = pulls @ X / X.std(axis=0) / 150 / lam - ridge
    assert_allclose(lean[slopes != 0], ratio * np.sign(slopes[slopes != 0]), atol=1e-5)
    assert (np.abs(lean) <= ratio + 1e-5).all() and (slopes[1] == 0) == (ratio > 0)
    # The likelihood is level in sigma and in the sd.
    assert pulls @ residual / 150 == pytest.approx(fit.sigma**2)
    assert pulls @ same @ pulls / fit.sigma**2 == pytest.approx(
        np.trace(np.linalg.solve(V, same)), 1e-4
    )


@pytest.mark.parametrize("family", ["linear", "logistic", "poisson", "robust", "gamma"])
def test_a_path_runs_from_no_slope_to_the_mle(family):
    model = br.Model(FORMULA, simulated(family), family=family, prior=br.Laplace())
    path = model.path()
    assert list(path.nonzero[:2]) == [0, 1]
    for lam, expected in {path.lams[30]: path.coef.iloc[30], 1e-9: model.mle().coef}.items():
        assert_allclose(model.with_prior(br.Laplace(lam=lam)).map().coef, expected, atol=5e-4)


def test_lambda_keeps_its_scale_where_the_groups_are_alike():
    data = simulated("poisson").assign(g=0)
    data = data.loc[data.index.repeat(4)].assign(g=np.tile(np.arange(4), 150))
    grouped, plain = (
        br.Model(formula, data, family="poisson", prior=br.Laplace(lam=0.2)).map()
        for formula in (FORMULA, "y ~ x + z")
    )
    assert_allclose(
        [*grouped.coef, grouped.log_likelihood], [*plain.coef, plain.log_likelihood], 1e-6
    )


def test_folds_score_the_population_mean_of_whole_groups():
    data, prior, loss = simulated("poisson"), br.Laplace(lam=0.1), 0
    model = br.Model(FORMULA, data, family="poisson", prior=prior)
    for k in range(3):
        train, test = data[data["g"] % 3 != k], data[data["g"] % 3 == k]
        fit = br.Model(FORMULA, train, family="poisson", prior=prior).map()
        eta = fit.values[0] + test[["x", "z"]] @ fit.values[1:] + variances(fit)[0] ** 2 / 2
        loss += np.abs(test["y"] - np.exp(eta)).sum() / 150
    found = model.cv((data["g"] % 3).to_numpy(), [0.1], "mae")
    assert found.table["mean"][0] == pytest.approx(loss, 2e-3)
    assert model.cv(3, [0.1]).folds == "3 folds of whole groups"


def test_drop1_keeps_lambda():
    full, less = (
        br.Model(formula, simulated(), prior=br.Laplace(lam=0.01)).map()
        for formula in (FORMULA, "y ~ z + (1 | g)")
    )
    assert_allclose(full.drop1().loc["x"], [1, less.log_likelihood, less.aic], 1e-7)


def test_a_narrow_prior_holds_its_term():
    priors = {"z": br.Gaussian(loc=2, scale=1e-4)}
    fit = br.Model(FORMULA, simulated(), prior=br.Laplace(scale=1), priors=priors).map()
    assert fit.coef["z"] == pytest.approx(2, abs=1e-4)
    assert fit.lam == pytest.approx(fit.sigma**2 / 150, 1e-5)


@pytest.mark.parametrize(
    ("prior", "verb", "name"),
    [
        (br.Laplace(), "stability", "stability"),
        (None, "best_subset", "best_subset"),
        (None, "unit_weights", "unit_weights"),
        (br.Weak(), "map", "Weak"),
        (br.Laplace(grouped=True), "map", "grouped=True"),
    ],
)
def test_methods_for_independent_rows_are_refused_by_name(prior, verb, name):
    with pytest.raises(InputError, match=f"{name}.*group-level terms"):
        getattr(br.Model("y ~ x + C(h) + (1 | g)", simulated(), prior=prior), verb)()


def test_an_sd_leaves_zero_once_the_slopes_reveal_the_groups():
    data = simulated()
    data["y"] += 30 * (within := data["z"] - data.groupby("g")["z"].transform("mean"))
    model = br.Model(FORMULA, data.assign(z=within), prior=br.Laplace(lam=1e-9))
    assert variances(model.with_prior(br.Laplace(lam=100)).map()) == 0
    assert_allclose(variances(model.map()), variances(model.mle()), 1e-4)
    assert_allclose(model.path([100, 40, 30, 1e-9]).coef.iloc[-1], model.mle().coef, 1e-4)
