"""The sampler for models with group-level terms: its start, its tuning and its draws."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.machine import in_threads, require_memory
from bayesreg.mle.newton import null_start
from bayesreg.priors import Horseshoe
from bayesreg.sample.engine import Engine, Output, Progress, Span
from bayesreg.sample.multilevel.factor_moves import sweep
from bayesreg.sample.multilevel.packed_factors import PackedFactors
from bayesreg.sample.multilevel.remainder import (
    BEND,
    CENTRE,
    SLOPE,
    ParabolicRows,
    compiled_remainder,
)
from bayesreg.sample.multilevel.slope_variances import (
    KINK,
    L1,
    LOG_SCALE,
    LOG_SIGMA,
    MEMBERS,
    SMOOTH,
    SlopePrior,
)
from bayesreg.sample.multilevel.standard_terms import effect_stride, named_scales
from bayesreg.sample.multilevel.sweep_records import SCALE, GroupChain, ScaleProposals
from bayesreg.sample.target import FINEST_SIGMA, Target

WARM_UP = (30, 50, 100)
ROUNDS, ROUND = 6, 4  # of reweighting at the start, and the sweeps in each
# As a share of sd(y). Below it, eliminating the effects from a sum of squares leaves no digits.
FINEST_NORMAL_SIGMA = 1e-6


class CollapsedGibbs(Engine):
    """Each chain has a generator and a thread to itself.

    An output's `stats` hold the sds and correlations, and under "effects" the coefficients and
    the standardised effects of each draw that keeps them, or None.
    """

    name = "collapsed Gibbs"
    most_thinning = 64
    stride = 0

    def __init__(
        self, target: Target, chains: int, rng: np.random.Generator, progress: Progress
    ) -> None:
        self.target, self.terms, self.chains, terms = target, target.terms, chains, target.terms
        problem, rows, scales = target.problem, target.problem.rows, target.scales
        self.generators = rng.spawn(chains)
        if (split := rows.terms) is not None:  # one group for all others keeps nested ones nested
            terms = tuple(
                replace(x, codes=split.spread(x.codes, x.codes[0]), columns=split.spread(x.columns))
                for x in terms
            )
        self.packed = packed = PackedFactors(terms, target.size, len(rows.y))
        smooths = [k for k, term in enumerate(terms) if term.term.smooth]
        curves = ((terms[k].columns @ terms[k].basis).T for k in smooths)
        columns = np.ascontiguousarray(np.vstack([rows.dense.T, *curves]))
        require_memory(
            8.0 * (9 * chains * len(rows.y) + 5 * packed.factors.sums.size),
            "Sampling",
            "Use fewer rows, terms or chains.",
        )
        exact, table = target.normal_errors, np.zeros((5, len(rows.y)))
        table[:] = rows.y, 0 * rows.y, rows.weights, rows.y, rows.weights
        constant = float(target.family.constant)
        self.rows = ParabolicRows(table, columns, exact, target.sigma_is_noise, problem.n, constant)
        self.remainder = compiled_remainder(type(target.family))

        penalty, priors = target.penalty, np.zeros((7, len(columns)))
        priors[:MEMBERS, : target.size], priors[MEMBERS, : target.size] = (
            penalty[:MEMBERS],
            penalty.members,
        )
        self.moving = packed.owned.copy()
        shared = packed.visits["inner"] < 0
        self.moving[shared, : LOG_SCALE + 1] = scales.free_sigma, scales.learned
        for k in smooths:
            priors[SMOOTH, packed.effects[k]] = packed.hypers[k].start
            self.moving[shared, packed.hypers[k]] = True
        finest = (FINEST_NORMAL_SIGMA if exact else FINEST_SIGMA) * problem.unit
        mixture = target.mixture is not None
        slab = float(target.slab) if mixture else math.inf
        least = math.log(finest) if scales.free_sigma and target.sigma_is_noise else -math.inf
        shrunk = float(scales.counts @ scales.sizes)
        self.prior = SlopePrior(priors, scales, shrunk, mixture, slab, least)
        latent = mixture or priors[[L1, KINK]].any()
        self.density = (target.mixture or Horseshoe).compiled_density() if latent else None
        if mixture:
            self.first_thinning, self.most_thinning = 4, 256

        self.states = [self._new_chain(generator) for generator in self.generators]
        empty = np.zeros((*self.moving.shape, self.moving.shape[1]))
        self.proposals = ScaleProposals(
            packed.visits, self.moving, empty[0, 0], empty, empty, empty
        )
        if exact:
            self._recentre(table[CENTRE])
        else:
            self._reweight(progress)
        for length in WARM_UP:
            self._tune(length, progress)
        if all(state.hyper[LOG_SIGMA] < least + 1 for state in self.states):
            raise InputError(
                "the terms and the group-level effects fit the outcome exactly, which leaves no "
                "sigma. If the outcome is the same within each group, give one row for each group."
            )

    def _new_chain(self, rng: np.random.Generator) -> GroupChain:
        target, (size, rows), scales = self.target, self.rows.columns.shape, self.target.scales
        unit, priors = target.problem.unit, self.packed.factors.priors[SCALE]
        hyper = np.log(np.where(priors > 0, np.minimum(priors, 2.5 * unit) / 4, 1))
        hyper += 0.5 * rng.standard_normal(hyper.size)
        hyper[LOG_SIGMA] = math.log(unit if scales.free_sigma else target.known_sigma)
        hyper[LOG_SCALE] += math.log(unit / math.sqrt(size))
        return GroupChain(
            *(np.zeros(size), np.ones(size), np.zeros(self.packed.effect_count), hyper),
            *(np.zeros(rows), np.empty((5, rows))),
            np.full((len(self.moving), hyper.size + 1), -0.5),
            np.zeros((3, 0 if self.rows.exact else rows)),
            np.zeros(len(self.moving)),
        )

    def _recentre(self, centre: Array) -> None:
        """Put new parabolas to use. Each chain's d is made anew, which drops its rounding error."""
        packed, rows = self.packed, self.rows
        rows.table[CENTRE] = centre
        packed.weigh(rows.columns, rows.table[BEND])
        for state in self.states:
            state.d[:] = state.coef @ rows.columns + self.target.problem.rows.offset - centre
            for f, (width, count, _, start, _) in enumerate(packed.factors.layout.tolist()):
                effects = state.effects[start:][: width * count].reshape(width, count)
                state.d[:] += (effects[:, packed.factors.codes[f]] * packed.columns(f)).sum(axis=0)

    def _reweight(self, progress: Progress) -> None:
        """Approach the posterior as reweighted least squares would, by sampling the parabolas."""
        target, family, data = self.target, self.target.family, self.target.problem.rows
        y, table, sigma = data.y, self.rows.table, math.exp(self.states[0].hyper[LOG_SIGMA])
        if target.additive:
            centre = np.full(y.size, np.median(y))
            if target.scales.free_sigma:
                sigma = max(np.median(np.abs(y - centre)), 1e-8 * sigma)
        elif family.vector:
            centre = data.eta(null_start(target.problem))[0]
        else:
            with np.errstate(divide="ignore"):
                centre = family.link(0.8 * y + 0.2 * np.average(y, weights=data.weights))
            centre = np.nan_to_num(centre, posinf=3, neginf=-3)
        held = self.moving & (np.arange(self.moving.shape[1]) != LOG_SIGMA)
        real = self.rows, self.proposals
        self.rows, self.proposals = real[0]._replace(exact=True), real[1]._replace(moving=held)
        for _ in range(ROUNDS if family.curvature is None else 2 * ROUNDS):
            score, bend = family.derivatives(y, centre, sigma)
            if family.curvature is not None:
                bend = family.curvature(y, centre, sigma, family.constant)
            table[[SLOPE, BEND]] = (
                np.array([score, bend]) * data.weights * sigma ** (2 * real[0].noise)
            )
            for state in self.states:
                state.hyper[LOG_SIGMA] = math.log(sigma)
            self._recentre(centre)
            self._run(ROUND, 1, progress, tune=True)
            if target.scales.free_sigma:
                sigma = self._likeliest_sigma(centre + self.states[0].d, sigma)
            d = np.mean([state.d for state in self.states], axis=0)
            centre = centre + (d if target.additive else d.clip(-2, 2))
        self.rows, self.proposals = real

    def _likeliest_sigma(self, eta: Array, sigma: float) -> float:
        family, rows = self.target.family, self.target.problem.rows
        low = max(math.log(sigma) - 2, self.prior.least_log_sigma + 0.1)
        if not self.target.sigma_is_noise:  # the likeliest may be zero, where the posterior is not
            low = max(low, -3.0)
        found = minimize_scalar(
            lambda x: -rows.weights @ family.log_likelihood(rows.y, eta, math.exp(x)),
            bounds=(low, low + 4),
            options={"xatol": 0.02},
        )
        return math.exp(found.x)

    def retune(self, output: Output, progress: Progress) -> None:
        self._tune(4 * WARM_UP[-1], progress)

    def _tune(self, length: int, progress: Progress) -> None:
        """Fit the proposals to a run, and the parabolas to the mean score and curvature in it."""
        for state in self.states:
            state.tally[:], state.leapt[:] = 0, 0
        self.proposals.visits["walks"] = 1
        hyper = self._run(length, 1, progress, tune=True)[0][
            :, length // 4 :, len(self.rows.columns) :
        ]
        if not self.rows.exact:
            mean = np.mean([state.tally for state in self.states], axis=0) / (length // 2)
            share = math.sqrt(self.target.newton_share)
            self.rows.table[[SLOPE, BEND]] = mean[SLOPE], share * mean[BEND]
            self._recentre(self.rows.table[CENTRE] + mean[CENTRE])

        hyper, visits = hyper.reshape(-1, hyper.shape[-1]), self.proposals.visits
        covariance = np.cov(hyper.T)
        covariance += np.diag(0.05 * covariance.diagonal() + 1e-12)
        joint = np.linalg.inv(covariance)
        regression, root, precision = np.zeros((3, *self.proposals.root.shape))
        for v, own in enumerate(self.moving):
            inside = np.ix_(own, own)
            precision[v][inside] = joint[inside]
            conditional = np.linalg.inv(joint[inside])
            root[v][inside] = np.linalg.cholesky(conditional)
            regression[v][np.ix_(own, ~own)] = -conditional @ joint[np.ix_(own, ~own)]
        sizes, accepted = self.moving.sum(axis=1), self._acceptance(length)
        cheap = self.rows.exact | (visits["inner"] >= 0)
        visits["walks"] = np.where(accepted > 0.35, 0.3 / sizes, 1)
        visits["leaps"] = np.where((accepted < 0.65) & ~cheap, 3, np.minimum(sizes, 3) + cheap)
        self.proposals = ScaleProposals(
            visits, self.moving, hyper.mean(axis=0), regression, root, precision
        )

    def _acceptance(self, sweeps: int) -> Array:
        """Of each visit's independent proposals."""
        leapt = np.mean([state.leapt for state in self.states], axis=0)
        return leapt / (sweeps * np.maximum(self.proposals.visits["leaps"], 1))

    def _run(
        self, count: int, thin: int, progress: Progress, tune: bool, stride: int = 0
    ) -> tuple[Array, Array]:
        """(chain, draw, ...) coefficients and hyperparameters, and every `stride`-th's effects."""
        out = np.empty((self.chains, count, len(self.rows.columns) + self.moving.shape[1]))
        kept = math.ceil(count / stride) if stride else 0
        effects = np.empty((self.chains, kept, self.packed.effect_count))
        parts = self.remainder, self.density, self.packed.links
        model = *parts, self.rows, self.packed.factors, self.prior, self.proposals

        def advance(span: Span, k: int) -> None:
            sweep(*model, self.states[k], self.generators[k], span, stride, out[k], effects[k])

        for first, last in self._segments(count * thin):
            list(in_threads(partial(advance, (first, last, thin, tune)), range(self.chains)))
            progress(last - first)
        return out, effects

    def draw(self, count: int, thin: int, progress: Progress) -> Output:
        # A later call adds half as many draws to a run, and must keep the same share of them.
        terms = [own.term for own in self.terms]
        self.stride = self.stride or effect_stride(terms, count * self.chains)
        out, effects = self._run(count, thin, progress, False, self.stride)
        coef, hyper = np.split(out, [len(self.rows.columns)], axis=-1)
        roots = [
            x.root(hyper[..., own]) for x, own in zip(self.terms, self.packed.hypers, strict=True)
        ]
        kept: Any = np.full((self.chains, count), None)
        for k in range(self.chains):
            pairs = zip(coef[k, :: self.stride], effects[k], strict=True)
            kept[k, :: self.stride] = np.fromiter(pairs, object)
        scales = hyper[..., LOG_SIGMA], hyper[..., LOG_SCALE]
        states = self.target.completed(coef[..., : self.target.size], *scales)
        return Output(states, named_scales(self.terms, roots) | {"effects": kept})

    def effects(self, output: Output) -> tuple[list[Array], Array]:
        """Each term's (kept, groups, columns) effects in the data's units, and which draws."""
        draws = output.stats["effects"].ravel()
        kept = np.flatnonzero([draw is not None for draw in draws])
        found = []
        for k, standard in enumerate(self.terms):
            term, own = standard.term, self.packed.effects[k]
            flat = np.array([draw[not term.smooth][own] for draw in draws[kept]])
            effects = flat.reshape(-1, term.width, term.count).transpose(0, 2, 1)
            found.append(
                effects @ standard.basis.T if term.corr_names else effects * standard.basis[0, 0]
            )
        return found, kept
