"""What a sweep reads and writes: the grouping factors, the proposals and a chain."""

from typing import NamedTuple

import numpy as np

from bayesreg.arrays import Array

# A factor's size, and where its columns, effects and sums start among those of all factors.
FACTOR = np.dtype([(name, np.int64) for name in ("width", "count", "column", "effect", "sums")])
# `inner` is -1 unless the visit is to a nesting, whose entries in the links start at `link`.
VISIT = np.dtype(
    [(name, np.int64) for name in ("factor", "inner", "link", "leaps")] + [("walks", float)]
)
SCALE, HEAVY, SHAPE = range(3)


class Factors(NamedTuple):
    """All grouping factors.

    Attributes
    ----------
    layout : (factors,) of FACTOR
    codes : (factors, rows)
    columns : (all columns, rows)
    places : (all columns, largest width)
        For `fill_population`.
    sums
        For each factor, A and then B, flat.
    gram : (size, size)
    priors : (3, hyperparameters)
        The SCALE and HEAVY tail of an sd's prior, or the SHAPE of a partial correlation's.
    """

    layout: Array
    codes: Array
    columns: Array
    places: Array
    sums: Array
    gram: Array
    priors: Array


class ScaleProposals(NamedTuple):
    """How each visit moves its hyperparameters.

    It makes `leaps` independent proposals from a t distribution, and gives each hyperparameter a
    random step with probability `walks`.

    Attributes
    ----------
    moving : (visits, hyperparameters) of bool
    mean, regression, root, precision
        The t distribution is centred on mean + regression (hyper - mean). All but `mean` are
        (visits, hyperparameters, hyperparameters).
    """

    visits: Array
    moving: Array
    mean: Array
    regression: Array
    root: Array
    precision: Array


class GroupChain(NamedTuple):
    """A chain's state, and its working memory.

    Attributes
    ----------
    d : (rows,)
    work : (5, rows)
    log_steps : (visits, hyperparameters + 1)
        Of the random steps, and last of HMC.
    tally : (3, rows)
        While tuning, the sums that the next parabolas are made of.
    leapt : (visits,)
        How many independent proposals were accepted.
    """

    coef: Array
    latent: Array
    effects: Array
    hyper: Array
    d: Array
    work: Array
    log_steps: Array
    tally: Array
    leapt: Array
