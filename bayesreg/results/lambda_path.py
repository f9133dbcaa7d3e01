"""The MAP estimates along a grid of lambdas."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data.encoder import Encoder
from bayesreg.machine import require_memory
from bayesreg.priors import PenaltyPrior
from bayesreg.results.display import Displayed, Page, number

SHOWN = 12  # lambdas in a printed table


def estimator_name(prior: PenaltyPrior) -> str:
    """What the prior's mode is called."""
    return f"group {prior.estimator}" if prior.grouped else prior.estimator


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Path(Displayed):
    """The ridge, LASSO or elastic net coefficients at each lambda.

    Attributes
    ----------
    lams
        The lambdas, falling.
    positions
        Which of the model's coefficients are stored. The others are zero throughout.
    values, standard_values : (lams, positions)
        In the units of the data, and for standardised predictors.

    Examples
    --------
    >>> import bayesreg as br
    >>> model = br.Model("progression ~ bmi + bp + age", br.datasets.diabetes(), prior=br.Laplace())
    >>> model.path([40, 10]).coef.round(2)
          Intercept   bmi    bp  age
    lam
    40.0     121.29  1.17  0.00  0.0
    10.0    -111.70  6.90  0.87  0.0
    """

    encoder: Encoder
    prior: PenaltyPrior
    lams: Array
    positions: Array
    values: Array
    standard_values: Array
    notes: tuple[str, ...] = ()

    @cached_property
    def coef(self) -> pd.DataFrame:
        """One row for each lambda, in the units of the data."""
        labels = self.encoder.labels
        require_memory(8 * len(labels) * len(self.lams), "The table", "Use fewer lambdas.")
        values = np.zeros((len(self.lams), len(labels)))
        values[:, self.positions] = self.values
        return pd.DataFrame(values, pd.Index(self.lams, name="lam"), list(labels), copy=False)

    @property
    def standardized(self) -> pd.DataFrame:
        """The slopes that are not always zero, for standardised predictors."""
        shown, labels = self._slopes & self.values.any(axis=0), self.encoder.labels
        names = [labels[position] for position in self.positions[shown]]
        return pd.DataFrame(self.standard_values[:, shown], pd.Index(self.lams, name="lam"), names)

    @property
    def nonzero(self) -> Array:
        """The number of slopes that are not zero, at each lambda."""
        return np.count_nonzero(self.values[:, self._slopes], axis=1)

    @property
    def _slopes(self) -> Array:
        return self.positions % len(self.encoder.names) >= self.encoder.intercept

    def page(self) -> Page:
        rows = np.unique(np.linspace(0, len(self.lams) - 1, SHOWN).round().astype(int))
        index = pd.Index([number(lam) for lam in self.lams[rows]], name="lam")
        table = pd.DataFrame({"nonzero": self.nonzero[rows]}, index)
        slopes = self.standardized
        order = np.lexsort((-slopes.abs().to_numpy()[-1], (slopes != 0).to_numpy().argmax(axis=0)))
        first = slopes.iloc[rows, order[:5]].set_axis(index)
        return Page(
            f"Path of the {estimator_name(self.prior)} over {len(self.lams)} lambdas",
            {"Model": self.encoder.formula},
            {"The first standardised slopes to enter": pd.concat([table, first], axis=1)},
            self.notes,
        )
