"""Leave rows out with the other rows of their group, where a model's folds keep groups together."""

from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.evaluate.folds import Plan, fold_labels, independent_units, plan_of, rows_with_folds
from bayesreg.problem import Problem

FOLDS = 20


class GroupFolds(NamedTuple):
    """Each row's fold, and the units that standard errors take as independent."""

    labels: Array
    units: Array | None
    method: str


def group_folds(problem: Problem) -> GroupFolds | None:
    """One fold for each group, or `FOLDS` folds of many groups; None if rows are on their own."""
    if isinstance(problem.folds, int):
        return None
    if not (plan := plan_of(problem)).keeps_together:
        return None
    given: Any = plan.groups if plan.groups is not None else plan.labels
    if given is None:
        given = rows_with_folds(problem, plan)[0][0].collect().fold
    codes, groups = np.unique(given, return_inverse=True)
    [labels] = fold_labels(problem, Plan(min(FOLDS, max(len(codes), 2)), groups=groups))
    method = "leave-one-group-out" if len(codes) <= FOLDS else f"{FOLDS}-fold CV of whole groups"
    # A few given folds may be a mere random split, and would give a very rough standard error.
    units = groups if plan.groups is not None or len(codes) > FOLDS else row_units(problem)
    return GroupFolds(labels, units, method)


def row_units(problem: Problem) -> Array | None:
    """With sampling weights each row is one observation, whatever its weight."""
    return independent_units(problem, Plan())
