"""The sections of a report."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.diagnose.diagnostics import Diagnostics
from bayesreg.diagnose.examination import Examination
from bayesreg.diagnose.leading_terms import hardest, leading, slopes
from bayesreg.diagnose.prior_checks import SENSITIVE
from bayesreg.evaluate.compared_fits import ComparedFits
from bayesreg.evaluate.loo import Loo
from bayesreg.evaluate.scores import score_table
from bayesreg.evaluate.side_by_side import FLAG, coefficient_tables
from bayesreg.plots import chains as draws
from bayesreg.plots import intervals
from bayesreg.plots import model_checks as checks
from bayesreg.plots.caterpillar import caterpillar
from bayesreg.plots.predictive_checks import predictive
from bayesreg.report import wording
from bayesreg.report.elements import Element, Section, figure, paragraphs, table
from bayesreg.report.methods_paragraph import methods_paragraph
from bayesreg.report.publication_table import publication_table
from bayesreg.report.reference_fits import MLE, against_mle
from bayesreg.results.display import percent
from bayesreg.results.fit import Fit
from bayesreg.results.posterior_sample import PosteriorSample
from bayesreg.results.uncertainty import described

SHOWN_TERMS = 15
FOLDED_TERMS = 5000
SHOWN_PARAMETERS = 12
_MOST_DRAWN = 1000  # slopes, from the prior
_MOST_ESTIMATES = 4  # side by side, in a table that fits the page
_CALIBRATION = (
    "Each point is a group of rows, and lies near the dashed line if predictions are right."
)


def model(fit: Fit, facts: Mapping[str, str]) -> Section:
    parts = [*paragraphs(wording.in_words(fit)), Element("symbols", wording.in_symbols(fit))]
    return Section("The model in full", [*parts, Element("facts", facts)], folded=True)


def coefficients(
    fits: Mapping[str, Fit],
    notes: list[str],
    labels: Any,
    level: float = 0.95,
    main: Mapping[str, Fit] | None = None,
) -> Section:
    """The figure and the table are in the same units: ratios, where the family has them."""
    estimates, bounds = coefficient_tables(fits, level)
    values = {name: bounds[name].assign(estimate=estimates[name]) for name in fits}
    # Where the MLE only stands beside a fit, its noise does not choose what is shown.
    label, ranked = intervals.labeller(fits, labels), leading(main or fits)
    names, ratio, which = intervals.leading_slopes(fits, SHOWN_TERMS, label, None, ranked)
    parts = paragraphs(*filter(None, [against_mle(fits, label)] if main else []))
    if ranked:
        none = 1 if ratio else 0
        reading = f"A line that stays clear of {none} marks a slope whose sign the fit is sure of."
        plot = partial(
            intervals.coefficients, most=SHOWN_TERMS, level=level, label=label, order=ranked
        )
        parts.append(figure(plot, fits, caption=reading))
    widths = sum(fit.family.outputs for fit in fits.values())
    if len(estimates) <= 2 * SHOWN_TERMS and widths <= _MOST_ESTIMATES:
        whole = publication_table(
            fits if len(fits) > 1 else next(iter(fits.values())), labels, level
        )
        parts.append(Element("markup", whole.html()))
    else:
        caption = (
            f"{(ratio or 'coefficient').capitalize()}s for one unit of each predictor, with "
            f"{percent(level)} intervals where a fit has them. {which}"
        )
        shown = _with_intervals(values, [*names], bool(ratio))
        parts.append(table(shown.rename(index=names), caption))
    parts += paragraphs(*notes)
    if len(flags := estimates.loc[[*names], FLAG].loc[lambda flag: flag != ""]):
        caption = "Where the fits disagree on the sign of a coefficient."
        parts.append(table(flags.rename(index=label).to_frame("conclusions"), caption, "prose"))
    every = list(estimates.index)
    caption = f"All {len(every):,} coefficients, on the scale of the linear predictor"
    if len(every) > FOLDED_TERMS:
        every, caption = ranked[:FOLDED_TERMS], f"The {FOLDED_TERMS:,} leading coefficients"
    parts.append(table(_with_intervals(values, every), caption, "folded"))
    return Section(
        "Coefficients" + ", beside the MLE" * bool(main and MLE in list(fits)[1:]), parts
    )


def methods(fit: Fit, labels: Any) -> Section:
    return Section("Methods", paragraphs(methods_paragraph(fit, labels)))


def group_level(fit: Fit) -> Iterator[Section]:
    """How much the groups differ. Their labels may be patients' IDs, and are never shown."""
    if fit.group_level is None:
        return
    names = [name for own in fit.encoder.group_parameters.values() for name in own]
    draws = np.hstack([fit.group_level.sd, fit.group_level.corr])
    values = pd.DataFrame(described(draws, 0.95), names)
    parts = [table(values.rename_axis("parameter"), "Group-level sds and correlations.")]
    pairs = zip(fit.encoder.groups, fit.group_level.effects, strict=True)
    known = dict.fromkeys(x.name for x, effects in pairs if not x.smooth and effects is not None)
    reading = "Each point is a group. One whose line stays clear of zero differs from the typical."
    parts += [figure(caterpillar, fit, name, caption=reading) for name in known]
    yield Section("Group-level terms", parts)


