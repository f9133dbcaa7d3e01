"""How the levels of a factor become columns."""

import ast
import itertools
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from formulaic.transforms import contrasts as formulaic

from bayesreg.arrays import Array
from bayesreg.data.columns import match_levels, plain
from bayesreg.data.limits import within_limit
from bayesreg.errors import InputError, listing, unknown
from bayesreg.formula.expression import Factor, call_to, called
from bayesreg.formula.parser import Term

_SCHEMES: dict[str, Any] = {
    "Treatment": lambda reference=None, base=None: _Reference(
        base if reference is None else reference
    ),
    "Sum": formulaic.SumContrasts,
    "Helmert": formulaic.HelmertContrasts,
    "Diff": formulaic.DiffContrasts,
    "Poly": formulaic.PolyContrasts,
}
_SCHEMES |= {f"contr.{name.lower()}": scheme for name, scheme in _SCHEMES.items()}


@dataclass(frozen=True)
class _Reference:
    level: Any = None


@dataclass(frozen=True, eq=False)
class Coding:
    """The columns of one factor: dummies, or else the rows of a (levels, columns) `matrix`.

    With dummies, `places` gives each level's column, and -1 for the reference.
    """

    names: list[str]
    places: Array | None = None
    matrix: Array | None = None


def coding(factor: Factor, levels: Sequence[Any], reduced: bool) -> Coding:
    """One column for each level, or with `reduced` the factor's contrasts."""
    scheme, places = _options(factor)[0], np.arange(len(levels))
    if not reduced:
        return Coding([f"{factor}[{level}]" for level in levels], places)
    if isinstance(scheme, _Reference) or len(levels) == 1:
        wanted = getattr(scheme, "level", None)
        (base,) = [0] if wanted is None else match_levels([plain(wanted)], levels)
        if base < 0:
            raise unknown(f"reference level in {factor}:", wanted, levels)
        names = [f"{factor}[T.{level}]" for k, level in enumerate(levels) if k != base]
        return Coding(names, np.where(places == base, -1, places - (places > base)))
    what = "levels under contrasts other than Treatment"
    within_limit(what, len(levels), str(factor), "Leave the contrasts out.")
    try:
        table = scheme.get_coding_matrix(list(levels))
        matrix = table.to_numpy(float)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"the contrasts in {factor} do not fit its {len(levels)} levels: {listing(levels)}."
        ) from error
    form = scheme.get_factor_format(levels, reduced_rank=True)
    return Coding([form.format(name=factor, field=field) for field in table], matrix=matrix)


def ordered_levels(factor: Factor, observed: Sequence[Any]) -> tuple[Any, ...]:
    """The observed levels, in the order of `C(x, levels=[...])` if that is given."""
    wanted = _options(factor)[1]
    if wanted is None:
        return tuple(observed)
    places = match_levels(observed, wanted)
    if -1 in places:
        raise InputError(
            f"{factor} does not list the level {observed[places.index(-1)]!r}. Add it."
        )
    return tuple(observed[k] for k in np.argsort(places))


def _options(factor: Factor) -> tuple[Any, list[Any] | None]:
    """The contrasts and the levels that `C()` names."""

    def signature(contrasts: Any = None, *, levels: Any = None) -> tuple[Any, list[Any] | None]:
        if isinstance(contrasts, list | tuple | dict):
            contrasts = formulaic.CustomContrasts(contrasts)
        if not isinstance(contrasts, formulaic.Contrasts | _Reference | None):
            raise TypeError(f"write Treatment({contrasts!r}) to choose the reference")
        return contrasts or _Reference(), None if levels is None else list(map(plain, levels))

    call = call_to("C", factor)
    if call is None:
        return signature()
    try:
        return _called_with(signature, call.args[1:], call.keywords)
    except (TypeError, ValueError, IndexError) as error:
        if isinstance(error, InputError):
            raise
        reason = str(error).rpartition("() ")[2].partition(":")[0]
        raise InputError(f"cannot read the options of {factor}: {reason}.") from None


def _called_with(function: Any, arguments: list[ast.expr], keywords: list[ast.keyword]) -> Any:
    return function(*map(_option, arguments), **{str(k.arg): _option(k.value) for k in keywords})


def _option(node: ast.expr) -> Any:
    name = node.id if isinstance(node, ast.Name) else called(node)
    if name is None:
        return ast.literal_eval(node)
    if name not in _SCHEMES:
        raise unknown("contrasts", name, _SCHEMES)
    return _called_with(_SCHEMES[name], getattr(node, "args", []), getattr(node, "keywords", []))


Product = tuple[tuple[Factor, bool], ...]  # each factor, and whether it is reduced to contrasts


def full_rank_products(
    terms: Iterable[Term], categorical: Container[Factor], intercept: bool
) -> Iterable[list[Product]]:
    """For each term, products of codings that add just what the earlier terms do not span.

    A factor's dummies span its contrasts and a constant. So a term spans one piece for each subset
    of its categorical factors; the new pieces are kept, and joined again where they can be.
    """
    spanned: set[frozenset[Factor]] = {frozenset()} if intercept else set()
    for term in terms:
        choices = [[(f, True), None] if f in categorical else [(f, False)] for f in term]
        pieces = [tuple(filter(None, choice)) for choice in itertools.product(*choices)]
        keyed = {frozenset(f for f, _ in piece): piece for piece in pieces}
        joined: list[Product] = []
        for piece in sorted((piece for key, piece in keyed.items() if key not in spanned), key=len):
            _join(piece, joined)
        spanned.update(keyed)
        yield joined


def _join(piece: Product, joined: list[Product]) -> None:
    """Add a piece. If it is an earlier one times some contrasts, the two make full dummies."""
    for earlier in joined:
        extra = set(piece) - set(earlier)
        if len(piece) == len(earlier) + 1 and len(extra) == 1 and next(iter(extra))[1]:
            joined.remove(earlier)
            return _join(
                tuple((f, reduced and (f, True) not in extra) for f, reduced in piece), joined
            )
    joined.append(piece)
