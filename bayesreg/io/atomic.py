"""Local files: check a path before the work, and write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bayesreg.errors import InputError


def local_path(path: str | os.PathLike[str]) -> Path:
    """The absolute path of something that exists, which no library can mistake for an address."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"the path to read must be a file name, not {type(path).__name__}.")
    file = Path(os.path.abspath(os.path.expanduser(path)))
    if not os.path.exists(file):
        remedy = "Download it first" if "://" in str(path) else "Check the name and the folder"
        raise InputError(f"there is no file '{path}'. {remedy}.")
    return file


def writable(
    path: str | os.PathLike[str], overwrite: bool = False, own: Callable[[Path], bool] | None = None
) -> Path:
    """The file that `path` leads to, or a refusal if it cannot be written. Call it before work.

    Without `overwrite`, a file is replaced only if it is empty or `own` knows it for the kind
    that the caller writes.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"the path to write must be a file name, not {path!r}.")
    if not isinstance(overwrite, bool):
        raise InputError(f"overwrite must be True or False, not {overwrite!r}.")
    target = Path(os.path.realpath(os.path.expanduser(path)))
    exists = os.path.exists(target)
    if exists and not os.path.isfile(target):
        cause = "it is a folder or a device. Give the name of a file"
    elif not os.path.isdir(target.parent):
        cause = f"there is no folder '{target.parent}'. Create it first"
    elif not os.access(target.parent, os.W_OK):
        cause = "its folder is read-only. Choose another one"
    elif exists and not os.access(target, os.W_OK):
        cause = "it is read-only. Choose another name"
    elif exists and not overwrite and not _is_own(target, own):
        cause = "it holds a file of another kind. Choose another name, or pass overwrite=True"
    else:
        return target
    raise InputError(f"cannot write '{path}': {cause}.")


def _is_own(file: Path, own: Callable[[Path], bool] | None) -> bool:
    try:
        return not file.stat().st_size or (own is not None and own(file))
    except (OSError, ValueError):
        return False


@contextmanager
def replacing(
    path: str | os.PathLike[str], overwrite: bool = False, own: Callable[[Path], bool] | None = None
) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if the block ends without error.

    The arguments are those of `writable`. A link is followed, and a file that is replaced passes
    on its permissions and its group.
    """
    target = writable(path, overwrite, own)
    # A file made right beside the target inherits the folder's access list, also on Windows.
    draft = target.with_name(f".bayesreg-{secrets.token_hex(8)}{target.suffix}")
    try:
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        if target.exists():
            _pass_on_access(target, draft)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        if isinstance(error, PermissionError):
            cause += ". Close it if another program has it open"
        raise InputError(f"cannot write '{path}': {cause}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _pass_on_access(old: Path, new: Path) -> None:
    """Only a member may give a file to a group, and some file systems have no permissions."""
    with suppress(OSError):
        if old.stat().st_gid != new.stat().st_gid:
            shutil.chown(new, group=old.stat().st_gid)
    with suppress(OSError):
        shutil.copystat(old, new)  # on Linux, with the access list
