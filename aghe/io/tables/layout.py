"""Finding the header among the first rows of a sheet or a text file."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from aghe.errors import AgheError
from aghe.io.tables.text import column_key, tidy
from aghe.recipe.data import TableSpec

SAMPLE_ROWS = 200
_VALUE = re.compile(r"[-+]?[\d.,]+|\d{4}-\d\d-\d\d.*|https?://.*")

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Layout:
    names: list[str]
    data_start: int
    has_header: bool


def find_layout(rows: Rows, spec: TableSpec, expected: Collection[str], file: str) -> Layout:
    """`expected` holds the keys of the columns that the recipe uses; without any, the header may be absent."""
    if not any(map(filled_cells, rows)):
        raise AgheError(f"{file} is empty.")
    if spec.header and spec.header > len(rows):
        raise AgheError(f"{file} has {len(rows)} rows, so its header cannot be row {spec.header}.")
    if spec.columns:
        start = spec.header or next(index for index, row in enumerate(rows) if filled_cells(row))
        if start < len(rows) and list(map(column_key, rows[start])) == list(map(column_key, spec.columns)):
            start += 1
        return Layout(spec.columns, start, has_header=False)
    overlaps = [len({column_key(cell) for cell in row} & set(expected)) for row in rows]
    if spec.header:
        index = spec.header - 1
    elif max(overlaps):
        index = overlaps.index(max(overlaps))
    else:
        index = _first_full_row(rows)
        if _looks_like_data(rows[index], rows[index + 1 :]):
            return Layout([f"column_{number + 1}" for number in range(len(rows[index]))], index, False)
    return Layout([tidy(cell) for cell in rows[index]], index + 1, has_header=True)


def filled_cells(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _first_full_row(rows: Rows) -> int:
    """Titles and export details above a header fill few cells, or stand apart from the data."""
    filled = [filled_cells(row) for row in rows]
    most = max(filled)
    width = Counter(len(row) for row in rows if filled_cells(row) > most / 2).most_common(1)[0][0]
    last_used = max(index for row in rows for index, cell in enumerate(row[:width]) if cell.strip())
    for index, row in enumerate(rows[:-1]):
        reaches_the_end = len(row) > last_used and bool(row[last_used].strip())
        if reaches_the_end and filled[index] >= most / 2 and (filled[index + 1] or filled[index] == most):
            return index
    return filled.index(most)


def _looks_like_data(row: Sequence[str], below: Rows) -> bool:
    """A header has words above columns of numbers, and its cells do not come again below it."""
    cells = [cell.strip() for cell in row]
    columns = [[other[index].strip() for other in below if len(other) == len(row)] for index in range(len(row))]
    numeric = [any(column) and all(_VALUE.fullmatch(cell) for cell in column if cell) for column in columns]
    if any(numeric):
        return all(_VALUE.fullmatch(cell) for cell, is_numeric in zip(cells, numeric, strict=True) if is_numeric)
    return sum(bool(cell) and cell in column for cell, column in zip(cells, columns, strict=True)) > len(row) / 2
