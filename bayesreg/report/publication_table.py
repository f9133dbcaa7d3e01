"""The table of one or several fits, as a paper prints it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.errors import InputError, listing
from bayesreg.evaluate.compared_fits import ComparedFits
from bayesreg.evaluate.scores import USUAL
from bayesreg.formula.monomials import monomial
from bayesreg.report.methods_paragraph import estimates_in_words, interval_name, rows_in_words
from bayesreg.report.table_formats import Line, Table
from bayesreg.results.describe import mean_classes, ratio_name, row_counts
from bayesreg.results.display import MOST_ROWS, amount, percent
from bayesreg.results.fit import Fit
from bayesreg.results.labels import TIMES, Labels, check_labels
from bayesreg.results.rounding import rounded, with_error
from bayesreg.results.uncertainty import checked_share

REFERENCE, UNSELECTED = "Reference", "Not selected"
PERCENTILES = (10, 25, 50, 75, 90)  # at which a curve is shown
_SCORE_NAMES = {"log_score": "Log score", "brier": "Brier score", "rmse": "RMSE", "auc": "AUC"}

Key = tuple[str, str | None]  # a term, and one of its levels or values


class TableEntry(NamedTuple):
    """One row of one fit: a coefficient's position, the values along a curve, or a word."""

    title: str
    value: int | Array | str
    counts: Array | None = None


def publication_table(
    result: Fit | ComparedFits | Mapping[str, Fit],
    labels: Mapping[str, str] | None = None,
    level: float = 0.95,
    title: str = "",
) -> Table:
    """As `fit.table()`. Several fits stand side by side, and a comparison adds their scores."""
    fits: Any = {"": result} if isinstance(result, Fit) else getattr(result, "fits", result)
    if not isinstance(title, str):
        raise InputError(f"title must be text, not {title!r}.")
    level, points = checked_share("level", level), dict[str, Array]()
    parts = [
        _FitPart(str(k), fit, Labels(fit.encoder, labels), level, points) for k, fit in fits.items()
    ]
    check_labels(labels, *(fit.encoder for fit in fits.values()))
    titles = {key: entry.title for part in parts for key, entry in part.entries.items()}
    columns = [*_count_columns(parts), *(column for part in parts for column in part.columns())]
    unused = _unselected(parts) if len(titles) > MOST_ROWS else set()
    order = {term: k for k, term in enumerate(dict.fromkeys(term for term, _ in titles))}
    lines = [
        Line(titles[key], [cells.get(key, "") for *_, cells in columns], key[1] is not None)
        for key in sorted(titles, key=lambda key: order[key[0]])
        if key[0] not in unused
    ]
    notes = _merged({part.name: list(part.notes()) for part in parts})
    if unused:
        notes.append(f"{len(unused):,} terms that were not selected are left out.")
    if isinstance(result, ComparedFits):
        firsts = {part.name: [span for span, *_ in columns].index(part.spans[0]) for part in parts}
        lines += _score_lines(result, list(firsts.values()), len(columns))
        how = {str(k): [f"Performance was measured by: {x}."] for k, x in result.methods.items()}
        notes += [*_merged(how), *result.notes]
    headers = [(span, name) for span, name, _ in columns]
    return Table(title, headers, lines, tuple(notes))


