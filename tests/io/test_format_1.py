"""Files that version 1 of the format wrote. They stay as they are, and must always load."""

import json
from pathlib import Path

import pandas as pd
import pytest

import bayesreg as br
from tests.io.released_fits import FUNCTIONS, TABLE, WITH_ROWS, observed

FOLDER = Path(__file__).parents[1] / "data" / "format-1"
PASSENGERS = br.datasets.titanic()[:120]
pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", ["mle", "lasso", "posterior"])
def test_a_version_1_file_predicts_what_it_did_when_it_was_written(name):
    then = pd.read_csv(FOLDER / f"{name}.csv")
    now = br.load(FOLDER / f"{name}.nc").predict(PASSENGERS[:8])
    if name == "lasso":  # a row that lacks only a dropped predictor has gained a prediction
        now, then = now.drop(5), then.drop(5)
    pd.testing.assert_frame_equal(now, then, check_dtype=False, check_names=False, rtol=1e-8)


def test_a_version_1_file_keeps_its_prior_and_finds_its_rows():
    lasso = br.load(FOLDER / "lasso.nc")
    assert lasso.settings.prior == br.Laplace(lam=0.02)
    assert lasso.encoder.outcome.classes == (1, 0)
    assert (lasso.residuals() ** 2).sum() == pytest.approx(lasso.deviance)
    mle = br.load(FOLDER / "mle.nc", PASSENGERS)
    assert (mle.residuals() ** 2).sum() == pytest.approx(mle.deviance)


def assert_same(now, then):
    if isinstance(then, dict):
        assert list(now) == list(then)
        now, then = list(now.values()), list(then.values())
    if isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_same(*pair)
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=1e-8, abs=1e-12, nan_ok=True)
    else:
        assert now == then


@pytest.mark.parametrize("name", EXPECTED)
def test_every_kind_of_released_fit_opens_whole_and_saves_again(name, tmp_path):
    fit = br.load(FOLDER / f"{name}.nc", functions=FUNCTIONS)
    assert_same(observed(fit, name), EXPECTED[name])
    fit.save(tmp_path / "again.nc", rows=name in WITH_ROWS)
    again = br.load(tmp_path / "again.nc", functions=FUNCTIONS)
    assert_same(observed(again, name), EXPECTED[name])
    assert fit.coef.index[-1] in str(fit) or name == "projection"


@pytest.mark.parametrize("name", sorted(set(EXPECTED) - {"arrays", "arrays-sparse"}))
def test_every_kind_of_released_fit_finds_its_rows(name):
    data = None if name in WITH_ROWS else TABLE
    fit = br.load(FOLDER / f"{name}.nc", data, functions=FUNCTIONS)
    assert len(fit.problem.design.rows) == len(TABLE) - fit.dropped
