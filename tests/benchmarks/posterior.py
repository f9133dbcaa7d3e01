"""Effective draws a second: the smaller of bulk and tail ESS of the worst coefficient or sigma.

Ours is timed from arrays to a checked `Posterior`, with defaults, once its kernels are compiled.
The peer is nutpie on the same model from `to_pymc()`: 4 chains of 1,000 draws, with its default
warm-up, on the same cores, and with its compiling left out. It counts with the better of its
diagonal and low-rank mass matrices. Where one of them takes minutes only the other is run:
low-rank for the tall and large cases, and diagonal for the wide. ArviZ measures both sides,
and each starts with the other's garbage collected. Ours is the rate over up to five runs.
nutpie is stopped once the lead would exceed 100, or a higher target, even if all its draws were
effective. It then counts as if it had just finished with 4,000 effective draws.
"""

import gc
import math
import time
import warnings

import numpy as np
from arviz_stats.base import array_stats

import bayesreg as br
from bayesreg.machine import cores
from tests.benchmarks.harness import Row, main
from tests.benchmarks.workloads import make

WORKLOADS = {
    **dict.fromkeys(["small-logistic", "items-logistic", "medium-linear", "collinear-linear"], 10),
    "rare-logistic": 10,
    "tall-logistic": 50,
    "tall-linear": 500,
    **dict.fromkeys(["wide-logistic", "wide-linear", "wide-horseshoe"], 10),
}
DRAWS, SURE_LEAD = 4000, 100
FAMILIES = ("binomial", "poisson", "robust", "multinomial")
TARGETS = WORKLOADS | {"items-logistic:learned": 10, "medium-linear:learned": 10}
TARGETS |= {f"{size}-{family}": 10 for family in FAMILIES for size in ("small", "large")}


def prior_of(data, learned=False):
    if data.prior == "horseshoe":
        return br.Horseshoe(scale=data.scale, slab=None)
    kind = br.Gaussian if data.prior == "gaussian" else br.Laplace
    return kind() if learned else kind(scale=data.scale)


def least_ess(draws):
    stacked = np.dstack([np.asarray(draws[name]) for name in ("coef", "sigma") if name in draws])
    axes = {"chain_axis": 0, "draw_axis": 1}
    tail = array_stats.ess(stacked, method="tail", prob=(0.05, 0.95), **axes)
    return min(array_stats.ess(stacked, **axes).min(), tail.min())


def ours(build, seed):
    """The rate over up to five runs, and the last run's engine and time."""
    ess, seconds, runs = 0.0, 0.0, 0
    gc.collect()
    while runs < 5 and seconds < 2:
        start = time.perf_counter()
        post = build().sample(seed=seed + runs)
        seconds, runs = seconds + time.perf_counter() - start, runs + 1
        ess += least_ess(post.draws)
    return ess / seconds, f"{post.engine}, {seconds / runs:.2g} s"


def theirs(model, name, seed, our_rate=None, longest=math.inf):
    """The rate under each mass matrix, or a bound on it if the run is stopped."""
    import nutpie

    adaptations = {"tall": ["low_rank"], "large": ["low_rank"], "wide": ["diag"]}
    sure = max(SURE_LEAD, 1.01 * WORKLOADS.get(name, 0))
    limit, best = min(longest, sure * DRAWS / our_rate if our_rate else math.inf), 0.0
    with warnings.catch_warnings(action="ignore"):
        compiled = nutpie.compile_pymc_model(model.to_pymc())
        for adaptation in adaptations.get(name.split("-")[0], ["low_rank", "diag"]):
            # After this long, it could not beat its own other run.
            hopeless = DRAWS / best if best else math.inf
            gc.collect()
            start, wait = time.perf_counter(), min(limit, hopeless, 1e6)
            sampler = nutpie.sample(
                compiled,
                **{"draws": DRAWS // 4, "chains": 4, "cores": cores(), "seed": seed + 1},
                **{"adaptation": adaptation, "progress_bar": False, "save_warmup": False},
                blocking=False,
            )
            try:
                trace = sampler.wait(timeout=wait)
            except TimeoutError:
                sampler.cancel()
                if wait < hopeless:
                    yield DRAWS / wait, "nutpie, stopped: the lead is at least this"
                continue
            seconds = time.perf_counter() - start
            best = least_ess(trace.posterior) / seconds
            yield best, f"nutpie, {adaptation.replace('_', ' ')}"


def run(seed, cases=TARGETS):
    for case in cases:
        name, _, learned = case.partition(":")
        data = make(name, seed)

        def build(data=data, learned=learned):
            prior = prior_of(data, learned)
            return br.Model.from_arrays(data.X, data.y, data.family, prior, trials=data.trials)

        build().sample(seed=seed)  # compiles whatever engine this case gets
        rate, remark = ours(build, seed)
        peer = max(theirs(build(), name, seed, rate))
        yield Row(case, rate, *peer, "ESS/s", TARGETS[case], remark)


if __name__ == "__main__":
    main(run)
