"""What the RecBole and MMRec exports share: numbered interactions in three parts."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from aghe.export.csv import write_csv
from aghe.export.dataset import Dataset, spans
from aghe.export.npy import write_ids
from aghe.export.tables import GraphTable

PARTS = ("train", "valid", "test")

Piece = Sequence[np.ndarray | pa.Array]  # The columns of some rows of a table.


class InteractionColumns(NamedTuple):
    """One entry for each pair of a user and an item, both given by their rows."""

    users: np.ndarray
    items: np.ndarray
    weights: np.ndarray
    times: np.ndarray


def interactions(dataset: Dataset, part: str) -> InteractionColumns:
    """The pairs in one of the benchmark's PARTS, by user and then by time. A repeated pair is its earliest edge.

    The order matters: RecBole holds times as float32, in which today's seconds since 1970 are 128 apart.
    """
    assert dataset.benchmark
    edges = dataset.graph.edges[dataset.benchmark.target.main]
    rows = np.flatnonzero(dataset.benchmark.parts[part][edges.source, edges.target])
    times = np.zeros(len(edges)) if edges.time is None else np.nan_to_num(edges.time)
    rows = rows[np.lexsort([edges.target[rows], times[rows], edges.source[rows]])]
    pairs = edges.source[rows].astype(np.int64) << 32 | edges.target[rows]
    _, earliest = np.unique(pairs, return_index=True)
    rows = rows[np.sort(earliest)]
    weights = edges.weights()[rows].astype(np.float64)
    return InteractionColumns(edges.source[rows], edges.target[rows], weights, times[rows])


def write_config(text: str, export_format: str, data: Path) -> None:
    """Write a tool's settings beside its folder `data`, and in it: the other tool's export may take the first name."""
    for path in (data.parent / f"{data.name}.yaml", data / f"{export_format}.yaml"):
        path.write_text(text, encoding="utf-8")


def write_plain(header: list[str], pieces: Iterable[Piece], path: Path) -> None:
    """Write `header` and `pieces` to `path` with tabs and no quotes, as these loaders expect. Cells must need none."""
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as file:
        file.write(("\t".join(header) + "\n").encode())
        for columns in pieces:
            pyarrow.csv.write_csv(pa.table(list(columns), names=header), file, options)


def in_pieces(columns: Sequence[np.ndarray]) -> Iterator[Piece]:
    """Columns of one length, a span of rows at a time."""
    for span in spans(len(columns[0])):
        yield [column[span] for column in columns]


def write_predictions(dataset: Dataset, folder: Path) -> None:
    """These come from all the links, so in `folder` they stand apart from the files that a model is trained on."""
    apart = folder / "predicted-from-all-links"
    for node_type in {*dataset.predictions, *dataset.clusters}:
        write_ids(dataset, node_type, apart / f"{node_type}.csv")
    for relation in dataset.predicted_edges:
        write_csv(GraphTable(dataset, "edges", relation).pieces(), apart / f"{relation}.csv")
