import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesreg as br

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.normal(size=200), "flag": RNG.integers(0, 2, 200)})
TABLE["y"] = np.exp(2 + 0.3 * TABLE.x + 0.4 * TABLE.flag + RNG.normal(0, 0.5, 200))
NEW = TABLE[:2]


def test_a_transformed_outcome_is_named_in_predictions_and_effects():
    fit = br.Model("log(y) ~ x", TABLE).mle()
    for table in (fit.predict(NEW), fit.marginal_effects(), fit.predict_along("x")):
        assert str(table).startswith("log(y)")
        assert "scale of log(y)" in table.attrs["notes"][0]
    assert fit.predict(NEW, back_transform=True).attrs == {"outcome": "y", "notes": ()}


@pytest.mark.parametrize(
    ("outcome", "inverse"),
    [
        ("log(y)", np.exp),
        ("np.log10(y / 5)", lambda z: 5 * 10**z),
        ("log1p(y)", np.expm1),
        ("I(1 - 2 * log2(y + 3))", lambda z: 2 ** ((1 - z) / 2) - 3),
        ("sqrt(y + 20)", lambda z: z**2 - 20),
        ("logit(y / 100)", lambda z: 100 * special.expit(z)),
        ("np.arcsinh(y)", np.sinh),
        ("scale(y)", lambda z: TABLE.y.mean() + z * TABLE.y.std()),
    ],
)
def test_the_mean_is_the_integral_and_the_bounds_are_the_quantiles(outcome, inverse):
    fit = br.Model(f"{outcome} ~ x", TABLE).mle()
    plain, found = (fit.predict(NEW, back_transform=back).iloc[0] for back in (False, True))
    errors = stats.norm(plain["mean"], fit.sigma)
    low, high = errors.interval(1 - 1e-14)
    assert found["mean"] == pytest.approx(errors.expect(inverse, lb=low, ub=high))
    assert found["mean_lower"] < found["mean"] < found["mean_upper"]
    assert_allclose(found[["lower", "upper"]], np.sort(inverse(plain[["lower", "upper"]])))


def test_the_interval_of_a_lognormal_mean_is_that_of_cox():
    ols = smf.ols("np.log(y) ~ x", TABLE).fit()
    at = ols.get_prediction(NEW)
    error = np.sqrt(at.se_mean**2 + ols.scale**2 / (2 * ols.df_resid))
    cox = np.exp(stats.t.interval(0.95, ols.df_resid, at.predicted_mean + ols.scale / 2, error))
    fit = br.Model("log(y) ~ x", TABLE).mle()
    found = fit.predict(NEW, back_transform=True)
    assert_allclose(found[["mean_lower", "mean_upper"]].T, cox, rtol=1e-3)


def test_effects_in_the_units_of_y_are_changes_in_its_mean(posterior_of):
    mle = br.Model("log(y) ~ x + flag", TABLE).mle()
    post = posterior_of(mle, 4000)
    coefs, sigmas = post.parameter_draws()

    def means(flag):
        eta = coefs @ np.c_[np.ones(200), TABLE.x, flag + np.zeros(200)].T
        return np.exp(eta + sigmas[:, None] ** 2 / 2).mean(axis=1)

    expected = np.array([coefs[:, 1] * means(TABLE.flag), means(1) - means(0)])
    found = post.marginal_effects(back_transform=True)
    assert_allclose(found["estimate"], expected.mean(axis=1), rtol=1e-5)
    assert_allclose(mle.marginal_effects(back_transform=True)["se"], expected.std(1), rtol=0.05)
    contrast = post.contrasts("flag", back_transform=True)["estimate"].item()
    assert contrast == pytest.approx(expected[1].mean())
    predicted = post.predict(TABLE, back_transform=True)["mean"]
    assert predicted.mean() == pytest.approx(means(TABLE.flag).mean())


@pytest.mark.parametrize(
    ("outcome", "family", "message"),
    [
        ("log(y)", "robust", "no finite mean"),
        ("abs(y)", None, "no inverse"),
        ("I(1 / y)", None, "no inverse"),
        ("log(y + flag)", None, "no inverse"),
    ],
)
def test_an_outcome_without_a_mean_or_an_inverse_is_refused(outcome, family, message):
    fit = br.Model(f"{outcome} ~ x", TABLE, family=family).mle()
    with pytest.raises(br.InputError, match=message):
        fit.predict(NEW, back_transform=True)
