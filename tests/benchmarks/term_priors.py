"""What a prior for one term costs, in effective draws for each second of CPU time.

The peer is the same model without that prior, timed in turns, from arrays to a checked `Posterior`.
The prior is as wide as the term's likelihood, and its centre lies one such sd from the estimate.
It may cost a fifth of the speed, so the target is a lead of 0.8.
"""

import time
from itertools import product

import numpy as np

import bayesreg as br
from tests.benchmarks.harness import Row, main
from tests.benchmarks.posterior import least_ess
from tests.benchmarks.workloads import make

SIZES = {"tiny": (40, 5), "small": (500, 10), "large": (20_000, 30)}
COMMON = {"default": None, "learned": br.Gaussian(), "learned-laplace": br.Laplace()}
CASES = [":".join(names) for names in product(SIZES, ("linear", "logistic"), COMMON)]
SECONDS, LEAST_ROUNDS = 1.5, 3


def run(seed, cases=CASES):
    for case in cases:
        size, family, common = case.split(":")
        rows, columns = SIZES[size]
        data = make("small-logistic", seed, rows=rows, columns=columns, family=family)

        def build(priors, data=data, common=common):
            return br.Model.from_arrays(data.X, data.y, data.family, COMMON[common], priors=priors)

        term = build(None).problem.design.encoder.columns[0]
        wide = br.Gaussian(scale=5)
        slope = build({term: wide}).sample(seed=seed).draws["coef"][..., 1]
        loc, sd = slope.mean() + slope.std(), slope.std()
        own = {"normal": br.Gaussian(loc=loc, scale=sd)}
        own["Laplace"] = br.Laplace(loc=loc, scale=sd / np.sqrt(2))
        choices = {"none": None} | {name: {term: prior} for name, prior in own.items()}
        engines = {name: build(each).sample(seed=seed).engine for name, each in choices.items()}
        ess, seconds, rounds = dict.fromkeys(choices, 0.0), dict.fromkeys(choices, 0.0), 0
        while sum(seconds.values()) < SECONDS or rounds < LEAST_ROUNDS:
            rounds += 1
            for name, priors in choices.items():
                start = time.process_time()
                post = build(priors).sample(seed=seed + rounds)
                seconds[name] += time.process_time() - start
                ess[name] += least_ess(post.draws)
        for name in own:
            ours, plain = ess[name] / seconds[name], ess["none"] / seconds["none"]
            remark = f"{engines[name]}, {seconds[name] / rounds:.2g} s"
            yield Row(f"{case}, {name}", ours, plain, engines["none"], "ESS/s", 0.8, remark)


if __name__ == "__main__":
    main(run)
