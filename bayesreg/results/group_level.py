"""What a fit has found out about its group-level terms."""

from dataclasses import dataclass

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.group_terms import GroupTerm, stretches


@dataclass(frozen=True, eq=False)
class GroupLevel:
    """Draws in the units of the data, in the order of `Fit.parameter_draws`; an estimate has one.

    Attributes
    ----------
    sd, corr : (draws, names)
        Named by `sd_names` and `corr_names` of each term in turn.
    effects
        For each term, (kept, groups, columns): joint draws, or an estimate's conditional modes.
        None for a term that was saved without them.
    kept : (kept,) of int
        The draws that the effects belong to: all, unless there are too many effects for that.
    spread
        For each term of an estimate, the (groups, columns, columns) covariances of the effects,
        given the data and the estimates. None for a posterior.
    drift
        None from an engine; `Fit.joint_level` finds it. For each term of an estimate, (moves,
        groups, columns): how the effects follow each column of the coefficients' covariance root,
        and then the errors that several terms share, which `spread` then leaves out.
    """

    sd: Array
    corr: Array
    effects: tuple[Array | None, ...]
    kept: Array
    spread: tuple[Array | None, ...] | None = None
    drift: tuple[Array | None, ...] | None = None

    def covariances(self, terms: tuple[GroupTerm, ...]) -> list[Array]:
        """For each term, the (draws, columns, columns) covariance of one group's effects."""
        sds = stretches(len(term.sd_names) for term in terms)
        corrs = stretches(len(term.corr_names) for term in terms)
        found = []
        for term, own_sd, own_corr in zip(terms, sds, corrs, strict=True):
            matrix = np.tile(np.eye(term.width), (len(self.sd), 1, 1))
            if term.corr_names:
                i, j = np.triu_indices(term.width, 1)
                matrix[:, i, j] = matrix[:, j, i] = self.corr[:, own_corr]
            found.append(matrix * self.sd[:, own_sd, None] * self.sd[:, None, own_sd])
        return found
