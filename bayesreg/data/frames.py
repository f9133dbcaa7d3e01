"""The containers that users bring, as pandas tables and columns."""

import sys
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.errors import InputError, listing, unknown


def is_partitioned(data: Any) -> bool:
    """Whether this is a Dask DataFrame. Asking does not import Dask."""
    return isinstance(data, getattr(sys.modules.get("dask.dataframe"), "DataFrame", ()))


def is_table(data: Any) -> bool:
    """Whether the data have named columns."""
    named = isinstance(data, np.ndarray) and data.dtype.names is not None
    return named or isinstance(data, Mapping) or hasattr(data, "columns")


def as_frame(data: Any) -> pd.DataFrame:
    """Read a pandas, Polars or Arrow table, a dict of columns, records or one row.

    Column names become text. The caller's table is left as it is.

    Examples
    --------
    >>> as_frame({"age": 30, "sex": "female"}).shape
    (1, 2)
    """
    frame = data if isinstance(data, pd.DataFrame) else _converted(data)
    if frame.columns.nlevels > 1:
        raise InputError("the table has several header rows. Give each column one name.")
    return frame if frame.columns.inferred_type == "string" else frame.rename(columns=str)


def _converted(data: Any) -> pd.DataFrame:
    if is_partitioned(data):
        raise InputError("this needs a table in memory. Call .compute() on the Dask frame first.")
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects()
    if is_table(data) and hasattr(data, "to_pandas"):
        frame = data.to_pandas()
        # A Polars Categorical has its levels in the order of the rows; an Enum declares its own.
        for name, dtype in zip(frame, getattr(data, "dtypes", ()), strict=False):
            if type(dtype).__name__ == "Categorical":
                labels = frame[name].cat.remove_unused_categories().cat
                frame[name] = labels.reorder_categories(sorted_levels(labels.categories), False)
        return frame
    records = isinstance(data, list) and all(isinstance(row, Mapping) for row in data)
    if not (records or is_table(data)):
        raise InputError(
            f"data must be a table with named columns, not {type(data).__name__}. "
            "Read a file with br.read_table(path); for a matrix use Model.from_arrays."
        )
    one_row = isinstance(data, Mapping) and all(map(pd.api.types.is_scalar, data.values()))
    try:
        return pd.DataFrame([data] if one_row else data)
    except (ValueError, TypeError) as error:
        raise InputError(f"the data do not form a table: {error}.") from None


def sorted_levels(labels: Collection[Any]) -> list[Any]:
    """In order of size if all are numbers, even as text; otherwise in order of their letters."""
    by_letter = sorted(labels, key=str)
    try:
        return sorted(by_letter, key=float)
    except ValueError:
        return by_letter


def positions(frame: pd.DataFrame, names: Iterable[str]) -> Array:
    """Where these columns stand in the frame; an absent or repeated name is refused."""
    names, columns = list(names), frame.columns.tolist()
    places = dict(zip(columns, range(len(columns)), strict=True))
    if len(places) < len(columns):
        repeated = sorted(set(frame.columns[frame.columns.duplicated()]).intersection(names))
        if repeated:
            raise InputError(
                f"several columns are called {listing(map(repr, repeated))}. Rename them."
            )
    try:
        return np.array([places[name] for name in names], int)
    except KeyError as error:
        raise unknown("column", error.args[0], columns) from None


def select(frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """These columns in the frame's own order, in which pandas need not copy them."""
    table = frame.copy(deep=False)
    table.attrs = {}  # pandas copies them in every step
    table.columns = frame.columns.astype(object)  # its string index makes every step slower
    return take_columns(table, np.unique(positions(table, names)))


def take_columns(frame: pd.DataFrame, places: Array) -> pd.DataFrame:
    """The columns at some positions: a view, if they are a few runs of neighbours."""
    breaks = np.flatnonzero(places[1:] - places[:-1] != 1) + 1
    if not places.size or breaks.size > min(frame.size // 100_000, 20):
        return frame.take(places, axis=1)
    if not breaks.size:
        return frame.iloc[:, places[0] : places[-1] + 1]
    return pd.concat([frame.iloc[:, x[0] : x[-1] + 1] for x in np.split(places, breaks)], axis=1)


def as_column(values: Any, name: str, index: pd.Index | None = None) -> pd.Series:
    """One value for each row of `index`, matched by position."""
    if is_table(values) and not isinstance(values, Mapping):
        frame = as_frame(values)
        values = frame.iloc[:, 0] if frame.shape[1] == 1 else frame.to_numpy()
    elif hasattr(values, "to_pandas"):
        polars = hasattr(values, "to_frame")
        values = (as_frame(values.to_frame()).iloc[:, 0] if polars else values.to_pandas()).array
    if not isinstance(values, pd.Series | pd.api.extensions.ExtensionArray):
        values = _vector(values, name)
    if index is not None and len(values) != len(index):
        raise InputError(
            f"{name} has {len(values):,} values, but the data have {len(index):,} rows."
        )
    if index is not None and isinstance(values, pd.Series):
        _refuse_reordered(values.index, index, name)
        values = values.array
    return pd.Series(values, index, name=name, copy=False)


def _vector(values: Any, name: str) -> Array:
    vector = np.array(values, object) if isinstance(values, list | tuple) else np.asanyarray(values)
    if vector.shape[1:] not in ((), (1,)) or vector.ndim == 0:
        raise InputError(
            f"{name} must have one value for each row, but has the shape {vector.shape}."
        )
    return vector.astype(str).ravel() if vector.dtype.kind == "S" else vector.ravel()


def _refuse_reordered(given: pd.Index, index: pd.Index, name: str) -> None:
    if not given.equals(index) and given.isin(index).all() and index.isin(given).all():
        raise InputError(
            f"{name} has the rows of the data in another order. "
            "Align it with .loc[data.index], or pass .to_numpy() to match by position."
        )


def name_rows(index: pd.Index, chosen: Array) -> str:
    """The rows in a mask, for a message."""
    count = int(chosen.sum())
    rest = f" and {count - 5:,} more" if count > 5 else ""
    return f"row{'s' * (count > 1)} {listing(index[chosen][:5])}{rest}"
