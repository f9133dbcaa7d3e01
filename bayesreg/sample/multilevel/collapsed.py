"""The normal distribution of the coefficients and one factor's effects, given all scales.

With b the coefficients less an origin, and u_j = L v_j the effects of group j, the log density is

    precision * (constant + g'b - b'Cb / 2 + sum_j (c_j'u_j - u_j'B_j b - u_j'A_j u_j / 2))
    - sum_j v_j'v_j / 2 - (b + gap)' D (b + gap) / 2.

A blocked Cholesky factor eliminates the groups, and then the coefficients. It never inverts L, so
an sd near zero is no special case. Groups lie along the last axis, which vectorises the loops.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesreg.arrays import Array, short_loops, step
from bayesreg.families.scalar_math import log

FAR = 1e8  # a squared number of standard errors


class BlockSums(NamedTuple):
    """A, B, c and C; then g, with the constant as a last entry."""

    own: Array  # (width, width, groups)
    cross: Array  # (width, size, groups)
    pull: Array  # (width, groups)
    gram: Array  # (size, size)
    coef_pull: Array  # (size + 1,)


class BlockRoots(NamedTuple):
    """The factor. The diagonals of `own` and `coef` hold their reciprocals.

    Attributes
    ----------
    population : (width, width)
        L.
    own : (width, width, groups)
        Lower triangles R_j, with R_j R_j' = I + precision L'A_j L.
    cross : (width, size + 1, groups)
        precision R_j^-1 L' [B_j, c_j].
    coef : (size + 1, size + 1)
        The lower root T of what is left for b, and T^-1 times its linear term in the last row.
    start : (size,)
        The present b.
    """

    population: Array
    own: Array
    cross: Array
    coef: Array
    start: Array


@step
@short_loops
def move_origin(sums: BlockSums, precision: float, gap: Array, start: Array) -> None:
    """Move the origin from the present coefficients to the prior's centre, and note `start`.

    Otherwise a tiny prior variance would leave no digits in the integral. A coefficient that the
    data place very far from that centre keeps its `gap`, for the same reason.
    """
    width, size, groups = sums.cross.shape
    for p in range(size):
        start[p] = shift = gap[p] if precision * sums.gram[p, p] * gap[p] ** 2 < FAR else 0.0
        gap[p] -= shift
        sums.coef_pull[size] -= shift * (sums.coef_pull[p] + shift * sums.gram[p, p] / 2)
        for k in range(size):
            sums.coef_pull[k] += shift * sums.gram[p, k]
        for a in range(width):
            for j in range(groups):
                sums.pull[a, j] += shift * sums.cross[a, p, j]


@step
def empty_roots(sums: BlockSums, start: Array) -> BlockRoots:
    width, size, groups = sums.cross.shape
    return BlockRoots(
        np.empty((width, width)),
        np.empty((width, width, groups)),
        np.empty((width, size + 1, groups)),
        np.empty((size + 1, size + 1)),
        start,
    )


@step
@short_loops
def fill_population(places: Array, hyper: Array, root: Array) -> None:
    """L's lower triangle, as in `StandardTerm.root`. `places` finds each parameter, or is -1."""
    for a in range(len(root)):
        left = math.exp(hyper[places[a, a]])
        for b in range(a):
            root[a, b] = 0.0
            if places[a, b] >= 0:
                root[a, b] = left * math.tanh(hyper[places[a, b]])
                left /= math.cosh(hyper[places[a, b]])
        root[a, a] = left


@step
def factorise(
    sums: BlockSums, precision: float, prior: Array, gap: Array, roots: BlockRoots
) -> float:
    """Fill in the roots, given L. Returns the log of the density's integral, or NaN."""
    width, size, groups = sums.cross.shape
    L, R, E, T, _ = roots
    total = 0.0
    for a in range(width):
        for b in range(a + 1):
            for j in range(groups):
                R[a, b, j] = a == b
            for k in range(a, width):
                for m in range(b, width):
                    weight = precision * L[k, a] * L[m, b]
                    for j in range(groups):
                        R[a, b, j] += weight * sums.own[k, m, j]
            for k in range(b):
                for j in range(groups):
                    R[a, b, j] -= R[a, k, j] * R[b, k, j]
            if b < a:
                for j in range(groups):
                    R[a, b, j] *= R[b, b, j]
        for j in range(groups):
            total -= 0.5 * log(R[a, a, j])
            R[a, a, j] = 1 / np.sqrt(R[a, a, j])
        for p in range(size + 1):
            out = E[a, p]
            for j in range(groups):
                out[j] = 0.0
            for k in range(a, width):
                weight, source = precision * L[k, a], sums.cross[k, p] if p < size else sums.pull[k]
                for j in range(groups):
                    out[j] += weight * source[j]
            for k in range(a):
                for j in range(groups):
                    out[j] -= R[a, k, j] * E[k, p, j]
            for j in range(groups):
                out[j] *= R[a, a, j]

    corner = -2 * precision * sums.coef_pull[size]
    for p in range(size):
        corner += prior[p] * gap[p] ** 2
    if corner + 2 * precision * sums.coef_pull[size] > FAR**2:
        return -np.inf
    for p in range(size + 1):
        for r in range(p + 1):
            if p < size:
                entry = precision * sums.gram[p, r] + (prior[p] if p == r else 0.0)
            else:
                entry = precision * sums.coef_pull[r] - prior[r] * gap[r] if r < size else corner
            for a in range(width):
                for j in range(groups):
                    entry -= E[a, p, j] * E[a, r, j]
            for k in range(r):
                entry -= T[p, k] * T[r, k]
            if r < p:
                T[p, r] = entry * T[r, r]
            elif p < size:
                T[p, p] = 1 / np.sqrt(entry)
                total += np.log(T[p, p])
            else:
                total -= entry / 2
    return total


