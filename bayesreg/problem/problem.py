"""The problem that engines solve. It alone knows how lambda and the priors meet the scaling."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bayesreg.arrays import Array
from bayesreg.design.design import Design
from bayesreg.design.rows import Block, Moments, Rows
from bayesreg.design.summary import Summary
from bayesreg.errors import InputError, listing
from bayesreg.families import Family
from bayesreg.machine import require_memory
from bayesreg.priors import Flat, Gaussian, HalfNormal, PenaltyPrior, Prior, ScalePrior
from bayesreg.problem.least_squares import LeastSquares
from bayesreg.problem.likelihood import Curvature, curvature, log_likelihood
from bayesreg.problem.scaling import Scaling, StandardRows
from bayesreg.problem.settings import Settings

Result = TypeVar("Result")

# What a problem has computed that holds for any prior on the slopes.
_FREE_OF_PRIOR = ("moments", "scaling", "rows", "least_squares", "class_counts")


class Penalty(NamedTuple):
    """The prior on the standardised coefficients; each array is (size,). With d = b - loc,

        -log p(b) = rate * sum(l1 |d| + l2 d^2 / 2) + sum(fixed d^2 / 2),  rate = n * lam / phi,

    where phi is sigma^2, or 1 in a family without sigma. `fixed` is the intercept's precision.
    """

    l1: Array
    l2: Array
    loc: Array
    fixed: Array

    @property
    def shrunk(self) -> Array:
        """Which coefficients the slopes' prior acts on."""
        return (self.l1 > 0) | (self.l2 > 0)


