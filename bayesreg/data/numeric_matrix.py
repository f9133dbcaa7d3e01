"""A private float64 copy of the user's numbers, made at about the speed of memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.columns import (
    NUMERIC_KINDS,
    all_finite,
    as_numbers,
    is_numeric,
    refuse_non_finite,
)
from bayesreg.data.frames import as_frame, is_table, positions, take_columns
from bayesreg.errors import InputError
from bayesreg.machine import require_memory


def empty_matrix(rows: int, columns: int, by_column: bool = False) -> Array:
    """A matrix of zeros, unless it cannot fit."""
    purpose = f"A design of {rows:,} rows and {columns:,} columns"
    require_memory(8.0 * rows * columns, purpose, "Use fewer terms, or a Dask frame.")
    return np.zeros((rows, columns), order="F" if by_column else "C")


def row_slices(rows: int, columns: int) -> Iterator[slice]:
    """Stretches of rows that are long enough to repay a call to pandas."""
    size = max(1_000_000 // (columns + 10), 4096)
    return (slice(start, start + size) for start in range(0, rows, size))


def copy_tiles(target: Array, source: Array) -> None:
    """Copy a matrix. Tables are stored by column, and turning them is quickest in small tiles."""
    turned = source.strides[0] < source.strides[1] and target.strides[0] > target.strides[1]
    if not turned or source.size < 50_000:
        target[...] = source
        return
    width = min(source.shape[1], 256)
    height = 65_536 // width
    for row in range(0, len(source), height):
        for column in range(0, source.shape[1], width):
            tile = slice(row, row + height), slice(column, column + width)
            target[tile] = source[tile]


def widened(X: Any, places: Array, width: int, sparse: bool = False) -> Any:
    """The columns of X at some places, in rising order, in a wider matrix of zeros."""
    if sparse or scipy.sparse.issparse(X):
        X = scipy.sparse.csr_array(X)
        return scipy.sparse.csr_array((X.data, places[X.indices], X.indptr), (X.shape[0], width))
    wide = empty_matrix(len(X), width)
    wide[:, places] = X
    return wide


def odd_columns(frame: pd.DataFrame) -> list[str]:
    """The columns that are not stored as numbers."""
    pairs = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
    return [name for name, dtype in pairs if dtype.kind not in NUMERIC_KINDS]


def numeric_matrix(X: Any, width: int = 1) -> tuple[Any, pd.Index]:
    """X as a C-ordered or CSR array, and its index. A vector is one row if `width` is above 1."""
    if scipy.sparse.issparse(X):
        matrix = _sparse(X.reshape(1, -1) if X.ndim == 1 else X)
        return matrix, pd.RangeIndex(matrix.shape[0])
    if isinstance(X, pd.Series) and width == 1:
        X = X.to_frame()
    if is_table(X):
        return _from_frame(as_frame(X))
    try:
        array = np.asanyarray(X)
    except ValueError:
        raise InputError("the rows of X differ in length.") from None
    if array.ndim == 1:
        array = array.reshape((-1, width) if width == 1 or not array.size else (1, -1))
    if array.ndim != 2:
        raise InputError(f"X must have rows and columns, but has the shape {array.shape}.")
    if not is_numeric(array.dtype) or isinstance(array, np.ma.MaskedArray):
        return _from_frame(pd.DataFrame(array).add_prefix("x"))
    matrix = empty_matrix(*array.shape)
    copy_tiles(matrix, np.asarray(array))
    return matrix, pd.RangeIndex(len(matrix))


def _sparse(X: Any) -> Any:
    if not is_numeric(X.dtype):
        raise InputError(f"X must hold real numbers, not {X.dtype}.")
    require_memory(16.0 * (X.nnz + X.shape[0]), "A copy of the sparse matrix", "Use fewer rows.")
    matrix = scipy.sparse.csr_array(X, dtype=float, copy=True)
    matrix.sum_duplicates()
    return matrix


def _from_frame(frame: pd.DataFrame) -> tuple[Array, pd.Index]:
    matrix = empty_matrix(*frame.shape)
    if odd := odd_columns(frame):
        frame, remedy = frame.copy(deep=False), " For factors, use br.Model(formula, data)."
        for name in odd:
            frame[name] = as_numbers(frame[name], remedy)
    for rows in row_slices(*frame.shape):
        copy_tiles(matrix[rows], table_numbers(frame.iloc[rows]))
    return matrix, frame.index


def table_numbers(frame: pd.DataFrame) -> Array:
    """A table of numeric columns as floats: a view where pandas can give one."""
    try:
        return frame.to_numpy(float)
    except (TypeError, ValueError):  # nullable columns with a gap
        return frame.to_numpy(float, na_value=np.nan)


def named_numbers(frame: pd.DataFrame, names: Sequence[str]) -> Array:
    """The same for some of its columns."""
    if len(names) > 4:
        return table_numbers(take_columns(frame, positions(frame, names)))
    # One by one, a few columns come sooner than a table of them.
    return np.array([as_numbers(frame[name]) for name in names]).reshape(len(names), len(frame)).T


def missing_rows(X: Any, names: Sequence[str], index: pd.Index) -> Array:
    """Which rows hold a NaN. An infinite number is refused."""
    missing = np.zeros(X.shape[0], bool)
    if scipy.sparse.issparse(X):
        if not all_finite(X.data):
            missing[X.tocoo().row[np.isnan(X.data)]] = True
            refuse_non_finite_columns(X[~missing], names, index[~missing])
        return missing
    if not all_finite(X):
        for rows in row_slices(*X.shape):
            missing[rows] = np.isnan(X[rows]).any(axis=1)
            complete = ~missing[rows]
            refuse_non_finite_columns(X[rows][complete], names, index[rows][complete])
    return missing


def refuse_non_finite_columns(X: Any, names: Sequence[str], index: pd.Index) -> None:
    """Refuse a matrix that holds anything but ordinary numbers, naming a column at fault."""
    sparse = scipy.sparse.issparse(X)
    if not all_finite(X.data if sparse else X):
        # argmax stops at the first NaN.
        worst = np.abs(X.data if sparse else X).argmax()
        j = X.indices[worst] if sparse else worst % X.shape[1]
        refuse_non_finite(X[:, [j]].toarray() if sparse else X[:, j], repr(names[j]), index)