@dataclass
class _FitPart:
    """One fit's share of the table. Fits share the `points` at which curves are shown."""

    name: str
    fit: Any
    label: Labels
    level: float
    points: dict[str, Array]

    @property
    def ratio(self) -> str | None:
        return ratio_name(self.fit)

    @cached_property
    def summary(self) -> dict[str, Array]:
        table = self.fit.summary(self.level).rename(columns={"mean": "estimate"})
        found = {name: table[name].to_numpy() for name in table}
        if "sd" in found:
            found["above"] = (self.fit.parameter_draws()[0] > 0).mean(axis=0)
        return found

    @property
    def outputs(self) -> list[int]:
        return [k for k in range(self.fit.family.outputs) if k != self.fit.settings.reference]

    @property
    def spans(self) -> list[str]:
        names = [prefix.removesuffix(": ") for prefix in self.fit.encoder.outcome.prefixes]
        reference = self.fit.settings.reference
        against = "" if reference is None else f" vs {names[reference]}"
        return [": ".join(filter(None, [self.name, names[k] + against])) for k in self.outputs]

    @cached_property
    def curves(self) -> dict[str, str]:
        """For each term whose slopes mean nothing alone, the variable or term that it draws."""
        encoder, label = self.fit.encoder, self.label
        alone: dict[str, list[str]] = {}
        found, powers = {}, set()
        for term, at in encoder.terms.items():
            own, variables = label.ingredients_of(term)[0], encoder.term_variables[term]
            if len(variables) == 1 and not any(x.levels for x in own):
                alone.setdefault(variables[0], []).append(term)
                if any(power > 1 for _, power in monomial(x.factor for x in own)):
                    powers.add(term)
            if any(label.in_curve(encoder.columns[j]) for j in at):
                found[term] = term
        for variable, terms in alone.items():
            if any(term in found or (term in powers and len(terms) > 1) for term in terms):
                found |= dict.fromkeys(terms, variable)
        return found

    @cached_property
    def entries(self) -> dict[Key, TableEntry]:
        encoder, label = self.fit.encoder, self.label
        entries: dict[Key, TableEntry] = {}
        imputed = set(self.fit.imputation.missing if self.fit.imputation else ())
        if encoder.intercept and not (self.ratio and encoder.terms) and not self.curves:
            entries["Intercept", None] = TableEntry(label("Intercept"), 0)
        for term in encoder.terms:
            if term not in self.curves:
                own = self._term(term)
                if imputed.intersection(encoder.term_variables[term]):  # nobody knows the counts
                    own = {key: entry._replace(counts=None) for key, entry in own.items()}
                entries |= own
            elif (f"curve of {self.curves[term]}", None) not in entries:
                entries |= self._curve(self.curves[term])
        return entries

    def _term(self, term: str) -> dict[Key, TableEntry]:
        encoder, label = self.fit.encoder, self.label
        at, columns = encoder.terms[term], label.ingredients_of(term)
        first, (lead, *others) = int(encoder.intercept), columns[0]
        if len(at) == 1 and not any(x.levels for x in columns[0]):
            return {(term, None): TableEntry(label.term(term), first + at[0], self._counts(at[0]))}
        rows: dict[str, TableEntry] = {}
        dummies = not others and lead.level is not None
        for j, own in zip(at, columns, strict=True):
            name = TIMES.join(
                label.factor(x) if not x.levels else str(x.field if x.level is None else x.level)
                for x in own
            )
            title = label.given.get(encoder.columns[j], name)
            rows[name] = TableEntry(title, first + j, self._counts(j) if dummies else None)
        if dummies and lead.reference is not None:
            rest = self._totals
            if rest is not None:
                rest = rest[:, -1] - rest[:, list(at)].sum(axis=1)
            rows[str(lead.reference)] = TableEntry(str(lead.reference), REFERENCE, rest)
            rows = {str(level): rows[str(level)] for level in lead.levels}
        heading: dict[Key, TableEntry] = {(term, None): TableEntry(label.term(term), "")}
        return heading | {(term, name): entry for name, entry in rows.items()}

    def _curve(self, name: str) -> dict[Key, TableEntry]:
        """The curve at some percentiles against its median, unless other variables modify it."""
        fit, encoder, key = self.fit, self.fit.encoder, f"curve of {name}"
        users = [term for term, own in encoder.term_variables.items() if name in own]
        design = fit.problem and fit.problem.design
        alone = {self.curves.get(term) for term in users} == {name}
        if not alone or design is None or design.table is None or name in encoder.kinds:
            return {(key, None): TableEntry(self.label(name), "Curve")}
        block, table = design.rows.collect(), design.table
        x = table[name].to_numpy(float)
        points = self.points.setdefault(name, _percentiles(x, block.weights))
        some = np.zeros(len(points), int)
        table = table.iloc[some].assign(**{name: points})
        rows = encoder.refilled(block.take(some), table)
        probes = fit.probes(groups="typical")
        eta = probes.product(rows).reshape(len(probes), -1, len(points))
        middle = len(points) // 2
        entries: dict[Key, TableEntry] = {(key, None): TableEntry(self.label.variable(name), "")}
        for k, point in enumerate(points):
            value = REFERENCE if k == middle else eta[..., k] - eta[..., middle]
            entries[key, f"{point:,.12g}"] = TableEntry(f"at {point:,.12g}", value)
        return entries

    @cached_property
    def _totals(self) -> Array | None:
        """For each column, then for all rows: the rows, the events, and 0 if it is a dummy."""
        fit = self.fit
        if fit.problem is None:
            return None

        def sums(block: Block) -> Array:
            units = row_counts(fit, block)
            each = np.array(
                [units * (1 if block.trials is None else block.trials), units * block.y]
            )
            other = np.abs(block.X * block.X - block.X).sum(axis=0)
            return np.c_[np.vstack([each @ block.X, other]), [*each.sum(axis=1), 0]]

        return np.sum(list(fit.problem.design.rows.map(sums)), axis=0)

    def _counts(self, column: int) -> Array | None:
        """Of the rows with a 1 in a column of zeros and ones."""
        totals = self._totals
        return None if totals is None or totals[2, column] else totals[:, column]

    def columns(self) -> Iterator[tuple[str, str, dict[Key, str]]]:
        """Each column's spanning header, its own header, and its cells."""
        names = [(self.ratio or "estimate").capitalize()]
        if "lower" in self.summary:
            names.append(f"{percent(self.level)} {interval_name(self.fit)[1]}")
            if not self.name and len(self.outputs) == 1:
                names.append("p" if "p" in self.summary else f"P(> {int(bool(self.ratio))})")
        for k, span in zip(self.outputs, self.spans, strict=True):
            cells = {key: self._cells(entry.value, k) for key, entry in self.entries.items()}
            for place, name in enumerate(names):
                yield span, name, {key: own[place] for key, own in cells.items() if own[place:]}

    def _cells(self, value: int | Array | str, output: int) -> list[str]:
        if isinstance(value, str):
            return [value]
        if isinstance(value, int):
            at = output * len(self.fit.encoder.names) + value
            found = {name: column[at] for name, column in self.summary.items()}
        else:
            found = {k: x[0] for k, x in self.fit.summarise(value[:, [output]], self.level).items()}
            found |= {"above": (value[:, output] > 0).mean()} if "sd" in self.summary else {}
        numbers = [found[name] for name in ("estimate", "lower", "upper") if name in found]
        if math.isnan(numbers[0]):
            return ["Not estimable"]
        if self.fit.drops_terms and not any(numbers):
            return [UNSELECTED]
        cells = rounded(numbers, bool(self.ratio))
        chance = found.get("p", found.get("above"))
        return cells if chance is None else [*cells, _probability(chance)]

    def notes(self) -> Iterator[str]:
        fit, encoder = self.fit, self.fit.encoder
        yield rows_in_words(fit, self.label)
        yield from estimates_in_words(fit, self.level)
        if encoder.outcome.prefixes != [""] and fit.settings.reference is None:
            yield f"Compared with: {fit.facts()['Compared with']}."
        if fit.family.response.ranked:
            yield "An odds ratio above 1 favours the later categories."
        if others := list(self._other_parameters()):
            yield f"Other parameters: {listing(others, 30)}."
        values = [entry.value for entry in self.entries.values()]
        if any(isinstance(value, np.ndarray) for value in values):
            yield "Curves are shown at some percentiles of their variable, against the middle one."
        if any(isinstance(value, str) and value == "Curve" for value in values):
            yield "The coefficients of a curve have no meaning alone, and are not shown."
        if any(encoder.contains.values()):
            yield (
                "A term that is part of an interaction holds where the other variables in it are "
                "zero or at their reference level."
            )
        if self.ratio and encoder.group_variables:
            yield "Ratios hold within a group."
        if fit.settings.sampling_weights and fit.problem is not None:
            yield "Counts are not weighted."

    def _other_parameters(self) -> Iterator[str]:
        fit, size = self.fit, len(self.fit.encoder.labels)
        bounds = [
            self.summary[k][size:] for k in ("estimate", "lower", "upper") if k in self.summary
        ]
        names = fit.parameters[size:] if "sd" in self.summary else fit.encoder.vector_names
        found = dict(zip(names, zip(*bounds, strict=True), strict=True))
        if "sd" not in self.summary:
            points = {**fit.extra_parameters, **fit.group_sd, **fit.group_corr}
            found |= {name: (value,) for name, value in points.items()}
        for name, numbers in found.items():
            if name not in ("lam", "tau") and not name.startswith("sd(s("):
                median = " (median)" * (name in getattr(fit, "medians", ()))
                yield " ".join([name + median, *rounded(list(numbers))])


