"""Excel workbooks."""

import io
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from aghe.errors import AgheError, check_choice
from aghe.io.tables import limits
from aghe.io.tables.layout import SAMPLE_ROWS, find_layout
from aghe.io.tables.limits import check_unpacked_size
from aghe.io.tables.sheet import Sheet
from aghe.io.tables.text import TEXT, cell_to_text
from aghe.recipe.data import TableSpec

if TYPE_CHECKING:
    from openpyxl import Workbook

MAX_SHEET_ROWS = 1_048_576
WIDEST_GAP = 100  # Columns.


def read_excel(data: bytes, spec: TableSpec, expected: Collection[str], file: str) -> Sheet:
    """The sheet that `spec` names, or else the visible one with most of the `expected` columns."""
    book = open_workbook(data, file)
    if spec.sheet:
        check_choice(f"sheet in {file} called", spec.sheet, book.sheetnames)
    titles = [spec.sheet] if spec.sheet else visible_sheets(book)
    pages = (_read_page(book[title], spec, expected, file) for title in titles)
    sheets = [sheet for sheet in pages if sheet is not None]
    if not sheets:
        raise AgheError(f"{file} is empty.")
    matches = [sum(name.casefold() in expected for name in sheet.names) for sheet in sheets]
    if matches.count(max(matches)) > 1:
        raise AgheError(f'{file} has several sheets ({", ".join(book.sheetnames)}). Name one with sheet = "...".')
    return sheets[matches.index(max(matches))]


def open_workbook(data: bytes, file: str) -> "Workbook":
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_unpacked_size(sum(member.file_size for member in archive.infolist()), file)
        return openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    except AgheError:
        raise
    except Exception:  # As in `_rows`.
        raise AgheError(f"{file} is not an Excel workbook, or is damaged.") from None


def visible_sheets(book: "Workbook") -> list[str]:
    return [page.title for page in book.worksheets if page.sheet_state == "visible"]


def _read_page(page: Any, spec: TableSpec, expected: Collection[str], file: str) -> Sheet | None:
    filled, height = _filled_cells(page, file)
    if not filled:
        return None
    indices = _kept_columns(sorted(filled))
    _check_cells(len(indices) * height, file)
    columns = []
    for index in indices:
        own = filled.get(index, {})
        columns.append(pa.array([own.get(row, "") for row in range(height)], TEXT))
    sample = zip(*(column[: SAMPLE_ROWS + (spec.header or 0)].to_pylist() for column in columns), strict=True)
    layout = find_layout(list(sample), spec, expected, file)
    columns = [column[layout.data_start :] for column in columns]
    return Sheet(layout.names, columns, first_row=layout.data_start + 1, has_header=layout.has_header)


def _filled_cells(page: Any, file: str) -> tuple[dict[int, dict[int, str]], int]:
    """The text of each filled cell by column and row, and the number of rows. A far-off note then costs little."""
    page.reset_dimensions()  # Some programs write a wrong size, which would cut rows off.
    filled: defaultdict[int, dict[int, str]] = defaultdict(dict)
    height = cells = characters = 0
    for number, row in enumerate(_rows(page, file)):
        for index, cell in enumerate(row):
            if cell.value is not None and (text := _cell_text(cell)):
                filled[index][number] = text
                characters += len(text)
                height = number + 1
        cells += len(row)
        _check_cells(cells, file)
        check_unpacked_size(characters, file)  # One stored text may stand in any number of cells.
        if number >= MAX_SHEET_ROWS:
            raise AgheError(f"{file} has more than {MAX_SHEET_ROWS:,} rows in a sheet, which Excel does not allow.")
    return filled, height


def _rows(page: Any, file: str) -> Iterator[Sequence[Any]]:
    try:
        yield from page.iter_rows()
    except Exception:  # openpyxl and the parsers under it raise errors of many kinds on a damaged file.
        raise AgheError(f'{file} is damaged: its sheet "{page.title}" cannot be read to its end.') from None


def _kept_columns(filled: list[int]) -> list[int]:
    """The filled columns, and the empty ones before them unless there are very many."""
    kept: list[int] = []
    for before, index in pairwise([-1, *filled]):
        kept += range(before + 1, index + 1) if index - before <= WIDEST_GAP else [index]
    return kept


def _check_cells(cells: int, file: str) -> None:
    if cells > limits.MAX_SHEET_CELLS:
        raise AgheError(
            f"{file} has a sheet that spans more than {limits.MAX_SHEET_CELLS:,} cells. "
            "Clear any stray cells far from the table, or save it as CSV."
        )


def _cell_text(cell: Any) -> str:
    text = cell_to_text(cell.value) or ""
    # The number 7 in a cell formatted as "000" is the id 007.
    padded = text.isdigit() and set(cell.number_format or "") == {"0"}
    return text.zfill(len(cell.number_format)) if padded else text
