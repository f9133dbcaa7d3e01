"""The table and the methods paragraph."""

import csv
import re
import shutil
import subprocess

import docx
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

import bayesreg as br
from bayesreg.report.wording import in_symbols

HOSTILE = ["=1+1", "<b>x</b> & $a$", "[a|b]_*c*", r"\input{x} 50% #1 ~^"]


@pytest.fixture
def model(titanic_train):
    return br.Model("survived ~ age + sex + C(pclass)", titanic_train)


@pytest.fixture
def hostile():
    data = {"y": np.random.default_rng(0).normal(size=40), "x": HOSTILE * 10}
    return br.Model("y ~ x", data).mle().table({"x": "@Größe ≥ 5"}, title="<i>$1</i>")


def test_the_table_has_reference_rows_counts_and_ratios(model):
    table = model.mle().table({"pclass": "Class"})
    # R's glm gives 0.0802 (0.0534, 0.1205) for men, and 0.9637 (0.9493, 0.9783) for a year.
    assert table.to_frame().loc[["age", "sex: female", "sex: male"]].to_numpy().tolist() == [
        ["", "", "0.96", "(0.95 to 0.98)", "<0.001"],
        ["261", "197", "Reference", "", ""],
        ["453", "93", "0.080", "(0.053 to 0.12)", "<0.001"],
    ]
    assert list(table.to_frame().index[-3:]) == ["Class: 1", "Class: 2", "Class: 3"]
    assert "714 observations with 290 events" in table.notes[0] and "177 rows" in table.notes[0]


def test_labels_come_from_an_spss_file_and_survive_saving(tmp_path):
    data = br.datasets.diabetes()[["progression", "bmi", "bp"]]
    pyreadstat.write_sav(data, tmp_path / "d.sav", column_labels=["Progress", "Body mass", "BP"])
    br.Model("progression ~ bmi + bp", br.read_table(tmp_path / "d.sav")).mle().save(
        tmp_path / "f.nc"
    )
    fit = br.load(tmp_path / "f.nc")
    assert list(fit.table({"bp": "Pressure"}).to_frame().index) == [
        "Intercept",
        "Body mass",
        "Pressure",
    ]
    assert "of Progress on Body mass and BP" in fit.methods()
    with pytest.raises(br.InputError, match="Did you mean 'bmi'"):
        fit.table({"bmii": "x"})


@pytest.mark.parametrize("curve", ["ns(age, 3)", "age + I(age**2)", "s(age)"])
def test_a_curve_gets_ratios_between_values_and_none_for_its_columns(curve, titanic_train):
    fit = br.Model(f"survived ~ {curve} + sex", titanic_train).mle()
    ratios = fit.table().to_frame()["Odds ratio"]
    risks = fit.predict({"age": [14, 28], "sex": ["male"] * 2})["mean"].to_numpy()
    odds = risks / (1 - risks)
    assert float(ratios["age: at 14"]) == pytest.approx(odds[0] / odds[1], abs=0.011)
    assert ratios["age: at 28"] == "Reference" and len(ratios) == 9


def test_a_step_beside_a_slope_keeps_its_own_ratio(titanic_train):
    frame = br.Model("survived ~ age + I(age < 16)", titanic_train).mle().table().to_frame()
    assert list(frame.index) == ["age", "age < 16"] and frame.loc["age < 16", "n"] == "83"


def test_a_curve_in_an_interaction_gets_no_number(titanic_train):
    frame = br.Model("survived ~ ns(age, 2) * sex", titanic_train).mle().table().to_frame()
    assert frame["Odds ratio"].filter(like="age").tolist() == ["Curve", "Curve"]


def test_a_comparison_sets_the_fits_above_their_scores(model, titanic_test):
    fits = {"MLE": model.mle(), "LASSO": model.with_prior(br.Laplace(lam=0.1)).map()}
    frame = br.compare(fits, titanic_test).table().to_frame()
    assert list(frame) == ["n", "Events", "MLE: Odds ratio", "MLE: 95% CI", "LASSO: Odds ratio"]
    assert frame.loc["age", "LASSO: Odds ratio"] == "Not selected"
    assert re.fullmatch(r"0\.8\d\d \(0\.02\d\)", frame["MLE: Odds ratio"].iloc[-1])


def cells(html):
    page = BeautifulSoup(html, "html.parser")
    return [cell.get_text().strip() for cell in page.select("tbody tr > :first-child")]


