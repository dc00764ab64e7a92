import tomllib
from pathlib import Path

import pandas as pd
import pytest
from helpers import pairs, write_files

from aghe.build.build import build_graph
from aghe.errors import AgheError
from aghe.io.tables.additions import Addition
from aghe.io.tables.formats import read_frame
from aghe.io.tables.prepare import Tables
from aghe.recipe.load import validate

ITEMS = "id,title,brand,price\na,Kettle,Acme,5\nb,Pan,Bolt,7.5\n"
SHOP = """
[tables.items]
path = "items.csv"
[nodes.item]
table = "items"
id = "id"
name = "title"
numbers = "price"
[edges.made_by]
table = "items"
source = {type = "item"}
target = {type = "brand", column = "brand", split = "|"}
"""
ORDERS = """
[tables.orders]
path = "orders.csv"
[edges.bought]
table = "orders"
source = {type = "user", column = "user"}
target = {type = "item", column = "item"}
time = "day"
"""
FIRST, SECOND = Path("00001-new.csv"), Path("00003-more.csv")


def with_keys(keys):
    return SHOP.replace('path = "items.csv"', f'path = "items.csv"\n{keys}')


def build(recipe, files, frames=None, **additions):
    write_files(files)
    tables = Tables(validate({"name": "test", **tomllib.loads(recipe)}), Path.cwd(), frames or {}, additions=additions)
    return build_graph(tables), tables


def names(graph):
    return dict(zip(graph.nodes["item"].ids.to_pylist(), graph.nodes["item"].names.to_pylist(), strict=True))


def test_the_table_wins_and_retired_rows_stay_out():
    files = {"items.csv": ITEMS, FIRST: "id,title,brand\nb,Old pan,Cog\nc,Pot,Cog\nd,Jug,Acme\n"}
    graph, tables = build(SHOP, files, items=[Addition(FIRST, retired=frozenset({1}))])
    assert names(graph) == {"a": "Kettle", "b": "Pan", "d": "Jug"}
    assert pairs(graph, "made_by") == [("a", "Acme"), ("b", "Bolt"), ("d", "Acme")]
    assert tables.superseded == {FIRST: [0]} and tables.added_ids == {FIRST: {"d": [2]}}


def test_a_row_that_the_table_filters_out_still_wins():
    files = {"items.csv": ITEMS, FIRST: "id,title,price\nb,Old pan,1\n"}
    graph, tables = build(with_keys('keep = {column = "price", max = 6}'), files, items=[Addition(FIRST)])
    assert names(graph) == {"a": "Kettle"} and tables.superseded == {FIRST: [0]}


def test_without_an_id_column_added_ids_outlast_the_tables_growth():
    recipe = SHOP.replace('id = "id"\n', "")
    files = {"items.csv": ITEMS, SECOND: "title,brand,price\nPot,,3.50\nJug,Cog,4\n"}
    graph, _ = build(recipe, files, items=[Addition(SECOND, new=True)])
    assert names(graph) == {"0": "Kettle", "1": "Pan", "added-3-1": "Pot", "added-3-2": "Jug"}
    graph, tables = build(recipe, {"items.csv": ITEMS + "c,Cup,Acme,1\nd,Pot,Bolt,3.5\n"}, items=[Addition(SECOND)])
    assert names(graph) == {"0": "Kettle", "1": "Pan", "2": "Cup", "3": "Pot", "added-3-2": "Jug"}
    assert ("added-3-2", "Cog") in pairs(graph, "made_by")
    assert tables.superseded == {SECOND: [0]} and tables.added_ids == {SECOND: {"added-3-2": [1]}}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("id,titel,price\nx,Pot,1\n", 'more.csv has a column "titel" that its table lacks. Did you mean "title"?'),
        ("id,title,price\n,Pot,1\n", 'has 1 row with no "id"'),
        ("title,price\nPot,1\n", 'has 1 row with no "id"'),
        ("id,price\nb,1\nc,1\nx,1\n", "in the graph already: b, c. To change an item"),
        ("id,price\nx,1\ny,99\n", "would drop 1 added row: more.csv, row 3"),
    ],
)
def test_only_a_new_addition_is_refused(rows, message):
    recipe = with_keys('keep = {column = "price", max = 50}').replace('id = "id"', 'id = "id"\nunknown = "add"')
    files = {"items.csv": ITEMS, FIRST: "id,price\nc,1\n", SECOND: rows}
    with pytest.raises(AgheError) as error:
        build(recipe, files, items=[Addition(FIRST), Addition(SECOND, new=True)])
    assert message in str(error.value)
    assert "c" in names(build(recipe, files, items=[Addition(FIRST), Addition(SECOND)])[0])


