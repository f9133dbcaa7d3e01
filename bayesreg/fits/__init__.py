"""The results that users hold: records, with the verbs of the layers below."""

from bayesreg.fits.estimate import for_users

__all__ = ["for_users"]
