"""Gibbs sampling for the horseshoe and other scale mixtures of normals."""

import math

import numpy as np

from bayesreg.arrays import Array
from bayesreg.sample.approximation import Approximation
from bayesreg.sample.engine import Chains, Output, Progress, Span
from bayesreg.sample.expansion import expand
from bayesreg.sample.horseshoe import mixture_moves
from bayesreg.sample.horseshoe.mixture_state import TAU, Chain, Joint, new_chain
from bayesreg.sample.target import States, Target

WARM_UP = (100, 200)
MOST_PAIRS = 60


class Gibbs(Chains):
    """Each chain starts from a draw of the normal approximation, and has a thread to itself."""

    name = "Gibbs"
    STATS = mixture_moves.STATS
    first_thinning = 2
    most_thinning = 256

    def __init__(
        self,
        target: Target,
        approximation: Approximation,
        chains: int,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        assert target.mixture is not None
        self.passes = 10 + target.size
        self.target, self.chains, normal = target, chains, approximation.normal
        self.groups, self.generators = [slice(k, k + 1) for k in range(chains)], rng.spawn(chains)
        self.plug_ins = target.family.compiled("derivatives"), target.mixture.compiled_density()
        self.columns = np.array(target.rows.dense.T, order="C")
        logs = np.array([normal.log_sigma, normal.log_scale])
        starts = normal.draw(rng, *np.tile(logs, (chains, 1)).T).coef
        self.states = [self._start(coef, logs + np.r_[0, rng.normal(-1, 0.5)]) for coef in starts]
        self._set(normal.centre[None], normal.log_sigma)
        for length in WARM_UP:
            self.retune(self.draw(length, 1, progress, tune=True), progress)

    def _start(self, coef: Array, logs: Array) -> Chain:
        penalty = self.target.penalty
        scale = np.abs(coef[penalty.group]) * penalty.l1 + math.exp(logs[TAU])
        np.divide(1, penalty.kink, out=scale, where=penalty.kink > 0)
        return new_chain(coef.copy(), scale, logs, self.target.rows.eta(coef).shape)

    def retune(self, output: Output, progress: Progress) -> None:
        late = output.draws.latest(1 / 2).pooled()
        self._set(late.coef, float(np.median(late.log_sigma)))

    def _set(self, points: Array, log_sigma: float) -> None:
        """Take the likelihood's curvature from around these points."""
        target, rows, penalty = self.target, self.target.rows, self.target.penalty
        root = np.array(expand(target, points, log_sigma)[1].root.T, order="C")
        lengths = np.sqrt(np.square(root).sum(axis=1) + 1e-200)
        errors = np.where(penalty.shrunk, penalty.l1, 1) / lengths[penalty.group]
        alone = penalty.shrunk & (penalty.members == 1)
        pairs = _pairs(root * (alone / lengths)[:, None], points * lengths)
        y, weights, offset = (np.array(part, float) for part in (rows.y, rows.weights, rows.offset))
        places = np.c_[*np.divmod(np.arange(target.size), len(self.columns)), penalty.members]
        self.joint = Joint(
            *(self.columns, places, y, weights, offset, float(target.family.constant)),
            *(root, errors, penalty.l1**2, penalty.fixed, penalty.kink, penalty.loc, pairs),
            *(target.normal_errors, float(target.slab), target.scales),
        )

    def _advance(self, span: Span, out: States, stats: Array, group: int) -> None:
        chain, rng = self.states[group], self.generators[group]
        mixture_moves.iterate(*self.plug_ins, self.joint, chain, rng, span, out, stats)


def _pairs(directions: Array, effects: Array) -> Array:
    """Pair the slopes whose (points, size) effects are largest with those most correlated.

    A signal passes between two such slopes only rarely, unless they trade it in one move.
    """
    effect = np.abs(effects).mean(axis=0)
    leaders = np.argsort(-effect)[:MOST_PAIRS]
    correlation = directions[leaders] @ directions.T
    larger = effect[leaders, None] > effect
    worth = effect[leaders, None] * correlation**2 * (larger & (np.abs(correlation) > 0.3))
    best = np.argsort(-worth, axis=None)[: min(MOST_PAIRS, effect.size // 2)]
    leader, partner = np.unravel_index(best[worth.flat[best] > 0], worth.shape)
    return np.c_[leaders[leader], partner, np.where(correlation[leader, partner] > 0, 1, -1)]
