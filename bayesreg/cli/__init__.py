"""The `bayesreg` command. Nothing heavy is imported until the arguments have been read."""

from bayesreg.cli.run import main

__all__ = ["main"]
