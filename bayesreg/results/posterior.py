"""Draws from the posterior."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.results.fit import Fit


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior(Fit):
    """The posterior of a model, as draws.

    Attributes
    ----------
    draws
        "coef" is (chain, draw, term), in the units of the data. Where they apply, "sigma", "lam"
        (a learned lambda) and "tau" (the horseshoe's global scale) are (chain, draw).
    sample_stats
        What the sampler recorded, each (chain, draw).
    engine
        The method that made the draws, in words.
    converged
        Whether the built-in check passed. If not, a note says what failed.
    """

    draws: Mapping[str, Array]
    sample_stats: Mapping[str, Array]
    engine: str
    seed: int
    converged: bool

    @property
    def coef(self) -> pd.Series:
        """The posterior means."""
        return pd.Series(self.draws["coef"].mean(axis=(0, 1)), list(self.encoder.labels))

    def parameter_draws(self) -> tuple[Array, Array]:
        chains, draws, size = self.draws["coef"].shape
        sigmas = self.draws.get("sigma", np.ones((chains, draws)))
        return self.draws["coef"].reshape(chains * draws, size), sigmas.ravel()
