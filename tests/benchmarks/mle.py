"""The MLE with its standard errors, from the data to the fitted result.

Each figure is the shortest of five runs, after imports and compiling. Ours includes checking the
data and building the design. The peers are statsmodels (`Logit`, `OLS`, `Poisson`) and glum (no
penalty, no standard errors), given a ready matrix in the array cases. In the `y ~ .` case
statsmodels gets the formula written out and glum gets the frame. All three must agree on the
coefficients.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor

import bayesreg as br
from tests.benchmarks.harness import Row, main, timed
from tests.benchmarks.workloads import make

CASES = ("tall-logistic", "tall-logistic-formula", "tall-linear", "large-poisson", "small-logistic")
STATSMODELS = {"logistic": sm.Logit, "linear": sm.OLS, "poisson": sm.Poisson}
GLUM = {"logistic": "binomial", "linear": "normal", "poisson": "poisson"}


def statsmodels_slopes(model):
    fit = model.fit() if isinstance(model, sm.OLS) else model.fit(disp=False)
    return np.asarray(fit.params)[1:]


def contenders(case, seed):
    X, y, family = make(case.removesuffix("-formula"), seed)[:3]
    peer, glum = STATSMODELS[family], GeneralizedLinearRegressor(family=GLUM[family], alpha=0)
    if not case.endswith("-formula"):
        with_ones = sm.add_constant(X)
        return {
            "ours": lambda: br.Model.from_arrays(X, y, family).mle().values[1:],
            "statsmodels": lambda: statsmodels_slopes(peer(y, with_ones)),
            "glum": lambda: glum.fit(X, y).coef_,
        }
    predictors = pd.DataFrame(X).add_prefix("x")
    frame, formula = predictors.assign(y=y), "y ~ " + " + ".join(predictors)
    return {
        "ours": lambda: br.Model("y ~ .", frame, family).mle().values[1:],
        "statsmodels": lambda: statsmodels_slopes(peer.from_formula(formula, frame)),
        "glum": lambda: glum.fit(predictors, y).coef_,
    }


def run(seed, cases=CASES):
    rows = []
    for case in cases:
        results = {name: timed(call, 5) for name, call in contenders(case, seed).items()}
        seconds, slopes = results.pop("ours")
        for _, theirs in results.values():
            np.testing.assert_allclose(slopes, theirs, atol=1e-3)
        best, other = sorted(results, key=lambda name: results[name][0])
        target = 2 if case.startswith("tall-logistic") else None
        remark = f"{other} {results[other][0]:.3g} s"
        rows.append(Row(f"mle, {case}", seconds, results[best][0], best, "s", target, remark))
    return rows


if __name__ == "__main__":
    main(run)
