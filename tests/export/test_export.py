import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from helpers import LIGHT, write_files
from torch_geometric.data import HeteroData
from torch_geometric.loader import NodeLoader
from torch_geometric.sampler import BaseSampler, HeteroSamplerOutput

from aghe import AgheError, Project
from aghe.build.imported.pyg import from_pyg
from aghe.export import dataset, tables


@pytest.fixture
def project(catalogue):
    return Project.build(catalogue, settings=LIGHT)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_parquet_has_the_designs_columns(project, catalogue, monkeypatch):
    monkeypatch.setattr(dataset, "ROWS_AT_ONCE", 50)
    agreement = project.predict()["labels"]["concert"]["agreement"]
    project.export(composition=["full", "agg+metapath"], out="out")
    concerts, source = pd.read_parquet("out/nodes/concert.parquet"), pd.read_csv(catalogue.parent / "concerts.csv")
    schema = pq.read_schema("out/nodes/concert.parquet")
    assert schema.field("id").type == pa.string() and schema.field("embedding").type.value_type == pa.float32()
    assert {"cluster", "has_text", "confidence", "isolated", *source.columns} <= set(concerts.columns)
    assert concerts.id.tolist() == source.id.tolist() and concerts.price.tolist() == source.price.tolist()
    assert concerts.label.fillna("").tolist() == source["style"].fillna("").tolist()
    assert (concerts.label == concerts.predicted_label)[concerts.label.notna()].mean() == pytest.approx(agreement)
    np.testing.assert_array_equal(np.stack(concerts.embedding), project.embed("full")["concert"])
    np.testing.assert_array_equal(
        np.stack(concerts["embedding_agg+metapath"]), project.embed("agg+metapath")["concert"]
    )

    visits = pd.read_csv(catalogue.parent / "visits.csv", parse_dates=["day"])
    visits["day"] = visits.day.map(pd.Timestamp.timestamp)
    attended = pd.read_parquet("out/edges/attended.parquet")
    assert attended.to_numpy().tolist() == visits.to_numpy().tolist()
    manifest = json.loads(Path("out/manifest.json").read_text())
    assert set(manifest["inputs"]) == {"concerts.csv", "visits.csv"} and manifest["models"]["text"]["name"] == "tfidf"


def test_source_columns_never_replace_ours():
    frame = pd.DataFrame({"sku": ["007", "7"], "id": ["x", "y"], "label": ["=1+1", "b"], "size": [1, 2]})
    Project.build(
        {"name": "x", "nodes": {"n": {"table": "t", "id": "sku", "numbers": "size"}}}, frames={"t": frame}
    ).export(out="out")
    nodes = pd.read_parquet("out/nodes/n.parquet")
    assert nodes[["id", "source_id", "source_label"]].to_numpy().tolist() == [["007", "x", "=1+1"], ["7", "y", "b"]]


def test_pyg_loads_with_weights_only(project):
    project.predict()
    project.export(["parquet", "pyg"], out="out")
    data = HeteroData.from_dict(torch.load("out/graph.pt", weights_only=True))
    assert data.validate()
    concerts, visits = pd.read_parquet("out/nodes/concert.parquet"), pd.read_parquet("out/edges/attended.parquet")
    np.testing.assert_array_equal(data["concert"].x, np.stack(concerts.embedding))
    for ours, theirs in (("y", "label"), ("predicted_label", "predicted_label")):
        assert [[*data.concert_classes, ""][number] for number in data["concert"][ours]] == concerts[theirs].fillna(
            ""
        ).tolist()
    index = data["visitor", "attended", "concert"].edge_index
    ids = json.loads(data.concert_ids.numpy().tobytes())
    assert index.dtype == torch.int64 and [ids[row] for row in index[1]] == visits.target.tolist()
    assert torch.equal(data["concert", "rev_attended", "visitor"].edge_index, index.flip(0))


def test_pyg_takes_subgraphs_and_batches_that_keep_their_ids(project):
    project.export("pyg", out="out")
    rows, ids = torch.tensor([7, 2, 30]), project.graph.nodes["concert"].ids.to_pylist()

    class Seeds(BaseSampler):
        """Stands in for the neighbour samplers, which need a compiled library. Their batches are cut out alike."""

        def sample_from_nodes(self, index):
            return HeteroSamplerOutput({"concert": index.node}, {}, {}, {}, metadata=(index.input_id, None))

        sample_from_edges = None

    for data in (project.hetero_data(), HeteroData.from_dict(torch.load("out/graph.pt", weights_only=True))):
        (batch,) = NodeLoader(data, Seeds(), ("concert", rows), batch_size=3)
        part = data.subgraph({"concert": rows})
        for cut in (batch.to("cpu"), part):
            assert torch.equal(cut["concert"].x, data["concert"].x[rows]) and torch.equal(cut["concert"].n_id, rows)
        assert from_pyg(part).nodes["concert"].ids.to_pylist() == [ids[row] for row in rows]


@pytest.mark.parametrize("name", ["manifest.json", "nodes/concert.parquet"])
def test_an_export_never_overwrites_a_users_file(project, name):
    write_files({f"out/{name}": "{}"})
    with pytest.raises(AgheError, match="did not write"):
        project.export(out="out")
    assert contents("out") == {Path("out", name): b"{}"}


def test_a_new_export_replaces_only_its_own_files_and_a_failed_one_nothing(project, monkeypatch):
    write_files({"out/notes.txt": "mine"})
    project.export(["parquet", "pyg"], "metapath", "out")
    before = contents("out")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(tables, "edge_table", lambda *_: 1 / 0)
        project.export(composition="agg", out="out")
    assert contents("out") == before
    project.export(composition="agg", out="out")
    changed = {path.name for path, content in contents("out").items() if content != before[path]}
    assert changed == {
        "concert.parquet",
        "musician.parquet",
        "visitor.parquet",
        "manifest.json",
        "data-card-parquet.md",
    }
    assert contents("out").keys() == before.keys()
