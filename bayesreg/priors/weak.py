"""The default prior, which rules out absurd slopes and leaves the others to the data."""

import math
from dataclasses import dataclass

from bayesreg.priors.prior import Prior


@dataclass(frozen=True, repr=False)
class Weak(Prior):
    """Normal prior whose scale follows from the size of the study, and never from the fit.

    It is the same prior under any origin, unit or reference level of the predictors.

    Examples
    --------
    >>> Weak()
    Weak()
    """

    name = "weak"
    estimator = "weak-prior mode"

    @staticmethod
    def sd_of_numeric_slope(rows: float, columns: float, slopes: float) -> float:
        """For a numeric outcome, in units of sd(y) for one sd of the predictor.

        With few rows for each slope, the slopes together are expected to explain at most all of y.
        Among the `slopes`, a factor counts as the square root of its columns.
        """
        return min(2.5, max(1, rows / (3 * columns)) / math.sqrt(slopes))

    @staticmethod
    def sd_of_link_slope(events: float, columns: float, slopes: float) -> float:
        """For classes and counts, on the scale of the link for one sd of the predictor.

        It lets go slowly, because a logistic MLE overstates large slopes even with many rows.
        """
        return min(2.5, 2.5 * max(1, events / (12 * columns)) ** 0.25 / math.sqrt(slopes))
