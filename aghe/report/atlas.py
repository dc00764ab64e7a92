"""The data behind the report's map of items."""

from typing import TypedDict

import numpy as np

from aghe.compute.linalg import sample_rows, unit_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import Runtime
from aghe.graph.graph import Nodes
from aghe.report.layout import lay_out
from aghe.report.pictures import ImagePaths, thumbnail
from aghe.search.index import Index

MAX_ITEMS = 5000
NEIGHBOURS = 8


class Atlas(TypedDict):
    """What map.js reads. Each list has an entry for each node shown."""

    type: str
    composition: str
    total: int
    ids: list[str]
    names: list[str]
    labels: list[list[str]]
    points: list[list[float]]
    neighbours: list[list[int]]
    pictures: list[str | None]


def atlas(
    node_type: str, nodes: Nodes, composition: str, block: MaskedMatrix, images: ImagePaths | None, runtime: Runtime
) -> Atlas | None:
    """Up to MAX_ITEMS nodes, drawn at random, or None if there are too few to draw.

    Args:
        node_type: The type that is drawn.
        nodes: Its nodes.
        composition: The name of their vectors.
        block: Their vectors, (nodes, width).
        images: The paths of each node's images, if the type has any.
        runtime: The threads to use.
    """
    embedded = np.flatnonzero(block.present)
    rows = embedded[sample_rows(len(embedded), 0, MAX_ITEMS)]
    if len(rows) < 3:
        return None
    vectors = unit_rows(block.values[rows])
    neighbours = _neighbours(vectors)
    pictures: list[str | None] = [None] * len(rows)
    if images:
        pictures = list(runtime.map(thumbnail, [images[row] for row in rows]))
    return {
        "type": node_type,
        "composition": composition,
        "total": len(nodes),
        "ids": nodes.ids.take(rows).to_pylist(),
        "names": [name[:150] for name in nodes.names.take(rows).to_pylist()],
        "labels": _labels(nodes, rows),
        "points": lay_out(vectors, neighbours).round(4).tolist(),
        "neighbours": neighbours.tolist(),
        "pictures": pictures,
    }


def _neighbours(vectors: np.ndarray) -> np.ndarray:
    """Each row's nearest other rows, (rows, NEIGHBOURS)."""
    count = min(NEIGHBOURS, len(vectors) - 1)
    itself = (np.arange(len(vectors) + 1), np.arange(len(vectors)))
    return Index(vectors).search(vectors, count, exclude=itself).rows


def _labels(nodes: Nodes, rows: np.ndarray) -> list[list[str]]:
    if not nodes.labels:
        return [[] for _ in rows]
    classes = nodes.labels.classes
    return [[classes[number] for number in np.flatnonzero(hits)] for hits in nodes.labels.one_hot(rows)]
