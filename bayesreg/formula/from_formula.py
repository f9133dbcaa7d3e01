"""A design from a formula and a table."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.data.design import Design
from bayesreg.data.event_times import learn_any_outcome
from bayesreg.data.frames import as_frame, is_partitioned, positions, select, take_columns
from bayesreg.data.reading import remembered
from bayesreg.data.row_values import checked_block, refuse_no_rows
from bayesreg.errors import InputError, listing
from bayesreg.families import Family
from bayesreg.formula.factors import FactorSurvey, refuse_borrowing
from bayesreg.formula.formula_encoder import with_offsets
from bayesreg.formula.group_effects import learned_terms, slope_layouts
from bayesreg.formula.interpreter import Functions, Scope
from bayesreg.formula.model_matrix import filled
from bayesreg.formula.request import Request
from bayesreg.formula.term_columns import Layout
from bayesreg.formula.variables import (
    kinds_of,
    observed_levels,
    refuse_swept_numbering,
    without_unused_levels,
)


def design_from_formula(
    formula: str,
    data: Any,
    *,
    family: str | Family | None = None,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    event: Any = None,
    functions: Functions | None = None,
    reserved: Iterable[str] = (),
) -> Design:
    """Check a table, learn its levels and transforms, and build X.

    `weights`, `offset` and `trials` are names of columns, or arrays. `.` leaves out those columns
    and the `reserved` ones, such as fold labels.

    Examples
    --------
    >>> data = {"y": [1.5, 2.0, 4.0], "x": [1, 2, 3], "site": ["north", "south", "south"]}
    >>> design_from_formula("y ~ log(x) + site", data).encoder.names
    ('Intercept', 'log(x)', 'site[T.south]')
    """
    frame = data if is_partitioned(data) else as_frame(data)
    names = list(map(str, frame.columns.tolist()))
    extras = {"weights": weights, "offset": offset, "trials": trials}
    request = Request.of(formula, names, reserved, family, event, functions, **extras)
    attrs = as_frame(frame._meta).attrs if is_partitioned(data) else frame.attrs
    request = replace(request, reading=remembered(attrs, request.columns))
    if not is_partitioned(data):
        return _from_table(request, frame)
    if request.parsed.bars or request.parsed.smooths or request.parsed.times:
        raise InputError(
            "group-level terms, s() and Surv() need the rows in memory, not in a Dask frame. "
            "Pass frame.compute()."
        )
    from bayesreg.formula.from_partitions import design_from_partitions

    return design_from_partitions(request, frame)


def _from_table(request: Request, frame: pd.DataFrame) -> Design:
    parsed = request.parsed
    table, (kept, dropped, extras) = request.usable(frame)
    if not len(table):
        refuse_no_rows(len(frame), _gaps(select(frame, request.columns)))
    refuse_swept_numbering(table, parsed.swept)
    table, unused = without_unused_levels(table, observed_levels(table), parsed)
    scope = Scope(table, request.functions, weights=extras.get("weights"))
    y = request.outcome_column(scope)
    outcome = learn_any_outcome(y, request.family, request.event, extras)
    request.check_family(outcome, y)
    survey, values = FactorSurvey.of(parsed, scope)
    refuse_borrowing(scope, values)
    layout, notes = survey.layout(parsed)
    extras = with_offsets(extras, parsed.offsets, scope)
    ids = parsed.only_grouping(request.sources.values())
    kinds = {k: kind for k, kind in kinds_of(table, skip=parsed.outcome).items() if k not in ids}
    slopes = slope_layouts(parsed, scope)
    groups = learned_terms(parsed, slopes, scope)
    encoder = request.encoder(outcome, layout, kinds, scope.states, slopes=slopes, groups=groups)
    layout = encoder.layout
    X = filled(layout, table, values)
    block = encoder.with_groups(checked_block(X, y, extras, outcome, table.index), table)
    encoder = encoder.with_ranges(encoder.ranges(table))
    # The reader's notes quote cells, and a fit keeps its notes.
    public = set(table.columns.tolist()).difference(parsed.grouping)
    notes = unused + notes + _reader_notes(frame.attrs.get("notes"), public)
    if kept.all():  # otherwise the rows were copied when they were chosen
        table = _detached(table, layout, X)
    return Design(block, encoder, kept, table.index, dropped, notes, table)


def _detached(table: pd.DataFrame, layout: Layout, X: Any) -> pd.DataFrame:
    """The table out of the caller's reach. Floats that open a large X are not copied twice."""
    first = layout.parts[0].plain if layout.parts and not layout.sparse else []
    if len(table) * len(first) < 1_000_000:
        return table.copy()
    places = positions(table, first)
    if set(take_columns(table, places).dtypes) != {np.dtype(float)}:
        return table.copy()
    floats = pd.DataFrame(X[:, : len(first)], table.index, first, copy=False)
    others = table.take(np.delete(np.arange(table.shape[1]), places), axis=1)
    return pd.concat([floats, others.copy()], axis=1)


def _gaps(table: pd.DataFrame) -> str:
    counts = table.isna().sum().sort_values(ascending=False)
    found = [f"{name!r} ({count:,})" for name, count in counts.items() if count]
    return f" Most values are missing in {listing(found, 5)}." if found else ""


def _reader_notes(notes: Any, used: set[str], most: int = 5) -> tuple[str, ...]:
    """What `read_table` said about the whole table and about the columns in use."""
    if not isinstance(notes, Mapping):
        return ()
    found = [str(note) for name, note in notes.items() if name == "" or name in used]
    rest = f"{len(found) - most:,} more notes on the columns are in data.attrs['notes']."
    return (*found[:most], *[rest] * (len(found) > most))
