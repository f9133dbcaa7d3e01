"""The problem that engines solve. It alone knows how lambda and the priors meet the scaling."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial, reduce
from typing import Any, TypeVar

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.design import Design
from bayesreg.data.rows import Block, Moments
from bayesreg.data.summary import Summary
from bayesreg.errors import InputError, listing
from bayesreg.families import Family
from bayesreg.families.vector_coding import Purpose
from bayesreg.machine import in_threads, require_memory
from bayesreg.priors import Flat, Gaussian, PenaltyPrior, Prior, ScalePrior
from bayesreg.problem.blocks import CoefficientBlock, Penalty
from bayesreg.problem.least_squares import LeastSquares
from bayesreg.problem.likelihood import Curvature, curvature, log_likelihoods
from bayesreg.problem.scaling import Scaling, StandardRows
from bayesreg.problem.settings import Settings

Result = TypeVar("Result")

FEW_CELLS = 100_000  # so few are kept standardised between passes
# What a problem has computed that holds for any prior on the slopes.
_FREE_OF_PRIOR = ("moments", "scaling", "rows", "least_squares", "event_totals", "n", "unit")


@dataclass(frozen=True, eq=False)
class Problem:
    """A design with its settings. `folds` is a count, or a plan that a mask of rows can index.

    A view on other columns has `given_blocks`, since the settings speak of the design's columns.
    """

    design: Design
    settings: Settings
    folds: Any = 10
    given_blocks: list[CoefficientBlock] | None = None

    def __post_init__(self) -> None:
        if self.settings.sigma is not None:
            self.family.require("sigma")
        if len(self.family.extras) > 1:
            raise InputError("the engines serve families with at most one extra parameter.")
        if not self.design.encoder.intercept and not isinstance(self.settings.intercept, Flat):
            raise InputError("the model has no intercept, so intercept= cannot give it a prior.")
        formula = getattr(self.design.encoder, "parsed", None)
        if formula and not formula.intercept and not self.family.has_intercept:
            raise InputError(
                f"the {self.family.name} family has no intercept to remove. Take '0 +' or '- 1' "
                "out of the formula."
            )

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

    def rescaled(self, scaling: Scaling, **changes: Any) -> "Problem":
        """The problem under a given scaling, and with other fields."""
        other = replace(self, **changes)
        vars(other).update(moments=self.moments, scaling=scaling)
        return other

    def coded_for(self, purpose: Purpose) -> "Problem":
        """The problem with the family's vector, if it has one, under the prior of this purpose."""
        if not self.family.vector or (old := self.scaling.vector) is None:
            return self
        new = old.for_purpose(purpose)
        return self if new is old else self.rescaled(replace(self.scaling, vector=new))

    @classmethod
    def summarised(cls, design: Design, settings: Settings, summary: Summary) -> "Problem":
        """A problem whose rows have been measured already."""
        problem = cls(design, settings)
        vars(problem)["moments"] = summary.x, summary.y
        return problem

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

    @property
    def additive(self) -> bool:
        """Whether y is eta plus noise, so that its mean and the offset can be taken from it."""
        return self.family.location

    @cached_property
    def moments(self) -> tuple[Moments, Moments]:
        """Of the predictors, and of the outcome (less the offset, where that is additive)."""
        rows, measure = self.design.rows, partial(Summary.of, additive=self.additive)
        summary = rows.summary or reduce(operator.add, rows.map(measure))
        return summary.x, summary.y

    @cached_property
    def n(self) -> float:
        """The sum of the weights (times the trials)."""
        total = float(self.moments[1].weight)
        return float(round(total)) if abs(total - round(total)) < 1e-13 * total else total

    @cached_property
    def event_totals(self) -> Array | None:
        """The weight of each class, or the sum of the counts. None for a continuous outcome."""
        mean, family = float(self.moments[1].mean[0]), self.family
        return family.response.totals(self.design.rows, self.n, mean, family.means)

    @property
    def events(self) -> float | None:
        """The least of those."""
        return None if self.event_totals is None else round(float(self.event_totals.min()), 6)

    @cached_property
    def unit(self) -> float:
        """The size of a large standardised slope: sd(y) where slopes are in units of y."""
        y = self.moments[1]
        return self.family.unit(float(y.mean[0]), 0.0 if y.constant[0] else float(y.sd[0]))

    @cached_property
    def scaling(self) -> Scaling:
        """Columns are always scaled; `standardize=False` undoes that in the penalty."""
        (x, y), encoder, rows = self.moments, self.design.encoder, self.design.rows
        intercept, centred = encoder.intercept, encoder.centred
        # Without an intercept, a constant column can stand in for it.
        used = ~x.constant if centred else (x.sd > 0) | (x.mean != 0)
        scale = np.where(x.constant, np.abs(x.mean), x.sd)[used]
        raw_intercept = not (self.settings.standardize or isinstance(self.settings.intercept, Flat))
        centre = x.mean[used] * (centred and not raw_intercept)
        y_centre = float(y.mean[0]) if intercept and self.additive else 0.0
        additive, outputs = self.additive, self.family.outputs
        scaling = Scaling(
            intercept, used, centre, scale, y_centre, additive, outputs, self.settings.reference
        )
        if (vector := self.family.vector_coding(rows, encoder.outcome.classes)) is None:
            return scaling
        return replace(scaling, vector=vector, offset_centre=self.mean_offset)

    @property
    def mean_offset(self) -> float:
        rows = self.design.rows
        totals = [_total_offset(rows)] if isinstance(rows, Block) else rows.map(_total_offset)
        return sum(totals) / self.n

    @property
    def size(self) -> int:
        """The number of standardised coefficients."""
        return self.family.outputs * self.scaling.width

    @property
    def labels(self) -> list[str]:
        """The name of each standardised coefficient."""
        labels = self.design.encoder.labels
        return [labels[k] if k >= 0 else str(self.family.vector) for k in self.scaling.positions]

    @property
    def notes(self) -> tuple[str, ...]:
        """What every fit should tell its reader about the data."""
        constant = [self.design.encoder.columns[j] for j in np.flatnonzero(~self.scaling.used)]
        note = f"Left out because they do not vary: {listing(constant)}."
        own = () if self.scaling.vector is None else self.scaling.vector.notes
        return self.design.notes + (note,) * bool(constant) + own

    def require_independent_rows(self, purpose: str = "this method") -> None:
        """Every sum over the rows asks here, so that none can overlook group-level terms."""
        if self.design.encoder.groups:
            raise InputError(f"{purpose} does not serve models with group-level terms or s().")

    @cached_property
    def fixed(self) -> "Problem":
        """The same rows and priors, without the group-level terms."""
        if not (design := self.design).encoder.groups:
            return self
        rows = replace(design.rows.collect(), groups=None, Z=None)
        bare = replace(design, rows=rows, encoder=replace(design.encoder, groups=()), table=None)
        return replace(self, design=bare)

    def each_block(self, work: Callable[[StandardRows], Result]) -> Iterator[Result]:
        """One pass over the standardised rows."""
        self.require_independent_rows()
        rows = self.design.rows
        if isinstance(rows, Block) and len(rows) * (rows.X.shape[1] + 10) < FEW_CELLS:
            return in_threads(work, [self.rows])
        scaling = self.scaling  # a worker gets this alone, and not the problem
        return rows.map(lambda block: work(scaling.standardise(block)))

    @cached_property
    def rows(self) -> StandardRows:
        """All standardised rows at once, for engines that visit them many times."""
        self.require_independent_rows()
        block = self.design.rows.collect()
        require_memory(8 * block.X.size, "A standardised copy of the data", "Use fewer rows.")
        return self.scaling.standardise(block)

    @cached_property
    def least_squares(self) -> LeastSquares:
        self.require_independent_rows()
        scaling, summary, gram = self.scaling, self.design.rows.summary, None
        if scaling.basis is not None:
            plain = self.rescaled(replace(scaling, basis=None)).least_squares
            return replace(plain, root=plain.root @ scaling.basis)
        if summary is not None and summary.products is not None:
            gram = self.n * scaling.gram(summary)
        return LeastSquares.of(self.each_block, self.n, scaling.width, gram)

    @property
    def sums_squares(self) -> bool:
        """Whether `least_squares` is the likelihood. Every shortcut for that case asks here."""
        return self.family.quadratic

    def squared_error(self, coef: Array) -> float:
        """The residual sum of squares, without a pass if the rows have been summed up."""
        if (summed := vars(self).get("least_squares")) is not None:
            return float(summed.residual + np.square(summed.target - summed.root @ coef).sum())
        return float(sum(self.each_block(lambda r: r.weights @ (r.y - r.eta(coef)[0]) ** 2)))

    def curvature(self, coef: Array, sigma: float = 1.0) -> Curvature:
        """The likelihood around one coefficient vector, in one pass."""
        work = partial(curvature, self.family, coef=coef, sigma=sigma)
        return Curvature.total(self.each_block(work))

    def log_likelihood(self, coefs: Array, sigmas: Array) -> Array:
        """The log-likelihood, less its constants, of (vectors, size) coefficients, in one pass."""
        parts = self.each_block(partial(log_likelihoods, self.family, coefs=coefs, sigmas=sigmas))
        return reduce(operator.add, parts)

    @property
    def intercept_block(self) -> CoefficientBlock:
        columns = np.arange(self.scaling.first)
        return CoefficientBlock(columns, self.settings.intercept, origin=self.scaling.y_centre)

    @cached_property
    def blocks(self) -> list[CoefficientBlock]:
        """The intercept, the slopes under the common prior, and those with a prior of their own."""
        if self.given_blocks is not None:
            return self.given_blocks
        settings, scaling = self.settings, self.scaling
        first, factors = scaling.first, settings.penalty_factors
        common = CoefficientBlock(
            np.arange(first, scaling.width),
            self.prior,
            shares_scale=True,
            unit=1.0 if settings.standardize else scaling.scale,
            factors=1.0 if factors is None else factors[scaling.used],
        )
        stated = [
            (scaling.used[:j].sum(), prior) for j, prior in settings.term_priors if scaling.used[j]
        ]
        own = [CoefficientBlock(np.array([first + k]), x, unit=scaling.scale[k]) for k, x in stated]
        return [self.intercept_block, common, *own]

    @cached_property
    def penalty(self) -> Penalty:
        return Penalty.of(self.blocks, self.mix, (self.family.outputs, self.scaling.width))

    @property
    def relative_scales(self) -> Array:
        """Each shrunk slope's prior scale, as a multiple of the common one."""
        (l1, l2), penalty = self.mix, self.penalty
        return l1 / penalty.l1[penalty.shrunk] if l1 else np.sqrt(l2 / penalty.l2[penalty.shrunk])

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

    @cached_property
    def sigma(self) -> float | ScalePrior | Flat:
        """Sigma's known value (1 in a family without it), or its prior."""
        if self.settings.sigma is not None or not self.family.extras:
            return self.settings.sigma or 1.0
        prior, spread = self.family.extras[0].prior, self.unit
        if self.family.location and not self.scaling.intercept:
            spread = math.hypot(spread, self.moments[1].mean[0])  # residuals may carry y's mean
        return replace(prior, scale=prior.scale * spread)

    @property
    def fits_sigma(self) -> bool:
        """Whether there is a sigma to be found."""
        return not isinstance(self.sigma, float)

    def hold(self, sigma: Any) -> Any:
        """What puts the log-likelihood on the scale of lambda: sigma^2 / n, if sigma is noise."""
        return self.family.noise(sigma) ** 2 / self.n

    def lam_for_scale(self, scale: Any, sigma: Any = 1.0) -> Any:
        """The lambda that a Gaussian's or Laplace's scale implies, at this sigma."""
        return self.family.noise(sigma) ** 2 / (self.n * scale**self.prior.scale_power)

    def scale_for_lam(self, lam: Any, sigma: Any = 1.0) -> Any:
        """The inverse of `lam_for_scale`."""
        return (self.hold(sigma) / lam) ** (1 / self.prior.scale_power)


def _total_offset(block: Block) -> float:
    return 0.0 if block.offset is None else float(block.exposure @ block.offset)
