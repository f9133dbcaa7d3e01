"""From the arguments to tables, a model or saved fits."""

import re
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import fields
from functools import reduce
from importlib.util import find_spec
from operator import and_
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import bayesreg as br
from bayesreg.cli.arguments import number_or_word
from bayesreg.data.columns import as_levels, match_levels
from bayesreg.data.frames import is_partitioned
from bayesreg.errors import InputError, listing, unknown
from bayesreg.families import Cox, Family, family_named
from bayesreg.impute.gaps import Impute
from bayesreg.io.atomic import local_path
from bayesreg.io.tables.read import read_parquet, read_table, reader_for, size_in_memory
from bayesreg.machine import free_memory
from bayesreg.model import Model
from bayesreg.priors import LKJ, PRIORS, HalfCauchy, HalfNormal, Prior
from bayesreg.problem.weights import Frequencies, SamplingWeights

LARGE = 1e9  # bytes in memory, from which a Parquet file goes through Dask
PRIOR_OPTIONS = ("lam", "scale", "loc", "l1_ratio", "relevant", "slab", "grouped")


def table(
    path: str, arguments: Namespace, where: Any, lazy: bool = True, text: Iterable[str] = ()
) -> Any:
    """The chosen rows of a file: a DataFrame, or with `lazy` perhaps a Dask frame."""
    file = local_path(path)
    if lazy and reader_for(file) is read_parquet and _needs_dask(file):
        if arguments.missing:
            raise InputError("--missing does not apply to Parquet that is read in partitions.")
        import dask.dataframe

        data = dask.dataframe.read_parquet(file)
    else:
        options = {
            k: getattr(arguments, k) for k in ("sep", "decimal", "encoding", "header", "sheet")
        }
        options |= {"missing": _missing(arguments.missing), "labels": not arguments.no_labels}
        options |= {"skip_rows": arguments.skip_rows, "text": [*arguments.text, *text]}
        data = read_table(path, keep_empty_rows=arguments.command == "predict", **options)
        if isinstance(data.index, pd.RangeIndex):
            data.index += 1  # messages and predictions name the rows as people count them
    for name, value in where or ():
        data = data[_matching(data, name, value)]
    return data


def _needs_dask(file: Path) -> bool:
    try:
        large = size_in_memory(file) > min(LARGE, free_memory() / 4)
    except (InputError, OSError, pa.ArrowException):
        return False  # read_table says what is wrong
    installed = find_spec("dask") is not None
    if large and not installed:
        raise InputError(f"'{file}' is large, and needs Dask: pip install 'bayesreg[dask]'.")
    return installed and (large or file.is_dir())


def _missing(given: list[str] | None) -> Any:
    if given is None or not any("=" in token for token in given):
        return given
    tokens: dict[str, list[str]] = {}
    for name, sign, token in (each.partition("=") for each in given):
        if not sign:
            raise InputError(f"--missing {name} needs a column too, as the other --missing have.")
        tokens.setdefault(name, []).append(token)
    return tokens


def _matching(data: Any, name: str, value: str) -> Any:
    if name not in data.columns:
        raise unknown("column", name, data.columns)
    column = data[name]
    if column.dtype.kind in "iuf":
        rows = column == pd.to_numeric(value, errors="coerce")
    else:
        rows = column.astype(str) == value
    if isinstance(rows, pd.Series) and not rows.any():
        raise InputError(
            f"no row has {name} = {value}. It has: {listing(column.dropna().unique())}."
        )
    return rows.fillna(False)


