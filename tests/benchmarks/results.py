"""What users do with a fit: summaries, predictions, comparisons, leave-one-out and effects.

Each call is timed after a first run, as the best of three (of one for `tall`), on the posterior
that `sample()` gives by default. "NumPy" is the plain way to the same table: one matrix of all
rows by all draws, `np.quantile` on it, and simulated outcomes for a new observation's interval.
ArviZ is handed its data ready-made. "sample()" as a peer means that no other tool does the job,
and shows what the call costs beside the fit. `million` is a logistic model with 50 predictors: it
samples on 1,000,000 rows, and predicts and cross-validates 500,000. Its peer is the time on a
tenth of the rows, times ten; memory is the peak rise in resident size during the call. `tenth`
is the same at a tenth of the size, and runs only on request.

`linear` has 100,000 rows and 50 predictors, `classes` 50 classes with 1,000 rows and 3 predictors,
and `pairs` 300 rows with 100 predictors and all their products: 5,050 terms. The last two time
each call once, after the same calls on a small model.
"""

import signal
import tempfile
import threading
import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd
import psutil
import statsmodels.api as sm
import statsmodels.formula.api as smf

import bayesreg as br
from bayesreg.families import Parameters
from bayesreg.io.to_arviz import datatree
from tests.benchmarks import workloads
from tests.benchmarks.harness import Row, main, timed

CASES = ("titanic", "diabetes", "small-poisson", "small-robust", "wide", "tall")
CASES += ("linear", "classes", "pairs", "million")
PATIENCE = 3  # seconds, for a report or a table of effects
TALL_ROWS_PREDICTED = 10_000


def as_table(workload):
    columns = [f"x{j}" for j in range(workload.X.shape[1])]
    return pd.DataFrame(workload.X, columns=columns).assign(y=workload.y)


def problem(case, seed):
    """The formula, the training rows, the rows to predict and the family."""
    if case == "titanic":
        data = br.datasets.titanic().dropna(subset="age")
        train, test = data[data.split == "train"], data[data.split == "test"]
        return "survived ~ age + sex + C(pclass)", train, test, "logistic"
    if case == "diabetes":
        data = br.datasets.diabetes()
        predictors = " + ".join(data.columns.drop("progression"))
        return f"progression ~ {predictors}", data, data, "linear"
    workload = workloads.make(
        {"wide": "wide-linear", "tall": "tall-logistic"}.get(case, case), seed
    )
    data = as_table(workload)
    formula = "y ~ " + " + ".join(data.columns[:-1])
    return formula, data, data.head(TALL_ROWS_PREDICTED), workload.family


def plain_prediction(post, X):
    coefs, sigmas = post.parameter_draws()
    eta = coefs[:, 0] + X @ coefs[:, 1:].T
    means = post.family.mean(eta)
    columns = [means.mean(axis=1), *np.quantile(means, [0.025, 0.975], axis=1)]
    if post.family.name != "logistic":
        outcomes = post.family.simulate(np.random.default_rng(0), Parameters(eta, sigmas))
        columns += [*np.quantile(outcomes, [0.025, 0.975], axis=1)]
    return columns


def plain_log_density(post, X, y):
    coefs, sigmas = post.parameter_draws()
    logs = post.family.log_density(y[:, None], Parameters(coefs[:, 0] + X @ coefs[:, 1:].T, sigmas))
    return np.log(np.exp(logs).mean(axis=1))


def posterior_calls(post, test, with_arviz_loo):
    """For each job: our call, the peer's call and the peer's name."""
    block, tree = post.encoder.encode(test, outcome=True).block, datatree(post, with_arviz_loo)
    return {
        # A copy has not yet cached its convergence diagnostics.
        "summary": (lambda: replace(post).summary(), lambda: arviz_stats.summary(tree), "ArviZ"),
        "predict": (lambda: post.predict(test), lambda: plain_prediction(post, block.X), "NumPy"),
        "predictive log density": (
            lambda: post.predictive(test).logpdf(block.y),
            lambda: plain_log_density(post, block.X, block.y),
            "NumPy",
        ),
        "loo": (post.loo, with_arviz_loo and (lambda: arviz_stats.loo(tree)), "ArviZ"),
        "marginal effects": (post.marginal_effects, None, ""),
    }


def mle_calls(mle, formula, train, test):
    theirs = {
        "linear": sm.families.Gaussian,
        "logistic": sm.families.Binomial,
        "poisson": sm.families.Poisson,
    }
    peer = smf.glm(formula, train, family=theirs[mle.family.name]()).fit()
    return {
        "MLE predict": (
            lambda: mle.predict(test),
            lambda: peer.get_prediction(test).summary_frame(),
            "statsmodels",
        ),
        "MLE marginal effects": (
            mle.marginal_effects,
            lambda: peer.get_margeff(dummy=True),
            "statsmodels",
        ),
    }


