"""Excel workbooks."""

import io
import zipfile
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from aghe.errors import AgheError, check_choice
from aghe.io.tables.layout import SAMPLE_ROWS, find_layout
from aghe.io.tables.limits import check_unpacked_size
from aghe.io.tables.sheet import Sheet
from aghe.io.tables.text import TEXT, cell_to_text
from aghe.recipe.data import TableSpec

if TYPE_CHECKING:
    from openpyxl import Workbook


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
    except (KeyError, OSError, zipfile.BadZipFile):
        raise AgheError(f"{file} is not an Excel workbook.") from None


def visible_sheets(book: "Workbook") -> list[str]:
    return [page.title for page in book.worksheets if page.sheet_state == "visible"]


def _read_page(page: Any, spec: TableSpec, expected: Collection[str], file: str) -> Sheet | None:
    page.reset_dimensions()  # Some programs write a wrong size, which would cut rows off.
    rows = [[_cell_text(cell) for cell in row] for row in page.iter_rows()]
    width = max((len(row) for row in rows if any(row)), default=0)
    if not width:
        return None
    rows = [(row + [""] * width)[:width] for row in rows]
    layout = find_layout(rows[: SAMPLE_ROWS + (spec.header or 0)], spec, expected, file)
    columns = [pa.array([row[index] for row in rows[layout.data_start :]], TEXT) for index in range(width)]
    return Sheet(layout.names, columns, first_row=layout.data_start + 1, has_header=layout.has_header)


def _cell_text(cell: Any) -> str:
    text = cell_to_text(cell.value) or ""
    # The number 7 in a cell formatted as "000" is the id 007.
    padded = text.isdigit() and set(cell.number_format or "") == {"0"}
    return text.zfill(len(cell.number_format)) if padded else text
