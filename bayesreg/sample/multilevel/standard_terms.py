"""Group-level terms on standardised columns, with the priors of their sds and correlations."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.group_terms import GroupTerm, stretches
from bayesreg.priors import ScalePrior
from bayesreg.priors.group_defaults import GROUP_CORRELATIONS, GROUP_SD, SMOOTH_SD
from bayesreg.priors.scales import folded_log_density
from bayesreg.problem import Problem
from bayesreg.results.group_level import GroupLevel

MOST_KEPT = 2e7  # draws of single effects


@dataclass(frozen=True, eq=False)
class StandardTerm:
    """A term whose free parameters are its log sds, then the atanh of its partial correlations.

    Attributes
    ----------
    codes : (rows,)
    columns : (rows, width)
        As they are in the data.
    basis : (width, width)
        The standardised columns are `columns @ basis`, and an effect in the data's units is
        `basis @ effect`.
    sd_priors, eta
        For the standardised effects.
    """

    term: GroupTerm
    codes: Array
    columns: Array
    basis: Array
    sd_priors: tuple[ScalePrior, ...]
    eta: float

    @property
    def pairs(self) -> tuple[Array, Array]:
        """The row and the earlier column of each partial correlation."""
        earlier, later = np.triu_indices(len(self.sd_priors), 1)
        return later, earlier

    @property
    def shapes(self) -> Array:
        """Under the LKJ prior, each (partial correlation + 1) / 2 is Beta(shape, shape)."""
        return self.eta + (len(self.sd_priors) - 2 - self.pairs[1]) / 2

    @property
    def size(self) -> int:
        return len(self.sd_priors) + self.shapes.size

    def root(self, free: Array) -> Array:
        """(..., width, width) roots of the standardised effects' covariance."""
        width = len(self.sd_priors)
        root, left = np.zeros((*free.shape[:-1], width, width)), np.exp(free[..., :width])
        for k, (i, j) in enumerate(zip(*self.pairs, strict=True), width):
            root[..., i, j] = left[..., i] * np.tanh(free[..., k])
            left[..., i] /= np.cosh(free[..., k])
        root[..., range(width), range(width)] = left
        return root

    def reported(self, root: Array) -> tuple[Array, Array]:
        """The sds and correlations in the units of the data."""
        root = self.basis[: root.shape[-1], : root.shape[-1]] @ root
        sd = np.linalg.norm(root, axis=-1)
        later, earlier = (root[..., k, :] / sd[..., k, None] for k in self.pairs)
        return sd, (later * earlier).sum(axis=-1)

    def draw_root(self, rng: np.random.Generator, count: int) -> Array:
        """From the prior."""
        sds = np.stack([prior.draw(rng, count) for prior in self.sd_priors], axis=1)
        partial = 2 * rng.beta(self.shapes, self.shapes, (count, self.shapes.size)) - 1
        return self.root(np.c_[np.log(sds), np.arctanh(partial.clip(-1 + 1e-15, 1 - 1e-15))])

    def log_prior(self, covariance: Array) -> Array:
        """Of the standardised sds and correlations, given covariances in the data's units."""
        width = len(self.sd_priors)
        inverse = np.linalg.inv(self.basis[:width, :width])
        covariance = inverse @ covariance[:, :width, :width] @ inverse.T
        sds = np.sqrt(np.einsum("dii->id", covariance))
        total = (self.eta - 1) * (np.linalg.slogdet(covariance)[1] - 2 * np.log(sds).sum(axis=0))
        for sd, prior in zip(sds, self.sd_priors, strict=True):
            total += folded_log_density(sd / prior.scale, prior.heavy_tailed)[0]
        return total


def standard_terms(problem: Problem) -> tuple[StandardTerm, ...]:
    return tuple(_standard_terms(problem)) if problem.design.encoder.groups else ()


def _standard_terms(problem: Problem) -> Iterator[StandardTerm]:
    terms, block, fixed = (
        problem.design.encoder.groups,
        problem.design.rows.collect(),
        problem.fixed,
    )
    assert block.Z is not None and block.groups is not None
    given, unit = dict(problem.settings.group_priors), 1.0
    if fixed.scaling.additive:  # without an intercept, the effects may carry y's mean
        unit = math.hypot(fixed.unit, 0 if fixed.scaling.intercept else fixed.moments[1].mean[0])
    for k, own in enumerate(stretches(term.width for term in terms)):
        term, columns = terms[k], block.Z[:, own]
        mean = np.average(columns, 0, block.weights)
        spread = np.sqrt(np.average(np.square(columns - mean), 0, block.weights))
        if term.smooth:
            spread[:] = np.linalg.norm(spread) or 1.0
        else:
            spread = np.where(spread > 1e-12 * abs(mean), spread, np.where(mean, abs(mean), 1))
        basis, widths = np.diag(1 / spread), np.full(len(term.sd_names), unit)
        stated = [given.get(name) for name in term.sd_names]
        lkj = given.get(f"corr({term.name})") if term.corr_names else None
        if "Intercept" in term.columns and term.corr_names:
            # The defaults hold at the columns' means, and a user's priors where the data have 0.
            first = term.columns.index("Intercept")
            shift = np.where(np.arange(term.width) == first, 0, mean / spread)
            if lkj or any(stated):
                widths[first] *= math.hypot(1, *shift)
            else:
                basis[first] -= shift
        default = SMOOTH_SD if term.smooth else GROUP_SD
        priors = tuple(
            replace(x, scale=x.scale * sd) if x else replace(default, scale=default.scale * width)
            for x, sd, width in zip(stated, spread, widths, strict=False)
        )
        eta = (lkj or GROUP_CORRELATIONS).eta
        yield StandardTerm(term, block.groups[:, k], columns, basis, priors, eta)


def named_scales(terms: Sequence[StandardTerm], roots: Sequence[Array]) -> dict[str, Array]:
    """The entries of a fit's draws."""
    parts = zip(
        *(term.reported(root) for term, root in zip(terms, roots, strict=True)), strict=True
    )
    joined = (np.concatenate(part, axis=-1) for part in parts)
    return {key: x for key, x in zip(("group_sd", "group_corr"), joined, strict=True) if x.size}


def pooled_level(
    named: Mapping[str, Array], effects: Sequence[Array] = (), kept: Array | None = None
) -> GroupLevel:
    """The group level of (chain, draw, ...) draws."""
    sd = named["group_sd"].reshape(-1, named["group_sd"].shape[-1])
    corr = named.get("group_corr", np.empty(0)).reshape(len(sd), -1 if "group_corr" in named else 0)
    return GroupLevel(sd, corr, tuple(effects), np.arange(len(sd)) if kept is None else kept)


def effect_stride(terms: Sequence[GroupTerm], draws: int) -> int:
    """Effects are kept for every so many draws. It is odd, so that thinning by 2 spares half."""
    numbers = draws * sum(x.count * x.width for x in terms)
    return min(math.ceil(numbers / MOST_KEPT), max(draws // 100, 1)) | 1
