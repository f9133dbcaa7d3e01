import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg.mle.aliasing import aliased


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b", "c"])
    return table.assign(total=table.a + 2 * table.b + 1, y=rng.integers(0, 2, 120))


@pytest.mark.parametrize("family", ["linear", "logistic", "poisson", "robust"])
def test_an_aliased_column_is_explained_and_changes_nothing(table, family):
    fit = br.Model("y ~ a + b + total + c", table, family).mle()
    without = br.Model("y ~ a + b + c", table, family).mle()
    assert fit.aliases == {"total": ("Intercept", "a", "b")}
    assert "total (a combination of Intercept, a, b)" in " ".join(fit.notes)
    assert fit.summary().loc["total"].isna().all()
    assert_allclose(fit.summary().drop("total"), without.summary(), rtol=1e-6)
    assert_allclose(fit.predict(table)["mean_upper"], without.predict(table)["mean_upper"], 1e-6)
    assert fit.aic == pytest.approx(without.aic)


def test_an_empty_cell_of_an_interaction_has_no_estimate(titanic_train):
    rows = titanic_train.query("not (sex == 'male' and pclass == 2)")
    fit = br.Model("survived ~ sex * C(pclass)", rows).mle()
    assert list(fit.coef.index[fit.coef.isna()]) == ["sex[T.male]:C(pclass)[T.2]"]
    assert "zero in every row" in fit.notes[-1]
    cell_means = rows.groupby(["sex", "pclass"]).survived.transform("mean")
    assert_allclose(fit.predict(rows)["mean"], cell_means)


def test_with_more_columns_than_rows_the_later_ones_are_aliased():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10, 30)), rng.normal(size=10)
    fit = br.Model.from_arrays(X, y).mle()
    assert list(fit.coef.notna()) == [True] * 10 + [False] * 21
    assert_allclose(fit.predict(X)["mean"], y)
    assert "se" not in fit.summary()
    assert "sigma is unknown" in str(fit)


def test_rounding_far_from_zero_does_not_hide_an_alias(table):
    table = table.assign(a=table.a + 1e9, b=table.b * 1e-12)
    fit = br.Model("c ~ a + b + I(a / 3)", table).mle()
    assert fit.aliases == {"I(a / 3)": ("a",)}


@given(st.integers(0, 10**6), st.integers(3, 12), st.integers(2, 12))
def test_a_column_is_aliased_just_when_it_adds_no_rank(seed, rows, columns):
    rng = np.random.default_rng(seed)
    X = rng.integers(-2, 3, (rows, 4)) @ rng.integers(-1, 2, (4, columns))
    fit = br.Model.from_arrays(X, rng.normal(size=rows)).mle()
    design = np.c_[np.ones(rows), X]
    ranks = [np.linalg.matrix_rank(design[:, : j + 1]) for j in range(columns + 1)]
    assert list(fit.coef.isna()[1:]) == list(np.diff(ranks) == 0)


def test_a_penalised_column_takes_no_part_in_an_alias(table):
    problem = br.Model("y ~ a + b + total", table).problem
    assert list(aliased(problem, np.ones(4, bool))) == [False, False, False, True]
    assert not aliased(problem, np.array([True, False, True, True])).any()
