"""Each node's neighbourhood over some relations, as a small graph of its own."""

from collections.abc import Collection

import numba
import numpy as np
import pyarrow as pa
from scipy import sparse

from aghe.graph.graph import Content, Graph


def neighbourhoods(graph: Graph, node_type: str, relations: Collection[str], hops: int, max_nodes: int) -> Content:
    """The edges among the first `max_nodes` nodes within `hops` of each node, nearest first."""
    starts = dict(zip(graph.nodes, np.cumsum([0, *map(len, graph.nodes.values())]).tolist(), strict=False))
    total = sum(map(len, graph.nodes.values()))
    links = sparse.csr_array((total, total), dtype=bool)
    for step in graph.schema.steps:
        if step.relation in relations:
            rows, columns = graph.adjacency(step).nonzero()
            ends = (rows + starts[step.start], columns + starts[step.end])
            links += sparse.csr_array((np.ones(len(rows), bool), ends), shape=links.shape)
    links.sort_indices()
    centres = starts[node_type] + np.arange(len(graph.nodes[node_type]))
    offsets, ends = _edges_around(links.indptr, links.indices, centres, hops, max_nodes)
    lists = {
        name: pa.LargeListArray.from_arrays(offsets, ends[side::2]) for side, name in enumerate(("source", "target"))
    }
    return Content("subgraph", pa.table(lists))


@numba.njit(cache=True)
def _edges_around(
    starts: np.ndarray, neighbours: np.ndarray, centres: np.ndarray, hops: int, max_nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    place = np.full(len(starts), -1, np.int32)
    members = np.empty(max_nodes, np.int64)
    offsets = np.zeros(len(centres) + 1, np.int64)
    ends = [np.int16(0) for _ in range(0)]
    for number, centre in enumerate(centres):
        members[0], place[centre], size, expanded = centre, 0, 1, 0
        for _ in range(hops):
            frontier, expanded = members[expanded:size], size
            for member in frontier:
                for neighbour in neighbours[starts[member] : starts[member + 1]]:
                    if size == max_nodes:
                        break
                    if place[neighbour] < 0:
                        members[size], place[neighbour] = neighbour, size
                        size += 1
        for index in range(size):
            own = neighbours[starts[members[index]] : starts[members[index] + 1]]
            # A hub's list is searched, not read through.
            for other in own if len(own) < 8 * size else _shared(own, members[:size]):
                if place[other] > index:
                    ends.append(np.int16(index))
                    ends.append(np.int16(place[other]))
        place[members[:size]] = -1
        offsets[number + 1] = len(ends) // 2
    return offsets, np.array(ends, np.int16)


@numba.njit(cache=True)
def _shared(rising: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    found = rising[np.minimum(np.searchsorted(rising, wanted), len(rising) - 1)]
    return found[found == wanted]
