"""Choosing predictors: each method with its engine and its result."""
