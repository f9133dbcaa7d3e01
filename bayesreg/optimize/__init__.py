"""Optimisers: functions from a `Problem` to arrays."""
