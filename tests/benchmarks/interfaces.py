"""Whole jobs, through the command line, files and scikit-learn.

- `help`: the wall time of `python -m bayesreg --help`, beside the limit of 0.3 s.
- `csv`: from a CSV file of 1,000,000 rows (ten numbers, a factor, some gaps) to the printed MLE,
  beside `pandas.read_csv` and the statsmodels formula interface: first within a running process,
  then as a whole command with its imports.
- `storage`: saving and loading the Titanic posterior, beside ArviZ's netCDF of the same draws.
- `estimators`: `fit` and `predict`, beside the scikit-learn estimator for the same job.
- `script`: a new process from import to the printed summary of the Titanic posterior, beside
  the same in Bambi with its defaults. The first run has empty Numba and PyTensor caches, and is
  timed once. Python's own bytecode is compiled beforehand, as an installer does.

All other times are the best of three, after a run that fills the caches.
"""

import os
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import bayesreg as br
from tests.benchmarks import workloads
from tests.benchmarks.harness import Row, main, timed

FORMULA = "survived ~ age + sex + C(pclass)"
TITANIC = Path(br.__file__).parent / "datasets" / "titanic.csv"
OUR_SCRIPT = f"""
import bayesreg as br
data = br.datasets.titanic()
print(br.Model({FORMULA!r}, data[data.split == "train"]).sample(seed=1).summary())
"""
BAMBI_SCRIPT = f"""
import arviz, bambi, pandas
data = pandas.read_csv({str(TITANIC)!r})
model = bambi.Model({FORMULA!r}, data[data.split == "train"], family="bernoulli", dropna=True)
print(arviz.summary(model.fit(random_seed=1)))
"""
STATSMODELS_SCRIPT = """
import sys, pandas, statsmodels.formula.api as smf
print(smf.logit(sys.argv[2], pandas.read_csv(sys.argv[1])).fit().summary())
"""


def python(*arguments, **variables):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, env=environment, check=True, capture_output=True)


def warm(call):
    call()
    return timed(call)[0]


def help_text(seed, folder):
    yield Row("--help", warm(partial(python, "-m", "bayesreg", "--help")), 0.3, "limit", target=1)


def large_csv(seed, folder):
    import statsmodels.formula.api as smf

    data = workloads.make("tall-logistic", seed, rows=1_000_000, columns=10, signals=5)
    table = pd.DataFrame(data.X.round(5)).add_prefix("x")
    table["site"] = np.random.default_rng(seed).choice(["north", "south", "west"], len(table))
    table.loc[::50, "x1"] = np.nan
    file, formula = folder / "large.csv", "y ~ " + " + ".join(table)
    table.assign(y=data.y.astype(int)).to_csv(file, index=False)
    peer = "pandas + statsmodels"
    for family, fit in (("linear", smf.ols), ("logistic", smf.logit)):
        quiet = {"disp": 0} if family == "logistic" else {}
        ours = warm(lambda f=family: str(br.Model(formula, br.read_table(file), f).mle()))
        theirs = warm(lambda f=fit, q=quiet: str(f(formula, pd.read_csv(file)).fit(**q).summary()))
        yield Row(f"CSV to {family} MLE", ours, theirs, peer, target=1)
    ours = warm(partial(python, "-m", "bayesreg", "fit", file, formula, "--method", "mle"))
    theirs = warm(partial(python, "-c", STATSMODELS_SCRIPT, file, formula))
    yield Row("CSV to logistic MLE, whole command", ours, theirs, peer, target=1)
    ours, theirs = warm(partial(br.read_table, file)), warm(partial(pd.read_csv, file))
    yield Row("CSV, reading alone", ours, theirs, "pandas")


def storage(seed, folder):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import arviz

    post = br.Model(FORMULA, br.datasets.titanic()).sample(seed=seed)
    ours, theirs, draws = folder / "ours.nc", str(folder / "theirs.nc"), post.to_arviz()

    def arviz_load():
        opened = arviz.from_netcdf(theirs)
        opened.posterior["coef"].load()
        opened.close()

    yield Row(
        "save", warm(partial(post.save, ours)), warm(partial(draws.to_netcdf, theirs)), "ArviZ"
    )
    yield Row("load", warm(partial(br.load, ours)), warm(arviz_load), "ArviZ")


def estimators(seed, folder):
    from sklearn.linear_model import BayesianRidge, LassoCV, LogisticRegression

    from bayesreg.estimators import BayesianLinearRegression, BayesianLogisticRegression

    for size in ("small", "tall"):
        linear = workloads.make("medium-linear" if size == "small" else "tall-linear", seed)
        logistic = workloads.make(f"{size}-logistic", seed)
        ridge = BayesianLogisticRegression(lam=1 / len(logistic.y), method="map")
        for job, data, ours, theirs in (
            ("linear posterior", linear, BayesianLinearRegression(), BayesianRidge()),
            (
                "LASSO by CV",
                linear,
                BayesianLinearRegression("laplace", method="map"),
                LassoCV(cv=10),
            ),
            ("logistic ridge", logistic, ridge, LogisticRegression()),
        ):
            times = [
                warm(lambda e=each, d=data: e.fit(d.X, d.y).predict(d.X)) for each in (ours, theirs)
            ]
            remark = "the peer optimises lambda and sigma" * isinstance(theirs, BayesianRidge)
            yield Row(f"estimator: {job}, {size}", *times, type(theirs).__name__, remark=remark)


def script(seed, folder):
    times = []
    for name, code, imports in (
        ("ours", OUR_SCRIPT, "import bayesreg.model, bayesreg.formula.from_formula"),
        ("bambi", BAMBI_SCRIPT, "import arviz, bambi"),
    ):
        python("-c", imports)
        caches = {"NUMBA_CACHE_DIR": str(folder / name / "numba")}
        caches["PYTENSOR_FLAGS"] = f"base_compiledir={folder / name / 'pytensor'}"
        call = partial(python, "-c", code, **caches)
        times.append((timed(call, 1)[0], timed(call)[0]))
    first, later = zip(*times, strict=True)
    yield Row("Titanic script", *later, "Bambi", target=3)
    yield Row("Titanic script, first run ever", *first, "Bambi", target=2)


CASES = {
    "help": help_text,
    "csv": large_csv,
    "storage": storage,
    "estimators": estimators,
    "script": script,
}


def run(seed, cases=CASES):
    with TemporaryDirectory() as folder:
        return [row for case in cases for row in CASES[case](seed, Path(folder))]


if __name__ == "__main__":
    main(run)
