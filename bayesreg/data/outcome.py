"""The outcome: which family it suggests, which label is the event, and its numbers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data import columns
from bayesreg.data.frames import name_rows
from bayesreg.data.limits import within_limit
from bayesreg.errors import InputError, listing
from bayesreg.families import Binomial, Family, Linear, Logistic, Ordinal, family_named

_NEGATIVE_AND_AFFIRMATIVE = [
    ("no", "yes"),
    ("n", "y"),
    ("false", "true"),
    ("nein", "ja"),
    ("falsch", "wahr"),
    ("non", "oui"),
    ("no", "sí"),
    ("no", "si"),
]


@dataclass(frozen=True)
class Outcome:
    """The outcome's name and family, and its labels if it has classes.

    `classes[k]` is the label that y = k stands for, so the event of two classes comes last.
    """

    name: str
    family: Family
    classes: tuple[Any, ...] | None = None

    def read(self, column: pd.Series) -> pd.Series:
        """New outcomes in a form in which `isna` finds what is missing."""
        labelled = self.classes is not None and not columns.is_numeric(column.dtype)
        return columns.as_levels(column) if labelled else read_outcome(column)

    def encode(self, column: pd.Series) -> Array:
        """The numbers that the family uses, as a new array; NaN where the outcome is missing."""
        if self.classes is None:
            return np.array(columns.as_numbers(column))
        if self.classes == (0, 1) and columns.is_numeric(column.dtype):
            numbers = np.array(columns.as_numbers(column))
            if ((numbers == 0) | (numbers == 1)).all():
                return numbers
        labels = columns.as_levels(column)
        if columns.holds_text(labels):
            labels = _respelt(labels, self.classes)
        codes = columns.level_codes(labels, self.classes, f"the outcome {self.name!r}")
        return np.where(codes < 0, np.nan, codes)

    @property
    def event(self) -> Any:
        """Of two classes, the one whose probability is modelled; otherwise None."""
        return self.classes[1] if self.classes and self.family.means == 1 else None

    @property
    def prefixes(self) -> list[str]:
        """What sets the coefficients of each linear predictor apart from the others'."""
        return [""] if self.family.outputs == 1 else [f"{name}: " for name in self.classes or ()]

    @property
    def consistent(self) -> bool:
        """Whether there are as many classes as the family needs."""
        needed = max(self.family.means, 2) if self.family.response.labelled else 0
        return type(self.family.means) is int and len(self.classes or ()) == needed

    def check(self, y: Array, trials: Array | None, index: pd.Index) -> None:
        """Refuse complete rows whose outcome is impossible in the family."""
        columns.refuse_non_finite(y, f"the outcome {self.name!r}", index)
        if (bad := self.family.response.invalid(y, trials)).any():
            raise InputError(
                f"the outcome {self.name!r} is {y[bad][0]:g} in {name_rows(index, bad)}, "
                f"but the {self.family.name} family needs {self.family.response.needs}."
            )


def read_outcome(column: pd.Series) -> pd.Series:
    """The column as numbers or as a categorical, so that `isna` finds what is missing."""
    if columns.is_numeric(column.dtype):
        return column
    if columns.is_date(column.dtype) or column.dtype.kind == "c":
        return pd.Series(columns.as_numbers(column))
    labels = columns.as_levels(column)
    levels = labels.dtype.categories
    if columns.is_categorical(column.dtype) or levels.inferred_type == "boolean":
        return labels
    if np.isnan(columns.parse_numbers(levels)).any():
        return labels
    return pd.Series(columns.as_numbers(labels), column.index, name=column.name)


def chosen_family(family: str | Family | None, event: Any, has_trials: bool) -> Family | None:
    """The family as far as the arguments settle it. Trials tell binomial from logistic."""
    chosen = None if family is None else family_named(family)
    if has_trials and (chosen is None or chosen.response.name == "binary"):
        chosen = Binomial()
    elif not has_trials and (chosen.response.name == "successes" if chosen else event is not None):
        chosen = Logistic()
    if chosen and has_trials and chosen.response.name != "successes":
        raise InputError(f"the {chosen.name} family has no trials. Use family='binomial'.")
    if chosen and event is not None and chosen.response.name != "binary":
        raise InputError(f"the {chosen.name} family has no event class. Leave event= out.")
    return chosen


def numeric_family(column: pd.Series, family: Family | None) -> Family | None:
    """The family, if some of the rows are enough to show that the outcome has no classes."""
    if family is not None:
        return None if family.response.labelled else family
    if not columns.is_numeric(column.dtype):
        return None
    numbers = columns.as_numbers(column)
    between = numbers.size and ((numbers > numbers.min()) & (numbers < numbers.max())).any()
    return Linear() if between else None


def is_zero_and_one(column: pd.Series) -> bool:
    """Whether complete rows hold both of these numbers, and no other."""
    if column.dtype.kind not in "iuf":
        return False
    numbers = columns.as_numbers(column)
    ones = np.count_nonzero(numbers == 1)
    return bool(0 < ones == np.count_nonzero(numbers) < len(numbers))


def learn_outcome(column: pd.Series, family: Family | None, event: Any) -> Outcome:
    """Describe the complete rows of a column from `read_outcome`."""
    if columns.is_numeric(column.dtype):
        numbers = columns.as_numbers(column)
        columns.refuse_non_finite(numbers, f"the outcome {column.name!r}", column.index)
        binary = event is None and (family is None or family.response.name == "binary")
        if binary and is_zero_and_one(column):
            return Outcome(str(column.name), family or Logistic(), (0, 1))
    if numeric := numeric_family(column, family):
        return Outcome(str(column.name), numeric)
    labels = columns.as_levels(column)
    return outcome_of_labels(labels, columns.level_counts(labels), family, event)


