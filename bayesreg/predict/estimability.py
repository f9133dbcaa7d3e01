"""Directions in which the coefficients can move without changing any training row's prediction.

An effect that changes along such a direction is not estimable: its value would only reflect which
column the coding happened to leave out.
"""

from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from bayesreg.arrays import Array
from bayesreg.predict.population import FEW_VALUES, Population, dense
from bayesreg.results.fit import Fit


def null_direction(fit: Fit, rows: Population, rng: np.random.Generator) -> Array:
    """A random such direction, (1 + columns,) with the intercept first; zero if there is none.

    For the MLE, aliased columns give them. A prior settles those, which is how it can fit more
    columns than rows, so there only the empty cells of an interaction count.
    """
    encoder, X = fit.encoder, rows.block.X
    direction = np.zeros(1 + len(encoder.columns))
    if aliases := getattr(fit, "aliases", None):
        place = {name: j for j, name in enumerate(("Intercept", *encoder.columns))}
        lost = np.array([place[name] for name in aliases])
        kept = np.array(list({place[name] for parts in aliases.values() for name in parts}), int)
        kept = np.union1d(kept, np.zeros(int(encoder.centred and not encoder.constants), int))
        direction[lost] = rng.normal(size=lost.size) / column_sizes(X)[lost]
        if kept.size:
            # The relation is exact, so least squares finds its coefficients.
            known = dense(_with_ones(X)[:, kept])
            sizes, repeated = column_sizes(known)[1:], direction[0] + X @ direction[1:]
            direction[kept] = -np.linalg.lstsq(known / sizes, repeated)[0] / sizes
        return direction
    if rows.table is None or getattr(fit, "method", None) in ("MLE", "Firth"):
        return direction
    discrete = cache(partial(_is_discrete, rows))
    for term, lower in encoder.contains.items():
        names = list(encoder.term_variables[term])
        if term not in fit.reader.unread and all(map(discrete, names)):
            columns = np.array([j for each in (*lower, term) for j in encoder.terms[each]])
            cells = X[np.flatnonzero(~rows.table.duplicated(names))][:, columns]
            direction[np.r_[0, 1 + columns]] += _unseen(_with_ones(cells, encoder.centred), rng)
    return direction


def column_sizes(X: Any) -> Array:
    """(1 + columns,) the largest magnitudes, with 1 for the intercept and for a column of zeros."""
    sizes = np.r_[1.0, np.ravel(dense(abs(X).max(axis=0)))]
    return np.where(sizes > 0, sizes, 1.0)


def _is_discrete(rows: Population, name: str) -> bool:
    return name in rows.encoder.levels or len(pd.unique(rows.values(name))) <= FEW_VALUES


def _with_ones(X: Any, value: float = 1.0) -> Any:
    ones = np.full((X.shape[0], 1), float(value))
    return scipy.sparse.hstack([ones, X], "csr") if scipy.sparse.issparse(X) else np.c_[ones, X]


def _unseen(cells: Any, rng: np.random.Generator) -> Array:
    """The part of a random vector that no cell's row can see."""
    from scipy.sparse.linalg import lsqr

    sizes = column_sizes(cells)[1:]
    scaled, vector = cells @ scipy.sparse.diags_array(1 / sizes), rng.normal(size=sizes.size)
    exact = {"atol": 0, "btol": 0, "conlim": 0, "iter_lim": 100 + 20 * sizes.size}
    vector -= lsqr(scaled, scaled @ vector, **exact)[0]
    return vector / sizes * (np.abs(vector).max() > 1e-6)
