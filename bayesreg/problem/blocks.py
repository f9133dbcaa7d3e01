"""A problem's coefficients as a list of blocks, each under one prior."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.priors import PenaltyPrior


@dataclass(frozen=True, eq=False)
class CoefficientBlock:
    """Some coefficients of every linear predictor.

    Attributes
    ----------
    columns
        Their positions among the standardised columns.
    prior
        On (coefficient + `origin`) / `unit`, which undoes the scaling where the prior is stated
        for the data as they are.
    shares_scale
        Whether the prior's strength is the common one, which lambda sets or the sampler learns.
        If not, the prior is complete in itself.
    factors
        Multiples of the common penalty.
    together
        Whether the coefficients are shrunk and selected as one.
    """

    columns: Array
    prior: Any
    shares_scale: bool = False
    unit: Array | float = 1.0
    origin: float = 0.0
    factors: Array | float = 1.0
    together: bool = False


class Penalty(NamedTuple):
    """The prior on the standardised coefficients; each array is (size,). With d = b - loc,

        -log p(b) = rate * sum(l1 |d| + l2 d^2 / 2) + sum(kink |d| + fixed d^2 / 2),

    where rate = n * lam / sigma^2. `kink` and `fixed` belong to the blocks whose prior is complete.

    `group` holds the position of the first coefficient of each one's group, which is its own unless
    the prior is grouped. A group's members are neighbours with the same `l1`, and add l1 times the
    length of their d once. Under a scale mixture, they share a local scale, and `l1` holds the
    inverse of each slope's relative scale.
    """

    l1: Array
    l2: Array
    loc: Array
    fixed: Array
    kink: Array
    group: Array

    @classmethod
    def of(
        cls, blocks: Iterable[CoefficientBlock], mix: tuple[float, float], shape: tuple[int, int]
    ) -> "Penalty":
        """`mix` holds the weights of |b| and b^2 / 2, and `shape` is (outputs, width)."""
        l1, l2, loc, fixed, kink = arrays = np.zeros((5, *shape))
        group = np.arange(l1.size).reshape(shape)
        for block in blocks:
            own, prior = (slice(None), block.columns), block.prior
            if block.shares_scale:
                l1[own] = mix[0] * block.factors / block.unit
                l2[own] = mix[1] * block.factors / block.unit**2
            elif prior.scale is None:
                continue
            else:
                (kink if prior.l1_ratio else fixed)[own] = (
                    prior.scale * block.unit
                ) ** -prior.scale_power
            if block.together:
                group[own] = group[:, block.columns[:1]]
                # The length of noise grows with the root of its dimension (Yuan and Lin, 2006).
                l1[own] *= np.sqrt(block.columns.size) if isinstance(prior, PenaltyPrior) else 1
            loc[own] = getattr(prior, "loc", 0.0) * block.unit - block.origin
        return cls._make([*arrays.reshape(5, -1), group.ravel()])

    @property
    def grouped(self) -> bool:
        """Whether any group has several members."""
        return bool((self.group != np.arange(self.group.size)).any())

    @property
    def members(self) -> Array:
        """The size of each group at its first coefficient, and 0 at its others."""
        return np.bincount(self.group, minlength=self.group.size)

    def group_sums(self, values: Array) -> Array:
        """In place of each of (..., size) values, the sum over its group."""
        first = self.members > 0
        return np.add.reduceat(values, np.flatnonzero(first), axis=-1)[..., first.cumsum() - 1]

    @property
    def shrunk(self) -> Array:
        """Which coefficients the common prior acts on."""
        return (self.l1 > 0) | (self.l2 > 0)

    @property
    def flat(self) -> Array:
        """Which coefficients no prior holds."""
        return ~self.shrunk & (self.fixed == 0) & (self.kink == 0)
