"""What a predictor does to the mean of y, on the scale of y."""

from collections.abc import Mapping, Sequence
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.errors import InputError, number
from bayesreg.results.averages import (
    Switch,
    Tangent,
    average_mean,
    average_slopes,
    average_switches,
)
from bayesreg.results.display import percent
from bayesreg.results.mixture import Draws
from bayesreg.results.population import Population, dense, idle_offset

if TYPE_CHECKING:
    from bayesreg.results.fit import Fit

GRID_POINTS = 100
FEW_VALUES = 10  # a number with no more distinct values than this is shown at just those
MOST_LEVELS = 200
_NUDGE = 1e-5


def predict_along(
    fit: "Fit",
    rows: Population,
    name: str,
    values: Any,
    by: str | None,
    at: Mapping[str, Any],
    level: float,
) -> pd.DataFrame:
    """As `Fit.predict_along`."""
    axes = {name: _grid(rows, name) if values is None else list(np.ravel(values))}
    if by is not None:
        if by == name:
            raise InputError(f"by must name another predictor than {name!r}.")
        levels = _levels(rows, by) if _has_few_values(rows, by) else _quartiles(rows, by)
        axes = {by: list(np.ravel(at[by])) if by in at else levels} | axes
    grid = pd.DataFrame(product(*axes.values()), columns=list(axes))
    held = {key: value for key, value in rows.typical(at).items() if key not in axes}
    new = pd.DataFrame(held | dict(grid.items()))
    table = fit.predict(new, level, **idle_offset(fit.encoder))
    table.index = grid.set_index(list(axes)).index
    table.attrs["at"] = held
    return table


def contrasts(
    fit: "Fit", rows: Population, name: str, levels: Any, pairwise: bool, level: float
) -> pd.DataFrame:
    """As `Fit.contrasts`."""
    rows.values(name)
    levels = _levels(rows, name) if levels is None else np.ravel(np.array(levels, object)).tolist()
    if len(levels) < 2 or pd.isna(levels).any():
        raise InputError(f"a contrast needs two or more values of {name!r}, not {levels}.")
    if name not in rows.encoder.levels and rows.values(name).dtype.kind != "b":
        levels = [number(f"a value of {name!r}", value) for value in levels]
    return _table(fit, _differences(fit.probes(), rows, name, levels, pairwise), level)


def marginal_effects(fit: "Fit", rows: Population, names: Any, level: float) -> pd.DataFrame:
    """As `Fit.marginal_effects`."""
    names = fit.encoder.variables if names is None else [names] if isinstance(names, str) else names
    if not len(names):
        raise InputError("there is no predictor whose effect could be computed.")
    probes, tangents = fit.probes(), {name: _tangent(rows, name) for name in names}
    slopes = average_slopes(probes, rows, {k: t for k, t in tangents.items() if t is not None})
    stepped = {name: _steps(rows, name) for name in names if name not in slopes}
    switches = {
        name: Switch(column, *levels)
        for name, levels in stepped.items()
        if (column := rows.own_column(name)) is not None
    }
    switched = average_switches(probes, rows, switches)
    effects: dict[tuple[str, str], Array] = {}
    for name in names:
        if name in slopes:
            effects[name, "slope"] = slopes[name]
        elif name in switched:
            effects[name, _versus(*stepped[name])] = switched[name]
        else:
            effects |= _differences(probes, rows, name, stepped[name], pairwise=False)
    return _table(fit, effects, level)


def _steps(rows: Population, name: str) -> list[Any]:
    """The values to contrast for a variable that has no slope: all of a few, or the two ends."""
    few = _has_few_values(rows, name)
    return _levels(rows, name) if few else _grid(rows, name)[:: GRID_POINTS - 1]


def _has_few_values(rows: Population, name: str) -> bool:
    return name in rows.encoder.levels or len(rows.levels(name)) <= FEW_VALUES


def _levels(rows: Population, name: str) -> list[Any]:
    levels = rows.levels(name)
    if len(levels) > (MOST_LEVELS if name in rows.encoder.levels else FEW_VALUES):
        raise InputError(
            f"{name!r} has {len(levels):,} distinct values, too many to compare them all. "
            f"Choose some with contrasts({name!r}, levels=[...]), or name other predictors."
        )
    return levels


def _quartiles(rows: Population, name: str) -> list[Any]:
    shares = [0.25, 0.5, 0.75]
    values = rows.values(name).astype(float)
    return np.quantile(values, shares, weights=rows.shares, method="inverted_cdf").tolist()


def _grid(rows: Population, name: str) -> list[Any]:
    values = rows.values(name)
    if _has_few_values(rows, name):
        return rows.levels(name)
    return np.linspace(float(values.min()), float(values.max()), GRID_POINTS).tolist()


def _differences(
    probes: Draws, rows: Population, name: str, levels: Sequence[Any], pairwise: bool
) -> dict[tuple[str, str], Array]:
    means = [average_mean(probes, rows.with_values(name, value), rows.shares) for value in levels]
    pairs = (pair for pair in combinations(range(len(levels)), 2) if pairwise or pair[0] == 0)
    return {(name, _versus(levels[i], levels[j])): means[j] - means[i] for i, j in pairs}


def _versus(reference: Any, other: Any) -> str:
    return " vs ".join(f"{x:.10g}" if isinstance(x, float) else str(x) for x in (other, reference))


def _tangent(rows: Population, name: str) -> Tangent | None:
    """None for a variable that has levels, two values, or steps such as I(x > 1)."""
    values = rows.values(name)
    if name in rows.encoder.levels or len(rows.levels(name)) == 2:
        return None
    if (column := rows.own_column(name)) is not None:
        return Tangent(np.array([column]))
    x = values.astype(float)
    # The step is relative near zero, for log(x), and stays within the range of a spline's knots.
    step = np.maximum(_NUDGE * np.minimum(x.std(), np.where(x, np.abs(x), np.inf)), 1e-12 * abs(x))
    (columns, near), (wider, far) = (_secant(rows, name, x, size * step) for size in (1, 4))
    # A step shows as a rate that depends on the width of the secant, if a row lies right on it,
    # or else as a column that differs between the ends of the range but has no slope anywhere.
    ends = rows.with_values(name, x.max()).X - rows.with_values(name, x.min()).X
    if not np.array_equal(columns, wider) or not np.isin(_moved(ends), columns).all():
        return None
    jumps = abs(near - far) > abs(near).max(axis=0) / 2
    return None if jumps.any() or not columns.size else Tangent(columns, near)


def _moved(change: Any) -> Array:
    return np.flatnonzero(abs(change).sum(axis=0))


def _secant(rows: Population, name: str, x: Array, step: Array) -> tuple[Array, Array]:
    """The columns of X that move with a variable, and their rates."""
    below, above = np.maximum(x - step, x.min()), np.minimum(x + step, x.max())
    change = rows.with_values(name, above).X - rows.with_values(name, below).X
    columns = _moved(change)
    return columns, dense(change[:, columns]) / (above - below)[:, None]


def _table(fit: "Fit", effects: Mapping[tuple[str, str], Array], level: float) -> pd.DataFrame:
    keys: list[tuple[Any, ...]] = list(effects)
    names = ["predictor", "change"]
    if fit.family.outputs > 1:
        keys = [(*key, label) for key in keys for label in fit.encoder.outcome.classes or ()]
        names.append("class")
    columns = fit.summarise(np.hstack(list(effects.values())), level)
    table = pd.DataFrame(columns, pd.MultiIndex.from_tuples(keys, names=names))
    return table.rename_axis(columns=f"{percent(level)} equal-tailed" if "se" in columns else None)