def model(path: str, formula: str, arguments: Namespace, held_out: Any = ()) -> Model:
    """The model that the options describe, without the rows that match all of `held_out`.

    The options are checked before the data are read.
    """
    plain = ("sigma", "weights", "offset", "trials", "event", "reference", "focus")
    options = {k: getattr(arguments, k) for k in plain}
    if arguments.weights_are:
        if not arguments.weights:
            raise InputError("--weights-are needs --weights COLUMN.")
        meaning = SamplingWeights if arguments.weights_are == "sampling" else Frequencies
        options["weights"] = meaning(arguments.weights)
    options |= {"family": _family(arguments), "prior": _prior(arguments)}
    options |= {"standardize": not arguments.no_standardize, "cv_seed": arguments.cv_seed or 0}
    if arguments.penalty_factor:
        options["penalty_factors"] = {k: _number(k, x) for k, x in arguments.penalty_factor}
    if arguments.term_prior:
        options["priors"] = dict(map(_term_prior, arguments.term_prior))
    if arguments.group_prior:
        options["group_priors"] = dict(map(_group_prior, arguments.group_prior))
    if (folds := arguments.folds) is not None:
        options["folds"] = int(folds) if folds.isdecimal() else folds
    asked = arguments.impute_using, arguments.imputations, arguments.impute_seed
    if arguments.impute or any(each is not None for each in asked):
        options["missing"] = Impute(asked[0] or (), asked[1], asked[2] or 0)
    data = table(path, arguments, (), lazy=not ("missing" in options or arguments.imputed_by))
    if is_partitioned(data) and _has_groups(formula, data):
        data = table(path, arguments, (), lazy=False)
    chosen = [_matching(data, *pair) for pair in arguments.where or ()]
    if held_out:
        chosen.append(~reduce(and_, (_matching(data, *pair) for pair in held_out)))
    data = data[reduce(and_, chosen)] if chosen else data
    # A column that chose the rows is no predictor, so `.` should not sweep it in.
    spent = {name for name, _ in (*(arguments.where or ()), *held_out)}
    spent = {x for x in spent if not re.search(rf"(?<![\w.]){re.escape(x)}(?![\w.])", formula)}
    spent -= {arguments.weights, getattr(arguments, "cluster", None), *map(str, options.values())}
    if arguments.order:
        data = _in_order(data, formula.partition("~")[0].strip(" `"), arguments.order)
        options["family"] = options["family"] or "ordinal"
    return Model(formula, _imputed(data.drop(columns=list(spent)), arguments), **options)


def test_rows(arguments: Namespace, training: str | None) -> tuple[str | None, Any]:
    """The file of --test, or with --test-where alone the `training` file; and its chosen rows."""
    path = arguments.test or (training if arguments.test_where else None)
    if arguments.test_where and not path:
        raise InputError("--test-where needs --test FILE.")
    return path, table(path, arguments, arguments.test_where, lazy=False) if path else None


def saved_fits(paths: list[str], arguments: Namespace, need_rows: bool = False) -> dict[str, Any]:
    """By the names of their files, with the training rows of --data."""
    data, stems = None, [Path(path).stem for path in paths]
    if source := getattr(arguments, "data", None):
        data = _imputed(table(source, arguments, arguments.where, lazy=False), arguments)
    fits = {}
    for name, path in zip(stems if len(set(stems)) == len(stems) else paths, paths, strict=True):
        fits[name] = br.load(path, data)
        if need_rows and fits[name].problem is None:
            raise InputError(
                f"'{path}' was saved without its training rows. Pass them with --data FILE, "
                "or test rows with --test FILE."
            )
    return fits


def _imputed(data: Any, arguments: Namespace) -> Any:
    """The table, or its list of imputed tables. Number 0 is the original, as in mice."""
    if (name := arguments.imputed_by) is None:
        return data
    if name not in data.columns:
        raise unknown("column in --imputed-by", name, data.columns)
    parts = data.drop(columns=name).groupby(data[name].astype(str), observed=True, sort=False)
    tables = [part for number, part in parts if number not in ("0", "0.0", "Original data")]
    if len(tables) < 2:
        raise InputError(f"column {name!r} numbers fewer than two imputed tables.")
    return tables


