import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesreg as br

TITANIC = br.datasets.titanic().dropna(subset="age")
MODEL = br.Model("survived ~ sex * C(pclass) + age", TITANIC)

# Estimates and intervals of avg_comparisons() in R's marginaleffects 0.25.0.
MARGINALEFFECTS = [
    (
        {"name": "sex", "by": "pclass"},
        [[-0.592409, -0.675329, -0.509489], [-0.733382, -0.817402, -0.649362]],
    ),
    ({"name": "sex", "scale": "ratio"}, [[0.317912, 0.272482, 0.370915]]),
    (
        {"name": "sex", "by": "pclass", "scale": "odds_ratio"},
        [[0.024602, 0.009556, 0.063337], [0.023240, 0.010943, 0.049355]],
    ),
    (
        {"name": "sex", "at": {"age": [10, 60]}},
        [[-0.426326, -0.488274, -0.364378], [-0.424877, -0.478628, -0.371127]],
    ),
    (
        {"name": "age", "levels": [20, 50], "by": "sex", "scale": "ratio"},
        [[0.809537, 0.749408, 0.874491], [0.425543, 0.318772, 0.568077]],
    ),
]


@pytest.fixture(scope="module")
def post():
    return MODEL.sample(seed=1)


@pytest.mark.parametrize(("asked", "expected"), MARGINALEFFECTS)
def test_contrasts_match_marginaleffects(asked, expected):
    found = MODEL.mle().contrasts(**asked)[["estimate", "lower", "upper"]]
    np.testing.assert_allclose(found[:2], expected, atol=2e-6)


def test_sandwich_errors_carry_over_to_contrasts():
    found = MODEL.mle(se="robust").contrasts("sex")[["lower", "upper"]]
    np.testing.assert_allclose(found, [[-0.528189, -0.422181]], atol=2e-6)


def test_the_draws_of_a_ratio_are_those_computed_by_hand(post):
    b, age = post.to_frame(), TITANIC.age[TITANIC.pclass == 1].to_numpy()[:, None]
    female = b["Intercept"].to_numpy() + age * b["age"].to_numpy()
    by_hand = expit(female + b["sex[T.male]"].to_numpy()).mean(0) / expit(female).mean(0)
    asked = {"by": "pclass", "scale": "ratio"}
    draws = post.contrasts("sex", draws=True, **asked)
    np.testing.assert_allclose(draws.iloc[:, 0], by_hand, rtol=1e-6)
    row = post.contrasts("sex", threshold=0.35, **asked).iloc[0]
    assert row.above == pytest.approx((by_hand > 0.35).mean(), abs=1e-3)
    assert row.above + row.below == pytest.approx(1)
    np.testing.assert_allclose(row[["lower", "upper"]], np.quantile(by_hand, [0.025, 0.975]), 1e-3)


def test_a_number_with_many_values_splits_at_its_quartiles():
    fit, quartiles = MODEL.mle(), TITANIC.age.quantile([0.25, 0.5, 0.75]).tolist()
    expected = fit.contrasts("sex", at={"age": quartiles})
    pd.testing.assert_frame_equal(fit.contrasts("sex", by="age"), expected)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"scale": "odds ratio"}, "odds_ratio"),
        ({"by": "pclas"}, "pclass"),
        ({"by": "sex"}, "other predictors"),
        ({"at": {"age": "old"}}, "a value of 'age'"),
        ({"at": {"pclass": 4}}, "4"),
        ({"at": 3}, "must be a dict"),
        ({"threshold": 0}, "only a posterior"),
        ({"draws": True}, "only a posterior"),
    ],
)
def test_bad_questions_are_refused(asked, message):
    with pytest.raises(br.InputError, match=message):
        MODEL.mle().contrasts("sex", **asked)


def test_ratios_need_means_that_have_one():
    table = {"t": [0, 1] * 4, "y": [-1.0, 2, -2, 1, 0.5, 3, -1, 2]}
    fit = br.Model("y ~ t", table).mle()
    with pytest.raises(br.InputError, match="clear of zero"):
        fit.contrasts("t", scale="ratio")
    with pytest.raises(br.InputError, match="odds"):
        fit.contrasts("t", scale="odds_ratio")
