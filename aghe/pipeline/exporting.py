"""Stage 5 from the workspace: gathering the data set and its manifest."""

import importlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aghe import __version__
from aghe.export.dataset import Dataset
from aghe.export.folder import publish
from aghe.files import digest_of
from aghe.pipeline.classification import labelled_types, predict_labels
from aghe.pipeline.embedding import Embedding
from aghe.pipeline.images import images_on_hand
from aghe.pipeline.job import Job


def export(
    job: Job,
    embeddings: Sequence[Embedding],
    predictor: tuple[Embedding, str, int] | None,
    formats: Sequence[str],
    out: Path,
) -> list[Path]:
    """`predictor` is the embedding, classifier and seed that labels are predicted with."""
    predicted = {name: predict_labels(job, name, *predictor) for name in labelled_types(job)} if predictor else {}
    flags = {name: _flags(job, name, embeddings[0]) for name in job.graph.nodes}
    predictions = {name: found for name, (found, _) in predicted.items()}
    dataset = Dataset(job.graph, {embedding.composition: embedding for embedding in embeddings}, flags, predictions)
    manifest = _manifest(job, embeddings) | {
        "predictions": predictor
        and {"composition": predictor[0].composition, "classifier": predictor[1], "seed": predictor[2]}
    }
    results = [
        job.built,
        *(embedding.result for embedding in embeddings),
        *(result for _, result in predicted.values()),
    ]
    key = digest_of(
        [manifest, [result.key for result in results], [[int(f.sum()) for f in own.values()] for own in flags.values()]]
    )
    paths = []
    for name in formats:

        def write(folder: Path, name: str = name) -> None:
            importlib.import_module(f"aghe.export.{name}").write(dataset, folder)

        paths += publish(out, name, key, manifest, write)
    return list(dict.fromkeys(reversed(paths)))[::-1]


def _flags(job: Job, node_type: str, embedding: Embedding) -> Mapping[str, np.ndarray]:
    flags: dict[str, np.ndarray] = {}
    for content in job.graph.nodes[node_type].content.values():
        usable = images_on_hand(job, node_type).content if content.modality == "image" else content
        name = f"has_{content.modality}"
        flags[name] = flags.get(name, False) | usable.filled()
    return flags | {"has_embedding": embedding.block(node_type).present, "isolated": job.graph.isolated(node_type)}


def _manifest(job: Job, embeddings: Sequence[Embedding]) -> dict[str, Any]:
    about_data = {"name", "tables", "nodes", "edges", "recommend"}
    encoders = [encoder for embedding in embeddings for encoder in embedding.info["encoders"].values()]
    return {
        "aghe": __version__,
        "recipe": job.recipe.model_dump(include=about_data, exclude_defaults=True),
        # Download addresses may hold a key, so they stay out.
        "settings": job.recipe.model_dump(exclude={*about_data, "fetch", "tmdb"}),
        "models": {
            e["modality"]: {"name": e["encoder"], "revision": e["revision"]} for e in encoders if "encoder" in e
        },
        "inputs": job.built.info["inputs"],
        "nodes": {
            name: {"count": about["count"], "classes": about["classes"]} for name, about in job.outline["nodes"].items()
        },
        "edges": {
            name: {key: about[key] for key in ("source", "target", "count")}
            for name, about in job.outline["edges"].items()
        },
        "embeddings": [embedding.info for embedding in embeddings],
    }
