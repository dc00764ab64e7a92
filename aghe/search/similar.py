"""`aghe similar`: the nodes nearest to one, by cosine."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pyarrow as pa

from aghe.compose.composition import RETRIEVAL
from aghe.compose.embedded import EmbeddedGraph, Embedding
from aghe.compute.linalg import unit_rows
from aghe.compute.matrix import MaskedMatrix
from aghe.compute.runtime import gpu_for
from aghe.errors import AgheError, check_choice
from aghe.search.catalogue import Catalogue, RuleOptions
from aghe.search.index import Index
from aghe.search.lookup import Lookup, Node
from aghe.search.ranking import Ranking, RowLists, no_lists, ranked, take_lists
from aghe.search.rules import Rules
from aghe.search.stored import stored_index

QUERIES_AT_ONCE = 1024
GPU_QUERIES_AT_ONCE = 65_536
MAX_HOPS = 4  # From a node to those of another type that stand for it.


class Neighbours:
    """Similar nodes in one embedding. Keep it between requests: it holds each type's index."""

    def __init__(self, source: EmbeddedGraph, embedding: Embedding) -> None:
        self._source = source
        self._graph = source.graph
        self._embedding = embedding
        self._lookup = Lookup(source.graph)
        self._index = cache(self._make_index)
        self._catalogue = cache(self._make_catalogue)
        self._groups = cache(self._make_groups)

    def of_node(self, wanted: str, k: int, listed_type: str | None, options: RuleOptions) -> pa.Table:
        """The `k` nodes of `listed_type`, by default its own, nearest to the node with the `wanted` id or name."""
        node = self._lookup.find(wanted)
        listed_type = listed_type or node.type
        check_choice("node type", listed_type, self._graph.nodes)
        rules = self._catalogue(listed_type).rules(options)
        ids = self._graph.nodes[node.type].ids.slice(node.row, 1)

        if listed_type == node.type:
            query = self._index(node.type).vectors[[node.row]]
            excluded = self._duplicates(node.type, np.array([node.row]))
        else:
            query = self._stand_in(node, listed_type)
            excluded = no_lists(1)
        if not query.any():
            raise AgheError(f"{node.type}:{ids[0]} has no content or edges that tie it to any {listed_type}.")
        lists = self._search(listed_type, query, k, rules, excluded)
        return ranked(ids, self._graph.nodes[listed_type], *lists, type=listed_type)

    def of_all(self, node_type: str | None, k: int, options: RuleOptions) -> Iterator[pa.Table]:
        """The `k` nearest of its type to each node of `node_type`, by default the items, a batch at a time."""
        node_type = node_type or self._source.main_types()[0]
        check_choice("node type", node_type, self._graph.nodes)
        nodes = self._graph.nodes[node_type]
        rules = self._catalogue(node_type).rules(options)
        vectors = self._index(node_type).vectors

        def list_batch(rows: np.ndarray) -> pa.Table:
            lists = self._search(node_type, vectors[rows], k, rules, self._duplicates(node_type, rows))
            return ranked(nodes.ids.take(rows), nodes, *lists)

        rows = np.flatnonzero(self._embedding.block(node_type).present)
        on_gpu = gpu_for(len(rows) * vectors.size) is not None
        size = GPU_QUERIES_AT_ONCE if on_gpu else QUERIES_AT_ONCE
        batches = np.split(rows, range(size, len(rows), size))
        runtime = self._source.runtime
        tables = map(list_batch, batches) if on_gpu else runtime.map(list_batch, batches)
        with runtime.progress("Searching", len(rows), "nodes") as bar:
            for table, batch in zip(tables, batches, strict=True):
                yield table
                bar.update(len(batch))

    def _search(self, node_type: str, queries: np.ndarray, k: int, rules: Rules, excluded: RowLists) -> Ranking:
        index = self._index(node_type)

        def fetch(numbers: np.ndarray, width: int) -> Ranking:
            return index.search(queries[numbers], width, rules.allowed, take_lists(excluded, numbers))

        return rules.fill(fetch, len(queries), k)

    def _duplicates(self, node_type: str, rows: np.ndarray) -> RowLists:
        """For each of those nodes, itself and the others of its group."""
        if self._graph.nodes[node_type].groups is None:
            return np.arange(len(rows) + 1), rows
        group_of_row, members = self._groups(node_type)
        return take_lists(members, group_of_row[rows])

    def _stand_in(self, node: Node, other_type: str) -> np.ndarray:
        """Each type has axes of its own, so a node enters another's as the mean of the closest nodes of that type."""
        vectors = self._index(other_type).vectors
        query = np.zeros((1, vectors.shape[1]), np.float32)
        hops = 0
        for path in self._graph.schema.paths_from(node.type, MAX_HOPS, [other_type]):
            if len(path) > hops and query.any():
                break
            hops = len(path)
            reached = self._graph.adjacency(path[0])[[node.row]]
            for step in path[1:]:
                reached = reached @ self._graph.adjacency(step)
            query += unit_rows(reached @ vectors)
        return unit_rows(query)

    def _make_index(self, node_type: str) -> Index:
        vectors = self._embedding.block(node_type)
        # The last dimension of `retrieval` is popularity, which does not make two items alike.
        values = vectors.values[:, :-1] if self._embedding.composition == RETRIEVAL else vectors.values
        directions = MaskedMatrix(unit_rows(values), vectors.present)
        return stored_index(self._source, directions, ["cosine", node_type], self._embedding)

    def _make_catalogue(self, node_type: str) -> Catalogue:
        return Catalogue(self._graph, self._source.recipe, node_type, self._lookup)

    def _make_groups(self, node_type: str) -> tuple[np.ndarray, RowLists]:
        """The number of each node's group, and the rows of each group."""
        _, group_of_row, sizes = np.unique(
            self._graph.nodes[node_type].items(), return_inverse=True, return_counts=True
        )
        starts = np.concatenate([[0], np.cumsum(sizes)])
        return group_of_row, (starts, np.argsort(group_of_row, kind="stable"))
