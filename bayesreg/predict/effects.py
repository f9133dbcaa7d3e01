"""What a predictor does to the mean of y, on the scale of y."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.errors import InputError, listing
from bayesreg.machine import counted
from bayesreg.predict.averages import (
    Switch,
    Tangent,
    average_mean,
    average_secant,
    average_slopes,
    average_switches,
)
from bayesreg.predict.estimability import column_sizes, null_direction
from bayesreg.predict.group_choice import with_groups
from bayesreg.predict.population import FEW_VALUES, Population, dense, idle_offset
from bayesreg.predict.prediction import prediction_table
from bayesreg.results.back_transform import BackTransform, labelled, mean_is_eta
from bayesreg.results.describe import mean_classes
from bayesreg.results.display import percent
from bayesreg.results.fit import Fit
from bayesreg.results.mixture import Draws
from bayesreg.results.uncertainty import checked_share

GRID_POINTS = 100
MOST_LEVELS = 200
_NUDGE = 1e-5

Effects = dict[tuple[Any, ...], Array]  # (probes, outputs) for each predictor, change and stratum


def predict_along(
    fit: Fit,
    name: str,
    values: Any = None,
    *,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    level: float = 0.95,
    back_transform: bool = False,
    groups: str = "observed",
    time: float | None = None,
) -> pd.DataFrame:
    """`predict` along one predictor, with the others at their median or commonest level.

    Parameters
    ----------
    values
        Of that predictor; by default its range, or its levels. They form the result's index.
    by
        A second predictor, for one curve at each of its levels or quartiles.
    at
        Values for other columns. `.attrs["at"]` of the result has all that were held fixed.
    data
        Rows that give the range and the typical values, in place of the training rows.
    back_transform
        For an outcome such as `log(y)`: answer in the units of y.
    groups
        As in `predict`. The group is a new one unless `at` names it; with `by`, `at` can list
        several.
    time
        For `Surv()`: the mean is the chance of no event by this time.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.Model("survived ~ age + sex", br.datasets.titanic()).mle()
    >>> fit.predict_along("age", [10, 60], at={"sex": "female"})["mean"].round(2).to_dict()
    {10: 0.77, 60: 0.73}
    """
    fit = fit.at_time(time)
    rows, at = Population.of(fit, data, **idle_offset(fit.encoder)), at or {}
    axes = {name: _grid(rows, name) if values is None else list(np.ravel(values))}
    if by is not None:
        if by == name:
            raise InputError(f"by must name another predictor than {name!r}.")
        if by in at and by in fit.encoder.group_variables:
            levels = []
        else:
            levels = few_levels(rows, by) if has_few_values(rows, by) else quartiles(rows, by)
        axes = {by: list(np.ravel(at[by])) if by in at else levels} | axes
    grid = pd.DataFrame(product(*axes.values()), columns=list(axes))
    held = {key: value for key, value in rows.typical(at).items() if key not in axes}
    new = pd.DataFrame(held | dict(grid.items()), grid.index)
    # These values are in the model's own units, and none is a code for a missing one.
    fit = replace(fit, encoder=replace(fit.encoder, reading={})) if fit.encoder.reading else fit
    encoded = fit.reader.encode(new, **idle_offset(fit.encoder))
    if groups == "observed" and set(fit.encoder.group_variables) <= set(encoded.ungrouped):
        groups = "new"
    table = prediction_table(fit, encoded, checked_share("level", level), back_transform, groups)
    table.index = grid.set_index(list(axes)).index
    table.attrs["at"] = held
    return table


def marginal_effects(
    fit: Fit,
    names: Any = None,
    *,
    data: Any = None,
    offset: Any = None,
    weights: Any = None,
    level: float = 0.95,
    back_transform: bool = False,
    groups: str = "new",
    time: float | None = None,
) -> pd.DataFrame:
    """The average marginal effect of these predictors, or of all, on the mean of y.

    A number gets the slope, averaged over the rows, through every term that uses it. A factor,
    a number with two values, or one that enters in steps or has an infinite slope gets its
    `contrasts`, whose arguments these are. The columns are `estimate`, and `se`, `lower` and
    `upper` where the fit has them.

    Examples
    --------
    >>> import bayesreg as br
    >>> fit = br.Model("survived ~ age + sex", br.datasets.titanic()).mle()
    >>> fit.marginal_effects()["estimate"].round(4).to_dict()
    {('age', 'slope'): -0.0007, ('sex', 'male vs female'): -0.546}
    """
    fit = fit.at_time(time)
    rows = Population.of(fit, data, offset, weights, groups)
    names = fit.encoder.variables if names is None else [names] if isinstance(names, str) else names
    if not len(names):
        raise InputError("there is no predictor whose effect could be computed.")
    tangents = {name: _tangent(rows, name) for name in counted("Effects", names)}
    probes = fit.probes(BackTransform.of(fit.encoder) if back_transform else None, groups)
    work = partial(_marginal, rows=rows, tangents=tangents)
    return with_groups(effect_table(fit, rows, probes, work, level), fit, rows.block, groups)


def _marginal(probes: Draws, rows: Population, tangents: Mapping[str, Tangent | None]) -> Effects:
    names = list(tangents)
    slopes = average_slopes(probes, rows, {k: t for k, t in tangents.items() if t and not t.ends})
    slopes |= {
        k: average_secant(probes, rows, k, t.ends) for k, t in tangents.items() if t and t.ends
    }
    stepped = {name: _steps(rows, name) for name in names if name not in slopes}
    switches = {
        name: Switch(column, *levels)
        for name, levels in stepped.items()
        if (column := rows.own_column(name)) is not None
    }
    switched = average_switches(probes, rows, switches)
    effects: Effects = {}
    for name in counted("Effects", names):
        if name in slopes:
            effects[name, "slope"] = slopes[name]
        elif name in switched:
            effects[name, _versus(*stepped[name])] = switched[name]
        else:
            effects |= differences(probes, rows, name, stepped[name], pairwise=False)
    return effects


def _steps(rows: Population, name: str) -> list[Any]:
    """The values to contrast for a variable that has no slope: all of a few, or the two ends."""
    few = has_few_values(rows, name)
    return few_levels(rows, name) if few else _grid(rows, name)[:: GRID_POINTS - 1]


def has_few_values(rows: Population, name: str) -> bool:
    return name in rows.encoder.levels or len(rows.levels(name)) <= FEW_VALUES


def few_levels(rows: Population, name: str) -> list[Any]:
    levels = rows.levels(name)
    if len(levels) > (MOST_LEVELS if name in rows.encoder.levels else FEW_VALUES):
        raise InputError(
            f"{name!r} has {len(levels):,} distinct values, too many to compare them all. "
            f"Choose some with contrasts({name!r}, levels=[...]), or name other predictors."
        )
    return levels


def quartiles(rows: Population, name: str) -> list[Any]:
    return rows.quantiles(name, [0.25, 0.5, 0.75])


def _grid(rows: Population, name: str) -> list[Any]:
    values = rows.values(name)
    if has_few_values(rows, name):
        return rows.levels(name)
    return np.linspace(float(values.min()), float(values.max()), GRID_POINTS).tolist()


def differences(
    probes: Draws,
    rows: Population,
    name: str,
    levels: Sequence[Any],
    pairwise: bool,
    scale: Callable[[Array], Array] = np.asarray,
) -> Effects:
    """Between the average means that the rows have at each level, on some scale."""
    blocks = (rows.with_values(name, value) for value in counted("Contrasts", levels))
    means = [scale(average_mean(probes, block, rows.shares)) for block in blocks]
    pairs = (pair for pair in combinations(range(len(levels)), 2) if pairwise or pair[0] == 0)
    return {(name, _versus(levels[i], levels[j])): means[j] - means[i] for i, j in pairs}


def _versus(reference: Any, other: Any) -> str:
    return " vs ".join(f"{x:.10g}" if isinstance(x, float) else str(x) for x in (other, reference))


def _tangent(rows: Population, name: str) -> Tangent | None:
    """None for a variable with levels, two values, steps such as I(x > 1), or a vertical rise."""
    values = rows.values(name)
    if name in rows.encoder.levels or len(rows.levels(name)) == 2:
        return None
    if (column := rows.own_column(name)) is not None:
        return Tangent(np.array([column]))
    if rows.is_dropped(name):
        return Tangent(np.empty(0, int), np.empty((len(values), 0)))
    if rows.only_multiplies(name):
        return Tangent(rows.places(name), dense(rows.own_values(name, 1.0).X))
    x = values.astype(float)
    # The step is relative near zero, for log(x), and stays within the range of a spline's knots.
    spread = x.std() if np.ptp(x) else abs(x[0]) or 1.0
    step = np.maximum(_NUDGE * np.minimum(spread, np.where(x, np.abs(x), np.inf)), 1e-12 * abs(x))
    if rows.in_groups(name):  # the whole of eta is then differenced, which costs digits
        step = np.maximum(step, 1e-10 * spread)
    (columns, near), (wider, far) = (_secant(rows, name, x, size * step) for size in (1, 4))
    # A step shows as a rate that depends on the width of the secant, if a row lies right on it,
    # or else as a column that differs between the ends of the range but has no slope anywhere.
    ends = _change(rows, name, x.min(), x.max())
    if not np.array_equal(columns, wider) or not np.isin(_moved(ends), columns).all():
        return None
    largest = abs(near).max(axis=0)
    jumps = abs(near - far) > largest / 2
    # Where a curve is vertical, as sqrt(x) is at 0, the rate grows as the secant narrows.
    edge = (x == 0) | (x == x.min()) | (x == x.max())
    vertical = abs(near[edge]) - 1.01 * abs(far[edge]) > 1e-3 * largest
    if jumps.any() or vertical.any() or not columns.size:
        return None
    places = rows.places(name)
    places = places[columns[columns < places.size]]
    return Tangent(places, ends=_around(x, step)) if rows.in_groups(name) else Tangent(places, near)


def _moved(change: Any) -> Array:
    return np.flatnonzero(abs(change).sum(axis=0))


def _change(rows: Population, name: str, start: Any, end: Any) -> Any:
    """How a variable's own columns change with it. An offset that does is one more; so is Z."""
    before, after = (rows.own_values(name, values) for values in (start, end))
    parts = [after.X - before.X]
    if before.offset is not None and rows.in_offset(name):
        parts.append((after.offset - before.offset)[:, None])
    if before.Z is not None and rows.in_groups(name):
        parts.append(after.Z - before.Z)
    if len(parts) == 1:
        return parts[0]
    return scipy.sparse.hstack(parts, "csr") if scipy.sparse.issparse(after.X) else np.hstack(parts)


