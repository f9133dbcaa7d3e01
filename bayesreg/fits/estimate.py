"""The point estimate that users hold."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesreg.fits.posterior import Posterior, PriorPredictive, Projection
from bayesreg.fits.verbs import FitVerbs, promoted
from bayesreg.results.fit import Fit
from bayesreg.results.point_fit import PointFit


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimate(FitVerbs, PointFit):
    __doc__ = PointFit.__doc__

    def __getattr__(self, name: str) -> float:
        """The family's extra parameter, under its own name."""
        # While it is being unpickled, the fit has no fields yet.
        if "encoder" not in vars(self) or name not in self.extra_parameters:
            raise AttributeError(f"'Estimate' object has no attribute {name!r}")
        return self.extra_parameters[name]

    def drop1(self) -> pd.DataFrame:
        """Refit without each term in turn, on the rows of the full model.

        A term stays if an interaction contains it. A penalised fit keeps its lambda or scale.

        Returns
        -------
        DataFrame
            "<none>", then one row for each term: the `df` lost, `deviance` and `aic`. The MLE adds
            the test statistic and its `p`: `F` if a dispersion is estimated, as in the linear
            family; `wald` with a sandwich; and else `lrt`. An MLE with imputation has only the
            pooled Wald test of each term: `df`, `F`, `df_residual` and `p`.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.Model("progression ~ bmi + bp", br.datasets.diabetes()).mle()
        >>> fit.drop1()["F"].round().tolist()
        [nan, 146.0, 38.0]
        """
        from bayesreg.evaluate.drop_one import drop_one

        return drop_one(self)


def for_users(record: Fit) -> Estimate | Posterior | PriorPredictive | Projection:
    """A record of any kind, with its verbs."""
    kinds: Any = (Estimate, Posterior, PriorPredictive, Projection)
    (kind,) = (kind for kind in kinds if issubclass(kind, type(record)))
    return promoted(record, kind)
