"""Columns, outcomes, weights and rows, checked and ready for a model."""
