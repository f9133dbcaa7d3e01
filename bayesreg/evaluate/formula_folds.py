"""The folds that a count stands for in a model with group-level terms: they hold out groups."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from bayesreg.data.design import Design
from bayesreg.data.group_codes import nested
from bayesreg.evaluate.folds import Folds, Plan, checked_folds

FEWEST_GROUPS = 5


@dataclass(frozen=True, eq=False)
class FormulaFolds(Plan):
    """Folds that keep the groups of `factor` whole, because the user gave only their number."""

    factor: str = ""


def model_folds(folds: Any, design: Design, data: Any = None) -> Plan | int:
    """As `checked_folds`, but a count keeps the formula's groups whole, or else stays a count.

    The factor is the one with the most groups, or the outermost that it is nested in.
    """
    if not isinstance(folds, Integral):
        return checked_folds(folds, design, data)
    count, terms = int(Folds(folds).count), design.encoder.groups  # type: ignore[arg-type]
    places = [k for k, term in enumerate(terms) if not term.smooth]
    if not places:
        return count
    codes: Any = design.rows.collect().groups
    finest = max(places, key=lambda k: terms[k].count)
    around = [
        k
        for k in places
        if terms[k].count >= FEWEST_GROUPS and nested(codes[:, finest], codes[:, k])
    ]
    chosen = min(around, key=lambda k: terms[k].count, default=finest)
    return FormulaFolds(count, groups=codes[:, chosen].copy(), factor=terms[chosen].name)
