"""CSV and its relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from aghe.errors import AgheError
from aghe.io.tables.layout import SAMPLE_ROWS, Layout, filled_cells, find_layout
from aghe.io.tables.limits import MAX_CELL_CHARACTERS
from aghe.io.tables.text import TEXT, column_key
from aghe.recipe.data import TableSpec

# On a tie the first wins: a comma is the likeliest to stand inside a cell.
SEPARATORS = ("\t", "::", ";", ",", "|")
UNIT_SEPARATOR = "\x1f"  # Stands in for a separator of several characters, which no parser takes.
SAMPLE_BYTES = 1 << 20


@dataclass(frozen=True)
class _Dialect:
    file: str
    separator: str
    quoted: bool

    def rows(self, text: bytes, strict: bool) -> Iterator[list[str]]:
        return csv.reader(
            io.TextIOWrapper(io.BytesIO(text), encoding="utf-8", errors="ignore", newline=""),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )


@contextmanager
def _long_cells() -> Iterator[None]:
    """Raise the csv module's limit, which the whole process shares, and put it back."""
    # A sample is read with separators that may be wrong, so it may look like one long cell.
    before = csv.field_size_limit(max(MAX_CELL_CHARACTERS, SAMPLE_BYTES))
    try:
        yield
    finally:
        csv.field_size_limit(before)


@_long_cells()
def read_delimited(
    text: bytes, spec: TableSpec, expected: Collection[str], file: str
) -> tuple[list[pa.Array], Layout, str]:
    """The columns of a UTF-8 text, its layout and its separator. Empty rows are kept, to keep row numbers."""
    stated = separator = spec.separator or _find_separator(text[:SAMPLE_BYTES], expected, file)
    if len(separator.encode()) > 1:
        text, separator = text.replace(separator.encode(), UNIT_SEPARATOR.encode()), UNIT_SEPARATOR
    tidy_quotes = _quotes_are_regular(text, separator)
    # Tab and "::" files often have no quoting at all, and then a quote is a character like any other.
    dialect = _Dialect(file, separator, quoted=tidy_quotes or separator not in ("\t", UNIT_SEPARATOR))
    sample = list(islice(dialect.rows(text[:SAMPLE_BYTES], strict=False), SAMPLE_ROWS + (spec.header or 0)))
    layout = find_layout(sample, spec, expected, file)
    if tidy_quotes or not dialect.quoted:
        with suppress(pa.ArrowInvalid):
            return _parse_regular(text, dialect, layout), layout, stated
    return _parse_row_by_row(text, dialect, layout, spec.short_rows == "pad"), layout, stated


def _find_separator(sample: bytes, expected: Collection[str], file: str) -> str:
    if hint := re.match(rb"sep=([ -~\t])[\r\n]", sample):
        return hint[1].decode()

    def merit(separator: str) -> tuple[int, float, bool]:
        dialect = _Dialect(file, UNIT_SEPARATOR, quoted=separator not in ("\t", "::"))
        parsed = dialect.rows(sample.replace(separator.encode(), UNIT_SEPARATOR.encode()), strict=False)
        rows = [row for row in islice(parsed, SAMPLE_ROWS) if filled_cells(row)] or [[]]
        width, agreeing = Counter(map(len, rows)).most_common(1)[0]
        named = max(len({column_key(cell) for cell in row} & set(expected)) for row in rows)
        # Where no row splits, the file has one column, and a comma reads it rightly.
        return (
            named,
            agreeing / len(rows) if width > 1 and len(rows[0]) != width + 1 else 0,
            width == 1 and separator == ",",
        )

    return max(SEPARATORS, key=merit)


def _quotes_are_regular(text: bytes, separator: str) -> bool:
    """Whether every quote that opens a cell also closes it. The fast parser would swallow rows otherwise."""
    if b'"' not in text:
        return True
    mark = f"\\x{ord(separator):02x}"
    cell = f'(?:"(?:[^"]|"")*"| *(?:[^" {mark}\\r\\n][^{mark}\\r\\n]*)?)'
    whole = pa.array([text], pa.large_binary())
    return bool(pc.match_substring_regex(whole, f"\\A{cell}(?:[{mark}\\r\\n]{cell})*\\z")[0].as_py())


def _parse_regular(text: bytes, dialect: _Dialect, layout: Layout) -> list[pa.Array]:
    names = [str(index) for index in range(len(layout.names))]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(column_names=names, skip_rows_after_names=layout.data_start, block_size=1 << 24),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator,
            quote_char='"' if dialect.quoted else False,
            newlines_in_values=dialect.quoted and b'"' in text,
            ignore_empty_lines=False,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
    )
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(pa.ChunkedArray.combine_chunks, table.columns))


def _parse_row_by_row(text: bytes, dialect: _Dialect, layout: Layout, pad: bool) -> list[pa.Array]:
    """Slower, but it takes spaces before quotes and ragged blank rows, and can name the row at fault."""
    width, number = len(layout.names), 0
    named_width = max(index + 1 for index, name in enumerate(layout.names) if name)
    batch: list[list[str]] = []
    chunks: list[list[pa.Array]] = [[pa.array([], TEXT)] for _ in range(width)]

    def flush() -> None:
        for column, cells in zip(chunks, zip(*batch, strict=True), strict=False):
            column.append(pa.array(cells, TEXT))
        batch.clear()

    # Spaces between a closing quote and the separator are harmless, but the strict parser refuses them.
    mark = re.escape(dialect.separator).encode()
    text = (
        re.sub(b'((?:^|%s) *"(?:[^"]|"")*+") +(?=%s|\r|$)' % (mark, mark), rb"\1", text, flags=re.M)
        if b'" ' in text
        else text
    )
    try:
        for number, row in enumerate(dialect.rows(text, strict=True), start=1):
            if number <= layout.data_start:
                continue
            if len(row) != width:
                if (len(row) < named_width and filled_cells(row) and not pad) or filled_cells(row[width:]):
                    raise AgheError(_ragged_message(dialect.file, number, row, width))
                row = (row + [""] * width)[:width]
            batch.append(row)
            if len(batch) == 50_000:
                flush()
    except csv.Error as error:
        cause = (
            f"a cell is longer than {MAX_CELL_CHARACTERS:,} characters"
            if "field limit" in str(error)
            else 'a quote opens a cell and does not close it. Inside a quoted cell, write a quote as ""'
        )
        raise AgheError(f"{dialect.file}, row {number + 1}: {cause}.") from None
    flush()
    return [pa.concat_arrays(column) for column in chunks]


def _ragged_message(file: str, number: int, row: list[str], width: int) -> str:
    advice = (
        "A cell that holds the separator needs quotes round it."
        if len(row) > width
        else 'Mend or remove the row; or, if only empty cells at its end are left out, set short_rows = "pad".'
    )
    return f'{file}, row {number} ("{row[0][:40]}") has {len(row)} cells where {width} are expected. {advice}'
