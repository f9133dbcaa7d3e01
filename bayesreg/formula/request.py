"""What a formula and its arguments ask for, and the rows of a table that can serve it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bayesreg.data.columns import is_numeric
from bayesreg.data.frames import select
from bayesreg.data.outcome import Outcome, chosen_family, read_outcome, refuse_guess_for_counts
from bayesreg.data.row_values import Usable, read_extra
from bayesreg.errors import InputError
from bayesreg.families import Family
from bayesreg.formula.expression import Factor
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
        chosen = chosen_family(family, event, "trials" in sources)
        return cls(
            parsed, chosen, event, sources, arrays, used_functions(parsed.expressions, functions)
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return self.parsed.columns(self.sources.values())

    def usable(self, frame: pd.DataFrame, settled: bool = False) -> tuple[pd.DataFrame, Usable]:
        """The usable rows of the columns in use. Once `settled`, text is not tried as numbers."""
        outcome = self.parsed.outcome
        table = read_training_columns(select(frame, self.columns), self.parsed, settled)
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
        self, outcome: Outcome, layout: Layout, kinds: Mapping[str, Any], states: Mapping[str, Any]
    ) -> FormulaEncoder:
        learned = {
            "sources": self.sources,
            "kinds": kinds,
            "states": states,
            "reading": self.reading,
        }
        return FormulaEncoder.of(self.parsed, outcome, layout, functions=self.functions, **learned)
