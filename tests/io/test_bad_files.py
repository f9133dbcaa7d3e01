import json
import pickle

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesreg as br
from bayesreg.io.saved import netcdf

HOUSES = br.datasets.houses().head(40)


@pytest.fixture(scope="module")
def fit():
    return br.Model("price ~ log(area)", HOUSES).sample(draws=500, chains=2, seed=1)


@pytest.fixture(scope="module")
def saved(fit, tmp_path_factory):
    file = tmp_path_factory.mktemp("saved") / "fit.nc"
    fit.save(file)
    return file


def rewritten(saved, edit):
    """A copy with an edited manifest, and the checksum that goes with it."""
    _, manifest, arrays = netcdf.read(saved)
    file = saved.with_name("edited.nc")
    netcdf.write(file, edit(manifest), arrays, {})
    return file


@pytest.mark.parametrize("content", [b"", b"x,y\n1,2\n", pickle.dumps([1])])
def test_a_file_of_another_kind_is_refused(tmp_path, content):
    (tmp_path / "fit.nc").write_bytes(content)
    with pytest.raises(br.InputError, match=r"not a file that fit\.save\(\) wrote"):
        br.load(tmp_path / "fit.nc")


def test_another_programs_netcdf_file_is_refused(fit, tmp_path):
    fit.to_arviz().to_netcdf(str(tmp_path / "fit.nc"))
    with pytest.raises(br.InputError, match=r"not one that fit\.save\(\) wrote"):
        br.load(tmp_path / "fit.nc")


def test_a_newer_format_asks_for_an_upgrade(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    with h5py.File(tmp_path / "fit.nc", "r+") as file:
        file.attrs["format_version"] = 3
    with pytest.raises(br.InputError, match=r"format 3.*Upgrade"):
        br.load(tmp_path / "fit.nc")


def test_one_changed_draw_is_noticed(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    with h5py.File(tmp_path / "fit.nc", "r+") as file:
        file["posterior/coef"][1, 7, 0] += 1e-3
    with pytest.raises(br.InputError, match="damaged"):
        br.load(tmp_path / "fit.nc")


@settings(max_examples=150)
@given(st.floats(0, 0.999), st.integers(0, 255))
def test_damage_anywhere_is_refused_or_harmless(fit, saved, share, flip):
    content = bytearray(saved.read_bytes())
    at = int(share * len(content))
    content[at] ^= flip
    damaged = saved.with_name("damaged.nc")
    damaged.write_bytes(content if flip else content[:at])
    try:
        loaded = br.load(damaged)
    except br.InputError as error:
        assert str(error).startswith("cannot load")
    else:
        assert loaded.predict(HOUSES[:2]).equals(fit.predict(HOUSES[:2]))


CODE = ["open({}, 'w')", "np.save({}, area)", "area.to_csv({})", "eval(\"open({}, 'w')\")"]
CODE += ["__import__('os').mkdir({})", "(lambda: open({}, 'w'))()", "[open({}, 'w') for _ in 'a']"]


@given(
    st.sampled_from(CODE),
    st.lists(st.sampled_from(["log({})", "I(1 + {})", "C({})", "-{}"]), max_size=3),
)
def test_code_in_a_saved_formula_never_runs(saved, code, wrappers):
    trace = saved.with_name("trace.npy")
    code = code.format(repr(str(trace)))
    for wrapper in wrappers:
        code = wrapper.format(code)

    def edit(manifest):
        return json.loads(json.dumps(manifest).replace('"log(area)"', json.dumps(code)))

    with pytest.raises(br.InputError, match="cannot load"):
        br.load(rewritten(saved, edit))
    assert not trace.exists()


@pytest.mark.parametrize(
    "change",
    [
        {"fit": {"record": "posterior", "keys": {}}},
        {"training": {"record": "training", "keys": {"fingerprint": "text"}}},
        {"encoder": None},
        {"training": {"empty": [10**6, 10**6], "dtype": "<f8"}},
    ],
    ids=str,
)
def test_a_manifest_that_makes_no_sense_is_refused(saved, change):
    assert br.load(rewritten(saved, dict)).n == 40
    with pytest.raises(br.InputError, match="damaged"):
        br.load(rewritten(saved, lambda manifest: manifest | change))


@pytest.mark.parametrize("record", [{"record": "Popen"}, {"keys": {"fingerprint": [], "new": 1}}])
def test_a_record_or_key_outside_the_schema_asks_for_an_upgrade(saved, record):
    def edit(manifest):
        return manifest | {"training": manifest["training"] | record}

    with pytest.raises(br.InputError, match=r"'(Popen|new)', which a newer bayesreg"):
        br.load(rewritten(saved, edit))


def test_a_failed_save_leaves_the_old_file(fit, tmp_path, monkeypatch):
    def full_disk(path, *_):
        path.write_bytes(b"half")
        raise OSError(28, "full")

    fit.save(tmp_path / "fit.nc")
    monkeypatch.setattr(netcdf, "write", full_disk)
    with pytest.raises(br.InputError, match="No space left"):
        fit.save(tmp_path / "fit.nc")
    assert np.array_equal(br.load(tmp_path / "fit.nc").draws["coef"], fit.draws["coef"])
    assert len(list(tmp_path.iterdir())) == 1
