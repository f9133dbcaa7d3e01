"""Draws from the posterior."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.results.describe import model_facts, ratio_columns, ratio_table, shown, unpenalised
from bayesreg.results.display import Page, largest_terms
from bayesreg.results.prior_words import ONLY_FOCUS, SHRUNK, prior_facts, shrinks_slopes
from bayesreg.results.sampled_fit import SampledFit


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PosteriorSample(SampledFit):
    """The posterior of a model, as draws.

    Attributes
    ----------
    draws
        "coef" is (chain, draw, term), in the units of the data. Each other parameter that the
        `summary` lists is (chain, draw), under its name.
    sample_stats
        What the sampler recorded, each (chain, draw).
    engine
        The method that made the draws, in words.
    converged
        Whether the built-in check passed. If not, a note says what failed.

    Examples
    --------
    >>> import bayesreg as br
    >>> post = br.Model("progression ~ bmi + bp", br.datasets.diabetes()).sample(seed=1)
    >>> list(post.summary().index)
    ['Intercept', 'bmi', 'bp', 'sigma']
    >>> bool((post.draws["coef"][..., 1] > 0).all())
    True
    """

    sample_stats: Mapping[str, Array]
    engine: str
    converged: bool

    @cached_property
    def convergence(self) -> pd.DataFrame:
        """Each parameter's `r_hat`, `ess_bulk`, `ess_tail` and `ess_mean`, as in ArviZ.

        With imputation the first three are those of the worst table, and the last allows for how
        the tables differ.
        """
        from bayesreg.results.convergence import diagnose

        names = ["r_hat", "ess_bulk", "ess_tail", "ess_mean"]
        if self.imputation is not None and self.imputation.mixing is not None:
            return pd.DataFrame(self.imputation.mixing, self.parameters, names)
        found = [diagnose(np.ascontiguousarray(batch)) for batch in self.batches()]
        table = {name: np.concatenate([getattr(part, name) for part in found]) for name in names}
        return pd.DataFrame(table, self.parameters)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One row for each coefficient, then for the family's extra parameter, `lam` and `tau`.

        The columns are `mean`, `sd` and the equal-tailed `lower` and `upper`; where the family has
        a ratio, the exponentials of the mean and bounds (such as `odds_ratio`); with imputation,
        `fmi`; and `mcse` (of the mean), `ess_bulk`, `ess_tail` and `r_hat`. If the chains did not
        converge, a last column `converged` says so.
        """
        table = super().summary(level)
        added = ratio_columns(self, [table[x].to_numpy() for x in ("mean", "lower", "upper")])
        if self.imputation is not None and self.imputation.fmi is not None:
            added["fmi"] = self.imputation.fmi
        checks = {name: column.to_numpy() for name, column in self.convergence.items()}
        added["mcse"] = table["sd"].to_numpy() / np.sqrt(checks["ess_mean"])
        added |= {name: checks[name] for name in ("ess_bulk", "ess_tail", "r_hat")}
        return table.assign(**added, **({} if self.converged else {"converged": False}))

    def facts(self) -> dict[str, str]:
        chains, draws = self.draws["coef"].shape[:2]
        checks = self.convergence
        least = checks[["ess_bulk", "ess_tail"]].min(axis=None)
        verdict = "passed" if self.converged else "FAILED"
        return model_facts(self) | {
            **prior_facts(self),
            "Draws": f"{chains * draws:,} in {chains} chains, seed {self.seed} ({self.engine})",
            "Convergence": f"{verdict}; largest R-hat {checks['r_hat'].max():.3f}, "
            f"least ESS {least:,.0f}",
        }

    def remarks(self) -> tuple[str, ...]:
        note = ONLY_FOCUS if self.settings.focus else SHRUNK
        return super().remarks() + ((note,) if shrinks_slopes(self) else ())

    def page(self) -> Page:
        summary, size = self.summary(), len(self.encoder.labels)
        ess = summary[["ess_bulk", "ess_tail"]].min(axis=1).round().astype("Int64")
        clarity = (summary["mean"] / summary["sd"]).abs().to_numpy()[:size]
        clarity = np.where(unpenalised(self), np.inf, clarity)
        table, cut = largest_terms(summary.assign(ess=ess), clarity, "furthest from zero in sds")
        table = shown(self, table)
        median = f" (for {' and '.join(self.medians)}, the median)" if self.medians else ""
        caption = f"Means{median}, with 95% equal-tailed intervals{cut}"
        tables = {caption: table.filter(["mean", "sd", "lower", "upper", "fmi", "ess", "r_hat"])}
        title = "Posterior" if self.converged else "Posterior, NOT CONVERGED"
        return Page(title, self.facts(), tables | ratio_table(self, table), self.remarks())
