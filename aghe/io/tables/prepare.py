"""A recipe's tables, ready for use: read, with derived columns, joins and filters applied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from aghe.errors import AgheError, some
from aghe.io.tables.added_rows import AddedRows
from aghe.io.tables.additions import Addition, append_rows, empty_table, read_addition
from aghe.io.tables.load import files_table, frame_table, refuse_empty, table_files
from aghe.io.tables.notes import Notes
from aghe.io.tables.reshape import reshaped
from aghe.io.tables.sheet import Sheet
from aghe.io.tables.steps import derive, filtered, join_tables, passes
from aghe.io.tables.table import Table
from aghe.io.tables.text import column_key
from aghe.io.tables.usage import list_separators, used_columns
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
        loaded: Tables that have just been read from their files, and need not be read again.
        superseded: Filled by reading. For each added file, the rows left out because the table has them now.
        added_ids: Filled by reading. For each added file, the id of each node that it adds, with its rows.
    """

    recipe: Recipe
    folder: Path
    frames: Mapping[str, Sheet] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)
    additions: Mapping[str, Sequence[Addition]] = field(default_factory=dict)
    loaded: Mapping[str, Table] = field(default_factory=dict)
    superseded: dict[Path, list[int]] = field(default_factory=dict, init=False)
    added_ids: dict[Path, dict[str, list[int]]] = field(default_factory=dict, init=False)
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
        if table is not None:
            table = reshaped(table)
        if self.additions.get(name):
            return self._prepare_with_additions(table, name)
        if table is None:
            return None
        refuse_empty(table)
        table = self._with_all_columns(table, name)
        for rule in table.spec.keep:
            table = filtered(table, passes(table, rule), rule)
        return table

    def _prepare_with_additions(self, own: Table | None, name: str) -> Table | None:
        spec = self.recipe.tables[name]
        used = {column_key(column): column for _, column in used_columns(self.recipe, name)}.values()
        added = {addition: read_addition(addition, spec, own, used) for addition in self.additions[name]}
        for rows in added.values():
            self.notes.extend(rows.notes)
        if own is None:
            own = empty_table(name, spec, used, self.notes)
        table = append_rows(own, added, list_separators(self.recipe, name))
        table = self._with_all_columns(table, name)

        added_rows = AddedRows(self.recipe, name, {addition: list(rows.columns) for addition, rows in added.items()})
        table, superseded = added_rows.without_superseded(table)
        self.superseded |= superseded
        if not len(table) and spec.optional:
            return None
        refuse_empty(table)
        for rule in spec.keep:
            passing = passes(table, rule)
            added_rows.refuse_filtered(table, passing, rule.column)
            table = filtered(table, passing, rule)
        self.added_ids |= added_rows.ids(table)
        return table

    def _read(self, name: str) -> Table | None:
        spec = self.recipe.tables[name]
        expected = {column_key(column) for _, column in used_columns(self.recipe, name)}
        if name in self.loaded:
            self.notes.entries += self.loaded[name].notes.entries
            return replace(self.loaded[name], spec=spec, notes=self.notes)
        if name in self.frames:
            return frame_table(self.frames[name], name, spec, expected, self.notes)
        if not spec.path:
            raise AgheError(f'tables.{name} needs a "path", or a frame passed in from Python.')
        found = {pattern: table_files(pattern, self.folder) for pattern in spec.path}
        lacking = [pattern for pattern, files in found.items() if not files]
        if lacking:
            if not spec.optional:
                raise AgheError(f"There is no {lacking[0]} in {self.folder} (tables.{name}). Is --data right?")
            self.notes.say(some(lacking), "not found; going on without this optional table")
        files = list(dict.fromkeys(file for files in found.values() for file in files))
        if not files:
            return None
        return files_table(files, some(spec.path), spec, expected, self.notes)

    def _with_all_columns(self, table: Table, name: str) -> Table:
        """Derive and join. A column is derived as soon as its source is there, so that a join can use it."""
        waiting = dict(table.spec.derive)
        for join in [None, *table.spec.join]:
            if join:
                table.column(join.on, f"tables.{name}.join")
                table = join_tables(table, self.get(join.table), join)
            for title, derived in list(waiting.items()):
                if table.find(derived.column):
                    table = derive(table, title, waiting.pop(title))
        for key, column in used_columns(self.recipe, name):
            table.column(column, key)
        return table
