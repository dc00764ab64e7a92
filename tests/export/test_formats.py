import csv
import json
import re
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from helpers import pairs, working_in

from aghe import Project
from aghe.export.formats import FORMATS

NAMES = ['say "hi"', "tab\there", "two\nlines", "商品 Ü", "=1+1", "@SUM(A1)", "NA", "<b&>"]
IDS = ["007", "NA", "a b", '"q', "-x", *map(str, range(100, 155))]


def frames(test_items=None):
    rng = np.random.default_rng(0)
    items = pd.DataFrame(
        {"id": IDS, "title": (NAMES * 8)[:60], "kind": ["a", "b", None] * 20, "maker": rng.integers(9, size=60)}
    )
    buys = pd.DataFrame(
        [(f"u{u}", IDS[i], t + 1, t) for u in range(30) for t, i in enumerate(rng.permutation(50)[:10])],
        columns=["user", "item", "stars", "time"],
    )
    if test_items:
        buys.loc[buys.time == 9, "item"] = test_items
    return {"items": items, "buys": buys}


def build(workspace="w", **options):
    recipe = {
        "name": "shop",
        "text": {"encoder": "tfidf"},
        "full": {"dim": 16},
        "retrieval": {"dim": 16, "max_steps": 10},
        "recommend": {"relation": "bought"},
        "nodes": {"item": {"table": "items", "id": "id", "name": "title", "text": "title", "label": "kind"}},
        "edges": {
            "bought": {
                "table": "buys",
                "source": {"type": "user", "column": "user"},
                "target": {"type": "item", "column": "item"},
                "weight": "stars",
                "feedback": "none",
                "time": "time",
            },
            "made_by": {"table": "items", "source": {"type": "item"}, "target": {"type": "maker", "column": "maker"}},
        },
    }
    return Project.build(recipe, frames=frames(**options), workspace=workspace)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    with working_in(folder):
        project = build(folder / "w")
        project.predict()
        for name in FORMATS:
            project.export(name, out=folder / name)
    return folder


