"""Each node's neighbourhood over some relations, as a small graph of its own."""

from collections.abc import Collection
from itertools import accumulate

import numba
import numpy as np
import pyarrow as pa
from scipy import sparse

from aghe.graph.graph import Content, Graph


def neighbourhoods(graph: Graph, node_type: str, relations: Collection[str], hops: int, max_nodes: int) -> Content:
    """The edges among the first `max_nodes` nodes within `hops` of each node of `node_type`, nearest first.

    Only `relations` are followed. The members of a neighbourhood are numbered from 0, which is the node itself.
    """
    sizes = [len(nodes) for nodes in graph.nodes.values()]
    first_of_type = dict(zip(graph.nodes, accumulate(sizes[:-1], initial=0), strict=True))
    links = sparse.csr_array((sum(sizes), sum(sizes)), dtype=bool)  # All nodes by all nodes.
    for step in graph.schema.steps:
        if step.relation in relations:
            rows, columns = graph.adjacency(step).nonzero()
            ends = (rows + first_of_type[step.start], columns + first_of_type[step.end])
            links = links + sparse.csr_array((np.ones(len(rows), bool), ends), shape=links.shape)
    links.sort_indices()

    centres = first_of_type[node_type] + np.arange(len(graph.nodes[node_type]))
    offsets, members = _edges_around(links.indptr, links.indices, centres, hops, max_nodes)
    sources = pa.LargeListArray.from_arrays(offsets, members[0::2])
    targets = pa.LargeListArray.from_arrays(offsets, members[1::2])
    return Content("subgraph", pa.table({"source": sources, "target": targets}))


@numba.njit(cache=True)
def _edges_around(
    starts: np.ndarray, neighbours: np.ndarray, centres: np.ndarray, hops: int, max_nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where each centre's edges start, (centres + 1,), and the two ends of each edge in turn, (2 * edges,)."""
    place = np.full(len(starts), -1, np.int32)  # Each node's number in the present neighbourhood.
    buffer = np.empty(max_nodes, np.int64)
    offsets = np.zeros(len(centres) + 1, np.int64)
    ends = [np.int16(0) for _ in range(0)]  # An empty list whose type numba can tell.
    for number, centre in enumerate(centres):
        members = _breadth_first(starts, neighbours, centre, hops, buffer, place)
        for index, member in enumerate(members):
            own = neighbours[starts[member] : starts[member + 1]]
            # A hub's list is searched, not read through.
            for other in own if len(own) < 8 * len(members) else _shared(own, members):
                if place[other] > index:
                    ends.append(np.int16(index))
                    ends.append(np.int16(place[other]))
        place[members] = -1
        offsets[number + 1] = len(ends) // 2
    return offsets, np.array(ends, np.int16)


@numba.njit(cache=True)
def _breadth_first(
    starts: np.ndarray, neighbours: np.ndarray, centre: int, hops: int, members: np.ndarray, place: np.ndarray
) -> np.ndarray:
    """The nodes round `centre`, as many as fit into `members`. Writes their numbers into `place`."""
    members[0] = centre
    place[centre] = 0
    size = 1
    expanded = 0
    for _ in range(hops):
        frontier = members[expanded:size]
        expanded = size
        for member in frontier:
            for neighbour in neighbours[starts[member] : starts[member + 1]]:
                if size == len(members):
                    return members
                if place[neighbour] < 0:
                    members[size] = neighbour
                    place[neighbour] = size
                    size += 1
    return members[:size]


@numba.njit(cache=True)
def _shared(rising: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    found = rising[np.minimum(np.searchsorted(rising, wanted), len(rising) - 1)]
    return found[found == wanted]
