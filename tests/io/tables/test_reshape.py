import pytest
from helpers import build, pairs

from aghe.errors import AgheError

LINKS = """
[edges.likes]
table = "t"
source = { type = "user", column = "user" }
target = { type = "item", column = "item" }
"""


def test_melt_gives_a_row_for_each_filled_cell():
    table = '[tables.t]\npath = "t.csv"\nmelt = { keep = "user", names = "item", values = "n", skip_zeros = true }'
    graph, _ = build(table + LINKS + 'weight = "n"', {"t.csv": "user,a,b,c\nann,3,,0\nbo,,1,2\n"})
    assert pairs(graph, "likes") == [("ann", "a"), ("bo", "b"), ("bo", "c")]
    assert graph.edges["likes"].weight.tolist() == [3, 1, 2]


def test_a_new_column_cannot_take_the_name_of_a_kept_one():
    table = '[tables.t]\npath = "t.csv"\nmelt = { keep = "user", names = "item", values = "user" }'
    with pytest.raises(AgheError, match='has a column "user" already'):
        build(table + LINKS, {"t.csv": "user,a\nann,3\n"})


def test_unnest_takes_marks_only_from_a_column_that_is_marked_throughout():
    steps = 'unnest = { columns = ["past", "shown"], split = " ", into = "item", mark = "clicked", once_for = "user" }'
    files = {"t.csv": "user,past,shown\nann,a-1 b,c-0 d-1\nann,a-1 b,e-1\n"}
    graph, _ = build(f'[tables.t]\npath = "t.csv"\n{steps}{LINKS}weight = "clicked"', files)
    assert [item for _, item in pairs(graph, "likes")] == ["a-1", "b", "c", "d", "e"]
    assert graph.edges["likes"].weight.tolist() == [1, 1, 0, 1, 1]


def test_a_field_of_the_objects_in_a_cell():
    table = '[tables.t]\npath = "t.jsonl"\nderive.item = { column = "lines", field = "sku" }'
    graph, _ = build(
        table + LINKS, {"t.jsonl": '{"user": "ann", "lines": [{"sku": 7}, {"tip": 1}, {"sku": "b"}]}\n{"user": "bo"}\n'}
    )
    assert pairs(graph, "likes") == [("ann", "7"), ("ann", "b")]


def test_merged_rows_can_take_their_usual_value():
    recipe = '[tables.t]\npath = "t.csv"\n[nodes.item]\ntable = "t"\nid = "id"\nname = "title"\nmerge = "usual"'
    graph, _ = build(recipe, {"t.csv": "id,title\na,lost\na,Lamp\na,Lamp \na,\na,\na,\nb,Old\nb,New\nc,\n"})
    assert graph.nodes["item"].names.to_pylist() == ["Lamp", "New", "c"]
