"""Gibbs sampling for many rows, of which a few keep the likelihood from being a parabola.

Those few, such as the rows of a rare level, stay as they are, and the others are summed into their
parabola. The chains sample that posterior, at a cost that hardly grows with the rows. Each state is
then kept, dropped or repeated in proportion to the real likelihood over the one that was sampled.
The states stay in their order, so the convergence check sees what that costs.
"""

import math

import numpy as np
from scipy.special import softmax

from bayesreg.arrays import Array
from bayesreg.problem import StandardRows
from bayesreg.problem.likelihood import row_derivatives
from bayesreg.sample.approximation import Approximation, first_draws
from bayesreg.sample.engine import Output, Progress
from bayesreg.sample.expansion import expand
from bayesreg.sample.horseshoe.gibbs import Gibbs
from bayesreg.sample.independence import LAST_RESORT_EXCESS, PROBE_DISTANCE, judged
from bayesreg.sample.target import Target

KEPT_ROWS = 400
LEAST_STATES = 500  # resampling has a bias of the order of one over their number
LEAST_OVERLAP = 0.6  # as the share of proposals that independence Metropolis would take


class TallGibbs(Gibbs):
    """Warm-up fits the parabola to its draws, and says whether that is `worthwhile`."""

    most_thinning = 64

    def _exact_rows(self, approximation: Approximation, rng: np.random.Generator) -> StandardRows:
        """Those whose scores bend most, over a few draws of the approximation."""
        target, problem, normal = self.target, self.target.problem, approximation.normal
        rows, centre, sigma = target.rows, normal.centre, math.exp(normal.log_sigma)
        logs = np.tile([normal.log_sigma, normal.log_scale], (12, 1)).T
        middle = row_derivatives(target.family, rows, centre, sigma)[0]
        origin, errors = rows.eta(centre), np.zeros(len(rows.y))
        with np.errstate(all="ignore"):
            for point in first_draws(target, normal, rng, *logs).coef:
                ends = (point, 2 * centre - point)
                bend = sum(row_derivatives(target.family, rows, x, sigma)[0] - middle for x in ends)
                errors += np.abs(bend * (rows.eta(point) - origin)).sum(axis=0) * rows.weights
        kept = np.zeros(int(target.row_count), bool)
        kept[np.argsort(errors[: kept.size])[-min(KEPT_ROWS, kept.size // 4) :]] = True
        few, self.others = (
            Target(problem.rescaled(problem.scaling, design=problem.design.split(part)[0]))
            for part in (kept, ~kept)
        )
        self.generator = rng.spawn(1)[0]
        return few.rows

    def _set(self, points: Array, log_sigma: float) -> None:
        self.parabola = expand(self.others, points, log_sigma)[1]
        super()._set(points, log_sigma)

    def _log_weights(self, coef: Array, log_sigma: Array) -> Array:
        sampled = Target(self.others.problem, self.parabola).log_likelihood(coef, log_sigma)
        return np.nan_to_num(self.others.log_likelihood(coef, log_sigma) - sampled, nan=-1e300)

    @property
    def worthwhile(self) -> bool:
        """Whether the weights are even, and not far larger four sds out along any coefficient."""
        points = np.column_stack(self.last_tuned[:2])
        covariance = np.cov(points.T)
        steps = PROBE_DISTANCE * covariance / np.sqrt(covariance.diagonal() + 1e-24)[:, None]
        tried = np.vstack([points, points.mean(axis=0) + steps, points.mean(axis=0) - steps])
        overlap, excess = judged(self._log_weights(tried[:, :-1], tried[:, -1]), len(points))
        return overlap > LEAST_OVERLAP and excess < LAST_RESORT_EXCESS

    def draw(self, count: int, thin: int, progress: Progress, tune: bool = False) -> Output:
        if tune:
            return super().draw(count, thin, progress, tune)
        draws, stats = super().draw(max(count, LEAST_STATES), thin, progress)
        weights = self._log_weights(*draws.pooled()[:2]).reshape(self.chains, -1)
        ends = softmax(weights, axis=1).cumsum(axis=1)[:, :-1]
        places = (np.arange(count) + self.generator.random((self.chains, 1))) / count
        kept = np.arange(self.chains)[:, None], np.array(list(map(np.searchsorted, ends, places)))
        return Output(draws.take(kept), {name: x[kept] for name, x in stats.items()})
