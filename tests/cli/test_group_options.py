import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesreg as br

RNG = np.random.default_rng(2)
GROUP = np.arange(80) // 8
DATA = pd.DataFrame({"x": RNG.normal(size=80), "id": [f"00867530{k}" for k in GROUP]})
DATA["y"] = DATA.x + 2 * RNG.normal(size=10)[GROUP] + RNG.normal(size=80)
FORMULA = "y ~ x + (1 | id)"
FIT = f"fit d.csv '{FORMULA}' --method mle"


@pytest.fixture
def command(run):
    DATA.to_csv("d.csv", index=False)
    return lambda line: run(*shlex.split(line))


def test_fit_and_predict_give_what_python_gives(command):
    fit = br.Model(FORMULA, DATA).mle(reml=True)
    result = command(f"{FIT} --reml --save f.nc --save-groups --json")
    assert (result.json["groups"], result.json["reml"]) == ({"id": 10}, True)
    assert result.json["group_sd"] == pytest.approx(fit.group_sd.to_dict())
    assert "867530" not in result.out
    for groups in ("observed", "new", "typical"):
        rows = command(f"predict f.nc d.csv --groups {groups} --keep id --json").json
        expected = fit.predict(DATA, groups=groups)
        np.testing.assert_allclose(pd.DataFrame(rows)[list(expected)], expected, rtol=1e-5)


def test_a_fit_without_its_groups_predicts_only_for_others(command):
    assert command(f"{FIT} --save f.nc").code == 0
    assert b"867530" not in Path("f.nc").read_bytes()
    assert "--save-groups" in command("predict f.nc d.csv").err
    assert len(command("predict f.nc d.csv --groups new --json").json) == 80


def test_group_priors_are_read(command):
    priors = "--group-prior 'sd(x | id)=Half-Cauchy(2)' --group-prior 'corr(id)=lkj(3)'"
    record = command(f"fit d.csv 'y ~ (x | id)' --method mle {priors} --json").json
    assert record["group_priors"] == {"sd(x | id)": str(br.HalfCauchy(2.0)), "corr(id)": "LKJ(3)"}


def test_a_folder_of_parquet_files_is_read_into_memory(command):
    Path("parts").mkdir()
    DATA.to_parquet("parts/0.parquet")
    assert command(f"fit parts '{FORMULA}' --method mle --json").json["groups"] == {"id": 10}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--save-groups", "needs --save"),
        ("--save f.nc --save-rows", "needs --save-groups"),
        ("--reml --method map", "needs --method mle"),
        ("--group-prior id=wide", "half-normal(SCALE)"),
        ("--group-prior 'id=half-normal(-1)'", "scale"),
    ],
)
def test_options_that_cannot_work_are_refused(command, options, cause):
    result = command(f"{FIT} {options}")
    assert result.code == 1 and cause in result.err
