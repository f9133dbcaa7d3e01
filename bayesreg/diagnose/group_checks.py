"""Whether the groups can carry their terms."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import chdtrc, stdtr

from bayesreg.diagnose.check import FALSE_ALARM, Check
from bayesreg.diagnose.residuals import at_mean, residuals
from bayesreg.errors import listing
from bayesreg.results.fit import Fit
from bayesreg.results.point_fit import PointFit

FEW_GROUPS = 5
FEW_FOR_AN_ESTIMATE = 20


def groups(fit: Fit) -> Check | None:
    """By their number, and by effects that a normal population would not have. No label is told."""
    if not (terms := [term for term in fit.encoder.groups if not term.smooth]):
        return None
    fewest = min(terms, key=lambda term: term.count)
    finding = f"{fewest.name} has {fewest.count:,} groups"
    if isinstance(fit, PointFit) and not fit.penalised and fewest.count < FEW_FOR_AN_ESTIMATE:
        finding += ", so its sd is uncertain, which this fit's intervals do not fully allow for."
        return Check("groups", "caution", finding, "Use sample().")
    if fewest.count < FEW_GROUPS:
        advice = f"If these very groups are the question, use C({fewest.name}) instead."
        return Check("groups", "caution", f"{finding}, so its sd owes much to the prior.", advice)
    if names := _with_strays(fit):
        return Check(
            "groups",
            "caution",
            f"Some groups of {listing(names)} lie far from all others, which inflates their sd.",
            "See fit.group_effects(), and correct any error in the data.",
        )
    return Check("groups", "ok", f"{finding}, and none lies far from the others.")


def _with_strays(fit: Fit) -> list[str]:
    """The factors with an effect that is remote, measured by the sd of the remaining ones."""
    level, names = fit.group_level, []
    assert level is not None
    for k, (term, effects) in enumerate(zip(fit.encoder.groups, level.effects, strict=True)):
        if term.smooth or effects is None or term.count < 2 * FEW_GROUPS:
            continue
        # Shrunk means vary too little, so the others count with their uncertainty.
        squares = np.einsum("dgc,dgc->gc", effects, effects) / len(effects)
        if level.spread is not None and (spread := level.spread[k]) is not None:
            squares += np.einsum("gcc->gc", spread)
        others = (squares.sum(axis=0) - squares) / (term.count - 1) + 1e-300
        sizes = np.abs(effects.mean(axis=0)) / np.sqrt(others)
        if stdtr(term.count - 2, -sizes.max()) * sizes.size < FALSE_ALARM / 2:
            names.append(term.name)
    return list(dict.fromkeys(names))


def varying_slopes(fit: Fit) -> Check | None:
    """A score test for each slope that could differ between groups, and is held equal.

    A column less its group's mean gives each group a score of its own. The ratio of their variance
    to the model's is the factor on the variance of the common slope.
    """
    terms = fit.encoder.groups
    if not (places := [k for k, term in enumerate(terms) if not term.smooth]):
        return None
    block: Any = fit.training("This check").design.rows.collect()
    (score,), (information,) = (block.weights * each for each in residuals(at_mean(fit), block))
    found, limit = {}, FALSE_ALARM / max(len(places) * block.X.shape[1], 1)
    for k in places:
        codes, name = block.groups[:, k], terms[k].name
        sums = scipy.sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
        mass = sums @ information + 1e-300
        has = {column for term in terms if term.name == name for column in term.columns}
        for column, x in zip(fit.encoder.columns, block.X.T, strict=True):
            within = x - (sums @ (information * x) / mass)[codes]
            variances = sums @ (information * within**2)
            if column in has or not variances.sum() > 1e-9 * x.var() * mass.sum() > 0:
                continue
            scores = sums @ (score * within)
            # The common slope is taken out, which a prior may have shrunk.
            scores -= variances * scores.sum() / variances.sum()
            # The rows' own squares keep unequal spread and rare events from raising an alarm.
            ratio = scores @ scores / max(variances.sum(), score**2 @ within**2)
            df = variances.sum() ** 2 / (variances @ variances)
            if ratio > 1.2 and chdtrc(df, df * ratio) < limit:
                found[f"(1 + {column} | {name})"] = column, scores @ scores / variances.sum()
    if not found:
        return Check("slopes", "ok", "No further slope clearly differs between the groups.")
    columns, ratios = zip(*found.values(), strict=True)
    return Check(
        "slopes",
        "caution",
        f"The slope of {listing(dict.fromkeys(columns))} differs between groups, so its interval "
        f"should be up to {max(ratios) ** 0.5:.1f} times as wide.",
        f"Let it vary, as in {next(iter(found))}.",
    )
