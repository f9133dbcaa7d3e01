"""Each group's own effects, and the share of the variance that lies between groups."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesreg.arrays import Array
from bayesreg.data.group_terms import stretches
from bayesreg.errors import InputError, listing, unknown
from bayesreg.families import Parameters
from bayesreg.results.back_transform import mean_is_eta
from bayesreg.results.display import percent
from bayesreg.results.fit import Fit
from bayesreg.results.uncertainty import described, tails


def _factors(fit: Fit) -> list[str]:
    names = list(dict.fromkeys(term.name for term in fit.encoder.groups if not term.smooth))
    if not names:
        raise InputError("the model has no groups. Add a term such as (1 | centre) to its formula.")
    return names


def _variances(term: Any) -> Array:
    shared = 0 if term.shared is None else np.square(term.shared).sum(axis=0)
    return np.einsum("gcc->gc", term.spread) + shared


def group_effects(fit: Fit, factor: str | None = None, level: float = 0.95) -> pd.DataFrame:
    """How each group departs from the coefficients, on the scale of the linear predictor.

    Parameters
    ----------
    factor
        Such as "subject" or "school:class". It can be left out if the model has only one.

    Returns
    -------
    DataFrame
        Indexed by the group's label and the column, with `estimate`, `se`, `lower` and `upper`.
        An estimate gives the conditional modes, and their sds given the estimated parameters.
    """
    names, upper = _factors(fit), tails(level)[1]
    if factor is None and len(names) > 1:
        raise InputError(f"the model has the grouping factors {listing(names)}. Name one.")
    if (factor := names[0] if factor is None else factor) not in names:
        raise unknown("grouping factor", factor, names)
    terms: Any = [x for x in fit.components(spread=True).groups if x.term.name == factor]
    if any(x.effects is None for x in terms):
        raise InputError(
            f"this fit does not hold the groups of {factor!r} with their effects. "
            "Save a fit with fit.save(path, groups=True) to keep them."
        )
    parts = [described(x.effects, level) for x in terms]
    table = {key: np.hstack([part[key] for part in parts]).ravel() for key in parts[0]}
    if terms[0].spread is not None:
        se = np.sqrt(np.hstack([_variances(x) for x in terms]).ravel())
        half = ndtri(upper) * se
        table |= {"se": se, "lower": table["estimate"] - half, "upper": table["estimate"] + half}
    labels = pd.Index(list(terms[0].term.labels), tupleize_cols=False)
    columns = [column for x in terms for column in x.term.columns]
    index = pd.MultiIndex.from_product([labels, columns], names=[factor, "column"])
    header = f"{percent(level)} equal-tailed" if "se" in table else None
    return pd.DataFrame(table, index).rename_axis(columns=header)


def icc(fit: Fit, level: float = 0.95) -> pd.DataFrame:
    """The intraclass correlation: each factor's share of the variance that the predictors leave.

    With slopes, a factor's variance is averaged over the training rows. A logistic model uses
    the latent scale, where the noise has variance pi^2 / 3. Counts and amounts use the scale of
    the link, with a noise of log(1 + variance / mean^2) at the mean of y.

    Returns
    -------
    DataFrame
        A row for each grouping factor, and "all" if there are several, with `estimate`; for a
        posterior also `se`, `lower` and `upper`. `.attrs["notes"]` says which scale is meant.
    """
    between: dict[str, Any] = dict.fromkeys(_factors(fit), 0.0)
    tails(level)
    assert fit.group_level is not None
    terms, (noise, scale) = fit.encoder.groups, _noise(fit)
    notes, places = [f"Shares of the variance {scale}."], stretches(term.width for term in terms)
    for term, place, matrix in zip(terms, places, fit.group_level.covariances(terms), strict=True):
        if term.columns == ("Intercept",):
            between[term.name] += matrix[:, 0, 0]
        elif not term.smooth:
            rows: Any = fit.training("The ICC of a model with slopes").design.rows.collect()
            Z = rows.Z[:, place]
            between[term.name] += np.tensordot(
                matrix, Z.T * rows.exposure @ Z / rows.exposure.sum()
            )
            notes[1:] = ["With slopes it differs between rows, so their variances are averaged."]
    total = sum(between.values())
    if len(between) > 1:
        between["all" + "_" * ("all" in between)] = total
    shares = np.column_stack([own / (total + noise) for own in between.values()])
    table = pd.DataFrame(described(shares, level), pd.Index(list(between), name="factor"))
    table.columns.name = f"{percent(level)} equal-tailed" if "se" in table else None
    table.attrs["notes"] = tuple(notes)
    return table


def _noise(fit: Fit) -> tuple[Any, str]:
    """Each draw's variance of one observation on the scale of eta, and that scale in words."""
    family, sigmas = fit.family, fit.parameter_draws()[1]
    if not family.refusal("odds"):
        return np.pi**2 / 3, "on the latent scale, where the noise has variance pi^2 / 3"
    if mean_is_eta(family):
        if not np.isfinite(noise := family.variance(Parameters(np.zeros(1), sigmas))).all():
            raise InputError("these errors have no finite variance, so no ICC. Raise df above 2.")
        return noise, "that the predictors leave"
    # Without events the outcome is an amount, whose relative variance is the same at any mean.
    mean = np.array([1.0 if fit.events is None else fit.events / fit.n])
    noise = np.log1p(family.variance(Parameters(family.link(mean), sigmas)) / mean**2)
    return noise, "on the log scale, where the noise is log(1 + variance / mean^2) at the mean of y"
