"""Rows that repeat an item, merged into one."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.graph.graph import is_list
from aghe.io.tables.table import Table
from aghe.io.tables.text import as_text, flags
from aghe.io.tables.usage import used_columns
from aghe.recipe.recipe import Recipe


def merge_rows(table: Table, owners: np.ndarray, owner_count: int, usual: bool) -> Table:
    """A row for each owner, in which each column has the first of the owner's cells that is filled.

    Args:
        table: The rows to merge.
        owners: Of shape (rows,): the owner of each row, or -1.
        owner_count: How many owners there are. Each has a row.
        usual: Take the commonest of the filled cells instead, as suits a log that repeats its items' titles.
    """
    columns = {}
    for title, column in table.columns.items():
        if usual:
            rows = usual_rows(owners, _value_codes(table, title), owner_count)
        else:
            rows = _first_rows(owners, _filled(table, title), owner_count)
        columns[title] = replace(column, cells=column.cells.take(rows))
    firsts = _first_rows(owners, owners >= 0, owner_count).to_numpy()
    return replace(table, columns=columns, rows=table.rows[firsts])


def without_log_columns(table: Table, recipe: Recipe, node_type: str) -> Table:
    """Only the columns that the recipe gives to the node type. An item's usual customer does not belong in exports."""
    uses = used_columns(recipe, recipe.nodes[node_type].table)
    facts = [
        f"edges.{name}.target"
        for name, edge in recipe.edges.items()
        if edge.source.type == node_type and name not in recipe.recommend.weighted_relations()
    ]
    own = {table.find(column) for key, column in uses if key in facts or key.split(".")[:2] == ["nodes", node_type]}
    condition = (recipe.recommend.available or "").casefold()
    kept = {title: column for title, column in table.columns.items() if title in own or title.casefold() in condition}
    return replace(table, columns=kept)


def usual_rows(owners: np.ndarray, values: np.ndarray, owner_count: int) -> pa.Array:
    """For each owner a row that has its commonest value, or null. Of equally common values, the last seen wins.

    Args:
        owners: Of shape (rows,): the owner of each row, or -1.
        values: Of shape (rows,): a code for each row's value, or -1 where it has none.
        owner_count: How many owners there are.
    """
    rows = np.flatnonzero((owners >= 0) & (values >= 0))
    pairs = pa.array(owners[rows].astype(np.int64) << 32 | values[rows]).dictionary_encode().indices.to_numpy()
    counts = np.bincount(pairs)[pairs]
    best = np.full(owner_count, -1)
    np.maximum.at(best, owners[rows], counts * len(owners) + rows)
    return pa.array(best % max(1, len(owners)), mask=best < 0)


def _first_rows(owners: np.ndarray, usable: np.ndarray, owner_count: int) -> pa.Array:
    """For each owner, its first row that is `usable`, or null."""
    candidates = np.flatnonzero(usable & (owners >= 0))
    rows = np.full(owner_count, len(owners))
    np.minimum.at(rows, owners[candidates], candidates)
    return pa.array(rows, mask=rows == len(owners))


def _filled(table: Table, title: str) -> np.ndarray:
    cells = table.column(title).cells
    return flags(pc.greater(pc.list_value_length(cells), 0) if is_list(cells) else table.text(title).is_valid())


def _value_codes(table: Table, title: str) -> np.ndarray:
    """(rows,) A number for each distinct value, or -1. Few values fill many rows, so only those are tidied."""
    cells = table.column(title).cells
    raw = (as_text(cells) if is_list(cells) else cells).dictionary_encode(null_encoding="encode")
    tidy = as_text(raw.dictionary, table.spec.missing).dictionary_encode()
    return tidy.indices.fill_null(-1).to_numpy()[raw.indices.to_numpy()]
