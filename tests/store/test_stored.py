"""A workspace as format 1 wrote it, with a synthetic catalogue and what it gave then. The archive is never made again."""

import json
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from aghe import Project


@pytest.fixture
def stored():
    with zipfile.ZipFile(Path(__file__).with_name("workspace_format_1.zip")) as archive:
        archive.extractall()
    return Path("workspace")


def test_format_1_opens_whole_and_computes_nothing_again(stored):
    before, project = set(stored.glob("results/[!.]*")), Project.open(stored)
    pd.testing.assert_frame_equal(project.frame("concert"), pd.read_parquet("expected-concerts.parquet"))
    pd.testing.assert_frame_equal(project.recommend("v001"), pd.read_parquet("expected-v001.parquet"), rtol=1e-3)
    assert project.info()["results"] == project.evaluate(cv="1x3")["results"]
    assert set(stored.glob("results/[!.]*")) == before


def test_format_1_takes_new_items_into_its_space(stored):
    state = json.loads((stored / "workspace.json").read_text())
    state["source"]["data"] = str(Path.cwd())
    (stored / "workspace.json").write_text(json.dumps(state))
    project, expected = Project.open(stored), pd.read_parquet("expected-concerts.parquet")
    (embedding,) = project.add(pd.read_csv("concerts.csv")[1:2].assign(id="newer"))
    assert project.graph.nodes["concert"].ids[-2:].to_pylist() == ["added-c000", "newer"]
    assert embedding["concert"][:-1].tolist() == list(map(list, expected.embedding)) and embedding["concert"][-1].any()
