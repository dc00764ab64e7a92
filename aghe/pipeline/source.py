"""Stage 1: from a recipe and its tables to a stored graph."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa
import pyarrow.feather

from aghe.build.build import build_graph
from aghe.build.imported.read import read_graph
from aghe.compute.runtime import cache_folder
from aghe.errors import AgheError, some
from aghe.graph.graph import Graph
from aghe.io.cache import file_digests
from aghe.io.files import digest_of
from aghe.io.result import Result, Stage
from aghe.io.tables.additions import Addition
from aghe.io.tables.load import table_files
from aghe.io.tables.notes import Notes
from aghe.io.tables.prepare import Tables
from aghe.io.tables.sheet import Sheet
from aghe.recipe.load import LOCAL_RECIPE, Overrides, built_in_recipes, locate, read_recipe, with_overrides
from aghe.recipe.recipe import Recipe
from aghe.store.graphs import graph_tables, save_graph, signature_of, table_digest
from aghe.store.keys import key_of
from aghe.store.spaces import StatedRecipe
from aghe.store.state import AddedFile, Source
from aghe.store.workspace import Workspace

GRAPH = Stage("graph", version=4)
FRAME = Stage("frame")
DEFAULT_RECIPE = "imdb"

log = logging.getLogger(__name__)

RecipeLike = str | Path | Mapping[str, Any] | None


def named_source(recipe: RecipeLike, data: str | Path | None, overrides: Overrides) -> Source:
    """The source of a recipe given as a path, a built-in name or a dict. `data` overrules where its tables are."""
    if recipe is None and LOCAL_RECIPE.is_file():
        recipe = LOCAL_RECIPE
    elif recipe is None:
        log.warning('There is no %s here, so using the built-in recipe "%s".', LOCAL_RECIPE, DEFAULT_RECIPE)
        recipe = DEFAULT_RECIPE

    if isinstance(recipe, Mapping):
        stated = StatedRecipe(origin=None, keys=with_overrides(recipe, {}))
        folder = Path.cwd()
    elif (path := locate(recipe)) == built_in_recipes().get(str(recipe)):
        stated = StatedRecipe(origin=str(recipe), keys=read_recipe(path))
        folder = fetched_data_folder()
    else:
        stated = StatedRecipe(origin=str(path), keys=read_recipe(path))
        folder = path.parent
    stated.build_overrides = dict(overrides)
    return Source(recipe=stated, data=folder if data is None else Path(data).expanduser().absolute())


def reread(source: Source) -> Source:
    """The source with its recipe's file as it reads now."""
    path = recipe_file(source.recipe.origin)
    if path is None or source.frames or source.graph:
        return source
    return source.model_copy(update={"recipe": source.recipe.model_copy(update={"keys": read_recipe(path)})})


def recipe_file(origin: str | None) -> Path | None:
    """The file that a recipe came from, if it is still there."""
    if origin is None:
        return None
    path = built_in_recipes().get(origin, Path(origin))
    return path if path.is_file() else None


def is_another_recipe(earlier: str | None, origin: str | None) -> bool:
    """Whether two origins are two files. A recipe that was renamed is still the same one."""
    earlier_file = recipe_file(earlier)
    file = recipe_file(origin)
    return earlier_file is not None and file is not None and not earlier_file.samefile(file)


def fetched_data_folder() -> Path:
    return cache_folder() / "data"


def store_frame(workspace: Workspace, sheet: Sheet) -> str:
    """Keep a table that was given from Python, so that the project can be opened again. Returns its key."""
    table = pa.table(sheet.columns, sheet.names)
    digest = table_digest([table])

    def write(folder: Path) -> dict[str, Any]:
        pyarrow.feather.write_feather(table, folder / "frame.arrow")
        return {"digest": digest}

    return workspace.durable.get_or_compute(key_of(FRAME, digest), write).key


def store_graph(workspace: Workspace, recipe: Recipe, given: Graph, data: Path | None) -> str:
    """Keep a graph that was given from Python, and return its key. With `data`, it is checked as an import first."""
    digest = table_digest(graph_tables(given))

    def write(folder: Path) -> dict[str, Any]:
        notes = Notes()
        graph = read_graph(recipe.graph, data, given, notes) if recipe.graph and data else given
        return _save(graph, recipe, notes, folder) | {"inputs": {"graph": digest}}

    return workspace.durable.get_or_compute(key_of(GRAPH, [recipe.graph_part(), digest]), write).key


