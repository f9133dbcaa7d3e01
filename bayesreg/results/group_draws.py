"""Group-level effects, ready to meet rows: what they add to eta, and what they leave unknown."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.data.group_terms import GroupTerm
from bayesreg.data.rows import Block
from bayesreg.errors import InputError
from bayesreg.machine import require_memory

OTHER_GROUPS = 'pass groups="new" for the population of groups, or groups="typical"'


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
    """

    term: GroupTerm
    place: int
    columns: slice
    population: Array
    known: Array
    effects: Array | None
    spread: Array | None = None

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

    def realised(self, draws: Array, rows: Block, rng: Any) -> tuple["TermDraws", Array]:
        """Some draws, in which all of these rows' groups have effects; and the rows' new codes."""
        present, codes = np.unique(self._read(rows)[0], return_inverse=True)
        known, shape = self.is_known(present), (len(draws), len(present), self.term.width)
        require_memory(24.0 * np.prod(shape), "The groups' effects", "Ask for fewer draws.")
        noise = rng.standard_normal(shape)
        effects = noise @ square_root(self.population)[draws] if not known.all() else 0 * noise
        effects[:, known] = self.own()[np.ix_(draws, present[known])]
        if self.spread is not None:
            roots = square_root(self.spread[present[known]])
            effects[:, known] += np.einsum("sgc,gcd->sgd", noise[:, known], roots)
        return replace(self, known=np.ones(len(present), bool), effects=effects, spread=None), codes

    def scaled_columns(self, rows: Block) -> tuple[Any, Array]:
        """The sparse (rows, groups * columns) Z of effects of unit variance, and their root."""
        (codes, Z, _), width = self._read(rows), self.term.width
        root = square_root(self.population[0])
        places = codes[:, None] * width + np.arange(width)
        parts = (Z @ root.T).ravel(), places.ravel(), width * np.arange(len(Z) + 1)
        return scipy.sparse.csr_array(parts, (len(Z), self.term.count * width)), root


def square_root(covariances: Array) -> Array:
    """R with covariance R'R, which also exists where an sd is 0 or a correlation is 1."""
    # The columns of a term may differ in scale by more digits than an eigenvalue has.
    sds = np.sqrt(np.einsum("...cc->...c", covariances))
    safe = np.where(sds > 0, sds, 1.0)
    values, vectors = np.linalg.eigh(covariances / safe[..., None] / safe[..., None, :])
    return np.sqrt(values.clip(0))[..., None] * vectors.swapaxes(-1, -2) * sds[..., None, :]


def drift(
    terms: tuple[TermDraws, ...], rows: Block, information: Array, moves: Array
) -> tuple[Array, ...]:
    """How far an estimate's effects move, (moves, groups, columns), as its coefficients do.

    The effects are u = L v, where v minimises the loss plus |v|^2 / 2. If the fixed part of eta
    moves by m, (rows, moves), then v moves by -(L'Z'WZL + I)^-1 L'Z'W m, with W the `information`.
    """
    from scipy.sparse.linalg import splu

    matrices, roots = zip(*(term.scaled_columns(rows) for term in terms), strict=True)
    Z = scipy.sparse.hstack(matrices, "csr")
    weighted = Z.T @ scipy.sparse.diags_array(information)
    precision = (weighted @ Z + scipy.sparse.eye_array(Z.shape[1])).tocsc()
    factor = splu(precision, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    ends = np.cumsum([matrix.shape[1] for matrix in matrices])[:-1]
    parts = np.split(-factor.solve(weighted @ moves).T, ends, axis=1)
    return tuple(
        part.reshape(len(part), -1, len(root)) @ root
        for part, root in zip(parts, roots, strict=True)
    )


def spread_directions(term: TermDraws) -> Array:
    """(directions, groups * columns) whose outer products add up to each group's `spread`.

    Beyond some hundreds, groups share directions with random signs. Their cross terms then cancel
    only on average, which leaves an error of about 1 / sqrt(2 directions) in a standard error.
    """
    if (spread := term.spread) is None:
        return np.empty((0, term.own().size))
    count, width = spread.shape[:2]
    shared = min(count, int(np.clip(1e7 / spread.size, 50, 500)))
    signs = np.random.default_rng(term.place).choice([-1.0, 1.0], (count, 1, 1))
    directions = np.zeros((shared, width, count, width))
    directions[np.arange(count) % shared, :, np.arange(count)] = signs * square_root(spread)
    return directions.reshape(-1, count * width)
