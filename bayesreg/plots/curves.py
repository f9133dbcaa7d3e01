"""Predictions along one predictor, or over two."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.mle.fit_mle import fit_mle
from bayesreg.plots.canvas import BLUE, GREY, RED, legend, panels, style, text
from bayesreg.plots.intervals import mean_label
from bayesreg.predict.effects import predict_along
from bayesreg.predict.population import Population, idle_offset
from bayesreg.predict.prediction import predict, predictive
from bayesreg.results.describe import mean_classes
from bayesreg.results.display import percent
from bayesreg.results.fit import Fit
from bayesreg.results.point_fit import PointFit

MOST_CURVES = 12
MOST_LEVELS = 40
_MOST_POINTS = 2000
_GRID = 60
_PALE = "#BBBBBB"


def along(fit: Fit, table: pd.DataFrame, level: float, ax: Any = None) -> Figure:
    """As `Fit.plot_along`, for the table that `predict_along` gave."""
    *by, name = table.index.names
    groups = list(table.groupby(level=0, sort=False)) if by else [(None, table)]
    classes = mean_classes(fit)
    if max(len(groups), len(classes)) > MOST_CURVES:
        raise InputError(
            f"a plot can tell {MOST_CURVES} curves apart. Choose some levels with at=, or draw "
            "what predict_along() returns."
        )
    figure, axes = panels(ax, len(groups) if classes else 1, 3.0 if by and classes else 3.8, 2)
    for j, (value, rows) in enumerate(groups):
        each = axes[j if classes else 0]
        x = _positions(each, fit, name, rows.index.get_level_values(-1))
        curves = {f"[{c}]": (k, c) for k, c in enumerate(classes)} or {"": (j, value)}
        for suffix, (k, label) in curves.items():
            columns = [f"{column}{suffix}" for column in ("mean", "mean_lower", "mean_upper")]
            shift = 0.4 * ((k + 0.5) / (len(classes) or len(groups)) - 0.5)
            _curve(each, x, rows.filter(columns), shift, label=text(label, 20), **style(k))
        bounded = any(column.startswith("mean_lower") for column in table)
        each.set_ylabel(
            mean_label(fit, table.attrs["outcome"]) + f"\nwith {percent(level)} interval" * bounded
        )
        if classes and by:
            each.set_xlabel(f"{text(name, 16)}, at {text(by[0], 12)} = {text(value, 12)}")
    if classes or by:
        legend(axes[0], title=text(fit.encoder.outcome.name if classes else by[0]))
    return figure


def _positions(ax: Axes, fit: Fit, name: str, values: pd.Index) -> Array:
    """Numbers stand for themselves; a factor's levels stand at the integers."""
    ax.set_xlabel(text(name))
    if name not in fit.encoder.levels and values.dtype.kind in "iuf":
        return values.to_numpy(float)
    if len(values) > MOST_LEVELS:
        raise InputError(f"a plot can name {MOST_LEVELS} levels of {name!r}. Choose with values=.")
    labels = [text(value, 20) for value in values]
    crowded = len(labels) * max(map(len, labels)) > 40
    ax.set_xticks(range(len(labels)), labels, rotation=90 * crowded)
    ax.set_xlim(-0.5, len(labels) - 0.5)
    return np.arange(len(labels))


def _curve(ax: Axes, x: Array, table: pd.DataFrame, shift: float, **look: Any) -> None:
    """A line in a band, or points with bars at a factor's levels. Any bounds come second."""
    middle, *bounds = table.to_numpy(float).T
    if x.dtype.kind == "i":
        ax.plot(x + shift, middle, linestyle="", **look)
        if bounds:
            ax.vlines(x + shift, *bounds, color=look["color"])
        return
    ax.plot(x, middle, markevery=0.15, markersize=4, **look)
    if bounds:
        ax.fill_between(x, *bounds, color=look["color"], alpha=0.2, linewidth=0)


def band(
    fit: Fit, name: str, against: Fit | None, at: Any, data: Any, level: float, ax: Any
) -> Figure:
    """As `Fit.plot_band`."""
    if mean_classes(fit):
        raise InputError("classes have no predictive band. Use plot_along() or plot_boundary().")
    other = fit_mle(fit.training("The MLE's band")) if against is None else against
    along_it = predict_along(fit, name, at=at, data=data, level=level)
    grid = pd.DataFrame(along_it.attrs["at"] | {name: along_it.index})
    figure, (ax,) = panels(ax, 1, 3.8)
    x, share = _positions(ax, fit, name, along_it.index), percent(level)
    ours, theirs = (_band(each, grid, level) for each in (fit, other))
    _curve(ax, x, ours, -0.1, color=BLUE, marker="o" * (x.dtype.kind == "i"), label=_kind(fit))
    if x.dtype.kind == "i":
        _curve(ax, x, theirs, 0.1, color=RED, marker="s", label=_kind(other))
    else:
        lines = ax.plot(x, theirs.to_numpy(), color=RED, linestyle="--", linewidth=1)
        lines[0].set_label(_kind(other))
    binary = fit.encoder.outcome.classes is not None
    if not binary and len(fit.encoder.variables) == 1 and fit.problem and not fit.encoder.sources:
        _scatter(ax, fit, name, x)
    outcome = text(fit.encoder.outcome.name)
    label = f"{mean_label(fit)}\nwith" if binary else f"{outcome}\nwith predictive"
    ax.set_ylabel(f"{label} {share} interval")
    legend(ax)
    return figure


