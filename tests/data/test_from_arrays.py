import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from bayesreg import InputError
from bayesreg.data.design import design_from_encoder
from bayesreg.data.from_arrays import design_from_arrays

X = np.array([[1.0, 0, 3], [0, 5, 6], [7, 0, 0], [2, 1, 0]])
Y = np.array([1.5, 2, 4, 3])
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def dense(matrix):
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


STORES = {
    "integer": lambda x: x.astype(int),
    "float32": lambda x: x.astype(np.float32),
    "by column": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "lists": np.ndarray.tolist,
    "text": lambda x: x.astype(str),
    "nullable": lambda x: pd.DataFrame(x).convert_dtypes(),
    "polars": pl.DataFrame,
    "csc": scipy.sparse.csc_matrix,
    "coo": lambda x: scipy.sparse.coo_array(x.astype(int)),
}


@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
def test_every_way_to_store_a_matrix_gives_the_same_rows(store):
    design = design_from_arrays(store(X), Y[:, None])
    for matrix in (design.rows.X, design.encoder.encode(store(X)).block.X):
        assert matrix.dtype == float
        assert (
            matrix.format == "csr" if scipy.sparse.issparse(matrix) else matrix.flags.c_contiguous
        )
        assert_array_equal(dense(matrix), X)


def test_a_large_table_is_turned_without_loss():
    values = np.random.default_rng(0).normal(size=(4500, 300))
    assert_array_equal(design_from_arrays(pd.DataFrame(values), values[:, 0]).rows.X, values)


@pytest.mark.parametrize("store", [np.array, scipy.sparse.csr_array])
def test_later_changes_to_the_callers_arrays_do_not_reach_the_design(store):
    matrix, y, weights = store(X), Y.copy(), Y.copy()
    design = design_from_arrays(matrix, y, weights=weights)
    matrix *= 0
    y[:] = weights[:] = 0
    assert_array_equal(dense(design.rows.X), X)
    assert_array_equal([design.rows.y, design.rows.weights], [Y, Y])


@pytest.mark.parametrize(
    "store",
    [
        np.array,
        scipy.sparse.csr_array,
        np.ma.masked_invalid,
        lambda x: pd.DataFrame(x).astype("Float64"),
    ],
)
def test_a_gap_in_a_matrix_drops_its_row(store):
    matrix = store(np.where(X == 5, np.nan, X))
    design = design_from_arrays(matrix, Y)
    assert design.dropped == 1
    assert_array_equal(dense(design.rows.X), X[[0, 2, 3]])
    assert list(design.encoder.encode(matrix).complete) == [True, False, True, True]


def test_a_table_keeps_its_names_and_is_matched_by_them():
    encoder = design_from_arrays(FRAME, pd.Series(Y, name="price")).encoder
    assert (encoder.names, encoder.formula) == (("Intercept", "a", "b", "c"), "price ~ 3 columns")
    new = encoder.encode(FRAME[["c", "a", "b"]].assign(note="x", price=Y), outcome=True)
    assert_array_equal(np.c_[new.block.X, new.block.y], np.c_[X, Y])
    assert_array_equal(encoder.encode(FRAME.iloc[1, ::-1]).block.X, X[[1]])
    with pytest.raises(InputError, match="column 'b'"):
        encoder.encode(FRAME[["a", "c"]])


def test_a_vector_is_one_column_or_one_row():
    assert design_from_arrays(X[:, 0], Y).encoder.encode([1, 2, 3]).block.X.shape == (3, 1)
    encoder = design_from_arrays(X, Y).encoder
    assert encoder.encode([1, 2, 3]).block.X.shape == (1, 3)
    assert encoder.encode(X[:0]).block.X.shape == (0, 3)
    with pytest.raises(InputError, match="2 columns, but the model was fitted on 3"):
        encoder.encode(X[:, :2])


def test_a_plain_matrix_takes_a_shuffled_series_by_position():
    y = pd.Series(Y, [3, 1, 0, 2])
    encoder = design_from_arrays(X, y).encoder
    assert_array_equal(design_from_encoder(encoder, (X, y)).rows.y, Y)


@pytest.mark.parametrize(
    ("matrix", "y", "message"),
    [
        (np.where(X == 5, np.inf, X), Y, "'x1' is inf in row 1"),
        (scipy.sparse.csr_array(np.where(X == 5, np.inf, X)), Y, "'x1' is inf in row 1"),
        (X, Y[:3], "3 values, but the data have 4 rows"),
        (X, X, "one value for each row"),
        (X, None, "one value for each row"),
        (X[None], Y, "rows and columns"),
        ([[1, 2], [3]], Y[:2], "differ in length"),
        (X * 1j, Y, "complex"),
        (X[:0], Y[:0], "no rows"),
        (FRAME.assign(b="north"), Y, "'north'.*formula"),
        (FRAME.astype({"b": "category"}), Y, "'b' is categorical"),
        (FRAME.assign(Intercept=1), Y, "would be called 'Intercept'"),
        (FRAME, pd.Series(Y)[::-1], "another order"),
    ],
)
def test_unusable_arrays_are_refused(matrix, y, message):
    with pytest.raises(InputError, match=message):
        design_from_arrays(matrix, y)
