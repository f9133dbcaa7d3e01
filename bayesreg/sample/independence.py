"""Independence Metropolis: every proposal is made beforehand, so one pass scores them all.

If proposals have the density q whatever the state, the Metropolis-Hastings ratio is that of the
weights posterior / q, the proposal's over the state's. Chains stick where the weight is large, so
q must have the heavier tails. Where the coefficients are normal given the scales, q is the
posterior itself, and the accept step only removes the error of tabulating the scales.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import softmax

from bayesreg.arrays import Array, kernel
from bayesreg.machine import in_threads
from bayesreg.sample.approximation import Approximation
from bayesreg.sample.engine import Engine, Output, Progress
from bayesreg.sample.target import States, Target

# Gives draws, and for each the log of the posterior over its density, but for the likelihood.
Proposer = Callable[[np.random.Generator, int], tuple[States, Array]]

PILOT = 200
PROBE_DISTANCE = 4.0  # in posterior standard deviations
# How far a probe's log weight may exceed the usual one, if HMC can take over and if not.
MOST_TAIL_EXCESS, LAST_RESORT_EXCESS = 1.0, 3.0
# For each row, with `Anchors` and without. With more, the scales' marginal is not exact enough.
MOST_MISFIT, MOST_UNMENDED_MISFIT = 0.25, 0.05


class Independence(Engine):
    """Chains that take or leave proposals which do not depend on their state.

    A pilot sets `acceptance`, the share of proposals that will be taken, and `covers_tails`,
    whether no probe has much more than the usual weight. Exact proposals come without probes.
    """

    most_thinning = 8

    def __init__(
        self,
        target: Target,
        propose: Proposer,
        probes: tuple[States, Array] | None,
        chains: int,
        rng: np.random.Generator,
    ) -> None:
        self.exact = target.conjugate and probes is None
        self.name = "independent draws" if self.exact else "independence Metropolis"
        self.target, self.propose, self.chains, self.rng = target, propose, chains, rng
        self.replaceable = target.in_memory and not self.exact
        draws, base = propose(rng, PILOT)
        if probes is not None:
            draws, base = States.joined([draws, probes[0]]), np.r_[base, probes[1]]
        weights = self._weigh(draws, base)
        self.acceptance, excess = judged(weights, PILOT)
        self.covers_tails = excess < (MOST_TAIL_EXCESS if self.replaceable else LAST_RESORT_EXCESS)
        if self.acceptance:
            if self.exact and self.acceptance < 0.7:  # so few rows that sigma's prior counts
                self.first_thinning, self.most_thinning = math.ceil(2 / self.acceptance), 32
            elif self.replaceable and target.tiny:
                self.first_thinning = 2
            first = rng.choice(PILOT, chains, p=softmax(weights[:PILOT]))
            self.state, self.weights = draws.take(first), weights[first]

    def _weigh(self, draws: States, base: Array) -> Array:
        weights = base + self.target.log_likelihood(draws.coef, draws.log_sigma)
        return np.where(np.isnan(weights), -np.inf, weights)

    def draw(self, count: int, thin: int, progress: Progress) -> Output:
        out, chances = self.unfilled(count), np.empty((self.chains, count))
        batch = math.ceil(2e6 / (self.chains * thin * (self.target.size + 1)))
        for first in range(0, count, batch):
            length = min(batch, count - first) * thin
            draws, base = self.propose(self.rng, self.chains * length)
            weights = np.r_[self.weights, self._weigh(draws, base)]
            held, chance = _accept(
                weights, self.rng.standard_exponential(weights.size), self.chains
            )
            held, draws = held[:, thin - 1 :: thin], States.joined([self.state, draws])
            for whole, part in zip(out, draws, strict=True):
                whole[:, first : first + batch] = part[held]
            chances[:, first : first + batch] = chance[:, thin - 1 :: thin]
            self.state, self.weights = draws.take(held[:, -1]), weights[held[:, -1]]
            progress(length)
        return Output(out, {"acceptance_rate": chances})


def judged(weights: Array, count: int) -> tuple[float, float]:
    """From the log weights of `count` proposals, and then of probes: the share of proposals that
    will be taken, and by how much the heaviest probe exceeds the usual weight."""
    if not np.isfinite(weights[:count].max()):
        return 0.0, math.inf
    pilot = np.sort(weights[:count])
    shares = softmax(pilot)
    # This is the sum of the lesser share over all pairs.
    acceptance = shares @ np.arange(2 * count - 1, 0, -2) / count
    usual = shares @ pilot.clip(-1e300)
    return float(acceptance), float(weights[count:].max(initial=-np.inf) - usual)


@kernel
def _accept(weights: Array, leeway: Array, chains: int) -> tuple[Array, Array]:
    """Which proposal each chain holds after each step, and the chance that each had.

    `weights` has those of the chains' states, then those of the proposals, chain by chain.
    A proposal is taken if it falls short by less than its exponential `leeway`.
    """
    length = weights.size // chains - 1
    held, chances = np.empty((chains, length), np.int64), np.empty((chains, length))
    for chain in range(chains):
        current = chain
        for i in range(length):
            offer = chains + chain * length + i
            chances[chain, i] = math.exp(min(weights[offer] - weights[current], 0.0))
            if weights[offer] + leeway[offer] > weights[current]:
                current = offer
            held[chain, i] = current
    return held, chances


def is_exact(target: Target, approximation: Approximation) -> bool:
    """Whether the approximation is the posterior, but for errors that need no heavier tails."""
    marginal, kinked = approximation.marginal, target.penalty.kink.any()
    if marginal is None or not target.conjugate:
        return False
    if marginal.anchors is None:
        return not kinked and marginal.misfit < MOST_UNMENDED_MISFIT * target.problem.n
    return not (kinked or target.scales.learned) or marginal.misfit < MOST_MISFIT * target.problem.n


def normal_proposer(
    target: Target, approximation: Approximation, heavier: bool = False
) -> tuple[Proposer, tuple[States, Array] | None]:
    """Proposals from the approximation, with the tails of a t distribution unless it is exact."""
    normal, marginal, _ = approximation
    assert marginal is not None
    exact, freedom = is_exact(target, approximation), (5.0 * target.size + 10) / (1 + 2.5 * heavier)
    anchors = marginal.anchors
    tables = [] if anchors is None else anchors.variance_tables(normal)

    def place(
        uniform: Callable, z: Array, log_sigma: Array, log_scale: Array, density: Array
    ) -> tuple[States, Array]:
        if anchors is None:
            coef, volume = normal.coefficients(z, log_sigma, log_scale)
        else:
            precision, mixed, gain = anchors.draw_precision(tables, uniform((len(tables), len(z))))
            coef, volume = anchors.corrected(normal, z, log_sigma, log_scale, precision)
            # The state includes those variances, so their normal density replaces the Laplace one.
            gap = np.abs(coef[:, anchors.places] - anchors.loc)
            volume += gain + np.einsum("ij,ij->i", gap, anchors.kink - mixed * gap / 2)
        squares, draws = np.einsum("ij,ij->i", z, z), States(coef, log_sigma, log_scale)
        fall = squares if exact else (freedom + target.size) * np.log1p(squares / freedom)
        return draws, target.log_prior(draws) + volume + fall / 2 - density

    def propose_some(job: tuple[np.random.Generator, int]) -> tuple[States, Array]:
        rng, count = job
        z = normal.noise(rng, count)
        if not exact:
            z *= np.sqrt(freedom / rng.chisquare(freedom, (count, 1)))
        return place(rng.random, z, *marginal.draw(rng, count, heavy=not exact))

    def propose(rng: np.random.Generator, count: int) -> tuple[States, Array]:
        if count * target.size < 100_000:
            return propose_some((rng, count))
        counts = np.diff(np.linspace(0, count, 5).astype(int)).tolist()
        parts = in_threads(propose_some, zip(rng.spawn(4), counts, strict=True))
        draws, bases = zip(*parts, strict=True)
        return States.joined(list(draws)), np.concatenate(bases)

    medians = partial(np.full, fill_value=0.5)
    return propose, None if exact else place(medians, *probe_points(approximation))


def probe_points(approximation: Approximation) -> tuple[Array, Array, Array, Array]:
    """The likeliest points at which one coefficient, or sigma, is far out on either side.

    A few thousand proposals cannot show that the posterior has a heavier tail there. Returns their
    coordinates, log_sigma, log_scale, and the log density with which those two are proposed.
    """
    normal, marginal, _ = approximation
    assert marginal is not None
    directions = np.zeros((len(normal.centre) + marginal.scales.free_sigma, len(normal.basis) + 1))
    directions[: len(normal.centre), :-1] = (normal.basis / normal.sd).T
    directions[len(normal.centre) :, -1] = 1
    sds = PROBE_DISTANCE * np.vstack([directions, -directions])
    return sds[:, :-1], *marginal.probes(sds[:, -1])
