import io
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesreg as br
from bayesreg.cli import inputs

TITANIC = br.datasets.titanic()
TRAIN, TEST = (TITANIC[TITANIC.split == name] for name in ("train", "test"))
FORMULA = "survived ~ age + sex"


@pytest.fixture
def command(run):
    TITANIC.to_csv("all.csv", index=False)
    TRAIN.to_csv("train.csv", index=False)
    TEST.to_csv("test.csv", index=False)

    def command(line):
        result = run(*shlex.split(line))
        assert (result.code, result.err) == (0, "")
        return result.json if "--json" in line else result.out

    return command


def test_fit_prints_what_r_gives(command):
    line = "fit all.csv 'survived ~ age + sex + I(pclass==1) + I(pclass==2)' --where split=train"
    record = command(f"{line} --method mle --json")
    assert record["coef"]["Intercept"] == pytest.approx(1.196387, abs=1e-6)
    assert (round(record["aic"], 2), record["n"], record["dropped"]) == (657.28, 714, 177)
    assert "657.28" in command(f"{line} --method mle")


@pytest.mark.parametrize(
    ("formula", "options", "arguments"),
    [
        (FORMULA, "--prior laplace --lam cv --cv-seed 3", {"prior": br.Laplace(), "cv_seed": 3}),
        (
            FORMULA,
            "--event 0 --scale 0.2 --loc 1",
            {"event": 0, "prior": br.Gaussian(scale=0.2, loc=1)},
        ),
        (FORMULA, "--prior flat --weights pclass", {"prior": br.Flat(), "weights": "pclass"}),
        (FORMULA, "--folds pclass --no-standardize", {"folds": "pclass", "standardize": False}),
        (
            "fare ~ age + sex",
            "--prior elastic-net --l1-ratio 0.2,0.9 --lam cv-1se --folds 4 --penalty-factor age=0",
            {
                "prior": br.ElasticNet(l1_ratio=[0.2, 0.9], lam="cv-1se"),
                "folds": 4,
                "penalty_factors": {"age": 0},
            },
        ),
        ("fare ~ age", "--family robust --df 3 --sigma 9", {"family": br.Robust(df=3), "sigma": 9}),
        (
            "sibsp ~ age",
            "--family poisson --offset survived",
            {"family": "poisson", "offset": "survived"},
        ),
        ("survived ~ age", "--trials pclass", {"trials": "pclass"}),
        ("embarked ~ age", "--family multinomial", {"family": "multinomial"}),
        ("embarked ~ age", "--family one-vs-all", {"family": "one-vs-all"}),
    ],
)
def test_each_option_reaches_the_model_and_the_saved_fit(command, formula, options, arguments):
    expected = br.Model(formula, TRAIN, **arguments).map()
    record = command(f"fit train.csv '{formula}' {options} --method map --save fit.nc --json")
    assert record["coef"] == pytest.approx(expected.coef.to_dict())
    command("predict fit.nc test.csv --output out.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv("out.csv"), expected.predict(TEST).reset_index(drop=True), check_dtype=False
    )


def test_the_default_is_the_posterior_and_a_seed_repeats_it(command):
    options = "--prior horseshoe --scale 0.5 --slab none --seed 4 --chains 4 --draws 1500"
    record = command(f"fit train.csv '{FORMULA}' {options} --json")
    model = br.Model(FORMULA, TRAIN, prior=br.Horseshoe(scale=0.5, slab=None))
    assert record["coef"] == pytest.approx(model.sample(1500, 4, seed=4).coef.to_dict(), rel=1e-9)
    assert (record["method"], record["event"], record["converged"]) == ("posterior", 1, True)


def test_predictions_keep_their_rows_in_every_form(command):
    command(f"fit train.csv '{FORMULA}' --method mle --save fit.nc")
    line = "predict fit.nc test.csv --keep passenger_id --threshold 0.9 --level 0.5"
    expected = br.load("fit.nc").predict(TEST, 0.5, threshold=0.9)
    rows = pd.DataFrame(command(f"{line} --json"))
    assert rows.passenger_id.tolist() == TEST.passenger_id.tolist()
    np.testing.assert_array_equal(rows[expected.columns], expected)
    assert len(command(line).splitlines()) == len(command(f"{line} -o -").splitlines()) == 419


@pytest.mark.parametrize("text", ["age\n1\n\n2\n", "age,sex\n1,male\n,\n2,male\n"])
def test_a_row_without_any_value_keeps_its_place_among_the_predictions(command, text):
    command("fit train.csv 'survived ~ age' --method mle --save fit.nc")
    Path("new.csv").write_text(text)
    rows = command("predict fit.nc new.csv --json")
    assert [row["mean"] is None for row in rows] == [False, True, False]


