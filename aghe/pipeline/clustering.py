"""Clusters as stored results."""

from pathlib import Path
from typing import Any

import numpy as np

from aghe.errors import AgheError
from aghe.evaluate import clusters
from aghe.pipeline.embedding import Embedding
from aghe.pipeline.job import Job
from aghe.store.workspace import Result


def cluster_result(job: Job, embedding: Embedding, node_type: str, count: int | None, seed: int) -> Result:
    """By default a labelled type gets as many clusters as it has classes. The labels themselves only judge them."""
    if count is not None and not 2 <= count <= 1000:
        raise AgheError(f"The number of clusters must be from 2 to 1000, not {count}.")
    about, workspace = job.outline["nodes"][node_type], job.workspace
    count = count or (classes if 2 <= (classes := len(about["classes"] or ())) <= about["count"] / 4 else None)
    # A space's clusters keep their centres, and so their numbers, through `add` and `update`.
    origin_key = workspace.key("centres", [embedding.info["space"], node_type, count, seed])

    def first_centres(folder: Path) -> dict[str, Any]:
        np.save(folder / "centres.npy", clusters.fit_centres(embedding.block(node_type), count, seed))
        return {"embedding": embedding.result.key}

    def compute(folder: Path) -> dict[str, Any]:
        block, nodes = embedding.block(node_type), job.graph.nodes[node_type]
        centres = np.load(origin.folder / "centres.npy")
        found = clusters.assign(block, centres)
        np.save(folder / "clusters.npy", found)
        described = clusters.describe(block, found, centres, nodes, seed)
        return {
            "count": len(centres),
            **clusters.judge(block, found, nodes, seed),
            "clusters": described,
            "centres": origin_key,
        }

    origin = workspace.result(origin_key, first_centres)
    return workspace.result(workspace.key("clusters", [embedding.result.key, origin_key, about]), compute)


def evaluate_clusters(
    job: Job, embeddings: list[Embedding], count: int | None, seed: int
) -> dict[str, list[dict[str, Any]]]:
    about = {"task": "cluster", "protocol": "k-means", "seed": seed}
    return {
        "results": [
            about
            | {"node_type": name, "composition": embedding.composition}
            | cluster_result(job, embedding, name, count, seed).info
            for name in job.main_types()
            for embedding in embeddings
        ]
    }
