"""A table in memory. It hands out its columns as text, lists, numbers or dates, or says which cell is wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.errors import AgheError, nearest
from aghe.io.tables import dates, numbers
from aghe.io.tables.notes import Notes
from aghe.io.tables.numbers import Quantity
from aghe.io.tables.text import MISSING_WORDS, STRAY_SHARE, TEXT, as_text, column_key, explode, flags, written_lists
from aghe.recipe.data import TableSpec

Origin = tuple[str, str]  # A file, and a column of it.


@dataclass(frozen=True)
class Column:
    """`origins` are the file columns that the cells were cut from; `keys` those that a join found them by."""

    cells: pa.Array
    origins: frozenset[Origin]
    keys: frozenset[Origin] = frozenset()


@dataclass(frozen=True)
class Part:
    """One of the files that a table's rows come from."""

    file: str
    start: int  # The place of its first row among all the rows read.
    first_row: int  # That row's number, as an editor shows it.
    id_prefix: str | None = None  # Set for added rows, whose ids must not depend on the table's length.


@dataclass(frozen=True)
class Table:
    """Named columns of one length. Methods take a column's name in any letter case, and a row's position here.

    Attributes:
        file: What messages call the table.
        columns: The columns, by their titles.
        rows: (rows,) Each row's place among all the rows read, which `parts` turns into a file and a row.
        parts: The files that the rows come from.
        spec: The recipe's keys for the table.
        notes: Receives what is left out or taken as missing.
        separator: What stands between the cells of a text file. None for other formats.
        has_header: Whether the titles come from the file.
        encoding: That of a text file, unless it is UTF-8.
    """

    file: str
    columns: Mapping[str, Column]
    rows: np.ndarray
    parts: Sequence[Part]
    spec: TableSpec = field(default_factory=TableSpec)
    notes: Notes = field(default_factory=Notes)
    separator: str | None = None
    has_header: bool = True
    encoding: str | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, name: str) -> str | None:
        """The column's own spelling. Letter case matters only where two columns differ by nothing else."""
        if name in self.columns:
            return name
        alike = [title for title in self.columns if column_key(title) == column_key(name)]
        return alike[0] if len(alike) == 1 else None

    def column(self, name: str, key: str = "") -> Column:
        """The column, or an error that offers the nearest. `key` is where the recipe names it."""
        found = self.find(name)
        if found is not None:
            return self.columns[found]
        advice = nearest(name, self.columns)
        if not self.has_header and not self.spec.columns:
            advice = "It seems to have no header: name its columns with columns = [...]."
        named_by = f" ({key})" if key else ""
        raise AgheError(f'{self.file} has no column "{name}"{named_by}. {advice}')

    def only(self, name: str) -> "Table":
        """A table of one column, to try a reading on. What that would note is not kept."""
        return replace(self, columns={name: self.column(name)}, notes=Notes())

    def take(self, positions: np.ndarray) -> "Table":
        columns = {name: replace(column, cells=column.cells.take(positions)) for name, column in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[positions])

    def place(self, position: int) -> str:
        """Where the user finds the row, such as "films.csv, row 12"."""
        row = self.rows[position]
        part = self._part_of(row)
        return f"{part.file}, row {row - part.start + part.first_row}"

    def _part_of(self, row: int) -> Part:
        return next(part for part in reversed(self.parts) if part.start <= row)

    def row_ids(self, id_column: str | None) -> pa.Array:
        """The id of each row: its cell in `id_column`, or else its position from 0, or `added-3-1` if it was added."""
        if id_column:
            return self.text(id_column)
        first_added = min((part.start for part in self.parts if part.id_prefix), default=np.inf)
        added_ids = []
        for row in self.rows[self.rows >= first_added]:
            part = self._part_of(row)
            added_ids.append(f"{part.id_prefix}{row - part.start + 1}")
        own_ids = pa.array(np.arange(len(self) - len(added_ids))).cast(TEXT)
        return pa.concat_arrays([own_ids, pa.array(added_ids, TEXT)])

    def refuse(self, position: int, name: str, cause: str) -> AgheError:
        """An error that names and quotes a cell. `cause` goes on from there, as in "is not a number."."""
        cell = as_text(self.column(name).cells.slice(position, 1))[0].as_py()
        return AgheError(f'{self.place(position)}, column "{name}": "{cell!s:.60}" {cause}')

    def text(self, name: str) -> pa.Array:
        """Tidy text, null where a cell is missing."""
        return as_text(self.column(name).cells, self.spec.missing)

    def items(self, name: str, split: str | None, missing: Sequence[str] = ()) -> tuple[np.ndarray, pa.Array]:
        """The rows and the items of list cells, which are cut at `split`. Items in `missing` are left out."""
        return explode(self.cells(name), split, [*self.spec.missing, *missing])

    @property
    def missing_words(self) -> list[str]:
        """The words, such as "N/A", that mean "missing" in a cell that picks from a set of values."""
        return [word for word in MISSING_WORDS if word not in self.spec.not_missing]

    def cells(self, name: str) -> pa.Array:
        """The column's own cells, or the lists that they write out. Those that are cut short are noted."""
        cells = self.column(name).cells
        lists = written_lists(cells)
        if lists is None:
            return cells
        broken = np.flatnonzero(flags(lists.is_null()) & flags(self.text(name).is_valid()))
        places = [self.place(position) for position in broken[:3]]
        self.notes.count(
            self.file, f'cells of "{name}" that are not a whole list, taken as missing', len(broken), places
        )
        return lists

    def numbers(self, name: str, strict: bool = False) -> np.ndarray:
        """(rows,) float64, NaN where a cell is missing. If `strict`, a single cell that is no number is refused."""
        plain = self._plain_numbers(name)
        if plain is not None:
            infinite = np.isinf(plain)
            return np.where(infinite, np.nan, plain) if infinite.any() else plain
        cells, codes = self._distinct(name)
        mark = self._decimal_mark(name, cells, codes)
        quantities = numbers.parse_numbers(cells, mark)
        self._refuse_mixed_units(name, quantities, cells, codes)
        for code, cell in enumerate(cells):
            if not quantities[code] and numbers.possible_marks(cell):
                cause = f'does not use "{mark}" as the decimal mark, as others do.'
                raise self.refuse(_first(codes, code), name, cause)
        values = np.array([quantity.value if quantity else np.nan for quantity in quantities])
        return self._spread(name, values, cells, codes, "a number", strict)

    def _refuse_mixed_units(
        self, name: str, quantities: list[Quantity | None], cells: list[str], codes: np.ndarray
    ) -> None:
        clash = numbers.clash_of_units(quantities)
        if clash:
            first, second = clash
            raise self.refuse(_first(codes, second), name, f'is in another unit than "{cells[first]}". Use one unit.')

    def seconds(self, name: str, strict: bool = False) -> np.ndarray:
        """(rows,) Dates as seconds since 1970. Plain numbers, such as years, stay. `strict` is as in `numbers`."""
        plain = self._plain_numbers(name)
        if plain is not None:
            return dates.numbers_as_seconds(plain)
        if not self.spec.missing:
            iso_seconds = dates.timestamps_as_seconds(self.column(name).cells)
            if iso_seconds is not None:
                return iso_seconds
        cells, codes = self._distinct(name)
        if all(cell.isdigit() or cell.casefold() in numbers.NOT_A_VALUE for cell in cells):
            return dates.numbers_as_seconds(self.numbers(name, strict))
        values = dates.parse_dates(cells, self._day_first(name, cells, codes))
        return self._spread(name, values, cells, codes, "a date", strict)

    def _day_first(self, name: str, cells: list[str], codes: np.ndarray) -> bool:
        if self.spec.day_first is not None:
            return self.spec.day_first
        proofs = dates.evident_day_first(cells)
        doubtful = next((code for code, cell in enumerate(cells) if dates.is_ambiguous(cell)), None)
        if len(proofs) != 1 and doubtful is not None:
            cause = "could have the day or the month first. Set day_first = true or false for the table."
            raise self.refuse(_first(codes, doubtful), name, cause)
        return True in proofs

    def uses_decimal_comma(self, name: str) -> bool:
        cells, _ = self._distinct(name)
        return self._known_mark(cells) == ","

    def _known_mark(self, cells: list[str]) -> str | None:
        return self.spec.decimal or numbers.evident_mark(cells) or self._mark_of_other_columns

    def _plain_numbers(self, name: str) -> np.ndarray | None:
        """The fast path, for a column that holds only numbers as programs write them."""
        cells = self.column(name).cells
        if pa.types.is_temporal(cells.type) or self.spec.missing:
            return None
        points_may_group = self.spec.decimal == "," or (self.separator == ";" and not self.spec.decimal)
        if cells.type == TEXT and points_may_group and pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        values = _as_floats(cells)
        return _as_floats(as_text(cells)) if values is None else values

    def _distinct(self, name: str) -> tuple[list[str], np.ndarray]:
        """The distinct cells, and each row's position among them or -1."""
        encoded = self.text(name).dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy()

    def _decimal_mark(self, name: str, cells: list[str], codes: np.ndarray) -> str:
        mark = self._known_mark(cells)
        if mark:
            return mark
        # Semicolons are how spreadsheets save where the comma is the decimal mark, so neither is safe to assume.
        for code, cell in enumerate(cells if self.separator == ";" else ()):
            if numbers.parse_number(cell, ".") != numbers.parse_number(cell, ","):
                cause = 'could be thousands or a fraction. Set decimal = "," or "." for the table.'
                raise self.refuse(_first(codes, code), name, cause)
        return "."

    @cached_property
    def _mark_of_other_columns(self) -> str | None:
        if self.separator != ";":
            return None
        samples = (as_text(column.cells[:500]).drop_null().to_pylist() for column in self.columns.values())
        numeric = (cells for cells in samples if all(map(numbers.possible_marks, cells)))
        return numbers.evident_mark(cell for cells in numeric for cell in cells)

    def _spread(
        self, name: str, values: np.ndarray, cells: list[str], codes: np.ndarray, what: str, strict: bool
    ) -> np.ndarray:
        """Lay the values of the distinct cells out by row, and count or refuse the cells that had none."""
        marked = np.array([cell.casefold() in numbers.NOT_A_VALUE for cell in cells], bool)
        values = np.where(np.isfinite(values), values, np.nan)
        stray = np.flatnonzero(np.append(np.isnan(values) & ~marked, False)[codes])
        allowed = 0 if strict and self.spec.bad_rows == "refuse" else STRAY_SHARE * (codes >= 0).sum()
        if len(stray) > allowed:
            cause = f'is not {what}. Mend it, or list it in the table\'s missing = ["..."].'
            raise self.refuse(stray[0], name, cause)
        examples = [f'"{cells[codes[position]]:.30}" in {self.place(position)}' for position in stray[:3]]
        self.notes.count(self.file, f'cells of "{name}" that are not {what}, taken as missing', len(stray), examples)
        return np.append(values, np.nan)[codes]


def _as_floats(cells: pa.Array) -> np.ndarray | None:
    try:
        # A cast that fails still goes through every cell, and slowly.
        cells[:100].cast(pa.float64(), safe=False)
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _first(codes: np.ndarray, code: int) -> int:
    return int(np.argmax(codes == code))
