"""Pick an engine, and run it until its draws pass the convergence check."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.results.convergence import Mixing, diagnose, within_reach
from bayesreg.sample.approximation import Approximation, with_observed_information
from bayesreg.sample.engine import Engine, Output, Progress
from bayesreg.sample.independence import (
    MOST_TAIL_EXCESS,
    PILOT,
    Independence,
    Proposer,
    is_exact,
    judged,
    normal_proposer,
    probe_points,
)
from bayesreg.sample.modes import NEGLIGIBLE, ModeMixture, modes
from bayesreg.sample.survey import stretched
from bayesreg.sample.target import States, Target
from bayesreg.sample.tempering import retabulated, tempered

DEFAULT_DRAWS = 4000
# From so many cells on, HMC on the rows is slower than sampling their surrogate.
MANY_CELLS, MANY_FOR_MIXTURES = 1e6, 2e4
MUCH_EFFORT = 3000  # and from this `Target.effort` on, if that surrogate is close
FEW_VALUES = 1e6


class Run(NamedTuple):
    """`named` holds the draws as users get them. `shortfall` is None if the check passed."""

    output: Output
    named: dict[str, Array]
    engine: str
    least_ess: float
    shortfall: str | None
    thin: int


def default_draws(chains: int) -> int:
    """For each chain. Shorter ones could not be checked."""
    return max(math.ceil(DEFAULT_DRAWS / chains), 100)


def run(
    target: Target,
    draws: int | None,
    chains: int | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Run:
    """The draws of the first engine that converges, or else of the last one tried."""
    result, target = None, tempered(target)
    for engine in engines(target, chains, rng, progress):
        count = draws or default_draws(engine.chains)
        result = converge(target, engine, count, progress)
        # A chain that sticks now and then has met a tail that its proposals are too light for.
        few = result.least_ess < count * engine.chains / 4
        stuck = few and engine.replaceable and isinstance(engine, Independence)
        if (result.shortfall is None and not stuck) or not within_reach(count * engine.chains):
            return result
    if result is None or not target.in_memory:
        raise InputError(
            "too few Metropolis proposals are accepted: the posterior is far from normal, as with "
            "very rare events or separation, and partitioned data allow no other sampler. Use a "
            "stronger prior, drop the terms that few rows inform, or load the rows into memory."
        )
    return result


def checked(target: Target, output: Output, engine: str, thin: int = 1) -> Run:
    """Name the draws and check them."""
    survey = target.problem.settings.sampling_weights and target.surrogate is None
    named = target.reported(stretched(target, output.draws) if survey else output.draws)
    encoder = target.problem.design.encoder
    scales = encoder.vector_names + [name for name in named if name not in encoder.axes]
    named |= {key: x for key, x in output.stats.items() if key in ("group_sd", "group_corr")}
    scales += [name for own in target.terms for name in own.term.sd_names]
    scales += [name for own in target.terms for name in own.term.corr_names]
    labels, parts = encoder.labels, list(named.values())
    if named["coef"].size < FEW_VALUES:  # one call saves more than the copy costs
        parts = [np.dstack(parts)]
    found = [diagnose(np.atleast_3d(part)) for part in parts]
    figures = Mixing(*map(np.concatenate, zip(*found, strict=True)))
    shortfall = figures.shortfall([*labels, *scales], coefficients=len(labels))
    return Run(output, named, engine, float(figures.ess.min()), shortfall, thin)


def engines(
    target: Target, chains: int | None, rng: np.random.Generator, progress: Progress
) -> Iterator[Engine]:
    """The engines that suit the target, quickest first."""
    approximation, *others = found = modes(target)
    if others:
        mixture = ModeMixture.weighed(target, found, rng)
        approximation = found[mixture.shares.argmax()]
        if mixture.shares.max() < 1 - NEGLIGIBLE:
            yield _between_modes(mixture, chains or 4, rng)
            return
    approximation = retabulated(target, approximation)
    for proposer in _proposers(target, approximation, rng):
        engine = Independence(target, *proposer, chains or 4, rng)
        least = 0.1 if engine.exact else 0.7 if target.in_memory else 0.25
        if engine.acceptance > least and engine.covers_tails:
            yield engine
    if not target.in_memory:
        return
    from bayesreg.sample.horseshoe.mixture_engines import mixture_engines

    yield from mixture_engines(target, approximation, chains, rng, progress)
    if target.mixture is None:
        from bayesreg.sample.hmc.lockstep_hmc import LockstepHMC

        yield LockstepHMC(target, approximation, chains or 16, rng, progress)


def _proposers(
    target: Target, approximation: Approximation, rng: np.random.Generator
) -> Iterator[tuple[Proposer, tuple[States, Array] | None]]:
    """The proposals for independence Metropolis that are worth a pilot, each with its probes."""
    normal, marginal, _ = approximation
    if marginal is None or (normal.rest.size and not is_exact(target, approximation)):
        return
    if target.mixture is None:
        yield normal_proposer(target, approximation)
    if target.mixture is None and target.family.timed:  # whose passes cost HMC three times as much
        yield normal_proposer(target, approximation, heavier=True)
    if target.squares is not None:
        return
    observable = target.mixture is None and target.additive and target.in_memory
    if observable and (observed := with_observed_information(target, normal)):
        yield normal_proposer(target, observed)
    if not target.penalty.l1.any() or target.row_count <= 20 * target.size:
        return
    cells = target.row_count * target.size
    slow = target.effort > MUCH_EFFORT or (target.mixture is not None and cells > MANY_FOR_MIXTURES)
    if cells > MANY_CELLS or (slow and _is_nearly_normal(target, approximation, rng)):
        yield surrogate_proposer(target, approximation, rng)


def _is_nearly_normal(target: Target, found: Approximation, rng: np.random.Generator) -> bool:
    """Whether the surrogate's posterior will pass its pilot, as far as normal draws can tell."""
    assert found.marginal is not None
    draws = found.normal.draw(rng, *found.marginal.draw(rng, PILOT // 2)[:2])
    coef, log_sigma, _ = States.joined([draws, _probes(found)])
    weights = target.log_likelihood(coef, log_sigma)
    weights -= Target(target.problem, found.squares).log_likelihood(coef, log_sigma)
    acceptance, excess = judged(weights, PILOT // 2)
    return acceptance > 0.8 and excess < 1.5 * MOST_TAIL_EXCESS


def _probes(approximation: Approximation) -> States:
    z, log_sigma, log_scale, _ = probe_points(approximation)
    return States(
        approximation.normal.coefficients(z, log_sigma, log_scale)[0], log_sigma, log_scale
    )


def _between_modes(mixture: ModeMixture, chains: int, rng: np.random.Generator) -> Engine:
    if mixture.target.mixture is not None:
        raise InputError(
            "the posterior has several modes, because rows with far-out predictors may or may not "
            "be outliers, and the horseshoe's sampler cannot weigh them. Correct those rows, or "
            "leave prior= out."
        )
    engine = Independence(mixture.target, mixture.propose, None, chains, rng)
    engine.name += f" between {len(mixture.shares)} modes"
    engine.replaceable, engine.first_thinning, engine.most_thinning = False, 4, 256
    return engine


def converge(target: Target, engine: Engine, count: int, progress: Progress) -> Run:
    """Double the run until the check passes, thinning it so that `count` draws remain."""
    thin, total = engine.first_thinning, count * engine.chains
    result = checked(target, engine.draw(count, thin, progress), engine.name, thin)
    while result.shortfall and thin < engine.most_thinning and within_reach(total):
        thin, old = 2 * thin, result.output
        if result.least_ess < total / 40:
            if engine.replaceable:
                break  # it stuck in a tail that its proposals miss, and would do so again
            engine.retune(old, progress)
            output = engine.draw(count, thin, progress)
        else:
            kept = np.s_[:, count % 2 + 1 :: 2]
            new = engine.draw(count - count // 2, thin, progress)
            draws = States.joined([old.draws.take(kept), new.draws], axis=1)
            stats = {k: np.hstack([v[kept], new.stats[k]]) for k, v in old.stats.items()}
            output = Output(draws, stats)
        result = checked(target, output, engine.name, thin)
    return result


def surrogate_proposer(
    target: Target, approximation: Approximation, rng: np.random.Generator
) -> tuple[Proposer, tuple[States, Array]]:
    """Propose from the posterior under the real prior and the likelihood's normal surrogate.

    The prior cancels from the weights, which are the likelihood over its surrogate.
    """
    surrogate = Target(target.problem, approximation.squares)
    for engine in engines(surrogate, None, rng, lambda _: None):
        if not isinstance(engine, Independence):
            pilot = converge(surrogate, engine, DEFAULT_DRAWS // engine.chains, lambda _: None)
            if pilot.shortfall is None:
                break
    apart = max(round(pilot.thin * DEFAULT_DRAWS / pilot.least_ess), 1)

    def weighed(draws: States) -> tuple[States, Array]:
        return draws, -surrogate.log_likelihood(draws.coef, draws.log_sigma)

    def propose(rng: np.random.Generator, count: int) -> tuple[States, Array]:
        # Taken far enough apart, and shuffled, the chains' states are independent proposals.
        pool = engine.draw(math.ceil(count / engine.chains), apart, lambda _: None).draws.pooled()
        return weighed(pool.take(rng.permutation(len(pool.coef))[:count]))

    return propose, weighed(_probes(approximation))