def _with_intervals(
    values: Mapping[str, pd.DataFrame], terms: list[str], logs: bool = False
) -> pd.DataFrame:
    rows = {name: x.loc[terms, ["estimate", "lower", "upper"]] for name, x in values.items()}
    columns = {
        name: [intervals.with_interval(row, logs) for row in own.to_numpy()]
        for name, own in rows.items()
    }
    return pd.DataFrame(columns, pd.Index(terms, name="Term"))


def evidence(fit: Fit, found: Diagnostics, label: Any) -> Iterator[Section]:
    """What the verdict rests on. It is folded away, except for a sampler that has failed."""
    rows = found.table[["status", "finding"]].rename_axis("check")
    yield Section("Every check", [table(rows, "", "prose"), *paragraphs(*found.notes)], True)
    if found.examination is not None:
        yield _against_data(fit, found.examination, label)
    if found.loo is not None:
        yield _leave_one_out(found.loo)
    if isinstance(fit, PosteriorSample):
        if found.sensitivity is not None:
            yield _prior(fit, found.sensitivity, label)
        yield _sampler(fit, found)


def _sampler(post: PosteriorSample, found: Diagnostics) -> Section:
    assert found.convergence is not None
    names = hardest(post)
    rows = found.convergence.loc[names[:SHOWN_PARAMETERS]]
    sizes = {name: rows[name].round().astype("Int64") for name in ("ess_bulk", "ess_tail")}
    rows = rows.assign(**sizes).set_axis(["R-hat", "bulk ESS", "tail ESS", "MCSE"], axis=1)
    caption = (
        "R-hat should be at most 1.01, and each effective sample size (ESS) at least 400. "
        "MCSE is the error of a mean that comes from sampling alone."
    )
    if len(names) > len(rows):
        caption += f" These are the {len(rows)} of {len(names):,} parameters with the least ESS."
    trace = "Each colour is a chain; they should overlap in one level band, without drift."
    rank = "Each line is a chain; one that leaves the grey band differs from the others."
    figures = [figure(draws.trace, post, caption=trace), figure(draws.rank, post, caption=rank)]
    parts = [table(rows.rename_axis("parameter"), caption), *figures]
    return Section("The sampler", parts, folded=post.converged)


def _against_data(fit: Fit, rows: Examination, label: Any) -> Section:
    simulated = "If the model could have made the data, nearly all that is seen lies in its range."
    if fit.baseline is not None:
        simulated = "If the model fits, each thick line follows its Kaplan-Meier curve."
    parts = [
        figure(predictive, fit, None, label, caption=simulated),
        figure(
            partial(checks.calibration, label=label), fit, {"": rows.forecast}, caption=_CALIBRATION
        ),
    ]
    if rows.fit.encoder.outcome.classes is None:
        reading = "The line stays in the band if predictive intervals hold what they promise."
        parts.append(figure(checks.places, rows, caption=reading))
    return Section("Predictive checks and calibration", parts, folded=True)


def _leave_one_out(loo: Loo) -> Section:
    page = loo.page()
    scores = "Scores for rows that are left out one at a time, averaged over the rows."
    reading = "Rows to the right of the line sway the fit so much that their scores are unreliable."
    parts = [Element("facts", page.facts), table(loo.scores.rename_axis("score"), scores)]
    parts += [*paragraphs(*page.notes), figure(checks.pareto_k, loo, caption=reading)]
    return Section("Leave-one-out cross-validation", parts, folded=True)


def _prior(post: PosteriorSample, sensitivity: pd.Series, label: Any) -> Section:
    reading = "The more a posterior differs from its prior, the more it owes to the data."
    caption = (
        "The parameters that move most when the prior is raised to a power near 1. Above "
        f"{SENSITIVE}, the prior matters; the check named prior tells whether the data object."
    )
    rows = sensitivity.head(SHOWN_PARAMETERS // 2).map("{:.3f}".format).rename_axis("parameter")
    quick = 0 < len(slopes(post)) <= _MOST_DRAWN
    parts = [figure(draws.prior, post, None, label, caption=reading)] if quick else []
    return Section("Prior sensitivity", [*parts, table(rows.to_frame(), caption)], folded=True)


def scores(comparison: ComparedFits, label: Any) -> Section:
    page = comparison.page()
    _, *tables = page.tables.items()
    parts = [Element("facts", page.facts), *(table(rows, caption) for caption, rows in tables)]
    parts += paragraphs(*(f"Note: {note}" for note in page.notes))
    if len(comparison.fits) > 1:
        reading = "A fit whose line lies wholly to the right of zero predicts clearly better."
        parts.append(figure(intervals.scores, comparison, caption=reading))
    named = comparison.fits[comparison.baseline]
    plot = partial(checks.calibration, label=label)
    parts.append(figure(plot, named, comparison.forecasts, caption=_CALIBRATION))
    return Section("Predictions of unseen rows", parts)


def ranking(comparison: ComparedFits) -> str:
    """Which fit predicts best, and whether the rows can tell."""
    logs = comparison.scores["log_score"].dropna()
    if len(logs) < 2:
        return ""
    best = logs.idxmax()
    gaps = score_table(comparison.forecasts, best).loc[logs.index].drop(index=best)
    near = gaps.index[-gaps["log_score_diff"] <= 2 * gaps["log_score_diff_se"]]
    if not len(near):
        return f"{best} predicts best: its log score leads by more than two standard errors."
    return (
        f"{best} has the best log score, but these rows cannot tell it from "
        f"{' or '.join(map(str, near))}."
    )