def everyday(case, seed):
    formula, train, test, family = problem(case, seed)
    model = br.Model("y ~ ." if case == "wide" else formula, train, family=family)
    model.sample(seed=seed, progress=False)
    repeats = 1 if case == "tall" else 3
    fitting, post = timed(lambda: model.sample(seed=seed, progress=False), repeats)
    calls = posterior_calls(post, test, with_arviz_loo=case != "tall")
    if case != "wide":
        fits = {"MLE": model.mle(), "Bayes": post}
        calls["compare"] = (lambda: br.compare(fits, test), None, "")
        if family != "robust":
            calls |= mle_calls(fits["MLE"], formula, train, test)
    for job, (ours, theirs, name) in calls.items():
        seconds = timed(ours, repeats)[0]
        peer = timed(theirs, 1 if case == "wide" else repeats)[0] if theirs else fitting
        remark = f"{seconds / fitting:.2g} times sample()" if theirs and "MLE" not in job else ""
        target = 0.5 if (case, job) == ("tall", "loo") else None
        name = name if theirs else "sample()"
        yield Row(f"{case}: {job}", seconds, peer, name, target=target, remark=remark)


def linear_loo(seed):
    model = br.Model("y ~ .", as_table(workloads.make("tall-linear", seed)))
    fitting, post = timed(lambda: model.sample(seed=seed, progress=False))
    # A copy has not yet cached its convergence diagnostics.
    yield Row("linear: loo", timed(lambda: replace(post).loo())[0], fitting, "sample()", target=0.5)


def many_classes(rng, classes=50):
    X = rng.standard_normal((1000, 3))
    y = np.argmax(X @ rng.normal(0, 0.5, (3, classes)) + rng.gumbel(size=(1000, classes)), axis=1)
    return br.Model("y ~ .", pd.DataFrame(X).add_prefix("x").assign(y=y), family="multinomial")


def many_pairs(rng, predictors=100):
    table = pd.DataFrame(rng.standard_normal((300, predictors))).add_prefix("x")
    y = table.x0 * table.x1 + table.x2 + rng.standard_normal(len(table))
    return br.Model(f"y ~ ({' + '.join(table)})^2", table.assign(y=y))


def many_coefficients(case, model_of, seed):
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        for model in model_of(rng, 3), model_of(rng):
            fitting, post = timed(partial(model.sample, seed=seed, progress=False), 1)
            report = partial(post.report, Path(folder) / "report.html")
            calls = {"report": report, "marginal effects": post.marginal_effects}
            times = {job: timed(call, 1)[0] for job, call in calls.items()}
    for job, seconds in times.items():
        remark = f"{seconds / fitting:.2g} times sample()"
        yield Row(f"{case}: {job}", seconds, PATIENCE, "the limit", target=1, remark=remark)


def watched(call):
    """The seconds, the peak rise in resident megabytes, and the result."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    seconds, result = timed(call, 1)
    done.set()
    return seconds, (max(sizes) - sizes[0]) / 1e6, result


def seconds_to_stop(call, delay=0.3):
    """How long after a Ctrl-C the call gives up."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.perf_counter()
    signal.setitimer(signal.ITIMER_REAL, delay)
    try:
        call()
    except KeyboardInterrupt:
        return time.perf_counter() - start - delay
    signal.setitimer(signal.ITIMER_REAL, 0)
    return None


def at_scale(rows, seed):
    X, y, *_ = workloads.make("tall-logistic", seed, rows=rows)

    def sampling(n):
        model = br.Model.from_arrays(X[:n], y[:n])
        return lambda: model.sample(seed=seed, progress=False)

    half, few = sampling(rows // 2)(), sampling(rows // 20)()
    jobs = {
        f"sample {rows:,}": (sampling(rows), sampling(rows // 10)),
        f"predict {rows // 2:,}": (
            lambda: half.predict(X[rows // 2 :]),
            lambda: half.predict(X[-rows // 20 :]),
        ),
        f"loo {rows // 2:,}": (half.loo, few.loo),
    }
    for job, (call, smaller) in jobs.items():
        seconds, peak, _ = watched(call)
        yield Row(f"{job} x 50", seconds, 10 * timed(smaller, 1)[0], "linear growth")
        yield Row(f"{job} x 50: memory", peak, 1000, "the limit", unit="MB", target=1)
        if (stopping := seconds_to_stop(call)) is not None:
            yield Row(f"{job} x 50: Ctrl-C", stopping, 1, "the limit", target=1)


def run(seed, cases=CASES):
    special = {
        "linear": linear_loo,
        "classes": partial(many_coefficients, "classes", many_classes),
        "pairs": partial(many_coefficients, "pairs", many_pairs),
        "million": partial(at_scale, 1_000_000),
        "tenth": partial(at_scale, 100_000),
    }
    warnings.filterwarnings("ignore", "Estimated shape parameter")  # ArviZ, on the wide case
    return [row for case in cases for row in special.get(case, partial(everyday, case))(seed)]


if __name__ == "__main__":
    main(run)
