"""Steps that bring a table to one link a row: from a matrix, from lists in cells, or from objects in cells."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.errors import AgheError
from aghe.io.tables.table import Column, Table
from aghe.io.tables.text import TEXT, cell_to_text, flags, map_distinct, regroup
from aghe.recipe.data import Melt, Unnest

MARKED = r"(.+)[-:]([01])"


def reshaped(table: Table) -> Table:
    """The table after the steps that its entry in the recipe asks for."""
    if table.spec.file_column:
        table = _with_file_names(table, table.spec.file_column)
    if table.spec.melt:
        table = melt(table, table.spec.melt)
    if table.spec.unnest:
        table = unnest(table, table.spec.unnest)
    return table


def _with_file_names(table: Table, title: str) -> Table:
    """The table with a column that names the file of each row."""
    names = pa.array([part.file for part in table.parts], TEXT)
    places = np.searchsorted([part.start for part in table.parts], table.rows, side="right") - 1
    return replace(table, columns={**table.columns, title: Column(names.take(places), frozenset({("", title)}))})


def melt(table: Table, spec: Melt) -> Table:
    """A row for each filled cell of the columns that are not kept, with its column's name and its value."""
    kept = {str(table.find(name)): table.column(name, "melt.keep") for name in spec.keep}
    titles = [title for title in table.columns if title not in kept]
    if not titles:
        raise AgheError(f"{table.file} has no columns to melt besides those that are kept.")
    rows, values = [], []
    for title in titles:
        cells = table.text(title)
        filled = flags(cells.is_valid())
        if spec.skip_zeros:
            filled = filled & (table.numbers(title) != 0)
        rows.append(np.flatnonzero(filled))
        values.append(cells.filter(filled))
    names = pa.array(titles, TEXT).take(np.repeat(np.arange(len(titles)), list(map(len, rows))))
    added = {spec.names: names, spec.values: pa.concat_arrays(values)}
    return _spread(replace(table, columns=kept), np.concatenate(rows), added)


def unnest(table: Table, spec: Unnest) -> Table:
    """A row for each item of the list cells. An item's mark, as in "N7-0", goes into a column of its own."""
    lists = {str(table.find(name)): table.column(name, "unnest.columns") for name in spec.columns}
    found = [table.items(name, spec.split) for name in lists]
    rows = np.concatenate([rows for rows, _ in found])
    items = pa.concat_arrays([items for _, items in found])
    added = {spec.into: items}
    is_marked = np.zeros(len(items), bool)
    if spec.mark:
        # Marks belong to a column, so that an id such as "A-1" in another is left whole.
        has_marks = [pc.all(pc.match_substring_regex(items, f"^{MARKED}$")).as_py() for _, items in found]
        is_marked = np.repeat(np.array(has_marks, bool), [len(items) for _, items in found])
        added[spec.into] = pc.if_else(is_marked, pc.utf8_slice_codeunits(items, 0, -2), items)
        added[spec.mark] = pc.if_else(is_marked, pc.utf8_slice_codeunits(items, -1), pa.scalar("1", TEXT))
    if spec.once_for:
        table.column(spec.once_for, "unnest.once_for")
        wanted = is_marked | _are_firsts(table.text(spec.once_for).take(rows), items)
        rows = rows[wanted]
        added = {title: cells.filter(wanted) for title, cells in added.items()}
    others = {title: column for title, column in table.columns.items() if title not in lists}
    return _spread(replace(table, columns=others), rows, added)


def fields_of(table: Table, column: str, name: str) -> pa.Array:
    """For each cell that lists JSON objects, the list of their values under `name`."""

    def value(item: str) -> str | None:
        try:
            found = json.loads(item)
        except (ValueError, RecursionError):
            return None
        return cell_to_text(found.get(name)) if isinstance(found, dict) else None

    rows, items = table.items(column, None)
    values = map_distinct(items, value)
    return regroup(rows[flags(values.is_valid())], values.drop_null(), len(table))


def _are_firsts(owners: pa.Array, items: pa.Array) -> np.ndarray:
    """Which pairs of owner and item have not come before."""
    owner_codes, item_codes = (cells.dictionary_encode().indices.fill_null(-1).to_numpy() for cells in (owners, items))
    firsts = np.zeros(len(items), bool)
    firsts[np.unique(owner_codes.astype(np.int64) << 32 | item_codes, return_index=True)[1]] = True
    return firsts


def _spread(table: Table, rows: np.ndarray, added: dict[str, pa.Array]) -> Table:
    """Repeat the table's rows as `rows` says, beside new columns of that length, in the order of the file."""
    if clash := next(filter(table.find, added), None):
        raise AgheError(f'{table.file} has a column "{clash}" already. Choose another name for the new one.')
    order = np.argsort(rows, kind="stable")
    table = table.take(rows[order])
    new = {title: Column(cells.take(order), frozenset({(table.file, title)})) for title, cells in added.items()}
    return replace(table, columns={**table.columns, **new})
