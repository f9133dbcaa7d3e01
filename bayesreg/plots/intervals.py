"""Estimates with their intervals, one row for each: coefficients, effects and scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri

from bayesreg.diagnose.leading_terms import chosen, leading, predictor_sds
from bayesreg.errors import InputError, count
from bayesreg.evaluate.compared_fits import ComparedFits
from bayesreg.evaluate.side_by_side import coefficient_tables
from bayesreg.plots.canvas import GREY, legend, name_rows, panels, style, text
from bayesreg.results.display import number, percent
from bayesreg.results.fit import Fit
from bayesreg.results.uncertainty import checked_share, tails


def coefficients(
    fits: Mapping[str, Fit], terms: Any = None, most: int = 20, level: float = 0.95, ax: Any = None
) -> Figure:
    """As `Comparison.plot`."""
    estimates, bounds = coefficient_tables(fits, checked_share("level", level))
    ranked, sds = leading(fits), predictor_sds(fits)
    names = chosen(terms, estimates.index) or ranked[: count("most", most)] or list(estimates.index)
    scaled = sds.index.isin(names).sum() == len(names)
    series = {
        name: bounds[name]
        .assign(estimate=estimates[name])
        .loc[names]
        .mul(sds[names] if scaled else 1, axis=0)
        for name in fits
    }
    label = "coefficient" + (" for one sd of the predictor" if scaled else "")
    if terms is None and len(ranked) > len(names):
        label += f"\n(the {len(names)} leading slopes of {len(ranked):,})"
    return _forest(series, label, level, ax)


def effects(fit: Fit, table: pd.DataFrame, most: int, level: float, ax: Any) -> Figure:
    """As `Fit.plot_effects`, for the table that `marginal_effects` gave."""
    label = f"average change in {mean_label(fit, table.attrs['outcome'])}"
    if len(table) > count("most", most):
        label += f"\n(the {most} clearest effects of {len(table):,})"
        clarity = (table["estimate"] / table.get("se", 1)).abs().fillna(0).to_numpy()
        table = table.iloc[np.sort(np.argsort(-clarity)[:most])]
    names = [f"{name}: {', '.join(map(str, rest))}" for name, *rest in table.index]
    figure = _forest({"": table.set_axis(names)}, label, level, ax)
    # A slope for one unit can be too small to see beside a contrast.
    values = (figure.axes[0] if ax is None else np.ravel(ax)[0]).secondary_yaxis("right")
    values.set_yticks(range(len(names)), [number(x, 3) for x in table["estimate"]])
    return figure


def scores(comparison: ComparedFits, score: str = "log_score", ax: Any = None) -> Figure:
    """As `Comparison.plot_scores`."""
    table = comparison.scores
    (score,) = chosen(score, [name for name in table if f"{name}_diff" in table])
    gap, error = table[f"{score}_diff"], table[f"{score}_diff_se"]
    half = ndtri(tails(comparison.level)[1]) * error
    rows = pd.DataFrame({"estimate": gap, "lower": gap - half, "upper": gap + half})
    label = f"{score.replace('_', ' ')}, less that of {text(comparison.baseline)}"
    return _forest({"": rows}, label, comparison.level, ax)


def mean_label(fit: Fit, name: str | None = None) -> str:
    """What the mean of this fit's outcome is called; `name` is a back-transformed outcome's."""
    outcome = fit.encoder.outcome
    event = text(outcome.classes[-1], 16) if outcome.classes else None
    return fit.family.response.mean_label.format(name=text(name or outcome.name, 24), event=event)


def _forest(series: Mapping[str, pd.DataFrame], label: str, level: float, ax: Any) -> Figure:
    names = next(iter(series.values())).index
    if not len(names):
        raise InputError("there is nothing to plot.")
    pitch = 0.16 + 0.07 * len(series)
    figure, (ax,) = panels(ax, 1, 1.0 + 0.3 * (len(series) > 1) + pitch * len(names))
    ax.axvline(0, color=GREY, linewidth=0.8)
    for k, (name, table) in enumerate(series.items()):
        y, look = np.arange(len(names)) + 0.8 * ((k + 0.5) / len(series) - 0.5), style(k)
        ax.plot(table["estimate"], y, linestyle="", markersize=4, label=text(name), **look)
        if "lower" in table:
            ax.hlines(y, table["lower"], table["upper"], color=look["color"])
    name_rows(ax, names)
    if any("lower" in table and table["lower"].notna().any() for table in series.values()):
        first, *rest = label.split("\n")
        label = "\n".join([f"{first}, with {percent(level)} interval", *rest])
    ax.set_xlabel(label)
    if len(series) > 1:
        legend(ax)
    return figure
