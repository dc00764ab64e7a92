"""nodes/<type>.parquet and edges/<relation>.parquet."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from aghe.export.dataset import Dataset
from aghe.export.tables import all_tables


def write(dataset: Dataset, folder: Path) -> None:
    for kind, name, pieces in all_tables(dataset):
        write_parquet(pieces, folder / kind / f"{name}.parquet")


def write_parquet(pieces: Iterable[pa.Table], path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    first = next(pieces := iter(pieces))
    # Vectors neither repeat nor compress, and trying takes most of the time.
    texts = [field.name for field in first.schema if field.type == pa.string()]
    with pq.ParquetWriter(path, first.schema, use_dictionary=texts, write_statistics=texts) as writer:
        for piece in chain([first], pieces):
            writer.write_table(piece)
