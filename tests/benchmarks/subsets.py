"""Best subset beside R's leaps, and projection predictive selection beside R's projpred.

Best subset: 500 rows and 40 predictors, the best subset of every size. leaps runs
`regsubsets(method="exhaustive")`, and both sides must find the same residual sums of squares. The
outcome depends on ten predictors, or on none; the predictors are independent, or correlated 0.9
with their neighbours. The logistic case has 20 predictors and no peer.

Projection: the depression study sample (183 x 53) with normal(0, 0.3) slopes on the standardised
predictors. Both sides start from a finished posterior, refit it with 4,000 draws in each of 5
folds, search forward to 10 terms in every fold and on all rows, and project the mean prediction
(`nclusters = nclusters_pred = 1`). projpred runs once, with rstanarm's chains on all cores.

Ours is the shortest of three runs, after compiling. R's start-up and reading are not timed.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import bayesreg as br
from bayesreg.machine import cores
from tests.benchmarks.harness import Row, main, timed
from tests.benchmarks.workloads import make

SUBSETS = {
    "signal": (0.0, True),
    "noise": (0.0, False),
    "correlated-signal": (0.9, True),
    "correlated-noise": (0.9, False),
}
CASES = (*SUBSETS, "logistic", "projection")

LEAPS = """
library(leaps)
seconds <- system.time(found <- regsubsets(y ~ ., data, nvmax = 40, method = "exhaustive"))
cat(seconds[["elapsed"]], summary(found)$rss)
"""
PROJPRED = """
library(rstanarm); library(projpred); options(mc.cores = {cores})
fit <- stan_glm(reformulate(setdiff(names(data), "y"), "y"), binomial(), data,
                prior = normal(0, 0.3), seed = {seed}, refresh = 0)
invisible(capture.output(seconds <- system.time(found <- cv_varsel(
    fit, method = "forward", cv_method = "kfold", K = 5, nterms_max = 10,
    nclusters = 1, nclusters_pred = 1, verbose = FALSE, seed = {seed}))))
cat(seconds[["elapsed"]], solution_terms(found))
"""


def in_r(variable, code, data):
    """Run R code on a table; give the seconds that it prints first, and the words after them."""
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "data.csv"), index=False)
        Path(folder, "peer.R").write_text('data <- read.csv("data.csv")' + code)
        command = [os.environ.get(variable, "Rscript"), "peer.R"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    seconds, *words = done.stdout.splitlines()[-1].split()
    return float(seconds), words


def linear_subsets(case, seed):
    correlation, signal = SUBSETS[case]
    X, y = make("medium-linear", seed, rows=500, columns=40, correlation=correlation)[:2]
    y = y if signal else np.random.default_rng(seed).normal(size=500)
    seconds, fit = timed(lambda: br.Model.from_arrays(X, y).best_subset())
    peer, squares = in_r("RSCRIPT", LEAPS, pd.DataFrame(X).assign(y=y))
    ours = fit.candidates["deviance"].reindex(range(1, 41)).ffill()
    np.testing.assert_allclose(ours, np.array(squares, float), rtol=1e-5)
    return Row(f"best subset, 500 x 40, {case}", seconds, peer, "leaps")


def logistic_subsets(seed):
    X, y = make("small-logistic", seed, rows=500, columns=20)[:2]
    seconds, _ = timed(lambda: br.Model.from_arrays(X, y).best_subset())
    return Row("best subset, 500 x 20, logistic", seconds)


def projection(seed):
    study = br.datasets.depression().query("split == 'study'")
    X = study.drop(columns=["seqn", "split", "treated"])
    data = ((X - X.mean()) / X.std(ddof=0)).assign(y=study.treated)
    post = br.Model("y ~ .", data, prior=br.Gaussian(scale=0.3)).sample(seed=seed)
    seconds, selection = timed(lambda: post.select(max_size=10, folds=5))
    code = PROJPRED.format(cores=cores(), seed=seed)
    peer, ranking = in_r("RSCRIPT_PROJPRED", code, data)
    remark = f"{len(set(ranking) & set(selection.ranking))} of the first 10 terms agree"
    return Row("select(), depression study", seconds, peer, "projpred", "s", 10, remark)


def run(seed, cases=CASES):
    others = {"logistic": logistic_subsets, "projection": projection}
    return [linear_subsets(case, seed) if case in SUBSETS else others[case](seed) for case in cases]


if __name__ == "__main__":
    main(run)
