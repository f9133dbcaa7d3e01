"""`priors=`, `focus=` and `grouped=True`, from their names to printouts, reports and files."""

import numpy as np
import pandas as pd
import pytest

import bayesreg as br
from bayesreg.estimators import BayesianLinearRegression
from tests.validation.focus import DESIGNS, coverage

RNG = np.random.default_rng(5)
TABLE = pd.DataFrame({"age": RNG.normal(50, 12, 120), "site": np.arange(120) % 3})
TABLE["arm"] = np.where(TABLE.age + RNG.normal(0, 12, 120) > 50, "drug", "usual")
TABLE["pre"] = RNG.normal(20, 6, 120)
TABLE["y"] = 0.6 * TABLE.pre + 3 * (TABLE.arm == "usual") + RNG.normal(0, 5, 120)
FORMULA = "y ~ arm + age + pre + C(site)"
TIGHT = br.Gaussian(loc=2, scale=1e-4)
STATED = {
    "prior": br.Laplace(grouped=True),
    "priors": {"pre": br.Laplace(loc=0.5, scale=0.2)},
    "focus": "arm",
}


@pytest.mark.parametrize(
    ("key", "held"),
    [
        ("arm", ["arm[T.usual]"]),
        ("`arm[T.usual]`", ["arm[T.usual]"]),
        ("site", ["C(site)[T.1]", "C(site)[T.2]"]),
        ("C(site)", ["C(site)[T.1]", "C(site)[T.2]"]),
        ("C(site)[T.2]", ["C(site)[T.2]"]),
    ],
)
def test_a_key_is_a_term_a_coefficient_or_a_column(key, held):
    model = br.Model(FORMULA, TABLE, priors={key: TIGHT})
    for coef in (model.map().coef, model.sample(seed=1).coef):
        assert list(coef.index[(coef - 2).abs() < 1e-3]) == held
    free = br.Model(FORMULA, TABLE, prior=br.Laplace(lam=100), penalty_factors={key: 0}).map()
    assert list(free.coef.index[free.coef != 0][1:]) == held


def test_a_coefficient_outranks_its_term_in_either_order():
    own = {"C(site)[T.2]": br.Gaussian(loc=-1, scale=1e-4), "site": TIGHT}
    for priors in (own, dict(reversed(own.items()))):
        coef = br.Model(FORMULA, TABLE, priors=priors).map().coef
        np.testing.assert_allclose(coef[-2:], [2, -1], atol=1e-3)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"priors": {"agee": TIGHT}}, "'age'"),
        ({"penalty_factors": {"sit": 0}}, "'site'"),
        ({"focus": "arms"}, "'arm'"),
        ({"priors": {"Intercept": TIGHT}}, "intercept="),
        ({"priors": {"age": br.Gaussian()}}, "in the units of the data"),
        ({"priors": {"age": br.Gaussian(lam=1)}}, "in the units of the data"),
        ({"priors": {"age": br.Horseshoe()}}, "in the units of the data"),
        ({"priors": TIGHT}, "must be a dict"),
        ({"prior": br.Laplace(loc=1, scale=1)}, "single terms"),
    ],
)
def test_wrong_keys_and_priors_are_refused(asked, message):
    with pytest.raises(br.InputError, match=message):
        br.Model(FORMULA, TABLE, **asked)


@pytest.mark.parametrize("prior", [br.Gaussian(), br.Horseshoe()], ids=repr)
def test_a_focus_is_not_confounded_where_a_free_term_is(prior):
    design = DESIGNS["half-one-cause"]
    assert coverage(design, prior, 25, focus="t") >= 0.84
    assert coverage(design, prior, 25, penalty_factors={"t": 0}) <= 0.7


def test_many_weak_confounders_escape_shrinkage_too():
    assert coverage(DESIGNS["half-many-causes"], br.Gaussian(), 60, focus="t") >= 0.85


