"""`similar` and `search` as a user calls them."""

import numpy as np
import pandas as pd
import pytest
from helpers import cli, cli_json, write_files

from aghe import AgheError, Project
from aghe.search import index, quantised

RECIPE = """
name = "shop"
text = { encoder = "tfidf", autoencoder = false }
tables.items.path = "items.csv"
recommend.available = "not hidden"

[nodes.item]
table = "items"
id = "id"
name = "title"
group = "model"
text = "title"
"""


def write_shop():
    """Twelve models of sock and twelve of kettle, each in three colours. Model 11 of each is hidden."""
    rows = ["id,title,model,brand,price,hidden"]
    for kind, words in (("sock", "warm wool sock"), ("kettle", "steel tea kettle")):
        for model in range(12):
            for colour in ("red", "green", "blue"):
                name = f"{kind}{model}"
                rows.append(
                    f"{name}-{colour},{colour} {words} {name},{name},brand{model % 4},{10 * model},{model == 11}"
                )
    write_files({"aghe.toml": RECIPE, "items.csv": "\n".join(rows)})
    cli("build-graph")
    cli("embed", "--composition", "features")


def models(ids):
    return [one.partition("-")[0] for one in ids]


def test_lists_have_each_model_once_and_neither_the_nodes_own_nor_a_hidden_one():
    write_shop()
    everyone = Project.open().similar(k=15)
    assert len(everyone) == 72 * 15
    for source, found in everyone.groupby("source"):
        assert len({*models(found.target), *models([source])}) == 16
    assert not everyone.target.str.contains("11").any()
    alone = Project.open().similar("sock3-red", k=15)
    assert sorted(models(alone.target[:10])) == sorted(f"sock{model}" for model in range(11) if model != 3)
    assert len(Project.open().similar("sock3-red", k=1000)) == 21


def test_the_rules_hold_in_both_commands():
    write_shop()
    rules = ["--where", "price < 60", "--max-per", "brand=1"]
    for command in (["similar", "sock0-red"], ["search", "wool sock"]):
        found = models(row["target"] for row in cli_json(*command, *rules)["results"])
        assert sorted(int(name.removeprefix("sock")) % 4 for name in found) == [0, 1, 2, 3]
        assert all(int(name.removeprefix("sock")) < 6 for name in found)

    write_files({"among.txt": "kettle2-blue\nkettle11-red\n"})
    found = cli_json("search", "wool sock", "--among", "among.txt")["results"]
    assert [row["target"] for row in found] == ["kettle2-blue"]
    assert len(cli_json("search", "sock", "--max-per", "model=3", "-k", 100)["results"]) == 66
    assert "No item meets" in cli("similar", "sock0-red", "--where", "price < 0").stderr
    assert "takes COLUMN=N" in cli("similar", "sock0-red", "--max-per", "brand", status=2).stderr
    with pytest.raises(AgheError, match='no column "brnd"'):
        Project.open().similar("sock0-red", max_per={"brnd": 1})


def test_a_large_index_is_trained_once_and_takes_added_items(monkeypatch):
    monkeypatch.setattr(index, "MAX_EXACT_ITEMS", 500)
    vectors = np.random.default_rng(0).normal(size=(1000, 8))
    items = pd.DataFrame({"id": range(1000), "vector": list(vectors)})
    recipe = {"name": "items", "nodes": {"item": {"table": "items", "id": "id", "vectors": "vector"}}}
    project = Project.build(recipe, frames={"items": items})
    nearest = project.similar(7).target.tolist()
    embedded = project.embed()["item"]
    assert nearest == [str(row) for row in np.argsort(-embedded @ embedded[7])[1:11]]

    monkeypatch.delattr(quantised, "_train_codes")
    project.add(pd.DataFrame({"id": [1000], "vector": [vectors[7] + 0.01]}))
    assert Project.open().similar(7).target.tolist() == ["1000", *nearest[:9]]
