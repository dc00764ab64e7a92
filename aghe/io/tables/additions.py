"""Files given to `aghe add`, read and put below their table's own rows."""

import difflib
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.errors import AgheError, nearest
from aghe.graph.graph import is_list
from aghe.io.tables.load import load_table
from aghe.io.tables.notes import Notes
from aghe.io.tables.sheet import Sheet, stack
from aghe.io.tables.table import Column, Part, Table
from aghe.io.tables.text import TEXT, as_text, column_key, explode, map_distinct, regroup, written_lists
from aghe.recipe.data import TableSpec

_NUMBERED_NAME = re.compile(r"(\d+)-(.*)", re.DOTALL)


@dataclass(frozen=True)
class Addition:
    """A file of added rows, which are numbered from 0.

    Attributes:
        path: The file. Its name starts with a number of its own, as in `00003-new.csv`.
        retired: Rows that are left out, because they were withdrawn or have entered the table.
        new: Whether the file is being added now. Only then are its mistakes refused.
    """

    path: Path
    retired: frozenset[int] = frozenset()
    new: bool = False

    @property
    def name(self) -> str:
        """The file's name as the user gave it."""
        numbered = _NUMBERED_NAME.fullmatch(self.path.name)
        return numbered[2] if numbered else self.path.name

    @property
    def id_prefix(self) -> str:
        """What the ids of its rows start with, in a table that has no id column."""
        numbered = _NUMBERED_NAME.fullmatch(self.path.name)
        return f"added-{int(numbered[1]) if numbered else self.path.stem}-"


def read_addition(addition: Addition, spec: TableSpec, own: Table | None, used: Collection[str]) -> Table:
    """The rows of an addition that are not retired.

    Args:
        addition: The file to read.
        spec: The recipe's keys for the table that it adds to.
        own: That table's own rows, or None where it is optional and absent.
        used: The columns of that table that the recipe names.
    """
    joined = [title for join in spec.join for title in join.columns]
    known = [*(used if own is None else own.columns), *joined]
    rows = _best_reading(addition, spec, own, {column_key(title) for title in known})
    if addition.new:
        _refuse_unknown_columns(rows, known, only_slips=own is None)
    return rows.take(np.flatnonzero(~np.isin(rows.rows, list(addition.retired))))


def _best_reading(addition: Addition, spec: TableSpec, own: Table | None, known: Collection[str]) -> Table:
    """Whoever wrote the file may or may not have followed the table's separator, header and encoding."""
    readings: list[Table] = []
    errors: list[AgheError] = []
    for attempt in _ways_to_read(spec, own):
        try:
            rows = load_table([addition.path], addition.name, attempt, known, Notes())
        except AgheError as error:
            errors.append(error)
            continue
        if all(column_key(title) in known for title in rows.columns):
            return rows
        readings.append(rows)
    if not readings:
        raise errors[-1]
    return max(readings, key=lambda rows: sum(column_key(title) in known for title in rows.columns))


def _ways_to_read(spec: TableSpec, own: Table | None) -> Iterator[TableSpec]:
    plain = spec.model_copy(update=dict.fromkeys(["separator", "header", "columns", "sheet"]))
    if own is not None and not own.has_header:
        spec = spec.model_copy(update={"columns": list(own.columns)})
    # UTF-8 goes first: a code page would read it without complaint, and wrongly.
    for encoding in ("utf-8", spec.encoding):
        for layout in (plain, spec):
            yield layout.model_copy(update={"encoding": encoding})


def _refuse_unknown_columns(rows: Table, known: Sequence[str], only_slips: bool) -> None:
    """An absent table may have any columns, so with `only_slips` just a near miss of a known one is refused."""
    known_keys = {column_key(title) for title in known}
    not_given = [column_key(title) for title in known if not rows.find(title)]
    for title in rows.columns:
        if column_key(title) in known_keys:
            continue
        if not only_slips or difflib.get_close_matches(column_key(title), not_given, cutoff=0.75):
            raise AgheError(f'{rows.file} has a column "{title}" that its table lacks. {nearest(title, known)}')


def append_rows(own: Table, added: Mapping[Addition, Table], splits: Mapping[str, str]) -> Table:
    """The table with the added rows below it, and one more part for each addition.

    Args:
        own: The table's own rows.
        added: The rows of each addition, oldest first.
        splits: What the recipe splits list cells at, by the key of their column.
    """
    sheets = [Sheet(list(own.columns), [column.cells for column in own.columns.values()])]
    parts = list(own.parts)
    places = [own.rows]
    start = max(int(own.rows.max(initial=0)), parts[-1].start) + 1
    for addition, rows in added.items():
        titles = [own.find(title) or title for title in rows.columns]
        columns = [_written_alike(rows.column(title).cells, own, title, splits) for title in titles]
        sheets.append(Sheet(titles, columns))
        parts.append(Part(addition.name, start, rows.parts[0].first_row, addition.id_prefix))
        places.append(start + rows.rows)
        start += int(rows.rows.max(initial=0)) + 1
    stacked = stack(sheets)
    columns_by_title = {
        title: Column(cells, own.column(title).origins if own.find(title) else frozenset({(own.file, title)}))
        for title, cells in zip(stacked.names, stacked.columns, strict=True)
    }
    return replace(own, columns=columns_by_title, rows=np.concatenate(places), parts=parts)


def _written_alike(cells: pa.Array, own: Table, title: str, splits: Mapping[str, str]) -> pa.Array:
    """Added cells with lists and decimals as the table writes them, so that its own cells read as before."""
    if not own.find(title):
        return cells
    own_cells = own.column(title).cells
    split = splits.get(column_key(title))
    if is_list(own_cells) and not is_list(cells):
        return regroup(*explode(cells, split), len(cells))
    if own_cells.type != TEXT:
        return cells
    if is_list(cells):
        lists = regroup(*explode(cells, None), len(cells))
        if written_lists(own_cells) is not None:
            return pa.array([json.dumps(items) for items in lists.to_pylist()], TEXT)
        return pc.binary_join(lists, pa.scalar(split or ", ", TEXT))
    if pa.types.is_floating(cells.type) and own.uses_decimal_comma(title):
        return map_distinct(as_text(cells), lambda cell: cell.replace(".", ","))
    return cells


def empty_table(name: str, spec: TableSpec, titles: Collection[str], notes: Notes) -> Table:
    """What stands for an absent optional table, so that rows can be added to it."""
    columns = {title: Column(pa.nulls(0, TEXT), frozenset({(name, title)})) for title in titles}
    return Table(name, columns, np.arange(0), [Part(name, 0, 1)], spec, notes)
