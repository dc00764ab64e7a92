import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, cli_json, working_in
from sklearn.svm import SVC

from aghe import Project
from aghe.demo import write_catalogue
from aghe.encode import training


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    """A folder with a workspace embedded without the last 60 concerts, and the whole tables."""
    folder = tmp_path_factory.mktemp("updates")
    with working_in(folder):
        recipe = write_catalogue(Path())
        concerts, visits = pd.read_csv("concerts.csv"), pd.read_csv("visits.csv")
        concerts[:340].to_csv("concerts.csv", index=False)
        concerts[340:].drop(columns="style").to_csv("new.csv", index=False)
        visits[visits.concert < "c340"].to_csv("visits.csv", index=False)
        Project.build(recipe, settings={"recommend": {}}).embed()
    return folder, concerts, visits


@pytest.fixture
def tables(embedded):
    """The whole tables. The test has its own copy of the folder."""
    folder, concerts, visits = embedded
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    return concerts, visits


def exported(out):
    cli("export", "--out", out)
    return pd.read_parquet(f"{out}/nodes/concert.parquet").set_index("id"), json.loads(
        Path(out, "manifest.json").read_text()
    )


def accuracy_on_new(nodes, concerts):
    truth, vectors = concerts.set_index("id")["style"].reindex(nodes.index).dropna(), nodes.embedding
    old, new = truth[truth.index < "c340"], truth[truth.index >= "c340"]
    return SVC().fit(np.stack(vectors[old.index]), old).score(np.stack(vectors[new.index]), new)


def test_added_items_join_the_space_and_nothing_else_moves(tables, monkeypatch):
    before, first = exported("before")
    monkeypatch.setattr(training.torch.optim, "Adam", None)
    assert cli_json("add", "new.csv")["embeddings"][0]["drift"]["concert"] == {
        "new": 60,
        "removed": 0,
        "mean_cosine_distance": 0,
    }
    cli("build-graph", "--set", "recommend={}")
    cli("embed")
    after, second = exported("after")
    np.testing.assert_array_equal(np.stack(after.embedding[before.index]), np.stack(before.embedding))
    assert len(after) == 400 and first["space"] == second["space"]
    assert accuracy_on_new(after, tables[0]) > 0.65
    assert "in the graph already: c340" in cli("add", "new.csv", status=2).stderr


def test_a_failed_add_keeps_nothing(tables):
    pd.read_csv("new.csv").assign(price="cheap").to_csv("new.csv", index=False)
    assert "not a number" in cli("add", "new.csv", status=2).stderr
    assert cli_json("info")["nodes"]["concert"] == 340


def test_an_update_keeps_the_space_and_the_cluster_numbers(tables):
    cli("predict")
    before, first = exported("before")
    tables[0][5:].sample(frac=1, random_state=0).to_csv("concerts.csv", index=False)
    tables[1].to_csv("visits.csv", index=False)
    assert "Drift" in cli("update").stdout
    after, second = exported("after")
    kept = before.index[5:]
    assert second["space"] == first["space"]
    assert (second["drift"]["concert"]["new"], second["drift"]["concert"]["removed"]) == (60, 5)
    cosines = (np.stack(before.embedding[kept]) * np.stack(after.embedding[kept])).sum(axis=1)
    assert 0 < second["drift"]["concert"]["mean_cosine_distance"] == pytest.approx(1 - cosines.mean(), abs=1e-5)
    assert cosines.mean() > 0.9 and (before.cluster[kept] == after.cluster[kept]).mean() > 0.9

    cli("embed", "--fresh")
    fresh, third = exported("fresh")
    assert third["space"] != first["space"]
    assert accuracy_on_new(after, tables[0]) > accuracy_on_new(fresh, tables[0]) - 0.08


def test_changed_settings_cannot_be_carried(tables):
    tables[0].to_csv("concerts.csv", index=False)
    assert "starts a new space" in cli("update", "--set", "text.dim=8", status=2).stderr


def test_clean_frees_old_results_and_update_still_works(tables):
    results = Path("artifacts/demo")
    cli("embed", "--seed", 5)
    cli("evaluate", "--cv", "1x3")
    count, planned = len(list(results.glob("[!.]*/*"))), cli_json("clean", "--dry-run")
    assert planned["bytes"] > 0 and len(list(results.glob("[!.]*/*"))) == count
    assert cli_json("clean")["removed"] == planned["removed"]
    assert len(list(results.glob("[!.]*/embedding-*"))) == len(list(results.glob("[!.]*/metapath2vec-*"))) == 1
    assert "Fitting" not in cli("evaluate", "--cv", "1x3").stderr
    tables[0].to_csv("concerts.csv", index=False)
    assert cli_json("update")["embeddings"][0]["drift"]["concert"]["new"] == 60
