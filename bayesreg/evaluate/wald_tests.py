"""Wald tests of whole terms: under a sandwich, or pooled over imputed tables."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from bayesreg.arrays import Array
from bayesreg.results.point_fit import PointFit
from bayesreg.results.uncertainty import barnard_rubin


def wald(fit: PointFit, term: str) -> float:
    """The test that a sandwich allows: the likelihood ratio takes the model's variance as true."""
    return float(np.square(_whitened(fit, term)[0]).sum())


def _whitened(fit: PointFit, term: str) -> tuple[Array, Array]:
    """A term's estimates in coordinates where their covariance is the identity, and their root."""
    assert fit.covariance_root is not None
    encoder = fit.encoder
    own = np.isin(np.arange(len(encoder.names)) - encoder.intercept, encoder.terms[term])
    own = np.tile(own, fit.family.outputs) & fit.covariance_root.any(axis=1)
    errors = np.linalg.norm(fit.covariance_root[own], axis=1)
    left, sizes, right = np.linalg.svd(fit.covariance_root[own] / errors[:, None], False)
    kept = sizes > 1e-9
    return fit.values[own] / errors @ left[:, kept] / sizes[kept], right[kept]


def pooled_wald(fit: PointFit, terms: Iterable[str]) -> pd.DataFrame:
    """The statistic D1 of each term, as in mice: the Wald test on the covariance within tables,
    divided by 1 + r, where r is the mean relative increase in variance from the gaps.

    Its denominator has Barnard and Rubin's degrees of freedom, so a single column gets the p-value
    that the summary has. Likelihoods of different tables do not compare, so there is no deviance.
    """
    uncertainty, rows = fit.uncertainty(), {}
    assert fit.imputation and uncertainty is not None and uncertainty.changes is not None
    for term in terms:
        estimate, root = _whitened(fit, term)
        if not (k := len(root)):
            rows[term] = 0, np.nan, np.nan, np.nan
            continue
        within = np.eye(k) - root @ uncertainty.changes[0] @ root.T
        inflation = np.trace(inverse := np.linalg.inv(within)) / k
        complete = uncertainty.complete_along(root).mean()
        df = barnard_rubin(1 - 1 / inflation, k * (fit.imputation.count - 1), complete)
        statistic = estimate @ inverse @ estimate / k / inflation
        rows[term] = k, statistic, df, fdtrc(k, df, statistic)
    index = pd.Index(list(rows), name="term")
    return pd.DataFrame(list(rows.values()), index, ["df", "F", "df_residual", "p"], float)
