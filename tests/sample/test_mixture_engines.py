"""The engines with local scales share no move with their rivals, so each checks the other."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import bayesreg as br
from bayesreg.sample.approximation import approximate
from bayesreg.sample.fit_posterior import proper_target
from bayesreg.sample.hmc.lockstep_hmc import LockstepHMC
from bayesreg.sample.horseshoe.gibbs import Gibbs
from bayesreg.sample.horseshoe.mixture_engines import mixture_engines
from bayesreg.sample.horseshoe.mixture_hmc import MixtureHMC
from bayesreg.sample.horseshoe.tall_gibbs import TallGibbs
from bayesreg.sample.horseshoe.wide_gibbs import WideGibbs
from tests.benchmarks.workloads import make
from tests.sample.test_exact_answers import assert_moments, horseshoe
from tests.validation.against_pymc import MOST_ERRORS, largest_gap

thorough = partial(pytest.param, marks=pytest.mark.thorough)
FLAT, HELD = {"intercept": br.Flat()}, {"priors": {"x0": br.Gaussian(loc=0.5, scale=0.3)}}


def target_of(family, rows, columns, prior, correlation=0.8, **settings):
    shape = {"rows": rows, "columns": columns, "signals": 3, "correlation": correlation}
    data = make("small-logistic", family=family, **shape)
    return proper_target(br.Model.from_arrays(data.X, data.y, family, prior, **settings).problem)


def draws_by(kind, target, count, thin):
    approximation, rng = approximate(target), np.random.default_rng(1)
    start = approximation.marginal if kind is WideGibbs else approximation
    engine = kind(target, start, 8, rng, lambda _: None)
    draws = target.reported(engine.draw(count, thin, lambda _: None).draws)
    # `largest_gap` takes the log of all but the coefficients.
    return SimpleNamespace(
        draws={k: np.exp(v) if k == "cutpoints" else v for k, v in draws.items()}
    )


@pytest.mark.parametrize(
    ("family", "rows", "columns"),
    [
        ("logistic", 60, 12),
        *(
            thorough(*case)
            for case in [("logistic", 15, 24), ("robust", 50, 6), ("multinomial", 60, 4)]
        ),
    ],
)
def test_the_horseshoe_is_the_same_by_gibbs_and_by_hmc(family, rows, columns):
    target = target_of(family, rows, columns, br.Horseshoe())
    both = (draws_by(kind, target, 1000, 3) for kind in (Gibbs, MixtureHMC))
    assert largest_gap(*both) < MOST_ERRORS


@pytest.mark.parametrize(
    ("kind", "family", "prior", "settings"),
    [
        (MixtureHMC, "logistic", br.Laplace(), HELD),
        thorough(MixtureHMC, "poisson", br.Laplace(scale=0.2), {}),
        (WideGibbs, "linear", br.Laplace(), FLAT | HELD),
        thorough(WideGibbs, "linear", br.Laplace(lam=0.3), {}),
    ],
)
def test_local_scales_leave_a_laplace_posterior_as_it_is(kind, family, prior, settings):
    target = target_of(family, 14, 20, prior, **settings)
    ours, theirs = draws_by(kind, target, 500, 2), draws_by(LockstepHMC, target, 1000, 4)
    assert largest_gap(ours, theirs) < MOST_ERRORS


@pytest.mark.parametrize(
    ("case", "first"),
    [
        (("logistic", 60, 12, br.Horseshoe()), MixtureHMC),
        (("logistic", 60, 12, br.Horseshoe(scale=1e-5)), Gibbs),
        (("logistic", 60, 12, br.Horseshoe(slab=None)), Gibbs),
        (("linear", 2000, 4, br.Horseshoe(), 0.99999), Gibbs),
        thorough(("logistic", 9000, 4, br.Horseshoe()), TallGibbs),
        (("linear", 20, 300, br.Laplace()), WideGibbs),
        (("logistic", 20, 300, br.Laplace()), MixtureHMC),
        (("logistic", 20, 300, br.ElasticNet()), type(None)),
    ],
)
def test_hmc_is_kept_from_modes_and_tails_that_it_could_miss(case, first):
    target, rng = target_of(*case), np.random.default_rng(0)
    found = mixture_engines(target, approximate(target), None, rng, lambda _: None)
    assert type(next(found, None)) is first


@pytest.mark.thorough
def test_a_sum_and_its_parts_share_a_signal_as_integration_over_their_scales_says():
    rng = np.random.default_rng(2)
    parts = rng.standard_normal((4000, 3))
    X = stats.zscore(np.c_[parts, parts.sum(axis=1)])
    y = X @ [0.5, 0.5, 0, 0] + rng.standard_normal(4000)
    model = br.Model.from_arrays(X, y, prior=br.Horseshoe(scale=0.01, slab=2), sigma=1.0)

    logs = np.linspace(-11, 4, 22)
    priors = 1 / np.cosh(logs[:, None] - logs)
    mass = np.einsum("t,ta,tb,tc,td", 1 / np.cosh(logs - np.log(0.01)), *[priors] * 4).ravel()
    precisions = np.exp(-2 * logs[np.indices([22] * 4).reshape(4, -1).T]) + 1 / 4
    covariance = np.linalg.inv(X.T @ X + np.eye(4) * precisions[..., None])
    means = covariance @ (X.T @ y)
    fits = means @ (X.T @ y) / 2
    mass *= np.sqrt(np.linalg.det(covariance) * precisions.prod(-1)) * np.exp(fits - fits.max())
    mean = mass @ means / mass.sum()
    square = mass @ (means**2 + covariance.diagonal(0, 1, 2)) / mass.sum()
    coef = draws_by(Gibbs, proper_target(model.problem), 4000, 1).draws["coef"]
    assert_moments(coef[..., 1:], mean, square - mean**2)


@pytest.mark.thorough
@pytest.mark.parametrize("kind", [Gibbs, TallGibbs])
def test_a_rare_level_with_one_class_has_the_tail_that_integration_gives(kind):
    x, y = stats.zscore(np.arange(2000) < 3), np.arange(2000) < 100
    model = br.Model.from_arrays(x[:, None], y, prior=br.Horseshoe(scale=0.3, slab=2))
    t = np.linspace(-1, 2.2, 800)
    grid = np.stack(np.meshgrid(np.linspace(-3.8, -2, 200), t**3), axis=-1)
    rare, usual = grid @ [1, x[0]], grid @ [1, x[-1]]
    fit = np.log(expit(rare) ** 3 * expit(usual) ** 97 * expit(-usual) ** 1900 + 1e-300)
    mass = np.exp(fit - fit.max()) * (horseshoe(t**3) * t**2)[:, None]
    mean = np.tensordot(mass, grid) / mass.sum()
    variance = np.tensordot(mass, (grid - mean) ** 2) / mass.sum()
    coef = draws_by(kind, proper_target(model.problem), 2000, 2).draws["coef"]
    assert_moments(coef, mean, variance)


@pytest.mark.thorough
@pytest.mark.parametrize("family", ["poisson", "robust", "multinomial", "ordinal"])
def test_summing_most_rows_leaves_the_posterior_as_it_is(family):
    like = {"ordinal": "multinomial"}.get(family, family)
    data = make("small-logistic", family=like, rows=200, columns=3, signals=2)
    rng = np.random.default_rng(0)
    extras = {"weights": rng.integers(1, 3, 200)}
    if family != "multinomial":
        extras["offset"] = rng.normal(0, 0.3, 200)
    model = br.Model.from_arrays(data.X, data.y, family, br.Horseshoe(), **extras)
    both = (draws_by(kind, proper_target(model.problem), 1000, 2) for kind in (TallGibbs, Gibbs))
    assert largest_gap(*both) < MOST_ERRORS
