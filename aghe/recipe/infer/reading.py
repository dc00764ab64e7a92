"""From the paths given to `init` to tables. Files with the same columns are parts of one table."""

import glob
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow.compute as pc

from aghe.errors import AgheError
from aghe.io.tables.formats import EXCEL, format_suffix, sheet_names
from aghe.io.tables.load import load_table, table_files
from aghe.io.tables.notes import Notes
from aghe.io.tables.reshape import reshaped
from aghe.io.tables.table import Table
from aghe.io.tables.text import TEXT
from aghe.recipe.data import Derived, TableSpec
from aghe.recipe.infer import words
from aghe.recipe.infer.destination import WORKSPACES
from aghe.recipe.infer.doubts import with_option
from aghe.recipe.infer.events import event_of
from aghe.recipe.infer.keys import own_key
from aghe.recipe.infer.paths import folder_patterns, path_from, without_stamps
from aghe.recipe.infer.source import Source

SPLIT_COLUMN = "split"
_NOTES_FILE = re.compile("readme|licen[cs]e|notice", re.IGNORECASE)
# RecBole tells its tables apart by their extensions.
_TELLING_SUFFIXES = (".inter", ".item", ".user")


@dataclass(frozen=True)
class _Part:
    """A file or a sheet. `origin` is the path, folder or pattern that the user gave."""

    file: Path
    origin: Path
    sheet: str | None
    table: Table

    @property
    def title(self) -> str:
        name = Path(self.file.name.removesuffix(".gz"))
        return self.sheet or (name.name if name.suffix in _TELLING_SUFFIXES else name.stem)

    @property
    def family(self) -> list[str]:
        """The words of the title, less those that number a part or name a split."""
        return [word for word in words.words(without_stamps(self.title)) if word not in words.SPLIT | {"part"}]

    @property
    def columns(self) -> set[str]:
        return {name.casefold() for name in self.table.columns}


def read_sources(paths: Sequence[Path], home: Path, stated: TableSpec, skipped: list[str]) -> list[Source]:
    """The tables at the paths.

    Args:
        paths: Files, folders or glob patterns.
        home: The recipe's folder, where its paths start.
        stated: What the user has said about reading every file.
        skipped: Gets the reason for each file or sheet that holds no table.
    """
    groups: list[list[_Part]] = []
    for file, origin in _files(paths).items():
        for part in _parts(file, origin, stated, skipped):
            group = next((group for group in groups if _one_table(group[0], part)), None)
            if group is None:
                groups.append([part])
            else:
                group.append(part)
    if not groups:
        raise AgheError("None of the files holds a table.")
    sources: list[Source] = []
    while groups:
        group = groups.pop(0)
        name = words.unused(words.plain_name(_title(group)), [source.name for source in sources])
        sources.append(_source(name, group, home, stated))
    return sources


def _files(paths: Sequence[Path]) -> dict[Path, Path]:
    """Each file, with the path that led to it."""
    origins: dict[Path, Path] = {}
    for path in paths:
        files = table_files(str(path), Path.cwd())
        if path.is_dir():
            files = [file for file in files if file.relative_to(path).parts[0] != WORKSPACES.name]
        if not files:
            raise AgheError(f"There is no table at {path}.")
        for file in files:
            if len(files) == 1 or not _NOTES_FILE.match(file.name):
                origins.setdefault(file, path)
    return origins


def _parts(file: Path, origin: Path, stated: TableSpec, skipped: list[str]) -> Iterator[_Part]:
    sheets = sheet_names(file) if format_suffix(file) in EXCEL else []
    for sheet in sheets if len(sheets) > 1 else [None]:
        try:
            table = _read(file, stated.model_copy(update={"sheet": sheet}))
        except AgheError as error:
            # Notes beside the data are no reason to stop, but a table that was named is.
            may_be_notes = origin.is_dir() and format_suffix(file) in (".txt", ".json")
            if not sheet and not may_be_notes and "has no rows of data" not in str(error):
                raise AgheError(with_option(str(error))) from None
            skipped.append(f"{sheet or file.name}: {error}")
        else:
            yield _Part(file, origin, sheet, table)


def _read(file: Path, spec: TableSpec) -> Table:
    table = load_table([file], file.name, spec, (), Notes())
    if table.has_header and any(_is_one_of_its_ids(table, name) for name in table.columns):
        columns = [f"column_{number}" for number in range(1, len(table.columns) + 1)]
        return load_table([file], file.name, spec.model_copy(update={"columns": columns}), (), Notes())
    return table


