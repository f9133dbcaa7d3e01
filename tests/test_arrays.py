"""Compiled code on disk."""

import sys
import types
from pathlib import Path

import numba
import pytest

SOURCES = {
    "constants": "from typing import NamedTuple\nFACTOR = 3.0\n"
    "class Pair(NamedTuple):\n    first: float\n    second: float\n",
    "callee": '''
"""Steps."""
from numba.extending import overload
from bayesreg.arrays import shared, step
from bayesreg.constants import FACTOR

def offset(): ...

@overload(offset)
def compiled_offset():
    return lambda: 100.0

@shared
def scaled(x):
    return FACTOR * x + offset()

def plain(x):
    return scaled(x) + 10.0

inner = step(plain)
''',
    "caller": """
from bayesreg.arrays import kernel, plug_in
from bayesreg.callee import inner

@plug_in("f8(f8)")
def plugged(x):
    return inner(x)

@kernel
def outer(pair):
    return inner(pair.first)
""",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Load the modules afresh, as a new process would. Gives a result, and if it came from disk."""

    def run(old="", new=""):
        for name, source in SOURCES.items():
            module, file = types.ModuleType(f"bayesreg.{name}"), tmp_path / f"{name}.py"
            file.write_text(source.replace(old, new))
            monkeypatch.setitem(sys.modules, module.__name__, module)
            exec(compile(file.read_text(), file, "exec"), vars(module))
        value = module.outer(sys.modules["bayesreg.constants"].Pair(1.0, 2.0))
        return value, bool(module.outer.stats.cache_hits)

    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return run


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Steps.", "Other words.", (113, True)),
        ("FACTOR = 3.0", "FACTOR = 4.0", (114, False)),
        ("+ 10.0", "+ 20.0", (123, False)),
        ("100.0", "200.0", (213, False)),
        ("first: float\n    second", "second: float\n    first", (116, False)),
    ],
)
def test_a_kernel_is_kept_until_something_that_it_reaches_changes(run, old, new, expected):
    assert run() == (113, False)
    assert run(old, new) == expected


def test_a_plug_in_is_kept_until_its_callee_changes(run):
    found = []
    for factor in ("3.0", "3.0", "4.0"):
        run("3.0", factor)
        compiled = sys.modules["bayesreg.caller"].plugged()
        found.append((compiled.ctypes(1.0), compiled.cache_hits))
    assert found == [(113, 0), (113, 1), (114, 0)]


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:900] + bytes(500) + b[1400:]],
    ids=["empty", "cut short", "zeroed"],
)
def test_a_broken_file_is_compiled_again_and_mended(run, tmp_path, damage):
    run()
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == [(113, False), (113, True)]


def test_a_kernel_runs_without_a_writable_folder(run, tmp_path, monkeypatch):
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    monkeypatch.setattr("numba.misc.appdirs.AppDirs.user_cache_dir", str(blocked))
    assert [run(), run()] == [(113, False)] * 2


def test_a_kernel_runs_on_a_full_disk(run, monkeypatch):
    def full(path, data):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    assert [run(), run()] == [(113, False)] * 2
