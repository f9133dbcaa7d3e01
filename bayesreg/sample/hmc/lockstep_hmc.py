"""Hamiltonian Monte Carlo for penalty priors, in the coordinates of the normal approximation."""

import math
from itertools import pairwise

import numpy as np

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.sample.approximation import Approximation, first_draws, refit
from bayesreg.sample.engine import Chains, Output, Progress, Span
from bayesreg.sample.hmc import leapfrog
from bayesreg.sample.hmc.leapfrog import Walkers
from bayesreg.sample.hmc.operands import Chart, operands
from bayesreg.sample.hmc.products import compressed
from bayesreg.sample.hyperprior import implied_scale
from bayesreg.sample.normal import Normal
from bayesreg.sample.target import States, Target

GROUP = 8  # chains that share a matrix product
MOST_WINDOWS = 6


class LockstepHMC(Chains):
    """Warm-up tunes the step size, and refits the approximation until the chains agree with it."""

    name = "lockstep HMC"
    STATS = leapfrog.STATS
    most_thinning = 32
    chart: Chart
    normal: Normal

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
        # With a stream for each kind of number, it makes no difference where a run is cut.
        self.for_normals, self.for_uniforms = rng.spawn(count), rng.spawn(count)
        self.plug_ins = target.family.compiled("log_likelihood"), target.family.compiled("force")
        self.sparse = compressed(target.rows.Z) if target.rows.sparse else None
        first_step = math.log(min(1.0, 1.5 * (target.size + 1) ** -0.25))
        self.tuning = np.array([(first_step, first_step, math.pi / 2)] * count, leapfrog.TUNING)

        log_sigma, log_scale = _first_scales(target, approximation, rng, max(chains, 1000))
        self._chart(approximation.normal, log_sigma, log_scale, None)
        logs = log_sigma[:chains], log_scale[:chains]
        self._locate(first_draws(target, approximation.normal, rng, *logs))
        self._warm_up(math.ceil(250 / chains), progress)
        # Short steps come from kinks or walls, with which a single round seldom passes the check.
        self.first_thinning = 1 if self.step_size > (1.1 if target.tiny else 0.8) else 2

    @property
    def step_size(self) -> float:
        return math.exp(self.tuning["log_step"][0])

    def draw(self, count: int, thin: int, progress: Progress, tune: bool = False) -> Output:
        draws, stats = super().draw(count, thin, progress, tune)
        self.passes = stats["n_steps"].mean() + 2
        self.forces = np.stack([stats.pop("sigma_force"), stats.pop("scale_force")], axis=-1)
        if self.target.family.vector:  # a trajectory that crosses two cutpoints has not diverged
            del stats["diverging"]
        return Output(draws, stats)

    def retune(self, output: Output, progress: Progress) -> None:
        self._adapt(output.draws.latest(1 / 2))
        self._tune_step(50, progress)

    def _warm_up(self, length: int, progress: Progress) -> None:
        for window in range(MOST_WINDOWS):
            draws = self._tune_step(max(length, 16) * 2**window, progress)
            if self._adapt(draws.latest(2 / 3)):
                break
        self._tune_step(max(length, 16), progress)

    def _tune_step(self, length: int, progress: Progress) -> States:
        draws = self.draw(length, 1, progress, tune=True).draws
        self.tuning["log_step"] = self.tuning["mean_log_step"] = self.tuning["mean_log_step"].mean()
        return draws

    def _adapt(self, draws: States) -> bool:
        """Fit the coordinates to (chain, draw) draws, and say whether they were close already."""
        old, flat = self.normal, draws.pooled()
        recent = flat.take(np.s_[:: math.ceil(len(flat.coef) / 400)])
        position = self._position(recent)
        drift, reach = np.abs(position.mean(axis=0)), _reach(position, old)
        # Near separation no coordinates fit, and it must do that the trajectories are long enough.
        covered = reach < max(2.5, 1.25 * self.tuning["length"][0] / (math.pi / 2))
        close = drift[-2:].max() < 1 and np.square(drift).mean() < 0.3 and covered
        normal = old if close and self.step_size > 0.5 else refit(self.target, recent)
        # Along a normal coordinate, the force's sd is one over the coordinate's with all else held.
        forces = self.forces[:, -draws.coef.shape[1] :].std(axis=(0, 1))
        stiffness = self.chart.spread / np.maximum(forces, 1e-3)
        self._chart(normal, flat.log_sigma, flat.log_scale, stiffness)
        self._locate(draws.take(np.s_[:, -1]))
        self.tuning["length"] = math.pi / 2 * _reach(self._position(recent), normal)
        return bool(close)

    def _chart(
        self, normal: Normal, log_sigma: Array, log_scale: Array, stiffness: Array | None
    ) -> None:
        """Lay out the coordinates. `stiffness` is the scales' spread with all else held."""
        target, scales = self.target, self.target.scales
        places = _straightened(target, normal, log_sigma, log_scale)
        spread = np.maximum(places.std(axis=0), 0.1 / math.sqrt(normal.n + target.size))
        if stiffness is not None:
            spread = np.sqrt(spread * np.minimum(stiffness, spread))
        spread *= scales.free_sigma, scales.learned
        if normal is not getattr(self, "normal", None):
            sizes = [own.stop - own.start for own in self.groups]
            self.normal, self.operands = normal, operands(target, normal, sizes)
        self.chart = Chart.of(scales, normal, np.median(places, axis=0), spread)

    def _position(self, draws: States) -> Array:
        places = _straightened(self.target, self.normal, draws.log_sigma, draws.log_scale)
        places = (places - self.chart.origin) / [each or np.inf for each in self.chart.spread]
        return np.hstack([self.normal.coordinates(*draws), places])

    def _locate(self, draws: States) -> None:
        position = np.ascontiguousarray(self._position(draws), np.float32)
        self.walkers = [Walkers.at(position[own], self.target.size) for own in self.groups]

    def _advance(self, span: Span, out: States, stats: Array, group: int) -> None:
        walkers, iterations = self.walkers[group], span[1] - span[0]
        chains, count = walkers.position.shape
        normals = self.for_normals[group].standard_normal((iterations, chains, count), np.float32)
        uniforms = self.for_uniforms[group].random((iterations, chains + 2))
        leapfrog.iterate(
            *(*self.plug_ins, self.chart, *self.operands[group], self.sparse, walkers),
            *(self.tuning, group, normals, uniforms, span, out, stats),
        )


