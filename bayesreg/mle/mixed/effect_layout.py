"""The group-level effects as one vector, with the largest grouping factor first.

A group's effects are b = root @ u for standard normal u, and the roots are linear in a few numbers,
theta, as in lme4. Each term's columns are made orthonormal, so no step depends on their units.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.group_terms import GroupTerm, stretches
from bayesreg.data.rows import Block
from bayesreg.machine import require_memory


class Member(NamedTuple):
    """A term: its number, its columns in `Block.Z` and in its factor, and their rescaling."""

    position: int
    source: slice
    columns: slice
    to_original: Array


@dataclass(frozen=True, eq=False)
class Grouping:
    """All terms of one grouping factor. `patterns` is (thetas, width, width): each one's root."""

    count: int
    codes: Array
    values: Array
    patterns: Array
    members: list[Member]

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def placed(self, block: Block) -> tuple[Array, Array]:
        """The codes and values of other rows."""
        assert block.groups is not None and block.Z is not None
        values = [block.Z[:, each.source] @ each.to_original for each in self.members]
        return block.groups[:, self.members[0].position], np.hstack(values)

    @classmethod
    def of(cls, terms: tuple[GroupTerm, ...], own: list[int], block: Block) -> "Grouping":
        assert block.groups is not None and block.Z is not None
        in_block, shares = stretches(term.width for term in terms), block.exposure
        places, shares = stretches(terms[j].width for j in own), shares / shares.sum()
        values, patterns, members = [], [], []
        for j, place in zip(own, places, strict=True):
            Z, identity = block.Z[:, in_block[j]], np.eye(places[-1].stop)[place]
            if terms[j].smooth or terms[j].width == 1:
                to_original = np.eye(Z.shape[1]) / (np.sqrt((shares @ Z**2).sum()) or 1)
                patterns.append(identity.T @ identity)
            else:
                triangle = np.asarray(np.linalg.qr(Z * np.sqrt(shares)[:, None], mode="r"))
                triangle = np.pad(triangle, ((0, Z.shape[1] - len(triangle)), (0, 0)))
                lengths = np.linalg.norm(triangle, axis=0)
                lost = np.abs(triangle.diagonal()) <= 1e-12 * lengths
                to_original = np.linalg.inv(triangle + np.diag(lost * (lengths + (lengths == 0))))
                pairs = zip(*np.tril_indices(len(identity)), strict=True)
                patterns += [np.outer(identity[a], identity[b]) for a, b in pairs]
            values.append(Z @ to_original)
            members.append(Member(j, in_block[j], place, to_original))
        codes = block.groups[:, own[0]].astype(np.int64)
        return cls(terms[own[0]].count, codes, np.hstack(values), np.array(patterns), members)


class Links(NamedTuple):
    """Which of the other effects share rows with each group of the leading factor.

    Attributes
    ----------
    codes, lead : (rows,) and (rows, width)
        Each row's group and values in the leading factor.
    columns, values, slots : (rows, other columns)
        Each row's other effects, its values for them, and the number of each one's link.
    starts, targets : (groups + 1,) and (links,)
        Where each group's links begin, and the effects that they lead to, in rising order.
    """

    codes: Array
    lead: Array
    columns: Array
    values: Array
    slots: Array
    starts: Array
    targets: Array


class EffectLayout:
    """Effects are ordered by factor, group and column. `Z` is (rows, effects), and sparse."""

    def __init__(self, terms: tuple[GroupTerm, ...], block: Block) -> None:
        by_name: dict[str, list[int]] = {}
        for j, term in enumerate(terms):
            by_name.setdefault(term.name, []).append(j)
        found = (Grouping.of(terms, own, block) for own in by_name.values())
        self.factors = sorted(found, key=lambda each: (each.count == 1, -each.count * each.width))
        self.places = stretches(each.count * each.width for each in self.factors)
        self.thetas = stretches(len(each.patterns) for each in self.factors)
        self.size, self.split, lead = self.places[-1].stop, self.places[0].stop, self.factors[0]
        self.others = others = self.size - self.split
        require_memory(
            64 * others**2,
            f"The {others:,} effects outside the largest grouping factor",
            "Use fewer grouping factors, or sample().",
        )
        values = np.hstack([each.values for each in self.factors])
        columns = np.hstack(
            [
                place.start + each.codes[:, None] * each.width + np.arange(each.width)
                for each, place in zip(self.factors, self.places, strict=True)
            ]
        )
        ends = np.arange(len(block) + 1) * values.shape[1]
        shape = len(block), self.size
        self.Z = scipy.sparse.csr_array((values.ravel(), columns.ravel(), ends), shape)
        self.Zt = self.Z.T
        columns = columns[:, lead.width :] - self.split
        pairs, slots = np.unique(lead.codes[:, None] * others + columns, return_inverse=True)
        self.links = Links(
            lead.codes.astype(np.uint64),
            np.ascontiguousarray(lead.values),
            columns.astype(np.uint64),  # kernels need not check unsigned indices for a sign
            values[:, lead.width :].copy(),
            slots.reshape(columns.shape).astype(np.uint64),
            np.searchsorted(pairs, np.arange(lead.count + 1) * others).astype(np.uint64),
            (pairs % max(others, 1)).astype(np.uint64),
        )
        self.diagonal = np.concatenate([f.patterns.trace(0, 1, 2) > 0 for f in self.factors])

    def roots(self, theta: Array) -> list[Array]:
        pairs = zip(self.factors, self.thetas, strict=True)
        return [(each.patterns.T @ theta[own]).T for each, own in pairs]

    def by_theta(self, gradients: list[Array]) -> Array:
        """A gradient in theta, from those in each factor's root."""
        pairs = zip(self.factors, gradients, strict=True)
        return np.concatenate([(each.patterns * own).sum(axis=(1, 2)) for each, own in pairs])

    def parts(self, effects: Array, first: int = 0) -> list[Array]:
        """(groups, width, m) views of (effects, m) values that begin at the `first` factor."""
        origin = self.split * first
        return [
            effects[own.start - origin : own.stop - origin].reshape(each.count, each.width, -1)
            for each, own in zip(self.factors[first:], self.places[first:], strict=True)
        ]

    def times(self, roots: list[Array], effects: Array, first: int = 0) -> Array:
        """Multiply each group's effects by its factor's matrix."""
        product = np.empty(effects.shape)
        parts = self.parts(effects, first), self.parts(product, first)
        for root, part, out in zip(roots[first:], *parts, strict=True):
            (np.multiply if root.size == 1 else np.matmul)(root, part, out=out)
        return product

    def outer(self, left: Array, right: Array, first: int = 0) -> list[Array]:
        """For each factor, the sum of left @ right.T over its groups."""
        pairs = zip(self.parts(left, first), self.parts(right, first), strict=True)
        return [np.einsum("gam,gbm->ab", one, other) for one, other in pairs]
