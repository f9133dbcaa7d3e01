"""Convergence on fresh seeds: `python -m tests.validation.hard_cases [SEEDS [NAMES]]`.

Each posterior workload has its own prior; the hard data sets take each prior that learns its scale.
The ovarian data are used if the variable OVARIAN_CSV names their file.
"""

import os
import sys
import time
import warnings

import numpy as np
import pandas as pd

import bayesreg as br
from bayesreg.results.convergence import diagnose
from tests.benchmarks.posterior import WORKLOADS, prior_of
from tests.benchmarks.workloads import make

LEARNED = (br.Gaussian(), br.Laplace(), br.ElasticNet(), br.Horseshoe())


def depression(_):
    study = br.datasets.depression().query("split == 'study'")
    return study.drop(columns=["seqn", "split", "treated"]), study.treated


def separated(seed):
    X = np.random.default_rng(seed).standard_normal((60, 4))
    return X, X[:, 0] + X[:, 1] > 0


def polynomial(seed):
    houses = br.datasets.houses().sample(40, random_state=seed)
    return houses.area.to_numpy(float)[:, None] ** np.arange(1, 11), houses.price.to_numpy()


def ovarian(_):
    table = pd.read_csv(os.environ["OVARIAN_CSV"])
    return table.drop(columns="y"), table.y


HARD = {make_data.__name__: make_data for make_data in (depression, separated, polynomial, ovarian)}


def cases():
    def workload(name):
        return lambda seed: make(name, seed)[:2]

    for name in WORKLOADS:
        yield name, workload(name), prior_of(make(name, rows=50))
    for name, data in HARD.items():
        if name != "ovarian" or "OVARIAN_CSV" in os.environ:
            yield from ((name, data, prior) for prior in LEARNED)


if __name__ == "__main__":
    seeds, failed = range(100, 100 + int(sys.argv[1]) if sys.argv[1:] else 110), 0
    warnings.simplefilter("ignore", br.ConvergenceWarning)
    for name, data, prior in cases():
        if set(sys.argv[2:]) <= {name, prior.name}:
            start, passed, r_hat, ess = time.process_time(), 0, 0.0, np.inf
            for seed in seeds:
                post = br.Model.from_arrays(*data(seed), prior=prior).sample(seed=seed)
                figures = diagnose(np.dstack(list(post.draws.values())))
                passed += post.converged
                r_hat, ess = max(r_hat, figures.r_hat.max()), min(ess, figures.ess.min())
            failed, seconds = (
                failed + len(seeds) - passed,
                (time.process_time() - start) / len(seeds),
            )
            print(
                f"{name:17}{prior.name:12}{passed} of {len(seeds)} converged, worst R-hat "
                f"{r_hat:.4f}, least ESS {ess:.0f}, {seconds:.2f} CPU s each",
                flush=True,
            )
    sys.exit(f"{failed} runs did not converge." if failed else 0)
