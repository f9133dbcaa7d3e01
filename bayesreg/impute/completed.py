"""From a problem with gaps to problems without: one for each imputation, or all in one stack.

The imputations are drawn when they are first needed, from the rows and weights that the problem
has then. So a fold or a bootstrap sample is imputed anew, and all fits of one model share theirs.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.design import Design
from bayesreg.data.rows import Block
from bayesreg.errors import InputError
from bayesreg.impute.chained_equations import Imputer, grouping_of, imputed_cells
from bayesreg.impute.codebook import Codebook
from bayesreg.impute.conditionals import fitted_conditionals
from bayesreg.impute.filled_tables import donor_rows, gappy, transforms, undefined, written
from bayesreg.impute.gaps import Gaps
from bayesreg.impute.imputation import Imputation
from bayesreg.impute.new_rows import CELLS_AT_ONCE, STACKED_ROWS, some_of_each, with_completions
from bayesreg.machine import require_memory, single_threaded_blas
from bayesreg.problem import Problem

MOST_COPIES = 1_000_000


@dataclass(frozen=True, eq=False)
class Imputed:
    """The imputations of a problem's rows.

    A row with a gap and a frequency weight stands for people who need not be alike, so it has a
    copy for each. `origin` says which row each copy is of, and `cells` is (tables, gaps in copies).
    """

    gaps: Gaps
    origin: Array
    weights: Array
    cells: Array

    def values(self, copies: Array, tables: Array) -> Array:
        """Some copies, each as it is in one of the tables."""
        counts = self.gaps.mask.sum(axis=1)[self.origin]
        values, mask = (each[self.origin[copies]] for each in (self.gaps.values, self.gaps.mask))
        places = (counts.cumsum() - counts)[copies, None] + mask.cumsum(axis=1) - 1
        values[mask] = self.cells[tables[mask.nonzero()[0]], places[mask]]
        return values

    def stack(self, most: int) -> tuple[Array, Array, Array]:
        """The copies, tables and weights of a stack with about `most` rows that have gaps."""
        incomplete = self.gaps.incomplete[self.origin]
        lacking, whole = np.flatnonzero(incomplete), np.flatnonzero(~incomplete)
        which, tables = some_of_each(len(lacking), len(self.cells), most // max(len(lacking), 1))
        copies, tables = np.r_[whole, lacking[which]], np.r_[0 * whole, tables]
        return copies, tables, self.weights[copies] / np.bincount(copies)[copies]


def imputation_of(problem: Problem) -> Imputation:
    """The record that a fit keeps."""
    return _found(problem)[1]


def each_table(problem: Problem) -> Iterator[Problem]:
    """The problem of each imputed table. Rows with gaps are encoded for many tables at once."""
    found, design = _found(problem)[0], problem.design
    origin, gaps, count = found.origin, found.gaps, len(found.cells)
    copies, lacking = np.arange(len(origin)), np.flatnonzero(gaps.incomplete[origin])
    base = _problem(problem, found, copies, 0 * copies, found.weights)
    yield base
    block, names = base.design.rows.collect(), gappy(gaps.books, gaps.values)
    size = max(CELLS_AT_ONCE // (len(lacking) * (len(design.encoder.columns) + 10)), 1)
    for tables in np.split(np.arange(1, count), range(size, count - 1, size)):
        rows = np.tile(lacking, len(tables)), tables.repeat(len(lacking))
        changed = _problem(problem, found, *rows, found.weights[rows[0]]).design.rows.collect()
        for k, own in zip(tables, np.split(np.arange(len(changed)), len(tables)), strict=True):
            parts = {key: x.copy() for key in "XZy" if (x := getattr(block, key)) is not None}
            for key, x in parts.items():
                x[lacking] = getattr(changed, key)[own]
            table = written(
                base.design.table, gaps.books, found.values(copies, 0 * copies + k), names
            )
            yield replace(
                base, design=replace(base.design, rows=replace(block, **parts), table=table)
            )


def observed_and_imputed(problem: Problem) -> Iterator[tuple[Codebook, Array, Array]]:
    """For each column with gaps: its observed values, and its imputed ones from all tables."""
    found, imputation = _found(problem)
    values = found.gaps.values[found.origin]
    columns = np.isnan(values).nonzero()[1]
    for j in np.unique(columns):
        observed = values[~np.isnan(values[:, j]), j]
        yield imputation.books[j], observed, found.cells[:, columns == j].ravel()


def user_table(design: Design) -> Any:
    """The table of such a problem, with the weights that its rows have."""
    table: Any = design.table
    name = design.encoder.sources.get("weights")
    return table.assign(**{name: design.rows.collect().weights} if name else {})


def origins(problem: Problem) -> Array:
    """Which of the problem's rows each row of those tables is."""
    return _found(problem)[0].origin


