"""The outcome of projection predictive selection: a ranking, and submodels that predict."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesreg.errors import InputError, count, listing
from bayesreg.results.display import Displayed, Page, number
from bayesreg.results.fit import Fit
from bayesreg.results.posterior_sample import PosteriorSample
from bayesreg.results.sampled_fit import SampledFit


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProjectedSample(SampledFit):
    """A posterior's draws, each projected onto a few terms. All other slopes are exactly 0.

    Attributes
    ----------
    selected
        The terms, in their order of entry.
    """

    selected: tuple[str, ...]

    def page(self) -> Page:
        table = self.summary()
        facts = self.facts() | {
            "Reference": f"the posterior under {self.prior_in_words()}",
            "Terms": listing(self.selected, 60) or "none",
        }
        caption = "Means of the projected draws, with 95% equal-tailed intervals"
        shown = table[(table["mean"] != 0) | (table["sd"] != 0)]
        return Page("Projected submodel", facts, {caption: shown}, self.remarks())


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Selection(Displayed):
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

    def submodel(self, size: int | None = None) -> ProjectedSample:
        """Project the posterior onto the first `size` terms; by default the suggested ones."""
        from bayesreg.select.projection import project

        size = self.suggested_size if size is None else count("size", size, low=0)
        if size > len(self.ranking):
            raise InputError(
                f"size is {size}, and the search ranked {len(self.ranking)} terms. "
                "If the model has more, raise max_size in select()."
            )
        return project(self.reference, self.ranking[:size])

    def plot(self, *, ax: Any = None) -> Any:
        """Plot held-out performance against size, with the term that enters at each."""
        from bayesreg.plots.tuning import projection

        return projection(self, ax)

    def page(self) -> Page:
        facts = Fit.facts(self.reference) | {
            "Prior": self.reference.prior_in_words(),
            "Reference": f"the full posterior, with elpd {number(self.reference_elpd, 5)}",
            "Validation": f"{self.folds}, each with its own posterior and search",
            "Suggested": f"size {self.suggested_size}: {listing(self.selected, 60) or 'no term'}",
        }
        tables = {"Held-out performance against size": self.table}
        return Page("Projection predictive selection", facts, tables, self.notes)
