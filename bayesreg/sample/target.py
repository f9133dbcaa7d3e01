"""The posterior that the engines draw from, on the standardised scale.

No other file of the samplers asks what kind of family it has.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.families import Family, Linear
from bayesreg.machine import in_threads
from bayesreg.priors import HalfCauchy, HalfNormal, MixturePrior, ScalePrior
from bayesreg.problem import LeastSquares, Penalty, Problem, StandardRows
from bayesreg.problem.likelihood import Curvature, curvature, log_likelihoods
from bayesreg.sample.hyperprior import (
    Folded,
    Scales,
    implied_scale,
    log_hyperprior,
    log_normaliser,
    rate_at,
)
from bayesreg.sample.multilevel.standard_terms import StandardTerm

# A learned scale's prior, stated for the spread that the slopes give to the linear predictor.
SIGNAL_TO_NOISE = HalfCauchy(1.0)
SIGNAL_ON_LINK_SCALE = HalfNormal(5.0)

LARGEST_DECOMPOSITION = 2000  # rows or columns, whichever are fewer
CACHED_CELLS = 64_000  # a batch of predictors stays in the core's cache
FEW_BATCHES, BATCHES_FOR_A_THREAD = 8, 16
TINY_CELLS, FEW_ROWS = 2000, 5000
MOST_ANCHORS = 20  # the work for each draw grows with their cube
FINEST_SIGMA = 1e-9  # as a share of sd(y); it keeps the posterior of an exact fit proper


class States(NamedTuple):
    """States of the sampler: (..., size) coefficients, log(sigma) and the slopes' log scale."""

    coef: Array
    log_sigma: Array
    log_scale: Array

    def take(self, index: Any) -> "States":
        return States(*(part[index] for part in self))

    def pooled(self) -> "States":
        """All chains as one."""
        return States(*(part.reshape(-1, *part.shape[2:]) for part in self))

    def latest(self, share: float) -> "States":
        """The last share of each chain."""
        return self.take(np.s_[:, -math.ceil(share * self.coef.shape[1]) :])

    @staticmethod
    def joined(parts: "list[States]", axis: int = 0) -> "States":
        return States(*(np.concatenate(arrays, axis=axis) for arrays in zip(*parts, strict=True)))


class Guess(NamedTuple):
    """Where the search for the posterior's middle may start."""

    coef: Array
    sigma: float
    log_scale: float | None = None


