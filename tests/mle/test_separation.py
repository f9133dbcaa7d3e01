import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesreg as br
from bayesreg.mle.separation import refuse_separation


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 3)), columns=["a", "b", "c"])
    return table.assign(site=rng.choice(["east", "north", "south"], 200), y=rng.integers(0, 2, 200))


def refusal(formula, table, **options):
    with pytest.raises(br.InputError, match="no maximum-likelihood estimate exists") as error:
        br.Model(formula, table, **options).mle()
    return str(error.value)


def test_complete_separation_names_only_the_term_at_fault(table):
    message = refusal("y ~ a + b + c + site", table.assign(y=table.b > 0.3))
    assert "of complete separation: b can predict" in message
    assert "firth=True" in message
    assert "prior" in message


def test_separation_by_a_sum_names_both_terms(table):
    message = refusal("y ~ a + b + c", table.assign(y=table.a > table.c))
    assert "of complete separation: a, c can" in message


@pytest.mark.parametrize("level", ["east", "south"])
def test_a_level_without_events_is_quasi_complete_separation(table, level):
    message = refusal("y ~ a + site + b", table.assign(y=table.y * (table.site != level)))
    assert "quasi-complete separation: site (in " in message


def test_two_separate_causes_of_separation_are_both_named(table):
    table = table.assign(first=table.y * (table.a > 1), second=(1 - table.y) * (table.b > 1))
    assert "separation: first, second can" in refusal("y ~ a + first + second", table)


def test_a_level_of_zero_counts_has_no_poisson_mle(table):
    table["y"] = np.arange(200) % 5 * (table.site != "north")
    assert "site[T.north]) can predict a zero count" in refusal("y ~ site", table, family="poisson")


@pytest.mark.parametrize("family", ["multinomial", "one-vs-all"])
def test_one_separated_class_of_three_is_found(table, family):
    table["y"] = np.where(table.c > 1, 2, table.y)
    assert "quasi-complete separation: c can" in refusal("y ~ a + c", table, family=family)


def test_binomial_rows_with_both_outcomes_prevent_separation():
    X, trials = np.arange(4.0)[:, None], np.full(4, 5)
    assert br.Model.from_arrays(X, [0, 1, 4, 5], trials=trials).mle().coef.iloc[1] > 0
    with pytest.raises(br.InputError, match="quasi-complete"):
        br.Model.from_arrays(X, [0, 0, 4, 5], trials=trials).mle()


def test_separation_is_found_in_many_blocks_of_sparse_rows():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 250_000)
    X = np.c_[rng.random(y.size) < 0.1, y * (np.arange(y.size) % 50_000 < 4)].astype(float)
    with pytest.raises(br.InputError, match="quasi-complete separation: x1 can"):
        br.Model.from_arrays(scipy.sparse.csr_array(X), y).mle()


def test_more_columns_than_rows_separate_any_two_classes():
    X = np.random.default_rng(0).normal(size=(30, 100))
    with pytest.raises(br.InputError, match="of complete separation"):
        br.Model.from_arrays(X, np.arange(30) % 2).mle()


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-6])
def test_the_slightest_overlap_is_no_separation(gap):
    x = np.r_[np.linspace(-1, -0.1, 50), gap, -gap, np.linspace(0.1, 1, 50)]
    fit = br.Model.from_arrays(x[:, None], np.arange(102) > 50).mle()
    assert fit.deviance == pytest.approx(4 * np.log(2), rel=0.5)


def test_a_wild_predictor_value_is_no_separation(table):
    table.loc[0, ["a", "y"]] = 999_999, 1
    table.loc[1:, "y"] = (table.a + table.b > 0)[1:].astype(int)
    with_row, without = (br.Model("y ~ a + c", rows).mle() for rows in (table, table[1:]))
    np.testing.assert_allclose(with_row.coef, without.coef, rtol=1e-6)


@settings(max_examples=120)
@given(st.integers(0, 10**6), st.integers(6, 25), st.integers(1, 4), st.booleans())
def test_the_verdict_on_separation_is_that_of_the_dual_program(seed, rows, columns, discrete):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (rows, columns)) if discrete else rng.normal(size=(rows, columns))
    y = np.r_[0, 1, (X[2:, 0] - X[:, 0].mean()) * 2 > rng.logistic(size=rows - 2)]
    # The MLE exists just when some positive weights balance the signed rows.
    signed = np.c_[np.ones(rows), X].T * (2 * y - 1)
    dual = scipy.optimize.linprog(np.ones(rows), None, None, signed, 0 * signed[:, 0], (1, None))
    model = br.Model.from_arrays(X, y)
    if dual.success:
        assert np.isfinite(model.mle().deviance)
    else:
        with pytest.raises(br.InputError, match="separation"):
            model.mle()


def test_only_the_free_coefficients_can_separate(table):
    problem = br.Model("y ~ a + b", table.assign(y=table.b > 0.5)).problem
    refuse_separation(problem, np.array([True, True, False]))
    refuse_separation(problem, np.array([False, False, True]))
    with pytest.raises(br.InputError, match=r"b can predict .* proper prior"):
        refuse_separation(problem, np.array([True, False, True]))
