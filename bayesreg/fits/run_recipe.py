"""From a recipe to the engine that follows it. Each engine is imported when it is first used."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bayesreg.errors import InputError, unknown
from bayesreg.impute.completed import (
    as_imputed,
    each_table,
    imputation_of,
    origins,
    refuse_gaps,
    stacked,
)
from bayesreg.priors import PenaltyPrior, Weak
from bayesreg.problem import Problem
from bayesreg.results.baseline import mean_baseline
from bayesreg.results.fit import Fit
from bayesreg.results.recipe import Recipe


def run(recipe: Recipe, problem: Problem, **of_rows: Any) -> Fit:
    """Fit a problem as the recipe says, under the recipe's prior."""
    if recipe.method not in _METHODS:
        raise unknown("method of fitting", recipe.method, _METHODS)
    if problem.settings.prior is not recipe.prior:
        problem = problem.with_prior(recipe.prior)
    if problem.design.imputed:
        return _pooled(recipe, problem, **of_rows)
    fit = _METHODS[recipe.method](problem, **recipe.options, **of_rows)
    return fit if problem.design.gaps is None else replace(fit, imputation=imputation_of(problem))


def _pooled(recipe: Recipe, problem: Problem, **of_rows: Any) -> Fit:
    """The MLE and the posterior pool the fits to each table. A mode is that of all in one stack."""
    from bayesreg.fits.pooling import pooled_estimate, pooled_posterior

    method, options, rule = recipe.method, recipe.options, None
    if method == "sample":
        problem, rule = for_sampling(problem)
    elif method == "map":
        problem, rule = _tuned(problem, unset="cv")
    elif method != "mle":
        refuse_gaps(problem, f"{method}()")
    of_rows = {name: values[origins(problem)] for name, values in of_rows.items()}

    def one(table: Problem, **own: Any) -> Fit:
        return run(Recipe(method, problem.settings.prior, {**options, **own}), table, **of_rows)

    fit: Fit
    if method == "sample":
        fit = pooled_posterior(problem, one, *map(options.get, ("draws", "chains", "seed")))
    elif method == "mle" or (fit := one(stacked(problem))).uncertainty() is not None:
        fit = pooled_estimate(problem, one)
    else:  # the rows' shares of their weights add up with rounding errors
        total = round(fit.observations, 6)  # type: ignore[attr-defined]
        fit = replace(fit, imputation=imputation_of(problem), observations=total)  # type: ignore[call-arg]
        if fit.baseline is not None:  # the knots of the stack would be single rows' times
            fit = replace(
                fit, baseline=mean_baseline(each_table(problem), fit.parameter_draws()[0])
            )
    return replace(fit, problem=as_imputed(problem), tuned_by=rule)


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
    return replace(fit_map(problem, tuned=rule is not None, **options), tuned_by=rule)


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
