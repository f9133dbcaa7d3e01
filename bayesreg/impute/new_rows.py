"""New rows with gaps, each with many completions that know nothing of its outcome."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.encoder import Encoder, NewRows
from bayesreg.data.frames import as_frame, select
from bayesreg.data.reading import as_trained
from bayesreg.data.rows import Block
from bayesreg.impute.filled_tables import gappy, transforms, undefined, written
from bayesreg.impute.imputation import COMPLETIONS, Imputation

CELLS_AT_ONCE = 4_000_000
STACKED_ROWS = 20_000  # beyond these, more imputations would not change an average


def provisional(
    imputation: Imputation, encoder: Encoder, frame: pd.DataFrame, strict: bool = True
) -> tuple[Encoder, pd.DataFrame, Array]:
    """An encoder and a table that it can read whole, and the table's values with their gaps.

    A column that the encoder does not need may be absent, and then has nothing but gaps.
    """
    books, needed = imputation.books, set(encoder.needed)
    present = select(frame, [book.name for book in books if book.name in frame])
    table = as_trained(present, frame.attrs, encoder.reading)
    values = np.full((len(frame), len(books)), np.nan)
    for j, book in enumerate(books):
        if book.name in table:
            values[:, j] = book.read(table[book.name], strict and book.name in needed)
    names, middle = gappy(books, values) & needed & set(frame), values.copy()
    rows = _lacking(imputation, encoder, values)
    middle[rows] = imputation.completions(values[rows], 1)[:, 0]
    reading = {name: how for name, how in encoder.reading.items() if name not in names}
    encoder = encoder if reading == encoder.reading else replace(encoder, reading=reading)
    return encoder, written(frame, books, middle, names), values


def read_with_gaps(
    imputation: Imputation, encoder: Encoder, new: Any, *y: Any, **extras: Any
) -> NewRows:
    """As `Encoder.encode`, but a row that lacks predictors stays, with its completions."""
    reader, frame, values = provisional(imputation, encoder, as_frame(new))
    rows = reader.encode(frame, *y, **extras)
    block = with_completions(imputation, encoder, rows.block, rows.table, values[rows.complete])
    return replace(rows, block=block)


def with_completions(
    imputation: Imputation, encoder: Any, block: Block, table: Any, values: Array
) -> Block:
    """The block with each gappy row at the mean of its completions, and how those differ."""
    if not (lacking := _lacking(imputation, encoder, values)).size:
        return block
    mean, changes, width = _joined(block.X, block.Z), [], block.X.shape[1]
    for rows, tables in _completed(imputation, encoder, table, values, lacking):
        each = _joined(encoder.matrix(tables), encoder.effect_columns(tables))
        each = each.reshape(len(rows), COMPLETIONS, -1)
        # Measured from the first completion, a column without gaps changes by exactly zero.
        moves = each - each[:, :1]
        mean[rows] = each[:, 0] + (drift := moves.mean(axis=1))
        changes.append(scipy.sparse.csr_array((moves - drift[:, None]).reshape(len(rows), -1)))
    found, counts = scipy.sparse.vstack(changes, "csr"), np.zeros(len(block) + 1, int)
    counts[lacking + 1] = np.diff(found.indptr)
    parts = found.data, found.indices, counts.cumsum()
    X, Z = map(np.ascontiguousarray, np.hsplit(mean, [width]))
    completions = scipy.sparse.csr_array(parts, (len(block), found.shape[1]))
    return replace(block, X=X, Z=None if block.Z is None else Z, completions=completions)


def stacked_new_rows(
    imputation: Imputation, encoder: Any, data: Any, rows: NewRows
) -> tuple[Block, pd.DataFrame, Array]:
    """For averages over rows: each gappy one several times, with shares of its weight.

    The last result says which of the `rows` each one is.
    """
    values = provisional(imputation, encoder, as_frame(data))[2][rows.complete]
    lacking = _lacking(imputation, encoder, values)
    assert rows.table is not None
    origins = [np.delete(np.arange(len(values)), lacking)]
    tables = [rows.table.iloc[origins[0]]]
    for some, completed in _completed(imputation, encoder, rows.table, values, lacking):
        which, chosen = some_of_each(len(some), COMPLETIONS, STACKED_ROWS // len(lacking))
        origins.append(some[which])
        tables.append(completed.iloc[which * COMPLETIONS + chosen])
    origin, table = np.concatenate(origins), pd.concat([each for each in tables if len(each)])
    block = replace(rows.block, completions=None).take(origin)
    weights = block.weights / np.bincount(origin)[origin]
    return encoder.refilled(replace(block, weights=weights), table), table, origin


def some_of_each(rows: int, count: int, most: int) -> tuple[Array, Array]:
    """Each row beside at most so many of its `count` imputations. The rows take turns in them."""
    each = min(max(most, 1), count)
    return np.arange(rows).repeat(each), np.arange(rows * each) % count


def _lacking(imputation: Imputation, encoder: Encoder, values: Array) -> Array:
    """The rows with a gap that the encoder would notice."""
    needed = set(encoder.needed)
    return np.flatnonzero(np.isnan(values[:, [x.name in needed for x in imputation.books]]).any(1))


def _joined(X: Array, Z: Array | None) -> Array:
    return np.hstack([X] if Z is None else [X, Z])


def _completed(
    imputation: Imputation, encoder: Any, table: pd.DataFrame, values: Array, lacking: Array
) -> Iterator[tuple[Array, pd.DataFrame]]:
    """Some of the rows at a time, with a table that has each one's completions in turn."""
    books = imputation.books
    names = gappy(books, values) & set(encoder.needed)
    read = encoder.layout.without(encoder.unread).factors
    factors = transforms([*read, *encoder.parsed.slopes], names)
    size = max(CELLS_AT_ONCE // COMPLETIONS // (len(books) + len(encoder.columns)), 1)
    for rows in np.split(lacking, range(size, len(lacking), size)):
        filled = imputation.completions(values[rows]).reshape(-1, len(books))
        tables = written(table.iloc[rows.repeat(COMPLETIONS)], books, filled, names)
        if (bad := undefined(factors, encoder.scope(tables)).reshape(len(rows), -1)).any():
            # The completions on which the formula is defined take turns in the others' places.
            good, turn = np.argsort(bad, axis=1, kind="stable"), np.arange(COMPLETIONS)
            turns = turn % np.maximum((~bad).sum(axis=1, keepdims=True), 1)
            first = COMPLETIONS * np.arange(len(rows))[:, None]
            tables = tables.iloc[(first + np.take_along_axis(good, turns, axis=1)).ravel()]
        yield rows, tables
