from pathlib import Path

import numpy as np
import pytest
from helpers import build, graph_of, pairs

from aghe import AgheError
from aghe.store.graphs import load_graph, save_graph

FILES = {
    "films.csv": "id,title,genres,star1,star2,year,part,link\n"
    "a,Alpha,Crime|Drama|Action,Ann,Bob,,train,/t/t1/\n"
    "b,Beta,Action,Bob,N/A,1990,test,/t/t2/\n"
    "a,Again,Action,Ann,Cy,1980,train,/t/t1/\n"
    ",No id,Drama,Dee,,1970,,\n"
    "c,Gamma,Horror,,,2000,val,/t/t1/\n",
    "plots.csv": "key,plot\nt1,One\nt1,Twice\n",
    "views.csv": "user,film,count,time\nu,a,1,5\nu,a,1,5\nu,a,1,6\nv,zzz,1,7\nw,b,,8\n",
}
FILMS = """
[tables.films]
path = "films.csv"
derive.key = { column = "link", pattern = 't\\d' }
join = { table = "plots", on = "key", columns = ["plot"] }
[tables.plots]
path = "plots.csv"
optional = true
[tables.views]
path = "views.csv"
[edges.stars]
table = "films"
source = { type = "film" }
target = { type = "actor", columns = ["star1", "star2"] }
[edges.saw]
table = "views"
source = { type = "user", column = "user" }
target = { type = "film", column = "film" }
weight = "count"
time = "time"
[nodes.film]
table = "films"
id = "id"
name = "title"
group = "key"
given_split = "part"
text = ["title", "plot"]
numbers = ["year"]
label = { column = "genres", split = "|", classes = ["Action", "Drama"] }
"""


def test_repeated_ids_merge_and_the_first_filled_cell_wins():
    graph, notes = build(FILMS, FILES)
    film = graph.nodes["film"]
    assert film.names.to_pylist() == ["Alpha", "Beta", "Gamma"]
    assert film.content["numbers"].columns["year"].to_pylist() == [1980, 1990, 2000]
    assert film.content["text"].columns["text"].to_pylist() == ["Alpha. One", "Beta", "Gamma. One"]
    assert film.labels.names().to_pylist() == ["Drama", "Action", None]
    assert film.groups[0] == film.groups[2] != film.groups[1]
    assert film.given_split.tolist() == [0, 2, 1]
    for note in (
        "same id: 1 (such as a)",
        "no id: 1 (such as films.csv, row 5)",
        "label differs from the first, which is kept: 1",
    ):
        assert note in notes


def test_edges_keep_weights_and_times_and_count_what_is_dropped():
    graph, notes = build(FILMS, FILES)
    assert pairs(graph, "stars") == [("a", "Ann"), ("a", "Bob"), ("b", "Bob"), ("a", "Cy")]
    assert pairs(graph, "saw") == [("u", "a"), ("u", "a"), ("w", "b")]
    assert graph.edges["saw"].time.tolist() == [5, 6, 8]
    assert graph.edges["saw"].weights().tolist() == [1, 1, 1]
    assert graph.nodes["user"].ids.to_pylist() == ["u", "w"]
    assert "saw: edges dropped for an unknown film: 1 (such as zzz)" in notes
    assert "saw: repeats of an edge merged into it: 1" in notes
    assert graph.isolated("film").tolist() == [False, False, True]


def test_unknown_nodes_can_be_added():
    film = build(FILMS + 'unknown = "add"', FILES)[0].nodes["film"]
    assert film.ids.to_pylist() == ["a", "b", "c", "zzz"]
    assert film.labels.known.tolist() == [True, True, False, False]
    assert film.content["text"].filled().tolist() == [True, True, True, False]


def test_an_optional_table_may_be_absent():
    graph, notes = build(FILMS, {name: text for name, text in FILES.items() if name != "plots.csv"})
    assert graph.nodes["film"].content["text"].columns["text"][0].as_py() == "Alpha"
    assert "plots.csv: not found" in notes


def test_filters():
    keep = 'keep = ["star1", { column = "year", min = 1975 }, { column = "genres", matches = "^Act" }]\n[tables.plots]'
    assert build(FILMS.replace("[tables.plots]", keep), FILES)[0].nodes["film"].names.to_pylist() == ["Beta", "Again"]


def test_several_labels():
    labels = build(FILMS.replace("classes =", "multilabel = true, classes ="), FILES)[0].nodes["film"].labels
    assert labels.names().to_pylist() == [["Action", "Drama"], ["Action"], []]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("u,a,1,6", "u,a,-2,6", 'views.csv, row 4, column "count": "-2" is negative'),
        (",a,", ",A,", None),
        ("w,b,,8", "w,b,x,8", "row 6"),
    ],
)
def test_bad_edges_are_refused(old, new, message):
    views = FILES["views.csv"].replace(old, new).replace(",b,", ",b," if message else ",B,")
    with pytest.raises(AgheError, match=message or "Ids are compared as text"):
        build(FILMS.replace('time = "time"', 'time = "time"\nfeedback = "none"'), FILES | {"views.csv": views})


