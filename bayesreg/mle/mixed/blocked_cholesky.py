"""Factor the precision of the standard normal effects, A = I + root' Z' W Z root.

The leading factor's groups share no rows, so each is eliminated alone. With S = Z' W Z in blocks,
that leaves the other effects a dense matrix:

    D = I + root' S11 root,    M = root D^-1 root',    T = S22 - S21 M S12.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs

from bayesreg.arrays import Array, kernel
from bayesreg.mle.mixed.effect_layout import EffectLayout, Links


class CrossProducts(NamedTuple):
    """Z' W Z: S11 is (groups, width, width), S12 (links, width) and S22 (others, others)."""

    S11: Array
    S12: Array
    S22: Array

    @classmethod
    def of(cls, layout: EffectLayout, weights: Array) -> "CrossProducts":
        lead, links = layout.factors[0], layout.links
        products = cls(
            np.zeros((lead.count, lead.width, lead.width)),
            np.zeros((len(links.targets), lead.width)),
            np.zeros((layout.others, layout.others)),
        )
        _add_rows(links, weights, *products)
        return products

    def times(self, layout: EffectLayout, effects: Array) -> Array:
        """Z' W Z @ (effects, m) values."""
        lead, others = layout.parts(effects)[0], effects[layout.split :]
        upper, lower = self.S11 @ lead, self.S22 @ others
        _couple(layout.links, self.S12, upper, others, True)
        _couple(layout.links, self.S12, lead, lower, False)
        return np.vstack([upper.reshape(layout.split, -1), lower])


class BlockedCholesky:
    """Raises LinAlgError unless A is positive definite."""

    def __init__(self, layout: EffectLayout, products: CrossProducts, roots: list[Array]) -> None:
        self.layout, self.products, self.roots = layout, products, roots
        self.transposed, root = [each.T for each in roots], roots[0]
        if root.size == 1:
            D = 1 + root**2 * products.S11
            if not D.min() > 0:
                raise np.linalg.LinAlgError
            self.log_determinant, self.D_inverse = np.log(D).sum(), 1 / D
            self.M = root**2 / D
        else:
            D = np.eye(len(root)) + root.T @ products.S11 @ root
            self.log_determinant = 2 * np.log(np.linalg.cholesky(D).diagonal(0, 1, 2)).sum()
            self.D_inverse = np.linalg.inv(D)
            self.M = root @ self.D_inverse @ root.T
        if layout.others:
            self.T = products.S22.copy()
            _eliminate(layout.links, products.S12, self.M, self.T)
            dense = layout.times(self.transposed, layout.times(self.transposed, self.T, 1).T, 1)
            dense.flat[:: len(dense) + 1] += 1
            self.triangle, failed = dpotrf(dense.T, lower=True, overwrite_a=True)
            if failed:
                raise np.linalg.LinAlgError
            self.log_determinant += 2 * np.log(self.triangle.diagonal()).sum()

    def solve(self, right: Array) -> Array:
        """A^-1 @ (effects,) or (effects, m) values."""
        layout, root, S12 = self.layout, self.roots[0], self.products.S12
        lead = self.D_inverse @ layout.parts(right)[0]
        if not layout.others:
            return lead.reshape(right.shape)
        pull, push = np.zeros((layout.others, lead.shape[2])), np.zeros(lead.shape)
        _couple(layout.links, S12, root @ lead, pull, False)
        rest = right[layout.split :].reshape(pull.shape) - layout.times(self.transposed, pull, 1)
        rest = dpotrs(self.triangle, rest, lower=True)[0]
        _couple(layout.links, S12, push, layout.times(self.roots, rest, 1), True)
        lead -= self.D_inverse @ (root.T @ push)
        return np.vstack([lead.reshape(layout.split, -1), rest]).reshape(right.shape)

    def modes(self, cross: Array) -> Array:
        """The u that best fits v, given Z' W v."""
        return self.solve(self.layout.times(self.transposed, cross))

    @cached_property
    def _inverse_root(self) -> Array:
        """A^-1 root', for the other effects."""
        if not self.layout.others:
            return np.zeros((0, 0))
        lower = dpotri(self.triangle, lower=True)[0]
        inverse = np.add(lower, lower.T, order="C")
        inverse.flat[:: len(inverse) + 1] /= 2
        return np.ascontiguousarray(self.layout.times(self.roots, inverse, 1).T)

    @cached_property
    def _carried(self) -> tuple[Array, Array, Array]:
        """The others' covariance K, then S12 K at the links, and each group's S12 K S21."""
        S11, S12, _ = self.products
        K = self.layout.times(self.roots, self._inverse_root, 1)
        linked, N = np.zeros(S12.shape), np.zeros(S11.shape)
        _carry(self.layout.links, S12, K, linked, N)
        return K, linked, N

    def log_determinant_gradient(self) -> Array:
        """In theta, at fixed weights. In a root, it is 2 S root A^-1, summed over the groups."""
        S11, layout = self.products.S11, self.layout
        left = np.eye(S11.shape[1]) - S11 @ self.M
        lead = (left @ (S11 - self._carried[2] @ left.mT)).sum(axis=0) @ self.roots[0]
        others = layout.outer(self.T, self._inverse_root, 1) if layout.others else []
        return 2 * layout.by_theta([lead, *others])

    def covariances(self) -> list[Array]:
        """For each factor, the (groups, width, width) diagonal blocks of root A^-1 root'."""
        K, _, N = self._carried
        found = [self.M + self.M @ N @ self.M]
        for own, each in zip(self.layout.places[1:], self.layout.factors[1:], strict=True):
            at = np.arange(own.start, own.stop).reshape(each.count, -1) - self.layout.split
            found.append(K[at[:, :, None], at[:, None, :]])
        return found

    def row_variances(self) -> Array:
        """The diagonal of Z root A^-1 root' Z'."""
        (K, linked, N), links = self._carried, self.layout.links
        variances = np.zeros(len(links.codes))
        _row_variances(links, self.M, self.M + self.M @ N @ self.M, linked, K, variances)
        return variances


