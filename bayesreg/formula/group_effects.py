"""The group-level terms of a formula on a table: their columns of Z, and their groups."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data.group_codes import learn_groups, match_groups
from bayesreg.data.group_terms import GroupTerm
from bayesreg.data.limits import within_limit
from bayesreg.errors import InputError
from bayesreg.formula.factors import FactorSurvey, refuse_borrowing
from bayesreg.formula.interpreter import Scope
from bayesreg.formula.model_matrix import evaluated
from bayesreg.formula.parser import Formula
from bayesreg.formula.splines import wiggles
from bayesreg.formula.term_columns import Layout


def slope_layouts(parsed: Formula, scope: Scope) -> tuple[Layout, ...]:
    """The plan of the columns on the left of each bar."""
    layouts = []
    for bar in parsed.bars:
        own = replace(parsed, intercept=bar.intercept, terms=bar.terms)
        survey, values = FactorSurvey.of(own, scope)
        refuse_borrowing(scope, values)
        layouts.append(survey.layout(own)[0])
        if any(len(levels) < 2 for levels in layouts[-1].levels.values()):
            raise InputError(f"a slope by {bar.name} is a factor with one level. Take it out.")
    return tuple(layouts)


def bar_columns(
    parsed: Formula, layouts: Sequence[Layout]
) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
    """The grouping columns, and the names in Z, of each term that is no smooth."""
    for bar, layout in zip(parsed.bars, layouts, strict=True):
        names = ("Intercept",) * bar.intercept + layout.columns
        within_limit("effects for each group", len(names), bar.name, "Use fewer slopes.")
        for own in [names] if bar.correlated else zip(names):
            yield bar.by, own


def learned_terms(
    parsed: Formula, layouts: Sequence[Layout], scope: Scope
) -> tuple[GroupTerm, ...]:
    """The terms with the groups of these training rows. The smooths come last."""
    labels = {bar.by: learn_groups(scope.table, bar.by)[1] for bar in parsed.bars}
    terms = [
        GroupTerm(":".join(by), names, len(labels[by]), labels[by], by=by)
        for by, names in bar_columns(parsed, layouts)
    ]
    for smooth in parsed.smooths:
        if not (width := wiggles(np.empty(0), scope.state(smooth)).shape[1]):
            raise InputError(f"{smooth} needs at least 3 distinct values. Use the column itself.")
        terms.append(smooth_term(str(smooth), width))
    return tuple(terms)


def smooth_term(name: str, width: int) -> GroupTerm:
    within_limit("knots in a smooth", width + 2, name, "Use a lower k.")
    return GroupTerm(name, tuple(f"{name}[{k + 1}]" for k in range(width)), 1, (name,), True)


def codes_of(terms: Sequence[GroupTerm], table: pd.DataFrame) -> Array:
    """`Block.groups` for some rows."""
    labels = {term.by: term.labels for term in terms if term.by}
    codes = {by: match_groups(table, by, own) for by, own in labels.items()}
    return np.column_stack([codes.get(term.by, np.zeros(len(table), np.int64)) for term in terms])


def effect_columns(
    parsed: Formula, layouts: Sequence[Layout], terms: Sequence[GroupTerm], scope: Scope
) -> Array:
    """`Block.Z` for complete rows whose columns have been read."""
    table, parts = scope.table, []
    if not len(table):
        return np.empty((0, sum(term.width for term in terms)))
    for bar, layout in zip(parsed.bars, layouts, strict=True):
        parts.append(np.ones((len(table), int(bar.intercept))))
        if layout.columns:
            parts.append(evaluated(layout, scope))
    for smooth, term in zip(parsed.smooths, [t for t in terms if t.smooth], strict=True):
        basis = wiggles(scope.numbers(smooth), scope.state(smooth))
        # A training fold with few distinct values has fewer wiggles, and the rest stay idle.
        parts.append(np.pad(basis, [(0, 0), (0, term.width - basis.shape[1])]))
    return np.ascontiguousarray(np.hstack(parts))
