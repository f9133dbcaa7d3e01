"""Fits in netCDF files. `docs/file-format.md` describes the format."""

from bayesreg.io.saved.save_and_load import read_fit, save

__all__ = ["read_fit", "save"]