def test_an_id_that_only_edges_name_may_be_added():
    files = {"items.csv": ITEMS, "orders.csv": "user,item,day\nu,c,2024-01-05\n", FIRST: "id,title\nc,Pot\n"}
    recipe = SHOP.replace('id = "id"', 'id = "id"\nunknown = "add"') + ORDERS
    assert names(build(recipe, files, items=[Addition(FIRST, new=True)])[0])["c"] == "Pot"


def test_a_log_that_describes_its_items_takes_more_rows_of_a_known_item():
    path = Path("00001-frame.parquet")
    days = pd.to_datetime(["2024-01-05", "2024-01-06"])
    pd.DataFrame({"user": ["u", "u"], "item": ["a", "a"], "day": days}).to_parquet(path)
    recipe = ORDERS + '[nodes.item]\ntable = "orders"\nid = "item"'
    graph, tables = build(recipe, {"orders.csv": "user,item,day\nu,a,5 Jan 2024\n"}, orders=[Addition(path, new=True)])
    assert len(graph.edges["bought"]) == 2 and tables.superseded == {path: [0]}


@pytest.mark.parametrize("way", ["alike", "plain", "frame"])
def test_an_addition_need_not_be_written_as_its_table_is(way):
    path = Path("00001-frame.parquet") if way == "frame" else FIRST
    if way == "frame":
        pd.DataFrame({"id": ["c"], "title": ["Ковш"], "brand": [["A", "C"]], "price": [1.125]}).to_parquet(path)
    elif way == "alike":
        path.write_bytes("c#Ковш#A|C#1,125\n".encode("cp1251"))
    else:
        path.write_bytes('id,title,price,brand\nc,Ковш,"1,125",A|C\n'.encode())
    recipe = with_keys('separator = "#"\nencoding = "cp1251"\ncolumns = ["id", "title", "brand", "price"]')
    graph, _ = build(recipe, {"items.csv": "a#Чайник#A|B#7,5\n".encode("cp1251")}, items=[Addition(path, new=True)])
    assert names(graph) == {"a": "Чайник", "c": "Ковш"}
    assert pairs(graph, "made_by") == [("a", "A"), ("a", "B"), ("c", "A"), ("c", "C")]
    assert graph.nodes["item"].source["price"].to_pylist() == [7.5, 1.125]


def test_frames_absent_tables_and_tables_with_totals_take_additions():
    added = [Addition(FIRST, new=True)]
    write_files({FIRST: "id,title\nc,Pot\n"})
    assert names(build(with_keys("optional = true"), {}, items=added)[0]) == {"c": "Pot"}
    frame = read_frame(pd.DataFrame({"id": [1], "title": ["Pan"], "brand": ["Acme"], "price": [2.0]}))
    assert names(build(SHOP, {}, {"items": frame}, items=added)[0]) == {"1": "Pan", "c": "Pot"}
    assert list(names(build(SHOP, {"items.csv": ITEMS + "Total,,,12.5\n"}, items=added)[0])) == ["a", "b", "c"]


def test_a_skipped_row_of_an_addition_is_named():
    files = {"items.csv": ITEMS, FIRST: "id,title\nc,Pot\nd,Jug, tall\ne,Cup\n"}
    graph, tables = build(with_keys('bad_rows = "skip"'), files, items=[Addition(FIRST, new=True)])
    assert list(names(graph)) == ["a", "b", "c", "e"]
    assert {"about": FIRST.name, "text": "1 bad row left out: row 3"} in tables.notes.entries
