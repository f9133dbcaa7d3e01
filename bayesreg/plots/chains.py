"""The draws of single parameters, through ArviZ: traces, ranks, and prior against posterior."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesreg.arrays import Array
from bayesreg.diagnose.leading_terms import chosen, hardest, leading
from bayesreg.errors import InputError
from bayesreg.plots.canvas import BLUE, GREY, legend, panels, text
from bayesreg.results.posterior_sample import PosteriorSample
from bayesreg.sample.prior_draws import draw_prior

SHOWN = 4
FEWEST_FOR_RANKS = 10  # draws in each chain
_MOST_RANKED = 4000  # draws in all; the cost of ArviZ's band grows with their square
_PRIOR_CELLS = 10_000_000


def trace(post: PosteriorSample, names: Any = None, ax: Any = None) -> Figure:
    """As `Posterior.plot_trace`."""
    look = {"trace": {"width": 0.5, "alpha": 0.7, "rasterized": True}}
    return _by_chain(post, names, ax, "plot_trace", ("draw", "value"), visuals=look)


def rank(post: PosteriorSample, names: Any = None, ax: Any = None) -> Figure:
    """As `Posterior.plot_rank`."""
    import arviz_plots

    chains, draws = post.draws["coef"].shape[:2]
    if chains < 2 or draws < FEWEST_FOR_RANKS:
        raise InputError(f"a rank plot needs two chains of {FEWEST_FOR_RANKS} draws. Draw more.")
    # The band is the only method of the releases that Python 3.11 gets.
    band = {} if arviz_plots.__version__.startswith("0.") else {"method": "envelope"}
    return _by_chain(
        post,
        names,
        ax,
        "plot_rank",
        ("rank among all draws, as a share", "chain's excess"),
        every=math.ceil(draws / max(_MOST_RANKED // chains, FEWEST_FOR_RANKS)),
        visuals={"ecdf_lines": {"width": 0.7, "rasterized": True}, "remove_axis": False},
        stats={"ecdf_pit": {"n_simulations": 100}},
        thin=post.converged,
        **band,
    )


def _by_chain(
    post: PosteriorSample,
    names: Any,
    ax: Any,
    plot: str,
    labels: tuple[str, str],
    every: int = 1,
    **options: Any,
) -> Figure:
    """ArviZ draws on our axes. It gets numbers for names, so it cannot misread one."""
    import arviz_plots

    names = chosen(names, post.parameters) or hardest(post)[:SHOWN]
    figure, axes = panels(ax, len(names), 2.0, columns=2)
    values = np.stack([post.parameter(post.parameters.index(name)) for name in names], axis=-1)
    values = values[:, ::every]
    places = dict(zip(("chain", "draw", "term"), map(np.arange, values.shape), strict=True))
    data = xr.Dataset({"value": (list(places), values)}, places)
    grid = xr.Dataset({"value": ("term", np.array(axes))}, {"term": places["term"]})
    canvas = xr.DataTree.from_dict({"/": xr.Dataset({"figure": np.array(figure)}), "plot": grid})
    options["visuals"] |= {"title": False, "xlabel": False}
    with _quiet():
        by_chain = {"color": ["chain"], "overlay": ["chain"]}
        collection = arviz_plots.PlotCollection(data, canvas, aes=by_chain, backend="matplotlib")
        tree = xr.DataTree.from_dict({"posterior": data})
        getattr(arviz_plots, plot)(tree, plot_collection=collection, **options)
    for each, name in zip(axes, names, strict=True):
        each.set_title(text(name), fontsize="medium")
        each.set(xlabel=labels[0], ylabel=labels[1])
    return figure


@contextmanager
def _quiet() -> Iterator[None]:
    """ArviZ and xarray remark on each other's versions, which the user cannot act on."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def prior(post: PosteriorSample, names: Any = None, ax: Any = None) -> Figure:
    """As `Posterior.plot_prior`."""
    problem = post.training("A plot of the prior")
    names = chosen(names, post.parameters) or leading({"": post})[:SHOWN] or post.parameters[:1]
    count = int(np.clip(_PRIOR_CELLS // problem.size, 500, 20_000))
    drawn, _ = draw_prior(problem, count, np.random.default_rng(post.seed))
    before = [each for name in post.draws for each in np.atleast_3d(drawn[name])[0].T]
    figure, axes = panels(ax, len(names), 2.2, columns=2)
    penalty = problem.penalty
    flat = set(problem.scaling.positions[penalty.flat])
    for each, name in zip(axes, names, strict=True):
        j = post.parameters.index(name)
        _densities(each, None if j in flat else before[j], post.parameter(j).ravel())
        each.set(xlabel=text(name) + " (flat prior)" * (j in flat), ylabel="density")
    legend(axes[0], {str(line.get_label()): line for each in axes for line in each.lines})
    return figure


def _densities(ax: Axes, before: Array | None, after: Array) -> None:
    """Around the posterior and the prior's middle: a heavy tail would flatten everything."""
    middle = np.empty(0) if before is None else np.quantile(before, [0.25, 0.75])
    ends = np.r_[np.quantile(after, [0.001, 0.999]), middle]
    low, high = ends.min() - np.ptp(ends) / 5, ends.max() + np.ptp(ends) / 5
    if before is not None:
        _density(ax, before, low, high, color=GREY, linestyle="--", label="prior")
    _density(ax, after, low, high, color=BLUE, label="posterior")
    ax.set_ylim(bottom=0)
    ax.locator_params(axis="x", nbins=5)


def _density(ax: Axes, draws: Array, low: float, high: float, **look: Any) -> None:
    from arviz_stats.base import array_stats

    inside = draws[(low <= draws) & (draws <= high)]
    if len(inside) < 2 or not np.ptp(inside):
        ax.axvline(float(np.median(draws)), **look)
        return
    with _quiet():
        grid, density, _ = array_stats.kde(inside, bw="silverman", grid_len=200)
    ax.plot(grid, density * len(inside) / len(draws), **look)
