"""What a user may change about a table without changing any prediction."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesreg as br

SEEDS = st.integers(0, 2**16)
UNITS = st.integers(-8, 8).map(lambda power: 1.7 * 10.0**power)
FAMILIES = st.sampled_from(["linear", "logistic", "poisson", "robust", "multinomial"])
METHODS = st.sampled_from([br.Flat(), br.Gaussian(), br.Laplace(), br.ElasticNet()])


def table_for(family, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"a": rng.normal(size=90), "b": rng.integers(0, 9, 90)})
    table["g"], table["fold"] = rng.choice(["p", "q"], 90), np.arange(90) % 3
    noisy = table.a + 0.2 * table.b + 2 * rng.normal(size=90)
    outcomes = {"logistic": noisy > 1, "poisson": noisy.clip(0).round()}
    outcomes["multinomial"] = pd.qcut(noisy, 3, labels=False)
    return table.assign(y=outcomes.get(family, noisy))


def predictions(table, family, prior, new=None):
    """Means and whatever bounds the fit gives. Lambda is cross-validated on fixed folds."""
    model = br.Model("y ~ .", table, family, prior, folds="fold")
    fit = model.mle() if prior == br.Flat() else model.map()
    return fit.predict(table if new is None else new).drop(columns="label", errors="ignore")


@given(FAMILIES, METHODS, SEEDS, UNITS, UNITS, st.floats(-1e3, 1e3))
def test_units_and_origins_change_no_prediction(family, prior, seed, x_unit, y_unit, origin):
    table = table_for(family, seed)
    y_unit, y_origin = (y_unit, origin) if family in ("linear", "robust") else (1, 0)
    changed = table.assign(a=(table.a + origin) * x_unit, y=(table.y + y_origin) * y_unit)
    found = predictions(changed, family, prior) / y_unit - y_origin
    assert_allclose(found, predictions(table, family, prior), atol=1e-5)


@given(FAMILIES, METHODS, SEEDS, st.permutations(["a", "b", "g", "fold", "y"]))
def test_the_order_of_rows_and_columns_changes_no_prediction(family, prior, seed, columns):
    table = table_for(family, seed)
    shuffled = table.sample(frac=1, random_state=seed)[columns]
    found = predictions(shuffled, family, prior, table)
    assert_allclose(found, predictions(table, family, prior), atol=1e-5)


@given(
    FAMILIES,
    SEEDS,
    st.sampled_from(["Float64", "float64[pyarrow]", object, str]),
    st.sampled_from(["int8", "uint64", "Int32", "float32", "int64[pyarrow]", "string"]),
    st.sampled_from([object, "category", "string", "string[pyarrow]"]),
)
def test_dtypes_change_no_prediction(family, seed, real, whole, text):
    table, prior = table_for(family, seed), br.Laplace(lam=0.02)
    changed = table.astype({"a": real, "b": whole, "g": text})
    right = predictions(table, family, prior)
    assert_allclose(predictions(changed, family, prior, table), right, atol=1e-9)
    assert_allclose(predictions(table, family, prior, changed), right, atol=1e-9)


@pytest.mark.parametrize("prior", [br.Gaussian(), br.Laplace(), br.Horseshoe()], ids=repr)
@settings(max_examples=3)
@given(SEEDS, UNITS, UNITS)
def test_units_change_the_posterior_by_monte_carlo_error_only(prior, seed, x_unit, y_unit):
    table = table_for("linear", seed)
    changed = table.assign(a=(table.a + 5) * x_unit, y=table.y * y_unit)
    first, second = (
        br.Model("y ~ a + b + g", each, prior=prior).sample(seed=1).predict(each)
        for each in (table, changed)
    )
    width = (first.mean_upper - first.mean_lower).max()
    assert_allclose(second / y_unit, first, atol=0.08 * width)
