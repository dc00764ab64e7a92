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
    """Up to MAX_ITEMS items, drawn at random. Neighbours are among those shown."""
    rows = np.flatnonzero(block.present)
    rows = rows[sample_rows(len(rows), 0, MAX_ITEMS)]
    if len(rows) < 3:
        return None
    vectors = unit_rows(block.values[rows])
    found = nearest(vectors, vectors, min(NEIGHBOURS, len(rows) - 1), np.zeros(0, int), True, runtime)
    neighbours = np.concatenate([columns for columns, _ in found])
    labels = nodes.labels.names().take(rows).to_pylist() if nodes.labels else [None] * len(rows)
    pictures = list(runtime.map(_thumbnail, [images[row] for row in rows])) if images else [None] * len(rows)
    return {
        "total": len(nodes),
        "ids": nodes.ids.take(rows).to_pylist(),
        "names": [name[:150] for name in nodes.names.take(rows).to_pylist()],
        "labels": [(label[0] if label else None) if isinstance(label, list) else label for label in labels],
        "points": lay_out(vectors, neighbours).round(4).tolist(),
        "neighbours": neighbours.tolist(),
        "pictures": pictures,
    }


def _thumbnail(paths: Sequence[str]) -> str | None:
    try:
        image = open_rgb(Path(paths[0]), at_least=THUMBNAIL)
    except (IndexError, UnreadableImage):
        return None
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    image.save(file := io.BytesIO(), "WEBP", quality=45, method=2)
    return base64.b64encode(file.getvalue()).decode()
