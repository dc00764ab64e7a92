"""Named columns as a file holds them, before any row is left out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from aghe.io.tables.text import TEXT, cell_to_text, tidy

_SEQUENCES = (list, tuple, set, np.ndarray)


@dataclass(frozen=True)
class Sheet:
    """The cells of one file or frame.

    Attributes:
        names: A title for each column. Titles may be empty, and may repeat.
        columns: Arrays of one length.
        first_row: The number of the first row of data, as an editor shows it.
        separator: What stands between the cells of a text file. None for other formats.
        has_header: Whether the names come from the file.
        encoding: That of a text file, unless it is UTF-8.
        bad_rows: The rows that could not be read and are left empty, by number. The text goes on from "row 7".
    """

    names: list[str]
    columns: list[pa.Array]
    first_row: int = 1
    separator: str | None = None
    has_header: bool = True
    encoding: str | None = None
    bad_rows: Mapping[int, str] = field(default_factory=dict)

    @property
    def row_count(self) -> int:
        return len(self.columns[0]) if self.columns else 0


def from_arrow(table: pa.Table) -> Sheet:
    """A typed table as a sheet. A struct becomes a column for each field, as in `details.colour`."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    columns = []
    for column in table.columns:
        if pa.types.is_dictionary(column.type):
            is_text = column.type.value_type == pa.string()
            column = column.cast(TEXT if is_text else column.type.value_type)
        if column.type in (pa.string(), pa.string_view(), pa.null()):
            column = column.cast(TEXT)
        columns.append(column.combine_chunks())
    return Sheet([tidy(name) for name in table.column_names], columns)


def mixed_column(values: Iterable[object]) -> pa.Array:
    """Python values of mixed kinds as text, or as lists of text if any is a list."""
    cells = list(values)
    if any(isinstance(cell, _SEQUENCES) for cell in cells):
        return pa.array([None if cell is None else _leaves(cell) for cell in cells], pa.large_list(TEXT))
    return pa.array([cell_to_text(cell) for cell in cells], TEXT)


def _leaves(cell: object) -> list[str | None]:
    if isinstance(cell, _SEQUENCES):
        return [leaf for item in cell for leaf in _leaves(item)]
    return [cell_to_text(cell)]


def stack(sheets: Sequence[Sheet]) -> Sheet:
    """One sheet below another, matched by column name. A column that a sheet lacks is empty there."""
    if len(sheets) == 1:
        return sheets[0]
    names = {name.casefold(): name for sheet in sheets for name in sheet.names if name}
    columns = [_stacked_column(sheets, key) for key in names]
    return replace(sheets[0], names=list(names.values()), columns=columns)


def _stacked_column(sheets: Sequence[Sheet], key: str) -> pa.Array:
    found = [dict(zip(map(str.casefold, sheet.names), sheet.columns, strict=True)).get(key) for sheet in sheets]
    kinds = [column.type for column in found if column is not None]
    pieces = [
        pa.nulls(sheet.row_count, kinds[0]) if column is None else column
        for sheet, column in zip(sheets, found, strict=True)
    ]
    if len(set(kinds)) > 1:
        return mixed_column(cell for piece in pieces for cell in piece.to_pylist())
    return pa.concat_arrays(pieces)
