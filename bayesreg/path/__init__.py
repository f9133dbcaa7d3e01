"""Penalised fits: the posterior mode at one lambda or along many."""
