"""Rows that stay in a Dask frame, and are read and encoded afresh on every pass."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import dask
import numpy as np
import pandas as pd
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data import columns
from bayesreg.data.encoder import NewRows
from bayesreg.data.frames import as_frame, name_rows, positions
from bayesreg.data.row_sample import Extents
from bayesreg.data.rows import Block, Rows
from bayesreg.data.summary import Summary
from bayesreg.errors import InputError
from bayesreg.formula.formula_encoder import FormulaEncoder
from bayesreg.machine import cores, counter, require_memory, single_threaded_blas

Result = TypeVar("Result")

ENCODED_CELLS = 2_000_000  # a partition is encoded this much at a time
MOST_FOLDS = 1000


def partitions_of(frame: Any, names: Sequence[str]) -> list[Any]:
    """The lazy partitions of these columns. A Parquet reader then skips all others."""
    wanted = frame.columns[np.unique(positions(as_frame(frame._meta), names))]
    return list((frame if len(wanted) == len(frame.columns) else frame[list(wanted)]).to_delayed())


def each_partition(
    parts: Sequence[Any], work: Callable[[int, pd.DataFrame], Result]
) -> Iterator[Result]:
    """`work(number, table)` for each partition, in order, on the user's cluster or on threads.

    A few rounds of partitions are under way at a time, so that their results cannot pile up.
    """
    task, (threads, options) = dask.delayed(partial(_run, work), pure=False), _scheduler()
    with counter("Reading partitions", len(parts)) as advance:
        for start in range(0, len(parts), 8 * threads):
            numbers = range(start, min(start + 8 * threads, len(parts)))
            yield from dask.compute(*(task(k, parts[k]) for k in numbers), **options)
            advance(len(numbers))


def _scheduler() -> tuple[int, dict[str, Any]]:
    try:
        return max(sum(sys.modules["distributed"].default_client().nthreads().values()), 1), {}
    except (KeyError, ValueError):  # no client
        return cores(), {"num_workers": cores()}


def _run(work: Callable[[int, pd.DataFrame], Result], number: int, table: Any) -> Result:
    with single_threaded_blas():
        return work(number, as_frame(table))


def encoded(encoder: FormulaEncoder, table: pd.DataFrame) -> Iterator[tuple[slice, NewRows]]:
    """A partition's rows with their outcome, a stretch at a time."""
    layout = encoder.layout
    size = max(
        ENCODED_CELLS // (1 + (layout.cells if layout.sparse else len(layout.columns))), 1024
    )
    for start in range(0, len(table), size):
        rows = slice(start, start + size)
        yield rows, encoder.encode(table.iloc[rows], outcome=True)


@dataclass(frozen=True, eq=False)
class Partitions(Rows):
    """The rows of a Dask frame.

    Attributes
    ----------
    count
        The usable rows.
    extents, summary
        What the pass that checked the rows has measured.
    folds
        Gives each row's fold from a partition's number and table, which includes `fold_column`.
    """

    frame: Any
    encoder: FormulaEncoder
    count: int
    extents: Extents
    summary: Summary | None = None
    folds: Callable[[int, pd.DataFrame], Array] | None = None
    fold_column: tuple[str, ...] = ()
    weight_factor: float = 1.0

    @cached_property
    def _parts(self) -> list[Any]:
        used = self.encoder.parsed.columns(self.encoder.sources.values())
        return partitions_of(self.frame, used + self.fold_column)

    def map(self, work: Callable[[Block], Result]) -> Iterator[Result]:
        if self.weight_factor != 1:
            work = partial(_reweighted, self.weight_factor, work)
        for results in each_partition(self._parts, partial(_visit, self.encoder, self.folds, work)):
            yield from results

    def reweighted(self, factor: float) -> "Partitions":
        """The same rows with every weight multiplied."""
        return replace(self, weight_factor=self.weight_factor * factor, summary=None)

    def collect(self) -> Block:
        layout = self.encoder.layout
        cells = 1.5 * layout.cells if layout.sparse else len(layout.columns)
        require_memory(
            16.0 * self.count * (cells + 3),
            f"This method needs all {self.count:,} rows at once, which",
            "Use a method that works in passes, or a sample of the rows.",
        )
        blocks = list(self.map(lambda block: block))
        stack = partial(scipy.sparse.vstack, format="csr") if layout.sparse else np.vstack
        fields = [name for name, value in vars(blocks[0]).items() if value is not None]
        vectors = {k: np.concatenate([getattr(b, k) for b in blocks]) for k in fields if k != "X"}
        return Block(stack([block.X for block in blocks]), **vectors)

    def with_folds(self, folds: int | str, seed: int) -> tuple["Partitions", int]:
        """The rows with `Block.fold` filled, and the number of folds.

        A count deals each partition's rows at random, alike in every pass. A name is a column.
        """
        if not isinstance(folds, str):
            return replace(self, folds=partial(_dealt, folds, seed), fold_column=()), folds
        found: set[Any] = set()
        for labels in each_partition(partitions_of(self.frame, [folds]), partial(_labels, folds)):
            found.update(labels)
            if len(found) > MOST_FOLDS:
                raise InputError(
                    f"column {folds!r} has over {MOST_FOLDS:,} fold labels. Use fewer."
                )
        levels = columns.as_levels(pd.Series(list(found), dtype=object)).cat.categories.tolist()
        if len(levels) < 2:
            raise InputError(f"column {folds!r} must hold at least two fold labels.")
        rule = partial(_labelled, folds, levels)
        return replace(self, folds=rule, fold_column=(folds,)), len(levels)


def _reweighted(factor: float, work: Callable[[Block], Result], block: Block) -> Result:
    return work(block.reweighted(factor))


def _visit(
    encoder: FormulaEncoder,
    folds: Any,
    work: Callable[[Block], Result],
    number: int,
    table: pd.DataFrame,
) -> list[Result]:
    labels = None if folds is None else folds(number, table)
    results: list[Result] = []
    for rows, new in encoded(encoder, table):
        block = new.block
        if labels is not None:
            if (unlabelled := new.complete & (labels[rows] < 0)).any():
                raise InputError(
                    f"the fold label is missing in {name_rows(new.index, unlabelled)}."
                )
            block = replace(block, fold=labels[rows][new.complete])
        results += map(work, block.pieces())
    return results


def _dealt(count: int, seed: int, number: int, table: pd.DataFrame) -> Array:
    return (np.random.default_rng([seed, number]).permutation(len(table)) + number) % count


def _labels(name: str, _: int, table: pd.DataFrame) -> list[Any]:
    return list(columns.level_counts(columns.as_levels(table[name])))[: MOST_FOLDS + 1]


def _labelled(name: str, levels: list[Any], _: int, table: pd.DataFrame) -> Array:
    return columns.level_codes(table[name], levels, f"column {name!r}")
