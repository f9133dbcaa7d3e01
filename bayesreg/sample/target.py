"""The posterior that the engines draw from, on the standardised scale."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.families import Family, Linear
from bayesreg.machine import in_threads
from bayesreg.priors import HalfCauchy, HalfNormal, MixturePrior, ScalePrior
from bayesreg.problem import LeastSquares, Penalty, Problem, StandardRows
from bayesreg.problem.likelihood import log_likelihoods
from bayesreg.sample.hyperprior import Folded, Scales, log_hyperprior, log_normaliser, rate_at

# A learned scale's prior, stated for the spread that the slopes give to the linear predictor.
SIGNAL_TO_NOISE = HalfCauchy(1.0)
SIGNAL_ON_LINK_SCALE = HalfNormal(5.0)

LARGEST_DECOMPOSITION = 2000  # rows or columns, whichever are fewer
FINEST_SIGMA = 1e-9  # as a share of sd(y); it keeps the posterior of an exact fit proper


class Draws(NamedTuple):
    """States of the sampler: (..., size) coefficients, log(sigma) and the slopes' log scale."""

    coef: Array
    u: Array
    w: Array


@dataclass(frozen=True, eq=False)
class Target:
    """A problem's posterior or, with `stand_in`, its posterior under a normal likelihood."""

    problem: Problem
    stand_in: LeastSquares | None = None

    @property
    def size(self) -> int:
        return self.problem.size

    @property
    def in_memory(self) -> bool:
        """Whether an engine may visit the rows as often as it likes."""
        return self.squares is not None or isinstance(self.problem.design.rows, Block)

    @property
    def row_count(self) -> float:
        rows = self.problem.design.rows
        return len(rows) if isinstance(rows, Block) else math.inf

    @property
    def huge(self) -> bool:
        """Whether the data are both too long and too wide for a matrix decomposition."""
        cells = self.row_count * self.problem.family.outputs
        return min(cells, self.size) > LARGEST_DECOMPOSITION and cells < math.inf

    @cached_property
    def squares(self) -> LeastSquares | None:
        """The sum of the rows, if the likelihood allows one."""
        problem = self.problem
        if self.stand_in is not None or not problem.family.quadratic:
            return self.stand_in
        if self.huge and scipy.sparse.issparse(problem.design.rows.collect().X):
            return None
        squares, floor = problem.least_squares, problem.n * (FINEST_SIGMA * problem.unit) ** 2
        return replace(squares, residual=max(squares.residual, floor))

    @property
    def family(self) -> Family:
        return self.problem.family if self.squares is None else Linear()

    @cached_property
    def rows(self) -> StandardRows:
        rows = self.problem.rows if self.squares is None else self.squares.as_rows()
        # Dense products are some twenty times quicker for each cell.
        if rows.sparse and math.prod(rows.Z.shape) < max(20 * rows.Z.matrix.nnz, 100_000):
            return replace(rows, Z=rows.dense)
        return rows

    @property
    def mixture(self) -> MixturePrior | None:
        prior = self.problem.prior
        return prior if isinstance(prior, MixturePrior) and self.penalty.shrunk.any() else None

    @cached_property
    def unanchored(self) -> Array:
        """The columns whose coefficients could all shift alike, unseen by data and prior."""
        problem = self.problem
        free = ~problem.penalty.shrunk & (problem.penalty.fixed == 0)
        return np.flatnonzero(free[: problem.scaling.width] & problem.family.symmetric)

    @cached_property
    def penalty(self) -> Penalty:
        """The problem's, with the first class anchored. `reported` takes the anchor out again."""
        fixed = self.problem.penalty.fixed.copy()
        fixed[self.unanchored] = self.problem.n
        return self.problem.penalty._replace(fixed=fixed)

    @cached_property
    def relative_sd(self) -> Array:
        """Each shrunk slope's prior scale, as a multiple of the common one."""
        return self.problem.relative_scales

    @cached_property
    def scale_prior(self) -> tuple[ScalePrior, bool]:
        """The prior of a learned or global scale, and whether it is in units of sigma."""
        problem, slopes = self.problem, self.relative_sd.size // self.problem.family.outputs
        prior, typical = problem.prior, float(np.median(self.relative_sd))
        if not isinstance(prior, MixturePrior):
            signal = SIGNAL_TO_NOISE if problem.family.has_sigma else SIGNAL_ON_LINK_SCALE
            scale = signal.scale / (typical * math.sqrt(slopes))
            return replace(signal, scale=scale), problem.family.has_sigma
        spread, relative = prior.global_scale(slopes, problem.n * _row_information(problem))
        return (replace(spread, scale=spread.scale / typical) if relative else spread), relative

    @property
    def hyperprior(self) -> str:
        """In words, where the slopes' scale comes from."""
        if self.problem.settings.prior is None or not self.penalty.shrunk.any():
            return ""
        if not self.scales.learned:
            scale = self.problem.prior.scale
            return (
                f"normal with mean 0 and sd {scale:#.3g} for one sd of a predictor" if scale else ""
            )
        prior, relative = self.scale_prior
        per = " / sigma" if relative and self.problem.family.has_sigma else ""
        if self.mixture is not None:
            slab = f", slab sd {self.slab:.3g}" if math.isfinite(self.slab) else ""
            return (
                f"learned global scale tau{per} ~ {type(prior).__name__}({prior.scale:.3g}){slab}"
            )
        prior = SIGNAL_TO_NOISE if relative else SIGNAL_ON_LINK_SCALE
        named = f"{type(prior).__name__}({prior.scale:g})"
        return f"lambda learned from the data, with sd * sqrt(slopes){per} ~ {named}"

    @property
    def slab(self) -> float:
        """The widest that a scale mixture gets, before each slope's `relative_sd`."""
        return self.problem.prior.slab_scale(self.problem.unit / np.median(self.relative_sd))

    @cached_property
    def scales(self) -> Scales:
        problem, penalty, prior = self.problem, self.penalty, self.problem.prior
        shrunk, free_sigma = penalty.shrunk, not isinstance(problem.sigma, float)
        learned = bool(shrunk.any()) and (self.mixture is not None or prior.learned)
        scale_prior, relative = self.scale_prior if learned else (None, False)
        l1, l2 = problem.mix if shrunk.any() else (0.0, 1.0)
        rate, sigma_power = 1.0, 0.0
        if shrunk.any() and not learned:
            rate = prior.scale**-prior.scale_power if prior.scale else problem.n * prior.lam
            sigma_power = 0.0 if prior.scale else 2.0
        kinks = penalty.l1[shrunk] / np.sqrt(2 * penalty.l2[shrunk]) if l2 else penalty.l2[shrunk]
        kinks, counts = np.unique(kinks.astype(np.float32), return_counts=True)
        return Scales(
            free_sigma=free_sigma,
            sigma_prior=Folded.of(problem.sigma),
            learned=learned,
            relative=relative,
            scale_prior=Folded.of(scale_prior),
            rate=float(rate),
            sigma_power=sigma_power,
            l1=float(l1),
            l2=float(l2),
            counts=counts.astype(float),
            kinks=kinks.astype(float),
        )

    @property
    def conjugate(self) -> bool:
        """Whether the coefficients are normal, given the two scales."""
        return self.squares is not None and not self.penalty.l1.any()

    def log_likelihood(self, coef: Array, u: Array) -> Array:
        """Of (vectors, size) coefficients, less its constants."""
        if (squares := self.squares) is not None:
            misfit = np.square(coef @ squares.root.T - squares.target).sum(axis=1)
            return -squares.n * u - (squares.residual + misfit) * np.exp(-2 * u) / 2
        if self.row_count > 5000:
            return self.problem.log_likelihood(coef, np.exp(u))
        # Few rows make a single block, so it is the vectors that are shared among the threads.
        score = partial(log_likelihoods, self.family, self.rows)
        parts = [slice(start, start + 500) for start in range(0, len(coef), 500)]
        return np.concatenate(list(in_threads(lambda k: score(coef[k], np.exp(u[k])), parts)))

    def log_prior(self, draws: Draws, slopes: bool = True) -> Array:
        """Under a penalty prior, less its constants; without `slopes`, of all else."""
        penalty, gap = self.penalty, draws.coef - self.penalty.loc
        squared = np.square(gap)
        value = log_hyperprior(self.scales, draws.u, draws.w)[0] - squared @ penalty.fixed / 2
        if not slopes:
            return value
        rate = rate_at(self.scales, draws.w)[0]
        size = squared @ penalty.l2 / 2 + (np.abs(gap) @ penalty.l1 if self.scales.l1 else 0)
        return value + log_normaliser(self.scales, rate)[0] - rate * size

    def reported(self, draws: Draws) -> dict[str, Array]:
        """Draws as users get them: in the units of the data, and under their public names."""
        problem, coef = self.problem, draws.coef
        if problem.family.symmetric:  # the data say nothing about a shift of all classes
            coef = coef.reshape(*draws.u.shape, problem.family.outputs, -1)
            coef = coef - coef.mean(axis=-2, keepdims=True)
        named = {"coef": problem.scaling.to_original(coef.reshape(draws.coef.shape))}
        if problem.family.has_sigma:
            known = np.full(draws.u.shape, problem.sigma) if not self.scales.free_sigma else None
            named["sigma"] = np.exp(draws.u) if known is None else known
        if self.mixture is not None:
            named["tau"] = np.exp(draws.w)
        elif self.scales.learned:
            named["lam"] = rate_at(self.scales, draws.w)[0] * np.exp(2 * draws.u) / problem.n
        return named


def _row_information(problem: Problem) -> float:
    """What one row tells about the linear predictor if no predictor matters, at sigma = 1."""
    family = problem.family
    eta = (
        np.zeros((family.outputs, 1))
        if family.outputs > 1
        else family.link(problem.moments[1].mean)
    )
    return float(family.derivatives(problem.moments[1].mean, eta)[1].flat[0])
