"""A fit's priors, in the words that every printed fit uses."""

import numpy as np

from bayesreg.errors import listing
from bayesreg.priors import Flat, PenaltyPrior, ScalePrior, Weak
from bayesreg.priors.group_defaults import GROUP_CORRELATIONS, GROUP_SD, SMOOTH_SD
from bayesreg.results.back_transform import mean_is_eta
from bayesreg.results.fit import Fit

SHRUNK = (
    "This prior pulls every slope towards zero. That serves prediction, but the interval of a "
    "single slope can miss its true value far more often than 1 time in 20. To report an effect, "
    "name it in focus=, or leave prior= out."
)
ONLY_FOCUS = (
    "Report the intervals of the focus terms only: the other slopes are pulled towards zero."
)


def prior_facts(fit: Fit) -> dict[str, str]:
    """The lines of printed draws that give all the priors."""
    return {"Prior": prior_in_words(fit)} | group_prior_facts(fit)


def prior_in_words(fit: Fit) -> str:
    """The prior on the slopes as it is: with its strength or hyperprior, and its exceptions."""
    settings, prior = fit.settings, fit.settings.prior
    raw = not settings.standardize and not isinstance(prior, Weak | Flat)
    words = repr(prior) + (" on the raw predictors" if raw else "") + _strength(fit)
    if (factors := settings.penalty_factors) is not None:
        columns, stated = fit.encoder.columns, settings.stated_priors
        own = [f"{columns[j]} ~ {x!r}" for j, x in stated.items()]
        for what, names in {
            "in the units of the data": own,
            "focus": [columns[j] for j in settings.focus],
            "flat, so not shrunk": [columns[j] for j in flat_columns(fit)],
            "not shrunk, because they predict the focus": [
                columns[j] for j in settings.confounders
            ],
        }.items():
            words += f"; {what}: {listing(names, 30)}" if names else ""
        if not np.isin(factors, (0, 1)).all():
            pairs = zip(columns, factors, strict=True)
            words += (
                f"; penalty factors: {listing(f'{x} {f:g}' for x, f in pairs if f not in (0, 1))}"
            )
    if not isinstance(settings.intercept, Flat):
        words += f"; intercept ~ {settings.intercept!r}"
    if isinstance(settings.sigma, ScalePrior | Flat):
        words += f"; sigma ~ {settings.sigma!r}"
    return words


def _strength(fit: Fit) -> str:
    prior = fit.settings.prior
    if fit.tuned_by is not None:
        rule = "one-standard-error" if fit.tuned_by == "cv-1se" else "minimum"
        return f", lambda chosen by cross-validation ({rule} rule)"
    if not isinstance(prior, PenaltyPrior) or prior.learned:
        return f", {fit.hyperprior}" if fit.hyperprior else ""
    given = "scale" if prior.lam is None else "lambda"
    return "" if isinstance(prior, Flat) else f", {given} as given"


def flat_columns(fit: Fit) -> list[int]:
    """The positions of the columns that have a flat prior, without those that predict a focus."""
    settings, factors = fit.settings, fit.settings.penalty_factors
    free: list[int] = [] if factors is None else np.flatnonzero(factors == 0).tolist()
    return [j for j in free if j not in {*settings.stated_priors, *settings.confounders}]


def shrinks_slopes(fit: Fit) -> bool:
    """Whether the common prior pulls some slope towards zero so hard that its interval misleads."""
    factors = fit.settings.penalty_factors
    some = bool(fit.encoder.columns) and (factors is None or bool(factors.any()))
    return some and not isinstance(fit.settings.prior, Weak | Flat)


def group_prior_facts(fit: Fit) -> dict[str, str]:
    """A line for a printed fit, if it has group-level terms."""
    terms, given = fit.encoder.groups, dict(fit.settings.group_priors)
    unit = ""
    if mean_is_eta(fit.family):
        unit = " * sd(y)" if fit.encoder.intercept else " * rms(y)"

    def spelt(prior: ScalePrior, unit: str = "") -> str:
        return f"{type(prior).__name__}({prior.scale:g}{unit})"

    words = [
        f"{name} ~ {spelt(x) if isinstance(x, ScalePrior) else x}" for name, x in given.items()
    ]
    other, defaults = "other " if given else "", []
    for term in terms:
        stated = [name in given for name in term.sd_names]
        lkj = f"corr({term.name})" in given
        if not all(stated) and term.smooth:
            defaults.append(f"sd of {other}smooths' curved part ~ {spelt(SMOOTH_SD, unit)}")
        elif not all(stated):
            defaults.append(f"{other}sds ~ {spelt(GROUP_SD, unit)}")
            if set(term.columns) != {"Intercept"}:
                defaults.append("a slope's is for one sd of its column")
        if term.corr_names and not lkj:
            defaults.append(f"{other}correlations ~ {GROUP_CORRELATIONS}")
        if term.corr_names and "Intercept" in term.columns:
            if not (lkj or any(stated)):
                defaults.append(f"intercepts of {term.name} are taken at the columns' means")
            elif not stated[term.columns.index("Intercept")]:
                defaults.append(
                    f"wider for the intercepts of {term.name}, the further 0 is from the data"
                )
    return {"Group priors": "; ".join([*words, *dict.fromkeys(defaults)])} if terms else {}
