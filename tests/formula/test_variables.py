from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import bayesreg as br
from bayesreg import InputError
from bayesreg.formula.from_formula import design_from_formula

TABLE = pd.DataFrame(
    {
        "y": [1.0, 2.5, 0.5, 4.0, 3.0, 2.0, 7.0],
        "x": [0.1 + 0.2, 2.0, np.nan, 4.0, 5.0, 1.5, 3.0],
        "n": [1, 2, 10, 10, 2, 1, 2],
        "flag": [True, False, True, True, False, False, True],
        "site": ["south", "north", "north", None, "south", "north", "south"],
    }
)
FORMULA = "y ~ x + C(n) + flag + site + I(site == 'south'):n"


def as_text(column):
    return column.map(lambda cell: "" if pd.isna(cell) else f" {cell} ")


CONTAINERS = {
    "object": lambda t: t.astype(object),
    "nullable": lambda t: t.convert_dtypes(),
    "arrow dtypes": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda t: t.astype({"site": "category"}),
    "padded text": lambda t: t.assign(**{k: as_text(t[k]) for k in ("y", "x", "n", "site")}),
    "decimal": lambda t: t.assign(y=t.y.map(Decimal)),
    "polars": pl.from_pandas,
    "arrow table": pa.Table.from_pandas,
    "dict": lambda t: t.to_dict("list"),
    "records": lambda t: t.to_dict("records"),
    "one label for all rows": lambda t: t.set_axis([0] * len(t)),
}


@pytest.mark.parametrize("store", CONTAINERS.values(), ids=CONTAINERS)
def test_every_way_to_store_a_table_gives_the_same_design(store):
    plain, stored = design_from_formula(FORMULA, TABLE), design_from_formula(FORMULA, store(TABLE))
    assert stored.encoder.columns == plain.encoder.columns
    assert_array_equal(stored.rows.X, plain.rows.X)
    assert_array_equal(stored.rows.y, plain.rows.y)
    complete = TABLE.dropna()
    assert_array_equal(plain.encoder.encode(store(complete)).block.X, plain.rows.X)
    assert_array_equal(stored.encoder.encode(complete).block.X, plain.rows.X)


@given(st.permutations(range(len(TABLE))), st.permutations(list(TABLE)))
def test_the_order_of_rows_and_columns_does_not_matter(rows, names):
    plain, mixed = (design_from_formula(FORMULA, t) for t in (TABLE, TABLE.loc[rows, names]))
    assert_array_equal(mixed.rows.X[np.argsort(mixed.index)], plain.rows.X)


def test_the_callers_table_and_the_design_are_independent():
    table = TABLE.dropna().astype({"n": str})
    before, design = table.copy(), design_from_formula("y ~ .", table)
    pd.testing.assert_frame_equal(table, before)
    table.loc[:, ["x", "y"]] = 0.0
    assert_array_equal(design.rows.X[:, 0], before.x)
    assert_array_equal(design.rows.y, before.y)
    assert_array_equal(design.table.x, before.x)


@pytest.mark.parametrize("term", ["x", "scale(x)", "poly(x, 2)", "I(x > 1)", "n + offset(x)"])
def test_a_row_with_a_gap_is_dropped_before_any_transform(term):
    design = design_from_formula(f"y ~ {term}", TABLE)
    assert (design.dropped, list(design.index)) == (1, [0, 1, 3, 4, 5, 6])
    assert_array_equal(design.rows.X, design_from_formula(f"y ~ {term}", TABLE.drop(2)).rows.X)


def test_a_weight_of_zero_deletes_its_row_and_level_without_counting_as_a_gap():
    design = design_from_formula("y ~ C(n)", TABLE, weights=[1, 1, 0, 0, 2, np.nan, 1])
    assert design.encoder.columns == ("C(n)[T.2]",)
    assert (design.dropped, list(design.rows.weights)) == (1, [1, 1, 2, 1])


def test_the_reference_is_an_observed_level_in_the_declared_order():
    site = pd.Categorical(TABLE.site, ["east", "south", "north"])
    design = design_from_formula("y ~ site + one", TABLE.assign(site=site, one="a"))
    assert design.encoder.columns == ("site[T.north]",)
    assert design.notes == (
        "Levels of site left out because no row has them: 1.",
        "one has the single level 'a', and so no contrast.",
    )


def test_letter_case_needs_a_declared_factor():
    table = TABLE.assign(gene=["AA", "Aa", "aa", "AA", "Aa", "aa", "AA"])
    with pytest.raises(InputError, match=r"'AA' and 'Aa'.*C\(gene\)"):
        design_from_formula("y ~ gene", table)
    for term, data in [("C(gene)", table), ("gene", table.astype({"gene": "category"}))]:
        assert design_from_formula(f"y ~ {term}", data).encoder.levels == {
            "gene": ("AA", "Aa", "aa")
        }


