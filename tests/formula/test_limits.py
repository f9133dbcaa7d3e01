import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from bayesreg import InputError, machine
from bayesreg.data.from_arrays import design_from_arrays
from bayesreg.data.limits import LIMITS
from bayesreg.formula.from_formula import design_from_formula

RNG = np.random.default_rng(0)
WIDE = pd.DataFrame(RNG.normal(size=(6, 20_000))).add_prefix("x").assign(y=RNG.normal(size=6))
ROWS = np.arange(201_000)
TALL = pd.DataFrame({"y": ROWS * 0.5, "row": ROWS, "a": ROWS % 1500, "b": ROWS % 1499})


def test_twenty_thousand_predictors_work_through_the_dot():
    np.testing.assert_array_equal(design_from_formula("y ~ .", WIDE).rows.X, WIDE.iloc[:, :-1])


def test_thousands_of_predictors_can_be_written_out():
    names = tuple(WIDE.columns[:3000])
    assert design_from_formula("y ~ " + " + ".join(names), WIDE).encoder.columns == names


@pytest.mark.parametrize(
    ("formula", "table", "message"),
    [
        ("y ~ " + "x1 + " * 200_000 + "x2", WIDE, "too many characters in a formula"),
        ("y ~ .**2", WIDE, "too many products"),
        ("y ~ " + " + ".join("." * 100), WIDE, "too many products"),
        ("y ~ " + "*".join(WIDE.columns[:40]), WIDE, "too many factors in one interaction"),
        ("y ~ I(" + "x1 + " * 251 + "1)", WIDE, "too many operations"),
        ("y ~ poly(x1, 1000000000)", WIDE, "too many columns in one transform"),
        ("y ~ bs(x1, df=1000000000)", WIDE, "too many columns in one transform"),
        ("y ~ I(x1 * 9**9**9**9)", WIDE, "inf"),
        ("y ~ C(row)", TALL, "too many levels of a factor"),
        ("y ~ C(a, Helmert)", TALL, "too many levels under contrasts"),
        ("y ~ C(a):C(b)", TALL, "too many columns"),
        (
            "y ~ C(a % 20, Sum):C(b % 200, Sum) + C(a % 20, Sum) + C(b % 200, Sum)",
            TALL,
            "GB of memory",
        ),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_a_formula_past_a_limit_is_refused(formula, table, message, monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 1e9)
    with pytest.raises(InputError, match=message):
        design_from_formula(formula, table)


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")
    for what, limit in LIMITS.items():
        assert re.search(rf"\| {what}[^|]*\| {limit:,}\b", manual), what


def test_arrays_past_a_limit_are_refused():
    with pytest.raises(InputError, match="too many columns"):
        design_from_arrays(scipy.sparse.coo_array((3, 10**10)), [1, 2, 3])
    with pytest.raises(InputError, match="too many classes"):
        design_from_arrays(ROWS[:500], ROWS[:500], family="multinomial")
    with pytest.raises(InputError, match="GB of memory"):
        design_from_arrays(np.broadcast_to(1.0, (10**7, 10**6)), [1])
