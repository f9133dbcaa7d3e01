"""A fit neither follows the caller's table nor keeps what was filtered out of it."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import bayesreg as br


@pytest.mark.parametrize("rows", [50, 500_000])
def test_editing_the_table_changes_no_existing_fit(rows):
    buffer = np.random.default_rng(0).uniform(1, 2, (rows, 4))
    table = pd.DataFrame(buffer, columns=[*"yabc"], copy=False)
    model = br.Model("y ~ a + b + a:scale(c)", table, folds=2)
    fit = model.mle()
    before = fit.marginal_effects(), model.cv(lams=[0.1, 1]).table
    buffer **= 3
    assert table.a.max() > 2
    assert_array_equal(fit.marginal_effects(), before[0])
    assert_array_equal(model.cv(lams=[0.1, 1]).table, before[1])


def test_a_polars_categorical_is_sorted_and_an_enum_keeps_its_order():
    labels = ["south", "north", "east"] * 4
    for dtype, levels in [
        (pl.Categorical, ("east", "north", "south")),
        (pl.Enum(["north", "south", "east"]), ("north", "south", "east")),
    ]:
        table = pl.DataFrame({"y": np.arange(12.0), "site": pl.Series(labels, dtype=dtype)})
        assert br.Model("y ~ site", table).problem.design.encoder.levels == {"site": levels}
        classes = br.Model.from_arrays(np.arange(12), table["site"], family="multinomial")
        assert classes.problem.design.encoder.outcome.classes == levels


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("right", ["ward", "C(ward)", "I(ward == 'south')"])
def test_levels_that_were_filtered_out_are_named_nowhere(right, ordered, tmp_path):
    levels = ["north", "hospice", "south"]
    table = pd.DataFrame({"ward": pd.Categorical(levels * 10, levels, ordered), "y": range(30)})
    table = table[table.ward != "hospice"]
    fit, path = br.Model(f"y ~ {right}", table).mle(), tmp_path / "fit.nc"
    br.Model(f"y ~ {right}", dd.from_pandas(table, 2)).mle().save(path)
    written = [str(fit).encode(), path.read_bytes()]
    for each in (fit, br.load(path, table)):
        each.save(path, rows=True)
        written.append(path.read_bytes())
    assert all(b"south" in text and b"hospice" not in text for text in written)


def test_an_ordered_factor_compares_with_an_unused_level_and_forgets_dropped_rows(tmp_path):
    stage = pd.Categorical([*"aacc", "d"], [*"abcd"], ordered=True)
    table = pd.DataFrame({"stage": stage, "y": [1, 2, 5, 8, np.nan]})
    br.Model("y ~ I(stage > 'b')", table).mle().save(tmp_path / "fit.nc")
    fit = br.load(tmp_path / "fit.nc", table)
    assert fit.predict({"stage": [*"abc"]})["mean"].tolist() == pytest.approx([1.5, 1.5, 6.5])