def _first_scales(
    target: Target, approximation: Approximation, rng: np.random.Generator, count: int
) -> tuple[Array, Array]:
    """Overdispersed draws of log_sigma and log_scale."""
    normal, scales = approximation.normal, target.scales
    if approximation.marginal is not None:
        log_sigma, log_scale, _ = approximation.marginal.draw(rng, count, heavy=True)
        # Near separation, a surrogate can be sure of a scale at which it does not hold.
        near = abs(np.median(log_scale) - normal.log_scale) < 0.5
        if near or target.squares is not None or not scales.learned:
            return log_sigma, log_scale
    noise = scales.free_sigma * rng.standard_normal(count)
    log_sigma = normal.log_sigma + noise / math.sqrt(2 * normal.n)
    if scales.learned:
        return log_sigma, normal.log_scale + rng.standard_normal(count) / math.sqrt(2 * target.size)
    return log_sigma, implied_scale(scales, log_sigma)[0]


def _straightened(target: Target, normal: Normal, log_sigma: Array, log_scale: Array) -> Array:
    """The (count, 2) values of a `Chart`'s level and ratio."""
    both = target.scales.free_sigma and target.scales.learned
    ratio = log_scale - log_sigma
    level = log_sigma - np.log(normal.total_misfit(ratio)) / 2 if both else log_sigma
    return np.array([level, ratio]).T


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
