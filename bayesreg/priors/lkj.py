"""The prior for the correlations of a group's effects."""

from dataclasses import dataclass

from bayesreg.errors import positive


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
        object.__setattr__(self, "eta", positive("LKJ's eta", self.eta))

    def __str__(self) -> str:
        return f"LKJ({self.eta:g})"