def _count_columns(parts: list[_FitPart]) -> Iterator[tuple[str, str, dict[Key, str]]]:
    """The rows and events at each level, if all fits have the same rows."""
    fit = parts[0].fit
    if any((part.fit.n, part.fit.events) != (fit.n, fit.events) for part in parts):
        return
    entries = (pair for part in parts for pair in part.entries.items())
    counts = {key: entry.counts for key, entry in entries if entry.counts is not None}
    has_events = fit.events is not None and not mean_classes(fit)
    for k, name in enumerate(["n", "Events"][: bool(counts) * (1 + has_events)]):
        yield "", name, {key: amount(round(own[k], 6)) for key, own in counts.items()}


def _unselected(parts: list[_FitPart]) -> set[str]:
    """The terms that no fit has kept."""
    kept = {t for part in parts for t in part.fit.encoder.terms if t not in part.fit.reader.unread}
    return {term for part in parts for term in part.fit.encoder.terms} - kept


def _merged(notes: Mapping[str, list[str]]) -> list[str]:
    """Each note once, with the names of its fits unless it holds for all."""
    owners: dict[str, list[str]] = {}
    for name, own in notes.items():
        for note in own:
            owners.setdefault(note, []).append(name)
    shared = [note for note, own in owners.items() if len(own) == len(notes)]
    return shared + [f"{listing(own)}: {x}" for x, own in owners.items() if x not in shared]


