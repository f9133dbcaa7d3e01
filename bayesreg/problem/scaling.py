"""Between the user's units and the standardised ones."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.data.summary import Summary
from bayesreg.families.vector_coding import LikelihoodTerms, VectorCoding
from bayesreg.problem.centred_sparse import CentredSparse


@dataclass(frozen=True, eq=False)
class StandardRows:
    """Rows as the engines see them.

    Attributes
    ----------
    Z : (rows, width)
        The intercept's ones, if any, then the standardised predictors: dense or `CentredSparse`.
    y, weights : (rows,)
        The outcome for one trial, and weight times trials.
    offset : (rows,)
        Zero if the model has none, or if it was taken from y.
    outputs
        Linear predictors for each row. Coefficients are flat, (outputs * width,), output by output.
    terms
        If the family has a vector, each of these rows is one of the likelihood's terms, and Z
        begins with the vector's columns.
    """

    Z: Any
    y: Array
    weights: Array
    offset: Array
    outputs: int = 1
    terms: LikelihoodTerms | None = None

    @property
    def sparse(self) -> bool:
        return isinstance(self.Z, CentredSparse)

    @property
    def dense(self) -> Array:
        """Z as an array; refused if a sparse Z would not fit in memory."""
        return self.Z.toarray() if self.sparse else self.Z

    def eta(self, coefs: Array) -> Array:
        """(..., outputs, rows) linear predictors from (..., outputs * width) coefficients."""
        coefs2d = coefs.reshape(math.prod(coefs.shape[:-1]) * self.outputs, self.Z.shape[1])
        eta = (self.Z @ coefs2d.T).T if self.sparse else coefs2d @ self.Z.T
        if self.offset.any():
            eta += self.offset
        return eta.reshape(*coefs.shape[:-1], self.outputs, len(self.y))

    def cross(self, score: Array) -> Array:
        """Z' W score, flat."""
        return ((score * self.weights) @ self.Z).ravel()

    def gram(self, information: Array | float = 1.0) -> Array:
        """Z' W diag(information) Z, or its blocks for (outputs, outputs, rows) information."""
        if isinstance(information, np.ndarray) and information.ndim == 3:
            if not self.sparse and self.Z.shape[1] <= self.outputs:
                return _gram_of_many_classes(self.Z, self.weights, information)
            # Classes compete, so the entries off the diagonal are never positive.
            classes = range(self.outputs)
            lower = [[self.gram(np.abs(information[k, m])) for m in range(k + 1)] for k in classes]
            return np.block(
                [
                    [lower[k][k] if k == m else -lower[max(k, m)][min(k, m)] for m in classes]
                    for k in classes
                ]
            )
        if self.sparse:
            return self.Z.gram(self.weights * information)
        return _weighted_gram(self.Z, self.weights * information)


def _gram_of_many_classes(Z: Array, weights: Array, information: Array) -> Array:
    """Blocks that are small and many come quickest from one product with the pairs of columns."""
    classes, width = len(information), Z.shape[1]
    (i, j), pair = np.triu_indices(width), np.empty((width, width), int)
    pair[i, j] = pair[j, i] = np.arange(i.size)
    sums = information.reshape(classes**2, len(Z)) @ (Z[:, i] * Z[:, j] * weights[:, None])
    blocks = sums[:, pair].reshape(classes, classes, width, width)
    return blocks.swapaxes(1, 2).reshape(classes * width, classes * width)


def _weighted_gram(Z: Array, weights: Array) -> Array:
    if weights.size and (weights == weights[0]).all():
        return weights[0] * (Z.T @ Z)
    # A second array as large as Z would be handed back to the system and faulted in each time.
    gram, size = np.zeros((Z.shape[1],) * 2), max(1024, 4 * Z.shape[1])
    for start in range(0, len(Z), size):
        root = Z[start : start + size] * np.sqrt(weights[start : start + size, None])
        gram += root.T @ root
    return gram


