"""Diagnostics, plots and the HTML report. Matplotlib and ArviZ load only when they are needed."""

from os import PathLike
from pathlib import Path
from typing import Any

from bayesreg.atomic import replacing, writable
from bayesreg.report.diagnostics import diagnose

__all__ = ["diagnose", "write_report"]


def write_report(result: Any, path: str | PathLike[str]) -> Path:
    """Write the report of a fit or a comparison, and return where it is."""
    target = writable(path)
    from bayesreg.report.document import document

    page = document(result)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return target
