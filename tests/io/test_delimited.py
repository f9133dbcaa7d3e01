import csv
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesreg as br

CLEAN = br.datasets.titanic().head(80).rename(columns={"age": "Größe"})
TEXT = CLEAN.to_csv(index=False)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("tables") / "data.csv"

    def read(content, **options):
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return br.read_table(file, **options)

    return read


def totals(label):
    sums = CLEAN.sum(numeric_only=True).astype(str).reindex(CLEAN.columns, fill_value="")
    return TEXT + ",".join(map(str, [label or sums.iloc[0], *sums.iloc[1:]])) + "\n"


SAVED = {
    "German": CLEAN.to_csv(index=False, sep=";", decimal=",").encode("cp1252"),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "Excel's Unicode text": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "BOM and CRLF": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": TEXT.replace("\n", "\r"),
    "pipes": TEXT.replace(",", "|"),
    "all quoted": CLEAN.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "title": "Passengers, 1912\n\n" + TEXT,
    "padded title": "Passengers,,,,,,,,,\nExported,today,,,,,,,,\n,,,,,,,,,\n" + TEXT,
    "group names": ",,Person,,,,Family,,Ticket,\n" + TEXT,
    "separator line": "sep=;\n" + TEXT.replace(",", ";"),
    "empty rows": TEXT.replace("\n5,", "\n\n  \n,,,,,,,,,\n5,") + ",,,\n\n",
    "padded cells": TEXT.replace(",", " , "),
    "quotes after spaces": CLEAN.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "separator after each row": TEXT.replace("\n", ",\n"),
    "separator after the data rows": TEXT.replace("\n", ",\n").replace(",\n", "\n", 1),
    "separator after the header": TEXT.replace("\n", ",\n", 1),
    "row labels": CLEAN.to_csv(),
    "decomposed accents": TEXT.replace("ö", "o\u0308"),
    "labelled totals": totals("Total"),
    "bare totals": totals(None),
    "totals and a footnote": totals("Total") + "\nSource: passenger lists\n",
    "totals, means and a padded footnote": totals("Total") + "Mean,1,2,,,,,,,\n* lists,,,,,,,,,\n",
    "bare totals and a footnote": totals(None) + "Source: passenger lists,,,,,,,,,\n",
    "footnote": TEXT + "Source: passenger lists\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, way):
    pd.testing.assert_frame_equal(read(SAVED[way]), CLEAN, check_dtype=False)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x;y\n1,234;0,5\n", {}, 1.234),
        ("x;y\n1.234;0,5\n", {}, 1234),
        ("x\ty\n1.234\t0.5\n", {}, 1.234),
        ('x,y\n"1,234",0.5\n', {}, 1234),
        ("x,y\n1.234,5\n", {}, 1.234),
        ("x;y\n1.234.567,5;1\n", {}, 1234567.5),
        ("x;y\n\u22121\u00a0234,5;1\n", {}, -1234.5),
        ("x;y\n1'234.5;1\n", {}, 1234.5),
        ("x;y\n1,5E-3;1\n", {}, 0.0015),
        ("x;y\n12,5 %;1\n", {}, 12.5),
        ('x,y\n"-$1,200.50",1\n', {}, -1200.5),
        ("x;y\n1,234;1\n", {"decimal": ","}, 1.234),
        ("x;y\n1,234;1\n", {"decimal": "."}, 1234),
        ("x,y\n1.234,1\n", {"decimal": ","}, 1234),
    ],
)
def test_the_decimal_mark_follows_the_evidence_or_the_option(read, text, options, expected):
    assert read(text, **options).x[0] == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('x,y\n"1,234",1\n7,2\n', r"'x' holds 1,234, which may mean 1234 or 1\.234.*decimal="),
        ("x;y\n1.234;1\n7;2\n", r"'x' holds 1\.234"),
        ("x\ty\tz\n1.234\t7,25\t0.5\n1\t12,5\t1\n", r"'x' holds 1\.234"),
        ("x;day\n1.000;12.11\n", r"'x' holds 1\.000"),
        ('x,items\n"1,000","1,3"\n', "'x' holds 1,000"),
        ("x;y;z\n1.234;1;\n", r"'x' holds 1\.234"),
        ("x,y\n1,2\n1,5,3\n4,5\n", "row 3 has 3 cells where others have 2.*skip_rows=3"),
        ("x\n1,5\n2,5\n", "sep= if it was split wrongly"),
        ("x,y,z\n1,2,3\n4,5,6\n7,8", "row 4 has 2 cells"),
        ('x,y,z\n1,2,"a\n3,4,b\n5,6,c\n', "quote before 'a'"),
        ("x,x \n1,2\n", "several columns are called 'x'"),
        ("1,2\n3,4\n", "row 1 holds numbers"),
        ("id,x\n1,1\n2,5\nMean,3\n", "row 4 is labelled 'Mean'.*skip_rows=4"),
        (" \n\n", "it is empty"),
        ("x,y\n1,2\n".encode("utf-16-le"), "encoding="),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(br.InputError, match=cause):
        read(text)


