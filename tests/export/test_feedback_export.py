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


@pytest.mark.parametrize(("export_format", "path"), [("parquet", "out"), ("pyg", "out/graph.pt")])
def test_a_return_is_exported_as_one_and_read_back(export_format, path):
    orders = pd.DataFrame({"user": list("uuuvv"), "item": list("abbab"), "quantity": [1, 2, -2, 1, 1]})
    project = Project.build(RECIPE, frames={"orders": orders})
    project.embed("metapath")
    project.export(format=export_format, out="out")
    again = Project.build({"name": "again", "graph": {"format": export_format, "path": path}})
    assert again.graph.feedback("bought").tolist() == [1, 0, -1, 1, 1]
