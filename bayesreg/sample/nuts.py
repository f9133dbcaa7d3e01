"""PyMC's model, sampled by nutpie's NUTS."""

import warnings
from typing import Any

import nutpie

from bayesreg.machine import cores
from bayesreg.results.convergence import within_reach
from bayesreg.results.group_level import GroupLevel
from bayesreg.sample.engine import Output
from bayesreg.sample.multilevel.standard_terms import pooled_level
from bayesreg.sample.pymc_model import pymc_model
from bayesreg.sample.run_chains import Run, checked, default_draws
from bayesreg.sample.target import Target

# nutpie's names for its statistics, and ArviZ's.
STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "mean_tree_accept": "acceptance_rate",
    "n_steps": "n_steps",
    "step_size": "step_size",
}


def run_nuts(
    target: Target, draws: int | None, chains: int | None, seed: int
) -> tuple[Run, GroupLevel | None]:
    """A run that fails the check is repeated once, four times as long and thinned."""
    chains = chains or 4
    count = draws or default_draws(chains)
    # PyTensor and Numba comment on their own compiling, which the user cannot act on.
    with warnings.catch_warnings(action="ignore"):
        compiled = nutpie.compile_pymc_model(pymc_model(target))
        for thin in (1, 4):
            trace = nutpie.sample(
                compiled,
                draws=count * thin,
                tune=1000,
                chains=chains,
                cores=cores(),
                seed=seed % 2**63,
                target_accept=0.95 if target.scales.learned or target.terms else 0.85,
                progress_bar=False,
                save_warmup=False,
            )
            result = checked(target, _output(target, trace, thin), "NUTS (PyMC and nutpie)", thin)
            if result.shortfall is None or not within_reach(count * chains):
                break
    if not target.terms:
        return result, None
    effects = (trace.posterior[f"effects_{k}"].values[:, ::thin] for k in range(len(target.terms)))
    return result, pooled_level(result.named, [x.reshape(-1, *x.shape[2:]) for x in effects])


def _output(target: Target, trace: Any, thin: int) -> Output:
    found = {name: values.values[:, ::thin] for name, values in trace.posterior.data_vars.items()}
    stats = {ours: trace.sample_stats[theirs].values[:, ::thin] for theirs, ours in STATS.items()}
    stats |= {key: found[key] for key in ("group_sd", "group_corr") if key in found}
    return Output(target.states(found["standard_coef"], found), stats)
