import pyarrow as pa
import pytest
from helpers import build, pairs

from aghe.io.tables.text import TEXT

SHOP = """
tables.orders.path = "orders.csv"
tables.items.path = "items.csv"
edges.bought = {table = "orders", source = {type = "user", column = "user"}, target = {type = "item", column = "item"}}
[nodes.item]
table = "items"
id = "id"
"""


def shop(orders, items="1 2", recipe=SHOP):
    files = {"orders.csv": f"user,item {orders}", "items.csv": f"id {items}"}
    return build(recipe, {name: text.replace(" ", "\n") for name, text in files.items()})


def test_whole_numbers_meet_with_or_without_a_point():
    graph, _ = shop("17850.0,1.0 17850,2 7.5,2.00", items="1 2.0")
    assert pairs(graph, "bought") == [("17850.0", "1"), ("17850.0", "2"), ("7.5", "2")]
    assert shop("17850.0,1 3.0,2")[0].nodes["user"].ids.to_pylist() == ["17850", "3"]
    assert graph.nodes["user"].rows_of(pa.array(["17850", "7", "017850"], TEXT)).tolist() == [0, -1, -1]


def test_they_meet_in_a_join():
    recipe = SHOP.replace(
        "tables.items",
        'tables.orders.join = {table = "items", on = "item", to = "id", columns = "brand"}\ntables.items',
    )
    files = {"orders.csv": "user,item\nu,1.0\n", "items.csv": "id,brand\n1,Acme\n"}
    graph, _ = build(recipe.replace('type = "item", column = "item"', 'type = "brand", column = "brand"'), files)
    assert pairs(graph, "bought") == [("u", "Acme")]


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ("0012", 'leading zeros, which spreadsheets drop, such as "0012" and "12". Set nodes.item.pad_ids = true'),
        ("AB", "only by letter case"),
        ("9.78E+12", "A spreadsheet has rounded ids"),
        ("zz", "that is 50% of its edges"),
    ],
)
def test_dropped_links_come_with_cause_and_remedy(item, cause):
    assert cause in shop(f"u,1 u,{item}", items="1 12 ab")[1]


def test_lost_zeros_can_be_made_up():
    graph, _ = shop("u,0012 u,7 u,007 u,34", items="12 7 007 034", recipe=SHOP + "pad_ids = true")
    assert [item for _, item in pairs(graph, "bought")] == ["12", "7", "007", "034"]


def test_nan_is_a_user_only_among_handles():
    assert shop("ann,1 nan,1 bigpan,2")[0].nodes["user"].ids.to_pylist() == ["ann", "nan", "bigpan"]
    graph, notes = shop("u01,1 nan,1 u02,2")
    assert len(graph.nodes["user"]) == 2 and 'set not_missing = ["nan"]' in notes
    assert len(shop("u01,1 nan,1 u02,2", recipe='tables.orders.not_missing = "nan"' + SHOP)[0].nodes["user"]) == 3
