"""Convergence with groups: `python -m tests.validation.grouped_hard_cases [SEEDS [CASES]]`.

Defaults must converge on the benchmark's workloads, and on the awkward models here.
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesreg as br
from tests.benchmarks.grouped_sampling import CASES, model_of


def clinics(rows):
    """The depression study's 53 items under a horseshoe, with made-up clinics."""
    data = br.datasets.depression().query(rows).drop(columns=["seqn", "split"])
    items = " + ".join(data.columns.drop("treated"))
    chance = np.random.default_rng(0).normal(0.5 * data.treated)
    data["clinic"] = pd.qcut(chance, 12, labels=False)
    return br.Model(f"treated ~ {items} + (1 | clinic)", data, prior=br.Horseshoe())


def simulated(outcome, terms="x + (1 | g)", groups=30, **options):
    """`outcome` makes y of a generator, x and each row's standard normal effect."""
    rng = np.random.default_rng(0)
    g, x = rng.integers(groups, size=300), rng.normal(size=300)
    data = pd.DataFrame({"g": g, "x": x, "year": 2000 + x, "z": rng.normal(size=groups)[g]})
    data["y"] = outcome(rng, x, rng.normal(size=groups)[g])
    data["h"] = np.where(rng.random(300) < 0.97, g // 5, 0)
    return br.Model(f"y ~ {terms}", data, **options)


def normal(rng, x, u):
    return rng.normal(x + u)


def binary(level, sd):
    return lambda rng, x, u: rng.binomial(1, expit(level + x + sd * u))


def counts(level, sd):
    return lambda rng, x, u: rng.poisson(np.exp(level + x + sd * u))


HARD = {
    "clinics": lambda: clinics("split == 'study'"),
    "rare-events": lambda: simulated(binary(-4, 1)),
    "pure-groups": lambda: simulated(binary(0, 8)),
    "binary-pairs": lambda: simulated(binary(0, 2), groups=200),
    "separated": lambda: simulated(lambda rng, x, u: 1 * (x > 0)),
    "huge-counts": lambda: simulated(counts(10, 2), family="poisson"),
    "many-zeros": lambda: simulated(counts(-3, 3), "x + (1 + x | g)", family="poisson"),
    "outliers": lambda: simulated(
        lambda r, x, u: r.normal(x + u) + 1e5 * (r.random(300) < 0.03), family="robust"
    ),
    "robust-wide": lambda: simulated(lambda r, x, u: r.normal(x + 300 * u), family="robust"),
    "skewed-gamma": lambda: simulated(
        lambda r, x, u: r.gamma(0.4, np.exp(5 + x + u)), family="gamma"
    ),
    "tiny-noise": lambda: simulated(lambda r, x, u: r.normal(x + u, 1e-4), prior=br.Laplace()),
    "tiny-units": lambda: simulated(lambda r, x, u: 1e-12 * r.normal(x + u), "s(x) + (1 | g)"),
    "two-groups": lambda: simulated(normal, "x + (1 + x | g)", groups=2),
    "mostly-single": lambda: simulated(normal, groups=1500),
    "far-origin": lambda: simulated(normal, "year + (year || g)"),
    "nearly-nested": lambda: simulated(normal, "x + (1 | g) + (1 | h)"),
    "four-slopes": lambda: simulated(binary(0, 1), "x + (1 + x + I(x**2) + I(x**3) | g)"),
    "smooths": lambda: simulated(
        lambda r, x, u: binary(0, 1)(r, 2 * np.sin(3 * x), u), "s(x) + s(z) + (1 | g)"
    ),
    "focus": lambda: simulated(
        normal, "x + z + I(x**2) + (1 | g)", prior=br.Horseshoe(), focus="z"
    ),
}

if __name__ == "__main__":
    failed = False
    for name in sys.argv[2:] or [*CASES, *HARD]:
        model, start = HARD[name]() if name in HARD else model_of(name), time.process_time()
        seeds = range(int(sys.argv[1]) if sys.argv[1:] else 10)
        posts = (model.sample(seed=seed) for seed in seeds)
        passed, ess = np.transpose([(x.converged, x.convergence["ess_bulk"].min()) for x in posts])
        each, failed = (time.process_time() - start) / len(seeds), failed or not passed.all()
        print(
            f"{name:16}{passed.sum():3.0f} converge; least ESS {ess.min():5.0f}; {each:.2f} s",
            flush=True,
        )
    sys.exit(failed)
