from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesreg as br
from bayesreg.fits.posterior import Posterior
from bayesreg.results.group_level import GroupLevel

RNG = np.random.default_rng(1)
ROW = np.arange(72)
IDS = 8675309000 + 17 * np.arange(12)
DATA = pd.DataFrame(
    {
        "x": RNG.uniform(size=72),
        "f": np.array(list("abc"))[ROW % 3],
        "site": pd.Categorical([f"Secret{k // 12}" for k in ROW], ordered=True),
        "id": IDS[ROW // 6],
    }
).assign(y=lambda d: np.sin(6 * d.x) + RNG.normal(size=12)[ROW // 6] + RNG.normal(0, 0.3, 72))
FORMULA = "y ~ s(x, k=5) + (scale(x) | site:id) + (f || site)"
PRIORS = {"site": br.HalfCauchy(2), "corr(site:id)": br.LKJ(3)}


@pytest.fixture(scope="module")
def post():
    """Any numbers serve as draws, so no sampler is needed."""
    problem = br.Model(FORMULA, DATA, group_priors=PRIORS, folds=4).problem
    encoder = problem.design.encoder
    shapes = {"coef": (2,), "sigma": (), "group_sd": (6,), "group_corr": (1,)}
    draws = {key: RNG.uniform(size=(2, 10, *shape)) for key, shape in shapes.items()}
    effects = tuple(RNG.normal(size=(20, term.count, term.width)) for term in encoder.groups)
    sd, corr = (draws[key].reshape(20, -1) for key in ("group_sd", "group_corr"))
    common = {"encoder": encoder, "settings": problem.settings, "n": 72, "problem": problem}
    common |= {"dropped": 0, "notes": (), "sample_stats": {}}
    level = GroupLevel(sd, corr, effects, np.arange(20))
    return Posterior(
        **common, draws=draws, seed=0, engine="none", converged=True, group_level=level
    )


def secrets_in(path, fit):
    numbers = IDS[0], float(IDS[0]), fit.group_level.effects[0].flat[0]
    secrets = [b"Secret", b"8675309", *(np.array(x).tobytes() for x in numbers)]
    return [secret for secret in secrets if secret in Path(path).read_bytes()]


def test_by_default_a_file_holds_neither_labels_nor_effects(post, tmp_path):
    post.save(file := tmp_path / "fit.nc")
    assert secrets_in(file, post) == []
    loaded = br.load(file)
    assert [x is None for x in loaded.group_level.effects] == [True] * 4 + [False]
    np.testing.assert_array_equal(loaded.group_level.effects[-1], post.group_level.effects[-1])
    block = loaded.encoder.encode(DATA).block
    assert block.groups[:, 0].tolist() == (-1 - ROW // 6).tolist()
    np.testing.assert_array_equal(block.Z, post.problem.design.rows.Z)
    assert loaded.settings.group_priors == post.settings.group_priors
    with pytest.raises(br.InputError, match="none to save"):
        loaded.save(file, groups=True)
    br.load(file, DATA).save(file)
    assert secrets_in(file, post) == []


@pytest.mark.parametrize("rows", [False, True])
def test_groups_are_saved_on_request(post, rows, tmp_path):
    post.save(file := tmp_path / "fit.nc", rows, groups=True)
    assert len(secrets_in(file, post)) >= 3
    loaded = br.load(file, None if rows else DATA)
    assert loaded.encoder.groups == post.encoder.groups
    np.testing.assert_equal(vars(loaded.group_level), vars(post.group_level))
    np.testing.assert_equal(vars(loaded.problem.design.rows), vars(post.problem.design.rows))
    np.testing.assert_equal(vars(loaded.problem.folds), vars(post.problem.folds))


def test_rows_do_not_take_the_labels_along_unasked(post, tmp_path):
    with pytest.raises(br.InputError, match="groups=True too"):
        post.save(tmp_path / "fit.nc", rows=True)
    assert not list(tmp_path.iterdir())


def test_the_training_rows_give_the_groups_back_and_others_are_refused(post, tmp_path):
    post.save(file := tmp_path / "fit.nc")
    with_gap = pd.concat([DATA, DATA[:1].assign(id=np.nan)], ignore_index=True)
    problem = br.load(file, with_gap[::-1]).problem
    np.testing.assert_array_equal(problem.design.rows.groups[::-1], post.problem.design.rows.groups)
    assert (problem.folds.factor, problem.folds.count) == ("site", 4)
    with pytest.raises(br.InputError, match="not the rows"):
        br.load(file, DATA.assign(id=IDS[ROW % 2]))
    with pytest.raises(br.InputError, match="'id'"):
        br.load(file, DATA.drop(columns="id"))
    post.save(file, groups=True)
    with pytest.raises(br.InputError, match="not the rows"):
        br.load(file, DATA.assign(id=IDS[ROW // 6 ^ 1]))


def test_arviz_gets_the_names_of_sds_and_correlations(post, tmp_path):
    import xarray as xr

    post.save(file := tmp_path / "fit.nc")
    saved = xr.load_dataset(file, group="posterior", engine="h5netcdf")
    for draws in (saved, post.to_arviz().posterior):
        for key, names in post.encoder.group_parameters.items():
            last = draws[key].sel({f"{key}_name": names[-1]})
            np.testing.assert_array_equal(last, post.draws[key][..., -1])


def test_the_readers_notes_on_a_grouping_column_stay_out_of_the_fit():
    table = DATA.copy()
    table.attrs["notes"] = {"id": f"id holds {IDS[0]}.", "x": "x has a gap."}
    problem = br.Model("y ~ x + (1 | id)", table).problem
    assert problem.notes == ("x has a gap.",)
    assert str(IDS[0]) not in repr(problem.design.encoder)


@pytest.mark.parametrize("groups", ["observed", "new", "typical"])
def test_a_loaded_estimate_predicts_as_the_original_does(groups, tmp_path):
    fit = br.Model("y ~ s(x) + (1 | id)", DATA[3:]).mle(reml=True)
    fit.save(file := tmp_path / "fit.nc", groups=groups == "observed")
    loaded = br.load(file)
    held = [
        getattr(loaded.group_level, key)[0] is not None for key in ("effects", "spread", "drift")
    ]
    assert {*held, bool(secrets_in(file, fit))} == {groups == "observed"}
    expected = fit.predict(DATA, groups=groups)
    pd.testing.assert_frame_equal(loaded.predict(DATA, groups=groups), expected, rtol=1e-12)
