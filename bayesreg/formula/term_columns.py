"""Which columns the terms of a formula have."""

import itertools
import math
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from bayesreg.data.limits import within_limit
from bayesreg.formula.contrasts import Coding, coding, full_rank_products
from bayesreg.formula.expression import Factor
from bayesreg.formula.parser import Term

SPARSE_FROM = 500  # columns; a design this wide is sparse if nine cells in ten are sure to be zero

Levels = Mapping[Factor, tuple[Any, ...]]
Fields = Mapping[Factor, tuple[str, ...]]


class TermPart(NamedTuple):
    """Neighbouring columns of X: `plain` columns of the table, or a product of coded factors.

    Plain columns can be many thousands, so a whole run of them is one part.
    """

    plain: list[str]
    product: dict[Factor, Coding]
    term: str = ""

    @property
    def width(self) -> int:
        return len(self.plain) or math.prod(len(c.names) for c in self.product.values())

    @property
    def cells(self) -> int:
        """The entries in a row that may differ from zero: one for a whole set of dummies."""
        codings = self.product.values()
        return len(self.plain) or math.prod(len(c.names) for c in codings if c.places is None)

    @property
    def names(self) -> list[str]:
        """In a product, the first factor varies fastest."""
        combinations = itertools.product(*(c.names for c in reversed(self.product.values())))
        return self.plain or [":".join(reversed(names)) for names in combinations]


@dataclass(frozen=True, eq=False)
class Layout:
    """The plan of X.

    Attributes
    ----------
    levels, fields
        Of the categorical factors, and the names of the columns of each basis.
    by_column
        Whether a dense X is stored as tables are. That is quicker to fill, but engines read by row.
    dense
        Whether X is dense however wide it is, as the engines for group-level terms need.
    """

    columns: tuple[str, ...]
    terms: dict[str, tuple[int, ...]]
    levels: Levels
    fields: Fields
    parts: list[TermPart]
    by_column: bool = False
    dense: bool = False

    @classmethod
    def of(
        cls, terms: tuple[Term, ...], intercept: bool, levels: Levels, fields: Fields
    ) -> "Layout":
        parts = [part for part in _parts(terms, intercept, levels, fields) if part.width]
        width = sum(part.width for part in parts)
        within_limit("columns", width, "the design", "Use fewer levels or interactions.")
        columns: list[str] = []
        places: dict[str, tuple[int, ...]] = {}
        for part in parts:
            own = range(len(columns), len(columns) + part.width)
            if part.plain:
                places.update(zip(part.plain, zip(own), strict=True))
            else:
                places[part.term] = (*places.get(part.term, ()), *own)
            columns += part.names
        return cls(tuple(columns), places, levels, fields, parts)

    def without(self, terms: Container[str]) -> "Layout":
        """The plan for filling only the columns of the other terms."""
        parts = [
            part._replace(plain=[name for name in part.plain if name not in terms])
            for part in self.parts
            if part.term not in terms
        ]
        parts = [part for part in parts if part.plain or part.product]
        return replace(self, columns=tuple(n for part in parts for n in part.names), parts=parts)

    @property
    def cells(self) -> int:
        """The entries in a row that may differ from zero."""
        return sum(part.cells for part in self.parts)

    @property
    def sparse(self) -> bool:
        return not self.dense and len(self.columns) >= max(SPARSE_FROM, 10 * self.cells)

    @property
    def factors(self) -> list[Factor]:
        """The factors that are more than a plain term of numbers."""
        return list(dict.fromkeys(factor for part in self.parts for factor in part.product))


def term_label(term: Term) -> str:
    return ":".join(map(str, term))


def _parts(
    terms: tuple[Term, ...], intercept: bool, levels: Levels, fields: Fields
) -> Iterator[TermPart]:
    @cache
    def coded(factor: Factor, reduced: bool) -> Coding:
        if factor in levels:
            return coding(factor, levels[factor], reduced)
        return Coding([f"{factor}[{field}]" for field in fields.get(factor, ())] or [str(factor)])

    plains = {t for t in terms if len(t) == 1 and type(t[0]) is str and t[0] not in levels}
    # A plain term bears on the coding of the others only if it is in an interaction.
    crossed = {factor for term in terms if len(term) > 1 for factor in term}
    planned = [term for term in terms if term[0] in crossed or term not in plains]
    products = dict(zip(planned, full_rank_products(planned, levels, intercept), strict=True))
    for plain, run in itertools.groupby(terms, plains.__contains__):
        if plain:
            yield TermPart([str(term[0]) for term in run], {})
            continue
        for term in run:
            for product in products[term]:
                yield TermPart(
                    [], {f: coded(f, reduced) for f, reduced in product}, term_label(term)
                )
