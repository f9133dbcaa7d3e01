import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import bayesreg as br

CLEAN = br.datasets.titanic().head(80)
WRITERS = {
    "t.XLSX": lambda table, file: table.to_excel(file, index=False, engine="openpyxl"),
    "t.sav": pyreadstat.write_sav,
    "t.dta": lambda table, file: table.to_stata(file, write_index=False),
    "t.parquet": pd.DataFrame.to_parquet,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_table_back(tmp_path, name):
    WRITERS[name](CLEAN, tmp_path / name)
    pd.testing.assert_frame_equal(br.read_table(tmp_path / name), CLEAN, check_dtype=False)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("share", [0, 0.1, 0.7])
def test_a_cut_off_file_of_any_format_is_refused(tmp_path, name, share):
    file = tmp_path / name
    WRITERS[name](CLEAN, file)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(br.InputError, match="cannot read"):
        br.read_table(file)


@pytest.mark.parametrize("name", WRITERS)
def test_a_missing_code_can_be_named_in_any_format(tmp_path, name):
    WRITERS[name](pd.DataFrame({"x": [1.5, -99, 2], "y": [1, 2, 3]}), tmp_path / name)
    table = br.read_table(tmp_path / name, missing=-99)
    assert table.x.isna().tolist() == [False, True, False]
    assert table.attrs["missing"] == {"x": {"-99": 1}}


def workbook(file, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file


def test_a_sheet_is_read_past_its_title_margin_and_totals(tmp_path):
    rows = [["a", 1.234, "1,5"], [], ["b", "n/a", "2,5"], [3, 2.345, 4], ["Total", 3.579, 8]]
    rows = [[None, "Trial"], [], [None, " id ", "x", "y"], *([None, *row] for row in rows)]
    table = br.read_table(workbook(tmp_path / "t.xlsx", data=rows))
    expected = {"id": ["a", "b", "3"], "x": [1.234, np.nan, 2.345], "y": [1.5, 2.5, 4]}
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected))


def test_true_numbers_in_a_sheet_do_not_settle_what_text_means(tmp_path):
    with pytest.raises(br.InputError, match="1,234, which may mean"):
        br.read_table(workbook(tmp_path / "t.xlsx", data=[["x", "y"], ["1,234", 0.5], [2.5, 1]]))


def test_a_sheet_is_chosen_by_name(tmp_path):
    file = workbook(tmp_path / "t.xlsx", first=[["x"], [1]], second=[["x"], [2]])
    assert "'first'" in br.read_table(file).attrs["notes"][""]
    assert br.read_table(file, sheet="second").x.tolist() == [2]
    with pytest.raises(br.InputError, match="Did you mean 'second'"):
        br.read_table(file, sheet="secnod")


def test_a_cover_sheet_is_passed_over(tmp_path):
    file = workbook(tmp_path / "t.xlsx", cover=[["Trial"], ["May"]], data=[["x", "y"], [1, 2]])
    assert br.read_table(file).to_dict("list") == {"x": [1], "y": [2]}


def test_a_stray_cell_in_the_far_corner_of_a_sheet_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "x", 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(br.InputError, match="too large"):
        br.read_table(tmp_path / "t.xlsx")


@pytest.fixture
def survey(tmp_path):
    codes = {
        "ill": [1, 2, 2, 9, 1, 2],
        "pain": [0, 3, 10, 7, 98, 99],
        "item": [0, 1, 2, 1, 0, 2],
        "site": [3, 1, 2, 1, 3, 2],
    }
    pyreadstat.write_sav(
        pd.DataFrame(codes, dtype=float),
        tmp_path / "t.sav",
        variable_value_labels={
            "ill": {1: "yes", 2: "no", 9: "refused"},
            "pain": {0: "none", 10: "worst", 99: "refused"},
            "item": {0: "never", 1: "some days", 2: "daily"},
            "site": {1: "west", 2: "NA", 3: "east", 4: "unused"},
        },
        missing_ranges={"ill": [9], "pain": [{"lo": 90, "hi": 99}]},
        variable_measure={"ill": "ordinal", "pain": "nominal", "item": "scale", "site": "nominal"},
    )
    return tmp_path / "t.sav"


def test_spss_categories_get_labels_and_scales_keep_their_numbers(survey):
    table = br.read_table(survey)
    assert list(table.site.cat.categories) == ["west", "NA", "east"]
    assert table.pain.dropna().tolist() == [0, 3, 10, 7]
    assert table["item"].tolist() == [0, 1, 2, 1, 0, 2]
    assert table.attrs["missing"] == {"ill": {"9": 1}, "pain": {"98": 1, "99": 1}}
    assert br.read_table(survey, labels=False).site.tolist() == [3, 1, 2, 1, 3, 2]


def test_a_value_label_can_be_named_as_missing(survey):
    assert br.read_table(survey, missing={"site": "NA"}).site.isna().sum() == 2


def test_spss_labels_outrank_their_codes_for_the_event(survey):
    fit = br.Model("ill ~ 1", br.read_table(survey)).mle()
    assert fit.coef["Intercept"] == pytest.approx(np.log(2 / 3))


def test_stata_labels_name_categories(tmp_path):
    labels = {"ill": {1: "yes", 2: "no"}, "pain": {0: "none"}}
    codes = pd.DataFrame({"ill": [1, 2, 2], "pain": [0, 4, 7]})
    codes.to_stata(tmp_path / "t.dta", write_index=False, value_labels=labels)
    table = br.read_table(tmp_path / "t.dta")
    assert table.to_dict("list") == {"ill": ["yes", "no", "no"], "pain": [0, 4, 7]}


def test_a_folder_is_read_as_parquet(tmp_path):
    with pytest.raises(br.InputError, match="no Parquet files"):
        br.read_table(tmp_path)
    CLEAN[:30].to_parquet(tmp_path / "a.parquet", index=False)
    CLEAN[30:].to_parquet(tmp_path / "b.parquet", index=False)
    pd.testing.assert_frame_equal(br.read_table(tmp_path), CLEAN)
