"""The path, its cross-validation and the stability of its selection, as users hold them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bayesreg.evaluate.cv_curve import CvCurve
from bayesreg.results.lambda_path import Path
from bayesreg.select.stability import SelectionShares

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PenaltyPath(Path):
    __doc__ = Path.__doc__

    def plot(self, *, ax: Any = None) -> "Figure":
        """Plot the standardised slopes against lambda, and name the leading ones."""
        from bayesreg.plots.tuning import path

        return path(self, ax)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CrossValidation(CvCurve):
    __doc__ = CvCurve.__doc__

    path: PenaltyPath

    def plot(self, *, ax: Any = None) -> "Figure":
        """Plot the score against lambda, with `lam_min` and `lam_1se`."""
        from bayesreg.plots.tuning import cross_validation

        return cross_validation(self, ax)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stability(SelectionShares):
    __doc__ = SelectionShares.__doc__

    def plot(self, *, most: int = 25, ax: Any = None) -> "Figure":
        """Plot how often the `most` chosen predictors were chosen, and with which sign."""
        from bayesreg.plots.tuning import stability

        return stability(self, most, ax)
