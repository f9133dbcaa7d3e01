"""Sampling models with group-level terms."""
