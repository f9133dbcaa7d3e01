import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br
from tests.benchmarks.workloads import make


def whole_and_parts(family, **changes):
    workload = "medium-linear" if family == "linear" else f"small-{family}"
    X, y = make(workload, rows=500, columns=3, signals=2)[:2]
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y, w=np.arange(500) % 3 + 1)
    table = table.assign(**changes)
    return (
        br.Model("y ~ a + b + c", rows, family, weights="w")
        for rows in (table, dd.from_pandas(table, npartitions=2))
    )


@pytest.mark.parametrize("family", ["linear", "logistic", "poisson", "robust", "multinomial"])
def test_partitioned_rows_give_the_same_mle(family):
    whole, parts = (model.mle() for model in whole_and_parts(family))
    assert_allclose(parts.summary(), whole.summary(), rtol=1e-8, atol=1e-12)
    assert_allclose([parts.aic, parts.null_deviance], [whole.aic, whole.null_deviance])
    assert "Deviance" in str(parts)


@pytest.mark.parametrize("method", ["best_subset", "unit_weights"])
def test_partitioned_rows_give_the_same_selection(method):
    whole, parts = (getattr(model, method)() for model in whole_and_parts("linear"))
    assert_allclose(parts.coef, whole.coef, rtol=1e-8)


def test_separation_is_named_in_partitioned_rows():
    _, parts = whole_and_parts("logistic", y=lambda table: (table.b > 0).astype(int))
    with pytest.raises(br.InputError, match="complete separation: b can"):
        parts.mle()
