"""What a report leads with: the main effects on the outcome's scale, as a table and as curves."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.diagnose.examination import row_count
from bayesreg.diagnose.leading_terms import leading
from bayesreg.errors import InputError, listing
from bayesreg.plots import curves
from bayesreg.plots.canvas import panels
from bayesreg.plots.intervals import curves_and_crossed, mean_in_words, with_interval
from bayesreg.plots.shown_rows import evenly, some_rows, value_text
from bayesreg.plots.survival_plots import survival
from bayesreg.predict.averages import average_mean
from bayesreg.predict.effects import Effects, effect_table, predict_along
from bayesreg.predict.population import Population
from bayesreg.report.elements import Element, Section, figure, paragraphs, table
from bayesreg.results.back_transform import BackTransform
from bayesreg.results.describe import mean_classes
from bayesreg.results.display import number
from bayesreg.results.fit import Fit
from bayesreg.results.mixture import Draws

MOST_PREDICTORS = 10
MOST_CURVES = 4
MOST_CLASSES = 7
_MOST_LEVELS = 6
_FEW_VALUES = 4  # of a number, which are then compared as a factor's levels are
_MOST_CELLS, _FEWEST_ROWS, _FEWEST_DRAWS = 2_000_000, 300, 500
_BUDGET = 60_000_000  # predicted means, which take about a second


def findings(fit: Fit, label: Any) -> Iterator[Section]:
    """Nothing without the training rows, since effects are averaged over those."""
    if fit.problem is None or not (ranked := _by_importance(fit)):
        return
    rows, back = some_rows(fit, max(_MOST_CELLS // len(fit.encoder.names), 2000)), None
    with suppress(InputError):
        back = BackTransform.of(fit.encoder)
    names = ranked[: MOST_PREDICTORS // (1 + (fit.family.means > MOST_CLASSES))]
    which = f"The {len(names)} leading predictors of {len(ranked):,}. " * (len(names) < len(ranked))
    if not which:
        names = [name for name in fit.encoder.variables if name in names]
    try:
        parts = _effects(fit, rows, names, back, label, which)
    except InputError as error:
        parts = paragraphs(f"The effects are left out: {error}")
    if fit.baseline is not None:
        parts.append(_survival(fit, rows, [x for x in fit.encoder.variables if x in names], label))
    yield Section("Main effects", [*parts, *_curves(fit, rows, ranked, back, label)])


def _by_importance(fit: Fit) -> list[str]:
    """The variables that the fit uses, in the order of their leading slopes."""
    encoder, width = fit.encoder, len(fit.encoder.names)
    terms = {j + encoder.intercept: term for term, own in encoder.terms.items() for j in own}
    places = {name: j % width for j, name in enumerate(encoder.labels)}
    ranked = (encoder.term_variables[terms[places[name]]] for name in leading({"": fit}))
    needed = dict.fromkeys(fit.reader.needed)
    return list(dict.fromkeys([*(x for own in ranked for x in own if x in needed), *needed]))


def _compared(rows: Population, name: str) -> list[Any]:
    """The reference and the commonest levels, or the quartiles, or else values further apart."""
    levels, values = rows.levels(name), rows.values(name)
    if name in rows.encoder.levels or len(levels) <= _FEW_VALUES:
        common = pd.Series(values).value_counts().drop(levels[0], errors="ignore")
        return [x for x in levels if x == levels[0] or x in common.index[: _MOST_LEVELS - 1]]
    pairs = (rows.quantiles(name, [tail, 1 - tail]) for tail in (0.25, 0.05, 0.01, 0))
    return next(pair for pair in pairs if pair[0] < pair[1])


def _affordable(fit: Fit, rows: Population, probes: Draws, passes: int) -> tuple[Population, Draws]:
    """Fewer rows, and then fewer draws, if averaging over all would take long."""
    if probes.linear and not probes.groups:
        return rows, probes
    nodes = 16 if probes.groups and not probes.linear else 1
    cost = passes * fit.family.means * (nodes + rows.block.X.shape[1] / 100)
    eta = probes.averaged().product(rows.block).reshape(-1, len(rows.block))[0]
    rows = evenly(rows, eta, max(int(_BUDGET / cost / len(probes)), _FEWEST_ROWS))
    draws = max(_BUDGET / cost / len(rows.block), _FEWEST_DRAWS)
    if fit.uncertainty() is None and len(probes) > 2 * draws:
        probes = probes.take(np.linspace(0, len(probes) - 1, int(draws)).astype(int))
    return rows, probes


def _effects(
    fit: Fit, rows: Population, names: list[str], back: Any, label: Any, which: str
) -> list[Element]:
    compared = {name: own for name in names if len(own := _compared(rows, name)) > 1}
    every = fit.probes(back, "new")
    some, probes = _affordable(fit, rows, every, sum(map(len, compared.values())))

    def work(at: Draws) -> Effects:
        found: Effects = {}
        for name, levels in compared.items():
            means = [average_mean(at, some.with_values(name, x), some.shares) for x in levels]
            for k, mean in enumerate(means):
                found[name, f"at {k}"], found[name, f"gap {k}"] = mean, mean - means[0]
        return found

    found = effect_table(fit, some, probes, work, 0.95)
    entries = _entries(fit, found.filter(["estimate", "lower", "upper"]), compared, rows, label)
    words = (
        f"{which}What the model predicts on average if one predictor changes in every row, and the "
        "others stay as they are. A number with many values goes between its quartiles."
    )
    words += " The penalty shrinks these effects." * fit.penalised
    if mean_classes(fit):
        words += (
            " Each column gives the difference in one class's probability, in percentage points"
        )
        words += " with a 95% interval." if "lower" in found else "."
    if len(mean_classes(fit)) > MOST_CLASSES:
        words += f" These are the {MOST_CLASSES} commonest classes."
    if fit.encoder.group_variables:
        words += " Figures are averaged over the population of groups."
    if crossed := [name for name in compared if _partners(fit, name)]:
        words += (
            f" Because of interactions, the effects of {listing(map(label, crossed))} differ "
            "between rows, and these are their averages."
        )
    if len(some.block) < row_count(fit.training("An effect")):
        words += f" The average is over a sample of {len(some.block):,} rows."
    if len(probes) < len(every):
        words += f" They use {len(probes):,} of the draws."
    if found["estimate"].isna().any():
        words += " NA marks what the rows cannot estimate."
    return [table(entries, words, "effects")]


def _entries(
    fit: Fit, found: pd.DataFrame, compared: dict[str, list[Any]], rows: Population, label: Any
) -> pd.DataFrame:
    """A row for each comparison: both means and their difference, or each class's difference."""
    shares, classes = fit.family.refusal("odds") is None, mean_classes(fit)
    values = dict(zip(found.index, found.to_numpy(), strict=True))
    if classes:
        sizes = np.bincount(rows.block.y.astype(int), rows.shares, len(classes))
        classes = tuple(classes[k] for k in np.sort(np.argsort(-sizes)[:MOST_CLASSES]))

    def mean(key: tuple[Any, ...]) -> str:
        x = values[key][0]
        return f"{_points(x)}%" if shares and not np.isnan(x) else number(x, 3)

    def gap(key: tuple[Any, ...]) -> str:
        if not shares or np.isnan(values[key][0]):
            return with_interval(values[key])
        estimate, *bounds = (_points(x, np.abs(values[key]).max()) for x in values[key])
        return estimate + (" ({} to {})".format(*bounds) if bounds else "")

    unit = " in points" * shares + " (95% interval)" * ("lower" in found)
    title = mean_in_words(fit, label, found.attrs["outcome"])
    title, index, entries = title[0].upper() + title[1:], [], []
    for name, levels in compared.items():
        for k, level in enumerate(levels[1:], 1):
            index.append(label(name) if k == 1 else "")
            entry = {"Change": f"{value_text(levels[0])} → {value_text(level)}"}
            entry |= {f"{c} ": gap((name, f"gap {k}", c)) for c in classes}
            if not classes:
                entry[title] = f"{mean((name, 'at 0'))} → {mean((name, f'at {k}'))}"
                entry[f"Difference{unit}"] = gap((name, f"gap {k}"))
            entries.append(entry)
    return pd.DataFrame(entries, pd.Index(index, name="Predictor"))


