"""The flat prior, whose mode is the MLE."""

from dataclasses import dataclass

from bayesreg.priors.prior import PenaltyPrior


@dataclass(frozen=True, repr=False)
class Flat(PenaltyPrior):
    """No preference for any value, as a prior on the slopes, the intercept or sigma.

    Examples
    --------
    >>> Flat()
    Flat()
    """

    name = "flat"
    estimator = "MLE"
    l1_ratio = 0.0
    lam = 0.0
