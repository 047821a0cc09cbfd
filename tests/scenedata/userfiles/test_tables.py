import csv
import datetime as dt
import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenedata.errors import UserError
from scenedata.userfiles import limits, read_user_table

REQUIRED = ["frame", "label"]
CLEAN = "frame,label,road_type\n001,Fußgänger,€ zone\n002,NA,\n"
EXPECTED = {"frame": ["001", "002"], "label": ["Fußgänger", "NA"], "road_type": ["€ zone", ""]}


def read(folder, content, name="t.csv", **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_user_table(folder / name, REQUIRED, **options)


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        sheet["A5"].number_format = "000"
    book.save(stream)
    return stream.getvalue()


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "big-endian UTF-16": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "header case": CLEAN.replace("frame,label,road_type", " Frame ,LABEL,Road Type"),
    "padding": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": 'Drive "7, label by frame\n\nexported,2024\n' + CLEAN,
    "trailing delimiters": CLEAN.replace("zone", "zone,,"),
    "short row": CLEAN.replace("NA,", "NA"),
    "pandas' index": ",frame,label,road_type\n0,001,Fußgänger,€ zone\n1,002,NA,\n",
    "joined files": CLEAN.replace("002", "frame,label,road_type\n002"),
    "totals": CLEAN + "Total,,\n",
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, way):
    assert read(tmp_path, SAVED[way]).to_dict("list") == EXPECTED


def test_the_other_formats_give_the_same(tmp_path):
    table = pd.DataFrame(EXPECTED).replace("", None)
    assert read(tmp_path, table.to_parquet(), "t.parquet").to_dict("list") == EXPECTED
    assert read(tmp_path, table.to_json(orient="records", lines=True), "t.jsonl").to_dict("list") == EXPECTED
    assert read_user_table(table.set_index("frame"), REQUIRED).to_dict("list") == EXPECTED
    rows = [["A title"], [], list(EXPECTED), ["001", "Fußgänger", "€ zone"], [2, "NA"]]
    from_sheet = read(tmp_path, workbook(notes=[["nothing"]], data=rows), "t.xlsx")
    assert from_sheet.to_dict("list") == EXPECTED
    assert list(from_sheet.index) == [4, 5]


def test_typed_cells_become_the_text_that_they_show():
    table = pd.DataFrame(
        {
            "frame": [1556675185903083.0, np.nan],
            "label": pd.Categorical(["Car", None]),
            "score": np.float32([0.7, 1]),
            "since": pd.to_timedelta([1500, 0], unit="ms"),
            "mixed": [dt.date(2024, 5, 1), np.array([1, 2])],
        }
    )
    assert read_user_table(table, REQUIRED).to_numpy().tolist() == [
        ["1556675185903083", "Car", "0.7", "1.5", "2024-05-01"],
        ["", "", "1", "0", "[1, 2]"],
    ]


def test_a_second_sheet_is_reported_and_can_be_chosen(tmp_path, caplog):
    book = workbook(monday=[REQUIRED, [1, "Car"]], tuesday=[REQUIRED, [2, "Bus"]])
    assert list(read(tmp_path, book, "t.xlsx")["label"]) == ["Car"]
    assert "not 'tuesday'" in caplog.text
    assert list(read(tmp_path, book, "t.xlsx", sheet="tuesday")["label"]) == ["Bus"]


def test_another_encoding_can_be_named(tmp_path):
    assert read(tmp_path, "frame,label\n1,вело".encode("cp1251"), encoding="cp1251")["label"][2] == "вело"


WINDOWS = st.sampled_from(bytes(range(1, 256)).decode("cp1252", errors="ignore"))
UNICODE = WINDOWS | st.integers(0x100, 0xD7FF).map(chr) | st.integers(0xE000, 0x1FFFF).map(chr)


def labels_of(characters):
    texts = st.lists(characters | st.sampled_from('",;\r\n'), min_size=1, max_size=6).map("".join)
    return st.lists(texts.filter(lambda text: text == text.strip(" \t\xa0")), min_size=1)


