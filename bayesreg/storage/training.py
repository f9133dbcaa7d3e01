"""What a file says about the training rows: a fingerprint, and the rows only on request."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesreg.design.design import Design, design_from_encoder
from bayesreg.errors import InputError
from bayesreg.problem import Problem
from bayesreg.results.fit import Fit
from bayesreg.storage.values import as_index


def describe(fit: Fit, rows: bool) -> dict[str, Any]:
    if fit.problem is None and not rows:
        return {"fingerprint": (fit.n,)}
    problem = fit.training("Saving with rows=True")
    design, stored = problem.design, {"fingerprint": _fingerprint(fit, problem)}
    if not rows:
        return stored | ({"folds": problem.folds} if isinstance(problem.folds, int) else {})
    if design.partitioned:
        raise InputError("the rows of a Dask frame stay in their own files. Leave rows=True out.")
    parts = {name: getattr(design, name) for name in ("rows", "kept", "index", "notes", "table")}
    return stored | {"folds": problem.folds, "design": parts}


def _fingerprint(fit: Fit, problem: Problem) -> tuple[float, ...]:
    """A few sums that tell these rows from others, in any order, and reveal none of them."""
    y = problem.moments[1]
    sums = (problem.n, y.sd[0] / (abs(y.mean[0]) + y.sd[0] or 1))
    if problem.design.partitioned:
        return sums  # another pass over the files would make saving slow
    coef = problem.scaling.to_standard(fit.coef.fillna(0).to_numpy()[None])
    return (*sums, problem.log_likelihood(coef, np.array([problem.unit]))[0])


def stored_problem(fit: Fit, stored: dict[str, Any]) -> Problem | None:
    if (parts := stored.get("design")) is None:
        return None
    parts = parts | {"index": as_index(parts["index"])}
    design = Design(encoder=fit.encoder, dropped=fit.dropped, **parts)
    return Problem(design, fit.settings, stored["folds"])


def given_problem(fit: Fit, stored: dict[str, Any], data: Any, extras: dict[str, Any]) -> Problem:
    """The problem on the user's rows, if they are the ones that were fitted."""
    problem = Problem(design_from_encoder(fit.encoder, data, **extras), fit.settings)
    pairs = zip(stored["fingerprint"], _fingerprint(fit, problem), strict=False)
    if not all(np.isclose(then, now, rtol=1e-7, atol=1e-7, equal_nan=True) for then, now in pairs):
        how = "as many, with other values" if problem.n == fit.n else f"{problem.n:,.10g}"
        raise InputError(
            f"these are not the rows that were fitted: the fit used {fit.n:,.10g} complete rows, "
            f"and the data have {how}. Pass the training rows."
        )
    folds = stored.get("folds")
    return replace(problem, folds=folds) if isinstance(folds, int) else problem