def read(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def vectors(out):
    return np.stack(pd.read_parquet(out / "parquet/nodes/item.parquet").embedding)


def test_ids_and_names_survive_every_format(out):
    expected = list(zip(IDS, (NAMES * 8)[:60], strict=True))
    graph = nx.read_graphml(out / "graphml/graph.graphml")
    assert [(name[5:], node["name"]) for name, node in graph.nodes.items() if node["node_type"] == "item"] == expected
    shared = torch.load(out / "pyg/graph.pt", weights_only=True)["_global_store"]
    ids, names = (json.loads(shared[key].numpy().tobytes()) for key in ("item_ids", "item_names"))
    assert list(zip(ids, names, strict=True)) == expected
    table = pd.read_parquet(out / "parquet/nodes/item.parquet")
    assert list(zip(table.id, table.name, strict=True)) == expected

    guarded = [(id_, f"'{name}" if name[0] in "=@" else name) for id_, name in expected]
    for path in ("npy/nodes/item/ids.csv", "recbole/shop/item_ids.csv", "sehgnn/tensors/item/ids.csv"):
        table = read(out / path)
        assert list(zip(table.id, table.name, strict=True)) == guarded
    mapping = read(out / "mmrec/shop/i_id_mapping.csv", sep="\t")
    assert list(zip(mapping.asin, mapping.name, strict=True)) == guarded[:50]


def test_no_csv_file_of_any_format_holds_a_formula(out):
    for path in out.rglob("*.csv"):
        with path.open(newline="") as file:
            rows = csv.reader(file, delimiter="\t" if "mapping" in path.name else ",")
            assert not [cell for row in rows for cell in row if cell.startswith(("=", "@"))], path


def test_source_columns_that_look_like_ours_keep_their_values():
    columns = {"embedding_old": [[1.0, 2.0], None, [3.0, 4.0]], "embedding_0": [5, 6, 7], "node_type": ["a", "b", "c"]}
    frame = pd.DataFrame({"size": [1, 2, 4], "colour": pd.Categorical(["=red", "blue", "blue"]), **columns})
    project = Project.build({"name": "x", "nodes": {"n": {"table": "t", "numbers": "size"}}}, frames={"t": frame})
    project.export(["csv", "graphml"], "features", out="out")
    table = read("out/nodes/n.csv")
    assert table.embedding_old.tolist() == ["[1.0, 2.0]", "", "[3.0, 4.0]"] and table.colour[0] == "'=red"
    assert table.source_embedding_0.tolist() == ["5", "6", "7"]
    np.testing.assert_array_equal(table.embedding_0.astype(np.float32), project.embed("features")["n"][:, 0])
    nodes = nx.read_graphml("out/graph.graphml").nodes.values()
    assert [(node["node_type"], node["source_node_type"]) for node in nodes] == [("n", "a"), ("n", "b"), ("n", "c")]


def test_a_formula_stays_text_in_csv(out):
    table = read(out / "csv/nodes/item.csv")
    assert table.id.tolist() == IDS
    assert (
        table.name[:8].tolist()
        == table.title[:8].tolist()
        == [f"'{name}" if name[0] in "=@" else name for name in NAMES]
    )
    np.testing.assert_array_equal(table.filter(like="embedding_").astype(np.float32), vectors(out))


def test_every_format_has_the_same_vectors_and_the_predictions(out):
    np.testing.assert_array_equal(np.load(out / "npy/nodes/item/embedding.npy"), vectors(out))
    graph = nx.read_graphml(out / "graphml/graph.graphml")
    np.testing.assert_array_equal(np.array(graph.nodes["item:007"]["embedding"].split(), np.float32), vectors(out)[0])
    assert sum(edge.get("predicted", False) for *_, edge in graph.edges(data=True)) == 300
    predicted = pd.read_parquet(out / "parquet/edges/predicted_bought.parquet")
    assert (
        predicted.predicted.all()
        and predicted.merge(pd.read_parquet(out / "parquet/edges/bought.parquet"), on=["source", "target"]).empty
    )
    assert pd.read_parquet(out / "parquet/nodes/user.parquet").cluster.notna().all()
    for name in ("npy", "csv", "recbole", "mmrec"):
        assert list((out / name).rglob("predicted_bought*"))


@pytest.mark.parametrize("name", sorted(set(FORMATS) - {"recbole", "mmrec"}))
def test_the_data_cards_code_loads_the_export(out, name, monkeypatch):
    monkeypatch.chdir(out / name)
    card, scope = Path(f"data-card-{name}.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], scope)
    assert "item: 60" in card and any(
        len(scope.get(loaded, ())) for loaded in ("nodes", "vectors", "data", "graph", "tensors")
    )


def test_tensors_are_named_by_metapath(out):
    index = json.loads((out / "sehgnn/tensors/item/index.json").read_text())
    assert [entry["metapath"] for entry in index] == [[], ["rev_bought", "bought"], ["made_by", "rev_made_by"]]


def test_mmrec_meets_its_loaders_rules(out):
    inter, config = (
        pd.read_csv(out / "mmrec/shop/shop.inter", sep="\t"),
        yaml.safe_load((out / "mmrec/shop.yaml").read_text()),
    )
    assert (
        list(inter.columns) == ["userID", "itemID", "rating", "timestamp", "x_label"]
        and config["field_separator"] == "\t"
    )
    assert inter.x_label.value_counts().to_dict() == {0: 240, 1: 30, 2: 30}
    assert inter.groupby("x_label").timestamp.max().tolist() == [7, 8, 9]
    features = np.load(out / "mmrec/shop" / config["text_feature_file"])
    assert (
        len(features) == inter.itemID.max() + 1 == inter.itemID.nunique() and np.linalg.norm(features, axis=1).min() > 0
    )


def test_mmrecs_user_graph_counts_training_items_in_common_and_needs_no_particular_numpy(out):
    folder = out / "mmrec/shop"
    path = folder / yaml.safe_load((folder / "mmrec.yaml").read_text())["user_graph_dict_file"]
    items = pd.read_csv(folder / "shop.inter", sep="\t").query("x_label == 0").groupby("userID").itemID.agg(set)
    graph = np.load(path, allow_pickle=True).item()
    assert list(graph) == list(range(30)) and b"core" not in path.read_bytes()
    for user, (others, counts) in graph.items():
        shared = {other: len(items[user] & items[other]) for other in items.index if other != user}
        assert dict(zip(others, counts, strict=True)) == {other: count for other, count in shared.items() if count}
        assert counts == sorted(counts, reverse=True)


def test_interactions_are_in_each_users_order_of_time(out):
    inter = pd.read_csv(out / "recbole/shop/shop.train.inter", sep="\t")
    assert inter.groupby("user_id:token")["timestamp:float"].agg(list).tolist() == [list(range(8))] * 30


def test_both_benchmarks_fit_in_one_folder_and_the_card_counts_their_parts():
    build().export(["recbole", "mmrec"], out="out")
    assert "load_col" in yaml.safe_load(Path("out/shop/recbole.yaml").read_text())
    assert "inter_file_name" in yaml.safe_load(Path("out/shop/mmrec.yaml").read_text())
    assert "train 240 (80%), valid 30 (10%), test 30 (10%)" in Path("out/data-card-mmrec.md").read_text()


def test_a_dated_log_is_cut_at_one_moment_for_everyone():
    rng = np.random.default_rng(0)
    days = rng.integers(100, size=3000) + np.repeat(rng.integers(30, size=300), 10)
    buys = pd.DataFrame({"user": np.arange(3000) // 10, "item": rng.integers(80, size=3000), "day": 20_000 + days})
    ends = {"source": {"type": "user", "column": "user"}, "target": {"type": "item", "column": "item"}}
    recipe = {
        "name": "log",
        "retrieval": {"dim": 8, "steps": 2},
        "recommend": {"relation": "bought"},
        "edges": {"bought": {"table": "buys", "time": "day", **ends}},
    }
    Project.build(recipe, frames={"buys": buys}).export("recbole", out="out", composition="retrieval")
    train, valid, test = (
        pd.read_csv(f"out/log/log.{part}.inter", sep="\t")["timestamp:float"] for part in ("train", "valid", "test")
    )
    assert train.max() < valid.min() and valid.max() < test.min()


def test_recbole_files_are_plain_tokens(out):
    config = yaml.safe_load((out / "recbole/shop.yaml").read_text())
    for suffix, fields in config["load_col"].items():
        path = out / f"recbole/shop/shop.{'train.inter' if suffix == 'inter' else suffix}"
        table = pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE)
        assert [name.split(":")[0] for name in table.columns] == fields and len(table) and table.notna().all(axis=None)


def test_a_benchmarks_vectors_have_not_seen_its_test_links():
    def item_vectors(name, all_links=False, **options):
        build(name, **options).export("recbole", out=f"{name}-out", all_links=all_links)
        return Path(f"{name}-out/shop/shop.itememb").read_text()

    assert (
        item_vectors("a") == item_vectors("b", test_items="154") != item_vectors("b", all_links=True, test_items="154")
    )


def test_float16():
    build().export(["npy", "parquet", "pyg"], out="out", float16=True)
    assert (
        np.load("out/nodes/item/embedding.npy").dtype
        == pd.read_parquet("out/nodes/item.parquet").embedding[0].dtype
        == np.float16
    )
    assert torch.load("out/graph.pt")["item"]["x"].dtype == torch.float16


@pytest.mark.parametrize(("name", "path"), [("parquet", "."), ("pyg", "graph.pt")])
def test_an_export_reads_back_as_the_same_graph_and_vectors(out, name, path):
    original = build().graph
    graph = Project.build({"name": "again", "graph": {"format": name, "path": path}}, data=out / name).graph
    assert graph.schema == original.schema
    for relation, edges in original.edges.items():
        assert pairs(graph, relation) == pairs(original, relation)
        np.testing.assert_array_equal(graph.edges[relation].weight, edges.weight)
        np.testing.assert_array_equal(graph.edges[relation].time, edges.time)
    item = graph.nodes["item"]
    assert item.names.equals(original.nodes["item"].names) and item.labels.names().equals(
        original.nodes["item"].labels.names()
    )
    np.testing.assert_array_equal(item.content["vectors"].columns["vector"].to_pylist(), vectors(out))
