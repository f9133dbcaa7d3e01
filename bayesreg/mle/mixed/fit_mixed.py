"""Maximum likelihood, or REML, for a model with group-level terms."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.errors import InputError
from bayesreg.machine import single_threaded_blas
from bayesreg.mle.extra_parameters import known_sigma
from bayesreg.mle.goodness_of_fit import original_roots
from bayesreg.mle.mixed.effect_layout import EffectLayout
from bayesreg.mle.mixed.integrated_likelihood import IntegratedLikelihood, NormalLikelihood
from bayesreg.mle.mixed.laplace_likelihood import LaplaceLikelihood
from bayesreg.mle.mixed.mixed_estimate import exact_fit, mixed_estimate, refuse_boundless
from bayesreg.mle.mixed.quasi_newton import Evaluation, Minimum, attempt, descend, minimise
from bayesreg.problem import Problem
from bayesreg.results.point_fit import PointFit

MOST_NODES, QUADRATURE_ERROR = 127, 1e-3  # in the deviance
ROUGHLY = 1e-2  # the same


def integrated(
    problem: Problem, fixed: Problem, coef: Array, reml: bool = False
) -> IntegratedLikelihood:
    """The likelihood that suits the family, on the columns of `fixed`, from a guess at `coef`."""
    block: Any = problem.design.rows.collect()
    if (terms := fixed.rows.terms) is not None:
        groups, Z = terms.spread(block.groups), terms.spread(block.Z)
        block = Block(Z, terms.y, terms.weights, groups=groups, Z=Z)
    layout = EffectLayout(problem.design.encoder.groups, block)
    if fixed.sums_squares:
        return NormalLikelihood(fixed, layout, coef, reml)
    _refuse_unanimous(problem, layout)
    sigma = known_sigma(fixed, fixed.unit)
    if fixed.fits_sigma and fixed.additive:  # outliers would inflate an sd
        sigma = 1.5 * float(np.median(np.abs(fixed.rows.y - fixed.rows.Z @ coef))) or sigma
    return LaplaceLikelihood(fixed, layout, coef, sigma)


def _refuse_unanimous(problem: Problem, layout: EffectLayout) -> None:
    """The likelihood rises with the sd for ever if each group has only one class."""
    y = problem.design.rows.collect().response
    with np.errstate(divide="ignore"):
        if not problem.family.vector and np.isfinite(problem.family.link(y)).any():
            return
    for each in layout.factors:
        codes, one = each.codes[: y.size], np.zeros(each.count)
        one[codes] = y
        if (one[codes] == y).all():
            name = problem.design.encoder.groups[each.members[0].position].name
            raise InputError(
                f"the outcome never varies within a group of {name}, so its sd has no finite "
                "estimate. Use one row for each group and no group-level term, or sample()."
            )


def suitable_threads(likelihood: IntegratedLikelihood) -> AbstractContextManager[None]:
    """Waking BLAS's threads takes longer than solving a small system."""
    small = likelihood.layout.others + likelihood.problem.size < 600
    return single_threaded_blas() if small else nullcontext()


def first_evaluation(likelihood: IntegratedLikelihood, coef: Array) -> Evaluation:
    if (at := attempt(likelihood, np.r_[likelihood.start, coef])) is None:
        raise exact_fit()
    return at


def add_nodes(likelihood: IntegratedLikelihood, at: Evaluation) -> Evaluation | None:
    """The point under a finer quadrature, which is then kept; None if that is not needed."""
    if not isinstance(likelihood, LaplaceLikelihood) or likelihood.nodes in (1, MOST_NODES):
        return None
    likelihood.nodes = 2 * (before := likelihood.nodes) + 1
    if abs((finer := likelihood(at.point)).deviance - at.deviance) > QUADRATURE_ERROR:
        return finer
    likelihood.nodes = before
    return None


def approximation_notes(likelihood: IntegratedLikelihood) -> tuple[str, ...]:
    if not isinstance(likelihood, LaplaceLikelihood) or 1 < likelihood.nodes < MOST_NODES:
        return ()
    if likelihood.nodes > 1:
        return ("The groups' likelihoods are far from normal, so check this fit with sample().",)
    return (
        "The likelihood is Laplace's approximation, which can misjudge the sds if groups have few "
        "rows or events. sample() needs no approximation.",
    )


def maximise(likelihood: IntegratedLikelihood, coef: Array) -> Minimum:
    """`coef` is the guess that the likelihood was made with."""
    searched = not likelihood.relative
    at, free = first_evaluation(likelihood, coef if searched else coef[:0]), likelihood.free

    def scale() -> Array:
        if not searched or not coef.size:
            return np.diag(likelihood.errors)
        triangle = np.linalg.cholesky(2 * likelihood.information(at))
        return scipy.linalg.block_diag(np.diag(likelihood.errors), np.linalg.inv(triangle).T)

    try:
        root = scale()
        inverse = root @ root.T
        at = descend(likelihood, at, inverse, ROUGHLY, free)
        while (finer := add_nodes(likelihood, at)) is not None:
            at = descend(likelihood, finer, inverse, ROUGHLY, free)
        refuse_boundless(likelihood, at)
        return minimise(likelihood, at, scale(), inverse, free)
    except np.linalg.LinAlgError:
        raise exact_fit() from None


def fit_mixed(problem: Problem, fixed: Problem, coef: Array, reml: bool) -> PointFit:
    """`fixed` has the independent columns, and `coef` is its estimate without the groups."""
    likelihood = integrated(problem, fixed, coef, reml)
    with suitable_threads(likelihood):
        at, inverse_root, changes = maximise(likelihood, coef)
    scaling, notes = fixed.scaling, approximation_notes(likelihood)
    estimate = mixed_estimate(
        problem, likelihood, at, method="MLE", lam=0, df=coef.size, notes=notes
    )
    if at.covariance is None or changes is None:
        # The doubt about the sds counts, since they and the coefficients are not independent.
        root = math.sqrt(2) * np.transpose(
            np.linalg.qr(inverse_root[likelihood.free :].T, mode="r")
        )
    else:
        root = np.linalg.cholesky(at.covariance)
        inverse = np.linalg.inv(root)
        changes = math.sqrt(2) * inverse @ changes @ inverse.T
        if fixed.fits_sigma:
            of_sigma = math.sqrt(2 / (fixed.n - reml * coef.size)) * np.eye(coef.size)
            changes = np.concatenate([changes, of_sigma[None]])
    log_likelihood = estimate.log_likelihood
    if reml:  # it depends on the units of the columns, which are the data's in lme4
        log_likelihood += coef.size * math.log(2 * math.pi) / 2 - np.log(scaling.scale).sum()
        if scaling.basis is not None:
            log_likelihood += np.linalg.slogdet(scaling.basis)[1]
    return replace(
        estimate,
        log_likelihood=float(log_likelihood),
        **original_roots(scaling, root.T),
        covariance_changes=changes,
        reml=reml,
    )
