"""Files that once lost rows, or gave wrong ones, without a word."""

import datetime
import re
import zipfile
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ulmc.tables.formats import delimited
from ulmc.tables.labels import read_labels
from ulmc.tables.reading import read_table
from ulmc.tables.times import read_times

LONG = "x" * 140_000
SOUND = {"a": "a", "": "", LONG: LONG, '5" disk': '5" disk', ' "b"': "b", '"c,""d"""': 'c,"d"'}
SOUND |= {f'"{LONG}\nmore"': f"{LONG}\nmore"}
STRAY = ['"open', 'shut"', f'"{LONG}', '"']
PROPERTY = settings(
    max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)


def write(path, cells, end):
    lines = ["row,note,reward", *(f"r{row},{cell},1" for row, cell in enumerate(cells))]
    path.write_text(end.join(lines) + end, newline="")
    return path


@PROPERTY
@given(st.lists(st.sampled_from(list(SOUND)), min_size=1), st.sampled_from(["\n", "\r\n", "\r"]))
def test_every_cell_of_a_sound_file_is_read(tmp_path, monkeypatch, cells, end):
    monkeypatch.setattr(delimited, "_PIECE", 50)
    table = read_table(write(tmp_path / "t.csv", cells + ["a"] * 120, end), ["reward"])
    assert table.text("note").to_pylist() == [SOUND[cell] for cell in cells] + ["a"] * 120
    assert table.places[-1] == 1 + table.rows + sum("\n" in cell for cell in cells)


@PROPERTY
@given(st.lists(st.sampled_from([*SOUND, *STRAY, *STRAY]), min_size=1))
def test_stray_quotes_are_refused_or_their_rows_are_counted(tmp_path, caplog, cells):
    caplog.clear()
    try:
        table = read_table(write(tmp_path / "t.csv", cells, "\n"), ["reward"])
    except ValueError as error:
        assert re.search(r"line \d+", str(error))  # noqa: PT017
        return
    counted = sum(map(int, re.findall(r"take in (\d+) line", caplog.text)))
    assert table.rows + counted == len(cells)


def test_a_json_array_that_is_cut_off_is_refused(tmp_path):
    (tmp_path / "t.json").write_text('[{"a": [1]},\n{"a": [2]},')
    with pytest.raises(ValueError, match=r"cut off.*line 2"):
        read_table(tmp_path / "t.json")


def test_a_workbook_gives_its_visible_sheet_and_its_errors(tmp_path):
    book = openpyxl.Workbook()
    for sheet, cell in ((book.active, 1), (book.create_sheet("New"), "#DIV/0!")):
        sheet.append(["arm", "x"])
        sheet.append(["a", cell])
    book.active = 1
    book.worksheets[0].sheet_state = "hidden"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", ["arm"]).text("x").to_pylist() == ["#DIV/0!"]


def test_an_error_in_an_ods_sheet_is_not_read_as_an_empty_cell(tmp_path):
    def row(*cells):
        tags = (
            f'<table:table-cell office:value-type="string" calcext:value-type="{kind}">'
            f"<text:p>{text}</text:p></table:table-cell>"
            for kind, text in cells
        )
        return f"<table:table-row>{''.join(tags)}</table:table-row>"

    rows = row(("string", "arm"), ("string", "x")) + row(("string", "a"), ("error", "#DIV/0!"))
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Log">{rows}</table:table>')
    assert read_table(tmp_path / "t.ods", ["arm"]).text("x").to_pylist() == ["#DIV/0!"]


def test_folders_of_parquet(tmp_path):
    frame = pl.DataFrame({"arm": ["a b", "007"], "day": [1, 2], "x": [0.5, 1.5]})
    frame.write_parquet(tmp_path, partition_by=["arm", "day"])
    table = read_table(tmp_path)
    assert sorted(zip(*map(table.values, frame.columns), strict=True)) == sorted(frame.rows())
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta Lake"):
        read_table(tmp_path)


def test_int96_times_are_in_utc(tmp_path):
    stored = pa.table({"at": [datetime.datetime(2025, 1, 31, 12), datetime.datetime(9999, 12, 31)]})
    pq.write_table(stored, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    for source in (tmp_path / "t.parquet", tmp_path):
        table = read_table(source)
        assert table.columns["at"].type.tz == "UTC"
        assert read_times(table, "at").tolist() == [1738324800, 253402214400]


@pytest.mark.parametrize(
    ("cells", "arms"),
    [
        ([4006381333931.0, 7.0], [4006381333931, 7]),
        ([Decimal("0E-9"), Decimal("9.990000000")], [0, 9.99]),
    ],
)
def test_typed_numbers_name_the_policy_s_own_arms(cells, arms):
    assert read_labels(read_table(pd.DataFrame({"arm": cells})), "arm", arms).tolist() == arms
