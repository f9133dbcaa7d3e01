"""Choosing lambda, predictors and procedures."""
