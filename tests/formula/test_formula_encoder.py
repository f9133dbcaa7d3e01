import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesreg import InputError
from bayesreg.data.design import design_from_encoder
from bayesreg.formula.from_formula import design_from_formula

FORMULA = "survived ~ poly(age, 2) + bs(fare, df=4) + C(pclass, Sum) * sex + offset(sibsp / 10)"


@pytest.fixture
def table(titanic_train):
    return titanic_train.dropna(subset="age").assign(w=lambda t: 1 + t.parch)


@pytest.fixture
def design(table):
    return design_from_formula(FORMULA, table, weights="w")


@pytest.mark.parametrize("rows", [[], [7], [9, 3, 3, 0]])
def test_a_few_rows_in_any_shape_get_their_training_columns(design, table, rows):
    new = table.iloc[rows, ::-1].drop(columns=["survived", "w"]).assign(extra="x")
    encoded = pickle.loads(pickle.dumps(design.encoder)).encode(new)
    assert_allclose(encoded.block.X, design.rows.X[rows], atol=1e-15)
    assert_array_equal(encoded.block.offset, design.rows.offset[rows])
    assert encoded.index.equals(new.index)


def test_one_row_may_be_a_dict_or_a_series(design, table):
    for row in (table.iloc[4], table.iloc[4].to_dict()):
        assert_allclose(design.encoder.encode(row).block.X, design.rows.X[[4]])


def test_a_gap_costs_only_its_own_row(design, table):
    new = table[:4].assign(age=[22, None, 26, 35], survived=[0, 1, None, 1])
    assert list(design.encoder.encode(new).complete) == [True, False, True, True]
    scored = design.encoder.encode(new, outcome=True)
    assert list(scored.complete) == [True, False, False, True]
    assert_allclose(scored.block.X, design.rows.X[[0, 3]])
    assert not design.encoder.encode(new.assign(sex=None)).complete.any()


def test_a_spline_goes_on_beyond_the_training_range():
    encoder = design_from_formula("y ~ bs(x, degree=1)", {"y": [1, 2, 4], "x": [0, 1, 2]}).encoder
    assert_allclose(encoder.encode({"x": [-2, 6]}).block.X, [[-1], [3]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(sex="other"), "'sex' has the level 'other'.*levels: female, male"),
        (lambda t: t.assign(pclass=4), "'pclass' has the level 4.*levels: 1, 2, 3"),
        (lambda t: t.drop(columns="sibsp"), "column 'sibsp'"),
        (lambda t: t.assign(age="old"), "'age' must hold numbers"),
        (lambda t: t.assign(age=np.inf), "age is inf"),
        (lambda t: t.assign(survived=2), "'survived' has the level 2"),
    ],
)
def test_new_rows_that_the_model_cannot_read_are_refused(design, table, change, message):
    with pytest.raises(InputError, match=message):
        design.encoder.encode(change(table[:3]), outcome=True)


def test_an_offset_array_is_needed_again(table):
    encoder = design_from_formula(
        "survived ~ age + offset(fare)", table, offset=table.sibsp
    ).encoder
    assert_allclose(encoder.encode(table, offset=2).block.offset, table.fare + 2)
    with pytest.raises(InputError, match="pass offset="):
        encoder.encode(table)
    with pytest.raises(InputError, match="without offset="):
        design_from_formula("survived ~ age", table).encoder.encode(table, offset=2)


def test_trials_are_needed_only_with_the_outcome():
    table = pd.DataFrame({"s": [0, 1, 2], "f": [2, 2, 1], "x": [1, 2, 3]})
    encoder = design_from_formula("cbind(s, f) ~ x", table).encoder
    assert_array_equal(encoder.encode(table.assign(f=[2, None, 1])).block.trials, [2, 1, 3])
    assert_array_equal(encoder.encode(table[["x"]]).block.trials, [1, 1, 1])
    with pytest.raises(InputError, match="column 'f'"):
        encoder.encode(table[["s", "x"]], outcome=True)


def test_the_training_table_rebuilds_the_design(design, table):
    for data in (table, design.table):
        again = design_from_encoder(design.encoder, data)
        for name in ("X", "y", "weights", "offset"):
            assert_allclose(getattr(again.rows, name), getattr(design.rows, name))
        assert again.learns_transforms
    with pytest.raises(InputError, match="add the column 'w'"):
        design_from_encoder(design.encoder, table.drop(columns="w"))
