"""nodes/<type>.parquet and edges/<relation>.parquet."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from aghe.export.dataset import Dataset
from aghe.export.tables import edge_table, node_table

ROWS_AT_ONCE = 100_000


def write(dataset: Dataset, folder: Path) -> None:
    for name, nodes in dataset.graph.nodes.items():
        _write_table(partial(node_table, dataset, name), len(nodes), folder / "nodes" / f"{name}.parquet")
    for name, edges in dataset.graph.edges.items():
        _write_table(partial(edge_table, dataset, name), len(edges), folder / "edges" / f"{name}.parquet")


def _write_table(piece: Callable[[slice], pa.Table], rows: int, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    schema = piece(slice(0, 0)).schema
    # Vectors neither repeat nor compress, and trying takes most of the time.
    texts = [field.name for field in schema if field.type == pa.string()]
    with pq.ParquetWriter(path, schema, use_dictionary=texts, write_statistics=texts) as writer:
        for start in range(0, rows, ROWS_AT_ONCE):
            writer.write_table(piece(slice(start, start + ROWS_AT_ONCE)))
