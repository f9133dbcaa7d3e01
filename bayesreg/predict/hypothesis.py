"""The probability of a statement about the parameters, from their draws."""

import ast
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.errors import InputError, unknown
from bayesreg.results.display import percent
from bayesreg.results.sampled_fit import SampledFit
from bayesreg.results.uncertainty import checked_share, equal_tailed

_ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_LOGIC = (ast.Not, ast.Invert, ast.BitAnd, ast.BitOr)


def hypothesis(fit: SampledFit, text: str | Iterable[str], level: float = 0.95) -> pd.DataFrame:
    """How probable some statements are, such as "dose > 0" or "-0.1 < dose < 0.1".

    Parameters
    ----------
    text
        Statements in a list, or between semicolons. They may use the rows of `summary()`,
        arithmetic, `and`, `or`, `not` and the functions of a formula.

    Returns
    -------
    DataFrame
        A row for each statement, with its `probability`. `estimate`, `lower` and `upper` describe
        what is compared with a number; where both sides vary, the left less the right.

    Examples
    --------
    >>> import bayesreg as br
    >>> post = br.Model("survived ~ age + sex", br.datasets.titanic()).sample(seed=1)
    >>> post.hypothesis("exp(`sex[T.male]`) < 0.2; abs(age) < 0.05")["probability"].tolist()
    [1.0, 1.0]
    """
    level = checked_share("level", level)
    parts = [text] if isinstance(text, str) else list(text) if isinstance(text, Iterable) else []
    if not parts or not all(isinstance(part, str) for part in parts):
        raise InputError(f'a hypothesis is text, such as "dose > 0", not {text!r}.')
    rows = {
        shown: _weighed(fit, shown, code, level)
        for part in parts
        for shown, code in _statements(fit, part)
    }
    if not rows:
        raise InputError('the hypothesis is empty. Write a statement, such as "dose > 0".')
    columns = pd.Index(
        ["estimate", "lower", "upper", "probability"], name=f"{percent(level)} equal-tailed"
    )
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="hypothesis"), columns)


def _statements(fit: SampledFit, text: str) -> list[tuple[str, str]]:
    """Each statement as typed, and with `#position` in backticks for each parameter.

    A label such as `C(site)[T.a;b]` is matched whole, with or without backticks.
    """
    places = {name: k for k, name in enumerate(fit.parameters) if name in text}
    names = "|".join(map(re.escape, sorted(places, key=len, reverse=True))) or "(?!)"
    pattern = rf"`({names})`|(?<![\w.`])({names})(?![\w.`(])|`[^`]*`|([;\n])"
    typed, code, end = [""], [""], 0
    for match in re.finditer(pattern, text + "\n"):
        name, before, end = match[1] or match[2], text[end : match.start()], match.end()
        typed[-1] += before + ("" if match[3] else match[0])
        code[-1] += before + ("" if match[3] else f"`#{places[name]}`" if name else match[0])
        if match[3]:
            typed.append("")
            code.append("")
    return [(a.strip(), b.strip()) for a, b in zip(typed, code, strict=True) if a.strip()]


def _weighed(fit: SampledFit, shown: str, code: str, level: float) -> list[float]:
    from bayesreg.formula.expression import Expression, factor_of, variables_of
    from bayesreg.formula.interpreter import Scope, used_functions

    if re.search(r"(?<![<>])=", re.sub("`[^`]*`", "", code)):
        raise InputError(
            f"{shown!r} asks for an exact value, which a posterior gives no probability. Use a "
            'range of practical equivalence, such as "-0.1 < dose < 0.1".'
        )
    try:
        statement = Expression(code)
        tree, names = statement.tree, statement.variables
    except InputError:
        raise InputError(
            f"cannot read the hypothesis {shown!r}. It may hold the names in summary(), numbers, "
            "arithmetic, comparisons and functions such as exp()."
        ) from None
    for name in names:
        if not re.fullmatch(r"#\d+", name) or name in shown:
            raise unknown("parameter", name, fit.parameters)
    if not names:
        raise InputError(f"the hypothesis {shown!r} names no parameter.")
    draws = pd.DataFrame({name: fit.parameter(int(name[1:])).ravel() for name in names})
    scope = Scope(draws, used_functions([statement], None))

    def value(node: Any) -> Array:
        values = scope.column(factor_of(node)).to_numpy(float, na_value=np.nan)
        if np.isnan(values).any():
            raise InputError(
                f"{shown!r} has no value in some draws, as the log of a negative number."
            )
        return values

    def summary(values: Array) -> list[float]:
        return [values.mean(), *equal_tailed(values, level)]

    if not (isinstance(tree, ast.Compare) and all(isinstance(op, _ORDERS) for op in tree.ops)):
        logical = isinstance(tree, ast.BoolOp) or isinstance(getattr(tree, "op", None), _LOGIC)
        return [np.nan] * 3 + [value(tree).mean()] if logical else [*summary(value(tree)), np.nan]
    sides = [
        value(side) for side in (tree.left, *tree.comparators) if variables_of(factor_of(side))
    ]
    described = summary(sides[0] - sum(sides[1:])) if len(sides) < 3 else [np.nan] * 3
    return [*described, value(tree).mean()]
