"""CSV and its relatives. pyarrow parses; this finds the separator, and sees that no row is lost unsaid."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.errors import AgheError
from aghe.io.tables.dialect import (
    STAND_IN,
    STRAY_QUOTE,
    Dialect,
    Rows,
    RowTooWide,
    quotes_are_regular,
    with_one_byte_separator,
    with_regular_quotes,
)
from aghe.io.tables.layout import SAMPLE_ROWS, Layout, filled_cells, find_layout
from aghe.io.tables.sheet import Sheet
from aghe.io.tables.text import TEXT, column_key, flags
from aghe.recipe.data import TableSpec

# On a tie the first wins: a comma is the likeliest to stand inside a cell.
SEPARATORS = ("\t", "::", ";", ",", "|")
SAMPLE_BYTES = 1 << 22
UNCLOSED = 'a quote opens a cell and does not close it. Inside a quoted cell, write a quote as ""'

_SELDOM_QUOTED = (b"\t", STAND_IN)  # Tab and "::" files often have no quoting at all.


def read_delimited(text: bytes, spec: TableSpec, expected: Collection[str], file: str) -> Sheet:
    """The cells of a UTF-8 text. Empty and bad rows stay as empty rows, to keep row numbers.

    Args:
        text: The file's content.
        spec: What the recipe states of its layout.
        expected: The keys of the columns that the recipe uses. They help to find the separator and the header.
        file: What messages call it.
    """
    if not text or text.isspace():
        raise AgheError(f"{file} is empty.")
    separator = spec.separator or _find_separator(text, expected)
    text, mark = with_one_byte_separator(text, separator)
    dialect = Dialect(mark, quoted=True)
    if not quotes_are_regular(text, mark):
        if mark in _SELDOM_QUOTED:
            dialect = Dialect(mark, quoted=False)
        else:
            text = with_regular_quotes(text, mark)

    sheet = _read(text, dialect, spec, expected, file)
    swallowing = _cells_of_whole_rows(sheet, mark) if dialect.quoted and _has_more_lines(text, sheet) else []
    if swallowing and mark in _SELDOM_QUOTED:
        sheet = _read(text, Dialect(mark, quoted=False), spec, expected, file)
    elif swallowing:
        for cell in swallowing:
            written = cell.replace('"', '""').encode()
            text = text.replace(b'"' + written + b'"', STRAY_QUOTE.encode() + written + b'"')
        sheet = _read(text, dialect, spec, expected, file)
    return replace(sheet, separator=separator)


def _find_separator(text: bytes, expected: Collection[str]) -> str:
    hint = re.match(rb"sep=([ -~\t])[\r\n]", text)
    if hint:
        return hint[1].decode()

    def rows_under(separator: str) -> list[list[str]]:
        head, mark = with_one_byte_separator(_head(text, SAMPLE_ROWS), separator)
        quoted = mark not in _SELDOM_QUOTED or quotes_are_regular(head, mark)
        try:
            sample = _sample(with_regular_quotes(head, mark) if quoted else head, Dialect(mark, quoted), SAMPLE_ROWS)
        except RowTooWide:
            sample = []
        return [row for row in sample if filled_cells(row)] or [[""]]

    def named(rows: list[list[str]]) -> int:
        return max(len({column_key(cell) for cell in row} & set(expected)) for row in rows)

    def agreement(rows: list[list[str]]) -> float:
        """The share of rows with the commonest number of cells, or 0 if that is one."""
        width, agreeing = Counter(map(len, rows)).most_common(1)[0]
        return agreeing / len(rows) if width > 1 else 0

    samples = {separator: rows_under(separator) for separator in SEPARATORS}
    best = max(SEPARATORS, key=lambda separator: (named(samples[separator]), agreement(samples[separator])))
    if agreement(samples[best]) or named(samples[best]) > 1:
        return best
    # No row splits. The file has one column, which a comma reads rightly, unless every row is so many codes.
    spaced = rows_under(" ")
    has_codes = any(character.isdigit() for cell in spaced[-1] for character in cell)
    is_spaced = named(spaced) > named(samples[best]) or (has_codes and not named(samples[best]))
    return " " if agreement(spaced) == 1 and is_spaced else ","


def _head(text: bytes, rows: int) -> bytes:
    """Whole lines from the start, enough for so many rows even if their cells hold line breaks."""
    if len(text) <= 1 << 14:
        return text
    ends = [line.end() for line in islice(re.finditer(rb"\r\n?|\n", text[:SAMPLE_BYTES]), 5 * rows)]
    return text[: ends[-1]] if len(ends) == 5 * rows or (ends and len(text) > SAMPLE_BYTES) else text


def _sample(head: bytes, dialect: Dialect, rows: int) -> list[list[str]]:
    """The first rows, each with as many cells as it has."""
    by_number: dict[int, list[str]] = {}
    for group in dialect.parse(head, width=1):
        cells = zip(*(column.to_pylist() for column in group.columns), strict=True)
        by_number.update(zip(group.numbers.tolist(), map(list, cells), strict=True))
    return [by_number[number] for number in sorted(by_number)[:rows]]


def _read(text: bytes, dialect: Dialect, spec: TableSpec, expected: Collection[str], file: str) -> Sheet:
    sample_rows = SAMPLE_ROWS + (spec.header or 0)
    sample = _sample(_head(text, sample_rows), dialect, sample_rows)
    layout = find_layout(sample, spec, expected, file)
    widths = Counter(len(row) for row in sample[layout.data_start :] if filled_cells(row))
    if not widths and len(sample) < sample_rows and len(text) <= SAMPLE_BYTES:
        return Sheet(layout.names, [pa.array([], TEXT)] * len(layout.names))
    usual_width = max(widths, key=lambda width: widths[width], default=len(layout.names))
    groups = dialect.parse(text, usual_width, layout.data_start)

    faults: dict[int, str] = {}
    for group in groups:
        faults |= _ragged_rows(group, layout, pad=spec.short_rows == "pad")
        if dialect.quoted and STRAY_QUOTE.encode() in text:
            faults |= dict.fromkeys(_with_stray_quotes(group), f": {UNCLOSED}")
    bad_rows = {number + 1: faults[number] for number in sorted(faults)}
    columns = _in_order(groups, len(layout.names), layout.data_start, list(faults))
    return Sheet(layout.names, columns, layout.data_start + 1, has_header=layout.has_header, bad_rows=bad_rows)


def _ragged_rows(group: Rows, layout: Layout, pad: bool) -> dict[int, str]:
    """What is wrong with each row that has too many or too few cells. Empty cells at the end do not count."""
    width = len(group.columns)
    named_width = max((index + 1 for index, name in enumerate(layout.names) if name), default=0)
    if width > len(layout.names):
        at_fault = _any_filled(group.columns[len(layout.names) :])
        advice = "A cell that holds the separator needs quotes round it"
    elif width < named_width and not pad:
        at_fault = _any_filled(group.columns)
        advice = 'If only empty cells at its end are left out, set short_rows = "pad"'
    else:
        return {}
    numbers = group.numbers[at_fault].tolist()
    first_cells = group.columns[0].filter(at_fault).to_pylist()
    return {
        number: f' ("{cell[:40]}") has {width} cells where {len(layout.names)} are expected. {advice}'
        for number, cell in zip(numbers, first_cells, strict=True)
    }


def _any_filled(columns: list[pa.Array]) -> np.ndarray:
    return np.any([flags(pc.not_equal(pc.utf8_trim_whitespace(column), "")) for column in columns], axis=0)


def _with_stray_quotes(group: Rows) -> list[int]:
    has_one = np.any([flags(pc.starts_with(column, STRAY_QUOTE)) for column in group.columns], axis=0)
    return list(map(int, group.numbers[has_one]))


def _in_order(groups: list[Rows], width: int, first: int, left_empty: list[int]) -> list[pa.Array]:
    """`width` columns of all the groups' rows, in the order of the text. `first` is the first row's number."""
    columns = []
    for index in range(width):
        pieces = [
            group.columns[index] if index < len(group.columns) else pa.nulls(len(group.numbers), TEXT)
            for group in groups
        ]
        columns.append(pieces[0] if len(pieces) == 1 else pa.concat_arrays(pieces))
    if len(groups) == 1 and not left_empty:
        return columns
    order = np.argsort(np.concatenate([group.numbers for group in groups]), kind="stable")
    positions = pa.array(order, mask=np.isin(first + np.arange(len(order)), left_empty))
    return [column.take(positions) for column in columns]


def _has_more_lines(text: bytes, sheet: Sheet) -> bool:
    """Whether a cell spans lines."""
    if b'"' not in text:
        return False
    lines = (text.count(b"\n") or text.count(b"\r")) + (not text.endswith((b"\n", b"\r")))
    return lines > sheet.first_row - 1 + sheet.row_count


def _cells_of_whole_rows(sheet: Sheet, separator: bytes) -> list[str]:
    """Quoted cells that are really rows: one title starts with a quote, and a later one ends in 48"."""
    found = []
    long_cells = 0
    for index, column in enumerate(sheet.columns):
        spanning = column.filter(pc.or_(pc.match_substring(column, "\n"), pc.match_substring(column, "\r")))
        long_cells += len(spanning)
        suspects = spanning.filter(pc.match_substring(spanning, separator.decode())).to_pylist()
        found += [cell for cell in suspects if _holds_rows(cell, index, sheet, separator.decode())]
    # Where many cells rightly span lines, the file's writer knew how to quote.
    return found if 2 * len(found) > long_cells else []


def _holds_rows(cell: str, index: int, sheet: Sheet, separator: str) -> bool:
    """Whether each line of a cell in column `index` would be a whole row, with a key like those of other rows."""
    width = len(sheet.columns)
    lines = (separator * index + cell + separator * (width - 1 - index)).splitlines()
    rows = [line.split(separator) for line in lines if line]
    if len(rows) < 2 or width == 1 or any(len(row) != width for row in rows):
        return False
    key_column, whole_rows = (0, rows[1:]) if index else (width - 1, rows[:-1])
    shapes = {_shape(key) for key in sheet.columns[key_column][:SAMPLE_ROWS].drop_null().to_pylist()}
    return all(_shape(row[key_column]) in shapes for row in whole_rows)


def _shape(cell: str) -> str:
    """What "p001" and "p30" have in common."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell))