def test_cv_reports_both_lambdas(command):
    record = command(f"cv train.csv '{FORMULA}' --prior laplace --lams 0.1,0.001,0.03 --json")
    expected = br.Model(FORMULA, TRAIN, prior=br.Laplace()).cv(lams=[0.1, 0.03, 0.001])
    assert (record["lam_min"], record["lam_1se"]) == (expected.lam_min, expected.lam_1se)
    assert [row["mean"] for row in record["table"]] == pytest.approx(list(expected.table["mean"]))
    assert "lam_1se" in command(f"cv train.csv '{FORMULA}' --score auc")


def test_compare_takes_saved_fits_or_a_formula(command):
    for method in ("mle", "posterior"):
        command(f"fit train.csv '{FORMULA}' --method {method} --seed 1 --save {method}.nc")
    saved = command("compare mle.nc posterior.nc --test test.csv --json")
    where = "--where split=train --test-where split=test"
    direct = command(f"compare all.csv '{FORMULA}' {where} --seed 1 --json")
    assert list(direct["scores"]) == ["MLE", "ridge", "posterior"]
    assert saved["scores"]["posterior"] == pytest.approx(direct["scores"]["posterior"])
    assert (saved["n"], round(saved["scores"]["mle"]["accuracy"], 3)) == (332, 0.777)
    assert command("compare posterior.nc --data train.csv --json")["n"] == 714


def test_compare_goes_on_without_an_mle_that_does_not_exist(command):
    record = command("compare train.csv 'survived ~ C(parch)' --test train.csv --seed 1 --json")
    assert list(record["scores"]) == ["ridge", "posterior"]
    assert "The MLE is left out" in record["notes"][0]


def test_reports_are_written_from_a_fit_or_a_file(command):
    command(f"fit train.csv '{FORMULA}' --method mle --save fit.nc --save-rows --report first.html")
    command("report fit.nc")
    assert all(
        "sex[T.male]" in Path(f"{name}.html").read_text("utf-8") for name in ("first", "fit")
    )


def test_the_demo_compares_three_fits_on_the_test_rows(command):
    record = command("demo --json")
    assert list(record["fits"]) == list(record["comparison"]["scores"]) == ["MLE", "LASSO", "Bayes"]
    assert record["fits"]["MLE"]["deviance"] == pytest.approx(647.28, abs=0.01)
    assert "332 rows" in command("demo")


@pytest.mark.parametrize("source", ["parts", "large.parquet"])
def test_a_folder_or_a_large_parquet_file_goes_through_dask(command, run, monkeypatch, source):
    Path("parts").mkdir()
    for name, part in {"parts/a": TRAIN, "parts/b": TEST, "large": TITANIC}.items():
        part.to_parquet(f"{name}.parquet", index=False)
    if source != "parts":
        monkeypatch.setattr(inputs, "LARGE", 1000)
    line = f"fit {source} '{FORMULA}' --where split=train --method mle --save fit.nc"
    assert "partitions" in run(*shlex.split(line), "--save-rows").err
    expected = br.Model(FORMULA, TRAIN).mle()
    assert command(f"{line} --json")["coef"] == pytest.approx(expected.coef.to_dict(), rel=1e-8)
    for output in ("out.csv", "out.parquet"):
        command(f"predict fit.nc {source} -o {output}")
        np.testing.assert_allclose(
            br.read_table(output, keep_empty_rows=True), expected.predict(TITANIC), rtol=1e-7
        )


@pytest.mark.parametrize("where", ["", "--test all.csv"])
def test_compare_never_trains_on_its_test_rows(command, where):
    TITANIC[["survived", "age", "sex", "split"]].to_csv("all.csv", index=False)
    record = command(f"compare all.csv 'survived ~ .' {where} --test-where split=test --json")
    expected = br.Model(FORMULA, TRAIN).mle().coef.to_dict()
    assert {k: row["MLE"] for k, row in record["coefficients"].items()} == pytest.approx(expected)


def test_a_column_that_chose_the_rows_is_no_predictor_even_if_its_name_is_within_another(command):
    TITANIC[["survived", "age"]].assign(s=TITANIC.split).to_csv("all.csv", index=False)
    record = command("compare all.csv 'survived ~ .' --test-where s=test --json")
    assert list(record["coefficients"]) == ["Intercept", "age"]


