"""What a recipe's `derive`, `join` and `keep` do to a table."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.errors import AgheError
from aghe.graph.graph import positions_of_ids
from aghe.io.tables.reshape import fields_of
from aghe.io.tables.table import Column, Table
from aghe.io.tables.text import TEXT, as_text, column_key, flags, map_distinct
from aghe.recipe.data import Derived, Filter, Join


def derive(table: Table, title: str, derived: Derived) -> Table:
    """The table with the column `title`, cut and rewritten from another as `derived` says."""

    def rewrite(cell: str) -> str | None:
        if derived.pattern:
            found = re.search(derived.pattern, cell)
            if not found or not (cell := found[1 if found.re.groups else 0]):
                return None
        for old, new in derived.replace.items():
            cell = cell.replace(old, new)
        if derived.case:
            cell = cell.lower() if derived.case == "lower" else cell.upper()
        return derived.format.replace("{}", cell)

    if derived.field:
        cells = fields_of(table, derived.column, derived.field)
    else:
        cells = map_distinct(table.text(derived.column), rewrite)
    column = replace(table.column(derived.column), cells=cells)
    return replace(table, columns={**table.columns, table.find(title) or title: column})


def join_tables(table: Table, other: Table | None, join: Join) -> Table:
    """Add columns of `other` to each row. No row is lost or doubled, and a row's own cell wins.

    Args:
        table: The rows to add to.
        other: Where the columns come from. None, for an absent optional table, gives empty columns.
        join: The columns to add, and those to match by.
    """
    if other is None:
        empty = Column(pa.nulls(len(table), TEXT), frozenset())
        absent = {title: empty for title in join.columns if not table.find(title)}
        return replace(table, columns={**table.columns, **absent})

    matches = _matching_rows(table, other, join)
    own_key = table.column(join.on)
    keys = own_key.origins | own_key.keys | other.column(join.to or join.on).origins
    columns = dict(table.columns)
    for title in join.columns:
        theirs = other.column(title)
        joined = Column(theirs.cells.take(matches), theirs.origins, theirs.keys | keys)
        own_title = table.find(title)
        if own_title:
            cells = pc.coalesce(table.text(own_title), as_text(joined.cells))
            joined = Column(cells, joined.origins | columns[own_title].origins, joined.keys | columns[own_title].keys)
        columns[own_title or title] = joined
    return replace(table, columns=columns)


def _matching_rows(table: Table, other: Table, join: Join) -> pa.Array:
    """For each row, the first row of `other` with its key, or null."""
    other_keys = other.text(join.to or join.on)
    matches = positions_of_ids(other_keys, table.text(join.on))
    repeats = len(other_keys.drop_null()) - pc.count_distinct(other_keys).as_py()
    table.notes.count(other.file, "rows that repeat a join key, of which the first is used", repeats)
    table.notes.count(table.file, f"rows with no match in {other.file}", int((matches < 0).sum()))
    return pa.array(matches, mask=matches < 0)


def passes(table: Table, rule: Filter) -> np.ndarray:
    """(rows,) Which rows pass one of the recipe's `keep` filters."""

    def accepts(cell: str) -> bool:
        key = column_key(cell)
        return (
            (rule.matches is None or bool(re.search(rule.matches, cell)))
            and (rule.one_of is None or key in map(column_key, rule.one_of))
            and key not in map(column_key, rule.none_of or [])
        )

    passing = flags(map_distinct(table.text(rule.column), accepts, pa.bool_()))
    if rule.min is not None:
        passing = passing & (table.numbers(rule.column) >= rule.min)
    if rule.max is not None:
        passing = passing & (table.numbers(rule.column) <= rule.max)
    return passing


def filtered(table: Table, passing: np.ndarray, rule: Filter) -> Table:
    """The rows that are `passing` the rule. The others are counted in the notes."""
    only_wants_a_value = rule.model_dump(exclude_defaults=True).keys() == {"column"}
    cause = "for an empty" if only_wants_a_value else "by the filter on"
    table.notes.count(table.file, f'rows dropped {cause} "{rule.column}"', int((~passing).sum()))
    if not passing.any():
        raise AgheError(f'No row of {table.file} passes the filter on "{rule.column}".')
    return table.take(np.flatnonzero(passing))