@kernel
def _add_rows(links: Links, weights: Array, S11: Array, S12: Array, S22: Array) -> None:
    codes, lead, columns, values, slots, _, _ = links
    for i in range(len(weights)):
        for a in range(lead.shape[1]):
            weighted = weights[i] * lead[i, a]
            for b in range(lead.shape[1]):
                S11[codes[i], a, b] += weighted * lead[i, b]
            for j in range(columns.shape[1]):
                S12[slots[i, j], a] += weighted * values[i, j]
        for j in range(columns.shape[1]):
            for k in range(columns.shape[1]):
                S22[columns[i, j], columns[i, k]] += weights[i] * values[i, j] * values[i, k]


@kernel
def _couple(links: Links, S12: Array, lead: Array, others: Array, upward: bool) -> None:
    """Add S12 @ others to `lead` if `upward`, or else S21 @ lead to `others`."""
    for g in range(len(lead)):
        for link in range(links.starts[g], links.starts[g + 1]):
            target = links.targets[link]
            for a in range(lead.shape[1]):
                for m in range(lead.shape[2]):
                    if upward:
                        lead[g, a, m] += S12[link, a] * others[target, m]
                    else:
                        others[target, m] += S12[link, a] * lead[g, a, m]


@kernel
def _eliminate(links: Links, S12: Array, M: Array, T: Array) -> None:
    """Subtract S21 M S12 from T."""
    starts, targets = links.starts, links.targets
    for g in range(len(M)):
        for link in range(starts[g], starts[g + 1]):
            for a in range(M.shape[1]):
                share = 0.0
                for b in range(M.shape[1]):
                    share += M[g, a, b] * S12[link, b]
                for other in range(starts[g], starts[g + 1]):
                    T[targets[link], targets[other]] -= share * S12[other, a]


@kernel
def _carry(links: Links, S12: Array, K: Array, linked: Array, N: Array) -> None:
    starts, targets = links.starts, links.targets
    for g in range(len(N)):
        for link in range(starts[g], starts[g + 1]):
            for a in range(N.shape[1]):
                total = 0.0
                for other in range(starts[g], starts[g + 1]):
                    total += S12[other, a] * K[targets[link], targets[other]]
                linked[link, a] = total
                for b in range(N.shape[1]):
                    N[g, a, b] += total * S12[link, b]


@kernel
def _row_variances(
    links: Links, M: Array, own: Array, linked: Array, K: Array, variances: Array
) -> None:
    """A group's effects have the covariance `own`, and -M S12 K with the others."""
    codes, lead, columns, values, slots, _, _ = links
    for i in range(len(codes)):
        g, total = codes[i], 0.0
        for a in range(lead.shape[1]):
            shared = 0.0
            for j in range(columns.shape[1]):
                shared += linked[slots[i, j], a] * values[i, j]
            for b in range(lead.shape[1]):
                total += lead[i, b] * (own[g, b, a] * lead[i, a] - 2 * M[g, b, a] * shared)
        for j in range(columns.shape[1]):
            for k in range(columns.shape[1]):
                total += values[i, j] * K[columns[i, j], columns[i, k]] * values[i, k]
        variances[i] = total