def test_the_prior_is_weak_for_the_posterior_and_gaussian_for_the_map(command):
    lines = ["", "--prior weak", "--lam 0.1", "--method map"]
    names = [command(f"fit train.csv fare~age {x} --seed 1 --json")["prior"]["name"] for x in lines]
    assert names == ["weak", "weak", "gaussian", "gaussian"]


def test_weights_can_be_declared_and_a_reference_class_chosen(command):
    line = "fit train.csv fare~sex --weights pclass --method mle --json --weights-are"
    assert command(f"{line} sampling")["n"] == len(TRAIN)
    assert command(f"{line} frequencies")["n"] == TRAIN.pclass.sum()
    line = "fit train.csv pclass~1 --family multinomial --reference 3 --method mle --json"
    counts = TRAIN.pclass.value_counts()
    assert command(line)["coef"]["1: Intercept"] == pytest.approx(np.log(counts[1] / counts[3]))


def test_kept_columns_are_copied_as_they_are_written(command):
    command("fit train.csv survived~age --method mle --save fit.nc")
    columns = {"a": ["003268", "7"], "b": ["1" * 20, "1" * 19 + "2"], "c": ["1.10", "2.5"]}
    pd.DataFrame(columns).assign(age=30).to_csv("new.csv", index=False)
    command("predict fit.nc new.csv --keep a --keep b --keep c -o out.csv")
    assert pd.read_csv("out.csv", dtype=str)[[*columns]].to_dict("list") == columns


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_predictions_replace_only_predictions_unasked(command, run, name):
    command("fit train.csv survived~age --method mle --save fit.nc")
    TRAIN.to_csv(name) if name == "out.csv" else TRAIN.to_parquet(name)
    line = f"predict fit.nc test.csv --keep passenger_id -o {name}"
    assert "or pass --overwrite." in run(*line.split()).err
    assert len(br.read_table(name)) == len(TRAIN)
    command(f"{line} --overwrite")
    command(line)
    assert len(br.read_table(name)) == len(TEST)


def test_csv_on_standard_output_is_utf_8_on_any_system(command, monkeypatch):
    command("fit train.csv survived~age --method mle --save fit.nc")
    Path("new.csv").write_text("name,age\nŁukasz,30\n", "utf-8")
    monkeypatch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    command("predict fit.nc new.csv --keep name -o -")
    assert "Łukasz" in out.buffer.getvalue().decode()


def test_predict_tells_of_the_scale_of_y_and_of_far_rows(command, run):
    command("fit train.csv log(age)~pclass --method mle --save fit.nc")
    Path("new.csv").write_text("pclass\n2\n300\n")
    on_log = run("predict", "fit.nc", "new.csv", "--json")
    assert "scale of log(age)" in on_log.err
    assert "pclass" in on_log.err
    back = run("predict", "fit.nc", "new.csv", "--json", "--back-transform")
    assert back.json[0]["lower"] == pytest.approx(np.exp(on_log.json[0]["lower"]))


def test_predict_needs_no_column_that_the_lasso_dropped(command):
    line = "fit train.csv survived~sex+parch --prior laplace --lam 0.1 --method map --save fit.nc"
    assert command(f"{line} --json")["coef"]["parch"] == 0
    Path("new.csv").write_text("sex\nmale\n")
    assert command("predict fit.nc new.csv --json")[0]["label"] == 0


def test_term_priors_and_questions_are_those_of_python(command):
    formula = "survived ~ sex * age + C(pclass)"
    record = command(
        f"fit all.csv '{formula}' --prior horseshoe --grouped --focus sex --seed 1 --json "
        "--term-prior 'age=gaussian(-0.03, 0.02)' --hypothesis 'age < -0.02' "
        "--contrast sex --by pclass --at age=30 --contrast-scale ratio --threshold 0.3"
    )
    stated = {"priors": {"age": br.Gaussian(loc=-0.03, scale=0.02)}, "focus": "sex"}
    post = br.Model(formula, TITANIC, prior=br.Horseshoe(grouped=True), **stated).sample(seed=1)
    asked = {"by": "pclass", "at": {"age": 30}, "scale": "ratio", "threshold": 0.3}
    above = post.contrasts("sex", **asked)["above"].tolist()
    assert [row["above"] for row in record["contrasts"]] == pytest.approx(above)
    chance = post.hypothesis("age < -0.02")["probability"].item()
    assert record["hypotheses"][0]["probability"] == pytest.approx(chance)


def test_clustered_errors_are_those_of_python(command):
    printed = command(f"fit all.csv '{FORMULA}' --method mle --cluster sibsp")
    assert "over 7 clusters" in printed
    assert printed.strip() == str(br.Model(FORMULA, TITANIC).mle(cluster="sibsp")).strip()