def _in_order(data: Any, name: str, order: list[str]) -> Any:
    """The table with the outcome as an ordered categorical."""
    if name not in data.columns:
        raise unknown("outcome for --order", name, data.columns)
    if is_partitioned(data):
        raise InputError("--order does not apply to Parquet that is read in partitions.")
    if len(set(order)) < len(order):
        raise InputError(f"--order names a label twice: {listing(order)}.")
    labels = as_levels(data[name]).array
    places = match_levels(found := labels.categories.tolist(), order)
    if lacking := [label for label, place in zip(found, places, strict=True) if place < 0]:
        raise InputError(f"--order lacks these labels of {name!r}: {listing(lacking)}.")
    codes = np.array([*places, -1])[labels.codes]
    return data.assign(**{name: pd.Categorical.from_codes(codes, order, ordered=True)})


def _has_groups(formula: str, data: Any) -> bool:
    """Group-level terms and smooths need the rows in memory."""
    from bayesreg.formula.expression import call_to
    from bayesreg.formula.parser import parse_formula

    parsed = parse_formula(formula, list(map(str, data.columns)))
    return bool(parsed.bars) or any(call_to("s", code) for code in parsed.expressions)


def _group_prior(text: str) -> tuple[str, Any]:
    kinds = {"halfnormal": HalfNormal, "halfcauchy": HalfCauchy, "lkj": LKJ}
    match = re.fullmatch(r"(.+)=\s*(half-?normal|half-?cauchy|lkj)\((.+)\)\s*", text, re.I)
    if match is None or isinstance(number := number_or_word(match[3]), str):
        raise InputError(
            f"cannot read --group-prior {text!r}. Write NAME=half-normal(SCALE), "
            "NAME=half-cauchy(SCALE) or corr(FACTOR)=lkj(ETA)."
        )
    return match[1].strip(), kinds[match[2].lower().replace("-", "")](number)


def _term_prior(text: str) -> tuple[str, Prior]:
    match = re.fullmatch(r"(.+)=\s*(?:flat|(gaussian|laplace)\(([^,]+),([^,]+)\))\s*", text, re.I)
    numbers = pd.to_numeric([x.strip() for x in match.groups("0")[2:]], "coerce") if match else None
    if match is None or pd.isna(numbers).any():
        raise InputError(
            f"cannot read --term-prior {text!r}. Write TERM=gaussian(LOC, SCALE), "
            "TERM=laplace(LOC, SCALE) or TERM=flat."
        )
    options = dict(zip(("loc", "scale"), numbers, strict=True)) if match[2] else {}  # type: ignore[arg-type]
    return match[1].strip(), PRIORS[(match[2] or "flat").lower()](**options)


def _number(term: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f"the penalty factor of {term!r} must be a number, not {text!r}."
        ) from None


def _family(arguments: Namespace) -> Family | None:
    family = None if arguments.family is None else family_named(arguments.family)
    if arguments.ties or arguments.time is not None:
        if family is not None and not family.timed:
            raise InputError("--ties and --time are for an outcome such as Surv(time, status).")
        family = Cox(arguments.ties or "efron", arguments.time)
    if arguments.df is None:
        return family
    if family is None or not hasattr(family, "df"):
        raise InputError("--df needs --family robust.")
    return type(family)(df=arguments.df)  # type: ignore[call-arg]


def _prior(arguments: Namespace) -> Prior | None:
    given = {k: value for k in PRIOR_OPTIONS if (value := getattr(arguments, k)) is not None}
    if not (given or arguments.prior):
        return None
    name = arguments.prior or "gaussian"
    if name not in PRIORS:
        by_mode = {getattr(kind, "estimator", "").lower(): key for key, kind in PRIORS.items()}
        if name in by_mode:
            raise InputError(f"the prior whose mode is the {name} fit is --prior {by_mode[name]}.")
        raise unknown("prior", name, PRIORS)
    if extra := sorted(given.keys() - {field.name for field in fields(PRIORS[name])}):
        raise InputError(f"the {name} prior has no --{extra[0].replace('_', '-')}. Leave it out.")
    return PRIORS[name](**given | ({"slab": None} if given.get("slab") == "none" else {}))
