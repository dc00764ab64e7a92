"""What the RecBole and MMRec exports share: numbered interactions in three parts."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from aghe.export.csv import write_csv
from aghe.export.dataset import Dataset, spans
from aghe.export.npy import write_ids
from aghe.export.tables import edge_table

PARTS = ("train", "valid", "test")


def interactions(dataset: Dataset, part: str) -> list[np.ndarray]:
    """User rows, item rows, weights and times of one part, with one row for each pair."""
    assert dataset.benchmark
    edges = dataset.graph.edges[dataset.benchmark.target.main]
    rows = np.flatnonzero(dataset.benchmark.parts[part][edges.source, edges.target])
    rows = rows[np.unique(edges.source[rows].astype(np.int64) << 32 | edges.target[rows], return_index=True)[1]]
    times = np.zeros(len(rows)) if edges.time is None else np.nan_to_num(edges.time[rows])
    return [edges.source[rows], edges.target[rows], edges.weights()[rows].astype(np.float64), times]


def write_plain(header: Iterable[str], pieces: Iterable[list[np.ndarray | pa.Array]], path: Path) -> None:
    """Tab-separated with no quotes, which these loaders do not expect. The cells must need none."""
    names, options = list(header), pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as file:
        file.write(("\t".join(names) + "\n").encode())
        for columns in pieces:
            pyarrow.csv.write_csv(pa.table(columns, names=names), file, options)


def in_pieces(columns: list[np.ndarray]) -> Iterator[list[np.ndarray | pa.Array]]:
    return ([column[span] for column in columns] for span in spans(len(columns[0])))


def write_predictions(dataset: Dataset, folder: Path) -> None:
    """These come from all the links, so they stand apart from the files that a model is trained on."""
    for name in {*dataset.predictions, *dataset.clusters}:
        write_ids(dataset, name, folder / "predicted-from-all-links" / f"{name}.csv")
    for name, edges in dataset.predicted_edges.items():
        pieces = (edge_table(dataset, name, span) for span in spans(len(edges)))
        write_csv(pieces, folder / "predicted-from-all-links" / f"{name}.csv", guarded=False)