def _kind(fit: Fit) -> str:
    return f"{fit.method}, plug-in" if isinstance(fit, PointFit) else "posterior predictive"


def _band(fit: Fit, grid: pd.DataFrame, level: float) -> pd.DataFrame:
    """For two classes, the interval is that of the probability; a plug-in fit has none."""
    extras: dict[str, Any] = idle_offset(fit.encoder)
    if not set(fit.encoder.group_variables) & set(grid):
        extras["groups"] = "new"
    if fit.encoder.outcome.classes is not None:
        drawn = len(fit.parameter_draws()[1]) > 1
        return predict(fit, grid, level, **extras).iloc[:, : 3 if drawn else 1]
    new = predictive(fit, grid, **extras)
    return pd.DataFrame([new.mean(), *new.interval(level)]).T


def _scatter(ax: Axes, fit: Fit, name: str, x: Array) -> None:
    """The training rows, which lie around the curve only if it has no other predictor."""
    if x.dtype.kind == "i" or fit.training("A scatter").design.partitioned:
        return
    rows = Population.of(fit, None)
    some = slice(None, None, len(rows.block) // _MOST_POINTS + 1)
    ax.plot(rows.values(name)[some], rows.block.y[some], ".", color=GREY, markersize=4, zorder=0)


def boundary(
    fit: Fit, x: str, y: str, at: Mapping[str, Any], data: Any, level: float, ax: Any
) -> Figure:
    """As `Fit.plot_boundary`."""
    classes = fit.encoder.outcome.classes
    if classes is None:
        raise InputError(f"a decision boundary needs classes, not the {fit.family.name} family.")
    rows = Population.of(fit, data, **idle_offset(fit.encoder))
    for name in (x, y):
        if name in fit.encoder.levels:
            raise InputError(f"{name!r} is a factor. Choose two numbers, and fix it with at=.")
    across, up = (rows.values(name).astype(float) for name in (x, y))
    xs, ys = (np.linspace(values.min(), values.max(), _GRID) for values in (across, up))
    table = predict_along(fit, x, xs, by=y, at={**at, y: ys}, data=data, level=level)
    figure, (ax,) = panels(ax, 1, 4.6)
    entries = _regions(ax, xs, ys, table, classes, level)
    if data is None:
        some = np.arange(len(across))
        for name in at.keys() & fit.encoder.levels.keys():
            some = some[rows.values(name)[some] == at[name]]
        some = some[:: len(some) // _MOST_POINTS + 1]
        for k in range(len(classes)):
            own = rows.block.y[some] == k
            ax.plot(across[some][own], up[some][own], linestyle="", ms=2.5, alpha=0.7, **style(k))
    ax.set(xlabel=text(x), ylabel=text(y))
    legend(ax, entries)
    return figure


def _regions(
    ax: Axes, xs: Array, ys: Array, table: pd.DataFrame, classes: Any, level: float
) -> dict[str, Patch]:
    """Tint each class's region, hatch where the intervals overlap, and give the legend."""
    mean, lower, upper = (
        table.filter(regex=rf"^{column}(\[|$)").to_numpy(float).T.reshape(-1, _GRID, _GRID)
        for column in ("mean", "mean_lower", "mean_upper")
    )
    if len(mean) == 1:
        mean, lower, upper = np.r_[1 - mean, mean], np.r_[1 - upper, lower], np.r_[1 - lower, upper]
    entries, clearance = {}, []
    for k, label in enumerate(classes):
        colour, lead = style(k)["color"], mean[k] - np.delete(mean, k, 0).max(axis=0)
        ax.contourf(xs, ys, lead, [0, 2], colors=[colour], alpha=0.12)
        if lead.min() < 0 < lead.max():
            ax.contour(xs, ys, lead, [0], colors="k", linewidths=1)
        entries[f"class {text(label, 20)}"] = Patch(color=colour, alpha=0.5)
        if len(lower):
            clearance.append(lower[k] - np.delete(upper, k, 0).max(axis=0))
    if clearance:
        hatched = ax.contourf(xs, ys, np.max(clearance, 0), [-2, 0], colors="none", hatches=["//"])
        hatched.set(edgecolor=_PALE, linewidth=0)
        entries[f"uncertain at {percent(level)}"] = Patch(color=_PALE, fill=False, hatch="//")
    return entries
