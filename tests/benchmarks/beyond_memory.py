"""Data that do not fit in memory, or only as a sparse matrix.

The Parquet cases write 20 standard normal predictors, rounded to two decimals, and an outcome, in
files of 500,000 rows. A fresh process then times `Model(formula, dask_frame).sample()` on local
threads, after a warm-up on a few rows, and reports its peak resident memory. The peer is Dask
reading the same files into pandas on the same threads, with the files in the page cache for both.
A case's name may end in a row count, as in `linear:5000000`.
"""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesreg as br
from bayesreg.machine import cores, in_threads
from tests.benchmarks.harness import Row, main, timed

CASES = ("linear:5000000", "linear:50000000", "logistic:5000000")
COLUMNS = 20
FILE_ROWS = 500_000


def simulated(family, rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((COLUMNS, rows)).round(2)
    eta = np.linspace(-0.5, 0.5, COLUMNS) @ X
    y = eta + rng.standard_normal(rows) if family == "linear" else rng.random(rows) < expit(eta)
    return (
        pd.DataFrame(X.T, copy=False)
        .add_prefix("x")
        .assign(y=y.round(2) * 1.0 if family == "linear" else y)
    )


def write_files(folder, family, rows, seed):
    def write(start):
        table = simulated(family, min(FILE_ROWS, rows - start), [seed, start])
        table.to_parquet(Path(folder) / f"part-{start:012}.parquet")

    list(in_threads(write, range(0, rows, FILE_ROWS)))


def measure(folder, family, seed):
    import dask.dataframe as dd

    def read():
        return dd.read_parquet(folder).map_partitions(len).compute(num_workers=cores()).sum()

    def fit(frame):
        return br.Model("y ~ .", frame).sample(seed=seed, progress=False)

    fit(dd.from_pandas(simulated(family, 50_000, seed), npartitions=2))
    reading, rows = timed(read, 2)
    seconds, posterior = timed(lambda: fit(dd.read_parquet(folder)), 1)
    assert posterior.converged and posterior.n == rows
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, reading, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def parquet_case(family, rows, seed):
    with tempfile.TemporaryDirectory() as folder:
        write_files(folder, family, rows, seed)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            seconds, reading, peak = fresh.submit(measure, folder, family, seed).result()
    case, target = (
        f"{family} posterior, {rows:,} x {COLUMNS}",
        1 / 3 if family == "linear" else None,
    )
    core_minutes = seconds * cores() * 1e9 / rows / 60
    remark = f"{seconds / reading:.1f} times the reading; estimate for 1e9 rows: "
    remark += f"{core_minutes:,.0f} core-minutes"
    return [
        Row(case, seconds, reading, "reading the files", target=target, remark=remark),
        Row(f"{case}, peak memory", peak, 2000, "the budget", "MB", target=1),
    ]


def run(seed=0, cases=CASES):
    results = []
    for case in cases:
        name, _, rows = case.partition(":")
        results += parquet_case(name, int(rows or 5_000_000), seed)
    return results


if __name__ == "__main__":
    main(run)
