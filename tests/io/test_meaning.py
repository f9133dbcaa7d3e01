"""Cells keep their meaning: in the table, and when a fit reads another file."""

from datetime import date, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import bayesreg as br


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        file = tmp_path / "t.csv"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return br.read_table(file, **options)

    return read


@pytest.fixture
def sheet(tmp_path):
    def sheet(rows, merged=(), percent=""):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        for cell in book.active[percent] if percent else ():
            cell.number_format = "0%"
        book.save(tmp_path / "t.xlsx")
        return br.read_table(tmp_path / "t.xlsx")

    return sheet


@pytest.fixture
def spss(tmp_path):
    def spss(columns, missing=None, **about):
        pyreadstat.write_sav(pd.DataFrame(columns), tmp_path / "t.sav", **about)
        return br.read_table(tmp_path / "t.sav", missing=missing)

    return spss


def saved(formula, table, folder):
    br.Model(formula, table).mle().save(folder / "fit.nc")
    return br.load(folder / "fit.nc")


@pytest.mark.parametrize(
    "codes",
    [
        ["0011", "011", "11"],
        ["1.1", "1.10", "1.2"],
        ["1E5", "100000", "2E3"],
        ["12345678901234567890", "12345678901234567891", "7"],
        ["1,2", "1", "3,1"],
        ["1,2,3", "1,2", "2"],
    ],
    ids=str,
)
def test_codes_keep_their_spelling_as_levels(read, tmp_path, codes):
    rows = [f'"{code}",{k + noise}' for k, code in enumerate(codes) for noise in (-1, 1)]
    fit = saved("y ~ C(code)", read("\n".join(["code,y", *rows])), tmp_path)
    assert set(fit.encoder.levels["code"]) == set(codes)
    for k, code in enumerate(codes):
        assert fit.predict(read(f'code,z\n"{code}",1\n'))["mean"][0] == pytest.approx(k, abs=1e-9)


def test_a_code_far_down_keeps_its_spelling(read):
    assert read("code,y\n" + "11,1\n" * 3000 + "011,2\n").code.iloc[-1] == "011"


def test_numbers_with_zeros_in_front_or_behind_still_fit_as_numbers(read):
    table = read("month,dose,y\n01,1.10,2\n02,1.25,4\n10,2.50,20\n")
    assert table.dose.tolist() == [1.1, 1.25, 2.5]
    assert br.Model("y ~ month", table).mle().coef["month"] == pytest.approx(2)


def test_options_settle_what_is_text(read):
    assert read('x,y\n"1,2",1\n"2,5",2\n', decimal=",").x.tolist() == [1.2, 2.5]
    assert read("x,y\n1.10,1\n", text="x").x.tolist() == ["1.10"]


def test_a_stated_encoding_is_strict(read):
    content = "city,y\nKöln,1\n".encode() + "Köln,2\n".encode("cp1252")
    with pytest.raises(br.InputError, match="line 3 is not utf-8"):
        read(content, encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["°C", "m²", "€", "é", "µg", "Köln", "“œuf”", "São Paulo"])
@pytest.mark.parametrize("rows", [0, 60_000])
def test_a_single_western_word_is_decoded_wherever_it_stands(read, word, encoding, rows):
    assert read(("x,y\n" + "a,1\n" * rows + f"{word},2\n").encode(encoding)).x.iloc[-1] == word


@pytest.mark.parametrize(
    "ids", ['"{""ImportId"":""QID1""}",' * 2 + '"{""ImportId"":""QID3""}"\n', ""]
)
def test_question_texts_are_kept_and_are_no_rows(read, tmp_path, ids):
    rows = "30,1.5,f\n40,2.5,m\n55,3,f\n"
    table = read(f"Q1,Q2,Q3\nHow old are you?,Your score,Your sex\n{ids}{rows}")
    assert table.to_dict("list") == {"Q1": [30, 40, 55], "Q2": [1.5, 2.5, 3], "Q3": [*"fmf"]}
    assert saved("Q2 ~ Q1", table, tmp_path).encoder.reading["Q1"]["label"] == "How old are you?"


def test_a_first_row_of_missing_values_is_no_row_of_questions(read):
    assert read("g,x,y\na,None,null\nb,1,2\nc,3,4\n").g.tolist() == [*"abc"]


def test_a_summary_that_does_not_add_up_is_refused_until_it_is_skipped(read):
    text = "id,x\na,1\nb,5\n\nMean,3\nSource: a survey\n"
    with pytest.raises(br.InputError, match="skip_rows=5"):
        read(text)
    assert read(text, skip_rows=5).x.tolist() == [1, 5]


def test_last_rows_that_only_look_like_a_footer_stay(read):
    assert len(read("rating,x\nAverage,1\nGood,2\nAverage,5\nAverage,3\n")) == 4
    assert len(read("rating,x\n" + "Good,2\n" * 300 + "Average,5\nAverage,3\n")) == 302
    assert len(read("name,x\nAda Byron,1\nEmmy Noether,2\nMary Cartwright,\n")) == 3


def test_a_sheet_is_read_past_totals_and_a_footnote(sheet):
    rows = [["id", "x"], ["a", 1], ["b", 5], ["Total", 6], [], ["Source: a survey"]]
    assert sheet(rows).x.tolist() == [1, 5]


