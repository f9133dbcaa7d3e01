"""How much the prior matters, and whether the data contradict it."""

import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesreg.diagnose.check import FALSE_ALARM, Check
from bayesreg.diagnose.leading_terms import slopes
from bayesreg.errors import ConvergenceWarning, InputError, listing
from bayesreg.evaluate.cross_validation import cross_validate
from bayesreg.priors import Flat, PenaltyPrior, Weak
from bayesreg.problem.focus import crowded
from bayesreg.results.display import number
from bayesreg.results.fit import Fit
from bayesreg.results.point_fit import PointFit
from bayesreg.results.posterior_sample import PosteriorSample
from bayesreg.sample.fit_posterior import fit_posterior
from bayesreg.sample.prior_density import log_prior

SENSITIVE = 0.05  # the bound that ArviZ uses
_POWERS = (0.99, 1.01)
_MOST_PARAMETERS = 40
MOST_SHIFT = 0.75  # in sds; at this bias a 95% interval covers 88%
MOST_WIDTH_RATIO = 1.5
_USE_WEAK = "To report single effects, leave prior= out, or name them in focus=."
_REPORT_BOTH = "Check the sign and units in priors=, and report the fit without them too."


def sensitivity(post: PosteriorSample) -> pd.Series:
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
    names = post.parameters
    values = {
        names[j]: float(array_stats.power_scale_sense(x, lower, upper, *_POWERS))
        for j in order
        if np.ptp(x := post.parameter(j))
    }
    return pd.Series(values, name="sensitivity", dtype=float).sort_values(ascending=False)


def prior_of_posterior(post: PosteriorSample, sensitive: pd.Series) -> Check:
    """Compare the estimates and their widths with those under the default priors."""
    settings = post.settings
    if post.problem is not None and crowded(post.problem):
        return Check(
            "prior",
            "caution",
            "With about as many covariates as rows, or more, the focus is safe from a few strong "
            "confounders, but many weak ones can move it far beyond its interval.",
            "Unless it was randomised, use fewer covariates or more rows.",
        )
    plain = isinstance(settings.sigma, float | None) and settings.intercept == Flat()
    if plain and settings.prior == Weak() and not settings.stated_priors:
        return _left_open(post, sensitive)
    try:
        reference = _under_weak(post, post.seed)
    except InputError as error:
        return Check("prior", "skipped", f"No fit under Weak() to compare with: {error}")
    size = len(post.encoder.labels) + post.training("This check").fits_sigma
    ours, theirs = (fit.summary().iloc[:size] for fit in (post, reference))
    which = " of the focus terms" if settings.focus else ""
    agrees = Check(
        "prior", "ok", f"Estimates and intervals{which} are close to those under Weak()."
    )
    noisier = bool(post.parameter_draws()[1].mean() > reference.parameter_draws()[1].mean())
    return _conflict(post, ours, theirs, noisier) or _moved(post, ours, theirs) or agrees


def _under_weak(fit: Fit, seed: Any) -> PosteriorSample:
    """The posterior with the default priors in place of all stated ones."""
    settings, stated = fit.settings, fit.settings.stated_priors
    sigma = settings.sigma if isinstance(settings.sigma, float) else None
    weak = replace(settings, prior=Weak(), sigma=sigma, intercept=Flat())
    if stated:
        factors = np.array(settings.penalty_factors)
        factors[list(stated)] = 1
        kept = tuple(own for own in settings.term_priors if own[0] not in stated)
        weak = replace(weak, penalty_factors=factors, term_priors=kept)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return fit_posterior(fit.training("This check").restated(weak), seed=seed)


def _left_open(post: PosteriorSample, sensitive: pd.Series) -> Check:
    decided = sensitive[sensitive.index.isin(slopes(post)) & (sensitive > 3 * SENSITIVE)]
    if decided.empty:
        return Check("prior", "ok", "The data, more than the weak prior, decide every slope.")
    return Check(
        "prior",
        "caution",
        f"The data leave the size of {listing(decided.index, 5)} open, so the prior sways it.",
        "Trust the sign more than the size, and expect a large true effect to be understated.",
    )


