"""What values a column can take, and how it enters the regressions that impute."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesreg.arrays import Array
from bayesreg.data import columns
from bayesreg.data.group_terms import stretches
from bayesreg.errors import InputError

MOST_LEVELS = 10  # a number with no more values than this is an ordered answer
SKEWED = 0.5
PILE = 0.02  # this share of the rows at an extreme makes it a floor or a ceiling


@dataclass(frozen=True)
class Codebook:
    """One column. Its values are floats: the numbers themselves, or positions among the `labels`.

    A column without `levels` is an amount. It is imputed on a latent scale, where it is raised to
    `power` (0 for the log) and standardised.

    Attributes
    ----------
    factor, ordered
        Whether it predicts through a dummy for each level, and whether its levels have an order.
    levels
        The values that it can take: in their order, or else the commonest first.
    centres, spreads
        Of the values, and of their power.
    bounds, piled
        The least and greatest possible value, and whether rows pile up there.
    reach
        The ends of the latent scale. They are whole numbers, so that they reveal no row.
    """

    name: str
    labels: tuple[str, ...] = ()
    factor: bool = False
    ordered: bool = False
    levels: tuple[float, ...] = ()
    power: float = 1.0
    centres: tuple[float, float] = (0.0, 0.0)
    spreads: tuple[float, float] = (1.0, 1.0)
    bounds: tuple[float, float] = (-math.inf, math.inf)
    piled: tuple[bool, bool] = (False, False)
    reach: tuple[float, float] = (-math.inf, math.inf)
    whole: bool = False

    @classmethod
    def of(cls, column: pd.Series, factor: bool = False) -> "Codebook":
        """For a column that has been read as numbers or as a categorical."""
        if not columns.is_categorical(column.dtype):
            return cls(str(column.name), factor=factor)
        labels = tuple(column.dtype.categories) if columns.holds_text(column) else ()
        return cls(str(column.name), labels, True, bool(column.dtype.ordered))

    def read(self, column: pd.Series, strict: bool = False) -> Array:
        """The values of a column. Unless `strict`, an unknown label counts as a gap."""
        if not self.labels:
            return columns.as_numbers(column)
        if strict:
            codes = columns.level_codes(column, self.labels, f"column {self.name!r}")
        else:
            found = columns.as_levels(column).array
            places = columns.match_levels(found.categories.tolist(), self.labels)
            codes = np.array([*places, -1])[found.codes]
        return np.where(codes < 0, np.nan, codes)

    def column(self, values: Array) -> Any:
        """The inverse of `read`."""
        if not self.labels:
            return values
        codes = np.nan_to_num(values, nan=-1).astype(int)
        return pd.Categorical.from_codes(codes, pd.Index(self.labels, object), self.ordered)

    def learned(self, values: Array) -> "Codebook":
        """With what the observed ones among these values show."""
        if not (x := values[~np.isnan(values)]).size:
            raise InputError(
                f"column {self.name!r} has no value in any row that has an outcome, so nothing "
                "can impute it. Leave it out."
            )
        distinct, counts = np.unique(x, return_counts=True)
        if self.factor:
            order = slice(None) if self.ordered else np.argsort(-counts, kind="stable")
            return replace(self, levels=tuple(distinct[order].tolist()))
        whole = bool((distinct == np.round(distinct)).all())
        few = len(distinct) <= min(MOST_LEVELS, len(x) / 3) and (whole or counts.min() > 1)
        if few or len(distinct) <= min(2, (len(x) + 1) / 2):
            scale: Any = {
                "centres": (float(x.mean()),) * 2,
                "spreads": (float(x.std()) or 1.0,) * 2,
            }
            return Codebook(self.name, ordered=True, levels=tuple(distinct.tolist()), **scale)
        least, most = float(distinct[0]), float(distinct[-1])
        floor, ceiling = (bool(count >= max(3, PILE * len(x))) for count in counts[[0, -1]])
        # Ages and counts are never negative, and shares and percentages have a top.
        low = -math.inf if least < 0 else float(whole and least >= 1)
        high = next((top for top in (1.0, 100.0) if least >= 0 and most <= top), math.inf)
        power = _power(x[x > least] if floor else x, least)
        bent = _bent(x, power)
        book = Codebook(
            self.name,
            power=power,
            centres=(float(x.mean()), float(bent.mean())),
            spreads=(float(x.std()), float(bent.std())),
            bounds=(least if floor else low, most if ceiling else high),
            piled=(floor, ceiling),
            whole=whole,
        )
        first, last = book.latent(distinct[[0, -1]])
        room = 2.0 if power == 1 else 1.0
        return replace(book, reach=(math.floor(first) - room, math.ceil(last) + room))

    def latent(self, values: Array) -> Array:
        bent = _bent(values if self.power == 1 else np.maximum(values, 0), self.power)
        return np.clip((bent - self.centres[1]) / self.spreads[1], *self.reach)

    def amount(self, latent: Array) -> Array:
        """The inverse of `latent`, as a value that the column could hold."""
        bent = self.centres[1] + self.spreads[1] * latent
        if self.power != 1:
            bent = np.maximum(bent, 0) ** (1 / self.power) if self.power else np.exp(bent)
        return np.clip(np.round(bent) if self.whole else bent, *self.bounds)

    @property
    def width(self) -> int:
        return len(self.levels) - 1 if self.factor else 1 + (self.power != 1)

    def predictors(self, values: Array) -> Array:
        """(..., width) columns. A skewed amount has two, since its effect may follow either."""
        if self.factor:
            return 1.0 * (values[..., None] == np.array(self.levels[1:]))
        plain = (values - self.centres[0]) / self.spreads[0]
        return np.stack([plain, self.latent(values)], -1) if self.power != 1 else plain[..., None]

    def codes(self, values: Array) -> Array:
        """The position of each value among the `levels`."""
        return (values[:, None] == np.array(self.levels)).argmax(axis=1)


def _bent(x: Array, power: float) -> Array:
    with np.errstate(divide="ignore"):
        return x**power if power else np.log(x)


def _power(x: Array, least: float) -> float:
    """The power that leaves the values least skewed, if they clearly are."""

    def skewness(power: float) -> float:
        gaps = (bent := _bent(x, power)) - bent.mean()
        return float(np.mean((gaps / (gaps.std() or 1.0)) ** 3))

    if least < 0 or skewness(1.0) < max(SKEWED, 2 * math.sqrt(6 / len(x))):
        return 1.0
    return min((1.0, 0.5, 0.25, 0.0)[: 3 + (least > 0)], key=lambda power: abs(skewness(power)))


def predictor_matrix(books: Sequence[Codebook], values: Array) -> Array:
    """Ones, then the predictors of each column of (rows, columns) values, stored by column."""
    parts = (book.predictors(x).T for book, x in zip(books, values.T, strict=True))
    return np.vstack([np.ones(len(values)), *parts]).T.copy(order="F")


def predictor_places(books: Sequence[Codebook]) -> list[slice]:
    """Where each column's predictors lie in that matrix."""
    return stretches([1, *(book.width for book in books)])[1:]