def _is_one_of_its_ids(table: Table, title: str) -> bool:
    """Where no column is of numbers, a first row of data can pass for a header. "P0000" above "P0001" is data."""

    def shape(cell: str) -> str:
        return re.sub(r"[0-9a-f]{8,}|\d+", "9", cell)

    if not re.search(r"\d", title) or title.isdigit() or table.column(title).cells.type != TEXT:
        return False
    cells = table.column(title).cells[:50].drop_null().to_pylist()
    return len(cells) > 2 and all(shape(cell) == shape(title) for cell in cells)


def _one_table(first: _Part, other: _Part) -> bool:
    if first.sheet or other.sheet:
        return False
    same_family = first.family == other.family
    if first.columns != other.columns:
        # A test file lacks the label, and a JSON record leaves out what is empty.
        differing = first.columns ^ other.columns
        may_differ = _split_of(first) and _split_of(other) and len(differing) == 1 and len(first.columns) > 2
        is_json = first.table.separator is None and len(differing) < len(first.columns & other.columns)
        return same_family and first.table.has_header and bool(may_differ or is_json)
    if same_family:
        return True
    if not first.table.has_header or event_of(first.title) != event_of(other.title):
        return False
    return not _list_different_things(first, other)


def _list_different_things(first: _Part, other: _Part) -> bool:
    """Tables of users and of items may both be just "id, name". Then their ids clash, or are of two shapes."""
    sources = [Source(part.title, part.table, part.table.spec, part.file.parent, part.table) for part in (first, other)]
    keys = [own_key(source) for source in sources]
    if keys[0] is None or keys[1] is None:
        return False
    ids, other_ids = (source.values(str(key)).distinct for source, key in zip(sources, keys, strict=True))
    clash = pc.is_in(ids, value_set=other_ids).true_count > min(len(ids), len(other_ids)) / 2
    prefixes = {re.sub(r"\d.*", "", found[0].as_py()) for found in (ids, other_ids)}
    is_bare = words.words(keys[0]) == ["id"] and len(first.columns) <= 2
    return is_bare or (words.words(keys[0]) == ["id"] and (clash or len(prefixes) > 1))


def _split_of(part: _Part) -> str | None:
    return next((word for word in re.findall(r"[a-z]+", part.title.lower()) if word in words.SPLIT), None)


def _title(group: list[_Part]) -> str:
    first = group[0]
    if len(group) == 1 and not (first.origin.is_dir() and re.search(r"\d{4}|^part-", first.title)):
        return first.title
    titles = [re.findall(r"[^\W_]+", without_stamps(part.title)) for part in group]
    shared = [word for word in titles[0] if all(word in title for title in titles) and word != "part"]
    if shared:
        return "_".join(shared)
    folders = first.file.relative_to(first.origin).parts[:-1] if first.origin.is_dir() else ()
    return folders[0] if folders and "=" not in folders[0] else "rows"


def _source(name: str, group: list[_Part], home: Path, stated: TableSpec) -> Source:
    first = group[0].table
    encodings = {part.table.encoding for part in group}
    found = {
        "path": _paths(group, home),
        "sheet": group[0].sheet,
        "columns": None if first.has_header else list(first.columns),
        "encoding": stated.encoding or (first.encoding if len(encodings) == 1 else None),
        "uneven_parts": any(part.columns != group[0].columns for part in group) and first.separator is not None,
    }
    spec = stated.model_copy(update=found)
    files = [part.file for part in group]
    gives_splits = len(group) > 1 and all(map(_split_of, group)) and first.find(SPLIT_COLUMN) is None
    if gives_splits:
        spec = spec.model_copy(update={"file_column": SPLIT_COLUMN})
    as_read = first if len(group) == 1 else load_table(files, name, spec, (), Notes())
    table = reshaped(replace(as_read, spec=spec, notes=Notes(), has_header=first.has_header))
    source = Source(name, table, spec, files[0].parent, as_read)
    if gives_splits:
        pattern = f"(?i)(?<![a-z])(?:{'|'.join(sorted({str(_split_of(part)) for part in group}))})(?![a-z])"
        source.derive(SPLIT_COLUMN, Derived(column=SPLIT_COLUMN, pattern=pattern))
    return source


def _paths(group: list[_Part], home: Path) -> list[str]:
    """A folder or a pattern stays open to new files. A file that was named stays that file."""
    paths = []
    for origin in dict.fromkeys(part.origin for part in group):
        files = [part.file for part in group if part.origin == origin]
        if origin.is_dir():
            paths += folder_patterns(files, origin, home)
        elif glob.has_magic(str(origin)) and files == table_files(str(origin), home):
            paths.append(path_from(home, origin))
        else:
            paths += [path_from(home, file) for file in files]
    return paths
