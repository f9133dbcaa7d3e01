"""The priors of a fit's group-level sds and correlations, in words."""

from bayesreg.priors import ScalePrior
from bayesreg.priors.group_defaults import GROUP_CORRELATIONS, GROUP_SD, SMOOTH_SD
from bayesreg.results.back_transform import mean_is_eta
from bayesreg.results.fit import Fit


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
