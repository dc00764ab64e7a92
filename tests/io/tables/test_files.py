"""A table gives the same graph however it was saved."""

import csv
import gzip
import io
import json
import tomllib

import numpy as np
import pandas as pd
import pytest
from helpers import build, pairs
from hypothesis import given
from hypothesis import strategies as st

from aghe import AgheError, Project

RECIPE = """
tables.t = {{ path = "{path}" {more} }}
nodes.film = {{ table = "t", id = "id", name = "title", numbers = ["price"], dates = ["day"], label = "genre" }}
edges.stars = {{ table = "t", source = {{ type = "film" }}, target = {{ type = "actor", column = "cast", split = "," }} }}
"""
HEADER = "id,title,price,day,genre,cast\n"
ROWS = '007,Amélie à Noël,1234.5,2001-04-25,Comedy,"Zoë, Bo"\n7,NA,12.25,1995-12-15,Action,Bo\nx,1917,,2019-01-02,Comedy,Cy\n'
CLEAN = HEADER + ROWS
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str, "title": str}, keep_default_na=False, na_values=[""])
SEMICOLONS = FRAME.to_csv(sep=";", decimal=",", index=False)
RECORDS = [{**row, "cast": row["cast"].split(", ")} for row in json.loads(FRAME.to_json(orient="records"))]


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def check(graph):
    film = graph.nodes["film"]
    assert film.ids.to_pylist() == ["007", "7", "x"]
    assert film.names.to_pylist() == ["Amélie à Noël", "NA", "1917"]
    assert film.content["numbers"].columns.to_pydict() == {
        "price": [1234.5, 12.25, None],
        "day": [pd.Timestamp(day).timestamp() for day in FRAME.day],
    }
    assert film.labels.names().to_pylist() == ["Comedy", "Action", "Comedy"]
    assert pairs(graph, "stars") == [("007", "Zoë"), ("007", "Bo"), ("7", "Bo"), ("x", "Cy")]


def read(content, path="t.csv", more=""):
    return build(RECIPE.format(path=path, more=more), {path: content})[0]


