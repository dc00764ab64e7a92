"""Starting from a recipe, or from a workspace that is there."""

import itertools
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from aghe.build.custom_encoders import CustomEncoders, encoded_graph
from aghe.build.imported.pyg import from_pyg
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError
from aghe.io.images.finder import ImageFinder
from aghe.io.tables.formats import read_frame
from aghe.io.web.fetch import fetch_files
from aghe.pipeline.pipeline import Pipeline
from aghe.pipeline.source import (
    GraphInputs,
    RecipeLike,
    fetched_data_folder,
    is_another_recipe,
    named_source,
    reread,
    store_frame,
    store_graph,
)
from aghe.pipeline.spaces.tracker import SpaceTracker
from aghe.recipe.load import Overrides
from aghe.store.state import Source
from aghe.store.workspace import DEFAULT_PARENT, Workspace

log = logging.getLogger(__name__)


def build_source(
    recipe: RecipeLike,
    data: str | Path | None,
    path: str | Path | None,
    settings: Overrides,
    runtime: Runtime,
    frames: Mapping[str, Any] | None = None,
    graph: Any = None,
    encoders: CustomEncoders | None = None,
) -> SpaceTracker:
    """Stage 1, with the arguments of `Project.build`. The workspace's current space is left as it is."""
    source = named_source({"name": "graph"} if recipe is None and graph is not None else recipe, data, settings)
    keys = source.recipe.keys
    if frames:
        keys["tables"] = {name: {} for name in frames} | keys.get("tables", {})
    if graph is not None:
        keys.setdefault("graph", {})
    checked = source.recipe.resolve()
    if source.data == fetched_data_folder():
        fetch_files(checked.fetch.values(), source.data, runtime)

    workspace = _own_workspace(source, checked.name) if path is None else _named_workspace(source, Path(path))
    log.info("Workspace: %s", workspace.shown_path())
    tracker = SpaceTracker(workspace, source, runtime, insists=bool(settings))
    with runtime.in_force():
        source.frames = {name: store_frame(workspace, read_frame(frame)) for name, frame in (frames or {}).items()}
        if graph is not None:
            source.graph = store_graph(workspace, checked, from_pyg(graph), source.data)
        # Outside the lock, since it may take long.
        additions = workspace.state().additions
        built = GraphInputs(workspace, source, checked, additions).build()
        if encoders:
            plain = Pipeline(workspace, checked, checked, runtime, built, ImageFinder(source.data, checked, runtime))
            contents = {block.name: block.content() for block in plain.blocks() if block.modality in encoders}
            source.graph = store_graph(workspace, checked, encoded_graph(plain.graph, contents, encoders), None)

        with workspace.changing() as state:
            if additions or state.additions:
                # Only under the lock are the added rows that the tables have gained retired for good.
                built = GraphInputs(workspace, source, checked, state.additions).build()
            if state.source and state.source.recipe.origin != source.recipe.origin:
                state.predicted = None
            state.source = source
            state.graph = source.graph or built.key
    if path is None or not (source.frames or source.graph):
        workspace.mark_last_built()
    return tracker


def open_source(path: str | Path | None, settings: Overrides, runtime: Runtime, follows: bool) -> SpaceTracker:
    """The workspace at `path`, or the one last built, with its recipe as it reads now."""
    workspace = Workspace.find(Path(path) if path else None)
    log.info("Workspace: %s", workspace.shown_path())
    state = workspace.state()
    assert state.source
    return SpaceTracker(workspace, reread(state.source), runtime, dict(settings), pinned=None if follows else state)


def _own_workspace(source: Source, name: str) -> Workspace:
    """artifacts/<name>, unless another recipe of that name has it: two shops must not share their items."""
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    workspaces = (Workspace.create(DEFAULT_PARENT / option) for option in names)
    return next(workspace for workspace in workspaces if not _other_owner(workspace, source))


def _named_workspace(source: Source, path: Path) -> Workspace:
    workspace = Workspace.create(path)
    owner = _other_owner(workspace, source)
    if owner and workspace.state().additions:
        raise AgheError(f"{path} holds rows that were added to {owner}. Choose another --workspace for this recipe.")
    return workspace


def _other_owner(workspace: Workspace, source: Source) -> str | None:
    """The recipe that last built the workspace, if that is another one."""
    earlier = workspace.state().source
    if earlier and is_another_recipe(earlier.recipe.origin, source.recipe.origin):
        return earlier.recipe.origin
    return None
