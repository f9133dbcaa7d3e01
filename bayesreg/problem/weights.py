"""What weights mean: how often a row occurs, or how many people a sampled row stands for."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from bayesreg.arrays import Array
from bayesreg.data.design import Design
from bayesreg.data.rows import Block
from bayesreg.problem.settings import Settings

LARGE = (
    "The weights are whole numbers, so each row counts as that many identical rows, and some are "
    "in the thousands. If they are survey weights, every interval is far too narrow: pass "
    "weights=br.SamplingWeights(...). If they are counts, br.Frequencies(...) says so."
)


@dataclass(frozen=True, eq=False)
class Weights:
    """Weights with a stated meaning. `values` is a column's name, or a number for each row."""

    values: Any
    sampling: ClassVar[bool]


class Frequencies(Weights):
    """Weights that count identical rows: a weight of 3 is the row three times.

    Examples
    --------
    >>> import bayesreg as br
    >>> data = {"y": [1.0, 2.0, 4.0], "times": [10, 20, 30]}
    >>> br.Model("y ~ 1", data, weights=br.Frequencies("times")).mle().n
    60
    """

    sampling = False


class SamplingWeights(Weights):
    """Survey or inverse-probability weights, on any scale. Intervals follow the sandwich.

    Examples
    --------
    >>> import bayesreg as br
    >>> data = {"y": [1.0, 2.0, 4.0], "people": [10, 20, 30]}
    >>> br.Model("y ~ 1", data, weights=br.SamplingWeights("people")).mle().n
    3
    """

    sampling = True


def bare(weights: Any) -> Any:
    """The column's name or the numbers, without their stated meaning."""
    return weights.values if isinstance(weights, Weights) else weights


def meaning(design: Design, given: Any) -> tuple[bool, tuple[str, ...]]:
    """Whether these are sampling weights, and a note where that is in doubt."""
    if given is None or isinstance(given, Weights):
        return given is not None and given.sampling, ()
    _, _, fractional, thousands = _totals(design)
    return bool(fractional), (LARGE,) if thousands and not fractional else ()


def weighted(design: Design, settings: Settings) -> Design:
    """The design with sampling weights rescaled, so that they sum to the number of rows."""
    if not settings.sampling_weights:
        return design
    rows, total, *_ = _totals(design)
    return replace(design, rows=design.rows.reweighted(rows / total))


def _totals(design: Design) -> Array:
    def totals(block: Block) -> list[Any]:
        w = block.weights
        return [len(w), w.sum(), (w != np.round(w)).any(), (w >= 1000).any()]

    return np.sum(list(design.rows.map(totals)), axis=0)
