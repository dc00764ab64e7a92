"""nodes/<type>.parquet and edges/<relation>.parquet."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from aghe.export.dataset import Dataset
from aghe.export.formats import Format
from aghe.export.tables import all_tables


def write(dataset: Dataset, folder: Path) -> None:
    for table in all_tables(dataset):
        write_parquet(table.pieces(), folder / table.kind / f"{table.name}.parquet")


FORMAT = Format(write, loading='import pandas as pd\nnodes = pd.read_parquet(f"nodes/{node_type}.parquet")')


def write_parquet(pieces: Iterable[pa.Table], path: Path) -> None:
    """Write one table to `path`, with a row group for each of its `pieces`."""
    pieces = iter(pieces)
    first = next(pieces)
    # Vectors neither repeat nor compress, and trying takes most of the time.
    texts = [field.name for field in first.schema if field.type == pa.string()]
    path.parent.mkdir(exist_ok=True)
    with pq.ParquetWriter(path, first.schema, use_dictionary=texts, write_statistics=texts) as writer:
        writer.write_table(first)
        for piece in pieces:
            writer.write_table(piece)
