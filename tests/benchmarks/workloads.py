"""Seeded problems of the shapes that users bring. Every seed gives a fresh one of the same kind.

The columns are standardised, so that every peer can be given the same target.
"""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit


class Shape(NamedTuple):
    rows: int
    columns: int
    correlation: float | None  # between neighbouring columns; None for questionnaire items
    signals: int
    family: str
    prior: str
    scale: float
    intercept: float = -0.4


SHAPES = {
    "small-logistic": Shape(714, 5, 0.7, 5, "logistic", "gaussian", 2.5),
    "items-logistic": Shape(183, 53, None, 12, "logistic", "laplace", 0.22),
    "medium-linear": Shape(442, 64, 0.7, 10, "linear", "laplace", 0.1),
    "collinear-linear": Shape(442, 64, 0.995, 10, "linear", "laplace", 1.0),
    "rare-logistic": Shape(10_000, 30, 0.7, 8, "logistic", "laplace", 0.5, intercept=-6.0),
    "tall-logistic": Shape(100_000, 50, 0.7, 20, "logistic", "gaussian", 2.5),
    "tall-linear": Shape(100_000, 50, 0.7, 20, "linear", "laplace", 0.5),
    "wide-linear": Shape(200, 2_000, 0.7, 10, "linear", "laplace", 0.05),
    "wide-logistic": Shape(100, 2_000, 0.7, 10, "logistic", "laplace", 0.1),
    "wide-horseshoe": Shape(100, 500, 0.7, 5, "linear", "horseshoe", 0.01),
    "genomic-linear": Shape(500, 20_000, 0.7, 30, "linear", "laplace", 0.02),
}
for _family in ("poisson", "robust", "multinomial", "binomial"):
    SHAPES[f"small-{_family}"] = Shape(500, 10, 0.7, 5, _family, "laplace", 0.5)
    SHAPES[f"large-{_family}"] = Shape(20_000, 30, 0.7, 10, _family, "laplace", 0.5)


class Workload(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    family: str
    prior: str
    scale: float
    trials: np.ndarray | None = None


def predictors(rng, shape):
    X = rng.standard_normal((shape.rows, shape.columns))
    if shape.correlation is None:
        traits = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], shape.rows)
        second = np.arange(shape.columns) >= 0.4 * shape.columns
        latent = 0.7 * np.where(second, traits[:, 1:], traits[:, :1]) + 0.71 * X
        X = np.searchsorted([0.0, 0.8, 1.5], latent, side="right")
    else:
        X[:, 1:] *= np.sqrt(1 - shape.correlation**2)
        X = lfilter([1], [1, -shape.correlation], X)
    return (X - X.mean(axis=0)) / X.std(axis=0)


def signal(rng, X, shape):
    """A linear predictor with sd 2, from a few slopes of which two in three are positive."""
    sizes = rng.choice([-1, 1, 1], shape.signals) * rng.uniform(0.5, 1.5, shape.signals)
    eta = X[:, rng.choice(shape.columns, shape.signals, replace=False)] @ sizes
    return 2 * eta / eta.std()


def make(name, seed=0, **changes):
    shape = SHAPES[name]._replace(**changes)
    rng = np.random.default_rng([seed, shape.rows, shape.columns])
    X = predictors(rng, shape)
    eta, trials = signal(rng, X, shape), None
    match shape.family:
        case "linear":
            y = eta + rng.standard_normal(shape.rows)
        case "robust":
            y = eta + rng.standard_t(4, shape.rows)
        case "logistic":
            y = rng.random(shape.rows) < expit(shape.intercept + eta)
        case "binomial":
            trials = rng.integers(1, 11, shape.rows)
            y = rng.binomial(trials, expit(shape.intercept + eta))
        case "poisson":
            y = rng.poisson(np.exp(0.5 + eta / 3))
        case "multinomial":
            etas = np.array([eta, signal(rng, X, shape), signal(rng, X, shape)]) / 2
            y = (etas + rng.gumbel(size=etas.shape)).argmax(axis=0)
    return Workload(X, y.astype(float), shape.family, shape.prior, shape.scale, trials)
