import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesreg as br
from bayesreg.evaluate.folds import fold_labels


def model_of(y, **options):
    x = np.random.default_rng(0).standard_normal((len(y), 2))
    return br.Model.from_arrays(x, np.asarray(y), **options)


@given(st.integers(2, 40), st.integers(12, 80), st.integers(2, 10), st.integers(0, 9))
def test_folds_spread_each_class_evenly_over_sorted_rows(events, others, count, seed):
    y = np.repeat([0, 1], [others, events])
    [labels] = fold_labels(model_of(y, folds=count, cv_seed=seed).problem)
    assert all(
        np.ptp(np.bincount(labels[rows], minlength=count)) <= 1 for rows in (y > 0, y < 1, ...)
    )


def test_three_events_in_ten_folds_are_cross_validated():
    cv = model_of([0] * 97 + [1] * 3, prior=br.Laplace()).cv()
    assert np.isfinite(cv.table["mean"]).all() and cv.folds == "10 folds"


@given(st.integers(0, 99))
def test_groups_stay_whole_and_their_events_are_spread(seed):
    groups = np.random.default_rng(seed).permutation(np.arange(120) % 24)
    y = groups < 4
    [labels] = fold_labels(model_of(y, folds=br.Folds(4, groups=groups), cv_seed=seed).problem)
    assert (pd.Series(labels).groupby(groups).nunique() == 1).all()
    assert list(np.bincount(labels[y])) == [5] * 4 and list(np.bincount(labels)) == [30] * 4


def test_only_the_cv_seed_decides_the_folds():
    def dealt(y, seed):
        return np.array(fold_labels(model_of(y, folds=br.Folds(3, 2), cv_seed=seed).problem))

    y = np.arange(50) % 3 == 0
    assert (dealt(y, 1) == dealt(~y, 1)).all() and (dealt(y, 1) != dealt(y, 2)).any()
    assert (dealt(y, 1)[0] != dealt(y, 1)[1]).any()


def test_labels_follow_their_rows_and_stay_out_of_the_predictors(titanic_train):
    table = titanic_train[["survived", "age", "pclass"]]
    complete = table.dropna()
    expected = br.Model("survived ~ age", complete).cv(list(complete.pclass)).table
    for folds in ("pclass", br.Folds(3, groups="pclass")):
        pd.testing.assert_frame_equal(
            br.Model("survived ~ .", table, folds=folds).cv().table, expected, rtol=1e-5
        )
    for folds in (table.pclass.astype(str).to_numpy(), table.pclass.sort_values()):
        pd.testing.assert_frame_equal(
            br.Model("survived ~ age", table).cv(folds).table, expected, rtol=1e-5
        )


def test_the_default_folds_serve_fewer_than_ten_rows():
    assert model_of(np.arange(6.0)).cv().folds == "6 folds"


@pytest.mark.parametrize(
    ("y", "folds", "message"),
    [
        ([0] * 19 + [1], 10, "class 1.* in one fold"),
        ([0] * 10 + [1] * 10, [0] * 10 + [1] * 10, "stratified"),
        (range(20), 1, "at least 2"),
        (range(20), True, "whole number"),
        (range(20), 2.5, "a count, br.Folds"),
        (range(20), 21, "21 folds need as many rows"),
        (range(20), [0, 1] * 9, "18 labels for 20 rows"),
        (range(20), [0] * 20, "only the label"),
        (range(20), [0, 1] * 9 + [None, 1], "no label in 1 rows"),
        (range(20), "site", "no column 'site'"),
    ],
)
def test_unusable_folds_are_refused(y, folds, message):
    with pytest.raises(br.InputError, match=message):
        model_of(y).cv(folds)


def test_a_misspelt_fold_column_is_refused_with_the_nearest(titanic_train):
    with pytest.raises(br.InputError, match="pclass"):
        br.Model("survived ~ age", titanic_train, folds="pclas")
