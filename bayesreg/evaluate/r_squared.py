"""The Bayesian R-squared, which must not count what intercept, offset and trials explain."""

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.families import Family
from bayesreg.impute.completed import for_averages
from bayesreg.problem import Problem
from bayesreg.results.mixture import RowBatch
from bayesreg.results.posterior_sample import PosteriorSample
from bayesreg.results.uncertainty import checked_share


def r2(post: PosteriorSample, level: float = 0.95) -> pd.Series:
    """The Bayesian R-squared: the variance of the fitted means, over that plus the noise's.

    Differences that come from trials or an offset alone do not count as explained. The groups'
    own effects and smooths do.
    It describes the training rows; `loo().r2` estimates it for new ones.

    Examples
    --------
    >>> import bayesreg as br
    >>> post = br.Model("progression ~ bmi + bp", br.datasets.diabetes()).sample(seed=1)
    >>> post.r2().round(1).to_dict()
    {'mean': 0.4, 'sd': 0.0, 'lower': 0.3, 'upper': 0.5}
    """
    level = checked_share("level", level)
    post.family.require("r2")
    problem = for_averages(post.training("R-squared"))
    quick = problem.sums_squares and problem.design.encoder.intercept and not post.encoder.groups
    explained, noise = _by_least_squares(post, problem) if quick else _by_rows(post, problem)
    r2 = post.summarise(explained / (explained + noise), level)
    return pd.Series(r2, dtype=float).rename({"estimate": "mean", "se": "sd"})


def _by_rows(post: PosteriorSample, problem: Problem) -> tuple[Array, Array]:
    """Each draw's variance of the fitted means, and of the noise."""
    block = problem.design.rows.collect()
    shares, (null, drift) = block.weights / block.weights.sum(), null_means(post.family, block)
    drift = drift / np.sqrt(shares @ drift**2)

    def sums(part: RowBatch) -> Array:
        at, share = part.mixture.at, shares[part.place]
        fitted = part.mixture.means * at.trials - null[part.place]
        noise = np.broadcast_to(post.family.variance(at), fitted.shape)
        return np.array([fitted @ (share * drift[part.place]), fitted**2 @ share, noise @ share])

    # Each draw has its own intercept, and what that alone would change is taken out.
    level_shift, square, noise = sum(post.components().visit(block, sums), np.zeros((3, 1)))
    return np.maximum(square - level_shift**2, 0), noise


def _by_least_squares(post: PosteriorSample, problem: Problem) -> tuple[Array, Array]:
    """The same without a pass over the rows. The first column of the root is the intercept's."""
    (coefs, sigmas), root = post.parameter_draws(), problem.least_squares.root
    ones, columns = root[:, :1] / np.sqrt(problem.n), root[:, 1:]
    centred = columns - ones @ (ones.T @ columns)
    fitted = problem.scaling.to_standard(coefs)[:, 1:] @ centred.T
    return np.vecdot(fitted, fitted) / problem.n, sigmas**2


def null_means(family: Family, block: Block) -> tuple[Array, Array]:
    """Each row's expected y without predictors, and its derivative in the intercept."""
    eta = np.zeros(1) if block.offset is None else block.offset - block.offset.mean()
    trials, wanted = (
        block.exposure / block.weights,
        np.average(block.response, weights=block.exposure),
    )
    with np.errstate(all="ignore"):
        for _ in range(20):
            means = np.broadcast_to(family.mean(eta), len(block))
            reached = np.average(means, weights=block.exposure)
            step = np.nan_to_num(family.link(wanted) - family.link(reached), posinf=0, neginf=0)
            eta = eta + step
            if block.offset is None:  # the first step is then exact
                break
    nudge = 1e-5 * (1 + np.abs(eta))
    slope = (family.mean(eta + nudge) - family.mean(eta - nudge)) / (2 * nudge)
    return trials * family.mean(eta), trials * slope
