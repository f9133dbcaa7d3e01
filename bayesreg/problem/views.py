"""The same rows through fewer columns, or through combinations of the columns."""

from dataclasses import replace

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.problem.problem import Problem


def narrowed(problem: Problem, keep: Array) -> Problem:
    """The problem with only the standardised columns in the (width,) mask, intercept included."""
    if keep.all():
        return problem
    scaling = problem.scaling
    slopes, used = keep[int(scaling.intercept) :], scaling.used.copy()
    used[used] = slopes
    fewer = replace(
        scaling,
        intercept=scaling.intercept and bool(keep[0]),
        used=used,
        centre=scaling.centre[slopes],
        scale=scaling.scale[slopes],
    )
    return problem.rescaled(fewer)


def term_columns(problem: Problem) -> dict[str, Array]:
    """The positions of each term's standardised columns; none for a term that does not vary."""
    scaling = problem.scaling
    places = np.cumsum(scaling.used) - 1 + scaling.intercept
    return {
        term: np.array([places[j] for j in columns if scaling.used[j]], int)
        for term, columns in problem.design.encoder.terms.items()
    }


def intercept_only(problem: Problem) -> Problem:
    """The null model: no slopes."""
    return narrowed(problem, np.arange(problem.scaling.width) < problem.scaling.intercept)


def rotated(problem: Problem, basis: Array) -> Problem:
    """The problem whose passes see Z @ basis for Z. The basis is (width, width)."""
    return problem.rescaled(replace(problem.scaling, basis=basis))


def on_rows(problem: Problem, block: Block) -> Problem:
    """The problem on other rows, scaled as the original ones."""
    return problem.rescaled(problem.scaling, design=replace(problem.design, rows=block))
