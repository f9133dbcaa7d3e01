from itertools import combinations

import numpy as np
import pytest

import bayesreg as br
from bayesreg.select import stability

RNG = np.random.default_rng(0)
X, NOISE = RNG.standard_normal((120, 12)), RNG.standard_normal(120)


def test_strong_predictors_are_always_chosen_with_their_signs():
    model = br.Model.from_arrays(
        X, 2 * X[:, 0] - 2 * X[:, 1] + NOISE, prior=br.Laplace(lam="cv-1se")
    )
    found = model.stability(repeats=3, resamples=10)
    assert found.table.loc["x0"].tolist() == [1, 1, 1, 0]
    assert found.table.loc["x1"].tolist() == [1, 1, 0, 1]
    assert found.table["resamples"][2:].mean() < 0.3
    assert found.stable and "stable enough" in repr(found) and "x0, x1." in found.statement


def test_a_selection_from_noise_is_called_too_unstable():
    found = br.Model.from_arrays(X, NOISE, prior=br.Laplace(lam=0.12)).stability(resamples=30)
    assert not found.stable and "too unstable to interpret" in found.statement
    assert found.table["folds"].isna().all()


def test_the_overlap_is_that_of_all_pairs_of_runs():
    signs = np.random.default_rng(1).integers(-1, 2, (7, 9))
    pairs = list(combinations(signs, 2))
    alike = sum(((a == b) & (a != 0)).sum() for a, b in pairs)
    either = sum(((a != 0) | (b != 0)).sum() for a, b in pairs)
    found = stability._overlap((signs > 0).sum(axis=0), (signs < 0).sum(axis=0), 7)
    assert found == pytest.approx(alike / either)


def test_resamples_draw_whole_groups(monkeypatch):
    groups, seen = np.arange(120) // 6, []
    options = {"prior": br.Laplace(lam=0.1), "folds": br.Folds(groups=groups)}
    monkeypatch.setattr(stability, "_signs", lambda x: seen.append(x.design.rows) or np.zeros(14))
    br.Model.from_arrays(np.c_[groups, X], NOISE, **options).stability(resamples=2)
    drawn = np.bincount(seen[0].X[:, 0].astype(int), seen[0].weights)
    assert drawn.sum() == 120 and not (drawn % 6).any() and drawn.max() > 6


def test_resamples_that_lose_a_class_are_counted():
    model = br.Model.from_arrays(X, np.arange(120) < 2, prior=br.Laplace(), folds=2)
    found = model.stability(repeats=1, resamples=10)
    assert found.notes[0].startswith(f"{10 - found.resamples} of the 10 resamples could not")


def test_stability_refuses_a_prior_that_selects_nothing():
    with pytest.raises(br.InputError, match="keeps every predictor"):
        br.Model.from_arrays(X, NOISE).stability()
