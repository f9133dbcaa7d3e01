"""The user's own model inside the chain: how likely each row's outcome is under other values."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.linalg

from bayesreg.arrays import Array
from bayesreg.data.kaplan_meier import weight_at_risk
from bayesreg.errors import InputError
from bayesreg.families import Parameters
from bayesreg.families.poisson import Poisson
from bayesreg.formula.expression import variables_in
from bayesreg.formula.model_matrix import evaluated
from bayesreg.impute.codebook import Codebook
from bayesreg.impute.filled_tables import transforms, undefined
from bayesreg.impute.regression_draws import Regression, VaryingEffects, weak_precision
from bayesreg.problem import Problem, StandardRows


class Candidates(NamedTuple):
    """What (candidates, rows) values of one variable would make of these `columns`, and of Z."""

    columns: Array
    X: Array
    Z: Array | None = None
    impossible: Array | bool = False


# From some rows, their (rows, books) current values, and the candidates.
Encoding = Callable[[Array, Array, Array], Candidates]


class OutcomeModel:
    """The regression of the outcome on the formula's columns and on the further ones to use.

    A further column must be here too. Otherwise it would be taken to say nothing about the outcome
    beyond what the predictors do.
    """

    def __init__(self, problem: Problem, books: Sequence[Codebook], values: Array) -> None:
        self.problem, self.books, block = problem, books, problem.design.rows.collect()
        self.encoder: Any = problem.design.encoder
        X, self.further = [np.ones((len(block), 1)), block.X], {}
        for j, book in enumerate(books):
            if book.name not in self.encoder.variables:
                self.further[j] = sum(part.shape[1] for part in X) + np.arange(book.width)
                X.append(book.predictors(values[:, j]))
        whole = np.hstack(X)
        # Scaled by their range, dummies stay dummies, and the prior can tell the rare ones.
        self.centre = np.r_[0, whole[:, 1:].mean(axis=0)]
        self.scale = np.where((span := np.ptp(whole, axis=0)) > 0, span, 1.0)
        two_valued = ((whole == whole.min(axis=0)) | (whole == whole.max(axis=0))).all(axis=0)
        self.scale = np.where(two_valued, self.scale, whole.std(axis=0))
        offset = np.zeros(len(block)) if block.offset is None else block.offset
        Z, family = (whole - self.centre) / self.scale, problem.family
        self.rows = rows = StandardRows(Z, block.response, block.exposure, offset, family.outputs)
        self.block = block
        self.trials = np.ones(len(block)) if block.trials is None else block.trials
        self.varying = None
        if block.Z is not None and block.groups is not None:
            self.varying = VaryingEffects.of(
                self.encoder.groups, list(block.groups.T), block.Z.copy()
            )
        mean = np.atleast_1d(np.average(rows.y, weights=rows.weights))
        # Given the baseline hazard, whether a row had its event is a Poisson count.
        self.timed = block.time is not None
        self.regression = Regression(
            Poisson() if self.timed else family,
            weak_precision(rows.gram(), problem.events, problem.unit),
            self.varying,
            exact=problem.sums_squares,
            unit=problem.unit,
            intercept=0.0 if self.timed else family.null_eta(mean) - float(offset.mean()),
            sigma=problem.sigma if isinstance(problem.sigma, float) else None,
            coding=problem.scaling.vector,
        )
        self.offset, self.regression.eta = offset, offset[None]

    def draw(self, rng: np.random.Generator) -> None:
        fit = self.regression
        if self.timed:
            eta = fit.eta[0] - self.rows.offset + self.offset
            self.rows = replace(self.rows, offset=self.offset + _log_hazards(self.block, eta, rng))
        fit.draw(self.rows, rng)

    def slopes(self) -> tuple[Array, Array]:
        """The formula's slopes on the rows as they were at the last draw, and their variances."""
        fit, own = self.regression, np.s_[:, 1 : 1 + len(self.encoder.columns)]
        return fit.by_column(fit.mode)[own], fit.by_column(fit.variance)[own]

    def columns_of(self, j: int) -> Array:
        """The positions of the columns that are made from one variable."""
        name, terms = self.books[j].name, self.encoder.terms
        own = (terms[term] for term, names in self.encoder.term_variables.items() if name in names)
        return self.further.get(j, 1 + np.sort(np.r_[(), *own].astype(int)))

    def share_of(self, j: int, rows: Array) -> float:
        """The largest share that some rows have in a combination of those columns and ones."""
        Z = self.rows.Z[:, np.r_[0, self.columns_of(j)]] * np.sqrt(self.rows.weights)[:, None]
        return float(scipy.linalg.eigvalsh(Z[rows].T @ Z[rows], Z.T @ Z + np.eye(Z.shape[1]))[-1])

    def encoding(self, j: int, unknown: Array) -> Encoding:
        """How one variable enters, given which values its gappy rows lack.

        Only its own terms are ever worked out again.
        """
        encoder, book = self.encoder, self.books[j]
        if j in self.further:
            return lambda _, __, x: Candidates(self.further[j], book.predictors(x))
        others = {term for term, names in encoder.term_variables.items() if book.name not in names}
        layout, columns = encoder.layout.without(others), self.columns_of(j)
        varying = [*encoder.parsed.slopes, *encoder.parsed.smooths]
        varying *= book.name in variables_in(varying)
        if layout.columns == (book.name,) and not varying:
            return lambda _, __, x: Candidates(columns, x[..., None])
        factors = [*layout.factors, *varying]
        names = dict.fromkeys([book.name, *variables_in(factors)])
        places = {each.name: k for k, each in enumerate(self.books)}
        source: Any = self.problem.design.table

        def table_of(rows: Array, values: Array, x: Array) -> pd.DataFrame:
            def column(name: str) -> Any:
                if (k := places.get(name)) is None:
                    return source[name].array.take(np.tile(rows, len(x)))
                return self.books[k].column(x.ravel() if k == j else np.tile(values[:, k], len(x)))

            return pd.DataFrame({name: column(name) for name in names}, copy=False)

        def encode(rows: Array, values: Array, x: Array) -> Candidates:
            table = table_of(rows, values, x)
            X = evaluated(layout, encoder.scope(table))
            Z = encoder.effect_columns(table).reshape(*x.shape, -1) if varying else None
            return Candidates(columns, X.reshape(*x.shape, len(columns)), Z)

        def encode_defined(rows: Array, values: Array, x: Array) -> Candidates:
            try:
                return encode(rows, values, x)
            except InputError:
                scope = encoder.scope(table_of(rows, values, x))
                bad = undefined(transforms(factors, {book.name}), scope).reshape(x.shape)
                return encode(rows, values, np.where(bad, values[:, j], x))._replace(impossible=bad)

        partners = [places[name] for name in names if places.get(name, j) != j]
        if unknown[:, partners].any():
            return encode_defined
        if book.levels:  # the candidates are the same in every sweep
            return _remembered(encode_defined)
        straight = not varying and not transforms(factors, {book.name})
        return _straight(encode) if straight else encode_defined

    def changes(self, rows: Array, new: Candidates) -> Array:
        """(candidates, outputs, rows): what each candidate would add to eta."""
        fit, columns = self.regression, new.columns
        coefs = fit.by_column(fit.point)[:, columns]
        change = (self._standard(columns, new.X) - self.rows.Z[np.ix_(rows, columns)]) @ coefs.T
        if new.Z is not None and (varying := self.varying) is not None:
            effects = fit.point[fit.size :][varying.places[rows]]
            change += np.vecdot(new.Z - varying.Z[rows], effects)[..., None]
        return change.swapaxes(1, 2)

    def log_likelihoods(self, rows: Array, changes: Array) -> Array:
        """(candidates, rows). A weight says how many rows one stands for, so it plays no part."""
        fit, family, y = self.regression, self.regression.family, self.rows.y[rows]
        with np.errstate(all="ignore"):
            eta = family.predictors(fit.eta[:, rows] + changes)
            if fit.vector is not None:
                return family.log_density(y, Parameters(eta, vector=fit.vector))
            return self.trials[rows] * family.log_likelihood(y, eta, fit.sigma)

    def accept(self, rows: Array, new: Candidates, changes: Array, chosen: Array) -> None:
        each = np.arange(len(rows))
        self.rows.Z[np.ix_(rows, new.columns)] = self._standard(new.columns, new.X[chosen, each])
        self.regression.eta[:, rows] += changes[chosen, :, each].T
        if new.Z is not None and self.varying is not None:
            self.varying.Z[rows] = new.Z[chosen, each]

    def _standard(self, columns: Array, X: Array) -> Array:
        return (X - self.centre[columns]) / self.scale[columns]