def _points(share: float, size: float | None = None) -> str:
    """In percentage points, to one decimal; or to two digits of a `size` below one point."""
    size = 100 * abs(share if size is None else size)
    decimals = 1 if not 0 < size < 1 else min(1 - int(np.floor(np.log10(size))), 6)
    return f"{100 * share:z.{decimals}f}"


def _partners(fit: Fit, name: str) -> list[str]:
    """The variables that share a term with this one."""
    terms = (own for own in fit.encoder.term_variables.values() if name in own)
    return list(dict.fromkeys(x for own in terms for x in own if x != name))


def _survival(fit: Fit, rows: Population, names: list[str], label: Any) -> Element:
    """By the first predictor with few values, which in a trial is the treatment."""
    by = next((name for name in names if len(rows.levels(name)) <= _FEW_VALUES), None)
    caption = (
        "Thick lines are the model's, averaged over each group's own rows. Like Kaplan-Meier's, "
        "and unlike the table, they are not adjusted for the other predictors."
    )
    return figure(survival, fit, by, 0.95, label, caption=caption)


def _curves(fit: Fit, rows: Population, ranked: list[str], back: Any, label: Any) -> list[Element]:
    classes, levels = mean_classes(fit), fit.encoder.levels
    numbers = [x for x in ranked[:50] if x not in levels and len(rows.levels(x)) > _FEW_VALUES]
    if not numbers or len(classes) > MOST_CLASSES:
        return []
    # A curve has no slope in any table, so it comes first.
    curved = set(curves_and_crossed({"": fit})[0].values())
    bent = [name for name in numbers if name in curved]
    shown = [*bent, *(x for x in numbers if x not in bent)][: max(MOST_CURVES, min(len(bent), 8))]
    options: dict[str, Any] = {"back_transform": back is not None, "groups": "typical"}
    if fit.training("A curve").design.partitioned:
        options["data"] = rows.table

    def draw(ax: Any) -> Any:
        columns = 3 if len(shown) in (3, 5, 6) else 2
        drawn, axes = panels(ax, len(shown), 3.1, columns)
        tables = []
        for name in shown:
            low, high = rows.quantiles(name, [0.01, 0.99])
            if low == high:
                low, high = rows.quantiles(name, [0, 1])
            grid = np.linspace(low, high, 40)
            few = (x for x in _partners(fit, name) if len(rows.levels(x)) <= _FEW_VALUES)
            by = None if classes else next(few, None)
            tables.append(predict_along(fit, name, grid, by=by, **options))
        for k, (each, found) in enumerate(zip(axes, tables, strict=True)):
            curves.take_in(each, tables)
            note = curves.held_fixed(fit, found, label, most=4)
            curves.along(fit, found, rows, 0.95, label, note, ax=each)
            if k % columns:
                each.set_ylabel("")
        return drawn

    caption = "Predictions along the middle 98% of each number. The rug shows where the rows lie."
    return [figure(draw, caption=caption)]
