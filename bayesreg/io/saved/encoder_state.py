"""An encoder as plain JSON data, and back. The state holds no training rows and runs no code."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from bayesreg.data.encoder import Encoder
from bayesreg.data.event_times import TIMES
from bayesreg.data.from_arrays import ArrayEncoder
from bayesreg.data.group_terms import GroupTerm
from bayesreg.data.limits import within_limit
from bayesreg.data.outcome import Outcome
from bayesreg.data.row_values import ALL_ROLES
from bayesreg.errors import InputError
from bayesreg.families import FAMILIES


def to_state(encoder: Encoder) -> dict[str, Any]:
    """All that `from_state` needs, as lists, dicts, strings and numbers.

    Examples
    --------
    >>> from bayesreg.formula.from_formula import design_from_formula
    >>> design = design_from_formula("y ~ scale(x)", {"y": [1, 2, 4], "x": [1, 2, 3]})
    >>> from_state(to_state(design.encoder)).encode({"x": 4}).block.X
    array([[2.]])
    """
    outcome, limits = encoder.outcome, encoder.limits
    state = {
        "outcome": outcome.name,
        "family": outcome.family.name,
        "family_options": asdict(outcome.family),
        "classes": None if outcome.classes is None else list(outcome.classes),
        "intercept": encoder.centred,
        "columns": list(encoder.columns),
        "reading": dict(encoder.reading),
        "limits": None if limits is None else _with_nulls(limits),
    }
    if isinstance(encoder, ArrayEncoder):
        if tuple(encoder.terms) != encoder.columns:
            labels = {j: term for term, at in encoder.terms.items() for j in at}
            state["terms"] = [labels[j] for j in sorted(labels)]
        return state | {"extras": list(encoder.sources), "named": encoder.named}
    return state | {"formula": _formula_state(encoder)}


def from_state(state: Mapping[str, Any], functions: Any = None) -> Encoder:
    """Rebuild an encoder. A call that is no known transform, nor in `functions`, is refused."""
    try:
        if state["family"] not in FAMILIES:
            raise InputError(
                f"its family {state['family']!r} is not in bayesreg.families.FAMILIES. Upgrade "
                "bayesreg, or add your own family there."
            )
        family = FAMILIES[state["family"]](**state["family_options"])
        classes = None if state["classes"] is None else _labels(state["classes"])
        outcome = Outcome(_of_type(str, state["outcome"]), family, classes)
        _require(outcome.consistent)
        intercept, columns = _of_type(bool, state["intercept"]), _labels(state["columns"], str)
        if "formula" in state:
            encoder = _formula_encoder(state["formula"], outcome, intercept, functions)
            _require(encoder.columns == columns)
        else:
            _require(set(state["extras"]) <= set(ALL_ROLES))
            named = bool(state["named"])
            encoder = ArrayEncoder.of(
                outcome, intercept, columns, state["extras"], named, state.get("terms")
            )
        if (limits := state["limits"]) is not None:
            limits = np.array(limits, float).reshape(2, len(encoder.variables))
        reading = {name: _of_type(dict, how) for name, how in state["reading"].items()}
        return replace(encoder, reading=reading, limits=limits)
    except InputError:
        raise
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise InputError("the saved description of the model's columns is damaged.") from error


def _with_nulls(numbers: Any) -> list[Any]:
    """JSON has no NaN."""
    return list(np.ma.masked_invalid(numbers).tolist())


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("inconsistent state")


def _of_type(kind: Any, value: Any) -> Any:
    _require(isinstance(value, kind))
    return value


def _labels(values: Any, kind: Any = str | int | float) -> tuple[Any, ...]:
    labels = tuple(_of_type(kind, value) for value in _of_type(list, values))
    _require(len(set(labels)) == len(labels))
    return labels


def _formula_state(encoder: Any) -> dict[str, Any]:
    def saved(factor: Any) -> Any:
        return factor if isinstance(factor, str | None) else {"code": factor.source}

    def planned(terms: Any, layout: Any) -> dict[str, Any]:
        return {
            "terms": [list(map(saved, term)) for term in terms],
            "levels": [[saved(factor), list(levels)] for factor, levels in layout.levels.items()],
            "fields": [[saved(factor), list(fields)] for factor, fields in layout.fields.items()],
        }

    parsed, groups = encoder.parsed, {term.by: term for term in encoder.groups}
    bars = [
        {"by": list(bar.by), "intercept": bar.intercept, "correlated": bar.correlated}
        | {"count": groups[bar.by].count, "labels": groups[bar.by].labels}
        | planned(bar.terms, layout)
        for bar, layout in zip(parsed.bars, encoder.slopes, strict=True)
    ]
    smooths = [[term.name, term.width] for term in encoder.groups if term.smooth]
    return {
        **({"bars": bars, "smooths": smooths} if groups else {}),
        **planned(parsed.terms, encoder.layout),
        "text": parsed.text,
        "outcome": saved(parsed.outcome),
        "offsets": list(map(saved, parsed.offsets)),
        "extras": {role: saved(source) for role, source in encoder.sources.items()},
        "kinds": {name: k if isinstance(k, str) else list(k) for name, k in encoder.kinds.items()},
        "transforms": {
            call: {name: _numbers(value) for name, value in state.items()}
            for call, state in encoder.states.items()
        },
        "functions": list(encoder.functions),
    }


def _numbers(value: Any) -> Any:
    """One entry of a transform's state. `poly` keeps its lists as dicts by position."""
    return np.asarray(
        [value[k] for k in sorted(value)] if isinstance(value, dict) else value
    ).tolist()


