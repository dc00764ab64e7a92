"""One file, of any format, as named columns."""

import codecs
import gzip
import io
import json
import logging
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from aghe.errors import AgheError, check_choice
from aghe.io.tables import limits
from aghe.io.tables.delimited import read_delimited
from aghe.io.tables.layout import SAMPLE_ROWS, find_layout
from aghe.io.tables.limits import MAX_GZIP_RATIO, MAX_NESTING, check_unpacked_size
from aghe.io.tables.text import TEXT, cell_to_text, tidy
from aghe.recipe.data import TableSpec

if TYPE_CHECKING:
    import pandas as pd

PARQUET, EXCEL, JSON = (".parquet", ".pq"), (".xlsx", ".xlsm"), (".json", ".jsonl", ".ndjson")
SUFFIXES = (*PARQUET, *EXCEL, *JSON, ".csv", ".tsv", ".txt", ".dat", ".tab", ".psv")
# Look-alike code pages cannot be told apart from a few names, so any other must be stated.
FOUND_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "utf_16_le"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sheet:
    names: list[str]
    columns: list[pa.Array]
    first_row: int = 1
    separator: str | None = None
    has_header: bool = True


def format_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_file(path: Path, spec: TableSpec, expected: Collection[str]) -> Sheet:
    suffix = format_suffix(path)
    if suffix in (".xls", ".ods", ".numbers", ".zip"):
        raise AgheError(f"{path.name}: {suffix} files are not read. Give it as .xlsx or .csv.")
    data = _read_bytes(path)
    if suffix in PARQUET:
        try:
            file = pq.ParquetFile(pa.BufferReader(data))
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_unpacked_size(sum(group.total_byte_size for group in groups), path.name)
            return _from_arrow(file.read())
        except (OSError, pa.ArrowException) as error:
            raise AgheError(f"{path.name} cannot be read as Parquet: {error}") from None
    if suffix in EXCEL:
        return _read_excel(data, spec, expected, path.name)
    data = decode(data, spec.encoding, path.name)
    if suffix in JSON:
        return _from_records(_json_records(data, path.name), path.name)
    columns, layout, separator = read_delimited(data, spec, expected, path.name)
    return Sheet(layout.names, columns, layout.data_start + 1, separator, layout.has_header)


def _read_bytes(path: Path) -> bytes:
    try:
        if path.suffix.lower() != ".gz":
            check_unpacked_size(path.stat().st_size, path.name)
            return path.read_bytes()
        with gzip.open(path) as file:
            # Measured before anything is kept, since gzip does not record its true size.
            if path.stat().st_size * MAX_GZIP_RATIO > limits.MAX_UNPACKED_BYTES:
                for size in accumulate(map(len, iter(partial(file.read, 1 << 24), b""))):
                    check_unpacked_size(size, path.name)
                file.seek(0)
            return file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise AgheError(f"{path.name} cannot be read: {error}") from None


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
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = []
    for _, series in frame.items():
        try:
            columns.append(pa.chunked_array(pa.array(series, from_pandas=True)))
        except (pa.ArrowException, TypeError, ValueError):
            columns.append(pa.chunked_array([_loose_column(series.astype(object).where(series.notna(), None))]))
    return _from_arrow(pa.table(columns, names=[str(name) for name in frame.columns]))


def _from_arrow(table: pa.Table) -> Sheet:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    columns = []
    for column in table.columns:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        textual = column.type in (pa.string(), pa.string_view(), pa.null())
        columns.append((column.cast(TEXT) if textual else column).combine_chunks())
    return Sheet([tidy(name) for name in table.column_names], columns)


def sheet_names(path: Path) -> list[str]:
    return [page.title for page in _workbook(_read_bytes(path), path.name).worksheets if page.sheet_state == "visible"]


def _workbook(data: bytes, file: str) -> Any:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_unpacked_size(sum(member.file_size for member in archive.infolist()), file)
        return openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    except (KeyError, OSError, zipfile.BadZipFile):
        raise AgheError(f"{file} is not an Excel workbook.") from None


def _read_excel(data: bytes, spec: TableSpec, expected: Collection[str], file: str) -> Sheet:
    book = _workbook(data, file)
    if spec.sheet:
        check_choice(f"sheet in {file} called", spec.sheet, book.sheetnames)
    sheets = []
    for page in [book[spec.sheet]] if spec.sheet else book.worksheets:
        if page.sheet_state != "visible" and not spec.sheet:
            continue
        page.reset_dimensions()  # Some programs write a wrong size, which would cut rows off.
        rows = [[_excel_text(cell) for cell in row] for row in page.iter_rows()]
        if width := max((len(row) for row in rows if any(row)), default=0):
            rows = [(row + [""] * width)[:width] for row in rows]
            layout = find_layout(rows[: SAMPLE_ROWS + (spec.header or 0)], spec, expected, file)
            columns = [pa.array([row[index] for row in rows[layout.data_start :]], TEXT) for index in range(width)]
            sheets.append(Sheet(layout.names, columns, layout.data_start + 1, None, layout.has_header))
    if not sheets:
        raise AgheError(f"{file} is empty.")
    matches = [sum(name.casefold() in expected for name in sheet.names) for sheet in sheets]
    if matches.count(max(matches)) > 1:
        raise AgheError(f'{file} has several sheets ({", ".join(book.sheetnames)}). Name one with sheet = "...".')
    return sheets[matches.index(max(matches))]


