"""The columns of a node type's table, read as a condition needs them, and the nodes that meet a condition."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

import numpy as np

from aghe.errors import AgheError, nearest
from aghe.graph.graph import Nodes, is_list
from aghe.io.tables.table import Column, Part, Table
from aghe.io.tables.text import MISSING_WORDS, map_distinct, value_key
from aghe.recipe.data import TableSpec
from aghe.search.conditions import All, AnyOf, Comparison, Condition, Not, Value

TRUE_WORDS = {"true", "t", "yes", "y", "1"}
FALSE_WORDS = {"false", "f", "no", "n", "0"}
DAY = 86_400

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Cells:
    """A column's values in any letter case. A list cell has several, and an empty cell none.

    Attributes:
        rows: The node that each value belongs to, ascending, (values,).
        codes: The number of each value, (values,).
        code_of: The numbers, by `value_key`.
    """

    rows: np.ndarray
    codes: np.ndarray
    code_of: Mapping[str, int]


class Columns:
    """The columns that `nodes` came with, and "id" and "name" where it has none of those names.

    Args:
        node_type: What messages call the nodes.
        spec: How their table writes numbers, dates and missing values.
        splits: The separator of each column whose cells are lists.
        id_column: The column that the ids came from. Its cells are never taken for numbers by "=".
    """

    def __init__(
        self, nodes: Nodes, node_type: str, spec: TableSpec, splits: Mapping[str, str], id_column: str | None
    ) -> None:
        arrays = {name: nodes.source[name].combine_chunks() for name in nodes.source.column_names}
        titles = {name.casefold() for name in arrays}
        arrays |= {name: cells for name, cells in {"id": nodes.ids, "name": nodes.names}.items() if name not in titles}
        columns = {name: Column(cells, frozenset()) for name, cells in arrays.items()}
        self._table = Table(node_type, columns, np.arange(len(nodes)), [Part(node_type, 0, 1)], spec)
        self._splits = {self._table.find(name): split for name, split in splits.items()}
        self._id_columns = {self._table.find(id_column or "id"), None if "id" in titles else "id"}

        # Reading a column takes far longer than comparing it, so each reading is kept.
        self.cells = cache(self._read_cells)
        self._numbers = cache(self._read_numbers)
        self._seconds = cache(self._read_seconds)

    def title(self, name: str) -> str:
        """The column's own spelling of `name`."""
        title = self._table.find(name)
        if title is None:
            raise AgheError(f'{self._table.file} has no column "{name:.60}". {nearest(name, self._table.columns)}')
        return title

    def meeting(self, condition: Condition) -> np.ndarray:
        """Which nodes meet the condition, (nodes,). An empty cell meets no comparison, and so meets its negation."""
        match condition:
            case Not():
                return ~self.meeting(condition.condition)
            case All():
                return np.logical_and.reduce([self.meeting(part) for part in condition.conditions])
            case AnyOf():
                return np.logical_or.reduce([self.meeting(part) for part in condition.conditions])
        return self._compare(condition)

    def _compare(self, comparison: Comparison) -> np.ndarray:
        column = self.title(comparison.column)
        match comparison.operator:
            case "in":
                return self._one_of(column, comparison.values)
            case "contains":
                wanted = value_key(comparison.values[0].text)
                return self._having(column, [key for key in self.cells(column).code_of if wanted in key])
            case "true":
                return self._true(column)
            case "empty":
                return self._empty(column)
        return self._ordered(column, comparison.operator, comparison.values[0])

    def _one_of(self, column: str, values: tuple[Value, ...]) -> np.ndarray:
        """A value matches as text. It also matches as what it looks like, if the column holds such things."""
        found = self._having(column, [value_key(value.text) for value in values])
        bare = {value.text.lower() for value in values if not value.quoted}
        if "true" in bare and self._is_boolean(column):
            found |= self._having(column, TRUE_WORDS)
        if "false" in bare and self._is_boolean(column):
            found |= self._having(column, FALSE_WORDS)

        numbers = [float(text) for text in bare if _NUMBER.fullmatch(text)]
        if numbers and column not in self._id_columns and (cells := self._numbers(column)) is not None:
            found |= np.isin(cells, numbers)

        periods = {period for value in values if (period := _period(value))}
        if periods and (cells := self._seconds(column)) is not None:
            starts, ends = np.array(sorted(periods)).T
            latest = np.searchsorted(starts, cells, "right") - 1
            found |= (latest >= 0) & (cells < np.maximum.accumulate(ends)[latest])
        return found

    def _ordered(self, column: str, ordering: str, value: Value) -> np.ndarray:
        if _NUMBER.fullmatch(value.text):
            numbers = self._numbers(column)
            if numbers is None:
                raise self._wrong_kind(column, "numbers", f"{ordering} {value.text}")
            return _ORDERINGS[ordering](numbers, float(value.text))

        period = _period(value)
        if period is None:
            raise AgheError(f'{ordering} takes a number, or a date such as 2024-01-31; not "{value.text:.60}".')
        seconds = self._seconds(column)
        if seconds is None:
            raise self._wrong_kind(column, "dates", f"{ordering} {value.text}")
        start, end = period
        before = seconds < (end if ordering in ("<=", ">") else start)
        return before if ordering in ("<", "<=") else ~before & ~np.isnan(seconds)

    def _true(self, column: str) -> np.ndarray:
        if self._is_boolean(column):
            return self._having(column, TRUE_WORDS)
        numbers = self._numbers(column)
        if numbers is None:
            raise self._wrong_kind(column, "true and false", "standing alone")
        return numbers > 0

    def _empty(self, column: str) -> np.ndarray:
        empty = np.ones(len(self._table), bool)
        empty[self.cells(column).rows] = False
        return empty

    def _having(self, column: str, keys: list[str] | set[str]) -> np.ndarray:
        cells = self.cells(column)
        is_wanted = np.zeros(len(cells.code_of), bool)
        is_wanted[[cells.code_of[key] for key in keys if key in cells.code_of]] = True
        found = np.zeros(len(self._table), bool)
        found[cells.rows[is_wanted[cells.codes]]] = True
        return found

    def _is_boolean(self, column: str) -> bool:
        return all(key in TRUE_WORDS or key in FALSE_WORDS for key in self.cells(column).code_of)

    def _wrong_kind(self, column: str, needed: str, use: str) -> AgheError:
        examples = ", ".join(f'"{cell:.30}"' for cell in self._table.text(column).drop_null().unique()[:3].to_pylist())
        return AgheError(f'"{column}" {use:.60} needs a column of {needed}, but its cells are such as {examples}.')

    def _read_cells(self, column: str) -> Cells:
        missing = [] if column in self._id_columns else MISSING_WORDS
        rows, values = self._table.items(column, self._splits.get(column), missing)
        encoded = map_distinct(values, value_key).dictionary_encode()
        code_of = {key: code for code, key in enumerate(encoded.dictionary.to_pylist())}
        return Cells(rows, encoded.indices.to_numpy(), code_of)

    def _read_numbers(self, column: str) -> np.ndarray | None:
        """None if the column holds something else."""
        if is_list(self._table.column(column).cells):
            return None
        try:
            return self._table.numbers(column)
        except AgheError:
            return None

    def _read_seconds(self, column: str) -> np.ndarray | None:
        """None if the column holds something else, such as prices or years."""
        if is_list(self._table.column(column).cells):
            return None
        try:
            seconds = self._table.seconds(column)
        except AgheError:
            return None
        known = seconds[~np.isnan(seconds)]
        return None if len(known) and np.abs(known).max() < 100 * DAY else seconds


def _period(value: Value) -> tuple[float, float] | None:
    """The seconds at which a date begins and the next does: a day apart, or one second if it has a time of day."""
    if not _DATE.match(value.text):
        return None
    try:
        moment = datetime.fromisoformat(value.text)
    except ValueError:
        return None
    start = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return start, start + (DAY if _DATE.fullmatch(value.text) else 1)
