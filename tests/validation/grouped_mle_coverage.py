"""How often the MLE's 95% intervals cover the truth in trials with repeated measures.

Two arms have four visits each, and a tenth of the visits are missed.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesreg as br

TRUTH = np.array([0.0, 0.5, -0.2, -0.15])
SLOPES, INTERCEPTS = "(visit | person)", "(1 | person)"
DESIGNS = [
    ("linear", 40, SLOPES, False),
    ("linear", 12, SLOPES, False),
    ("linear", 12, SLOPES, True),
    ("logistic", 100, INTERCEPTS, False),
    ("poisson", 40, SLOPES, False),
    ("robust", 40, SLOPES, False),
    ("gamma", 40, SLOPES, False),
]
OUTCOMES = {
    "linear": lambda rng, eta: rng.normal(eta),
    "logistic": lambda rng, eta: rng.binomial(1, expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "robust": lambda rng, eta: eta + rng.standard_t(4, eta.size),
    "gamma": lambda rng, eta: rng.gamma(3, np.exp(eta) / 3),
}


def trial(rng, family, people, terms):
    person, visit = np.divmod(np.arange(4 * people), 4)
    arm = person % 2
    eta = TRUTH @ [np.ones(arm.size), arm, visit, arm * visit] + rng.normal(size=people)[person]
    eta += (terms == SLOPES) * rng.normal(0, 0.3, people)[person] * visit
    columns = {"y": OUTCOMES[family](rng, eta), "arm": arm, "visit": visit, "person": person}
    return pd.DataFrame(columns)[rng.random(arm.size) > 0.1]


def main(repeats=300):
    rng = np.random.default_rng(0)
    for family, people, terms, reml in DESIGNS:
        covered, sds, refused = [], [], 0
        for _ in range(repeats):
            data = trial(rng, family, people, terms)
            try:
                fit = br.Model(f"y ~ arm * visit + {terms}", data, family=family).mle(reml=reml)
            except br.InputError:
                refused += 1
                continue
            table = fit.summary()
            covered.append((table["lower"] < TRUTH) & (table["upper"] > TRUTH))
            sds.append(np.r_[fit.group_level.sd[0], fit.sigma or 1])
        print(family, people, terms, "REML" * reml, f"refused {refused}", end=": ")
        print("coverage", np.mean(covered, 0).round(3), "sds, sigma", np.mean(sds, 0).round(2))


if __name__ == "__main__":
    main()
