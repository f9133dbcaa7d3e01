"""The product of a Laplace and a Gaussian prior, whose mode is the elastic net."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg.errors import InputError, number
from bayesreg.priors.prior import PenaltyPrior


@dataclass(frozen=True, repr=False, kw_only=True)
class ElasticNet(PenaltyPrior):
    """Product of a Laplace and a normal prior. Its posterior mode is the elastic net.

    Parameters
    ----------
    l1_ratio
        The LASSO's share of the penalty, from 0 to 1, or several shares to cross-validate.
    lam
        The penalty, or "cv" or "cv-1se" to cross-validate it. Without it, `map()`
        cross-validates and `sample()` learns it.
    grouped
        Shrink and select each term's columns together, so that a factor or a spline enters whole.

    Examples
    --------
    >>> ElasticNet(l1_ratio=[0.2, 0.8], lam="cv")
    ElasticNet(l1_ratio=(0.2, 0.8), lam='cv')
    """

    l1_ratio: Any = 0.5
    lam: float | str | None = None
    grouped: bool = False

    name = "elastic-net"
    estimator = "elastic net"

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.l1_ratio if np.ndim(self.l1_ratio) else [self.l1_ratio]
        ratios = tuple(number("l1_ratio", ratio, 0, 1) for ratio in given)
        if not ratios:
            raise InputError("l1_ratio is empty. Give a share from 0 to 1, or several.")
        self._store("l1_ratio", ratios if len(ratios) > 1 else ratios[0])
