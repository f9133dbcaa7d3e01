"""The cross-validated score at each lambda, and the lambdas that it picks."""

from dataclasses import dataclass

import pandas as pd

from bayesreg.results.display import Displayed, Page
from bayesreg.results.lambda_path import Path, estimator_name


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CvCurve(Displayed):
    """How well each lambda predicts rows that it was not fitted on.

    Attributes
    ----------
    table
        For each `lam`, the score's `mean` and `se` over the folds, and the `nonzero` slopes.
    lam_min, lam_1se
        The lambda with the best score, and the largest within one standard error of it.
    score, folds
        The score's name, and the folds in words.
    l1_ratio
        The LASSO's share of the penalty; the best, if several were tried.
    ratios
        The best `lam`, with its `mean`, `se` and `nonzero`, for each `l1_ratio` that was tried.
    path
        The fits to all rows.

    Examples
    --------
    >>> import bayesreg as br
    >>> model = br.Model("progression ~ .", br.datasets.diabetes(), prior=br.Laplace())
    >>> cv = model.cv()
    >>> list(cv.table.columns), cv.lam_1se > cv.lam_min
    (['lam', 'mean', 'se', 'nonzero'], True)
    """

    table: pd.DataFrame
    lam_min: float
    lam_1se: float
    score: str
    folds: str
    l1_ratio: float
    ratios: pd.DataFrame | None = None
    path: Path
    notes: tuple[str, ...] = ()

    def page(self) -> Page:
        by_lam = self.table.set_index(self.table["lam"].to_numpy())
        picked = by_lam.loc[[self.lam_min, self.lam_1se]].set_axis(["lam_min", "lam_1se"])
        facts = {"Model": self.path.encoder.formula, "Folds": self.folds, "Score": self.score}
        if 0 < self.l1_ratio < 1 or self.ratios is not None:
            facts["l1_ratio"] = f"{self.l1_ratio:g}"
        tables = {"": picked}
        if self.ratios is not None:
            tables["The best lambda for each l1_ratio"] = self.ratios
        title = f"Cross-validation of the {estimator_name(self.path.prior)}"
        return Page(f"{title} over {len(by_lam)} lambdas", facts, tables, self.notes)
