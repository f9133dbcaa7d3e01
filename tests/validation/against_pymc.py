"""Every family and prior beside PyMC: `python -m tests.validation.against_pymc [NAMES]`."""

import sys
from itertools import product

import numpy as np

import bayesreg as br
from bayesreg.results.convergence import diagnose
from tests.benchmarks.workloads import make

FAMILIES = ("linear", "logistic", "binomial", "poisson", "robust", "multinomial", "one-vs-all")
PRIORS = {
    "gaussian": br.Gaussian(),
    "laplace": br.Laplace(),
    "elastic": br.ElasticNet(),
    "horseshoe": br.Horseshoe(),
    "gaussian-lam": br.Gaussian(lam=0.1),
    "laplace-scale": br.Laplace(scale=0.3),
    "elastic-lam": br.ElasticNet(l1_ratio=0.3, lam=0.1),
    "flat": br.Flat(),
    "laplace-groups": br.Laplace(grouped=True),
    "elastic-groups": br.ElasticNet(grouped=True),
    "horseshoe-groups": br.Horseshoe(grouped=True),
}
MOST_ERRORS = 4.5


def model(family, prior, **settings):
    kind = "multinomial" if family == "one-vs-all" else family
    data = make("small-logistic", rows=90, columns=4, signals=2, family=kind, correlation=0.5)
    X = data.X * [1, 10, 0.1, 1] + [0, 5, -1, 100]
    if PRIORS[prior].grouped:
        settings["terms"] = ["first", "pair", "pair", "last"]
        if family != "multinomial":
            settings["priors"] = {"first": br.Laplace(loc=0.5, scale=0.2)}
    return br.Model.from_arrays(X, data.y, family, PRIORS[prior], trials=data.trials, **settings)


def largest_gap(first, second):
    """Between two posteriors' means, and between their spreads, in Monte Carlo standard errors."""
    assert first.draws.keys() == second.draws.keys()
    both = [
        np.concatenate(
            [np.atleast_3d(v if k == "coef" else np.log(v)) for k, v in sorted(fit.draws.items())],
            2,
        )
        for fit in (first, second)
    ]
    centre = np.median(both[0], axis=(0, 1))
    both = [np.concatenate([draws, abs(draws - centre)], axis=2) for draws in both]
    error = np.sqrt(sum(draws.var(axis=(0, 1)) / diagnose(draws).ess_mean for draws in both))
    return (abs(both[0].mean(axis=(0, 1)) - both[1].mean(axis=(0, 1))) / (error + 1e-12)).max()


if __name__ == "__main__":
    failed = 0
    for names in product(FAMILIES, PRIORS):
        if set(sys.argv[1:]) <= set(names):
            ours, theirs = (model(*names).sample(seed=1, engine=e) for e in ("native", "pymc"))
            if not theirs.converged:
                theirs = model(*names).sample(5000, seed=1, engine="pymc")
            gap = largest_gap(ours, theirs)
            failed += gap > MOST_ERRORS or not theirs.converged
            print(f"{' '.join(names):28}{ours.engine:25}{gap:.1f} standard errors", flush=True)
    sys.exit(f"{failed} pairings failed." if failed else 0)
