"""How often a focus term's 95% interval holds the truth under each learned prior.

`python -m tests.validation.focus [REPLICATES] [DESIGN ...]`
"""

import sys
import warnings
from functools import partial

import numpy as np
from scipy.special import expit

import bayesreg as br
from tests.validation.default_prior import covariates

PRIORS = (br.Gaussian(), br.Laplace(), br.ElasticNet(), br.Horseshoe())


def randomised(rng, rows, count, effect, binary=False):
    data = covariates(rng, rows, count).assign(t=np.arange(rows) % 2)
    eta = effect * data.t
    data["y"] = rng.binomial(1, expit(eta - 0.5)) if binary else rng.normal(eta)
    return data, effect


def observed(rng, rows, count, causes=1):
    """No effect. Some covariates together explain 64% of t, and also move y."""
    data = covariates(rng, rows, count)
    cause = data.iloc[:, :causes].sum(axis=1) / np.sqrt(causes)
    return data.assign(t=rng.normal(0.8 * cause, 0.6), y=rng.normal(0.4 * cause)), 0.0


DESIGNS = {
    "small-trial": partial(randomised, rows=128, count=10, effect=0.5),
    "crowded-trial": partial(randomised, rows=128, count=30, effect=0.5),
    "trial": partial(randomised, rows=400, count=20, effect=0.3),
    "large-trial": partial(randomised, rows=2000, count=20, effect=0.125),
    "logistic-trial": partial(randomised, rows=300, count=20, effect=0.7, binary=True),
    "one-cause": partial(observed, rows=300, count=20),
    "half-trial": partial(randomised, rows=128, count=64, effect=0.5),
    "half-one-cause": partial(observed, rows=128, count=64),
    "half-many-causes": partial(observed, rows=128, count=64, causes=32),
    "wide-trial": partial(randomised, rows=80, count=120, effect=0.5),
    "wide-one-cause": partial(observed, rows=80, count=120),
    "wide-many-causes": partial(observed, rows=80, count=120, causes=32),
}


def coverage(design, prior, replicates, **asked):
    hits = 0
    for seed in range(replicates):
        data, truth = design(np.random.default_rng(seed))
        with warnings.catch_warnings(action="ignore", category=br.ConvergenceWarning):
            post = br.Model("y ~ .", data, prior=prior, **asked).sample(draws=250, seed=seed)
        lower, upper = np.quantile(post.to_frame()["t"], [0.025, 0.975])
        hits += lower <= truth <= upper
    return hits / replicates


def main(replicates=200, *names):
    held = True
    for name in names or DESIGNS:
        shares = {p.name: coverage(DESIGNS[name], p, int(replicates), focus="t") for p in PRIORS}
        print(f"{name:18}", *(f"{prior} {x:.1%}" for prior, x in shares.items()), flush=True)
        held &= name.startswith("wide") or min(shares.values()) >= 0.9
    return held


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
