"""What the intercept, the offset and the trials explain, which R-squared must not count."""

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.rows import Block
from bayesreg.families import Family


def null_means(family: Family, block: Block) -> tuple[Array, Array]:
    """Each row's expected y without predictors, and its derivative in the intercept."""
    eta = np.zeros(len(block)) if block.offset is None else block.offset - block.offset.mean()
    trials, wanted = (
        block.exposure / block.weights,
        np.average(block.response, weights=block.exposure),
    )
    with np.errstate(all="ignore"):
        for _ in range(20):
            reached = np.average(family.mean(eta), weights=block.exposure)
            eta = eta + np.nan_to_num(
                family.link(wanted) - family.link(reached), posinf=0, neginf=0
            )
    mean = family.mean(eta)
    return trials * mean, trials * family.derivatives(mean, eta)[1]
