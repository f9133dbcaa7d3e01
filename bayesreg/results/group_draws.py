"""Group-level effects, ready to meet rows: what they add to eta, and what they leave unknown."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.group_terms import GroupTerm, stretches
from bayesreg.data.rows import Block
from bayesreg.errors import InputError
from bayesreg.machine import require_memory

OTHER_GROUPS = 'pass groups="new" for the population of groups, or groups="typical"'
MOST_SHARED = 2e7  # numbers in all terms' `shared`


@dataclass(frozen=True, eq=False)
class TermDraws:
    """One group-level term, at each of some parameter vectors.

    Attributes
    ----------
    place, columns
        Its column of `Block.groups`, and its columns of `Block.Z`.
    population : (draws, columns, columns)
        The covariance of a new group's effects.
    known : (groups,) of bool
        Which groups have effects of their own. All others are new.
    effects : (draws, groups, columns)
        None if they are wanted, and the fit was saved without them.
    spread : (groups, columns, columns) or None
        The covariance of an estimate's known effects, where that is to count.
    shared : (sources, groups, columns) or None
        How those effects move with each source of error that the terms share, beyond `spread`.
    """

    term: GroupTerm
    place: int
    columns: slice
    population: Array
    known: Array
    effects: Array | None
    spread: Array | None = None
    shared: Array | None = None

    def take(self, draws: Array) -> "TermDraws":
        effects = None if self.effects is None else self.effects[draws]
        return replace(self, population=self.population[draws], effects=effects)

    def own(self) -> Array:
        """The `effects`, for a purpose that needs them."""
        if self.effects is None:
            raise InputError(
                f"this fit does not hold the groups of {self.term.name!r} with their effects, so "
                f"it cannot tell a known group from a new one. Either {OTHER_GROUPS}, or use a "
                "fit that was saved with fit.save(path, groups=True)."
            )
        return self.effects

    def is_known(self, codes: Array) -> Array:
        return (codes >= 0) & np.append(self.known, False)[codes.clip(0, len(self.known))]

    def _read(self, rows: Block) -> tuple[Array, Array, Array]:
        assert rows.groups is not None and rows.Z is not None
        codes = rows.groups[:, self.place]
        return codes, rows.Z[:, self.columns], self.is_known(codes)

    def blurs(self, rows: Block) -> bool:
        """Whether the effects of some of these rows may be uncertain."""
        return self.spread is not None or not self._read(rows)[2].all()

    def product(self, rows: Block) -> Array | float:
        """(draws, rows) z'u, and zero for new groups."""
        effects, (codes, Z, known) = self.own(), self._read(rows)
        if not known.any():
            return 0.0
        if effects.shape[1] == 1:
            return effects[:, 0] @ (Z.T * known)
        return np.einsum("src,rc->sr", effects[:, codes * known], Z * known[:, None])

    def variance(self, rows: Block) -> Array | float:
        """(draws, rows) variance of z'u around the `product`."""
        codes, Z, known = self._read(rows)
        total: Any = 0.0
        if not known.all() and self.population.any():
            pairs = (Z[:, :, None] * Z[:, None]).reshape(len(Z), -1) * ~known[:, None]
            total = self.population.reshape(len(self.population), -1) @ pairs.T
        if self.spread is not None and known.any():
            spread = self.spread[codes * known if len(self.spread) > 1 else [0]]
            total = total + known * np.vecdot((Z[:, None] @ spread)[:, 0], Z)[None]
        return total

    def realised(
        self, draws: Array, rows: Block, rng: Any, sources: Array
    ) -> tuple["TermDraws", Array]:
        """Some draws, in which all of these rows' groups have effects; and the rows' new codes.

        `sources` holds each draw's standard normal errors for `shared`.
        """
        present, codes = np.unique(self._read(rows)[0], return_inverse=True)
        known, shape = self.is_known(present), (len(draws), len(present), self.term.width)
        require_memory(24.0 * np.prod(shape), "The groups' effects", "Ask for fewer draws.")
        noise = rng.standard_normal(shape)
        effects = noise @ square_root(self.population)[draws] if not known.all() else 0 * noise
        effects[:, known] = self.own()[np.ix_(draws, present[known])]
        if self.spread is not None:
            roots = square_root(self.spread[present[known]])
            effects[:, known] += np.einsum("sgc,gcd->sgd", noise[:, known], roots)
        if self.shared is not None:
            effects[:, known] += np.tensordot(sources, self.shared[:, present[known]], 1)
        everyone = np.ones(len(present), bool)
        return replace(self, known=everyone, effects=effects, spread=None, shared=None), codes

    def scaled_columns(self, rows: Block) -> tuple[Any, Array]:
        """The sparse (rows, groups * columns) Z of effects of unit variance, and their root."""
        (codes, Z, _), width = self._read(rows), self.term.width
        root = square_root(self.population[0])
        places = codes[:, None] * width + np.arange(width)
        parts = (Z @ root.T).ravel(), places.ravel(), width * np.arange(len(Z) + 1)
        return scipy.sparse.csr_array(parts, (len(Z), self.term.count * width)), root


