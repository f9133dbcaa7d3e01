"""Choosing lambda and predictors: the path, cross-validation, stability and projection."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bayesreg.arrays import Array
from bayesreg.errors import InputError, count
from bayesreg.evaluate.cv_curve import CvCurve
from bayesreg.plots.canvas import (
    BLUE,
    GREEN,
    GREY,
    RED,
    legend,
    line_style,
    name_rows,
    panels,
    text,
)
from bayesreg.results.display import number
from bayesreg.results.lambda_path import Path
from bayesreg.select.stability import SelectionShares
from bayesreg.select.term_ranking import TermRanking

_NAMED = 7
_MOST_LINES = 300


def path(found: Path, ax: Any = None) -> Figure:
    """As `PenaltyPath.plot`."""
    figure, (ax,) = panels(ax, 1, 4.0)
    slopes, lams = found.standardized, found.lams
    # Averaged over the path, a slope counts for entering early as well as for ending large.
    sizes = slopes.abs()
    weight = sizes.div(sizes.max(axis=1), axis=0).mean()
    order = weight.sort_values(ascending=False, kind="stable").index
    if len(order) > _NAMED:
        ax.plot(lams, slopes[order[_NAMED:_MOST_LINES]].to_numpy(), color=GREY, lw=0.5, alpha=0.5)
    for k, name in enumerate(order[:_NAMED]):
        ax.plot(lams, slopes[name], label=text(name, 20), **line_style(k))
    ax.axhline(0, color="k", linewidth=0.8)
    ax.set_ylabel("slope for one sd of the predictor")
    _lambda_axis(ax, lams, found.nonzero)
    if len(order):
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
    return figure


def cross_validation(found: CvCurve, ax: Any = None) -> Figure:
    """As `CrossValidation.plot`."""
    figure, (ax,) = panels(ax, 1, 3.8)
    lams, mean, se, nonzero = (found.table[k].to_numpy() for k in ("lam", "mean", "se", "nonzero"))
    ax.fill_between(lams, mean - se, mean + se, color=BLUE, alpha=0.2, linewidth=0)
    ax.plot(lams, mean, ".-", color=BLUE, markersize=3)
    for name, colour, line in (("lam_min", RED, "--"), ("lam_1se", GREEN, ":")):
        lam = getattr(found, name)
        ax.axvline(lam, color=colour, linestyle=line, label=f"{name} = {number(lam, 3)}")
    ax.set_ylabel(f"cross-validated {found.score}, ± 1 se")
    _lambda_axis(ax, lams, nonzero)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, frameon=False)
    return figure


def _lambda_axis(ax: Axes, lams: Array, nonzero: Array) -> None:
    """Lambda below, on a log scale unless it reaches zero, and the model's size above."""
    if lams.min() > 0:
        ax.set_xscale("log")
    elif lams.max() > 0:
        ax.set_xscale("symlog", linthresh=lams[lams > 0].min())
    ax.set_xlabel("lambda")
    some = np.unique(np.linspace(0, len(lams) - 1, 9).round().astype(int))
    top = ax.secondary_xaxis("top")
    top.set_xticks(lams[some], [f"{size:,}" for size in nonzero[some]])
    top.minorticks_off()
    top.set_xlabel("slopes that are not zero")


def stability(found: SelectionShares, most: int = 25, ax: Any = None) -> Figure:
    """As `Stability.plot`."""
    table = found.table.nlargest(count("most", most), "resamples")
    if table.empty:
        raise InputError("the model has no predictor to plot.")
    figure, (ax,) = panels(ax, 1, 1.3 + 0.22 * len(table))
    y = np.arange(len(table))
    ax.barh(y, table["positive"], 0.7, color=BLUE, label="resamples, +")
    ax.barh(y, table["negative"], 0.7, table["positive"], color=RED, label="resamples, −")  # noqa: RUF001
    if found.repeats:
        ax.plot(table["folds"], y, "kD", markersize=4, label="fold seeds", clip_on=False)
    name_rows(ax, table.index)
    cut = f"\n(the {len(table)} most chosen of {len(found.table):,})" * (most < len(found.table))
    ax.set(xlabel=f"share of the runs that chose the predictor{cut}", xlim=(0, 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    legend(ax)
    return figure


def projection(found: TermRanking, ax: Any = None) -> Figure:
    """As `Selection.plot`."""
    table, size = found.table, found.suggested_size
    figure, (ax,) = panels(ax, 1, 1.4 + 0.22 * len(table))
    ax.axvline(0, color=GREY, linestyle="--", label="full posterior")
    ax.errorbar(table["elpd_diff"], table.index, xerr=table["elpd_diff_se"], fmt="o-", ms=4, c=BLUE)
    ax.plot(table["elpd_diff"][size], size, "s", color=RED, ms=8, zorder=3, label="suggested size")
    name_rows(ax, ["0: no term", *(f"{k}: + {term}" for k, term in enumerate(found.ranking, 1))])
    ax.set(xlabel="held-out elpd, less the full posterior's, ± 1 se", ylabel="size")
    legend(ax)
    return figure
