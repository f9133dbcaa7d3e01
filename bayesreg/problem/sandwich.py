"""The middle of the sandwich: how much the score would vary between samples of rows."""

import operator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.families import Family
from bayesreg.machine import require_memory
from bayesreg.problem.likelihood import row_derivatives
from bayesreg.problem.partial_likelihood import PartialLikelihood
from bayesreg.problem.problem import Problem
from bayesreg.problem.scaling import StandardRows


def score_covariance(problem: Problem, coefs: Array, sigmas: Array) -> Array:
    """(size, size): the summed outer products of the rows' scores, averaged over some parameters.

    A row with a sampling weight is one observation, and one with a frequency is that many.
    """
    require_memory(48.0 * problem.size**2, "The sandwich estimator", "Use fewer terms.")
    family, scaling, sampling = problem.family, problem.scaling, problem.settings.sampling_weights

    def of_block(block: Block) -> Array:
        rows = scaling.standardise(block, apart=True)
        measure = _of_risk_sets if family.timed else _of_terms if rows.terms else _of_rows
        # A score holds its row's weight once. Its square holds it twice, or once for a frequency.
        divisors = np.ones(len(block)) if sampling else block.weights
        return measure(family, rows, divisors, coefs, sigmas) / len(coefs)

    return reduce(operator.add, problem.design.rows.map(of_block))


def _of_rows(
    family: Family, rows: StandardRows, divisors: Array, coefs: Array, sigmas: Array
) -> Array:
    each = [row_derivatives(family, rows, *at)[0] for at in zip(coefs, sigmas, strict=True)]
    scores, classes = np.reshape(each, (len(coefs), family.outputs, -1)), range(family.outputs)
    products = np.einsum("dki,dmi->kmi", scores, scores) * (rows.weights / divisors)

    def gram(signed: Array) -> Array:
        above = rows.gram(signed.clip(0))
        return above - rows.gram((-signed).clip(0)) if signed.min() < 0 else above

    return np.block([[gram(products[k, m]) for m in classes] for k in classes])


def _of_risk_sets(
    family: Family, rows: StandardRows, divisors: Array, coefs: Array, _: Array
) -> Array:
    each = (PartialLikelihood(rows, coef, family.constant).row_scores() for coef in coefs)
    return reduce(np.add, (x.T * (rows.weights**2 / divisors) @ x for x in each))


def _of_terms(family: Family, rows: Any, divisors: Array, coefs: Array, sigmas: Array) -> Array:
    """A row's score sums those of its terms. A prior's terms add their information."""
    total, owners = np.zeros((coefs.shape[1],) * 2), rows.terms.owners
    for at in zip(coefs, sigmas, strict=True):
        score, information = row_derivatives(family, rows, *at)
        summed = _summed(rows, score * rows.weights, owners)
        total += summed.T / divisors @ summed + rows.gram(information * (owners < 0))
    return total


def _summed(rows: StandardRows, scores: Array, labels: Array) -> Array:
    """(labels, width): the sums of scores times Z. Rows with the label -1 are left out."""
    some = np.flatnonzero(labels >= 0)
    shape = labels.max() + 1, len(labels)
    sums = scipy.sparse.csr_array((scores[some], (labels[some], some)), shape)
    return rows.Z.summed(sums) if rows.sparse else sums @ rows.Z


def clustered_scores(problem: Problem, coef: Array, sigma: float, clusters: Array) -> Array:
    """(clusters, size): the score of each cluster of rows in memory."""
    rows = problem.scaling.standardise(problem.design.rows.collect(), apart=True)
    count = clusters.max() + 1
    if rows.terms is not None:
        clusters = np.append(clusters, -1)[rows.terms.owners]
    require_memory(24.0 * count * problem.size, "Clustered errors", "Use fewer terms.")
    if problem.family.timed:
        own = PartialLikelihood(rows, coef, problem.family.constant).row_scores()
        return _summed(replace(rows, Z=own), rows.weights, clusters)
    scores = row_derivatives(problem.family, rows, coef, sigma)[0] * rows.weights
    return np.hstack([_summed(rows, score, clusters) for score in np.atleast_2d(scores)])


def design_effect(problem: Problem) -> float:
    """Kish's factor, by which unequal sampling weights inflate the variance of a mean."""
    sums = problem.design.rows.map(
        lambda block: (block.weights @ block.weights, block.weights.sum())
    )
    return float(np.divide(*np.sum(list(sums), axis=0)))


def symmetric_root(matrix: Array) -> Array:
    """The square root of a covariance matrix that is itself symmetric."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T