def _formula_encoder(state: Any, outcome: Outcome, intercept: bool, functions: Any) -> Encoder:
    # Formulaic loads only for a model that has a formula.
    from bayesreg.formula.expression import Expression, call_to
    from bayesreg.formula.formula_encoder import FormulaEncoder
    from bayesreg.formula.group_effects import bar_columns, smooth_term
    from bayesreg.formula.interpreter import learned_calls, used_functions
    from bayesreg.formula.parser import Bar, Formula
    from bayesreg.formula.term_columns import Layout

    def factor(saved: Any) -> Any:
        return saved if isinstance(saved, str) else Expression(_of_type(str, saved["code"]))

    def planned(saved: Any, intercept: bool) -> tuple[Any, Layout]:
        terms = tuple(tuple(map(factor, _of_type(list, term))) for term in saved["terms"])
        order = max(map(len, terms), default=0)
        within_limit("factors in one interaction", order, "the saved formula", "")
        levels = {factor(each): _labels(values) for each, values in saved["levels"]}
        fields = {factor(each): _labels(values, str) for each, values in saved["fields"]}
        _require(all(terms) and all(levels.values()))
        _require(all(f in levels for term in terms for f in term if call_to("C", f)))
        return terms, Layout.of(terms, intercept, levels, fields)

    bars, slopes, known = [], [], {}
    for saved in state.get("bars", ()):
        by, has_intercept = _labels(saved["by"], str), _of_type(bool, saved["intercept"])
        terms, layout = planned(saved, has_intercept)
        bars.append(Bar(by, has_intercept, terms, _of_type(bool, saved["correlated"])))
        slopes.append(layout)
        known[by] = _of_type(int, saved["count"]), _group_labels(saved)
    smooths = [smooth_term(name, width) for name, width in state.get("smooths", ())]
    terms, layout = planned(state, intercept)
    _require(set(state["extras"]) <= set(ALL_ROLES))
    sources = {role: None if s is None else factor(s) for role, s in state["extras"].items()}
    code = {role: source for role, source in sources.items() if isinstance(source, Expression)}
    _require(set(code) <= {"trials", *TIMES})
    offsets = tuple(map(factor, state["offsets"]))
    parsed = Formula(
        _of_type(str, state["text"]),
        factor(state["outcome"]),
        code.get("trials"),
        intercept,
        terms,
        offsets,
        bars=tuple(bars),
        smooths=tuple(Expression(term.name) for term in smooths),
        times=tuple((role, source) for role in TIMES if (source := sources.get(role))),
    )
    own = _labels(state["functions"], str)
    if lacking := [name for name in own if name not in (functions or {})]:
        raise InputError(
            f"the saved formula calls the function {lacking[0]!r}, which is not saved with it. "
            f"Hand it over with functions={{{lacking[0]!r}: ...}}."
        )
    functions = used_functions(parsed.expressions, {name: functions[name] for name in own})
    kinds = {
        name: k if k in ("text", "date") else _labels(k, str) for name, k in state["kinds"].items()
    }
    states = {
        call: {name: _restored(value) for name, value in learned.items()}
        for call, learned in state["transforms"].items()
    }
    _require(set(learned_calls(parsed.expressions, functions)) <= set(states))
    columns = bar_columns(parsed, slopes)
    groups = [GroupTerm(":".join(by), names, *known[by], by=by) for by, names in columns]
    learned = {
        "kinds": kinds,
        "states": states,
        "slopes": tuple(slopes),
        "groups": (*groups, *smooths),
    }
    return FormulaEncoder.of(
        parsed, outcome, layout, sources=sources, functions=functions, **learned
    )


def _group_labels(saved: Any) -> tuple[Any, ...] | None:
    if saved["labels"] is None:
        return None
    labels = _labels([tuple(x) if len(saved["by"]) > 1 else x for x in saved["labels"]], object)
    _require(len(labels) == saved["count"])
    return labels


def _restored(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    numbers = np.array(value, float)
    _require(bool(np.isfinite(numbers).all()))
    within_limit(
        "columns in one transform", max(numbers.shape, default=0) // 3, "the saved formula", ""
    )
    return numbers[()]
