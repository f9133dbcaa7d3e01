import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import bayesreg as br

DIABETES = br.datasets.diabetes()
X, Y = DIABETES.drop(columns="progression"), DIABETES.progression
LABELS = np.arange(442) % 4


def test_benchmark_scores_match_scikit_learns_cross_validation():
    model = br.Model("progression ~ .", DIABETES)
    found = br.benchmark({"MLE": model.mle(), "theirs": LinearRegression()}, LABELS)
    for name, estimator in {"MLE": LinearRegression(), "null": DummyRegressor()}.items():
        errors = Y - cross_val_predict(estimator, X, Y, cv=PredefinedSplit(LABELS))
        assert found.scores.loc[name, "rmse"] == pytest.approx(np.mean(errors**2) ** 0.5)
    assert found.in_sample.loc["null", "rmse"] == pytest.approx(Y.std(ddof=0))
    paired = found.scores.loc["theirs"]
    assert paired["rmse_se"] > 1 and paired["rmse_diff_se"] == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_a_classifier_is_scored_like_the_same_fit_of_ours(family):
    options = {"trials": np.full(442, 3)} if family == "binomial" else {"weights": 1 + LABELS}
    model = br.Model.from_arrays(X[["bmi", "s5"]], Y // 120, family, **options)
    theirs = LogisticRegression(C=np.inf, tol=1e-10, solver="newton-cg")
    scores = br.benchmark({"MLE": model.mle, "theirs": theirs}, br.Folds(3, repeats=2)).scores
    assert scores.loc["theirs", ["log_score_diff", "brier_diff"]].abs().max() < 1e-6
    assert scores.loc["null", "log_score_diff"] < -3 * scores.loc["null", "log_score_diff_se"]


def test_lambda_is_chosen_again_inside_each_fold():
    model = br.Model("progression ~ .", DIABETES, prior=br.Laplace(lam="cv-1se"))
    errors = []
    for k in range(4):
        inner = br.Model("progression ~ .", DIABETES[k != LABELS], prior=br.Laplace(lam="cv-1se"))
        errors += list(Y[k == LABELS] - inner.map().predict(DIABETES[k == LABELS])["mean"])
    scores = br.benchmark({"fit": model.map(), "method": model.map}, LABELS).scores
    np.testing.assert_allclose(scores["rmse"][:2], np.mean(np.square(errors)) ** 0.5)


def test_benchmark_says_where_the_mle_does_not_exist():
    x = np.arange(40.0)
    model = br.Model.from_arrays(x[:, None], np.r_[1, x[1:] > 20], prior=br.Gaussian(lam=0.1))
    found = br.benchmark({"MLE": model.mle, "ridge": model.map}, folds=4)
    assert found.failed.to_dict() == {"MLE": 1, "ridge": 0, "null": 0}
    assert found.scores.loc["MLE"].isna().all() and found.baseline == "ridge"
    assert "MLE has no fit in 1 of 4 folds" in repr(found) and "separation" in found.notes[0]


def test_benchmark_refuses_what_it_cannot_compare(titanic_train):
    with_age, without = (br.Model(f"survived ~ {x}", titanic_train) for x in ("age", "sex"))
    times = {"t": [1, 2, 3, 4], "x": [1, 3, 2, 4], "ended": np.ones(4)}
    early, late = (br.Model("Surv(t, ended) ~ x", times, br.Cox(time=t)) for t in (1, 2))
    for procedures, message in [
        ({"a": with_age.mle, "b": without.mle}, "other rows"),
        ({"a": early.mle, "b": late.mle}, "another time"),
        ({"a": with_age.mle, "b": LinearRegression()}, "needs a classifier"),
        ({"a": with_age.mle, "b": with_age}, "must be a fit"),
        ({"a": with_age.cv}, "must make a fit"),
        ({"b": LogisticRegression()}, "must come from a br.Model"),
        ([with_age.mle], "must be a dict"),
    ]:
        with pytest.raises(br.InputError, match=message):
            br.benchmark(procedures)
