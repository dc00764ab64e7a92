"""Stage 2 as stored results: one for each feature block."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aghe.compose.embedded import FeatureBlock, Owners
from aghe.compute.matrix import MaskedMatrix
from aghe.encode.encoder import encode, encoder_settings, make_encoder
from aghe.graph.graph import Content, Modality, positions_in
from aghe.graph.outline import ContentOutline
from aghe.io.files import digest_of
from aghe.io.result import Result, Stage
from aghe.io.state import State, load_state, save_state
from aghe.store.graphs import table_digest
from aghe.store.keys import key_of

if TYPE_CHECKING:
    from aghe.pipeline.pipeline import Pipeline

FEATURES = Stage("features", version=2)

log = logging.getLogger(__name__)


def blocks_of(pipeline: "Pipeline", of: Owners) -> list[FeatureBlock]:
    blocks: list[FeatureBlock] = []
    for owner, outline in getattr(pipeline.outline, of).items():
        for part, content in outline.content.items():
            if content.modality not in pipeline.hidden:
                blocks += _content_block(pipeline, of, owner, part, content)
        if of == "nodes" and "subgraph" not in pipeline.hidden:
            blocks += _neighbourhood_block(pipeline, owner)
    return blocks


def _content_block(
    pipeline: "Pipeline", of: Owners, owner: str, part: str, outline: ContentOutline
) -> Iterator[FeatureBlock]:
    """The block, unless nothing of it is left to encode."""
    block = partial(FeatureBlock, of, owner, part, outline.modality)

    def stored() -> Content:
        return getattr(pipeline.graph, of)[owner].content[part]

    if outline.modality == "image":
        images = pipeline.image_finder.to_encode(owner, pipeline.graph.nodes[owner]).located.content
        if images.filled().any():
            yield block(digest_of(images.columns["digest"].to_pylist()), lambda: images)
    elif outline.modality == "numbers" and any(hidden.startswith(f"{owner}.") for hidden in pipeline.hidden):
        columns = stored().columns
        shown = columns.select([name for name in columns.column_names if f"{owner}.{name}" not in pipeline.hidden])
        if shown.num_columns:
            yield block(table_digest([shown]), lambda: Content("numbers", shown), altered=True)
    else:
        yield block(outline.digest, stored, altered=of == "edges" and owner in pipeline.held_out)


def _neighbourhood_block(pipeline: "Pipeline", node_type: str) -> Iterator[FeatureBlock]:
    """A subgraph that is cut from the graph itself."""
    node = pipeline.recipe.nodes.get(node_type)
    spec = node.subgraph if node else None
    if spec is None or not spec.relations:
        return

    def content() -> Content:
        from aghe.graph.neighbourhoods import neighbourhoods

        return neighbourhoods(pipeline.graph, node_type, spec.relations, spec.hops, pipeline.recipe.subgraph.max_nodes)

    digest = digest_of([pipeline.outline.structure, node_type, spec.model_dump()])
    yield FeatureBlock("nodes", node_type, "subgraph", "subgraph", digest, content, altered=bool(pipeline.held_out))


def resolved_settings(pipeline: "Pipeline", modality: Modality) -> dict[str, Any]:
    """The encoder's settings, with the exact revision of its model."""
    settings = encoder_settings(modality, pipeline.recipe)
    if "revision" in settings:
        settings["revision"] = pipeline.model_revision(modality)
    return settings


def key_of_features(pipeline: "Pipeline", block: FeatureBlock) -> str:
    settings = resolved_settings(pipeline, block.modality)
    return key_of(FEATURES, [block.modality, block.digest, settings, pipeline.recipe.seed])


def write_features(pipeline: "Pipeline", block: FeatureBlock, folder: Path) -> dict[str, Any]:
    """Fit the block's encoder, and encode the block."""
    log.info("Encoding %s", block.name)
    matrix, state = encode(make_encoder(block.modality, pipeline.recipe, pipeline.runtime), block.content())
    return resolved_settings(pipeline, block.modality) | {"modality": block.modality} | _save(matrix, state, folder)


def place_features(
    pipeline: "Pipeline", old: FeatureBlock, fitted: Result, block: FeatureBlock, folder: Path
) -> dict[str, Any]:
    """Encode `block` with the state that `fitted` holds for `old`, the same block before the graph changed.

    `pipeline` is that of the space. A text or picture that was there keeps its row, and is not read again.
    """
    content = block.content()
    earlier = MaskedMatrix.load(fitted.folder / "features")
    state = load_state(fitted.folder / "state")
    present = content.filled()
    earlier_rows = _earlier_rows(old.content(), content)

    values = np.zeros((len(present), earlier.values.shape[1]), np.float32)
    known = present & (earlier_rows >= 0)
    values[known] = earlier.values[earlier_rows[known]]
    new = present & ~known
    if new.any():
        log.info("Encoding %s", block.name)
        rows = Content(block.modality, content.columns.filter(new))
        values[new] = encode(pipeline.encoder(block.modality), rows, state)[0].values
    return dict(fitted.info) | _save(MaskedMatrix(values, present), state, folder)


def _earlier_rows(old: Content, content: Content) -> np.ndarray:
    """(rows,): an earlier row with the same text or pictures, or -1. Other content is quickly encoded again."""
    if content.modality == "text":
        return positions_in(old.columns["text"].combine_chunks(), content.columns["text"])
    if content.modality == "image":
        return positions_in(_joined_digests(old), _joined_digests(content))
    return np.full(len(content.columns), -1)


def _joined_digests(images: Content) -> pa.Array:
    return pc.binary_join(images.columns["digest"].combine_chunks(), " ")


def _save(matrix: MaskedMatrix, state: State, folder: Path) -> dict[str, Any]:
    matrix.save(folder / "features")
    save_state(state, folder / "state")
    present = int(matrix.present.sum())
    return {"width": matrix.values.shape[1], "present": present, "missing": len(matrix.present) - present}
