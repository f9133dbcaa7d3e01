"""Time one Python peer's cross-validation: `python path_peers.py PEER DATA.npz SECONDS`.

It imports nothing of this project, because adelie needs an environment of its own. It prints its
best time, or nothing if the first run takes longer than SECONDS.
"""

import signal
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def adelie(X, y, lams, folds, family, cores):
    import adelie

    X, glm = np.asfortranarray(X), {"linear": "gaussian", "logistic": "binomial"}[str(family)]

    def fit(fold):
        likelihood = getattr(adelie.glm, glm)(y, weights=(folds != fold) / (folds != fold).sum())
        state = adelie.grpnet(X, likelihood, lmda_path=lams, early_exit=False, progress_bar=False)
        return state.betas @ X[folds == fold].T

    return lambda: list(ThreadPoolExecutor(int(cores)).map(fit, range(folds.max() + 2)))


def scikit_learn(X, y, lams, folds, family, cores):
    from sklearn.linear_model import LassoCV, LogisticRegressionCV
    from sklearn.model_selection import PredefinedSplit

    if family == "linear":
        return lambda: LassoCV(alphas=lams, cv=PredefinedSplit(folds), n_jobs=int(cores)).fit(X, y)
    options = {"l1_ratios": [1], "solver": "liblinear", "scoring": "neg_log_loss"}
    search = LogisticRegressionCV(Cs=1 / (len(y) * lams), cv=PredefinedSplit(folds), **options)
    return lambda: search.fit(X, y)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run = {"adelie": adelie, "scikit-learn": scikit_learn}[sys.argv[1]](**np.load(sys.argv[2]))
    times = []
    signal.setitimer(signal.ITIMER_REAL, float(sys.argv[3]))
    while len(times) < 3 and sum(times) < 1.5:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
        signal.setitimer(signal.ITIMER_REAL, 0)
    print(min(times))
