"""Samplers: from a problem to draws. `run` picks the engine and checks its convergence."""
