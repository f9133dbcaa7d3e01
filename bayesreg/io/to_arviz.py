"""A posterior in the layout that ArviZ reads."""

import warnings
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesreg.arrays import Array
from bayesreg.data.encoder import NewRows
from bayesreg.errors import InputError
from bayesreg.evaluate.loo import OPTIMISTIC
from bayesreg.machine import require_memory
from bayesreg.predict.predictive import Predictive
from bayesreg.results.posterior_sample import PosteriorSample
from bayesreg.version import __version__


def to_arviz(post: PosteriorSample, log_likelihood: bool, predictive: bool) -> Any:
    """The groups in the container that the installed `arviz` accepts."""
    if not version("arviz").startswith("0."):
        return datatree(post, log_likelihood, predictive)
    with warnings.catch_warnings():
        # These releases announce their successor when they are imported.
        warnings.simplefilter("ignore", FutureWarning)
        import arviz
    return arviz.InferenceData(**groups(post, log_likelihood, predictive))


def datatree(post: PosteriorSample, log_likelihood: bool = False, predictive: bool = False) -> Any:
    """The groups as `arviz_stats` takes them."""
    return xr.DataTree.from_dict(groups(post, log_likelihood, predictive))


def groups(
    post: PosteriorSample, log_likelihood: bool = False, predictive: bool = False
) -> dict[str, Any]:
    """Each group as an `xarray.Dataset`. Names of terms are coordinates, so any text will do."""
    chains, draws = post.draws["coef"].shape[:2]

    def dataset(arrays: Any, **last: Any) -> Any:
        axes = {"chain": np.arange(chains), "draw": np.arange(draws)} | last
        variables = {name: (list(axes)[: x.ndim], x) for name, x in arrays.items()}
        return xr.Dataset(variables, axes, attributes)

    attributes = {"inference_library": "bayesreg", "inference_library_version": __version__}
    named = post.encoder.axes
    parts = [
        dataset({k: x}, **dict([named[k]] if k in named else [])) for k, x in post.draws.items()
    ]
    result = {"posterior": xr.merge(parts, compat="equals", join="exact", combine_attrs="override")}
    if post.sample_stats:
        result["sample_stats"] = dataset(post.sample_stats)
    pointwise = log_likelihood + predictive
    if not pointwise and (post.problem is None or post.problem.design.partitioned):
        return result
    rows = _training_rows(post, pointwise * chains * draws)
    row = {"row": np.arange(len(rows.index))}
    result["observed_data"] = xr.Dataset({"y": ("row", rows.block.y)}, row, attributes)
    extras = {k: getattr(rows.block, k) for k in ("trials", "weights", "time", "entry")}
    if fixed := {k: ("row", x) for k, x in extras.items() if x is not None and (x != 1).any()}:
        result["constant_data"] = xr.Dataset(fixed, row, attributes)
    if log_likelihood:
        logs = _log_likelihood(post, rows).reshape(chains, draws, -1)
        result["log_likelihood"] = dataset({"y": logs}, **row)
        if post.tuned_by is not None:
            result["log_likelihood"].attrs["note"] = OPTIMISTIC
    if predictive:
        post.family.require("outcomes")
        simulated = Predictive(post.components(), rows).simulate(chains * draws, post.seed + 1)
        result["posterior_predictive"] = dataset({"y": simulated.reshape(chains, draws, -1)}, **row)
    return result


def _training_rows(post: PosteriorSample, cells: int) -> NewRows:
    """The training rows; repeated by their weights if each is to get `cells` numbers."""
    design = post.training("A log-likelihood or predictive group").design
    if cells and design.imputed:
        raise InputError(
            "the draws belong to different imputed tables, whose values have seen the outcome, so "
            "these groups would flatter the fit. Use loo() and predictive()."
        )
    if cells and (level := post.group_level) and len(level.kept) < len(level.sd):
        raise InputError(
            "this model has so many groups that their effects are kept for only some of the draws, "
            "and these groups need all. Use loo() and predictive(), or ask for fewer draws."
        )
    rows = design.as_new_rows()
    weights = rows.block.weights
    require_memory(
        8.0 * cells * weights.sum(),
        "A number for every draw and row",
        "loo() and predict() work in blocks of rows, and need no such table.",
    )
    if not cells or (weights == 1).all():
        return rows
    if (weights % 1).any():
        raise InputError(
            "ArviZ knows no weights, and rows cannot be repeated a fractional number of times. "
            "Use loo() and predictive(), which take the weights into account."
        )
    copies = np.repeat(np.arange(len(weights)), weights.astype(int))
    block = replace(rows.block.take(copies), weights=np.ones(len(copies)))
    return NewRows(block, np.ones(len(copies), bool), pd.RangeIndex(len(copies)))


def _log_likelihood(post: PosteriorSample, rows: NewRows) -> Array:
    density = post.family.fitted_log_density
    return post.components().collect(rows.block, lambda part: density(part.rows.y, part.mixture.at))
