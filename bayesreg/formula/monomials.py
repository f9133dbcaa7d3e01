"""The power of each variable in a term, which says what the term's lower-order terms are."""

import ast
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from bayesreg.formula.expression import Expression, Factor, called, factor_of

Monomial = frozenset[tuple[Factor, int]]

MOST_DEGREE = 12
_LINEAR = ("I", "center", "scale", "standardize")


def monomial(factors: Iterable[Factor]) -> Monomial:
    """Of a product of factors. Whatever is no polynomial, such as `log(x)`, is a variable itself.

    Examples
    --------
    >>> sorted(monomial(["g", Expression("I((x - 50) ** 2 / 100)")]))
    [('g', 1), ('x', 2)]
    """
    powers: Counter[Factor] = Counter()
    for factor in factors:
        own = Counter([factor]) if isinstance(factor, str) else _powers_of(factor)
        powers.update(own if 0 < own.total() <= MOST_DEGREE else [factor])
    return frozenset(powers.items())


def divisors(product: Monomial) -> Iterator[Monomial]:
    """The monomials of lower order, apart from the constant."""
    choices = [[(name, k) for k in range(power + 1)] for name, power in product]
    for choice in itertools.product(*choices):
        if (lower := frozenset(pair for pair in choice if pair[1])) and lower != product:
            yield lower


@lru_cache(maxsize=4096)
def _powers_of(factor: Expression) -> Counter[Factor]:
    return _powers(factor.tree)


def _powers(node: ast.expr) -> Counter[Factor]:
    match node:
        case ast.Constant():
            return Counter()
        case ast.Call(args=[inner, *_]) if called(node) in _LINEAR:
            return _powers(inner)
        case ast.UnaryOp(ast.USub() | ast.UAdd(), inner):
            return _powers(inner)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _powers(left) | _powers(right)
        case ast.BinOp(left, ast.Mult(), right):
            return _powers(left) + _powers(right)
        case ast.BinOp(left, ast.Div(), right) if not _powers(right):
            return _powers(left)
        case ast.BinOp(left, ast.Pow(), ast.Constant(power)) if power in range(1, MOST_DEGREE + 1):
            return Counter({name: k * int(power) for name, k in _powers(left).items()})  # type: ignore[arg-type]
        case ast.Call(args=[inner]) if called(node) == "np.square":
            return _powers(inner) + _powers(inner)
    return Counter([factor_of(node)])
