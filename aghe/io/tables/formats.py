"""One file, of any format, as named columns."""

import codecs
import gzip
import logging
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import charset_normalizer
import pyarrow as pa
import pyarrow.parquet as pq

from aghe.errors import AgheError
from aghe.io.tables import limits
from aghe.io.tables.delimited import read_delimited
from aghe.io.tables.excel import open_workbook, read_excel, visible_sheets
from aghe.io.tables.limits import MAX_GZIP_RATIO, check_unpacked_size
from aghe.io.tables.records import read_records
from aghe.io.tables.sheet import Sheet, from_arrow, mixed_column
from aghe.recipe.data import TableSpec

if TYPE_CHECKING:
    import pandas as pd

PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm")
JSON = (".json", ".jsonl", ".ndjson")
SUFFIXES = (*PARQUET, *EXCEL, *JSON, ".csv", ".tsv", ".txt", ".dat", ".tab", ".psv")
# Look-alike code pages cannot be told apart from a few names, so any other must be stated.
FOUND_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "utf_16_le"]

log = logging.getLogger(__name__)


def format_suffix(path: Path) -> str:
    """The suffix that names the format: ".csv" for "Films.CSV.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_file(path: Path, spec: TableSpec, expected: Collection[str]) -> Sheet:
    """The cells of a file, in the format that its suffix names. Any other suffix means CSV or a relative.

    Args:
        path: The file, which may be gzipped.
        spec: What the recipe states of its layout.
        expected: The keys of the columns that the recipe uses. They help to find the header and the sheet.
    """
    suffix = format_suffix(path)
    if suffix in (".xls", ".ods", ".numbers", ".zip"):
        raise AgheError(f"{path.name}: {suffix} files are not read. Give it as .xlsx or .csv.")
    data = _read_bytes(path)
    if suffix in PARQUET:
        return _read_parquet(data, path.name)
    if suffix in EXCEL:
        return read_excel(data, spec, expected, path.name)
    data = decode(data, spec.encoding, path.name)
    if suffix in JSON:
        return read_records(data.decode(), path.name)
    columns, layout, separator = read_delimited(data, spec, expected, path.name)
    return Sheet(layout.names, columns, layout.data_start + 1, separator, layout.has_header)


def _read_parquet(data: bytes, name: str) -> Sheet:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_unpacked_size(sum(group.total_byte_size for group in groups), name)
        return from_arrow(file.read())
    except (OSError, pa.ArrowException) as error:
        raise AgheError(f"{name} cannot be read as Parquet: {error}") from None


def _read_bytes(path: Path) -> bytes:
    try:
        if path.suffix.lower() == ".gz":
            return _read_gzip(path)
        check_unpacked_size(path.stat().st_size, path.name)
        return path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise AgheError(f"{path.name} cannot be read: {error}") from None


def _read_gzip(path: Path) -> bytes:
    with gzip.open(path) as file:
        # Measured before anything is kept, since gzip does not record its true size.
        if path.stat().st_size * MAX_GZIP_RATIO > limits.MAX_UNPACKED_BYTES:
            while file.read(1 << 24):
                check_unpacked_size(file.tell(), path.name)
            file.seek(0)
        return file.read()


def decode(data: bytes, encoding: str | None, file: str) -> bytes:
    """The same text as UTF-8, with no byte-order mark."""
    try:
        if encoding:
            return data.decode(encoding).removeprefix("\ufeff").encode()
    except (LookupError, UnicodeDecodeError) as error:
        raise AgheError(f"{file} cannot be read as {encoding}: {error}.") from None
    # The library's own ranking reads a UTF-8 "€5" as Windows-1252, so its matches are taken in our order.
    matches = charset_normalizer.from_bytes(data, cp_isolation=FOUND_ENCODINGS, threshold=1, preemptive_behaviour=False)
    text = min(matches, key=lambda match: FOUND_ENCODINGS.index(match.encoding), default=None)
    if text is None:
        raise AgheError(
            f'{file} is not UTF-8, UTF-16 or Windows-1252 text. State its encoding, as encoding = "cp1251".'
        )
    if text.encoding == "cp1252":
        log.warning("%s is not UTF-8, and is read as Windows-1252. The table's encoding key can name another.", file)
    return (data if text.encoding == "utf_8" else str(text).encode()).removeprefix(codecs.BOM_UTF8)


def read_lines(path: Path) -> list[str]:
    return decode(_read_bytes(path), None, path.name).decode().strip().splitlines()


def read_frame(frame: "pd.DataFrame") -> Sheet:
    """The cells of a pandas frame. A named index becomes a column."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = []
    for _, series in frame.items():
        try:
            columns.append(pa.chunked_array(pa.array(series, from_pandas=True)))
        except (pa.ArrowException, TypeError, ValueError):
            columns.append(pa.chunked_array([mixed_column(series.astype(object).where(series.notna(), None))]))
    return from_arrow(pa.table(columns, names=[str(name) for name in frame.columns]))


def sheet_names(path: Path) -> list[str]:
    """The visible sheets of a workbook."""
    return visible_sheets(open_workbook(_read_bytes(path), path.name))
