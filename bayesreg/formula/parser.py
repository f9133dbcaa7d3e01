"""From the text of a formula to its terms. Formulaic parses; the expansion here is bounded."""

import ast
import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import ASTNode, Operator, Token

from bayesreg.data.limits import within_limit
from bayesreg.errors import InputError, unknown
from bayesreg.formula.expression import (
    Expression,
    Factor,
    call_to,
    factor_of,
    mask,
    quoted,
    subject,
    unmask,
    variables_in,
    variables_of,
)

Term = tuple[Factor, ...]  # the intercept is the empty term
Terms = dict[Any, Term]  # by a key that ignores the order of the factors

_STRAY_BAR = (
    "a group-level term stands in brackets of its own and is added to the rest, as in "
    "'y ~ x + (1 + x | g)'."
)


@dataclass(frozen=True)
class Bar:
    """`(terms | by)` for one grouping factor, which is the combination of the columns `by`."""

    by: tuple[str, ...]
    intercept: bool
    terms: tuple[Term, ...]
    correlated: bool

    @property
    def name(self) -> str:
        return ":".join(self.by)


@dataclass(frozen=True)
class Formula:
    """A formula with `.` and all products written out.

    Attributes
    ----------
    trials
        The sum of the two parts of `cbind(successes, failures)`.
    terms
        Main effects first, then interactions by their order.
    swept
        The columns that only `.` brought in.
    times
        The entry, if any, and the time of `Surv()`, by their roles. The outcome is its status.
    smooths
        The calls of `s()`. Each is also among the terms, for its straight part.
    """

    text: str
    outcome: Factor
    trials: Expression | None
    intercept: bool
    terms: tuple[Term, ...]
    offsets: tuple[Factor, ...]
    swept: Collection[Factor] = ()
    bars: tuple[Bar, ...] = ()
    smooths: tuple[Expression, ...] = ()
    times: tuple[tuple[str, Factor], ...] = ()

    @property
    def slopes(self) -> list[Factor]:
        """The factors whose effects differ between groups."""
        return [factor for bar in self.bars for term in bar.terms for factor in term]

    @cached_property
    def grouping(self) -> tuple[str, ...]:
        """The columns on the right of the bars."""
        return tuple(dict.fromkeys(name for bar in self.bars for name in bar.by))

    def only_grouping(self, extras: Iterable[Factor | None]) -> list[str]:
        """The grouping columns that serve nothing else, given the sources of the extras."""
        others = replace(self, bars=()).columns([*extras, *self.slopes]) if self.bars else ()
        return [name for name in self.grouping if name not in others]

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns that the predictors are made from."""
        return variables_in(itertools.chain(*self.terms, self.slopes))

    @cached_property
    def expressions(self) -> list[Expression]:
        """All the code in the formula."""
        left = [self.outcome, self.trials, *dict(self.times).values()]
        factors = itertools.chain(left, self.offsets, *self.terms, self.slopes)
        return list(dict.fromkeys([f for f in factors if isinstance(f, Expression)]))

    @property
    def marked(self) -> set[Factor]:
        """The columns that stand in `C()`."""
        return set(map(subject, self.expressions))

    def columns(self, extras: Iterable[Factor | None]) -> tuple[str, ...]:
        """Every column that training reads, given the sources of the extras."""
        others = [self.outcome, *self.offsets, *filter(None, extras), *self.grouping]
        return self.variables + variables_in(others)


def parse_formula(text: str, columns: Sequence[str], reserved: Iterable[str] = ()) -> Formula:
    """Read a formula for a table with these columns, of which `.` skips the `reserved`.

    Examples
    --------
    >>> parse_formula("y ~ a * b - 1", ["y", "a", "b"]).terms
    (('a',), ('b',), ('a', 'b'))
    """
    if not isinstance(text, str):
        raise InputError(
            f"formula must be text such as 'y ~ x', not {type(text).__name__}. "
            "For a matrix use Model.from_arrays."
        )
    within_limit("characters in a formula", len(text), "this one", "Write `.` for all columns.")
    masked, pieces = mask(text)
    try:
        expansion = _Expansion(text, pieces, columns)
        return expansion.formula(_tree(expansion.without_bars(masked)), set(reserved))
    except (FormulaicError, SyntaxError, RecursionError, MemoryError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        if "`|`" in str(error):
            raise InputError(_STRAY_BAR) from None
        reason = unmask(str(error).partition("\n")[0], pieces).rstrip(".")
        raise InputError(
            f"cannot read the formula {text[:200]!r}: {reason}. "
            "Put a name with spaces or signs in backticks, as in `body mass`."
        ) from None


class _Operators(DefaultOperatorResolver):
    """As in R, `%in%` binds less tightly than `:`, and more tightly than `*` and `/`."""

    @property
    def operators(self) -> list[Operator]:
        nested = Operator("in", arity=2, precedence=250, associativity="left")
        return [nested if each.symbol == "in" else each for each in super().operators]


@lru_cache(maxsize=32)
def _tree(masked: str) -> Any:
    return DefaultFormulaParser(_Operators(), include_intercept=False).get_ast(masked)


def _sides(masked: str) -> list[str]:
    """The text before, of and after each bar that is in no brackets."""
    sides, depth = [""], 0
    for piece in re.split(r"(\|\|?|[(){}])", masked):
        depth += (piece in ("(", "{")) - (piece in (")", "}"))
        if piece in ("|", "||") and not depth:
            sides += [piece, ""]
        else:
            sides[-1] += piece
    return sides


def _keyed(terms: Iterable[Term]) -> Terms:
    keyed: Terms = {}
    for term in terms:
        keyed.setdefault(term[0] if len(term) == 1 else frozenset(term), term)
    return keyed


def _symbol(node: Any) -> str | None:
    return node.operator.symbol if isinstance(node, ASTNode) else None


class _Expansion:
    """Works out the set of terms that each node of formulaic's tree stands for."""

    def __init__(self, text: str, pieces: list[str], columns: Sequence[str]) -> None:
        self.text, self.pieces = text, pieces
        self.columns = dict.fromkeys(columns)
        self.named: set[Factor] = set()
        self.rest: list[str] = []
        self.products = self.dots = 0
        self.bars: dict[str, list[str]] = {}  # the left side, bar and right side, by stand-in

    def without_bars(self, masked: str) -> str:
        """Put a stand-in for each `(... | ...)`. Inside a call, | means "or"."""
        parts, calls = [""], list[bool]()
        for piece in re.split(r"([(){}])", masked):
            if piece in ("(", "{"):
                calls.append(piece == "{" or bool(re.search(r"\w\s*$", parts[-1][-80:])))
                parts.append(piece)
            elif piece in (")", "}") and calls:
                inside, in_call = parts.pop() + piece, calls.pop() or any(calls)
                sides = [] if in_call else _sides(inside[1:-1])
                if len(sides) > 1:
                    self.pieces.append(unmask(inside, self.pieces))
                    self.bars[name := f"_{len(self.pieces) - 1}"] = sides
                    inside = f" {name} "
                parts[-1] += inside
            else:
                parts[-1] += piece
        return "".join(parts)

    def grouping(self, sides: list[str]) -> list[tuple[str, ...]]:
        """The grouping factors on the right of a bar: `a/b` gives a and a:b."""
        if len(sides) != 3 or not all(map(str.strip, sides)):
            raise InputError(_STRAY_BAR)
        found = [tuple(map(subject, term)) for term in self.terms(_tree(sides[2])).values()]
        if not found or not all(by and all(isinstance(f, str) for f in by) for by in found):
            raise InputError(
                f"the groups must be columns, as in (1 | a), (1 | a/b) or (1 | a:b), not "
                f"{unmask(sides[2], self.pieces).strip()!r}. Make it a column."
            )
        return [tuple(map(str, by)) for by in found]

    def right_side(self, summands: list[tuple[str, Any]]) -> tuple[bool, tuple[Term, ...]]:
        """Whether there is an intercept, and the other terms."""
        terms = self.sum(summands, _keyed([()]))
        return terms.pop(frozenset(), None) is not None, tuple(sorted(terms.values(), key=len))

    def bar(self, sides: list[str], by: tuple[str, ...]) -> Bar:
        intercept, terms = self.right_side(_summands(_tree(sides[0])))
        if not intercept and not terms:
            raise InputError(f"nothing varies by {':'.join(by)}. Write (1 | g) or (0 + x | g).")
        return Bar(by, intercept, terms, sides[1] == "|")

    def formula(self, tree: Any, reserved: set[str]) -> Formula:
        if _symbol(tree) != "~" or len(tree.args) != 2 or not isinstance(tree.args[0], Token):
            raise InputError(
                f"the formula {self.text[:200]!r} needs one outcome, a ~ and the predictors, as in "
                "'y ~ x + z'. Put a name with spaces or signs in backticks, and arithmetic in I()."
            )
        outcome, trials = self.factor(tree.args[0]), None
        reserved.update(variables_of(outcome))
        if pair := call_to("cbind", outcome):
            successes, failures = _arguments(pair, 2)
            outcome = factor_of(successes)
            trials = Expression(ast.unparse(_total(successes, failures)))
        times: tuple[tuple[str, Factor], ...] = ()
        if call := call_to("Surv", outcome):
            if len(call.args) not in (2, 3) or call.keywords:
                raise InputError(
                    f"write Surv(time, status) or Surv(entry, time, status), not {outcome}. Only "
                    "right censoring is served."
                )
            *ends, outcome = map(factor_of, call.args)
            times = tuple(zip(("entry", "time")[-len(ends) :], ends, strict=True))
        summands, offsets, grouped = [], [], []
        for sign, node in _summands(tree.args[1]):
            python = sign == "+" and isinstance(node, Token) and node.kind is Token.Kind.PYTHON
            if python and (offset := call_to("offset", self.factor(node))):
                offsets.append(factor_of(_arguments(offset, 1)[0]))
            elif sign == "+" and isinstance(node, Token) and (sides := self.bars.get(node.token)):
                grouped += [(sides, by) for by in self.grouping(sides)]
            else:
                summands.append((sign, node))
        once = tuple(dict.fromkeys(offsets))
        reserved.update(variables_in(once), *(by for _, by in grouped))
        self.rest = [name for name in self.columns if name not in reserved]
        intercept, terms = self.right_side(summands)
        bars = tuple(itertools.starmap(self.bar, grouped))
        swept = set(self.rest) - self.named if self.dots else set()
        return Formula(self.text, outcome, trials, intercept, terms, once, swept, bars, times=times)

    def factor(self, token: Token) -> Factor:
        if token.token in self.bars:
            raise InputError(_STRAY_BAR)
        source = unmask(token.token, self.pieces)
        if token.kind is Token.Kind.VALUE or (token.kind is Token.Kind.NAME and source[0] in "\"'"):
            self.refuse_bare_name(source)
            raise InputError(
                f"the formula has the constant {source} as a term. Put arithmetic in I(), "
                f"and a column's name in backticks: `{source.strip(chr(34) + chr(39))}`."
            )
        factor = Expression(source) if token.kind is Token.Kind.PYTHON else source.strip("`")
        for name in variables_of(factor):
            if name not in self.columns:
                self.refuse_bare_name(name)
                raise unknown("column", name, self.columns)
        self.named.add(factor)
        return factor

    def refuse_bare_name(self, piece: str) -> None:
        """Refuse a piece of a column's name that the parser took apart, such as the IL of IL-6."""
        bare = re.sub("`[^`]*`", "", self.text)
        for name in self.columns:
            if piece in name and piece != name and name in bare and quoted(name) != name:
                raise InputError(
                    f"the name of column {name!r} has spaces or signs, which a formula reads as "
                    f"operators. Put it in backticks: {quoted(name)}."
                )

    def sum(self, summands: list[tuple[str, Any]], terms: Terms) -> Terms:
        for sign, node in summands:
            if sign == "+":
                terms.update({k: term for k, term in self.terms(node).items() if k not in terms})
            else:
                for key in self.terms(node):
                    terms.pop(key, None)
        return terms

    def terms(self, node: Any) -> Terms:
        match _symbol(node):
            case None:
                one = node.kind is Token.Kind.VALUE and node.token == "1"
                return _keyed([() if one else (self.factor(node),)])
            case "+" | "-":
                return self.sum(_summands(node), {})
            case ".":
                self.count(len(self.rest) * self.dots)
                self.dots = 1
                return dict(zip(self.rest, zip(self.rest), strict=True))
            case "**":
                return self.power(self.terms(node.args[0]), node.args[1])
            case ":" | "*" | "/" | "in" as symbol:
                left, right = map(self.terms, node.args)
                return self.combine(symbol, left, right)
        raise InputError(_STRAY_BAR)

    def combine(self, symbol: str, left: Terms, right: Terms) -> Terms:
        if len(left) == 1 and left.keys() == right.keys():
            self.refuse_power(left, "2")
        if symbol == "in":
            return _keyed(self.product(left.values(), [_all_factors(right)]))
        if symbol == "/":
            return _keyed([*left.values(), *self.product([_all_factors(left)], right.values())])
        main = [*left.values(), *right.values()] if symbol == "*" else []
        return _keyed([*main, *self.product(left.values(), right.values())])

    def product(self, left: Collection[Term], right: Collection[Term]) -> list[Term]:
        self.count(len(left) * len(right))
        terms = [tuple(dict.fromkeys(a + b)) for a in left for b in right]
        order = max(map(len, terms), default=0)
        within_limit("factors in one interaction", order, "this formula", "Use fewer.")
        return terms

    def count(self, products: int) -> None:
        self.products += products
        within_limit("products in a formula", self.products, "this one", "Multiply fewer terms.")

    def power(self, base: Terms, exponent: Any) -> Terms:
        text = exponent.token if isinstance(exponent, Token) else ""
        if len(base) == 1 and not self.dots:
            self.refuse_power(base, text or "2")
        if not text.isdecimal():
            raise InputError("the power of a sum of terms must be a whole number: (a + b + c)**2.")
        terms = base
        for _ in range(min(int(text), len(base)) - 1):
            terms = _keyed(self.product(terms.values(), base.values()))
        return terms

    def refuse_power(self, terms: Terms, exponent: str) -> None:
        (term,) = terms.values()
        name = ":".join(quoted(f) if isinstance(f, str) else f.source for f in term)
        raise InputError(
            f"in a formula, {name} times itself is still {name}. "
            f"For a power of the number write I({name}**{exponent})."
        )


