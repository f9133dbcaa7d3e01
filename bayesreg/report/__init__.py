"""The HTML report of a fit or a comparison."""

from bayesreg.report.writing import is_report, write_report

__all__ = ["is_report", "write_report"]
