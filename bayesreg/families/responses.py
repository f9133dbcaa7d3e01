"""The kinds of outcome. Each owns its checks, strata, scores and wording."""

from typing import Any, ClassVar

import numpy as np

from bayesreg.arrays import Array


class Response:
    """Any real number.

    Attributes
    ----------
    discrete, labelled
        Whether y has probabilities in place of a density, and whether its values are class labels.
    needs
        What a valid y is, in words.
    strata_names
        Of the `strata`, unless they are classes.
    separated
        What some terms may predict without error, so that no MLE exists; None if that cannot be.
    meaning
        What the linear predictor is, as the start of a sentence.
    """

    name: ClassVar[str] = "number"
    discrete: ClassVar[bool] = False
    labelled: ClassVar[bool] = False
    needs: ClassVar[str] = "a number"
    strata_names: ClassVar[tuple[str, ...]] = ("a value",)
    separated: ClassVar[str | None] = None
    meaning: ClassVar[str] = "The centre of {name} is"

    def invalid(self, y: Array, trials: Array | None) -> Array:
        """Which outcomes are impossible."""
        return np.zeros(len(y), bool)

    def strata(self, y: Array, outputs: int) -> Array:
        """(strata, rows), from y for one trial: what a fit needs some of, to have an intercept."""
        return np.ones((1, len(y)), bool)

    def totals(self, rows: Any, n: float, mean: float, outputs: int) -> Array | None:
        """The events of each kind, where those and not the rows limit what can be learned."""
        return None


class Positive(Response):
    """An amount above zero."""

    name = "positive"
    needs = "a number above zero"
    meaning = "The log of the mean of {name} is"

    def invalid(self, y: Array, trials: Array | None) -> Array:
        return y <= 0


class Count(Response):
    """0, 1, 2 and so on."""

    name = "count"
    discrete = True
    needs = "a count: 0, 1, 2 and so on. For a rate, add offset(log(exposure))"
    strata_names = ("a count above zero",)
    separated = "a zero count"
    meaning = "The log of the expected count of {name} is"

    def invalid(self, y: Array, trials: Array | None) -> Array:
        return (y < 0) | (y != np.round(y)) | (y > (np.inf if trials is None else trials))

    def strata(self, y: Array, outputs: int) -> Array:
        return y[None] > 0

    def totals(self, rows: Any, n: float, mean: float, outputs: int) -> Array | None:
        return np.array([n * mean])


class Successes(Count):
    """A count out of some trials."""

    name = "successes"
    needs = "a whole number from 0 to its trials. Give successes, not their share"
    strata_names = ("a failure", "a success")
    separated = "the outcome"
    meaning = "The log odds of a success in {name} are"

    def strata(self, y: Array, outputs: int) -> Array:
        return np.array([y < 1, y > 0])

    def totals(self, rows: Any, n: float, mean: float, outputs: int) -> Array | None:
        return n * np.array([1 - mean, mean])


class Binary(Successes):
    """One of two classes, of which the second is the event."""

    name = "binary"
    labelled = True
    meaning = "The log odds that {name} is {event} are"

    invalid = Response.invalid


class Classes(Response):
    """The position of one of several classes."""

    name = "classes"
    discrete = labelled = True
    separated = "the outcome"
    meaning = "Each class of {name} has a score, which sets its probability and is"

    def strata(self, y: Array, outputs: int) -> Array:
        return y == np.arange(outputs)[:, None]

    def totals(self, rows: Any, n: float, mean: float, outputs: int) -> Array | None:
        return sum(rows.map(lambda block: np.bincount(block.y.astype(int), block.weights, outputs)))
