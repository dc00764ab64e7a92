"""The data behind the report's map of items."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aghe.compute.linalg import sample_rows, unit_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import Runtime
from aghe.graph.graph import Nodes
from aghe.io.images.decode import UnreadableImage, open_rgb
from aghe.report.layout import lay_out
from aghe.search.nearest import nearest

MAX_ITEMS = 5000
NEIGHBOURS = 8
THUMBNAIL = 72


def atlas(
    nodes: Nodes, block: MaskedMatrix, images: Sequence[Sequence[str]] | None, runtime: Runtime
) -> dict[str, Any] | None:
    """Up to MAX_ITEMS nodes, drawn at random, or None if there are too few to draw.

    Args:
        nodes: The nodes of one type.
        block: Their vectors, (nodes, width).
        images: The paths of each node's images, if the type has any.
        runtime: The threads to use.
    """
    embedded = np.flatnonzero(block.present)
    rows = embedded[sample_rows(len(embedded), 0, MAX_ITEMS)]
    if len(rows) < 3:
        return None
    vectors = unit_rows(block.values[rows])
    neighbours = _neighbours(vectors, runtime)
    pictures: list[str | None] = [None] * len(rows)
    if images:
        pictures = list(runtime.map(_thumbnail, [images[row] for row in rows]))
    return {
        "total": len(nodes),
        "ids": nodes.ids.take(rows).to_pylist(),
        "names": [name[:150] for name in nodes.names.take(rows).to_pylist()],
        "labels": _first_labels(nodes, rows),
        "points": lay_out(vectors, neighbours).round(4).tolist(),
        "neighbours": neighbours.tolist(),
        "pictures": pictures,
    }


def _neighbours(vectors: np.ndarray, runtime: Runtime) -> np.ndarray:
    """Each row's nearest other rows, (rows, NEIGHBOURS)."""
    count = min(NEIGHBOURS, len(vectors) - 1)
    batches = nearest(vectors, vectors, count, np.zeros(0, int), True, runtime)
    return np.concatenate([rows for rows, _ in batches])


def _first_labels(nodes: Nodes, rows: np.ndarray) -> list[str | None]:
    if not nodes.labels:
        return [None] * len(rows)
    names = nodes.labels.names().take(rows).to_pylist()
    if nodes.labels.multilabel:
        return [next(iter(own), None) for own in names]
    return names


def _thumbnail(paths: Sequence[str]) -> str | None:
    """The first of `paths` as a small WebP, in base 64."""
    try:
        image = open_rgb(Path(paths[0]), at_least=THUMBNAIL)
    except (IndexError, UnreadableImage):
        return None
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    file = io.BytesIO()
    image.save(file, "WEBP", quality=45, method=2)
    return base64.b64encode(file.getvalue()).decode()
