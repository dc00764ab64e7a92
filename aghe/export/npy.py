"""Plain matrices, with a table of each row's id and masks for what is missing."""

from pathlib import Path

import numpy as np

from aghe.export.csv import write_csv
from aghe.export.dataset import Dataset, spans
from aghe.export.formats import Format
from aghe.export.tables import GraphTable
from aghe.graph.graph import Edges

ID_TABLE = ("id", "name", "label", "predicted_label", "confidence", "cluster")


def write(dataset: Dataset, folder: Path) -> None:
    for node_type in dataset.graph.nodes:
        _write_nodes(dataset, node_type, folder / "nodes" / node_type)
    for relation, edges in dataset.relations.items():
        _write_edges(edges, folder / "edges" / relation)


FORMAT = Format(
    write,
    loading='import numpy as np\nvectors = np.load(f"nodes/{node_type}/embedding.npy")  # Row n is row n of ids.csv.',
)


def write_ids(dataset: Dataset, node_type: str, path: Path) -> None:
    """Write to `path` the CSV table that says which node of `node_type` each row of a matrix is."""
    pieces = GraphTable(dataset, "nodes", node_type).pieces()
    write_csv((piece.select(ID_TABLE) for piece in pieces), path)


def write_matrix(values: np.ndarray, float_type: type, path: Path) -> None:
    """Save `values` (rows, width) to `path` as `float_type`, without holding a converted copy of the whole."""
    header = {"descr": np.dtype(float_type).str, "fortran_order": False, "shape": values.shape}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for span in spans(len(values)):
            file.write(values[span].astype(float_type).tobytes())


def _write_nodes(dataset: Dataset, node_type: str, folder: Path) -> None:
    write_ids(dataset, node_type, folder / "ids.csv")
    for name, vectors in dataset.vectors(node_type).items():
        write_matrix(vectors, dataset.float_type, folder / f"{name}.npy")
    for name, flag in dataset.flags[node_type].items():
        np.save(folder / f"{name}.npy", flag)


def _write_edges(edges: Edges, folder: Path) -> None:
    folder.mkdir(parents=True)
    columns = {"source": edges.source, "target": edges.target, "weight": edges.weight, "time": edges.time}
    for name, column in columns.items():
        if column is not None:
            np.save(folder / f"{name}.npy", column)
