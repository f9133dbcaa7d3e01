"""How often default 95% intervals cover a row, and its mean, in known and in new groups.

Run `python -m tests.validation.group_coverage [mle|sample] [replicates]`.
"""

import sys

import numpy as np
import pandas as pd

import bayesreg as br

# name: formula, family, groups, training rows in each
DESIGNS = {
    "slopes": ("y ~ x + (1 + x | g)", "linear", 20, 6),
    "five centres": ("y ~ x + (1 | g)", "linear", 5, 40),
    "crossed": ("y ~ x + (1 | g) + (1 | h)", "linear", 20, 6),
    "smooth": ("y ~ s(x) + (1 | g)", "linear", 20, 8),
    "counts": ("y ~ x + (1 | g)", "poisson", 20, 6),
}


def coverage(rng, method, formula, family, groups, size):
    """The second half of the groups has no training rows."""
    g = np.r_[np.repeat(np.arange(groups), size), np.arange(2 * groups)]
    x, h = rng.uniform(-2, 2, g.size), rng.integers(8, size=g.size)
    eta = np.sin(2 * x) if "s(" in formula else x / 2
    eta = eta + rng.normal(size=2 * groups)[g] + ("| h" in formula) * rng.normal(size=8)[h]
    eta += ("x |" in formula) * x * rng.normal(0, 0.5, 2 * groups)[g]
    mean = eta if family == "linear" else np.exp(2 + eta)
    y = rng.normal(mean, 0.7) if family == "linear" else rng.poisson(mean)
    table = pd.DataFrame({"y": y, "x": x, "g": g, "h": h, "truth": mean})
    model, new = br.Model(formula, table[: groups * size], family=family), table[groups * size :]
    found = (model.mle() if method == "mle" else model.sample(seed=1)).predict(new)
    covered = {
        "y": new.y.between(found["lower"], found["upper"]),
        "mean": new.truth.between(found["mean_lower"], found["mean_upper"]),
    }
    return pd.DataFrame(covered).groupby(np.where(new.g < groups, "known", "new")).mean().stack()


def main(method="mle", replicates=200):
    rng, rows = np.random.default_rng(16), {}
    for name, design in DESIGNS.items():
        found = pd.DataFrame([coverage(rng, method, *design) for _ in range(int(replicates))])
        rows[name] = pd.concat([found.mean(), pd.Series({("largest", "se"): found.sem().max()})])
    print(pd.DataFrame(rows).T.round(3))


if __name__ == "__main__":
    main(*sys.argv[1:])