LEAKS = {
    "text": [('text = ["title"', 'text = ["GENRES"')],
    "categories": [('numbers = ["year"]', 'categories = ["genres"]')],
    "edge": [('["star1", "star2"]', '["genres"]')],
    "derived": [
        ("derive.key", 'derive.first = { column = "genres", pattern = "[A-Z]" }\nderive.key'),
        ('"title", "plot"]', '"first"]'),
    ],
    "joined by it": [('on = "key"', 'on = "genres", to = "key"')],
    "image": [('numbers = ["year"]', 'image = "icons/{genres}.png"')],
    "second name": [
        ('[edges.stars]\ntable = "films"', '[tables.again]\npath = "./films.csv"\n[edges.stars]\ntable = "again"'),
        ('{ type = "film" }', '{ type = "film", column = "id" }'),
        ('["star1", "star2"]', '["genres"]'),
    ],
}


@pytest.mark.parametrize("way", LEAKS)
def test_the_label_cannot_feed_the_graph(way):
    recipe = FILMS
    for old, new in LEAKS[way]:
        recipe = recipe.replace(old, new)
    with pytest.raises(AgheError, match='The label\'s column "genres" also feeds'):
        build(recipe, FILES)


def test_a_label_joined_by_id_is_no_leak():
    recipe = FILMS.replace('on = "key"', 'on = "id", to = "key"').replace('"title", "plot"]', '"title"]')
    graph, _ = build(
        recipe[: recipe.index("label =")] + 'label = "plot"', FILES | {"plots.csv": "key,plot\na,x\nb,y\n"}
    )
    assert graph.nodes["film"].labels.values.tolist() == [0, 1, -1]


def test_vectors_come_in_by_id():
    np.save("v.npy", np.array([[3, 4], [9, 9], [1, 2]]))
    files = {"t.csv": 'id,v\na,"[0.5, 1]"\nb,\nc,2 3\n', "ids.txt": "c\r\nother\r\na\r\n"}
    recipe = 'tables.t.path = "t.csv"\nnodes.n = { table = "t", id = "id", vectors = ["v", { path = "v.npy", ids = "ids.txt" }] }'
    content = build(recipe, files)[0].nodes["n"].content
    assert content["vectors"].columns["vector"].to_pylist() == [[0.5, 1], None, [2, 3]]
    assert content["vectors_2"].columns["vector"].to_pylist() == [[1, 2], None, [3, 4]]
    with pytest.raises(AgheError, match=r"shape \(3, 2\), and ids.txt has 1 ids"):
        build(recipe, {"ids.txt": "a"})


def test_a_graph_is_stored_whole():
    graph, _ = build(FILMS.replace("classes =", "multilabel = true, classes ="), FILES)
    outline = save_graph(graph, Path("one"))
    loaded = load_graph(Path("one"), outline)
    assert save_graph(loaded, Path("two")) == outline
    assert loaded.nodes["film"].source.equals(graph.nodes["film"].source)
    assert pairs(loaded, "saw") == pairs(graph, "saw")


def test_heavy_tailed_weights_are_damped_and_ratings_are_not():
    def ratio(weights):
        graph = graph_of({"u": 1, "i": 3}, r=("u", "i", [(0, 0), (0, 1), (0, 2)], weights))
        row = graph.adjacency(graph.schema.steps[0]).toarray()[0]
        return row[2] / row[1]

    assert ratio([1, 2, 5]) == pytest.approx(2.5)
    assert ratio([1, 2, 20_000]) == pytest.approx(np.log1p(10_000) / np.log(2))


def test_a_view_without_some_edges_leaves_the_graph_as_it_was():
    graph = graph_of({"u": 2, "i": 2}, r=("u", "i", [(0, 0), (1, 1)]), s=("u", "u", [(0, 1)]))
    step = graph.schema.steps[1]
    before, view = graph.adjacency(step).toarray(), graph.without({"r": np.array([True, False])})
    assert view.adjacency(step).toarray().tolist() == [[0, 0], [0, 1]]
    assert (graph.adjacency(step).toarray() == before).all()
    assert view.edges["s"] is graph.edges["s"]


def test_a_filters_note_says_why_rows_went():
    recipe = 'tables.t = { path = "t.csv", keep = ["title", { column = "id", min = 2 }] }\nnodes.n = { table = "t", id = "id" }'
    _, notes = build(recipe, {"t.csv": "id,title\n1,pan\n2,\n3,pot\n"})
    assert 'rows dropped for an empty "title": 1' in notes and 'rows dropped by the filter on "id": 1' in notes
