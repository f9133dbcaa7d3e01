import json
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
    folder = ROOT.parent / "shared" / "data" / "reference"
    if not folder.is_dir():
        pytest.skip("the outside reference data (NIST, posteriordb) are not beside this checkout")
    return folder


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
