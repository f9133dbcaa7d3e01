"""The point estimates that a report sets beside a fit."""

from bayesreg.errors import InputError
from bayesreg.evaluate.cross_validation import tune
from bayesreg.mle.fit_mle import fit_mle
from bayesreg.path.fit_map import fit_map
from bayesreg.priors import Flat, PenaltyPrior, Weak
from bayesreg.problem import Problem
from bayesreg.results.display import number
from bayesreg.results.fit import Fit
from bayesreg.results.point_fit import PointFit
from bayesreg.results.posterior_sample import PosteriorSample

_MOST_COEFFICIENTS = 2000  # of an MLE, whose cost grows with their cube


def own_name(fit: Fit) -> str:
    return fit.method if isinstance(fit, PointFit) else type(fit).__name__


def side_by_side(fit: Fit) -> tuple[dict[str, Fit], list[str]]:
    """The MLE, a posterior's MAP estimate and the fit itself, with notes on the first two."""
    fits: dict[str, Fit] = {}
    notes = []
    if (problem := fit.problem) is None:
        return {own_name(fit): fit}, []
    for name, make in (("MLE", _mle), ("MAP", _map)):
        if own_name(fit) != name and (name == "MLE" or isinstance(fit, PosteriorSample)):
            try:
                fits[name], note = make(problem)
            except InputError as error:
                note = f"No {name} is shown: {error}"
            if note:
                notes.append(note)
    return fits | {own_name(fit): fit}, notes


def _mle(problem: Problem) -> tuple[PointFit, str]:
    if problem.scaling.width >= problem.n or problem.size > _MOST_COEFFICIENTS:
        raise InputError("there are too many coefficients for it.")
    return fit_mle(problem), ""


def _map(problem: Problem) -> tuple[PointFit, str]:
    """As `Model.map` gives it."""
    prior = problem.prior
    if isinstance(prior, Weak):
        if problem.size > _MOST_COEFFICIENTS:
            raise InputError("there are too many coefficients for it.")
        return fit_map(problem), "The MAP is the mode of this posterior."
    if not isinstance(prior, PenaltyPrior):
        raise InputError(f"the {prior.name} prior has no mode.")
    if isinstance(prior, Flat) or not problem.penalty.shrunk.any():
        raise InputError("no prior shrinks a slope.")
    fit = fit_map(tune(problem, "cv") if prior.learned else problem)
    source = ", chosen by cross-validation" * prior.learned
    return fit, f"The MAP is the {fit.method} estimate at lambda = {number(fit.lam)}{source}."
