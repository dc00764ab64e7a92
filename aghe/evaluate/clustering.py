"""`evaluate --task cluster`, and the clusters that `predict` gives."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aghe.compose.embedded import EmbeddedGraph, Embedding
from aghe.errors import AgheError
from aghe.evaluate import clusters
from aghe.io.result import Result, Stage
from aghe.results import Row, Scores

CENTRES = Stage("centres")
CLUSTERS = Stage("clusters")
MAX_CLUSTERS = 1000


def cluster(source: EmbeddedGraph, embedding: Embedding, node_type: str, count: int | None, seed: int) -> Result:
    """Each node's cluster, in clusters.npy; the info judges and describes them.

    Without a `count`, a labelled type gets as many clusters as it has classes. The labels themselves only judge them.
    """
    if count is not None and not 2 <= count <= MAX_CLUSTERS:
        raise AgheError(f"The number of clusters must be from 2 to {MAX_CLUSTERS}, not {count}.")
    outline = source.outline.nodes[node_type]
    classes = len(outline.classes or ())
    if count is None and 2 <= classes <= outline.count / 4:
        count = classes

    def fit_centres(folder: Path) -> dict[str, Any]:
        np.save(folder / "centres.npy", clusters.fit_centres(embedding.block(node_type), count, seed))
        return {}

    # A space's clusters keep their centres, and so their numbers, through `add` and `update`.
    fitted = source.fitted(CENTRES, embedding, [node_type, count, seed], fit_centres)

    def assign(folder: Path) -> dict[str, Any]:
        vectors = embedding.block(node_type)
        nodes = source.graph.nodes[node_type]
        centres = np.load(fitted.folder / "centres.npy")
        found = clusters.assign(vectors, centres)
        np.save(folder / "clusters.npy", found)
        return {
            "count": len(centres),
            **clusters.judge(vectors, found, nodes, seed),
            "clusters": clusters.describe(vectors, found, centres, nodes, seed),
        }

    return source.cached(
        CLUSTERS, [embedding.result.key, node_type, fitted.checksum, seed, outline.model_dump()], assign
    )


def evaluate_clusters(source: EmbeddedGraph, embeddings: Sequence[Embedding], count: int | None, seed: int) -> Scores:
    """Cluster the catalogue's items in each of the `embeddings`."""
    results: list[Row] = []
    for node_type in source.main_types():
        for embedding in embeddings:
            about = {"task": "cluster", "protocol": "k-means", "seed": seed, "node_type": node_type}
            found = cluster(source, embedding, node_type, count, seed)
            results.append({**about, "composition": embedding.composition, **found.info})
    return Scores(results=results)
