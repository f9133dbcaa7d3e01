"""A submodel from projection predictive selection."""

from dataclasses import dataclass

from bayesreg.errors import listing
from bayesreg.results.describe import model_facts
from bayesreg.results.display import Page
from bayesreg.results.prior_words import prior_in_words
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

    @property
    def drops_terms(self) -> bool:
        return True

    def page(self) -> Page:
        table = self.summary()
        facts = model_facts(self) | {
            "Reference": f"the posterior under {prior_in_words(self)}",
            "Terms": listing(self.selected, 60) or "none",
        }
        caption = "Means of the projected draws, with 95% equal-tailed intervals"
        shown = table[(table["mean"] != 0) | (table["sd"] != 0)]
        return Page("Projected submodel", facts, {caption: shown}, self.remarks())
