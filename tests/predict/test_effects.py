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


@pytest.mark.parametrize("name", ["linear", "multinomial", "one-vs-all"])
def test_slopes_through_products_are_the_changes_in_predictions(name, posterior_of):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(-3, 4, (400, 3)), columns=[*"abc"])
    table["y"] = (table.a * table.b + 4 * rng.normal(size=400)).rank() // 81
    post = posterior_of(br.Model("y ~ a * b + b:c + I(c**2)", table, family=name).mle(), 40)
    found = post.marginal_effects()["estimate"].sort_index()
    for x in "abc":
        ends = (post.predict(table.assign(**{x: table[x] + step})) for step in (-1e-4, 1e-4))
        below, above = (end.filter(regex=r"^mean($|\[)").mean() for end in ends)
        assert_allclose(found[x, "slope"], (above - below) / 2e-4, atol=1e-5)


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


@pytest.mark.parametrize("family", ["poisson", "linear"])
@pytest.mark.parametrize(
    ("right", "offset"), [("log(z) + offset(log(z))", None), ("z + x + offset(x)", "z")]
)
def test_effects_move_the_offset_with_its_column(family, right, offset, table_of):
    table = table_of("poisson")
    fit = br.Model(f"y ~ {right}", table, family=family, offset=offset).mle()

    def average(z):
        return fit.predict(table.assign(z=z))["mean"].mean()

    slope = (average(table.z + 1e-5) - average(table.z - 1e-5)) / 2e-5
    for data in (None, table):
        found = fit.marginal_effects("z", data=data)["estimate"].item()
        assert found == pytest.approx(slope, rel=1e-4)
        found = fit.contrasts("z", [1, 3], data=data)["estimate"].item()
        assert found == pytest.approx(average(3) - average(1))


def test_other_rows_keep_their_weights():
    table = pd.DataFrame({"old": [0, 0, 1, 1], "drug": [0, 1, 0, 1], "n": [9, 9, 1, 1]})
    table["y"] = 5 * table.old * table.drug + 0.1 * table.old
    fit = br.Model("y ~ drug * old", table, weights="n").mle()
    bare = table.drop(columns="n")
    for options, expected in [
        ({"data": table}, 0.5),
        ({"data": bare, "weights": table.n}, 0.5),
        ({"data": bare}, 2.5),
    ]:
        assert fit.contrasts("drug", **options)["estimate"].item() == pytest.approx(expected)


@pytest.mark.parametrize("right", ["sqrt(visits)", "I(visits**0.8)", "sqrt(30 - visits)"])
def test_an_infinite_slope_gives_way_to_a_contrast(right):
    visits = np.arange(31)
    fit = br.Model(f"y ~ {right}", {"visits": visits, "y": np.sqrt(visits) + visits % 2}).mle()
    expected = fit.predict({"visits": [0, 30]})["mean"].diff()[1]
    found = fit.marginal_effects()["estimate"].to_dict()
    assert found == pytest.approx({("visits", "30 vs 0"): expected})


def test_one_row_has_its_own_slope(table_of):
    fit = br.Model("y ~ log(z)", table_of("linear")).mle()
    found = fit.marginal_effects(data={"z": 2})["estimate"].item()
    assert found == pytest.approx(fit.coef["log(z)"] / 2)


@pytest.mark.parametrize("family", ["linear", "poisson"])
@pytest.mark.parametrize("right", ["arm * dose", "dose * arm", "0 + arm:dose"])
@pytest.mark.parametrize("doses", [["none", "low", "high"], ["high", "low", "none"]])
def test_a_contrast_across_an_empty_cell_is_not_estimable(family, right, doses):
    dose = pd.Categorical(np.repeat(["none", "low", "high", "low", "high"], 10), doses)
    table = pd.DataFrame({"arm": np.repeat(["control", *"AABB"], 10), "dose": dose})
    table["y"] = np.random.default_rng(0).poisson(np.repeat([2, 3, 9, 4, 6], 10))
    model, treated = br.Model(f"y ~ {right}", table, family=family), table[10:]
    mle, ridge = model.mle(), model.with_prior(br.Gaussian(lam=1e-6)).map()
    expected = table.y[30:].mean() - table.y[10:30].mean()
    for fit in (mle, replace(mle, problem=None), ridge):
        lost = fit.contrasts("arm", ["control", "A"], data=table)
        assert lost.isna().all(axis=None)
        assert lost.attrs["notes"][0].startswith("Not estimable: arm (A vs control)")
        found = fit.contrasts("arm", ["A", "B"], data=treated)["estimate"].item()
        assert found == pytest.approx(expected, rel=1e-3)


def test_aliased_columns_cost_only_the_effects_that_they_confound(family, table_of, model_of):
    table = table_of(family).assign(copy=lambda t: 1000 * t.z + 5)
    expected = model_of(family, table, "y ~ x + z").mle().marginal_effects("x")
    found = model_of(family, table, "y ~ x + I(2 * x) + z + copy").mle().marginal_effects()
    assert_allclose(found.loc[["x"]], expected, rtol=1e-3)
    assert found.loc[["z", "copy"]].isna().all(axis=None)


def test_a_prior_gives_effects_with_more_columns_than_rows_and_with_full_cells():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(12, 20))).add_prefix("x")
    table = table.assign(year=[2020, 2021] * 6, arm=[*"aabbcc"] * 2)
    fit = br.Model("x0 ~ . + year:arm", table, prior=br.Gaussian(lam=1)).map()
    assert fit.marginal_effects()["estimate"].notna().all()
