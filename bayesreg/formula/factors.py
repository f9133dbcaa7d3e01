"""What the rows show about a formula's factors: their levels, or the columns of their bases."""

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.data import columns
from bayesreg.data.frames import sorted_levels
from bayesreg.data.numeric_matrix import odd_columns
from bayesreg.errors import InputError
from bayesreg.formula.contrasts import full_rank_products, ordered_levels
from bayesreg.formula.expression import Expression, Factor, call_to, called, quoted
from bayesreg.formula.interpreter import Scope, single
from bayesreg.formula.model_matrix import Values, refuse_undefined
from bayesreg.formula.parser import Formula
from bayesreg.formula.term_columns import Layout
from bayesreg.formula.variables import refuse_many_levels, swept_in


@dataclass(frozen=True, eq=False)
class FactorSurvey:
    """The factors in some complete rows. Surveys of several partitions add up.

    Attributes
    ----------
    counts
        For each categorical factor, the rows at each level. A level that is only declared has none.
    fields
        For each factor with several columns of numbers, their names.
    flags
        The factors of True and False that may need a column for each.
    one_hot
        Whether the first such main effects are dummies, of which each row has one.
    """

    rows: int
    counts: dict[Factor, dict[Any, int]]
    fields: dict[Factor, tuple[str, ...]]
    flags: tuple[Factor, ...]
    one_hot: bool

    @classmethod
    def of(cls, parsed: Formula, scope: Scope) -> tuple["FactorSurvey", Values]:
        """The survey, and the value of every factor that is more than a plain term of numbers."""
        odd = set(odd_columns(scope.table))
        if not parsed.intercept:
            odd.update(name for name, dtype in scope.table.dtypes.items() if dtype.kind == "b")
        factors = (
            f
            for term in parsed.terms
            for f in term
            if len(term) > 1 or type(f) is not str or f in odd
        )
        values = {factor: scope.value(factor) for factor in dict.fromkeys(factors)}
        counts, fields, flags = {}, {}, []
        for factor, value in values.items():
            if call_to("C", factor):
                counts[factor] = _counts(factor, single(factor, value))
            elif value.ndim == 2:
                fields[factor] = tuple(value.columns)
            elif columns.is_date(value.dtype):
                _refuse_dates(factor, factor in parsed.swept)
            elif not columns.is_numeric(value.dtype):
                counts[factor] = _counts(factor, value)
            elif value.dtype.kind == "b":
                flags.append(factor)
        mains = set() if parsed.intercept else set(parsed.terms)
        sums = accumulate(columns.as_numbers(values[f]) for f in flags if (f,) in mains)
        one_hot = any((total == 1).all() for total in sums)
        return cls(len(scope.table), counts, fields, tuple(flags), one_hot), values

    def __add__(self, other: "FactorSurvey") -> "FactorSurvey":
        if self.fields != other.fields or self.counts.keys() != other.counts.keys():
            raise InputError("the formula gives other columns in one partition than in another.")
        counts = {f: merged_counts(mine, other.counts[f]) for f, mine in self.counts.items()}
        for factor, merged in counts.items():
            refuse_many_levels(str(factor), len(merged), self.rows + other.rows, swept=False)
        one_hot = self.one_hot and other.one_hot
        return FactorSurvey(self.rows + other.rows, counts, self.fields, self.flags, one_hot)

    def layout(self, parsed: Formula) -> tuple[Layout, tuple[str, ...]]:
        """The plan of X, and notes on the factors that have no contrast."""
        levels, notes = {}, []
        for factor, counts in self.counts.items():
            observed = [level for level, count in counts.items() if count]
            refuse_many_levels(str(factor), len(observed), self.rows, factor in parsed.swept)
            levels[factor] = ordered_levels(factor, observed)
            if len(observed) == 1:
                notes.append(f"{factor} has the single level {observed[0]!r}, and so no contrast.")
        levels |= dict.fromkeys(self._two_sided(parsed), (False, True))
        return Layout.of(parsed.terms, parsed.intercept, levels, self.fields), tuple(notes)

    def _two_sided(self, parsed: Formula) -> list[Factor]:
        """The flags whose False rows need a column of their own, as in `male / age`.

        R takes True and False as a factor. For all other flags, 1 and 0 give the same model.
        """
        if not self.flags:
            return []
        factors, constant = {*self.counts, *self.flags}, parsed.intercept or self.one_hot
        coded = zip(parsed.terms, full_rank_products(parsed.terms, factors, constant), strict=True)
        full = {f for term, each in coded for one in each for f in term if (f, True) not in one}
        return [flag for flag in self.flags if flag in full]


def merged_counts(first: dict[Any, int], second: dict[Any, int]) -> dict[Any, int]:
    """The rows at each level: in the order that both declare, or else sorted."""
    levels = list(first)
    if levels != list(second):
        levels = sorted_levels(first | second)
    return {level: first.get(level, 0) + second.get(level, 0) for level in levels}


def _counts(factor: Factor, column: pd.Series) -> dict[Any, int]:
    labels = columns.as_levels(column)
    refuse_undefined(factor, labels.array.codes, column.index)
    return dict.fromkeys(labels.dtype.categories.tolist(), 0) | columns.level_counts(labels)


def _refuse_dates(factor: Factor, swept: bool) -> None:
    if swept:
        raise swept_in(str(factor), "holds dates")
    name = quoted(factor) if isinstance(factor, str) else factor
    raise InputError(
        f"{name} holds dates or durations. Turn them into a number, such as the days since some "
        f"start, or write C({name}) for one level each."
    )


def refuse_borrowing(scope: Scope, values: Values) -> None:
    """Refuse a user's function whose value in one row depends on the other rows.

    It would centre or rank new rows among themselves, and so predict wrongly without a sign.
    """
    if not scope.functions or not (count := min(len(scope.table) // 2, 50)):
        return
    few = replace(scope, table=scope.table.iloc[:count])
    for factor, value in values.items():
        calls = factor.calls if isinstance(factor, Expression) else ()
        if any(called(call) in scope.functions for call in calls):
            whole, alone = np.asarray(value.iloc[:count]), np.asarray(few.value(factor))
            if whole.dtype.kind == alone.dtype.kind == "f" and whole.shape == alone.shape:
                rounding = 1e-9 * np.nan_to_num(np.abs(whole)).max(initial=0)
                same = np.allclose(whole, alone, 1e-6, rounding, equal_nan=True)
            else:
                same = np.array_equal(whole, alone)
            if not same:
                raise InputError(
                    f"{factor} gives a row another value when the other rows change, so it cannot "
                    "predict new rows. Fix its centres or knots in the function, "
                    "or use scale() or bs()."
                )
