"""The same posterior as a PyMC model."""

import math
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.sparse
import pytensor.tensor as pt
import scipy.sparse

from bayesreg.families import Parameters
from bayesreg.priors import ScalePrior
from bayesreg.sample.multilevel.standard_terms import StandardTerm
from bayesreg.sample.target import Target


def pymc_model(target: Target) -> Any:
    """`standard_coef` is on the standardised scale, and `coef` in the units of the data.

    So are `group_sd`, `group_corr` and the effects of the k-th group-level term, `effects_k`.
    """
    problem, scaling = target.problem, target.problem.scaling
    shape = problem.family.outputs, scaling.width
    with pm.Model(coords={"term": problem.design.encoder.labels}) as model:
        sigma = _sigma(target)
        coef, vector = _coefficients(target, sigma), None
        if scaling.vector is not None:
            vector, own = scaling.vector.pymc_prior(pm)
            vector += scaling.offset_centre
            coef = pt.set_subtensor(coef[: scaling.first], own)
        coef = problem.family.identified(pm.Deterministic("standard_coef", coef).reshape(shape))
        _observe(target, coef, sigma, vector, _group_level(model, target.terms))
        original = _in_original_units(target, coef)
        if problem.design.encoder.labels:
            pm.Deterministic("coef", original, dims="term")
        if name := problem.family.vector:
            model.add_coord(*problem.design.encoder.axes[name])
            moved = (original[np.flatnonzero(scaling.used)] * scaling.centre).sum()
            pm.Deterministic(name, vector + moved, dims=f"{name}_name")
    return model


def _folded(name: str, prior: ScalePrior, unit: Any = 1.0) -> Any:
    return getattr(pm, type(prior).__name__)(name, prior.scale * unit)


def _sigma(target: Target) -> Any:
    """The prior is on sigma, and the family's own parameter follows from it."""
    problem, prior = target.problem, target.problem.sigma
    if isinstance(prior, float):
        return prior
    if isinstance(prior, ScalePrior):
        sigma = _folded("sigma", prior)
    else:
        sigma = pm.HalfFlat("sigma", initval=problem.unit)
    for name, value in problem.family.named(sigma).items():
        if name != "sigma":
            pm.Deterministic(name, value)
    return sigma


def _coefficients(target: Target, sigma: Any) -> Any:
    penalty, coef = target.penalty, pt.zeros(target.size)
    held, flat = penalty.fixed > 0, penalty.flat.copy()
    flat[: target.problem.scaling.named.start] = False  # a vector has a prior of its own
    if flat.any():
        values = pm.Flat("unshrunk", shape=int(flat.sum()))
        coef = pt.set_subtensor(coef[np.flatnonzero(flat)], values)
    if held.any():
        values = pm.Normal("anchored", penalty.loc[held], tau=penalty.fixed[held])
        coef = pt.set_subtensor(coef[np.flatnonzero(held)], values)
    if (kinked := penalty.kink > 0).any():
        values = pm.Laplace("laplace_terms", penalty.loc[kinked], 1 / penalty.kink[kinked])
        coef = pt.set_subtensor(coef[np.flatnonzero(kinked)], values)
    if penalty.shrunk.any():
        slopes = _mixture(target, sigma) if target.mixture else _penalised(target, sigma)
        places = np.flatnonzero(penalty.shrunk)
        coef = pt.set_subtensor(coef[places], penalty.loc[places] + slopes)
    return coef


def _learned_scale(name: str, target: Target, sigma: Any) -> Any:
    prior, relative = target.scale_prior
    return _folded(name, prior, sigma if relative else 1.0)


def _mixture(target: Target, sigma: Any) -> Any:
    assert target.mixture is not None
    local, size = target.mixture.local_scale, target.relative_sd.size
    groups = np.cumsum(target.penalty.members[target.penalty.shrunk] > 0) - 1
    tau = _learned_scale("tau", target, sigma)
    scale = _folded("local_scale", local, np.ones(groups[-1] + 1))
    scale = tau * (scale[groups] if target.grouped else scale)
    if math.isfinite(target.slab):
        scale = scale / pt.sqrt(1 + (scale / target.slab) ** 2)
    return target.relative_sd * scale * pm.Normal("scaled_slopes", shape=size)


def _penalised(target: Target, sigma: Any) -> Any:
    scales, penalty = target.scales, target.penalty
    l1, l2 = penalty.l1[penalty.shrunk], penalty.l2[penalty.shrunk]
    slopes = partial(_groups, penalty.members[penalty.shrunk]) if target.grouped else _slopes
    if not scales.learned:
        return slopes("slopes", scales.rate / sigma**scales.sigma_power, l1, l2)
    taken = "scale" in target.problem.family.named(1.0)
    scale = _learned_scale("slope_scale" if taken else "scale", target, sigma)
    rate = 2 / scale**2 / (scales.l2 + pt.sqrt(scales.l2**2 + 2 * (scales.l1 / scale) ** 2))
    pm.Deterministic("lam", rate * target.problem.hold(sigma))
    # In units of their scale, the slopes form no funnel with it.
    return scale * slopes("scaled_slopes", rate * scale, l1, l2 * scale if l2.any() else None)


def _slopes(name: str, rate: Any, l1: Any, l2: Any) -> Any:
    """A variable with the density exp(-rate * (l1 |b| + l2 b^2 / 2)), normalised."""
    if not l1.any():
        return pm.Normal(name, tau=rate * l2)
    slopes = pm.Laplace(name, 0.0, 1 / (rate * l1))
    if l2 is not None and (not isinstance(l2, np.ndarray) or l2.any()):
        x = l1 * pt.sqrt(rate / (2 * l2))
        mean_weight = math.sqrt(math.pi) * x * pt.erfcx(x)
        pm.Potential("ridge_part", -(rate * l2 * slopes**2 / 2 + pt.log(mean_weight)).sum())
    return slopes


