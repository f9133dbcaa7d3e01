"""Samplers: functions from a `Problem` to arrays of draws."""
