"""The one loop that fits on some of the rows and hands over the others."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.errors import InputError
from bayesreg.impute.completed import as_imputed, unseen_rows
from bayesreg.machine import counted
from bayesreg.problem import Problem

Result = TypeVar("Result")


class Split(NamedTuple):
    """The positions of the held-out rows, in order.

    Without `weights` those rows leave the training set whole. With them, every row trains with its
    new weight, which is above zero.
    """

    rows: Array
    weights: Array | None = None


def whole_folds(labels: Array) -> list[Split]:
    """Leave out each fold, with all of its rows' weight."""
    return [Split(np.flatnonzero(labels == fold)) for fold in range(labels.max() + 1)]


def single_observations(problem: Problem, parts: Iterable[Array]) -> Iterator[Split]:
    """Leave out one observation of each row in a part: a unit of a frequency, or a sampled row."""
    weights = problem.design.rows.collect().weights
    repeated = np.zeros(len(weights), bool) if problem.settings.sampling_weights else weights > 1
    for part in map(np.sort, parts):
        if (rows := part[~repeated[part]]).size:
            yield Split(rows)
        if (rows := part[repeated[part]]).size:
            yield Split(rows, weights - np.bincount(rows, minlength=len(weights)))


def refits(
    problem: Problem,
    splits: Iterable[Split],
    work: Callable[[Problem, Block], Result],
    failures: list[InputError] | None = None,
) -> Iterator[tuple[Array, Result]]:
    """Yield each split's rows with `work(training problem, held-out rows)`.

    The training rows alone set the scaling and any transforms, and are imputed on their own.
    If there is a list of `failures`, a split whose fit is refused is noted there and skipped.
    """
    for split in counted("Refitting", splits):
        try:
            result = work(*_parted(problem, split))
        except InputError as error:
            if failures is None:
                raise
            failures.append(error)
        else:
            yield split.rows, result


def _parted(problem: Problem, split: Split) -> tuple[Problem, Block]:
    block, (rows, weights) = problem.design.rows.collect(), split
    unseen = np.bincount(rows, minlength=len(block)) > 0
    if weights is None:
        training, held_out = problem.split(~unseen)
    else:
        design = replace(problem.design, rows=replace(block, weights=weights))
        training, held_out = replace(problem, design=design), block.take(rows)
    if problem.design.imputed:
        return as_imputed(training), unseen_rows(training, problem, unseen)
    return training, held_out
