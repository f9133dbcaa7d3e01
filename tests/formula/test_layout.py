import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import bayesreg as br
from bayesreg.formula import term_columns as layout
from bayesreg.formula.from_formula import design_from_formula


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(0)
    shop = rng.permutation(6000) % 1500
    table = pd.DataFrame({"shop": [f"s{k:04}" for k in shop], "x": rng.normal(size=6000)})
    return table.assign(day=rng.choice([*"abc"], 6000), y=shop % 3 + table.x)


def test_a_factor_with_thousands_of_levels_is_sparse(shops):
    design = design_from_formula("y ~ shop + x", shops)
    expected = np.c_[pd.get_dummies(shops.shop, drop_first=True), shops.x]
    for X in (design.rows.X, design.encoder.encode(shops).block.X):
        assert X.format == "csr"
        assert X.nnz == np.count_nonzero(expected)
        assert_array_equal(X.toarray(), expected)


@pytest.mark.parametrize("right", ["shop:poly(x, 2) + C(day, Sum) * x", "0 + day:shop + x"])
def test_sparse_interactions_equal_the_dense_ones(shops, right, monkeypatch):
    few = shops[shops.shop < "s0300"]
    sparse = design_from_formula(f"y ~ {right}", few)
    assert sparse.rows.X.has_canonical_format
    monkeypatch.setattr(layout, "SPARSE_FROM", 10**9)
    assert_array_equal(sparse.rows.X.toarray(), design_from_formula(f"y ~ {right}", few).rows.X)


@pytest.mark.parametrize("right", ["shop + x", "town + shop + x"])
def test_least_squares_on_a_large_factor_equals_the_dense_one(shops, right, monkeypatch):
    table = shops[shops.shop < "s0600"].assign(town=lambda t: t.shop.str[:3])
    table = table.assign(y=table.y + np.sin(table.index))
    sparse = br.Model(f"y ~ {right}", table).mle()
    monkeypatch.setattr(layout, "SPARSE_FROM", 10**9)
    dense = br.Model(f"y ~ {right}", table).mle()
    assert sparse.coef.isna().sum() == 5 * ("town" in right)
    assert_allclose(sparse.coef, dense.coef, atol=1e-8)
    assert sparse.deviance == pytest.approx(dense.deviance, rel=1e-9)


def test_the_dot_takes_a_large_factor_but_not_an_id(shops):
    assert len(design_from_formula("y ~ .", shops).encoder.columns) == 1502
    with pytest.raises(br.InputError, match="'receipt', which looks like an ID"):
        design_from_formula("y ~ .", shops.assign(receipt=[f"r{k}" for k in range(6000)]))


@pytest.fixture(params=["linear", "logistic"])
def pair(request):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(400, 12)) * (rng.random((400, 12)) < 0.3)
    X[:, 0] = 1000 + rng.normal(size=400)
    y = X[:, 1] - X[:, 2] + rng.normal(size=400)
    options = {"prior": br.Laplace(lam=0.01), "weights": rng.integers(1, 3, 400)}
    y = y > 0 if request.param == "logistic" else y
    return [(br.Model.from_arrays(M, y, **options), M) for M in (scipy.sparse.csr_array(X), X)]


@pytest.mark.parametrize("method", ["mle", "map"])
def test_sparse_estimates_and_predictions_equal_the_dense_ones(pair, method):
    (sparse, at_sparse), (dense, at_dense) = ((getattr(m, method)(), X) for m, X in pair)
    assert_allclose(sparse.coef, dense.coef, rtol=1e-8, atol=1e-8)
    pd.testing.assert_frame_equal(sparse.predict(at_sparse), dense.predict(at_dense), atol=1e-8)


def test_sparse_cross_validation_equals_the_dense_one(pair):
    sparse, dense = (model.cv(lams=[0.1, 0.03, 0.01]).table for model, _ in pair)
    pd.testing.assert_frame_equal(sparse, dense, rtol=1e-5)


def test_the_sparse_posterior_equals_the_dense_one(pair):
    sparse, dense = (model.sample(seed=k).draws["coef"] for k, (model, _) in enumerate(pair))
    spread = dense.std(axis=(0, 1))
    assert_allclose((sparse.mean(axis=(0, 1)) - dense.mean(axis=(0, 1))) / spread, 0, atol=0.15)
    assert_allclose(sparse.std(axis=(0, 1)), spread, rtol=0.1)
