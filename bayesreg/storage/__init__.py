"""Fits in netCDF files. `docs/files.md` describes the format."""

from bayesreg.storage.fits import load, save

__all__ = ["load", "save"]
