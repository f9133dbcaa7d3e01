"""A fit's model, rows and prior, in the words that every printed fit uses."""

import textwrap

from bayesreg.design.encoder import Encoder
from bayesreg.design.outcome import Outcome
from bayesreg.errors import listing
from bayesreg.priors import Flat, PenaltyPrior
from bayesreg.problem import Settings
from bayesreg.results.display import amount

FEW_ROWS = 10  # for each predictor


def class_facts(outcome: Outcome) -> dict[str, str]:
    if outcome.classes is None:
        return {}
    if outcome.family.outputs > 1:
        return {"Classes": listing(outcome.classes)}
    other, event = outcome.classes
    return {"Event": f"{outcome.name} = {event} (against {other})"}


def model_facts(encoder: Encoder, n: float, dropped: int) -> dict[str, str]:
    outcome, predictors = encoder.outcome, len(encoder.columns)
    formula = textwrap.shorten(encoder.formula, 300, placeholder=" ...")
    facts = {"Model": f"{formula}  ({outcome.family.name})"} | class_facts(outcome)
    counted = " and ".join(role for role in ("weights", "trials") if role in encoder.sources)
    rows = f"{amount(n)} used" + f" (counting {counted})" * bool(counted)
    rows += f", {dropped:,} dropped for missing values"
    if predictors:
        each = n / predictors
        rows += f", {each:,.1f}" if each >= 1 else f", {each:.2g}"
        rows += " for each predictor"
    return facts | {"Rows": rows}


def prior_in_words(settings: Settings, tuned_by: str | None) -> str:
    prior = settings.prior
    words = repr(prior) + ("" if settings.standardize else " on the raw predictors")
    if tuned_by is not None:
        rule = "one-standard-error" if tuned_by == "cv-1se" else "minimum"
        return f"{words}, lambda chosen by cross-validation ({rule} rule)"
    if not isinstance(prior, PenaltyPrior):
        return f"{words}, global scale learned from the data"
    if prior.learned:
        return f"{words}, lambda learned from the data and integrated out"
    given = "scale" if prior.lam is None else "lambda"
    return words if isinstance(prior, Flat) else f"{words}, {given} as given"


def few_rows_note(encoder: Encoder, n: float) -> tuple[str, ...]:
    note = (
        f"There are fewer than {FEW_ROWS} rows for each predictor. A fit without a prior then "
        "overfits, and under a prior each single coefficient depends on which prior it is."
    )
    return (note,) * (n < FEW_ROWS * len(encoder.columns))
