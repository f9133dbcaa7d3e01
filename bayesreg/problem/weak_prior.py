"""The weak prior, restated as independent normal slopes on other columns.

Its covariance is s^2 R R', so the slopes are R u for independent u with sd s. Each term adds
some columns to the root R:

- a number: one over its spread;
- a factor: an effect of sd sqrt(2) s for every level, written in the factor's contrasts, so that
  two levels differ as much as the two values of a 0/1 column;
- an interaction: the Kronecker product of those of its factors;
- an interaction or a power: less its regression on the lower-order terms of the model. A change of
  origin or of reference level only adds such terms, so it leaves the prior as it was.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.formula.contrasts import Coding
from bayesreg.formula.expression import Factor, call_to
from bayesreg.formula.monomials import Monomial, divisors, monomial
from bayesreg.formula.term_columns import TermPart
from bayesreg.machine import require_memory
from bayesreg.priors import Weak
from bayesreg.problem.problem import Problem
from bayesreg.problem.spreads import spreads

MANY_LEVELS = 100  # from here on a factor's root is sparse, with a column more than it needs


class Piece(NamedTuple):
    """Some new columns, as combinations of the design's.

    Attributes
    ----------
    rows, root
        Positions of slopes, and (rows, new columns) what each new slope adds to them. The first
        `own` rows have no other column of their own; by default all.
    origins
        The column of the design that each new one stands for alone, or -1.
    factors, together
        The penalty factors, and whether the new slopes are shrunk as one.
    """

    rows: Array
    root: Any
    origins: Array
    factors: Array | float = 1.0
    together: bool = False
    own: int | None = None


def slope_sd(problem: Problem) -> float:
    """The prior sd of the change in the linear predictor over one spread of a column."""
    family, scaling, given = problem.family, problem.scaling, problem.settings.penalty_factors
    columns = 1.0 * scaling.used
    shares = columns.copy()
    for part, own in term_parts(problem):
        if not all(map(is_numeric, part.product.values())):
            # A row is in one level only, so a factor adds less than its columns would.
            columns[own], shares[own] = 1, 1 / math.sqrt(own.size)
    shrunk = np.ones(columns.size) if given is None else given > 0
    size = max(float(columns @ shrunk), 1.0), max(float(shares @ shrunk), 1.0)
    if (totals := problem.event_totals) is None:
        sd = problem.unit * Weak.sd_of_numeric_slope(problem.n, *size)
    else:
        events = np.sort(totals)[: max(len(totals) - 1, 1)].mean()
        # In a softmax, it is the difference between two classes that has this sd.
        sd = Weak.sd_of_link_slope(events, *size) / math.sqrt(1 + family.outputs - family.rank)
    # Without an intercept or its equal, the slopes have to carry the mean of y as well.
    if problem.design.encoder.centred or _constant(problem).size:
        return sd
    return math.hypot(sd, 2.5 * family.null_eta(problem.moments[1].mean))


def term_parts(problem: Problem) -> Iterator[tuple[TermPart, Array]]:
    """Each part of a formula's layout, with the positions of its columns."""
    start = 0
    for part in getattr(getattr(problem.design.encoder, "layout", None), "parts", ()):
        yield part, np.arange(start, start := start + part.width)


def _constant(problem: Problem) -> Array:
    """In a model without an intercept, the columns that add up to a constant, if any do."""
    if problem.design.encoder.centred:
        return np.zeros(0, int)
    for part, columns in term_parts(problem):
        dummies = [c.places is not None and c.places.min() == 0 for c in part.product.values()]
        if dummies and all(dummies):
            return columns
    return np.flatnonzero(problem.moments[0].constant & problem.scaling.used)[:1]


