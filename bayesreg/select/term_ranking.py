"""The outcome of projection predictive selection: a ranking, with a score for each size."""

from dataclasses import dataclass

import pandas as pd

from bayesreg.errors import listing
from bayesreg.results.describe import model_facts
from bayesreg.results.display import Displayed, Page, number
from bayesreg.results.posterior_sample import PosteriorSample
from bayesreg.results.prior_words import prior_in_words


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TermRanking(Displayed):
    """Terms ranked by how much of a posterior's predictions they carry.

    Attributes
    ----------
    ranking
        The terms in their order of entry, as far as the search went.
    table
        One row for each size from 0: the `term` that enters; `share`, how many of the folds have
        it by then; the held-out log score `elpd`, summed over the rows; `elpd_diff` and
        `elpd_diff_se` against the full posterior; and the held-out `rmse` or `accuracy`.
    suggested_size
        The smallest size that predicts about as well as the best size or the full posterior.
    reference, reference_elpd
        The full posterior, and its held-out log score.
    folds
        The cross-validation, in words.

    Examples
    --------
    >>> import bayesreg as br
    >>> post = br.Model("progression ~ bmi + bp + age", br.datasets.diabetes()).sample(seed=1)
    >>> selection = post.select()
    >>> selection.ranking, selection.suggested_size
    (('bmi', 'bp', 'age'), 2)
    >>> float(selection.submodel().coef["age"])
    0.0
    """

    ranking: tuple[str, ...]
    table: pd.DataFrame
    suggested_size: int
    reference: PosteriorSample
    reference_elpd: float
    folds: str
    notes: tuple[str, ...]

    @property
    def selected(self) -> tuple[str, ...]:
        """The terms of the suggested submodel."""
        return self.ranking[: self.suggested_size]

    def page(self) -> Page:
        facts = model_facts(self.reference) | {
            "Prior": prior_in_words(self.reference),
            "Reference": f"the full posterior, with elpd {number(self.reference_elpd, 5)}",
            "Validation": f"{self.folds}, each with its own posterior and search",
            "Suggested": f"size {self.suggested_size}: {listing(self.selected, 60) or 'no term'}",
        }
        tables = {"Held-out performance against size": self.table}
        return Page("Projection predictive selection", facts, tables, self.notes)
