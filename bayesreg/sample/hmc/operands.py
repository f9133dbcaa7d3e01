"""What the kernel of lockstep HMC reads, and the room that it works in: it makes no arrays."""

from typing import Any, NamedTuple

import numpy as np

from bayesreg.arrays import Array
from bayesreg.machine import require_memory
from bayesreg.sample.hmc.products import tiled
from bayesreg.sample.hyperprior import Scales, rate_at
from bayesreg.sample.normal import Normal
from bayesreg.sample.target import Target

# Of a group, or a Laplace term: it adds (rate * l1 + kink) times the length of gap[first:last].
NORM = np.dtype([("first", "i8"), ("last", "i8"), ("l1", "f8"), ("kink", "f8")])
# Of each chain's position.
POINT = np.dtype(
    [
        ("log_sigma", "f8"),
        ("log_scale", "f8"),
        ("sigma_by_ratio", "f8"),  # the derivative of log_sigma in the `Chart`'s ratio
        ("scale_by_sigma", "f8"),  # that of log_scale in log_sigma
        ("data_factor", "f8"),  # the `Normal`'s a
        ("prior_factor", "f8"),  # and its c
        ("likelihood_by_sigma", "f8"),  # derivatives of log densities, with the coefficients held
        ("penalty_by_scale", "f8"),
        ("log_density", "f8"),
    ]
)


class Chart(NamedTuple):
    """The last two coordinates, times `spread` plus `origin`, are a level and a ratio.

    As far as each is unknown, log_sigma = level + log(total misfit at the ratio) / 2, and
    log_scale = log_sigma + ratio. That straightens the ridge along which wide data trade sigma
    against the slopes' scale. Both steps are shears, so they add nothing to the density.

    The other fields are a `Normal`'s; `directions` and `overlaps` count its rows.
    """

    scales: Scales
    origin: tuple[float, float]
    spread: tuple[float, float]
    centre: Array
    data: Array
    prior: Array
    misfit: Array
    residual: float
    log_sigma: float
    log_scale: float
    directions: int
    overlaps: int

    @classmethod
    def of(cls, scales: Scales, normal: Normal, origin: Array, spread: Array) -> "Chart":
        copied = (getattr(normal, name) for name in cls._fields[3:-2])
        pairs = tuple(origin.tolist()), tuple(spread.tolist())
        return cls._make([scales, *pairs, *copied, len(normal.basis), len(normal.overlap)])


class Operands(NamedTuple):
    """The way from a position to the density, all in one precision.

    Attributes
    ----------
    basis, matrix
        In tiles. The matrix gives the change in eta from `source`.
    gap
        The normal's centre, less the prior's.
    norms
        `NORM` records, whose coefficients have no `l1` here.
    base : (outputs, rows)
        Eta at the centre.
    points, sd, q, change, eta
        Room for each chain. `change` is coef - centre.
    source, products : (chains * outputs, ...)
        Views of q or `change`, and of eta.
    """

    basis: Array
    matrix: Array
    rest: Array
    data: Array
    prior: Array
    pull: Array
    gap: Array
    l1: Array
    l2: Array
    fixed: Array
    base: Array
    y: Array
    weights: Array
    norms: Array
    constant: float
    points: Any = None
    sd: Any = None
    q: Any = None
    change: Any = None
    eta: Any = None
    source: Any = None
    products: Any = None


class Return(NamedTuple):
    """The way back from the rows' scores to the force, in single precision.

    Attributes
    ----------
    basis, matrix, onto_overlap, from_overlap
        In tiles.
    sharpness
        The inverse of each coefficient's sd, over the penalty's rate if that acts on it.
    by_q, by_change, by_coef, shares, projected
        Room for each chain. The likelihood's gradient lands in one of the first two, of which
        `by_source` is a view, and the other stays zero.
    """

    basis: Array
    matrix: Array
    onto_overlap: Array
    from_overlap: Array
    sharpness: Array
    by_q: Any = None
    by_change: Any = None
    by_coef: Any = None
    by_source: Any = None
    shares: Any = None
    projected: Any = None


def operands(target: Target, normal: Normal, groups: list[int]) -> list[tuple]:
    """For groups of so many chains: the exact `Operands`, the rough ones, and their `Return`."""
    rows, penalty, base = target.rows, target.penalty, target.rows.eta(normal.centre)
    matrix, members = np.zeros((0, 0)) if rows.sparse else rows.Z, penalty.members
    require_memory(16 * matrix.size + 400 * base.size, "Sampling", "Use fewer rows or chains.")
    # Multiplied out beforehand, nearly collinear columns do not cancel in single precision.
    direct = normal.basis.size > 0 and matrix.shape[1] == target.size
    short = matrix @ normal.basis.T if direct else matrix
    # Residuals keep their digits there too, where y and eta would not.
    y, base = (rows.y - base[0], 0 * base) if target.additive else (rows.y, base)
    firsts = np.flatnonzero(penalty.kink + penalty.l1 * (members > 1))
    norms = np.array([(j, j + members[j], penalty.l1[j], penalty.kink[j]) for j in firsts], NORM)
    vectors = [normal.rest, normal.data, normal.prior, normal.pull, normal.centre - penalty.loc]
    vectors += penalty.l1 * (members == 1), penalty.l2, penalty.fixed, base

    def forth(dtype: Any, matrix: Array, y: Array) -> Operands:
        tiles = tiled(normal.basis, dtype), tiled(matrix.T, dtype)
        copies = (np.array(vector, dtype, order="C") for vector in (*vectors, y, rows.weights))
        return Operands._make([*tiles, *copies, norms, float(target.family.constant), *[None] * 7])

    exact = forth(np.float64, matrix, y)
    rough = forth(np.float32, short, target.family.rough_outcome(y))
    r, count = len(normal.basis), normal.data.size
    rate = rate_at(target.scales, normal.log_scale)[0]
    overlap = np.zeros((len(normal.overlap), count + 2))
    overlap[:, r:count] = normal.overlap.reshape(len(overlap), count - r)
    sharpness = np.float32(1 / (normal.sd * np.where(penalty.kink > 0, 1, rate)))
    tiles = [tiled(each, np.float32) for each in (normal.basis.T, short, overlap.T, overlap)]

    def with_room(chains: int) -> tuple[Operands, Operands, Return]:
        widths = r, target.size, target.size, len(overlap), count + 2
        by_q, by_change, by_coef, *rest = (np.zeros((chains, k), np.float32) for k in widths)
        by_source = by_q if direct else by_change.reshape(chains * rows.outputs, -1)
        back = Return._make([*tiles, sharpness, by_q, by_change, by_coef, by_source, *rest])
        return _with_room(exact, chains, False), _with_room(rough, chains, direct), back

    return [with_room(chains) for chains in groups]


def _with_room(at: Operands, chains: int, direct: bool) -> Operands:
    shapes = at.data.shape, at.data.shape, at.gap.shape, at.base.shape
    sd, q, change, eta = (np.empty((chains, *shape), at.data.dtype) for shape in shapes)
    flat = chains * len(at.base), -1
    at = at._replace(points=np.empty(chains, POINT), sd=sd, q=q, change=change, eta=eta)
    return at._replace(source=q if direct else change.reshape(flat), products=eta.reshape(flat))
