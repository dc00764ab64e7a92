"""From a table's path, or a frame, to its rows: parts stacked, and rows that hold no data left out."""

import glob
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.errors import AgheError, counted, some
from aghe.io.tables.formats import SUFFIXES, format_suffix, read_file
from aghe.io.tables.limits import MAX_CELL_CHARACTERS
from aghe.io.tables.notes import Notes
from aghe.io.tables.numbers import possible_marks
from aghe.io.tables.sheet import Sheet, stack
from aghe.io.tables.table import Column, Part, Table
from aghe.io.tables.text import TEXT, as_text, flags
from aghe.recipe.data import TableSpec

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def load_table(files: Sequence[Path], name: str, spec: TableSpec, expected: Collection[str], notes: Notes) -> Table:
    """The rows of one or more files with the same columns. Files with no row of data are refused.

    Args:
        files: The table's parts, in order.
        name: What messages call the table.
        spec: What the recipe states of its layout.
        expected: The keys of the columns that the recipe uses. They help to find the header and the sheet.
        notes: Receives what is left out.
    """
    table = files_table(files, name, spec, expected, notes)
    refuse_empty(table)
    return table


def refuse_empty(table: Table) -> None:
    if not len(table):
        raise AgheError(f"{table.file} has no rows of data.")


def files_table(files: Sequence[Path], name: str, spec: TableSpec, expected: Collection[str], notes: Notes) -> Table:
    """As `load_table`, but the table may have no rows."""
    sheets = [read_file(file, spec, expected) for file in files]
    _check_columns(files, sheets, spec.uneven_parts)
    for file, sheet in zip(files, sheets, strict=True):
        _report_bad_rows(file.name, sheet, spec, notes)
    starts = accumulate((sheet.row_count for sheet in sheets[:-1]), initial=0)
    parts = [Part(file.name, start, sheet.first_row) for file, start, sheet in zip(files, starts, sheets, strict=True)]
    sheet = stack(sheets)
    columns = _named_columns(sheet, name, str(files[0].resolve()), expected)
    table = Table(name, columns, np.arange(sheet.row_count), parts, spec, notes)
    return _data_rows(replace(table, separator=sheet.separator, has_header=sheet.has_header, encoding=sheet.encoding))


def frame_table(sheet: Sheet, name: str, spec: TableSpec, expected: Collection[str], notes: Notes) -> Table:
    """As `files_table`, for the cells of a frame."""
    columns = _named_columns(sheet, name, name, expected)
    return _data_rows(Table(name, columns, np.arange(sheet.row_count), [Part(name, 0, 1)], spec, notes))


def _check_columns(files: Sequence[Path], sheets: Sequence[Sheet], may_differ: bool) -> None:
    first_names = {name.casefold() for name in sheets[0].names if name}
    for file, sheet in zip(files, sheets, strict=True):
        if len(sheet.names) != len(sheet.columns):
            raise AgheError(f"{file.name} has {len(sheet.columns)} columns, and {len(sheet.names)} are named.")
        differing = {name.casefold() for name in sheet.names if name} ^ first_names
        # A JSON record leaves out what is empty, but a part with another header is another table.
        if differing and sheet.separator and not may_differ:
            raise AgheError(f"{file.name} and {files[0].name} differ in their columns: {some(sorted(differing))}.")


def _report_bad_rows(file: str, sheet: Sheet, spec: TableSpec, notes: Notes) -> None:
    if not sheet.bad_rows:
        return
    if spec.bad_rows == "skip":
        notes.say(file, f"{counted(len(sheet.bad_rows), 'bad row')} left out: row {some(list(sheet.bad_rows), 20)}")
        return
    number, fault = next(iter(sheet.bad_rows.items()))
    such_rows = "it" if len(sheet.bad_rows) == 1 else f"the {len(sheet.bad_rows):,} such rows"
    raise AgheError(f'{file}, row {number}{fault}. To go on without {such_rows}, set bad_rows = "skip".')


def _named_columns(sheet: Sheet, name: str, origin: str, expected: Collection[str]) -> dict[str, Column]:
    """Each column under a title of its own. One with neither a title nor a cell is left out."""
    columns: dict[str, Column] = {}
    for number, (title, cells) in enumerate(zip(sheet.names, sheet.columns, strict=True), start=1):
        if not title:
            if as_text(cells).null_count == len(cells):
                continue
            title = f"column_{number}"
        elif title in columns:
            if title.casefold() in expected and not cells.equals(columns[title].cells):
                raise AgheError(f'{name} has two columns called "{title}". Rename one.')
            title = f"{title}_{number}"
        columns[title] = Column(cells, frozenset({(origin, title)}))
    if not columns:
        raise AgheError(f"{name} has no columns.")
    return columns


def _data_rows(table: Table) -> Table:
    """Leave out empty rows, the header where joined files repeat it, and a last row of totals."""
    _refuse_long_cells(table)
    keep = np.ones(len(table), bool)
    keep[_rows_where_all(table, _is_empty)] = False
    if len(table.columns) > 1:
        headers = _rows_where_all(table, _is_title)
        keep[headers] = False
        table.notes.count(table.file, "repeats of the header left out", len(headers))
    if keep.sum() > 1:
        last = int(np.flatnonzero(keep)[-1])
        if _is_total(table, last):
            keep[last] = False
            table.notes.say(table.place(last), "a row of totals, left out")
    return table if keep.all() else table.take(np.flatnonzero(keep))


def _refuse_long_cells(table: Table) -> None:
    for title, column in table.columns.items():
        # Bytes are quicker to count than characters, and never fewer.
        if column.cells.type != TEXT or (pc.max(pc.binary_length(column.cells)).as_py() or 0) <= MAX_CELL_CHARACTERS:
            continue
        too_long = np.flatnonzero(flags(pc.greater(pc.utf8_length(column.cells), MAX_CELL_CHARACTERS)))
        if len(too_long):
            raise table.refuse(too_long[0], title, f"is longer than {MAX_CELL_CHARACTERS:,} characters.")


def _rows_where_all(table: Table, test: Callable[[pa.Array, str], np.ndarray]) -> np.ndarray:
    """The rows all of whose cells pass `test(cells, title)`. After the first column, few are left to try."""
    rows = np.arange(len(table))
    for title, column in table.columns.items():
        cells = column.cells if len(rows) == len(table) else column.cells.take(rows)
        rows = rows[test(cells, title)]
    return rows


def _is_empty(cells: pa.Array, title: str) -> np.ndarray:
    if cells.type != TEXT:
        return flags(cells.is_null(nan_is_null=True))
    return flags(pc.or_kleene(pc.equal(pc.utf8_trim_whitespace(cells), ""), cells.is_null()))


def _is_title(cells: pa.Array, title: str) -> np.ndarray:
    if cells.type != TEXT:
        return np.zeros(len(cells), bool)
    return flags(pc.equal(cells, pa.scalar(title, TEXT)))


def _is_total(table: Table, position: int) -> bool:
    cells = [as_text(column.cells.slice(position, 1))[0].as_py() for column in table.columns.values()]
    words = [cell for cell in cells if cell and not possible_marks(cell)]
    if len(words) != 1 or not _TOTAL.fullmatch(words[0]):
        return False
    # An item may be called "Total". It has an id before its name, where a row of totals has nothing.
    if any(cells[: cells.index(words[0])]):
        return False
    return None in cells or _sums_a_column(table, position)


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
