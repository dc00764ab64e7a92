"""Which added rows stand. The table wins: a row that it has too is left out whole."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.errors import AgheError, counted, some
from aghe.graph.graph import positions_in
from aghe.graph.ids import id_keys
from aghe.io.tables.additions import Addition
from aghe.io.tables.table import Table
from aghe.io.tables.text import flags
from aghe.recipe.data import EdgeSpec
from aghe.recipe.recipe import Recipe


@dataclass(frozen=True)
class AddedRows:
    """The additions to the recipe's table `name`, with the columns that each gives, oldest first.

    The methods take that table with the added rows below its own, as `append_rows` makes it.
    """

    recipe: Recipe
    name: str
    given_columns: Mapping[Addition, list[str]]

    def without_superseded(self, table: Table) -> tuple[Table, dict[Path, list[int]]]:
        """The table less the added rows that it has itself, and those rows by their file."""
        node_type = self._row_type(table)
        id_column = self.recipe.nodes[node_type].id if node_type else None
        own = np.flatnonzero(table.rows < table.parts[-len(self.given_columns)].start)
        ids = id_keys(table.text(id_column)) if id_column else None
        keep = np.ones(len(table), bool)
        superseded = {}
        for addition, positions, rows in self._each(table):
            if ids is None:
                in_table = self._equal_to_own(table, positions, own, self.given_columns[addition])
            else:
                if addition.new:
                    _refuse_bad_ids(addition, ids, positions, str(node_type), str(id_column))
                in_table = flags(pc.is_in(ids.take(positions), ids.take(own), skip_nulls=True))
            if in_table.any():
                superseded[addition.path] = rows[in_table].tolist()
                keep[positions[in_table]] = False
                table.notes.count(addition.name, "added rows left out, as the table has them", int(in_table.sum()))
        return (table.take(np.flatnonzero(keep)) if superseded else table), superseded

    def refuse_filtered(self, table: Table, passing: np.ndarray, column: str) -> None:
        """Refuse a new addition with a row that is not `passing` the filter on `column`."""
        for addition, positions, _ in self._each(table):
            dropped = positions[~passing[positions]]
            if addition.new and len(dropped):
                raise AgheError(
                    f'The recipe\'s filter on "{column}" (tables.{self.name}.keep) would drop '
                    f"{counted(len(dropped), 'added row')}: {some([table.place(row) for row in dropped])}."
                )

    def ids(self, table: Table) -> dict[Path, dict[str, list[int]]]:
        """For each file, the id of each node that it adds, with its rows."""
        node_type = self._row_type(table)
        if node_type is None:
            return {}
        ids = table.row_ids(self.recipe.nodes[node_type].id)
        found = {}
        for addition, positions, rows in self._each(table):
            rows_by_id: dict[str, list[int]] = {}
            for node_id, row in zip(ids.take(positions).to_pylist(), rows.tolist(), strict=True):
                if node_id is not None:
                    rows_by_id.setdefault(node_id, []).append(row)
            found[addition.path] = rows_by_id
        return found

    def _each(self, table: Table) -> Iterator[tuple[Addition, np.ndarray, np.ndarray]]:
        """Each addition, with its rows' positions in the table and their numbers in its file."""
        parts = table.parts[-len(self.given_columns) :]
        added = np.flatnonzero(table.rows >= parts[0].start)
        owners = np.searchsorted([part.start for part in parts], table.rows[added], side="right") - 1
        for number, (addition, part) in enumerate(zip(self.given_columns, parts, strict=True)):
            positions = added[owners == number]
            yield addition, positions, table.rows[positions] - part.start

    def _row_type(self, table: Table) -> str | None:
        """The node type of which each row is one node. A log has none, even where it describes its items."""
        id_columns = {name: node.id for name, node in self.recipe.nodes.items() if node.table == self.name}
        numbered = [name for name, column in id_columns.items() if not column]
        if numbered:
            return numbered[0]
        if any(self._is_log(name, edge) for name, edge in self.recipe.edges.items()):
            return None
        # A table of films may describe their directors too. There are more films.
        sizes = {name: pc.count_distinct(table.row_ids(column)).as_py() for name, column in id_columns.items()}
        return max(sizes, key=lambda name: sizes[name], default=None)

    def _is_log(self, relation: str, edge: EdgeSpec) -> bool:
        one_pair_a_row = all(len(end.column) == 1 and not end.split for end in (edge.source, edge.target))
        is_interaction = bool(edge.time or edge.weight) or relation in self.recipe.recommend.weighted_relations()
        return edge.table == self.name and one_pair_a_row and is_interaction

    def _equal_to_own(self, table: Table, added: np.ndarray, own: np.ndarray, titles: list[str]) -> np.ndarray:
        """Which of the rows at `added` have their filled cells in common with a row at `own`."""
        cells = {title: self._comparable(table, title, added) for title in titles}
        filled = np.column_stack([flags(column.is_valid()) for column in cells.values()])  # (added, titles)
        equal = np.zeros(len(added), bool)
        for pattern in np.unique(filled, axis=0):
            members = np.flatnonzero((filled == pattern).all(axis=1))
            compared = [title for title, is_filled in zip(titles, pattern, strict=True) if is_filled]
            # Each column narrows a long table down, so that few of its rows are compared whole.
            suspects = own
            for title in compared:
                suspects = suspects[positions_in(cells[title], self._comparable(table, title, suspects)) >= 0]
            theirs = set(zip(*(self._comparable(table, t, suspects).to_pylist() for t in compared), strict=True))
            ours = zip(*(cells[title].take(members).to_pylist() for title in compared), strict=True)
            equal[members] = [row in theirs for row in ours] if compared else False
        return equal

    def _comparable(self, table: Table, title: str, positions: np.ndarray) -> pa.Array:
        """A column's cells, less the differences between formats: 12.50 is 12.5, and a time is its seconds."""
        quiet = table.only(title)
        times = [edge.time for edge in self.recipe.edges.values() if edge.table == self.name and edge.time]
        if any(quiet.find(time) for time in times):
            return pa.array(quiet.seconds(title)[positions], from_pandas=True)
        text = quiet.take(positions).text(title)
        return pc.replace_substring_regex(text, r"^(-?\d+)(?:\.0*|(\.\d*[1-9])0+)$", r"\1\2")


def _refuse_bad_ids(addition: Addition, ids: pa.Array, positions: np.ndarray, node_type: str, column: str) -> None:
    """`ids` are those of the whole table, and the new rows stand at `positions`."""
    new_ids = ids.take(positions)
    if new_ids.null_count:
        raise AgheError(f'{addition.name} has {counted(new_ids.null_count, "row")} with no "{column}".')
    earlier = ids.take(np.delete(np.arange(len(ids)), positions))
    known = new_ids.filter(pc.is_in(new_ids, earlier)).unique().to_pylist()
    if known:
        raise AgheError(
            f"{addition.name} has {node_type} ids that are in the graph already: {some(known)}. "
            "To change an item, change its table and run `aghe update`."
        )