@dataclass
class GraphInputs:
    """All that a recipe's graph is built from, as it is now."""

    workspace: Workspace
    source: Source
    recipe: Recipe
    additions: Sequence[AddedFile]
    new: AddedFile | None = None  # The one being added now, whose mistakes are refused.

    def missing(self, earlier: Result | None) -> str | None:
        """What is not at hand, if anything. An optional table counts if the `earlier` graph had it."""
        if self.source.graph:
            return None if self._given_graph() else "The graph that was given from Python is not at hand"
        if lost := [name for name, frame in self._frames.items() if frame is None]:
            return f"The frames {some(lost)} are not at hand"
        if lost := [added.path for added in self._added if not self.workspace.is_whole(added)]:
            return f"The additions {some(lost)} are damaged or gone (`aghe withdraw {lost[0]}` gives one up)"
        optional = {pattern for table in self.recipe.tables.values() if table.optional for pattern in table.path}
        names = earlier.info["inputs"] if earlier else {}
        absent = [pattern for pattern, files in self._files.items() if not files]
        if lost := [pattern for pattern in absent if pattern not in optional or _matches_any(pattern, names)]:
            return f"The tables {some(lost)} are no longer in {self.source.data}"
        return None

    def gave(self, graph: Result) -> bool:
        """Whether these are the very inputs that `graph` was built from."""
        if self.source.graph:
            return graph.key == self.source.graph
        return graph.info["signature"] == self._signature

    def build(self) -> Result:
        """The graph. Added rows that their table has gained are retired in `additions`, never to come back."""
        if self.source.graph:
            graph = self._given_graph()
            assert graph, "The caller has asked what is missing."
            return graph
        if not all(map(self.workspace.is_whole, self._added)):
            raise AgheError(f"{self.missing(None)}.")
        if strays := {added.table for added in self.additions} - self.recipe.tables.keys():
            log.warning("Rows were added to the tables %s, which the recipe no longer has.", some(sorted(strays)))
        key = key_of(GRAPH, [self._signature, [name for name, _ in self._digests]])
        graph = self.workspace.durable.get_or_compute(key, self._write)
        superseded = graph.info.get("superseded", {})
        if not any(superseded.values()):
            return graph
        for added in self._added:
            added.retired = sorted([*added.retired, *superseded[added.path]])
        return replace(self).build()

    def _given_graph(self) -> Result | None:
        graph = self.workspace.durable.get(str(self.source.graph))
        return graph if graph and graph.info["recipe"] == digest_of(self.recipe.graph_part()) else None

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        """By the pattern that names them."""
        recipe = self.recipe
        tables = [table for name, table in recipe.tables.items() if name not in self.source.frames]
        patterns: list[str | None] = [pattern for table in tables for pattern in table.path]
        patterns += [path for node in recipe.nodes.values() for spec in node.vectors for path in (spec.path, spec.ids)]
        files = {pattern: table_files(pattern, self.source.data) for pattern in patterns if pattern}
        if recipe.graph and recipe.graph.path:
            path = self.source.data / recipe.graph.path
            files[recipe.graph.path] = sorted(file for file in (path, *path.rglob("*")) if file.is_file())
        return files

    @cached_property
    def _frames(self) -> dict[str, Result | None]:
        return {name: self.workspace.durable.get(key) if key else None for name, key in self.source.frames.items()}

    @cached_property
    def _added(self) -> list[AddedFile]:
        """Table by table, oldest first."""
        return [added for table in self.recipe.tables for added in self.additions if added.table == table]

    @cached_property
    def _digests(self) -> list[tuple[str, str]]:
        """The name and digest of each file and frame."""
        data = self.source.data
        files = [path for paths in self._files.values() for path in paths]
        names = [path.relative_to(data).as_posix() if path.is_relative_to(data) else path.name for path in files]
        files += map(self.workspace.path_of, self._added)
        names += [f"additions/{added.path}" for added in self._added]
        frames = [(name, frame.info["digest"]) for name, frame in self._frames.items() if frame]
        return [*zip(names, file_digests(files), strict=True), *frames]

    @cached_property
    def _signature(self) -> str:
        retired = {added.path: added.retired for added in self._added if added.retired}
        return signature_of(digest_of(self.recipe.graph_part()), [digest for _, digest in self._digests], retired)

    def _write(self, folder: Path) -> dict[str, Any]:
        notes = Notes()
        info: dict[str, Any] = {"inputs": dict(self._digests), "signature": self._signature}
        if self.recipe.graph:
            graph = read_graph(self.recipe.graph, self.source.data, None, notes)
        else:
            sheets = {name: _read_frame(frame) for name, frame in self._frames.items() if frame}
            tables = Tables(self.recipe, self.source.data, sheets, notes, self._additions_by_table())
            graph = build_graph(tables)
            files = {added.path: self.workspace.path_of(added) for added in self._added}
            info["superseded"] = {name: tables.superseded.get(file, []) for name, file in files.items()}
            info["added_ids"] = {name: tables.added_ids.get(file, {}) for name, file in files.items()}
        return _save(graph, self.recipe, notes, folder) | info

    def _additions_by_table(self) -> dict[str, list[Addition]]:
        by_table: dict[str, list[Addition]] = {}
        for added in self._added:
            addition = Addition(self.workspace.path_of(added), frozenset(added.retired), new=added == self.new)
            by_table.setdefault(added.table, []).append(addition)
        return by_table


def _save(graph: Graph, recipe: Recipe, notes: Notes, folder: Path) -> dict[str, Any]:
    for path in recipe.metapath.paths:
        graph.schema.cycle(path)
    outline = save_graph(graph, folder).model_dump()
    return {"outline": outline, "notes": notes.entries, "recipe": digest_of(recipe.graph_part()), "signature": None}


def _read_frame(frame: Result) -> Sheet:
    table = pyarrow.feather.read_table(frame.folder / "frame.arrow")
    return Sheet(table.column_names, [column.combine_chunks() for column in table.columns])


def _matches_any(pattern: str, names: Mapping[str, str]) -> bool:
    """Whether a file, glob or folder stands for any of the file `names`."""
    last = PurePath(pattern).name or "*"
    return any(PurePath(name).match(last) or PurePath(name).is_relative_to(pattern) for name in names)
