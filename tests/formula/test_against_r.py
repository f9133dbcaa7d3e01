"""A few of R 4.5's fits. `tests/validation/formulas.py` compares hundreds."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br

TABLE = br.datasets.titanic().dropna(subset=["age", "fare"])
TABLE = TABLE.assign(
    male=TABLE.sex == "male", floor=TABLE.age.clip(lower=25), ceiling=TABLE.age.clip(upper=30)
)


@pytest.mark.parametrize(
    ("right", "rank", "deviance"),
    [
        ("male / age", 4, 2981728.8),
        ("age %in% sex", 3, 2981780.073),
        ("pclass * age %in% sex", 6, 2091675.499),
        ("0 + male + age", 3, 3010197.789),
        ("I(age > 30):pclass", 3, 2204532.333),
        ("bs(floor, df=6)", 7, 3099624.858),
        ("bs(ceiling, df=6)", 7, 3152705.336),
        ("ns(floor, df=4)", 5, 3109437.056),
    ],
)
def test_the_fit_is_that_of_lm(right, rank, deviance):
    fit = br.Model(f"fare ~ {right}", TABLE).mle()
    assert (fit.df, fit.deviance) == pytest.approx((rank, deviance), rel=1e-9)


@pytest.mark.parametrize("dtype", [bool, "boolean", object])
def test_true_and_false_nest_alike_in_any_container(dtype):
    table = TABLE[["fare", "male", "age"]].astype({"male": dtype}).sort_values("male")
    with dask.config.set({"dataframe.convert-string": False}):
        for data in (table, dd.from_pandas(table, 3, sort=False)):
            for right, deviance in {"male / age": 2981728.8, "0 + male + age": 3010197.789}.items():
                assert br.Model(f"fare ~ {right}", data).mle().deviance == pytest.approx(deviance)


def test_true_and_false_stay_one_column_where_that_is_the_same_model():
    assert br.Model("fare ~ male * age", TABLE).mle().encoder.columns == ("male", "age", "male:age")
    dummies = pd.get_dummies(TABLE.sex).assign(fare=TABLE.fare)
    means = br.Model("fare ~ 0 + female + male", dummies).mle().coef
    assert means.to_dict() == pytest.approx(TABLE.groupby("sex").fare.mean().to_dict())


def test_a_natural_spline_has_the_coefficients_of_r_and_goes_on_straight():
    fit = br.Model("fare ~ ns(age, df=4)", TABLE).mle()
    assert_allclose(fit.coef, [32.478591084, -3.821314157, 33.199833346, 27.278645987, 36.99585077])
    found = fit.predict({"age": [-10, 40, 100]})["mean"]
    assert_allclose(found, [36.25546165, 45.78919369, 68.53173073])


def test_a_spline_does_not_jump_at_a_floor_or_ceiling():
    fit = br.Model("fare ~ bs(floor, df=6)", TABLE).mle()
    found = fit.predict({"floor": [24.99, 25, 25.01]})["mean"]
    assert_allclose(found, [28.89334583, 28.38542144, 27.90299131])
    # With every knot on the ceiling, a cubic is left.
    table, new = TABLE.assign(x=TABLE.age.clip(upper=15)), {"x": [14.9, 15, 15.1]}
    cubic = np.polynomial.Polynomial.fit(table.x, table.fare, 3)(np.array(new["x"]))
    assert_allclose(br.Model("fare ~ bs(x, df=6)", table).mle().predict(new)["mean"], cubic)
