"""A design from a formula and a table."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from bayesreg.design import columns
from bayesreg.design.design import Design
from bayesreg.design.evaluation import Functions, Scope, used_functions
from bayesreg.design.expression import Factor
from bayesreg.design.extras import checked_block, read_extra, refuse_no_rows, usable_rows
from bayesreg.design.factors import FactorSurvey, refuse_borrowing
from bayesreg.design.formula import Formula, parse_formula
from bayesreg.design.formula_encoder import FormulaEncoder, incomplete, with_offsets
from bayesreg.design.frames import as_frame, is_partitioned, select
from bayesreg.design.outcome import chosen_family, learn_outcome, read_outcome
from bayesreg.design.variables import kinds_of, read_training_columns, refuse_swept_numbering
from bayesreg.errors import InputError, listing
from bayesreg.families import Family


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
    given = {"weights": weights, "offset": offset, "trials": trials}
    given = {role: values for role, values in given.items() if values is not None}
    sources: dict[str, Any] = {role: v if isinstance(v, str) else None for role, v in given.items()}
    names = list(map(str, frame.columns.tolist()))
    parsed = parse_formula(formula, names, [*reserved, *filter(None, sources.values())])
    if parsed.trials is not None:
        if trials is not None:
            raise InputError("cbind(successes, failures) gives the trials. Leave trials= out.")
        sources["trials"] = parsed.trials
    chosen = chosen_family(family, event, "trials" in sources)
    functions = used_functions(parsed.expressions, functions)
    if parsed.outcome in parsed.variables:
        raise InputError(
            f"the outcome {parsed.outcome!r} is among its own predictors. Take it out."
        )
    if is_partitioned(data):
        from bayesreg.design.from_partitions import design_from_partitions

        return design_from_partitions(
            parsed, data, chosen, event, sources, functions, tuple(reserved)
        )
    return _from_table(parsed, frame, chosen, event, sources, given, functions)


def _from_table(
    parsed: Formula,
    frame: pd.DataFrame,
    family: Family | None,
    event: Any,
    sources: dict[str, Factor | None],
    given: dict[str, Any],
    functions: Functions,
) -> Design:
    table = select(frame, parsed.columns(sources.values()))
    table = read_training_columns(table, parsed.marked, parsed.swept, skip=parsed.outcome)
    if isinstance(parsed.outcome, str) and not columns.is_numeric(table[parsed.outcome].dtype):
        table[parsed.outcome] = read_outcome(table[parsed.outcome])
    raw = Scope(table, functions)
    extras = {
        role: read_extra(role, given[role] if source is None else raw.column(source), table.index)
        for role, source in sources.items()
    }
    kept, dropped = usable_rows(incomplete(table), extras)
    if not kept.any():
        refuse_no_rows(0, len(kept), _gaps(table))
    if not kept.all():
        table, extras = table[kept], {role: values[kept] for role, values in extras.items()}
    refuse_swept_numbering(table, parsed.swept)

    scope = Scope(table, functions, weights=extras.get("weights"))
    y = read_outcome(scope.column(parsed.outcome))
    if columns.is_numeric(y.dtype):
        scope.numbers(parsed.outcome)
    outcome = learn_outcome(y, family, event)
    survey, values = FactorSurvey.of(parsed, scope)
    layout, notes = survey.layout(parsed)
    extras = with_offsets(extras, parsed.offsets, scope)
    encoder = FormulaEncoder.of(
        parsed,
        outcome,
        layout,
        sources=sources,
        kinds=kinds_of(table, skip=parsed.outcome),
        states=scope.states,
        functions=functions,
    )
    refuse_borrowing(scope, values)
    block = checked_block(
        layout.matrix(table, values), outcome.encode(y), extras, outcome, table.index
    )
    notes += _reader_notes(frame.attrs.get("notes"), table.columns)
    return Design(block, encoder, kept, table.index, dropped, notes, table)


def _gaps(table: pd.DataFrame) -> str:
    counts = table.isna().sum().sort_values(ascending=False)
    found = [f"{name!r} ({count:,})" for name, count in counts.items() if count]
    return f" Most values are missing in {listing(found, 5)}." if found else ""


def _reader_notes(notes: Any, used: pd.Index, most: int = 5) -> tuple[str, ...]:
    """What `read_table` said about the whole table and about the columns in use."""
    if not isinstance(notes, Mapping):
        return ()
    found = [str(note) for name, note in notes.items() if name == "" or name in used]
    rest = f"{len(found) - most:,} more notes on the columns are in data.attrs['notes']."
    return (*found[:most], *[rest] * (len(found) > most))
