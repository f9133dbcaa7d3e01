"""What the run loop asks of an engine, and how Markov chains share the threads."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.machine import in_threads
from bayesreg.sample.target import States, Target

Progress = Callable[[int], object]  # is told of each number of iterations that all chains have made
Span = tuple[int, int, int, bool]  # first and last iteration, thinning, and whether to tune

STRETCH = 0.2  # seconds
UNTIMED_CELLS = 1e7  # of the first stretch, in which the pace is still unknown
# A small problem gets a fixed number of passes over its rows, which take a few seconds. They are
# counted and not timed, so that a seed gives the same result on a busy machine.
SMALL_CELLS, PASSES, PASSES_FOR_A_DRAW = 1000, 400_000, 400


class Output(NamedTuple):
    """(chain, draw, ...) draws, and the sampler's statistics under ArviZ's names."""

    draws: States
    stats: dict[str, Array]


class Engine(ABC):
    """Chains that are ready to draw from a target.

    Attributes
    ----------
    name
        The method, in words.
    first_thinning, most_thinning
        How many iterations for each draw are worth trying at first, and before giving up.
    replaceable
        Whether a slower and surer engine stands behind this one.
    """

    name: str
    target: Target
    chains: int
    first_thinning = 1
    most_thinning: int
    replaceable = False
    _pace = 0.0  # seconds for each iteration, once that is known

    @abstractmethod
    def draw(self, count: int, thin: int, progress: Progress) -> Output:
        """Advance each chain by `count * thin` iterations, and keep every `thin`-th."""

    def retune(self, output: Output, progress: Progress) -> None:  # noqa: B027
        """Learn from draws that mixed badly."""

    def unfilled(self, count: int) -> States:
        shape = (self.chains, count)
        return States(np.empty((*shape, self.target.size)), np.empty(shape), np.empty(shape))

    def _segments(self, iterations: int) -> Iterator[tuple[int, int]]:
        """Short stretches, between which Ctrl-C is heard."""
        first, cells = 0, self.target.row_count * self.target.size * self.chains
        untimed = max(2, int(UNTIMED_CELLS / max(cells, 1)))
        while first < iterations:
            length = math.ceil(STRETCH / self._pace) if self._pace else untimed
            last, start = min(first + length, iterations), time.perf_counter()
            yield first, last
            self._pace = (time.perf_counter() - start) / (last - first)
            first = last


class Chains(Engine):
    """Groups of Markov chains, each with its own generator, so that threads change no draw."""

    STATS: ClassVar[np.dtype]
    groups: list[slice]
    _spent, passes = 0.0, 1.0  # so far, and in each iteration

    @abstractmethod
    def _advance(self, span: Span, out: States, stats: Array, group: int) -> None:
        """Advance a group, and fill in its (chain, draw) states and `STATS` records."""

    def draw(self, count: int, thin: int, progress: Progress, tune: bool = False) -> Output:
        self._spend(count, thin)
        out, stats = self.unfilled(count), np.empty((self.chains, count), self.STATS)

        def advance(span: Span, group: int) -> None:
            own = self.groups[group]
            self._advance(span, out.take(own), stats[own], group)

        for first, last in self._segments(count * thin):
            list(in_threads(partial(advance, (first, last, thin, tune)), range(len(self.groups))))
            progress(last - first)
        return Output(out, {name: stats[name].copy() for name in self.STATS.names or ()})

    def _spend(self, count: int, thin: int) -> None:
        """Let a small problem go on until it converges, or refuse it once that looks hopeless."""
        if len(self.target.rows.y) * self.target.size > SMALL_CELLS:
            return
        self.most_thinning, self._spent = PASSES, self._spent + count * thin * self.passes
        if self._spent > max(PASSES, PASSES_FOR_A_DRAW * count):
            raise InputError(
                "the sampler cannot explore this posterior: a few rows all but decide it. That "
                "happens with a wild predictor value, with huge weights on few rows, or with as "
                "many slopes as rows. Correct such values or weights, use fewer terms, or give the "
                "prior a scale=."
            )
