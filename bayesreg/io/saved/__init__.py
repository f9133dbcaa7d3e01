"""Fits in netCDF files. `docs/files.md` describes the format."""

from bayesreg.io.saved.save_and_load import load, save

__all__ = ["load", "save"]
