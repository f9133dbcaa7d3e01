"""How much the prior matters, and whether the data contradict it."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesreg.errors import ConvergenceWarning, InputError
from bayesreg.fitting.posterior import fit_posterior
from bayesreg.priors import Flat, Gaussian, PenaltyPrior, Prior
from bayesreg.report.check import FALSE_ALARM, Check
from bayesreg.report.examination import Examination, on_some_rows
from bayesreg.results.display import number
from bayesreg.results.estimate import Estimate
from bayesreg.results.posterior import Posterior
from bayesreg.results.scores import score_table
from bayesreg.sample.prior_density import log_prior
from bayesreg.selection.cross_validation import cross_validate

SENSITIVE = 0.05  # the bound that ArviZ uses
_POWERS = (0.99, 1.01)
_MOST_PARAMETERS = 40
_LEARN = (
    "Leave out lam= and scale=, so that sample() learns the prior's strength from the data, or use "
    "br.Horseshoe() if a few slopes are much larger than the rest."
)


def sensitivity(post: Posterior) -> pd.Series:
    """ArviZ's power-scaling sensitivity to the prior, of the parameters that follow it most."""
    from arviz_stats.base import array_stats

    logs = log_prior(post.training("Prior sensitivity"), post.draws)
    if not np.ptp(logs) > 1e-9:
        return pd.Series(0.0, post.parameters[:_MOST_PARAMETERS], name="sensitivity")
    centred = logs - logs.mean()
    pulls = [np.tensordot(centred, x, 2) / (x.std(axis=(0, 1)) + 1e-300) for x in post.batches()]
    order = np.argsort(-np.abs(np.concatenate(pulls)))[:_MOST_PARAMETERS]
    # So slight a power leaves the weights too even to need smoothing.
    lower, upper = (np.exp((power - 1) * centred) for power in _POWERS)
    values = {
        post.parameters[j]: float(array_stats.power_scale_sense(x, lower, upper, *_POWERS))
        for j in order
        if np.ptp(x := post.parameter(j))
    }
    return pd.Series(values, name="sensitivity", dtype=float).sort_values(ascending=False)


def prior_of_posterior(post: Posterior, rows: Examination, sensitive: pd.Series) -> Check:
    """Where a prior that the user fixed has a say, compare with one that adapts to the data."""
    if not (sensitive > SENSITIVE).any():
        return Check("prior", "ok", "A slightly stronger or weaker prior would change little.")
    settings = post.settings
    sigma = settings.sigma if isinstance(settings.sigma, float) else None
    adaptive = replace(settings, prior=_adaptive(settings.prior), sigma=sigma, intercept=Flat())
    if vars(adaptive) | {"penalty_factors": 0} == vars(settings) | {"penalty_factors": 0}:
        return _learned(post, sensitive)
    problem = replace(post.training("This check"), settings=adaptive)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            reference = fit_posterior(problem, seed=post.seed, progress=False)
    except InputError as error:
        return Check("prior", "skipped", f"No fit under a learned prior to compare with: {error}")
    agrees = "The prior has a say in the results, and the data do not contradict it."
    return _conflict(post, reference) or _worse(rows, reference) or Check("prior", "ok", agrees)


def _adaptive(prior: Prior) -> Prior:
    """The same kind of prior, centred at zero and with its strength left to the data."""
    if isinstance(prior, Flat):
        return Gaussian()
    kept = {k: v for k, v in vars(prior).items() if k in ("l1_ratio", "relevant")}
    return type(prior)(**kept)


def _learned(post: Posterior, sensitive: pd.Series) -> Check:
    slopes = sensitive[sensitive.index.isin(post.encoder.labels)]
    if not (slopes > 3 * SENSITIVE).any():
        finding = "The prior's strength is learned, and its own prior barely moves the slopes."
        return Check("prior", "ok", finding)
    return Check(
        "prior",
        "caution",
        f"The data leave the size of {slopes.idxmax()} open, so the prior decides it.",
        "Trust the sign more than the size, or state what you know with scale=.",
    )


def _conflict(post: Posterior, reference: Posterior) -> Check | None:
    """If the prior is right, two means differ by less than the wider posterior's sd allows."""
    size = len(post.encoder.labels) + post.family.has_sigma
    ours, theirs = (fit.summary().iloc[:size] for fit in (post, reference))
    spread = np.maximum(ours["sd"], theirs["sd"])
    shifts = ((ours["mean"] - theirs["mean"]).abs() / spread.where(spread > 0)).fillna(0)
    beyond = shifts > -ndtri(FALSE_ALARM / size)
    if not beyond.any():
        return None
    of_sigma = post.family.has_sigma and beyond.iloc[-1]
    name = shifts.index[-1] if of_sigma else shifts.idxmax()
    here, there = (number(table["mean"][name], 3) for table in (ours, theirs))
    finding = f"{name} is {here}, but {there} under a prior that adapts to the data."
    if of_sigma and ours["mean"][name] > theirs["mean"][name]:
        finding += " Signal is taken for noise, so the intervals are too wide."
    others = post.settings.sigma is not None or not isinstance(post.settings.intercept, Flat)
    advice = _LEARN + " Check the units of sigma= and intercept= too." * others
    return Check("prior", "problem", f"The prior is in conflict with the data: {finding}", advice)


def _worse(rows: Examination, reference: Posterior) -> Check | None:
    if rows.loo is None:
        return None
    forecasts = {"given": rows.loo.forecast, "learned": on_some_rows(reference).loo().forecast}
    gain, error = score_table(forecasts).loc["learned", ["log_score_diff", "log_score_diff_se"]]
    if gain < max(2 * error, 4 / rows.loo.n, 0.02):
        return None
    finding = (
        "A prior that adapts to the data predicts better: its leave-one-out log score is higher "
        f"by {number(gain, 2)} for each row (se {number(error, 2)})."
    )
    return Check("prior", "caution", finding, _LEARN)


def prior_of_estimate(fit: Estimate) -> Check:
    """Whether cross-validation bears out a lambda that was given."""
    if fit.tuned_by is not None:
        return Check("prior", "ok", "Lambda was chosen by cross-validation.")
    prior = fit.settings.prior
    assert isinstance(prior, PenaltyPrior)
    try:
        problem = fit.training("This check").with_prior(_adaptive(prior))
        table = cross_validate(problem, None, None, None).table
        own = cross_validate(fit.training("This check"), None, [fit.lam], None).table.iloc[0]
    except InputError as error:
        return Check("prior", "skipped", f"Lambda could not be cross-validated: {error}")
    best = table.loc[table["mean"].idxmin()]
    finding = (
        f"The cross-validated error is {number(own['mean'], 3)} at this lambda, and "
        f"{number(best['mean'], 3)} (se {number(best['se'], 2)}) at the best lambda, "
        f"{number(best['lam'], 3)}."
    )
    if own["mean"] - best["mean"] < max(2 * best["se"], 0.02 * best["mean"]):
        return Check("prior", "ok", finding)
    finding = f"The prior is in conflict with the data. {finding}"
    return Check("prior", "problem", finding, "Leave out lam= and scale=, so that map() chooses.")
