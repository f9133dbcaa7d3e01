"""The prior for the correlations of a group's effects."""

import math
from dataclasses import dataclass
from numbers import Real

from bayesreg.errors import InputError


@dataclass(frozen=True)
class LKJ:
    """A density proportional to det(R) ** (eta - 1) on correlation matrices R.

    Parameters
    ----------
    eta
        1 is uniform, and larger values favour small correlations.
    """

    eta: float = 2.0

    def __post_init__(self) -> None:
        eta = self.eta
        if isinstance(eta, bool) or not isinstance(eta, Real) or not 0 < eta < math.inf:
            raise InputError(f"LKJ's eta must be a positive number, such as 2, not {eta!r}.")
        object.__setattr__(self, "eta", float(eta))

    def __str__(self) -> str:
        return f"LKJ({self.eta:g})"
