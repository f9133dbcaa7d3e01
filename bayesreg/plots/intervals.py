"""Estimates with their intervals, one row for each: coefficients, effects and scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from scipy.special import ndtri

from bayesreg.diagnose.leading_terms import chosen, leading, predictor_sds
from bayesreg.errors import InputError, count, listing, unknown
from bayesreg.evaluate.compared_fits import ComparedFits
from bayesreg.evaluate.side_by_side import coefficient_tables
from bayesreg.plots.canvas import GREY, footnote, legend, name_rows, panels, style, text, wrapped
from bayesreg.results.describe import ratio_name, shown
from bayesreg.results.display import percent
from bayesreg.results.fit import Fit
from bayesreg.results.labels import Labels, check_labels
from bayesreg.results.rounding import rounded
from bayesreg.results.uncertainty import checked_share, tails

SCALES = ("coefficient", "ratio", "standardized")
_LARGEST_LOG = 100  # of a ratio that an axis can show


def labeller(fits: Mapping[str, Fit], labels: Mapping[str, str] | None) -> Any:
    """A function from the name of anything in these fits to what a reader calls it."""
    each = [Labels(encoder, labels) for encoder in dict.fromkeys(x.encoder for x in fits.values())]
    check_labels(labels, *(own.encoder for own in each))
    return lambda name: next((found for own in each if (found := own(name)) != name), name)


def coefficients(
    fits: Mapping[str, Fit],
    terms: Any = None,
    most: int = 20,
    level: float = 0.95,
    ax: Any = None,
    *,
    scale: str | None = None,
    label: Any = None,
    order: list[str] | None = None,
) -> Figure:
    """As `Comparison.plot`. `order` ranks the slopes, in place of their size in all fits."""
    estimates, bounds = coefficient_tables(fits, checked_share("level", level))
    label = label or labeller(fits, None)
    names, ratio, note = leading_slopes(fits, count("most", most), label, terms, order)
    series = {name: bounds[name].assign(estimate=estimates[name]).loc[[*names]] for name in fits}
    scale = ("ratio" if ratio else "coefficient") if scale is None else scale
    if scale == "standardized":
        if not (sds := predictor_sds(fits).reindex([*names])).notna().all():
            raise InputError("only slopes can be standardized, and only with the training rows.")
        series = {name: own.mul(sds, axis=0) for name, own in series.items()}
    elif scale == "ratio":
        if not ratio:
            raise InputError("these coefficients have no ratio. Use scale='coefficient'.")
        series = {name: np.exp(x.clip(-_LARGEST_LOG, _LARGEST_LOG)) for name, x in series.items()}
    elif scale != "coefficient":
        raise unknown("scale", scale, SCALES)
    axis = {"ratio": ratio, "standardized": "coefficient for one sd of the predictor"}
    series = {name: own.rename(index=names) for name, own in series.items()}
    return _forest(series, axis.get(scale) or scale, level, ax, note, logs=scale == "ratio")


def leading_slopes(
    fits: Mapping[str, Fit], most: int, label: Any, terms: Any, order: list[str] | None
) -> tuple[dict[str, str], str | None, str]:
    """The coefficients to show with their labels, the name of any ratio, and notes on them."""
    every = pd.concat([shown(fit, fit.coef.to_frame())[0] for fit in fits.values()])
    notes, (curved, crossed) = [], curves_and_crossed(fits)
    if not (names := chosen(terms, (x for fit in fits.values() for x in fit.encoder.labels))):
        listed = dict.fromkeys(every.index)
        slopes = [name for name in order or leading(fits) if name in listed]
        ranked = [name for name in slopes if name not in curved] or slopes
        names = [name for name in listed if name in ranked[:most] or not ranked]
        if len(ranked) > most:
            notes.append(f"The {most} leading slopes of {len(ranked):,}.")
        if len(ranked) < len(slopes):
            left = listing(dict.fromkeys(map(label, curved.values())), 4)
            notes.append(f"Left out, since a curve has no single slope: {left}.")
    if crossed.intersection(names):
        notes.append("* Only where the predictors that it interacts with are 0 or the reference.")
    ratios = set(map(ratio_name, fits.values()))
    huge = (every[every.index.isin(names)].abs() > _LARGEST_LOG).any()
    plain = len(ratios) > 1 or huge or not curved.keys().isdisjoint(names)
    labels = {name: label(name) + " *" * (name in crossed) for name in names}
    return labels, None if plain else ratios.pop(), " ".join(notes)


def curves_and_crossed(fits: Mapping[str, Fit]) -> tuple[dict[str, str], set[str]]:
    """The coefficients of curves, with their variables, and those within an interaction."""
    curved: dict[str, str] = {}
    crossed: set[str] = set()
    for encoder in dict.fromkeys(fit.encoder for fit in fits.values()):
        label, prefixes = Labels(encoder), encoder.outcome.prefixes
        within = {term for own in encoder.contains.values() for term in own}
        # A number that enters as it is and transformed too, as in x + I(x**2), draws one curve.
        bent = {
            own
            for term, own in encoder.term_variables.items()
            if len(own) == 1 and own != (term,) and own[0] in encoder.columns
        }
        for term, places in encoder.terms.items():
            columns, own = [encoder.columns[j] for j in places], encoder.term_variables[term]
            for column in columns if own in bent else filter(label.in_curve, columns):
                curved |= {of + column: own[0] if len(own) == 1 else term for of in prefixes}
            crossed |= {of + x for x in columns if term in within for of in prefixes}
    return curved, crossed


def effects(fit: Fit, table: pd.DataFrame, most: int, level: float, label: Any, ax: Any) -> Figure:
    """As `Fit.plot_effects`, for the table that `marginal_effects` gave."""
    axis, note = f"average change in {mean_label(fit, label, table.attrs['outcome'])}", ""
    if len(table) > count("most", most):
        note = f"The {most} clearest effects of {len(table):,}."
        clarity = (table["estimate"] / table.get("se", 1)).abs().fillna(0).to_numpy()
        table = table.iloc[np.sort(np.argsort(-clarity)[:most])]
    names = [
        f"{label(name)}: " + ", ".join(["per unit" if change == "slope" else change, *map(str, of)])
        for name, change, *of in table.index
    ]
    return _forest({"": table.set_axis(names)}, axis, level, ax, note)


def scores(comparison: ComparedFits, score: str = "log_score", ax: Any = None) -> Figure:
    """As `Comparison.plot_scores`."""
    table = comparison.scores
    (score,) = chosen(score, [name for name in table if f"{name}_diff" in table])
    gap, error = table[f"{score}_diff"], table[f"{score}_diff_se"]
    half = ndtri(tails(comparison.level)[1]) * error
    rows = pd.DataFrame({"estimate": gap, "lower": gap - half, "upper": gap + half})
    axis = f"{score.replace('_', ' ')}, less that of {text(comparison.baseline)}"
    return _forest({"": rows}, axis, comparison.level, ax, "")


def mean_label(fit: Fit, label: Any = str, name: str | None = None, width: int = 60) -> str:
    """The mean of this fit's outcome, for an axis; `name` is a back-transformed outcome's."""
    return wrapped(mean_in_words(fit, label, name), width)


def mean_in_words(fit: Fit, label: Any = str, name: str | None = None) -> str:
    outcome = fit.encoder.outcome
    name = label(name or outcome.name)
    words = fit.family.response.mean_label.format(name=name, event=outcome.event)
    if (time := getattr(fit.family, "time", None)) is None:
        return words
    return f"{words} by {label(str(fit.encoder.sources['time'] or 'time'))} = {time:g}"


def with_interval(numbers: Any, logs: bool = False) -> str:
    """An estimate and any bounds as a table has them; `logs` are shown as their ratios."""
    known = [float(x) for x in numbers if not np.isnan(x)]
    if np.isnan(numbers[0]):
        return "NA"
    return " ".join(rounded(known, logs)) if any(known) else str(int(logs))


def _forest(
    series: Mapping[str, pd.DataFrame],
    axis: str,
    level: float,
    ax: Any,
    note: str,
    logs: bool = False,
) -> Figure:
    names = next(iter(series.values())).index
    if not len(names):
        raise InputError("there is nothing to plot.")
    pitch = max(0.16 + 0.07 * len(series), 0.34 * any("\n" in wrapped(x) for x in names))
    height = 1.0 + 0.3 * (len(series) > 1) + 0.16 * -(-len(note) // 80) + pitch * len(names)
    figure, (ax,) = panels(ax, 1, height)
    ax.axvline(int(logs), color=GREY, linewidth=0.8)
    for k, (name, table) in enumerate(series.items()):
        y, look = np.arange(len(names)) + 0.8 * ((k + 0.5) / len(series) - 0.5), style(k)
        ax.plot(table["estimate"], y, linestyle="", markersize=4, label=text(name), **look)
        if "lower" in table:
            ax.hlines(y, table["lower"], table["upper"], color=look["color"])
    name_rows(ax, names)
    bounded = any("lower" in table and table["lower"].notna().any() for table in series.values())
    ax.set_xlabel(axis + f", with {percent(level)} interval" * bounded)
    if logs:
        _log_axis(ax)
    if len(series) > 1:
        legend(ax)
    else:  # a slope for one unit can be too small to see beside a contrast
        for row, own in enumerate(table.filter(["estimate", "lower", "upper"]).to_numpy()):
            where = ax.get_yaxis_transform()
            ax.text(
                1.02,
                row,
                with_interval(np.log(own) if logs else own, logs),
                transform=where,
                va="center",
                size="small",
            )
    footnote(ax, note)
    return figure


def _log_axis(ax: Axes) -> None:
    """With plain numbers at its ticks, however short or long it is."""
    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    steps = (1, 1.5, 2, 3, 5, 7) if decades < 1.2 else (1, 2, 5) if decades < 2.7 else (1,)
    even = MaxNLocator(5, steps=[1, 2, 5])
    ax.xaxis.set_major_locator(even if decades < 0.5 else LogLocator(subs=steps, numticks=8))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter("{x:g}")
