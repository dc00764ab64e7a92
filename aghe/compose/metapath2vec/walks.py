"""Random walks that follow metapaths. Nodes of all types share one numbering here, type after type."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numba
import numpy as np

from aghe.compose.metapath2vec.random import alias_tables, below, draw, pick
from aghe.graph.graph import Graph
from aghe.graph.schema import Metapath, Schema, Step, rotations
from aghe.recipe.settings import MetapathSettings

CHUNK_POSITIONS = 1 << 22
WALKS_ABREAST = 64  # Walks advance side by side in small groups, so that their cache misses overlap.


def walk_cycles(schema: Schema, settings: MetapathSettings) -> list[Metapath]:
    """The metapaths that walks repeat: those that the settings state, or else those derived from the schema."""
    return [schema.cycle(names) for names in settings.paths] or schema.derived_cycles()


def routes_of(cycles: Sequence[Metapath]) -> list[Metapath]:
    """Each cycle as entered at each of its node types."""
    routes: list[Metapath] = []
    for cycle in cycles:
        by_type: dict[str, Metapath] = {}
        for rotation in rotations(cycle):
            by_type.setdefault(rotation[0].start, rotation)
        routes += by_type.values()
    return routes


class _NeighbourLists(NamedTuple):
    """All steps' adjacency lists, end to end. `keep` and `alias` are empty where all weights are equal."""

    starts: np.ndarray
    neighbours: np.ndarray
    keep: np.ndarray
    alias: np.ndarray


class _Routes(NamedTuple):
    """A node's neighbour list at a position of a route is number `node + shifts[route, position]`."""

    shifts: np.ndarray  # (routes, the longest route's length)
    lengths: np.ndarray  # (routes,)


class Walker:
    """Every node of the graph with an edge to follow starts a walk on each of the cycles that pass through its type.

    Attributes:
        type_starts: The number of each type's first node, and lastly the number of nodes.
    """

    def __init__(self, graph: Graph, cycles: Sequence[Metapath]) -> None:
        self.type_starts = np.cumsum([0, *map(len, graph.nodes.values())])
        first_node = dict(zip(graph.nodes, self.type_starts[:-1].tolist(), strict=True))
        steps = list(dict.fromkeys(step for cycle in cycles for step in cycle))
        routes = routes_of(cycles)
        self._lists = _neighbour_lists(graph, steps, first_node)
        self._routes = _route_table(graph, routes, steps, first_node)

        # A start is a node and a route whose first step it can take.
        start_nodes = []
        for first_step, *_ in routes:
            degrees = np.diff(graph.adjacency(first_step).indptr)
            start_nodes.append(np.flatnonzero(degrees) + first_node[first_step.start])
        self._start_nodes = np.concatenate(start_nodes, dtype=np.int32)
        self._start_routes = np.repeat(np.arange(len(routes), dtype=np.int32), list(map(len, start_nodes)))

    def walks_per_round(self, probabilities: np.ndarray | None = None) -> float:
        """How many walks a round has; with the `probabilities` of `walks`, on average."""
        if probabilities is None:
            return len(self._start_nodes)
        return float(probabilities[self._start_nodes].sum())

    def walks(
        self, rounds: int, length: int, seed: int, probabilities: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """Chunks of walks, each (walks, length), filled with -1 after a dead end.

        Args:
            rounds: How often each start is used. Each round is in a new order.
            length: The number of nodes in a walk.
            seed: The same seed gives the same walks on any number of threads.
            probabilities: (nodes,). If given, a node starts a walk only that often.
        """
        rng = np.random.default_rng(seed)
        chunk_size = CHUNK_POSITIONS // length
        for starts in self._shuffled_starts(rounds, length, rng, probabilities):
            for first in range(0, len(starts), chunk_size):
                chunk = starts[first : first + chunk_size]
                walks = np.full((len(chunk), length), -1, np.int32)
                walks[:, 0] = self._start_nodes[chunk]
                _walk(walks, self._start_routes[chunk], tuple(self._routes), tuple(self._lists), rng.integers(1 << 63))
                yield walks

    def _shuffled_starts(
        self, rounds: int, length: int, rng: np.random.Generator, probabilities: np.ndarray | None
    ) -> Iterator[np.ndarray]:
        if probabilities is None:
            possible = np.arange(len(self._start_nodes))
        else:
            possible = np.flatnonzero(probabilities[self._start_nodes])
        # A small graph takes several rounds at once, so that a chunk is worth a call.
        positions_per_round = max(1, length * len(possible))
        together = max(1, min(rounds, CHUNK_POSITIONS // 16 // positions_per_round))
        for done in range(0, rounds, together):
            starts = np.concatenate([rng.permutation(possible) for _ in range(min(together, rounds - done))])
            if probabilities is not None:
                starts = starts[rng.random(len(starts)) < probabilities[self._start_nodes[starts]]]
            yield starts


def _neighbour_lists(graph: Graph, steps: Sequence[Step], first_node: Mapping[str, int]) -> _NeighbourLists:
    degrees = [np.diff(graph.adjacency(step).indptr) for step in steps]
    starts = np.concatenate([[0], *degrees]).cumsum()
    neighbours = [graph.adjacency(step).indices + first_node[step.end] for step in steps]
    weights = np.concatenate([graph.adjacency(step).data for step in steps])
    if len(weights) and weights.min() != weights.max():
        keep, alias = alias_tables(starts, weights)
    else:
        keep, alias = alias_tables(starts[:1], weights[:0])
    return _NeighbourLists(starts, np.concatenate(neighbours, dtype=np.int32), keep, alias)


def _route_table(
    graph: Graph, routes: Sequence[Metapath], steps: Sequence[Step], first_node: Mapping[str, int]
) -> _Routes:
    shift_of = {}
    first_list = 0
    for step in steps:
        shift_of[step] = first_list - first_node[step.start]
        first_list += len(graph.nodes[step.start])

    lengths = np.array([len(route) for route in routes])
    shifts = np.zeros((len(routes), lengths.max()), np.int64)
    for number, route in enumerate(routes):
        shifts[number, : len(route)] = [shift_of[step] for step in route]
    return _Routes(shifts, lengths)


@numba.njit(parallel=True, cache=True)
def _walk(walks: np.ndarray, route_of_walk: np.ndarray, routes: tuple, lists: tuple, seed: np.uint64) -> None:
    """Fill in `walks` from their first column. `routes` and `lists` are plain tuples, which parallel loops take."""
    shifts, lengths = routes
    starts, neighbours, keep, alias = lists
    count, length = walks.shape
    for group in numba.prange((count + WALKS_ABREAST - 1) // WALKS_ABREAST):
        for position in range(1, length):
            for walk in range(group * WALKS_ABREAST, min((group + 1) * WALKS_ABREAST, count)):
                node = walks[walk, position - 1]
                if node < 0:
                    continue
                route = route_of_walk[walk]
                step = np.uint32(position - 1) % np.uint32(lengths[route])
                row = node + shifts[route, step]
                start = starts[row]
                stop = starts[row + 1]
                if stop > start:
                    bits = draw(seed, walk * length + position)
                    slot = pick(bits, start, stop, keep, alias) if len(keep) else start + below(bits, stop - start)
                    walks[walk, position] = neighbours[slot]
