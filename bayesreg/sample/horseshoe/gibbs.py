"""Gibbs sampling for the horseshoe and other scale mixtures of normals."""

import math

import numpy as np

from bayesreg.arrays import Array
from bayesreg.sample.approximation import Approximation
from bayesreg.sample.engine import Chains, Output, Progress, Span, latest, pooled
from bayesreg.sample.expansion import expand
from bayesreg.sample.horseshoe import mixture_moves
from bayesreg.sample.horseshoe.mixture_state import Chain, Setting, new_chain
from bayesreg.sample.target import Target

WARM_UP = (100, 200)
MOST_RIVALS = 60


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
        self.plug_ins = target.family.compiled_derivatives(), target.mixture.compiled_density()
        self.columns = np.array(target.rows.dense.T, order="C")
        u, w = np.full(chains, normal.u), np.full(chains, normal.w)
        starts = normal.coefficients(normal.noise(rng, chains), u, w)[0]
        self.states = [
            self._start(coef, normal.u, normal.w + rng.normal(-1, 0.5)) for coef in starts
        ]
        self._set(normal.centre[None], normal.u)
        for length in WARM_UP:
            self.retune(self.draw(length, 1, progress, tune=True), progress)

    def _start(self, coef: Array, u: float, w: float) -> Chain:
        scale = np.abs(coef) * self.target.penalty.l1 + math.exp(w)
        return new_chain(coef.copy(), scale, u, w, self.target.rows.eta(coef).shape)

    def retune(self, output: Output, progress: Progress) -> None:
        late = pooled(latest(output.draws, 1 / 2))
        self._set(late.coef, float(np.median(late.u)))

    def _set(self, points: Array, u: float) -> None:
        """Take the likelihood's curvature from around these points."""
        target, rows, penalty = self.target, self.target.rows, self.target.penalty
        root = np.array(expand(target, points, u)[1].root.T, order="C")
        lengths = np.sqrt(np.square(root).sum(axis=1) + 1e-200)
        noise = np.where(penalty.shrunk, penalty.l1, 1) / lengths
        rivals = _rivals(root * (penalty.shrunk / lengths)[:, None], points * lengths)
        y, weights, offset = (np.array(part, float) for part in (rows.y, rows.weights, rows.offset))
        places = np.c_[np.divmod(np.arange(target.size), len(self.columns))]
        self.setting = Setting(
            *(self.columns, places, y, weights, offset, float(target.family.constant)),
            *(root, noise, penalty.l1**2, penalty.fixed, penalty.loc, rivals),
            *(target.family.quadratic, float(target.slab), target.scales),
        )

    def _advance(self, span: Span, out: Array, group: int) -> None:
        chain, rng = self.states[group], self.generators[group]
        mixture_moves.iterate(*self.plug_ins, self.setting, chain, rng, span, out[group])


def _rivals(directions: Array, effects: Array) -> Array:
    """Pair the slopes whose (points, size) effects are largest with those most correlated.

    A signal passes between two such slopes only rarely, unless they trade it in one move.
    """
    effect = np.abs(effects).mean(axis=0)
    leaders = np.argsort(-effect)[:MOST_RIVALS]
    correlation = directions[leaders] @ directions.T
    larger = effect[leaders, None] > effect
    worth = effect[leaders, None] * correlation**2 * (larger & (np.abs(correlation) > 0.3))
    best = np.argsort(-worth, axis=None)[: min(MOST_RIVALS, effect.size // 2)]
    leader, rival = np.unravel_index(best[worth.flat[best] > 0], worth.shape)
    return np.c_[leaders[leader], rival, np.where(correlation[leader, rival] > 0, 1, -1)]
