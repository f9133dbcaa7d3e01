"""Each group's effect with its interval, in order of size."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayesreg.plots.canvas import BLUE, GREY, name_rows, panels, text
from bayesreg.results.display import percent
from bayesreg.results.fit import Fit
from bayesreg.results.group_tables import group_effects

MOST_GROUPS = 300
MOST_LABELLED = 60


def caterpillar(
    fit: Fit, factor: str | None = None, labels: bool = False, level: float = 0.95, ax: Any = None
) -> Figure:
    """As `Fit.plot_groups`."""
    table = group_effects(fit, factor, level)
    columns = table.index.unique("column")
    count = len(table) // len(columns)
    shown = min(count, MOST_LABELLED if labels else MOST_GROUPS)
    ranks = np.linspace(0, count - 1, shown).round().astype(int)
    figure, axes = panels(ax, len(columns), 1.2 + 0.17 * shown if labels else 3.2, columns=2)
    for each, column in zip(axes, columns, strict=True):
        own = table.xs(column, level="column").sort_values("estimate", ascending=False).iloc[ranks]
        each.axvline(0, color=GREY, linewidth=0.8)
        if "lower" in own:
            each.hlines(range(shown), own["lower"], own["upper"], color=BLUE, lw=0.8, alpha=0.6)
        each.plot(own["estimate"], range(shown), "o", color=BLUE, markersize=2.5)
        if labels:
            name_rows(each, own.index)
        else:
            each.set(yticks=[], ylim=(shown, -1))
        some = f"{shown} of " * (shown < count)
        interval = f", with {percent(level)} interval" * ("lower" in own)
        each.set_xlabel(f"effect on {text(column, 20)}{interval}")
        each.set_ylabel(f"{some}{count:,} groups of {text(table.index.names[0], 20)}")
    return figure
