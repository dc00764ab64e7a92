"""The least memory and disk that an embedding takes, from counts and settings alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from aghe.compose.embedded import EmbeddedGraph, FeatureBlock
from aghe.compute.memory import check_disk, check_memory

FLOAT = 4
ENCODER_COPIES = 3  # The backbone's vectors, the codes, and the block that they are spread into.
BYTES_AN_EDGE = 24  # Its ends, and its place in the adjacency matrices there and back.


@dataclass(frozen=True)
class _Step:
    name: str
    memory: int  # In floats, as is `disk`.
    disk: int
    setting: str  # The one that decides both.


def check_footprint(
    source: EmbeddedGraph,
    blocks: Sequence[FeatureBlock],
    walks: bool,
    dim: int | None,
    to_compute: Collection[str],
    folder: Path,
) -> None:
    """Refuse a composition of `blocks`, and perhaps `walks`, that cannot fit in memory or in `folder`.

    Without `dim`, a vector is at least as wide as its widest piece. Only the inputs named in `to_compute` count.
    """
    counts = [nodes.count for nodes in source.outline.nodes.values()]
    walk_width = source.recipe.metapath.dim if walks else 0
    widths = {block.name: _width(source, block) for block in blocks}
    widest = max([*widths.values(), walk_width])
    width = dim or widest

    steps = [_Step("Composing", max(counts) * (width + widest), sum(counts) * width, "--dim")]
    if "metapath2vec" in to_compute:
        size = 2 * sum(counts) * walk_width
        steps.append(_Step("MetaPath2Vec", size, size, "metapath.dim"))
    for block in blocks:
        if block.name in to_compute:
            size = _rows(source, block) * widths[block.name]
            steps.append(_Step(f"Encoding {block.name}", ENCODER_COPIES * size, size, f"{block.modality}.dim"))

    graph = BYTES_AN_EDGE * sum(edges.count for edges in source.outline.edges.values())
    largest = max(steps, key=lambda step: step.memory)
    check_memory(largest.name, graph + FLOAT * largest.memory, f"Lower {largest.setting}.")
    largest = max(steps, key=lambda step: step.disk)
    advice = f"Lower {largest.setting}, run `aghe clean`, or choose another --workspace."
    check_disk("Embedding", FLOAT * sum(step.disk for step in steps), folder, advice)


def _rows(source: EmbeddedGraph, block: FeatureBlock) -> int:
    return getattr(source.outline, block.of)[block.owner].count


def _width(source: EmbeddedGraph, block: FeatureBlock) -> int:
    """0 for the encoders whose blocks are always narrow."""
    if block.modality == "vectors":
        return min(source.recipe.vectors.dim, vector_width(block))
    if block.modality in ("text", "image"):
        return min(getattr(source.recipe, block.modality).dim, _rows(source, block))
    return 0


def vector_width(block: FeatureBlock) -> int:
    """How long the user's own vectors are."""
    vectors = block.content().columns["vector"].drop_null()
    return len(vectors[0]) if len(vectors) else 0
