"""The horseshoe prior, which shrinks noise hard and leaves large slopes alone."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from bayesreg.arrays import plug_in
from bayesreg.errors import InputError, positive
from bayesreg.priors.prior import MixturePrior
from bayesreg.priors.scales import HalfCauchy, ScalePrior


@dataclass(frozen=True, repr=False, kw_only=True)
class Horseshoe(MixturePrior):
    """Normal slopes with half-Cauchy local and global scales. It has no mode.

    Parameters
    ----------
    relevant
        How many predictors you expect to matter, which sets the global scale's prior.
        The default is a tenth of them, from 1 to 10.
    scale
        In place of `relevant`: the scale of that half-Cauchy prior, free of sigma.
    slab
        The sd of the normal that restrains the largest slopes. "auto" is 2.5, times sd(y) where
        the slopes are in units of y. None gives the plain horseshoe.
    grouped
        Give each term one local scale, so that a factor or a spline is shrunk whole. `relevant`
        then counts terms.

    Examples
    --------
    >>> Horseshoe(scale=0.01, slab=None)
    Horseshoe(scale=0.01, slab=None)
    """

    relevant: float | None = None
    scale: float | None = None
    slab: float | Literal["auto"] | None = "auto"
    grouped: bool = False

    name = "horseshoe"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.relevant is not None and self.scale is not None:
            raise InputError("give either relevant or scale: each of them sets the global scale.")
        for name in ("relevant", "scale", "slab"):
            value = getattr(self, name)
            if value is not None and (name, value) != ("slab", "auto"):
                self._store(name, positive(name, value))

    @property
    def local_scale(self) -> ScalePrior:
        return HalfCauchy(1.0)

    def global_scale(self, slopes: int, information: float) -> tuple[ScalePrior, bool]:
        if self.scale is not None:
            return HalfCauchy(self.scale), False
        relevant = self.relevant or min(max(slopes / 10, 1), 10, slopes / 2)
        if relevant >= slopes:
            raise InputError(
                f"relevant={relevant:g} must be less than the {slopes} slopes that the horseshoe "
                "shrinks. If all of them matter, use Gaussian()."
            )
        # At this scale the expected number of unshrunk slopes is `relevant`.
        return HalfCauchy(relevant / (slopes - relevant) / math.sqrt(information)), True

    def slab_scale(self, unit: float) -> float:
        return 2.5 * unit if self.slab == "auto" else self.slab or math.inf

    @plug_in("f8(f8)")
    def compiled_density(scale: Any) -> float:
        return 1 / (1 + scale * scale)
