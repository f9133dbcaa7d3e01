"""The evidence for the default prior: `python -m tests.validation.default_prior PART [COUNT]`.

coverage   how often the 95% interval holds one true effect, in COUNT replicates of each design
tables     the held-out log score on COUNT public tables, beside that of a learned scale
"""

import sys
import warnings
from itertools import islice

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesreg as br


def covariates(rng, rows, count):
    return pd.DataFrame(rng.normal(size=(rows, count))).add_prefix("x")


def counts(rows, nulls, effect, base, exposed=0.5):
    def design(rng):
        t = 1 * (np.arange(rows) < exposed * rows)
        data = covariates(rng, rows, nulls).assign(t=t, y=rng.poisson(np.exp(base + effect * t)))
        return br.Model("y ~ .", data, family="poisson"), "t", effect

    return design


def count_interaction(rng):
    g, age = np.arange(200) % 2, rng.normal(60, 8, 200)
    data = {"g": g, "age": age, "y": rng.poisson(np.exp(0.04 * g * (age - 60)))}
    return br.Model("y ~ g * age", data, family="poisson"), "g:age", 0.04


def classes(rows, nulls, effect, binary):
    def design(rng):
        t = np.arange(rows) % 2 if binary else rng.normal(size=rows)
        y = (np.outer(t, [0, 0, effect]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
        data = covariates(rng, rows, nulls).assign(t=t, y=np.array(list("abc"))[y])
        return br.Model("y ~ .", data, family="multinomial", reference="a"), "c: t", effect

    return design


def surveyed(binary):
    def design(rng):
        data = covariates(rng, 300, 3).assign(w=rng.lognormal(0, 0.7, 300) * 800)
        eta = 0.4 * data.x0
        data["y"] = rng.binomial(1, expit(eta)) if binary else eta + rng.normal(size=300)
        return br.Model("y ~ .", data, weights="w"), "x0", 0.4

    return design


def heavy_tailed(rng):
    t = np.arange(200) % 2
    data = covariates(rng, 200, 10).assign(t=t, y=0.5 * t + rng.standard_t(4, 200))
    return br.Model("y ~ .", data, family="robust"), "t", 0.5


DESIGNS = {
    "poisson-trial": counts(200, 20, 0.3, 0.5),
    "poisson-few-events": counts(300, 10, np.log(3), -2.5),
    "poisson-rare-exposure": counts(500, 10, np.log(4), -1, exposed=0.03),
    "poisson-interaction": count_interaction,
    "multinomial-trial": classes(300, 10, 0.8, binary=True),
    "multinomial-strong-slope": classes(300, 10, 1.5, binary=False),
    "robust-trial": heavy_tailed,
    "linear-survey": surveyed(binary=False),
    "logistic-survey": surveyed(binary=True),
}


def coverage(replicates=400):
    shares = []
    for name, design in DESIGNS.items():
        hits = []
        for seed in range(replicates):
            model, term, truth = design(np.random.default_rng(seed))
            rows = [fit.summary().loc[term] for fit in (model.sample(seed=seed), model.mle())]
            hits.append([row.lower <= truth <= row.upper for row in rows])
        shares.append(np.mean(hits, axis=0))
        print("{}: posterior {:.1%}, MLE {:.1%}".format(name, *shares[-1]), flush=True)
    return min(share[0] for share in shares) >= 0.9


def held_out_gap(model):
    """The default's log score less the learned Gaussian's, in five folds."""
    procedures = {"learned": model.with_prior(br.Gaussian()), "default": model}
    fits = {name: each.sample(seed=1) for name, each in procedures.items()}
    return br.benchmark(fits, folds=5).scores.loc["default", "log_score_diff"]


def table_gaps(drawn):
    from tests.validation.public_data import build

    for name, table, *outcome in drawn:
        try:
            model, _ = build(table.sample(min(len(table), 2000), random_state=0), *outcome)
            with warnings.catch_warnings(action="ignore"):
                gap = held_out_gap(model)
        except br.InputError as error:
            print(f"{name:40}refused: {error}")
            continue
        problem = model.problem
        print(f"{name:40}{problem.family.name:10}{problem.n:6.0f}{problem.size:4}{gap:8.3f}")
        yield gap


def public_tables(count=20, seed=7):
    from tests.validation.public_data import tables

    gaps = list(islice(table_gaps(tables(np.random.default_rng(seed))), count))
    print(f"mean {np.nanmean(gaps):.4f}, worst {np.nanmin(gaps):.4f}")
    return np.nanmean(gaps) > -0.015 and np.nanmin(gaps) > -0.08


if __name__ == "__main__":
    part = {"coverage": coverage, "tables": public_tables}[sys.argv[1]]
    sys.exit(not part(*map(int, sys.argv[2:])))
