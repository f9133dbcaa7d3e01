"""The mean of y and its changes, averaged over rows, at each of a fit's parameter vectors."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.machine import in_threads
from bayesreg.predict.population import Population, dense
from bayesreg.results.mixture import BLOCK_CELLS, Draws, RowBatch

_NUDGE = 1e-7


class Tangent(NamedTuple):
    """How some columns of X change with a variable: (rows, columns), or None for one to one.

    A column of rates beyond those of `columns` is the offset's. A variable that enters a
    group-level term or a smooth has `ends` instead: values just below and above each row's own.
    """

    columns: Array
    rates: Array | None = None
    ends: tuple[Array, Array] | None = None


class Switch(NamedTuple):
    """A column of X that has only two values."""

    column: int
    low: float
    high: float


def average_mean(probes: Draws, block: Block, shares: Array) -> Array:
    """(probes, outputs): the mean of y, averaged over the rows."""
    if probes.linear and not probes.groups:
        block, shares = _middle_row(block, shares), np.ones(1)
    parts = probes.visit(block, lambda part: _means(probes, part) @ shares[part.place])
    return np.reshape(sum(parts), (len(probes), -1))


def _means(probes: Draws, part: RowBatch, shift: Any = None) -> Array:
    """At each probe's eta plus a shift, averaged over the effects of new groups."""
    eta = part.mixture.at.eta
    return probes.mean(eta if shift is None else eta + shift, part.sd)


def average_secant(probes: Draws, rows: Population, name: str, ends: tuple[Array, Array]) -> Array:
    """(probes, means) average derivative of the mean, through all that a variable changes."""
    below, above = (rows.with_values(name, values) for values in ends)
    shares = rows.shares / (ends[1] - ends[0])

    def rise(part: RowBatch) -> Array:
        there = above.take(part.place)
        higher = probes.mean(probes.mixture(there).at.eta, probes.sd(there))
        return (higher - _means(probes, part)) @ shares[part.place]

    return np.reshape(sum(probes.visit(below, rise)), (len(probes), -1))


def _middle_row(block: Block, shares: Array) -> Block:
    """Where y is eta plus noise, the average row stands for all of them."""
    offset = None if block.offset is None else np.atleast_1d(shares @ block.offset)
    return Block((shares @ block.X)[None], np.zeros(1), np.ones(1), offset)


def average_slopes(
    probes: Draws, rows: Population, tangents: Mapping[str, Tangent]
) -> dict[str, Array]:
    """Each variable's (probes, outputs) average derivative of the mean, in one pass for all."""
    if not tangents:
        return {}
    block, width = rows.block, sum(len(tangent.columns) for tangent in tangents.values())
    if 0 < width < probes.family.outputs**2 and not probes.groups:
        return _class_slopes(probes, rows, tangents)
    own = [tangent.rates for tangent in tangents.values() if tangent.rates is not None]
    rates = np.column_stack([np.ones(len(block)), *own]) * rows.shares[:, None]
    if probes.linear:
        gains = np.broadcast_to(rates.sum(axis=0), (1, len(probes), 1, rates.shape[1]))
    else:
        gains = np.asarray(
            sum(probes.visit(block, lambda part: _gains(probes, part, rates[part.place])))
        )
    coefs, start, slopes = _coefficients(probes), 1, {}
    for name, (columns, own_rates, _) in tangents.items():
        if own_rates is None:
            own_gains = gains[..., :1]
        else:
            own_gains = gains[..., start : (start := start + own_rates.shape[1])]
        of_columns, of_offset = np.split(own_gains, [len(columns)], axis=-1)
        slopes[name] = np.einsum("mskc,smc->sk", of_columns, coefs[..., columns])
        slopes[name] += of_offset.sum(axis=(0, 3))
    return slopes


def _gains(probes: Draws, part: RowBatch, rates: Array) -> Array:
    """(outputs, probes, means, rates): how each eta moves each mean, summed with the rates."""
    family, eta = part.mixture.family, part.mixture.at.eta
    size = _NUDGE * (np.abs(eta).max() if probes.back else 1.0)  # eta then has the units of y
    nudges, means = size * np.eye(family.outputs)[..., None], _means(probes, part)
    rises = np.array([_means(probes, part, nudge) - means for nudge in nudges]) / size
    gains = rises.reshape(-1, len(rates)) @ rates
    return gains.reshape(family.outputs, len(eta), family.means, -1)


def _class_slopes(
    probes: Draws, rows: Population, tangents: Mapping[str, Tangent]
) -> dict[str, Array]:
    """As `average_slopes`, for classes that are too many to nudge one by one.

    With p = softmax(w(eta)) and q = p w'(eta), a column with the slopes b moves p_k at the rate
    q_k b_k - p_k sum(q b).
    """
    family: Any = probes.family
    ones, ends = np.ones(len(rows.block)), np.cumsum([len(x.columns) for x in tangents.values()])
    columns = np.concatenate([x.columns for x in tangents.values()])
    rates = np.column_stack([ones if x.rates is None else x.rates for x in tangents.values()])
    rates *= rows.shares[:, None]

    def by_column(start: int) -> Array:
        # A few draws meet many rows, so that the sums over the rows are matrix products.
        some = probes.take(np.arange(start, min(start + size, len(probes))))
        b = _coefficients(some)[..., columns]

        def summed(part: RowBatch) -> Array:
            eta, own = np.ascontiguousarray(part.mixture.at.eta), rates[part.place]
            p = family.mean(eta)
            q = p * (family.log_weights(eta + _NUDGE) - family.log_weights(eta))
            return ((q @ own) * b - p @ ((q.swapaxes(1, 2) @ b) * own)) / _NUDGE

        return np.asarray(sum(some.visit(rows.block, summed, len(some) * columns.size)))

    size = max(BLOCK_CELLS // (max(family.outputs, columns.size) * len(ones)), 1)
    found = np.concatenate(list(in_threads(by_column, range(0, len(probes), size))))
    return dict(zip(tangents, (x.sum(-1) for x in np.split(found, ends[:-1], -1)), strict=True))


def average_switches(
    probes: Draws, rows: Population, switches: Mapping[str, Switch]
) -> dict[str, Array]:
    """Each switch's (probes, outputs) average change from low to high, in one pass for all."""
    if not switches:
        return {}
    columns = np.array([switch.column for switch in switches.values()])
    low, high = np.array([switch[1:] for switch in switches.values()], float).T
    jumps = np.moveaxis(_coefficients(probes)[..., columns] * (high - low), -1, 0)
    shares = rows.shares

    def changes(part: RowBatch) -> Array:
        # Every row is at one of the two values already, so only the other needs computing.
        signs = np.where(dense(part.rows.X[:, columns]) == low, 1.0, -1.0).T
        means = _means(probes, part)
        return np.array(
            [
                (_means(probes, part, probes.by_draw(np.outer(sign, jump.T))) - means)
                @ (sign * shares[part.place])
                for jump, sign in zip(jumps, signs, strict=True)
            ]
        )

    if not probes.linear:
        jumps = np.reshape(sum(probes.visit(rows.block, changes)), (*jumps.shape[:2], -1))
    return dict(zip(switches, jumps, strict=True))


def _coefficients(probes: Draws) -> Array:
    """(probes, outputs, columns of X)."""
    coefs = probes.coefs.reshape(len(probes), probes.family.outputs, -1)
    return coefs[..., int(probes.encoder.intercept) :]
