"""Scores on rows that were left out: folds, cross-validation, LOO and comparisons."""
