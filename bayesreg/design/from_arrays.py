"""A design from a matrix and an outcome vector."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.design.design import Design
from bayesreg.design.encoder import Encoder, NewRows, Outcome
from bayesreg.design.rows import Block
from bayesreg.families import Family, family_named


@dataclass(frozen=True, eq=False)
class ArrayEncoder(Encoder):
    @property
    def formula(self) -> str:
        return f"y ~ {len(self.columns)} columns"

    def encode(self, new: Any, y: Any = None, *, outcome: bool = False, **extras: Any) -> NewRows:
        X = np.asarray(new, float)
        y = self.encode_outcome(y) if outcome else np.full(len(X), np.nan)
        block = Block(X, y, np.ones(len(X)), extras.get("offset"), extras.get("trials"))
        return NewRows(block, np.ones(len(X), bool), pd.RangeIndex(len(X)))

    def encode_outcome(self, y: Any) -> Array:
        return np.asarray(y, float)


def design_from_arrays(
    X: Any,
    y: Any,
    *,
    family: str | Family | None = None,
    intercept: bool = True,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    event: Any = None,
) -> Design:
    X, y = np.array(X, float, order="C"), np.array(y, float)
    labels = tuple(np.unique(y))
    guess = "binomial" if trials is not None else "logistic" if len(labels) == 2 else "linear"
    chosen = family_named(family or guess)
    if chosen.outcome == "classes":
        chosen = type(chosen)(len(labels))
    outcome = Outcome("y", chosen, labels if chosen.outcome in ("binary", "classes") else None)
    columns = tuple(f"x{j}" for j in range(X.shape[1]))
    encoder = ArrayEncoder(outcome, intercept, columns, {c: (j,) for j, c in enumerate(columns)})
    extras = (None if v is None else np.array(v, float) for v in (offset, trials))
    block = Block(X, y, np.ones(len(y)) if weights is None else np.array(weights, float), *extras)
    return Design(block, encoder, np.ones(len(y), bool), pd.RangeIndex(len(y)))
