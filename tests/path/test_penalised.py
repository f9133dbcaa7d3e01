"""Every solver, family and option, against the optimality conditions written out from scratch."""

import itertools
import signal
import threading
import time

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import expit, softmax

import bayesreg as br
from bayesreg.path import fold_problems as trainings
from bayesreg.path import proximal_newton, screening
from bayesreg.path import solve_paths as penalised
from bayesreg.path.solution import LARGE_TOLERANCE, MANY_VALUES, PATH_TOLERANCE

FAMILIES = ["linear", "logistic", "binomial", "poisson", "robust", "multinomial", "one-vs-all"]
PRIORS = [br.Laplace(), br.ElasticNet(l1_ratio=0.4), br.Gaussian(loc=0.05)]
LAMS = np.array([0.2, 0.1, 0.08, 0.03])


def simulate(family, rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((rows, columns)) + 0.5) * (rng.random((rows, columns)) < 0.6)
    eta, trials = X[:, 0] - X[:, min(2, columns - 1)] / 2, rng.integers(1, 5, rows)
    y = {
        "linear": 3 + eta + rng.standard_normal(rows),
        "robust": 3 + eta + rng.standard_t(3, rows),
        "logistic": rng.random(rows) < expit(eta),
        "binomial": rng.binomial(trials, expit(eta)),
        "poisson": rng.poisson(np.exp(eta / 2)),
    }.get(family, np.digitize(eta + rng.standard_normal(rows), [-0.4, 0.6]))
    options = {"family": family, "weights": rng.integers(1, 4, rows) / 2}
    if family == "binomial":
        options["trials"] = trials
    if family not in ("multinomial", "one-vs-all"):
        options["offset"] = rng.normal(0, 0.3, rows)
    return X * rng.uniform(0.5, 2, columns), 1.0 * y, options


def scores(family, y, eta, weights):
    """Minus the derivative of the loss in eta."""
    if family == "robust":
        squares = (y - eta[0]) ** 2
        variance = brentq(
            lambda v: np.average(5 * squares / (4 * v + squares), weights=weights) - 1, 1e-12, 1e3
        )
        return 5 * variance * (y - eta) / (4 * variance + squares)
    if len(eta) > 1:
        mean = softmax(eta, axis=0) if family == "multinomial" else expit(eta)
        return (y == np.arange(3)[:, None]) - mean
    return y - {"linear": np.array, "poisson": np.exp}.get(family, expit)(eta)


def violation(X, y, options, prior, lam, coef):
    """The worst violation of the optimality conditions, as a share of lambda."""
    family, trials = options["family"], options.get("trials", 1)
    w, y, offset = options["weights"] * trials, y / trials, options.get("offset", 0)
    coef = coef.reshape(-1, X.shape[1] + (options.get("intercept") is not False))
    slopes = coef[:, -X.shape[1] :]
    eta = coef[:, : -X.shape[1]].sum(axis=1, keepdims=True) + slopes @ X.T + offset
    score = scores(family, y, eta, w) * w / w.sum()
    sd = np.sqrt(np.cov(X.T, aweights=w, ddof=0).reshape(X.shape[1], -1).diagonal())
    sd = sd if options.get("standardize", True) else 1.0
    ratio, factors = prior.l1_ratio, np.array(options.get("penalty_factors", 1.0))
    unit = np.cov(y - offset, aweights=w, ddof=0) ** 0.5 if family in ("linear", "robust") else 1
    ridge = factors * (1 - ratio) / (unit if ratio else 1)
    lean, bound = score @ X / sd / lam - ridge * (slopes * sd - prior.loc), factors * ratio
    off = np.where(slopes != 0, np.abs(lean - bound * np.sign(slopes)), np.abs(lean) - bound)
    return max(off.max(), np.abs(score.sum(axis=1)).max() * (coef.shape != slopes.shape) / lam)


@pytest.fixture(params=["default", "columns", "screened", "passes", "coordinates", "sparse"])
def storage(request, monkeypatch):
    """Force one solver. Returns the function that stores X for it."""
    route = request.param
    if route != "default":
        monkeypatch.setattr(trainings, "_sums_up", lambda *_: False)
        monkeypatch.setattr(penalised, "_suits_passes", lambda *_: route == "passes")
    if route == "screened":
        monkeypatch.setattr(screening, "MOST_UNSCREENED", 1)
    if route == "coordinates":
        monkeypatch.setattr(screening, "MOST_ACTIVE", 3)
    if route == "sparse":
        monkeypatch.setattr(penalised, "LARGE", 0)
    return scipy.sparse.csr_array if route == "sparse" else np.array


