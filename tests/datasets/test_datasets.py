import pytest

import bayesreg as br


@pytest.mark.parametrize(
    ("name", "rows", "outcome"),
    [
        ("titanic", 1309, "survived"),
        ("depression", 3890, "treated"),
        ("diabetes", 442, "progression"),
        ("houses", 2930, "price"),
    ],
)
def test_a_bundled_table_has_its_published_rows_and_outcome(name, rows, outcome):
    assert getattr(br.datasets, name)()[outcome].count() == rows


def test_the_depression_samples_have_the_documented_sizes():
    samples = br.datasets.depression().groupby("split").treated.agg(["size", "sum"])
    assert samples.loc[["study", "test"]].to_numpy().tolist() == [[183, 91], [625, 313]]
