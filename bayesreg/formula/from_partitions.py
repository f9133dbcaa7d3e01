"""A design from a Dask frame, in one pass, or two if levels or scalings must be learned first."""

import ast
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.data import columns
from bayesreg.data.design import Design
from bayesreg.data.encoder import NewRows
from bayesreg.data.frames import as_frame
from bayesreg.data.numeric_matrix import odd_columns
from bayesreg.data.outcome import Outcome, numeric_family, outcome_of_labels
from bayesreg.data.ranges import SAMPLED_ROWS, Ranges
from bayesreg.data.row_sample import RowSample
from bayesreg.data.row_values import refuse_no_rows
from bayesreg.data.rows import Moments
from bayesreg.data.summary import Summary
from bayesreg.errors import InputError
from bayesreg.formula.expression import called, factor_of
from bayesreg.formula.factors import FactorSurvey, merged_counts, refuse_borrowing
from bayesreg.formula.formula_encoder import FormulaEncoder
from bayesreg.formula.interpreter import Scope, learned_calls
from bayesreg.formula.partitions import Partitions, each_partition, encoded, partitions_of
from bayesreg.formula.request import Request
from bayesreg.formula.transforms import SCALINGS, scale_state
from bayesreg.formula.variables import (
    kinds_of,
    observed_levels,
    reads_as_numbers,
    refuse_swept_numbering,
    without_unused_levels,
)

FIRST_ROWS = 10_000
MOST_OUTCOME_LABELS = 1000
MOST_PRODUCT_COLUMNS = 500


def design_from_partitions(request: Request, frame: Any) -> Design:
    """Learn the encoder over all partitions, then check and sum up the rows."""
    for role, source in request.sources.items():
        if source is None:
            raise InputError(f"with a Dask frame, {role} must be the name of a column.")
    parts = partitions_of(frame, request.columns)
    encoder, notes = _learn(request, parts, as_frame(frame._meta))
    by_column = replace(encoder, layout=replace(encoder.layout, by_column=True))
    checked = _total(each_partition(parts, partial(_check, by_column)))
    encoder = encoder.with_ranges(checked.ranges)
    rows = Partitions(frame, encoder, checked.rows, checked.sample.extents, checked.summary)
    return Design(rows, encoder, None, None, checked.dropped, notes)


def _total(items: Iterable[Any]) -> Any:
    present = (item for item in items if item is not None)
    first = next(present, None)
    return None if first is None else reduce(operator.add, present, first)


@dataclass(frozen=True)
class _Checked:
    rows: int
    dropped: int
    summary: Summary | None = None
    ranges: Ranges | None = None
    sample: RowSample | None = None

    def __add__(self, other: "_Checked") -> "_Checked":
        return _Checked(*map(_total, zip(vars(self).values(), vars(other).values(), strict=True)))