@pytest.mark.parametrize("family", FAMILIES)
def test_every_solver_meets_the_optimality_conditions(family, storage):
    X, y, options = simulate(family, 80, 7)
    variants = [
        {},
        {"standardize": False, "penalty_factors": [0, 2, 1, 1, 0.5, 1, 1]},
        {"intercept": False},
    ]
    for prior, variant in itertools.product(PRIORS, variants):
        model = br.Model.from_arrays(storage(X), y, prior=prior, **options, **variant)
        for lam, coef in zip(LAMS, model.path(LAMS).coef.to_numpy(), strict=True):
            assert violation(X, y, options | variant, prior, lam, coef) < 2e-5, (prior, variant)


@pytest.mark.parametrize("family", ["linear", "logistic", "robust", "multinomial"])
def test_every_solver_gives_the_same_cross_validation_as_refitting(family, storage):
    X, y, options = simulate(family, 60, 5)
    options["weights"] *= 2  # frequencies, whose sum a prior on the intercept is weighed against
    X[:, 4] = np.arange(60) == 3  # constant without the first fold
    folds, prior = np.arange(60) % 3, br.ElasticNet(l1_ratio=0.7, lam=LAMS[-1])
    settings = {"prior": prior, "intercept": br.Gaussian(scale=0.3, loc=1)}
    settings |= {"sigma": 2} if family == "linear" else {}
    total = 0.0
    for train in (folds != k for k in range(3)):
        part = {k: v if k == "family" else v[train] for k, v in options.items()}
        fit = br.Model.from_arrays(storage(X[train]), y[train], **part, **settings).map()
        offset = {"offset": options["offset"][~train]} if "offset" in options else {}
        predictive = fit.predictive(X[~train], **offset)
        losses = -2 * predictive.logpdf(y[~train])
        losses = (y[~train] - predictive.mean()) ** 2 if family == "linear" else losses
        total += options["weights"][~train] @ losses / options["weights"].sum()
    cv = br.Model.from_arrays(storage(X), y, **options, **settings).cv(folds, LAMS)
    assert cv.table["mean"].iloc[-1] == pytest.approx(total, rel=1e-5)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
@pytest.mark.parametrize("family", ["linear", "logistic", "poisson", "robust", "multinomial"])
def test_wide_paths_are_optimal_down_the_default_grid(family, prior):
    X, y, options = simulate(family, 40, 300)
    options["penalty_factors"] = np.r_[1, 0, np.linspace(0.5, 2, 298)]
    path = br.Model.from_arrays(X, y, prior=prior, **options).path()
    for lam, coef in list(zip(path.lams, path.coef.to_numpy(), strict=True))[::9]:
        assert violation(X, y, options, prior, lam, coef) < 1e-4


@given(
    st.sampled_from(FAMILIES[:4]),
    st.sampled_from([1, 4, 30, 200]),
    st.floats(-3.5, 0),
    st.integers(0, 99),
    st.sampled_from([0, 1e-7, 1e-2]),
)
def test_lasso_is_optimal_with_copied_columns(family, columns, log_lam, seed, blur):
    X, y, options = simulate(family, 30, columns, seed)
    X = np.c_[X, X[:, :3] + blur * np.random.default_rng(seed).standard_normal(X[:, :3].shape)]
    prior = br.Laplace(lam=10**log_lam)
    fit = br.Model.from_arrays(X, y, prior=prior, **options).map()
    assert violation(X, y, options, prior, prior.lam, fit.coef.to_numpy()) < 1e-7


def test_screening_recovers_a_column_that_it_did_not_foresee(monkeypatch):
    check = screening._check

    def without_foresight(products, *given):
        good = check(products, *given)
        given[-1][:] &= good < len(products)
        return good

    monkeypatch.setattr(screening, "_check", without_foresight)
    X, y, options = simulate("logistic", 50, 400)
    path = br.Model.from_arrays(X, y, prior=br.Laplace(), **options).path()
    worst = max(
        violation(X, y, options, br.Laplace(), lam, coef)
        for lam, coef in zip(path.lams[::3], path.coef.to_numpy()[::3], strict=True)
    )
    assert worst < 1e-5 and path.nonzero[-1] > 20


