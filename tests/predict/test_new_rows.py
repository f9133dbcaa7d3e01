"""What new rows must have, and what is said about them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayesreg as br

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 6)), columns=[*"abcdef"])
TABLE = X.assign(y=3 * X.b - 2 * X.e + RNG.normal(size=200), site=RNG.choice([*"pqr"], 200))
LASSO = br.Laplace(lam=0.5)
SELECTIONS = {
    "LASSO": lambda: br.Model("y ~ . + a:site + I(c**2)", TABLE, prior=LASSO).map(),
    "best subset": lambda: br.Model("y ~ .", TABLE).best_subset(max_size=2),
    "submodel": lambda: br.Model("y ~ .", TABLE).sample(seed=1).select().submodel(2),
    "arrays": lambda: br.Model.from_arrays(X, TABLE.y, prior=LASSO).map(),
}


@pytest.mark.parametrize("kind", SELECTIONS)
def test_a_selection_needs_only_its_own_columns(kind, tmp_path):
    fit = SELECTIONS[kind]()
    assert set(fit.selected) == {"b", "e"}
    fit.save(tmp_path / "fit.nc")
    coef, effects = fit.coef, fit.marginal_effects()
    expected = coef["Intercept"] + X.b * coef["b"] + X.e * coef["e"]
    gappy = TABLE.assign(a=np.nan, c=X.c.where(X.c > 0), d=1e9, site="elsewhere")
    for each in (fit, br.load(tmp_path / "fit.nc")):
        for new in (TABLE[["e", "b"]], gappy):
            assert_allclose(each.predict(new)["mean"], expected)
            assert each.predict(new).attrs["notes"] == ()
            assert_allclose(each.predictive(new).mean(), expected)
            assert_frame_equal(each.marginal_effects(data=new), effects)
            assert_allclose(each.predict_along("b", data=new), fit.predict_along("b"))
        with pytest.raises(br.InputError, match="unknown column 'e'"):
            each.predict(TABLE[["b"]])


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_a_gap_in_an_unused_column_of_a_matrix_costs_nothing(form):
    fit = br.Model.from_arrays(form(X.to_numpy()), TABLE.y, prior=LASSO).map()
    new = X[:3].to_numpy(copy=True)
    expected = fit.coef.iloc[0] + new @ fit.coef.iloc[1:]
    new[0, 0] = new[1, 1] = expected[1] = np.nan
    assert_allclose(fit.predict(form(new))["mean"], expected)


def test_a_selection_of_nothing_needs_no_column():
    for model in (br.Model("y ~ .", TABLE), br.Model.from_arrays(X, TABLE.y)):
        fit = model.with_prior(br.Laplace(lam=100)).map()
        assert_allclose(fit.predict({"other": [1, 2]})["mean"], [TABLE.y.mean()] * 2)


@pytest.mark.parametrize("outcome", ["cbind(s, n - s)", "cbind(n - s, s)", "cbind(s, n - s - 0)"])
def test_cbind_takes_its_trials_from_new_rows_without_the_successes(outcome):
    fit = br.Model(f"{outcome} ~ 1", {"s": [8, 12], "n": [20, 20]}).mle()
    assert fit.predict({"n": [100, 10]})["successes"].tolist() == pytest.approx([50, 5])


@pytest.mark.parametrize("kind", ["table", "Dask", "arrays"])
def test_rows_far_outside_the_training_range_are_named(kind, tmp_path):
    data = dd.from_pandas(TABLE.sort_values("b"), 9, sort=False) if kind == "Dask" else TABLE
    formula = br.Model("y ~ a + tanh(b) + site", data)
    fit = (br.Model.from_arrays(X, TABLE.y) if kind == "arrays" else formula).mle()
    fit.save(tmp_path / "fit.nc")
    new = TABLE[:4].assign(b=[np.nan, 1.5 * X.b.max(), 999, -99]).set_axis([*"wxyz"])
    for each in (fit, br.load(tmp_path / "fit.nc")):
        (note,) = each.predict(new).attrs["notes"]
        assert note.startswith("b is far outside its training range in rows y, z.")
        assert each.predictive(new).notes == (note,)
        assert each.predict(TABLE).attrs["notes"] == ()


def test_every_row_of_a_long_matrix_is_held_against_the_range():
    fit, new = br.Model.from_arrays(X, TABLE.y).mle(), np.zeros((2000, 6))
    new[0, 0], new[-1, 5] = 50, -50
    first, last = fit.predict(new).attrs["notes"]
    assert first.startswith("a is far outside its training range in row 0.")
    assert last.startswith("f is far outside its training range in row 1999.")


def test_the_saved_range_does_not_give_a_row_away():
    moved = TABLE.assign(b=X.b.mask(X.b == X.b.max(), X.b.max() + 0.01))
    limits = (br.Model("y ~ b", t).problem.design.encoder.limits.tolist() for t in (TABLE, moved))
    assert next(limits) == next(limits)


def test_new_rows_have_the_missing_codes_of_the_training_file(tmp_path):
    TABLE.assign(a=X.a.mask(X.index == 0, -99)).to_csv(tmp_path / "train.csv", index=False)
    train = br.read_table(tmp_path / "train.csv", missing=["-99"])
    for model in (br.Model("y ~ a", train), br.Model.from_arrays(train[["a"]], train.y)):
        model.mle().save(tmp_path / "fit.nc")
        found = br.load(tmp_path / "fit.nc").predict({"a": [-99, 1]})["mean"]
        assert found.isna().tolist() == [True, False]
