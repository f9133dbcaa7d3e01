"""A fit of `Surv()` against Kaplan-Meier's estimate, over time and at one time."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bayesreg.arrays import Array
from bayesreg.data.kaplan_meier import LifeTable, life_table, weight_at_risk
from bayesreg.plots.canvas import GREY, legend, line_style, panels, text, wrapped
from bayesreg.plots.shown_rows import equal_groups, evenly, in_thirds, some_rows, split_rows, taken
from bayesreg.predict.survival_curves import averaged_curve, baseline_of
from bayesreg.results.describe import row_counts
from bayesreg.results.display import percent
from bayesreg.results.fit import Fit
from bayesreg.results.uncertainty import checked_share

_MOST_ROWS = 10_000_000
_STEPS, _TIMES = 400, 30  # at which Kaplan-Meier and the model are drawn
_AVERAGED = 100  # rows of a group, at even steps of their risk
_EVENTS_IN_GROUP = 15


def survival(
    fit: Fit, by: str | None = None, level: float = 0.95, label: Any = str, ax: Any = None
) -> Figure:
    """As `Fit.plot_survival`."""
    knots, level = baseline_of(fit, "plot_survival()").knots, checked_share("level", level)
    rows: Any = some_rows(fit, _MOST_ROWS)
    risk = -fit.components().averaged().mixture(rows.block).mean()
    title = "predicted risk" if by is None else label(by)
    groups = in_thirds(risk.round(12)) if by is None else split_rows(rows, by)
    figure, (ax,) = panels(ax, 1, 4.0 + 0.17 * len(groups))
    end = rows.block.time.max()
    ticks = np.array([x for x in MaxNLocator(6).tick_values(0, end) if 0 <= x <= end])
    entries, counts, bounds = {}, {}, []
    for k, (name, own) in enumerate(groups.items()):
        block, look = rows.block.take(own), line_style(k) | {"linestyle": "-"}
        last = block.time.max()
        steps = np.linspace(0, last, _STEPS)
        ax.step(steps, _table(block).kaplan_meier(steps), where="post", lw=0.7, **look)
        times = np.linspace(knots[0], max(min(last, knots[-1]), knots[0]), _TIMES)
        some = evenly(taken(rows, np.flatnonzero(own)), risk[own], _AVERAGED)
        middle, *bounds = averaged_curve(fit, some, times, level)
        (entries[text(name, 20)],) = ax.plot(times, middle, lw=2, **line_style(k))
        if bounds:
            ax.fill_between(times, *bounds, color=look["color"], alpha=0.15, linewidth=0)
        units = row_counts(fit, block)
        # Rows that enter at zero are at risk just after it.
        counts[name] = weight_at_risk(np.maximum(ticks, 1e-300), block.time, units, block.entry)
    entries["Kaplan-Meier"] = Line2D([], [], color=GREY, linewidth=0.7)
    interval = f"\nwith {percent(level)} interval" * bool(bounds)
    ax.set(xlabel=wrapped(label(str(fit.encoder.sources["time"] or "time")), 60), xticks=ticks)
    ax.set(ylabel=f"chance of no event{interval}", xlim=(-end / 30, end), ylim=(0, 1.02))
    _at_risk(ax, ticks, counts)
    legend(ax, entries, text(title, 60) if len(groups) > 1 else None)
    return figure


def _table(rows: Any, some: Any = slice(None)) -> LifeTable:
    entry = None if rows.entry is None else rows.entry[some]
    return life_table(rows.time[some], rows.y[some], rows.weights[some], entry)


def _at_risk(ax: Axes, ticks: Array, counts: dict[str, Array]) -> None:
    """The numbers at risk, in lines below the axis label."""
    look: dict[str, Any] = {"textcoords": "offset points", "va": "top", "fontsize": "small"}
    left: dict[str, Any] = {"xycoords": ("axes fraction", ax.xaxis.label), "ha": "right"} | look
    ax.annotate("At risk", (0, 0), (-8, 0), weight="bold", **left)
    for k, (name, own) in enumerate(counts.items()):
        colour, down = line_style(k)["color"], -12 * (k + 1)
        ax.annotate(text(name, 20), (0, 0), (-8, down), color=colour, **left)
        for tick, count in zip(ticks, own, strict=True):
            where: Any = {"xycoords": ("data", ax.xaxis.label), "annotation_clip": False}
            ax.annotate(f"{count:,.0f}", (tick, 0), (0, down), ha="center", **where, **look)


def survival_groups(rows: Any) -> Array:
    """(4, groups) of a `Forecast`: the predicted chance, Kaplan-Meier's, and its two bounds.

    A group in which nobody is followed up to the family's time has no estimate.
    """
    time, found = rows.family.time, []
    events = rows.weights @ (rows.y * (rows.time <= time))
    group = equal_groups(rows.mean.round(12), int(np.clip(events // _EVENTS_IN_GROUP, 3, 10)))
    for own in (group == k for k in range(group.max() + 1)):
        table = _table(rows, own)
        seen = table.kaplan_meier(time)
        if seen == 0 or rows.time[own].max() >= time:
            predicted = np.average(rows.mean[own], weights=rows.weights[own])
            found.append([predicted, seen, *table.interval(time)])
    return np.reshape(found, (-1, 4)).T
