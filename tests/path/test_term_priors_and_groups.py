import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

import bayesreg as br
from bayesreg.path import solve_paths
from bayesreg.path.group_columns import GroupColumns
from bayesreg.problem.coordinates import prior_coordinates

MEANS = {"linear": np.array, "logistic": expit, "poisson": np.exp, "gamma": np.exp}
OWN = {
    "x0": br.Gaussian(loc=1.0, scale=0.1),
    "x1": br.Laplace(loc=0.3, scale=0.002),
    "x2": br.Laplace(loc=-2.0, scale=0.5),
    "x3": br.Flat(),
}


def simulated(family, rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns)) + 0.6 * rng.standard_normal((rows, 1))
    eta, X = X[:, :6] @ rng.normal(0, 0.3, 6), X * rng.uniform(0.5, 3, columns) + 1
    y = {
        "logistic": rng.random(rows) < expit(2 * eta),
        "poisson": rng.poisson(np.exp(eta)),
        "gamma": rng.gamma(3, np.exp(eta) / 3),
        "multinomial": np.digitize(eta + rng.standard_normal(rows), [-0.5, 0.5]),
    }.get(family, eta + rng.standard_normal(rows))
    weights = rng.uniform(0.5, 2, rows)
    return X, 1.0 * y, weights / weights.mean(), rng.normal(0, 0.2, rows)


def model_of(X, y, **options):
    named = X if scipy.sparse.issparse(X) else pd.DataFrame(X).add_prefix("x")
    return br.Model.from_arrays(named, y, **options)


def scores(family, X, y, offset, coef, sigma=None):
    """Each row's derivative of minus the documented loss."""
    eta = coef[..., :1] + coef[..., 1:] @ X.T + offset
    if family == "multinomial":
        return (y == np.arange(3)[:, None]) - softmax(eta, axis=0)
    if family == "robust":
        return 5 * (y - eta) / (4 + ((y - eta) / sigma) ** 2)
    return (y - MEANS[family](eta)) / (np.exp(eta) if family == "gamma" else 1)


@pytest.mark.parametrize("family", ["linear", "logistic"])
@pytest.mark.parametrize("prior", [br.Laplace(lam=0.1), br.Gaussian(lam=3.0), br.Flat()])
@pytest.mark.parametrize("solver", ["passes", "newton", "coordinates", "wide"])
def test_every_solver_meets_the_conditions_of_term_priors(family, prior, solver, monkeypatch):
    X, y, w, offset = simulated(family, 60, 90 if solver == "wide" and prior.lam else 8)
    if solver != "passes":
        monkeypatch.setattr(solve_paths, "_suits_passes", lambda *_: False)
    if solver == "coordinates":
        monkeypatch.setattr(solve_paths, "MOST_ACTIVE", 0)
    options = {"family": family, "weights": w, "offset": offset, "prior": prior, "priors": OWN}
    coef = model_of(X, y, **options).map().coef.to_numpy()
    score, b = scores(family, X, y, offset, coef), coef[1:]
    variance = np.average(score**2, weights=w) if family == "linear" else 1
    gradient = (w * score) @ X
    assert b[1] == pytest.approx(0.3, abs=1e-14) and abs(gradient[1] / variance) < 500
    pulls = [(b[0] - 1) / 0.01, np.sign(b[2] + 2) / 0.5, 0]
    assert gradient[[0, 2, 3]] / variance == pytest.approx(pulls, abs=1e-5)
    sd = np.sqrt(np.cov(X.T, aweights=w, ddof=0).diagonal())[4:]
    lean, b = gradient[4:] / w.sum() / sd, b[4:] * sd
    expected = np.where(b, 0.1 * np.sign(b), lean.clip(-0.1, 0.1))
    assert lean == pytest.approx(expected if prior.l1_ratio else prior.lam * b, abs=1e-7)