def outcome_of_labels(
    labels: pd.Series, counts: dict[Any, int], family: Family | None, event: Any
) -> Outcome:
    """Describe an outcome with classes, from its categorical and the rows in each class."""
    name = str(labels.name)
    if family is None and labels.dtype.ordered and len(counts) > 2:
        family = Ordinal()
    if family is not None and family.response.ranked and len(counts) > 1:
        return _of_classes(name, family, _in_order(labels, counts))
    folded: dict[Any, Any] = {}
    for label in counts:
        folded.setdefault(_fold(label), label)
    several = family is not None and family.response.name == "classes"
    classes = tuple(folded.values() if len(folded) == 2 else counts)
    if len(classes) == 2 and not several:
        refuse_case_variants(name, classes, "labels that differ in more")
        last = _event(name, classes, labels.dtype.ordered, event)
        return Outcome(name, family or Logistic(), (classes[1 - last], classes[last]))
    if len(classes) > 1 and family is not None and several:
        outcome = _of_classes(name, family, classes)
        if not labels.dtype.ordered:
            refuse_case_variants(name, classes, "an ordered categorical")
        return outcome
    if family is None and columns.holds_text(labels) and columns.mostly_numbers(counts):
        columns.as_numbers(labels)
    shown = listing(
        f"{label!r} ({count:,} row{'s' * (count > 1)})" for label, count in counts.items()
    )
    if len(classes) == 1:
        raise InputError(f"the outcome {name!r} has one class only: {shown}. It must vary.")
    if all(not isinstance(label, str) and 0 <= label <= 1 for label in classes):
        raise InputError(
            f"the outcome {name!r} holds shares. Give the number of successes as the outcome, and "
            "what they are out of as trials=, not as weights."
        )
    raise InputError(
        f"the outcome {name!r} has {len(classes):,} labels where two are expected: {shown}. "
        "Recode it, or pass family='multinomial' for several classes. If they have an order, make "
        "the column an ordered categorical."
    )


def _of_classes(name: str, family: Any, classes: tuple[Any, ...]) -> Outcome:
    within_limit("classes", len(classes), f"the outcome {name!r}", "Is it a number?")
    return Outcome(name, replace(family, classes=len(classes)), classes)


def _in_order(labels: pd.Series, counts: dict[Any, int]) -> tuple[Any, ...]:
    """An ordered categorical's categories, with the empty ones; or else the numbers that occur."""
    if labels.dtype.ordered:
        return tuple(labels.dtype.categories)
    if np.isnan(numbers := columns.parse_numbers(list(counts))).any():
        if columns.mostly_numbers(counts):
            columns.as_numbers(labels)
        raise InputError(
            f"the labels of {labels.name!r} have no order: {listing(map(repr, counts))}. "
            "State it with pd.Categorical(column, categories=[...], ordered=True), or give their "
            "codes as numbers."
        )
    return tuple(label for _, label in sorted(zip(numbers, counts, strict=True)))


def refuse_guess_for_counts(outcome: Outcome, column: pd.Series) -> None:
    """Refuse to guess the family of counts with an offset, which are nearly always a rate."""
    if outcome.classes is None:
        y = columns.as_numbers(column)
        if ((y >= 0) & (y == np.round(y))).all():
            raise InputError(
                f"the outcome {outcome.name!r} holds counts and the model has an offset. Name the "
                "family: family='poisson' or 'negative-binomial' for a rate, or "
                "family='linear' to subtract the offset."
            )


def refuse_case_variants(name: str, labels: Any, declared_by: str) -> None:
    """Refuse labels such as "Male" and "male", which may or may not mean the same."""
    seen: dict[Any, Any] = {}
    for label in labels:
        if (first := seen.setdefault(_fold(label), label)) != label:
            raise InputError(
                f"column {name!r} has the levels {first!r} and {label!r}, which differ only in "
                f"letter case. Spell them alike if they are one level; if not, use {declared_by}."
            )


def _fold(label: Any) -> Any:
    return label.casefold() if isinstance(label, str) else label


def _respelt(labels: pd.Series, classes: tuple[Any, ...]) -> pd.Series:
    """Labels in the letter case of the classes."""
    spelling = {str(label).casefold(): label for label in classes}
    known = [k if k in classes else spelling.get(k.casefold(), k) for k in labels.dtype.categories]
    return pd.Series(np.array([*known, None], object)[labels.array.codes], labels.index)


def _event(name: str, classes: tuple[Any, ...], ordered: bool, event: Any) -> int:
    """Which of two classes is the event."""
    folded = tuple(map(_fold, classes))
    if event is not None:
        (position,) = columns.match_levels([_fold(columns.plain(event))], folded)
        if position < 0:
            raise InputError(
                f"event={event!r} is not a label of the outcome {name!r}, "
                f"which has {classes[0]!r} and {classes[1]!r}."
            )
        return position
    for pair in _NEGATIVE_AND_AFFIRMATIVE:
        if set(pair) == set(folded):
            return folded.index(pair[1])
    if ordered:
        return 1
    numbers = columns.parse_numbers(classes)
    if not np.isnan(numbers).any():
        return int(numbers.argmax())
    raise InputError(
        f"the outcome {name!r} has the labels {classes[0]!r} and {classes[1]!r}. Say which is the "
        f"event with event={classes[0]!r} or event={classes[1]!r}: it sets every slope's sign."
    )
