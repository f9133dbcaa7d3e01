from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics

import bayesreg as br
from bayesreg.evaluate.scores import SCORES, Forecast, score_named, score_table
from bayesreg.families import Binomial, Linear, Logistic, Multinomial


def binary(seed, rows=60):
    rng = np.random.default_rng(seed)
    mean = rng.uniform(0.06, 0.94, rows).round(1)
    return Forecast(
        Logistic(), 1.0 * (rng.random(rows) < mean), rng.integers(1, 4, rows) * 1.0, mean
    )


@given(st.integers(0, 999))
def test_weighted_scores_with_ties_are_scikit_learn_s(seed):
    rows = binary(seed)
    expected = {
        "auc": metrics.roc_auc_score,
        "brier": metrics.brier_score_loss,
        "rmse": metrics.root_mean_squared_error,
        "mse": metrics.mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "accuracy": lambda y, p, **weights: metrics.accuracy_score(y, p > 0.5, **weights),
        "misclassification": lambda y, p, **weights: metrics.zero_one_loss(y, p > 0.5, **weights),
    }
    for name, theirs in expected.items():
        value = theirs(rows.y, rows.mean, sample_weight=rows.weights)
        assert SCORES[name].value(rows) == pytest.approx(value)
        stacked = replace(rows, mean=np.array([1 - rows.mean, rows.mean]))
        assert SCORES[name].value(stacked)[1] == pytest.approx(value)


def test_class_scores_count_the_likeliest_class_and_all_probabilities():
    mean = np.array([[0.5, 0.2], [0.3, 0.2], [0.2, 0.6]])
    rows = Forecast(Multinomial(), np.array([0.0, 1.0]), np.ones(2), mean)
    assert SCORES["accuracy"].value(rows) == 0.5
    assert SCORES["brier"].value(rows) == pytest.approx((0.38 + 1.04) / 2)


def test_successes_score_as_their_single_trials():
    mean, trials, y = np.array([0.2, 0.7, 0.6]), np.array([3, 2, 4]), np.array([1, 2, 1])
    grouped = Forecast(Binomial(), y, np.ones(3), mean, trials)
    single = Forecast(Logistic(), np.repeat([1.0, 0], 3), np.r_[y, trials - y], np.tile(mean, 2))
    for name in ("auc", "brier", "accuracy"):
        assert SCORES[name].value(grouped) == pytest.approx(SCORES[name].value(single))


def test_weights_give_the_standard_errors_of_repeated_rows():
    first = binary(0)
    forecasts = {"a": first, "b": replace(first, mean=binary(1).mean)}
    copies = np.repeat(np.arange(60), first.weights.astype(int))
    repeated = {
        name: Forecast(rows.family, rows.y[copies], np.ones(len(copies)), rows.mean[copies])
        for name, rows in forecasts.items()
    }
    assert_allclose(score_table(forecasts), score_table(repeated), atol=1e-12)


@pytest.mark.parametrize(("kind", "name"), [(Logistic(), "auc"), (Linear(), "rmse")])
def test_paired_standard_errors_match_the_spread_over_fresh_test_sets(kind, name):
    rng, tables = np.random.default_rng(0), []
    for _ in range(300):
        mean = rng.random(200)
        rows = Forecast(kind, 1.0 * (rng.random(200) < mean), np.ones(200), mean)
        worse = replace(rows, mean=0.8 * mean + 0.2 * rng.random(200))
        tables.append(score_table({"true": rows, "worse": worse}).loc["worse"])
    for column in (name, f"{name}_diff"):
        spread = np.std([table[column] for table in tables])
        assert np.mean([table[f"{column}_se"] for table in tables]) == pytest.approx(spread, 0.12)


def test_auc_of_one_class_and_scores_of_no_prediction_are_missing():
    rows = binary(0)
    assert np.isnan(SCORES["auc"].value(replace(rows, y=0 * rows.y)))
    assert np.isnan(SCORES["accuracy"].value(replace(rows, mean=np.nan * rows.mean)))


def test_a_score_must_exist_and_suit_the_family():
    with pytest.raises(br.InputError, match="Did you mean 'auc'"):
        score_named("AUC", Logistic())
    with pytest.raises(br.InputError, match="does not suit the linear family"):
        score_named("auc", Linear())
