"""pyproject.toml declares what the package imports, and only that."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
REQUIRED = [*map(Requirement, PROJECT["dependencies"])]


def imported_modules():
    for file in (ROOT / "bayesreg").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_the_declared_dependencies_are_the_imported_ones():
    modules, owners = {*imported_modules()} - sys.stdlib_module_names, packages_distributions()
    imported = {canonicalize_name(owners[module][0]) for module in modules - {"bayesreg"}}
    extras = PROJECT["optional-dependencies"]
    optional = map(Requirement, extras["sklearn"] + extras["dask"])
    assert imported == {canonicalize_name(each.name) for each in [*REQUIRED, *optional]}


def test_the_numba_without_a_cap_on_numpy_is_excluded():
    (numba,) = (each for each in REQUIRED if each.name == "numba" and not each.marker)
    assert not numba.specifier.contains("0.63.0b1", prereleases=True)
    assert not numba.specifier.prereleases