@dataclass(frozen=True, eq=False)
class Scaling:
    """z = (x - centre) / scale for the columns in use, and y less `y_centre`.

    Attributes
    ----------
    used : (columns,) of bool
        A constant column is not used: it says nothing, and its coefficient is 0.
    centre, scale : (columns in use,)
    reference
        The class whose original coefficients are taken from those of every class.
    basis : (first + columns in use, width), dense or sparse, or None
        Engines then see Z @ basis for Z.
    vector, offset_centre
        The coding of the family's vector, if it has one, which then takes up the offset's mean.
    """

    intercept: bool
    used: Array
    centre: Array
    scale: Array
    y_centre: float
    additive: bool  # see `Problem.additive`
    outputs: int
    reference: int | None = None
    basis: Any = None
    vector: VectorCoding | None = None
    offset_centre: float = 0.0

    @property
    def first(self) -> int:
        """How many coefficients of a linear predictor come before the slopes."""
        return int(self.intercept) if self.vector is None else self.vector.start.size

    @property
    def named(self) -> slice:
        """The standardised coefficients that stand for original ones: all but a vector's."""
        return slice(self.first - self.intercept, None)

    @property
    def width(self) -> int:
        """Coefficients in one linear predictor."""
        return self.first + self.scale.size if self.basis is None else self.basis.shape[1]

    @property
    def divisors(self) -> Array:
        """The `scale`, after a 1 for any intercept."""
        return np.concatenate([np.ones(int(self.intercept)), self.scale])

    @property
    def positions(self) -> Array:
        """Where each standardised coefficient stands among the original ones.

        Those that are not `named` come before 0.
        """
        present = np.concatenate([np.ones(int(self.intercept), bool), self.used] * self.outputs)
        return np.concatenate([np.arange(-self.named.start, 0), np.flatnonzero(present)])

    def standardise(self, block: Block, apart: bool = False) -> StandardRows:
        """`apart` is as in `VectorCoding.terms`."""
        X, first = block.X if self.used.all() else block.X[:, self.used], int(self.intercept)
        Z: Any
        if scipy.sparse.issparse(X):
            Z = CentredSparse.standardising(X, self.centre, self.scale, self.intercept)
        else:
            Z = np.empty((len(block), first + self.scale.size))
            Z[:, :first] = 1
            np.subtract(X, self.centre, out=Z[:, first:])
            Z *= 1 / self.divisors
        terms = self.vector and self.vector.terms(block.y, block.weights, apart)
        if terms:
            Z = Z.of_terms(terms) if isinstance(Z, CentredSparse) else terms.joined(Z)
        if isinstance(Z, CentredSparse) and self.basis is not None:
            Z = Z.rotated(self.basis)
        elif self.basis is not None:
            Z = np.ascontiguousarray(Z @ self.basis)
        y = block.modelled - self.y_centre
        offset = np.zeros(len(block)) if block.offset is None else block.offset
        if terms:
            offset = terms.spread(offset - self.offset_centre)
            return StandardRows(Z, terms.y, terms.weights, offset, terms=terms)
        if self.additive:
            y, offset = y - offset, np.zeros(len(block))
        return StandardRows(Z, y, np.array(block.exposure), offset, self.outputs)

    def gram(self, summary: Summary) -> Array:
        """The mean of [Z y]' [Z y] over the rows of a summary that has products."""
        assert summary.products is not None
        keep, first = np.append(self.used, True), int(self.intercept)
        inverse = np.append(1 / self.scale, 1.0)
        mean = np.ones(first + inverse.size)
        mean[first:] = (summary.mean[keep] - np.append(self.centre, self.y_centre)) * inverse
        gram = mean * mean[:, None]
        products = summary.products if keep.all() else summary.products[np.ix_(keep, keep)]
        gram[first:, first:] += products * (inverse / summary.x.weight) * inverse[:, None]
        return gram

    def to_original(self, coefs: Array, shift: bool = True) -> Array:
        """Convert (..., outputs * width) coefficients; with `shift=False`, their differences."""
        lead, first = coefs.shape[:-1], int(self.intercept)
        if self.basis is not None:
            coefs = coefs.reshape(-1, self.width) @ self.basis.T
        coefs, sds = coefs[..., self.named], self.divisors
        coefs = coefs.reshape(*lead, self.outputs, sds.size) / sds
        if self.intercept:
            coefs[..., 0] += shift * self.y_centre - coefs[..., 1:] @ self.centre
        if self.reference is not None:
            coefs -= coefs[..., [self.reference], :]
        coefs = coefs.reshape(*lead, self.outputs * sds.size)
        if self.used.all():
            return coefs
        original = np.zeros((*lead, self.outputs * (first + self.used.size)))
        original[..., self.positions[self.named]] = coefs
        return original

    def to_vector(self, coefs: Array, shift: bool = True) -> Array | None:
        """The same for the (..., entries) of the family's vector; None if it has none."""
        if self.vector is None:
            return None
        moved = self.to_original(coefs)[..., self.used] @ self.centre + shift * self.offset_centre
        if self.basis is not None:
            coefs = (coefs.reshape(-1, self.width) @ self.basis.T).reshape(*coefs.shape[:-1], -1)
        return self.vector.entries(coefs[..., : self.first], not shift) + moved[..., None]

    def to_standard(self, original: Array) -> Array:
        """The inverse of `to_original`, for a scaling without a basis. A vector's part is 0."""
        lead = original.shape[:-1]
        coefs = np.zeros((*lead, self.outputs * self.width))
        coefs[..., self.named] = original[..., self.positions[self.named]]
        coefs = coefs.reshape(*lead, self.outputs, self.width)
        if self.intercept:
            coefs[..., 0] += coefs[..., 1:] @ self.centre - self.y_centre
        coefs[..., self.first :] *= self.scale
        return coefs.reshape(*lead, self.outputs * self.width)
