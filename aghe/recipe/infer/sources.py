"""The tables behind the files given to `init`, and each table's key."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.compute.linalg import sample_rows
from aghe.errors import AgheError
from aghe.io.tables.formats import EXCEL, format_suffix, sheet_names
from aghe.io.tables.load import load_table, table_files
from aghe.io.tables.notes import Notes
from aghe.io.tables.table import Table
from aghe.recipe.data import TableSpec
from aghe.recipe.infer import words
from aghe.recipe.infer.paths import folder_patterns, path_from, without_stamps
from aghe.recipe.infer.profile import Profile

SAMPLE = 20_000


@dataclass(eq=False)
class Source:
    """A table, with its entry in the recipe and what has been decided for each column."""

    name: str
    table: Table
    entry: dict[str, Any]
    folder: Path
    used: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    _distinct: dict[str, pa.Array] = field(default_factory=dict)

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        return self.profile_rows(np.arange(len(self.table)))

    def profile_rows(self, rows: np.ndarray) -> dict[str, Profile]:
        sample = self.table.take(rows[sample_rows(len(rows), 0, SAMPLE)])
        return {name: Profile(sample, name) for name in sample.columns}

    def profile_items(self, key: str | None) -> dict[str, Profile]:
        """Profiles of one row for each id, so that repeated rows do not pass for shared values."""
        if key is None or len(self.distinct(key)) == len(self.table):
            return self.profiles
        return self.profile_rows(np.sort(np.unique(self._codes(key), return_index=True)[1]))

    def distinct(self, column: str) -> pa.Array:
        if column not in self._distinct:
            self._distinct[column] = self.table.items(column, self.profiles[column].split)[1].unique()
        return self._distinct[column]

    def undecided(self) -> list[str]:
        return [name for name in self.table.columns if name not in self.used and name not in self.left_out]

    def follows_from(self, column: str, key: str) -> bool:
        """Whether rows with one value of `key` agree on `column`, and enough of them repeat to tell."""
        keys, values = self._codes(key)[: 50 * SAMPLE], self._codes(column)[: 50 * SAMPLE]
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        repeats = (firsts[groups] != np.arange(len(keys))) & (keys >= 0) & (values >= 0) & (values[firsts[groups]] >= 0)
        return bool(repeats.any()) and bool((values == values[firsts[groups]])[repeats].mean() >= 0.97)

    def _codes(self, column: str) -> np.ndarray:
        return self.table.text(column).dictionary_encode().indices.fill_null(-1).to_numpy()

    @cached_property
    def key(self) -> str | None:
        """The column that names each row's item. Rows may repeat an item, if they then agree on the rest."""
        ranked = [
            (profile.kind == "url", -len(self.distinct(name)), not profile.named_like_an_id, position, name)
            for position, (name, profile) in enumerate(self.profiles.items())
            if self._may_be_id(profile, position) and profile.fill > 0.8 and self._names_rows(name)
        ]
        return min(ranked)[-1] if ranked else None

    def _may_be_id(self, profile: Profile, position: int) -> bool:
        if profile.kind != "number":
            return profile.kind in ("code", "url") or (profile.kind == "phrase" and profile.named_like_an_id)
        # A first column of whole numbers counts if it is named for the table, as "film" in films.csv.
        named = not self.table.has_header or words.hints(
            profile.name, {*words.words(self.name), "no", "number", "item"}
        )
        return position == 0 and profile.whole_numbers and named

    def _names_rows(self, column: str) -> bool:
        variety = len(self.distinct(column)) / pc.count(self.table.text(column)).as_py()
        if variety == 1:
            return True
        others = [name for name, profile in self.profiles.items() if name != column and profile.kind != "useless"]
        agreeing = sum(self.follows_from(name, column) for name in others)
        if variety > 0.9 and self.profiles[column].named_like_an_id:
            return agreeing > 0 or sum(self.profiles[name].named_like_an_id for name in others) == 0
        return variety > 0.2 and bool(others) and agreeing >= 0.75 * len(others)


def load_sources(paths: Sequence[Path], home: Path, skipped: list[str]) -> list[Source]:
    """Files that differ only by numbers in their names, and have the same columns, are parts of one table."""
    sources: list[Source] = []
    for files, folder in _groups(paths):
        for sheet, parts, table in _tables(files, folder is not None, skipped):
            title = parts[0].name.removesuffix(".gz").rpartition(".")[0] or parts[0].name
            if len(parts) > 1 or (folder and re.search(r"\d{4}", title)):
                title = without_stamps(title).removeprefix("part-") or parts[0].parent.name
            names = folder_patterns(parts, folder, home) if folder else [path_from(home, part) for part in parts]
            entry: dict[str, Any] = {"path": names if len(names) > 1 else names[0]}
            entry |= ({"sheet": sheet} if sheet else {}) | (
                {} if table.has_header else {"columns": list(table.columns)}
            )
            name = words.unused(words.plain_name(sheet or title), [source.name for source in sources])
            sources.append(Source(name, table, entry, parts[0].parent))
    if not sources:
        raise AgheError("None of the files holds a table.")
    return sources


def _groups(paths: Sequence[Path]) -> list[tuple[list[Path], Path | None]]:
    groups: dict[str, tuple[list[Path], Path | None]] = {}
    for path in paths:
        if not (files := table_files(str(path), Path.cwd())):
            raise AgheError(f"There is no table at {path}.")
        for file in files:
            if len(files) == 1 or not re.match("readme|licen[cs]e|notice", file.name, re.IGNORECASE):
                pattern = "/".join(map(without_stamps, file.parts))
                group = groups.setdefault(pattern, ([], path if path.is_dir() else None))[0]
                group += [] if file in group else [file]
    return list(groups.values())


def _tables(files: list[Path], optional: bool, skipped: list[str]) -> Iterator[tuple[str | None, list[Path], Table]]:
    sheets = sheet_names(files[0]) if format_suffix(files[0]) in EXCEL else []
    for sheet in sheets if len(sheets) > 1 else [None]:
        try:
            yield sheet, files, load_table(files, files[0].name, TableSpec(sheet=sheet), (), Notes())
        except AgheError as error:
            if len(files) > 1 and "differ in their columns" in str(error):
                for file in files:
                    yield from _tables([file], optional, skipped)
                return
            # Notes beside the data are no reason to stop, but a table that was named is.
            if not (sheet or (optional and format_suffix(files[0]) in (".txt", ".json"))):
                raise
            skipped.append(f"{sheet or files[0].name}: {error}")
