"""Tables from files, as people save them."""

from bayesreg.io.tables.read import read_table

__all__ = ["read_table"]
