"""The Laplace prior, whose mode is the LASSO."""

from dataclasses import dataclass

from bayesreg.priors.prior import PenaltyPrior


@dataclass(frozen=True, repr=False, kw_only=True)
class Laplace(PenaltyPrior):
    """Double-exponential prior on each slope. Its posterior mode is the LASSO.

    Parameters
    ----------
    scale
        The mean size of a slope on a standardised predictor, free of sigma.
    lam
        The LASSO penalty, or "cv" or "cv-1se" to cross-validate it. With neither argument,
        `map()` cross-validates and `sample()` learns the scale.
    loc
        The centre, for a single term in `priors=`. There `scale` too is in the units of the data.
    grouped
        Shrink and select each term's columns together, so that a factor or a spline enters whole.

    Examples
    --------
    >>> Laplace(lam="cv")
    Laplace(lam='cv')
    """

    scale: float | None = None
    lam: float | str | None = None
    loc: float = 0.0
    grouped: bool = False

    name = "laplace"
    estimator = "LASSO"
    l1_ratio = 1.0