def _around(x: Array, step: Array) -> tuple[Array, Array]:
    if not np.ptp(x):
        return x - step * (x != 0), x + step
    return np.maximum(x - step, x.min()), np.minimum(x + step, x.max())


def _secant(rows: Population, name: str, x: Array, step: Array) -> tuple[Array, Array]:
    """The columns that move with a variable, and their rates."""
    below, above = _around(x, step)
    change = _change(rows, name, below, above)
    columns = _moved(change)
    return columns, dense(change[:, columns]) / (above - below)[:, None]


def effect_table(
    fit: Fit,
    rows: Population,
    probes: Draws,
    work: Callable[[Draws], Effects],
    level: float,
    strata: Sequence[str] = (),
    summary: Callable[[Array], pd.DataFrame] | None = None,
) -> pd.DataFrame:
    """A row for each effect, NaN where it is not estimable.

    `summary` gives the columns from the (probes, effects) values, in place of `Fit.summarise`.
    """
    level = checked_share("level", level)
    if not (effects := work(probes)):
        raise InputError("the rows have one value of this predictor. Use contrasts(name, levels).")
    keys, names = list(effects), ["predictor", "change", *strata]
    if classes := mean_classes(fit):
        keys = [(*key, label) for key in keys for label in classes]
        names.append("class")
    values = np.hstack(list(effects.values()))
    table = summary(values) if summary else pd.DataFrame(fit.summarise(values, level))
    table.index = pd.MultiIndex.from_tuples(keys, names=names)
    table.columns.name = f"{percent(level)} equal-tailed" if "se" in table else None
    notes: tuple[str, ...] = ()
    at_hand = fit.problem is not None and not fit.problem.design.partitioned
    lost = _inestimable(fit, Population.of(fit, None) if at_hand else rows, probes, work)
    which = listing(dict.fromkeys(f"{key[0]} ({key[1]})" for key in table.index[lost]), 5)
    if which and (at_hand or getattr(fit, "aliases", None)):
        table[lost] = np.nan
        notes = (
            f"Not estimable: {which}. The training rows leave a combination of levels empty, or "
            "cannot tell some terms apart. Choose other rows with data=, or simplify the model.",
        )
    elif which:
        notes = (
            f"Perhaps not estimable: {which}. These rows leave a combination of levels empty, and "
            "the training rows are not at hand to show whether they do too.",
        )
    return labelled(table, fit.encoder, probes.back, notes + fit.time_notes)


