"""The fits that users hold."""

from dataclasses import dataclass, fields
from typing import Any

from bayesreg.results.point_fit import PointFit
from bayesreg.results.posterior_sample import PosteriorSample
from bayesreg.results.prior_sample import PriorSample
from bayesreg.select.submodels import ProjectedSample


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimate(PointFit):
    """A point estimate."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior(PosteriorSample):
    """The posterior of a model, as draws."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PriorPredictive(PriorSample):
    """Draws from the prior."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Projection(ProjectedSample):
    """A posterior, projected onto a few terms."""


def for_users(record: Any) -> Any:
    """A record, with its verbs."""
    kinds = (Estimate, Posterior, PriorPredictive, Projection)
    kind = next(kind for kind in kinds if isinstance(record, kind.__base__))
    return kind(**{each.name: getattr(record, each.name) for each in fields(record)})