def _groups(members: Any, name: str, rate: Any, l1: Any, l2: Any) -> Any:
    """As `_slopes`, with each group's length for |b|, and normalised as `log_normaliser` is."""
    firsts = np.flatnonzero(members)
    sizes, kink = members[firsts].astype(float), rate * l1[firsts]
    # A length has no gradient at zero, so the slopes start elsewhere.
    slopes = pm.Flat(name, shape=members.size, initval=np.full(members.size, 0.01))
    squares = pt.inc_subtensor(pt.zeros(firsts.size)[np.cumsum(members > 0) - 1], slopes**2)
    if l2 is None or (isinstance(l2, np.ndarray) and not l2.any()):
        rest = sizes * pt.log(kink)
    else:
        smooth = pt.as_tensor(rate * l2[firsts])
        # The trapezoid rule in the log of the length.
        top = math.log(math.sqrt(sizes.max()) + 7)
        logs = np.arange(-35, top, 0.35 / math.sqrt(sizes.max()))[:, None]
        heights = sizes * logs - np.exp(2 * logs) / 2 - np.exp(logs) * (kink / pt.sqrt(smooth))
        integral = pt.logsumexp(heights, axis=0)
        rest = (sizes * pt.log(smooth) - smooth * squares) / 2 - integral
    pm.Potential("group_prior", (rest - kink * pt.sqrt(squares)).sum())
    return slopes


def _group_level(model: Any, terms: tuple[StandardTerm, ...]) -> Any:
    """What the group-level terms add to each row. Their effects are not centred."""
    eta, sds, corrs = 0.0, [], []
    for k, own in enumerate(terms):
        term, width = own.term, len(own.sd_priors)
        left = [_folded(f"standard_sd_{k}_{a}", prior) for a, prior in enumerate(own.sd_priors)]
        root = pt.zeros((width, width))
        for i, j, shape in zip(*own.pairs, own.shapes, strict=True):
            partial = 2 * pm.Beta(f"partial_corr_{k}_{j}_{i}", shape, shape) - 1
            root = pt.set_subtensor(root[i, j], left[i] * partial)
            left[i] = left[i] * pt.sqrt(1 - partial**2)
        root = own.basis[:width, :width] @ (root + pt.diag(pt.stack(left)))
        noise = pm.Normal(f"scaled_effects_{k}", shape=(term.count, term.width))
        effects = noise @ root.T if width > 1 else noise * root[0, 0]
        eta = eta + (pm.Deterministic(f"effects_{k}", effects)[own.codes] * own.columns).sum(axis=1)
        sds.append(sd := pt.sqrt((root**2).sum(axis=1)))
        corrs.append((root @ root.T / pt.outer(sd, sd))[own.pairs])
    for key, parts, names in [
        ("group_sd", sds, [name for own in terms for name in own.term.sd_names]),
        ("group_corr", corrs, [name for own in terms for name in own.term.corr_names]),
    ]:
        if names:
            model.add_coord(f"{key}_name", names)
            pm.Deterministic(key, pt.concatenate(parts), dims=f"{key}_name")
    return eta


def _observe(target: Target, coef: Any, sigma: Any, vector: Any, group_level: Any) -> None:
    problem, family = target.problem, target.problem.family
    rows, block = problem.rows, problem.design.rows.collect()
    # Where the rows are a likelihood's terms, the first of them have each row's own predictors.
    own = np.s_[: len(block), problem.scaling.named]
    coef = coef[:, own[1]]
    if rows.sparse:
        matrix = pytensor.sparse.as_sparse_variable(scipy.sparse.csc_matrix(rows.Z.matrix[own]))
        centre = rows.Z.centre[own[1]]
        eta = pytensor.sparse.structured_dot(matrix, coef.T).T - (coef @ centre)[:, None]
    else:
        Z = np.ascontiguousarray(rows.Z[own])
        eta = pt.stack([Z @ coef[k] if Z.size else pt.zeros(len(Z)) for k in range(family.outputs)])
    eta = eta + problem.scaling.y_centre + (0.0 if block.offset is None else block.offset)
    eta = eta + group_level if target.terms else eta
    trials = 1.0 if block.trials is None else block.trials
    at = Parameters(family.predictors(eta), sigma, trials, vector)
    if block.time is not None:
        return family.pymc_observe(pm, at, rows.y, rows.weights)  # type: ignore[attr-defined]
    (kind, arguments), y = family.pymc_distribution(pm, at), family.observed(block.y)
    if (block.weights == 1).all():
        kind("y", **arguments, observed=y)
    else:
        pm.Potential("y", (block.weights * pm.logp(kind.dist(**arguments), y)).sum())


def _in_original_units(target: Target, coef: Any) -> Any:
    scaling = target.problem.scaling
    if scipy.sparse.issparse(scaling.basis):
        basis = pytensor.sparse.as_sparse_variable(scipy.sparse.csc_matrix(scaling.basis))
        coef = pytensor.sparse.structured_dot(basis, coef.T).T
    elif scaling.basis is not None:
        coef = coef @ scaling.basis.T
    if scaling.reference is not None:
        coef = coef - coef[scaling.reference]
    slopes = coef[:, scaling.first :] / scaling.scale
    if scaling.intercept:
        first = coef[:, 0] + scaling.y_centre - (slopes * scaling.centre).sum(axis=1)
        slopes = pt.concatenate([first[:, None], slopes], axis=1)
    original = pt.zeros(len(target.problem.design.encoder.labels))
    return pt.set_subtensor(original[scaling.positions[scaling.named]], slopes.ravel())
