import json
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import bayesreg as br
from bayesreg.cli import main

pytest_plugins = ["tests.simulated"]

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


# Python 3.11 and later ones resolve to different generations of PyMC, ArviZ, Numba and Matplotlib.
DEPEND_ON_VERSIONS = {
    *("test_arrays", "test_dependencies", "test_document", "test_families", "test_format_1"),
    *("test_manual", "test_ownership", "test_plots", "test_to_arviz", "test_binary_formats"),
    *("test_convergence", "test_loo", "test_round_trip", "test_variables", "test_real_input"),
}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem in DEPEND_ON_VERSIONS:
            item.add_marker("versions")


def part(table, split, *unused):
    return table[table.split == split].drop(columns=list(unused))


@pytest.fixture
def titanic_train():
    return part(br.datasets.titanic(), "train")


@pytest.fixture
def titanic_test():
    return part(br.datasets.titanic(), "test")


@pytest.fixture
def study():
    return part(br.datasets.depression(), "study", "seqn", "split")


@pytest.fixture
def study_test():
    return part(br.datasets.depression(), "test", "seqn", "split")


@pytest.fixture(scope="session")
def r_reference():
    """What R's glm, drop1, glmnet and leaps give on the bundled tables."""
    return json.loads((ROOT / "tests" / "data" / "r_reference.json").read_text())


@pytest.fixture(scope="session")
def reference():
    """The folder of outside test sets, which the project does not redistribute."""
    folder = os.environ.get("BAYESREG_REFERENCE_DATA")
    if not (folder and Path(folder).is_dir()):
        pytest.skip("BAYESREG_REFERENCE_DATA names no folder with the NIST and posteriordb data")
    return Path(folder)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the `bayesreg` command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        parsed = json.loads(out) if "--json" in arguments and code == 0 else None
        return SimpleNamespace(code=code, out=out, err=err, json=parsed)

    return run


@pytest.fixture
def ctrl_c():
    """Hear Ctrl-C even in a shell's background job, which starts with it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
