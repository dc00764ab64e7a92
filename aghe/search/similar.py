"""`aghe similar`: the nodes nearest to one."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from aghe.compose.embedded import EmbeddedGraph, Embedding
from aghe.compute.linalg import unit_rows
from aghe.errors import AgheError
from aghe.search.lookup import find_node
from aghe.search.nearest import nearest, top_k
from aghe.search.ranking import ranked


@dataclass
class Neighbours:
    """Exact search by cosine. The unit vectors stay in memory between calls."""

    source: EmbeddedGraph
    embedding: Embedding
    _unit: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def of_node(self, wanted: str, k: int, to_type: str | None) -> pa.Table:
        graph = self.source.graph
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
        (items, barred), nodes, done = self._vectors(node_type), self.source.graph.nodes[node_type], 0
        with self.source.runtime.progress("Searching", len(items), "nodes") as bar:
            for columns, scores in nearest(items, items, k, barred, True, self.source.runtime):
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
        graph, vectors = self.source.graph, self._vectors(to_type)[0]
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