def refuse_gaps(problem: Problem, method: str) -> None:
    if problem.design.imputed:
        raise InputError(
            f"{method} would choose differently in each imputed table, and cannot pool them. The "
            "LASSO gives one choice for all: prior=br.Laplace() and map()."
        )


def first_table(problem: Problem) -> Problem:
    """For what needs no more than rows that could have been the true ones."""
    return next(each_table(problem)) if problem.design.imputed else problem


def stack_of(problem: Problem, most: int = 10**12) -> tuple[Problem, Array]:
    """All tables in one, where the imputations of a row share its weight; and whose each row is.

    Its likelihood is the average of theirs, which is right for estimates, and too sure for errors.
    """
    found = _found(problem)[0]
    copies, tables, weights = found.stack(most)
    size = 32.0 * len(copies) * len(problem.design.encoder.columns)
    require_memory(size, "The stack of imputed tables", "Use fewer, with br.Impute(count=...).")
    return _problem(problem, found, copies, tables, weights), found.origin[copies]


def stacked(problem: Problem) -> Problem:
    """The stack, or a problem without gaps as it is."""
    return stack_of(problem)[0] if problem.design.imputed else problem


def for_averages(problem: Problem) -> Problem:
    """As `stacked`, with no more imputations than an average over the rows needs."""
    return stack_of(problem, STACKED_ROWS)[0] if problem.design.imputed else problem


def as_imputed(problem: Problem) -> Problem:
    """The problem with its gaps, and with the first imputation in place of its starting values."""
    if not (design := problem.design).imputed:
        return problem
    found = _found(problem)[0]
    copies = np.unique(found.origin, return_index=True)[1]
    own = _problem(problem, found, copies, 0 * copies, design.rows.collect().weights).design
    return replace(problem, design=replace(design, rows=own.rows, table=own.table))


def unseen_rows(training: Problem, problem: Problem, rows: Array | None = None) -> Block:
    """The rows of a problem, or those in a mask, as a fit to `training` would read them if new."""
    design = problem.design
    encoder: Any = training.design.encoder
    if design.gaps.outcomes is not None:
        raise InputError(
            "the outcome differs between the imputed tables, and imputed outcomes cannot score a "
            "prediction. Leave out the rows whose outcome was missing."
        )
    rows = np.ones(len(design.gaps.values), bool) if rows is None else rows
    assert design.table is not None
    table = design.table[rows]
    block = encoder.refilled(design.rows.collect().take(rows), table)
    return with_completions(
        imputation_of(training), encoder, block, table, design.gaps.values[rows]
    )


def _problem(
    problem: Problem, found: Imputed, copies: Array, tables: Array, weights: Array
) -> Problem:
    origin = found.origin[copies]
    block = replace(problem.design.rows.collect().take(origin), weights=weights)
    if (outcomes := found.gaps.outcomes) is not None:
        block = replace(block, y=outcomes[tables, origin])
    return _with_values(problem, origin, block, found.values(copies, tables))


