from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import bayesreg as br


@pytest.mark.parametrize(("name", "theirs"), [("logistic", smf.logit), ("poisson", smf.poisson)])
def test_marginal_effects_are_those_of_statsmodels(name, theirs, table_of, model_of):
    table = table_of(name).assign(flag=lambda t: 1 * (t.group == "b"))
    coded = table.assign(y=1 * (table.y == "yes")) if name == "logistic" else table
    expected = theirs("y ~ x + z + flag", coded).fit(disp=0).get_margeff(dummy=True)
    found = model_of(name, table, "y ~ x + z + flag").mle().marginal_effects()
    assert list(found.index) == [("x", "slope"), ("z", "slope"), ("flag", "1 vs 0")]
    assert_allclose(found["estimate"], expected.margeff, rtol=1e-6)
    assert_allclose(found["se"], expected.margeff_se, rtol=1e-4)
    assert_allclose(found[["lower", "upper"]], expected.conf_int(), atol=1e-5)


def test_marginal_effects_on_many_classes_are_those_of_statsmodels(table_of, model_of):
    table = table_of("multinomial")
    coded = table.assign(y=pd.factorize(table.y, sort=True)[0])
    expected = smf.mnlogit("y ~ x + z", coded).fit(disp=0).get_margeff()
    found = model_of("multinomial", table, "y ~ x + z").mle().marginal_effects()
    assert found.index[1] == ("x", "slope", "dog")
    assert_allclose(found["estimate"], expected.margeff.ravel(), atol=1e-7)
    assert_allclose(found["se"], expected.margeff_se.ravel(), rtol=1e-3)


def test_effects_are_average_changes_in_predictions(family, table_of, model_of, posterior_of):
    table = table_of(family, 400).assign(flag=lambda t: 2 + 3 * (t.index % 3 == 0))
    weights = table.tries if family == "binomial" else None
    model = model_of(family, table, "y ~ poly(x, 2) + log(z) * group + x:z + flag")
    post = posterior_of(model.mle(), 400)

    def average(**changes):
        means = post.predict(table.assign(**changes)).filter(regex=r"^mean($|\[)")
        return np.average(means, axis=0, weights=weights)

    found = post.marginal_effects()["estimate"].sort_index()
    for name in ("x", "z"):
        rise = average(**{name: table[name] + 1e-4}) - average(**{name: table[name] - 1e-4})
        assert_allclose(found[name, "slope"], rise / 2e-4, atol=1e-6)
    assert_allclose(found["group", "c vs a"], average(group="c") - average(group="a"))
    assert_allclose(found["flag", "5 vs 2"], average(flag=5) - average(flag=2))


def test_linear_effects_and_contrasts_are_the_coefficients(model_of, posterior_of):
    mle = model_of("linear").mle()
    for fit, centre in ((mle, "estimate"), (posterior_of(mle), "mean")):
        expected = fit.summary(level=0.8).iloc[1:5][[centre, "lower", "upper"]]
        assert_allclose(fit.marginal_effects(level=0.8).drop(columns="se"), expected, atol=1e-9)
    pairs = mle.contrasts("group", pairwise=True)["estimate"]["group"]
    assert list(pairs.index) == ["b vs a", "c vs a", "c vs b"]
    assert pairs["c vs b"] == pytest.approx(mle.coef["group[T.c]"] - mle.coef["group[T.b]"])
    assert mle.contrasts("x", [1, 3])["estimate"].item() == pytest.approx(2 * mle.coef["x"])


def test_a_number_that_enters_in_steps_gets_contrasts(titanic_train):
    stepped = br.Model("survived ~ age + I(pclass==1) + I(pclass==2)", titanic_train).mle()
    factor = br.Model("survived ~ age + C(pclass)", titanic_train).mle()
    pd.testing.assert_frame_equal(stepped.marginal_effects(), factor.marginal_effects(), rtol=1e-4)


