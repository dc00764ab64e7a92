"""Starting from a recipe, or from a workspace that is there."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from aghe.build.content import vector_lists
from aghe.build.imported.pyg import from_pyg
from aghe.compute.runtime import Runtime
from aghe.errors import AgheError, check_choice
from aghe.graph.graph import Content, Graph
from aghe.io.tables.formats import read_frame
from aghe.io.web.fetch import fetch_files
from aghe.pipeline.context import Context
from aghe.pipeline.images import images_to_encode
from aghe.pipeline.job import Job
from aghe.pipeline.source import RecipeLike, Source, fetched_data_folder, graph_result
from aghe.recipe.load import Overrides
from aghe.store.workspace import DEFAULT_PARENT, Workspace

log = logging.getLogger(__name__)

Encoders = Mapping[str, Callable[[list[Any]], Any]]


def build_context(
    recipe: RecipeLike,
    data: str | Path | None,
    workspace: str | Path | None,
    settings: Overrides,
    runtime: Runtime,
    frames: Any = None,
    graph: Any = None,
    encoders: Any = None,
) -> Context:
    source = Source.named({"name": "graph"} if recipe is None and graph is not None else recipe, data, settings)
    if frames:
        keys = {**source.keys, "tables": {name: {} for name in frames} | source.keys.get("tables", {})}
        source = source.given({name: read_frame(frame) for name, frame in frames.items()}, keys)
    if graph is not None:
        source = source.given({"graph": from_pyg(graph)}, {"graph": {}, **source.keys})
    checked = source.recipe()
    if source.data == fetched_data_folder():
        fetch_files(checked.fetch.values(), source.data, runtime)
    place = Workspace.create(Path(workspace or DEFAULT_PARENT / checked.name))
    log.info("Workspace: %s", workspace or DEFAULT_PARENT / checked.name)
    with runtime.in_force():
        built = graph_result(place, source, checked, may_use_stored=False)
        if encoders:
            source = source.given(
                {"graph": _encoded(Job(place, source, checked, runtime, built), encoders)}, source.keys
            )
            graph_result(place, source, checked, may_use_stored=False)
    earlier = place.state().get("source", {})
    if any(earlier.get(key) != source.record()[key] for key in ("recipe", "overrides")):
        place.remember(embedded={}, predicted=None)
    place.remember(source=source.record())
    if workspace is None or not source.frame_names:
        place.mark_last_built()
    return Context(place, source, {}, runtime)


def open_context(workspace: str | Path | None, settings: Overrides, runtime: Runtime) -> Context:
    place = Workspace.find(Path(workspace) if workspace else None)
    log.info(
        "Workspace: %s", place.path.relative_to(Path.cwd()) if place.path.is_relative_to(Path.cwd()) else place.path
    )
    return Context(place, Source.recorded(place.state()["source"]), settings, runtime)


def _encoded(job: Job, encoders: Encoders) -> Graph:
    """The graph with vectors in place of its text or images. An encoder gets texts, or each node's first image."""
    for modality in encoders:
        check_choice("modality for an encoder called", modality, ("text", "image"))

    def encoded(owner: str, content: Content) -> Content:
        if (encoder := encoders.get(content.modality)) is None:
            return content
        content = images_to_encode(job, owner).content if content.modality == "image" else content
        filled = content.filled()
        cells = content.columns.filter(filled).columns[-1].to_pylist()
        inputs = [Path(paths[0]) for paths in cells] if content.modality == "image" else cells
        matrix = np.ascontiguousarray(encoder(inputs), np.float32)
        if matrix.ndim != 2 or len(matrix) != len(inputs) or not np.isfinite(matrix).all():
            raise AgheError(
                f"The {content.modality} encoder must give {len(inputs):,} rows of finite numbers, "
                f"and gave {matrix.shape}."
            )
        return Content(
            "vectors", pa.table({"vector": vector_lists(matrix).take(pa.array(filled.cumsum() - 1, mask=~filled))})
        )

    nodes = {
        owner: replace(
            members,
            content={
                f"own_{name}" if part.modality in encoders else name: encoded(owner, part)
                for name, part in members.content.items()
            },
        )
        for owner, members in job.graph.nodes.items()
    }
    return Graph(nodes, job.graph.edges)
