"""Single rows that the model cannot explain, or that decide the result."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.design.rows import Block
from bayesreg.report.check import FALSE_ALARM, Check, rows_in_words
from bayesreg.report.examination import Examination, steps
from bayesreg.results.fit import Fit
from bayesreg.results.mixture import Draws

_NONE = pd.Index([])
_LOOK = "Look them up with fit.diagnostics().{}, and correct any error in the data."


class _Strays(NamedTuple):
    """Of one block: its length, its outliers' positions, and their deviance beside all."""

    rows: int
    positions: Array
    own: float
    deviance: float


def outliers(fit: Fit, rows: Examination) -> tuple[Check, pd.Index]:
    """Screen every row at the mean coefficients, and the checked rows without themselves."""
    design, limit = fit.training("This check").design, FALSE_ALARM / 2 / rows.total
    coefs, sigmas = fit.parameter_draws()
    centre = Draws(fit.encoder, coefs.mean(axis=0)[None], sigmas.mean(keepdims=True))
    blocks = list(design.rows.map(partial(_strays, centre, limit)))
    starts = np.cumsum([0, *(block.rows for block in blocks)])
    positions = np.concatenate([b.positions + at for b, at in zip(blocks, starts, strict=False)])
    found = pd.Index(positions) if design.index is None else design.index[positions]
    gross = sum(b.own for b in blocks) > sum(b.deviance for b in blocks) / 5
    if rows.loo is not None and not rows.sampled:
        # A row that drags the fit towards itself stands out only when it is left out.
        alone = np.minimum(rows.reached, 1 - rows.below) < limit
        gross |= bool((alone & (rows.loo.pareto_k.to_numpy() > rows.loo.reliable_k)).any())
        found = rows.index[np.union1d(positions, np.flatnonzero(alone))]
    if not len(found):
        return Check("outliers", "ok", "No outcome is far from what the model expects."), found
    finding = (
        f"The outcome is far from anything that the model expects in {rows_in_words(len(found))}"
    )
    if fit.family.has_sigma and not fit.family.quadratic:
        return Check("outliers", "ok", f"{finding}, and the robust family discounts that."), found
    remedy = " If the values are real, use family='robust'." * fit.family.has_sigma
    effect = ", enough to distort the fit." if gross else "."
    advice = _LOOK.format("outliers") + remedy
    return Check("outliers", "problem" if gross else "caution", finding + effect, advice), found


def _strays(centre: Draws, limit: float, block: Block) -> _Strays:
    with np.errstate(all="ignore"):
        mixture = centre.mixture(block)
        if centre.encoder.outcome.classes is None:
            below, reached = steps(mixture, block.y)
            tail = np.minimum(reached, 1 - below)
        else:
            tail = np.exp(mixture.log_density(block.y))
        deviance = block.weights * centre.family.unit_deviance(block.y, mixture.at)[0]
    positions = np.flatnonzero(tail < limit)
    return _Strays(len(block), positions, deviance[positions].sum(), deviance.sum())


def influence(rows: Examination) -> tuple[Check, pd.Index]:
    """By leave-one-out for a posterior, and by Cook's distance for an estimate that has one."""
    if rows.loo is not None:
        pointwise, bad = rows.loo.pointwise, len(rows.loo.bad)
        unreliable = pointwise["pareto_k"] > rows.loo.reliable_k
        strong = (unreliable & (pointwise["p_loo"] > 2) | (pointwise["p_loo"] > 4)).to_numpy()
        detail = f"The largest Pareto k is {rows.loo.pareto_k.max():.2f}"
        detail += f", so the LOO score is unreliable for {rows_in_words(bad)}." if bad else "."
    elif (distances := _cooks_distances(rows)) is not None:
        strong = distances > max(1, 60 / rows.total)
        detail = f"The largest Cook's distance is {distances.max():.2f}."
    else:
        reason = "This needs a posterior, or an MLE with a single linear predictor."
        return Check("influence", "skipped", reason), _NONE
    if rows.flexible:
        return Check("influence", "skipped", f"With so few rows each one counts. {detail}"), _NONE
    found = rows.index[strong]
    if not len(found):
        return Check("influence", "ok", f"No single row decides the fit. {detail}"), found
    finding = f"The fit leans heavily on {rows_in_words(len(found))}. {detail}"
    advice = _LOOK.format("influential") + " Fit again without them to see what they change."
    return Check("influence", "caution", finding, advice), found


def _cooks_distances(rows: Examination) -> Array | None:
    """From one Newton step without one unit of each row's weight."""
    fit, block, uncertainty = rows.fit, rows.block, rows.fit.uncertainty()
    if uncertainty is None or fit.family.outputs > 1:
        return None
    draws = fit.components()
    variance = np.square(replace(draws, coefs=uncertainty.root.T).product(block)).sum(axis=0)
    eta = draws.mixture(block).at.eta[0]
    unit = block.exposure / np.maximum(block.weights, 1)
    score, information = fit.family.derivatives(block.response, eta, draws.sigmas[0])
    rest = np.maximum(1 - unit * information * variance, 1e-8)
    return (unit * score / rest) ** 2 * variance / max(uncertainty.root.shape[1], 1)
