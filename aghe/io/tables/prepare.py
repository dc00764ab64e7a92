"""A recipe's tables, ready for use: read, with derived columns, joins and filters applied."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.errors import AgheError, some
from aghe.graph.graph import positions_in
from aghe.io.tables.added_rows import AddedRows
from aghe.io.tables.additions import Addition, append_rows, empty_table, read_addition
from aghe.io.tables.formats import Sheet
from aghe.io.tables.load import load_table, table_files, table_of
from aghe.io.tables.notes import Notes
from aghe.io.tables.table import Column, Part, Table
from aghe.io.tables.text import TEXT, as_text, column_key, flags, map_distinct
from aghe.recipe.data import Derived, Filter, Join
from aghe.recipe.recipe import Recipe


@dataclass
class Tables:
    """The tables of a recipe, each read when it is first asked for.

    Attributes:
        recipe: Says where the tables are and how to prepare them.
        folder: What their paths are relative to.
        frames: Tables passed in from Python, which stand in for files.
        notes: Receives what was dropped, merged or not found.
        additions: The files added to each table, oldest first.
        superseded: Filled by reading. For each added file, the rows left out because the table has them now.
        added_ids: Filled by reading. For each added file, the id of each node that it adds, with its row.
    """

    recipe: Recipe
    folder: Path
    frames: Mapping[str, Sheet] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)
    additions: Mapping[str, Sequence[Addition]] = field(default_factory=dict)
    superseded: dict[Path, list[int]] = field(default_factory=dict, init=False)
    added_ids: dict[Path, dict[str, int]] = field(default_factory=dict, init=False)
    _ready: dict[str, Table | None] = field(default_factory=dict, init=False)
    _open: list[str] = field(default_factory=list, init=False)

    def get(self, name: str) -> Table | None:
        """The table, or None where it is optional and absent."""
        if name in self._open:
            raise AgheError(f"These tables join each other in a circle: {', '.join(self._open)}.")
        if name not in self._ready:
            self._open.append(name)
            self._ready[name] = self._prepare(name)
            self._open.pop()
        return self._ready[name]

    def _prepare(self, name: str) -> Table | None:
        table = self._read(name)
        if self.additions.get(name):
            return self._prepare_with_additions(table, name)
        if table is None:
            return None
        table = self._with_all_columns(table, name)
        for rule in table.spec.keep:
            table = _filtered(table, _passes(table, rule), rule)
        return table

    def _prepare_with_additions(self, own: Table | None, name: str) -> Table | None:
        spec = self.recipe.tables[name]
        used = {column_key(column): column for _, column in used_columns(self.recipe, name)}.values()
        added = {addition: read_addition(addition, spec, own, used) for addition in self.additions[name]}
        if own is None:
            own = empty_table(name, spec, used, self.notes)
        table = append_rows(own, added, _splits(self.recipe, name))
        table = self._with_all_columns(table, name)

        added_rows = AddedRows(self.recipe, name, {addition: list(rows.columns) for addition, rows in added.items()})
        table, superseded = added_rows.without_superseded(table)
        self.superseded |= superseded
        if not len(table):
            return None
        for rule in spec.keep:
            passing = _passes(table, rule)
            added_rows.refuse_filtered(table, passing, rule.column)
            table = _filtered(table, passing, rule)
        self.added_ids |= added_rows.ids(table)
        return table

    def _read(self, name: str) -> Table | None:
        spec = self.recipe.tables[name]
        expected = {column_key(column) for _, column in used_columns(self.recipe, name)}
        may_be_empty = bool(self.additions.get(name))
        if name in self.frames:
            return table_of(self.frames[name], name, name, [Part(name, 0, 1)], spec, expected, self.notes, may_be_empty)
        if not spec.path:
            raise AgheError(f'tables.{name} needs a "path", or a frame passed in from Python.')
        found = {pattern: table_files(pattern, self.folder) for pattern in spec.path}
        if lacking := [pattern for pattern, files in found.items() if not files]:
            if not spec.optional:
                raise AgheError(f"There is no {lacking[0]} in {self.folder} (tables.{name}). Is --data right?")
            self.notes.say(some(lacking), "not found; going on without this optional table")
        files = list(dict.fromkeys(file for files in found.values() for file in files))
        if not files:
            return None
        return load_table(files, some(spec.path), spec, expected, self.notes, may_be_empty)

    def _with_all_columns(self, table: Table, name: str) -> Table:
        """Derive and join. A column is derived as soon as its source is there, so that a join can use it."""
        waiting = dict(table.spec.derive)
        for join in [None, *table.spec.join]:
            if join:
                table = self._join(table, join, f"tables.{name}.join")
            for title, derived in list(waiting.items()):
                if table.find(derived.column):
                    table = derive(table, title, waiting.pop(title))
        for key, column in used_columns(self.recipe, name):
            table.column(column, key)
        return table

    def _join(self, table: Table, join: Join, key: str) -> Table:
        """Add the other table's columns to each row. No row is lost or doubled, and a row's own cell wins."""
        own_key, other = table.column(join.on, key), self.get(join.table)
        if other is None:
            absent = {
                title: Column(pa.nulls(len(table), TEXT), frozenset())
                for title in join.columns
                if not table.find(title)
            }
            return replace(table, columns={**table.columns, **absent})
        other_keys = other.text(join.to or join.on)
        matches = positions_in(other_keys, table.text(join.on))
        repeats = len(other_keys.drop_null()) - pc.count_distinct(other_keys).as_py()
        self.notes.count(other.file, "rows that repeat a join key, of which the first is used", repeats)
        self.notes.count(table.file, f"rows with no match in {other.file}", int((matches < 0).sum()))
        keys = own_key.origins | own_key.keys | other.column(join.to or join.on).origins
        columns = dict(table.columns)
        for title in join.columns:
            theirs = other.column(title)
            joined = Column(theirs.cells.take(pa.array(matches, mask=matches < 0)), theirs.origins, theirs.keys | keys)
            if found := table.find(title):
                cells = pc.coalesce(table.text(found), as_text(joined.cells))
                joined = Column(cells, joined.origins | columns[found].origins, joined.keys | columns[found].keys)
            columns[found or title] = joined
        return replace(table, columns=columns)


def derive(table: Table, title: str, derived: Derived) -> Table:
    def rewrite(cell: str) -> str | None:
        if derived.pattern:
            found = re.search(derived.pattern, cell)
            if not found or not (cell := found[1 if found.re.groups else 0]):
                return None
        for old, new in derived.replace.items():
            cell = cell.replace(old, new)
        return derived.format.replace("{}", cell)

    column = replace(table.column(derived.column), cells=map_distinct(table.text(derived.column), rewrite))
    return replace(table, columns={**table.columns, table.find(title) or title: column})


def _filtered(table: Table, passing: np.ndarray, rule: Filter) -> Table:
    table.notes.count(table.file, f'rows dropped by the filter on "{rule.column}"', int((~passing).sum()))
    if not passing.any():
        raise AgheError(f'No row of {table.file} passes the filter on "{rule.column}".')
    return table.take(np.flatnonzero(passing))


def _splits(recipe: Recipe, table: str) -> dict[str, str]:
    """What the recipe splits the table's list cells at, by the key of their column."""
    nodes = [node for node in recipe.nodes.values() if node.table == table]
    edges = [edge for edge in recipe.edges.values() if edge.table == table]
    splits = [(category.column, category.split) for spec in (*nodes, *edges) for category in spec.categories]
    splits += [(node.label.column, node.label.split) for node in nodes if node.label]
    splits += [(column, end.split) for edge in edges for end in (edge.source, edge.target) for column in end.column]
    for node in nodes:
        for template in node.image:
            splits += [(column, node.image_split) for _, column in template_parts(template) if column]
    return {column_key(column): split for column, split in splits if split}


