"""Files that version 1 of the format wrote. They stay as they are, and must always load."""

from pathlib import Path

import pandas as pd
import pytest

import bayesreg as br

FOLDER = Path(__file__).parents[1] / "data" / "format-1"
PASSENGERS = br.datasets.titanic()[:120]


@pytest.mark.parametrize("name", ["mle", "lasso", "posterior"])
def test_a_version_1_file_predicts_what_it_did_when_it_was_written(name):
    then = pd.read_csv(FOLDER / f"{name}.csv")
    now = br.load(FOLDER / f"{name}.nc").predict(PASSENGERS[:8])
    pd.testing.assert_frame_equal(now, then, check_dtype=False, rtol=1e-8)


def test_a_version_1_file_keeps_its_prior_and_finds_its_rows():
    lasso = br.load(FOLDER / "lasso.nc")
    assert lasso.settings.prior == br.Laplace(lam=0.02)
    assert lasso.encoder.outcome.classes == (1, 0)
    assert (lasso.residuals() ** 2).sum() == pytest.approx(lasso.deviance)
    mle = br.load(FOLDER / "mle.nc", PASSENGERS)
    assert (mle.residuals() ** 2).sum() == pytest.approx(mle.deviance)