@pytest.mark.parametrize("route", ["passes", "coordinates"])
def test_only_a_path_over_many_values_has_the_loose_tolerance(route, monkeypatch):
    monkeypatch.setattr(penalised, "_suits_passes", lambda *_: route == "passes")
    monkeypatch.setattr(penalised, "MOST_ACTIVE", 0)
    X, y, options = simulate("logistic", 20_000, 30)
    lams, prior = np.geomspace(0.1, 0.002, 20), br.Laplace()

    def worst(rows, fit):
        part = {k: v if k == "family" else v[:rows] for k, v in options.items()}
        coefs = fit(lambda prior: br.Model.from_arrays(X[:rows], y[:rows], prior=prior, **part))
        pairs = zip(lams[-len(coefs) :], coefs, strict=True)
        return max(violation(X[:rows], y[:rows], part, prior, *pair) for pair in pairs)

    def path(model):
        return model(prior).path(lams).coef.to_numpy()

    def mode(model):
        return [model(br.Laplace(lam=lams[-1])).map().coef.to_numpy()]

    assert 16_000 * 31 < MANY_VALUES < 20_000 * 31
    assert 2 * PATH_TOLERANCE < worst(20_000, path) < LARGE_TOLERANCE
    assert worst(16_000, path) < 2 * PATH_TOLERANCE
    assert worst(20_000, mode) < 1e-9


def test_a_forecast_saves_passes(monkeypatch):
    monkeypatch.setattr(penalised, "_suits_passes", lambda *_: True)
    X, y, options = simulate("logistic", 20_000, 30)
    answer, passes = proximal_newton.Passes.answer, []
    monkeypatch.setattr(proximal_newton.Passes, "answer", lambda *x: passes.append(1) or answer(*x))
    br.Model.from_arrays(X, y, prior=br.Laplace(), **options).path()
    assert 100 <= len(passes) < 130


def test_a_tuned_lambda_needs_no_second_solver(monkeypatch):
    monkeypatch.setattr(penalised, "solve_by_passes", None)
    X, y, options = simulate("logistic", 100, 5)
    fit = br.Model.from_arrays(X, y, prior=br.Laplace(), **options).map()
    assert violation(X, y, options, br.Laplace(), fit.lam, fit.values) < 1e-8


@pytest.mark.parametrize("variant", ["outlier", "no intercept", "cox"])
def test_sparse_folds_that_share_a_matrix_score_as_dense_ones(variant, monkeypatch):
    X, y, options = simulate("poisson", 110, 12)
    if variant == "outlier":  # the fold that leaves it out has a very different scale
        X[0, 2] = 1e5
    elif variant == "cox":
        y = np.c_[np.exp(-X[:, 0] + 3 * options["offset"]), y > 0]
        options = {"family": "cox", "weights": options["weights"]}
    options |= {"intercept": False} if variant == "no intercept" else {}

    def scores(X):
        model = br.Model.from_arrays(X, y, prior=br.Laplace(), **options)
        return model.cv(np.arange(110) % 11, LAMS).table["mean"].to_numpy()

    dense, found = scores(X), []
    monkeypatch.setattr(penalised, "LARGE", 0)
    for threads in "13":
        monkeypatch.setenv("BAYESREG_THREADS", threads)
        found.append(scores(scipy.sparse.csr_array(X)))
    assert found[0] == pytest.approx(dense, rel=1e-5) and np.array_equal(*found)


@pytest.mark.thorough
def test_a_sparse_path_reaches_rows_beyond_sixteen_bits():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((70_000, 4000), density=2e-4, rng=rng).tolil()
    X[-3000:, 7] = 1
    y = X[:, [7]].toarray().ravel() + rng.standard_normal(70_000)
    fit = br.Model.from_arrays(X.tocsr(), y, prior=br.Laplace(lam=0.05)).map()
    assert list(np.flatnonzero(fit.values[1:])) == [7] and fit.values[8] > 0.6


def test_a_sparse_matrix_too_large_to_fill_in_is_fitted():
    rng = np.random.default_rng(0)
    places = rng.integers(20_000, size=30_000), rng.integers(500_000, size=30_000)
    X = scipy.sparse.csr_array((np.ones(30_000), places), (20_000, 500_000)).tolil()
    X[:2000, 7] = 1
    y = 2.0 * (np.arange(20_000) < 2000) + rng.standard_normal(20_000)
    slopes = br.Model.from_arrays(X.tocsr(), y, prior=br.Laplace(lam=0.06)).map().coef[1:]
    assert list(np.flatnonzero(slopes)) == [7]
    assert slopes.iloc[7] == pytest.approx(y[:2000].mean() - y[2000:].mean() - 0.06 / 0.3, 1e-3)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_stops_solvers_that_would_never_finish():
    def endless():
        while True:
            time.sleep(0.01)
            yield

    timer = threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        penalised._finish([endless() for _ in range(4)])