def _with_values(problem: Problem, origin: Array, block: Block, values: Array) -> Problem:
    design: Any = problem.design
    books = design.gaps.books
    table = written(design.table.iloc[origin], books, values, gappy(books, design.gaps.values))
    rows = {"rows": design.encoder.refilled(block, table), "kept": np.ones(len(origin), bool)}
    design = replace(design, **rows, index=design.index[origin], table=table, gaps=None)
    folds = problem.folds[origin] if hasattr(problem.folds, "keeps_together") else problem.folds
    return replace(problem, design=design, folds=folds)


def _found(problem: Problem) -> tuple[Imputed, Imputation]:
    gaps, weights = problem.design.gaps, problem.design.rows.collect().weights
    assert len(weights) == len(gaps.values), "take rows with Problem.split, which takes their gaps"
    if (key := hashlib.sha256(weights.tobytes()).digest()) not in gaps.found:
        with single_threaded_blas():
            gaps.found[key] = _impute(problem, gaps, weights)
    return gaps.found[key]


def _impute(problem: Problem, gaps: Gaps, weights: Array) -> tuple[Imputed, Imputation]:
    rng, given = np.random.default_rng([gaps.request.seed, 1]), gaps.cells is not None
    counted = gaps.incomplete & (not given and not problem.settings.sampling_weights)
    copies = np.where(counted, np.ceil(weights), 1)
    if copies.sum() - len(copies) > MOST_COPIES:
        raise InputError(
            f"the weights make {copies[counted].sum():,.0f} rows with gaps, too many to impute one "
            "by one. If they are survey weights, pass weights=br.SamplingWeights(...)."
        )
    origin = np.arange(len(copies)).repeat(copies.astype(int))
    found = Imputed(gaps, origin, (weights / copies)[origin], np.empty((1, 0)))
    observed = gaps.values[origin]
    if gaps.cells is not None:
        found = replace(found, cells=gaps.cells)
        observed = found.values(origin, 0 * origin)
    books = tuple(book.learned(x) for book, x in zip(gaps.books, observed.T, strict=True))
    if not given and gaps.incomplete.any():
        chain = _started(problem, found, books, rng)
        found = replace(found, cells=imputed_cells(chain, gaps.mask[origin], gaps.request.count))
    some, tables, shares = found.stack(STACKED_ROWS // 4)
    missing = {book.name: int(n) for book, n in zip(books, gaps.mask.sum(0), strict=True) if n}
    if (y := gaps.outcomes) is not None:
        missing[problem.design.encoder.outcome.name] = int((y != y[0]).any(axis=0).sum())
    conditionals = fitted_conditionals(books, found.values(some, tables), shares, rng)
    rows = int(gaps.incomplete.sum())
    count = len(found.cells) if rows else 0
    return found, Imputation(gaps.request, count, rows, missing, conditionals, given)


def _started(
    problem: Problem, found: Imputed, books: tuple[Codebook, ...], rng: np.random.Generator
) -> Imputer:
    """The chain, with observed values of other rows in the gaps."""
    design: Any = problem.design
    encoder, origin, block = design.encoder, found.origin, design.rows.collect()
    groupings = [
        grouping_of(x, encoder.groups, block.groups, origin) if np.isnan(x).any() else None
        for x in found.gaps.values.T
    ]
    values, block = found.gaps.values[origin], replace(block.take(origin), weights=found.weights)
    for x, grouping in zip(values.T, groupings, strict=True):
        if grouping is not None:
            x[:] = grouping.known(x)
    unknown, names, table = np.isnan(values), gappy(books, values), design.table.iloc[origin]
    factors = transforms(encoder.parsed.expressions, names)

    def filled(donors: Array) -> Array:
        start = np.take_along_axis(values, donors, axis=0)
        for x, grouping in zip(start.T, groupings, strict=True):
            if grouping is not None:
                x[:] = grouping.known(x)
        return start

    def refused(donors: Array) -> Array:
        return undefined(factors, encoder.scope(written(table, books, filled(donors), names)))

    start = filled(donor_rows(unknown, rng, refused if factors else None))
    return Imputer(
        _with_values(problem, origin, block, start), books, start, unknown, groupings, rng
    )
