"""The draws that users hold: from the posterior, from the prior, and projected onto few terms."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bayesreg.arrays import Array
from bayesreg.errors import InputError, count
from bayesreg.evaluate import loo, r_squared
from bayesreg.fits.plotting import PosteriorPlots
from bayesreg.fits.verbs import FitVerbs, promoted
from bayesreg.predict.hypothesis import hypothesis
from bayesreg.predict.predictive import Predictive
from bayesreg.results.posterior_sample import PosteriorSample
from bayesreg.results.prior_sample import PriorSample
from bayesreg.results.projected_sample import ProjectedSample
from bayesreg.select.term_ranking import TermRanking

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior(FitVerbs, PosteriorPlots):
    __doc__ = PosteriorSample.__doc__

    facts = PosteriorSample.facts  # type: ignore[assignment]
    loo = loo.loo
    r2 = r_squared.r2
    hypothesis = hypothesis

    def to_arviz(self, log_likelihood: bool = False, predictive: bool = False) -> Any:
        """The draws as the installed ArviZ takes them: a `DataTree`, or an `InferenceData`.

        It holds `coef` (with the coordinate `term`), the other parameters, the sampler's
        statistics and the observed `y`.

        Parameters
        ----------
        log_likelihood, predictive
            Add that group, which has a number for every draw and training row. ArviZ knows no
            frequency weights, so with these groups a row is repeated as often as its weight says.

        Examples
        --------
        >>> import bayesreg as br
        >>> post = br.Model("progression ~ bmi", br.datasets.diabetes()).sample(seed=1)
        >>> post.to_arviz().posterior["term"].values.tolist()
        ['Intercept', 'bmi']
        """
        from bayesreg.io.to_arviz import to_arviz

        return to_arviz(self, log_likelihood, predictive)

    def select(self, max_size: int | None = None, folds: Any = None) -> "Selection":
        """Rank the terms by projection predictive selection, and suggest a submodel.

        Parameters
        ----------
        max_size
            The most terms to rank; by default 20, or 80 if those fall short.
        folds
            In place of the model's own.
        """
        from bayesreg.select.projection import select

        return promoted(select(self, max_size, folds), Selection)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PriorPredictive(FitVerbs, PriorSample):
    __doc__ = PriorSample.__doc__

    hypothesis = hypothesis

    def sample(self, new: Any = None, **extras: Any) -> Array:
        """(draws, rows) simulated outcomes, for the training rows or for `new` as in `predict`."""
        if new is not None:
            return self.predictive(new, **extras).sample(seed=self.seed + 1)
        rows = self.training("Simulating the training outcomes").design.as_new_rows()
        return Predictive(self.components(), rows).sample(seed=self.seed + 1)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Projection(FitVerbs, ProjectedSample):
    __doc__ = ProjectedSample.__doc__


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Selection(TermRanking):
    __doc__ = TermRanking.__doc__

    reference: Posterior

    def submodel(self, size: int | None = None) -> Projection:
        """Project the posterior onto the first `size` terms; by default the suggested ones."""
        from bayesreg.select.projection import project

        size = self.suggested_size if size is None else count("size", size, low=0)
        if size > len(self.ranking):
            raise InputError(
                f"size is {size}, and the search ranked {len(self.ranking)} terms. "
                "If the model has more, raise max_size in select()."
            )
        return promoted(project(self.reference, self.ranking[:size]), Projection)

    def plot(self, *, ax: Any = None) -> "Figure":
        """Plot held-out performance against size, with the term that enters at each."""
        from bayesreg.plots.tuning import projection

        return projection(self, ax)
