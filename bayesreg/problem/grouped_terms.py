"""A term's columns made orthonormal, so that a grouped prior acts on what the term adds to eta.

The norm of the new slopes is then the sd of the term's contribution, under any coding of the term
(Simon and Tibshirani, 2012). An interaction contributes what its lower-order terms do not.
"""

from collections import defaultdict

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.errors import InputError
from bayesreg.machine import require_memory
from bayesreg.problem.problem import Problem
from bayesreg.problem.weak_prior import Piece, WeakRoot, dense


def orthonormal_terms(problem: Problem, sds: Array) -> list[Piece]:
    """A piece for each shrunk term with several columns, and for each interaction."""
    encoder, settings, used = problem.design.encoder, problem.settings, problem.scaling.used
    factors = np.ones(used.size) if settings.penalty_factors is None else settings.penalty_factors
    terms = {
        term: np.array(at)
        for term, at in encoder.terms.items()
        if (len(at) > 1 or encoder.contains.get(term)) and factors[list(at)].any()
    }
    for term, at in terms.items():
        if np.ptp(factors[at]):
            raise InputError(
                f"under a grouped prior, all columns of {term!r} need the same penalty factor. "
                "Name the whole term in penalty_factors=, priors= or focus=."
            )
    if not terms:
        return []
    require_memory(24.0 * sum(at.size**2 for at in terms.values()), "Grouping", "Use fewer levels.")
    if settings.standardize:
        spans = _whitened(problem, _spans(problem, terms, sds))
    else:
        spans = [(at[used[at]], np.eye(used[at].sum())) for at in terms.values()]
    return [
        Piece(
            rows,
            root,
            np.full(root.shape[1], -1),
            factors[at[0]],
            together=True,
            own=np.isin(rows, at).sum(),
        )
        for at, (rows, root) in zip(terms.values(), spans, strict=True)
    ]


def _spans(problem: Problem, terms: dict[str, Array], sds: Array) -> list[tuple[Array, Array]]:
    """For each term some slopes, its own first, and columns that span what it adds."""
    if not problem.design.encoder.contains:
        varying = ~problem.moments[0].constant
        return [(at[varying[at]], np.diag(1 / sds[at[varying[at]]])) for at in terms.values()]
    owners = {j: term for term, at in terms.items() for j in at.tolist()}
    found = defaultdict(list)
    root = WeakRoot(problem, sds)
    root.pieces()
    for first, piece in root.built.items():
        found[owners.get(first)].append(piece)
    spans = []
    for term, at in terms.items():
        rows = np.r_[at, np.setdiff1d(np.concatenate([piece.rows for piece in found[term]]), at)]
        parts = [(rows[:, None] == piece.rows) @ dense(piece.root) for piece in found[term]]
        spans.append((rows, np.hstack(parts)))
    return spans


def _whitened(problem: Problem, spans: list[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
    means = problem.moments[0].mean * problem.scaling.intercept

    def grams(block: Block) -> list[Array]:
        weights = np.sqrt(block.exposure / problem.n)[:, None]
        values = (weights * (dense(block.X[:, rows]) - means[rows]) @ root for rows, root in spans)
        return [each.T @ each for each in values]

    whitened = []
    for (rows, root), *parts in zip(spans, *problem.design.rows.map(grams), strict=True):
        variances, directions = np.linalg.eigh(sum(parts))
        kept = variances > 1e-10 * variances.max(initial=0)
        whitened.append((rows, root @ directions[:, kept] / np.sqrt(variances[kept])))
    return whitened
