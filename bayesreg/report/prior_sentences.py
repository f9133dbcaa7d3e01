"""A fit's priors or penalty, in the words of a paper's methods section."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesreg.evaluate.folds import plan_of, rows_with_folds
from bayesreg.priors import Flat, PenaltyPrior, Prior, Weak
from bayesreg.report.wording import divides_by_variance, penalty_size
from bayesreg.results.back_transform import mean_is_eta
from bayesreg.results.fit import Fit
from bayesreg.results.labels import Labels, in_series
from bayesreg.results.point_fit import PointFit
from bayesreg.results.prior_words import flat_columns, group_prior_facts


def _spelt(prior: Any, unit: str = "") -> str:
    """A prior whose scale is a number."""
    if isinstance(prior, Flat):
        return "a flat prior"
    name = type(prior).__name__
    if not isinstance(prior, Prior):
        name = name.removeprefix("Half").replace("Normal", "normal")
        return f"a half-{name} prior with scale {prior.scale:.4g}{unit}"
    name, spread = ("normal", "SD") if name == "Gaussian" else (name, "scale")
    return f"a {name} prior with mean {prior.loc:.4g} and {spread} {prior.scale:.4g}"  # type: ignore[attr-defined]


def prior_sentences(fit: Fit, label: Labels) -> Iterator[str]:
    """Each prior with its numbers, and how a penalty's strength was chosen."""
    encoder, settings = fit.encoder, fit.settings

    def named(positions: Any) -> str:
        return in_series(label(encoder.columns[j]) for j in positions)

    factors = settings.penalty_factors
    factors = np.ones(len(encoder.columns)) if factors is None else factors
    if factors.any():
        yield from _common_prior(
            fit, "The slopes" if factors.all() else "Except as follows, the slopes"
        )
    for j, prior in settings.stated_priors.items():
        yield f"The slope of {named([j])} had {_spelt(prior)}, in the units of the data."
    if flat := flat_columns(fit):
        yield f"There was a flat prior, and so no penalty, on {named(flat)}."
    if scaled := np.flatnonzero(~np.isin(factors, (0, 1))).tolist():
        each = (f"{factors[j]:g} for {named([j])}" for j in scaled)
        yield f"The penalty was multiplied by {in_series(each)}."
    if settings.focus:
        yield f"The effect in question was that of {named(settings.focus)}."
        if settings.confounders:
            wide = set(settings.confounders) & dict(settings.term_priors).keys()
            prior = "a wide normal prior (SD 2.5 for one SD)" if wide else "a flat prior"  # type: ignore[assignment]
            yield f"What predicted it had {prior}: {named(settings.confounders)}."
        if not isinstance(fit, PointFit) and factors.any():
            yield (
                "Given enough rows, the combination of the other covariates that predicted it best "
                "had a wide normal prior of its own."
            )
    if encoder.intercept:
        centred = not isinstance(settings.intercept, Flat) and settings.standardize
        yield (
            f"The intercept{', at the means of the predictors,' * centred} had "
            f"{_spelt(settings.intercept)}."
        )
    if isinstance(fit, PointFit):
        return
    if fit.baseline is not None:
        yield "The baseline hazard had a gamma process prior with no weight."
    if fit.family.response.ranked:
        yield (
            "At the means of the predictors, the probabilities of the K categories had a "
            "Dirichlet prior, with concentrations of 1/2 at both ends and 1/K between them. An "
            "inner category and its prior counted as at least 4/3 rows, and adjacent empty "
            "categories were fitted as one."
        )
    for extra in () if isinstance(settings.sigma, float) else fit.family.extras:
        name = extra.name if extra.power == 1 else f"{extra.name}^{1 / extra.power:g}"
        spread = "SD" if encoder.intercept else "root mean square"
        unit = f" times the {spread} of y" if mean_is_eta(fit.family) else ""
        given = settings.sigma or (fit.problem and fit.problem.sigma)
        yield f"The parameter {name} had {_spelt(given) if given else _spelt(extra.prior, unit)}."
    yield from (f"The group-level priors were: {x}." for x in group_prior_facts(fit).values())


def _common_prior(fit: Fit, slopes: str) -> Iterator[str]:
    settings: Any = fit.settings
    prior, hyperprior = settings.prior, fit.hyperprior
    scaling = "standardised" if settings.standardize else "unstandardised"
    if isinstance(prior, Flat):
        yield f"{slopes} had flat priors."
    elif isinstance(prior, Weak):
        yield (
            f"{slopes} had a weakly informative prior ({hyperprior or 'normal with mean 0'}), "
            "whose scale follows from the size of the study and not from the fit. It treats a "
            "two-valued predictor as balanced and a factor's levels as exchangeable, and acts on "
            "interactions and powers after centring."
        )
    elif not isinstance(prior, PenaltyPrior):
        yield (
            f"{slopes} of the {scaling} predictors had a "
            f"{'regularised ' * bool(prior.slab)}{prior.name} "
            f"prior with half-Cauchy(1) local scales ({hyperprior or repr(prior)})."
        )
    elif prior.scale is not None:
        yield f"{slopes} of the {scaling} predictors had {_spelt(prior)}."
    else:
        yield f"{slopes} of the {scaling} predictors had {_penalty(fit, prior)}."
        yield from _strength(fit, prior)
    if prior.grouped:
        yield "The columns of each term were made orthonormal and shrunk together."


def _penalty(fit: Fit, prior: Any) -> str:
    size = penalty_size(prior, fit.family)
    if isinstance(fit, PointFit):
        return f"the {prior.estimator} penalty lambda * {size}, added to half the mean deviance"
    name = type(prior).__name__.replace("Gaussian", "normal")
    noise = " / sigma^2" * divides_by_variance(fit.family)
    article = "an" if name[0] == "E" else "a"
    return (
        f"{article} {name} prior, with a density proportional to exp(-n * lambda * {size}{noise})"
    )


def _strength(fit: Fit, prior: Any) -> Iterator[str]:
    if prior.lam is None:
        yield f"Its strength was not fixed: {fit.hyperprior or 'lambda learned from the data'}."
    elif fit.tuned_by is None:
        yield f"Lambda was fixed at {prior.lam:.4g}."
    else:
        rule = "the one-standard-error rule" if fit.tuned_by == "cv-1se" else "the least deviance"
        ratios = getattr(fit.recipe and fit.recipe.prior, "l1_ratio", None)
        mix = f", as was the mix, from {in_series(ratios)}" if isinstance(ratios, tuple) else ""
        yield (
            f"Lambda ({prior.lam:.4g}) was chosen by {rule} in cross-validation{_folds(fit)}{mix}."
        )


def _folds(fit: Fit) -> str:
    if fit.problem is None:
        return ""
    plan = plan_of(fit.problem)
    seed = f", seed {fit.settings.cv_seed}" * plan.random
    return f" ({plan.describe(rows_with_folds(fit.problem, plan)[0][1])}{seed})"
