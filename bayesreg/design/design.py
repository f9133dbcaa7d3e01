"""The checked training data of one model."""

from dataclasses import dataclass, replace

import pandas as pd

from bayesreg.arrays import Array
from bayesreg.design.encoder import Encoder, NewRows
from bayesreg.design.rows import Block, Rows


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
    """

    rows: Rows
    encoder: Encoder
    kept: Array | None
    index: pd.Index | None
    dropped: int = 0
    notes: tuple[str, ...] = ()
    table: pd.DataFrame | None = None

    @property
    def learns_transforms(self) -> bool:
        """Whether X depends on the rows as a whole, through `poly`, `bs`, `scale` and the like."""
        return False

    def split(self, train: Array) -> tuple["Design", Block]:
        """Part the rows by a mask: a design learned from `train` alone, and the rest encoded by it.

        The columns stay the same, even if a level does not occur in `train`.
        """
        block = self.rows.collect()
        index = None if self.index is None else self.index[train]
        table = None if self.table is None else self.table[train]
        inner = replace(self, rows=block.take(train), kept=train, index=index, table=table)
        return inner, block.take(~train)

    def as_new_rows(self) -> NewRows:
        """The training rows, in the form that prediction takes."""
        block = self.rows.collect()
        index = pd.RangeIndex(len(block)) if self.index is None else self.index
        return NewRows(block, block.weights > 0, index)
