"""How much longer a call takes the first time, when it compiles its kernels.

Each case runs twice in a new process with an empty cache, and the figure is the first time less the
second. The package is imported and the model is built beforehand; so is the fit that a verb needs.
Kernels stay on disk, so a user waits once for each installation. Engines share some kernels, so the
waits for several add up to less than their figures here. PyMC's own compiling is not measured.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

import bayesreg as br
from tests.benchmarks.harness import Row, figure, main

MOST_SECONDS = 5
LASSO, X = br.Laplace(), " + ".join(f"x{j}" for j in range(12))


def model(formula, seed, rows=300, **options):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 12)), columns=X.split(" + "))
    data["site"], data["arm"] = rng.integers(30, size=rows), rng.choice([*"abcd"], rows)
    data["y"] = data.x0 + data.x1 / 2 + np.sin(data.site) + rng.normal(size=rows)
    data["event"], data["grade"] = (data.y > 0).astype(int), np.digitize(data.y, [-1, 0, 1])
    data["time"], data["ended"] = np.exp(-data.y), rng.random(rows) < 0.7
    data["gappy"] = data.x11.mask(rng.random(rows) < 0.2)
    return br.Model(formula, data, **options)


def sparse_model(seed):
    rng = np.random.default_rng(seed)
    matrix = scipy.sparse.random(2000, 1500, 0.005, "csr", random_state=rng)
    y = 5 * matrix[:, :50].sum(axis=1).A1 + rng.normal(size=2000)
    return br.Model.from_arrays(matrix, y, prior=br.Laplace(lam=0.01))


def posterior(seed):
    return model(f"y ~ {X}", seed).sample(seed=seed)


def sampling(formula, **options):
    return lambda seed: partial(model(formula, seed, **options).sample, seed=seed)


# From a seed to the call that is timed.
CASES = {
    "mle(), logistic": lambda s: model(f"event ~ {X}", s).mle,
    "mle(), ordinal": lambda s: model(f"grade ~ {X}", s, family="ordinal").mle,
    "mle(), Cox": lambda s: model(f"Surv(time, ended) ~ {X}", s).mle,
    "mle(), with groups": lambda s: model("event ~ x0 + (x0 | site) + (1 | arm)", s).mle,
    "mle(), imputed": lambda s: model("event ~ x0 + gappy", s, missing="impute").mle,
    "map(), linear LASSO": lambda s: model(f"y ~ {X}", s, prior=LASSO).map,
    "map(), logistic LASSO": lambda s: model(f"event ~ {X}", s, prior=LASSO).map,
    "map(), sparse LASSO": lambda s: sparse_model(s).map,
    "map(), group LASSO": lambda s: (
        model(f"event ~ arm + {X}", s, prior=br.Laplace(grouped=True)).map
    ),
    "best_subset()": lambda s: model(f"y ~ {X}", s).best_subset,
    "sample(), linear": sampling(f"y ~ {X}"),
    "sample(), logistic with many rows": sampling("event ~ x0 + x1", rows=3000),
    "sample(), logistic LASSO": sampling(f"event ~ {X}", prior=LASSO, rows=100),
    "sample(), logistic horseshoe": sampling(f"event ~ {X}", prior=br.Horseshoe()),
    "sample(), wide horseshoe": sampling(f"y ~ ({X})**2", prior=br.Horseshoe(), rows=60),
    "sample(), wide LASSO": sampling(f"y ~ arm + ({X})**3", prior=LASSO, rows=40),
    "sample(), with groups": sampling("event ~ x0 + (1 | site)"),
    "sample(), with nested groups": sampling("event ~ x0 + (1 | site) + (1 | site:arm)"),
    "loo()": lambda s: posterior(s).loo,
    "select()": lambda s: posterior(s).select,
    "validate()": lambda s: model("event ~ x0 + x1", s).mle().validate,
    "report()": lambda s: partial(posterior(s).report, "report.html", overwrite=True),
}


def measure(case, seed):
    """Print the extra seconds of the first call, on the clock and of CPU, and its engine."""
    call, clocks = CASES[case](seed), []
    for _ in range(2):
        start = np.array([time.perf_counter(), time.process_time()])
        result = call()
        clocks.append([time.perf_counter(), time.process_time()] - start)
    print(json.dumps([*np.maximum(clocks[0] - clocks[1], 0), getattr(result, "engine", "")]))


def run(seed, cases=CASES):
    for case in cases:
        code = f"from tests.benchmarks.first_run import measure; measure({case!r}, {seed})"
        with tempfile.TemporaryDirectory() as folder:
            places = {"NUMBA_CACHE_DIR": folder, "PYTHONPATH": str(Path(__file__).parents[2])}
            printed = subprocess.check_output(
                [sys.executable, "-c", code], cwd=folder, env=os.environ | places, timeout=120
            )
        extra, cpu, engine = json.loads(printed.splitlines()[-1])
        yield Row(case, extra, remark=f"{cpu:.1f} | {engine}")


def table(rows):
    lines = ["| first call | extra seconds | target | of CPU | engine |", "|---" * 5 + "|"]
    for row in rows:
        target = figure(MOST_SECONDS) + (" **missed**" if row.ours > MOST_SECONDS else "")
        lines.append(f"| {row.case} | {row.ours:.1f} | {target} | {row.remark} |")
    return "\n".join(lines)


if __name__ == "__main__":
    main(run, table)
