"""Text and images through functions of the user's own."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from aghe.build.content import vector_lists
from aghe.errors import AgheError, check_choice
from aghe.graph.graph import Content, Graph

CustomEncoders = Mapping[str, Callable[[list[Any]], Any]]


def encoded_graph(graph: Graph, contents: Mapping[str, Content], encoders: CustomEncoders) -> Graph:
    """The graph with vectors in place of its nodes' text or images.

    Args:
        contents: The text and image files to encode, by feature block, such as "film.text".
        encoders: By modality, a function from texts, or from each node's first image, to a row for each.
    """
    for modality in encoders:
        check_choice("modality for an encoder called", modality, ("text", "image"))
    nodes = {}
    for node_type, members in graph.nodes.items():
        parts = {}
        for name, content in members.content.items():
            if content.modality not in encoders:
                parts[name] = content
            elif usable := contents.get(f"{node_type}.{name}"):
                parts[f"own_{name}"] = _encoded(usable, encoders[content.modality])
        nodes[node_type] = replace(members, content=parts)
    return Graph(nodes, graph.edges)


def _encoded(content: Content, encoder: Callable[[list[Any]], Any]) -> Content:
    filled = content.filled()
    cells = content.columns.filter(filled).columns[-1].to_pylist()
    inputs = [Path(paths[0]) for paths in cells] if content.modality == "image" else cells
    matrix = np.ascontiguousarray(encoder(inputs), np.float32)
    if matrix.ndim != 2 or len(matrix) != len(inputs) or not np.isfinite(matrix).all():
        raise AgheError(
            f"The {content.modality} encoder must give {len(inputs):,} rows of finite numbers, and gave {matrix.shape}."
        )
    rows = pa.array(filled.cumsum() - 1, mask=~filled)
    return Content("vectors", pa.table({"vector": vector_lists(matrix).take(rows)}))
