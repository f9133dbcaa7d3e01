import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import bayesreg as br

THEIRS = {
    "linear": sm.families.Gaussian,
    "logistic": sm.families.Binomial,
    "poisson": sm.families.Poisson,
}


def survey(family, rows=600):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=rows), "g": rng.choice(list("abc"), rows)})
    data["w"] = 900 * rng.lognormal(0, 0.8, rows)
    y = 0.3 * data.x + rng.normal(size=rows)
    return data.assign(
        y={"linear": y, "logistic": 1 * (y > 0), "poisson": np.floor(np.exp(y))}[family]
    )


@pytest.mark.parametrize("family", THEIRS)
def test_fractional_weights_give_the_sandwich_in_the_mle_and_the_posterior(family):
    data = survey(family)
    model = br.Model("y ~ g + x", data, family, weights="w")
    X = np.c_[np.ones(600), data.g == "b", data.g == "c", data.x]
    theirs = sm.GLM(data.y, X, THEIRS[family](), var_weights=data.w).fit(cov_type="HC0", tol=1e-12)
    errors = theirs.bse.to_numpy() * np.sqrt(600 / 596)
    mle, post = model.mle(), model.sample(seed=1)
    assert mle.n == post.n == 600
    np.testing.assert_allclose(mle.coef, theirs.params, atol=1e-7)
    np.testing.assert_allclose(mle.summary()["se"], errors, rtol=1e-5)
    np.testing.assert_allclose(post.summary()["sd"][:4], errors, rtol=0.08)
    wald = theirs.wald_test(np.eye(4)[1:3], scalar=True, use_f=False).statistic * 596 / 600
    assert mle.drop1().loc["g", "wald"] == pytest.approx(wald, rel=1e-4)


@pytest.mark.parametrize("partitioned", [False, True])
def test_sampling_weights_mean_the_same_on_any_scale(partitioned):
    data = survey("linear").round({"w": 0})
    shares = data.assign(w=data.w / data.w.sum())
    if partitioned:
        shares = pytest.importorskip("dask.dataframe").from_pandas(shares, npartitions=3)
    stated = br.Model("y ~ x", data, weights=br.SamplingWeights("w"))
    bare = br.Model("y ~ x", shares, weights="w")
    pd.testing.assert_frame_equal(bare.mle().summary(), stated.mle().summary())
    assert bare.mle().df_residual == 598
    ours, theirs = (model.sample(seed=1).summary()["sd"] for model in (bare, stated))
    np.testing.assert_allclose(ours, theirs, rtol=0.08)


def test_whole_weights_in_the_thousands_are_pointed_out_unless_their_meaning_is_stated():
    data = survey("linear").round({"w": 0})
    bare, stated = (br.Model("y ~ x", data, weights=w).mle() for w in ("w", br.Frequencies("w")))
    assert bare.n == stated.n == data.w.sum()
    assert "SamplingWeights" in str(bare)
    assert not stated.notes


def test_held_out_scores_count_each_sampled_row_once():
    data = survey("linear", 60)
    model = br.Model("y ~ x", data, weights="w")
    found = br.compare({"MLE": model.mle(), "Bayes": model.sample(seed=1)})
    X, w = np.c_[np.ones(60), data.x], (data.w / data.w.sum()).to_numpy()
    hat = X @ np.linalg.solve(X.T * w @ X, X.T * w)
    errors = (data.y - hat @ data.y) / (1 - hat.diagonal())
    rmse = np.sqrt(w @ errors**2)
    assert found.scores.loc["MLE", "rmse"] == pytest.approx(rmse)
    # One design effect stands for the whole stretch of the draws, which here errs by 2.6%.
    assert rmse < found.scores.loc["Bayes", "rmse"] < 1.04 * rmse
    se = np.linalg.norm(w * (errors**2 - rmse**2)) / (2 * rmse) * np.sqrt(60 / 59)
    assert found.scores.loc["MLE", "rmse_se"] == pytest.approx(se)