def _conflict(
    post: PosteriorSample, ours: pd.DataFrame, theirs: pd.DataFrame, noisier: bool
) -> Check | None:
    """If the prior is right, two means differ by less than the wider posterior's sd allows."""
    spread = np.maximum(ours["sd"], theirs["sd"])
    shifts = ((ours["mean"] - theirs["mean"]).abs() / spread.where(spread > 0)).fillna(0)
    beyond = shifts > -ndtri(FALSE_ALARM / len(shifts))
    if not beyond.any():
        return None
    names = shifts[beyond].sort_values(ascending=False).index
    finding = f"{_changes(names, ours, theirs)}."
    if noisier and beyond.iloc[len(post.encoder.labels) :].any():
        finding += " Signal is taken for noise, which inflates sigma."
    advice = _advice(post, names)
    if _USE_WEAK in advice:
        advice += " To predict, leave out lam= and scale=, so that the strength is learned."
    if post.settings.sigma is not None or not isinstance(post.settings.intercept, Flat):
        advice += " Check the units of sigma= and intercept= too."
    return Check("prior", "problem", f"The prior is in conflict with the data: {finding}", advice)


def _moved(post: PosteriorSample, ours: pd.DataFrame, theirs: pd.DataFrame) -> Check | None:
    """Name the slopes whose estimate or width the prior has changed enough to matter."""
    asked = _labels(post, post.settings.focus) or slopes(post)
    ours, theirs = (table.loc[asked][lambda _: theirs["sd"][asked] > 0] for table in (ours, theirs))
    shifts = (ours["mean"] - theirs["mean"]).abs() / theirs["sd"] / MOST_SHIFT
    squeezes = np.log(ours["sd"].clip(1e-300) / theirs["sd"]).abs() / np.log(MOST_WIDTH_RATIO)
    moved = np.maximum(shifts, squeezes) > 1
    if not moved.any():
        return None
    names = shifts[moved].sort_values(ascending=False).index
    finding = (
        f"The prior moves {len(names):,} of {len(moved):,} slopes, or changes their intervals: "
    )
    finding += f"{_changes(names, ours, theirs)}."
    return Check("prior", "caution", finding, _advice(post, names))


def _labels(post: Fit, columns: Collection[int]) -> list[str]:
    """The slopes of some columns, in every linear predictor."""
    return [x for j, x in enumerate(slopes(post)) if j % len(post.encoder.columns) in columns]


def _advice(post: PosteriorSample, names: pd.Index) -> str:
    own = names.isin(_labels(post, post.settings.stated_priors)).any()
    common = not own or post.settings.prior != Weak()
    return " ".join([_REPORT_BOTH] * int(own) + [_USE_WEAK] * common)


def _changes(names: pd.Index, ours: pd.DataFrame, theirs: pd.DataFrame) -> str:
    def estimate(row: pd.Series) -> str:
        return "{} ({} to {})".format(*(number(row[k], 3) for k in ("mean", "lower", "upper")))

    first = [
        f"{x} is {estimate(ours.loc[x])}, but {estimate(theirs.loc[x])} under Weak()"
        for x in names[:2]
    ]
    return "; ".join(first + ([f"also {listing(names[2:], 6)}"] if len(names) > 2 else []))


def prior_of_estimate(fit: PointFit) -> Check:
    """Whether the data bear out the priors of single terms, and a lambda that was given."""
    if names := _labels(fit, fit.settings.stated_priors):
        with suppress(InputError):
            theirs = _under_weak(fit, 0).summary().loc[names]
            far = (fit.coef[names] - theirs["mean"]).abs() > -ndtri(FALSE_ALARM) * theirs["sd"]
            if far.any():
                finding = f"The prior of {listing(far.index[far])} is in conflict with the data."
                return Check("prior", "problem", finding, _REPORT_BOTH)
    if fit.tuned_by is not None:
        return Check("prior", "ok", "Lambda was chosen by cross-validation.")
    prior = fit.settings.prior
    if not isinstance(prior, PenaltyPrior):
        return Check("prior", "ok", "The weak prior has no lambda to choose.")
    try:
        problem = fit.training("This check")
        centred = replace(prior, loc=0.0) if prior.loc else prior  # type: ignore[call-arg]
        table = cross_validate(problem.with_prior(centred)).table
        own = cross_validate(problem, lams=[fit.lam]).table.iloc[0]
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