def shared_sources(terms: tuple[TermDraws, ...]) -> int:
    return max((len(term.shared) for term in terms if term.shared is not None), default=0)


def square_root(covariances: Array) -> Array:
    """R with covariance R'R, which also exists where an sd is 0 or a correlation is 1."""
    # The columns of a term may differ in scale by more digits than an eigenvalue has.
    sds = np.sqrt(np.einsum("...cc->...c", covariances))
    safe = np.where(sds > 0, sds, 1.0)
    values, vectors = np.linalg.eigh(covariances / safe[..., None] / safe[..., None, :])
    return np.sqrt(values.clip(0))[..., None] * vectors.swapaxes(-1, -2) * sds[..., None, :]


def joint_errors(
    terms: tuple[TermDraws, ...], rows: Block, information: Array, moves: Array
) -> dict[str, Any]:
    """The `drift` of an estimate's effects, and with several terms the `spread` that goes with it.

    The effects are u = L v, where v minimises the loss plus |v|^2 / 2, and so has the precision
    P = L'Z'WZL + I, with W the `information`. If the fixed part of eta moves by m, (rows, moves),
    then v moves by -P^-1 L'Z'W m. Given the smaller terms, the groups of the largest are
    independent, so all shared errors lie in the columns of P^-1 that belong to the smaller terms.
    """
    from scipy.sparse.linalg import splu

    matrices, roots = zip(*(term.scaled_columns(rows) for term in terms), strict=True)
    Z, sizes = scipy.sparse.hstack(matrices, "csr"), [matrix.shape[1] for matrix in matrices]
    weighted = Z.T @ scipy.sparse.diags_array(information)
    precision = (weighted @ Z + scipy.sparse.eye_array(sum(sizes))).tocsc()
    factor = splu(precision, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    found, drift = {}, -factor.solve(weighted @ moves).T
    largest, places = int(np.argmax(sizes)), stretches(sizes)
    smaller = np.delete(np.arange(sum(sizes)), places[largest])
    if 0 < smaller.size * sum(sizes) <= MOST_SHARED:
        columns = factor.solve(1.0 * (np.arange(sum(sizes))[:, None] == smaller))
        triangle = np.linalg.cholesky(columns[smaller])
        drift = np.vstack([drift, scipy.linalg.solve_triangular(triangle, columns.T, lower=True)])
        own, root = precision[places[largest], places[largest]].tocoo(), roots[largest]
        blocks = np.zeros((terms[largest].term.count, *root.shape))
        blocks[own.row // len(root), own.row % len(root), own.col % len(root)] = own.data
        spread = [np.zeros((x.term.count, x.term.width, x.term.width)) for x in terms]
        spread[largest] = root.T @ np.linalg.inv(blocks) @ root
        found["spread"] = tuple(spread)
    found["drift"] = tuple(
        drift[:, place].reshape(len(drift), x.term.count, x.term.width) @ root
        for x, place, root in zip(terms, places, roots, strict=True)
    )
    return found


def spread_directions(term: TermDraws) -> Array:
    """(directions, groups * columns) whose outer products add up to each group's `spread`.

    Beyond some hundreds, groups share directions with random signs. Their cross terms then cancel
    only on average, which leaves an error of about 1 / sqrt(2 directions) in a standard error.
    """
    if (spread := term.spread) is None or not spread.any():
        return np.empty((0, term.own().size))
    count, width = spread.shape[:2]
    shared = min(count, int(np.clip(1e7 / spread.size, 50, 500)))
    signs = np.random.default_rng(term.place).choice([-1.0, 1.0], (count, 1, 1))
    directions = np.zeros((shared, width, count, width))
    directions[np.arange(count) % shared, :, np.arange(count)] = signs * square_root(spread)
    return directions.reshape(-1, count * width)
