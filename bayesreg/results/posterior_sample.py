"""Draws from the posterior."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.evaluate.loo import Loo, leave_groups_out, leave_one_out
from bayesreg.evaluate.null_model import null_means
from bayesreg.evaluate.whole_groups import group_folds
from bayesreg.fits.plotting import PosteriorPlots
from bayesreg.priors import Flat, Weak
from bayesreg.results.describe import SHRUNK, ratio_table, shown, unpenalised
from bayesreg.results.display import Page, largest_terms
from bayesreg.results.mixture import Part
from bayesreg.results.sampled_fit import SampledFit
from bayesreg.results.uncertainty import checked_share


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PosteriorSample(PosteriorPlots, SampledFit):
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
        """Each parameter's `r_hat`, `ess_bulk`, `ess_tail` and `ess_mean`, as in ArviZ."""
        from bayesreg.results.convergence import diagnose

        names = ["r_hat", "ess_bulk", "ess_tail", "ess_mean"]
        found = [diagnose(np.ascontiguousarray(batch)) for batch in self.batches()]
        table = {name: np.concatenate([getattr(part, name) for part in found]) for name in names}
        return pd.DataFrame(table, self.parameters)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One row for each coefficient, then for sigma, a learned lambda and the horseshoe's tau.

        The columns are `mean`, `sd` and the equal-tailed `lower` and `upper`; in a logistic or
        Poisson model, the exponentials of the mean and bounds (`odds_ratio`, `rate_ratio`); and
        `mcse` (of the mean), `ess_bulk`, `ess_tail` and `r_hat`. If the chains did not converge,
        a last column `converged` says so.
        """
        table = super().summary(level)
        added = {}
        if self.family.ratio is not None:
            name = self.family.ratio.replace(" ", "_")
            logs = table[["mean", "lower", "upper"]].to_numpy(copy=True)
            logs[len(self.encoder.labels) :] = np.nan
            with np.errstate(over="ignore"):
                added = dict(
                    zip([name, f"{name}_lower", f"{name}_upper"], np.exp(logs).T, strict=True)
                )
        checks = {name: column.to_numpy() for name, column in self.convergence.items()}
        added["mcse"] = table["sd"].to_numpy() / np.sqrt(checks["ess_mean"])
        added |= {name: checks[name] for name in ("ess_bulk", "ess_tail", "r_hat")}
        return table.assign(**added, **({} if self.converged else {"converged": False}))

    def facts(self) -> dict[str, str]:
        chains, draws = self.draws["coef"].shape[:2]
        checks = self.convergence
        least = checks[["ess_bulk", "ess_tail"]].min(axis=None)
        verdict = "passed" if self.converged else "FAILED"
        return super().facts() | {
            "Prior": self.prior_in_words(),
            "Draws": f"{chains * draws:,} in {chains} chains, seed {self.seed} ({self.engine})",
            "Convergence": f"{verdict}; largest R-hat {checks['r_hat'].max():.3f}, "
            f"least ESS {least:,.0f}",
        }

    def remarks(self) -> tuple[str, ...]:
        shrinks = (
            not isinstance(self.settings.prior, Weak | Flat) and not unpenalised(self)[1:].all()
        )
        return super().remarks() + ((SHRUNK,) if shrinks else ())

    def page(self) -> Page:
        summary, size = self.summary(), len(self.encoder.labels)
        ess = summary[["ess_bulk", "ess_tail"]].min(axis=1).round().astype("Int64")
        clarity = (summary["mean"] / summary["sd"]).abs().to_numpy()[:size]
        clarity = np.where(unpenalised(self), np.inf, clarity)
        table, cut = largest_terms(summary.assign(ess=ess), clarity, "furthest from zero in sds")
        table = shown(self, table)
        median = " (for lam, the median)" if "lam" in self.draws else ""
        caption = f"Means{median}, with 95% equal-tailed intervals{cut}"
        tables = {caption: table[["mean", "sd", "lower", "upper", "ess", "r_hat"]]}
        title = "Posterior" if self.converged else "Posterior, NOT CONVERGED"
        return Page(title, self.facts(), tables | ratio_table(self, table), self.remarks())

    def loo(self, refit: bool | int = False) -> Loo:
        """Leave-one-out cross-validation by Pareto-smoothed importance sampling.

        A row with a frequency weight loses one unit of it. If the model's folds keep groups
        together, whole groups are left out, by refitting in at most 20 folds.

        Parameters
        ----------
        refit
            Sample again without each row whose Pareto k is too high: all of them if True, or at
            most this many, the worst first.

        Examples
        --------
        >>> import bayesreg as br
        >>> loo = br.Model("progression ~ bmi + bp", br.datasets.diabetes()).sample(seed=1).loo()
        >>> round(loo.elpd, -1), round(loo.r2, 2), len(loo.bad)
        (-2440.0, 0.39, 0)
        """
        folds = group_folds(self.training("Leave-one-out cross-validation"))
        return leave_one_out(self, refit) if folds is None else leave_groups_out(self, folds)

    def r2(self, level: float = 0.95) -> pd.Series:
        """The Bayesian R-squared: the variance of the fitted means, over that plus the noise's.

        Differences that come from trials or an offset alone do not count as explained.
        It describes the training rows; `loo().r2` estimates it for new ones.

        Examples
        --------
        >>> import bayesreg as br
        >>> post = br.Model("progression ~ bmi + bp", br.datasets.diabetes()).sample(seed=1)
        >>> post.r2().round(1).to_dict()
        {'mean': 0.4, 'sd': 0.0, 'lower': 0.3, 'upper': 0.5}
        """
        level = checked_share("level", level)
        if self.family.outputs > 1:
            raise InputError("classes have no variance, so no R-squared. See loo().scores.")
        block = self.training("R-squared").design.rows.collect()
        shares, (null, drift) = block.weights / block.weights.sum(), null_means(self.family, block)
        drift = drift / np.sqrt(shares @ drift**2)

        def sums(part: Part) -> Array:
            at, share = part.mixture.at, shares[part.place]
            fitted = part.mixture.means * at.trials - null[part.place]
            noise = np.broadcast_to(self.family.variance(at), fitted.shape)
            return np.array(
                [fitted @ (share * drift[part.place]), fitted**2 @ share, noise @ share]
            )

        # Each draw has its own intercept, and what that alone would change is taken out.
        level_shift, square, noise = sum(self.components().visit(block, sums), np.zeros((3, 1)))
        explained = np.maximum(square - level_shift**2, 0)
        r2 = self.summarise(explained / (explained + noise), level)
        return pd.Series(r2, dtype=float).rename({"estimate": "mean", "se": "sd"})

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

    def select(self, **options: Any) -> Any:
        """Rank the terms by projection predictive selection, and suggest a submodel."""
        from bayesreg.select.projection import select

        return select(self, **options)
