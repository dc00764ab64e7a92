"""How a text file parts and quotes its cells, and pyarrow's reading of it under that dialect."""

import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from aghe.io.tables.limits import MAX_COLUMNS
from aghe.io.tables.text import TEXT

BLOCK_BYTES = 1 << 24  # No row can be longer.
STAND_IN = b"\x1f"  # For a separator of several bytes, which pyarrow does not take.
STRAY_QUOTE = "\x1e"  # For a quote that opens a cell and does not close it, so that it swallows nothing.


class RowTooWide(Exception):
    """A row has more than `MAX_COLUMNS` cells."""


@dataclass(frozen=True)
class Rows:
    """Rows with one number of cells. `numbers` (rows,) has their places in the text, from 0."""

    numbers: np.ndarray
    columns: list[pa.Array]


@dataclass(frozen=True)
class Dialect:
    """`separator` is one byte. Where `quoted` is false, a quote is a character like any other."""

    separator: bytes
    quoted: bool

    def parse(self, text: bytes, width: int, skip: int = 0) -> list[Rows]:
        """All rows after the first `skip`, in groups by their number of cells. It is quick if all have `width`."""
        with suppress(pa.ArrowInvalid):
            columns = self._read(text, width, skip, None)
            return [Rows(skip + np.arange(len(columns[0])), columns)]
        others: list[pyarrow.csv.InvalidRow] = []
        columns = self._read(text, width, skip, others)
        numbers = skip + np.arange(len(columns[0]) + len(others))
        groups = [Rows(np.delete(numbers, [row.number - 1 - skip for row in others]), columns)]
        by_width = defaultdict(list)
        for row in others:
            by_width[row.actual_columns].append(row)
        for other_width, rows in by_width.items():
            joined = "\n".join(row.text for row in rows).encode() + b"\n"
            groups.append(Rows(np.array([row.number - 1 for row in rows]), self._read(joined, other_width, 0, None)))
        return groups

    def _read(self, text: bytes, width: int, skip: int, others: list[pyarrow.csv.InvalidRow] | None) -> list[pa.Array]:
        """Rows of another width go into `others`, or raise `ArrowInvalid` if that is None."""

        if width > MAX_COLUMNS:
            raise RowTooWide

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            assert others is not None
            others.append(row)
            return "skip"

        names = [str(index) for index in range(width)]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            # Only a single thread knows the number of a row.
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows_after_names=skip, block_size=BLOCK_BYTES, use_threads=others is None
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator.decode(),
                quote_char='"' if self.quoted else False,
                newlines_in_values=self.quoted and b'"' in text,
                ignore_empty_lines=False,
                invalid_row_handler=None if others is None else set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )
        if len(text) <= BLOCK_BYTES:
            return [column.combine_chunks() for column in table.columns]
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return list(pool.map(pa.ChunkedArray.combine_chunks, table.columns))


def with_one_byte_separator(text: bytes, separator: str) -> tuple[bytes, bytes]:
    """The text and its separator as `Dialect` needs them."""
    mark = separator.encode()
    if separator == " ":  # Cells are often lined up with several spaces.
        quoted_or_spare = rb'("(?:[^"]|"")*+")|^ +| +(?=[ \r\n]|\Z)'
        is_ragged = text.startswith(b" ") or any(spare in text for spare in (b"  ", b" \r", b" \n", b"\n "))
        return re.sub(quoted_or_spare, rb"\1", text, flags=re.MULTILINE) if is_ragged else text, mark
    return (text, mark) if len(mark) == 1 else (text.replace(mark, STAND_IN), STAND_IN)


def quotes_are_regular(text: bytes, separator: bytes) -> bool:
    """Whether every quote that opens a cell stands at its very start, and is closed at its very end."""
    if b'"' not in text:
        return True
    mark = f"\\x{separator[0]:02x}"
    cell = f'(?:"(?:[^"]|"")*"| *(?:[^" {mark}\\r\\n][^{mark}\\r\\n]*)?)'
    whole = pa.array([text], pa.large_binary())
    return bool(pc.match_substring_regex(whole, f"\\A{cell}(?:[{mark}\\r\\n]{cell})*\\z")[0].as_py())


def with_regular_quotes(text: bytes, separator: bytes) -> bytes:
    """The text with no spaces round a quoted cell, and `STRAY_QUOTE` for each quote that does not close its cell."""
    edge = re.escape(separator) + rb"\r\n"
    space = b"" if separator == b" " else b" *"
    opening = rb'(?<![^%s])%s(?:("(?:[^"]|"")*+")%s(?![^%s])|")' % (edge, space, space, edge)
    return re.sub(opening, lambda cell: cell[1] or STRAY_QUOTE.encode(), text)
