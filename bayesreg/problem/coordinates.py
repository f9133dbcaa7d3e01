"""A problem restated on other columns, on which its prior treats each slope or term by itself.

The weak prior becomes `Gaussian(scale=)`, the columns of a grouped term become orthonormal, and
the part of the covariates that predicts a focus term gets a column of its own. The posterior of the
original coefficients stays what the prior says.
"""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.priors import Gaussian, Weak
from bayesreg.problem.blocks import CoefficientBlock
from bayesreg.problem.focus import WIDE, confounding_directions
from bayesreg.problem.grouped_terms import column_sds, orthonormal_terms
from bayesreg.problem.problem import Problem
from bayesreg.problem.weak_prior import MANY_LEVELS, Piece, WeakRoot, slope_sd

# Thousands of products take a second to restate, and a fit's checks need the view again.
_views: WeakKeyDictionary[Problem, Problem] = WeakKeyDictionary()


def prior_coordinates(problem: Problem, focus: bool = True) -> Problem:
    """The view that engines solve; the problem itself if its prior needs no other columns."""
    view = (focus and _views.get(problem)) or _view(problem, focus)
    if view is problem or view.scaling.basis is None:
        return view
    if focus:
        _views[problem] = view
    return view.rescaled(view.scaling)  # a copy, whose working rows go when its fit is done


def _view(problem: Problem, focus: bool) -> Problem:
    prior, settings, pieces = problem.prior, problem.settings, list[Piece]()
    x, used = problem.moments[0], problem.scaling.used
    sds = column_sds(problem)
    factors = np.ones(used.size) if settings.penalty_factors is None else settings.penalty_factors
    if isinstance(prior, Weak):
        root = WeakRoot(problem, sds)
        pieces, factors = root.pieces(), root.factors
        settings = replace(settings, prior=Gaussian(scale=slope_sd(problem)), standardize=True)
    elif prior.grouped:
        pieces = orthonormal_terms(problem, sds)
    directions = confounding_directions(problem) if focus else []
    if not (pieces or directions):
        # Penalty factors can say as much, and the passes over the rows then carry over.
        same = settings is problem.settings
        return problem if same else problem.restated(replace(settings, penalty_factors=factors))

    alone = used.copy()
    for piece in pieces:
        alone[piece.rows[: piece.own]] = False
    alone = np.flatnonzero(alone)
    diagonal: Any = np.diag if alone.size < MANY_LEVELS else scipy.sparse.diags_array
    plain = Piece(alone, diagonal(1 / sds[alone]), alone, factors[alone])
    pieces = [plain, *pieces, *directions]
    # The column of an empty cell does not vary, yet the prior has a view on it.
    covered, centre = used.copy(), x.mean.copy()
    covered[np.concatenate([piece.rows for piece in pieces])] = True
    centre[used] = problem.scaling.centre
    scaling = replace(problem.scaling, used=covered, centre=centre[covered], scale=sds[covered])
    view = problem.rescaled(
        replace(scaling, basis=_basis(problem, pieces, covered, sds)), settings=settings
    )
    return view.rescaled(view.scaling, given_blocks=_blocks(view, pieces, len(directions), sds))


def _basis(problem: Problem, pieces: list[Piece], covered: Array, sds: Array) -> Any:
    """From the view's coefficients to the standardised ones, the intercept included."""
    first = problem.scaling.first
    places, stated = np.cumsum(covered) - 1 + first, np.zeros(covered.size, bool)
    stated[[j for j, _ in problem.settings.term_priors]] = True
    cells, start = [(np.ones(first), np.arange(first), np.arange(first))], first
    for piece in pieces:
        row, column, values = _cells(piece.root)
        rows = piece.rows[row]
        # A slope with a prior of its own takes no share of another term.
        kept = ~stated[rows] | (piece.origins[column] == rows)
        cells.append(((values * sds[rows])[kept], places[rows][kept], column[kept] + start))
        start += piece.origins.size
    values, rows, columns = map(np.concatenate, zip(*cells, strict=True))
    shape = first + covered.sum(), start
    if start >= MANY_LEVELS:
        return scipy.sparse.csc_array((values, (rows, columns)), shape)
    np.add.at(basis := np.zeros(shape), (rows, columns), values)
    return basis


def _cells(matrix: Any) -> tuple[Array, Array, Array]:
    """The rows, columns and values that are not zero. SciPy is slow to read a small array."""
    if scipy.sparse.issparse(matrix):
        return scipy.sparse.find(matrix)
    row, column = matrix.nonzero()
    return row, column, matrix[row, column]


def _blocks(
    view: Problem, pieces: list[Piece], directions: int, sds: Array
) -> list[CoefficientBlock]:
    settings, start = view.settings, view.scaling.first
    blocks, places = [view.intercept_block], dict[int, int]()
    for k, piece in enumerate(pieces):
        columns = np.arange(start, start := start + piece.origins.size)
        places.update(zip(piece.origins.tolist(), columns.tolist(), strict=True))
        if k >= len(pieces) - directions:
            blocks.append(CoefficientBlock(columns, Gaussian(scale=WIDE * view.unit)))
        else:
            unit = 1.0 if k or settings.standardize else sds[piece.rows]
            own: dict[str, Any] = {"factors": piece.factors, "together": piece.together}
            blocks.append(CoefficientBlock(columns, view.prior, True, unit, **own))
    stated = ((places[j], prior, sds[j]) for j, prior in settings.term_priors if j in places)
    return blocks + [CoefficientBlock(np.array([at]), prior, unit=sd) for at, prior, sd in stated]