def _score_lines(compared: ComparedFits, places: list[int], width: int) -> Iterator[Line]:
    yield Line("Performance (standard error)", [""] * width)
    for name in (name for name in USUAL if name in compared.scores):
        cells = [""] * width
        pairs = zip(compared.scores[name], compared.scores[f"{name}_se"], strict=True)
        for place, (value, error) in zip(places, pairs, strict=True):
            cells[place] = with_error(value, error) if math.isfinite(value) else ""
        time = getattr(compared.forecasts[compared.baseline].family, "time", None)
        when = f" at time {time:g}" if name == "brier" and time is not None else ""
        yield Line(_SCORE_NAMES.get(name, name.capitalize()) + when, cells, True)


def _percentiles(x: Array, weights: Array) -> Array:
    """Round values of x, or its ends as well if nearly all rows are alike."""
    known = ~np.isnan(x)
    x, weights = x[known], weights[known]
    points = np.percentile(x, PERCENTILES, weights=weights, method="inverted_cdf")
    if len(set(points)) < 3:
        points = np.r_[x.min(), points, x.max()]
    gaps = np.diff(np.unique(points))
    return np.unique(np.round(points, 1 - math.floor(math.log10(gaps.min()))) if gaps.size else x)


def _probability(p: float) -> str:
    if not 0.001 <= p <= 0.999:
        return "<0.001" if p < 0.001 else ">0.999" if p > 0.999 else ""
    return f"{p:.2f}" if 0.1 <= p <= 0.9 else f"{p:.3f}"
