"""A fit's model, rows and coefficients, as every printed fit shows them."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data.outcome import Outcome
from bayesreg.data.rows import Block
from bayesreg.errors import listing
from bayesreg.results.display import amount
from bayesreg.results.fit import Fit
from bayesreg.results.labels import Labels

FEW_ROWS = 10  # for each predictor


def mean_classes(fit: Fit) -> tuple[Any, ...]:
    """The classes that each have a mean of their own; none where a row has one mean."""
    return fit.family.response.mean_classes(fit.encoder.outcome.classes)


def row_counts(fit: Fit, rows: Block) -> Array:
    """What each row adds to a printed count: its frequency, but not its sampling weight."""
    return np.ones(len(rows)) if fit.settings.sampling_weights else rows.weights


def class_facts(outcome: Outcome) -> dict[str, str]:
    if outcome.classes is None:
        return {}
    if outcome.family.response.ranked:
        return {"Order": textwrap.shorten(" < ".join(map(str, outcome.classes)), 300)}
    if outcome.family.outputs > 1:
        return {"Classes": listing(outcome.classes)}
    other, event = outcome.classes
    return {"Event": f"{outcome.name} = {event} (against {other})"}


def model_facts(fit: Fit) -> dict[str, str]:
    """The lines that open every printed fit: the model, its event class and its rows."""
    encoder = fit.encoder
    outcome, predictors = encoder.outcome, len(encoder.columns)
    formula = textwrap.shorten(encoder.formula, 300, placeholder=" ...")
    facts = {"Model": f"{formula}  ({outcome.family.name})"} | class_facts(outcome)
    if outcome.family.outputs > 1:
        facts["Compared with"] = _comparison(fit)
    counted = [role for role in ("weights", "trials") if role in encoder.sources]
    if fit.settings.sampling_weights:
        counted.remove("weights")
    rows = f"{amount(fit.n)} used" + (f" (counting {' and '.join(counted)})" if counted else "")
    facts["Rows"] = f"{rows}, {fit.dropped:,} dropped for missing values{_each(fit.n, predictors)}"
    facts |= fit.imputation.facts() if fit.imputation else {}
    if counts := {term.name: term.count for term in encoder.groups if not term.smooth}:
        facts["Groups"] = ", ".join(f"{count:,} of {name}" for name, count in counts.items())
    if (events := fit.events) is not None:
        kind = outcome.family.response.events_where
        facts["Events"] = f"{amount(events)} {kind}{_each(events, predictors)}"
    if fit.settings.sampling_weights:
        facts["Weights"] = "sampling weights, so any intervals follow the sandwich estimator"
    return facts


def _each(count: float, predictors: int) -> str:
    if not predictors:
        return ""
    each = count / predictors
    return f", {each:{',.1f' if each >= 1 else '.2g'}} for each predictor"


def _comparison(fit: Fit) -> str:
    if not fit.family.symmetric:
        return "each class is set against all the others"
    if fit.settings.reference is not None and (classes := fit.encoder.outcome.classes):
        return f"the reference class {classes[fit.settings.reference]}"
    sums = fit.parameter_draws()[0][0].reshape(fit.family.outputs, -1)
    # A penalty decides the common shift, and so did the prior in posteriors saved by version 0.1.0.
    if fit.penalised or (np.abs(sums.sum(axis=0)) > 1e-6 * np.abs(sums).sum(axis=0)).any():
        return "no reference class: only differences between classes have a meaning"
    return "the mean of all classes, so coefficients sum to zero; reference= names a class instead"


def unpenalised(fit: Fit) -> Array:
    """Which of the fit's coefficients are slopes that the common prior leaves alone."""
    encoder, factors = fit.encoder, fit.settings.penalty_factors
    free = np.zeros(len(encoder.columns), bool) if factors is None else factors == 0
    return np.tile(np.r_[np.zeros(int(encoder.intercept), bool), free], fit.family.outputs)


def shown(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    """A table of the coefficients, without the zeros of a reference class."""
    if (reference := fit.settings.reference) is None:
        return table
    width = len(fit.encoder.names)
    return table[~table.index.isin(fit.encoder.labels[reference * width :][:width])]


def in_curves(fit: Fit) -> Array:
    """Which coefficients belong to a spline or a polynomial, and so have no ratio of their own."""
    encoder = fit.encoder
    fields = getattr(getattr(encoder, "layout", None), "fields", None)
    if not (encoder.names and (encoder.groups or fields)):
        return np.zeros(len(encoder.labels), bool)
    return np.tile(list(map(Labels(encoder).in_curve, encoder.names)), fit.family.outputs)


def ratio_name(fit: Fit) -> str | None:
    """What exp(coefficient) is called, if it means anything."""
    return fit.family.ratio if fit.settings.reference is None else "odds ratio"


def ratio_columns(fit: Fit, logs: list[Array]) -> dict[str, Array]:
    """For a summary: the exponentials of its estimates, and of any lower and upper bounds."""
    if (ratio := fit.family.ratio) is None:
        return {}
    meant = np.zeros(len(logs[0]), bool)
    meant[: len(fit.encoder.labels)] = ~in_curves(fit)
    names = (ratio.replace(" ", "_") + end for end in ("", "_lower", "_upper"))
    with np.errstate(over="ignore"):
        return dict(zip(names, np.exp(np.where(meant, logs, np.nan)), strict=False))


def ratio_table(fit: Fit, summary: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The odds or rate ratios in some rows of a summary, under their caption."""
    if (ratio := fit.family.ratio) is None or not fit.encoder.names:
        return {}
    names = [ratio.replace(" ", "_") + end for end in ("", "_lower", "_upper")]
    curved = in_curves(fit)
    table = summary.loc[summary.index.isin(pd.Index(fit.encoder.labels)[~curved]), names]
    caption = f"{ratio.capitalize()}s, with 95% intervals"
    if curved.any():
        caption += ". A curve has no single ratio: see plot_along() and contrasts()"
    return {caption: table.set_axis([ratio, "lower", "upper"], axis=1)}
