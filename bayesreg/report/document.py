"""The report as one HTML page, which needs no other file and holds no script."""

import platform
import textwrap
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import jinja2

from bayesreg.diagnose.diagnostics import diagnose
from bayesreg.evaluate.compared_fits import ComparedFits
from bayesreg.report import sections
from bayesreg.report.elements import Element, Section
from bayesreg.report.reference_fits import own_name, side_by_side
from bayesreg.results.display import plain
from bayesreg.results.fit import Fit
from bayesreg.version import __version__

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "arviz-stats", "arviz-plots", "matplotlib")


def document(result: Fit | ComparedFits) -> str:
    content = _of_comparison(result) if isinstance(result, ComparedFits) else _of_fit(result)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesreg.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(content)


def _printable(value: Any) -> Any:
    """Control characters are spelled out. What the template itself has marked up is left alone."""
    return value if hasattr(value, "__html__") else plain(value)


def _of_fit(fit: Fit) -> dict[str, Any]:
    found = diagnose(fit)
    body = [
        sections.model(fit),
        sections.coefficients(*side_by_side(fit)),
        *sections.group_level(fit),
    ]
    return {
        "title": fit.page().title,
        "subtitle": textwrap.shorten(fit.encoder.formula, 120, placeholder=" …"),
        "summary": "",
        "verdicts": {"": found},
        "sections": [*body, *sections.evidence(fit, found), _provenance({own_name(fit): fit})],
    }


def _of_comparison(comparison: ComparedFits) -> dict[str, Any]:
    fits = comparison.fits
    verdicts = {name: diagnose(fit) for name, fit in fits.items()}
    body = [sections.scores(comparison), sections.coefficients(fits, [], comparison.level)]
    for name, fit in fits.items():
        own = [
            sections.model(fit),
            *sections.group_level(fit),
            *sections.evidence(fit, verdicts[name]),
        ]
        body += [replace(section, title=f"{name}: {section.title}") for section in own]
    return {
        "title": "Comparison",
        "subtitle": ", ".join(map(str, fits)),
        "summary": sections.ranking(comparison),
        "verdicts": verdicts,
        "sections": [*body, _provenance(fits)],
    }


def _provenance(fits: Any) -> Section:
    seeds = {
        f"Seeds of {name}": f"sampling {getattr(fit, 'seed', 'none')}, folds {fit.settings.cv_seed}"
        for name, fit in fits.items()
    }
    versions = [f"bayesreg {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in _LIBRARIES]
    facts = seeds | {"Report written with": ", ".join(versions)}
    return Section("Seeds and versions", [Element("facts", facts)])
