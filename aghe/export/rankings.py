"""A ranked list as a CSV or Parquet file."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from aghe.errors import AgheError
from aghe.export.csv import write_csv
from aghe.export.parquet import write_parquet
from aghe.io.files import replacing

COLUMNS = ["source", "target", "rank", "score"]


def write_ranking(tables: Iterable[pa.Table], out: Path) -> pa.Table:
    """Returns the first table. Only an earlier ranking is replaced."""
    suffix = out.suffix.lower()
    if suffix not in (".csv", ".tsv", ".parquet"):
        raise AgheError(f"--out takes a .csv, .tsv or .parquet file, not {out}.")
    separator = "\t" if suffix == ".tsv" else ","
    if out.exists() and (out.is_dir() or (out.stat().st_size and _header(out, separator)[:4] != COLUMNS)):
        raise AgheError(f"{out} exists, and is not a ranking that aghe wrote. Choose another --out.")
    first = next(tables := iter(tables))
    pieces = (
        table.select([*COLUMNS, *(["reason"] if "reason" in table.column_names else [])])
        for table in chain([first], tables)
    )
    with replacing(out) as scratch:
        if suffix == ".parquet":
            write_parquet(_gathered(pieces), scratch)
        else:
            write_csv(pieces, scratch, separator=separator)
    return first


def _gathered(pieces: Iterable[pa.Table], rows: int = 200_000) -> Iterable[pa.Table]:
    """Each piece would be a row group, and thousands of small ones are slow to read."""
    waiting: list[pa.Table] = []
    for piece in pieces:
        if len(waiting) * len(piece) >= rows:
            yield pa.concat_tables(waiting)
            waiting = []
        waiting.append(piece)
    yield pa.concat_tables(waiting)


def _header(path: Path, separator: str) -> list[str]:
    try:
        if path.suffix.lower() == ".parquet":
            return pq.read_schema(path).names
        with path.open(encoding="utf-8") as file:
            return file.readline(200).strip().split(separator)
    except ValueError:
        return []
