import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesreg as br

RNG = np.random.default_rng(3)
TABLE = pd.DataFrame({"dose": RNG.normal(size=60), "dose 2": RNG.normal(size=60)})
TABLE = TABLE.assign(site=["a;b", "c=d", "e"] * 20, y=0.2 * TABLE.dose + RNG.normal(size=60))


@pytest.fixture(scope="module")
def post():
    return br.Model("y ~ dose * `dose 2` + C(site)", TABLE).sample(seed=1)


def test_the_frame_has_a_column_for_each_row_of_the_summary(post):
    frame, summary = post.to_frame(), post.summary()
    assert list(frame) == list(summary.index)
    np.testing.assert_allclose(frame.mean(), summary["mean"])
    np.testing.assert_array_equal(frame["sigma"], post.draws["sigma"].ravel())


def test_probabilities_match_the_normal_posterior():
    model = br.Model("y ~ dose", TABLE, prior=br.Flat(), sigma=1.0)
    law = stats.norm(np.polyfit(TABLE.dose, TABLE.y, 1)[0], (60 * TABLE.dose.var(ddof=0)) ** -0.5)
    found = model.sample(10_000, seed=1).hypothesis("dose > 0.1; -0.1 < dose < 0.1")
    expected = [law.sf(0.1), law.cdf(0.1) - law.cdf(-0.1)]
    np.testing.assert_allclose(found["probability"], expected, atol=0.01)
    np.testing.assert_allclose(found[["lower", "upper"]], [law.interval(0.95)] * 2, atol=0.01)


@given(st.floats(-1, 1), st.floats(0.1, 3))
def test_arithmetic_is_that_of_the_draws(post, bar, factor):
    b = post.to_frame()
    left = factor * b["dose"] - b["C(site)[T.c=d]"] / b["sigma"]
    row = post.hypothesis(f"{factor} * dose - C(site)[T.c=d] / sigma > {bar}").iloc[0]
    assert (row.estimate, row.probability) == pytest.approx((left.mean(), (left > bar).mean()))


def test_statements_combine_and_two_sides_are_subtracted(post):
    b = post.to_frame()
    dose, site = b["dose"], b["C(site)[T.e]"]
    found = post.hypothesis(
        ["dose > 0 and not `C(site)[T.e]` > 0", "dose > C(site)[T.e]\nexp(dose)"]
    )
    expected = [((dose > 0) & (site <= 0)).mean(), (dose > site).mean(), np.nan]
    np.testing.assert_allclose(found["probability"], expected)
    np.testing.assert_allclose(
        found["estimate"], [np.nan, (dose - site).mean(), np.exp(dose).mean()]
    )


def test_every_label_can_be_typed_as_it_is_printed(post):
    found = post.hypothesis([f"{name} > 0" for name in post.summary().index])
    np.testing.assert_allclose(found["probability"], (post.to_frame() > 0).mean())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("doze > 0", "dose"),
        ("dose = 0", "practical equivalence"),
        ("dose == 0", "practical equivalence"),
        ("1 > 0", "names no parameter"),
        ("dose >", "cannot read"),
        ("log(dose) > 0", "no value in some draws"),
        (" ; ", "empty"),
        (3, "is text"),
    ],
)
def test_bad_statements_are_refused(post, text, message):
    with pytest.raises(br.InputError, match=message):
        post.hypothesis(text)


@pytest.mark.parametrize("code", ["open('ran', 'w') and dose > 0", "dose.__class__ > 0"])
def test_a_statement_is_never_run_as_python(post, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(br.InputError):
        post.hypothesis(code)
    assert not any(tmp_path.iterdir())
