"""A scikit-learn estimator as one of the procedures of a benchmark."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.errors import InputError
from bayesreg.evaluate.forecast import LOG_DENSITY, MEAN, blank_record
from bayesreg.families import Parameters
from bayesreg.problem import Problem


def estimator_procedure(
    name: Any, estimator: Any, problem: Problem
) -> Callable[[Problem, Block], Array]:
    """What fits the estimator on some of the problem's rows, and gives its record for others."""
    if not all(hasattr(estimator, method) for method in ("fit", "predict", "get_params")):
        raise InputError(
            f"{name!r} must be a fit, a model's method such as model.map, or a scikit-learn "
            f"estimator, not {type(estimator).__name__}."
        )
    from sklearn.base import is_classifier
    from sklearn.utils.validation import has_fit_parameter

    block, labelled = problem.design.rows.collect(), _is_labelled(problem)
    if block.time is not None:
        raise InputError(f"{name!r} cannot take censored times. Leave it out.")
    if is_classifier(estimator) != labelled:
        wanted = "classifier" if labelled else "regressor"
        raise InputError(f"the {problem.family.name} family needs a {wanted}; {name!r} is none.")
    if problem.design.imputed:
        raise InputError(
            f"{name!r} cannot pool the model's imputed tables. Leave it out, or drop the rows with "
            "gaps."
        )
    if block.offset is not None:
        raise InputError(f"{name!r} cannot take the model's offset. Leave one of them out.")
    if (block.exposure != 1).any() and not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(f"{name!r} cannot take the model's weights. Leave one of them out.")
    return partial(_estimated, estimator)


def _is_labelled(problem: Problem) -> bool:
    return "accuracy" in problem.family.response.scores


def _estimated(estimator: Any, training: Problem, rows: Block) -> Array:
    from sklearn.base import clone

    family, block = training.family, training.design.rows.collect()
    X, y, weights = block.X, block.y, block.weights
    if block.trials is not None:
        # Each row stands once for its failures and once for its successes.
        counts = weights * np.array([block.trials - y, y])
        y, positions = np.nonzero(counts)
        X, weights = X[positions], counts[y, positions]
    options = {"sample_weight": weights} if (weights != 1).any() else {}
    fitted = clone(estimator).fit(X, y.astype(int) if _is_labelled(training) else y, **options)
    fields = blank_record(family, len(rows))
    if not _is_labelled(training):
        fields[MEAN] = np.ravel(fitted.predict(rows.X))
    elif hasattr(fitted, "predict_proba"):
        every = np.arange(max(family.means, 2))[:, None] == fitted.classes_
        fields[MEAN] = (every @ fitted.predict_proba(rows.X).T)[-family.means :]
    else:
        every = np.arange(max(family.means, 2))[:, None]
        fields[MEAN] = (fitted.predict(rows.X) == every)[-family.means :]
        return fields
    if family.refusal("sigma"):  # without one, the mean fixes the whole distribution
        fields[LOG_DENSITY] = _log_density(training, rows, fields[MEAN])
    return fields


def _log_density(problem: Problem, rows: Block, mean: Array) -> Array:
    """Certainty is held just short of 1, as in scikit-learn's log loss."""
    family, tiny = problem.family, np.finfo(float).eps
    mean = np.clip(mean, tiny, 1 - tiny if _is_labelled(problem) else None)
    if family.means > 1:
        return np.log(mean[rows.y.astype(int), np.arange(len(rows))])
    trials = 1.0 if rows.trials is None else rows.trials
    return family.log_density(rows.y, Parameters(family.link(mean[0]), 1.0, trials))
