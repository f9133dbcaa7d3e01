import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

import bayesreg as br
from bayesreg.select import projection

# From projpred 2.3.0 on an rstanarm fit with normal(0, 25) slopes on the standardised predictors:
# varsel(method = "forward", nclusters = 1), then project(nterms = 3, ndraws = 2000).
PROJPRED_RANKING = ("bmi", "s5", "bp", "s3", "sex", "s1", "s6", "s4", "s2", "age")
PROJPRED_MEANS = {"bmi": 28.504, "s5": 25.682, "bp": 12.450, "sigma": 56.561}
PROJPRED_SDS = {"bmi": 2.972, "s5": 2.983, "bp": 2.847, "sigma": 2.012}


def simulated(family, seed, slopes, rows=300, columns=20):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    eta = X[:, : len(slopes)] @ slopes
    if family == "poisson":
        return X, rng.poisson(np.exp(eta / 3))
    return X, eta + rng.normal(size=rows) if family == "linear" else eta > rng.logistic(size=rows)


@pytest.fixture(scope="module")
def diabetes():
    model = br.Model("progression ~ .", br.datasets.diabetes(), prior=br.Gaussian(scale=25))
    return model.sample(seed=1).select()


def test_the_diabetes_ranking_and_projection_are_those_of_projpred(diabetes):
    assert diabetes.ranking == PROJPRED_RANKING
    table = diabetes.submodel(3).summary().loc[list(PROJPRED_MEANS)]
    units = br.datasets.diabetes().std(ddof=0).reindex(table.index, fill_value=1)
    assert (table["mean"] * units).to_dict() == pytest.approx(PROJPRED_MEANS, abs=0.5)
    assert (table["sd"] * units).to_dict() == pytest.approx(PROJPRED_SDS, rel=0.12)


def test_a_projection_onto_all_terms_is_the_posterior(diabetes):
    posterior = diabetes.reference.draws["coef"].reshape(-1, 11)
    assert_allclose(diabetes.submodel(10).draws["coef"][0, [0, -1]], posterior[[0, -1]], rtol=1e-4)
    assert diabetes.table["elpd_diff"].iloc[-1] == pytest.approx(0, abs=1)


def test_a_submodel_predicts_compares_and_saves_like_any_fit(diabetes, tmp_path):
    fit, data = diabetes.submodel(), br.datasets.diabetes()
    predicted = fit.predict(data)
    assert data.progression.between(predicted["lower"], predicted["upper"]).mean() > 0.93
    assert set(fit.coef.index[fit.coef != 0]) == {"Intercept", *diabetes.selected}
    scores = br.compare({"full": diabetes.reference, "small": fit}, data).scores
    assert scores.loc["small", "rmse"] == pytest.approx(scores.loc["full", "rmse"], rel=0.02)
    fit.save(tmp_path / "small.nc")
    loaded = br.load(tmp_path / "small.nc")
    pd.testing.assert_frame_equal(loaded.predict(data), predicted)
    assert str(loaded) == str(fit)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", ["linear", "logistic", "poisson"])
def test_selection_recovers_the_terms_of_a_sparse_model(family, seed):
    model = br.Model.from_arrays(*simulated(family, seed, [1.5, -1.2, 1.0]), family, folds=5)
    assert set(model.sample(seed=seed).select(max_size=6).selected) == {"x0", "x1", "x2"}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", ["linear", "logistic"])
def test_selection_on_pure_noise_suggests_no_term(family, seed):
    model = br.Model.from_arrays(*simulated(family, seed, [0.0], rows=100), folds=5)
    assert model.sample(seed=seed).select(max_size=6).suggested_size == 0


def test_the_search_does_not_see_the_rows_that_score_it():
    X, y = simulated("linear", 0, [0.0], rows=60, columns=40)
    table = (
        br.Model.from_arrays(X, y, prior=br.Gaussian(scale=1))
        .sample(seed=0)
        .select(max_size=8)
        .table
    )
    assert table.loc[8, "rmse"] > table.loc[0, "rmse"]


def test_the_logistic_search_equals_fitting_every_candidate():
    X, y = simulated("logistic", 0, [1, -0.7, 0.4], rows=120, columns=8)
    offset = np.linspace(-1, 1, 120)
    post = br.Model.from_arrays(X, y, offset=offset, folds=2).sample(seed=0)
    design = sm.add_constant(X)
    target = expit(post.parameter_draws()[0] @ design.T + offset).mean(axis=0)

    def divergence(columns):
        glm = sm.GLM(target, design[:, columns], sm.families.Binomial(), offset=offset)
        return glm.fit().deviance

    chosen = [0]
    while rest := set(range(9)) - set(chosen):
        chosen.append(min(rest, key=lambda j: divergence([*chosen, j])))
    assert post.select().ranking == tuple(f"x{j - 1}" for j in chosen[1:])


def test_factors_enter_whole_and_interactions_after_their_parts(titanic_train):
    model = br.Model("survived ~ sex * C(pclass) + parch", titanic_train, folds=3)
    selection = model.sample(seed=0).select()
    assert selection.ranking[:3] == ("sex", "C(pclass)", "sex:C(pclass)")
    assert (selection.submodel(2).coef != 0).sum() == 4
    assert "Suggested:" in str(selection)


def test_selection_takes_weights_as_repeated_rows():
    data = br.datasets.diabetes()[:120].assign(w=np.arange(120) % 3 + 1, fold=np.arange(120) % 4)
    formula, repeated = "progression ~ bmi + bp + s5 + age", data.loc[data.index.repeat(data.w)]
    first, second = (
        br.Model(formula, rows, weights=weights, folds="fold").sample(seed=0).select().table
        for rows, weights in ((data, "w"), (repeated, None))
    )
    pd.testing.assert_frame_equal(first, second, atol=0.5)


def test_the_search_goes_on_where_its_first_limit_is_too_low(monkeypatch):
    monkeypatch.setattr(projection, "FIRST_SIZE", 2)
    post = br.Model.from_arrays(*simulated("linear", 0, [1] * 4, columns=6), folds=3).sample(seed=0)
    assert post.select().suggested_size == 4
    assert "Raise max_size" in post.select(max_size=2).notes[0]


def test_what_cannot_be_projected_is_refused(diabetes):
    with pytest.raises(br.InputError, match="ranked 10 terms"):
        diabetes.submodel(11)
    with pytest.raises(br.InputError, match="max_size must be"):
        diabetes.reference.select(max_size=0)
    post = br.Model("progression ~ bmi", br.datasets.diabetes(), "robust").sample(seed=0)
    with pytest.raises(br.InputError, match="robust"):
        post.select()