def test_normal_term_priors_beside_ridge_have_a_closed_form():
    X, y, *_ = simulated("linear", 50, 6)
    model = model_of(X, y, sigma=2.0, prior=br.Gaussian(lam=0.5), priors={"x0": OWN["x0"]})
    X = X - X.mean(axis=0)
    added = np.r_[4 / 0.01, 50 * 0.5 * X.var(axis=0)[1:]]
    inverse = np.linalg.inv(X.T @ X + np.diag(added))
    assert model.map().coef.to_numpy()[1:] == pytest.approx(
        inverse @ (X.T @ y + np.eye(6)[0] * 400)
    )
    assert model.map().df == pytest.approx(1 + np.trace(inverse @ X.T @ X))
    assert model.equivalents(0.5)["glmnet"] is None


@pytest.mark.parametrize("prior", [br.Weak(), br.Laplace(scale=0.2)])
@pytest.mark.parametrize("family", ["linear", "logistic"])
def test_narrow_term_priors_act_as_an_offset(prior, family):
    X, y, *_ = simulated(family, 80, 6)
    own = {"x0": br.Laplace(loc=0.3, scale=1e-5), "x1": br.Gaussian(loc=-0.2, scale=1e-7)}
    options = {"family": family, "prior": prior} | ({"sigma": 1.0} if family == "linear" else {})
    fit = model_of(X, y, priors=own, **options).map()
    assert fit.coef.to_numpy()[1:3] == pytest.approx([0.3, -0.2], abs=1e-9)
    if not isinstance(prior, br.Weak):  # whose width follows the outcome's
        rest = model_of(X[:, 2:], y, offset=X[:, :2] @ [0.3, -0.2], **options).map()
        assert fit.coef.to_numpy()[3:] == pytest.approx(rest.coef.to_numpy()[1:], abs=1e-7)
        assert fit.df == pytest.approx(rest.df, abs=1e-5)


def group_violation(family, X, y, w, offset, terms, coef, lam, ratio=1.0, first=1.0, sigma=None):
    """Of the conditions for a penalty on the sd of what each term adds to eta."""
    coef = coef.reshape(-1, X.shape[1] + 1)
    score = scores(family, X, y, offset, coef, sigma) * w / w.sum()
    worst, unit = np.abs(score.sum(axis=1)).max(), 1.0
    if family == "linear":
        unit = np.sqrt(np.cov(y - offset, aweights=w, ddof=0))
    for k, term in enumerate(np.unique(terms)):
        own, strength = terms == term, lam * (1 if k else first)
        root = np.linalg.cholesky(np.atleast_2d(np.cov(X[:, own].T, aweights=w, ddof=0)))
        leans = np.linalg.solve(root, (score @ X[:, own]).T).T
        bound = strength * ratio * np.sqrt(own.sum())
        for lean, b in zip(leans, coef[:, 1:][:, own] @ root, strict=True):
            pull = b * (bound / (np.linalg.norm(b) or 1) + strength * (1 - ratio) / unit)
            worst = max(worst, np.linalg.norm(lean - pull) - (0 if b.any() else bound))
    return worst / lam


def labels(columns):
    return np.array([f"g{j * 2 // 7:03}" for j in range(columns - 1)] + ["single"])


@pytest.mark.parametrize("family", [*MEANS, "multinomial", "robust"])
@pytest.mark.parametrize(("columns", "form"), [(15, np.array), (170, scipy.sparse.csr_array)])
def test_the_group_lasso_meets_its_conditions(family, columns, form):
    (X, y, w, offset), terms = simulated(family, 120, columns), labels(columns)
    X, offset = X * (X > 0), offset * (family != "multinomial")
    options = {"family": family, "weights": w, "terms": terms, "penalty_factors": {"g000": 0.5}}
    options |= {"offset": offset} if offset.any() else {}
    model = model_of(form(X), y, prior=br.Laplace(grouped=True, lam=0.04), **options)
    fit = model.map()
    data = family, X, y, w, offset, terms
    assert group_violation(*data, fit.values, 0.04, first=0.5, sigma=fit.sigma) < 1e-7
    assert fit.method == "group LASSO" and len(fit.selected) < fit.df < (fit.values != 0).sum()


