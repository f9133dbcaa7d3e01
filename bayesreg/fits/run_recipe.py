"""From a recipe to the engine that follows it. Each engine is imported when it is first used."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bayesreg.errors import InputError, unknown
from bayesreg.priors import PenaltyPrior, Weak
from bayesreg.problem import Problem
from bayesreg.results.fit import Fit
from bayesreg.results.recipe import Recipe


def run(recipe: Recipe, problem: Problem, **of_rows: Any) -> Fit:
    """Fit a problem as the recipe says, under the recipe's prior."""
    if recipe.method not in _METHODS:
        raise unknown("method of fitting", recipe.method, _METHODS)
    if problem.settings.prior is not recipe.prior:
        problem = problem.with_prior(recipe.prior)
    return _METHODS[recipe.method](problem, **recipe.options, **of_rows)


def _mle(problem: Problem, **options: Any) -> Fit:
    from bayesreg.mle.fit_mle import fit_mle

    return fit_mle(problem, **options)


def _best_subset(problem: Problem, **options: Any) -> Fit:
    from bayesreg.select.best_subset import fit_best_subset

    return fit_best_subset(problem, **options)


def _unit_weights(problem: Problem, **options: Any) -> Fit:
    from bayesreg.select.unit_weights import fit_unit_weights

    return fit_unit_weights(problem, **options)


def _map(problem: Problem, **options: Any) -> Fit:
    from bayesreg.path.fit_map import fit_map

    problem, rule = _tuned(problem, unset="cv")
    return replace(fit_map(problem, **options), tuned_by=rule)


def _sample(problem: Problem, **options: Any) -> Fit:
    from bayesreg.sample.fit_posterior import fit_posterior

    problem, rule = for_sampling(problem)
    return replace(fit_posterior(problem, **options), tuned_by=rule)


def for_sampling(problem: Problem) -> tuple[Problem, str | None]:
    """The problem with a prior that can be sampled, and the rule that chose its lambda."""
    return _tuned(problem.with_prior(problem.settings.prior or Weak()), unset=None)


def _tuned(problem: Problem, unset: str | None) -> tuple[Problem, str | None]:
    """Cross-validate lambda if the prior asks for it; `unset` is the rule where it is silent."""
    prior = problem.prior
    if not isinstance(prior, PenaltyPrior):
        return problem, None
    rule = unset if prior.learned else prior.lam
    if not isinstance(rule, str):
        if isinstance(prior.l1_ratio, tuple):
            raise InputError("choosing among several l1_ratio values needs lam='cv' or 'cv-1se'.")
        return problem, None
    from bayesreg.evaluate.cross_validation import tune

    return tune(problem, rule), rule


_METHODS: dict[str, Callable[..., Fit]] = {
    "mle": _mle,
    "map": _map,
    "sample": _sample,
    "best_subset": _best_subset,
    "unit_weights": _unit_weights,
}
