"""Plain matrices, with a table of each row's id and masks for what is missing."""

from pathlib import Path

import numpy as np

from aghe.export.csv import write_csv
from aghe.export.dataset import Dataset, spans
from aghe.export.tables import node_table

ID_TABLE = ("id", "name", "label", "predicted_label", "confidence", "cluster")


def write(dataset: Dataset, folder: Path) -> None:
    for name in dataset.graph.nodes:
        own = folder / "nodes" / name
        write_ids(dataset, name, own / "ids.csv")
        for title, values in dataset.vectors(name).items():
            write_matrix(values, dataset.float_type, own / f"{title}.npy")
        for title, flag in dataset.flags[name].items():
            np.save(own / f"{title}.npy", flag)
    for name, edges in dataset.relations.items():
        (own := folder / "edges" / name).mkdir(parents=True)
        for title in ("source", "target", "weight", "time"):
            if (column := getattr(edges, title)) is not None:
                np.save(own / f"{title}.npy", column)


def write_ids(dataset: Dataset, node_type: str, path: Path) -> None:
    pieces = (
        node_table(dataset, node_type, span).select(ID_TABLE) for span in spans(len(dataset.graph.nodes[node_type]))
    )
    write_csv(pieces, path, guarded=False)


def write_matrix(values: np.ndarray, float_type: type, path: Path) -> None:
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": np.dtype(float_type).str, "fortran_order": False, "shape": values.shape}
        )
        for span in spans(len(values)):
            file.write(values[span].astype(float_type).tobytes())
