"""The active set: the coefficients that are free to move, and the Cholesky factor of their Hessian.

While no sign changes, a LASSO is smooth, so one solve replaces many sweeps of coordinate descent.
Entering and leaving each cost one update of the factor, whatever the correlations are.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from bayesreg.arrays import Array, step
from bayesreg.path.solution import ROUNDING
from bayesreg.problem import Penalty

# Added to each pivot. Along a direction without curvature, the step is then long enough to drive
# some coefficient to zero. The gradient is exact, so the solution does not depend on this.
DAMPING = 1e-11

index = numba.uint64  # an index that cannot be negative lets a loop use vector instructions


class ActiveSet(NamedTuple):
    """The members, in the order of the factor.

    Attributes
    ----------
    filled : (1,)
        The number of members.
    members : (capacity,)
    factor : (capacity, capacity)
        The upper triangle R, where R'R is the Hessian of the members.
    column : (capacity,)
        Scratch space in the members' order.
    inside, sign, residual : (coefficients,)
        Membership; the sign that must be kept, or 0; and the gradient less the penalty's pull.
    """

    filled: Array
    members: Array
    factor: Array
    column: Array
    inside: Array
    sign: Array
    residual: Array

    @classmethod
    def empty(cls, size: int, capacity: int) -> "ActiveSet":
        return cls(
            np.zeros(1, np.int64),
            np.empty(capacity, np.uint64),
            np.empty((capacity, capacity)),
            np.empty(capacity),
            np.zeros(size, bool),
            np.zeros(size),
            np.zeros(size),
        )


@step
def _forward(factor: Array, vector: Array, count: int) -> None:
    """Solve R' x = vector in place."""
    for i in range(index(count)):
        value = vector[i] / factor[i, i]
        vector[i] = value
        for j in range(index(i + index(1)), index(count)):
            vector[j] -= value * factor[i, j]


@step
def enter(active: Any, member: int, diagonal: float) -> None:
    """Add a member whose Hessian entries with the others are in `active.column`."""
    count, factor, column = active.filled[0], active.factor, active.column
    _forward(factor, column, count)
    floor = DAMPING * diagonal + 1e-150
    pivot = diagonal + floor
    for i in range(count):
        factor[i, count] = column[i]
        pivot -= column[i] * column[i]
    factor[count, count] = math.sqrt(pivot if pivot > floor else floor)
    active.members[count], active.inside[member], active.filled[0] = member, True, count + 1


@step
def clear(active: Any) -> None:
    """Let all members go, so that they enter a new factor."""
    for j in active.members[: active.filled[0]]:
        active.inside[j] = False
    active.filled[0] = 0


@step
def _leave(active: Any, position: int) -> None:
    """Delete a column of the factor, and rotate neighbouring rows to make it a triangle again."""
    last, factor, members, one = active.filled[0] - 1, active.factor, active.members, index(1)
    active.inside[members[position]], active.filled[0] = False, last
    for i in range(last + 1):
        for j in range(index(position if i <= position else i - 1), index(last)):
            factor[i, j] = factor[i, j + one]
    for i in range(index(position), index(last)):
        members[i] = members[i + one]
        upper, lower = factor[i, i], factor[i + one, i]
        length = math.sqrt(upper * upper + lower * lower)
        cosine, sine = upper / length, lower / length
        for j in range(i, index(last)):
            upper, lower = factor[i, j], factor[i + one, j]
            factor[i, j] = cosine * upper + sine * lower
            factor[i + one, j] = cosine * lower - sine * upper


@step
def descend(active: Any, coef: Array, loc: Array, share: float) -> None:
    """Take a share of the Newton step. A member that reaches its kink leaves; others go on."""
    factor, move, members = active.factor, active.column, active.members
    while True:
        count = active.filled[0]
        for i in range(count):
            move[i] = share * active.residual[members[i]]
        _forward(factor, move, count)
        reach, blocked = 1.0, count
        for i in range(count - 1, -1, -1):
            total = move[i]
            for j in range(index(i + 1), index(count)):
                total -= factor[index(i), j] * move[j]
            move[i] = total / factor[i, i]
            gap = coef[members[i]] - loc[members[i]]
            if active.sign[members[i]] * (gap + reach * move[i]) < 0:
                reach, blocked = -gap / move[i], i
        for i in range(count):
            coef[members[i]] += reach * move[i]
        if blocked == count:
            return
        coef[members[blocked]] = loc[members[blocked]]
        share *= 1 - reach
        _leave(active, blocked)


@step
def measure(
    active: Any, ids: Array, gradient: Array, coef: Array, penalty: Penalty, lam: float, hold: float
) -> tuple[float, float]:
    """Fill in the signs and residuals of some coefficients, as if they were members.

    `hold` multiplies the complete priors. Returns the worst violation of the optimality
    conditions, and the strongest pull by which to judge it: the common penalty's, if that pulls.
    """
    worst = strongest = common = 0.0
    for j in ids:
        gap, precision = coef[j] - penalty.loc[j], hold * penalty.fixed[j]
        pull = (lam * penalty.l2[j] + precision) * gap
        bound = lam * penalty.l1[j] + hold * penalty.kink[j]
        if not active.inside[j]:
            lean = gap if gap != 0 else gradient[j] - pull
            active.sign[j] = 0.0 if bound == 0 else math.copysign(1.0, lean)
        pull += bound * active.sign[j]
        active.residual[j] = residual = gradient[j] - pull
        if active.inside[j] or gap != 0 or residual * active.sign[j] >= 0:
            off = abs(residual) - ROUNDING * precision * abs(coef[j])
            worst = worst if worst > off else off
            strongest = strongest if strongest > abs(pull) else abs(pull)
        if penalty.l1[j] + penalty.l2[j] > 0:
            common = max(common, min(abs(pull), abs(gradient[j])))
    return worst, common if common else strongest


@step
def wants_in(active: Any, j: int, coef: Array, loc: Array, limit: float) -> bool:
    """Whether a measured coefficient is outside, though it is off its kink or should be."""
    excess = active.residual[j] * active.sign[j]
    return not active.inside[j] and (coef[j] != loc[j] or active.sign[j] == 0 or excess > limit)
