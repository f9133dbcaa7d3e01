from itertools import chain, combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg.select import best_subset
from tests.benchmarks.workloads import make

TERMS = ["a", "b", "c", "d", "site", "a:b"]


def subsets(items):
    return chain.from_iterable(combinations(items, size) for size in range(len(items) + 1))


def random_table(seed, family, rows=150):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4)) @ (np.eye(4) + rng.normal(size=(4, 4)))
    site = rng.integers(0, 3, rows)
    eta = np.c_[X, site, X[:, 0] * X[:, 1] / 4] @ rng.normal(0, 0.15, 6)
    outcomes = {
        "linear": eta + rng.normal(size=rows),
        "logistic": eta > rng.logistic(size=rows),
        "poisson": rng.poisson(np.exp(eta)),
        "multinomial": np.digitize(eta + rng.logistic(size=rows), [-0.6, 0.6]),
    }
    table = pd.DataFrame(X, columns=list("abcd")).assign(site=np.array(list("uvw"))[site])
    return table.assign(y=outcomes[family], w=rng.integers(1, 4, rows))


def least_squares(X, y, columns):
    return sm.OLS(y, np.c_[np.ones(len(y)), X[:, list(columns)]]).fit()


def test_the_best_subsets_of_the_diabetes_data_are_those_of_leaps(r_reference):
    fit = br.Model("progression ~ .", br.datasets.diabetes()).best_subset()
    for size, expected in enumerate(r_reference["diabetes"]["best_subsets"], 1):
        assert fit.candidates.loc[size, "terms"].split(" + ") == expected["terms"]
        assert fit.candidates.loc[size, "deviance"] == pytest.approx(expected["rss"], rel=1e-10)
    assert fit.selected == ("sex", "bmi", "bp", "s3", "s5")


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(6, 40), st.booleans())
def test_every_size_equals_brute_force_least_squares(seed, rows, aliased):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 8)) @ rng.normal(size=(8, 8))
    if aliased:
        X[:, 5] = X[:, 0] - X[:, 1]
    y = X @ rng.normal(0, 0.2, 8) + rng.normal(size=rows)
    table = br.Model.from_arrays(X, y).best_subset().candidates
    for size in range(min(8 - aliased, rows - 3) + 1):
        designs = (np.c_[np.ones(rows), X[:, list(c)]] for c in combinations(range(8), size))
        least = min(np.sum((y - D @ np.linalg.lstsq(D, y, 1e-10)[0]) ** 2) for D in designs)
        assert table.loc[size, "deviance"] == pytest.approx(least, rel=1e-7)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", ["linear", "logistic", "poisson", "multinomial"])
def test_the_winner_among_whole_terms_equals_brute_force(family, seed):
    table = random_table(seed, family)
    allowed = [s for s in subsets(TERMS) if "a:b" not in s or {"a", "b"} <= set(s)]
    fits = [br.Model(" + ".join(["y ~ 1", *s]), table, family, weights="w").mle() for s in allowed]
    model = br.Model("y ~ " + " + ".join(TERMS), table, family, weights="w")
    for criterion in ("aic", "bic"):
        ours, winner = model.best_subset(criterion), min(fits, key=lambda f: getattr(f, criterion))
        assert ours.selected == winner.selected
        assert ours.candidates[criterion].min() == pytest.approx(getattr(winner, criterion))
        assert_allclose(ours.coef[winner.coef.index], winner.coef, rtol=1e-6)
    for size, row in ours.candidates.iterrows():
        least = min(fit.deviance for fit in fits if len(fit.encoder.columns) <= size)
        assert row["deviance"] == pytest.approx(least)


def test_logistic_subsets_equal_brute_force_in_statsmodels():
    X, y = make("small-logistic", rows=120, columns=7, signals=3)[:2]
    table = br.Model.from_arrays(X, y).best_subset().candidates
    for size in range(8):
        designs = (np.c_[np.ones(120), X[:, list(c)]] for c in combinations(range(7), size))
        least = min(-2 * sm.Logit(y, design).fit(disp=False).llf for design in designs)
        assert table.loc[size, "deviance"] == pytest.approx(least)


def test_cross_validation_searches_afresh_in_each_fold():
    X, y = make("medium-linear", rows=60, columns=4, signals=2)[:2]
    folds, errors = np.arange(60) % 3, np.zeros((5, 60))
    for fold, size in np.ndindex(3, 5):
        train = folds != fold
        fits = {c: least_squares(X[train], y[train], c) for c in combinations(range(4), size)}
        chosen = min(fits, key=lambda c: fits[c].ssr)
        predicted = np.c_[np.ones(60), X[:, list(chosen)]] @ fits[chosen].params
        errors[size, ~train] = (y - predicted)[~train] ** 2
    fit = br.Model.from_arrays(X, y, folds=folds).best_subset("cv")
    assert_allclose(fit.candidates["cv"], errors.mean(axis=1))
    assert len(fit.selected) == errors.mean(axis=1).argmin()


@pytest.mark.parametrize(("workload", "columns"), [("medium-linear", 28), ("small-logistic", 12)])
def test_a_search_narrowed_to_the_winner_finds_the_same_one(workload, columns, monkeypatch):
    model = br.Model.from_arrays(*make(workload, columns=columns, signals=columns)[:2])
    complete = model.best_subset()
    monkeypatch.setattr(best_subset, "PATIENCE_FOR_EVERY_SIZE", 1)
    monkeypatch.setattr("bayesreg.select.subset_search.FITS_BETWEEN_PAUSES", 5)
    monkeypatch.setattr("bayesreg.select.subset_pivots.NODES_BETWEEN_PAUSES", 20)
    narrowed = model.best_subset()
    assert narrowed.selected == complete.selected
    assert len(narrowed.candidates) == 1
    monkeypatch.setattr(best_subset, "PATIENCE", 2)
    with pytest.raises(br.InputError, match="too long"):
        model.best_subset("cv")


def test_a_selected_fit_predicts_but_offers_no_p_values(titanic_train, titanic_test):
    fit = br.Model("survived ~ sex + C(pclass) + parch", titanic_train).best_subset(max_size=3)
    same = br.Model("survived ~ sex + C(pclass)", titanic_train).mle()
    assert_allclose(fit.predict(titanic_test)["mean"], same.predict(titanic_test)["mean"])
    assert fit.coef["parch"] == 0
    assert not {"se", "p", "lower"} & set(fit.summary())
    assert "would be too small" in " ".join(fit.notes)
    with pytest.raises(br.InputError, match="chosen on these rows"):
        fit.drop1()


@pytest.mark.parametrize("formula", ["survived ~ 1", "fare ~ 1", "fare ~ 0 + sibsp + parch"])
def test_best_subset_takes_the_smallest_models(titanic_train, formula):
    model = br.Model(formula, titanic_train)
    assert_allclose(model.best_subset("cv").coef, model.mle().coef)


def test_too_many_terms_are_refused_with_a_pointer_to_the_lasso(study):
    with pytest.raises(br.InputError, match=r"at most 30 terms.*LASSO"):
        br.Model("treated ~ .", study).best_subset()


def test_a_best_subset_that_separates_is_refused():
    X = np.random.default_rng(0).normal(size=(50, 4))
    with pytest.raises(br.InputError, match=r"separation: x2 can.*LASSO"):
        br.Model.from_arrays(X, X[:, 2] > 0).best_subset()