@dataclass(frozen=True, eq=False)
class Problem:
    """A design with its settings. `folds` is a count, or a plan that a mask of rows can index."""

    design: Design
    settings: Settings
    folds: Any = 10

    def __post_init__(self) -> None:
        if self.settings.sigma is not None and not self.family.has_sigma:
            raise InputError(f"the {self.family.name} family has no sigma. Leave sigma= out.")
        if not self.design.encoder.intercept and not isinstance(self.settings.intercept, Flat):
            raise InputError("the model has no intercept, so intercept= cannot give it a prior.")

    def __getstate__(self) -> dict[str, Any]:
        # Working copies of the rows stay behind. The scaling goes along, or a Dask worker that is
        # handed the problem would start a pass of its own.
        kept = [field.name for field in fields(self)] + ["moments", "scaling"]
        return {name: value for name, value in vars(self).items() if name in kept}

    def with_prior(self, prior: Prior | None) -> "Problem":
        """The same problem with another prior on the slopes; passes over the rows carry over."""
        return self.restated(replace(self.settings, prior=prior))

    def restated(self, settings: Settings) -> "Problem":
        """The same problem under settings that leave its scaling as it is."""
        other = replace(self, settings=settings)
        vars(other).update({k: v for k, v in vars(self).items() if k in _FREE_OF_PRIOR})
        return other

    def split(self, train: Array) -> tuple["Problem", Block]:
        """The problem of the rows in a mask, scaled by those alone, and the other rows."""
        design, held_out = self.design.split(train)
        folds = self.folds if isinstance(self.folds, int) else self.folds[train]
        return Problem(design, self.settings, folds), held_out

    @property
    def family(self) -> Family:
        return self.design.encoder.outcome.family

    @property
    def prior(self) -> Any:
        return self.settings.prior or Gaussian()

    @cached_property
    def moments(self) -> tuple[Moments, Moments]:
        """Of the predictors, and of the outcome (less the offset, where that is additive)."""
        rows, measure = self.design.rows, partial(Summary.of, additive=self.family.has_sigma)
        summary = rows.summary or reduce(operator.add, rows.map(measure))
        return summary.x, summary.y

    @property
    def n(self) -> float:
        """The sum of the weights (times the trials)."""
        total = float(self.moments[1].weight)
        return float(round(total)) if abs(total - round(total)) < 1e-13 * total else total

    @cached_property
    def class_counts(self) -> Array:
        """The weight of each class, or of failures and successes."""
        if (classes := self.family.outputs) == 1:
            return self.n * np.r_[1 - self.moments[1].mean, self.moments[1].mean]
        counts = self.design.rows.map(lambda b: np.bincount(b.y.astype(int), b.weights, classes))
        return reduce(operator.add, counts)

    @property
    def events(self) -> float | None:
        """The count of the rarest class, or the sum of the counts. None for a numeric outcome."""
        if self.family.has_sigma:
            return None
        counts = self.class_counts
        return round(float(counts[1] if self.family.outcome == "count" else counts.min()), 6)

    @property
    def unit(self) -> float:
        """The size of a large standardised slope: sd(y) in a family with sigma, or else 1."""
        y = self.moments[1]
        if not self.family.has_sigma:
            return 1.0
        return float(abs(y.mean[0]) or 1.0 if y.constant[0] else y.sd[0])

    @cached_property
    def scaling(self) -> Scaling:
        """Columns are always scaled; `standardize=False` undoes that in the penalty."""
        (x, y), intercept = self.moments, self.design.encoder.intercept
        # Without an intercept, a constant column can stand in for it.
        used = ~x.constant if intercept else (x.sd > 0) | (x.mean != 0)
        scale = np.where(x.constant, np.abs(x.mean), x.sd)[used]
        raw_intercept = not (self.settings.standardize or isinstance(self.settings.intercept, Flat))
        centre = x.mean[used] * (intercept and not raw_intercept)
        y_centre = float(y.mean[0]) if intercept and self.family.has_sigma else 0.0
        additive, outputs = self.family.has_sigma, self.family.outputs
        return Scaling(
            intercept, used, centre, scale, y_centre, additive, outputs, self.settings.reference
        )

    @property
    def size(self) -> int:
        """The number of standardised coefficients."""
        return self.family.outputs * self.scaling.width

    @property
    def labels(self) -> list[str]:
        """The name of each standardised coefficient."""
        labels = self.design.encoder.labels
        return [labels[position] for position in self.scaling.positions]

    @property
    def notes(self) -> tuple[str, ...]:
        """What every fit should tell its reader about the data."""
        constant = [self.design.encoder.columns[j] for j in np.flatnonzero(~self.scaling.used)]
        note = f"Left out because they do not vary: {listing(constant)}."
        return self.design.notes + (note,) * bool(constant)

    def each_block(self, work: Callable[[StandardRows], Result]) -> Iterator[Result]:
        """One pass over the standardised rows."""
        return _each_block(self.design.rows, self.scaling, work)

    @cached_property
    def rows(self) -> StandardRows:
        """All standardised rows at once, for engines that visit them many times."""
        block = self.design.rows.collect()
        require_memory(8 * block.X.size, "A standardised copy of the data", "Use fewer rows.")
        return self.scaling.standardise(block)

    @cached_property
    def least_squares(self) -> LeastSquares:
        rows, plain, gram = self.design.rows, replace(self.scaling, basis=None), None
        if rows.summary is not None and rows.summary.products is not None:
            gram = self.n * plain.gram(rows.summary)
        summed = LeastSquares.of(partial(_each_block, rows, plain), self.n, plain.width, gram)
        basis = self.scaling.basis
        return summed if basis is None else replace(summed, root=summed.root @ basis)

    def curvature(self, coef: Array, sigma: float = 1.0) -> Curvature:
        """The likelihood around one coefficient vector, in one pass."""
        parts = self.each_block(partial(curvature, self.family, coef, sigma))
        return reduce(lambda a, b: Curvature(*map(operator.add, a, b)), parts)

    def log_likelihood(self, coefs: Array, sigmas: Array) -> Array:
        """The log-likelihood, less its constants, of (vectors, size) coefficients, in one pass."""
        parts = self.each_block(partial(log_likelihood, self.family, coefs, sigmas))
        return reduce(operator.add, parts)

    def slope_factors(self, power: float) -> Array:
        """(size,) penalty factors for |b| ** power, and zero for an intercept."""
        given, scaling = self.settings.penalty_factors, self.scaling
        if scaling.basis is not None:
            return self._coefficients(0.0, 1.0 if given is None else given)
        factors = np.ones(scaling.scale.size) if given is None else given[scaling.used]
        if not self.settings.standardize:
            factors = factors / scaling.scale**power
        return self._coefficients(0.0, factors)

    @cached_property
    def penalty(self) -> Penalty:
        """For a scale mixture, `l1` holds the inverse of each slope's relative scale."""
        prior, intercept = self.prior, self.settings.intercept
        l1, l2 = self.mix
        loc = getattr(prior, "loc", 0.0) * (
            1.0 if self.settings.standardize else self.scaling.scale
        )
        return Penalty(
            l1 * self.slope_factors(1),
            l2 * self.slope_factors(2),
            self._coefficients(intercept.loc - self.scaling.y_centre * bool(intercept.scale), loc),
            self._coefficients(intercept.scale**-2 if intercept.scale else 0.0, 0.0),
        )

    @property
    def mix(self) -> tuple[float, float]:
        """The weights of |b| and b^2 / 2 in the penalty."""
        if not isinstance(self.prior, PenaltyPrior):
            return 1.0, 0.0
        if self.prior.lam == 0:
            return 0.0, 0.0
        ratio = self.prior.l1_ratio
        # Dividing by sd(y) keeps the elastic net's mix free of the units of y.
        return ratio, (1 - ratio) / (self.unit if ratio else 1.0)

    def _coefficients(self, intercept: float, slopes: Array | float) -> Array:
        values = np.empty((self.family.outputs, self.scaling.width))
        values[:, : self.scaling.intercept] = intercept
        values[:, self.scaling.intercept :] = slopes
        return values.ravel()

    @property
    def sigma(self) -> float | ScalePrior | Flat:
        """Sigma's known value (1 in a family without it), or its prior."""
        if not self.family.has_sigma:
            return 1.0
        y = self.moments[1]
        # Without an intercept, the residuals may have to carry the mean of y.
        spread = self.unit if self.scaling.intercept else math.hypot(self.unit, y.mean[0])
        return self.settings.sigma or HalfNormal(2.5 * spread)

    def lam_for_scale(self, scale: Any, sigma: Any = 1.0) -> Any:
        """The lambda that a Gaussian's or Laplace's scale implies, at this sigma."""
        return sigma**2 / (self.n * scale**self.prior.scale_power)

    def scale_for_lam(self, lam: Any, sigma: Any = 1.0) -> Any:
        """The inverse of `lam_for_scale`."""
        return (sigma**2 / (self.n * lam)) ** (1 / self.prior.scale_power)


def _each_block(
    rows: Rows, scaling: Scaling, work: Callable[[StandardRows], Result]
) -> Iterator[Result]:
    return rows.map(lambda block: work(scaling.standardise(block)))
