"""PyMC's model, sampled by nutpie's NUTS."""

import math
import warnings

import numpy as np
import nutpie

from bayesreg.machine import cores
from bayesreg.sample.engine import Output
from bayesreg.sample.pymc_model import pymc_model
from bayesreg.sample.run import DEFAULT_DRAWS, Run, checked
from bayesreg.sample.scales import implied_scale
from bayesreg.sample.target import Draws, Target

# nutpie's names for its statistics, and ArviZ's.
STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "mean_tree_accept": "acceptance_rate",
    "n_steps": "n_steps",
    "step_size": "step_size",
}


def run_nuts(target: Target, draws: int | None, chains: int | None, seed: int) -> Run:
    """One run, which is checked like any other but not extended."""
    chains, scales = chains or 4, target.scales
    with warnings.catch_warnings():
        # PyTensor and Numba comment on their own compiling, which the user cannot act on.
        warnings.simplefilter("ignore")
        trace = nutpie.sample(
            nutpie.compile_pymc_model(pymc_model(target)),
            draws=draws or math.ceil(DEFAULT_DRAWS / chains),
            tune=1000,
            chains=chains,
            cores=cores(),
            seed=seed % 2**63,
            target_accept=0.95 if scales.learned else 0.85,
            progress_bar=False,
            save_warmup=False,
        )
    found = {name: values.values for name, values in trace.posterior.data_vars.items()}
    coef = found["standard_coef"]
    u = np.log(
        found["sigma"] if scales.free_sigma else np.full(coef.shape[:2], target.problem.sigma)
    )
    w = (
        np.log(found.get("tau", found.get("scale")))
        if scales.learned
        else implied_scale(scales, u)[0]
    )
    stats = {ours: trace.sample_stats[theirs].values for theirs, ours in STATS.items()}
    return checked(target, Output(Draws(coef, u, w), stats), "NUTS (PyMC and nutpie)")
