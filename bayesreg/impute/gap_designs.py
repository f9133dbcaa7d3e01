"""A design that keeps its rows with gaps, from one table or from tables imputed elsewhere."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data.columns import is_categorical, is_date, refuse_non_finite
from bayesreg.data.design import Design, design_from_encoder
from bayesreg.data.encoder import Encoder
from bayesreg.data.frames import as_frame, is_partitioned, is_table, select
from bayesreg.data.row_values import ROLES, refuse_no_rows
from bayesreg.errors import InputError
from bayesreg.formula.from_formula import design_from_formula
from bayesreg.formula.interpreter import Scope
from bayesreg.formula.request import Request
from bayesreg.formula.variables import read_training_columns
from bayesreg.impute.codebook import Codebook
from bayesreg.impute.filled_tables import donor_rows, transforms, undefined
from bayesreg.impute.gaps import Gaps, Impute
from bayesreg.impute.imputation import Imputation
from bayesreg.impute.new_rows import provisional

MOST_COLUMNS, MOST_FURTHER_LEVELS = 2000, 50


def is_imputed(data: Any) -> bool:
    """Whether the data are a list of tables, and not one of single rows."""
    if not isinstance(data, list | tuple) or not data or not is_table(first := data[0]):
        return False
    return not (isinstance(first, Mapping) and all(map(pd.api.types.is_scalar, first.values())))


def design_with_gaps(formula: str, data: Any, wanted: Impute, **options: Any) -> Design:
    """As `design_from_formula`, but rows stay if all that they lack is predictors.

    Their gaps hold random observed values, from which the transforms are learned once, so that a
    coefficient means the same in every imputation.
    """
    if is_partitioned(data):
        raise InputError("imputing needs the rows in memory. Pass frame.compute().")
    frame, options["reserved"] = as_frame(data), [*options["reserved"], *wanted.using]
    stated = (options[key] for key in ("reserved", "family", "event", "functions"))
    extras = {role: options[role] for role in ROLES}
    request = Request.of(formula, frame.columns.tolist(), *stated, **extras)
    parsed = request.parsed
    names = _imputable(parsed, request.sources, frame)
    further = [name for name in wanted.using if name not in names]
    table = read_training_columns(select(frame, [*names, *further]), parsed, False)
    kept = request.usable(_replaced(frame, dict.fromkeys(names, 0.0)))[1].kept
    if not kept.any():
        refuse_no_rows(len(frame))
    table = table[kept]
    mask = table[names].isna().to_numpy(bool)
    _refuse_unseen(names, mask)
    lacking = {name: j for j, name in enumerate(names) if mask[:, j].any()}
    factors = transforms(parsed.expressions, set(lacking))

    def filled(donors: Array) -> pd.DataFrame:
        # Rows that are dropped anyway take the first row's values.
        places = donors[np.maximum(np.cumsum(kept) - 1, 0)]
        own = {name: table[name].array.take(places[:, j]) for name, j in lacking.items()}
        return _replaced(frame, own)

    def refused(donors: Array) -> Array:
        return undefined(factors, Scope(request.usable(filled(donors))[0], request.functions))

    donors = donor_rows(mask, np.random.default_rng(wanted.seed), refused if factors else None)
    design = design_from_formula(formula, filled(donors), **options)
    books = _books(design, names) + tuple(_further(table[name], request) for name in further)
    return replace(design, gaps=Gaps(wanted, books, _values(books, table)))


def design_from_tables(
    tables: Sequence[Any], first: Callable[[Any], Design], **extras: Any
) -> Design:
    """The design that `first` makes of the first table, with the cells in which the others differ.

    `extras` are the weights, offset and trials.
    """
    if len(tables) < 2:
        raise InputError("pooling needs at least two imputed tables. Pass a single one as it is.")
    frames = list(map(as_frame, tables))
    design = first(frames[0])
    encoder: Any = design.encoder
    books = _books(design, _imputable(encoder.parsed, encoder.sources, frames[0]))
    arrays = {role: x for role, x in extras.items() if encoder.sources.get(role, "") is None}
    values, outcomes = [_values(books, design.table)], [design.rows.collect().y]
    for k, frame in enumerate(frames[1:], start=2):
        try:
            other = design_from_encoder(encoder, frame, **arrays)
            _refuse_other_rows(design, other)
        except InputError as error:
            raise InputError(f"in table {k} of the list, {error}") from None
        values.append(_values(books, other.table))
        outcomes.append(other.rows.collect().y)
    cube, y = np.array(values), np.array(outcomes)
    differs = (cube != cube[0]).any(axis=0)
    observed, own = np.where(differs, np.nan, cube[0]), y if (y != y[0]).any() else None
    return replace(design, gaps=Gaps(Impute(), books, observed, cube[:, differs], own))


def design_again(
    imputation: Imputation, encoder: Encoder, data: Any, **extras: Any
) -> tuple[Design, Any]:
    """The training rows of a saved fit, and one table of them as it was given."""
    if imputation.given != is_imputed(data):
        kind = "a list of imputed tables" if imputation.given else "one table with gaps"
        raise InputError(f"the model was fitted to {kind}. Pass that as data.")
    if imputation.given:
        first = partial(design_from_encoder, encoder, **extras)
        return design_from_tables(data, first, **extras), data[0]
    books, frame = imputation.books, as_frame(data)
    select(frame, [book.name for book in books])
    reader, filled, values = provisional(imputation, encoder, frame, strict=False)
    design = design_from_encoder(reader, filled, **extras)
    gaps = Gaps(imputation.request, books, values[design.kept])
    encoder = replace(design.encoder, reading=encoder.reading)
    return replace(design, encoder=encoder, gaps=gaps), frame


def _refuse_other_rows(first: Design, other: Design) -> None:
    if not np.array_equal(first.kept, other.kept):  # type: ignore[arg-type]
        raise InputError(
            "the complete rows are not those of the first table. Imputed tables must have the same "
            "rows, in the same order."
        )
    ours, theirs = (vars(design.rows.collect()) for design in (first, other))
    for part in sorted(ours.keys() - {"X", "Z", "y"}):
        if not np.array_equal(ours[part], theirs[part]):
            raise InputError(
                f"the rows differ from the first table's in their {part}. Only predictors and the "
                "outcome may be imputed, and the rows must keep their order."
            )


def _imputable(parsed: Any, sources: Mapping[str, Any], frame: pd.DataFrame) -> list[str]:
    """The predictors, but for dates and those that also serve as an offset, a group or the like."""
    fixed = set(replace(parsed, terms=(), bars=()).columns(sources.values())) | {*parsed.grouping}
    dtypes = select(frame, parsed.variables).dtypes
    return [name for name in parsed.variables if name not in fixed and not is_date(dtypes[name])]


def _replaced(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, values in columns.items():
        frame[name] = values
    return frame


def _refuse_unseen(names: Sequence[str], mask: Array) -> None:
    """Refuse an empty column, or a pair whose relation no row shows."""
    lacking = np.flatnonzero(mask.any(axis=0))
    seen = 1.0 - mask[:, lacking]
    for j in lacking[~seen.any(axis=0)]:
        Codebook(names[j]).learned(np.empty(0))
    for a, b in lacking[np.argwhere(seen.T @ seen == 0)]:
        raise InputError(
            f"no row has both {names[a]!r} and {names[b]!r}, so nothing shows how they go "
            "together, and their effects cannot be told apart. Leave one of them out."
        )


def _books(design: Design, names: Sequence[str]) -> tuple[Codebook, ...]:
    encoder: Any = design.encoder
    if encoder.layout.sparse or len(encoder.columns) > MOST_COLUMNS:
        raise InputError(
            f"the model has {len(encoder.columns):,} columns, too many to impute with. Use fewer "
            "terms, and write a factor with hundreds of levels as (1 | factor)."
        )
    assert design.table is not None
    levels = encoder.levels
    return tuple(Codebook.of(design.table[name], name in levels) for name in names)


def _further(column: pd.Series, request: Request) -> Codebook:
    """A column that `using` names."""
    if column.name in request.columns:
        raise InputError(
            f"the model uses {column.name!r} already, as its outcome, weights, offset or groups. "
            "Take it out of using=."
        )
    if is_categorical(column.dtype):
        column = column.cat.remove_unused_categories()
    book = Codebook.of(column)
    if len(book.learned(book.read(column)).levels) > MOST_FURTHER_LEVELS:
        raise InputError(
            f"column {column.name!r} has too many levels to impute from. If it names groups, add "
            f"(1 | {column.name}) to the formula instead."
        )
    return book


def _values(books: Sequence[Codebook], table: Any) -> Array:
    values = np.empty((len(table), len(books)))
    for j, book in enumerate(books):
        x = values[:, j] = book.read(table[book.name])
        refuse_non_finite(np.where(np.isnan(x), 0, x), book.name, table.index)
    return values
