import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesreg.results.display import Page, largest_terms, number, text_table


@given(st.floats(allow_nan=False, min_value=-1e300, max_value=1e300))
def test_numbers_keep_four_digits_and_only_zero_is_zero(value):
    text = number(value)
    assert float(text.replace(",", "")) == pytest.approx(value, rel=5.1e-4, abs=0)
    assert (text == "0") == (value == 0)
    assert len(text) <= 14 and not text.endswith(".")


def test_text_tables_align_and_keep_whole_numbers_whole():
    table = pd.DataFrame({"n": [1200, 3], "slope": [0.00004, 0.0]}, ["age", "x"])
    assert text_table(table).splitlines() == [
        "         n      slope",
        "age  1,200  4.000e-05",
        "x        3          0",
    ]


def test_names_stay_text_in_a_notebook_and_a_terminal():
    name = "<b>x</b>\x1b[2J"
    page = Page(name, {name: name}, {name: pd.DataFrame({name: [name]}, [name])}, (name,))
    assert "<b>x" not in page.html() and page.html().count("&lt;b&gt;x&lt;/b&gt;") == 8
    assert "\x1b" not in page.text() and page.text().count("<b>x</b>") == 8


def test_a_long_table_keeps_its_first_largest_and_trailing_rows():
    sizes = np.arange(2000.0)
    table, words = largest_terms(pd.DataFrame({"size": np.r_[sizes, -1]}), sizes, "largest")
    assert list(table.index) == [0, *range(1972, 2001)]
    assert "29 of 2,000 terms" in words
