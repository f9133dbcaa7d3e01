"""The checked training data of one model."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data.encoder import Encoder, NewRows
from bayesreg.data.frames import as_frame
from bayesreg.data.row_values import refuse_no_rows
from bayesreg.data.rows import Block, Rows
from bayesreg.errors import InputError


@dataclass(frozen=True, eq=False)
class Design:
    """Training rows in their original units, with the encoder that made them.

    Attributes
    ----------
    kept : (input rows,) of bool, or None for partitioned data
        Which input rows are here: those that are complete and have a weight above zero.
    index
        The index of the kept rows.
    dropped
        How many rows were left out for a missing value.
    table
        The kept rows of the input, in the columns that a formula uses.
    gaps
        For a model that imputes, the `Gaps` of the rows, which then hold mere stand-in values.
    """

    rows: Rows
    encoder: Encoder
    kept: Array | None
    index: pd.Index | None
    dropped: int = 0
    notes: tuple[str, ...] = ()
    table: pd.DataFrame | None = None
    gaps: Any = None

    @property
    def imputed(self) -> bool:
        """Whether any value of the rows is imputed."""
        return self.gaps is not None and bool(self.gaps.incomplete.any())

    @property
    def learns_transforms(self) -> bool:
        """Whether X depends on the rows as a whole, through `poly`, `bs`, `scale` and the like."""
        return self.encoder.learns_transforms and self.table is not None

    @property
    def partitioned(self) -> bool:
        """Whether the rows stay in a Dask frame, to be read on every pass."""
        return self.kept is None

    def split(self, train: Array) -> tuple["Design", Block]:
        """Part the rows by a mask: a design learned from `train` alone, and the rest encoded by it.

        The columns stay the same, even if a level does not occur in `train`.
        """
        block = self.rows.collect()
        encoder: Any = self.encoder
        table = None if self.table is None else self.table[train]
        if self.learns_transforms:
            encoder = encoder.relearned(table, block.weights[train])
            block = encoder.refilled(block, self.table)
        index = None if self.index is None else self.index[train]
        inner = Design(block.take(train), encoder, train, index, self.dropped, self.notes, table)
        return replace(inner, gaps=self.gaps and self.gaps[train]), block.take(~train)

    def as_new_rows(self) -> NewRows:
        """The training rows, in the form that prediction takes."""
        block = self.rows.collect()
        index = pd.RangeIndex(len(block)) if self.index is None else self.index
        return NewRows(block, block.weights > 0, index)


def design_from_encoder(encoder: Encoder, data: Any, y: Any = None, **extras: Any) -> Design:
    """The training rows of a saved fit, read by its own levels and transforms.

    A model of arrays takes X and y, or the pair as `data`. `extras` are as in `Encoder.encode`.
    """
    if isinstance(data, tuple) and len(data) == 2 and y is None:
        data, y = data
    if "weights" in encoder.sources and extras.get("weights") is None:
        column = encoder.sources["weights"]
        if column is None or column not in as_frame(data):
            lacking = "pass weights= too" if column is None else f"add the column {column!r}"
            raise InputError(f"the model was fitted with weights, so {lacking}.")
    encoder, new = encoder.encode_training(data, y, **extras)
    if not len(new.block):
        refuse_no_rows(len(new.index))
    index = new.index[new.complete]
    table = None if new.table is None else _private_copy(new.table)
    return Design(new.block, encoder, new.complete, index, new.dropped, table=table)


def _private_copy(table: pd.DataFrame) -> pd.DataFrame:
    """The rows out of the caller's reach, and without the levels of rows that were filtered out."""
    table = table.copy()
    for name, column in table.select_dtypes("category").items():
        if not column.cat.ordered:  # an ordered factor has the training levels already
            table[name] = column.cat.remove_unused_categories()
    return table
