"""What readers get: the HTML report, and a paper's table, methods paragraph and equation."""

from bayesreg.report.writing import is_report, write_report

__all__ = ["is_report", "write_report"]
