"""The Gaussian prior, whose mode is ridge regression."""

from dataclasses import dataclass

from bayesreg.priors.prior import PenaltyPrior


@dataclass(frozen=True, repr=False, kw_only=True)
class Gaussian(PenaltyPrior):
    """Normal prior on each slope. Its posterior mode is ridge regression.

    Parameters
    ----------
    scale
        The sd of a slope on a standardised predictor, free of sigma.
    lam
        The ridge penalty, or "cv" or "cv-1se" to cross-validate it. With neither argument,
        `map()` cross-validates and `sample()` learns the scale.
    loc
        The mean of such a slope. In `priors=`, `scale` and `loc` are in the units of the data.

    Examples
    --------
    >>> Gaussian(scale=0.5)
    Gaussian(scale=0.5)
    """

    scale: float | None = None
    lam: float | str | None = None
    loc: float = 0.0

    name = "gaussian"
    estimator = "ridge"
    l1_ratio = 0.0
