"""A model in words and in symbols."""

from typing import Any

from bayesreg.errors import listing
from bayesreg.families.family import Extra, Family
from bayesreg.priors import Flat, PenaltyPrior, Prior, Weak
from bayesreg.results.display import number
from bayesreg.results.fit import Fit
from bayesreg.results.point_fit import PointFit

_TERMS_SPELLED_OUT = 6
_LEFT_OUT = ("Residuals",)  # the least and the greatest belong to single rows


def uses_prior(fit: Fit) -> bool:
    return not isinstance(fit, PointFit) or fit.penalised


def facts(fit: Fit) -> dict[str, str]:
    """What the fit prints about itself."""
    return {name: fact for name, fact in fit.page().facts.items() if name not in _LEFT_OUT}


def in_words(fit: Fit) -> str:
    outcome = fit.encoder.outcome
    words = fit.family.response.meaning.format(name=outcome.name, event=outcome.event)
    factors = dict.fromkeys(term.name for term in fit.encoder.groups if not term.smooth)
    words += " a weighted sum of the predictors"
    return words + (f", plus the effects of each group of {listing(factors)}." if factors else ".")


def in_symbols(fit: Fit) -> list[str]:
    encoder, settings = fit.encoder, fit.settings
    terms = [f"b{j} · {name}" for j, name in enumerate(encoder.columns, 1)]
    if len(terms) > _TERMS_SPELLED_OUT:
        terms[_TERMS_SPELLED_OUT - 2 : -1] = ["…"]
    terms += [f"z{k} · u{k}[{term.name}]" for k, term in enumerate(encoder.groups, 1)]
    terms = ["b0"] * encoder.intercept + terms + ["offset"] * ("offset" in encoder.sources)
    several = len(encoder.labels) > len(encoder.names)
    lines = [
        family_equation(fit.family),
        f"eta{'_k' * several} = " + " + ".join(terms) + ", for each class k" * several,
    ]
    for k, term in enumerate(encoder.groups, 1):
        columns = "the curves of a spline" if term.smooth else listing(term.columns, 30)
        lines.append(f"u{k} ~ Normal(0, covariance{k}), and z{k} holds {columns}")
    if not uses_prior(fit):
        return lines
    scaled = " on the standardised predictors" * settings.standardize
    factors = ", with penalty factors" * (settings.penalty_factors is not None)
    lines.append(f"slopes{scaled}{factors}: {_density(settings.prior, fit.family)}")
    if getattr(settings.prior, "grouped", False):
        lines.append("|b| is the length of a term's slopes, whose columns are made orthonormal")
    lines += [f"b{j + 1} ~ {prior!r}" for j, prior in settings.stated_priors.items()]
    if encoder.intercept:
        lines.append(f"b0 ~ {settings.intercept!r}")
    return lines + [line for extra in fit.family.extras for line in _extra(fit, extra)]


def _extra(fit: Fit, extra: Extra) -> list[str]:
    """How the family's own parameter follows from sigma, and sigma's value or prior."""
    lines = [] if extra.name == "sigma" else [f"{extra.name} = sigma^{extra.power:g}"]
    sigma = fit.settings.sigma if fit.problem is None else fit.problem.sigma
    if isinstance(sigma, float):
        return [*lines, f"sigma = {number(sigma)}"]
    if isinstance(fit, PointFit):
        return lines
    prior, unit = (
        (sigma, "") if sigma else (extra.prior, " sd(y)" if fit.family.location else " units")
    )
    scale = getattr(prior, "scale", None)
    size = "" if not scale else number(scale) if sigma else f"{scale:g}"
    return [*lines, f"sigma ~ {type(prior).__name__}({size}{unit})"]


def _density(prior: Prior | None, family: Family) -> str:
    if isinstance(prior, Weak):
        return "b ~ Normal(0, s), with s set by the size of the study"
    if not isinstance(prior, PenaltyPrior):
        slab = ", capped by a normal slab" * bool(getattr(prior, "slab", None))
        return f"b ~ Normal(0, tau · local), each local ~ HalfCauchy(1){slab}"
    if isinstance(prior, Flat):
        return "p(b) ∝ 1"
    if prior.scale is not None:
        return f"b ~ {type(prior).__name__}({prior.loc:g}, {prior.scale:g})"
    size = penalty_size(prior, family).replace("^2", "²")
    return f"p(b) ∝ exp(-n · lambda · {size}{' / sigma²' * divides_by_variance(family)})"


def family_equation(family: Family) -> str:
    return family.equation.replace("df", f"{family.constant:g}")


def penalty_size(prior: PenaltyPrior, family: Family) -> str:
    """What lambda multiplies, for a slope b."""
    ratio: Any = prior.l1_ratio
    square = f"(b - {prior.loc:g})^2 / 2" if prior.loc else "b^2 / 2"
    mixed = f"({ratio:g} |b| + {1 - ratio:g} {square}{' / SD(y)' * family.location})"
    return {0: square, 1: "|b|"}.get(ratio, mixed)


def divides_by_variance(family: Family) -> bool:
    """Whether sigma^2 divides the penalty in the prior's density."""
    return bool(family.extras) and family.sigma_is_noise
