"""Hamiltonian Monte Carlo, for priors that are penalties."""
