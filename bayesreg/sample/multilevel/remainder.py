"""The likelihood as a parabola in each row's linear predictor, and what that leaves over.

With d the distance of eta from a centre, the parabola is precision * (slope d - bend d^2 / 2).
Moves are exact for the parabola, and the remainder decides whether they are accepted.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array, callback, inline_step, step
from bayesreg.families import Family

# The rows of `ParabolicRows.table`, and what the compiled loop can be asked for.
CENTRE, SLOPE, BEND, OUTCOME, WEIGHT = range(5)
VALUES, SLOPES, TALLY = np.arange(3)  # for each plain integer, a step is compiled anew


class ParabolicRows(NamedTuple):
    """The rows.

    Attributes
    ----------
    table : (5, rows)
    columns : (size, rows)
        Of the coefficients, among which are the effects of smooths.
    exact
        Whether nothing is left over.
    noise
        Whether the precision is 1 / sigma^2, and not 1.
    """

    table: Array
    columns: Array
    exact: bool
    noise: bool
    n: float
    constant: float


class FactorRows(NamedTuple):
    """One factor's (rows,) codes and (width, rows) columns, and d without its effects."""

    codes: Array
    columns: Array
    base: Array


@cache
def compiled_remainder(kind: type[Family]) -> Any:
    """A loop that returns the remainder, and writes each row's into `out[0]`.

    With SLOPES its derivative goes into `out[1]`. TALLY only adds each row's d, score and curvature
    to `out`, the last two for a precision of 1.
    """
    log_kernel, normaliser = inline_step(kind.log_kernel), inline_step(kind.normaliser)
    slopes = inline_step(kind.score_and_information)

    def information(y: float, eta: float, sigma: float, constant: float) -> float:
        return slopes(y, eta, sigma, constant)[1]

    curvature = inline_step(kind.curvature or information)

    def remainder(
        d: Array, table: Array, sigma: float, precision: float, constant: float, job: int, out: Any
    ) -> float:
        total, each = 0.0, normaliser(sigma, constant)
        if job == TALLY:
            for i in range(d.size):
                row = table[OUTCOME, i], table[CENTRE, i] + d[i], sigma, constant
                out[CENTRE, i] += d[i]
                out[SLOPE, i] += table[WEIGHT, i] * slopes(*row)[0] / precision
                out[BEND, i] += table[WEIGHT, i] * curvature(*row) / precision
            return total
        for i in range(d.size):
            own = log_kernel(table[OUTCOME, i], table[CENTRE, i] + d[i], sigma, constant)
            parabola = precision * d[i] * (table[SLOPE, i] - 0.5 * table[BEND, i] * d[i])
            value = table[WEIGHT, i] * (own + each) - parabola
            out[0, i] = value
            total += value
        if job == SLOPES:
            for i in range(d.size):
                score = slopes(table[OUTCOME, i], table[CENTRE, i] + d[i], sigma, constant)[0]
                tangent = precision * (table[SLOPE, i] - table[BEND, i] * d[i])
                out[1, i] = table[WEIGHT, i] * score - tangent
        return total

    # The cache on disk cannot tell when a family from outside the package has changed.
    ours = kind.__module__.startswith(Family.__module__.rpartition(".")[0])
    return callback(remainder, "f8(f8[::1], f8[:, ::1], f8, f8, f8, i8, f8[:, ::1])", cached=ours)


@step
def add_effects(factor: FactorRows, effects: Array, sign: float, d: Array) -> None:
    for a in range(len(effects)):
        own, column = effects[a], factor.columns[a]
        for i in range(d.size):
            d[i] += sign * column[i] * own[factor.codes[i]]


@step
def distances(
    rows: ParabolicRows, factor: FactorRows, change: Array, effects: Array, d: Array
) -> None:
    """d after a change in the coefficients, and with these effects."""
    for i in range(d.size):
        d[i] = factor.base[i]
    for p in range(change.size):
        weight, column = change[p], rows.columns[p]
        for i in range(d.size):
            d[i] += weight * column[i]
    add_effects(factor, effects, 1.0, d)


@step
def cross_products(
    rows: ParabolicRows, factor: FactorRows, values: Array, by_coef: Array, by_effects: Array
) -> None:
    """The transpose of `distances`."""
    for p in range(len(rows.columns)):
        total, column = 0.0, rows.columns[p]
        for i in range(values.size):
            total += column[i] * values[i]
        by_coef[p] = total
    for a in range(len(by_effects)):
        own, column = by_effects[a], factor.columns[a]
        for j in range(own.size):
            own[j] = 0.0
        for i in range(values.size):
            own[factor.codes[i]] += column[i] * values[i]


@inline_step
def precision_at(rows: ParabolicRows, log_sigma: float) -> float:
    return np.exp(-2 * log_sigma) if rows.noise else 1.0
