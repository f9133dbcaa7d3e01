"""Samplers: from a problem to draws. `run_chains` picks the engine and checks its convergence."""
