"""From a saved fit to a paper: the commands report, validate, table, methods and equation."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from bayesreg.cli import inputs
from bayesreg.cli.outputs import check_outputs, progress, show
from bayesreg.cli.records import validation_record
from bayesreg.errors import InputError, listing
from bayesreg.io.atomic import replacing
from bayesreg.report import is_report
from bayesreg.report.publication_table import publication_table
from bayesreg.report.table_formats import SIGNATURE, holds_table, writer

_FIGURES = (".png", ".pdf", ".svg")
_FIGURE_SIGNATURE = SIGNATURE.replace("Table", "Figure")


def _saved(arguments: Namespace, need_rows: bool = False) -> Any:
    [fit] = inputs.saved_fits([arguments.fit], arguments, need_rows).values()
    return fit


def report(arguments: Namespace) -> None:
    """Write the report of a saved fit."""
    output = arguments.output or f"{os.path.splitext(arguments.fit)[0]}.html"
    check_outputs(arguments, [arguments.fit, arguments.data], (output, is_report))
    progress(f"Writing {output}")
    _saved(arguments).report(output, overwrite=True)  # check_outputs has passed it
    show(arguments, f"Wrote {output}", lambda: {"report": output})


def validate(arguments: Namespace) -> None:
    """Validate a saved fit on new rows, or by the bootstrap."""
    if (plot := arguments.plot) and Path(plot).suffix.lower() not in _FIGURES:
        raise InputError(f"'{plot}' must end in one of {listing(_FIGURES)}.")
    check_outputs(arguments, [arguments.fit, arguments.data, arguments.test], (plot, _holds_figure))
    rows = inputs.test_rows(arguments, arguments.data)[1]
    options = {k: getattr(arguments, k) for k in ("seed", "rounds", "level", "groups", "time")}
    result = _saved(arguments, need_rows=rows is None).validate(rows, **options)
    if plot:
        from bayesreg.plots.canvas import DETACHED

        with replacing(plot, overwrite=True) as draft:
            result.plot(ax=DETACHED).savefig(
                draft, dpi=200, metadata={"Creator": _FIGURE_SIGNATURE}
            )
    show(arguments, result, lambda: validation_record(result))


def _holds_figure(file: Path) -> bool:
    return file.stat().st_size < 50_000_000 and _FIGURE_SIGNATURE.encode() in file.read_bytes()


def table(arguments: Namespace) -> None:
    """Print or save the table of one saved fit, or of several side by side."""
    paths, output = arguments.fits, arguments.output
    if output:
        writer(output)
    check_outputs(arguments, [*paths, arguments.data], (output, holds_table))
    fits: Any = inputs.saved_fits(paths, arguments)
    fits = fits if len(fits) > 1 else fits.popitem()[1]
    result = publication_table(fits, dict(arguments.label), arguments.level, arguments.title)
    if output:
        result.save(output, overwrite=True)  # check_outputs has passed it
    rows = result.to_frame().reset_index().to_dict("records")
    show(
        arguments,
        f"Wrote {output}" if output else result,
        lambda: {"rows": rows, "notes": result.notes},
    )


def methods(arguments: Namespace) -> None:
    """Print the methods paragraph of a saved fit."""
    text = _saved(arguments).methods(dict(arguments.label), level=arguments.level)
    show(arguments, text, lambda: {"methods": text})


def equation(arguments: Namespace) -> None:
    """Print the prediction equation of a saved fit."""
    text = _saved(arguments).equation()
    show(arguments, text, lambda: {"equation": text})
