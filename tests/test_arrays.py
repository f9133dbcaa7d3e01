"""Compiled code on disk."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bayesreg

SCRIPT = """
import numba
import numpy as np
from bayesreg.families import Logistic

compiled = Logistic.compiled_derivatives()
eta, one, score, bend = np.ones((1, 1)), np.ones(1), np.empty((1, 1)), np.empty((1, 1))
call = numba.njit(lambda f, *arguments: f(*arguments))
print(call(compiled, eta, one, one, 1.0, 0.0, score, bend), compiled.cache_hits)
"""


def test_a_kernel_is_kept_until_its_callee_in_another_file_changes(tmp_path):
    def run():
        done = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path)
        return [*map(float, done.split())]

    package = tmp_path / "bayesreg"
    shutil.copytree(Path(bayesreg.__file__).parent, package, ignore=shutil.ignore_patterns("*.nb?"))
    value, hits = run()
    assert (value, hits) == (pytest.approx(-0.3132617), 0)
    assert run() == [value, 1]
    with (package / "families" / "vector_math.py").open("a") as callees:
        callees.write("\nlog = inline(lambda x: 7.0)\n")
    assert run() == [-7, 0]
