"""One file, of any format, as named columns."""

import codecs
import gzip
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from aghe.errors import AgheError
from aghe.io.tables import limits
from aghe.io.tables.delimited import read_delimited
from aghe.io.tables.dialect import RowTooWide
from aghe.io.tables.excel import open_workbook, read_excel, visible_sheets
from aghe.io.tables.limits import MAX_GZIP_RATIO, check_unpacked_size
from aghe.io.tables.parquet import read_parquet
from aghe.io.tables.records import read_records
from aghe.io.tables.sheet import Sheet, from_arrow, mixed_column
from aghe.recipe.data import TableSpec

if TYPE_CHECKING:
    import pandas as pd

PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm")
JSON = (".json", ".jsonl", ".ndjson")
SUFFIXES = (*PARQUET, *EXCEL, *JSON, ".csv", ".tsv", ".txt", ".dat", ".tab", ".psv", ".inter", ".item", ".user")
# What Windows and spreadsheets save in. The other Latin code pages are left out: with them, chardet takes a long
# Western table with few accents for Czech or Latvian.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "gb18030", "big5", "cp932", "cp949"),
)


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
        return read_parquet(data, path.name)
    if suffix in EXCEL:
        return read_excel(data, spec, expected, path.name)
    encoding = spec.encoding or detect_encoding(data)
    text = as_utf8(data, encoding, path.name)
    if suffix in JSON:
        sheet = read_records(text.decode(), path.name)
    else:
        try:
            sheet = read_delimited(text, spec, expected, path.name)
        except RowTooWide:
            raise AgheError(f"{path.name} has a row of more than {limits.MAX_COLUMNS:,} cells.") from None
        except pa.ArrowInvalid:  # What is left for pyarrow to refuse is a row longer than its blocks.
            raise AgheError(f"{path.name} has a cell longer than {limits.MAX_CELL_CHARACTERS:,} characters.") from None
    return sheet if _is_utf8(encoding) else replace(sheet, encoding=encoding)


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


def detect_encoding(data: bytes) -> str:
    import chardet

    # chardet reads only the start of what it is given, and plain ASCII tells it nothing.
    blocks = range(0, len(data), 4096)
    start = next((start for start in blocks if not data[start : start + 4096].isascii()), 0)
    found = chardet.detect(data[start : start + (1 << 20)], include_encodings=ENCODINGS, compat_names=False)
    return found["encoding"] or "utf-8"


def as_utf8(data: bytes, encoding: str, file: str) -> bytes:
    """The same text as UTF-8, with no byte-order mark."""
    try:
        if _is_utf8(encoding) and data.isascii():
            return data
        return data.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
    except (LookupError, UnicodeError) as error:
        advice = 'State its encoding, as encoding = "cp1250".'
        raise AgheError(f"{file} cannot be read as {encoding}: {error}. {advice}") from None


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("ascii", "utf-8", "utf-8-sig")


def read_lines(path: Path) -> list[str]:
    data = _read_bytes(path)
    return as_utf8(data, detect_encoding(data), path.name).decode().strip().splitlines()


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
