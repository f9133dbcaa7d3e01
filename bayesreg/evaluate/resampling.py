"""Bootstrap samples of rows or of whole groups, and the problem that each of them poses."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.group_codes import nested
from bayesreg.data.rows import Block
from bayesreg.evaluate.folds import Plan, plan_of
from bayesreg.impute.completed import unseen_rows
from bayesreg.problem import Problem


@dataclass(frozen=True)
class Urn:
    """Rows to draw from.

    Attributes
    ----------
    units
        For each row, the code from 0 up of the rows that are drawn together. With None, each
        unit of a frequency weight is drawn by itself.
    """

    weights: Array
    units: Array | None

    @classmethod
    def of(cls, weights: Array, groups: Array | None, sampling: bool) -> "Urn":
        if groups is not None:
            return cls(weights, np.unique(groups, return_inverse=True)[1])
        return cls(weights, np.arange(len(weights)) if sampling or (weights % 1).any() else None)

    @cached_property
    def size(self) -> int:
        """The number of independent units."""
        return round(self.weights.sum()) if self.units is None else int(self.units.max()) + 1

    def draw(self, rng: np.random.Generator, size: int | None = None) -> Array:
        """Each row's weight in a sample of so many units; by default as many as there are."""
        size = size or self.size
        if self.units is None and self.size > len(self.weights):
            return 1.0 * rng.multinomial(size, self.weights / self.size)
        counts = np.bincount(rng.integers(self.size, size=size), minlength=self.size)
        return self.weights * (counts if self.units is None else counts[self.units])

    def left_out(self, drawn: Array) -> Array:
        """The weight that a sample has missed. Of a frequency, that is its expected value."""
        if self.units is None:
            return self.weights * (1 - 1 / self.weights) ** drawn
        return self.weights * (drawn == 0)


def resampled(problem: Problem, urn: Urn, drawn: Array) -> Problem:
    """The problem of a sample, which alone sets the scaling and any transforms.

    A row that is drawn twice gets twice its weight, so its copies cannot fall into different folds.
    """
    design, kept = problem.design, drawn > 0
    rows = replace(design.rows.collect(), weights=drawn)
    sample = replace(problem, design=replace(design, rows=rows)).split(kept)[0]
    if plan_of(problem).one_out:
        sample = replace(sample, folds=int(kept.sum()))
    if design.encoder.group_variables and urn.units is not None:
        sample = _with_copies(sample, urn.units[kept], urn.weights[kept])
    return sample


def as_unseen(training: Problem, problem: Problem) -> Block:
    """All rows of a problem, as a fit to `training` would read them if they were new."""
    if problem.design.imputed:  # the outcome must not inform the gaps
        return unseen_rows(training, problem)
    design, encoder = problem.design, training.design.encoder
    block, table = design.rows.collect(), design.table
    if training is problem or not design.learns_transforms:
        return block
    return encoder.refilled(block, table)  # type: ignore[attr-defined]


def _with_copies(sample: Problem, units: Array, weights: Array) -> Problem:
    """Make a group that was drawn twice two groups.

    As one group with doubled weights, its rows would seem to agree too well, and inflate its sd.
    """
    design, block = sample.design, sample.design.rows.collect()
    counts = np.round(block.weights / weights).astype(int)
    rows = np.repeat(np.arange(len(block)), counts)
    copy = np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts)
    known: Any = block.groups
    codes, terms = known[rows], list(design.encoder.groups)
    for t, term in enumerate(terms):
        if not term.smooth:
            own = codes[:, t] + copy * term.count * nested(known[:, t], units)
            found, codes[:, t] = np.unique(own, return_inverse=True)
            terms[t] = replace(term, count=len(found), labels=tuple(range(len(found))))
    design = replace(
        design,
        rows=replace(block.take(rows), weights=weights[rows], groups=codes),
        encoder=replace(design.encoder, groups=tuple(terms)),
        kept=np.ones(len(rows), bool),
        index=None if design.index is None else design.index[rows],
        table=None if design.table is None else design.table.iloc[rows],
        gaps=design.gaps and design.gaps[rows],
    )
    plan = plan_of(sample)
    return Problem(
        design, sample.settings, plan[rows] if plan.keeps_together else Plan(groups=units[rows])
    )
