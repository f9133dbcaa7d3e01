"""Plots. Each returns a Matplotlib figure; the results' `plot` methods document them."""
