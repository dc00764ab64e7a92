"""Where a graph comes from, and the graph stage's place in the workspace."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from aghe.build.build import build_graph
from aghe.build.imported.read import read_graph
from aghe.compute.runtime import cache_folder
from aghe.errors import AgheError
from aghe.graph.graph import Graph
from aghe.io.cache import file_digests
from aghe.io.files import digest_of
from aghe.io.tables.additions import Addition
from aghe.io.tables.formats import Sheet
from aghe.io.tables.load import table_files
from aghe.io.tables.notes import Notes
from aghe.io.tables.prepare import Tables
from aghe.recipe.load import LOCAL_RECIPE, Overrides, built_in_recipes, locate, read_recipe, validate, with_overrides
from aghe.recipe.recipe import Recipe
from aghe.store.graphs import graph_tables, save_graph, table_digest
from aghe.store.workspace import Result, Workspace

DEFAULT_RECIPE = "imdb"
ADDITIONS = "additions"

log = logging.getLogger(__name__)

RecipeLike = str | Path | Mapping[str, Any] | None


@dataclass(frozen=True)
class Source:
    """`origin` is the recipe's path or built-in name; it is None for a recipe given as a dict."""

    origin: str | None
    keys: Mapping[str, Any]
    data: Path
    overrides: Overrides
    frame_names: tuple[str, ...] = ()
    frames: Mapping[str, Sheet | Graph] = field(default_factory=dict)  # What was passed in from Python.

    @classmethod
    def named(cls, recipe: RecipeLike, data: str | Path | None, overrides: Overrides) -> "Source":
        if recipe is None:
            recipe = LOCAL_RECIPE if LOCAL_RECIPE.is_file() else DEFAULT_RECIPE
            if recipe == DEFAULT_RECIPE:
                log.warning('There is no %s here, so using the built-in recipe "%s".', LOCAL_RECIPE, recipe)
        if isinstance(recipe, Mapping):
            origin, keys, folder = None, with_overrides(recipe, {}), Path.cwd()
        elif (path := locate(recipe)) == built_in_recipes().get(str(recipe)):
            origin, keys, folder = str(recipe), read_recipe(path), fetched_data_folder()
        else:
            origin, keys, folder = str(path), read_recipe(path), path.parent
        return cls(origin, keys, folder if data is None else Path(data).expanduser().absolute(), dict(overrides))

    @classmethod
    def recorded(cls, record: Mapping[str, Any]) -> "Source":
        """The source that a workspace was built from, with its recipe as it reads now."""
        origin = record["recipe"]
        path = origin and built_in_recipes().get(origin, Path(origin))
        keys = read_recipe(path) if path and path.is_file() and not record["frames"] else record["keys"]
        return cls(origin, keys, Path(record["data"]), record["overrides"], tuple(record["frames"]))

    def given(self, frames: Mapping[str, Sheet | Graph], keys: Mapping[str, Any]) -> "Source":
        return replace(self, keys=keys, frame_names=(*self.frame_names, *frames), frames={**self.frames, **frames})

    def record(self) -> dict[str, Any]:
        stated = {"recipe": self.origin, "keys": self.keys, "overrides": self.overrides}
        return stated | {"data": str(self.data), "frames": list(self.frame_names)}

    def recipe(self, overrides: Overrides | None = None) -> Recipe:
        return validate(with_overrides(with_overrides(self.keys, self.overrides), overrides or {}))

    def input_files(self, recipe: Recipe) -> dict[str, list[Path]]:
        specs = [spec for name, spec in recipe.tables.items() if name not in self.frame_names]
        patterns: list[str | None] = [pattern for spec in specs for pattern in spec.path]
        patterns += [path for node in recipe.nodes.values() for spec in node.vectors for path in (spec.path, spec.ids)]
        found = {pattern: table_files(pattern, self.data) for pattern in patterns if pattern}
        if recipe.graph and recipe.graph.path:
            path = self.data / recipe.graph.path
            found[recipe.graph.path] = sorted(file for file in (path, *path.rglob("*")) if file.is_file())
        return found

    def files_are_there(self, recipe: Recipe) -> bool:
        optional = {pattern for spec in recipe.tables.values() if spec.optional for pattern in spec.path}
        return self.data.is_dir() and all(files or name in optional for name, files in self.input_files(recipe).items())

    @cached_property
    def frame_digests(self) -> dict[str, str]:
        return {
            name: table_digest(
                graph_tables(given) if isinstance(given, Graph) else [pa.table(given.columns, given.names)]
            )
            for name, given in self.frames.items()
        }


def fetched_data_folder() -> Path:
    return cache_folder() / "data"


def added_files(workspace: Workspace, recipe: Recipe) -> dict[str, list[Path]]:
    """What `aghe add` has kept for each table, oldest first."""
    found = {name: sorted((workspace.path / ADDITIONS / name).glob("[!.]*")) for name in recipe.tables}
    return {name: paths for name, paths in found.items() if paths}


def graph_result(workspace: Workspace, source: Source, recipe: Recipe, may_use_stored: bool) -> Result:
    """The graph of the inputs as they are now. With `may_use_stored`, the last one built if they are gone."""
    known, part = workspace.state().get("graphs", {}), digest_of(recipe.graph_part())
    if may_use_stored and (len(source.frames) < len(source.frame_names) or not source.files_are_there(recipe)):
        if stored := part in known and workspace.stored(known[part]):
            if not source.frame_names:
                log.warning("The tables are no longer in %s, so using the graph as it was built.", source.data)
            return stored
        raise AgheError("This needs the graph to be built again, and its tables are not at hand. Run build-graph.")

    additions = added_files(workspace, recipe)
    files = [path for paths in (*source.input_files(recipe).values(), *additions.values()) for path in paths]
    names = [
        path.relative_to(source.data).as_posix() if path.is_relative_to(source.data) else path.name for path in files
    ]
    digests = file_digests(files)

    def build(folder: Path) -> dict[str, Any]:
        if may_use_stored and known:
            log.info("The recipe or its tables have changed, so building the graph again.")
        notes, given = Notes(), source.frames.get("graph")
        if recipe.graph:
            graph = read_graph(recipe.graph, source.data, given if isinstance(given, Graph) else None, notes)
        elif isinstance(given, Graph):
            graph = given
        else:
            sheets = {name: sheet for name, sheet in source.frames.items() if isinstance(sheet, Sheet)}
            added = {name: [Addition(path) for path in paths] for name, paths in additions.items()}
            graph = build_graph(Tables(recipe, source.data, sheets, notes, added))
        for path in recipe.metapath.paths:
            graph.schema.cycle(path)
        outline = save_graph(graph, folder)
        inputs = dict(zip(names, digests, strict=True)) | source.frame_digests
        return {"outline": outline, "notes": notes.entries, "inputs": inputs}

    result = workspace.result(workspace.key("graph", [part, names, digests, source.frame_digests]), build)
    workspace.remember(graphs=known | {part: result.key})
    return result
