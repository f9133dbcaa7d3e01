"""Whether a fit can be trusted, and if not, what to do."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.diagnose import prior_checks
from bayesreg.diagnose.check import Check
from bayesreg.diagnose.examination import Examination, examine, obstacle
from bayesreg.diagnose.fit_checks import fit_checks
from bayesreg.diagnose.group_checks import groups, varying_slopes
from bayesreg.diagnose.order_checks import few_values
from bayesreg.diagnose.proportional_hazards import hazards_check
from bayesreg.diagnose.residual_checks import curves, independence
from bayesreg.diagnose.row_checks import influence, outliers
from bayesreg.diagnose.size_checks import missing_values, sample_size
from bayesreg.errors import InputError, listing
from bayesreg.evaluate.loo import Loo
from bayesreg.impute.completed import first_table
from bayesreg.results.convergence import Mixing
from bayesreg.results.display import Displayed, Page
from bayesreg.results.fit import Fit
from bayesreg.results.point_fit import PointFit
from bayesreg.results.posterior_sample import PosteriorSample
from bayesreg.results.prior_sample import PriorSample

VERDICTS = {
    "problem": "Do not rely on these results yet.",
    "caution": "Use these results with care.",
    "incomplete": "These results could not be checked against the data.",
    "ok": "No check found a reason to doubt these results.",
}
DATA = "data"


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Displayed):
    """What `fit.diagnostics()` returns.

    Attributes
    ----------
    checks
        By name, each with its `status` ("ok", "caution", "problem" or "skipped"), `finding` and
        `advice`.
    outliers, influential
        The index labels of the rows behind those checks; positions for partitioned data.
    convergence
        A posterior's R-hat, effective sample sizes and Monte Carlo errors.
    sensitivity
        A posterior's power-scaling sensitivity to its prior, for the 40 parameters with the most.

    Examples
    --------
    >>> import bayesreg as br
    >>> data = br.datasets.diabetes()
    >>> br.Model("progression ~ bmi + s5", data).sample(seed=1).diagnostics().status
    'ok'
    >>> data.loc[7, "progression"] = 9999
    >>> found = br.Model("progression ~ bmi + s5", data).sample(seed=1).diagnostics()
    >>> found.verdict, found.outliers.tolist()
    ('Do not rely on these results yet.', [7])
    """

    checks: dict[str, Check]
    outliers: pd.Index = field(default_factory=lambda: pd.Index([]))
    influential: pd.Index = field(default_factory=lambda: pd.Index([]))
    convergence: pd.DataFrame | None = None
    sensitivity: pd.Series | None = None
    examination: Examination | None = None
    imputed: bool = False

    @property
    def concerns(self) -> list[Check]:
        """The checks that went badly, the worst first."""
        checks = self.checks.values()
        return [c for status in ("problem", "caution") for c in checks if c.status == status]

    @property
    def reasons(self) -> list[Check]:
        """What the verdict rests on, unless all is well."""
        return self.concerns or [check for name, check in self.checks.items() if name == DATA]

    @property
    def status(self) -> str:
        """One of "ok", "caution", "problem" and, if the rows could not be used, "incomplete"."""
        if self.concerns:
            return self.concerns[0].status
        return "incomplete" if DATA in self.checks else "ok"

    @property
    def ok(self) -> bool:
        """Whether the checks were made, and none went badly."""
        return self.status == "ok"

    @property
    def verdict(self) -> str:
        """The status in a sentence."""
        return VERDICTS[self.status]

    @property
    def table(self) -> pd.DataFrame:
        """The checks, one in each row."""
        return pd.DataFrame(self.checks.values()).set_index("name")

    @property
    def loo(self) -> Loo | None:
        """A posterior's leave-one-out results on the checked rows, unless they were imputed."""
        return None if self.examination is None or self.imputed else self.examination.loo

    @property
    def notes(self) -> tuple[str, ...]:
        """What limits the checks."""
        if (rows := self.examination) is None:
            return ()
        sample = (
            f"The checks use a random sample of {len(rows.block):,} of the {rows.total:,} rows. "
            "Outliers are sought among all of them."
        )
        seen = "The checks use the rows that the fit has seen. br.compare scores it on others."
        table = "The checks against the data use the first imputed table, with a fit to it alone."
        thinned = f"The checks against the data use one draw in {rows.step}, and loo() uses all."
        reasons = {table: self.imputed, sample: rows.sampled, thinned: rows.step > 1}
        return tuple(note for note, holds in (reasons | {seen: rows.loo is None}).items() if holds)

    def page(self) -> Page:
        ordered = {check.name: check for check in self.concerns} | self.checks
        facts = {
            f"{name} ({check.status})": f"{check.finding} {check.advice}".strip()
            for name, check in ordered.items()
        }
        return Page(self.verdict, facts, notes=self.notes)