def _remembered(encode: Encoding) -> Encoding:
    found: list[Candidates] = []

    def again(rows: Array, values: Array, x: Array) -> Candidates:
        if not found:
            found.append(encode(rows, values, x))
        return found[0]

    return again


def _straight(encode: Encoding) -> Encoding:
    """For a number that is only multiplied by what is known: its columns at 0 and 1 give all."""
    ends = _remembered(encode)

    def between(rows: Array, values: Array, x: Array) -> Candidates:
        columns, (zero, one), *_ = ends(rows, values, np.array([[0.0], [1.0]]).repeat(len(rows), 1))
        return Candidates(columns, zero + x[..., None] * (one - zero))

    return between


def _log_hazards(block: Any, eta: Array, rng: np.random.Generator) -> Array:
    """Draw the baseline hazard, and give the log of what adds up while each row is observed.

    At each event time it has a gamma step, whose rate is the risk of those at risk.
    """
    times, place = np.unique(block.time[block.y > 0], return_inverse=True)
    events = np.bincount(place, block.weights[block.y > 0])
    risks = weight_at_risk(times, block.time, block.weights * np.exp(eta), block.entry)
    total = np.r_[0, np.cumsum(rng.standard_gamma(events) / np.maximum(risks, 1e-300))]
    before = 0 if block.entry is None else total[np.searchsorted(times, block.entry, "right")]
    return np.log(np.maximum(total[np.searchsorted(times, block.time, "right")] - before, 1e-100))
