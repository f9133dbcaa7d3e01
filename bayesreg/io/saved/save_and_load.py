"""Save a fit, and read it again."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bayesreg.errors import InputError, warn_unconverged
from bayesreg.io.atomic import local_path, replacing
from bayesreg.io.saved import netcdf, training_rows
from bayesreg.io.saved.encoder_state import from_state, to_state
from bayesreg.io.saved.json_values import ArrayStore
from bayesreg.io.saved.migration import from_format_1
from bayesreg.io.saved.netcdf import Variable
from bayesreg.io.saved.schema import BY_GROUP, Training
from bayesreg.results.fit import Fit
from bayesreg.results.posterior_sample import PosteriorSample


def save(
    fit: Fit,
    path: str | os.PathLike[str],
    rows: bool = False,
    overwrite: bool = False,
    groups: bool = False,
) -> None:
    """Write a fit to one netCDF file; with `rows`, its training rows too.

    The labels and effects of its groups are written only with `groups`.

    A file that is no saved fit is replaced only with `overwrite`.
    """
    for name, value in {"rows": rows, "groups": groups}.items():
        if not isinstance(value, bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {value!r}.")
    if groups and not fit.encoder.knows_groups:
        raise InputError(
            "this fit was loaded without its groups, so groups=True has none to save. Fit it again."
        )
    if rows and fit.encoder.group_variables and not groups:
        raise InputError(
            "the training rows hold the labels of the groups. Pass groups=True too, "
            "or leave rows=True out."
        )
    public = replace(fit, group_level=fit.joint_level)  # what intervals need from the rows
    public = public if groups else _without_groups(public)
    drawn = "posterior" if isinstance(fit, PosteriorSample) else "prior"
    store = ArrayStore(groups={"draws": drawn, "sample_stats": "sample_stats"})
    manifest = {
        "encoder": to_state(public.encoder),
        "fit": store.pack(public),
        "training": store.pack(training_rows.describe(fit, rows)),
    }
    with replacing(path, overwrite, netcdf.holds_fit) as draft:
        netcdf.write(draft, manifest, store.named, _for_arviz(fit, store, rows))


def _without_groups(fit: Fit) -> Fit:
    """Labels are often the IDs of people, and each effect tells of one. Smooths stay whole."""
    terms, level = fit.encoder.groups, fit.group_level
    if not fit.encoder.group_variables:
        return fit

    def of_smooths(parts: Any) -> Any:
        return parts and tuple(x if t.smooth else None for t, x in zip(terms, parts, strict=True))

    if level is not None:
        level = replace(level, **{key: of_smooths(getattr(level, key)) for key in BY_GROUP})
    unnamed = tuple(term if term.smooth else replace(term, labels=None) for term in terms)
    return replace(fit, encoder=replace(fit.encoder, groups=unnamed), group_level=level)


def _for_arviz(fit: Fit, store: ArrayStore, rows: bool) -> dict[str, Variable]:
    """The draws under ArviZ's names for their axes, with coordinates."""
    named, variables = fit.encoder.axes, {}
    for name, values in store.named.items():
        if (group := name.partition("/")[0]) != "bayesreg":
            last, names = named.get(name.partition("/")[2], named["coef"])
            axes = ("chain", "draw", last)[: values.ndim]
            texts = np.array([label.replace("\0", " ") for label in names], object)
            for axis, size in zip(axes, values.shape, strict=True):
                labels = texts if axis == last else np.arange(size)
                variables[f"{group}/{axis}"] = Variable(labels, (axis,))
            variables[name] = Variable(values, axes)
    if variables and rows:
        y = fit.training("rows=True").design.rows.collect().y
        variables["observed_data/y"] = Variable(y, ("row",))
    return variables


def read_fit(
    path: str | os.PathLike[str], data: Any, functions: Any, folds: Any, extras: Mapping[str, Any]
) -> Fit:
    """The record in a file. The arguments are those of `br.load`."""
    if data is None and (extras or folds is not None):
        raise InputError(
            f"{next(iter(extras), 'folds')}= describes the training rows: pass data as well."
        )
    file = local_path(path)
    try:
        fit, training = _rebuilt(file, functions)
        problem = training_rows.stored_problem(fit, training) if data is None else None
    except InputError as error:
        raise InputError(f"cannot load '{path}': {error}") from None
    except (PermissionError, BlockingIOError):
        raise InputError(
            f"cannot load '{path}': you may not read it, or another program has locked it."
        ) from None
    except (OSError, RuntimeError, LookupError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"cannot load '{path}': it is damaged ({error}). Copy or save it again."
        ) from error
    if data is not None:
        problem = training_rows.given_problem(fit, training, data, extras, folds)
    if not getattr(fit, "converged", True):
        message = f"the fit in '{path}' did not converge, so its predictions may be wrong."
        warn_unconverged(message)
    return replace(fit, problem=problem)


def _rebuilt(file: Path, functions: Any) -> tuple[Fit, Training]:
    version, manifest, named = netcdf.read(file)
    manifest, store = from_format_1(manifest) if version == 1 else manifest, ArrayStore(named)
    fit = store.record(manifest["fit"], encoder=from_state(manifest["encoder"], functions))
    if fit.parameter_draws()[0].shape[1] != len(fit.encoder.labels):
        raise ValueError("its coefficients do not match its formula")
    _check_groups(fit)
    return fit, store.record(manifest["training"])


def _check_groups(fit: Fit) -> None:
    terms, level = fit.encoder.groups, fit.group_level
    if level is not None:
        level.covariances(terms)
        for term, effects in zip(terms, level.effects, strict=True):
            if effects is not None and effects.shape[1:] != (term.count, term.width):
                raise ValueError("its group effects do not match its formula")
