"""What the model expects before it has seen the outcome."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.results.describe import model_facts
from bayesreg.results.display import Page, largest_terms, percent
from bayesreg.results.mixture import RowBatch
from bayesreg.results.prior_words import prior_facts
from bayesreg.results.sampled_fit import SampledFit

_SHARES = (0.025, 0.25, 0.5, 0.75, 0.975)
_ROWS_DESCRIBED = 500


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PriorSample(SampledFit):
    """Draws from the prior, which predict as a posterior's do.

    Examples
    --------
    >>> import bayesreg as br
    >>> model = br.Model("survived ~ sex", br.datasets.titanic(), prior=br.Gaussian(scale=1))
    >>> model.prior_predictive(draws=100, seed=1).sample().shape
    (100, 1309)
    """

    def outcomes(self) -> pd.DataFrame:
        """Quantiles of the mean of y, and of y itself, over the draws and some training rows."""
        block = self.training("Describing the simulated outcomes").design.rows.collect()
        some = block.take(slice(None, None, -(-len(block) // _ROWS_DESCRIBED)))
        draws, outcome = self.components(), self.encoder.outcome

        def simulate(part: RowBatch) -> Array:
            rng = np.random.default_rng([self.seed, part.place.start])
            return self.family.simulate(rng, part.mixture.at)

        name = self.family.response.mean_name
        values = {name: draws.collect(some, lambda part: part.mixture.means)}
        if outcome.classes is None:
            values |= {"simulated y": draws.collect(some, simulate), "observed y": block.y}
        table = [np.quantile(x, _SHARES, method="inverted_cdf") for x in values.values()]
        return pd.DataFrame(table, list(values), [percent(share) for share in _SHARES])

    def page(self) -> Page:
        summary = self.summary()
        table, cut = largest_terms(summary, np.zeros(len(self.encoder.labels)), "that come first")
        tables = {f"Parameters, with 95% equal-tailed intervals{cut}": table}
        if self.problem is not None:
            tables["Quantiles of what the prior expects"] = self.outcomes()
        drawn = f"{len(self.components()):,}, seed {self.seed}"
        facts = model_facts(self) | prior_facts(self) | {"Draws": drawn}
        return Page("Prior predictive", facts, tables, self.notes)
