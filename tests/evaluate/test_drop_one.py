import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import bayesreg as br
from tests.benchmarks.workloads import make


def test_the_titanic_drop_one_table_matches_r(titanic_train, r_reference):
    table = br.Model("survived ~ log(age) + C(pclass):sex + sibsp", titanic_train).mle().drop1()
    expected = r_reference["titanic_interaction"]["drop1"]
    assert len(table) == len(expected)
    for row in expected:
        ours = table.loc[row["term"].replace("class", "C(pclass)")]
        assert_allclose(ours[["deviance", "aic"]], [row["deviance"], row["aic"]], rtol=1e-10)
        assert_allclose(ours["df"], row.get("df", np.nan))


def test_linear_drop_one_gives_the_f_tests_of_statsmodels(titanic_train):
    formula = "fare ~ age + C(pclass) + sex"
    table = br.Model(formula, titanic_train).mle().drop1()[1:]
    peer = sm.stats.anova_lm(smf.ols(formula, titanic_train).fit(), typ=2).loc[table.index]
    assert_allclose(table[["df", "F", "p"]], peer[["df", "F", "PR(>F)"]], rtol=1e-7)


def test_a_term_inside_an_interaction_is_not_dropped(titanic_train):
    table = br.Model("survived ~ age * sex + sibsp", titanic_train).mle().drop1()
    assert set(table.index) == {"<none>", "sibsp", "age:sex"}


@pytest.mark.parametrize("family", ["logistic", "binomial", "poisson", "robust", "multinomial"])
def test_drop_one_equals_a_fit_of_the_smaller_model(family):
    X, y, *_, trials = make(f"small-{family}", columns=3, signals=2)
    full, smaller = (br.Model.from_arrays(M, y, family, trials=trials).mle() for M in (X, X[:, 1:]))
    row = full.drop1().loc["x0"]
    assert row["aic"] == pytest.approx(smaller.aic)
    assert row["lrt"] == pytest.approx(2 * (full.log_likelihood - smaller.log_likelihood))
    assert row["df"] == full.df - smaller.df


@pytest.mark.parametrize("outcome", ["survived", "fare"])
def test_an_aliased_column_stands_in_for_a_dropped_one(titanic_train, outcome):
    table = br.Model(f"{outcome} ~ C(pclass) + pclass + sex", titanic_train).mle().drop1()
    assert list(table["df"][1:]) == [1, 0, 1]
    smaller = br.Model(f"{outcome} ~ pclass + sex", titanic_train).mle()
    assert table.loc["C(pclass)", "deviance"] == pytest.approx(smaller.deviance)


@pytest.mark.parametrize("prior", [br.Gaussian(lam=0.1), br.Laplace(lam=0.02)])
def test_drop_one_of_a_mode_keeps_lambda_and_gives_no_p_value(titanic_train, prior):
    table = br.Model("survived ~ sex + fare + sibsp", titanic_train, prior=prior).map().drop1()
    smaller = br.Model("survived ~ sex + sibsp", titanic_train, prior=prior).map()
    assert table.loc["fare", "deviance"] == pytest.approx(smaller.deviance)
    assert list(table.columns) == ["df", "deviance", "aic"]
