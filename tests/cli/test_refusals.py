import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import bayesreg as br
from bayesreg.cli import arguments
from bayesreg.priors import PRIORS

TABLE = "y,x,ill,größe\n1.5,1,case,1\n2.5,2,control,3\n2,3,case,2\n4,5,control,2\n5,4,case,7\n"


@pytest.fixture
def files(run):
    Path("d.csv").write_text(TABLE, "utf-8")
    Path("unclear.csv").write_text("y;x\n1,234;1\n")
    Path("parts").mkdir()
    os.link("d.csv", "twin.csv")
    Path("link.csv").symlink_to("d.csv")
    assert run("fit", "d.csv", "y ~ x", "--method", "mle", "--save", "f.nc").code == 0
    return lambda: {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("", 2, "COMMAND"),
        ("fit d.csv", 2, "FORMULA"),
        ("fit d.csv y~x --method lasso", 2, "posterior"),
        ("fit d.csv y~x --where x", 2, "NAME=VALUE"),
        ("fit e.csv y~x", 1, "no file 'e.csv'"),
        ("fit d.csv y~xx --save g.nc", 1, "Did you mean 'x'"),
        ("fit d.csv ill~x", 1, "--event 'case'"),
        ("fit unclear.csv y~x", 1, "--decimal ','"),
        ("fit d.csv y~x --prior lasso", 1, "--prior laplace"),
        ("fit d.csv y~x --prior horseshoe --lam 1", 1, "no --lam"),
        ("fit d.csv y~x --lam nan", 1, "finite"),
        ("fit d.csv y~x --df 3", 1, "--family robust"),
        ("fit d.csv y~x --firth", 1, "--method mle"),
        ("fit d.csv y~x --where ill=Case", 1, "case, control"),
        ("fit d.csv y~x --save d.csv", 1, "would change the input"),
        ("fit d.csv y~x --report link.csv", 1, "would change the input"),
        ("fit d.csv y~x --save twin.csv", 1, "would change the input"),
        ("fit parts y~x --save parts/g.nc", 1, "would change the input"),
        ("fit parts y~x", 1, "no Parquet files"),
        ("fit d.csv y~x --save g --report ./g", 1, "two outputs"),
        ("fit d.csv y~x --save g.nc --report nowhere/r.html", 1, "no folder"),
        ("predict f.nc d.csv -o d.csv", 1, "would change the input"),
        ("fit d.csv y~x --save unclear.csv", 1, "--overwrite"),
        ("fit d.csv y~x --report unclear.csv", 1, "--overwrite"),
        ("fit d.csv y~x --save d.csv --overwrite", 1, "would change the input"),
        ("fit d.csv y~x --weights-are sampling", 1, "--weights COLUMN"),
        ("predict d.csv f.nc", 1, "not a file that fit.save() wrote"),
        ("predict f.nc d.csv -o out.xlsx", 1, "must end in"),
        ("predict f.nc d.csv -o out.csv --level 95", 1, "level"),
        ("predict f.nc d.csv --keep id", 1, "'id'"),
        ("compare f.nc", 1, "--test FILE"),
        ("compare f.nc --test d.csv --prior flat", 1, "keep their own model"),
        ("compare f.nc --test d.csv --penalty-factor x=0", 1, "Leave --penalty-factor out"),
        ("compare f.nc --test d.csv --report f.nc", 1, "would change the input"),
        ("report f.nc -o f.nc", 1, "would change the input"),
    ],
)
def test_a_refusal_is_one_line_and_changes_no_file(run, files, line, code, cause):
    before = files()
    result = run(*shlex.split(line))
    assert (result.code, result.out, result.err.count("\n")) == (code, "", 1)
    assert result.err.startswith("bayesreg: error: ")
    assert cause in result.err
    assert files() == before


def test_ctrl_c_ends_the_command_quietly(run, files, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(br.Model, "sample", interrupt)
    result = run("fit", "d.csv", "y ~ x")
    assert (result.code, result.err) == (130, "bayesreg: error: interrupted.\n")


def test_a_terminal_that_knows_only_ascii_still_gets_the_table(files):
    command = [sys.executable, "-m", "bayesreg", "fit", "d.csv", "y ~ . - ill", "--method", "mle"]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert rb"gr\xf6\xdfe" in subprocess.check_output(command, env=ascii_only)


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "bayesreg", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--prior" in done.stdout
    assert "bayesreg.cli" in done.stderr
    assert "numpy" not in done.stderr


def test_help_lists_every_prior():
    assert set(arguments.PRIOR_NAMES.split(", ")) == set(PRIORS)


@pytest.mark.parametrize("name", arguments.EXAMPLES)
def test_each_command_has_help_with_a_valid_example(run, name):
    assert arguments.EXAMPLES[name] in run(name, "--help").out
    assert arguments.parser().parse_args(shlex.split(arguments.EXAMPLES[name])).command == name
