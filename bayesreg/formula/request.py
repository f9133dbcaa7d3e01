"""What a formula and its arguments ask for, and the rows of a table that can serve it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from bayesreg.data.columns import is_numeric
from bayesreg.data.event_times import family_for
from bayesreg.data.frames import select
from bayesreg.data.outcome import Outcome, read_outcome, refuse_guess_for_counts
from bayesreg.data.row_values import Usable, read_extra
from bayesreg.errors import InputError
from bayesreg.families import Family
from bayesreg.formula.expression import Expression, Factor, call_to, called, factor_of
from bayesreg.formula.formula_encoder import FormulaEncoder, incomplete
from bayesreg.formula.interpreter import Functions, Scope, used_functions
from bayesreg.formula.parser import Formula, parse_formula
from bayesreg.formula.term_columns import Layout
from bayesreg.formula.variables import read_training_columns


@dataclass(frozen=True, eq=False)
class Request:
    """The checked arguments of a model. `arrays` are the extras that are not columns."""

    parsed: Formula
    family: Family | None
    event: Any
    sources: dict[str, Factor | None]
    arrays: dict[str, Any]
    functions: Functions
    reading: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        formula: str,
        names: Sequence[str],
        reserved: Iterable[str],
        family: str | Family | None,
        event: Any,
        functions: Functions | None,
        **extras: Any,
    ) -> "Request":
        named = {role: name for role, name in extras.items() if isinstance(name, str)}
        arrays = {role: v for role, v in extras.items() if v is not None and role not in named}
        sources: dict[str, Factor | None] = {**dict.fromkeys(arrays), **named}
        parsed = parse_formula(formula, names, [*reserved, *named.values()])
        if parsed.trials is not None:
            if "trials" in sources:
                raise InputError("cbind(successes, failures) gives the trials. Leave trials= out.")
            sources["trials"] = parsed.trials
        if parsed.outcome in parsed.variables:
            raise InputError(
                f"the outcome {parsed.outcome!r} is among its own predictors. Take it out."
            )
        if parsed.outcome in parsed.grouping:
            raise InputError(f"the outcome {parsed.outcome!r} cannot also be the groups.")
        sources |= dict(parsed.times)
        if (time := sources.get("time")) in parsed.variables:
            raise InputError(f"the time {time!r} is among its own predictors. Take it out.")
        chosen = family_for(family, event, sources)
        used = used_functions(parsed.expressions, functions)
        parsed = _with_smooths(parsed) if parsed.expressions and "s" not in used else parsed
        return cls(parsed, chosen, event, sources, arrays, used)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.parsed.columns(self.sources.values())

    def usable(self, frame: pd.DataFrame, settled: bool = False) -> tuple[pd.DataFrame, Usable]:
        """The usable rows of the columns in use. Once `settled`, text is not tried as numbers."""
        outcome = self.parsed.outcome
        ids = self.parsed.only_grouping(self.sources.values())
        table = read_training_columns(select(frame, self.columns), self.parsed, settled, ids)
        if isinstance(outcome, str) and not is_numeric(table[outcome].dtype):
            table[outcome] = read_outcome(table[outcome])
        scope = Scope(table, self.functions)
        extras = {
            role: read_extra(
                role, scope.column(source) if source else self.arrays[role], table.index
            )
            for role, source in self.sources.items()
        }
        rows = Usable.of(incomplete(table), extras)
        return rows.take(table), rows

    def outcome_column(self, scope: Scope) -> pd.Series:
        return read_outcome(scope.column(self.parsed.outcome))

    def check_family(self, outcome: Outcome, y: pd.Series) -> None:
        if self.family is None and (self.parsed.offsets or "offset" in self.sources):
            refuse_guess_for_counts(outcome, y)

    def encoder(
        self,
        outcome: Outcome,
        layout: Layout,
        kinds: Mapping[str, Any],
        states: Mapping[str, Any],
        **grouped: Any,
    ) -> FormulaEncoder:
        own = {"sources": self.sources, "reading": self.reading, "functions": self.functions}
        return FormulaEncoder.of(
            self.parsed, outcome, layout, kinds=kinds, states=states, **own, **grouped
        )


def _with_smooths(parsed: Formula) -> Formula:
    """The formula with its `s()` terms known, and without their columns where `.` took them in."""
    alone = (term[0] for term in parsed.terms if len(term) == 1)
    smooths = tuple(f for f in alone if isinstance(f, Expression) and call_to("s", f))
    elsewhere = {*parsed.slopes, *(f for term in parsed.terms if len(term) > 1 for f in term)}
    for code in parsed.expressions:
        allowed = code in smooths and code not in elsewhere
        if sum(called(call) == "s" for call in code.calls) > allowed:
            raise InputError(
                f"s() is a term of its own, as in 'y ~ s(x) + z', but {code} stands within another "
                "term. Use ns(x, df=4) there."
            )
    if not smooths:
        return parsed
    taken = [factor_of(x) for smooth in smooths for x in smooth.calls[0].args[:1]]
    terms = tuple(t for t in parsed.terms if t not in [(x,) for x in taken if x in parsed.swept])
    for x in taken:
        if (x,) in terms or taken.count(x) > 1:
            raise InputError(f"s({x}) holds the straight line in {x} too. Keep just one of them.")
    return replace(parsed, terms=terms, smooths=smooths)