def diagnose(fit: Fit) -> Diagnostics:
    """Run every check that the fit allows."""
    if isinstance(fit, PriorSample):
        raise InputError("draws from the prior have not met the data. Check what sample() returns.")
    checks, found = _without_rows(fit), dict[str, Any]()
    if isinstance(fit, PosteriorSample):
        found["convergence"] = fit.summary()[["r_hat", "ess_bulk", "ess_tail", "mcse"]]
    if cause := obstacle(fit):
        return Diagnostics(_by_name([*checks, Check(DATA, "skipped", cause)]), **found)
    if (problem := fit.training("This check")).design.imputed:
        fit, found["imputed"] = fit.refit(first_table(problem)), True
    rows = examine(fit)
    if isinstance(fit, PosteriorSample):
        found["sensitivity"] = prior_checks.sensitivity(fit)
        checks.append(prior_checks.prior_of_posterior(fit, found["sensitivity"]))
    elif isinstance(fit, PointFit) and fit.penalised:
        checks.append(prior_checks.prior_of_estimate(fit))
    strays, found["outliers"] = outliers(fit, rows)
    leaning, found["influential"] = influence(fit, rows)
    checks += [strays, leaning, *fit_checks(rows), curves(fit, rows.block, rows.total)]
    checks += [] if fit.baseline is None else [hazards_check(fit)]
    checks.append(independence(fit, fit.training("This check").design.rows, rows.block))
    checks += filter(None, [varying_slopes(fit), few_values(fit, rows.block)])
    return Diagnostics(_by_name(checks), examination=rows, **found)


def _by_name(checks: list[Check]) -> dict[str, Check]:
    return {check.name: check for check in checks}


def _without_rows(fit: Fit) -> list[Check]:
    checks = [_convergence(fit)] if isinstance(fit, PosteriorSample) else []
    if isinstance(fit, PointFit) and not fit.converged:
        stopped = "The solver stopped short of the optimum."
        checks.append(Check("convergence", "problem", stopped, "Leave out solver= and max_iter=."))
    if isinstance(fit, PointFit) and fit.aliases:
        finding = f"These columns repeat others, and have no estimate: {listing(fit.aliases)}."
        advice = "The columns that they repeat carry their effect too. Drop them, or use a prior."
        checks.append(Check("aliasing", "caution", finding, advice))
    return [*checks, *filter(None, [sample_size(fit), missing_values(fit), groups(fit)])]


def _convergence(post: PosteriorSample) -> Check:
    mixing = Mixing(*(post.convergence[name].to_numpy() for name in Mixing._fields))
    if not post.converged:
        cause = mixing.shortfall(post.parameters, len(post.encoder.labels))
        return Check(
            "convergence",
            "problem",
            "The sampler has not converged" + (f": {cause}." if cause else "."),
            "Leave out draws= and chains=, so that sample() runs as long as it needs. If it "
            "already did, ask for more draws or use a stronger prior.",
        )
    # NUTS goes wrong where it diverges. The native engines only reject such a trajectory.
    share = float(np.mean(post.sample_stats.get("diverging", 0)))
    if share > (0.001 if "NUTS" in post.engine else 0.05):
        return Check(
            "convergence",
            "caution",
            f"{share:.1%} of the trajectories diverged, so part of the posterior may be missed.",
            "Compare with the other engine, or use a stronger prior.",
        )
    finding = (
        f"The chains agree: R-hat is at most {np.nanmax(mixing.r_hat):.3f}, and every parameter "
        f"has at least {int(mixing.ess.min()):,} effective draws."
    )
    return Check("convergence", "ok", finding)
