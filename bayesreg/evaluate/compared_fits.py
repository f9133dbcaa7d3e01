"""Several fits side by side: their coefficients, their scores and their predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import InputError, listing
from bayesreg.evaluate.held_out import HeldOut, on_test_rows, on_training_rows
from bayesreg.evaluate.scores import SCORES, USUAL, Forecast, score_table
from bayesreg.evaluate.side_by_side import FLAG, coefficient_tables
from bayesreg.predict.predictive import as_labels
from bayesreg.results.describe import class_facts, mean_classes
from bayesreg.results.display import Displayed, Page, amount, largest_terms, percent
from bayesreg.results.fit import Fit
from bayesreg.results.rounding import with_error
from bayesreg.results.uncertainty import checked_share

OBSERVED = "observed"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ComparedFits(Displayed):
    """What `br.compare` returns.

    Attributes
    ----------
    coefficients
        A column for each fit, and `flag`: what each concludes, where the conclusions differ.
    intervals
        The coefficients' bounds, in columns (fit, "lower" or "upper").
    scores
        A row for each fit. Each score has `_se`, and `_diff` and `_diff_se` for its paired
        difference from the first fit that has scores. `n` counts the rows.
    predictions
        A row for each scored row: the `observed` outcome, then for each fit its `mean`, the
        `lower` and `upper` end of its predictive interval, and the outcome's `log_density`.
    methods
        For each fit, how it came to predict rows that it had not seen.
    forecasts
        The predictions, in the form that scores and plots take.
    """

    fits: Mapping[str, Fit]
    coefficients: pd.DataFrame
    intervals: pd.DataFrame
    scores: pd.DataFrame
    predictions: pd.DataFrame
    forecasts: Mapping[str, Forecast]
    methods: Mapping[str, str]
    baseline: str
    level: float
    notes: tuple[str, ...]

    @property
    def n(self) -> float:
        """The rows that every fit was scored on, or the sum of their weights."""
        return self.scores["n"].iloc[0].item()

    def page(self) -> Page:
        facts = class_facts(self.fits[self.baseline].encoder.outcome)
        methods = set(self.methods.values())
        each = [f"{name}: {method}" for name, method in self.methods.items()]
        how = methods.pop() if len(methods) == 1 else "; ".join(each)
        facts["Scored on"] = f"{amount(self.n)} rows ({how})"
        if (time := getattr(self.fits[self.baseline].family, "time", None)) is not None:
            facts["Brier score"] = f"at the time {time:g}"
        flagged = (self.coefficients[FLAG] != "").to_numpy()
        table, cut = largest_terms(self.coefficients, 1.0 * flagged, "shown, flagged ones first")
        tables = {f"Coefficients{cut}": table if flagged.any() else table.drop(columns=FLAG)}
        names = [name for name in USUAL if name in self.scores]
        tables[f"Scores (standard error). {self._guide(names)}"] = self._with_errors(names, "")
        if len(self.fits) > 1:
            caption = f"Paired differences from {self.baseline} (standard error)"
            tables[caption] = self._with_errors(names, "_diff").drop(index=self.baseline)
        return Page("Comparison", facts, tables, self.notes)

    def _guide(self, names: list[str]) -> str:
        losses = listing(name for name in names if SCORES[name].sign < 0)
        coverage = f"; coverage should be {percent(self.level)}" * ("coverage" in names)
        return f"Higher is better, except for {losses}{coverage}"

    def _with_errors(self, names: list[str], kind: str) -> pd.DataFrame:
        def column(name: str) -> list[str]:
            pairs = zip(self.scores[name], self.scores[f"{name}_se"], strict=True)
            return [with_error(x, se) for x, se in pairs]

        return pd.DataFrame({name: column(name + kind) for name in names}, self.scores.index)


def compare_fits(
    fits: Mapping[str, Fit],
    data: Any,
    y: Any,
    level: float,
    refit: bool | int,
    leave_out: str | None,
    groups: str,
    time: float | None = None,
    **extras: Any,
) -> ComparedFits:
    """As `br.compare`. `extras` are the offset, trials and weights of the test rows."""
    fits, level = _checked(fits), checked_share("level", level)
    first = next(iter(fits.values())).at_time(time)
    if (time := getattr(first.family, "time", None)) is not None:
        fits = {name: fit.at_time(time if fit.baseline else None) for name, fit in fits.items()}
    if data is not None and leave_out is not None:
        raise InputError("leave_out= is for the training rows. For test data, use groups=.")
    if data is not None:
        held_out = on_test_rows(fits, data, y, level, groups, **extras)
    elif groups != "observed":
        raise InputError("groups= is for test data. For the training rows, use leave_out=.")
    elif any(given is not None for given in (y, *extras.values())):
        raise InputError("y, offset, trials and weights describe test rows: pass data as well.")
    else:
        held_out = on_training_rows(fits, level, refit, leave_out)
    forecasts = held_out.forecasts
    scored = (name for name, rows in forecasts.items() if not np.isnan(rows.mean).any())
    baseline = next(scored, next(iter(fits)))
    scores, n = score_table(forecasts, baseline), forecasts[baseline].weights.sum()
    scores.insert(0, "n", int(n) if n.is_integer() else n)
    coefficients, intervals = coefficient_tables(fits, level)
    return ComparedFits(
        fits=fits,
        coefficients=coefficients,
        intervals=intervals,
        scores=scores,
        predictions=_predictions(held_out, fits[baseline]),
        forecasts=forecasts,
        methods=held_out.methods,
        baseline=baseline,
        level=level,
        notes=held_out.notes + _caveats(fits),
    )


def _checked(fits: Any) -> dict[str, Fit]:
    if not isinstance(fits, Mapping) or not fits:
        raise InputError('fits must be a dict of fits by name, such as {"MLE": model.mle()}.')
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise InputError(
                f"{name!r} is a {type(fit).__name__}, not a fit. "
                "Pass what mle(), map() or sample() returns."
            )
        if name in (FLAG, OBSERVED):
            raise InputError(
                f"{name!r} names a column of the comparison. Give the fit another name."
            )
    classes = {name: fit.encoder.outcome.classes for name, fit in fits.items()}
    if len(set(classes.values())) > 1:
        events = (f"{name}: {listing(c) if c else 'no classes'}" for name, c in classes.items())
        raise InputError(
            f"the fits differ in their classes or in the event class, which is listed last "
            f"({'; '.join(events)}). Fit them with the same outcome and event=."
        )
    return dict(fits)


def _caveats(fits: Mapping[str, Fit]) -> tuple[str, ...]:
    stuck = [name for name, fit in fits.items() if not getattr(fit, "converged", True)]
    notes = [f"Not converged, so not to be trusted: {listing(stuck)}."] if stuck else []
    notes += dict.fromkeys(note for fit in fits.values() for note in fit.time_notes)
    if len({fit.family.response.gives for fit in fits.values()}) > 1:
        notes.append(
            "Some fits give y a density and others a probability, so their log scores are only "
            "roughly comparable."
        )
    return tuple(notes)


def _predictions(held_out: HeldOut, fit: Fit) -> pd.DataFrame:
    classes, y = fit.encoder.outcome.classes, next(iter(held_out.forecasts.values())).y
    columns: dict[tuple[str, str], Any] = {(OBSERVED, ""): as_labels(y, classes)}
    for name, rows in held_out.forecasts.items():
        means = [f"mean[{label}]" for label in mean_classes(fit)] or ["mean"]
        own = dict(zip(means, np.atleast_2d(rows.mean), strict=True))
        if rows.interval is not None:
            own["lower"], own["upper"] = rows.interval
        columns |= {(name, column): values for column, values in own.items()}
        columns[name, "log_density"] = rows.log_density
    return pd.DataFrame(columns, held_out.index)
