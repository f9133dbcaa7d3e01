"""Diagnostics, plots and the HTML report. Matplotlib and ArviZ load only when they are needed."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

from bayesreg.diagnose.quick_checks import cautions
from bayesreg.io.atomic import replacing, writable

__all__ = ["cautions", "diagnose", "is_report", "write_report"]

_SIGNED = re.compile(rb"Report written with</\w+>\s*<\w+>bayesreg ")


def diagnose(fit: Any) -> Any:
    """Run every check. They load only here, because every printed fit imports this package."""
    from bayesreg.diagnose import diagnostics

    return diagnostics.diagnose(fit)


def write_report(result: Any, path: str | PathLike[str], overwrite: bool = False) -> Path:
    """Write the report of a fit or a comparison, and return where it is.

    An earlier report is replaced, and any other file only with `overwrite`.
    """
    target = writable(path, overwrite, is_report)
    from bayesreg.report.document import document

    page = document(result)
    with replacing(path, overwrite, is_report) as draft:
        draft.write_text(page, encoding="utf-8")
    return target


def is_report(file: Path) -> bool:
    """Whether a file is a page that ends, as every report does, with the versions that wrote it."""
    with file.open("rb") as page:
        return page.read(15) == b"<!DOCTYPE html>" and bool(_SIGNED.search(page.read()))
