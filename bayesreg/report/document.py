"""The report as one HTML page, which needs no other file and holds no script."""

import platform
import textwrap
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import jinja2

from bayesreg.diagnose.diagnostics import Diagnostics, diagnose
from bayesreg.evaluate.compared_fits import ComparedFits
from bayesreg.machine import counted
from bayesreg.plots.intervals import labeller
from bayesreg.report import sections, wording
from bayesreg.report.elements import Element, Section, paragraphs
from bayesreg.report.findings import findings
from bayesreg.report.missing_values import missing_values
from bayesreg.report.reference_fits import own_name, side_by_side
from bayesreg.results.describe import model_facts
from bayesreg.results.display import plain
from bayesreg.results.fit import Fit
from bayesreg.version import __version__

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "arviz-stats", "matplotlib")


def document(result: Fit | ComparedFits, title: str | None, labels: Any) -> str:
    if isinstance(result, ComparedFits):
        content = _of_comparison(result, labels)
    else:
        content = _of_fit(result, labels)
    content["title"] = title or content["title"]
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


def _of_fit(fit: Fit, labels: Any) -> dict[str, Any]:
    label = labeller({"": fit}, labels)
    found, facts = diagnose(fit), wording.facts(fit)
    kind = own_name(fit) + (f", under {facts['Prior']}" if "Prior" in facts else "")
    family, outcome = fit.family.name.capitalize(), label(fit.encoder.outcome.name)
    said = {f"{check.finding} {check.advice}" for check in found.reasons}
    beside = sections.coefficients(*side_by_side(fit), labels, main={"": fit})
    body = counted("Writing sections", _sections(fit, found, facts, label, labels, [beside]))
    return {
        "title": f"{family} regression of {'time to ' * bool(fit.baseline)}{outcome}",
        "subtitle": textwrap.shorten(fit.encoder.formula, 120, placeholder=" …"),
        "facts": {"Fit": kind} | {k: x for k, x in model_facts(fit).items() if k != "Model"},
        "summary": "",
        "verdicts": {"": found},
        "notes": [note for note in fit.remarks() if note not in said],
        "sections": [*body, _provenance({own_name(fit): fit})],
    }


def _sections(
    fit: Fit, found: Diagnostics, facts: Any, label: Any, labels: Any, coefficients: list[Section]
) -> Iterator[Section]:
    yield from findings(fit, label)
    yield from coefficients
    yield from sections.group_level(fit)
    yield from missing_values(fit, label)
    yield sections.methods(fit, labels)
    yield from sections.evidence(fit, found, label)
    yield sections.model(fit, facts)


def _of_comparison(comparison: ComparedFits, labels: Any) -> dict[str, Any]:
    fits, label = comparison.fits, labeller(comparison.fits, labels)
    verdicts = {name: diagnose(fit) for name, fit in fits.items()}
    body = [
        sections.scores(comparison, label),
        sections.coefficients(fits, [], labels, comparison.level),
    ]
    for name, fit in counted("Writing sections", fits.items()):
        named = {x: label(x) for x in (fit.encoder.outcome.name, *fit.encoder.variables)}
        own = _sections(fit, verdicts[name], wording.facts(fit), label, named, [])
        remarks = paragraphs(*(f"Note: {note}" for note in fit.remarks()))
        parts = [x for each in own for x in (Element("heading", each.title), *each.parts)]
        body.append(Section(f"{name}: effects, checks and model", remarks + parts, folded=True))
    return {
        "title": f"Models of {label(fits[comparison.baseline].encoder.outcome.name)}, compared",
        "subtitle": ", ".join(map(str, fits)),
        "facts": {},
        "summary": sections.ranking(comparison),
        "verdicts": verdicts,
        "notes": [],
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
    return Section("Seeds and versions", [Element("facts", facts)], folded=True)
