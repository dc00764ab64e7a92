"""Parquet files, whose size unpacked can be far more than any that they record."""

import math

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from aghe.errors import AgheError
from aghe.io.tables import limits
from aghe.io.tables.limits import check_unpacked_size
from aghe.io.tables.sheet import Sheet, from_arrow

BYTES_A_VALUE = 8  # Of a number, or of the offset of a text.


def read_parquet(data: bytes, name: str) -> Sheet:
    """The columns of a Parquet file's bytes. `name` is what messages call it."""
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
        check_unpacked_size(sum(map(_least_size, chunks)), name)
        repeated = _may_repeat_long_texts(chunks)
        if repeated:
            _check_texts(pq.ParquetFile(pa.BufferReader(data), read_dictionary=repeated), repeated, name)
        return from_arrow(file.read())
    except (OSError, pa.ArrowException) as error:
        raise AgheError(f"{name} cannot be read as Parquet: {error}") from None


def _least_size(chunk: pq.ColumnChunkMetaData) -> int:
    return int(max(chunk.total_uncompressed_size, BYTES_A_VALUE * chunk.num_values))


def _may_repeat_long_texts(chunks: list[pq.ColumnChunkMetaData]) -> list[str]:
    """The text columns with a dictionary, if they could pass the limit. No text is longer than its chunk."""
    texts = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
    if sum(chunk.total_uncompressed_size * chunk.num_values for chunk in texts) <= limits.MAX_UNPACKED_BYTES:
        return []
    # pyarrow cannot read the delta encodings as dictionaries.
    delta = {chunk.path_in_schema for chunk in texts if any("DELTA" in encoding for encoding in chunk.encodings)}
    return sorted({chunk.path_in_schema for chunk in texts if chunk.has_dictionary_page} - delta)


def _check_texts(file: pq.ParquetFile, paths: list[str], name: str) -> None:
    """Measure the columns at `paths`, which `file` reads as dictionaries, before any text is repeated."""
    groups = range(file.num_row_groups)
    if sum(_most_text(file, group, path) for group in groups for path in paths) <= limits.MAX_UNPACKED_BYTES:
        return
    size = 0
    for group in groups:
        size += sum(_text_size(chunk) for column in file.read_row_group(group).columns for chunk in column.chunks)
        check_unpacked_size(size, name)


def _most_text(file: pq.ParquetFile, group: int, path: str) -> float:
    """A quick upper bound, as the first row of a flat column brings its whole dictionary along."""
    first = next(file.iter_batches(batch_size=1, row_groups=[group], columns=[path]), None)
    if first is None:
        return 0
    if first.schema.names != [path] or not pa.types.is_dictionary(first[0].type) or not len(first[0].dictionary):
        return math.inf
    longest: int = pc.max(pc.binary_length(first[0].dictionary)).as_py()
    return longest * int(file.metadata.row_group(group).num_rows)


def _text_size(cells: pa.Array) -> int:
    """The bytes that the dictionaries in a column, at any depth, stand for."""
    if pa.types.is_dictionary(cells.type):
        return int(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0)
    if pa.types.is_struct(cells.type):
        return sum(map(_text_size, cells.flatten()))
    return _text_size(cells.values) if pa.types.is_nested(cells.type) else 0
