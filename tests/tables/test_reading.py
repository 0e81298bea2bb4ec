import bz2
import codecs
import gzip
import io
import lzma
from decimal import Decimal

import pandas as pd
import pytest

from ulmc.tables.formats import delimited
from ulmc.tables.labels import escaped, read_labels
from ulmc.tables.reading import read_table

CLEAN = "city,price,arm,reward\nZürich,1234.5,NA,1\nOslo,-3.25,007,0\nLima,10,b,1\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, *BODY = CLEAN.splitlines(keepends=True)


FRAME = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False)


def workbook(frame, **options):
    with pd.ExcelWriter(file := io.BytesIO(), engine="openpyxl") as book:
        pd.DataFrame({"notes": ["Made in May"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Log", index=False, **options)
    return file.getvalue()


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "accounts": CLEAN.replace("-3.25", "($3.25)").replace(",10,", ",$10,"),
    "typographic": CLEAN.replace("-", "−").replace("10", "１０"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzipped windows-1252": gzip.compress(CLEAN.encode("cp1252")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "two bzip2 streams": bz2.compress(CLEAN[:30].encode()) + bz2.compress(CLEAN[30:].encode()),
    "two xz streams": lzma.compress(CLEAN[:30].encode()) + lzma.compress(CLEAN[30:].encode()),
    "a column twice": workbook(pd.concat([FRAME.city, FRAME], axis=1)),
    "parquet": FRAME.to_parquet(),
    "workbook": workbook(FRAME, startrow=2),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "json under a comment": "# Made in May\n" + FRAME.to_json(orient="records", lines=True),
    "json array": FRAME.to_json(orient="records", indent=2),
    "single spaces": CLEAN.replace(",", " "),
    "aligned": FRAME.to_string(index=False),
    "quoted": FRAME.to_csv(index=False, quoting=1),
    "title": "Sales, by arm\n\n" + CLEAN,
    "padded title": "sep=;\nReport;;;\n;;;\n" + EUROPEAN,
    "group names": "user,user,decision,decision\n" + CLEAN,
    "empty rows": HEADER + "\n,,,\n  \n".join(BODY) + "\n\n",
    "joined logs": HEADER + HEADER.join(BODY),
    "totals": CLEAN + "Total,1241.25,,2\n",
    "header spelling": " City ,PRICE, Arm,Reward \n" + "".join(BODY),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "yes and no": CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",no\n"),
    "true and false": CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=("arm", "reward")):
        path = tmp_path / "log.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, wanted)

    return read


@pytest.mark.parametrize("piece", [1, 10**6])
@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(read, form, piece, monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE", piece)
    table = read(SAVED[form])
    city, price, arm, reward = table.find("city", "price", "arm", "reward")
    assert len(table.columns) == 4
    assert list(table.categories(city)) == ["Zürich", "Oslo", "Lima"]
    assert table.numbers(price).tolist() == [1234.5, -3.25, 10]
    assert read_labels(table, arm).tolist() == ["NA", "007", "b"]
    assert table.numbers(reward).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("form", "notice"),
    [
        ("title", "skipped 2 lines above the header, from 'Sales, by arm'"),
        ("empty rows", "skipped 8 empty rows, from line 3"),
        ("joined logs", "skipped 2 repeated headers, from line 3"),
        ("totals", "totals on line 5"),
        ("windows-1252", "read as Windows-1252"),
        ("workbook", "reading the sheet 'Log'"),
    ],
)
def test_nothing_is_skipped_or_guessed_in_silence(read, caplog, form, notice):
    read(CLEAN)
    assert not caplog.text
    read(SAVED[form])
    assert notice in caplog.text


@pytest.mark.parametrize("form", ["clean", "decimal commas", "title", "padded title"])
def test_the_header_is_found_without_any_wanted_name(read, form):
    assert list(read(SAVED[form], ()).columns) == ["city", "price", "arm", "reward"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        (",,\n,,\n", "is empty"),
        (HEADER, "no rows"),
        (CLEAN + "Rome,1,a\n", "line 5 has 3 cells but the header has 4"),
        (CLEAN + "Rome,1,5,a,1\n", "line 5 has 5 cells"),
        (CLEAN.replace("Oslo", '"Oslo'), "line 3: check the quotation marks"),
        (SAVED["bzip2"] + b"BZh9 and so on", "damaged gzip or other"),
        (SAVED["bzip2"] + SAVED["bzip2"][:-20], "damaged gzip or other"),
        (SAVED["xz"] + SAVED["xz"][:40] + b"?" + SAVED["xz"][41:], "damaged gzip or other"),
        ((CLEAN + "Oslo,1,ü").encode()[:-1], "damaged or in an unknown encoding"),
        (SAVED["gzip"][:-12], "damaged gzip"),
        (SAVED["parquet"][:-12], "damaged Parquet"),
        (SAVED["utf-16"][:-1], "damaged or in an unknown encoding"),
        (b"PK\x03\x04 and so on", "workbook"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01", "not a table"),
        (SAVED["json lines"][:-9], "line 3: the JSON is not valid"),
        (SAVED["json lines"] + "7\n", "line 4: a record must be a JSON object"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_broken_file_is_refused_by_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_lines_count_titles_empty_rows_and_breaks_in_cells(read):
    table = read('Title\n\nnote,arm,reward\n"two\nlines",a,1\n\nx,b,oops\n')
    with pytest.raises(ValueError, match="line 7: column 'reward' holds 'oops'"):
        table.numbers("reward")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x;y\n1,234;0,5\n", 1.234),
        ("x;y\n1.234;0,5\n", 1234),
        ('x,y\n"1,234",0.5\n', 1234),
        ("x,y\n1.234,5\n", 1.234),
        ("x\n0,125\n", 0.125),
        ("x\n12.5%\n", 0.125),
    ],
)
def test_the_other_cells_settle_what_a_mark_means(read, content, expected):
    assert read(content, ["x"]).numbers("x").tolist() == [expected]


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("others", [["large", "small"], ["", ""], ["12", "14"]])
def test_one_cell_of_another_column_does_not_change_a_number(read, separator, others):
    frame = pd.DataFrame({"price": [3.499, 1.299, 2.799], "sizes": ["3,7", *others]})
    table = read(frame.to_csv(index=False, sep=separator), ["price"])
    assert table.numbers("price").tolist() == [3.499, 1.299, 2.799]


def test_one_decimal_point_in_another_column_does_not_make_thousands(read):
    with pytest.raises(ValueError, match="decimals or thousands"):
        read("price;version\n1,234;2\n2,345;2.1\n3,456;2\n", ["price"]).numbers("price")


@pytest.mark.parametrize(
    ("content", "wanted", "columns"),
    [
        ("Home City\nNew York\nSan Jose\n", ["home_city"], ["Home City"]),
        ("arm,a|b|c|d\n" + "1,w|x|y|z\n" * 5, ["arm"], ["arm", "a|b|c|d"]),
        ("price, net\n1,5\n", ["price, net"], ["price, net"]),
    ],
)
def test_a_mark_inside_a_name_is_no_separator(read, content, wanted, columns):
    assert list(read(content, wanted).columns) == columns


def test_a_column_of_lists_that_could_be_decimals_gets_a_message(read):
    table = read('price,sizes\n3.499,"3,7"\n1.299,"1,2"\n', ["price"])
    with pytest.raises(ValueError, match="column 'sizes' seems to have decimal commas"):
        table.numbers("price")


def test_a_typed_number_is_never_read_as_thousands(read):
    frame = pd.DataFrame(
        {"x": [Decimal("1.250")] * 2, "mixed": [1.125, "2,5"], "y": ["0,5", "1,5"]}
    )
    for table in (read_table(frame), read(workbook(frame.astype({"x": float})), ["x"])):
        assert table.numbers("x").tolist() == [1.25, 1.25]
        assert table.numbers("mixed").tolist() == [1.125, 2.5]


def test_a_column_of_decimals_may_turn_out_to_hold_text(read, monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE", 1)
    table = read("x,arm\n0.5,1.50\n,1.5\n12%,2.0\n", ["arm"])
    assert table.text("x").to_pylist() == ["0.5", "", "12%"]
    assert table.text("arm").to_pylist() == ["1.50", "1.5", "2.0"]


def test_a_parquet_folder_has_its_partitions_as_columns(tmp_path):
    FRAME.to_parquet(tmp_path / "log", partition_cols=["city"])
    FRAME[:1].drop(columns="city").assign(new=1).to_parquet(tmp_path / "log/city=Oslo/later")
    (tmp_path / "log/_SUCCESS").touch()
    table = read_table(tmp_path / "log")
    assert sorted(table.categories("city")) == ["Lima", "Oslo", "Oslo", "Zürich"]
    assert table.text("new").to_pylist().count("1") == 1
    FRAME[1:2].to_parquet(tmp_path / "codes", partition_cols=["arm"])
    assert read_labels(read_table(tmp_path / "codes"), "arm").tolist() == ["007"]
    (tmp_path / "log/notes.txt").write_text("Made in May")
    with pytest.raises(ValueError, match=r"not a folder of sound Parquet files.*notes"):
        read_table(tmp_path / "log")


def test_a_mark_that_nothing_settles_is_not_guessed_in_silence(read, caplog):
    with pytest.raises(ValueError, match=r"line 2: column 'x' holds '1,234'.* decimals or thous"):
        read("x;y\n1,234;5\n", ["x"]).numbers("x")
    assert read("x;y\n1.234;5\n", ["x"]).numbers("x").tolist() == [1.234]
    assert "reading a decimal point" in caplog.text


@pytest.mark.parametrize("cells", ["1.5\n2,5", "$1\n€2", "1\ninf", "1\n1e200", "1\nNaN"])
def test_numbers_that_disagree_or_are_not_finite_are_refused(read, cells):
    with pytest.raises(ValueError, match="column 'x'"):
        read(f"x\n{cells}\n", ["x"]).numbers("x")


@pytest.mark.parametrize(
    ("cells", "known", "expected"),
    [
        ("7\n-1\n7.0", (), [7, -1, 7]),
        ("7\n007", (), ["7", "007"]),
        ("1.1\n1.10", (), ["1.1", "1.10"]),
        ("null\nNone", (), ["null", "None"]),
        ("7\n8", ("7", "x"), ["7", 8]),
        ("7\nx", (7,), [7, "x"]),
        ("'=x", ("=x",), ["=x"]),
        ("0.0\n5.0\n7.5", (0, 5), [0, 5, 7.5]),
        ("0\n5\n7.50", ("0.0", "5.0", "7.5"), ["0.0", "5.0", "7.5"]),
        ("5.0\n5\n7.5", (), ["5.0", "5.0", "7.5"]),
        ("1.1\n1.10", ("1.1",), ["1.1", "1.10"]),
        ("1,000\n007", (1, 7), ["1,000", "007"]),
    ],
)
def test_labels(read, cells, known, expected):
    assert read_labels(read(f"arm\n{cells}\n"), "arm", known).tolist() == expected


def test_labels_that_differ_in_case_are_kept_apart_with_a_notice(read, caplog):
    assert read_labels(read("arm\na\nA\n"), "arm").tolist() == ["a", "A"]
    assert "'a', 'A' look alike" in caplog.text


def test_a_data_frame_keeps_its_types_and_errors_name_its_rows():
    frame = pd.DataFrame(
        {
            "text": ["1", "2"],
            "whole": [1.0, 2.0],
            "group": pd.Categorical([1, 2]),
            "mixed": [1, "b"],
            "flag": [True, False],
            0: pd.array([1, None], dtype="Int64"),
        }
    )
    table = read_table(frame)
    labels = [read_labels(table, name).tolist() for name in ("text", "whole", "group", "mixed")]
    assert labels == [["1", "2"], [1, 2], [1, 2], ["1", "b"]]
    assert table.numbers("flag").tolist() == [1, 0]
    with pytest.raises(ValueError, match="row 1: column '0' is empty"):
        table.numbers("0")
    with pytest.raises(TypeError, match="a path or a data frame"):
        read_table([1, 2])


def test_only_what_could_be_a_formula_is_escaped():
    for label in ("=1+1", "+1", "-x", "@SUM(A1)", " =1", "\tx"):
        assert escaped(label) == "'" + label
    assert escaped("a;=1") == "a;'=1"
    assert [escaped(label) for label in (-1, "-2.5", "a-b", "a=b")] == ["-1", "-2.5", "a-b", "a=b"]


def test_windows_1252_is_read_after_a_byte_order_mark(tmp_path, caplog):
    (tmp_path / "t.csv").write_bytes(b"\xef\xbb\xbfcity,x\nZ\xfcrich,1\n")
    assert read_table(tmp_path / "t.csv").text("city").to_pylist() == ["Zürich"]
    assert "read as Windows-1252" in caplog.text


def test_columns_of_one_name_are_numbered_and_the_name_alone_is_refused(read):
    table = read(CLEAN.replace("city", "price"))
    assert table.numbers(*table.find("price (2)")).tolist() == [1234.5, -3.25, 10]
    with pytest.raises(ValueError, match="two columns are named 'price'"):
        table.find("price")


@pytest.mark.parametrize(
    ("encoding", "arms"),
    [("cp1250", ["kůra", "kára", "kúra"]), ("shift-jis", ["アン", "ヂン", "あお"])],
)
def test_another_encoding_merges_no_arms(read, encoding, arms):
    table = read("\n".join(["arm", *arms]).encode(encoding))
    assert len(set(read_labels(table, "arm"))) == 3
