import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest

import bayesreg as br
from bayesreg.evaluate.folds import fold_labels

rng = np.random.default_rng(2)
DATA = pd.DataFrame({"x": rng.normal(size=40), "y": rng.normal(size=40)})
DATA = DATA.assign(id=[f"patient-{k // 4}" for k in range(40)], w=rng.uniform(50, 90, 40))
FIT = br.Model("y ~ x", DATA).mle()


def test_only_a_saved_fit_is_replaced_unasked(tmp_path):
    DATA.to_csv(file := tmp_path / "train.csv")
    with pytest.raises(br.InputError, match="overwrite=True"):
        FIT.save(file)
    assert len(pd.read_csv(file)) == 40
    FIT.save(file, overwrite=True)
    br.Model("y ~ 1", DATA).mle().save(file)
    assert len(br.load(file).coef) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_disk_is_a_refusal(tmp_path):
    script = """
import resource, bayesreg as br
fit = br.Model("y ~ 1", {"y": [1.0, 2.0, 4.0]}).mle()
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
try:
    fit.save("fit.nc")
except br.InputError as error:
    print(error)
"""
    assert b"cannot write" in subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_file_that_another_program_has_locked_still_loads(tmp_path):
    fcntl = pytest.importorskip("fcntl")
    FIT.save(file := tmp_path / "fit.nc")
    with file.open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert br.load(file).coef.equals(FIT.coef)


def test_a_fit_that_is_saved_again_still_knows_its_rows(tmp_path):
    FIT.save(tmp_path / "a.nc")
    br.load(tmp_path / "a.nc").save(tmp_path / "b.nc")
    assert br.load(tmp_path / "b.nc", DATA).n == 40
    with pytest.raises(br.InputError, match="not the rows"):
        br.load(tmp_path / "b.nc", DATA.assign(x=DATA.x.to_numpy()[::-1]))


def test_loading_a_fit_that_did_not_converge_warns(tmp_path):
    with pytest.warns(br.ConvergenceWarning):
        br.Model("y ~ x", DATA, family="robust").sample(20, 2, seed=1).save(tmp_path / "fit.nc")
    with pytest.warns(br.ConvergenceWarning, match="did not converge"):
        br.load(tmp_path / "fit.nc")


@pytest.mark.parametrize("folds", [br.Folds(5, groups="id"), "id"])
def test_folds_by_a_column_come_back_and_its_labels_are_not_stored(tmp_path, folds):
    br.Model("y ~ x", DATA, folds=folds).mle().save(file := tmp_path / "fit.nc")
    with h5py.File(file) as stored:
        assert b"patient" not in stored["bayesreg/manifest"][()].tobytes()
    (labels,) = fold_labels(br.load(file, DATA).problem)
    assert np.ptp(labels.reshape(10, 4), axis=1).max() == 0
    assert len(set(labels)) == (10 if folds == "id" else 5)


def test_groups_from_an_array_must_be_given_again(tmp_path):
    folds = br.Folds(5, groups=DATA.id.to_numpy())
    br.Model("y ~ x", DATA, folds=folds).mle().save(file := tmp_path / "fit.nc")
    without = br.load(file, DATA)
    assert len(without.residuals()) == 40
    with pytest.raises(br.InputError, match="folds="):
        fold_labels(without.problem)
    (labels,) = fold_labels(br.load(file, DATA, folds=folds).problem)
    assert np.ptp(labels.reshape(10, 4), axis=1).max() == 0


def test_rows_that_are_handed_back_get_the_fits_sampling_weights(tmp_path):
    br.Model("y ~ x", DATA, weights="w").mle().save(tmp_path / "fit.nc")
    rows = br.load(tmp_path / "fit.nc", DATA).problem.design.rows
    np.testing.assert_allclose(rows.weights, DATA.w / DATA.w.mean())
