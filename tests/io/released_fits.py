"""One saved fit for each kind of fit, family, prior and transform.

Run as a script under a released version, it writes that format's fixtures:

    python tests/io/released_fits.py tests/data/format-1
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

import bayesreg as br

TABLE = pd.read_csv(Path(__file__).parents[1] / "data" / "patients.csv")
TABLE["stage"] = pd.Categorical(TABLE.stage, ["low", "mid", "high"], ordered=True)
X = TABLE[["age", "dose", "hour"]].to_numpy()
FUNCTIONS = {"wave": np.sin}
ATTRIBUTES = """n dropped notes tuned_by method lam df observations sigma deviance null_deviance
    log_likelihood aic aliases converged iterations selected seed engine""".split()  # noqa: SIM905


def model(formula, **options):
    return br.Model(formula, TABLE, **options)


def sample(formula, prior, **options):
    return model(formula, prior=prior, **options).sample(seed=1, draws=200, chains=4)


def mle(formula, **options):
    return model(formula, **options).mle()


def mode(formula, prior, **options):
    return model(formula, prior=prior, **options).map()


FAMILIES = {
    "linear": ("score", {}),
    "robust": ("score", {"family": br.Robust(df=3)}),
    "logistic": ("ill", {}),
    "binomial": ("cured", {"trials": "treated"}),
    "poisson": ("falls", {"family": "poisson", "offset": "log_days"}),
    "multinomial": ("site", {"family": "multinomial"}),
    "one-vs-all": ("site", {"family": "one-vs-all"}),
}
FORMULAS = {
    "elementwise": "log(days) ~ log(age) + sqrt(dose) + I(age > 50) + np.arcsinh(hour) + wave(age)",
    "scalings": "score ~ scale(age) + center(dose) + standardize(hour)",
    "polynomials": "score ~ poly(age, 3) + poly(dose, 2, raw=True)",
    "b-splines": "score ~ bs(age, df=5) + bs(dose, knots=[2, 4], degree=2)",
    "b-spline-on-a-floor": "score ~ bs(floored, df=6)",
    "cubic-splines": "score ~ cr(age, df=4) + cc(hour, df=3)",
    "treatment": "score ~ C(site, Treatment('north')) + C(sex, levels=['m', 'f']) + stage",
    "contrasts": "score ~ C(site, Sum) + C(stage, Poly) + C(sex, Helmert) + C(ward, Diff)",
    "contrast-matrix": "score ~ C(site, [[1, 0], [0, 1], [-1, -2]])",
    "interactions": "score ~ sex * age + site:dose + `body mass`",
    "nested": "score ~ smoker / age + dose %in% sex",
    "no-intercept": "score ~ 0 + site + age",
    "intercept-only": "score ~ 1",
    "aliased": "score ~ age + dose + I(age + dose)",
    "cbind": "cbind(cured, treated - cured) ~ dose + gappy",
}
CASES = {
    **{
        f"{name}-{kind}": partial(make, f"{y} ~ age + sex", **options)
        for name, (y, options) in FAMILIES.items()
        for kind, make in {
            "mle": mle,
            "lasso": partial(mode, prior=br.Laplace(lam=0.02)),
            "posterior": partial(sample, prior=br.Gaussian()),
        }.items()
    },
    **{name: partial(mle, text, functions=FUNCTIONS) for name, text in FORMULAS.items()},
    "offset-term": lambda: mle("falls ~ age + offset(log(days))", family="poisson"),
    "event": lambda: mle("sex ~ age", event="f"),
    "frequencies": lambda: mle("score ~ age", weights="treated"),
    "fractional-weights": lambda: mle("score ~ age", weights="dose"),
    "known-sigma": lambda: mle("score ~ age", sigma=2.0),
    "firth": lambda: model("ill ~ age + site").mle(firth=True),
    "gradient-descent": lambda: model("score ~ age").mle("gd"),
    "ridge-cv": lambda: mode("score ~ age + dose", br.Gaussian(), folds=5, cv_seed=3),
    "ridge-scale": lambda: mode("score ~ age + dose", br.Gaussian(scale=0.5, loc=0.1)),
    "elastic-net": lambda: mode("ill ~ age + dose", br.ElasticNet(l1_ratio=[0.2, 0.8], lam="cv")),
    "grouped-folds": lambda: mode(
        "score ~ age + dose", br.Laplace(lam="cv-1se"), folds=br.Folds(3, groups="ward", repeats=2)
    ),
    "penalty-factors": lambda: mode(
        "score ~ age + site", br.Laplace(lam=0.1), penalty_factors={"age": 0}, standardize=False
    ),
    "best-subset": lambda: model("score ~ age + dose + site").best_subset(),
    "unit-weights": lambda: model("score ~ age + dose + hour").unit_weights(),
    "laplace-posterior": lambda: sample("score ~ age + dose", br.Laplace(), sigma=br.HalfCauchy(2)),
    "tuned-posterior": lambda: sample("ill ~ age + dose", br.ElasticNet(lam="cv")),
    "horseshoe-posterior": lambda: sample("score ~ age + dose + hour", br.Horseshoe(relevant=1)),
    "flat-posterior": lambda: sample(
        "score ~ age", br.Flat(), sigma=br.HalfNormal(5), intercept=br.Gaussian(scale=9, loc=1)
    ),
    "unconverged-posterior": lambda: model("ill ~ age", prior=br.Gaussian()).sample(20, 2, 1),
    "prior-predictive": lambda: model("score ~ age", prior=br.Gaussian()).prior_predictive(100, 1),
    "projection": lambda: sample("score ~ age + dose + hour", br.Gaussian()).select().submodel(1),
    "arrays": lambda: br.Model.from_arrays(X, TABLE.score, weights=TABLE.treated).mle(),
    "arrays-sparse": lambda: br.Model.from_arrays(
        scipy.sparse.csr_array(X), TABLE.ill, prior=br.Laplace(lam=0.01)
    ).map(),
}
# The others are saved without their rows.
WITH_ROWS = {*list(CASES)[::2], "grouped-folds", "arrays", "arrays-sparse", "fractional-weights"}


def new_rows(name):
    return X[:6] if name.startswith("arrays") else TABLE[:6]


def observed(fit, name):
    """What a fit holds and predicts, as JSON."""
    held = {key: getattr(fit, key) for key in ATTRIBUTES if hasattr(fit, key)}
    predicted = fit.predict(new_rows(name)).select_dtypes("number")
    found = {"kind": type(fit).__name__, "prior": repr(fit.settings.prior), **held}
    found |= {"coef": fit.coef.to_dict(), "predict": predicted.to_dict("list")}
    found["draws"] = {key: float(x.mean()) for key, x in getattr(fit, "draws", {}).items()}
    return json.loads(json.dumps(found, default=lambda x: x.item()))


if __name__ == "__main__":
    folder, expected = Path(sys.argv[1]), {}
    for name, make in CASES.items():
        fit = make()
        fit.save(folder / f"{name}.nc", rows=name in WITH_ROWS)
        expected[name] = observed(fit, name)
    lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in expected.items())
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