def test_options_settle_encoding_separator_and_header(read):
    text = "\n".join(["a b", "x 2", "шифр 2020", "ёж 1"]).encode("cp1251")
    table = read(text, encoding="cp1251", sep=" ", header=3)
    assert table.to_dict("list") == {"шифр": ["ёж"], "2020": [1]}


@pytest.mark.parametrize(
    "option",
    [{"sep": "ab"}, {"decimal": ";"}, {"encoding": "klingon"}, {"header": 0}, {"header": 9}],
    ids=str,
)
def test_a_bad_reading_option_is_refused_by_name(read, option):
    with pytest.raises(br.InputError, match=next(iter(option))):
        read("x,y\n1,2\n", **option)


LABELS = "region,dose,x\nNA,None,NA\nEU,low,-99\n,high,2.5\nNA,None,.\n"


def test_na_is_a_label_among_text_and_missing_among_numbers(read):
    table = read(LABELS)
    assert table.region.fillna("").tolist() == ["NA", "EU", "", "NA"]
    assert table.dose.tolist() == ["None", "low", "high", "None"]
    assert table.attrs["missing"] == {"region": {"": 1}, "x": {"NA": 1, ".": 1}}
    assert "kept as a label: 'NA'" in table.attrs["notes"]["region"]


def test_missing_tokens_can_be_set_for_each_column(read):
    table = read(LABELS, missing={"region": "NA", "x": ["NA", ".", -99.0]})
    assert table.notna().sum().to_dict() == {"region": 1, "dose": 4, "x": 1}
    assert table.attrs["missing"]["x"] == {"NA": 1, ".": 1, "-99.0": 1}
    with pytest.raises(br.InputError, match="Did you mean 'region'"):
        read(LABELS, missing={"regoin": "NA"})


def test_in_a_file_from_r_only_the_bare_na_is_missing(read):
    table = read('"","region","x"\n"1","NA",1\n"2",NA,2\n"3","EU",NA\n')
    assert table.region.fillna("").tolist() == ["NA", "", "EU"]
    assert table.attrs["missing"] == {"region": {"NA": 1}, "x": {"NA": 1}}


def test_a_stray_cell_far_down_keeps_its_column_as_text(read):
    assert read("x,y\n" + "1,2\n" * 500 + "n/a?,2\n1.5,2\n").x.tolist()[-2:] == ["n/a?", "1.5"]


def test_doubt_that_begins_far_down_is_still_seen(read):
    with pytest.raises(br.InputError, match="may mean"):
        read("x;y\n" + "1;2\n" * 500 + "1.234;2\n")
    assert read("x;y\n" + "1;2\n" * 500 + "1.234;2,5\n").iloc[-1].tolist() == [1234, 2.5]


def test_true_and_false_become_booleans(read):
    assert read("x,y\nTRUE,1\nfalse,2\n").x.tolist() == [True, False]


def test_a_read_table_can_be_pickled_and_written_as_parquet(read, tmp_path):
    table = read(LABELS)
    table.to_parquet(tmp_path / "t.parquet")
    assert pickle.loads(pickle.dumps(table)).attrs == table.attrs


def test_only_existing_local_files_are_read(tmp_path):
    (tmp_path / "a.csv").write_text(TEXT)
    with pytest.raises(br.InputError, match="there is no file"):
        br.read_table(tmp_path / "b.csv")
    with pytest.raises(br.InputError, match="Download it first"):
        br.read_table((tmp_path / "a.csv").as_uri())


LABEL = st.text("abcäéñ€ ,;\"'", max_size=6).map(lambda middle: f"q{middle}z")
ROW = st.tuples(st.floats(-1e9, 1e9) | st.just(np.nan), st.integers(-(10**6), 10**6), LABEL)


@settings(max_examples=150)
@given(
    st.lists(ROW, min_size=1, max_size=12),
    st.sampled_from([",.", ";,", ";.", "\t.", "\t,", ",,"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_written_table_comes_back_exactly_or_is_called_ambiguous(read, rows, marks, code, end):
    table = pd.DataFrame(rows, columns=["x", "count", "label"])
    text = table.to_csv(index=False, sep=marks[0], decimal=marks[1], lineterminator=end)
    try:
        found = read(text.encode(code))
    except br.InputError as error:
        assert "may mean" in str(error)
        found = read(text.encode(code), decimal=marks[1])
    pd.testing.assert_frame_equal(found, table, check_dtype=False, check_exact=True)


PIECES = [*',;\t"\n\r\0 .-%é', "1", "234", "x", "NA", "Total", "inf", "true", "1e999", "\ufeff"]


@settings(max_examples=400)
@given(st.binary(max_size=40) | st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_bytes_give_a_table_or_a_refusal(read, content):
    try:
        table = read(content)
    except br.InputError as error:
        assert str(error).startswith("cannot read")
    else:
        assert table.columns.is_unique
        labelled = table.index.notna() & (not isinstance(table.index, pd.RangeIndex))
        assert (table.notna().any(axis=1) | labelled).all()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_empty_file_is_refused_without_a_log_line(encoding, tmp_path, caplog):
    (tmp_path / "empty.csv").write_bytes("".encode(encoding))
    with pytest.raises(br.InputError, match="it is empty"):
        br.read_table(tmp_path / "empty.csv")
    assert caplog.records == []
