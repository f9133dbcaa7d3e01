"""The engines that give each slope a local scale: for the horseshoe, or a wide Laplace model."""

import math
from collections.abc import Iterator

import numpy as np

from bayesreg.priors import HalfCauchy
from bayesreg.sample.approximation import Approximation
from bayesreg.sample.engine import Engine, Progress
from bayesreg.sample.horseshoe.gibbs import Gibbs
from bayesreg.sample.horseshoe.mixture_hmc import MixtureHMC
from bayesreg.sample.horseshoe.tall_gibbs import TallGibbs
from bayesreg.sample.horseshoe.wide_gibbs import WideGibbs
from bayesreg.sample.target import Target

# A trajectory carries a slope from the global scale to its standard error with about the chance of
# their ratio. Below this one, a run might never show that it can.
LEAST_CROSSING = 1e-3
# Of a slope's sd over its standard error with the others known. Near twins carry a signal in turns,
# and only Gibbs passes it between them.
MOST_INFLATION = 20
MOST_ROWS = 800  # `WideGibbs`'s work grows with their square
LEAST_COLUMNS = 300
MANY_ROWS = 5000  # from here on, `TallGibbs` saves more than its weights cost


def mixture_engines(
    target: Target,
    approximation: Approximation,
    chains: int | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Iterator[Engine]:
    """Those that suit the target, quickest first."""
    if _is_tall_mixture(target):
        tall = TallGibbs(target, approximation, chains or 4, rng, progress)
        if tall.worthwhile:
            yield tall
    wide = _is_wide_laplace(target, approximation)
    if wide and target.squares is not None and target.row_count <= MOST_ROWS:
        assert approximation.marginal is not None
        yield WideGibbs(target, approximation.marginal, chains or 4, rng, progress)
    elif (
        _suits_hmc(target, approximation)
        if target.mixture
        else wide and not target.scales.free_sigma
    ):
        engine = MixtureHMC(target, approximation, chains, rng, progress)
        if engine.worthwhile:
            yield engine
    if target.mixture is not None:
        yield Gibbs(target, approximation, chains or 4, rng, progress)


def _is_tall_mixture(target: Target) -> bool:
    """A linear model's rows are summed already, and Cox's have no likelihoods of their own."""
    if target.mixture is None or target.normal_errors or target.family.refusal("outcomes"):
        return False
    return not target.huge and target.row_count > max(MANY_ROWS, 20 * target.size)


def _is_wide_laplace(target: Target, approximation: Approximation) -> bool:
    """So many kinks force short steps on HMC, and the local scales smooth them away."""
    penalty, cells = target.penalty, target.row_count * target.family.outputs
    plain = target.mixture is None and not (
        penalty.l2.any() or penalty.kink.any() or target.grouped
    )
    wide = penalty.shrunk.sum() >= max(2 * cells, LEAST_COLUMNS) and penalty.flat.sum() < cells - 1
    return bool(plain and wide and approximation.squares is not None)


def _suits_hmc(target: Target, approximation: Approximation) -> bool:
    """Gibbs is left with groups and kinks, and with the funnels and tails that few rows allow."""
    (normal, _, squares), scales, penalty = approximation, target.scales, target.penalty
    if squares is None or target.grouped or penalty.kink.any():
        return False
    assert target.mixture is not None
    shrunk, noise = penalty.shrunk, math.exp(normal.log_sigma)
    errors = noise / np.sqrt(np.square(squares.root).sum(axis=0) + 1e-200)
    tau = scales.scale_prior.scale * (noise if scales.relative else 1.0)
    rows = target.row_count * target.family.outputs / target.size
    return bool(
        target.mixture.local_scale == HalfCauchy(1.0)
        and tau > LEAST_CROSSING * np.median((errors * penalty.l1)[shrunk])
        and (normal.sd < MOST_INFLATION * errors)[shrunk].all()
        and rows > (10 if math.isinf(target.slab) else 2 * scales.free_sigma)
        and 1e-15 < target.problem.unit < 1e15
    )