@pytest.mark.parametrize("family", ["linear", "logistic"])
@pytest.mark.parametrize("columns", [15, 170])
def test_a_group_path_starts_where_the_first_term_enters(family, columns):
    (X, y, w, offset), terms = simulated(family, 100, columns), labels(columns)
    options = {"family": family, "weights": w, "offset": offset, "terms": terms}
    path = model_of(X, y, prior=br.ElasticNet(l1_ratio=0.7, grouped=True), **options).path()
    assert path.nonzero[0] == 0 < path.nonzero[1] and "group elastic net" in str(path)
    for lam, coef in path.coef.iloc[::9].iterrows():
        assert group_violation(family, X, y, w, offset, terms, coef.to_numpy(), lam, 0.7) < 3e-4


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(0, 300), st.floats(1e-4, 0.5))
def test_nearly_collinear_groups_converge(seed, shared, lam):
    (X, y, w, offset), terms = simulated("linear", 40, 15, seed), labels(15)
    X = X + shared * offset[:, None]
    fit = model_of(X, y, weights=w, terms=terms, prior=br.Laplace(grouped=True, lam=lam)).map()
    assert group_violation("linear", X, y, w, 0, terms, fit.values, lam) < 1e-5


@pytest.mark.parametrize("family", ["linear", "poisson"])
@pytest.mark.parametrize(("grouped", "own"), [(True, False), (True, True), (False, True)])
def test_each_fold_is_fitted_as_if_it_were_alone(family, grouped, own):
    (X, y, *_), folds, lams = simulated(family, 90, 15), np.arange(90) % 3, [0.2, 0.03]
    options = {"family": family, "terms": labels(15), "prior": br.Laplace(grouped=grouped)}
    options |= {"priors": {"g001": OWN["x2"], "single": OWN["x0"]}} if own else {}
    errors = []
    for out in folds == np.arange(3)[:, None]:
        coefs = model_of(X[~out], y[~out], **options).path(lams).coef.to_numpy()
        errors.append(scores(family, X[out], y[out], 0, coefs) ** 2)
    found = model_of(X, y, **options).cv(folds, lams, "mse").table["mean"].to_numpy()
    assert found == pytest.approx(np.hstack(errors).mean(axis=1), rel=1e-4)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    columns = {name: rng.choice(list("pqr"), 150) for name in "abc"}
    table = pd.DataFrame(columns | {"x": rng.normal(50, 5, 150)})
    table["y"] = 2.0 * (table.a == "q") * (1 + (table.b == "r")) + rng.standard_normal(150)
    return table


@pytest.mark.parametrize("formula", ["y ~ {} + b + c + x", "y ~ {} * b + c + x"])
def test_grouped_predictions_do_not_depend_on_the_reference_level(table, formula):
    rows, prior = table[(table.a != "r") | (table.b != "q")], br.Laplace(grouped=True, lam=0.12)
    codings = "a", "C(a, Treatment('r'))"
    one, other = (br.Model(formula.format(a), rows, prior=prior).map() for a in codings)
    assert np.asarray(one.predict(table)) == pytest.approx(np.asarray(other.predict(table)))
    assert "a" in one.selected and "c" not in one.selected and one.df == pytest.approx(other.df)


@pytest.mark.parametrize("standardize", [True, False])
def test_the_solver_has_the_columns_and_the_penalty_of_the_sampler(table, standardize):
    options = {"priors": {"x": OWN["x2"]}, "penalty_factors": {"c": 2}, "standardize": standardize}
    prior = br.ElasticNet(grouped=True, lam=0.1)
    problem = br.Model("y ~ a * x + c", table, prior=prior, **options)._problem
    view, groups = prior_coordinates(problem, focus=False), GroupColumns.of(problem)
    assert groups.basis == pytest.approx(view.scaling.basis)
    assert np.array(groups.penalty) == pytest.approx(np.array(view.penalty))


