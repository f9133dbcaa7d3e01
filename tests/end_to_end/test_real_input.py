"""The faults that real input has, through the formula, arrays, estimators and command line."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import bayesreg as br


def through(*fronts):
    return pytest.mark.parametrize("front", fronts)


WITH_FORMULA = through("formula", "command")
BUT_ESTIMATOR = through("formula", "arrays", "command")


def expected(table, kind=sm.OLS):
    model = kind(table.y.astype(float), sm.add_constant(table.drop(columns="y").astype(float)))
    return model.fit(**({} if kind is sm.OLS else {"disp": 0})).params.to_numpy()


def refused(cause):
    return pytest.raises(br.InputError, match=cause)


def test_every_coding_of_a_binary_outcome_gives_one_fit(fit, binary):
    y = binary.y
    words = y.map({0: "no", 1: "yes"})
    for coded in y, y == 1, (y == 1).astype("boolean"), y + 1, words:
        assert_allclose(fit(binary.assign(y=coded)).coef, expected(binary, sm.Logit), rtol=1e-6)
    assert "y = yes" in str(fit(binary.assign(y=words)).result)


@BUT_ESTIMATOR
def test_the_event_is_known_or_asked_for(fit, binary):
    right = expected(binary, sm.Logit)
    german = binary.y.map({0: "nein", 1: "ja"}).mask(binary.index < 30, lambda y: y.str.upper())
    assert_allclose(fit(binary.assign(y=german)).coef, right, rtol=1e-6)
    unclear = binary.assign(y=binary.y.map({0: "control", 1: "case"}))
    with refused("event.'case'"):
        fit(unclear)
    assert_allclose(fit(unclear, event="case").coef, right, rtol=1e-6)
    with refused(r"'maybe' \(1 row\)"):
        fit(binary.assign(y=["maybe", *["no", "yes"] * 59, "no"]))


def test_an_outcome_of_one_class_is_refused(fit, binary):
    with refused("one class only: .?yes"):
        fit(binary.assign(y="yes"))


@BUT_ESTIMATOR
def test_an_incomplete_row_is_dropped_and_counted(fit, linear):
    fitted = fit(linear.assign(a=linear.a.mask(linear.index < 3)))
    assert_allclose(fitted.coef, expected(linear[3:]))
    assert "3 dropped" in str(fitted.result)


@WITH_FORMULA
def test_missing_values_go_before_transforms_and_unused_ones_do_not_matter(fit, linear):
    gaps = linear.assign(a=linear.a.mask(linear.index < 3), unused=np.nan)
    formula = "y ~ scale(a) + poly(b, 2) + I(a > 1)"
    assert_allclose(fit(gaps, formula=formula).coef, fit(linear[3:], formula=formula).coef)


def test_infinity_and_stray_text_are_refused(fit, linear):
    with refused("inf"):
        fit(linear.assign(a=linear.a.mask(linear.index == 5, np.inf)))
    with refused(r"n/a\?"):
        fit(linear.assign(a=linear.a.astype(str).mask(linear.index == 5, "n/a?")))


@pytest.mark.parametrize("dtype", [object, "Float64", "float64[pyarrow]", "string", "float32"])
def test_the_dtype_changes_neither_the_fit_nor_the_callers_table(fit, linear, dtype):
    table = linear.astype({"a": dtype, "b": dtype})
    before = table.copy()
    assert_allclose(fit(table).coef, expected(linear), rtol=1e-6)
    pd.testing.assert_frame_equal(table, before)


@through("formula", "arrays", "estimator")
def test_a_polars_frame_fits_the_same(fit, linear):
    assert_allclose(fit(pl.from_pandas(linear)).coef, expected(linear))


@WITH_FORMULA
@pytest.mark.parametrize(
    ("formula", "column", "cause"),
    [
        ("y ~ log(b)", None, r"log\(b\).* rows? "),
        ("y ~ a + bb", None, "Did you mean 'b'"),
        ("y ~ a**2", None, r"I\(a ?\*\* ?2\)"),
        ("y ~ a^2", None, r"I\(a ?\*\* ?2\)"),
        ("y ~ c", ["Aa", "AA"] * 60, "letter case"),
        ("y ~ .", [f"P{k}" for k in range(120)], "'c'"),
        ("y ~ .", pd.date_range("2020", periods=120), "'c'"),
    ],
)
def test_a_doubtful_formula_or_column_is_refused_by_name(fit, linear, formula, column, cause):
    with refused(cause):
        fit(linear.assign(c=column), formula=formula)


@WITH_FORMULA
def test_padded_levels_are_one_level(fit, linear):
    table = linear.assign(c=["north", " north ", "south ", "south"] * 30)
    assert_allclose(fit(table).coef, expected(linear.assign(c=[0, 0, 1, 1] * 30)))


def test_awkward_names_survive_summary_arviz_and_saving(fit, linear):
    names = ["body mass", "a-b", "mg/l", "Größe", "2nd", "class", "C", "sigma", "chain", "<b>x</b>"]
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(120, 10)), columns=names)
    result = fit(noise.assign(y=linear.y), "posterior").result
    result.save("named.nc")
    for each in result, br.load("named.nc"):
        assert list(each.summary().index[1:11]) == names
        assert list(each.to_arviz().posterior["term"].values[1:]) == names
        assert "<b>x" not in each._repr_html_()


def test_separation_stops_the_mle_but_not_a_prior(fit, binary):
    separated = binary.assign(y=(binary.a > 0).astype(int))
    with refused(r"separat.*Firth"):
        fit(separated)
    assert 1 < fit(separated, "map").coef[1] < 20


def test_collinear_and_constant_columns_are_named_and_do_no_harm(fit, linear):
    table = linear.assign(total=linear.a + linear.b, same=7.0)
    fitted = fit(table)
    assert_allclose(fitted.coef[:3], expected(linear))
    assert np.isnan(fitted.coef[3])
    assert all(name in " ".join(fitted.result.notes) for name in ("total", "same"))
    assert_allclose(fit(table, "posterior").predict(table), fitted.predict(table), atol=0.1)


def test_tiny_and_far_off_predictors_are_kept_and_printed(fit, linear):
    table = linear.assign(a=linear.a * 1e-12, b=linear.b + 1e9)
    assert_allclose(fit(table).coef[1:], expected(linear)[1:] * [1e12, 1], rtol=1e-6)
    assert "e-05" in str(fit(linear.assign(a=linear.a * 5e4)).result)


def test_more_predictors_than_rows_can_be_fitted(fit):
    wide = pd.DataFrame(np.random.default_rng(2).normal(size=(40, 3000))).add_prefix("x")
    coef = fit(wide.assign(y=5 * wide.x7), "map", lam=0.5).coef
    assert np.flatnonzero(coef[1:]).tolist() == [7]


@WITH_FORMULA
def test_a_model_may_lack_predictors_or_the_intercept(fit, linear):
    a, y = linear.a, linear.y
    assert_allclose(fit(linear, formula="y ~ 1").coef, [y.mean()])
    assert_allclose(fit(linear, formula="y ~ 0 + a").coef, [a @ y / (a @ a)])


@pytest.mark.parametrize(
    ("method", "tolerance"), [("mle", 1e-8), ("map", 1e-6), ("posterior", 0.04)]
)
def test_weights_are_repeated_rows(fit, binary, method, tolerance):
    weights = np.arange(120) % 4
    weighted = fit(binary.assign(w=weights), method, weights="w")
    repeated = fit(binary.loc[binary.index.repeat(weights)], method)
    assert_allclose(weighted.coef, repeated.coef, atol=2 * tolerance)
    assert weighted.result.n == 180


def test_cross_validation_copes_with_three_sorted_events_but_not_with_one(fit, linear):
    assert fit(linear.assign(y=[1] * 3 + [0] * 117), "map", lam="cv").result.lam > 0
    with refused("in one fold"):
        fit(linear.assign(y=[1] + [0] * 119), "map", lam="cv")


@BUT_ESTIMATOR
def test_new_rows_are_matched_by_name_and_keep_their_places(fit, linear):
    fitted = fit(linear)
    new = pd.DataFrame({"note": "x", "b": [1, 2, 3], "a": [0.5, np.nan, -1]}, index=[9, 2, 2])
    right = np.column_stack([np.ones(3), new.a, new.b]) @ expected(linear)
    for rows in (3, 1, 0):
        assert_allclose(fitted.predict(new[:rows]), right[:rows])
    with refused("'a'"):
        fitted.predict(new.drop(columns="a"))


@WITH_FORMULA
def test_new_rows_get_the_training_levels(fit, linear):
    table = linear.assign(site=["north", "south", "west"] * 40)
    fitted = fit(table, formula="y ~ site * scale(a)")
    assert_allclose(fitted.predict(table[2::3]), fitted.predict(table)[2::3])
    with refused("'east'.*north, south, west"):
        fitted.predict(table.assign(site="east"))


def test_a_seed_repeats_the_draws_and_the_global_generator_rests(fit, linear):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first = fit(linear, "posterior", seed=None).result
    again = fit(linear, "posterior", seed=first.seed).result
    assert_array_equal(first.draws["coef"], again.draws["coef"])
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@through("command")
def test_text_in_csv_output_stays_text(fit, run, binary):
    fit(binary.assign(y=binary.y.map({0: "@no", 1: "=1+1"})), event="=1+1")
    pd.DataFrame({"+id": ["-x", "ok"], "a": [9, -9], "b": 0}).to_csv("new.csv", index=False)
    run("predict", "fit.nc", "new.csv", "--keep", "+id", "--keep", "a", "-o", "out.csv")
    rows = list(csv.reader(Path("out.csv").read_text().splitlines()))
    assert [[*row[:2], row[-1]] for row in rows] == [
        ["'+id", "a", "label"],
        ["'-x", "9", "'=1+1"],
        ["ok", "-9", "'@no"],
    ]


@pytest.mark.parametrize("name", ["german.csv", "t.xlsx", "t.dta", "t.parquet"])
def test_the_command_fits_the_same_from_any_file(run, study, name):
    german = {"sep": ";", "decimal": ",", "encoding": "utf-16"}
    write = {"csv": study.to_csv, "xlsx": study.to_excel, "parquet": study.to_parquet}
    if name.endswith("dta"):
        study.to_stata(name, write_index=False)
    else:
        write[name.split(".")[1]](name, **german if name.endswith("csv") else {})
    found = run("fit", name, "treated ~ .", "--method", "map", "--lam", 0.1, "--json").json
    right = br.Model("treated ~ .", study, prior=br.Gaussian(lam=0.1)).map().coef
    assert found["coef"] == pytest.approx(right.to_dict())


def test_the_summary_tells_which_tokens_were_missing_and_which_were_labels(run, linear):
    table = linear.assign(a=linear.a.mask(linear.index < 2), region=["NA", "EU"] * 60)
    table.to_csv("t.csv", index=False, na_rep="n/a")
    line = "fit", "t.csv", "y ~ .", "--method", "mle"
    printed = run(*line).out
    assert all(text in printed for text in ("'n/a' (2)", "kept as a label: 'NA'", "region[T.NA]"))
    assert run(*line, "--missing", "region=NA", "--json").json["n"] == 59
