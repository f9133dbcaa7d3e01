"""Local files: check a path before the work, and write a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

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


def writable(path: str | os.PathLike[str]) -> Path:
    """The file that `path` leads to, or a refusal if it cannot be written. Call it before work."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"the path to write must be a file name, not {path!r}.")
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if os.path.exists(target) and not os.path.isfile(target):
        cause = "it is a folder or a device. Give the name of a file"
    elif not os.path.isdir(target.parent):
        cause = f"there is no folder '{target.parent}'. Create it first"
    elif not os.access(target.parent, os.W_OK):
        cause = "its folder is read-only. Choose another one"
    elif os.path.exists(target) and not os.access(target, os.W_OK):
        cause = "it is read-only. Choose another name"
    else:
        return target
    raise InputError(f"cannot write '{path}': {cause}.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if the block ends without error.

    The temporary file has the same name, in a private folder beside the target. A link is
    followed, and a file that is replaced passes on its permissions.
    """
    target = writable(path)
    try:
        with TemporaryDirectory(prefix=".bayesreg-", dir=target.parent) as folder:
            draft = Path(folder) / target.name
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"cannot write '{path}': {cause}.") from error
