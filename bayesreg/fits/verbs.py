"""What users can do with any fit. Slow imports wait until their verb is called."""

from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from bayesreg.fits.plotting import FitPlots
from bayesreg.fits.run_recipe import run
from bayesreg.predict import effects, level_contrasts, prediction
from bayesreg.problem import Problem
from bayesreg.results import describe, group_tables
from bayesreg.results.fit import Fit

if TYPE_CHECKING:
    from bayesreg.diagnose.diagnostics import Diagnostics

Kind = TypeVar("Kind")


def promoted(record: Any, kind: type[Kind], **changes: Any) -> Kind:
    """A record as an instance of the subclass that has its verbs."""
    return kind(**{each.name: getattr(record, each.name) for each in fields(record)} | changes)


class FitVerbs(FitPlots):
    """The verbs of every fit."""

    predict = prediction.predict
    predictive = prediction.predictive
    decision_boundary = prediction.decision_boundary
    predict_along = effects.predict_along
    contrasts = level_contrasts.contrasts
    marginal_effects = effects.marginal_effects
    group_effects = group_tables.group_effects
    icc = group_tables.icc
    facts = describe.model_facts
    prior_in_words = describe.prior_in_words

    def save(
        self,
        path: str | PathLike[str],
        rows: bool = False,
        overwrite: bool = False,
        *,
        groups: bool = False,
    ) -> None:
        """Write the fit to one netCDF file, which `br.load` reads.

        The training rows may be private, so they are stored only with `rows=True`. So may
        the labels and effects of groups, which `groups=True` stores.
        A file of another kind is replaced only with `overwrite=True`.
        """
        from bayesreg.io.saved import save

        save(self, path, rows, overwrite, groups)

    def report(self, path: str | PathLike[str], overwrite: bool = False) -> Path:
        """Write a self-contained HTML report. Only `overwrite` replaces another kind of file."""
        from bayesreg.report import write_report

        return write_report(self, path, overwrite=overwrite)

    def diagnostics(self) -> "Diagnostics":
        """Check whether the fit can be trusted, as the report does."""
        from bayesreg.diagnose.diagnostics import diagnose

        return diagnose(self)

    def refit(self, problem: Problem) -> Fit:
        return run(self.known_recipe(), problem)

    def _cautions(self) -> tuple[str, ...]:
        from bayesreg.diagnose.quick_checks import cautions, few_rows_note

        return few_rows_note(self) + cautions(self)