def _excel_text(cell: Any) -> str:
    text = cell_to_text(cell.value) or ""
    # The number 7 in a cell formatted as "000" is the id 007.
    padded = text.isdigit() and set(cell.number_format or "") == {"0"}
    return text.zfill(len(cell.number_format)) if padded else text


def _json_records(data: bytes, file: str) -> Iterator[Any]:
    """The values of JSON Lines, of one array, or of the one array in an object."""
    # Whole numbers stay as they are written, since an id may be too long for 64 bits.
    decoder, text = json.JSONDecoder(parse_int=str, strict=False), data.decode()
    position, first = _skip_space(text, 0), True
    while position < len(text):
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise AgheError(f"{file}, line {error.lineno}: not valid JSON ({error.msg}).") from None
        except RecursionError:
            raise AgheError(f"{file} is nested more than {MAX_NESTING} levels deep.") from None
        position = _skip_space(text, position)
        if first and position == len(text) and isinstance(value, dict):
            tables = [part for part in value.values() if isinstance(part, list) and part and isinstance(part[0], dict)]
            value = tables[0] if len(tables) == 1 else value
        yield from value if isinstance(value, list) else [value]
        first = False


def _skip_space(text: str, position: int) -> int:
    while position < len(text) and text[position].isspace():
        position += 1
    return position


def _from_records(records: Iterator[Any], file: str) -> Sheet:
    sheets: list[Sheet] = []
    done = 0
    while batch := list(islice(records, 100_000)):
        for number, record in enumerate(batch, start=done + 1):
            if not isinstance(record, dict):
                raise AgheError(f"{file}, row {number}: expected an object with named fields, not {record!r:.40}.")
            if _deeper_than(record, MAX_NESTING):
                raise AgheError(f"{file}, row {number} is nested more than {MAX_NESTING} levels deep.")
        rows = [dict(_flatten(record)) for record in batch]
        names = list(dict.fromkeys(name for row in rows for name in row))
        sheets.append(Sheet(names, [_loose_column(row.get(name) for row in rows) for name in names]))
        done += len(batch)
    if not sheets or not sheets[0].names:
        raise AgheError(f"{file} is empty.")
    return stack(sheets)


def _deeper_than(value: Any, levels: int) -> bool:
    inner = (item for item in (value.values() if isinstance(value, dict) else value) if isinstance(item, dict | list))
    return any(levels <= 1 or _deeper_than(item, levels - 1) for item in inner)


def _flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name.strip()}.")
        else:
            yield prefix + name.strip(), value


def _loose_column(values: Iterable[Any]) -> pa.Array:
    """Python values of mixed kinds as text, or as lists of text if any is a list."""
    cells = list(values)
    sequences = list | tuple | set | np.ndarray

    def items(cell: Any) -> list[str | None]:
        return [leaf for item in cell for leaf in items(item)] if isinstance(cell, sequences) else [cell_to_text(cell)]

    if any(isinstance(cell, sequences) for cell in cells):
        return pa.array([None if cell is None else items(cell) for cell in cells], pa.large_list(TEXT))
    return pa.array([cell_to_text(cell) for cell in cells], TEXT)


def stack(sheets: Sequence[Sheet]) -> Sheet:
    """One sheet below another, matched by column name. A column that a sheet lacks is empty there."""
    if len(sheets) == 1:
        return sheets[0]
    names = {name.casefold(): name for sheet in sheets for name in sheet.names if name}
    by_name = [{name.casefold(): column for name, column in zip(s.names, s.columns, strict=True)} for s in sheets]
    columns = []
    for key in names:
        kinds = {found[key].type for found in by_name if key in found}
        parts = [
            found[key] if key in found else pa.nulls(len(sheet.columns[0]), next(iter(kinds)))
            for found, sheet in zip(by_name, sheets, strict=True)
        ]
        if len(kinds) > 1:
            parts = [_loose_column(cell for part in parts for cell in part.to_pylist())]
        columns.append(pa.concat_arrays(parts))
    return Sheet(list(names.values()), columns, sheets[0].first_row, sheets[0].separator, sheets[0].has_header)
