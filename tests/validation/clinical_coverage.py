"""Coverage under the defaults: `python -m tests.validation.clinical_coverage [REPLICATES]`.

Ordinal and negative binomial outcomes are simulated from a known truth, with a treatment and three
covariates. Each line gives how often the 95% intervals of the posterior and of the MLE hold the
treatment's effect, the first covariate's slope, and the first cutpoint or the shape. For the
ordinal family it adds the posterior's coverage of all cutpoints and of the probabilities in
one row, and how often the check of proportional odds raises a false alarm.
"""

import sys
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesreg as br

EFFECT = 0.6
# Rows, the first covariate's slope, and the cutpoints, or the mean and the shape.
ORDINAL = {
    "five categories": (80, 0.8, [-1.5, -0.3, 0.8, 2]),
    "rare categories": (60, 0.8, [-3, -0.2, 0, 1.5, 3.5]),
    "twenty categories": (60, 0.8, np.linspace(-3, 3, 19)),
    "half on the floor": (60, 0.8, np.linspace(0.3, 4, 19)),
    "unused ends": (60, 0.8, np.linspace(-6, 6, 19)),
    "a strong predictor": (100, 2.5, [-4, -1.5, 0.5, 2, 4.5]),
    "many rows": (600, 0.8, [-1.5, -0.3, 0.8, 2]),
}
COUNTS = {
    "overdispersed": (60, 0.4, 8, 1.5),
    "mostly zeros": (100, 0.4, 0.5, 0.3),
    "near the Poisson": (100, 0.4, 4, 50),
}


def coverage(name, replicates, rng):
    rows, slope, *rest = (ORDINAL | COUNTS)[name]
    found = []
    for seed in range(replicates):
        data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=[*"abc"])
        data["arm"] = np.arange(rows) % 2
        eta = EFFECT * data.arm + slope * data.a
        if name in ORDINAL:
            codes = np.digitize(eta + rng.logistic(size=rows), rest[0])
            data["y"] = pd.Categorical(codes, range(len(rest[0]) + 1), ordered=True)
            family, truth = "ordinal", {"cutpoint[0|1]": rest[0][0]}
        else:
            data["y"] = rng.poisson(rng.gamma(rest[1], rest[0] * np.exp(eta) / rest[1]))
            family, truth = "negative-binomial", {"shape": rest[1]}
        model = br.Model("y ~ arm + a + b + c", data, family)
        truth, fits = pd.Series({"arm": EFFECT, "a": slope} | truth), {}
        fits["posterior"] = model.sample(seed=seed)
        with suppress(br.InputError):  # separation
            fits["MLE"] = model.mle()
        row = {"converged": fits["posterior"].converged}
        for method, fit in fits.items():
            table = fit.summary().reindex(truth.index).dropna(subset="lower")
            held = truth[table.index].between(table["lower"], table["upper"])
            row |= held.add_prefix(f"{method} ").to_dict()
        if name in ORDINAL:
            cuts = np.vstack([rest[0], fits["posterior"].vector_draws()])
            chances = np.diff(expit(cuts), prepend=0, append=1)  # where all predictors are 0
            for key, values in {"cutpoints": cuts, "probabilities": chances}.items():
                row[key] = (np.abs((values[1:] < values[0]).mean(axis=0) - 0.5) < 0.475).mean()
        if name in ORDINAL and "MLE" in fits:
            row["alarm"] = fits["MLE"].diagnostics().checks["proportional odds"].status == "caution"
        found.append(row)
    return pd.DataFrame(found).astype(float).mean()


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    for case in ORDINAL | COUNTS:
        shares = coverage(case, int(sys.argv[1]) if sys.argv[1:] else 300, generator)
        print(f"{case}: " + ", ".join(f"{k} {x:.0%}" for k, x in shares.items()), flush=True)
