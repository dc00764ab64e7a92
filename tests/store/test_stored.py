"""Workspaces as released versions wrote them, with synthetic catalogues and what they gave then. Never make them again."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from kills import killed_at

from aghe import Project

BOTH = ["full", "agg+metapath"]


def unpack(name, folder="."):
    with zipfile.ZipFile(Path(__file__).with_name(name)) as archive:
        archive.extractall(folder)


@pytest.fixture
def stored():
    unpack("workspace_format_1.zip")
    return Path("workspace")


def test_format_1_opens_whole(stored):
    scores = json.loads((stored / "evaluation.json").read_text())
    project = Project.open(stored)
    assert project.info()["results"] == scores["results"]
    pd.testing.assert_frame_equal(project.frame("concert"), pd.read_parquet("expected-concerts.parquet"))
    # The recommender is another one now. It joins the stored space, and moves none of its vectors.
    assert project.recommend("v001").columns.equals(pd.read_parquet("expected-v001.parquet").columns)
    pd.testing.assert_frame_equal(project.frame("concert"), pd.read_parquet("expected-concerts.parquet"))
    assert project.evaluate(cv="1x3")["results"][0]["micro_f1"] == scores["results"][0]["micro_f1"]


def test_format_1_takes_new_items_into_its_space(stored):
    project, expected = Project.open(stored), pd.read_parquet("expected-concerts.parquet")
    (embedding,) = project.add(pd.read_csv("concerts.csv")[1:2].assign(id="newer"))
    assert project.graph.nodes["concert"].ids[-2:].to_pylist() == ["added-c000", "newer"]
    assert embedding["concert"][:-1].tolist() == list(map(list, expected.embedding)) and embedding["concert"][-1].any()


def assert_as_it_was(project):
    """This one has images, two compositions and clusters, after an `add`, an `update` and another `add`."""
    expected = json.loads(Path("expected.json").read_text())
    assert project.info()["results"] == expected["results"]
    assert project.info()["space"] == expected["spaces"]["full"]
    pd.testing.assert_frame_equal(project.frame("concert", BOTH), pd.read_parquet("expected-concerts.parquet"))
    return expected["spaces"]


def test_the_first_release_opens_with_its_vectors_and_takes_add_and_update():
    unpack("workspace_0967635.zip")
    project = Project.open()
    spaces = assert_as_it_was(project)
    shutil.rmtree("artifacts/demo/results")
    assert_as_it_was(project)
    before = pd.read_parquet("expected-concerts.parquet").set_index("id")
    np.testing.assert_array_equal(project.embed()["concert"], np.stack(before.embedding))

    spaces["retrieval"] = spaces["full"]  # It was fitted for the predicted links, and has joined the current space.
    assert {found.composition: found.space for found in project.add("new.csv")} == spaces
    added = project.frame("concert").set_index("id")
    np.testing.assert_array_equal(np.stack(added.embedding[before.index]), np.stack(before.embedding))
    assert added.has_image["c029"] and added.embedding["c029"].any()

    pd.read_csv("concerts.csv")[1:].to_csv("concerts.csv", index=False)
    for embedding in project.update():
        assert embedding.space == spaces[embedding.composition]
        assert embedding.drift["concert"]["removed"] == 1 and embedding.drift["concert"]["mean_cosine_distance"] < 0.1


def test_the_first_release_opens_without_its_tables():
    unpack("workspace_0967635.zip")
    for name in ("aghe.toml", "concerts.csv", "visits.csv"):
        Path(name).unlink()
    shutil.rmtree("posters")
    assert_as_it_was(Project.open())


@pytest.mark.parametrize("write", [1, 3, 20, 75, 150, 225])
def test_an_interrupted_migration_loses_nothing(write, monkeypatch):
    unpack("workspace_0967635.zip", "shop")
    monkeypatch.chdir("shop")
    assert killed_at(write, Project.open)
    assert_as_it_was(Project.open())
