"""The kinds of outcome. Each owns its checks, strata, scores and wording."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, logit

from bayesreg.arrays import Array

_TINY, _RAREST = 1e-300, 1e-12
_OF_CLASSES = ("log_score", "accuracy", "misclassification", "brier")


class Response:
    """Any real number.

    Attributes
    ----------
    discrete, labelled
        Whether y has probabilities in place of a density, and whether its values are class labels.
    ranked
        Whether such classes have an order.
    needs
        What a valid y is, in words.
    needs_strata
        Whether a fit fails without rows in each of the `strata`.
    strata_names
        Of the `strata`, unless they are classes.
    separated
        What some terms may predict without error, so that no MLE exists; None if that cannot be.
    meaning
        What the linear predictor is, as the start of a sentence.
    gives, mean_name, mean_label
        In words: what the model gives y, and what its mean is, in general and on an axis.
    events_where, events_name, events_factor
        Two wordings of the least of the `totals`, and how many rows one such event is worth.
    scores, checks
        The names of the scores and of the checks of fit that suit it.
    remedies
        What to do if one of the checks fails.
    latent_sd
        The size of the noise on the scale of the linear predictor, at sigma = 1.
    """

    name: ClassVar[str] = "number"
    discrete: ClassVar[bool] = False
    labelled: ClassVar[bool] = False
    ranked: ClassVar[bool] = False
    needs: ClassVar[str] = "a number"
    needs_strata: ClassVar[bool] = True
    strata_names: ClassVar[tuple[str, ...]] = ("a value",)
    separated: ClassVar[str | None] = None
    meaning: ClassVar[str] = "The centre of {name} is"
    gives: ClassVar[str] = "a density"
    mean_name: ClassVar[str] = "mean of y"
    mean_label: ClassVar[str] = "mean {name}"
    events_where: ClassVar[str] = "in all"
    events_name: ClassVar[str] = "events"
    events_factor: ClassVar[int] = 2
    scores: ClassVar[tuple[str, ...]] = ("log_score", "rmse", "mse", "mae", "coverage")
    checks: ClassVar[tuple[str, ...]] = ("calibration", "spread", "distribution")
    remedies: ClassVar[Mapping[str, str]] = {
        "outliers": "If the values are real, use family='robust'.",
        "spread": "If the outcome is positive, model its log.",
        "distribution": "Transform a skewed outcome, or use family='robust' for heavy tails.",
        "few values": "For ordered categories use family='ordinal', and for counts 'poisson'.",
    }
    latent_sd: ClassVar[float] = 1.0

    def invalid(self, y: Array, trials: Array | None) -> Array:
        """Which outcomes are impossible."""
        return np.zeros(len(y), bool)

    def strata(self, y: Array, outputs: int) -> Array:
        """(strata, rows), from y for one trial: what a fit needs some of, to have an intercept."""
        return np.ones((1, len(y)), bool)

    def totals(self, rows: Any, n: float, mean: float, outputs: int) -> Array | None:
        """The events of each kind, where those and not the rows limit what can be learned."""
        return None

    def mean_classes(self, classes: Any) -> tuple[Any, ...]:
        """The classes that each have a mean of their own; none where a row has one mean."""
        return ()

    def against_means(self, y: Array, mean: Array) -> list[tuple[Array, Array]]:
        """Each of the (rows,) means, with the observed values that it predicts."""
        return [(mean, y)]

    def direction(self, y: Array, mean: Array) -> Array | float:
        """The sign of a residual."""
        return np.sign(y - mean)

    def below(self, cdf: Array, log_density: Callable[[], Array]) -> Array:
        """P(Y < y), from P(Y <= y)."""
        return cdf

    def to_line(self, y: Array) -> Array:
        """A mean, or a continuous y, on a scale without bounds."""
        return y

    def from_line(self, u: Array) -> Array:
        """The inverse of `to_line`."""
        return u

    def stretch(self, y: Array) -> Array:
        """The derivative of `from_line`, where its value is y."""
        return np.ones_like(y)

    def trial_variance(self, y: Array, mean: Array, weights: Array) -> Array:
        """The variance of one trial at each mean. Any scale is estimated from the rows."""
        stretch = self.stretch(mean)
        return stretch**2 * np.average(((y - mean) / stretch) ** 2, weights=weights)


class Positive(Response):
    """An amount above zero."""

    name = "positive"
    needs = "a number above zero"
    meaning = "The log of the mean of {name} is"
    remedies: ClassVar[Mapping[str, str]] = {
        "outliers": "If the values are real, model the log of the outcome with family='robust'.",
        "spread": "Try family='linear', for the outcome or for its log.",
        "distribution": "Try the log of the outcome, with family='linear' or 'robust'.",
    }

    def invalid(self, y: Array, trials: Array | None) -> Array:
        return y <= 0

    def to_line(self, y: Array) -> Array:
        return np.log(np.maximum(y, _TINY))

    def from_line(self, u: Array) -> Array:
        return np.exp(u)

    def stretch(self, y: Array) -> Array:
        return np.maximum(y, _TINY)


class Count(Positive):
    """0, 1, 2 and so on. The mean is positive."""

    name = "count"
    discrete = True
    needs = "a count: 0, 1, 2 and so on. For a rate, add offset(log(exposure))"
    strata_names: ClassVar[tuple[str, ...]] = ("a count above zero",)
    separated = "a zero count"
    meaning = "The log of the expected count of {name} is"
    gives = "a probability"
    checks: ClassVar[tuple[str, ...]] = ("overdispersion", "calibration", "distribution")
    remedies: ClassVar[Mapping[str, str]] = {
        "overdispersion": "Use family='negative-binomial', which estimates the extra variance.",
        "distribution": "Try family='negative-binomial'.",
    }

    def invalid(self, y: Array, trials: Array | None) -> Array:
        return (y < 0) | (y != np.round(y)) | (y > (np.inf if trials is None else trials))

    def strata(self, y: Array, outputs: int) -> Array:
        return y[None] > 0

    def totals(self, rows: Any, n: float, mean: float, outputs: int) -> Array | None:
        return np.array([n * mean])

    def below(self, cdf: Array, log_density: Callable[[], Array]) -> Array:
        return cdf - np.exp(log_density())

    def stretch(self, y: Array) -> Array:
        return np.maximum(y, _RAREST)

    def trial_variance(self, y: Array, mean: Array, weights: Array) -> Array:
        return self.stretch(mean)


class Successes(Count):
    """A count out of some trials."""

    name = "successes"
    needs = "a whole number from 0 to its trials. Give successes, not their share"
    strata_names = ("a failure", "a success")
    separated = "the outcome"
    meaning = "The log odds of a success in {name} are"
    mean_name = "probability"
    mean_label = "share of {name}"
    events_where = "of the rarer outcome"
    events_name = "events (the rarer outcome)"
    scores: ClassVar[tuple[str, ...]] = (*_OF_CLASSES, "mse", "mae", "auc", "coverage")
    remedies: ClassVar[Mapping[str, str]] = {
        "overdispersion": "Add the predictors that may be missing. If that does not help, number "
        "the rows and add (1 | row) to the formula."
    }
    latent_sd = math.pi / math.sqrt(3)

    def strata(self, y: Array, outputs: int) -> Array:
        return np.array([y < 1, y > 0])

    def totals(self, rows: Any, n: float, mean: float, outputs: int) -> Array | None:
        return n * np.array([1 - mean, mean])

    def to_line(self, y: Array) -> Array:
        return logit(np.clip(y, _RAREST, 1 - _RAREST))

    def from_line(self, u: Array) -> Array:
        return expit(u)

    def stretch(self, y: Array) -> Array:
        return np.maximum(y * (1 - y), _RAREST)

    def likeliest(self, mean: Array, threshold: float = 0.5) -> Array:
        """The position of the class that is predicted."""
        return 1.0 * (mean > threshold)

    def correct(self, y: Array, mean: Array) -> Array:
        """The share of each row's trials that have the likeliest class."""
        return np.where(mean > 0.5, y, 1 - y)

    def brier(self, y: Array, mean: Array) -> Array:
        """The mean squared error of the probabilities, over each row's trials."""
        return (y - mean) ** 2 + y * (1 - y)