def _inestimable(
    fit: Fit, training: Population, probes: Draws, work: Callable[[Draws], Effects]
) -> Any:
    """Which effects differ between coefficients that fit the training rows equally well."""
    rng, first = np.random.default_rng(0), int(not fit.encoder.intercept)
    direction = null_direction(fit, training, rng)
    null = direction[first:]
    if not null.any():
        return slice(0)
    # A move of the same size in any other direction shows how large a real change is.
    sizes = column_sizes(training.block.X)[first:]
    moves = np.array([0 * null, null, rng.normal(size=null.size) / sizes])
    moves[1:] /= np.linalg.norm(moves[1:] * sizes, axis=1, keepdims=True)
    centre, sigma = probes.coefs.mean(axis=0), np.nan_to_num(probes.sigmas.mean())
    unit = (sigma or 1.0) + 1e-3 * np.abs(centre * sizes).max() if mean_is_eta(fit.family) else 1.0
    coefs = centre + unit * np.kron(np.sqrt(np.arange(1, fit.family.outputs + 1)), moves)
    moved = replace(probes.take(np.zeros(3, int)), coefs=coefs, sigmas=np.full(3, sigma))
    if moved.vectors is not None:  # which stand in for the intercept
        shift = unit * direction[0] / np.linalg.norm(null * sizes)
        moved = replace(moved, vectors=moved.vectors - np.reshape([0, shift, 0], (3, 1, 1)))
    if probes.baseline is not None:  # it takes up a shift of all rows
        shifts = (coefs - centre) @ (training.shares @ training.block.X)
        logs = probes.baseline.logs.mean(axis=0) - shifts[:, None]
        moved = replace(moved, baseline=replace(probes.baseline, logs=logs))
    base, along_null, elsewhere = np.hstack(list(work(moved).values()))
    return abs(along_null - base) > 1e-6 * (abs(elsewhere - base) + abs(base))