def test_a_step_between_the_rows_is_not_lost_in_a_slope(table_of):
    table = table_of("linear")
    fit = br.Model("y ~ z + I(z > 2)", table).mle()
    expected = fit.coef.iloc[1] * np.ptp(table.z) + fit.coef.iloc[2]
    assert fit.marginal_effects()["estimate"].item() == pytest.approx(expected)


def test_a_spline_has_a_slope_up_to_the_ends_of_its_range(table_of):
    table = table_of("linear").assign(y=lambda t: t.z**2 + 1e-9 * t.x)
    found = br.Model("y ~ bs(z, df=4)", table).mle().marginal_effects()
    assert found["estimate"].item() == pytest.approx(2 * table.z.mean(), rel=1e-5)


def test_effects_treat_weights_as_repeated_rows(table_of, model_of):
    table = table_of("logistic")
    weighted = model_of("logistic", table, weights="tries").mle()
    repeated = model_of("logistic", table.loc[table.index.repeat(table.tries)]).mle()
    assert_allclose(weighted.marginal_effects(), repeated.marginal_effects(), atol=1e-6)
    assert_allclose(*(fit.predict_along("x")["mean"] for fit in (weighted, repeated)))


def test_effects_are_the_same_from_formula_dense_and_sparse(table_of):
    table = table_of("poisson").assign(flag=lambda t: 1.0 * (t.group == "b"))
    options, X = {"family": "poisson", "offset": np.log(table.tries)}, table[["x", "flag"]].values
    formula = br.Model("y ~ x + flag + offset(log(tries))", table, family="poisson").mle()
    expected = formula.predict_along("x", at={"flag": 1, "tries": 1})
    for matrix in (X, scipy.sparse.csr_array(X)):
        fit = br.Model.from_arrays(matrix, table.y, **options).mle()
        assert_allclose(fit.marginal_effects(), formula.marginal_effects(), rtol=1e-5)
        assert_allclose(fit.predict_along("x0", at={"x1": 1}), expected)


def test_predictions_along_a_predictor_hold_the_others_at_typical_values(table_of, model_of):
    table = table_of("linear", 151)
    fit = model_of("linear", table).mle()
    curves = fit.predict_along("x", by="group")
    assert curves.attrs["at"] == {"z": table.z.median()}
    grid = np.linspace(table.x.min(), table.x.max(), 100)
    new = pd.DataFrame({"x": grid, "z": table.z.median(), "group": "c"})
    assert_allclose(curves.loc["c"].index, grid)
    assert_allclose(curves.loc["c"], fit.predict(new))
    assert list(fit.predict_along("group").index) == ["a", "b", "c"]
    assert fit.predict_along("x").attrs["at"]["group"] == table.group.mode()[0]


def test_effects_need_rows_and_a_known_predictor(table_of, model_of):
    fit = model_of("logistic").mle()
    bare = replace(fit, problem=None)
    with pytest.raises(br.InputError, match="needs the training rows"):
        bare.marginal_effects()
    assert_allclose(bare.marginal_effects(data=table_of("logistic")), fit.marginal_effects())
    with pytest.raises(br.InputError, match="Did you mean 'group'"):
        fit.contrasts("grop")
    with pytest.raises(br.InputError, match="150 distinct values"):
        fit.contrasts("x")
    with pytest.raises(br.InputError, match="a value of 'x' must be a finite number"):
        fit.contrasts("x", ["low", "high"])
    with pytest.raises(br.InputError, match="two or more values"):
        fit.contrasts("group", ["a", None])
    with pytest.raises(br.InputError, match="unknown name in at 'w'"):
        fit.predict_along("x", at={"w": 1})


def test_a_true_or_false_column_has_the_effect_of_ones_and_zeros(table_of, model_of):
    table = table_of("poisson").assign(flag=lambda t: t.group == "b")
    effects = [
        model_of("poisson", rows, "y ~ x + flag").mle().marginal_effects()
        for rows in (table, table.astype({"flag": int}))
    ]
    assert_allclose(*effects)
