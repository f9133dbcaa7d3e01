"""The commands that fit and score models: fit, cv, compare and demo."""

import os
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import bayesreg as br
from bayesreg.cli import inputs
from bayesreg.cli.arguments import model_options, number_or_word
from bayesreg.cli.outputs import check_outputs, progress, show
from bayesreg.cli.records import comparison_record, cv_record, fit_record
from bayesreg.errors import InputError
from bayesreg.io.atomic import local_path
from bayesreg.priors import PenaltyPrior
from bayesreg.report import is_report
from bayesreg.results.display import Page
from bayesreg.results.lambda_path import estimator_name

_MLE_OPTIONS = ("reml", "firth", "se", "cluster")
_ONLY_FOR = dict.fromkeys(_MLE_OPTIONS, "mle") | {"hypothesis": "posterior"}


def fit(arguments: Namespace) -> None:
    """Fit a model, print it, and save it or its report."""
    for name, method in _ONLY_FOR.items():
        if getattr(arguments, name) not in (None, False, []) and arguments.method != method:
            raise InputError(f"--{name} needs --method {method}.")
    if not arguments.contrast and (arguments.by or arguments.at or arguments.threshold is not None):
        raise InputError("--by, --at and --threshold need --contrast COLUMN.")
    for part in ("rows", "groups"):
        if getattr(arguments, f"save_{part}") and not arguments.save:
            raise InputError(f"--save-{part} needs --save FILE.")
    targets = (arguments.save, _holds_fit), (arguments.report, is_report)
    check_outputs(arguments, [arguments.data], *targets)
    model = _model(arguments.data, arguments.formula, arguments)
    if arguments.save_rows and model.problem.design.partitioned:
        raise InputError("rows that are read in partitions stay in their files. Drop --save-rows.")
    grouped = model.problem.design.encoder.group_variables
    if arguments.save_rows and grouped and not arguments.save_groups:
        raise InputError(
            "the rows hold the labels of the groups, so --save-rows needs --save-groups."
        )
    result = _fitted(model, arguments.method, arguments)
    if arguments.save:
        result.save(
            arguments.save, arguments.save_rows, arguments.overwrite, groups=arguments.save_groups
        )
    _write_report(result, arguments.report)
    answers = dict(_answers(result, arguments))
    tables = {name.capitalize(): table for name, table in answers.items()}
    notes = tuple(note for table in answers.values() for note in table.attrs.get("notes", ()))
    text = f"{result}\n{Page('', tables=tables, notes=notes).text()}" if answers else result
    records = {name: table.reset_index().to_dict("records") for name, table in answers.items()}
    show(arguments, text, lambda: fit_record(result) | records)


def _holds_fit(file: Path) -> bool:
    from bayesreg.io.saved.netcdf import holds_fit  # loads HDF5

    return holds_fit(file)


def _answers(fit: Any, arguments: Namespace) -> Iterator[tuple[str, pd.DataFrame]]:
    if arguments.hypothesis:
        yield "hypotheses", fit.hypothesis(arguments.hypothesis)
    if arguments.contrast:
        at: dict[str, list[Any]] = {}
        for name, value in arguments.at or ():
            at.setdefault(name, []).append(
                value if name in fit.encoder.levels else number_or_word(value)
            )
        options = {"scale": arguments.contrast_scale, "threshold": arguments.threshold}
        yield "contrasts", fit.contrasts(arguments.contrast, by=arguments.by, at=at, **options)


def _model(data: str, formula: str, arguments: Namespace, held_out: Any = ()) -> Any:
    progress(f"Reading {data}")
    return inputs.model(data, formula, arguments, held_out)


def _fitted(model: Any, method: str, arguments: Namespace) -> Any:
    progress("Sampling" if method == "posterior" else f"Finding the {method.upper()}")
    if method == "posterior":
        return model.sample(arguments.draws, arguments.chains, arguments.seed, arguments.engine)
    options = {k: getattr(arguments, k) for k in _MLE_OPTIONS if k in arguments}
    return model.map() if method == "map" else model.mle(**options)


def _write_report(result: Any, path: str | None) -> None:
    if path:
        progress(f"Writing {path}")
        result.report(path, overwrite=True)  # check_outputs has passed it


def cv(arguments: Namespace) -> None:
    """Cross-validate lambda."""
    model = _model(arguments.data, arguments.formula, arguments)
    progress("Cross-validating")
    result = model.cv(lams=arguments.lams, score=arguments.score)
    show(arguments, result, lambda: cv_record(result))


def compare(arguments: Namespace) -> None:
    """Score saved fits, or the three answers of one model."""
    sources, notes = arguments.sources, list[str]()
    read = [*sources[:1], *filter(_is_file, sources), arguments.test, arguments.data]
    check_outputs(arguments, read, (arguments.report, is_report))
    from_formula = len(sources) == 2 and "~" in sources[1] and not _is_file(sources[1])
    training = sources[0] if from_formula else arguments.data
    test, rows = inputs.test_rows(arguments, training)
    if from_formula:
        shared = test and local_path(test).samefile(local_path(training))
        held_out = arguments.test_where if shared and arguments.test_where else ()
        model = _model(sources[0], sources[1], arguments, held_out)
        fits, notes = _three_answers(model, arguments)
    elif given := [name for name in model_options(arguments) if name != "--time"]:
        raise InputError(f"saved fits keep their own model. Leave {given[0]} out.")
    else:
        fits = inputs.saved_fits(sources, arguments, need_rows=rows is None)
    progress("Scoring")
    result = br.compare(fits, rows, time=arguments.time)
    result = replace(result, notes=(*notes, *result.notes))
    _write_report(result, arguments.report)
    show(arguments, result, lambda: comparison_record(result))


def _is_file(name: str) -> bool:
    return os.path.isfile(os.path.expanduser(name))


def _three_answers(model: Any, arguments: Namespace) -> tuple[dict[str, Any], list[str]]:
    fits, notes = {}, []
    try:
        fits["MLE"] = _fitted(model, "mle", arguments)
    except InputError as error:
        notes.append(f"The MLE is left out: {error}")
    prior = model.problem.prior
    if isinstance(prior, PenaltyPrior) and prior.lam != 0:
        fits[estimator_name(prior)] = _fitted(model, "map", arguments)
    return fits | {"posterior": _fitted(model, "posterior", arguments)}, notes


def demo(arguments: Namespace) -> None:
    """The MLE, the LASSO and the posterior of one Titanic model, scored on the test rows."""
    check_outputs(arguments, [], (arguments.report, is_report))
    data = br.datasets.titanic()
    train, test = data[data.split == "train"], data[data.split == "test"]
    progress("Fitting (the first run also compiles the engines)")
    model = br.Model("survived ~ age + sex + C(pclass)", train)
    lasso = model.with_prior(br.Laplace()).map()
    fits = {"MLE": model.mle(), "LASSO": lasso, "Bayes": model.sample(seed=1)}
    result = br.compare(fits, test)
    _write_report(result, arguments.report)
    records = {name: fit_record(each) for name, each in fits.items()}
    text = f"\n\n{'-' * 80}\n".join(map(str, [*fits.values(), result]))
    show(arguments, text, lambda: {"fits": records, "comparison": comparison_record(result)})
