"""Find the columns that earlier columns add up to, and which therefore have no estimate."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from bayesreg.arrays import Array
from bayesreg.problem import Problem
from bayesreg.problem.views import narrowed


class Independent(NamedTuple):
    """The independent columns of Z, as `Z[:, kept] = Q @ triangle` with orthonormal Q.

    Attributes
    ----------
    kept : (width,) of bool
    inverse : (kept, kept)
        The inverse of the triangle.
    rotation : (rows of the least-squares root, kept)
        Q, for the root that stands for Z.
    relations : (kept, aliased)
        Each aliased column as a sum of the kept ones.
    """

    kept: Array
    inverse: Array
    rotation: Array
    relations: Array


def fixed_part(problem: Problem) -> Problem:
    """The problem without any group-level terms, on the same columns even if it is narrowed."""
    return problem.fixed.rescaled(problem.scaling) if problem.design.encoder.groups else problem


def aliased(problem: Problem, free: Array) -> Array:
    """Which of the coefficients in the mask `free` repeat earlier ones among them."""
    columns, found = free[: problem.scaling.width], np.zeros(problem.scaling.width, bool)
    if columns.sum() > 1:
        found[columns] = ~independent_columns(narrowed(problem, columns)).kept
    return np.tile(found, problem.family.outputs)


def independent_columns(problem: Problem) -> Independent:
    """Keep each column in turn, unless what is new in it could be rounding error."""
    root, scaling = problem.least_squares.root, problem.scaling
    # A column far from zero has lost digits before it is centred.
    origin = np.concatenate([np.zeros(scaling.first), np.abs(scaling.centre) / scaling.scale])
    noise = (2e-13 + 1e-14 * origin) * np.linalg.norm(root, axis=0)
    width = scaling.width
    if width and len(root) == width and not np.tril(root, -1).any():
        inverse, failed = scipy.linalg.lapack.dtrtri(root)
        if not failed and (noise @ np.abs(inverse) < 1).all():
            return Independent(np.ones(width, bool), inverse, np.eye(width), np.empty((width, 0)))
    return _gram_schmidt(root, noise)


def _gram_schmidt(root: Array, noise: Array) -> Independent:
    most, rank = min(root.shape), 0
    kept, directions = np.zeros(root.shape[1], bool), np.empty((most, len(root)))
    inverse = np.zeros((most, most))
    for j, column in enumerate(root.T):
        if rank == most:
            break
        shares = np.zeros(rank)
        for _ in range(2):  # the second round removes the rounding error of the first
            overlap = directions[:rank] @ column
            column, shares = column - overlap @ directions[:rank], shares + overlap
        relation, length = inverse[:rank, :rank] @ shares, np.linalg.norm(column)
        if length > noise[j] + np.abs(relation) @ noise[kept]:
            directions[rank] = column / length
            inverse[: rank + 1, rank] = np.r_[-relation, 1] / length
            kept[j], rank = True, rank + 1
    inverse, rotation = inverse[:rank, :rank], directions[:rank].T
    return Independent(kept, inverse, rotation, inverse @ (rotation.T @ root[:, ~kept]))
