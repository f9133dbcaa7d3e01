"""Hamiltonian Monte Carlo on slopes and their local scales, for a horseshoe or Laplace prior."""

import math
from itertools import pairwise

import numpy as np

from bayesreg.arrays import Array
from bayesreg.sample.approximation import Approximation, first_draws
from bayesreg.sample.engine import Chains, Output, Progress, Span
from bayesreg.sample.hmc.leapfrog import TUNING
from bayesreg.sample.hmc.products import tiled
from bayesreg.sample.horseshoe import mixture_leapfrog
from bayesreg.sample.horseshoe.mixture_leapfrog import KEPT, POINT, POSITION, SPREAD, Frame, Setting
from bayesreg.sample.target import States, Target

WINDOWS = (12, 24, 40)
CENTRING = 0.4  # a unit of z carries this share of the information that its slope has alone
CROWDING = 0.15
LONG = 6.0  # the length of a trajectory on which wide data move the global scale best
LARGEST_MIXING = 150
MOST_APART = 12  # the variance of a coefficient, over that within a chain
MOST_STEPS = 60  # beyond them, Gibbs is quicker


class MixtureHMC(Chains):
    """Warm-up fits a metric to the positions and forces, and tunes the step size."""

    name = "lockstep HMC"
    STATS = mixture_leapfrog.STATS

    def __init__(
        self,
        target: Target,
        approximation: Approximation,
        chains: int | None,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        size, cells = target.size, target.row_count * target.family.outputs
        wide = size > cells
        self.target, self.chains = target, chains or (8 if wide else 16)
        # Wide data hardly inform any slope by itself, and then tau moves best with none centred.
        self.centring = CENTRING * min(cells / size, 1) ** 2
        self.crowding = (wide and target.mixture is not None) * CROWDING / (cells * self.centring)
        self.most_thinning = 128 if self.crowding else 16
        self.replaceable = not self.crowding
        count = max(min(self.chains, 2), math.ceil(self.chains / 8))
        edges = np.linspace(0, self.chains, count + 1).astype(int)
        self.groups, self.generators = [slice(*x) for x in pairwise(edges)], rng.spawn(count)
        self.plug_ins = target.family.compiled("log_likelihood"), target.family.compiled("force")
        self.tuning = np.array([(-1.5, -1.5, 2.0)] * count, TUNING)
        self.layouts = [_layout(own, size) for own in np.diff(edges)]
        self.phases = [np.zeros((SPREAD + 1, own.size), np.float32) for own in self.layouts]
        self.points = np.zeros(self.chains, POINT)
        self._start(approximation, rng)
        for length in WINDOWS:
            self._tune(length * max(16 // self.chains, 1), progress)
            if self._adapt() and length > WINDOWS[0]:
                break
        self._finish_tuning(12, progress)
        self.first_thinning = 4 if self.crowding else 1 if target.mixture is None else 2

    @property
    def worthwhile(self) -> bool:
        """Whether trajectories are short enough and, in warm-up, no chain kept to its own mode."""
        steps, coefs = self.tuned_steps, self.last_tuned.coef
        apart = coefs.var(axis=(0, 1)) > MOST_APART * coefs.var(axis=1).mean(axis=0)
        return bool(
            steps < 2 * MOST_STEPS if self.crowding else steps < MOST_STEPS and not apart.any()
        )

    def draw(self, count: int, thin: int, progress: Progress, tune: bool = False) -> Output:
        self.trace = np.empty((self.chains, count * tune, 2, self.spread.size), np.float32)
        draws, stats = super().draw(count, thin, progress, tune)
        np.add(draws.coef, self.centre, out=draws.coef)
        return Output(draws, stats)

    def retune(self, output: Output, progress: Progress) -> None:
        self._tune(100, progress)
        self._adapt()
        self._finish_tuning(40, progress)

    def _spend(self, count: int, thin: int) -> None:
        """Gibbs stands behind this engine, so it refuses nothing."""

    def _start(self, approximation: Approximation, rng: np.random.Generator) -> None:
        """From the normal approximation, with the doubtful slopes shrunk in some of the chains."""
        target, penalty, (normal, _, squares) = self.target, self.target.penalty, approximation
        assert squares is not None
        size, sd = target.size, normal.sd
        bends = (
            self.centring * np.square(squares.root).sum(axis=0) * math.exp(-2 * normal.log_sigma)
        )
        unit = np.where(penalty.shrunk, (bends + 1e-8 / sd**2) ** -0.5, sd)
        # A centre only keeps z small. For a slope that may vanish, it would bend the way there.
        sure = ~penalty.shrunk | (np.abs(normal.centre) > 6 * sd)
        self.centre = np.where(sure, normal.centre, 0.0)
        ratio, centre = np.square(penalty.l1 * unit), (self.centre - penalty.loc) / unit
        slab = math.inf if target.mixture is None else target.slab
        floor = ratio / slab**2 + penalty.fixed * unit**2 + 1e-20
        self._frame(np.array([ratio, floor, centre, unit]))
        constant, laplace = float(target.family.constant), target.mixture is None
        origins = float(normal.log_scale), float(normal.log_sigma)
        self.setting = Setting(*origins, constant, laplace, float(self.crowding))

        logs = np.tile([normal.log_sigma, normal.log_scale], (self.chains, 1)).T
        gap = (first_draws(target, normal, rng, *logs).coef - penalty.loc) / unit
        log_scale = logs[1] + rng.normal(-1.0, 0.3, self.chains) * (target.mixture is not None)
        large = np.square(normal.centre / sd) > rng.uniform(0, 16, gap.shape)
        u = np.log1p(large * np.abs(gap) * np.sqrt(ratio) / np.exp(log_scale[:, None]))
        u += rng.normal(0, 0.5, gap.shape)
        root = np.sqrt(1 + floor + ratio * np.exp(-2 * (u + log_scale[:, None])))
        z = np.where(large | sure, gap * root - centre / root, gap)
        spread = np.r_[np.ones(size), np.full(size, 1.3), (2 + size) ** -0.25 / 1.5, 0.0]
        if target.mixture is None:
            spread[size:-1] *= np.r_[np.full(size, 0.4), target.scales.learned]
        spread[-1] = target.scales.free_sigma / math.sqrt(2 * target.problem.n)
        places = np.column_stack([z, u, log_scale - logs[1], np.zeros(self.chains)])
        for phase, layout, own in zip(self.phases, self.layouts, self.groups, strict=True):
            phase[POSITION, layout] = places[own]
        mixed = size <= LARGEST_MIXING and not normal.rest.size
        self._set_metric(spread, normal.basis / unit if mixed else np.zeros((0, 0)))

    def _frame(self, terms: Array) -> None:
        """Give each group an exact `Frame` and a rough one, which share the rows."""
        target, rows = self.target, self.target.rows
        y, eta, matrix = rows.y, rows.eta(self.centre), rows.dense
        y, eta = (y - eta[0], 0 * eta) if target.additive else (y, eta)
        self.frames: list[list[Frame]] = [[] for _ in self.groups]
        exact, rough = (
            (float, matrix[:0, :0], y),
            (np.float32, matrix, target.family.rough_outcome(y)),
        )
        for dtype, back, outcome in (exact, rough):
            tiles = tiled(back, dtype), tiled(matrix.T, dtype)
            origin, seen, weights = (
                np.array(x, dtype, order="C") for x in (eta, outcome, rows.weights)
            )
            for frames, chains in zip(self.frames, map(len, self.layouts), strict=True):
                room = np.empty((KEPT + 1, chains, target.size), dtype)
                own, etas = np.tile(terms.astype(dtype), chains), np.tile(origin, (chains, 1))
                frames.append(Frame(own, tiles, origin, seen, weights, room, etas))

    def _set_metric(self, spread: Array, mixing: Array) -> None:
        self.spread, self.mixing = spread, mixing
        self.tiles = tiled(mixing, np.float32), tiled(mixing.T, np.float32)
        for phase, layout in zip(self.phases, self.layouts, strict=True):
            phase[SPREAD, layout] = spread

    def _tune(self, length: int, progress: Progress) -> None:
        self.last_tuned = self.draw(length, 1, progress, tune=True).draws
        self.tuning["log_step"] = self.tuning["mean_log_step"] = self.tuning["mean_log_step"].mean()

    def _finish_tuning(self, length: int, progress: Progress) -> None:
        self._tune(length, progress)
        self.tuned_steps = self.tuning["length"][0] / np.exp(self.tuning["log_step"][0])
        if self.target.mixture is not None and not self.crowding:
            # More and shorter steps reach the horseshoe's tails, which saves doubling the run.
            self.tuning["length"] *= 1.3
            self.tuning["log_step"] -= 0.2

    def _adapt(self) -> bool:
        """Fit the metric to the trace, and say whether it was close already.

        For a normal posterior, the covariance of the forces is the inverse of the positions'. Their
        geometric mean finds that exactly from a few draws, and is a compromise for any other.
        """
        late, size = self.trace[:, self.trace.shape[1] // 3 :].astype(float), len(self.mixing)
        x, force = late.reshape(-1, *late.shape[2:]).transpose(1, 0, 2)
        moving = (self.spread > 0) & np.isfinite(force).all(axis=0) & (np.ptp(x, axis=0) > 0)
        x, unmixing = x / np.where(moving, self.spread, 1), np.linalg.inv(self.mixing)
        white = np.hstack([x[:, :size] @ unmixing, x[:, size:]])
        before = np.sqrt(white[:, moving].std(axis=0) / force[:, moving].std(axis=0))
        force[:, :size], width = force[:, :size] @ unmixing.T, np.ones(moving.size)
        width[moving] = np.sqrt(x[:, moving].std(axis=0) / force[:, moving].std(axis=0))
        if self.crowding:  # tau and an intercept range widely, and a few stiff ones cost little
            width[-2] *= 1.7
            width[np.flatnonzero(self.target.penalty.flat)] *= 3.5
        x, force = (x - x.mean(axis=0)) / width, (force - force.mean(axis=0)) * width
        mixing = self.mixing
        if size and moving[:size].all():
            mixing = _balanced(x[:, :size], force[:, :size])
            x[:, :size] = x[:, :size] @ np.linalg.inv(mixing)
        self._set_metric(self.spread * width, mixing)
        reach = x[:, moving].std(axis=0).max(initial=1.0)
        length = LONG if self.crowding else np.clip(1.5 * reach, 2.0, 4.0)
        self.tuning["length"] = length / np.exp(np.median(self.points["log_factor"]))
        return bool((np.abs(np.log(before)) < 1).all())

    def _advance(self, span: Span, out: States, stats: Array, group: int) -> None:
        own = self.groups[group]
        mixture_leapfrog.iterate(
            *(*self.plug_ins, self.target.scales, self.setting, *self.frames[group], self.tiles),
            *(self.phases[group], self.layouts[group], self.points[own], self.tuning[group]),
            *(self.generators[group], span, out, stats, self.trace[own]),
        )


def _layout(chains: int, size: int) -> Array:
    """Where each chain's z, u, log(tau) and log(sigma) lie in a flat position."""
    z, log_scale = (
        np.arange(chains * size).reshape(chains, size),
        2 * chains * size + np.arange(chains),
    )
    return np.column_stack([z, z + z.size, log_scale, log_scale + chains]).astype(np.uint32)


def _balanced(x: Array, force: Array) -> Array:
    """An A whose S = A' A has S cov(force) S = cov(x). Few draws shrink it towards 1."""
    count, size = x.shape
    ridge = (1e-6 + 0.3 * (size / count) ** 3) * np.eye(size)
    values, vectors = np.linalg.eigh(force.T @ force / count + ridge)
    root, inverse = ((vectors * values**power) @ vectors.T for power in (0.5, -0.5))
    values, vectors = np.linalg.eigh(root @ (x.T @ x / count + ridge) @ root)
    return (inverse @ vectors * values.clip(1e-300) ** 0.25).T
