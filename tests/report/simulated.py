"""Data that a model describes exactly."""

import numpy as np
import pandas as pd

import bayesreg as br

FAMILIES = ("linear", "logistic", "binomial", "poisson", "robust", "multinomial", "one-vs-all")


def healthy(family, rows=200, predictors=3, seed=0):
    rng = np.random.default_rng([seed, rows, predictors])
    X = rng.standard_normal((rows, predictors))
    etas = X @ rng.normal(0, predictors**-0.5, (predictors, 3))
    eta, data = etas[:, 0], pd.DataFrame(X).add_prefix("x")
    chance = 1 / (1 + np.exp(-eta))
    if family == "binomial":
        trials = rng.integers(1, 20, rows)
        return data.assign(y=rng.binomial(trials, chance), trials=trials)
    if family in ("multinomial", "one-vs-all"):
        return data.assign(y=np.array(list("abc"))[(etas + rng.gumbel(size=(rows, 3))).argmax(1)])
    outcomes = {
        "linear": lambda: eta + rng.standard_normal(rows),
        "robust": lambda: eta + rng.standard_t(4, rows),
        "logistic": lambda: rng.binomial(1, chance),
        "poisson": lambda: rng.poisson(np.exp(1 + eta / 2)),
    }
    return data.assign(y=outcomes[family]())


def model_of(data, family, **options):
    trials = "trials" if family == "binomial" else None
    return br.Model("y ~ .", data, family=family, trials=trials, **options)


def five_large_slopes(seed=0):
    """Sparse data on which the lambda that suits the LASSO is too strong for a posterior."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((100, 50))
    return X, 10 * X[:, :5].sum(axis=1) + rng.standard_normal(100)
