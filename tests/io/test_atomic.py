import errno
import os

import pytest

from bayesreg import InputError
from bayesreg.io.atomic import replacing


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), InputError)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, fault, raised):
    path = tmp_path / "fit.nc"
    path.write_text("old")
    with pytest.raises(raised), replacing(path, overwrite=True) as draft:
        draft.write_text("half")
        raise fault
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    path, link = tmp_path / "fit.nc", tmp_path / "latest.nc"
    path.touch(mode=0o600)
    link.symlink_to(path)
    with replacing(link) as draft:
        draft.write_text("new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(("name", "cause"), [("", "is a folder"), ("no/fit.nc", "no folder")])
def test_an_impossible_path_is_refused_before_the_work(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause), replacing(tmp_path / name):
        pytest.fail("the block ran")


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="needs any group")
def test_a_replaced_file_keeps_its_group(tmp_path):
    path = tmp_path / "fit.nc"
    path.touch()
    os.chown(path, -1, 4321)
    with replacing(path) as draft:
        draft.write_text("new")
    assert path.stat().st_gid == 4321


def test_a_new_file_gets_the_access_of_any_other_in_its_folder(tmp_path):
    (tmp_path / "other").touch()
    with replacing(tmp_path / "fit.nc") as draft:
        assert draft.parent == tmp_path  # a private folder would pass on its own access list
    assert (tmp_path / "fit.nc").stat().st_mode == (tmp_path / "other").stat().st_mode
