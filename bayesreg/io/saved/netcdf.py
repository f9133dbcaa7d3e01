"""The container: a JSON manifest and named arrays in one netCDF-4 file, under one checksum."""

import hashlib
import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from bayesreg.arrays import Array
from bayesreg.errors import InputError
from bayesreg.io.saved.schema import FORMAT_VERSION
from bayesreg.machine import require_memory
from bayesreg.version import __version__

MANIFEST = "bayesreg/manifest"


class Variable(NamedTuple):
    """An array, with a name for each of its axes."""

    values: Array
    axes: tuple[str, ...]


def write(
    path: Path, manifest: Any, arrays: Mapping[str, Array], extra: Mapping[str, Variable]
) -> None:
    """Write arrays by "group/name". `extra` names the axes of some, and adds those for ArviZ."""
    import h5netcdf

    text = json.dumps({"arrays": list(arrays), **manifest}, allow_nan=False).encode()
    stored = {MANIFEST: np.frombuffer(text, np.uint8), **arrays}
    variables = {
        name: Variable(x, tuple(f"{name.split('/')[1]}_{axis}" for axis in range(x.ndim)))
        for name, x in stored.items()
    }
    # HDF5 can crash the process when it closes a file on a full disk, so it writes to memory.
    image = io.BytesIO()
    with h5netcdf.File(image, "w") as file:
        # Text of a fixed length lies where HDF5 checks it for damage; other text does not.
        file.attrs["format"] = np.bytes_("bayesreg")
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["bayesreg_version"] = np.bytes_(__version__)
        file.attrs["sha256"] = np.bytes_(_checksum(stored))
        for name, (values, axes) in (variables | dict(extra)).items():
            folder, _, leaf = name.partition("/")
            group = file[folder] if folder in file else file.create_group(folder)
            for axis, size in zip(axes, values.shape, strict=True):
                if axis not in group.dimensions:
                    group.dimensions[axis] = size
            kind = h5py.string_dtype() if values.dtype == object else _plain(values).dtype
            variable = group.create_variable(leaf, axes, kind, data=_plain(values))
            if values.dtype == bool:
                variable.attrs["dtype"] = "bool"  # as xarray marks it
    path.write_bytes(image.getbuffer())


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    """Given a stream, HDF5 does not ask for the lock that a viewer of the file may hold."""
    with path.open("rb") as stream, h5py.File(stream, "r") as file:
        yield file


def holds_fit(path: Path) -> bool:
    """Whether `write` made this file."""
    with _opened(path) as file:
        return _text(file, "format") == "bayesreg"


def read(path: Path) -> tuple[int, Any, dict[str, Array]]:
    """The format's version, the manifest and the arrays, exactly as they were written."""
    if not path.is_file() or _signature(path) != b"\x89HDF":
        raise InputError("it is not a file that fit.save() wrote.")
    size = path.stat().st_size
    require_memory(size, "it", "Load it on a larger machine.")
    with _opened(path) as file:
        if _text(file, "format") != "bayesreg":
            raise InputError("it is a netCDF or HDF5 file, but not one that fit.save() wrote.")
        if (version := int(np.ravel(file.attrs["format_version"])[0])) > FORMAT_VERSION:
            raise InputError(
                f"a newer bayesreg wrote it, in format {version}, and this one reads format "
                f"{FORMAT_VERSION}. Upgrade bayesreg."
            )

        def fetch(name: str) -> Array:
            if file[name].nbytes > size or file[name].dtype.kind not in "iuf":
                raise ValueError(f"{name} is no array of this file")
            return np.asarray(file[name][()])

        text = fetch(MANIFEST)
        manifest = json.loads(text.tobytes())
        arrays = {name: fetch(name) for name in dict.fromkeys(manifest["arrays"])}
        if _checksum({MANIFEST: text, **arrays}) != _text(file, "sha256"):
            raise ValueError("its checksum does not match")
    return version, manifest, arrays


def _signature(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(4)


def _text(file: Any, attribute: str) -> str:
    value = file.attrs.get(attribute, "")
    return value.decode() if isinstance(value, bytes) else str(value)


def _plain(values: Array) -> Array:
    """netCDF has no booleans and no dates."""
    return values.view({"b": "i1", "M": "i8", "m": "i8"}.get(values.dtype.kind, values.dtype))


def _checksum(arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for values in map(_plain, arrays.values()):
        digest.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)
    return digest.hexdigest()