TEXTS = {
    "clean": CLEAN,
    "windows": FRAME.assign(note="très drôle").to_csv(index=False, lineterminator="\r\n").encode("cp1252"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": FRAME.to_csv(sep="\t", index=False).encode("utf-16"),
    "semicolons and decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234,5", "1.234,5"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "pipes": FRAME.to_csv(sep="|", index=False),
    "double colons": FRAME.to_csv(sep="\t", index=False).replace("\t", "::"),
    "title above": "My films,,,,,\n,,,,,\n" + CLEAN,
    "details above": "Exported: today\nBy: me, again\n\n" + CLEAN,
    "empty rows": HEADER + "\n" + ROWS.replace("\n", "\n  \n") + ",,,,,\n",
    "stray spaces": "id , title, price ,day,genre,cast\n" + ROWS.replace(",", " , ").replace("Noël", "Noël\u00a0"),
    "no-break spaces": CLEAN.replace(" à ", "\u00a0à\u00a0"),
    "letter case": HEADER.upper() + ROWS.replace("Comedy,Cy", "COMEDY,Cy"),
    "backslash N": CLEAN.replace("1917,,", "1917,\\N,"),
    "n/a": CLEAN.replace("1917,,", "1917,n/a,"),
    "thousands and units": CLEAN.replace("1234.5", '"1,234.5 min"').replace("12.25", "12.25 min"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("12.25", "$12.25"),
    "day first": CLEAN.replace("2001-04-25", "25/04/2001")
    .replace("1995-12-15", "15.12.95")
    .replace("2019-01-02", "2/1/2019"),
    "month first": CLEAN.replace("2001-04-25", "4/25/2001")
    .replace("1995-12-15", "Dec 15 1995")
    .replace("2019-01-02", "1/2/19"),
    "separate accents": CLEAN.replace("é", "e\u0301").replace("ë", "e\u0308"),
    "totals row": CLEAN + "Total,,1246.75,,,\n",
    "header repeated": HEADER + ROWS.replace("\nx,", "\n" + HEADER + "x,"),
    "pandas index": FRAME.to_csv(),
    "trailing separators": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("case", TEXTS)
def test_text_files(case):
    check(read(TEXTS[case]))


FORMATS = {
    "t.csv.gz": gzip.compress(CLEAN.encode()),
    "t.parquet": saved(FRAME.assign(day=pd.to_datetime(FRAME.day), cast=FRAME.cast.str.split(", ")).to_parquet),
    "t.XLSX": saved(lambda file: FRAME.assign(day=pd.to_datetime(FRAME.day)).to_excel(file, startrow=2, index=False)),
    "t.json": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"count": 3, "data": RECORDS}),
    "t.jsonl.gz": gzip.compress("\n".join(map(json.dumps, RECORDS)).encode()),
    "lists.csv": pd.DataFrame(RECORDS).to_csv(index=False),
}


@pytest.mark.parametrize("path", FORMATS)
def test_other_formats(path):
    check(read(FORMATS[path], path))


@pytest.mark.parametrize("path", ["parts", "parts/*.csv"])
def test_parts_are_stacked_by_column_name(path):
    files = {"parts/a.csv": FRAME[:2].to_csv(index=False), "parts/b.csv": FRAME.iloc[2:, ::-1].to_csv(index=False)}
    check(build(RECIPE.format(path=path, more=""), files | {"parts/_SUCCESS": ""})[0])


def test_the_csv_modules_limit_is_left_as_it_was():
    before = csv.field_size_limit()
    assert len(read(TEXTS["stray spaces"].replace("1917", "x" * 200_000)).nodes["film"].names[2].as_py()) == 200_000
    assert csv.field_size_limit() == before


def test_no_header():
    check(read(ROWS, more=', columns = ["id", "title", "price", "day", "genre", "cast"]'))


def test_frames():
    recipe = {"name": "x", **tomllib.loads(RECIPE.format(path="unused", more=""))}
    check(Project.build(recipe, frames={"t": FRAME.set_index("id")}).graph)
    check(Project.open().graph)


def test_utf8_is_never_taken_for_a_code_page():
    graph, _ = build(
        'tables.t.path = "t"\nnodes.n = { table = "t", id = "id", name = "n" }', {"t": "id,n\n0,1970.0\n2,1836.0 €5"}
    )
    assert graph.nodes["n"].names[1].as_py() == "1836.0 €5"


def test_a_stated_encoding():
    graph = read(CLEAN.replace("Amélie à Noël", "Брат").replace("ë", "").encode("cp1251"), more=', encoding = "cp1251"')
    assert graph.nodes["film"].names[0].as_py() == "Брат"


def test_quotes_are_text_in_a_tab_file_without_quoting():
    graph, _ = build(
        'tables.t.path = "t"\nnodes.n = { table = "t", id = "id", name = "title" }',
        {"t": 'id\ttitle\n1\t"Weird" Al\n2\t"Open\n3\t12" disc\n'},
    )
    assert graph.nodes["n"].names.to_pylist() == ['"Weird" Al', '"Open', '12" disc']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.csv is empty"),
        (HEADER, "no rows of data"),
        (ROWS, "seems to have no header"),
        (CLEAN.replace("title", "titel"), r'no column "title" \(nodes.film.name\). Did you mean "titel"'),
        (CLEAN.replace('"Zoë, Bo"', "Zoë, Bo"), "t.csv, row 2 .* has 7 cells where 6"),
        (CLEAN + "y,Cut of", "t.csv, row 5 .* has 2 cells"),
        (CLEAN.replace("7,NA", '7,"NA'), "t.csv, row 3: a quote opens a cell"),
        (CLEAN.replace("12.25", "cheap"), 't.csv, row 3, column "price": "cheap" is not a number'),
        (CLEAN.replace("12.25", "2 h").replace("1234.5", "90 min"), "row 3.* in another unit"),
        (CLEAN.replace("12.25", '"12,25"'), "decimal mark"),
        (SEMICOLONS.replace("1234,5", "1.234").replace("12,25", "12"), "row 2.* thousands or a fraction"),
        (CLEAN.replace("2001-04-25", "01/02/2001"), "row 2.* day or the month first"),
        (CLEAN.replace("2001-04-25", "soon"), '"soon" is not a date'),
        (CLEAN.replace("Action", "NA"), "row 3.* a class or a gap"),
        (CLEAN.replace("day,", "title,"), 'two columns called "title"'),
    ],
)
def test_what_cannot_be_read_is_named(content, message):
    with pytest.raises(AgheError, match=message):
        read(content)


@pytest.mark.parametrize("path", ["t.parquet", "t.xlsx", "t.csv.gz", "t.json"])
def test_a_cut_off_file_is_refused(path):
    content = FORMATS[path.replace("xlsx", "XLSX")]
    with pytest.raises(AgheError, match=path):
        read(content[: len(content) // 2], path)


def test_a_few_stray_cells_in_a_feature_are_counted():
    rows = "".join(f"{n},{'PG' if n == 7 else 1900 + n}\n" for n in range(100))
    graph, notes = build('tables.t.path = "t"\nnodes.n = { table = "t", numbers = "year" }', {"t": "id,year\n" + rows})
    assert np.flatnonzero(~graph.nodes["n"].content["numbers"].filled()).tolist() == [7]
    assert '"PG" in t, row 9' in notes


@given(
    st.lists(st.text('ab ,;"\n\t|é中', min_size=1).map(lambda text: f"x{text}x"), min_size=2, max_size=6),
    st.sampled_from(",;\t|"),
)
def test_whatever_pandas_writes_is_read_back(titles, separator):
    content = pd.DataFrame({"id": range(len(titles)), "title": titles}).to_csv(sep=separator, index=False)
    graph, _ = build('tables.t.path = "t"\nnodes.n = { table = "t", id = "id", name = "title" }', {"t": content})
    assert graph.nodes["n"].names.to_pylist() == titles
