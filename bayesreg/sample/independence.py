"""Independence Metropolis: every proposal is made beforehand, so one pass scores them all.

Where the coefficients are normal given the scales, the proposals are the posterior itself, and
the accept step only removes the error of tabulating the scales.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from bayesreg.arrays import Array
from bayesreg.machine import in_threads
from bayesreg.sample.approximation import Approximation
from bayesreg.sample.engine import Engine, Output, Progress
from bayesreg.sample.target import Draws, Target

# Gives draws, and for each the log of the posterior over its density, but for the likelihood.
Proposer = Callable[[np.random.Generator, int], tuple[Draws, Array]]

PILOT = 200
PROBE_DISTANCE = 4.0  # in posterior standard deviations
# In log density, where HMC can take over and where it cannot.
MOST_TAIL_EXCESS, LAST_RESORT_EXCESS = 1.0, 3.0


class Independence(Engine):
    """Chains that take or leave proposals which do not depend on their state."""

    most_thinning = 8

    def __init__(
        self,
        target: Target,
        propose: Proposer,
        probes: tuple[Draws, Array] | None,
        chains: int,
        rng: np.random.Generator,
    ) -> None:
        self.name = "independent draws" if target.conjugate else "independence Metropolis"
        self.target, self.propose, self.chains, self.rng = target, propose, chains, rng
        self.replaceable = target.in_memory and not target.conjugate
        draws, base = propose(rng, PILOT)
        if probes is not None:
            draws, base = joined([draws, probes[0]]), np.r_[base, probes[1]]
        weights = self._weigh(draws, base)
        pilot, self.acceptance, self.covers_tails = weights[:PILOT], 0.0, False
        if np.isfinite(pilot.max()):
            shares = softmax(pilot)
            self.acceptance = float(np.minimum.outer(shares, shares).sum() / PILOT)
            excess = MOST_TAIL_EXCESS if self.replaceable else LAST_RESORT_EXCESS
            self.covers_tails = bool((weights[PILOT:] < shares @ pilot.clip(-1e300) + excess).all())
            if target.conjugate and self.acceptance < 0.7:  # so few rows that sigma's prior counts
                self.first_thinning, self.most_thinning = math.ceil(2 / self.acceptance), 32
            first = rng.choice(PILOT, chains, p=shares)
            self.state, self.weights = Draws(*(part[first] for part in draws)), pilot[first]

    def _weigh(self, draws: Draws, base: Array) -> Array:
        weights = base + self.target.log_likelihood(draws.coef, draws.u)
        return np.where(np.isnan(weights), -np.inf, weights)

    def draw(self, count: int, thin: int, progress: Progress) -> Output:
        shape = (self.chains, count)
        out = Draws(np.empty((*shape, self.target.size)), np.empty(shape), np.empty(shape))
        chances = np.empty(shape)
        batch = math.ceil(2e6 / (self.chains * thin * (self.target.size + 1)))
        for first in range(0, count, batch):
            length = min(batch, count - first) * thin
            draws, base = self.propose(self.rng, self.chains * length)
            weights = np.r_[self.weights, self._weigh(draws, base)]
            held, chance = _accept(weights, self.chains, self.rng)
            held, draws = held[:, thin - 1 :: thin], joined([self.state, draws])
            for whole, part in zip(out, draws, strict=True):
                whole[:, first : first + batch] = part[held]
            chances[:, first : first + batch] = chance[:, thin - 1 :: thin]
            self.state = Draws(*(part[held[:, -1]] for part in draws))
            self.weights = weights[held[:, -1]]
            progress(length)
        return Output(out, {"acceptance_rate": chances})


def joined(parts: list[Draws], axis: int = 0) -> Draws:
    return Draws(*(np.concatenate(arrays, axis=axis) for arrays in zip(*parts, strict=True)))


def _accept(weights: Array, chains: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Which proposal each chain holds after each step, and the chance that each had.

    `weights` has those of the chains' states, then those of the proposals, chain by chain.
    """
    offers = np.arange(chains, weights.size).reshape(chains, -1)
    held, known = offers.tolist(), weights.tolist()
    bars = (weights + rng.standard_exponential(weights.size)).tolist()
    for current, chain in enumerate(held):
        for i, offer in enumerate(chain):
            chain[i] = current = offer if bars[offer] > known[current] else current
    before = np.c_[np.arange(chains), np.array(held)]
    return before[:, 1:], np.exp(np.minimum(weights[offers] - weights[before[:, :-1]], 0))


def normal_proposer(
    target: Target, approximation: Approximation
) -> tuple[Proposer, tuple[Draws, Array] | None]:
    """Proposals from the approximation, with the tails of a t distribution unless it is exact."""
    normal, marginal, _ = approximation
    assert marginal is not None
    exact, freedom = target.conjugate, 5.0 * target.size + 10

    def place(z: Array, u: Array, w: Array, density: Array) -> tuple[Draws, Array]:
        coef, volume = normal.coefficients(z, u, w)
        squares, draws = np.einsum("ij,ij->i", z, z), Draws(coef, u, w)
        fall = squares if exact else (freedom + target.size) * np.log1p(squares / freedom)
        return draws, target.log_prior(draws) + volume + fall / 2 - density

    def propose_some(job: tuple[np.random.Generator, int]) -> tuple[Draws, Array]:
        rng, count = job
        z = normal.noise(rng, count)
        if not exact:
            z *= np.sqrt(freedom / rng.chisquare(freedom, (count, 1)))
        return place(z, *marginal.draw(rng, count, heavy=not exact))

    def propose(rng: np.random.Generator, count: int) -> tuple[Draws, Array]:
        if count * target.size < 100_000:
            return propose_some((rng, count))
        counts = np.diff(np.linspace(0, count, 5).astype(int)).tolist()
        parts = list(in_threads(propose_some, zip(rng.spawn(4), counts, strict=True)))
        return joined([draws for draws, _ in parts]), np.concatenate([base for _, base in parts])

    if exact:
        return propose, None
    z = probe_coordinates(approximation)
    u, w, density = (np.full(len(z), part) for part in marginal.middle(heavy=True))
    return propose, place(z, u, w, density)


def probe_coordinates(approximation: Approximation) -> Array:
    """The likeliest points at which one coefficient is far out, on either side.

    A few thousand proposals cannot show that the posterior has a heavier tail there.
    """
    normal = approximation.normal
    z = PROBE_DISTANCE * (normal.basis / normal.sd).T
    return np.vstack([z, -z])
