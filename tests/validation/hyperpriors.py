"""Candidates for a learned scale's prior: `python -m tests.validation.hyperpriors [REPLICATES]`.

Each setting is a shape, a sparse or dense signal, and its strength. All candidates see the
same data. A candidate's loss is how far its held-out log score for one row falls behind that of the
setting's best. Coverage is the share of true slopes within their 95% intervals.
"""

import sys
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesreg as br
from tests.benchmarks.workloads import SHAPES, predictors

CANDIDATES = {
    "linear": [
        br.HalfCauchy(0.2),
        br.HalfCauchy(1),
        br.HalfCauchy(5),
        br.HalfNormal(1),
        br.HalfNormal(5),
    ],
    "logistic": [br.HalfNormal(scale) for scale in (1, 2.5, 5, 10, 25)],
}
CONSTANTS = {"linear": "SIGNAL_TO_NOISE", "logistic": "SIGNAL_ON_LINK_SCALE"}
SETTINGS = list(product([(40, 6), (100, 40)], ["sparse", "dense"], [0.5, 2.0, 8.0]))
PRIORS = (br.Gaussian(), br.Laplace(), br.ElasticNet())


def simulate(rng, family, size, pattern, strength):
    """X, y and the slopes. `strength` is the sd of the linear predictor."""
    rows, columns = size
    shape = SHAPES["medium-linear"]._replace(rows=rows + 500, columns=columns, correlation=0.5)
    X, slopes = predictors(rng, shape), rng.standard_normal(columns)
    if pattern == "sparse":
        slopes[rng.permutation(columns)[1 + columns // 15 :]] = 0
    slopes *= strength / (X @ slopes).std()
    y = rng.normal(X @ slopes) if family == "linear" else rng.binomial(1, expit(X @ slopes))
    return X, y, slopes


def trials(family, replicates):
    for (k, setting), seed in product(enumerate(SETTINGS), range(replicates)):
        X, y, slopes = simulate(np.random.default_rng([k, seed]), family, *setting)
        for prior, candidate in product(PRIORS, CANDIDATES[family]):
            with patch(f"bayesreg.sample.target.{CONSTANTS[family]}", candidate):
                post = br.Model.from_arrays(X[500:], y[500:], family, prior).sample(seed=seed)
            lower, upper = np.quantile(post.draws["coef"][..., 1:], [0.025, 0.975], axis=(0, 1))
            yield {
                "candidate": repr(candidate),
                "prior": prior.name,
                "setting": k,
                "score": post.predictive(X[:500]).logpdf(y[:500]).mean(),
                "coverage": ((lower < slopes) & (slopes < upper)).mean(),
            }


if __name__ == "__main__":
    for family in CANDIDATES:
        found = pd.DataFrame(trials(family, int(sys.argv[1]) if sys.argv[1:] else 10))
        means = found.groupby(["candidate", "prior", "setting"], sort=False).mean()
        means["loss"] = means.groupby(["prior", "setting"]).score.transform("max") - means.score
        wanted = {"loss": ["mean", "max"], "coverage": ["mean", "min"]}
        print(
            family,
            means.groupby("candidate", sort=False).agg(wanted).round(4),
            sep="\n",
            flush=True,
        )
