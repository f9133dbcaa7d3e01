"""Save a fit, and load it again."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from bayesreg.errors import ConvergenceWarning, InputError
from bayesreg.io.atomic import local_path, replacing
from bayesreg.io.saved import netcdf
from bayesreg.io.saved import training_rows as training
from bayesreg.io.saved.encoder_state import from_state, to_state
from bayesreg.io.saved.json_values import Arrays
from bayesreg.io.saved.netcdf import Variable
from bayesreg.results.fit import Fit
from bayesreg.results.point_fit import PointFit
from bayesreg.results.posterior_sample import PosteriorSample
from bayesreg.results.prior_sample import PriorSample
from bayesreg.select.submodels import ProjectedSample

KINDS: dict[str, type[Fit]] = {
    "Estimate": PointFit,
    "Posterior": PosteriorSample,
    "PriorPredictive": PriorSample,
    "Projection": ProjectedSample,
}
_APART = ("encoder", "problem", "procedure")


def save(
    fit: Fit, path: str | os.PathLike[str], rows: bool = False, overwrite: bool = False
) -> None:
    """Write a fit to one netCDF file; with `rows`, its training rows too.

    A file that is no saved fit is replaced only with `overwrite`.
    """
    if not isinstance(rows, bool | np.bool_):
        raise InputError(f"rows must be True or False, not {rows!r}.")
    arrays = Arrays()
    groups = {"draws": "posterior" if isinstance(fit, PosteriorSample) else "prior"}
    groups["sample_stats"] = "sample_stats"
    own = [each.name for each in fields(fit) if each.name not in _APART]
    manifest = {
        "kind": next(name for name, kind in KINDS.items() if isinstance(fit, kind)),
        "encoder": to_state(fit.encoder),
        "fields": {name: arrays.pack(getattr(fit, name), groups.get(name)) for name in own},
        "training": arrays.pack(training.describe(fit, rows)),
    }
    with replacing(path, overwrite, netcdf.holds_fit) as draft:
        netcdf.write(draft, manifest, arrays.named, _for_arviz(fit, arrays, rows))


def _for_arviz(fit: Fit, arrays: Arrays, rows: bool) -> dict[str, Variable]:
    """The draws under ArviZ's names for their axes, with coordinates."""
    terms = np.array([label.replace("\0", " ") for label in fit.encoder.labels], object)
    variables = {}
    for name, values in arrays.named.items():
        if (group := name.partition("/")[0]) != "bayesreg":
            axes = ("chain", "draw", "term")[: values.ndim]
            for axis, size in zip(axes, values.shape, strict=True):
                labels = terms if axis == "term" else np.arange(size)
                variables[f"{group}/{axis}"] = Variable(labels, (axis,))
            variables[name] = Variable(values, axes)
    if variables and rows:
        y = fit.training("rows=True").design.rows.collect().y
        variables["observed_data/y"] = Variable(y, ("row",))
    return variables


def load(
    path: str | os.PathLike[str],
    data: Any = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    *,
    folds: Any = None,
    **extras: Any,
) -> Any:
    """Read a fit that `fit.save` wrote. No code from the file is run.

    Parameters
    ----------
    data
        The training rows, for a fit that was saved without them and is to give LOO, a report or
        a refit. For a model of arrays, the pair (X, y). Other rows than those are refused.
    functions
        Your own functions that the formula calls, by name.
    folds
        With `data`: the model's folds, if their labels or groups were given as an array.
    **extras
        With `data`: the `weights`, `offset` or `trials`, if the model was given them as arrays.

    Examples
    --------
    >>> import bayesreg as br
    >>> file = getfixture("tmp_path") / "titanic.nc"
    >>> br.Model("survived ~ sex", br.datasets.titanic()).mle().save(file)
    >>> load(file).predict({"sex": ["female"]})["mean"].round(2).tolist()
    [0.73]
    """
    if data is None and (extras or folds is not None):
        raise InputError(
            f"{next(iter(extras), 'folds')}= describes the training rows: pass data as well."
        )
    file = local_path(path)
    try:
        fit, stored = _rebuilt(file, functions)
        problem = training.stored_problem(fit, stored) if data is None else None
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
        problem = training.given_problem(fit, stored, data, extras, folds)
    if not getattr(fit, "converged", True):
        message = f"the fit in '{path}' did not converge, so its predictions may be wrong."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    from bayesreg.fits.estimate import for_users

    return for_users(replace(fit, problem=problem))


def _rebuilt(file: Path, functions: Any) -> tuple[Fit, dict[str, Any]]:
    manifest, named = netcdf.read(file)
    arrays = Arrays(named)
    own = {name: arrays.unpack(value) for name, value in manifest["fields"].items()}
    fit = KINDS[manifest["kind"]](encoder=from_state(manifest["encoder"], functions), **own)
    if fit.parameter_draws()[0].shape[1] != len(fit.encoder.labels):
        raise ValueError("its coefficients do not match its formula")
    return fit, arrays.unpack(manifest["training"])
