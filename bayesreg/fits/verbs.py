"""What users can do with any fit. Slow imports wait until their verb is called."""

from collections.abc import Mapping
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from bayesreg.diagnose.proportional_hazards import proportional_hazards
from bayesreg.fits.plotting import FitPlots
from bayesreg.fits.run_recipe import run
from bayesreg.predict import effects, level_contrasts, prediction
from bayesreg.predict.survival_curves import baseline_hazard, median_survival, survival_curves
from bayesreg.problem import Problem
from bayesreg.results import describe, group_tables, prior_words
from bayesreg.results.fit import Fit

if TYPE_CHECKING:
    from bayesreg.diagnose.diagnostics import Diagnostics
    from bayesreg.fits.validated import Validation
    from bayesreg.report.table_formats import Table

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
    survival_curves = survival_curves
    median_survival = median_survival
    baseline_hazard = baseline_hazard
    group_effects = group_tables.group_effects
    proportional_hazards = proportional_hazards
    icc = group_tables.icc
    facts = describe.model_facts
    prior_in_words = prior_words.prior_in_words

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

    def report(
        self,
        path: str | PathLike[str],
        overwrite: bool = False,
        *,
        title: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Path:
        """Write a self-contained HTML report. Only `overwrite` replaces another kind of file.

        `labels` are as in `table`.
        """
        from bayesreg.report import write_report

        return write_report(self, path, overwrite, title, labels)

    def diagnostics(self) -> "Diagnostics":
        """Check whether the fit can be trusted, as the report does."""
        from bayesreg.diagnose.diagnostics import diagnose

        return diagnose(self)

    def validate(
        self,
        data: Any = None,
        seed: int | None = None,
        *,
        rounds: int | None = None,
        level: float = 0.95,
        time: float | None = None,
        groups: str = "observed",
        y: Any = None,
        offset: Any = None,
        trials: Any = None,
        weights: Any = None,
    ) -> "Validation":
        """Measure discrimination, calibration and net benefit, with intervals.

        Parameters
        ----------
        data
            New rows with the outcome. Without them, the whole procedure is repeated on bootstrap
            samples of the training rows, or of whole groups, to correct for optimism.
        seed
            Gives the same result again. Without one, the result records its own.
        rounds
            The bootstrap samples: by default 200 refits, or 500 resamples of the new rows.
        time
            For `Surv()`, the time by which the risk is judged; by default the fit's own.
        groups
            For new rows, as in `predict`.
        y, offset, trials, weights
            Of the new rows, for a model that was given these as arrays.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.Model("survived ~ age + sex", br.datasets.titanic()).mle()
        >>> fit.validate(seed=1, rounds=50).table.loc["auc", ["apparent", "estimate"]].round(1)
        apparent    0.8
        estimate    0.8
        Name: auc, dtype: float64
        """
        from bayesreg.evaluate.validation import validate
        from bayesreg.fits.validated import Validation

        extras = {"y": y, "offset": offset, "trials": trials, "weights": weights}
        found = validate(self.at_time(time), data, seed, rounds, level, groups, **extras)
        return promoted(found, Validation)

    def table(
        self, labels: Mapping[str, str] | None = None, *, level: float = 0.95, title: str = ""
    ) -> "Table":
        """The coefficients as a paper prints them. `.save(path)` writes Word, LaTeX and others.

        `labels` names variables, terms or coefficients, in place of an SPSS or Stata file's labels.

        Examples
        --------
        >>> import bayesreg as br
        >>> fit = br.Model("survived ~ age + sex", br.datasets.titanic()).mle()
        >>> fit.table({"sex": "Sex"}).to_frame().loc["Sex: male"].tolist()
        ['658', '135', '0.085', '(0.063 to 0.12)', '<0.001']
        """
        from bayesreg.report.publication_table import publication_table

        return publication_table(self, labels, level, title)

    def methods(self, labels: Mapping[str, str] | None = None, *, level: float = 0.95) -> str:
        """A paragraph on the model, rows, priors, sampler and versions. Arguments as in `table`."""
        from bayesreg.report.methods_paragraph import methods_paragraph

        return methods_paragraph(self, labels, level)

    def equation(self) -> str:
        """The prediction for one row, as arithmetic that needs no software. It is also Python.

        Examples
        --------
        >>> import bayesreg as br
        >>> print(br.Model("progression ~ bmi", br.datasets.diabetes()).mle().equation())
        # Predicts: mean progression...
        eta = (
            -117.773
            + 10.2331 * bmi
        )
        mean = eta
        """
        from bayesreg.report.prediction_equation import prediction_equation

        return prediction_equation(self)

    def refit(self, problem: Problem) -> Fit:
        return run(self.known_recipe(), problem)

    def _cautions(self) -> tuple[str, ...]:
        from bayesreg.diagnose.quick_checks import cautions, few_rows_note

        return few_rows_note(self) + cautions(self)
