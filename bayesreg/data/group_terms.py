"""The group-level terms of a model: `(1 + x | g)` and the penalised part of `s(x)`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, combinations, pairwise
from typing import Any


@dataclass(frozen=True)
class GroupTerm:
    """Effects of some columns that differ between groups, and are normal around zero.

    `(x || g)` is two terms of one name. A smooth is a single group whose effects are independent
    and share one sd; those of any other term have an sd each, and are correlated.

    Attributes
    ----------
    name
        The grouping factor, such as "subject" or "school:class", or the smooth, such as "s(age)".
    columns
        The name of each of its columns of `Block.Z`; "Intercept" for a column of ones.
    count
        The groups among the training rows.
    labels
        Of those groups, in the order of their codes. None in a fit that was saved without them.
        A factor of several columns has a tuple for each group.
    by
        The grouping columns; none for a smooth.
    """

    name: str
    columns: tuple[str, ...]
    count: int
    labels: tuple[Any, ...] | None = field(default=None, repr=False)
    smooth: bool = False
    by: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def sd_names(self) -> list[str]:
        if self.smooth:
            return [f"sd({self.name})"]
        return [f"sd({column} | {self.name})" for column in self.columns]

    @property
    def corr_names(self) -> list[str]:
        """In the order of `np.triu_indices(width, 1)`."""
        pairs = [] if self.smooth else combinations(self.columns, 2)
        return [f"corr({a}, {b} | {self.name})" for a, b in pairs]


def stretches(lengths: Iterable[int]) -> list[slice]:
    """Where each term's columns, sds or correlations lie among those of all terms."""
    return [slice(*ends) for ends in pairwise([0, *accumulate(lengths)])]
