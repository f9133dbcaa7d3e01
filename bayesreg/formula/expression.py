"""The code inside a formula, such as `log(age)`. It is interpreted here, never run by Python."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain

from bayesreg.data.limits import within_limit
from bayesreg.errors import InputError

_WORD = r"[^\W\d][\w.]*"
_PIECE = re.compile(rf"""`[^`]+`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?<![\w.]){_WORD}""")
_STAND_IN = re.compile(r"(?<![\w.])_(\d+)(?![\w.])")
_OPERATION = re.compile(r"[-+*/%&|~]+|\bnot\b")
_KEYWORDS = {"and", "or", "not", "in", "True", "False", "None"}
_NODES = (
    *(ast.Name, ast.Load, ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Call, ast.keyword),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.UnaryOp, ast.UAdd, ast.USub, ast.Not, ast.Invert),
    *(ast.BoolOp, ast.And, ast.Or, ast.BitAnd, ast.BitOr),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn),
)
CONSTANTS = {"np.pi": 3.141592653589793, "np.e": 2.718281828459045, "TRUE": True, "FALSE": False}


def mask(text: str) -> tuple[str, list[str]]:
    """Put a stand-in for each name and string, so that no parser stumbles over their letters."""
    places: dict[str, int] = {}

    def stand_in(match: re.Match[str]) -> str:
        piece = quoted(match[0][1:-1]) if match[0][0] == "`" else match[0]
        return piece if piece in _KEYWORDS else f"_{places.setdefault(piece, len(places))}"

    return _PIECE.sub(stand_in, text).replace("^", "**"), list(places)


def unmask(text: str, pieces: list[str]) -> str:
    return _STAND_IN.sub(lambda match: pieces[int(match[1])], text)


def quoted(name: str) -> str:
    """A column's name as a formula must spell it."""
    bare = re.fullmatch(_WORD, name) and name not in _KEYWORDS and name not in CONSTANTS
    return name if bare else f"`{name}`"


@dataclass(frozen=True)
class Expression:
    """A factor of a formula that is more than the name of a column."""

    source: str

    def __str__(self) -> str:
        return self.source

    @property
    def tree(self) -> ast.expr:
        """The checked syntax tree. Every name in it is whole: `np.log` is no attribute."""
        return _parse(self.source)

    @cached_property
    def calls(self) -> list[ast.Call]:
        """The calls that work on data, which leaves out the options of `C()`."""
        return [node for node in _data_nodes(self.tree) if isinstance(node, ast.Call)]

    @cached_property
    def variables(self) -> list[str]:
        names = (node.id for node in _data_nodes(self.tree) if isinstance(node, ast.Name))
        return [name.strip("`") for name in names if name not in CONSTANTS]


Factor = str | Expression  # a string is the name of a column


def variables_of(factor: Factor) -> list[str]:
    return [factor] if isinstance(factor, str) else factor.variables


def variables_in(factors: Iterable[Factor]) -> tuple[str, ...]:
    """The columns that some factors use, each once."""
    distinct = dict.fromkeys(factors)
    if Expression not in set(map(type, distinct)):  # `.` may bring in many thousands of names
        return tuple(distinct)  # type: ignore[arg-type]
    return tuple(dict.fromkeys(chain.from_iterable(map(variables_of, distinct))))


def factor_of(node: ast.expr) -> Factor:
    """A part of an expression, as a factor of its own."""
    if isinstance(node, ast.Name) and node.id not in CONSTANTS:
        return node.id.strip("`")
    return Expression(ast.unparse(node))


def called(node: ast.AST) -> str | None:
    """The name of the function, if this node is a call."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def call_to(name: str, factor: Factor) -> ast.Call | None:
    """The factor's tree, if it is a call of this function."""
    tree = None if isinstance(factor, str) else factor.tree
    return tree if isinstance(tree, ast.Call) and called(tree) == name else None


def subject(factor: Factor) -> Factor:
    """What a factor is about: the `x` of `C(x, ...)`, or else the factor itself."""
    call = call_to("C", factor)
    return factor_of(call.args[0]) if call else factor


def _data_nodes(tree: ast.expr) -> Iterator[ast.AST]:
    waiting: list[ast.AST] = [tree]
    if isinstance(tree, ast.Call) and called(tree) == "C":
        waiting = [tree.args[0]]
    while waiting:
        yield (node := waiting.pop())
        children = list(ast.iter_child_nodes(node))
        waiting += reversed(children[1:] if isinstance(node, ast.Call) else children)


@lru_cache(maxsize=4096)
def _parse(source: str) -> ast.expr:
    culprit = source[:30] + "...", "Make it a column."
    within_limit("characters in one transform", len(source), *culprit)
    masked, pieces = mask(source)
    within_limit("operations in one transform", len(_OPERATION.findall(masked)), *culprit)
    try:
        tree = ast.parse(masked.strip(), mode="eval").body
        tree = _Unmask(pieces).visit(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"cannot read {source!r} in the formula. Check its syntax.") from None
    if not all(map(_allowed, ast.walk(tree))):
        raise InputError(
            f"{source!r} is more than a formula may hold: columns, numbers, arithmetic, "
            "comparisons and calls of known functions. Pass other code with functions={...}."
        )
    return tree


def _allowed(node: ast.AST) -> bool:
    match node:
        case ast.Call():
            return called(node) is not None and (called(node) != "C" or bool(node.args))
        case ast.keyword():
            return node.arg is not None and not node.arg.startswith("_")
        case ast.Constant():
            return isinstance(node.value, int | float | str | None)
        case ast.Dict():
            return None not in node.keys
    return isinstance(node, _NODES)


class _Unmask(ast.NodeTransformer):
    def __init__(self, pieces: list[str]) -> None:
        self.pieces = pieces

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not _STAND_IN.fullmatch(node.id):
            raise SyntaxError("two names or strings in a row")
        piece = unmask(node.id, self.pieces)
        if piece[0] in "\"'":
            return ast.Constant(re.sub(r"\\(.)", r"\1", piece[1:-1]))
        return ast.Name(piece, ast.Load())

    def visit_keyword(self, node: ast.keyword) -> ast.keyword:
        return ast.keyword(node.arg and unmask(node.arg, self.pieces), self.visit(node.value))
