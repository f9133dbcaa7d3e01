"""Gibbs sampling for the horseshoe and other scale mixtures of normals."""

import math

import numpy as np

from bayesreg.arrays import Array
from bayesreg.problem import LeastSquares, StandardRows
from bayesreg.sample.approximation import Approximation, first_draws
from bayesreg.sample.engine import Chains, Output, Progress, Span
from bayesreg.sample.expansion import expand
from bayesreg.sample.horseshoe import mixture_moves
from bayesreg.sample.horseshoe.block_moves import MOST_LINES
from bayesreg.sample.horseshoe.flat_lines import flat_lines
from bayesreg.sample.horseshoe.mixture_state import (
    ETA,
    LINES,
    PAIR,
    SIGMA,
    SLOPE,
    STATE,
    WALK,
    Chain,
    Joint,
)
from bayesreg.sample.target import States, Target

WARM_UP = (60, 140)
MOST_PAIRS = 60
LARGEST_BLOCK, LARGEST_GRAM = 250, 1000


class Gibbs(Chains):
    """Each chain starts from a draw of the normal approximation, and has a thread to itself."""

    name = "Gibbs"
    STATS = mixture_moves.STATS
    most_thinning = 512

    def __init__(
        self,
        target: Target,
        approximation: Approximation,
        chains: int,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        assert target.mixture is not None
        size, normal = target.size, approximation.normal
        self.target, self.chains, self.passes = target, chains, 4 + size / 2
        self.rows = rows = self._exact_rows(approximation, rng)
        self.parabola = LeastSquares(np.zeros((0, size)), np.zeros(0), 0.0, 0.0)  # of the others
        self.first_thinning = 2 if len(rows.y) * size < 100_000 else 1
        self.groups, self.generators = [slice(k, k + 1) for k in range(chains)], rng.spawn(chains)
        self.plug_ins = target.family.compiled("derivatives"), target.mixture.compiled_density()
        self.columns = np.array(rows.dense.T, order="C")
        self.fits = np.zeros((chains, 2, 3, rows.outputs, len(rows.y)))
        # The block has room for a few more coefficients than the rows can determine.
        most = min(size, LARGEST_BLOCK, rows.outputs * len(rows.y) + 20)
        self.room = [
            (np.empty((most, most)), np.empty((MOST_LINES + 2, most))) for _ in range(chains)
        ]
        self.mirrored = min(size / target.problem.n, 0.9) * target.normal_errors

        logs = np.tile([normal.log_sigma, normal.log_scale], (chains, 1)).T
        starts = first_draws(target, normal, rng, *logs)
        self._start(starts._replace(log_scale=logs[1] + rng.normal(-1, 0.5, chains)))
        self._set(normal.centre[None], normal.log_sigma)
        self.flat_lines = flat_lines(target, self.gram, normal.centre, normal.log_sigma)
        for length in WARM_UP:
            self.retune(self.draw(length, 1, progress, tune=True), progress)

    def _exact_rows(self, approximation: Approximation, rng: np.random.Generator) -> StandardRows:
        return self.target.rows

    def _start(self, starts: States) -> None:
        target, penalty = self.target, self.target.penalty
        self.slopes = slopes = np.zeros(starts.coef.shape, SLOPE)
        slopes["output"], slopes["column"] = np.divmod(np.arange(target.size), len(self.columns))
        for name in ("members", "fixed", "kink", "loc"):
            slopes[name] = getattr(penalty, name)
        slopes["coef"], slopes["weight"], slopes["load"] = starts.coef, penalty.l1**2, 0.1
        sizes = np.abs(starts.coef[:, penalty.group]) * penalty.l1
        slopes["scale"] = sizes + np.exp(starts.log_scale[:, None])
        self.states = [np.zeros(1, STATE) for _ in slopes]
        for state, log_sigma, log_scale in zip(self.states, *starts[1:], strict=True):
            state["log_sigma"], state["log_scale"] = log_sigma, log_scale
            state["slab_precision"] = target.slab**-2
        walks = np.array([(0.5, 1)] * (len(mixture_moves.REACHES) + 3), WALK)
        walks["log_step"][[LINES, SIGMA]] = 0, -math.log(target.problem.n) / 2
        self.walks = [walks.copy() for _ in slopes]

    def retune(self, output: Output, progress: Progress) -> None:
        self.last_tuned = late = output.draws.latest(1 / 2).pooled()
        self.slopes["load"] = np.exp(np.log(self.slopes["load"]).mean(axis=0))
        self._set(late.coef, float(np.median(late.log_sigma)))

    def _set(self, points: Array, log_sigma: float) -> None:
        """Take the likelihood's curvature, and the sizes of the slopes, from these points."""
        target, rows, penalty = self.target, self.rows, self.target.penalty
        root = np.array(expand(target, points, log_sigma)[1].root.T, order="C")
        bends = np.square(root).sum(axis=1) + 1e-200
        errors = np.where(penalty.shrunk, penalty.l1, 1) / np.sqrt(bends[penalty.group])
        effects = points * np.sqrt(bends) / math.exp(log_sigma)  # in standard errors
        squares = np.square(effects)
        squares = penalty.group_sums(squares) / penalty.members[penalty.group]
        usual = np.sqrt(1 + np.square(squares).sum(axis=0) / (squares.sum(axis=0) + 1e-200))
        seen = np.sqrt((squares > 2).mean(axis=0))
        slopes, curvature = self.slopes, np.mean([s["seen_curvature"] for s in self.states])
        slopes["bend"], slopes["error"] = bends, errors
        slopes["usual"] = usual * errors * math.exp(log_sigma)
        slopes["entry"] = np.clip(1.2 * seen, min(30 / target.size, 0.3), 0.8)
        alone, spread = penalty.shrunk & (penalty.members == 1), effects.std(axis=0)
        spread *= alone & (np.abs(effects.mean(axis=0)) < 4 * spread)
        slopes["undecided"] = (
            spread > np.sort(np.r_[spread, np.ones(MOST_LINES + 1)])[-MOST_LINES - 1]
        )
        for state in self.states:
            state["usual_curvature"] = curvature
            state["usual_error"] = np.median(errors[penalty.shrunk])
        self.pairs = _pairs(root, effects, alone / np.sqrt(bends))
        self.gram = root @ root.T if target.size <= LARGEST_GRAM else np.zeros((0, 0))
        y, weights = (np.array(part, float) for part in (rows.y, rows.weights))
        exact = target.normal_errors and not target.grouped
        summed = np.array(self.parabola.root.T, order="C")
        self.joint = Joint(
            *(self.columns, root, y, weights, float(target.family.constant), exact),
            *(summed, float(self.parabola.residual), float(self.parabola.n)),
        )

    def draw(self, count: int, thin: int, progress: Progress, tune: bool = False) -> Output:
        """The moves only add to the predictors, so each run sums them afresh."""
        coef, parabola = np.array(self.slopes["coef"]), self.parabola
        self.fits[:, :, ETA] = self.rows.eta(coef)[:, None]
        self.misfits = np.repeat((parabola.target - coef @ parabola.root.T)[:, None], 2, axis=1)
        return super().draw(count, thin, progress, tune)

    def _advance(self, span: Span, out: States, stats: Array, group: int) -> None:
        size, rank = self.joint.root.shape
        chain = Chain(
            *(self.slopes[group], self.states[group], self.walks[group], self.fits[group]),
            *(self.misfits[group], np.empty(size + MOST_LINES, np.int64), np.empty(rank)),
        )
        mixture_moves.iterate(
            *(*self.plug_ins, self.joint, chain, (self.gram, *self.room[group]), self.pairs),
            *(self.flat_lines, self.target.scales, float(self.mirrored), self.generators[group]),
            *(span, out, stats),
        )


def _pairs(root: Array, effects: Array, inverse_lengths: Array) -> Array:
    """Pair the slopes whose (points, size) effects are largest with those most correlated.

    A signal passes between two such slopes only rarely, unless they trade it in one move.
    """
    effect = np.abs(effects).mean(axis=0)
    leaders = np.argsort(-effect)[:MOST_PAIRS]
    shared = root[leaders] @ root.T
    correlation = shared * inverse_lengths[leaders, None] * inverse_lengths
    larger = effect[leaders, None] > effect
    worth = effect[leaders, None] * correlation**2 * (larger & (np.abs(correlation) > 0.3))
    best = np.argsort(-worth, axis=None)[: min(MOST_PAIRS, effect.size // 2)]
    leader, partner = np.unravel_index(best[worth.flat[best] > 0], worth.shape)
    bends = shared[leader, partner]
    return np.array([*zip(leaders[leader], partner, np.sign(bends), bends, strict=True)], PAIR)
