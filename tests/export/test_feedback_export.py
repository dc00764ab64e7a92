import pandas as pd
import pytest

from aghe import Project

RECIPE = {
    "name": "shop",
    "tables": {"orders": {}},
    "edges": {
        "bought": {
            "table": "orders",
            "source": {"type": "user", "column": "user"},
            "target": {"type": "item", "column": "item"},
            "weight": "quantity",
        }
    },
    "metapath": {"dim": 8},
}


@pytest.fixture
def project():
    orders = pd.DataFrame({"user": list("uuuvv"), "item": list("abbab"), "quantity": [1, 2, -2, 1, 1]})
    project = Project.build(RECIPE, frames={"orders": orders})
    project.embed("metapath")
    return project


def test_only_likes_are_edges_of_the_relation_in_pyg(project):
    data = project.hetero_data()
    assert data["bought"].edge_index.T.tolist() == [[0, 0], [1, 0], [1, 1]]
    assert data["rev_bought"].edge_index.T.tolist() == [[0, 0], [0, 1], [1, 1]]
    assert data["seen_bought"].edge_weight.tolist() == [2]
    assert data["disliked_bought"].edge_index.T.tolist() == [[0, 1]]
    assert data.subgraph({"user": data["user"].n_id[:1]}).validate()


@pytest.mark.parametrize(("export_format", "path"), [("parquet", "out"), ("pyg", "out/graph.pt")])
def test_a_return_is_exported_as_one_and_read_back(project, export_format, path):
    project.export(format=export_format, out="out")
    again = Project.build({"name": "again", "graph": {"format": export_format, "path": path}})
    assert again.graph.feedback("bought").tolist() == [1, 0, -1, 1, 1]
    assert list(again.graph.edges) == ["bought"]
