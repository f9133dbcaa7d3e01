"""Which of many terms to show first."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.errors import InputError, unknown
from bayesreg.results.describe import unpenalised
from bayesreg.results.fit import Fit
from bayesreg.results.posterior_sample import PosteriorSample


def slopes(fit: Fit) -> list[str]:
    encoder, width = fit.encoder, len(fit.encoder.names)
    return [x for j, x in enumerate(encoder.labels) if j % width >= encoder.intercept]


def predictor_sds(fits: Mapping[str, Fit]) -> pd.Series:
    """The sd of each slope's column, as far as some fit still has its rows."""
    sds: dict[str, float] = {}
    for fit in fits.values():
        if fit.problem is not None:
            own = np.tile(fit.problem.moments[0].sd, fit.family.outputs)
            sds = dict(zip(slopes(fit), own, strict=True)) | sds
    return pd.Series(sds, dtype=float)


def leading(fits: Mapping[str, Fit]) -> list[str]:
    """All slopes, the unpenalised first; then by size for one sd, or by distance from 0 in sds."""
    sds, sizes = predictor_sds(fits), []
    for fit in fits.values():
        names = slopes(fit)
        size = fit.coef[names].abs()
        if fit.problem is not None:
            size = size * sds[names]
        elif len(draws := fit.probes(groups="typical").coefs) > 1:
            size = size / pd.Series(draws.std(axis=0), list(fit.encoder.labels))[names]
        free = pd.Series(unpenalised(fit), list(fit.encoder.labels))[names]
        sizes.append(size / size.max() + len(fits) * free)
    ranks = pd.concat(sizes, axis=1).mean(axis=1)
    return list(ranks.sort_values(ascending=False, kind="stable").index)


def hardest(post: PosteriorSample) -> list[str]:
    """The parameters that vary, the one with the fewest effective draws first."""
    table = post.convergence
    varying = table[table["r_hat"].notna()] if table["r_hat"].notna().any() else table
    return list(varying[["ess_bulk", "ess_tail"]].min(axis=1).sort_values(kind="stable").index)


def chosen(names: Any, valid: Iterable[str]) -> list[str]:
    """The user's one or several names, checked; none for None."""
    if names is None:
        return []
    names, valid = [names] if isinstance(names, str) else list(names), dict.fromkeys(valid)
    if not names:
        raise InputError("the list of names is empty. Give some, or leave the argument out.")
    for name in names:
        if name not in valid:
            raise unknown("name", name, valid)
    return names
