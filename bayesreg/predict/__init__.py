"""Predictions and effects, as functions of a fit."""
