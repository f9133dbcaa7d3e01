import numpy as np
import pytest

import bayesreg as br

FORMULA = "survived ~ age + sex + C(pclass) + sibsp"


@pytest.mark.parametrize("family", ["logistic", "linear", "poisson"])
@pytest.mark.parametrize("factors", [None, {"sex": 0, "age": 0.2}])
def test_the_default_grid_starts_where_the_last_slope_leaves(titanic_train, family, factors):
    model = br.Model(FORMULA, titanic_train, family, br.ElasticNet(), penalty_factors=factors)
    top, free = model.path().lams[0], int(factors is not None)
    assert list(model.path([top, top * 0.9999]).nonzero) == [free, free + 1]


def test_the_ridge_grid_runs_from_no_slopes_to_the_mle(titanic_train):
    model = br.Model(FORMULA, titanic_train)
    shares = (model.path().coef / model.mle().coef).iloc[:, 1:]
    assert shares.iloc[0].abs().max() < 0.01 and (shares.iloc[-1] - 1).abs().max() < 0.02


def test_a_path_holds_the_map_estimates_whatever_the_order_of_the_grid(titanic_train):
    model = br.Model(FORMULA, titanic_train, prior=br.Laplace(lam=5))
    path = model.path([0.01, 0.1, 0, 0.01])
    assert list(path.lams) == [0.1, 0.01, 0]
    for lam, coef in path.coef.iterrows():
        np.testing.assert_allclose(coef, model.with_prior(br.Laplace(lam=lam)).map().coef, 1e-5)


def test_a_path_lists_the_slopes_that_enter_and_prints_them(titanic_train):
    path = br.Model(FORMULA, titanic_train, prior=br.Laplace()).path([1, 0.2])
    males = titanic_train.dropna(subset="age").sex == "male"
    assert list(path.standardized.columns) == ["sex[T.male]"]
    assert path.standardized.iloc[1, 0] == pytest.approx(path.coef.iloc[1, 2] * males.std(ddof=0))
    assert "sex[T.male]" in repr(path) and "sibsp" not in repr(path).split("\n\n")[1]


@pytest.mark.parametrize("prior", [br.Gaussian(), br.Laplace()])
@pytest.mark.parametrize("formula", ["age ~ 1", "survived ~ 1", "survived ~ 0 + age"])
def test_the_smallest_models_have_a_path_and_a_tuned_mode(titanic_train, formula, prior):
    model = br.Model(formula, titanic_train, prior=prior)
    np.testing.assert_allclose(model.path().coef.iloc[-1], model.mle().coef, rtol=0.01)
    assert np.isfinite(model.map().coef).all() and "lam" in repr(model.path()) + repr(model.cv())


@pytest.mark.parametrize(
    ("prior", "lams", "message"),
    [
        (br.Laplace(), [0.1, -1], "at least 0"),
        (br.Laplace(), [0.1, np.nan], "finite number"),
        (br.Laplace(), "cv", "finite number"),
        (br.Laplace(), [], "from 1 to"),
        (br.Flat(), None, "no lambda"),
        (br.Horseshoe(), None, "no mode"),
        (br.ElasticNet(l1_ratio=[0.1, 0.9]), None, "one l1_ratio"),
    ],
)
def test_a_path_refuses_bad_settings(titanic_train, prior, lams, message):
    with pytest.raises(br.InputError, match=message):
        br.Model(FORMULA, titanic_train, prior=prior).path(lams)