class WeakRoot:
    """Builds R, in the units of the data. A column that is `alone` needs only a penalty factor."""

    def __init__(self, problem: Problem, sds: Array) -> None:
        self.problem, self.sds, self.parts = problem, sds, list(term_parts(problem))
        x, given = problem.moments[0], problem.settings.penalty_factors
        self.varying, self.alone = ~x.constant, np.ones(sds.size, bool)
        self.spreads = np.where(x.constant, sds, spreads(problem.design.rows, x))
        self.given = np.ones(sds.size) if given is None else given
        self.factors = self.given * (self.spreads / sds) ** 2
        self.of_factor: dict[Factor, Array] = {}
        self.built: dict[int, Piece] = {}  # by the first column of its part

    def pieces(self) -> list[Piece]:
        """For the columns that need more than `factors`, which this completes."""
        pieces, constant = [], _constant(self.problem)
        if constant.size == 1:
            self.factors[constant] = 0
        elif constant.size and self.given[constant].all():
            pieces.append(Piece(constant, np.ones((constant.size, 1)), np.full(1, -1), 0.0, own=0))
        for part, columns in sorted(self.parts, key=lambda pair: _order(pair[0])):
            if part.product:
                self.alone[columns] = False
                piece = self.built[columns[0]] = self._piece(part, columns)
                if math.prod(piece.root.shape) > 1:
                    pieces.append(piece)
                elif piece.origins.size and self.factors[columns[0]]:
                    self.factors[columns] = (self.sds[columns] * piece.root[0, 0]) ** -2.0
        return pieces

    def _piece(self, part: TermPart, columns: Array) -> Piece:
        lower = self._lower(part)
        root = self._product(part, columns, lower)
        factors = self.given[columns]
        flat = (factors == 0) & self.varying[columns]
        if (factors != 1).any():
            root = dense(root) * np.where(factors > 0, factors, np.inf)[:, None] ** -0.5
            root = np.c_[np.diag(1 / self.sds[columns])[:, flat], root]
        if not scipy.sparse.issparse(root):
            root = root[:, root.any(axis=0)]
        if lower.size:
            root = np.vstack([root, self._centring(part, lower) @ root])
            root[columns.size :] -= self._regression(np.r_[columns, lower], root, lower)[0]
        origins = np.r_[columns[flat], np.full(root.shape[1] - flat.sum(), -1)]
        return Piece(np.r_[columns, lower], root, origins, 1.0 * (origins < 0), own=columns.size)

    def _product(self, part: TermPart, columns: Array, lower: Array) -> Any:
        """The part's own rows of R."""
        if len(part.product) == 1:
            ((factor, coding),) = part.product.items()
            if not is_numeric(coding):
                return level_root(coding)
            root = np.diag(self.varying[columns] / self.spreads[columns])
            if (lower.size or call_to("poly", factor)) and self.varying[columns].all():
                # Powers become orthogonal polynomials, unless they only repeat lower ones.
                triangle: Any = np.linalg.qr(self._regression(columns, root, lower)[1], mode="r")
                if len(triangle) == len(root) and np.abs(triangle.diagonal()).min() > 1e-11:
                    root = root @ np.linalg.inv(triangle)
            self.of_factor[factor] = root
            return root
        require_memory(64.0 * columns.size**2, "The weak prior", "Name one, as Gaussian(scale=).")
        roots = [self._of(factor, coding) for factor, coding in part.product.items()]
        known: list[Any] = [
            np.eye(len(c.names)) if r is None else r
            for c, r in zip(part.product.values(), roots, strict=True)
        ]
        root = reduce(np.kron, reversed(known))  # type: ignore[arg-type]
        if any(own is None for own in roots):
            # A number without a main effect has no known spread, so the product's own serves.
            width = math.prod(len(c.names) for c in part.product.values() if is_numeric(c))
            if size := np.linalg.norm(self._regression(columns, root, lower)[1]):
                root *= math.sqrt(width) / size
        return root

    def _of(self, factor: Factor, coding: Coding) -> Array | None:
        if not is_numeric(coding):
            return dense(level_root(coding))
        if factor not in self.of_factor and (at := self.columns_of.get(monomial([factor]))):
            return np.diag(1 / self.spreads[at[:1]]) if isinstance(factor, str) else None
        return self.of_factor.get(factor)

    @cached_property
    def columns_of(self) -> dict[Monomial, list[int]]:
        found: dict[Monomial, list[int]] = defaultdict(list)
        for part, columns in self.parts:
            if part.product:
                found[monomial(part.product)] += columns.tolist()
            for name, j in zip(part.plain, columns.tolist(), strict=False):
                found[frozenset([(name, 1)])].insert(0, j)
        return dict(found)

    def _lower(self, part: TermPart) -> Array:
        at = [j for key in divisors(monomial(part.product)) for j in self.columns_of.get(key, ())]
        return np.array(sorted(at), int)

    def _centring(self, part: TermPart, lower: Array) -> Array:
        """(lower, part's columns): what centring the numbers in a product adds to lower terms.

        The regression would do the same, except in a cell without rows.
        """
        encoder, means = self.problem.design.encoder, self.problem.moments[0].mean
        places = {encoder.columns[j]: k for k, j in enumerate(lower)}
        added, codings = np.zeros((lower.size, part.width)), part.product.items()
        numbers = [f for f, c in codings if c.names == [str(f)] and str(f) in places]
        for size in range(1, min(len(numbers) + 1, len(codings))):
            for gone in combinations(numbers, size):
                names = TermPart([], {f: c for f, c in codings if f not in gone}).names
                if all(name in places for name in names):
                    shift = math.prod(-means[lower[places[str(f)]]] for f in gone)
                    added[[places[name] for name in names], range(part.width)] = shift
        return added

    @cached_property
    def _summed(self) -> tuple[Array, Array]:
        """A root of the correlations of the columns in products, and each column's place in it."""
        used = np.zeros(self.varying.size, bool)
        for part, columns in self.parts:
            lower = self._lower(part) if part.product else columns[:0]
            if lower.size or len(part.product) > 1 or any(call_to("poly", f) for f in part.product):
                used[np.r_[columns, lower]] = True
        used &= self.varying
        problem, mean = self.problem, self.problem.moments[0].mean
        centred = replace(
            problem.scaling, intercept=True, used=used, centre=mean[used], scale=self.sds[used]
        )
        summed = problem.rescaled(replace(centred, vector=None)).least_squares
        root = summed.root / math.sqrt(problem.n)
        root[:, 0] = 0  # a column that does not vary is zero once it is centred
        return root, np.cumsum(used) * used

    def _regression(self, columns: Array, root: Array, lower: Array) -> tuple[Array, Array]:
        """The slopes and the residuals of X[:, columns] @ root on the lower columns."""
        summed, places = self._summed
        # In these coordinates, the smallest of several solutions is the same under any coding.
        frames = [np.diag(1 / self.spreads[lower])[:, self.alone[lower]]]
        for piece in (self.built[j] for j in lower if j in self.built):
            frames.append((lower[:, None] == piece.rows) @ dense(piece.root))
        frame = np.hstack(frames)
        own = summed[:, places[columns]] * self.sds[columns] @ root
        others = summed[:, places[lower]] * self.sds[lower] @ frame
        slopes = np.linalg.lstsq(others, own, rcond=1e-9)[0]
        return frame @ slopes, own - others @ slopes


def _order(part: TermPart) -> tuple[int, int]:
    return sum(power for _, power in monomial(part.product)), len(part.product)


def is_numeric(coding: Coding) -> bool:
    return coding.places is None and coding.matrix is None


def dense(matrix: Any) -> Array:
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


def level_root(coding: Coding) -> Any:
    """From independent effects of a factor's levels to the slopes of its columns."""
    if coding.matrix is not None:
        count = len(coding.matrix)
        slopes = np.linalg.pinv(np.c_[np.ones(count), coding.matrix])[1:]
        return math.sqrt(2) * slopes @ scipy.linalg.helmert(count).T
    assert coding.places is not None
    count, own = coding.places.size, np.flatnonzero(coding.places >= 0)
    if own.size == count:
        return math.sqrt(2) * (
            np.eye(count) if count < MANY_LEVELS else scipy.sparse.eye_array(count)
        )
    reference = np.full(own.size, coding.places.argmin())
    # Effects that sum to zero differ from each other just as independent ones do.
    few = count < MANY_LEVELS
    effects = scipy.linalg.helmert(count).T if few else scipy.sparse.eye_array(count, format="csr")
    return math.sqrt(2) * (effects[own] - effects[reference])
