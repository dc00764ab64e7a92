"""An index as a stored result, so that a large one is trained once for a space."""

import logging
from pathlib import Path

import numpy as np

from aghe.compose.embedded import EmbeddedGraph, Embedding
from aghe.compute.matrix import MaskedMatrix
from aghe.io.result import Stage
from aghe.search.index import Index, build_index, is_large, load_index

INDEX = Stage("index")

log = logging.getLogger(__name__)


def stored_index(
    source: EmbeddedGraph,
    items: MaskedMatrix,
    name: list[str],
    embedding: Embedding | None = None,
    queries: np.ndarray | None = None,
) -> Index:
    """The index of `items`. A small one is not stored, as it costs nothing to make.

    Args:
        name: Tells these items from any others. With an `embedding`, only from the others made of it.
        embedding: What the items are made of. The index is then trained on its space's first vectors, and the
            vectors after `add` or `update` are only put into it.
        queries: As for `build_index`.
    """
    vectors = items.values
    present = items.present
    if not is_large(vectors, present):
        return Index(vectors, present)
    threads = source.runtime.threads
    version = embedding.result.key if embedding else None

    def train(folder: Path) -> dict[str, object]:
        index = build_index(vectors, source.recipe.seed, present, queries, threads)
        log.info("Indexed %s vectors, with a recall of %.3f", f"{present.sum():,}", index.recall)
        index.save(folder / "index")
        return {"vectors": version, "recall": index.recall}

    def update(folder: Path) -> dict[str, object]:
        index = load_index(trained.folder / "index", vectors, present).updated(vectors, present, threads)
        index.save(folder / "index")
        return {"vectors": version, "recall": index.recall}

    trained = source.cached(INDEX, name, train) if embedding is None else source.fitted(INDEX, embedding, name, train)
    current = trained if trained.info["vectors"] == version else source.cached(INDEX, [trained.key, version], update)
    return load_index(current.folder / "index", vectors, present)