def test_dropping_a_group_equals_a_fit_without_it(table):
    prior = br.Laplace(grouped=True, lam=0.02)
    dropped = br.Model("y ~ a + b + x", table, prior=prior).map().drop1()
    without = br.Model("y ~ b + x", table, prior=prior).map()
    assert dropped.loc["a", "deviance"] == pytest.approx(without.deviance)


def test_the_degrees_of_freedom_of_groups_are_the_divergence_of_the_fit():
    (X, y, *_), prior = simulated("linear", 25, 8), br.Laplace(grouped=True, lam=0.1)
    fit, *nudged = (
        model_of(X, y + nudge, terms=labels(8), prior=prior).map()
        for nudge in [0, *1e-4 * np.eye(25)]
    )
    changes = np.array([each.values - fit.values for each in nudged])
    assert fit.df == pytest.approx((changes * np.c_[np.ones(25), X]).sum() / 1e-4, rel=1e-3)


def test_a_grouped_scale_gives_the_joint_mode_and_selections_are_whole(table):
    model = br.Model("y ~ a + c", table, prior=br.Laplace(grouped=True, scale=0.1), sigma=br.Flat())
    fit = model.map()
    assert fit.lam == pytest.approx(fit.deviance / 150 / 150 / 0.1)
    shares = model.with_prior(br.Laplace(grouped=True, lam=0.08)).stability(resamples=8).table
    assert shares["resamples"].iloc[0] == 1 and shares["resamples"].iloc[2:].nunique() == 1


def test_a_fold_that_lacks_a_level_scores_alike_under_any_reference(table):
    rows = table.assign(a=["rare", *table.a[1:]])
    models = (
        br.Model(f"y ~ C(a, Treatment('{level}')) + b", rows, prior=br.Laplace(grouped=True))
        for level in ("p", "q", "rare")
    )
    first, *others = (m.cv(np.arange(150) % 5, [0.1, 0.01]).table["mean"].values for m in models)
    assert np.array(others) == pytest.approx(np.array([first] * 2), rel=1e-5)


GRPREG = {  # with eps = 1e-12
    "linear": [-0.0288631, 0.9023725, -0.6955338, 0.2354301, -0.3550634, 0.2726701, 0.1406128],
    "logistic": [0.1962284, 1.2006932, -0.6014263, 0.228558, 0, 0, 0],
    "poisson": [-0.5844918, 0.6970616, -0.5285307, 0.1802953, 0, 0, 0],
}


@pytest.mark.parametrize("family", GRPREG)
def test_the_group_lasso_matches_grpreg(family):
    i, j = np.arange(1, 61), np.arange(1, 7)
    X = np.sin(np.outer(i, j) * 0.7 + j) + 0.5 * np.cos(i * 0.3)[:, None]
    y = X[:, 0] - X[:, 1] + 0.4 * X[:, 5] + np.sin(i * i)
    y = {"logistic": y > 0, "poisson": np.floor(np.exp(y / 2))}.get(family, y)
    prior = br.Laplace(grouped=True, lam=0.06)
    fit = model_of(X, y, family=family, terms=list("aaabbc"), prior=prior).map()
    assert fit.values == pytest.approx(GRPREG[family], abs=2e-7)


def test_an_interaction_that_adds_nothing_stays_out(table):
    rows = table.assign(u=1.0 * (table.a == "q"), v=1.0 * (table.a != "p"))  # u * v equals u
    prior = br.Laplace(grouped=True, lam=0.01)
    fit, plain = (br.Model(f"y ~ u {sign} v", rows, prior=prior).map() for sign in "*+")
    assert fit.values == pytest.approx([*plain.values, 0])
