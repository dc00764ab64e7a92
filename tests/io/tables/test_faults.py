"""Files with a fault in a row, a cell or their size. No row may be lost unsaid."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import build, pairs, write_files

from aghe import AgheError
from aghe.io.tables import limits
from aghe.io.tables.load import load_table
from aghe.io.tables.notes import Notes
from aghe.recipe.data import TableSpec

ROWS = [[f"p{n}", f"Pan {n}", "Acme"] for n in range(1, 7)]


def load(content, path="t.csv", **keys):
    write_files({path: content})
    return load_table([Path(path)], path, TableSpec(**keys), (), Notes())


def text_of(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in [["id", "title", "brand"], *rows])


def notes_of(table):
    return "\n".join(note["text"] for note in table.notes.entries)


def with_titles(**titles):
    return [[key, titles.get(key, title), brand] for key, title, brand in ROWS]


@pytest.mark.parametrize(
    ("encoding", "titles"),
    [
        ("cp1251", ["Белый чайник", "Большая кастрюля"]),
        ("gb18030", ["白色水壶", "黑色平底锅"]),
        ("cp932", ["白いやかん", "黒いフライパン"]),
        ("cp1252", ["£5 mug", "Crème brûlée"]),
        (None, ["€5", "Белый"]),
    ],
)
def test_the_encoding_is_found_however_late_it_shows(encoding, titles):
    content = "id,title\n" + "1,pan\n" * 40_000 + "".join(f"2,{title}\n" for title in titles) * 50
    table = load(content.encode(encoding or "utf-8"))
    assert table.text("title")[-2:].to_pylist() == titles and table.encoding == encoding


@pytest.mark.parametrize(
    "content",
    [
        "user,item,day,\n1,a,5\n2,b,6\n",
        "user,item,day\n1,a,5,\n2,b,6,\n",
        "user,item,day\n1,a,5\n\n2,b,6,,\n",
        "user item day\n1 a 5\n2 b 6\n",
        ' user  item  day\n    1     a    5 \n    2   "b"    6\n',
    ],
)
def test_trailing_separators_and_spaces_as_separators(content):
    table = load(content)
    assert [table.text(title).to_pylist() for title in table.columns] == [["1", "2"], ["a", "b"], ["5", "6"]]


def test_one_column_of_titles_is_not_cut_at_spaces():
    assert list(load("full name\nAnn Lee\nBo Chan\n").columns) == ["full name"]


@pytest.mark.parametrize(
    ("titles", "message"),
    [
        ({"p2": "Pan, large"}, r'row 3 \("p2"\) has 4 cells where 3 are expected'),
        ({"p2": '"Pan'}, "row 3: a quote opens a cell"),
        ({"p2": '"Pan', "p5": 'Pan 12"'}, "row 3: a quote opens a cell"),
    ],
)
def test_a_bad_row_is_refused_or_named_and_left_out(titles, message):
    content = text_of(with_titles(**titles))
    with pytest.raises(AgheError, match=f'{message}.*bad_rows = "skip"'):
        load(content)
    table = load(content, bad_rows="skip")
    assert table.text("id").to_pylist() == ["p1", "p3", "p4", "p5", "p6"]
    assert "1 bad row left out: row 3" in notes_of(table) and table.place(1) == "t.csv, row 4"


def test_stray_quotes_in_a_tab_file_swallow_no_rows():
    rows = with_titles(p2='"Pan', p5='Pan 12"')
    assert load(text_of(rows, "\t")).text("title").to_pylist() == [title for _, title, _ in rows]


def test_a_cell_may_still_span_lines():
    assert len(load(text_of(with_titles(p2='"Pan, large\nand deep, too"')))) == 6


def test_short_rows_keep_their_place_below_a_title_and_a_cell_of_two_lines():
    table = load('My pans\n\nid,title,brand\np1,"A\nB",Acme\np2,Pot\np3,Jug,Bolt\n', short_rows="pad")
    assert table.text("brand").to_pylist() == ["Acme", None, "Bolt"]


def test_lines_of_python_literals_are_read_and_not_run():
    lines = ["{'id': 'a', 'related': {'also': ['b']}}", "{'id': open('ran', 'w')}", "{u'id': 7, 'sold': True}"]
    table = load("\n".join(lines), "t.json", bad_rows="skip")
    assert table.text("id").to_pylist() == ["a", "7"] and table.text("related.also")[0].as_py() == "b"
    assert "row 2" in notes_of(table) and not Path("ran").exists()


def test_a_cut_json_line_is_a_bad_row():
    content = '{"id": "a"}\n{"id": "b\n{"id": "c"}\n'
    with pytest.raises(AgheError, match="row 2: not valid JSON"):
        load(content, "t.jsonl")
    assert load(content, "t.jsonl", bad_rows="skip").text("id").to_pylist() == ["a", "c"]


def test_a_cut_list_cell_costs_only_itself():
    cell = json.dumps([{"id": 1, "name": "soup"}, {"id": 2, "name": "stew"}])
    recipe = """tables.t.path = "t.tsv"
    edges.e = {table = "t", source = {type = "film", column = "id"}, target = {type = "word", column = "words", split = ","}}"""
    graph, notes = build(recipe, {"t.tsv": f"id\twords\na\t{cell}\nb\t{cell[:30]}\nc\t[]\n"})
    assert pairs(graph, "e") == [("a", "soup"), ("a", "stew")]
    assert "not a whole list, taken as missing: 1 (such as t.tsv, row 3)" in notes


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1.5 #DIV/0! 7.235E+01", [1.5, np.nan, 72.35]),
        ("7.235E+01 1.100E+00", [72.35, 1.1]),
        ("5m 300k 1.2m 800", [5e6, 3e5, 1.2e6, 800]),
        ("$5m $20", [5e6, 20]),
        ("5m 1.2m", [5, 1.2]),
    ],
)
def test_numbers_in_a_column(cells, values):
    table = load("id;size\n" + "".join(f"x;{cell}\n" for cell in cells.split()))
    np.testing.assert_allclose(table.numbers("size", strict=True), values)


def test_thousands_beside_an_unknown_unit_are_refused():
    with pytest.raises(AgheError, match="another unit"):
        load("id,size\na,300k\nb,5t\n").numbers("size")


def test_a_row_of_too_many_cells_is_refused():
    with pytest.raises(AgheError, match="more than 50,000 cells"):
        load(text_of(ROWS) + "," * 60_000)


def workbook(**cells):
    book = openpyxl.Workbook()
    for row in [["id", "title", "brand"], *ROWS]:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_far_off_note_in_a_workbook_costs_little(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SHEET_CELLS", 200_000)
    assert load(workbook(XFD30000="note"), "t.xlsx").text("id").drop_null().to_pylist() == [row[0] for row in ROWS]
    with pytest.raises(AgheError, match="more than 200,000 cells"):
        load(workbook(**{f"XFD{row}": "note" for row in range(10, 30)}), "t.xlsx")


def test_a_cut_sheet_is_refused():
    with zipfile.ZipFile(io.BytesIO(workbook())) as whole, zipfile.ZipFile(cut := io.BytesIO(), "w") as archive:
        for name in whole.namelist():
            archive.writestr(name, whole.read(name)[: -200 if "sheet1" in name else None])
    with pytest.raises(AgheError, match="damaged"):
        load(cut.getvalue(), "t.xlsx")


@pytest.mark.parametrize("nested", [False, True])
def test_a_parquet_dictionary_is_measured_before_it_is_unpacked(nested):
    def saved(length):
        cells = pa.DictionaryArray.from_arrays(np.arange(60_000).clip(max=1), ["a", "x" * length])
        column = pa.ListArray.from_arrays(np.arange(60_001), cells) if nested else cells
        others = pa.array([str(number) for number in range(60_000)])
        pq.write_table(pa.table({"id": others, "text": column}), file := io.BytesIO(), store_schema=False)
        return file.getvalue()

    with pytest.raises(AgheError, match="more than 2 GB"):
        load(saved(90_000), "t.parquet")
    assert load(saved(2), "t.parquet").text("text")[-1].as_py() == "xx"
