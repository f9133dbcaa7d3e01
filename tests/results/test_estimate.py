import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import bayesreg as br


def test_a_printed_mle_shows_what_r_prints(titanic_train):
    text = str(br.Model("survived ~ age + sex + I(pclass==1) + I(pclass==2)", titanic_train).mle())
    for figure in ("1.196", "0.2526", "647.28 on 709", "964.52 on 713", "657.28", "177 dropped"):
        assert figure in text
    assert "-2.730, -0.6780, -0.3953, 0.6485, 2.466" in text
    assert "odds ratio" in text


def test_the_odds_ratio_of_a_two_by_two_table_has_woolfs_interval():
    counts = np.array([20, 10, 8, 30])
    fit = br.Model.from_arrays([[0], [0], [1], [1]], [0, 1, 0, 1], weights=counts).mle()
    spread = np.exp(1.959963985 * np.sqrt((1 / counts).sum()))
    ratios = fit.summary().loc["x0", ["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]]
    assert_allclose(ratios, [7.5, 7.5 / spread, 7.5 * spread], rtol=1e-6)


def test_a_poisson_summary_gives_rate_ratios():
    fit = br.Model.from_arrays([[0], [1]], [10, 30], "poisson", offset=np.log([5, 10])).mle()
    assert_allclose(fit.summary()["rate_ratio"], [2, 1.5])


def test_the_linear_mle_predicts_with_t_intervals():
    data = br.datasets.diabetes()[:15]
    ours = br.Model("progression ~ bmi + bp", data).mle().predict(data)
    peer = smf.ols("progression ~ bmi + bp", data).fit().get_prediction(data).summary_frame()
    columns = ["mean", "mean_lower", "mean_upper", "lower", "upper"]
    assert_allclose(ours[columns], peer.drop(columns="mean_se"))


def test_a_weighted_mle_prints_as_its_repeated_rows():
    data = br.datasets.diabetes()[:40].assign(w=np.arange(40) % 4)
    weighted = br.Model("progression ~ bmi", data, weights="w").mle().page()
    repeated = br.Model("progression ~ bmi", data.loc[data.index.repeat(data.w)]).mle().page()
    for name in ("Deviance", "AIC, BIC", "Sigma", "Residuals"):
        assert weighted.facts[name] == repeated.facts[name]


def test_a_lasso_fit_has_no_standard_errors_and_a_sigma_from_its_effective_df():
    data = br.datasets.diabetes()
    fit = br.Model("progression ~ .", data, prior=br.Laplace(lam=5)).map()
    squares = ((data.progression - fit.predict(data)["mean"]) ** 2).sum()
    assert list(fit.summary().columns) == ["estimate"]
    assert fit.sigma == pytest.approx(np.sqrt(squares / (442 - 6)))
    assert "Laplace(lam=5)" in str(fit)


@pytest.mark.parametrize("formula", ["survived ~ 1", "survived ~ 0 + fare", "fare ~ 1"])
def test_the_smallest_models_fit_and_print(titanic_train, formula):
    fit = br.Model(formula, titanic_train).mle()
    peer = (smf.ols if formula.startswith("fare") else smf.logit)(formula, titanic_train).fit()
    assert_allclose(fit.coef, peer.params)
    assert fit.coef.index[0] in str(fit)
    assert fit.drop1()["aic"].iloc[-1] >= fit.aic