def _all_factors(terms: Terms) -> Term:
    return tuple(dict.fromkeys(itertools.chain(*terms.values())))


def _total(successes: ast.expr, failures: ast.expr) -> ast.expr:
    """Their sum. That of s and n - s is n, which new rows can give without knowing s."""
    for part, rest in ((successes, failures), (failures, successes)):
        match rest:
            case ast.BinOp(whole, ast.Sub(), taken) if ast.dump(taken) == ast.dump(part):
                return whole
            case ast.BinOp(ast.BinOp() as inner, ast.Sub() | ast.Add() as sign, other):
                return ast.BinOp(_total(part, inner), sign, other)
    return ast.BinOp(successes, ast.Add(), failures)


def _summands(node: Any) -> list[tuple[str, Any]]:
    """The signed parts of a sum, without recursion: it may have thousands."""
    parts = []
    while node is not None and (sign := _symbol(node)) in ("+", "-"):
        parts.append((str(sign), node.args[-1]))
        node = node.args[0] if len(node.args) == 2 else None
    return ([] if node is None else [("+", node)]) + parts[::-1]


def _arguments(call: ast.Call, count: int) -> list[ast.expr]:
    if len(call.args) != count or call.keywords:
        raise InputError(f"{ast.unparse(call)} must have {count} argument{'s' * (count > 1)}.")
    return call.args