class Binary(Successes):
    """One of two classes, of which the second is the event."""

    name = "binary"
    labelled = True
    meaning = "The log odds that {name} is {event} are"
    mean_label = "P({name} = {event})"
    scores: ClassVar[tuple[str, ...]] = (*_OF_CLASSES, "mse", "mae", "auc")
    checks = ("calibration",)

    invalid = Response.invalid


class Classes(Successes):
    """The position of one of several classes. Means are (..., classes, rows)."""

    name = "classes"
    labelled = True
    meaning = "Each class of {name} has a score, which sets its probability and is"
    mean_label = "P({name} = class)"
    events_where = "in the rarest class"
    events_name = "rows of the rarest class"
    events_factor = 3
    scores = _OF_CLASSES
    checks: ClassVar[tuple[str, ...]] = ("calibration",)

    invalid = Response.invalid

    def strata(self, y: Array, outputs: int) -> Array:
        return y == np.arange(outputs)[:, None]

    def totals(self, rows: Any, n: float, mean: float, outputs: int) -> Array | None:
        return class_counts(rows, outputs)

    def mean_classes(self, classes: Any) -> tuple[Any, ...]:
        return tuple(classes)

    def against_means(self, y: Array, mean: Array) -> list[tuple[Array, Array]]:
        return [(own, 1.0 * (y == k)) for k, own in enumerate(mean)]

    def direction(self, y: Array, mean: Array) -> float:
        return 1.0

    def likeliest(self, mean: Array, threshold: float = 0.5) -> Array:
        return 1.0 * mean.argmax(axis=-2)

    def correct(self, y: Array, mean: Array) -> Array:
        return 1.0 * (self.likeliest(mean) == y)

    def brier(self, y: Array, mean: Array) -> Array:
        return ((mean - self.strata(y, mean.shape[-2])) ** 2).sum(axis=-2)


def class_counts(rows: Any, classes: int) -> Array:
    """The weight of the rows in each class."""
    counts = rows.map(lambda block: np.bincount(block.y.astype(int), block.weights, classes))
    return np.sum(list(counts), axis=0)
