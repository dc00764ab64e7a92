"""From a table's path, or a frame, to its rows: parts stacked, and rows that hold no data left out."""

import glob
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.errors import AgheError, some
from aghe.io.tables.formats import SUFFIXES, Sheet, format_suffix, read_file, stack
from aghe.io.tables.limits import MAX_CELL_CHARACTERS
from aghe.io.tables.notes import Notes
from aghe.io.tables.numbers import possible_marks
from aghe.io.tables.table import Column, Part, Table
from aghe.io.tables.text import TEXT, as_text, flags
from aghe.recipe.data import TableSpec

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def load_table(
    files: Sequence[Path],
    name: str,
    spec: TableSpec,
    expected: Collection[str],
    notes: Notes,
    may_be_empty: bool = False,
) -> Table:
    sheets = [read_file(file, spec, expected) for file in files]
    for file, sheet in zip(files, sheets, strict=True):
        if len(sheet.names) != len(sheet.columns):
            raise AgheError(f"{file.name} has {len(sheet.columns)} columns, and {len(sheet.names)} are named.")
        differing = {n.casefold() for n in sheet.names if n} ^ {n.casefold() for n in sheets[0].names if n}
        # A JSON record leaves out what is empty, but a part with another header is another table.
        if differing and sheet.separator:
            raise AgheError(f"{file.name} and {files[0].name} differ in their columns: {some(sorted(differing))}.")
    starts = np.cumsum([0, *(len(sheet.columns[0]) for sheet in sheets)])
    parts = [
        Part(file.name, int(start), sheet.first_row) for file, start, sheet in zip(files, starts, sheets, strict=False)
    ]
    return table_of(stack(sheets), name, str(files[0].resolve()), parts, spec, expected, notes, may_be_empty)


def table_of(
    sheet: Sheet,
    name: str,
    origin: str,
    parts: Sequence[Part],
    spec: TableSpec,
    expected: Collection[str],
    notes: Notes,
    may_be_empty: bool = False,
) -> Table:
    columns: dict[str, Column] = {}
    for number, (title, cells) in enumerate(zip(sheet.names, sheet.columns, strict=True), start=1):
        if not title and as_text(cells).null_count == len(cells):
            continue
        if title in columns and title.casefold() in expected and not cells.equals(columns[title].cells):
            raise AgheError(f'{name} has two columns called "{title}". Rename one.')
        title = f"{title or 'column'}_{number}" if not title or title in columns else title
        columns[title] = Column(cells, frozenset({(origin, title)}))
    if not columns:
        raise AgheError(f"{name} has no columns.")
    table = Table(
        name, columns, np.arange(len(sheet.columns[0])), parts, spec, notes, sheet.separator, sheet.has_header
    )
    for title, column in columns.items():
        if column.cells.type == TEXT and (pc.max(pc.binary_length(column.cells)).as_py() or 0) > MAX_CELL_CHARACTERS:
            too_long = np.flatnonzero(flags(pc.greater(pc.utf8_length(column.cells), MAX_CELL_CHARACTERS)))
            if len(too_long):
                raise table.refuse(too_long[0], title, f"is longer than {MAX_CELL_CHARACTERS:,} characters.")
    table = _data_rows(table)
    if not len(table) and not may_be_empty:
        raise AgheError(f"{name} has no rows of data.")
    return table


def _data_rows(table: Table) -> Table:
    """Leave out empty rows, the header where joined files repeat it, and a last row of totals."""
    empty = repeated = np.arange(len(table))
    for title, column in table.columns.items():
        cells = column.cells
        if cells.type == TEXT:
            suspects = cells if len(empty) == len(cells) else cells.take(empty)
            empty = empty[flags(pc.or_kleene(pc.equal(pc.utf8_trim_whitespace(suspects), ""), suspects.is_null()))]
            suspects = cells if len(repeated) == len(cells) else cells.take(repeated)
            repeated = repeated[flags(pc.equal(suspects, pa.scalar(title, TEXT)))]
        else:
            empty, repeated = empty[flags(cells.take(empty).is_null(nan_is_null=True))], repeated[:0]
    keep = np.ones(len(table), bool)
    keep[empty] = False
    if len(table.columns) > 1:
        keep[repeated] = False
        table.notes.count(table.file, "repeats of the header left out", len(repeated))
    if keep.sum() > 1 and _is_total(table, last := int(np.flatnonzero(keep)[-1])):
        keep[last] = False
        table.notes.say(table.place(last), "a row of totals, left out")
    return table if keep.all() else table.take(np.flatnonzero(keep))


def _is_total(table: Table, position: int) -> bool:
    cells = [as_text(column.cells.slice(position, 1))[0].as_py() for column in table.columns.values()]
    words = [cell for cell in cells if cell and not possible_marks(cell)]
    if len(words) != 1 or not _TOTAL.fullmatch(words[0]):
        return False
    # An item may be called "Total". It has an id before its name, where a row of totals has nothing.
    return not any(cells[: cells.index(words[0])]) and (None in cells or _sums_a_column(table, position))


def _sums_a_column(table: Table, position: int) -> bool:
    for column in table.columns.values():
        try:
            values = as_text(column.cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            continue
        if np.isclose(np.nansum(values[:position]), values[position]):
            return True
    return False


def table_files(pattern: str, folder: Path) -> list[Path]:
    """The file, the table files in a folder, or the matches of a glob. Empty where there are none."""
    path = folder / Path(pattern).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [file for file in path.rglob("*") if format_suffix(file) in SUFFIXES or file.name.startswith("part-")]
    else:
        found = [folder / match for match in glob.glob(pattern, root_dir=folder, recursive=True)]  # noqa: PTH207
    # Spark, macOS and Excel leave marker, resource and lock files beside the data.
    return sorted(file for file in found if file.is_file() and not file.name.startswith((".", "_", "~$")))
