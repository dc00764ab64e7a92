"""One of the user's tables: its statistics, its entry in the recipe, and what each column is used for."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from aghe.compute.linalg import sample_rows
from aghe.graph.graph import is_list
from aghe.graph.ids import id_keys
from aghe.io.tables.notes import Notes
from aghe.io.tables.steps import derive, join_tables, passes
from aghe.io.tables.table import Table
from aghe.io.tables.text import as_text
from aghe.recipe.data import Derived, Filter, Join, TableSpec
from aghe.recipe.infer.profile import Profile

PROFILED_ROWS = 10_000
BLOCKS = 20
BLOCK_ROWS = 15_000


@dataclass(frozen=True)
class Values:
    """A column's distinct values, and for each mention of one its code and its row. A list cell has several."""

    distinct: pa.Array
    codes: np.ndarray  # (mentions,), into `distinct`; -1 for an empty cell.
    rows: np.ndarray | None = None  # (mentions,), or None where each row is one mention.

    def __len__(self) -> int:
        return len(self.distinct)

    @cached_property
    def counts(self) -> np.ndarray:
        """How often each distinct value is mentioned."""
        return np.bincount(self.codes + 1, minlength=len(self) + 1)[1:]

    @property
    def uniqueness(self) -> float:
        """1 where no value repeats."""
        return len(self) / max(1, int(self.counts.sum()))

    def filled_rows(self, row_count: int) -> np.ndarray:
        """Which rows mention any value."""
        return self.rows_with(np.ones(len(self), bool), row_count)

    def rows_with(self, wanted: np.ndarray, row_count: int) -> np.ndarray:
        """Which rows mention a value that is true in `wanted`, a mask over the distinct values."""
        mentions = np.append(wanted, False)[self.codes]
        return mentions if self.rows is None else np.bincount(self.rows[mentions], minlength=row_count) > 0


@dataclass(eq=False)
class Source:
    """`table` is kept as `spec` would give it, but with every row: filters are only noted, in `filtered`."""

    name: str
    table: Table
    spec: TableSpec
    folder: Path
    as_read: Table  # Before any step of the recipe.
    used: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    filtered: dict[str, np.ndarray] = field(default_factory=dict)  # Why rows are dropped, and which.
    _profiles: dict[str, Profile] = field(default_factory=dict)
    _values: dict[str, Values] = field(default_factory=dict)
    _block_codes: dict[str, np.ndarray] = field(default_factory=dict)
    _agreements: dict[tuple[str, str], float] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def columns(self) -> list[str]:
        return list(self.table.columns)

    @property
    def dates(self) -> list[str]:
        """The columns of dates or timestamps."""
        return [profile.name for profile in self.profiles() if profile.kind == "date"]

    def undecided(self) -> list[str]:
        return [name for name in self.columns if name not in self.used and name not in self.left_out]

    def use(self, column: str, role: str) -> None:
        self.left_out.pop(column, None)
        self.used[column] = role

    def leave_out(self, column: str, reason: str) -> None:
        self.used.pop(column, None)
        self.left_out[column] = reason

    def profile(self, column: str) -> Profile:
        if column not in self._profiles:
            self._profiles[column] = Profile(self._sample, column)
        return self._profiles[column]

    def profiles(self) -> list[Profile]:
        return [self.profile(column) for column in self.columns]

    def values(self, column: str) -> Values:
        """The ids in all rows of the column."""
        if column not in self._values:
            profile = self.profile(column)
            if profile.holds_lists or profile.split:
                rows, items = self.table.items(column, profile.split)
                self._values[column] = replace(self._encode(items), rows=rows)
            else:
                self._values[column] = self._encode(self.table.column(column).cells)
        return self._values[column]

    def agreement(self, column: str, key: str) -> float:
        """How well `key` tells `column`: 1 where rows with one key always agree, 0 where no more than any rows do.

        It is 0 as well where too few keys repeat to tell.
        """
        if (column, key) not in self._agreements:
            self._agreements[column, key] = _agreement(self.block_codes(column), self.block_codes(key))
        return self._agreements[column, key]

    def follows_from(self, column: str, key: str) -> bool:
        """Whether the column depends on the key, as a title does on a product's id. A few rows may differ."""
        return self.agreement(column, key) >= 0.85

    def block_codes(self, column: str) -> np.ndarray:
        """A number for the cell in each row of `blocks`, or -1."""
        if column not in self._block_codes:
            self._block_codes[column] = self._encode(self.blocks.column(column).cells).codes
        return self._block_codes[column]

    @cached_property
    def blocks(self) -> Table:
        """Runs of rows from all over the table. Unlike scattered rows, they keep orders and histories together."""
        if len(self) <= BLOCKS * BLOCK_ROWS:
            return self.table
        starts = np.linspace(0, len(self) - BLOCK_ROWS, BLOCKS).astype(np.int64)
        return self.table.take((starts[:, None] + np.arange(BLOCK_ROWS)).ravel())

    def change(self, table: Table, **keys: Any) -> None:
        """Set keys of the recipe's entry, and take the table that they give."""
        self.spec = self.spec.model_copy(update=keys)
        table = replace(table, spec=self.spec)
        kept = {name for name, column in table.columns.items() if self.table.columns.get(name) is column}
        for cache in (self._profiles, self._values, self._block_codes):
            for name in cache.keys() - (set() if "missing" in keys else kept):
                del cache[name]
        self.table = table
        self._agreements.clear()
        self.__dict__.pop("_sample", None)
        self.__dict__.pop("blocks", None)

    def derive(self, title: str, derived: Derived) -> None:
        self.change(derive(self.table, title, derived), derive={**self.spec.derive, title: derived})

    def join(self, other: "Source", on: str, to: str, columns: list[str]) -> None:
        """Add columns of the other table to each row, matching this one's `on` with its `to`."""
        join = Join(table=other.name, on=on, to=None if to == on else to, columns=columns)
        self.change(join_tables(self.table, other.table, join), join=[*self.spec.join, join])

    def keep(self, rule: Filter, reason: str) -> None:
        """Filter the rows. `reason` says what the others are."""
        self.filtered[reason] = ~passes(self.table, rule)
        self.change(self.table, keep=[*self.spec.keep, rule])

    @cached_property
    def _sample(self) -> Table:
        return replace(self.table.take(sample_rows(len(self), 0, PROFILED_ROWS)), notes=Notes())

    def _encode(self, cells: pa.Array) -> Values:
        """Few ids are named many times, so only the distinct cells are tidied."""
        raw = (as_text(cells) if is_list(cells) else cells).dictionary_encode(null_encoding="encode")
        tidy = id_keys(as_text(raw.dictionary, self.spec.missing)).dictionary_encode()
        return Values(tidy.dictionary, tidy.indices.fill_null(-1).to_numpy()[raw.indices.to_numpy()])


def _agreement(values: np.ndarray, keys: np.ndarray) -> float:
    filled = (keys >= 0) & (values >= 0)
    keys, values = keys[filled], values[filled]
    if not len(keys):
        return 0
    pairs, counts = np.unique(keys.astype(np.int64) << 32 | values, return_counts=True)
    starts = np.flatnonzero(np.diff(pairs >> 32, prepend=-1))
    repeats = len(keys) - len(starts)
    by_chance = np.bincount(values).max() / len(values)
    if by_chance**repeats > 0.01:
        return 0
    disagreeing = len(keys) - np.maximum.reduceat(counts, starts).sum()
    return float(max(0, 1 - disagreeing / repeats / (1 - by_chance)))
