"""Format 2: every kind of record that a file can hold, with its keys and their types.

`docs/file-format.md` explains each key. A key is written only if its value is not the default, so a
new feature adds a key or a record here, and files that do not use it stay as they were. A reader
refuses what it does not know.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from bayesreg.data.rows import Block
from bayesreg.errors import InputError
from bayesreg.evaluate.folds import Folds, Plan
from bayesreg.impute.codebook import Codebook
from bayesreg.impute.conditionals import Conditional
from bayesreg.impute.gaps import Gaps, Impute
from bayesreg.impute.imputation import Imputation
from bayesreg.priors import (
    LKJ,
    ElasticNet,
    Flat,
    Gaussian,
    HalfCauchy,
    HalfNormal,
    Horseshoe,
    Laplace,
    Prior,
    ScalePrior,
    Weak,
)
from bayesreg.problem import Settings
from bayesreg.results.baseline import Baseline
from bayesreg.results.group_level import GroupLevel
from bayesreg.results.point_fit import PointFit
from bayesreg.results.posterior_sample import PosteriorSample
from bayesreg.results.prior_sample import PriorSample
from bayesreg.results.projected_sample import ProjectedSample
from bayesreg.results.recipe import Recipe

FORMAT_VERSION = 2


@dataclass(frozen=True)
class LostFolds:
    """Takes the place of fold or group labels that a file does not hold, and refuses to be read."""

    def __getitem__(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "this fit's folds keep rows together, and their labels are not in its file. Pass them "
            "again with br.load(path, data, folds=...)."
        )

    __array__ = __getitem__


@dataclass(frozen=True, eq=False)
class Training:
    """What a file says about the training rows. The fields from `rows` on need `rows=True`."""

    fingerprint: tuple[float, ...]
    folds: Any = 10
    rows: Block | None = None
    kept: Any = None
    index: Any = None
    notes: tuple[str, ...] = ()
    table: pd.DataFrame | None = None
    gaps: Gaps | None = None


class Record(NamedTuple):
    """The class that a record is read into, and the type of each key."""

    kind: type
    keys: dict[str, Any]


NUMBER, ARRAY, ANY = int | float, np.ndarray, object
_FIT = {
    "settings": Settings,
    "recipe": Recipe,
    "n": NUMBER,
    "dropped": int,
    "events": NUMBER,
    "notes": tuple,
    "tuned_by": str,
    "hyperprior": str,
    "group_level": GroupLevel,
    "baseline": Baseline,
    "imputation": Imputation,
}
_SAMPLE = _FIT | {"draws": dict, "seed": int}
_ESTIMATE = {
    "method": str,
    "values": ARRAY,
    "lam": NUMBER,
    "df": NUMBER,
    "observations": NUMBER,
    "sigma": NUMBER | None,
    "deviance": NUMBER,
    "null_deviance": NUMBER,
    "log_likelihood": NUMBER,
    "covariance_root": ARRAY,
    "vector": ARRAY,
    "vector_root": ARRAY,
    "covariance_changes": ARRAY,
    "reml": bool,
    "sandwich": bool,
    "clusters": int,
    "aliases": dict,
    "converged": bool,
    "iterations": int,
    "cost_history": ARRAY,
    "candidates": pd.DataFrame,
}
_SETTINGS = {
    "prior": Prior,
    "sigma": NUMBER | ScalePrior | Flat,
    "intercept": Prior,
    "standardize": bool,
    "penalty_factors": ARRAY,
    "cv_seed": int,
    "sampling_weights": bool,
    "reference": int,
    "term_priors": tuple,
    "focus": tuple,
    "confounders": tuple,
    "group_priors": tuple,
}
_TRAINING = {
    "fingerprint": tuple,
    "folds": int | str | Folds | Plan | LostFolds,
    "rows": Block,
    "kept": ARRAY,
    "index": ANY,
    "notes": tuple,
    "table": pd.DataFrame,
    "gaps": Gaps,
}
_IMPUTATION = {
    "request": Impute,
    "count": int,
    "rows": int,
    "missing": dict,
    "conditionals": tuple,
    "given": bool,
    "complete_df": NUMBER,
    "fmi": ARRAY,
    "mixing": ARRAY,
}
_CODEBOOK: dict[str, Any] = {
    "name": str,
    "factor": bool,
    "ordered": bool,
    "power": NUMBER,
    "whole": bool,
}
_CODEBOOK |= dict.fromkeys(
    ["labels", "levels", "centres", "spreads", "bounds", "piled", "reach"], tuple
)
_CONDITIONAL = {"book": Codebook, "columns": ARRAY, "coefs": ARRAY, "sigma": NUMBER}
_GAPS = {"request": Impute, "books": tuple, "values": ARRAY, "cells": ARRAY, "outcomes": ARRAY}
BY_GROUP = ("effects", "spread", "drift")  # the keys that tell of single groups
_ROWS = dict.fromkeys(["y", "weights", "offset", "trials", "groups", "Z", "time", "entry"], ARRAY)
_GROUP_LEVEL = {"sd": ARRAY, "corr": ARRAY, "kept": ARRAY} | dict.fromkeys(BY_GROUP, tuple)
_FOLDS = {"count": int, "repeats": int, "stratify": bool}
_PLAN = {"groups": ARRAY, "labels": ARRAY, "column": str, "one_out": bool, "request": Folds | str}
_STRENGTH = {"scale": NUMBER, "lam": NUMBER | str}
_GROUPED = {"grouped": bool}

RECORDS = {
    "estimate": Record(PointFit, _FIT | _ESTIMATE),
    "posterior": Record(
        PosteriorSample, _SAMPLE | {"sample_stats": dict, "engine": str, "converged": bool}
    ),
    "prior predictive": Record(PriorSample, _SAMPLE),
    "projection": Record(ProjectedSample, _SAMPLE | {"selected": tuple}),
    "settings": Record(Settings, _SETTINGS),
    "recipe": Record(Recipe, {"method": str, "prior": Prior, "options": dict}),
    "weak": Record(Weak, {}),
    "flat": Record(Flat, {}),
    "gaussian": Record(Gaussian, _STRENGTH | {"loc": NUMBER}),
    "laplace": Record(Laplace, _STRENGTH | {"loc": NUMBER} | _GROUPED),
    "elastic-net": Record(ElasticNet, {"l1_ratio": NUMBER | tuple, "lam": NUMBER | str} | _GROUPED),
    "horseshoe": Record(
        Horseshoe, {"relevant": NUMBER, "scale": NUMBER, "slab": NUMBER | None} | _GROUPED
    ),
    "half-normal": Record(HalfNormal, {"scale": NUMBER}),
    "half-cauchy": Record(HalfCauchy, {"scale": NUMBER}),
    "lkj": Record(LKJ, {"eta": NUMBER}),
    "group level": Record(GroupLevel, _GROUP_LEVEL),
    "impute": Record(Impute, {"using": tuple, "count": int, "seed": int}),
    "imputation": Record(Imputation, _IMPUTATION),
    "conditional": Record(Conditional, _CONDITIONAL),
    "codebook": Record(Codebook, _CODEBOOK),
    "gaps": Record(Gaps, _GAPS),
    "baseline": Record(Baseline, dict.fromkeys(["knots", "logs", "root"], ARRAY)),
    "training": Record(Training, _TRAINING),
    "rows": Record(Block, {"X": ANY} | _ROWS),
    "folds": Record(Folds, _FOLDS | {"groups": str}),
    "fold plan": Record(Plan, _FOLDS | _PLAN),
    "lost folds": Record(LostFolds, {}),
}