@dataclass(frozen=True, eq=False)
class Target:
    """A problem's posterior or, with `surrogate`, its posterior under a normal likelihood.

    For a model with group-level terms, `problem` is its fixed part, and `terms` are the rest.
    """

    problem: Problem
    surrogate: LeastSquares | None = None
    terms: tuple[StandardTerm, ...] = ()
    guess: Guess | None = None

    @cached_property
    def size(self) -> int:
        return self.problem.size

    @property
    def in_memory(self) -> bool:
        """Whether an engine may visit the rows as often as it likes."""
        return self.squares is not None or isinstance(self.problem.design.rows, Block)

    @cached_property
    def row_count(self) -> float:
        rows = self.problem.design.rows
        return len(rows) if isinstance(rows, Block) else math.inf

    @cached_property
    def huge(self) -> bool:
        """Whether the data are both too long and too wide for a matrix decomposition."""
        cells = self.row_count * self.problem.family.outputs
        return min(cells, self.size) > LARGEST_DECOMPOSITION and cells < math.inf

    @property
    def tiny(self) -> bool:
        """Whether a run costs less than setting it up and checking it, so thinning is cheap."""
        rows = self.size if self.normal_errors else self.row_count
        return rows * self.size < TINY_CELLS

    @property
    def effort(self) -> float:
        """The time of a pass over the rows, in rows of a logistic model."""
        family = self.family
        slow = family.timed or not family.sigma_is_noise
        return self.row_count * family.outputs * (4 if slow else 1)

    @property
    def normal_errors(self) -> bool:
        """Whether the log-likelihood is -RSS / (2 sigma^2) - n log(sigma)."""
        return self.surrogate is not None or self.problem.sums_squares

    @cached_property
    def squares(self) -> LeastSquares | None:
        """The sum of the rows, if the likelihood allows one."""
        problem = self.problem
        if self.surrogate is not None or not self.normal_errors:
            return self.surrogate
        if self.huge and scipy.sparse.issparse(problem.design.rows.collect().X):
            return None
        squares, floor = problem.least_squares, problem.n * (FINEST_SIGMA * problem.unit) ** 2
        return replace(squares, residual=max(squares.residual, floor))

    @cached_property
    def family(self) -> Family:
        return Linear() if self.normal_errors else self.problem.family

    @property
    def additive(self) -> bool:
        """Whether y is eta plus noise, so that the likelihood needs only their difference."""
        return self.family.location

    @property
    def sigma_is_noise(self) -> bool:
        """Whether the information about the coefficients is proportional to 1 / sigma^2."""
        family = self.problem.family
        return bool(family.extras) and family.sigma_is_noise

    @property
    def newton_share(self) -> float:
        """Under heavy tails, the expected information understates small residuals' curvature."""
        return 1.0 if self.family.concave else 0.6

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
        family = self.problem.family
        flat = self.problem.penalty.flat.reshape(family.outputs, -1)
        return np.flatnonzero(flat.all(axis=0) & family.symmetric)

    @cached_property
    def penalty(self) -> Penalty:
        """The problem's, with the first class anchored. `reported` takes the anchor out again."""
        fixed = self.problem.penalty.fixed.copy()
        fixed[self.unanchored] = self.problem.n
        return self.problem.penalty._replace(fixed=fixed)

    @cached_property
    def relative_sd(self) -> Array:
        """Each shrunk slope's prior scale, as a multiple of the common one."""
        scales, penalty = self.problem.relative_scales, self.penalty
        if self.mixture is not None or not self.grouped:
            return scales
        return scales * np.sqrt(penalty.members[penalty.group][penalty.shrunk])

    @cached_property
    def grouped(self) -> bool:
        """Whether the prior ties any slopes together. A ridge penalty never does."""
        return self.penalty.grouped and bool(self.penalty.l1.any())

    @cached_property
    def anchored(self) -> Array:
        """The coefficients whose own prior a `Normal` gets wrong, if they are few."""
        penalty = self.penalty
        places = np.flatnonzero(penalty.kink + penalty.fixed * self.scales.free_sigma)
        return places if places.size <= MOST_ANCHORS else places[:0]

    @cached_property
    def scale_prior(self) -> tuple[ScalePrior, bool]:
        """The prior of a learned or global scale, and whether it is in units of sigma."""
        problem, family, noise = self.problem, self.problem.family, self.sigma_is_noise
        slopes = math.ceil(self.relative_sd.size / family.outputs)
        prior, typical = problem.prior, float(np.median(self.relative_sd))
        if not isinstance(prior, MixturePrior):
            signal = SIGNAL_TO_NOISE if noise else SIGNAL_ON_LINK_SCALE
            scale = signal.scale / (typical * math.sqrt(slopes))
            return replace(signal, scale=scale), noise
        information = problem.n * family.null_information(problem.moments[1].mean)
        terms = np.count_nonzero(self.penalty.members[self.penalty.shrunk])
        spread, relative = prior.global_scale(math.ceil(terms / family.outputs), information)
        return (
            (replace(spread, scale=spread.scale / typical), noise) if relative else (spread, False)
        )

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
        per = " / sigma" if relative else ""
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
        shrunk = penalty.shrunk
        learned = bool(shrunk.any()) and (self.mixture is not None or prior.learned)
        scale_prior, relative = self.scale_prior if learned else (None, False)
        l1, l2 = problem.mix if shrunk.any() else (0.0, 1.0)
        rate, sigma_power = 1.0, 0.0
        if shrunk.any() and not learned:
            rate = prior.scale**-prior.scale_power if prior.scale else problem.n * prior.lam
            sigma_power = 0.0 if prior.scale else 2.0 * problem.family.sigma_is_noise
        kinks = penalty.l1[shrunk] / np.sqrt(2 * penalty.l2[shrunk]) if l2 else penalty.l2[shrunk]
        # As complex numbers, pairs of a kink and a size are quick to count.
        pairs = kinks.astype(np.float32) + 1j * penalty.members[shrunk]
        pairs, counts = np.unique(pairs[pairs.imag > 0], return_counts=True)
        return Scales(
            free_sigma=problem.fits_sigma,
            sigma_prior=Folded.of(problem.sigma, problem.family.sigma_power),
            learned=learned,
            relative=relative,
            scale_prior=Folded.of(scale_prior),
            rate=float(rate),
            sigma_power=sigma_power,
            l1=float(l1),
            l2=float(l2),
            counts=counts.astype(float),
            sizes=pairs.imag.astype(float),
            kinks=pairs.real.astype(float),
        )

    @property
    def conjugate(self) -> bool:
        """Whether the coefficients are normal, given the scales and Laplace terms' variances."""
        return self.squares is not None and not self.penalty.l1.any()

    def completed(self, coef: Array, log_sigma: Any = None, log_scale: Any = None) -> States:
        """States in which the scales that are not sampled have the values that they must have."""
        if not self.scales.free_sigma:
            log_sigma = np.full(coef.shape[:-1], math.log(self.known_sigma))
        if not self.scales.learned:
            log_scale = implied_scale(self.scales, log_sigma)[0]
        return States(coef, log_sigma, log_scale)

    @property
    def known_sigma(self) -> float:
        sigma = self.problem.sigma
        assert isinstance(sigma, float)
        return sigma

    def curvature(self, coef: Array, sigma: float) -> Curvature:
        """As the problem's, from the kept copy of a few rows."""
        if self.row_count > FEW_ROWS:
            return self.problem.curvature(coef, sigma)
        return curvature(self.family, self.rows, coef, sigma)

    def log_likelihood(self, coef: Array, log_sigma: Array) -> Array:
        """Of (vectors, size) coefficients, less its constants."""
        if (squares := self.squares) is not None:
            misfit = np.square(coef @ squares.root.T - squares.target).sum(axis=1)
            return -squares.n * log_sigma - (squares.residual + misfit) * np.exp(-2 * log_sigma) / 2
        if self.row_count > FEW_ROWS:
            return self.problem.log_likelihood(coef, np.exp(log_sigma))
        # Few rows make a single block, so it is the vectors that are shared among the threads.
        family, rows, sigma = self.family, self.rows, np.exp(log_sigma)
        batch = max(CACHED_CELLS // (len(rows.y) * rows.outputs), 16)

        def score(part: slice) -> Array:
            return log_likelihoods(family, rows, coef[part], sigma[part], batch)

        if len(coef) <= FEW_BATCHES * batch:
            return score(slice(None))
        share = batch * min(math.ceil(len(coef) / batch / 2), BATCHES_FOR_A_THREAD)
        parts = (slice(first, first + share) for first in range(0, len(coef), share))
        return np.concatenate(list(in_threads(score, parts)))

    def log_prior(self, draws: States, slopes: bool = True) -> Array:
        """Under a penalty prior, less its constants; without `slopes`, of all else."""
        penalty, gap = self.penalty, draws.coef - self.penalty.loc
        squared = np.square(gap)
        value = (
            log_hyperprior(self.scales, draws.log_sigma, draws.log_scale)[0]
            - squared @ penalty.fixed / 2
        )
        if penalty.kink.any():
            value -= np.abs(gap) @ penalty.kink
        if not slopes:
            return value
        rate = rate_at(self.scales, draws.log_scale)[0]
        size = squared @ penalty.l2 / 2
        if self.grouped:
            size += np.sqrt(penalty.group_sums(squared)) @ (penalty.l1 * (penalty.members > 0))
        elif self.scales.l1:
            size += np.abs(gap) @ penalty.l1
        return value + log_normaliser(self.scales, rate)[0] - rate * size

    def reported(self, draws: States) -> dict[str, Array]:
        """Draws as users get them: in the units of the data, and under their public names."""
        problem, family, (coef, log_sigma, log_scale) = self.problem, self.problem.family, draws
        seen = family.identified(coef.reshape(*log_sigma.shape, family.outputs, -1))
        free = self.scales.free_sigma
        sigma = np.exp(log_sigma) if free else np.full(log_sigma.shape, self.known_sigma)
        named = {"coef": problem.scaling.to_original(seen.reshape(coef.shape))}
        if (vector := problem.scaling.to_vector(coef)) is not None:
            named[str(family.vector)] = vector
        named |= family.named(sigma)
        if self.mixture is not None:
            named["tau"] = np.exp(log_scale)
        elif self.scales.learned:
            named["lam"] = rate_at(self.scales, log_scale)[0] * problem.hold(sigma)
        return named

    def states(self, coef: Array, named: Mapping[str, Array]) -> States:
        """Standardised coefficients, with the scales that `reported` would name so."""
        problem, scales = self.problem, self.scales
        sigma = problem.family.sigma_in(named) if scales.free_sigma else self.known_sigma
        log_sigma, log_scale = np.log(sigma), None
        if self.mixture is not None:
            log_scale = np.log(named["tau"])
        elif scales.learned:
            power = 2.0 * problem.family.sigma_is_noise
            given = scales._replace(rate=problem.n * named["lam"], sigma_power=power)
            log_scale = implied_scale(given, log_sigma)[0]
        return self.completed(coef, log_sigma, log_scale)
