"""`aghe search`: the nodes whose text is nearest to a query."""

import numpy as np
import pyarrow as pa

from aghe.compose.embedded import EmbeddedGraph
from aghe.compute.linalg import unit_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.encode.encoder import encode
from aghe.errors import AgheError, check_choice
from aghe.graph.graph import Content
from aghe.io.state import load_state
from aghe.io.tables.text import TEXT
from aghe.search.nearest import top_k
from aghe.search.ranking import ranked


def search(source: EmbeddedGraph, text: str, k: int, node_type: str | None) -> pa.Table:
    """Nodes whose own text is nearest to the query. A node with several passages is judged by their mean."""
    parts = [part for part in source.without_content(["image"]).blocks() if part.modality == "text"]
    if not parts or not text.strip():
        raise AgheError("Search needs a query, and a node type with text.")
    owners = [part.owner for part in parts]
    node_type = node_type or next((name for name in source.main_types() if name in owners), owners[0])
    check_choice("node type with text called", node_type, owners)
    encoder, nodes = source.encoder("text"), source.graph.nodes[node_type]
    totals, counts = np.zeros((2, len(nodes)), np.float32)
    for part in parts:
        if part.owner == node_type:
            folder = source.features(part).folder
            queries = encode(encoder, Content("text", pa.table({"text": [text, "\0"]})), load_state(folder / "state"))[
                0
            ].values
            if not np.allclose(*queries):
                block = MaskedMatrix.load(folder / "features")
                totals += unit_rows(block.values) @ unit_rows(queries)[0]
                counts += block.present
    if not counts.any():
        raise AgheError(f'None of the words of "{text}" is in the catalogue\'s vocabulary.')
    scores = np.where(counts > 0, totals / np.maximum(counts, 1), -np.inf)[None]
    return ranked(pa.array([text], TEXT), nodes, *top_k(scores, k), type=node_type)
