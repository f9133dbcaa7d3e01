"""The fit against the data. Every mark stands for many rows, so these figures can be passed on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bayesreg.arrays import Array
from bayesreg.data.encoder import NewRows
from bayesreg.data.rows import Block
from bayesreg.diagnose.calibration import calibration as calibration_groups
from bayesreg.diagnose.examination import MOST_ROWS, Examination, on_some_rows
from bayesreg.diagnose.fit_checks import allowed_gap
from bayesreg.evaluate.loo import Loo
from bayesreg.evaluate.scores import Forecast
from bayesreg.plots.canvas import BLUE, GREY, RED, legend, name_rows, panels, style, text
from bayesreg.plots.intervals import mean_label
from bayesreg.predict.predictive import Predictive
from bayesreg.results.describe import mean_classes
from bayesreg.results.display import percent
from bayesreg.results.fit import Fit

MOST_CLASSES = 6
_REPLICATES = 200


def calibration(fit: Fit, forecasts: Mapping[str, Forecast], ax: Any = None) -> Figure:
    """As `Fit.plot_calibration`; `fit` names the outcome."""
    groups = {
        name: calibration_groups(rows)
        for name, rows in forecasts.items()
        if not np.isnan(rows.mean).any()
    }
    classes = mean_classes(fit)
    counts = np.bincount(next(iter(forecasts.values())).y.astype(int)) if classes else np.ones(1)
    shown = np.sort(np.argsort(-counts, kind="stable")[:MOST_CLASSES])
    figure, axes = panels(ax, len(shown), 2.7 if classes else 3.6, columns=2)
    for each, k in zip(axes, shown, strict=True):
        for j, (name, found) in enumerate(groups.items()):
            x, y, error, _ = found[k]
            each.errorbar(
                x, y, 2 * error, linewidth=0.8, markersize=4, label=text(name), **style(j)
            )
        low, high = each.get_xlim()
        each.plot([low, high], [low, high], color=GREY, linestyle="--", linewidth=0.8, zorder=0)
        label = f"P({text(classes[k], 24)})" if classes else mean_label(fit)
        each.set(xlabel=f"predicted {label}", ylabel="observed, ± 2 se")
    if len(groups) > 1:
        legend(axes[0])
    return figure


def predictive(fit: Fit, ax: Any = None) -> Figure:
    """As `Fit.plot_predictive`."""
    block = _unweighted(on_some_rows(fit).training("This plot").design.rows.collect())
    new = NewRows(block, np.ones(len(block), bool), pd.RangeIndex(len(block)))
    simulated = Predictive(fit.components(), new).simulate(_REPLICATES, seed=0)
    classes = fit.encoder.outcome.classes
    edges = np.arange(len(classes) + 1) - 0.5 if classes else _edges(simulated, len(block))
    observed = _shares(block.y, edges)
    lower, upper = np.quantile([_shares(y, edges) for y in simulated], [0.025, 0.975], axis=0)
    if classes:
        return _class_shares(classes, observed, lower, upper, ax)
    figure, (ax,) = panels(ax, 1, 3.0)
    ax.stairs(
        upper, edges, baseline=lower, fill=True, color=BLUE, alpha=0.3, label="simulated, 95%"
    )
    ax.plot((edges[1:] + edges[:-1]) / 2, observed, "ko-", ms=3, lw=0.8, label="observed")
    name = text(fit.encoder.outcome.name)
    ax.set(
        xlabel=f"{name} (the end bins take in the tails)", ylabel="share of rows", ylim=(0, None)
    )
    ax.yaxis.set_major_formatter(lambda share, _: percent(share))
    legend(ax)
    return figure


def _class_shares(classes: Any, observed: Array, lower: Array, upper: Array, ax: Any) -> Figure:
    shown = np.sort(np.argsort(-observed)[: 4 * MOST_CLASSES])
    figure, (ax,) = panels(ax, 1, 1.2 + 0.25 * len(shown))
    y, width = np.arange(len(shown)), (upper - lower)[shown]
    ax.barh(y, width, 0.6, lower[shown], color=BLUE, alpha=0.3, label="simulated, 95%")
    ax.plot(observed[shown], y, "ko", markersize=4, label="observed")
    name_rows(ax, [classes[k] for k in shown])
    ax.set(xlabel="share of rows", ylabel="class", xlim=(0, min(1.1 * upper.max() + 0.02, 1)))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    legend(ax)
    return figure


def _unweighted(block: Block) -> Block:
    """The rows, repeated by their weights, or as near to that as `MOST_ROWS` rows can be."""
    ends = np.cumsum(block.weights)
    count = int(np.clip(round(ends[-1]), len(block), MOST_ROWS))
    rows = np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)
    return replace(block.take(rows), weights=np.ones(count))


def _edges(simulated: Array, rows: int) -> Array:
    """Round numbers from the simulated outcomes, so that no edge gives an observed one away."""
    low, high = np.quantile(simulated, [0.002, 0.998])
    bins = int(np.clip(np.sqrt(rows), 4, 25))
    if (simulated != np.round(simulated)).any():
        return np.asarray(MaxNLocator(bins).tick_values(low, high))
    step = max(np.ceil((high - low + 1) / bins), 1)
    return np.arange(np.floor(low), high + step + 1, step) - 0.5


def _shares(y: Array, edges: Array) -> Array:
    return np.bincount(np.searchsorted(edges[1:-1], y), minlength=len(edges) - 1) / len(y)


def places(rows: Examination, ax: Any = None) -> Figure:
    """Where the outcomes fall in their predictive distributions, against where they should."""
    figure, (ax,) = panels(ax, 1, 2.8)
    grid, gap = np.linspace(0.025, 0.975, 20), allowed_gap(rows, 0.05)
    ax.axhspan(-gap, gap, color=BLUE, alpha=0.2, linewidth=0, label="by chance, 95%")
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.plot(grid, rows.place_shares(grid) - grid, "k", label="observed")
    ax.set(xlabel="quantile of the predictive distribution", ylabel="excess share below it")
    ax.set_xlim(0, 1)
    legend(ax)
    return figure


def pareto_k(loo: Loo, ax: Any = None) -> Figure:
    """How many rows have each Pareto k."""
    figure, (ax,) = panels(ax, 1, 2.4)
    edges = np.linspace(-0.5, 1.2, 18)
    counts = np.histogram(np.clip(loo.pareto_k, -0.45, 1.15), edges)[0]
    bars = ax.bar(edges[:-1], counts, 0.09, align="edge", color=BLUE)
    ax.bar_label(bars, [f"{count:,}" if count else "" for count in counts], fontsize="x-small")
    ax.axvline(loo.reliable_k, color=RED, linestyle="--", label="limit of reliability")
    ax.set(xlabel="Pareto k (the end bars take in the tails)", ylabel="rows")
    ax.margins(y=0.12)
    legend(ax)
    return figure