@step
def colour(roots: BlockRoots, z_coef: Array, z: Array, change: Array, effects: Array) -> None:
    """From standard normal coordinates to the change in b, and the (width, groups) effects."""
    L, R, E, T, start = roots
    size, (width, groups) = z_coef.size, z.shape
    for p in range(size):
        change[p] = T[size, p] + z_coef[p]
    for p in range(size - 1, -1, -1):
        change[p] *= T[p, p]
        solved = change[p]
        for k in range(p):
            change[k] -= T[p, k] * solved
    for a in range(width - 1, -1, -1):
        for j in range(groups):
            effects[a, j] = z[a, j] + E[a, size, j]
        for p in range(size):
            weight = change[p]
            for j in range(groups):
                effects[a, j] -= weight * E[a, p, j]
        for k in range(a + 1, width):
            for j in range(groups):
                effects[a, j] -= R[k, a, j] * effects[k, j]
        for j in range(groups):
            effects[a, j] *= R[a, a, j]
    for a in range(width - 1, -1, -1):
        weight = L[a, a]
        for j in range(groups):
            effects[a, j] *= weight
        for k in range(a):
            weight = L[a, k]
            for j in range(groups):
                effects[a, j] += weight * effects[k, j]
    for p in range(size):
        change[p] -= start[p]


@step
@short_loops
def spherical(root: Array, effects: Array, out: Array) -> None:
    """L^-1 times (width, groups) effects."""
    for a in range(len(root)):
        for j in range(out.shape[1]):
            value = effects[a, j]
            for k in range(a):
                value -= root[a, k] * out[k, j]
            out[a, j] = value / root[a, a]


@step
@short_loops
def whiten(roots: BlockRoots, effects: Array, z_coef: Array, z: Array) -> None:
    """The inverse of `colour`, at the present b."""
    L, R, E, T, start = roots
    size, (width, groups) = z_coef.size, z.shape
    for p in range(size):
        z_coef[p] = start[p] / T[p, p] - T[size, p]
        for k in range(p):
            z_coef[k] += T[p, k] * start[p]
    spherical(L, effects, z)
    for a in range(width):
        for j in range(groups):
            z[a, j] = z[a, j] / R[a, a, j] - E[a, size, j]
        for p in range(size):
            for j in range(groups):
                z[a, j] += start[p] * E[a, p, j]
        for k in range(a + 1, width):
            for j in range(groups):
                z[a, j] += R[k, a, j] * z[k, j]


@step
@short_loops
def _pull_back_groups(L: Array, R: Array, by_effects: Array) -> None:
    """Multiply each group's derivatives by R_j^-1 L'."""
    width, groups = by_effects.shape
    for a in range(width):
        for j in range(groups):
            value = L[a, a] * by_effects[a, j]
            for k in range(a + 1, width):
                value += L[k, a] * by_effects[k, j]
            for k in range(a):
                value -= R[a, k, j] * by_effects[k, j]
            by_effects[a, j] = value * R[a, a, j]


@step
def pull_back(roots: BlockRoots, by_coef: Array, by_effects: Array) -> None:
    """Turn derivatives in b and in the effects into those in `z_coef`, left in `by_coef`."""
    (L, R, E, T, _), (width, groups) = roots, by_effects.shape
    _pull_back_groups(L, R, by_effects)
    for p in range(by_coef.size):
        value = by_coef[p]
        for a in range(width):
            for j in range(groups):
                value -= E[a, p, j] * by_effects[a, j]
        for k in range(p):
            value -= T[p, k] * by_coef[k]
        by_coef[p] = value * T[p, p]
