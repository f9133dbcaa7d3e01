"""`br.load`: from a file to the fit that users hold."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from bayesreg.fits.estimate import Estimate, for_users
from bayesreg.fits.posterior import Posterior, PriorPredictive, Projection
from bayesreg.io.saved import read_fit


def load(
    path: str | os.PathLike[str],
    data: Any = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    *,
    folds: Any = None,
    **extras: Any,
) -> Estimate | Posterior | PriorPredictive | Projection:
    """Read a fit that `fit.save` wrote. No code from the file is run.

    Parameters
    ----------
    data
        The training rows, for a fit that was saved without them and is to give LOO, a report or
        a refit. For a model of arrays, the pair (X, y). Other rows than those are refused.
    functions
        Your own functions that the formula calls, by name.
    folds
        With `data`: the model's folds, if their labels or groups were given as an array.
    **extras
        With `data`: the `weights`, `offset` or `trials`, if the model was given them as arrays.

    Examples
    --------
    >>> import bayesreg as br
    >>> file = getfixture("tmp_path") / "titanic.nc"
    >>> br.Model("survived ~ sex", br.datasets.titanic()).mle().save(file)
    >>> br.load(file).predict({"sex": ["female"]})["mean"].round(2).tolist()
    [0.73]
    """
    return for_users(read_fit(path, data, functions, folds, extras))