def test_text_stays_text_in_every_format(hostile, tmp_path):
    wanted = ["Intercept", "@Größe ≥ 5", *sorted(HOSTILE)]
    files = {x: hostile.save(tmp_path / f"t.{x}") for x in ("docx", "html", "md", "csv", "tex")}
    [grid] = docx.Document(files["docx"]).tables
    assert [row.cells[0].text for row in grid.rows[1:]] == wanted
    assert cells(files["html"].read_text("utf-8")) == wanted
    assert cells(MarkdownIt().enable("table").render(files["md"].read_text("utf-8"))) == wanted
    rows = list(csv.reader(files["csv"].read_text("utf-8-sig").splitlines()))
    assert [row[0] for row in rows[3:7]] == [f"'{wanted[1]}: {x}" for x in wanted[2:]]
    assert not [x for row in rows for x in row if re.match(r"[=+@]|-[\d.]*[^\d.]", x)]
    assert r"\input" not in (tex := files["tex"].read_text("utf-8")) and r"50\% \#1" in tex


@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles(hostile, tmp_path):
    page = r"\documentclass{article}\usepackage{booktabs}\begin{document}%s\end{document}"
    (tmp_path / "t.tex").write_text(page % hostile.latex(), "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "t"], cwd=tmp_path, check=True, timeout=60)


@pytest.mark.parametrize("suffix", ["docx", "html", "md", "csv", "tex"])
def test_a_table_replaces_only_an_earlier_table(hostile, suffix, tmp_path):
    file = hostile.save(hostile.save(tmp_path / f"t.{suffix}"))
    if suffix == "docx":
        (manuscript := docx.Document(file)).add_paragraph("Discussion")
        manuscript.save(file)
    else:
        file.write_bytes(file.read_bytes() + b"Discussion\n")
    with pytest.raises(br.InputError, match="another kind"):
        hostile.save(file)
    with pytest.raises(br.InputError, match=r"\.docx"):
        hostile.save(tmp_path / "t.doc")
    assert list(tmp_path.iterdir()) == [hostile.save(file, overwrite=True)]


def test_the_paragraph_gives_the_priors_and_the_sampler_as_they_were():
    data, own = br.datasets.diabetes(), {"bp": br.Gaussian(loc=1, scale=0.5)}
    post = br.Model("progression ~ bmi + bp", data, priors=own).sample(seed=7)
    scale = 2.5 * data.progression.std(ddof=0)
    for words in (
        "Bayesian linear regression of progression on bmi and bp",
        "442 observations",
        f"sd {scale:.0f}",
        "bp had a normal prior with mean 1 and SD 0.5",
        f"sigma had a half-normal prior with scale {scale:.4g}",
        "4,000 draws",
        "seed 7",
        f"R-hat was {post.summary().r_hat.max():.3f}",
        f"bayesreg {br.__version__}",
    ):
        assert words in post.methods()


@pytest.mark.parametrize("family", ["linear", "negative-binomial"])
def test_only_noise_divides_the_penalty_in_the_report(family, titanic_train):
    fit = br.Model("sibsp ~ age", titanic_train, family, br.Gaussian(lam=0.1)).map()
    assert ("/ sigma²" in "".join(in_symbols(fit))) == (family == "linear")


@pytest.mark.parametrize(
    ("make", "said", "unsaid"),
    [
        (lambda m: m.mle(firth=True), "Firth's correction", "prior"),
        (lambda m: m.mle(cluster="sibsp"), "over 6 clusters", "prior"),
        (lambda m: m.map(), "in cross-validation (10 folds, seed 0)", "Bayesian"),
        (lambda m: m.with_prior(br.Laplace(lam=0.1)).map(), "fixed at 0.1", "cross-validation"),
        (lambda m: m.best_subset("aic"), "best by AIC", "Wald"),
        (lambda m: m.unit_weights(), "1.96 / sqrt(n)", "Wald"),
    ],
)
def test_the_paragraph_says_only_what_was_done(model, make, said, unsaid):
    text = make(model).methods()
    assert said in text and unsaid not in text


def test_the_commands_give_what_the_methods_do(run, titanic_train):
    titanic_train.to_csv("d.csv", index=False)
    run("fit", "d.csv", "survived ~ age + sex", "--method", "mle", "--save", "f.nc")
    fit, data = br.load("f.nc", titanic_train), ("--data", "d.csv")
    assert run("equation", "f.nc").out.strip() == fit.equation()
    assert run("methods", "f.nc", *data, "--label", "age=A=1").out.strip() == fit.methods(
        {"age": "A=1"}
    )
    assert run("table", "f.nc", *data, "-o", "t.csv").code == 0
    assert pd.read_csv("t.csv", index_col=0).loc["sex: male", "n"] == 453
    assert "would change the input" in run("table", "f.nc", *data, "-o", "d.csv").err
    found = run("validate", "f.nc", *data, "--seed", 1, "--rounds", 20, "--json").json
    assert found["measures"] == fit.validate(seed=1, rounds=20).table.to_dict("index")
    assert "--data FILE" in run("validate", "f.nc").err