def test_the_lasso_keeps_the_focus_and_what_predicts_it():
    fit = br.Model(FORMULA, TABLE, prior=br.Laplace(lam=100), focus="arm").map()
    expected = br.Model("y ~ arm + age", TABLE).mle().coef
    pd.testing.assert_series_equal(fit.coef[fit.coef != 0], expected, check_names=False)


def test_a_focus_frees_the_interactions_that_it_is_part_of():
    model = br.Model("y ~ arm * pre + C(site)", TABLE, prior=br.Laplace(lam=100), focus="arm")
    assert set(model.map().selected) == {"arm", "pre", "arm:pre"}


@pytest.mark.parametrize("verb", ["map", "sample"])
def test_printouts_reports_and_files_tell_all(verb, tmp_path):
    fit = getattr(br.Model(FORMULA, TABLE, **STATED), verb)()
    fit.save(tmp_path / "fit.nc")
    loaded = br.load(tmp_path / "fit.nc", TABLE)
    loaded.report(tmp_path / "fit.html")
    for text in (str(loaded), (tmp_path / "fit.html").read_text("utf-8")):
        text = " ".join(text.split())
        for words in ("grouped=True", "pre ~ Laplace(", "focus: arm[T.usual]", "the focus: age"):
            assert words in text
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    np.testing.assert_allclose(
        br.compare({"a": fit, "b": loaded}).scores["log_score_diff"], 0, 0, 0.02
    )


@pytest.mark.parametrize(
    ("own", "status"),
    [
        (br.Gaussian(loc=3, scale=5), "ok"),
        (br.Gaussian(loc=3, scale=0.2), "caution"),
        (br.Gaussian(loc=-3, scale=0.3), "problem"),
    ],
)
def test_the_verdict_holds_a_terms_prior_against_the_data(own, status):
    post = br.Model(FORMULA, TABLE, priors={"arm": own}).sample(seed=1)
    check = post.diagnostics().table.loc["prior"]
    assert check.status == status
    assert ("priors=" in check.advice) == (status != "ok")
    mode = br.Model(FORMULA, TABLE, priors={"arm": own}).map()
    assert (mode.diagnostics().table.status["prior"] == "problem") == (status == "problem")


def test_with_a_focus_the_verdict_lets_covariates_shrink():
    data, _ = DESIGNS["trial"](np.random.default_rng(0))
    models = [br.Model("y ~ .", data, prior=br.Horseshoe(), focus=focus) for focus in ("t", None)]
    found = [model.sample(seed=1).diagnostics().table.status["prior"] for model in models]
    assert found == ["ok", "caution"]


def test_the_estimators_take_the_same_arguments():
    X = pd.get_dummies(TABLE[["age", "pre", "arm"]], drop_first=True, dtype=float)
    asked = {"priors": {"pre": TIGHT}, "focus": "arm_usual"}
    estimator = BayesianLinearRegression("laplace", lam=100, method="map", **asked).fit(X, TABLE.y)
    rest = br.Model.from_arrays(X[["age", "arm_usual"]], TABLE.y - 2 * TABLE.pre).mle().coef
    np.testing.assert_allclose(estimator.coef_, [rest["age"], 2, rest["arm_usual"]], rtol=1e-3)


def test_a_focus_among_more_covariates_than_rows_gets_no_clean_verdict():
    data, _ = DESIGNS["wide-many-causes"](np.random.default_rng(0))
    post = br.Model("y ~ .", data, prior=br.Gaussian(), focus="t").sample(seed=1)
    assert "many weak ones" in post.diagnostics().table.finding["prior"]


def test_a_confounding_term_is_freed_whole():
    model = br.Model("y ~ arm + bs(age, df=4) + pre", TABLE, focus="arm")
    fit = model.with_prior(br.Laplace(lam=100, grouped=True)).map()
    expected = br.Model("y ~ arm + bs(age, df=4)", TABLE).mle().coef
    np.testing.assert_allclose(fit.coef, [*expected, 0], rtol=1e-5)
