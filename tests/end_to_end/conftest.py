"""One way to fit and predict through each interface, so that a test can hold for all of them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import bayesreg as br
from bayesreg.estimators import BayesianLinearRegression, BayesianLogisticRegression


class Fitted(NamedTuple):
    """`predict` gives the mean of y, or the event's probability."""

    result: object
    predict: object

    @property
    def coef(self):
        return self.result.coef.to_numpy()


def by_formula(table, method, lam, weights, seed, formula="y ~ .", **options):
    model = br.Model(formula, table, prior=br.Laplace(lam=lam), weights=weights, **options)
    return fitted(model, method, seed)


def by_arrays(table, method, lam, weights, seed, **options):
    X, options["weights"] = predictors(table, weights)
    model = br.Model.from_arrays(X, table["y"], prior=br.Laplace(lam=lam), **options)
    return fitted(model, method, seed)


def fitted(model, method, seed):
    result = model.sample(seed=seed) if method == "posterior" else getattr(model, method)()
    return Fitted(result, lambda new: result.predict(new)["mean"].to_numpy())


def predictors(table, weights):
    return table[[name for name in table.columns if name not in ("y", weights)]], weights and table[
        weights
    ]


def by_estimator(table, method, lam, weights, seed):
    X, weights = predictors(table, weights)
    numeric = len(set(table["y"])) > 3
    kind = BayesianLinearRegression if numeric else BayesianLogisticRegression
    estimator = kind("laplace", lam=lam, method=method, random_state=seed)
    estimator.fit(X, table["y"], sample_weight=weights)

    def predict(new):
        new = new[list(X.columns)]
        return estimator.predict(new) if numeric else estimator.predict_proba(new)[:, 1]

    return Fitted(estimator.result_, predict)


def by_command(run):
    def checked(*arguments):
        done = run(*arguments)
        if done.code:
            raise br.InputError(done.err)
        return done

    def fit(table, method, lam, weights, seed, formula="y ~ .", **options):
        table.to_csv("train.csv", index=False)
        options |= {"method": method, "prior": "laplace", "lam": lam, "weights": weights}
        flags = [f"--{k}={v}" for k, v in (options | {"seed": seed}).items() if v is not None]
        checked("fit", "train.csv", formula, "--save", "fit.nc", *flags)
        result = br.load("fit.nc")

        def predict(new):
            result.save("fit.nc")
            new.to_csv("new.csv", index=False)
            rows = checked("predict", "fit.nc", "new.csv", "--json").json
            return np.array([row["mean"] for row in rows], float)

        return Fitted(result, predict)

    return fit


@pytest.fixture(params=["formula", "arrays", "estimator", "command"])
def front(request):
    return request.param


@pytest.fixture
def fit(front, run):
    """Fit the column y of a table on all its other columns, under a Laplace prior."""
    fronts = {"formula": by_formula, "arrays": by_arrays, "estimator": by_estimator}
    chosen = fronts.get(front) or by_command(run)

    def fit(table, method="mle", lam=0.01, weights=None, seed=1, **options):
        return chosen(table, method, lam, weights, seed, **options)

    return fit


@pytest.fixture
def linear():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=120), "b": rng.integers(0, 9, 120)})
    return table.assign(y=1 + 2 * table.a - 0.3 * table.b + rng.normal(size=120))


@pytest.fixture
def binary(linear):
    return linear.assign(y=(linear.y > 0).astype(int))