def test_codes_in_c_keep_their_spelling():
    table = TABLE.assign(code=["01", "10", "2", "01", "10", "2", "2"])
    assert design_from_formula("y ~ C(code)", table).encoder.levels == {"code": ("01", "2", "10")}


def test_an_ordered_factor_compares_by_its_order_in_new_rows_too():
    grade = pd.Categorical(["low", "mid", "high"] * 2 + ["low"], ["low", "mid", "high"], True)
    encoder = design_from_formula("y ~ I(grade >= 'mid')", TABLE.assign(grade=grade)).encoder
    assert_array_equal(encoder.encode({"grade": ["high", "low"]}).block.X, [[1], [0]])


@pytest.mark.parametrize(
    ("term", "cells", "message"),
    [
        ("v", [1, 2, np.inf, 4, 5, 6, 7], "'v' is inf in row 2"),
        ("v", [1, 2, 1e200, 4, 5, 6, 7], "'v' is 1e\\+200 in row 2"),
        ("log(v)", [1, 0, 3, -4, 5, 6, 7], r"log\(v\).* in rows 1, 3"),
        ("scale(log(v))", [1, 0, 3, 4, 5, 6, 7], r"log\(v\) is -inf in row 1,"),
        ("I(log(v) > 1)", [1, -2, 3, 4, 5, 6, 7], "is nan in row 1,"),
        ("C(log(v) > 1)", [1, -2, 3, 4, 5, 6, 7], "no value in row 1"),
        ("n + offset(log(v))", [1, 0, 3, 4, 5, 6, 7], "-inf in row 1"),
        ("v", ["1", "2", "n/a?", "4", "5", "6", "7"], r"'n/a\?' in row 2.*C\(v\)"),
        ("v", ["1,5", "2,5", "3,1", "4,0", "5,5", "6,1", "7,2"], "'1,5'.*decimal point"),
        ("v", [[1]] * 7, "holds lists"),
        ("v", [1j] * 7, "complex"),
        ("v", [None] * 7, r"none of the 7 rows.*'v' \(7\)"),
        ("v", pd.date_range("2020", periods=7), "v holds dates"),
        (".", pd.date_range("2020", periods=7), "'v', which holds dates"),
        (".", ["2020-01-01"] * 4 + ["2020-01-02"] * 3, "'v', which holds dates"),
        (".", list("abcdefg"), r"'v', which looks like an ID.*`\. - v`"),
    ],
)
def test_odd_cells_are_refused_by_column_and_row(term, cells, message):
    with pytest.raises(InputError, match=message):
        design_from_formula(f"y ~ {term}", TABLE.assign(v=cells))


def test_a_long_column_of_text_is_read_to_the_last_digit_and_the_last_row():
    x = np.random.default_rng(0).normal(size=3000)
    table = pd.DataFrame({"y": x, "x": x.astype(str)})
    assert_array_equal(design_from_formula("y ~ x", table).rows.X[:, 0], x)
    table.loc[2999, "x"] = "?"
    with pytest.raises(InputError, match=r"'\?' in row 2999"):
        design_from_formula("y ~ x", table)


def test_a_numbered_id_is_refused_unless_it_is_named():
    table = TABLE[["y", "n"]].assign(patient_id=range(7), year=range(2001, 2008))
    with pytest.raises(InputError, match="'patient_id', which looks like an ID"):
        design_from_formula("y ~ .", table)
    assert len(design_from_formula("y ~ . + patient_id", table).encoder.columns) == 3


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (TABLE[:0], {}, "no rows"),
        ("table.csv", {}, "read_table"),
        (
            TABLE.set_axis(["y", "n", "n", "flag", "site"], axis=1),
            {},
            "several columns are called 'n'",
        ),
        (TABLE, {"weights": "flg"}, "Did you mean 'flag'"),
        (TABLE, {"weights": [1, 2]}, "2 values, but the data have 7 rows"),
        (TABLE, {"weights": -TABLE.n}, "0 or more, but is -1"),
        (TABLE, {"offset": TABLE.y[::-1]}, "another order"),
        (TABLE, {"functions": {"f": 3}}, "functions must be"),
    ],
)
def test_unusable_tables_and_arguments_are_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        design_from_formula("y ~ n", data, **options)


def test_the_readers_notes_on_used_columns_are_passed_on():
    table = TABLE.copy()
    table.attrs["notes"] = {"": "A title was skipped.", "x": "About x.", "n": "About n."}
    assert design_from_formula("y ~ x", table).notes == ("A title was skipped.", "About x.")


def test_steps_with_an_open_top_are_a_factor_and_a_capped_number_is_not():
    y = np.arange(40.0) % 7
    fit = br.Model("y ~ children", {"y": y, "children": ["0", "1", "2", "3+"] * 10}).mle()
    assert list(fit.coef.index[1:]) == ["children[T.1]", "children[T.2]", "children[T.3+]"]
    with pytest.raises(br.InputError, match=r"90\+"):
        br.Model("y ~ age", {"y": y, "age": [*map(str, range(51, 90)), "90+"]})