def test_a_merged_cell_holds_for_all_its_rows(sheet):
    rows = [["Trial"], ["site", "y"], ["north", 1], [None, 2], ["south", 3], [None, 4], [None, 5]]
    table = sheet(rows, merged=["A1:B1", "A3:A4", "A5:A6"])
    assert table.site.fillna("").tolist() == ["north", "north", "south", "south", ""]


def test_date_cells_are_dates_and_never_dummies(sheet):
    rows = [[date(2024, 1, day), timedelta(hours=30), day / 2] for day in range(1, 9)]
    table = sheet([["day", "stay", "y"], *rows, ["n/a", None, 1]])
    assert (table.day[2], table.stay[0]) == (pd.Timestamp("2024-01-03"), pd.Timedelta(hours=30))
    with pytest.raises(br.InputError, match="holds dates"):
        br.Model("y ~ day", table)


def test_new_rows_get_the_missing_codes_of_the_training_file(read, spss, tmp_path):
    from_csv = read("age,y\n10,1\n20,2\n-99,7\n30,3.5\n", missing=-99)
    ranges = {"age": [{"lo": -np.inf, "hi": -1}]}
    from_spss = spss({"age": [10.0, 20, -99, 30], "y": [1, 2, 7, 3.5]}, missing_ranges=ranges)
    for table in (from_csv, from_spss):
        fit = saved("y ~ age", table, tmp_path)
        for new in (read("age\n-99\n20\n"), {"age": [-99, 20]}):
            np.testing.assert_allclose(fit.predict(new)["mean"], [np.nan, 6.5 / 3])


def test_new_rows_get_the_percent_scale_of_the_training_file(read, sheet, tmp_path):
    cells = sheet([["rate", "y"], [0.1, 1], [0.2, 2.1], [0.3, 2.9]], percent="A")
    text = read("rate,y\n10%,1\n20%,2.1\n30%,2.9\n")
    for training, new in ((cells, text), (text, cells)):
        assert saved("y ~ rate", training, tmp_path).predict(new)["mean"][1] == pytest.approx(2)
    with pytest.raises(br.InputError, match=r"12 or 0\.12"):
        saved("y ~ rate", read("rate,y\n0.1,1\n0.2,2.1\n0.3,2.9\n"), tmp_path).predict(text)


def test_a_labelled_column_keeps_its_training_type_whatever_values_occur(spss, tmp_path):
    labels = {"variable_value_labels": {"pain": {0: "none", 10: "worst"}}}
    scale = spss({"pain": np.arange(11.0), "y": 2 * np.arange(11.0)}, **labels)
    two = spss({"pain": [0.0, 4, 0, 4], "y": [1.0, 5, 3, 7]}, **labels)
    got = saved("y ~ pain", scale, tmp_path).predict(two)["mean"]
    np.testing.assert_allclose(got, [0, 8, 0, 8], atol=1e-9)
    assert saved("y ~ pain", two, tmp_path).predict(scale[:1])["mean"][0] == pytest.approx(2)


@pytest.mark.parametrize(("code", "label"), [(9, "Don't know"), (6, "Refused"), (99, "Vet ikke")])
def test_a_labelled_non_answer_is_never_fitted_as_a_number(spss, code, label):
    columns = {"q": [1.0, 2, 3, 4, 5, code], "y": [1.0, 2, 3, 4, 5, 3]}
    labels = {"variable_value_labels": {"q": {1: "low", 5: "high", code: label}}}
    with pytest.raises(br.InputError, match=label):
        br.Model("y ~ q", spss(columns, **labels))
    fit = br.Model("y ~ q", spss(columns, missing={"q": label}, **labels)).mle()
    assert fit.coef["q"] == pytest.approx(1)
    assert fit.predict(spss(columns, **labels))["mean"].isna().tolist() == [False] * 5 + [True]


def test_spss_times_neither_wrap_nor_overflow(spss):
    columns = {"stay": [108_000.0, np.nan], "when": [86_400.0, 6.3e12], "day": [86_400.0, 0]}
    table = spss(columns, variable_format={"stay": "TIME8", "when": "DATETIME20", "day": "EDATE10"})
    assert table.stay[0] == pd.Timedelta(hours=30)
    assert table.when.to_numpy()[0] == table.day.to_numpy()[0] == np.datetime64("1582-10-15")
    assert table.when.notna().all()


def test_spss_variable_labels_and_doubtful_text_are_told(spss):
    table = spss({"sex": ["f", "NA"]}, column_labels=["Your sex"])
    assert table.attrs["reading"]["sex"]["label"] == "Your sex"
    assert "kept as a label: 'NA'" in table.attrs["notes"]["sex"]


@pytest.mark.parametrize("name", ["t.xpt", "t.dta"])
def test_sas_and_stata_files_give_numbers_and_dates(tmp_path, name):
    write = pyreadstat.write_xport if name == "t.xpt" else pyreadstat.write_dta
    moment = pd.Timestamp("2024-03-01 12:30")
    write(pd.DataFrame({"x": [1.5], "day": [moment.date()], "at": [moment]}), tmp_path / name)
    assert br.read_table(tmp_path / name).iloc[0].tolist() == [1.5, moment.normalize(), moment]