@given(
    st.tuples(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), labels_of(UNICODE))
    | st.tuples(st.just("cp1252"), labels_of(WINDOWS)),
    st.sampled_from(",;\t"),
)
def test_any_text_comes_back_unchanged(tmp_path_factory, saved, delimiter):
    encoding, labels = saved
    text = io.StringIO(newline="")
    # Some runs of Windows-1252 are valid UTF-8 too, but no text with a lone é is.
    csv.writer(text, delimiter=delimiter).writerows([["é"], REQUIRED, *enumerate(labels)])
    assert list(read(tmp_path_factory.getbasetemp(), text.getvalue().encode(encoding))["label"]) == labels


def test_lines_are_counted_as_an_editor_does(tmp_path):
    assert list(read(tmp_path, 'Title\nframe,label\n1,"a\nb"\n\n2,c\n').index) == [3, 6]


@pytest.mark.parametrize(
    "columns", [{"label": "Class Name", "id": "track"}, {"class name": "label", "track": "id"}]
)
def test_columns_are_mapped_in_either_order_and_displace_nothing(tmp_path, columns):
    table = read(tmp_path, "id,frame,Class name,track\n1,2,Car,4\n", optional=["id"], columns=columns)
    assert table.iloc[0].to_dict() == {"label": "Car", "id": "4", "source_id": "1", "frame": "2"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "Title\nframe;lable\n1;Car", "no column 'label'. Did you mean 'lable'"),
        ("t.csv", "frame,label,Label\n1,a,b", "2 columns named 'label'"),
        ("t.csv", 'frame,label\n1,"a\nb"\n2,c,0,5\n', "line 4: more cells"),
        ("t.csv", 'frame,label\n1,"a\nb"\n2,c,1,2,3,4,5\n', "line 4: more cells"),
        ("t.csv", 'frame,label\n1,"a\nb"\n2,"c\n3,d\n', "line 4: a quotation mark is never closed"),
        ("t.csv", "frame,label\n1,a".encode("utf-16-le"), "encoding='utf-16-le'"),
        ("t.csv", "frame,label\n1," + "a" * 1_000_001, "line 2: label 'a+' is past the limit"),
        ("t.csv", "frame,label" + ",a" * 1000, "1,000 columns"),
        ("t.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut-off gzip"),
        ("t.jsonl", '{"frame": 1, "label": "a"}\n{"frame": ', "line 2: not JSON Lines"),
        ("t.jsonl", '{"frame": ' + "[" * 100_000, "line 1: values are nested too deeply"),
        ("t.jsonl", json.dumps({"frame": 1, "label": "\ud800"}), "no character"),
        ("t.json", "[]", "JSON array"),
        ("t.parquet", b"PAR1 cut", "not a readable Parquet"),
        ("t.xlsx", b"PK\x03\x04 cut", "not a readable xlsx"),
        ("t.xls", b"", "save the table as"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_fault_is_a_message_that_names_the_file(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message) as refusal:
        read(tmp_path, content, name)
    assert name in str(refusal.value)


def test_compression_bombs_are_refused(tmp_path):
    with pytest.raises(UserError, match="compression bomb"):
        read(tmp_path, gzip.compress(b"\n" * 2**22) * 100, "t.csv.gz")

    book = io.BytesIO(workbook(data=[REQUIRED]))
    with zipfile.ZipFile(book, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/filler.xml", b" " * (limits.FREE_EXPANSION_BYTES + 1))
    with pytest.raises(UserError, match="compression bomb"):
        read(tmp_path, book.getvalue(), "t.xlsx")

    # One long text, ten thousand times: 5 GB from a few kB.
    repeated = pa.DictionaryArray.from_arrays(np.zeros(10_000, np.int32), ["a" * 500_000])
    pq.write_table(
        pa.table({"frame": repeated, "label": repeated}), tmp_path / "t.parquet", store_schema=False
    )
    with pytest.raises(UserError, match="limit of 1 GiB"):
        read_user_table(tmp_path / "t.parquet", REQUIRED)

    pq.write_table(pa.table({"frame": pa.nulls(limits.MAX_ROWS + 1)}), tmp_path / "t.parquet")
    with pytest.raises(UserError, match="20,000,000 rows"):
        read_user_table(tmp_path / "t.parquet", REQUIRED)
