"""The least memory and disk that an embedding takes, from counts and settings alone."""

from collections.abc import Sequence

from aghe.compute.memory import check_disk, check_memory
from aghe.pipeline.features import Part, features_key
from aghe.pipeline.job import Job
from aghe.pipeline.walks import walks_key

FLOAT = 4
ENCODER_COPIES = 3  # The backbone's vectors, the codes, and the block that they are spread into.
BYTES_AN_EDGE = 24  # Its ends, and its place in the adjacency matrices there and back.


def check_footprint(job: Job, parts: Sequence[Part], walks: bool, dim: int | None) -> None:
    """Stored results take no new room. Without `dim`, a vector is at least as wide as its widest piece."""
    outline, recipe, stored = job.outline, job.recipe, job.workspace.stored
    counts = [about["count"] for about in outline["nodes"].values()]
    widths = {part: _width(job, part) for part in parts}
    widest = max([*widths.values(), recipe.metapath.dim * walks])
    width = dim or widest
    # Each step's memory and disk in floats, and the setting that decides them.
    steps = [("Composing", max(counts) * (width + widest), sum(counts) * width, "--dim")]
    if walks and not stored(walks_key(job)):
        size = 2 * sum(counts) * recipe.metapath.dim
        steps.append(("MetaPath2Vec", size, size, "metapath.dim"))
    for part in parts:
        if widths[part] and not stored(features_key(job, part)):
            size = outline[part.kind][part.owner]["count"] * widths[part]
            steps.append((f"Encoding {part.space}", ENCODER_COPIES * size, size, f"{part.modality}.dim"))
    graph = BYTES_AN_EDGE * sum(about["count"] for about in outline["edges"].values())
    work, memory, _, setting = max(steps, key=lambda step: step[1])
    check_memory(work, graph + FLOAT * memory, f"Lower {setting}.")
    advice = f"Lower {max(steps, key=lambda step: step[2])[3]}, run `aghe clean`, or choose another --workspace."
    check_disk("Embedding", FLOAT * sum(step[2] for step in steps), job.workspace.path, advice)


def _width(job: Job, part: Part) -> int:
    """0 for the encoders whose blocks are always narrow."""
    if part.modality == "vectors":
        lengths = part.content().columns["vector"].drop_null()
        return min(job.recipe.vectors.dim, len(lengths[0])) if len(lengths) else 0
    if part.modality in ("text", "image"):
        return min(getattr(job.recipe, part.modality).dim, job.outline[part.kind][part.owner]["count"])
    return 0
