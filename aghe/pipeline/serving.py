"""Ranked lists: their tables, similar nodes, and text search."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from aghe.compute.linalg import unit_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.encode.encoder import encode, make_encoder
from aghe.errors import AgheError, check_choice, some
from aghe.graph.graph import Content, Nodes
from aghe.io.state import load_state
from aghe.io.tables.text import TEXT, tidy
from aghe.pipeline.embedding import Embedding
from aghe.pipeline.features import features_result, parts_of
from aghe.pipeline.job import Job
from aghe.search.lookup import find_node
from aghe.search.nearest import nearest, top_k

log = logging.getLogger(__name__)


def ranked(sources: pa.Array, targets: Nodes, columns: np.ndarray, scores: np.ndarray, **more: Any) -> pa.Table:
    """A row for each finite score. Each of `more` has the shape of `scores`, or broadcasts to it."""
    rows, ranks = np.nonzero(scores > -np.inf)
    own = {"source": sources.take(rows), "target": targets.ids.take(columns[rows, ranks]), "rank": ranks + 1}
    own |= {"score": scores[rows, ranks], "name": targets.names.take(columns[rows, ranks])}
    return pa.table(own | {name: np.broadcast_to(values, scores.shape)[rows, ranks] for name, values in more.items()})


def checked_k(k: int) -> int:
    if k < 1:
        raise AgheError(f"-k must be 1 or more, not {k}.")
    return k


def rows_among(nodes: Nodes, node_type: str, ids: Sequence[Any], what: str) -> np.ndarray:
    """The rows of the ids that are known, in their order."""
    texts = [text for text in (tidy(str(one)) for one in ids) if text]
    rows = nodes.rows_of(pa.array(texts, TEXT))
    rows = np.where(
        rows < 0, nodes.rows_of(pa.array([text.removeprefix(f"{node_type}:") for text in texts], TEXT)), rows
    )
    if (rows < 0).all():
        raise AgheError(f"None of the ids in {what} ({some(texts) or 'it is empty'}) is a {node_type}.")
    if (rows < 0).any():
        log.warning(
            "Passed over in %s, as no %s has the id: %s",
            what,
            node_type,
            some([t for t, row in zip(texts, rows, strict=True) if row < 0]),
        )
    return rows[rows >= 0]


@dataclass
class Neighbours:
    """Exact search by cosine. The unit vectors stay in memory between calls."""

    job: Job
    embedding: Embedding
    _unit: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def of_node(self, wanted: str, k: int, to_type: str | None) -> pa.Table:
        graph = self.job.graph
        node_type, row = find_node(graph, wanted, graph.nodes)
        nodes, to_type = graph.nodes[node_type], to_type or node_type
        items, barred = self._vectors(to_type)
        queries = self._queries(node_type, to_type, np.array([row]))
        if not queries.any():
            raise AgheError(f"{node_type}:{nodes.ids[row]} has no content or edges that tie it to any {to_type}.")
        scores = queries @ items.T
        scores[:, barred] = -np.inf
        if to_type == node_type:
            scores[0, row if nodes.groups is None else nodes.groups == nodes.groups[row]] = -np.inf
        return ranked(nodes.ids[row : row + 1], graph.nodes[to_type], *top_k(scores, k), type=to_type)

    def of_all(self, node_type: str, k: int) -> Iterator[pa.Table]:
        (items, barred), nodes, done = self._vectors(node_type), self.job.graph.nodes[node_type], 0
        with self.job.runtime.progress("Searching", len(items), "nodes") as bar:
            for columns, scores in nearest(items, items, k, barred, True, self.job.runtime):
                scores[np.isin(np.arange(done, done + len(scores)), barred)] = -np.inf
                yield ranked(nodes.ids[done : done + len(scores)], nodes, columns, scores)
                done += len(scores)
                bar.update(len(scores))

    def _vectors(self, node_type: str) -> tuple[np.ndarray, np.ndarray]:
        if node_type not in self._unit:
            block = self.embedding.block(node_type)
            self._unit[node_type] = unit_rows(block.values), np.flatnonzero(~block.present)
        return self._unit[node_type]

    def _queries(self, node_type: str, to_type: str, rows: np.ndarray) -> np.ndarray:
        """Each type has axes of its own, so a node enters another's as the mean of the nearest nodes of that type."""
        graph, vectors = self.job.graph, self._vectors(to_type)[0]
        if node_type == to_type:
            return vectors[rows]
        queries, length = np.zeros((len(rows), vectors.shape[1]), np.float32), None
        for path in graph.schema.paths_from(node_type, 4, [to_type]):
            if queries.any() and len(path) != length:
                break
            reach, length = graph.adjacency(path[0])[rows], len(path)
            for step in path[1:]:
                reach = reach @ graph.adjacency(step)
            queries += unit_rows(reach @ vectors)
        return unit_rows(queries)


def search(job: Job, text: str, k: int, node_type: str | None) -> pa.Table:
    """Nodes whose own text is nearest to the query. A node with several passages is judged by their mean."""
    parts = [part for part in parts_of(job.without_modality("image"), "nodes") if part.modality == "text"]
    if not parts or not text.strip():
        raise AgheError("Search needs a query, and a node type with text.")
    owners = [part.owner for part in parts]
    node_type = node_type or next((name for name in job.main_types() if name in owners), owners[0])
    check_choice("node type with text called", node_type, owners)
    encoder, nodes = make_encoder("text", job.recipe, job.runtime), job.graph.nodes[node_type]
    totals, counts = np.zeros((2, len(nodes)), np.float32)
    for part in parts:
        if part.owner == node_type:
            folder = features_result(job, part).folder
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
