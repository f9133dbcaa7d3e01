"""Generated formulas against R: `python -m tests.validation.formulas [COUNT [SEED]]`.

Needs `Rscript` on the PATH. For each formula the columns must span what R's `model.matrix` spans,
and `mle()` must give the fitted values of `lm`.

R codes a factor by contrasts whenever the rest of its term lies inside an earlier term, as in
`x:z + x:a`. Its fit can then change with the reference level. Where it does, our columns must span
R's under both orders of the levels.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.linalg

import bayesreg as br

FACTORS = ["a", "b", "c", "male", "smoker", "I(x > 0)"]
NUMBERS = ["x", "z", "log(w)", "I(z^2)", "poly(w, 2)", "scale(v)", "ns(v, df=3)", "bs(u, df=4)"]
BOUNDED = [
    f"{spline}({name}, df={df})"
    for spline, dfs in {"bs": (6, 7, 9), "ns": (4, 5, 7)}.items()
    for df in dfs
    for name in ("bottom", "top", "both")
] + [f"bs({name}, df={df})" for name in ("low", "high") for df in (4, 6)]
SHAPES = """A|A:B|A * B|A / B|A %in% B|A:B:C|A * B * C|A / B / C|(A + B) / C|A / (B + C)
    |(A + B) %in% C|A %in% (B + C)|A * B %in% C|A %in% B:C|(A + B + C)^2|A * B - A|(A + B):C"""

R_CODE = """
library(splines)
options(warn = -1)
setwd(commandArgs(TRUE))
d <- read.csv("table.csv", stringsAsFactors = TRUE)
formulas <- readLines("formulas.txt")
for (k in seq_along(formulas)) {
  f <- as.formula(formulas[k])
  options(contrasts = c("contr.treatment", "contr.poly"))
  writeBin(c(fitted(lm(f, d)), model.matrix(f, d), use.names = FALSE), paste0(k, ".first"))
  options(contrasts = c("contr.SAS", "contr.poly"))
  writeBin(as.vector(model.matrix(f, d)), paste0(k, ".last"))
}
"""


def make_table(rng, rows=600):
    table = pd.DataFrame({name: rng.normal(size=rows) for name in "xzvuy"})
    return table.assign(
        w=rng.uniform(1, 5, rows),
        a=rng.choice(["p", "q", "r"], rows),
        b=rng.choice(["s", "t"], rows),
        c=rng.choice(["k", "l", "m"], rows),
        male=rng.random(rows) < 0.5,
        smoker=rng.random(rows) < 0.4,
        bottom=np.maximum(rng.normal(size=rows), -0.3),
        top=np.minimum(rng.normal(size=rows), 0.3),
        low=np.maximum(rng.normal(size=rows), 1),
        high=np.minimum(rng.normal(size=rows), -1),
        both=np.clip(rng.normal(size=rows), -0.5, 0.5),
    )


def make_formula(rng):
    pool = [*rng.choice(FACTORS, 3, replace=False), *rng.choice(NUMBERS, 2, replace=False)]
    parts = ["0"] * (rng.random() < 0.2)
    for shape in rng.choice(SHAPES.split("|"), rng.integers(1, 3)):
        names = dict(zip(map(ord, "ABC"), rng.permutation(pool), strict=False))
        parts.append(shape.strip().translate(names))
    return "y ~ " + " + ".join(parts)


def spans(basis, X):
    return np.abs(X - basis @ (basis.T @ X)).max() < 1e-7 * np.abs(X).max()


def verdict(formula, table, folder, k):
    first, last = (
        np.fromfile(folder / f"{k}.{order}").reshape(-1, len(table)).T
        for order in ("first", "last")
    )
    fitted, first = first[:, 0], first[:, 1:]
    fit = br.Model(formula, table).mle()
    X = fit.problem.design.rows.X
    X = np.c_[np.ones((len(X), int(fit.encoder.intercept))), X]
    ours, theirs = (scipy.linalg.orth(matrix, 1e-11) for matrix in (X, first))
    if not (spans(ours, first) and spans(ours, last)):
        return "DIFFERENT"
    if not spans(theirs, last):
        return "R's fit depends on the reference level, and ours spans both"
    same = spans(theirs, X) and np.allclose(fit.predict(table)["mean"], fitted, atol=1e-6)
    return "the same" if same else "DIFFERENT"


def main(count=500, seed=0):
    rng = np.random.default_rng(seed)
    table, formulas = make_table(rng), dict.fromkeys(f"y ~ {spline}" for spline in BOUNDED)
    while len(formulas) < count:
        formulas[make_formula(rng)] = None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        words = {flag: np.where(table[flag], "TRUE", "FALSE") for flag in ("male", "smoker")}
        table.assign(**words).to_csv(folder / "table.csv", index=False)
        (folder / "formulas.txt").write_text("\n".join(formulas) + "\n")
        (folder / "fit.R").write_text(R_CODE)
        subprocess.run(["Rscript", folder / "fit.R", name], check=True)
        found = {f: verdict(f, table, folder, k) for k, f in enumerate(formulas, 1)}
    for formula in (f for f, result in found.items() if result == "DIFFERENT"):
        print(f"differs: {formula}")
    for result, times in Counter(found.values()).items():
        print(f"{times:5} {result}")
    return "DIFFERENT" in found.values()


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