def _passes(table: Table, rule: Filter) -> np.ndarray:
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


def template_parts(template: str) -> list[tuple[str, str | None]]:
    """An image template such as "posters/{id}.jpg", as pairs of fixed text and the column that follows it."""
    pieces = re.split(r"\{([^{}]+)\}", template)
    if len(pieces) == 1:
        raise AgheError(f'The image template "{template}" names no column. Write it as in "posters/{{id}}.jpg".')
    return list(zip(pieces[::2], [*pieces[1::2], None], strict=True))


def used_columns(recipe: Recipe, table: str) -> Iterator[tuple[str, str]]:
    """Each column of the table that the recipe names, after the key that names it."""
    spec, key = recipe.tables[table], f"tables.{table}"
    yield from ((f"{key}.derive.{title}", derived.column) for title, derived in spec.derive.items())
    yield from ((f"{key}.join", join.on) for join in spec.join)
    yield from ((f"{key}.keep", rule.column) for rule in spec.keep)
    for name, other in recipe.tables.items():
        for join in other.join:
            if join.table == table:
                yield from ((f"tables.{name}.join", column) for column in (join.to or join.on, *join.columns))
    for name, node in recipe.nodes.items():
        if node.table == table:
            named = {"id": node.id, "name": node.name, "group": node.group, "given_split": node.given_split}
            named["label"] = node.label.column if node.label else None
            yield from ((f"nodes.{name}.{role}", column) for role, column in named.items() if column)
            for template in node.image:
                yield from ((f"nodes.{name}.image", column) for _, column in template_parts(template) if column)
    yield from ((key, column) for key, owner, column, _ in feature_columns(recipe) if owner == table)


def feature_columns(recipe: Recipe) -> Iterator[tuple[str, str, str, str | None]]:
    """Key, table and column of all that feeds a feature or an edge; and the type, where the cells are ids."""
    for name, node in recipe.nodes.items():
        columns = [*node.content_columns(), *(vector.column for vector in node.vectors if vector.column)]
        yield from ((f"nodes.{name}", node.table, column, None) for column in columns)
        if (owned := node.subgraph) and owned.table:
            for column, kind in ((owned.owner, name), (owned.source, None), (owned.target, None)):
                yield f"nodes.{name}.subgraph", owned.table, str(column), kind
    for name, edge in recipe.edges.items():
        for side, end in (("source", edge.source), ("target", edge.target)):
            yield from ((f"edges.{name}.{side}", edge.table, column, end.type) for column in end.column)
        columns = [*edge.content_columns(), *filter(None, (edge.weight, edge.time))]
        yield from ((f"edges.{name}", edge.table, column, None) for column in columns)