def _check(encoder: FormulaEncoder, number: int, table: pd.DataFrame) -> _Checked | None:
    family, rng = encoder.outcome.family, np.random.default_rng(number)
    products = family.quadratic and len(encoder.columns) <= MOST_PRODUCT_COLUMNS
    measure = partial(Summary.of, additive=family.location, products=products)
    spaced = slice(None, None, max(len(table) // SAMPLED_ROWS, 1))

    def check(new: NewRows) -> _Checked:
        block = new.block
        if new.table is None or not len(block):
            return _Checked(0, new.dropped)
        summary = _total(map(measure, block.pieces()))
        ranges, sample = encoder.ranges(new.table.iloc[spaced]), RowSample.of(block.X, rng)
        return _Checked(len(block), new.dropped, summary, ranges, sample)

    return _total(check(new) for _, new in encoded(encoder, table))


@dataclass(frozen=True)
class _Survey:
    factors: FactorSurvey
    labels: dict[Any, int]  # of the outcome
    scaled: dict[str, Moments]
    observed: dict[str, set[Any]]

    def __add__(self, other: "_Survey") -> "_Survey":
        scaled = {key: moments + other.scaled[key] for key, moments in self.scaled.items()}
        observed = {name: seen | other.observed[name] for name, seen in self.observed.items()}
        labels = merged_counts(self.labels, other.labels)
        return _Survey(self.factors + other.factors, labels, scaled, observed)


def _learn(
    request: Request, parts: list[Any], empty: pd.DataFrame
) -> tuple[FormulaEncoder, tuple[str, ...]]:
    parsed, scaled = request.parsed, _scalings(request)
    scope = Scope(_sample(request, parts), request.functions)
    refuse_swept_numbering(scope.table, parsed.swept)
    y = request.outcome_column(scope)
    family = numeric_family(y, request.family)
    factors, values = FactorSurvey.of(parsed, scope)
    for offset in parsed.offsets:
        scope.value(offset)
    refuse_borrowing(scope, values)
    if moving := [f for f in factors.counts if scaled.keys() & learned_calls([f], scope.functions)]:
        raise _unlearnable(str(moving[0]))
    survey, kinds = _Survey(factors, {}, {}, {}), kinds_of(scope.table, skip=parsed.outcome)
    ordered = any(isinstance(kind, tuple) for kind in kinds.values())
    if factors.counts or factors.one_hot or ordered or scaled or family is None:
        # The sample settles which columns of text are numbers, alike for all partitions.
        numbers = set(odd_columns(empty[list(scope.table)])) - set(odd_columns(scope.table))
        dtypes = {name: scope.table[name].dtype for name in numbers}
        work = partial(_survey, request, dtypes, scaled, family is None)
        survey = _total(each_partition(parts, work))
    for name, counts in survey.factors.counts.items():
        if name in kinds and not (
            name in parsed.marked or columns.is_categorical(empty[name].dtype)
        ):
            _refuse_unsound_factor(str(name), counts, name in parsed.swept)
    outcome = Outcome(str(y.name), family) if family else _outcome(request, y, survey.labels)
    request.check_family(outcome, y)
    observed = {name: seen for name, seen in survey.observed.items() if name in kinds}
    sample, unused = without_unused_levels(scope.table, observed, parsed)
    layout, notes = survey.factors.layout(parsed)
    states = scope.states | {key: scale_state(moments) for key, moments in survey.scaled.items()}
    return request.encoder(
        outcome, layout, kinds_of(sample, parsed.outcome), states
    ), unused + notes


def _refuse_unsound_factor(name: str, counts: dict[Any, int], swept: bool) -> None:
    """Judge text by all its levels, as it is judged in memory."""
    if reads_as_numbers(name, counts, swept):
        columns.as_numbers(pd.Series(list(counts), name=name))


def _sample(request: Request, parts: list[Any]) -> pd.DataFrame:
    """Some usable rows, from the first partition that has any."""
    # Whether a column is an ID shows only in all rows.
    request, total = replace(request, parsed=replace(request.parsed, swept=())), 0
    for part in parts:
        ((table, rows),) = each_partition([part], partial(_first_rows, request))
        if len(table):
            return table
        total += rows
    refuse_no_rows(total)


def _first_rows(request: Request, _: int, table: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    usable = table.iloc[:0]
    for start in range(0, len(table), FIRST_ROWS):
        if len(usable := request.usable(table.iloc[start : start + FIRST_ROWS])[0]):
            break
    return usable.copy(), len(table)


def _survey(
    request: Request,
    numbers: Mapping[str, Any],
    scaled: Mapping[str, Any],
    classes: bool,
    _: int,
    table: pd.DataFrame,
) -> _Survey | None:
    table = table.copy(deep=False)
    for name, dtype in numbers.items():
        values = columns.as_numbers(table[name])
        table[name] = pd.array(values, "boolean") if dtype.kind == "b" else values
    table, rows = request.usable(table, settled=True)
    if not len(table):
        return None
    scope = Scope(table, request.functions)
    weights = rows.extras.get("weights", np.ones(len(table)))
    moments = {key: Moments.of(scope.numbers(x)[:, None], weights) for key, x in scaled.items()}
    labels = (
        columns.level_counts(columns.as_levels(request.outcome_column(scope))) if classes else {}
    )
    few = dict(list(labels.items())[:MOST_OUTCOME_LABELS])
    observed = observed_levels(table[[name for name in table if name != request.parsed.outcome]])
    return _Survey(FactorSurvey.of(request.parsed, scope)[0], few, moments, observed)


def _outcome(request: Request, sample: pd.Series, counts: dict[Any, int]) -> Outcome:
    if not columns.is_categorical(sample.dtype):
        found = pd.Series(list(counts), name=sample.name)
        if family := numeric_family(found, request.family):
            return Outcome(str(sample.name), family)
    ordered = columns.is_categorical(sample.dtype) and sample.cat.ordered
    declared = [k for k in sample.cat.categories if k in counts] if ordered else []
    counts = dict.fromkeys(declared, 0) | counts
    levels = list(sample.cat.categories) if ordered else list(counts)
    labels = pd.Series(pd.Categorical(list(counts), levels, ordered), name=sample.name)
    return outcome_of_labels(labels, counts, request.family, request.event)


def _scalings(request: Request) -> dict[str, Any]:
    """What each call of `scale` and its relatives scales. Other learning is refused."""
    scaled = {}
    for text, call in learned_calls(request.parsed.expressions, request.functions).items():
        if _fixed(call):
            continue
        inner = (called(node) for argument in call.args for node in ast.walk(argument))
        if (
            called(call) not in SCALINGS
            or not call.args
            or any(other in SCALINGS for other in inner)
        ):
            raise _unlearnable(text)
        scaled[text] = factor_of(call.args[0])
    return scaled


def _fixed(call: ast.Call) -> bool:
    """Whether the arguments of a basis leave nothing to learn."""
    options = {option.arg: ast.unparse(option.value) for option in call.keywords}
    if called(call) == "poly":
        return options.get("raw") in ("True", "TRUE")
    bounded = all(options.get(bound, "None") != "None" for bound in ("lower_bound", "upper_bound"))
    return called(call) in ("bs", "ns") and bounded and len(call.args) == 1 and "df" not in options


def _unlearnable(text: str) -> InputError:
    return InputError(
        f"{text} cannot be learned in partitions. Use scale(x), poly(x, 3, raw=True), or "
        "bs(x, knots=[...], lower_bound=..., upper_bound=...)."
    )
