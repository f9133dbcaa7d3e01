"""Hamiltonian Monte Carlo for penalty priors, in the coordinates of the normal approximation."""

import math
from itertools import pairwise

import numpy as np

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.machine import require_memory
from bayesreg.sample.approximation import Approximation, refit
from bayesreg.sample.engine import Chains, Output, Progress, Span, latest, pooled
from bayesreg.sample.hmc import leapfrog
from bayesreg.sample.hmc.leapfrog import Arrays, Chart
from bayesreg.sample.hmc.products import compressed, tiled
from bayesreg.sample.hyperprior import implied_scale, rate_at
from bayesreg.sample.normal import Normal
from bayesreg.sample.target import Draws, Target

GROUP = 8  # chains that share a matrix product
MOST_WINDOWS = 6


class LockstepHMC(Chains):
    """Warm-up tunes the step size, and refits the approximation until the chains agree with it."""

    name = "lockstep HMC"
    STATS = leapfrog.STATS
    most_thinning = 32
    chart: Chart

    def __init__(
        self,
        target: Target,
        approximation: Approximation,
        chains: int,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        if not 1e-15 < target.problem.unit < 1e15:  # the force is in single precision
            raise InputError(
                f"the outcome has an sd of {target.problem.unit:.1e}, and this model's sampler "
                "needs one from 1e-15 to 1e15. Give the outcome in other units."
            )
        self.target, self.chains = target, chains
        count = max(min(chains, 2), math.ceil(chains / GROUP))
        edges = np.linspace(0, chains, count + 1).astype(int)
        self.groups = [slice(*ends) for ends in pairwise(edges)]
        self.generators = rng.spawn(count)
        self.plug_ins = target.family.compiled_log_likelihood(), target.family.compiled_force()
        self.sparse = compressed(target.rows.Z) if target.rows.sparse else None
        first_step = math.log(min(1.0, 1.5 * (target.size + 1) ** -0.25))
        self.tuning = np.tile([first_step, first_step, math.pi / 2], (count, 1))

        normal, (u, w) = (
            approximation.normal,
            _first_scales(target, approximation, rng, max(chains, 1000)),
        )
        self._chart(normal, u, w, None)
        z = normal.noise(rng, chains)
        self._locate(
            Draws(normal.coefficients(z, u[:chains], w[:chains])[0], u[:chains], w[:chains])
        )
        self._warm_up(math.ceil(250 / chains), progress)
        # Short steps come from kinks or walls, with which a single round seldom passes the check.
        self.first_thinning = 1 if math.exp(self.tuning[0, 0]) > 0.8 else 2

    def draw(self, count: int, thin: int, progress: Progress, tune: bool = False) -> Output:
        draws, stats = super().draw(count, thin, progress, tune)
        self.passes = stats["n_steps"].mean() + 2
        self.pulls = np.stack([stats.pop("pull_u"), stats.pop("pull_w")], axis=-1)
        counted = {"diverging": stats["diverging"] > 0, "n_steps": stats["n_steps"].astype(int)}
        return Output(draws, stats | counted)

    def retune(self, output: Output, progress: Progress) -> None:
        self._adapt(latest(output.draws, 1 / 2))
        self._tune_step(50, progress)

    def _warm_up(self, length: int, progress: Progress) -> None:
        for window in range(MOST_WINDOWS):
            draws = self._tune_step(max(length, 16) * 2**window, progress)
            if self._adapt(latest(draws, 2 / 3)):
                break
        self._tune_step(max(length, 16), progress)

    def _tune_step(self, length: int, progress: Progress) -> Draws:
        draws = self.draw(length, 1, progress, tune=True).draws
        self.tuning[:, :2] = self.tuning[:, 1].mean()
        return draws

    def _adapt(self, draws: Draws) -> bool:
        """Fit the coordinates to (chain, draw) draws, and say whether they were close already."""
        old, flat = self.chart, pooled(draws)
        recent = Draws(*(part[:: math.ceil(len(part) / 400)] for part in flat))
        position = self._position(recent)
        drift, reach = np.abs(position.mean(axis=0)), _reach(position, old.normal)
        # Near separation no coordinates fit, and it must do that the trajectories are long enough.
        covered = reach < max(2.5, 1.25 * self.tuning[0, 2] / (math.pi / 2))
        close = drift[-2:].max() < 1 and np.square(drift).mean() < 0.3 and covered
        pulls = self.pulls[:, -draws.u.shape[1] :].std(axis=(0, 1))
        if close and math.exp(self.tuning[0, 0]) > 0.5:
            normal = old.normal
        else:
            normal = refit(self.target, recent)
        self._chart(normal, flat.u, flat.w, old.spread / np.maximum(pulls, 1e-3))
        self._locate(Draws(*(part[:, -1] for part in draws)))
        self.tuning[:, 2] = math.pi / 2 * _reach(self._position(recent), normal)
        return bool(close)

    def _chart(self, normal: Normal, u: Array, w: Array, stiffness: Array | None) -> None:
        """Lay out the coordinates. `stiffness` is the scales' spread with all else held."""
        target, scales = self.target, self.target.scales
        places = _straightened(target, normal, u, w)
        spread = np.maximum(places.std(axis=0), 0.1 / math.sqrt(normal.n + target.size))
        if stiffness is not None:
            spread = np.sqrt(spread * np.minimum(stiffness, spread))
        spread *= scales.free_sigma, scales.learned
        if getattr(self, "chart", None) is None or normal is not self.chart.normal:
            self.exact, self.rough = _arrays(target, normal, False), _arrays(target, normal, True)
        self.chart = Chart(scales, normal, np.median(places, axis=0), spread)

    def _position(self, draws: Draws) -> Array:
        chart = self.chart
        places = _straightened(self.target, chart.normal, draws.u, draws.w) - chart.origin
        places /= np.where(chart.spread > 0, chart.spread, np.inf)
        return np.c_[chart.normal.coordinates(*draws), places]

    def _locate(self, draws: Draws) -> None:
        self.position = np.ascontiguousarray(self._position(draws), np.float32)

    def _advance(self, span: Span, out: Array, group: int) -> None:
        leapfrog.iterate(
            *self.plug_ins,
            *(self.chart, self.exact, self.rough, self.sparse),
            *(self.position[self.groups[group]], self.tuning[group], self.generators[group]),
            *(span, out[self.groups[group]]),
        )


def _first_scales(
    target: Target, approximation: Approximation, rng: np.random.Generator, count: int
) -> tuple[Array, Array]:
    """Overdispersed draws of u and w."""
    normal, scales = approximation.normal, target.scales
    if approximation.marginal is not None:
        u, w, _ = approximation.marginal.draw(rng, count, heavy=True)
        # Near separation, a stand-in can be sure of a scale at which it does not hold.
        if target.squares is not None or not scales.learned or abs(np.median(w) - normal.w) < 0.5:
            return u, w
    u = normal.u + scales.free_sigma * rng.standard_normal(count) / math.sqrt(2 * normal.n)
    if scales.learned:
        return u, normal.w + rng.standard_normal(count) / math.sqrt(2 * target.size)
    return u, implied_scale(scales, u)[0]


def _straightened(target: Target, normal: Normal, u: Array, w: Array) -> Array:
    """The (count, 2) values of a `Chart`'s v and x."""
    both = target.scales.free_sigma and target.scales.learned
    return np.c_[u - np.log(normal.total_misfit(w - u)) / 2 if both else u, w - u]


def _reach(position: Array, normal: Normal) -> float:
    """How many times wider than a standard normal the draws are, where they are widest."""
    z = position - position.mean(axis=0)
    # A direction is found on one half of the chains and measured on the other, or noise would win.
    seen, unseen = z[: len(z) // 2], z[len(z) // 2 :]
    direction = seen[np.square(seen).sum(axis=1).argmax()]
    for _ in range(6):
        direction = seen @ direction @ seen
        direction /= np.linalg.norm(direction) + 1e-300
    r = len(normal.basis)
    gaps = z[:, :r] @ normal.basis + (z[:, r:-2] * normal.rest if normal.rest.size else 0)
    noise = 1 + math.sqrt(math.log(gaps.shape[1] + 1) / len(z))
    single = (gaps.std(axis=0) / normal.sd).max(initial=0) / noise
    return float(max(1, (unseen @ direction).std(), single, z[:, -2:].std(axis=0).max()))


def _arrays(target: Target, normal: Normal, rough: bool) -> Arrays:
    """For the rough force, or for the exact density, which needs each product one way only."""
    rows, penalty, eta = target.rows, target.penalty, target.rows.eta(normal.centre)
    dtype, none = np.float32 if rough else np.float64, np.zeros((0, 0))
    matrix = none if rows.sparse else rows.Z
    require_memory(16 * matrix.size + 400 * eta.size, "Sampling", "Use fewer rows or chains.")
    # Multiplied out beforehand, nearly collinear columns do not cancel in single precision.
    if direct := rough and rows.outputs == 1 and normal.basis.size > 0 and not rows.sparse:
        matrix = matrix @ normal.basis.T
    # Residuals keep their digits there too, where y and eta would not.
    y, eta = (rows.y - eta[0], 0 * eta) if target.family.has_sigma else (rows.y, eta)
    pairs = [(normal.basis, normal.basis.T), (normal.overlap, normal.overlap.T), (matrix, matrix.T)]
    if not rough:
        pairs = [(normal.basis, none), (none, none), (none, matrix.T)]
    vectors = [normal.rest, normal.data, normal.prior, normal.pull, normal.centre - penalty.loc]
    sharpness = 1 / (normal.sd * rate_at(target.scales, normal.w)[0])
    vectors += (penalty.l1, penalty.l2, penalty.fixed, sharpness, eta, y, rows.weights)
    return Arrays._make(
        [
            *((tiled(forth, dtype), tiled(back, dtype)) for forth, back in pairs),
            direct,
            *(np.array(vector, dtype, order="C") for vector in vectors),
            float(target.family.constant),
        ]
    )
